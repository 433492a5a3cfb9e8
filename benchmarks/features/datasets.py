"""The simulated datasets that cases start from."""

from pathlib import Path

from benchmarks.features.case import made
from whisker.cli.simulate import COMMAND

OBJECTS = 100
SPLITS = {"train": 3, "val": 1, "test": 1}
SHAPES = ("pole", "concave")
TRIALS = len(SHAPES) * sum(SPLITS.values())


@made
def sweeps(folder: Path) -> None:
    """`OBJECTS` built-in shapes, each with one example to train on and one to validate."""
    objects = [f"objects.per_class={OBJECTS // 10}", "objects.hold_out=false"]
    COMMAND.main([*objects, "groups={train: 1, val: 1}", "protocol.turns=1", "workers=1", f"out={folder}"])


@made
def trial_table(folder: Path, scale: int) -> None:
    rows = [f"{shape},{shape},C2,10,right,{split},{n * scale}" for shape in SHAPES for split, n in SPLITS.items()]
    (folder / "trials.csv").write_text("\n".join(["stimulus,mesh,follicle,x_mm,approach,split,repeats", *rows]))


def trial_options(scale: int) -> list[str]:
    """For `TRIALS` times ``scale`` trials of a mouse."""
    table = trial_table(scale) / "trials.csv"
    return ["protocol=trials", f"protocol.table={table}", "array=mouse", "protocol.phase_deg=[0,360]"]


@made
def trials(folder: Path, scale: int) -> None:
    COMMAND.main([*trial_options(scale), "workers=1", f"out={folder}"])
