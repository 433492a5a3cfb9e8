"""Replaying a session's filmed trials whisker by whisker, before and after fitting each whisker to its film."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

import sim
from sim.calibration.bending import Filmed, Replay, Simulated, smoothed
from sim.calibration.taper import TaperFit, fit_taper
from sim.protocols.trial_table import Trial
from whisker.analysis.evaluation import NotApplicable
from whisker.errors import InputError
from whisker.figures.replay import AS_GIVEN, FITTED, TRACKED, TrialTraces
from whisker.generation.recipe import Recipe
from whisker.generation.session import SimulatedSession
from whisker.progress import progress_bar
from whisker.report.content import listed

OPTION = "analysis.tracking"
SCORE_FORMATS = {
    "curvature_r": ".3f",
    "curvature_r2": ".3f",
    "curvature_rms_error_per_mm": ".2g",
    "touch_found": ".3f",
    "touch_confirmed": ".3f",
}
"""The measures of agreement with the tracking, and how a table writes each."""


@dataclass(frozen=True)
class FilmedAndSimulated:
    """One whisker's held-out trials, as filmed and as simulated `AS_GIVEN` and, if there is a ``fit``, `FITTED`."""

    replay: Replay
    films: Sequence[Filmed]
    simulated: Mapping[str, Sequence[Simulated]]
    fit: TaperFit | None
    fitted_films: Sequence[Filmed]

    @property
    def name(self) -> str:
        return self.replay.rig.array.names[0]

    def traces(self, place: int) -> TrialTraces:
        film = self.films[place]
        each = {name: own[place] for name, own in self.simulated.items()}
        curvature = {name: own.curvature for name, own in each.items()}
        if self.fit is not None:
            curvature = {name: smoothed(own, film) for name, own in ({TRACKED: film.curvature} | curvature).items()}
        touching = {} if film.touching is None else {TRACKED: film.touching}
        return TrialTraces(
            film.trial.id, film.times, curvature, touching | {name: each[name].touching for name in each}
        )

    def scores(self) -> dict[str, dict[str, float]]:
        """How well each simulation agrees with the tracking."""
        curvature, touching = self.in_all_frames()
        return {name: _scores(curvature, touching, name) for name in self.simulated}

    def in_all_frames(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Curvature and touching in the frames that count, trial after trial."""
        trials = [self.traces(place) for place in range(len(self.films))]
        counts = np.concatenate([self.replay.compared(film) for film in self.films])
        curvature = {name: np.concatenate([each.curvature[name] for each in trials]) for name in trials[0].curvature}
        touching = {name: np.concatenate([each.touching[name] for each in trials]) for name in trials[0].touching}
        counts &= np.isfinite(list(curvature.values())).all(axis=0)
        curvature = {name: values[counts] for name, values in curvature.items()}
        touching = {name: flags[counts] for name, flags in touching.items()}
        return curvature, touching


def replaying_recipe(session: SimulatedSession) -> Recipe:
    """The session's own, with the rod engine."""
    stored = session.manifest.recipe
    return Recipe.from_dict(stored, sim.RodEngine(friction=stored["simulator"]["friction"]))


def compare_whiskers(
    session: SimulatedSession,
    tracking: sim.Tracking,
    columns: Mapping[int, int],
    span: tuple[float, float],
    seconds: float,
    level: float,
) -> list[FilmedAndSimulated]:
    """Fit and score each of the `tracked_whiskers` in ``columns``."""
    recipe, comparisons = replaying_recipe(session), []
    with progress_bar("Whiskers", len(columns), passing=True) as bar:
        for whisker, column in columns.items():
            replay = Replay.of(recipe.protocol, recipe.rig, whisker, span)
            fitted, held_out = _fitted_and_held_out(_films(session, replay, tracking, column), seconds)
            has_curvature = all(any(np.isfinite(film.curvature).any() for film in part) for part in (fitted, held_out))
            fit = fit_taper(replay, fitted, held_out, level) if has_curvature else None
            shapes = {AS_GIVEN: replay.as_given} | ({FITTED: fit.shape} if fit else {})
            simulated = {name: replay.simulate(shape, held_out)[0] for name, shape in shapes.items()}
            comparisons.append(FilmedAndSimulated(replay, held_out, simulated, fit, fitted))
            bar.update()
    return comparisons


def checked_span(span_mm: Sequence[float], length: float, option: str = OPTION) -> tuple[float, float]:
    values = np.asarray(span_mm)
    if values.shape != (2,) or values.dtype.kind not in "iuf" or not 0 <= values[0] < values[1] <= length:
        raise InputError(
            f"{option}.span_mm={span_mm} must be [from, to] in mm along a whisker, within {length:.3g} mm."
        )
    return float(values[0]), float(values[1])


def tracked_whiskers(array: sim.WhiskerArray, tracking: sim.Tracking, wanted: Sequence[str] | None) -> dict[int, int]:
    """For each whisker of the array that was itself tracked, its column in the tracking."""
    columns = {}
    for column, name in enumerate(tracking.whiskers):
        matches = array.find(name)
        if len(matches) == 1:
            columns[matches[0]] = column
    if len(array) == len(tracking.whiskers) == 1 and not array.whole.find(tracking.whiskers[0]):
        columns = {0: 0}
    names = listed(array.names[whisker] for whisker in columns) or "none"
    if wanted is not None:
        for name in map(str, [wanted] if isinstance(wanted, str) else wanted):
            if not columns.keys() & set(array.find(name)):
                raise InputError(f"{OPTION}.whiskers names {name}. Those both simulated and tracked are: {names}.")
        chosen = array.arranged(whiskers=wanted).names
        columns = {whisker: column for whisker, column in columns.items() if array.names[whisker] in chosen}
    if not columns:
        raise NotApplicable(f"{tracking.name} has {listed(tracking.whiskers)}, and none of these was simulated.")
    return columns


def _films(session: SimulatedSession, replay: Replay, tracking: sim.Tracking, column: int) -> list[Filmed]:
    """The trials that the session's tracking moved. Of those that replay the same frames, only the first is kept."""
    films: dict[float, Filmed] = {}
    rate = session.protocol.rate
    for trial in session.trials:
        own = dict(trial.whisking)
        if "angles" in own:
            continue
        start = own.get("angles_start_s", replay.protocol.tracked(replay.rig.array, str(replay.protocol.angles)).start)
        duration = session.samples[trial.number] / rate
        frames = slice(*np.searchsorted(tracking.times, [start, start + duration]))
        times = tracking.times[frames] - start
        if len(times) < 2:
            continue
        curvature = np.full(len(times), np.nan)
        if tracking.curvature_per_mm is not None:
            curvature[:] = tracking.curvature_per_mm[frames, column]
        touching = None if tracking.touching is None else tracking.touching[frames, column]
        films.setdefault(start, Filmed(replace(trial, duration_s=duration), times, curvature, touching))
    return list(films.values())


def _fitted_and_held_out(films: Sequence[Filmed], seconds: float) -> tuple[list[Filmed], list[Filmed]]:
    """By the dataset's splits or, with none, every third trial is held out. Each part is thinned to ``seconds``."""
    is_held_out = [film.trial.split != "train" for film in films]
    if len(set(is_held_out)) < 2:
        is_held_out = [place % 3 == 1 for place in range(len(films))]
    if len(films) < 2:
        raise NotApplicable(
            f"The comparison needs two trials or more with tracking of their own, and there are {len(films)}. Give "
            "the table of trials a column start_time, on the clock of the tracking."
        )
    parts = (
        [film for film, flag in zip(films, is_held_out, strict=True) if flag == wanted] for wanted in (False, True)
    )
    fitted, held_out = (_thinned(part, seconds) for part in parts)
    return fitted, held_out


def _thinned(films: list[Filmed], seconds: float) -> list[Filmed]:
    """Evenly over the session, and by preference those in which a touch was tracked."""
    most = math.ceil(seconds / np.mean([_length(film.trial) for film in films]))
    touched = [film for film in films if film.touching is not None and film.touching.any()]
    films = touched if len(touched) >= most else films
    return [films[place] for place in np.unique(np.linspace(0, len(films) - 1, most).round().astype(int))]


def _length(trial: Trial) -> float:
    assert trial.duration_s is not None
    return trial.duration_s


def _scores(curvature: Mapping[str, np.ndarray], touching: Mapping[str, np.ndarray], name: str) -> dict[str, float]:
    scores = dict.fromkeys(SCORE_FORMATS, math.nan)
    tracked, simulated = curvature.get(TRACKED, np.empty(0)), curvature[name]
    if len(tracked) and tracked.std() > 0 and simulated.std() > 0:
        squared_error = float(np.mean((simulated - tracked) ** 2))
        scores["curvature_r"] = float(np.corrcoef(tracked, simulated)[0, 1])
        scores["curvature_r2"] = 1 - squared_error / float(tracked.var())
        scores["curvature_rms_error_per_mm"] = math.sqrt(squared_error)
    if TRACKED in touching and touching[TRACKED].any():
        scores["touch_found"] = float(touching[name][touching[TRACKED]].mean())
    if TRACKED in touching and touching[name].any():
        scores["touch_confirmed"] = float(touching[TRACKED][touching[name]].mean())
    return scores
