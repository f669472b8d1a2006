"""A module's own checkpoints: beside training, beside readers, and with its optimizer."""

import fcntl
import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
import torch.distributed as dist
from features import configs, draw, jagged
from launch import on_workers
from twins import contents, first_column, ones, step_on

import mshadow_kv as kv


def test_a_save_in_the_background_is_of_one_instant(device, tmp_path):
    module, loaded = ones(device, incremental=True), ones(device)
    optimizer, ids = kv.optim.Adagrad(module, 0.5), torch.arange(100_000, device=device)
    step_on(module, optimizer, ids)
    before, saving = (
        contents(module.table),
        module.save(tmp_path / "0", {"a": "b"}, background=True),
    )
    step_on(module, optimizer, ids[::2])
    assert saving.result() is None and loaded.load(tmp_path / "0") == {"a": "b"}
    assert contents(loaded.table) == before
    module.table.save(tmp_path / "1", increment=True)
    loaded.load(tmp_path / "1")
    assert contents(loaded.table) == contents(module.table)
    with (
        pytest.warns(UserWarning, match="background failed"),
        pytest.raises(kv.Error, match="absent"),
    ):
        module.save(tmp_path / "absent" / "0", background=True).result()


def tables_of(bags):
    return {name: contents(table) for name, table in bags.tables.items()}


def save_beside_training(folder, device):
    sharded = dist.is_initialized()
    kind = kv.ShardedDynamicEmbeddingBagCollection if sharded else kv.DynamicEmbeddingBagCollection
    bags, loaded = kind(configs(), device=device), kind(configs(), device=device)
    kv.optim.Adam(bags, in_backward=True)
    for _ in range(4):
        saved, saving = tables_of(bags), bags.save(folder, background=True)
        bags(jagged(draw(device, 50))).values().sum().backward()
    saving.result()
    loaded.load(folder)
    assert tables_of(loaded) == saved != tables_of(bags)
    return bags


def test_a_collection_is_saved_as_of_one_instant(device, tmp_path):
    save_beside_training(tmp_path, device)


def fail_in_the_background(folder):
    bags = save_beside_training(folder, "cpu")
    index, notes = (folder / "index.json").read_text(), dict.fromkeys(map(str, range(2000)), "")
    with (
        pytest.warns(UserWarning, match="background failed"),
        pytest.raises(kv.Error, match="notes"),
    ):
        bags.save(folder, notes if dist.get_rank() == 1 else {}, background=True).result()
    assert (folder / "index.json").read_text() == index
    bags.load(folder)


def test_workers_save_in_the_background_and_fail_together(tmp_path):
    on_workers(2, fail_in_the_background, tmp_path)


KEYS = torch.arange(-30, 30) * 1_000_003


def warm_start_everywhere(folder):
    module = kv.ShardedDynamicEmbedding.from_pretrained(KEYS, torch.ones(60, 2), freeze=False)
    own = len(module.table)
    module.table.insert(KEYS, torch.ones(60, 2))
    module.table.insert(KEYS[:9] + 1 + dist.get_rank(), torch.zeros(9, 2))  # On this worker alone.
    step_on(module, kv.optim.SGD(module, 1), KEYS)
    module.save(folder)
    with pytest.warns(UserWarning, match="keys of other workers"):
        kv.gather_state_dict(module)
    return own


def load_rows(folder):
    module = (kv.ShardedDynamicEmbedding if dist.is_initialized() else kv.DynamicEmbedding)(2)
    module.load(folder)
    return first_column(module)


def test_the_owners_row_wins_over_a_copy_on_another_worker(tmp_path):
    assert sum(on_workers(3, warm_start_everywhere, tmp_path)) == 60
    assert load_rows(tmp_path) == sum(on_workers(2, load_rows, tmp_path), []) == [0] * (60 + 27)


