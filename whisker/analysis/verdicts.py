"""The tests behind what a report says about accuracy. ``python -m benchmarks nulls accuracy`` measures each of them."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from neuro.rsa.resampling import holm
from whisker.analysis.accuracy import (
    Estimate,
    Lead,
    accuracy,
    lead,
    pooled_hits,
    sets_of_examples,
    variance_of_a_seed,
)
from whisker.analysis.predictions import Predictions
from whisker.report.content import listed
from whisker.runs.run import Arrays

HOLDS, REVERSED, OPEN, NEEDS_SEEDS = "holds", "is reversed", "is not settled", "needs more seeds"
MOST_POOLED = 16


class ScoredModel(Protocol):
    """What a comparison needs of a model's predictions, as described in `Predictions`. Higher scores are better."""

    @property
    def example_scores(self) -> np.ndarray: ...
    @property
    def mistake_cost(self) -> float: ...
    @property
    def facts(self) -> Arrays: ...
    @property
    def seeds(self) -> int: ...
    @property
    def choices(self) -> int: ...


ByModel = Mapping[str, Predictions]
ScoredModels = Mapping[str, ScoredModel]


def guessing(labels: np.ndarray) -> float:
    """The best accuracy that can be expected without feeling anything: that of always naming the commonest class."""
    return int(np.bincount(labels).max()) / len(labels)


def most_accurate_first(by_model: ScoredModels) -> list[str]:
    return sorted(by_model, key=lambda model: -by_model[model].example_scores.mean())


def is_above_guessing(predictions: Predictions, level: float, models: int = 1) -> bool:
    """Whether a model beats `guessing`, if it was picked from so many ``models`` for its score on these examples."""
    return predictions.accuracy(1, level / models).low > guessing(predictions.facts["label"])


def leads(by_model: ScoredModels, pairs: Sequence[Sequence[str]], level: float) -> list[Lead]:
    """For each pair of models, the first one's lead in top-1 or R², paired by unit of sampling."""
    of_a_seed = variance_of_a_seed(each.example_scores.mean(axis=1) for each in by_model.values())
    found = []
    for first, second in ((by_model[a], by_model[b]) for a, b in pairs):
        ours, theirs, units = first.example_scores, second.example_scores, first.facts["unit"]
        if not np.array_equal(units, second.facts["unit"]):  # a model that takes whole groups has other examples
            units = np.intersect1d(units, second.facts["unit"])
            ours, theirs = _by_unit(first, units), _by_unit(second, units)
        choices, mistake_cost = (first.choices, second.choices), max(first.mistake_cost, second.mistake_cost)
        found.append(lead(ours, theirs, units, level, of_a_seed, choices, mistake_cost))
    return found


def _by_unit(predictions: ScoredModel, units: np.ndarray) -> np.ndarray:
    """(seeds, units): the score on each of these units."""
    example_scores = predictions.example_scores
    return np.transpose([example_scores[:, predictions.facts["unit"] == unit].mean(axis=1) for unit in units])


def corrected(found: Sequence[Lead]) -> list[float]:
    """The leads' p-values after Holm's correction."""
    return holm(each.p for each in found).tolist()


def against_leader(by_model: ScoredModels, level: float, models: int) -> dict[str, float]:
    """For each other model, the p-value of its being as accurate as the most accurate one.

    The leader was picked from all the ``models``, some of which may have been left out of ``by_model``. So the
    correction is for every pair of those, and not just for the leader's own pairs.
    """
    ranked = most_accurate_first(by_model)
    pairs = list(combinations(ranked, 2))
    tests = zip(pairs, corrected(leads(by_model, pairs, level)), strict=True)
    every_pair = math.comb(models, 2)
    return {second: min(p * every_pair / len(pairs), 1.0) for (first, second), p in tests if first == ranked[0]}


def knows_how_seeds_vary(by_model: ByModel) -> bool:
    return any(each.seeds > 1 for each in by_model.values())


def one_seed_caveat(single: Sequence[str], by_model: ScoredModels) -> str:
    """What `leads` assumes of the models that have a ``single`` seed."""
    several = [model for model, each in by_model.items() if each.seeds > 1]
    if several:
        return f"With one seed of {listed(single)}, the tests assume that seeds vary as those of {listed(several)} do."
    return (
        f"With one seed of {listed(single)}, this compares trained networks and not architectures: other seeds could "
        "come out in another order."
    )


