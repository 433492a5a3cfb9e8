"""Before variables are compared, simulated whiskers are given the shapes that the session's own video shows.

An average whisker meets a pole too early or too late, and bends it another way. Its moment can then predict a neuron
that follows the true axial force better than its axial force does. The same happens if the friction is wrong.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sim.bout import Bout
from sim.calibration.taper import fit_friction
from sim.errors import OverlapError, SimulationError
from sim.protocols.trial_runner import TrialRunner
from sim.protocols.trial_table import Trial
from whisker.analysis.evaluation import NotApplicable
from whisker.analysis.replays import checked_span, compare_whiskers, replaying_recipe, tracked_whiskers
from whisker.figures.replay import AS_GIVEN, FITTED
from whisker.generation.named_inputs import chosen_whiskers
from whisker.generation.session import SimulatedSession
from whisker.generation.trial_inputs import Resimulations
from whisker.report.content import Section, listed, written

OPTION = "analysis.variables"
LEAST_CORRELATION = 0.9
"""Between simulated and tracked curvature. Below it, the report opens with a warning."""
_SECONDS = 20.0
_UNCHECKED = (
    "The simulated loads could not be checked against tracked curvature. If a whisker's shape or an object's place is "
    "wrong, one load can be taken for another."
)


def fitted_whiskers(
    session: SimulatedSession,
    whiskers: Any,
    span_mm: Sequence[float],
    with_friction: bool,
    level: float,
    section: Section,
) -> tuple[Resimulations, dict[str, float]]:
    """Simulations of those of the chosen whiskers that a fit brings closer to the video. The section is told of it.

    With them comes, by name, the friction of each whisker whose touches it was fitted to.
    """
    tracking = None if session.protocol.angles is None else session.tracking(smooth_hz=0)
    if tracking is None or tracking.curvature_per_mm is None:
        section.notes.append(f"{_UNCHECKED} {tracking.why_no_curvature if tracking else ''}".strip())
        return {}, {}
    array = replaying_recipe(session).array
    chosen = chosen_whiskers(array.names, whiskers)
    span = checked_span(span_mm, float(array.length[chosen].min()), OPTION)
    try:
        columns = {at: column for at, column in tracked_whiskers(array, tracking, None).items() if at in chosen}
        comparisons = compare_whiskers(session, tracking, columns, span, _SECONDS, level)
    except NotApplicable as reason:
        section.notes.append(f"{_UNCHECKED} {reason}")
        return {}, {}

    anew, frictions = {}, {}
    for whisker, comparison in zip(columns, comparisons, strict=True):
        scores, fit = comparison.scores(), comparison.fit
        correlation = scores[AS_GIVEN]["curvature_r"]
        note = (
            f"On held-out trials, {comparison.name}'s simulated and tracked curvature correlate at "
            f"{written(correlation, '.2f')}."
        )
        shows_friction = with_friction and fit is not None and not fit.doubt
        if fit is not None and (shows_friction or scores[FITTED]["curvature_r2"] > scores[AS_GIVEN]["curvature_r2"]):
            replay, shape = comparison.replay, fit.shape
            if shows_friction:
                shape = fit_friction(replay, shape, comparison.fitted_films, comparison.films)
                frictions[comparison.name] = replay.rig_of(shape).engine.friction
                section.metrics[f"variables/friction/{comparison.name}"] = frictions[comparison.name]
            anew[whisker] = partial(_simulated, TrialRunner(session.protocol, replay.rig_of(shape)), shape.shift_y_mm)
            correlation = scores[FITTED]["curvature_r"]
            note += (
                f" So it was fitted as analysis=tracking does, which gives {written(correlation, '.2f')}, and "
                f"simulated again: with a taper of {shape.taper:.2f}, a resting curvature of "
                f"{written(shape.curvature, '.3g')} per mm, and the objects "
                f"{written(shape.shift_y_mm, '.2f')} mm further forward."
            )
        section.notes.append(note)
        section.metrics[f"variables/curvature_r/{comparison.name}"] = correlation
        if correlation < LEAST_CORRELATION:
            section.findings.append(
                f"Warning: the simulated bending of {comparison.name} follows the tracked bending poorly (r = "
                f"{written(correlation, '.2f')}), so one of its loads may be taken for another. See analysis=tracking."
            )
    return anew, frictions


def friction_finding(session: SimulatedSession, fitted: Mapping[str, float]) -> str:
    """What the verdicts on the axial force rest on. ``fitted`` is as `fitted_whiskers` gives it."""
    given = session.manifest.recipe["simulator"]["friction"]
    finding = (
        "The axial force depends on friction. With a wrong one, a neuron that follows it is mostly given the moment."
    )
    if not fitted:
        return (
            f"{finding} It was not fitted here, and stays {given:g}. Unless you have measured that, simulate with "
            "another simulator.friction too, and compare the verdicts."
        )
    each = listed(f"{friction:g} for {name}" for name, friction in fitted.items())
    return (
        f"{finding} The fit to the tracked bending gives {each}, where the session was simulated with {given:g}. "
        "Bending shows friction only faintly, so if you have measured it, simulate with that simulator.friction and "
        f"give {OPTION}.fit_friction=false."
    )


def _simulated(runner: TrialRunner, shift_y_mm: float, trial: Trial) -> Bout | None:
    try:
        return runner.run(trial.shifted((0.0, shift_y_mm, 0.0)))
    except (OverlapError, SimulationError):
        return None
