"""The fits that went wrong: a report names them first, and draws no conclusion from them."""

from collections.abc import Callable
from typing import Any

from whisker.analysis.evaluation import Evaluation
from whisker.analysis.models import NamedRun, NotApplicable
from whisker.report.content import Section, Table, counted, listed
from whisker.runs.health import Problem, window_is_unchecked

CONCLUDING = ("conclusions", "planning", "depth", "size_tuning")
"""These analyses only draw conclusions, so they get the sound runs alone."""
COMPARING = ("performance", "representations", "robustness")
"""These get the sound runs too. If there is none, they show the others, but report no findings."""
SELECTING = ("performance", "conclusions")
"""These two are handed every run and leave out the others themselves, since their tests must allow for that choice."""
WARNED = ("ranking",)
"""This gets every run, and begins with a warning. ``analysis=wall`` is a ranking too."""


class NoSoundRun(NotApplicable):
    """Without the runs that went wrong, an analysis lacks those that it needs. The report is still written."""


def health_section(evaluation: Evaluation) -> Section | None:
    """The report's first section, if any fit went wrong."""
    troubled = [seed for seed in evaluation.seeds if seed.problem]
    if not troubled:
        return None
    section = Section("Fits that went wrong", metrics={"health/troubled_runs": len(troubled)})
    alike: dict[tuple[str, str], list[tuple[NamedRun, Problem]]] = {}
    for seed in troubled:
        assert seed.problem is not None
        alike.setdefault((seed.model, seed.problem.kind), []).append((seed, seed.problem))
        section.metrics[f"health/{seed.name}"] = seed.problem.kind
    for (first, problem), *others in alike.values():
        finding = f"Warning about {first.model} (run {first.name}). {problem}"
        if others:
            finding += f" The same goes for {_runs([seed for seed, _ in others])}."
        section.findings.append(finding)
    section.findings.append(_consequence(evaluation, troubled))
    section.items.append(_table(troubled))
    return section


def unchecked_windows(evaluation: Evaluation) -> list[str]:
    """A note on the runs whose window could not be checked, if there are any."""
    seeds = [seed for seed in evaluation.seeds if window_is_unchecked(seed.run)]
    if not seeds:
        return []
    return [
        f"Whether model.lags is long enough was not checked for {_runs(seeds)}, whose shards are not on this machine. "
        "Training on the same files again restores them."
    ]


def analysed_with_sound_runs(name: str, analysis: Callable[[Evaluation], Section], evaluation: Evaluation) -> Section:
    """Do an analysis in such a way that its findings do not rest on a fit that went wrong.

    Any analysis that is not named here gets every run, and can read `NamedRun.problem` itself.
    """
    troubled = [seed for seed in evaluation.seeds if seed.problem]
    if not troubled or name not in (*CONCLUDING, *COMPARING, *WARNED):
        return analysis(evaluation)
    if name in WARNED:
        # Even a network that failed at its task is a representation, which a user may want to set against a brain.
        section = analysis(evaluation)
        warning = f"Training went wrong in {_runs(troubled)}. What follows is about these networks as they are, and "
        section.findings.insert(0, warning + "says nothing of what the same models would do if well trained.")
        return section

    left_out = f"Training went wrong in {_runs(troubled)}, which this analysis leaves out."
    if evaluation.sound is not None:
        try:
            section = analysis(evaluation if name in SELECTING else evaluation.sound)
        except NotApplicable as reason:
            raise NoSoundRun(f"{left_out} {reason}") from reason
        section.notes.insert(0, left_out)
        return section
    if name in CONCLUDING:
        raise NoSoundRun(f"{left_out} No other run is left.")
    section = analysis(evaluation)
    section.findings.clear()
    section.notes.insert(
        0, "Training went wrong in every run. What follows describes them, and supports no conclusion."
    )
    return section


def _runs(seeds: list[NamedRun]) -> str:
    return f"{'run' if len(seeds) == 1 else 'runs'} {listed(seed.name for seed in seeds)}"


def _consequence(evaluation: Evaluation, troubled: list[NamedRun]) -> str:
    if len(troubled) == 1:
        subject, them = "This run's scores and curves", "it"
    else:
        subject, them = f"The scores and curves of these {counted(len(troubled), 'run')}", "them"
    if troubled[0].run.record.kind == "spikes":
        text = f"{subject} are shown, but no conclusion is drawn from {them}."
    else:
        text = (
            f"{subject} are shown, but the findings on accuracy and on how models differ leave {them} out. Any ranking "
            f"against a brain does include {them}, after a warning."
        )
    sound = evaluation.sound.models if evaluation.sound else {}
    thinned = [model for model, seeds in sound.items() if len(seeds) < len(evaluation.models[model])]
    if thinned:
        text += f" What is said of {listed(thinned)} holds only for the runs that went well."
    return text


def _table(troubled: list[NamedRun]) -> Table:
    splits = list(dict.fromkeys(split for seed in troubled for split in seed.run.splits))
    rows: list[list[Any]] = []
    for seed in troubled:
        assert seed.problem is not None
        score = seed.run.record.score_name
        scores = [seed.run.metrics.get(f"{split}/{score}") for split in splits]
        rows.append([seed.name, seed.model, seed.problem.kind, score, *scores, str(seed.problem)])
    columns = {"run": "", "model": "", "problem": "", "score": ""}
    columns |= dict.fromkeys(splits, ".3f") | {"evidence_and_remedy": ""}
    caption = "Only the training and validation data decide whether a run is listed here."
    return Table("health", "Each run's problem", caption, columns, rows, "open" if len(rows) <= 4 else "folded")
