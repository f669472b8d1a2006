import subprocess
import sys


def run(workers, *script):
    """What a script prints under torchrun, or with no workers alone."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher = [*launcher, f"--nproc-per-node={workers}"] if workers else []
    command = [sys.executable, *launcher, *map(str, script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout
