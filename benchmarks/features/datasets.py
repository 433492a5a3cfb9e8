"""The simulated datasets and sessions that cases start from."""

from pathlib import Path
from typing import Any

import numpy as np

import sim
from benchmarks import made_session
from benchmarks.features.case import made
from benchmarks.features.jobs import run
from benchmarks.repeats import write_repeated
from benchmarks.sessions import AS_MADE
from whisker.shards.manifest import Manifest

OBJECTS = 100
SPLITS = {"train": 3, "val": 1, "test": 1}
SHAPES = ("pole", "concave")
TRIALS = len(SHAPES) * sum(SPLITS.values())
SESSION_UNITS = 5


@made
def sweeps(folder: Path, scale: int) -> None:
    """`OBJECTS` times ``scale`` built-in shapes, each with one example to train on and one to validate."""
    objects = {"objects.per_class": scale * OBJECTS // 10, "objects.hold_out": False}
    run("simulate", objects | {"groups": {"train": 1, "val": 1}, "protocol.turns": 1}, folder)


@made
def upright(folder: Path) -> None:
    """The same `OBJECTS` shapes, which stand upright, so that a network learns them in seconds."""
    objects = {"objects.per_class": OBJECTS // 10, "objects.hold_out": False, "protocol": "upright"}
    run("simulate", objects | {"groups": {"train": 3, "val": 1}, "protocol.turns": 1}, folder)


@made
def repeated_sweeps(folder: Path, times: int) -> None:
    write_repeated(Manifest.read(sweeps(1)), folder, times)


@made
def trial_table(folder: Path, scale: int) -> None:
    rows = [f"{shape},{shape},C2,10,right,{split},{n * scale}" for shape in SHAPES for split, n in SPLITS.items()]
    (folder / "trials.csv").write_text("\n".join(["stimulus,mesh,follicle,x_mm,approach,split,repeats", *rows]))


def trial_options(scale: int) -> dict[str, Any]:
    """For `TRIALS` times ``scale`` trials of a mouse that is trimmed to three whiskers."""
    animal = {"array": "mouse", "array.whiskers": ["C1", "C2", "C3"], "protocol.phase_deg": [0, 360]}
    return {"protocol": "trials", "protocol.table": trial_table(scale) / "trials.csv"} | animal


@made
def trials(folder: Path, scale: int) -> None:
    run("simulate", trial_options(scale), folder)


@made
def session(folder: Path, scale: int) -> None:
    """`TRIALS` times ``scale`` tracked trials of pole localisation, with units that fire when the whisker touches."""
    rng, count = np.random.default_rng(0), TRIALS * scale
    is_go = np.arange(count) % 2 == 0
    steps = np.where(is_go, 130_000, 70_000) + rng.integers(-20_000, 20_000, count)
    behaviour = made_session.Behaviour(steps, is_go, is_go ^ (rng.random(count) < 0.2))
    truth = made_session.simulate_session(behaviour, made_session.planted_array(0.7), sim.RodEngine(friction=0), count)
    made_session.save_nwb(folder / "tracking.nwb", truth, behaviour)
    chance = 0.005 + 0.05 * truth["touching"]
    units = {str(unit): truth["times"][rng.random(len(chance)) < chance] for unit in range(SESSION_UNITS)}
    made_session.with_units(folder / "tracking.nwb", folder / "session.nwb", units)


def session_options(scale: int) -> dict[str, Any]:
    columns = AS_MADE["protocol.columns"] | {"class": "trial_type"}
    table = {"protocol.table": session(scale) / "session.nwb", "protocol.columns": columns}
    return AS_MADE | table | {"protocol.held_out": {"val": 0.2, "test": 0.3}}


@made
def replayed(folder: Path, scale: int) -> None:
    run("simulate", session_options(scale), folder)


def texture_options(scale: int) -> dict[str, Any]:
    """For two sandpapers, with ``scale`` patches of each."""
    patches = {"objects.textures": ["P80", "P400"], "objects.per_class": scale, "objects.hold_out": False}
    return {"objects": "textures", "array.whiskers": ["C2"], "groups": {"train": 1, "val": 1}} | patches


@made
def textures(folder: Path) -> None:
    run("simulate", texture_options(5), folder)
