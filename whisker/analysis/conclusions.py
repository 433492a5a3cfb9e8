"""Planned comparisons of accuracy, such as those behind the conclusions of Zhuang et al. (2017)."""

from collections.abc import Mapping, Sequence
from typing import Any

from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.predictions import chosen_split, predicted, require_classifiers, selection_notes, sound_or_all
from whisker.analysis.verdicts import (
    HOLDS,
    NEEDS_SEEDS,
    OPEN,
    REVERSED,
    Comparison,
    knows_how_seeds_vary,
    one_seed_caveat,
    planned_comparisons,
)
from whisker.errors import InputError
from whisker.report.content import Section, Table, confidence, interval_text, listed, written


def analyse(everything: Evaluation, claims: Mapping[str, Any], split: str = "auto") -> Section:
    """``claims`` gives each claim's pairs of models, the one that should be more accurate first."""
    evaluation = sound_or_all(everything)
    wanted = [(str(name).replace("_", " "), pair) for name, pairs in claims.items() for pair in _checked(name, pairs)]
    planned = [(claim, pair) for claim, pair in wanted if set(pair) <= set(evaluation.models)]
    if evaluation.stimuli is not None:
        raise NotApplicable("The claims are about the runs' own dataset, so leave stimuli= off.")
    if not planned:
        raise NotApplicable("No claim's two models are among these runs. experiment=study trains them.")
    require_classifiers(evaluation)
    level = evaluation.level
    split = chosen_split(evaluation, split, "analysis.conclusions.split")
    found = predicted(everything, split)
    scored, by_model, absent = found
    section = Section("Planned comparisons", notes=selection_notes(found))
    if scored.copies:
        section.findings.append(scored.treatment_of_copies)
    if not scored.is_a_test:
        return section

    pairs = [pair for _, pair in planned]
    comparisons = planned_comparisons(by_model, pairs, level)
    could_be_tested = sum(set(pair) <= {*by_model, *absent} for _, pair in wanted)
    comparisons = [_corrected(each, could_be_tested / len(pairs), level) for each in comparisons]
    results = list(zip(planned, comparisons, strict=True))
    rows = []
    for (claim, (first, second)), (lead, p, outcome) in results:
        rows.append([claim, first, second, *lead, p, outcome])
        keys = (f"conclusions/{first} vs {second}/{key}" for key in ("lead", "low", "high", "p", "p_corrected"))
        section.metrics |= dict(zip(keys, (*lead, p), strict=True))
    for claim in dict.fromkeys(claim for claim, _ in planned):
        tested = [(pair, comparison) for (name, pair), comparison in results if name == claim]
        untested = [pair for name, pair in wanted if name == claim and (name, pair) not in planned]
        section.findings.append(_finding(claim, tested, untested, level))

    compared = dict.fromkeys(model for pair in pairs for model in pair)
    single = [model for model in compared if by_model[model].seeds == 1]
    if not knows_how_seeds_vary(by_model):
        section.findings.append(f"{one_seed_caveat(single, by_model)} Train more seeds to settle a claim.")
    elif single:
        section.notes.append(one_seed_caveat(single, by_model))
    columns = {"claim": "", "model": "", "against": ""} | dict.fromkeys(("lead", "low", "high"), "+.1%")
    columns |= {"p": "p", "p_corrected": "p", "outcome": ""}
    over = f"{scored.units} and seeds" if knows_how_seeds_vary(by_model) else scored.units
    caption = (
        f"Leads in top-1 on {scored.where}, with {confidence(level)} intervals over {over}. An outcome follows from "
        "p after Holm's correction over this table; the intervals are not corrected."
    )
    if any(by_model[model].epochs > 1 for model in compared):
        caption += " These same examples chose the epochs that were kept, and the intervals and tests allow for that."
    section.items.append(Table("conclusions", "Each claim's comparisons", caption, columns, rows))
    return section


def _corrected(comparison: Comparison, factor: float, level: float) -> Comparison:
    """Allow for ``factor`` times as many comparisons, since these examples decided that the others were not made."""
    p = min(comparison.p * factor, 1.0)
    is_lost = comparison.outcome in (HOLDS, REVERSED) and p > level
    return comparison._replace(p=p, outcome=OPEN if is_lost else comparison.outcome)


def _finding(claim: str, tested: list[tuple[list[str], Comparison]], untested: list[list[str]], level: float) -> str:
    leads = []
    for (first, second), (lead, _, _) in tested:
        interval = interval_text([100 * lead.low, 100 * lead.high], level, "+.1f")
        leads.append(f"{written(100 * lead.value, '+.1f')} points for {first} against {second} ({interval})")
    verdict = _verdict([comparison.outcome for _, comparison in tested], len(untested))
    finding = f"“{claim.capitalize()}” {verdict}: {listed(leads)}."
    if untested:
        finding += f" Not among the runs: {listed(' against '.join(pair) for pair in untested)}."
    return finding


def _checked(claim: str, pairs: Any) -> list[list[str]]:
    def is_pair(pair: Any) -> bool:
        return isinstance(pair, list) and len(pair) == 2 and len(set(map(str, pair))) == 2

    if not isinstance(pairs, list) or not all(map(is_pair, pairs)):
        raise InputError(f"analysis.conclusions.claims.{claim} must list pairs of models, as in [[better,worse]].")
    return [list(map(str, pair)) for pair in pairs]


def _verdict(outcomes: Sequence[str], untested: int) -> str:
    held, planned = outcomes.count(HOLDS), len(outcomes) + untested
    if NEEDS_SEEDS in outcomes:
        return NEEDS_SEEDS
    if REVERSED in outcomes:
        return REVERSED if set(outcomes) == {REVERSED} else "does not hold"
    if held == planned:
        return HOLDS
    return f"holds in only {held} of {planned} comparisons" if held else OPEN
