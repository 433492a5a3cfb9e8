"""``task=calibrate``: fit each whisker's mechanics, by the paper's recovery loss or to a lab's own measurements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from hydra.core.hydra_config import HydraConfig
from matplotlib.figure import Figure
from omegaconf import DictConfig

from sim import Mechanics, WhiskerArray, rat_array
from sim.calibration import recovery, resonance
from sim.protocol import seeded
from sim.tables import Ignore
from sim.whiskers.mechanics import link_count
from sim.whiskers.mechanics_file import FILE_NAME, mechanics_document
from sim.whiskers.paper import PARAMETERS, fitted_mechanics
from whisker.checks import whole_number
from whisker.errors import InputError
from whisker.figures.calibration import by_whisker_figure, plucks_figure, recoveries_figure
from whisker.files import write_json
from whisker.jobs.config import maker, plain
from whisker.jobs.job import Outcome, invocation
from whisker.progress import progress_bar
from whisker.report.content import Plot, Table
from whisker.report.files import path_of, save
from whisker.workers import Workers, worker_count

MAX_TRIALS = 100_000


class Calibration(NamedTuple):
    mechanics: Mechanics
    columns: Sequence[str]
    rows: list[Sequence[Any]]
    figures: dict[str, Figure]
    metrics: dict[str, float]
    finding: str


def run(cfg: DictConfig, out: Path) -> Outcome:
    array, options = maker(cfg.array)(), plain(cfg)["task"]
    if not cfg.simulator._target_.endswith("RodEngine"):
        raise InputError("task=calibrate runs on simulator=rod. The mechanics that it writes serve either engine.")
    if options["measurements"] is None:
        whole_number("task.trials", options["trials"], 1, MAX_TRIALS)
        found = _by_recovery(array, options["bounds"], options["trials"], cfg.seed, worker_count(cfg.workers))
    else:
        found = _by_ringing(array, maker(cfg.mechanics)(array), str(options["measurements"]), options.get("ignore"))

    write_json(out / FILE_NAME, mechanics_document(found.mechanics, array))
    items: list[Plot | Table] = [Table("fit", "", "", found.columns, found.rows)]
    items += [Plot(name, "", "", figure) for name, figure in found.figures.items()]
    for item in items:
        save(item, out)
    made = f"{out / FILE_NAME}, with {', '.join(map(path_of, items))}\n  {found.finding}"
    then: dict[str, Any] = {"mechanics": "file", "mechanics.path": out / FILE_NAME}
    if array is not rat_array():
        settings = plain(cfg)["array"]
        of_array = {f"array.{name}": value for name, value in settings.items() if value and not name.startswith("_")}
        then = {"array": HydraConfig.get().runtime.choices["array"]} | of_array | then
    metrics = {"objects": 0, "sweeps": 0, "skipped": 0, "whiskers": len(array), **found.metrics}
    return Outcome(metrics, [made], invocation("simulate", then))


def _examples(lengths: dict[str, float]) -> list[str]:
    """The longest whisker, a middling one and the shortest."""
    names = sorted(lengths, key=lambda name: -lengths[name])
    return list(dict.fromkeys([names[0], names[len(names) // 2], names[-1]]))


def _by_recovery(array: WhiskerArray, bounds: recovery.Bounds, trials: int, seed: int, workers: int) -> Calibration:
    recovery.check_bounds(bounds)
    start = recovery.midway(bounds)
    before = [recovery.recovery_loss(array, w, start) for w in range(len(array))]
    calls = [
        (recovery.fit_recovery, int(w), bounds, trials, int(seeded(seed, array.names[w]).integers(2**32)))
        for w in np.argsort(-array.length)
    ]
    with Workers(min(workers, len(array)), array) as pool, progress_bar("Whiskers", len(array)) as bar:
        by_whisker = {}
        for call, fit in pool.run(calls):
            by_whisker[call[1]] = fit
            bar.update()
    fits: dict[str, recovery.RecoveryFit] = {name: by_whisker[w] for w, name in enumerate(array.names)}
    after = [fit.loss for fit in fits.values()]
    # A push that is never recovered from adds 20 times NO_RECOVERY_TIME to the loss, less a small reward.
    stuck = [name for name, fit in fits.items() if fit.loss > 19 * recovery.NO_RECOVERY_TIME]
    if stuck:
        raise InputError(
            f"No trial made {', '.join(stuck)} recover from every push. Raise task.trials, or the stiffness and "
            "damping that task.bounds allows."
        )

    mechanics = fitted_mechanics(array, {name: fit.parameters for name, fit in fits.items()}, "calibrated")
    frequencies = [chain.first_mode() for chain in mechanics.chains]
    shown = {
        name: [recovery.recoveries(array, array.names.index(name), stage) for stage in (start, fits[name].parameters)]
        for name in _examples(dict(zip(array.names, array.length, strict=True)))
    }
    return Calibration(
        mechanics,
        ("name", "links", *PARAMETERS, "loss_before", "loss_after", "first_mode_hz"),
        [
            (name, link_count(array.length[w]), *astuple(fit.parameters), before[w], fit.loss, frequencies[w])
            for w, (name, fit) in enumerate(fits.items())
        ],
        {
            "recoveries": recoveries_figure(shown),
            "losses": by_whisker_figure(array.names, {"Recovery loss": (before, after, [])}),
        },
        {"trials": trials, "loss/before": float(np.mean(before)), "loss/after": float(np.mean(after))},
        f"The mean loss went from {np.mean(before):,.0f}, midway between the bounds, to {np.mean(after):,.0f}. The "
        f"whiskers ring at {min(frequencies):.3g} to {max(frequencies):.3g} Hz.\n"
        "  This loss is lowest for a rigid whisker, so their stiffness reflects task.bounds and no measurement.",
    )


def _by_ringing(array: WhiskerArray, start: Mechanics, path: str, ignore: Ignore) -> Calibration:
    measured = resonance.read_ringing(path, array, ignore)
    mechanics, factors = resonance.fit_ringing(start, measured)
    unknown = resonance.Ringing(math.nan, math.nan)
    before, after = ([resonance.predicted_ringing(chain) for chain in stage.chains] for stage in (start, mechanics))
    stages = before, after, [measured.get(name, unknown) for name in start.names]
    frequencies, ratios = np.array([[astuple(ringing) for ringing in stage] for stage in stages]).transpose(2, 0, 1)
    shown = {}
    for name in _examples({name: len(start.chains[start.names.index(name)]) for name in measured}):
        chains = [stage.chains[start.names.index(name)] for stage in (start, mechanics)]
        shown[name] = [resonance.pluck(chain, 4 / chains[1].first_mode()) for chain in chains]
    fitted = [factors[name] for name in measured]
    return Calibration(
        mechanics,
        ("name", "measured", "stiffness_factor", "frequency_before_hz", "frequency_hz", "damping_ratio"),
        [
            (name, name in measured, factors[name], before[w].frequency, *astuple(after[w]))
            for w, name in enumerate(start.names)
        ],
        {
            "plucks": plucks_figure(shown),
            "ringing": by_whisker_figure(start.names, {"Frequency (Hz)": frequencies, "Damping ratio": ratios}),
        },
        {"measured": len(measured), "stiffness_factor/median": float(np.median(fitted))},
        f"The {len(measured)} measured whiskers are {min(fitted):.2f} to {max(fitted):.2f} times as stiff as with "
        f"mechanics={start.name}. Any others take the median, {np.median(fitted):.2f}.",
    )
