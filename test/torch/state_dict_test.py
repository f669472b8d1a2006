"""State dicts, as programs, trainers and `torch.distributed.checkpoint` use them."""

import copy
import io

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from features import configs
from launch import on_workers
from torch import nn
from torch.distributed.checkpoint import state_dict as dsd
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from twins import DIM, contents, first_column, ones, raw, skewed, step_on, with_head

import mshadow_kv as kv

BUSY = {"admit_after": 2, "eviction": "lfu"}


class Model(nn.Module):
    def __init__(self, sharded, seed=0, **options):
        super().__init__()
        torch.manual_seed(seed)
        one = kv.ShardedDynamicEmbedding if sharded else kv.DynamicEmbedding
        bags = (
            kv.ShardedDynamicEmbeddingBagCollection if sharded else kv.DynamicEmbeddingBagCollection
        )
        self.one, self.bags = one(DIM, seed=1, **BUSY, **options), bags(configs(**BUSY))
        self.dense = nn.Linear(DIM + 17, 2)

    def forward(self, ids):
        pooled = self.bags(dict.fromkeys(["user", "item", "history", "tags"], ids)).values()
        return (self.dense(torch.cat([self.one(ids[:, 0]), pooled], 1)) - 1).square().mean()

    def entries(self):
        """Each key's row, state and score, or its count if it waits."""
        held = {}
        for name, table in {"one": self.one.table, **self.bags.tables}.items():
            saved = table.state_dict()
            waiting = zip(
                saved["waiting_keys"].tolist(), saved["waiting_counts"].tolist(), strict=True
            )
            held |= {(name, key): entry for key, entry in (contents(table) | dict(waiting)).items()}
        return held


def optimizer_of(model):
    return kv.optim.Combined(kv.optim.Adam(model, 0.1), torch.optim.AdamW(model.parameters(), 0.02))


def train(model, optimizer, steps):
    rank, count = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    for step in steps:
        torch.manual_seed(step)
        ids = raw(skewed("cpu", 6, 3) + torch.randint(300, (6, 3)) * (torch.rand(6, 3) < 0.5))
        optimizer.zero_grad()
        model(ids[rank::count].to(next(model.parameters()).device)).backward()
        kv.clip_grad_norm_(model, 0.5)
        optimizer.step()


def union(results):
    whole = {name: entry for each in results for name, entry in each.items()}
    assert len(whole) == sum(map(len, results)), "a key is on two workers"
    return whole


def wrapped(model, wrapper, device):
    if wrapper == "fsdp":
        return fully_shard(model, mesh=init_device_mesh(device, (dist.get_world_size(),)))
    model = model.to(device)
    return nn.parallel.DistributedDataParallel(model) if wrapper == "ddp" else model


def state_of(model, optimizer):
    return dict(zip(("model", "optimizer"), dsd.get_state_dict(model, optimizer), strict=True))


def save_and_go_on(folder, wrapper, way, device="cpu"):
    inner = Model(dist.is_initialized())
    optimizer = optimizer_of(model := wrapped(inner, wrapper, device))
    train(model, optimizer, range(5))
    saved, state = inner.entries(), state_of(model, optimizer)
    if way == "cloned":
        state["model"] = {
            name: item.detach().cpu().clone() for name, item in state["model"].items()
        }
    saving = None
    if way in ("plain", "cloned"):
        dcp.save(state, checkpoint_id=folder)
    elif way == "writer":
        saving = dcp.async_save(state, storage_writer=dcp.FileSystemWriter(folder), **aside())
    else:
        saving = dcp.async_save(state, checkpoint_id=folder, **aside())
    train(model, optimizer, range(5, 8))
    if saving is not None:
        saving.result()
    return saved, inner.entries()


def aside():
    return {"process_group": dist.new_group()} if dist.is_initialized() else {}


def load_and_go_on(folder, wrapper, device="cpu"):
    inner = Model(dist.is_initialized(), seed=5)
    optimizer = optimizer_of(model := wrapped(inner, wrapper, device))
    dcp.load(state := state_of(model, optimizer), checkpoint_id=folder)
    dsd.set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    loaded = inner.entries()
    train(model, optimizer, range(5, 8))
    return loaded, inner.entries()


