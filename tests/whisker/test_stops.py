"""A command that is stopped at a random moment, by any signal, gives the uninterrupted result when it is repeated.

``VIBRISSA_STOPS=10 pytest tests/whisker/test_stops.py`` stops each of the five commands ten times, and not once.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from tests.whisker.processes import PATIENCE, ROOT, finish, python
from tests.whisker.tiny_runs import tiny_dataset, tiny_options, tiny_run
from tests.whisker.toy_engine import dataset_files
from tests.whisker.training.runs import assert_same_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It sends Linux's signals")

STOPS = int(os.environ.get("VIBRISSA_STOPS", 1))
SIGNALS = ["SIGTERM", "SIGKILL", "SIGINT", "SIGUSR1", "SIGHUP"]
TRAIN = ["model.small.dropout=0.3", "trainer.max_epochs=5", "checkpoint_minutes=0.002"]
COMMANDS = {
    "simulate": ["simulate.py", "objects.per_class=4", "objects.classes=[mug,ring,box]", "workers=2"],
    "train": ["train.py", *tiny_options("data", *TRAIN, "logger=wandb")],
    "train_with_workers": ["train.py", *tiny_options("data", *TRAIN, "dataset.workers=1")],
    "train_on_two_ranks": ["train.py", *tiny_options("data", *TRAIN, "trainer=ddp_cpu")],
    "evaluate": ["evaluate.py", "runs=run", "analysis=[performance,representations]"],
}


def start(name, out, folder):
    script, *options = COMMANDS[name]
    return python([ROOT / script, *options, f"out={out}"], folder, {"VIBRISSA_CACHE": str(folder / "cache")})


def stop(process, number, whole_job):
    with suppress(psutil.NoSuchProcess):
        leader = psutil.Process(process.pid)
        for member in [*(leader.children(recursive=True) if whole_job else []), leader]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
    return process.communicate(timeout=PATIENCE)[0]


def assert_same(name, first, second):
    if name == "simulate":
        assert dataset_files(first) == dataset_files(second)
    elif name == "evaluate":
        ours, theirs = (
            json.loads((each / "metrics.json").read_text()) | {"cpu_seconds": 0} for each in (first, second)
        )
        assert ours == theirs and len(list(first.glob("figures/*"))) == len(list(second.glob("figures/*"))) > 0
    else:
        assert_same_run(first, second)


@pytest.mark.parametrize("name", COMMANDS)
def test_repeating_a_stopped_command_gives_the_uninterrupted_result(name, tmp_path):
    data = tiny_dataset(tmp_path / "data")
    if name == "evaluate":
        tiny_run(tmp_path / "run", data)
    began = time.monotonic()
    finish(start(name, "whole", tmp_path))
    duration = time.monotonic() - began

    place = list(COMMANDS).index(name)
    rng = np.random.default_rng(place)
    for attempt in range(STOPS):
        number = getattr(signal, SIGNALS[(place + attempt) % len(SIGNALS)])
        out = tmp_path / f"stopped{attempt}"
        while True:
            process = start(name, out.name, tmp_path)
            moment = duration * rng.uniform(0.1, 0.95)
            with suppress(subprocess.TimeoutExpired):
                process.wait(moment)
            if process.poll() is None and not (out / "metrics.json").exists():
                break
            finish(process)  # it was quicker than before, so this would have been no stop
            shutil.rmtree(out)
            duration = moment
        said = stop(process, number, whole_job=attempt // len(SIGNALS) % 2 == 0)
        print(f"{number.name}: status {process.returncode}, with {sorted(path.name for path in out.glob('*'))}\n{said}")
        if not (out / "metrics.json").exists():
            finish(start(name, out.name, tmp_path))
        assert_same(name, tmp_path / "whole", out)