def test_lookups_during_the_load_of_a_folder_read_old_or_new_rows(device, tmp_path):
    keys, table = torch.arange(1 << 17), kv.HashTable(2)
    names = [f"{0:016x}-{worker}-of-2.safetensors" for worker in range(2)]
    table.insert(keys, torch.full((len(keys), 2), 5.0))
    table.save(tmp_path / "whole")
    for worker, name in enumerate(names):
        table.load(tmp_path / "whole", shard=(worker, 2))
        table.save(tmp_path / name)
    (tmp_path / "index.json").write_text(json.dumps({"version": 1, "files": names}))
    module, keys, seen = ones(device), keys.to(device), set()
    module(keys)
    module.eval()
    with ThreadPoolExecutor(1) as pool:
        for path in (tmp_path, tmp_path / "whole") * 3:
            kv.optim.Adagrad(module)  # So that a single file needs another table too.
            loading = pool.submit(module.load, path)
            while not loading.done():
                seen.update(module(keys[:16]).flatten().tolist())
            loading.result()
    assert seen <= {1, 5} and module(keys).eq(5).all()


def test_a_read_does_not_wait_for_a_save(device, tmp_path):
    module, ids = ones(device), torch.arange(1000, device=device)
    module(ids)
    with ThreadPoolExecutor(2) as threads, open(tmp_path / "rows.partial", "w") as partial:
        fcntl.flock(partial, fcntl.LOCK_EX)  # It holds the save up, as a slow disk would.
        saving = threads.submit(module.save, tmp_path / "rows")
        assert not wait([saving], timeout=0.2).done
        assert threads.submit(lambda: module.table.find(ids).sum().item()).result(30) == 2000
    saving.result()


@pytest.mark.parametrize("way", ["file", "state_dict"])
@pytest.mark.parametrize("made", ["before", "after"])
def test_a_new_adam_carries_on_from_loaded_rows(device, tmp_path, way, made):
    saved, loaded, ids = ones(device), ones(device), torch.tensor([7], device=device)
    step_on(saved, kv.optim.Adam(saved, 0.1), ids, times=10)
    saved.save(tmp_path / "rows")
    optimizer = kv.optim.Adam(loaded, 0.1) if made == "before" else None
    loaded.load(tmp_path / "rows") if way == "file" else loaded.load_state_dict(saved.state_dict())
    step_on(loaded, optimizer or kv.optim.Adam(loaded, 0.1), ids)
    # Under a constant gradient each step of Adam is its rate.
    assert first_column(loaded) == pytest.approx([-0.1], abs=1e-5)


def test_moments_with_no_count_of_steps_are_told_of(device):
    saved, loaded, ids = ones(device), ones(device), torch.tensor([7], device=device)
    step_on(saved, first := kv.optim.Adam(saved, 0.1), ids, times=10)
    released = {name: item for name, item in saved.state_dict().items() if name != "updates"}
    loaded.load_state_dict(released)
    with pytest.warns(UserWarning, match="count of steps"):
        step_on(loaded, second := kv.optim.Adam(loaded, 0.1), ids)
    second.load_state_dict(first.state_dict())
    loaded.load_state_dict(released)
    step_on(loaded, second, ids)
    assert first_column(loaded) == pytest.approx([-0.1], abs=1e-5)


def test_an_increment_names_the_optimizer_that_came_after_its_parent(device, tmp_path):
    module = ones(device, incremental=True)
    module.save(tmp_path / "0")
    kv.optim.Adagrad(module)
    with pytest.raises(kv.Error, match="rebuilt by an optimizer"):
        module.table.save(tmp_path / "1", increment=True)
    module.save(tmp_path / "0")
    module.table.save(tmp_path / "1", increment=True)


@pytest.mark.parametrize("max_size", [0, 2])
@pytest.mark.parametrize("rule", [None, kv.optim.Adagrad])
def test_a_merge_keeps_the_other_rows_state(device, tmp_path, recwarn, max_size, rule):
    other, module = ones(device), ones(device, max_size=max_size)
    step_on(other, kv.optim.Adam(other), torch.tensor([7, 8], device=device))
    other.save(tmp_path / "rows")
    step_on(module, (rule or kv.optim.SGD)(module), torch.tensor([1], device=device))
    row, state, _ = contents(module.table)[1]
    if max_size:
        with pytest.raises(kv.Error, match="can hold 2"):
            module.table.load(tmp_path / "rows", merge=True)
    else:
        module.table.load(tmp_path / "rows", merge=True)
        state = state or [0] * 4
    assert contents(module.table)[1][:2] == (row, state) and len(module.table) == (
        1 if max_size else 3
    )
    assert ["only its rows" in str(each.message) for each in recwarn] == [True] * (rule is not None)
