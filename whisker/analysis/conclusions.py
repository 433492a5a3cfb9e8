"""Planned comparisons of accuracy, such as those behind the conclusions of Zhuang et al. (2017)."""

from collections.abc import Mapping, Sequence
from typing import Any

from neuro.rsa.resampling import holm
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.predictions import MEANING, chosen_split, leads, one_seed_caveat, predicted, require_classifiers
from whisker.errors import InputError
from whisker.report.content import Section, Table, interval_text, listed, written

HOLDS, REVERSED, OPEN = "holds", "is reversed", "is not settled"


def analyse(evaluation: Evaluation, claims: Mapping[str, Any], split: str = "auto") -> Section:
    """``claims`` gives each claim's pairs of models, the one that should be more accurate first."""
    wanted = [(str(name).replace("_", " "), pair) for name, pairs in claims.items() for pair in _checked(name, pairs)]
    planned = [(claim, pair) for claim, pair in wanted if set(pair) <= set(evaluation.models)]
    if evaluation.stimuli is not None:
        raise NotApplicable("The claims are about the runs' own dataset, so leave stimuli= off.")
    if not planned:
        raise NotApplicable("No claim's two models are among these runs. experiment=study trains them.")
    require_classifiers(evaluation)
    level = evaluation.level
    split = chosen_split(evaluation, split, "analysis.conclusions.split")
    predictions = predicted(evaluation, split)
    found = list(leads(predictions, [pair for _, pair in planned], level))
    section, rows = Section("Planned comparisons"), []
    told: dict[str, list[tuple[str, str]]] = {}
    for (claim, (first, second)), lead, p in zip(planned, found, holm(each.p for each in found).tolist(), strict=True):
        outcome = OPEN
        if p <= level:
            outcome = HOLDS if lead.value > 0 else REVERSED
        rows.append([claim, first, second, *lead, p, outcome])
        interval = interval_text([100 * lead.low, 100 * lead.high], level, "+.1f")
        text = f"{written(100 * lead.value, '+.1f')} points for {first} against {second} ({interval})"
        told.setdefault(claim, []).append((outcome, text))
        keys = (f"conclusions/{first} vs {second}/{key}" for key in ("lead", "low", "high", "p", "p_corrected"))
        section.metrics |= dict(zip(keys, (*lead, p), strict=True))
    for claim, each in told.items():
        outcomes, texts = zip(*each, strict=True)
        untested = [" against ".join(pair) for name, pair in wanted if name == claim and (name, pair) not in planned]
        finding = f"“{claim.capitalize()}” {_verdict(outcomes, len(untested))}: {listed(texts)}."
        if untested:
            finding += f" Not among the runs: {listed(untested)}."
        section.findings.append(finding)
    compared = dict.fromkeys(model for _, pair in planned for model in pair)
    single = [model for model in compared if len(evaluation.models[model]) == 1]
    if single:
        section.notes.append(one_seed_caveat(single, predictions))
    columns = {"claim": "", "model": "", "against": ""} | dict.fromkeys(("lead", "low", "high"), "+.1%")
    columns |= {"p": "p", "p_corrected": "p", "outcome": ""}
    caption = (
        f"Leads in top-1 on {MEANING[split]}, with {100 * (1 - level):g}% intervals over objects and seeds. An outcome "
        "follows from p after Holm's correction over this table; the intervals are not corrected."
    )
    section.items.append(Table("conclusions", "Each claim's comparisons", caption, columns, rows))
    return section


def _checked(claim: str, pairs: Any) -> list[list[str]]:
    def is_pair(pair: Any) -> bool:
        return isinstance(pair, list) and len(pair) == 2 and len(set(map(str, pair))) == 2

    if not isinstance(pairs, list) or not all(map(is_pair, pairs)):
        raise InputError(f"analysis.conclusions.claims.{claim} must list pairs of models, as in [[better,worse]].")
    return [list(map(str, pair)) for pair in pairs]


def _verdict(outcomes: Sequence[str], untested: int) -> str:
    held, planned = outcomes.count(HOLDS), len(outcomes) + untested
    if REVERSED in outcomes:
        return REVERSED if set(outcomes) == {REVERSED} else "does not hold"
    if held == planned:
        return HOLDS
    return f"holds in only {held} of {planned} comparisons" if held else OPEN
