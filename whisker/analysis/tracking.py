"""``analysis=tracking``: a session's simulated bending and touches against the tracked ones, and a fitted whisker.

Three numbers are fitted for each whisker, by robust least squares on curvature as a camera above would see it: the
taper, which is 1 − tip radius / base radius; the resting curvature; and how far ahead of the table's positions the
objects stood. Bending and touches are scored before and after the fit, on the trials outside ``train``, or else on
every third. The report writes ``tables/fitted_array.csv``, and gives the options with which to simulate again.

No taper is given if fewer than five trials have a touch, if the fit explains less than half of the bending in held-out
touches, if it runs to a limit, or if its interval is wider than 0.2. Intervals come from a jackknife over trials. They
also allow for a modulus 1.5 times too low, and 0.02 for the method's own error, but take the description of the rig as
exact. A push that nearly slips past the pole may do so in the simulation, which then misses the rest of that bout.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

import sim
from sim.calibration.bending import SMOOTHING_S, Filmed, Replay, Simulated, smoothed
from sim.calibration.taper import DISTANCE_ERROR_MM, SPAN_ERROR_MM, STIFFENING, TaperFit, fit_taper
from sim.protocols.trial_table import Trial
from sim.whiskers.array_table import COLUMNS
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.checks import positive
from whisker.errors import InputError
from whisker.figures.replay import AS_GIVEN, FITTED, TRACKED, TrialTraces, replay_figure
from whisker.generation.recipe import Recipe
from whisker.generation.session import SimulatedSession
from whisker.jobs.overrides import quoted
from whisker.progress import progress_bar
from whisker.report.content import Plot, Section, Table, counted, interval_text, listed, written
from whisker.report.files import distinct_file_names, path_of

OPTION = "analysis.tracking"
NO_STIFFNESS = (
    "Bending alone cannot give absolute stiffness: a whisker that is twice as stiff takes the same shapes under twice "
    "the force. So forces and moments still rest on the array's base radius and the mechanics' modulus. Measure the "
    "first, and fit the second to a resonance with whisker-simulate task=calibrate."
)
_SHOWN_TRIALS = 3
_SCORES = {"curvature_r": ".3f", "curvature_r2": ".3f", "curvature_rms_error_per_mm": ".2g"}
_SCORES |= {"touch_found": ".3f", "touch_confirmed": ".3f"}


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
        return {name: curvature[name][counts] for name in curvature}, {
            name: touching[name][counts] for name in touching
        }


def analyse(
    evaluation: Evaluation,
    span_mm: Sequence[float] = (0.0, 3.0),
    whiskers: Sequence[str] | None = None,
    seconds: float = 30.0,
) -> Section:
    """The options are described in conf/analysis/tracking.yaml."""
    positive(f"{OPTION}.seconds", seconds)
    session = SimulatedSession(evaluation.dataset)
    tracking = session.tracking(smooth_hz=0)
    if tracking.curvature_per_mm is None and tracking.touching is None:
        tracking.require_curvature()
    recipe = replaying_recipe(session)
    columns = tracked_whiskers(recipe.array, tracking, whiskers)
    span = checked_span(span_mm, float(recipe.array.length[list(columns)].min()))
    section = Section("Simulation against tracking")
    comparisons = compare_whiskers(session, tracking, columns, span, seconds, evaluation.level)
    _report(section, comparisons, evaluation.level)
    _report_array(section, comparisons, recipe, evaluation)
    section.notes += [
        f"Curvature is that of a parabola fitted to the whisker from {span[0]:g} to {span[1]:g} mm, seen from above. "
        f"If your tracker measures it elsewhere, give {OPTION}.span_mm=[FROM,TO]. Tracked and simulated curvature are "
        f"smoothed alike, by a Gaussian with an s.d. of {1000 * SMOOTHING_S:g} ms. Frames in which the object comes or "
        "goes are left out.",
        "The taper also rests on the whisker's length, elevation and roll, which a camera above does not show. They "
        "are those of the array and of protocol.coupling, and are not fitted.",
        *([tracking.why_no_curvature] if tracking.curvature_per_mm is None and tracking.why_no_curvature else []),
    ]
    return section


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
    columns = {found[0]: at for at, name in enumerate(tracking.whiskers) if len(found := array.find(name)) == 1}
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
    scores = dict.fromkeys(_SCORES, math.nan)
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


def _report(section: Section, comparisons: Sequence[FilmedAndSimulated], level: float) -> None:
    files, rows = distinct_file_names(each.name for each in comparisons), []
    for each in comparisons:
        curvature, scores = each.in_all_frames()[0], each.scores()
        for name, own in scores.items():
            rows.append([each.name, name, len(each.films), *own.values()])
            stage = "fitted" if name == FITTED else "as_given"
            section.metrics |= {f"tracking/{each.name}/{stage}/{score}": value for score, value in own.items()}
        section.findings.append(_agreement_finding(each, scores))
        if each.fit is not None:
            section.findings.append(_fit_finding(each, each.fit, level))
        failed = sum(
            any(np.isnan(own.curvature[0]) for own in pair) for pair in zip(*each.simulated.values(), strict=True)
        )
        if failed:
            section.notes.append(
                f"{counted(failed, 'trial')} of {each.name} could not be simulated, and are not scored."
            )
        by_touch = sorted(range(len(each.films)), key=lambda place: each.simulated[AS_GIVEN][place].touching.mean())
        places = dict.fromkeys(by_touch[int(share * len(by_touch))] for share in np.linspace(0.9, 0.3, _SHOWN_TRIALS))
        caption = (
            "Left: held-out trials with much, some and little touch. The bars above the traces mark touches. Right: "
            "the frames of all held-out trials."
        )
        figure = replay_figure([each.traces(place) for place in places], curvature)
        section.items.append(
            Plot(f"tracking_{files[each.name]}", f"Bending and touches of {each.name}", caption, figure)
        )
    caption = (
        "On held-out trials. curvature_r2 is the share of the tracked variance that the simulation explains, with no "
        "rescaling. touch_found is the share of the tracked frames of touch that the simulation has too, and "
        "touch_confirmed the share of its own that were tracked."
    )
    columns = {"whisker": "", "simulation": "", "trials": "d"} | _SCORES
    section.items.append(Table("tracking_scores", "Agreement with the tracking", caption, columns, rows))


def _agreement_finding(comparison: FilmedAndSimulated, scores: Mapping[str, Mapping[str, float]]) -> str:
    def in_words(own: Mapping[str, float]) -> str:
        parts = []
        if math.isfinite(own["curvature_r2"]):
            parts.append(
                f"R² is {written(own['curvature_r2'], '.2f')} for curvature (r = {written(own['curvature_r'], '.2f')})"
            )
        if math.isfinite(own["touch_found"]):
            parts.append(f"{own['touch_found']:.0%} of the tracked frames of touch are simulated")
        if math.isfinite(own["touch_confirmed"]):
            parts.append(f"{own['touch_confirmed']:.0%} of the simulated ones were tracked")
        return listed(parts) or "there is nothing to compare"

    finding = f"{comparison.name}, on {counted(len(comparison.films), 'held-out trial')}: as given, "
    finding += f"{in_words(scores[AS_GIVEN])}."
    return f"{finding} After fitting, {in_words(scores[FITTED])}." if FITTED in scores else finding


def _fit_finding(comparison: FilmedAndSimulated, fit: TaperFit, level: float) -> str:
    given, shape = comparison.replay.as_given, fit.shape
    resting = f"Its resting curvature cannot be seen in these data, and stays {written(given.curvature, '.3g')} per mm."
    if np.isfinite(fit.intervals["curvature"]).all():
        resting = (
            f"Its resting curvature is {written(shape.curvature, '.3g')} per mm "
            f"({interval_text(fit.intervals['curvature'], level, '.3g')}), where the array had "
            f"{written(given.curvature, '.3g')}."
        )
    if fit.doubt:
        return (
            f"These data cannot determine the taper of {comparison.name}, which stays {given.taper:.2f}: {fit.doubt}. "
            + resting
        )
    interval = interval_text(np.clip(fit.intervals["taper"], 0, 1).tolist(), level)
    return (
        f"From {counted(len(comparison.fitted_films), 'other trial')}, {comparison.name} has a taper of "
        f"{shape.taper:.2f} ({interval}), where the array had {given.taper:.2f}. That "
        "is the share of its radius that it loses towards the tip. "
        f"The interval allows for a modulus {STIFFENING:g} times the one given, but takes your other measurements as "
        f"exact: with the objects {DISTANCE_ERROR_MM:g} "
        f"mm further out this taper would change by {written(fit.per_distance, '+.2f')}, and with curvature measured "
        f"{SPAN_ERROR_MM:g} mm further along by {written(fit.per_span, '+.2f')}. {resting} The objects fit best "
        f"{abs(shape.shift_y_mm):.2f} mm further {'forward' if shape.shift_y_mm > 0 else 'back'} "
        "than their table says."
    )


def _report_array(
    section: Section, comparisons: Sequence[FilmedAndSimulated], recipe: Recipe, evaluation: Evaluation
) -> None:
    """The fits as a table, and the whole array with them in the form that ``array=table`` reads."""
    fits = {each.name: each.fit for each in comparisons if each.fit is not None}
    if not fits:
        return
    rows = []
    for name, fit in fits.items():
        numbers: dict[str, float | None] = {}
        for field, value in list(fit.shape._asdict().items())[:3]:
            interval = fit.intervals.get(field)
            ends = (field, f"{field}_low", f"{field}_high")
            numbers |= dict(zip(ends, (value, *interval) if interval else [math.nan] * 3, strict=True))
        section.metrics |= {f"tracking/{name}/{field}": value for field, value in numbers.items()}
        rows.append([name, not fit.doubt, *numbers.values()])
    columns = {"whisker": "", "taper_determined": ""} | dict.fromkeys(numbers, ".3g")
    caption = "taper is 1 − tip radius / base radius, and curvature is the a of the resting parabola, per mm."
    section.items.append(Table("tracking_fits", "Fitted whiskers", caption, columns, rows))

    array, whiskers = recipe.array.whole, []
    for at, name in enumerate(array.names):
        shape = fits[name].shape if name in fits else None
        tip = array.tip_radius[at] if shape is None else array.base_radius[at] * (1 - shape.taper)
        angles = np.degrees([array.theta[at], array.phi[at], array.zeta[at]])
        curvature = array.curvature[at] if shape is None else shape.curvature
        geometry = [*array.base[at], array.length[at], curvature, *angles, array.base_radius[at], tip]
        whiskers.append([name, int(array.row[at]), int(array.col[at]), *map(float, geometry)])
    table = Table(
        "fitted_array", "The array with the fitted whiskers", "", [*COLUMNS, "tip_radius_mm"], whiskers, "file"
    )
    section.items.append(table)

    options = ["array=table", f"array.path={quoted(evaluation.out / path_of(table))}"]
    if len(recipe.array) < len(array):
        options.append(f"array.whiskers=[{','.join(recipe.array.names)}]")
    shifts = [fit.shape.shift_y_mm for fit in fits.values() if not fit.doubt]
    if shifts:
        x, y, z = recipe.protocol.shift_mm
        options.append(f"protocol.shift_mm=[{x:g},{y + np.median(shifts):.3f},{z:g}]")
    section.findings.append(
        f"To use the fit, simulate again with these in place of the array's options: {shlex.join(options)}"
    )
    section.findings.append(NO_STIFFNESS)
