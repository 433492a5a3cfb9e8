"""Each analysis of ``whisker-evaluate``, from the runs to the saved report."""

from typing import Any

from benchmarks.features import datasets, runs
from benchmarks.features.case import Case, Size
from benchmarks.features.datasets import OBJECTS, SESSION_UNITS, TRIALS
from benchmarks.features.jobs import Options, job_case

STIMULI, NEURONS = OBJECTS // 10, 4
_RUNS = Size(len(runs.MODELS), "runs", study=5)
_FITTED = Size(NEURONS, "neurons of one scaffold", study=5)


def _case(analysis: str, size: Size, options: Options) -> Case:
    return job_case("evaluate", analysis, size, lambda scale: {"analysis": analysis} | options(scale))


def _seeds(scale: int) -> dict[str, Any]:
    return {"runs": runs.seeds(scale)}


def _objects(scale: int) -> dict[str, Any]:
    stimuli = datasets.sweeps(max(1, STIMULI * scale // OBJECTS))
    return _seeds(1) | {"stimuli": stimuli, "max_objects": STIMULI * scale}


def _planning(scale: int) -> dict[str, Any]:
    return _seeds(1) | {"analysis.planning.experiments": 10 * scale}


def _ranking(scale: int) -> dict[str, Any]:
    return _seeds(1) | {"recordings": runs.mice(STIMULI * scale)}


def _wall(scale: int) -> dict[str, Any]:
    return {"runs": runs.mouse_classifier(), "recordings": runs.wall_mice(runs.MICE * scale)}


def _robustness(scale: int) -> dict[str, Any]:
    examples = {"analysis.robustness.examples": 10 * scale, "analysis.robustness.simulated": 2 * scale}
    return {"runs": runs.classifier(runs.MODELS[0])} | examples


def _slips(scale: int) -> dict[str, Any]:
    return {"runs": runs.texture_classifier(), "analysis.slips.examples": scale}


def _behaviour(scale: int) -> dict[str, Any]:
    columns = {"along": "pole_position", "choice": "lick", "chosen": "go"}
    return {"runs": runs.session_classifier(scale)} | {f"analysis.behaviour.{key}": to for key, to in columns.items()}


def _replayed(scale: int) -> dict[str, Any]:
    return {"stimuli": datasets.replayed(scale)}


def _variables(scale: int) -> dict[str, Any]:
    """Fitting the whisker is timed as ``tracking``."""
    return _replayed(scale) | {"analysis.variables.fit_whiskers": False}


def _neurons(scale: int) -> dict[str, Any]:
    return {"runs": runs.scaffold(NEURONS * scale)}


CASES = [
    *(_case(name, _RUNS, _seeds) for name in ("overview", "performance", "conclusions")),
    _case("representations", Size(STIMULI, "objects, 2 runs", study=5), _objects),
    _case("planning", Size(10, "experiments of each size, 2 runs", study=10), _planning),
    _case("ranking", Size(STIMULI, f"stimuli, {runs.MICE} mice, 2 runs"), _ranking),
    _case("wall", Size(runs.MICE, "mice, 1 run"), _wall),
    _case("robustness", Size(10, "examples, a fifth of them simulated again, 1 run"), _robustness),
    _case("slips", Size(2, "passes over sandpaper"), _slips),
    _case("behaviour", Size(TRIALS, "tracked trials, 1 run", study=10), _behaviour),
    _case("tracking", Size(TRIALS, "tracked trials, 1 whisker", study=10), _replayed),
    _case("variables", Size(TRIALS, f"tracked trials, {SESSION_UNITS} neurons", study=10), _variables),
    *(_case(name, _FITTED, _neurons) for name in ("neurons", "filters", "depth", "size_tuning")),
]
