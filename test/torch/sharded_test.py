from pathlib import Path

import pytest
import sharded_collection_worker as collections
import torch
from launch import run
from sharded_worker import STEPS, Model, train
from twins import assert_same_table

import mshadow_kv as kv

HERE = Path(__file__).parent


def assert_workers_train_as_one(device, folder, counts):
    single, gathered = Model(sharded=False), Model(sharded=False)
    for stage, workers in enumerate(counts):
        run(workers, HERE / "sharded_worker.py", device, folder, stage * STEPS)
        train(single, stage * STEPS)
        for name in ("one", "many"):
            assert len(list((folder / name).iterdir())) == workers + 1
            gathered.get_submodule(name).load(folder / name)
            assert_same_table(*(m.get_submodule(name).table for m in (gathered, single)), 1e-4)
        dense = torch.load(folder / "dense.pt", map_location="cpu")
        torch.testing.assert_close(dense, single.dense.state_dict())


def test_two_workers_and_then_three_train_as_one(tmp_path):
    assert_workers_train_as_one("cpu", tmp_path, (2, 3))


def test_an_nccl_worker_trains_as_one_process(gpu, tmp_path):
    assert_workers_train_as_one("cuda", tmp_path, (1, 1))


def assert_collections_train_as_one(device, backend, folder, counts):
    single, gathered = collections.Model(sharded=False), collections.Model(sharded=False)
    for stage, workers in enumerate(counts):
        first = stage * collections.STEPS
        run(workers, HERE / "sharded_collection_worker.py", device, backend, folder, first)
        single.gain.grad = None
        collections.train(single, first)
        torch.testing.assert_close(torch.load(folder / "gain.pt"), single.gain.grad)
        for name in collections.MODULES:
            ours, theirs = gathered.get_submodule(name), single.get_submodule(name)
            ours.load(folder / name)
            for table in ours.tables:
                assert_same_table(ours.tables[table], theirs.tables[table], 1e-4)


def test_collections_on_two_workers_and_then_three(tmp_path):
    assert_collections_train_as_one("cpu", "gloo", tmp_path, (2, 3))


@pytest.mark.parametrize(("backend", "workers"), [("gloo", 2), ("nccl", 1)])
def test_collections_on_one_gpu(gpu, backend, workers, tmp_path):
    assert_collections_train_as_one("cuda", backend, tmp_path, (workers, workers))


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (None, "not a whole checkpoint"),
        ('{"version": 3}', "newer"),
        ('{"version": 1, "files": ["../other"]}', "damaged"),
        ('{"version": 1, "files": ["0000000000000000-0-of-1.safetensors"]}', "cannot open"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, index, cause):
    if index is not None:
        (tmp_path / "index.json").write_text(index)
    with pytest.raises(kv.Error, match=cause):
        kv.DynamicEmbedding(2).load(tmp_path)
