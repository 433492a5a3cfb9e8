"""Real training runs on simulated neurons, made inside the test's own process."""

import numpy as np

from whisker.cli.train import COMMAND
from whisker.jobs.overrides import quoted
from whisker.runs.run import Run

QUICK = ["model.lags=8", "trainer=cpu", "trainer.max_epochs=2", "dataset.least_epoch=1", "logger=none"]


def saved(folder, experiments):
    """The experiments as a lab's folder of files."""
    folder.mkdir()
    for each in experiments:
        arrays = {name: getattr(each, name) for name in ("stimulus", "counts", "trial", "neurons", "frame_rate")}
        np.savez(folder / each.name, multi_unit=each.multi, **arrays)
    return folder


def spike_options(out, recording, *overrides):
    """Later options replace earlier ones. The shards go beside the run."""
    paths = {"dataset.path": recording, "dataset.shards": f"{out}-shards", "out": out}
    options = [*QUICK, *(f"{key}={quoted(path)}" for key, path in paths.items()), *overrides]
    return list({option.partition("=")[0]: option for option in options}.values())


def spike_run(out, recording, *overrides):
    COMMAND.main(spike_options(out, recording, *overrides))
    return Run.open(out)
