"""Whether models differ by more than their seeds do, and by more than they did before training."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import neuro
from neuro.rsa.groups import GroupTest
from whisker.analysis.convergence import add_convergence
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.model_pairs import ModelPair, rows_by_model, tested_pairs
from whisker.analysis.models import NamedRun
from whisker.analysis.rdm_space import Space, untrained_space
from whisker.figures.representations import control_figure, separation_figure
from whisker.report.content import (
    Plot,
    Section,
    Table,
    confidence,
    counted,
    interval_text,
    listed,
    matrix_table,
    p_text,
    written,
)

MOST_TOLD = 3  # pairs of models that get a sentence each
MOST_DRAWN = 6  # pairs of models in the figure of the control


def add_separation(evaluation: Evaluation, space: Space, section: Section, with_control: bool) -> None:
    """Add the test of every pair of models. The control needs the networks to be run on the objects."""
    seeds = [seed for seed in evaluation.seeds if space.of(seed)]
    groups = rows_by_model(seeds)
    if len(seeds) < 2:
        return
    names, distances = [seed.name for seed in seeds], space.among(seeds)
    section.items.append(matrix_table("run_distances", "The distances between runs", "run", names, distances))
    if len(groups) < 2:
        within = float(distances.sum() / len(seeds) / (len(seeds) - 1))
        section.findings.append(f"The seeds of {seeds[0].model} lie {within:.3f} apart in RDM space, on average.")
        section.metrics[f"representations/{seeds[0].model}/within"] = within
        return
    before_training = untrained_space(evaluation, seeds) if with_control else None
    untrained = before_training.among(seeds) if before_training else None
    pairs = tested_pairs(distances, untrained, groups, evaluation.level, evaluation.seed)
    section.findings[:0] = _findings(pairs, evaluation.level)
    section.metrics["representations/seeds_needed"] = neuro.seeds_needed(evaluation.level, len(pairs))
    section.items.append(_profile_plot(evaluation, space, seeds))
    _add_table(section, pairs, groups, evaluation.level)
    if untrained is not None:
        _add_control(section, pairs)
        title = "The distances between untrained runs"
        section.items.append(matrix_table("untrained_run_distances", title, "run", names, untrained))
    add_convergence(evaluation, seeds, space, before_training, section)


def _findings(pairs: Sequence[ModelPair], level: float) -> list[str]:
    tested = [pair for pair in pairs if pair.testable or pair.p_seeds <= level]
    untested = [pair for pair in pairs if pair not in tested]
    verdicts = [_verdict(pair, level) for pair in tested]
    findings = verdicts if len(tested) <= MOST_TOLD else list(_summary(tested, level))
    if len(pairs) <= MOST_TOLD:
        findings += [
            f"{listed(pair.models)} cannot be tested, but {_distances(pair.test, level)}." for pair in untested
        ]
    if untested:
        which = f" for {counted(len(untested), 'pair')} of models" if tested else ""
        findings.append(
            f"There are too few seeds{which} for any difference to be significant at the level {level:g}. "
            f"At least {neuro.seeds_needed(level, len(pairs))} seeds of each model are needed."
        )
    return findings


def _verdict(pair: ModelPair, level: float) -> str:
    """What may be said of two models that have enough seeds."""
    models, distances = listed(pair.models), _distances(pair.test, level)
    if not pair.p_seeds <= level:
        return f"These runs cannot tell {models} apart ({p_text(pair.p_seeds)}): {distances}."
    if pair.p_beyond_control <= level:
        return (
            f"{models} learn to represent objects differently, beyond what their architectures alone give "
            f"({p_text(pair.p_beyond_control)}): {distances}."
        )
    if np.isnan(pair.p_beyond_control):
        return (
            f"RDMs tell {models} apart ({p_text(pair.p_seeds)}): {distances}. That says nothing of what they learned, "
            "as untrained networks can differ as much, and there are no RDMs of those."
        )
    return (
        f"RDMs tell {models} apart ({p_text(pair.p_seeds)}), but not clearly better than they do untrained "
        f"({p_text(pair.p_beyond_control)}), so their architectures alone may explain it: {distances}."
    )


def _summary(tested: Sequence[ModelPair], level: float) -> Iterator[str]:
    """What may be said of many pairs."""

    def named(pairs: Sequence[ModelPair]) -> str:
        return listed(" / ".join(pair.models) for pair in pairs)

    different = [pair for pair in tested if pair.p_seeds <= level]
    learned = [pair for pair in different if pair.p_beyond_control <= level]
    yield f"{len(different)} of {len(tested)} pairs of models differ by more than their seeds do."
    if learned:
        yield f"Of those, {len(learned)} differ by more than they do untrained: {named(learned)}."
    elif different:
        yield "None is shown to differ by more than it does untrained, so their architectures alone may explain that."
    if len(different) < len(tested):
        yield f"Not told apart: {named([pair for pair in tested if pair not in different])}."


def _distances(test: GroupTest, level: float) -> str:
    text = f"their runs lie {test.between:.3f} apart in RDM space"
    if np.isfinite(test.within):
        text += f", against {test.within:.3f} between seeds"
    if np.isfinite(test.interval[0]):
        text += f" (difference {written(test.difference, '.3f')}, {interval_text(test.interval, level, '.3f')})"
    if test.control is not None and np.isfinite(test.control.between):
        text += f"; untrained, they lie {test.control.between:.3f} apart"
        if np.isfinite(test.control.within):
            text += f", against {test.control.within:.3f}"
    return text


def _record(section: Section, pair: ModelPair, values: Mapping[str, float]) -> None:
    section.metrics |= {f"representations/{' vs '.join(pair.models)}/{key}": value for key, value in values.items()}


def _add_table(section: Section, pairs: Sequence[ModelPair], groups: Mapping[str, list[int]], level: float) -> None:
    measures = dict.fromkeys(("between", "within", "difference", "low", "high"), ".3f") | {"p": "p", "p_corrected": "p"}
    rows = []
    for pair in pairs:
        test = pair.test
        values = [test.between, test.within, test.difference, *map(float, test.interval), test.p_value, pair.p_seeds]
        rows.append([*pair.models, *(len(groups[model]) for model in pair.models), *values])
        _record(section, pair, dict(zip(measures, values, strict=True)))
    caption = (
        f"Two runs' distance is the mean over layers of those above. The difference has a {confidence(level)} "
        "jackknife interval, where both models have three seeds or more. p is from regrouping whole runs, and is "
        "corrected by Holm's method over the pairs that have enough seeds to be significant."
    )
    columns = {"model_a": "", "model_b": "", "seeds_a": "d", "seeds_b": "d"} | measures
    section.items.append(Table("separation", "Between against within models", caption, columns, rows))


def _add_control(section: Section, pairs: Sequence[ModelPair]) -> None:
    measures = dict.fromkeys(("untrained_between", "untrained_within"), ".3f")
    measures |= dict.fromkeys(("untrained_p", "p_training", "p_training_corrected"), "p")
    rows = []
    drawn: dict[tuple[str, str], Any] = {}
    for pair in sorted(pairs, key=lambda pair: not pair.testable):
        control = pair.test.control
        assert control is not None
        values = [control.between, control.within, control.p_value, pair.test.p_beyond_control, pair.p_beyond_control]
        rows.append([*pair.models, *values])
        _record(section, pair, dict(zip(measures, values, strict=True)))
        if len(drawn) < MOST_DRAWN:
            drawn[pair.models] = pair.test, control
    caption = (
        "The mean distance between seeds of one model, and between the two models, after training and before it. Only "
        "what the trained networks have beyond the untrained ones was learned."
    )
    section.items.append(Plot("separation_control", "Trained against untrained", caption, control_figure(drawn)))
    caption = (
        "The same test of the networks that the runs started from. p_training is for the models differing by more than "
        "those do: the excess of between over within must have grown both as a difference and as a ratio."
    )
    columns = {"model_a": "", "model_b": ""} | measures
    section.items.append(Table("separation_control", "The untrained control", caption, columns, rows))


def _profile_plot(evaluation: Evaluation, space: Space, seeds: Sequence[NamedRun]) -> Plot:
    runs: dict[str, list[NamedRun]] = {}
    for seed in seeds:
        runs.setdefault(seed.model, []).append(seed)
    ranked = [model for model in evaluation.ranked if model in runs]
    # Only a model with several seeds has a yardstick, so those come first.
    drawn = sorted(ranked, key=lambda model: len(runs[model]) == 1)[:4]
    profiles = {model: {other: _profile(space, runs[model], runs[other]) for other in runs} for model in drawn}
    caption = (
        "For each layer, the distance to the nearest layer of another run: of the same model (dashed) or of another. "
        "Bands span the pairs of runs. Where a line lies well above the dashed one, recordings could tell the two "
        "apart."
    )
    return Plot("separation", "Where the models differ", caption, separation_figure(profiles))


def _profile(space: Space, own: list[NamedRun], others: list[NamedRun]) -> dict[str, list[float]]:
    """For each layer of a model, its nearest distances over all pairs of different runs."""
    profile: dict[str, list[float]] = {space.points[n][1]: [] for seed in own for n in space.of(seed)}
    for seed, other in itertools.product(own, others):
        if seed.name != other.name:
            for number, distance in zip(space.of(seed), space.nearest(seed, other).tolist(), strict=True):
                profile[space.points[number][1]].append(distance)
    return profile
