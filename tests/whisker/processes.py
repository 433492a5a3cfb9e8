"""Starting the commands as a user does, and waiting for them."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATIENCE = 900  # seconds: only a hang takes this long


def python(arguments, cwd, environment, **popen):
    """A process with both its streams in one pipe, which is in no SLURM job and knows of no W&B account."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "WANDB"))}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=inherited | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **popen,
    )


def finish(process, status=0):
    """Its output, once it and every process that shares its output have ended."""
    try:
        output = process.communicate(timeout=PATIENCE)[0]
    finally:
        process.kill()
    assert process.returncode == status and "Traceback" not in output, output
    return output


def wait_for(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, finish(process)
        time.sleep(0.005)
