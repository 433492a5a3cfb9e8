"""Each analysis, and the report. The call makes an analysis's figures and tables, and the command also saves them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmarks.features import runs
from benchmarks.features.case import Case, new_folder
from benchmarks.features.datasets import OBJECTS
from benchmarks.timing import script
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.models import gather
from whisker.cli.evaluate import COMMAND
from whisker.jobs.config import plain
from whisker.report.content import Section
from whisker.report.page import write_report
from whisker.runs.load import build
from whisker.training.allocator import collect_rarely, keep_freed_memory

Options = Callable[[int], list[str]]
STIMULI, NEURONS = OBJECTS // 10, 4
_FITTED = f"{NEURONS} neurons"


def _analysis(options: list[str]) -> Callable[[], Section]:
    collect_rarely()  # as evaluate.py does
    keep_freed_memory()
    config = plain(COMMAND.compose(options))
    (own,) = config["analysis"].values()
    own.pop("kind", None)
    shared = {name: config[name] for name in ("recordings", "max_objects")}

    def work() -> Section:
        evaluation = Evaluation(gather(config["runs"], []), new_folder(), **shared)
        return build(own, evaluation) if own.get("_partial_") else build(own)(evaluation)

    return work


def _case(name: str, size: str, options: Options) -> Case:
    def given(scale: int) -> list[str]:
        return [f"analysis={name}", "logger=none", *options(scale)]

    return Case(name, size, lambda scale: script("evaluate", *given(scale)), lambda scale: _analysis(given(scale)))


def _seeds(scale: int) -> list[str]:
    return [f"runs={runs.seeds(scale)}"]


def _objects(scale: int) -> list[str]:
    return [*_seeds(1), f"max_objects={STIMULI * scale}"]


def _planning(scale: int) -> list[str]:
    return [*_objects(1), f"analysis.planning.experiments={20 * scale}"]


def _ranking(scale: int) -> list[str]:
    return [*_seeds(1), f"recordings={runs.mice(STIMULI * scale)}"]


def _wall(scale: int) -> list[str]:
    recordings = runs.wall_mice(runs.MICE * scale)
    return [f"runs={runs.mouse_classifier()}", f"recordings={recordings}", "analysis.ranking.repeats=2"]


def _neurons(scale: int) -> list[str]:
    return [f"runs={runs.scaffold(NEURONS * scale)}"]


def _saving(scale: int) -> Callable[[], Any]:
    sections = {"performance": _analysis(["analysis=performance", *_seeds(scale)])()}
    return lambda: write_report(new_folder(), "A report", sections)


CASES = [
    _case("overview", "2 runs", _seeds),
    _case("performance", "2 runs", _seeds),
    _case("conclusions", "2 runs", _seeds),
    _case("representations", f"{STIMULI} objects, 2 runs", _objects),
    _case("planning", "20 experiments, 2 runs", _planning),
    _case("ranking", f"{STIMULI} stimuli, {runs.MICE} mice, 2 runs", _ranking),
    _case("wall", f"{runs.MICE} mice, 1 run", _wall),
    _case("neurons", _FITTED, _neurons),
    *(replace(_case(name, _FITTED, _neurons), command=None) for name in ("filters", "depth", "size_tuning")),
    Case("report of those four", _FITTED, lambda scale: script("evaluate", *_neurons(scale), "logger=none")),
    Case(
        "report of classifiers",
        "2 runs, no object RDMs",
        lambda scale: script("evaluate", *_seeds(scale), "max_objects=0"),
    ),
    Case("write_report", "2 runs, 3 figures", call=_saving),
]
