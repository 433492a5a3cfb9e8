"""Real training runs, made inside the test's own process on a dataset so small that each takes about a second."""

from tests.whisker.planted import grid_layout, write_planted
from whisker.cli.train import COMMAND
from whisker.jobs.overrides import quoted
from whisker.runs.run import Run

TINY = [
    "model=temporal_spatial_few",
    "model.small.conv_divisor=32",
    "model.small.dense_divisor=32",
    "batch_size=8",
    "trainer=cpu",
    "trainer.max_epochs=2",
    "trainer.precision=32-true",
    "logger=none",
]


def tiny_dataset(folder, **options):
    """Four classes on nine whiskers, which every family of networks can take. Returns the folder."""
    write_planted(folder, **{"layout": grid_layout(3, 3, samples=50), "classes": 4} | options)
    return folder


def tiny_options(dataset, *overrides):
    """A command line for a tiny run. Later options replace earlier ones."""
    options = [*TINY, f"dataset.path={quoted(dataset)}", *overrides]
    return list({option.partition("=")[0]: option for option in options}.values())


def tiny_run(out, dataset, *overrides):
    """Train, for example ``tiny_run(tmp_path / "a", data, "model=rnn", "seed=2")``. A refusal raises SystemExit."""
    COMMAND.main([*tiny_options(dataset, *overrides), f"out={out}"])
    return Run.open(out)