def on(count, job, *arguments):
    """The union of each of its results. With no workers it runs here, on plain modules."""
    results = on_workers(count, job, *arguments) if count else [job(*arguments)]
    return [union(each) for each in zip(*results, strict=True)]


@pytest.mark.parametrize(
    ("before", "wrapper", "way", "afters"),
    [
        (2, "ddp", "plain", [0, 1, 2, 3]),
        (3, "ddp", "async", [2]),
        (2, "ddp", "writer", [0]),
        (2, "ddp", "cloned", [0]),
        (2, "fsdp", "plain", [0, 3]),
        (0, "ddp", "plain", [2]),
    ],
)
def test_a_distributed_checkpoint_resumes_on_any_workers(tmp_path, before, wrapper, way, afters):
    saved, later = on(before, save_and_go_on, tmp_path, before and wrapper, way)
    assert {type(entry) for entry in saved.values()} == {tuple, int}
    for count in afters:
        loaded, resumed = on(count, load_and_go_on, tmp_path, count and wrapper)
        assert loaded == saved
        torch.testing.assert_close(resumed, later, rtol=0 if count == before else 1e-3, atol=1e-4)


@pytest.mark.parametrize("way", ["plain", "async", "writer"])
def test_a_distributed_checkpoint_of_one_process_has_the_same_bits(device, tmp_path, way):
    assert save_and_go_on(tmp_path, None, way, device) == load_and_go_on(tmp_path, None, device)


def test_a_distributed_checkpoint_of_two_workers_on_one_gpu(gpu, tmp_path):
    saved = on(2, save_and_go_on, tmp_path, "ddp", "async", "cuda")
    assert on(2, load_and_go_on, tmp_path, "ddp", "cuda") == saved


def save_in_another_process(folder):
    train(model := Model(True), kv.optim.Adam(model), range(3))
    process = AsyncCheckpointerType.PROCESS
    state = {"model": model.state_dict()}
    dcp.async_save(state, checkpoint_id=folder, async_checkpointer_type=process).result()
    dcp.load({"model": (loaded := Model(True))}, checkpoint_id=folder)
    assert loaded.entries() == model.entries()


def test_async_save_may_use_a_process(tmp_path):
    on_workers(2, save_in_another_process, tmp_path)


@pytest.mark.parametrize("rule", [None, kv.optim.Adagrad])
def test_a_distributed_checkpoint_needs_no_optimizer_like_its_own(device, tmp_path, rule):
    train(saved := Model(False), kv.optim.Adam(saved), range(3))
    dcp.save({"model": saved}, checkpoint_id=tmp_path / "folder")
    loaded, converted = Model(False).to(device), Model(False).to(device)
    if rule is not None:
        rule(loaded)
    dcp.load({"model": loaded}, checkpoint_id=tmp_path / "folder")
    dcp_to_torch_save(tmp_path / "folder", tmp_path / "file")
    converted.load_state_dict(torch.load(tmp_path / "file")["model"])
    assert loaded.entries() == converted.entries() == saved.entries()


def test_the_names_of_a_compiled_model_are_those_of_the_plain_one(device):
    train(saved := Model(False), kv.optim.Adam(saved), range(3))
    loaded = Model(False).to(device)
    whole = dsd.StateDictOptions(full_state_dict=True, cpu_offload=True)
    state = dsd.get_model_state_dict(torch.compile(saved), options=whole)
    assert sorted(state) == sorted(saved.state_dict())
    dsd.set_model_state_dict(torch.compile(loaded), state)
    assert loaded.entries() == saved.entries() and not list(loaded.one.buffers(recurse=False))


@pytest.mark.parametrize("zeroes", [False, True])
def test_asking_for_an_optimizers_state_changes_nothing(device, zeroes):
    model, ids = with_head(ones(device)), torch.tensor([7], device=device)
    optimizer = kv.optim.Adagrad(model, 0.5)
    for _ in range(2):
        assert dsd.get_optimizer_state_dict(model, optimizer)["param_groups"][0]["lr"] == 0.5
        step_on(model, optimizer, ids)
        model.zero_grad() if zeroes else None
    assert first_column(model[0]) == pytest.approx([0.5 - 0.5 / 2**0.5])