def comparison_findings(
    by_model: ScoredModels, scores: Mapping[str, str], tests: dict[str, float], level: float
) -> list[str]:
    """Which models the leader beats, given the score of each as text, and its p-value."""
    beaten = [f"{model} ({scores[model]})" for model, p in tests.items() if p <= level]
    others = [f"{model} ({scores[model]})" for model, p in tests.items() if not p <= level]
    single = [model for model, each in by_model.items() if each.seeds == 1]
    findings = []
    if beaten:
        findings.append(f"It is more accurate than {listed(beaten)}.")
    if others:
        findings.append(f"These data do not separate its accuracy from that of {listed(others)}.")
    if tests and single:
        findings.append(one_seed_caveat(single, by_model))
    return findings


def seeds_clause(by_model: ScoredModels) -> str:
    """Whether the intervals allow for seeds, to follow the words "over objects"."""
    single = [model for model, each in by_model.items() if each.seeds == 1]
    if not single:
        return " and seeds"
    if len(single) == len(by_model):
        return ", for the one seed that was trained"
    return f", and also over seeds except for {listed(single)}, of which there is one"


class Comparison(NamedTuple):
    """A planned comparison of two models, with its p-value after Holm's correction."""

    lead: Lead
    p: float
    outcome: str


def planned_comparisons(by_model: ByModel, pairs: Sequence[Sequence[str]], level: float) -> list[Comparison]:
    """Whether the first model of each pair is the more accurate.

    That is a claim about architectures, which single runs cannot settle unless some model shows how seeds vary.
    """
    found, comparisons = leads(by_model, pairs, level), []
    for each, p in zip(found, corrected(found), strict=True):
        if not knows_how_seeds_vary(by_model):
            outcome = NEEDS_SEEDS
        elif p <= level:
            outcome = HOLDS if each.value > 0 else REVERSED
        else:
            outcome = OPEN
        comparisons.append(Comparison(each, p, outcome))
    return comparisons


def is_worse_on(new: Predictions, known: Predictions, level: float) -> bool:
    """Whether a network is less accurate on one split than on another, by their intervals lying apart."""
    return new.accuracy(1, level).high < known.accuracy(1, level).low


class Pooled(NamedTuple):
    """The accuracy when the evidence of several examples of one object is added.

    Attributes
    ----------
    sweeps
        How many were seen in all.
    helps
        Whether this is clearly better than single examples, and than guessing.
    """

    sweeps: int
    accuracy: Estimate
    helps: bool


def pooling(predictions: Predictions, level: float, seed: int) -> list[Pooled]:
    """For 1, 2, 4 and more examples of each object, or nothing if most objects have just one.

    Every point is of the same objects: those, half of them or more, that have enough examples for the last.
    """
    facts = predictions.facts
    _, owner, examples = np.unique(facts["object"], return_inverse=True, return_counts=True)
    most = int(min(np.median(examples), MOST_POOLED))
    if most < 2:
        return []
    counts = [2**power for power in range(most.bit_length())]
    kept = np.flatnonzero(examples[owner] >= counts[-1])
    # Sets of independent trials are independent too. Sets of sweeps may share a group, so they count by their object.
    _, unit, unit_sizes = np.unique(facts["unit"], return_inverse=True, return_counts=True)
    units_of_sets = np.where(unit_sizes[unit] == 1, facts["unit"], facts["object"])
    points = []
    for count in counts:
        sets = kept[sets_of_examples(facts["object"][kept], count, np.random.default_rng(seed))]
        pooled, units = pooled_hits(predictions.logits, facts["label"], sets), units_of_sets[sets[:, 0]]
        estimate = accuracy(pooled, units, level, predictions.choices)
        gains = pooled - predictions.correct[1][:, sets].mean(axis=2)
        gain = lead(gains, np.zeros_like(gains[:1]), units, level)
        # A guesser that leans towards a large class names it ever more surely, and so gains without feeling anything.
        helps = gain.value > 0 and gain.p <= level and estimate.low > guessing(facts["label"][sets[:, 0]])
        points.append(Pooled(count * predictions.sweeps, estimate, helps))
    return points
