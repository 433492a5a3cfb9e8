"""``task=tracking``: from a file of tracking to the loads on its whiskers in air, with figures."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from omegaconf import DictConfig
from pyarrow import csv

from sim import Tracked, Tracking, TrackingOptions, WhiskerArray, read_tracking
from sim.checks import number, one_of
from sim.in_air import SETTLING_S, LoadsInAir, loads_in_air
from sim.protocol import Rig
from sim.tracking.plotting import MOST_WHISKERS, SHOWN_S, busiest_start, plot_cleaning
from sim.tracking.saved import OpenQuestionsError
from sim.tracking.table_columns import whiskers_of
from sim.whisking.kinematics import COUPLINGS
from whisker.errors import InputError
from whisker.figures.tracked_loads import loads_figure
from whisker.jobs.config import maker, plain
from whisker.jobs.job import Outcome
from whisker.progress import progress_bar
from whisker.report.content import Plot, counted
from whisker.report.files import path_of, save
from whisker.tasks.options import WHICH_WHISKER

log = logging.getLogger(__name__)

LOADS = "tables/loads.csv"
_LOAD_TITLES = [f"{load}_{axis}_{unit}" for load, unit in (("force", "mN"), ("moment", "mN_mm")) for axis in "xyz"]
_SCHEMA = pa.schema(
    [
        ("whisker", pa.string()),
        ("time_s", pa.float64()),
        *((name, pa.float32()) for name in ("angle_deg", *_LOAD_TITLES)),
    ]
)


def run(cfg: DictConfig, out: Path) -> Outcome:
    options = plain(cfg)["task"]
    if options["path"] is None:
        raise InputError("task=tracking needs a file of tracking: add task.path=FILE. See docs/howto/tracking.md.")
    rate = number("task.rate", options["rate"], 10, 20_000)
    coupling = one_of("task.coupling", options["coupling"], COUPLINGS)
    saved = _read(str(options["path"]), TrackingOptions.among(options), out)
    rigs = _rigs(saved, cfg)
    cleaned = saved.cleaned()
    for note in cleaned.notes:
        log.info("%s", note)
    span = [
        whole if options[name] is None else number(f"task.{name}", options[name], -1e12, 1e12)
        for name, whole in (("start_s", -math.inf), ("stop_s", math.inf))
    ]
    saved, cleaned = saved.between(*span), cleaned.between(*span)
    for name, rig in rigs.items():  # an angle that is out of reach is refused before anything is written
        _moving(cleaned, name, rig)

    def simulated(tracking: Tracking, name: str) -> Iterator[LoadsInAir]:
        return loads_in_air(_moving(tracking, name, rigs[name]), tracking.frame_rate, rigs[name], rate, coupling)

    sizes = _write_loads(out / LOADS, {name: simulated(cleaned, name) for name in rigs})
    start = busiest_start(cleaned)
    stages = [each.between(start - SETTLING_S, start + SHOWN_S) for each in (saved, cleaned)]
    stages[0] = stages[0].cleaned(smooth_hz=0, glitch_s=0)
    shown: dict[str, tuple[list[LoadsInAir], list[LoadsInAir]]] = {}
    for name in list(rigs)[:MOST_WHISKERS]:
        shown[name] = [], []
        for pieces, stage in zip(shown[name], stages, strict=True):
            with suppress(InputError):  # it may be lost for all of this second, or a glitch may be out of reach
                pieces += simulated(stage, name)
    figures = [
        _save("cleaning", plot_cleaning(*(each.between(start, start + SHOWN_S) for each in (saved, cleaned))), out),
        _save("loads", loads_figure(shown), out),
    ]
    (out / "notes.txt").write_text("\n".join(cleaned.notes) + "\n", encoding="utf-8")

    seconds = max(count for count, _ in sizes.values()) / rate
    animal = maker(cfg.array)().whole.name
    moments = ", ".join(f"{name} {rms:.3g}" for name, (_, rms) in sizes.items())
    made = [
        f"{out / LOADS}: the loads on {counted(len(rigs), 'whisker')} of the array '{animal}', for {seconds:.4g} s in "
        f"air\n  The r.m.s. moments at their bases, in mN·mm: {moments}",
        f"{figures[0]} and {figures[1].name}, before and after cleaning",
    ]
    metrics = {"objects": 0, "sweeps": 0, "skipped": 0, "whiskers": len(rigs), "seconds": seconds}
    return Outcome(metrics | {f"moment_rms/{name}": rms for name, (_, rms) in sizes.items()}, made)


def _read(path: str, options: TrackingOptions, out: Path) -> Tracking:
    try:
        return read_tracking(path, options, prefix="task.")
    except OpenQuestionsError as error:
        if error.plot is None:
            raise
        raise InputError(f"{error}\n{_save(WHICH_WHISKER, error.plot(), out)} shows the whiskers by number.") from None


def _save(name: str, figure: Figure, out: Path) -> Path:
    plot = Plot(name, "", "", figure)
    save(plot, out)
    plt.close(figure)
    return out / path_of(plot)


def _rigs(tracking: Tracking, cfg: DictConfig) -> dict[str, Rig]:
    """A rig with the one whisker for each that was tracked, unless ``array.whiskers`` leaves it out."""
    chosen: WhiskerArray = maker(cfg.array)()
    engine, rigs = maker(cfg.simulator)(), {}
    for name in tracking.whiskers:
        array = chosen if whiskers_of(name, chosen.whole) else chosen.arranged("both")
        if len(whiskers_of(name, array.whole)) != 1:
            raise InputError(
                f"{tracking.name} has '{name}', which is not one whisker of the array '{chosen.whole.name}', and loads "
                f"depend on which it is. Name it, as in 'task.whisker_names={{{name}:{chosen.names[0]}}}', or choose "
                "another array=."
            )
        for found in array.find(name):
            own = array.arranged(whiskers=[array.names[found]])
            rigs[name] = Rig(own, maker(cfg.mechanics)(own), engine)
    if not rigs:
        raise InputError(f"array.whiskers has none of those that were tracked: {', '.join(tracking.whiskers)}.")
    return rigs


def _moving(tracking: Tracking, name: str, rig: Rig) -> Tracked:
    """One whisker's movement, so that it is simulated wherever it was seen, even if others were lost."""
    at = tracking.whiskers.index(name)
    own = replace(
        tracking, whiskers=(name,), angle_deg=tracking.angle_deg[:, at : at + 1], curvature_per_mm=None, touching=None
    )
    return own.tracked(rig.array)


def _write_loads(path: Path, whiskers: dict[str, Iterable[LoadsInAir]]) -> dict[str, tuple[int, float]]:
    """Simulate and write one stretch at a time. For each whisker, give the number of samples and the r.m.s. moment."""
    path.parent.mkdir(exist_ok=True)
    sizes = {}
    with csv.CSVWriter(str(path), _SCHEMA) as writer, progress_bar("Whiskers", len(whiskers)) as bar:
        for name, pieces in whiskers.items():
            count, squares = 0, 0.0
            for times, angles, loads in pieces:
                columns = [pa.repeat(name, len(times)), times.round(7), angles, *loads.reshape(-1, 6).T]
                writer.write_table(pa.table(columns, schema=_SCHEMA))
                count, squares = count + len(times), squares + float(np.square(loads[:, 1], dtype=np.float64).sum())
            sizes[name] = count, math.sqrt(squares / count) if count else math.nan
            bar.update()
    if not any(count for count, _ in sizes.values()):
        path.unlink()
        path.parent.rmdir()
        raise InputError(
            f"No whisker is tracked for more than {SETTLING_S:g} s without a gap, which it needs to settle. If frames "
            "are lost, bridge them with task.max_gap_s."
        )
    return sizes