def test_two_optimizers_that_set_state_dict_would_mix_up_are_told(device):
    model = with_head(ones(device))
    optimizers = [kv.optim.Adagrad(model, 0.5), torch.optim.Adam(model.parameters())]
    with pytest.warns(UserWarning, match="kv.optim.Combined"):
        dsd.set_optimizer_state_dict(
            model, optimizers, dsd.get_optimizer_state_dict(model, optimizers)
        )


def load_what_one_worker_cannot_hold(folder):
    train(model := Model(True), kv.optim.Adam(model), range(9))
    dcp.save({"model": model}, checkpoint_id=folder / "dcp")
    model.one.save(folder / "own")
    small = Model(True, max_size=[1000, 3][dist.get_rank()])
    train(small, kv.optim.Adam(small), range(1))
    before = small.entries()
    with pytest.raises(kv.Error, match="can hold 3"):
        dcp.load({"model": small}, checkpoint_id=folder / "dcp")
    with pytest.raises(kv.Error, match="can hold 3"):
        small.one.load(folder / "own")
    assert small.entries() == before
    with pytest.raises(dcp.CheckpointException, match="save all its module's items"):
        dcp.save({"rows": model.state_dict()["one.values"]}, checkpoint_id=folder / "part")


def test_a_load_that_fails_on_one_worker_changes_none(tmp_path):
    on_workers(2, load_what_one_worker_cannot_hold, tmp_path)


def gather(path):
    train(model := Model(True), kv.optim.Adam(model), range(5))
    state = kv.gather_state_dict(model)
    if dist.get_rank() == 0:
        safetensors.torch.save_file(state, path)
    dist.barrier()
    safetensors.torch.load_model(twin := Model(True), path)
    assert twin.entries() == model.entries()
    return (model.entries(),)


def test_a_gathered_state_dict_is_whole(tmp_path):
    (saved,) = on(3, gather, tmp_path / "file")
    safetensors.torch.load_model(plain := Model(False), tmp_path / "file")
    assert plain.entries() == saved


def test_its_items_are_tensors_like_any_other(device):
    module = ones(device)
    module(torch.tensor([7], device=device))
    state, file = module.state_dict(), io.BytesIO()
    torch.save(copy.deepcopy(state), file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert {type(item) for item in loaded.values()} == {torch.Tensor}
    torch.testing.assert_close(loaded, state)
    assert type(state["values"] + 1) is torch.Tensor and repr(state["keys"]) == "tensor([7])"
    assert type(nn.Embedding.from_pretrained(state["values"]).weight) is nn.Parameter


@pytest.mark.parametrize("rule", [kv.optim.SGD, kv.optim.Adam])
@pytest.mark.parametrize("steps", [0, 1])
def test_it_survives_the_dropping_of_empty_tensors(device, rule, steps):
    saved, loaded = (nn.ModuleList([ones(device), ones(device)]) for _ in range(2))
    step_on(saved[1], rule(saved), torch.tensor([7], device=device), steps)
    loaded[1](torch.tensor([8], device=device))
    state = saved.state_dict()
    for name in [name for name, item in state.items() if item.numel() == 0][1:]:
        del state[name]
    loaded.load_state_dict(state)
    assert contents(loaded[1].table) == contents(saved[1].table)


def test_a_module_that_is_left_as_it_was_says_so(device):
    rows = {"keys": torch.tensor([1]), "values": torch.ones(1, 2)}
    with pytest.warns(UserWarning, match="was not loaded"):
        assert "scores" in ones(device).load_state_dict(rows, strict=False).missing_keys


def test_assign_takes_the_saved_type(device):
    saved, loaded = with_head(ones(device)).bfloat16(), with_head(ones(device))
    optimizer, ids = kv.optim.SGD(loaded, 0.5), torch.tensor([7], device=device)
    saved(ids)
    loaded.load_state_dict(saved.state_dict(), assign=True)
    step_on(loaded, optimizer, ids)
    assert (loaded(ids).dtype, loaded(ids).item()) == (torch.bfloat16, 1)
