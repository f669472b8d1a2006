"""Other processes: scripts, and functions on Gloo workers."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

SECONDS = 120
# If a DistributedDataParallel is the last owner of a group, freeing it joins Gloo's threads under
# Python's lock, for which they may be waiting. So a worker keeps its group until it exits.
_GROUPS = []


def run(workers, *script):
    """What a script prints under torchrun, or with no workers alone."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher = [*launcher, f"--nproc-per-node={workers}"] if workers else []
    command = [sys.executable, *launcher, *map(str, script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def on_workers(count, job, *arguments):
    """What `job(*arguments)` returns on each worker. A warning that it does not expect fails it."""
    context = multiprocessing.get_context("forkserver")  # It imports PyTorch once for all tests.
    context.set_forkserver_preload(["mshadow_kv", "pytest", "torch.distributed.checkpoint"])
    with tempfile.TemporaryDirectory() as name:
        folder, deadline = Path(name), time.monotonic() + SECONDS
        workers = [
            context.Process(target=_work, args=(rank, count, folder, job, arguments))
            for rank in range(count)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
        codes = [worker.exitcode for worker in workers]
        for worker in workers:
            worker.kill()
        errors = "".join(path.read_text() for path in sorted(folder.glob("*.error")))
        assert not errors and codes == [0] * count, errors or f"the workers ended with {codes}"
        return [torch.load(folder / f"{rank}.pt", weights_only=False) for rank in range(count)]


def _work(rank, count, folder, job, arguments):
    torch.set_num_threads(1)
    warnings.filterwarnings("error", ".*(dynamic embedding|sharded table)")
    try:
        store = (folder / "store").as_uri()
        dist.init_process_group("gloo", store, timedelta(seconds=SECONDS / 2), count, rank)
        _GROUPS.append(dist.group.WORLD)
        torch.save(job(*arguments), folder / f"{rank}.pt")
        if dist.is_initialized():
            dist.barrier()
            dist.destroy_process_group()
    except BaseException:
        (folder / f"{rank}.error").write_text(f"worker {rank}: {traceback.format_exc()}")
