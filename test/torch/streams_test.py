"""The package among a GPU's streams and graphs."""

import gc

import pytest
import torch
from torch import nn
from twins import contents, first_column, ones, step_on

import mshadow_kv as kv


def entries(gpu, count):
    keys, rows = torch.arange(count, device=gpu) * 1_000_003, torch.rand(count, 4, device=gpu) + 1
    torch.cuda.synchronize()
    return keys, rows


def test_growth_on_a_side_stream_while_the_first_is_busy(gpu):
    (keys, rows), side = entries(gpu, 20_000), torch.cuda.Stream()
    with torch.cuda.stream(side):  # It loads the kernels, and gives this stream its scratch.
        kv.HashTable(4, device=gpu).insert(keys, rows)
    table = kv.HashTable(4, device=gpu)
    table.insert(keys[:100], rows[:100])
    torch.cuda.empty_cache()
    temporaries = [torch.zeros(270_000, device=gpu) for _ in range(100)]
    torch.cuda.synchronize()
    torch.cuda._sleep(1_000_000_000)
    while temporaries:
        temporaries.pop().zero_()  # Freed at once, and written half a second from now.
    with torch.cuda.stream(side):
        table.insert(keys[100:], rows[100:])
    kv.synchronize()
    assert torch.equal(table.find(keys), rows)


def test_growth_on_two_streams_in_turn(gpu):
    (keys, rows), streams = entries(gpu, 1 << 20), [torch.cuda.Stream(), torch.cuda.Stream()]
    table = kv.HashTable(4, device=gpu)
    for i, part in enumerate(zip(keys.chunk(64), rows.chunk(64), strict=True)):
        for stream in streams if i % 2 else streams[::-1]:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(1_000_000)
                table.accumulate(*part)
    assert all(map(torch.equal, table.items(), (keys, 2 * rows)))


def test_a_module_is_collected_during_a_capture(gpu):
    count, graph = torch.ones(1, device=gpu).add_(0), torch.cuda.CUDAGraph()
    modules = [ones(gpu)]
    modules.append(modules)
    with torch.cuda.graph(graph):
        count.add_(1)
        del modules
        gc.collect()
    graph.replay()
    assert count.item() == 2


def test_two_graphs_replay_side_by_side(gpu):
    keys = torch.zeros(2, 1 << 15, dtype=torch.int64, device=gpu)  # Equal, so nothing may move.
    values = torch.arange(keys.numel(), device=gpu).view_as(keys)
    expected, graphs = values.clone(), [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()]
    kv.sort_by_key(keys[0], values[0])
    for i, graph in enumerate(graphs):
        with torch.cuda.graph(graph):
            for _ in range(50):
                kv.sort_by_key(keys[i], values[i])
    for graph, stream in [(graph, torch.cuda.Stream()) for graph in graphs] * 20:
        with torch.cuda.stream(stream):
            graph.replay()
    kv.synchronize()
    assert torch.equal(values, expected)


def test_a_save_in_the_background_holds_no_later_replay(gpu, tmp_path):
    module, ids, graph = ones(gpu), torch.arange(1 << 22, device=gpu), torch.cuda.CUDAGraph()
    optimizer, loaded = kv.optim.SGD(module, 1), ones("cpu")
    module.table.reserve(2 * len(ids))
    with torch.cuda.graph(graph):
        step_on(module, optimizer, ids)
    graph.replay()
    saving = module.save(tmp_path / "rows", background=True)
    while not saving.done():
        graph.replay()
        torch.cuda.synchronize()
    loaded.load(tmp_path / "rows")
    assert first_column(loaded) == [0] * len(ids)


def test_graphed_callables_train_in_backward(gpu):
    module, ids = ones(gpu, max_size=8), torch.tensor([7], device=gpu)
    optimizer = kv.optim.SGD(module, 1, in_backward=True)
    step_on(torch.cuda.make_graphed_callables(module, (ids,)), optimizer, ids, times=3)
    assert first_column(module) == [-2]


@torch._inductor.config.patch(compile_threads=1)
def test_reduce_overhead_meets_new_ids(gpu):
    models = [nn.Sequential(kv.DynamicEmbedding(4, seed=1, device=gpu), nn.Tanh()) for _ in "ab"]
    runs = models[0], torch.compile(models[1], fullgraph=True, mode="reduce-overhead")
    for model, run in zip(models, runs, strict=True):
        optimizer = kv.optim.SGD(model, 0.1)
        for ids in entries(gpu, 12_000)[0].chunk(12):
            step_on(run, optimizer, ids.clone())
    torch.testing.assert_close(*(contents(model[0].table) for model in models))


@torch._inductor.config.patch(compile_threads=1)
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_reduce_overhead_over_the_operators(gpu):
    def run(keys):
        own, places, sums = keys + 1, kv.argsort(keys), keys.new_zeros(len(keys), 1).float()
        kv.sort_by_key(own, moved := places + 0)
        kv.add_take_grad(sums, keys, keys[:, None].float())
        return places, own, moved, sums

    compiled = torch.compile(run, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        keys = torch.randperm(1 << 16, device=gpu)
        torch.testing.assert_close(compiled(keys), run(keys))
