import os
import subprocess
import sys

import pytest

STEP = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "1", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "40405"}
DETECT = """
import os, sys
from whisker.training.devices import Cluster
is_task, has_terminal = (flag == "True" for flag in sys.argv[1:])
os.environ["SLURM_TASK_PID"] = str(os.getpid() if is_task else os.getppid())
report = os.fdopen(os.dup(1), "w")
if has_terminal:
    os.login_tty(os.openpty()[1])
else:
    os.setsid()
print(getattr(Cluster.detect(), "world_size", 1), file=report, flush=True)
"""


@pytest.mark.parametrize(
    ("is_task", "has_terminal", "processes"),
    [(False, True, 1), (True, True, 4), (True, False, 4), (False, False, 4)],
    ids=["typed in srun --pty bash", "srun --pty python", "srun from that shell", "the same through a wrapper"],
)
def test_a_command_typed_in_an_interactive_step_is_one_process(is_task, has_terminal, processes):
    command = [sys.executable, "-c", DETECT, str(is_task), str(has_terminal)]
    assert int(subprocess.check_output(command, env=os.environ | STEP)) == processes
