"""The examples under real trainers: a run that resumes ends as one that never stopped."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
import torch.nn.functional as F
from launch import on_workers
from twins import contents

import mshadow_kv as kv

GUIDE = Path(__file__).parents[2] / "guide/torch"
sys.path.append(str(GUIDE))
ratings = importlib.import_module("ratings")


def run_example(trainer, *arguments, gathers=True):
    """As torchrun would, in a process whose group is there already or, for one worker, is not."""
    rank, count = dist.get_rank(), dist.get_world_size()
    if count == 1:
        dist.destroy_process_group()
    else:
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 0, "TORCHELASTIC_RUN_ID": "test"}
        os.environ.update({name: str(value) for name, value in (place | address).items()})
    example = importlib.import_module(f"with_{trainer}")
    if not gathers:
        kv.gather_state_dict = torch.nn.Module.state_dict
    sys.argv[1:] = map(str, arguments)
    example.main()


def saved_model(trainer, folder, epoch):
    model, path = ratings.RatingModel(), folder / f"epoch={epoch}"
    model.bags = kv.DynamicEmbeddingBagCollection(  # With room for the rows of all workers.
        [kv.TableConfig(name, 8) for name in model.bags.tables]
    )
    if trainer == "lightning":
        state = torch.load(f"{path}.ckpt", map_location="cpu")["state_dict"]
    else:
        state = safetensors.torch.load_file(path / "model.safetensors")
    model.load_state_dict(
        {k.removeprefix("model.").removeprefix("module."): state[k] for k in state}
    )
    return model


def entries(model):
    return [contents(table) for table in model.bags.tables.values()], model.head.weight.tolist()


def loss(model):
    ids, given = ratings.batches().dataset.tensors
    return F.mse_loss(model.eval()(ids), given).item()


def assert_it_resumes(trainer, count, folder, *options):
    whole, resumed = folder / "whole", folder / "resumed"
    on_workers(count, run_example, trainer, whole, *options)
    shutil.copytree(whole, resumed, ignore=shutil.ignore_patterns("epoch=[12]*"))
    on_workers(count, run_example, trainer, resumed, "--resume", 0, *options)
    first, last = saved_model(trainer, whole, 0), saved_model(trainer, whole, 2)
    assert entries(saved_model(trainer, resumed, 2)) == entries(last)
    last.head = first.head  # So that the gain is the rows' own.
    assert loss(last) < loss(first) - 0.1


@pytest.mark.parametrize("trainer", ["lightning", "accelerate"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_trainer_resumes(trainer, count, tmp_path):
    assert_it_resumes(trainer, count, tmp_path, "--cpu")


@pytest.mark.parametrize("trainer", ["lightning", "accelerate"])
def test_a_trainer_resumes_in_float16(gpu, trainer, tmp_path):
    assert_it_resumes(trainer, 1, tmp_path, "--half")


def save_without_gathering(trainer, folder):
    run_example(trainer, folder, "--cpu", "--epochs", 1, gathers=False)


@pytest.mark.parametrize("trainer", ["lightning", "accelerate"])
def test_the_first_workers_shard_alone_is_refused(trainer, tmp_path):
    on_workers(2, save_without_gathering, trainer, tmp_path)
    with pytest.raises(RuntimeError, match="lacks the other workers' shards. kv.gather_state_dict"):
        saved_model(trainer, tmp_path, 0)
