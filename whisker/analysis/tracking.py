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

import numpy as np

from sim.calibration.bending import SMOOTHING_S
from sim.calibration.taper import DISTANCE_ERROR_MM, SPAN_ERROR_MM, STIFFENING, TaperFit
from sim.whiskers.array_table import COLUMNS
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.replays import (
    OPTION,
    SCORE_FORMATS,
    FilmedAndSimulated,
    checked_span,
    compare_whiskers,
    replaying_recipe,
    tracked_whiskers,
)
from whisker.checks import positive
from whisker.figures.replay import AS_GIVEN, FITTED, replay_figure
from whisker.generation.recipe import Recipe
from whisker.generation.session import SimulatedSession
from whisker.jobs.overrides import quoted
from whisker.report.content import (
    Plot,
    Section,
    Table,
    counted,
    interval_text,
    listed,
    with_bounds,
    written,
)
from whisker.report.files import distinct_file_names, path_of

NO_STIFFNESS = (
    "Bending alone cannot give absolute stiffness: a whisker that is twice as stiff takes the same shapes under twice "
    "the force. So forces and moments still rest on the array's base radius and the mechanics' modulus. Measure the "
    "first, and fit the second to a resonance with whisker-simulate task=calibrate."
)
_SHOWN_TRIALS = 3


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
    columns = {"whisker": "", "simulation": "", "trials": "d"} | SCORE_FORMATS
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
            estimate = (value, *interval) if interval else [math.nan] * 3
            numbers |= dict(zip(with_bounds(field), estimate, strict=True))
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
