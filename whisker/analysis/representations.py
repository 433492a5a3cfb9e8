"""Figure 5 of Zhuang et al. (2017): every layer's RDM, and whether models differ by more than their seeds do."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import neuro
from neuro.rsa.compare import stimuli_of
from neuro.rsa.distances import undefined_stimuli
from neuro.rsa.groups import GroupTest, classical_mds
from neuro.rsa.moments import defined_mean
from neuro.rsa.resampling import holm
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.models import NamedRun
from whisker.analysis.stimuli import spread_over_classes
from whisker.checks import whole_number
from whisker.figures.rdm import rdm_grid
from whisker.figures.representations import distance_figure, mds_figure, separation_figure
from whisker.report.content import Plot, Section, Table, counted, interval_text, listed, matrix_table, p_text, written
from whisker.report.files import distinct_file_names

MOST_DRAWN = 400  # objects in a picture of an RDM: more would be finer than its pixels


@dataclass(frozen=True)
class Space:
    """Every layer of every run as a point, with the distances (points, points) between their RDMs."""

    points: list[tuple[NamedRun, str]]
    distances: np.ndarray

    def of(self, seed: NamedRun) -> list[int]:
        return np.flatnonzero(self._owners == seed.name).tolist()

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.array([seed.name for seed, _ in self.points])

    def nearest(self, seed: NamedRun, other: NamedRun) -> np.ndarray:
        """For each layer of one run, the distance to the other run's nearest layer."""
        return np.fmin.reduce(self.distances[np.ix_(self.of(seed), self.of(other))], axis=1, initial=np.nan)

    def between(self, seed: NamedRun, other: NamedRun) -> float:
        """The distance of two runs. It needs no pairing of layers, so networks may differ in depth."""
        return float(defined_mean(self.nearest(seed, other)) + defined_mean(self.nearest(other, seed))) / 2


def analyse(evaluation: Evaluation, drawn: int = 4) -> Section:
    """``drawn`` is how many models, best first, have their RDMs drawn. All of them are compared."""
    whole_number("analysis.representations.drawn", drawn, 0)
    for seed in evaluation.seeds:
        if not seed.run.rdms(seed.run.splits[0]).layers:
            raise NotApplicable(f"The dataset of {seed.name} names no conditions, so the run has no RDMs.")
    section = Section("Representations")
    try:
        surveys = evaluation.surveys(evaluation.seeds)
    except NotApplicable as reason:
        if evaluation.stimuli is not None or evaluation.step is not None:
            raise
        surveys = {}
        section.notes.append(f"There are no RDMs of objects, so layers are compared by their category RDMs. {reason}")
    classes, by_class = _category_rdms(evaluation, surveys, section)
    when = "their last step" if evaluation.step is None else f"step {evaluation.step}"
    how = (
        f"Distances are 1 − Pearson r between mean responses, with recurrent layers at {when}. Each panel has its own "
        "range of colours."
    )
    files = distinct_file_names(evaluation.models)
    for model in evaluation.ranked[:drawn]:
        seed, order = evaluation.best_seed(model), evaluation.class_order(classes)
        if len(classes) > 1:
            rdms = {layer: rdm[np.ix_(order, order)] for layer, rdm in by_class[seed.name].items()}
            figure = rdm_grid(rdms, [classes[number] for number in order])
            caption = f"Run {seed.name}. {how} Classes are in the order of the confusion matrix."
            section.items.append(Plot(f"category_rdms_{files[model]}", f"Category RDMs of {model}", caption, figure))
        if surveys:
            shown = spread_over_classes(evaluation.surveyed_classes, MOST_DRAWN, evaluation.seed)
            shown = shown[np.argsort(np.argsort(order)[evaluation.surveyed_classes[shown]], kind="stable")]
            figure = rdm_grid({name: layer.rdm(shown) for name, layer in surveys[seed.name].items()})
            caption = f"The same for {counted(len(shown), 'object')}, sorted by class. Undefined distances are grey."
            section.items.append(Plot(f"object_rdms_{files[model]}", f"Object RDMs of {model}", caption, figure))
    rows = [
        [name, layer, classes[i], classes[j], float(rdm[i, j])]
        for name, layers in by_class.items()
        for layer, rdm in layers.items()
        for i, j in itertools.combinations(range(len(classes)), 2)
    ]
    columns = ["run", "layer", "class_a", "class_b", "distance"]
    section.items.append(Table("category_rdms", "Every category RDM", "", columns, rows, "file"))
    if surveys:
        section.notes.append(
            f"Layers are compared by their RDMs of {counted(len(evaluation.surveyed.labels), 'object')} (see "
            "max_objects=). Each is in rdms/ as its upper triangle, in the order of tables/rdm_objects.csv."
        )
    compared: Any = {name: {layer: each.path for layer, each in s.items()} for name, s in surveys.items()} or by_class
    space = _space(evaluation, compared, section)
    if len(space.points) > 2:
        _map(evaluation, space, section)
        _separation(evaluation, space, section)
    return section


def _category_rdms(
    evaluation: Evaluation, surveys: dict[str, Any], section: Section
) -> tuple[tuple[str, ...], dict[str, dict[str, np.ndarray]]]:
    """The classes, and each run's RDMs by layer: those that training left, unless others were asked for."""
    if evaluation.stimuli is not None or evaluation.step is not None:
        rdms = {name: {layer: each.by_class for layer, each in layers.items()} for name, layers in surveys.items()}
        return evaluation.dataset.classes, rdms
    stored = {seed.name: seed.run.rdms(evaluation.rdm_split) for seed in evaluation.seeds}
    rows = [
        [name, *each] for name, own in stored.items() for each in zip(own.layers, own.reliability.tolist(), strict=True)
    ]
    caption = "The correlation between two halves of the examples, with the Spearman–Brown correction."
    columns = {"run": "", "layer": "", "reliability": ".3f"}
    section.items.append(Table("rdm_reliability", "Reliability of the category RDMs", caption, columns, rows, "folded"))
    best = evaluation.best_seed()
    if len(known := stored[best.name].reliability[np.isfinite(stored[best.name].reliability)]):
        section.findings.append(
            f"The category RDMs of {best.model} have a split-half reliability of {known.min():.2f} to "
            f"{known.max():.2f}, depending on the layer."
        )
    classes = stored[best.name].conditions
    return classes, {
        name: {layer: neuro.LabelledRDM(own[layer], own.conditions).on(classes) for layer in own.layers}
        for name, own in stored.items()
    }


def _space(evaluation: Evaluation, rdms: dict[str, dict[str, Any]], section: Section) -> Space:
    points = [(seed, layer) for seed in evaluation.seeds for layer in rdms[seed.name]]
    each = [rdms[seed.name][layer] for seed, layer in points]
    distances = 1 - neuro.compare_all(each, evaluation.method, scratch=evaluation.out)
    names = np.array([f"{layer} of {seed.name}" for seed, layer in points])
    kept = np.isfinite(distances.diagonal())
    while (gaps := np.isnan(distances[:, kept]).sum(axis=1) * kept).any():
        kept[gaps.argmax()] = False
    if not kept.all():
        section.findings.append(
            f"Left out, as silent, constant or with too few distances to compare: {listed(names[~kept])}."
        )
    silent = [_undefined(rdm) for rdm in itertools.compress(each, kept)]
    if partly := [f"{name} ({count})" for name, count in zip(names[kept], silent, strict=True) if count]:
        section.notes.append(f"Silent or constant response patterns are undefined, and left out, in {listed(partly)}.")
    np.fill_diagonal(distances, 0)
    return Space(list(itertools.compress(points, kept)), np.maximum(distances[np.ix_(kept, kept)], 0))


def _undefined(rdm: Any) -> int:
    if isinstance(rdm, np.ndarray):
        return int(undefined_stimuli(rdm).sum())
    vector = np.load(rdm)
    return stimuli_of(len(vector)) - stimuli_of(int(np.isfinite(vector).sum()))


def _map(evaluation: Evaluation, space: Space, section: Section) -> None:
    places = classical_mds(space.distances)
    paths: dict[str, list[dict[str, np.ndarray]]] = {}
    for seed in evaluation.seeds:
        paths.setdefault(seed.model, []).append({space.points[n][1]: places[n] for n in space.of(seed)})
    fit = neuro.compare_all([space.distances, np.linalg.norm(places[:, None] - places, axis=2)], "pearson")[0, 1]
    caption = (
        "Each point is a layer's RDM, and each line joins the layers of one run, darker at the input. Classical MDS "
        f"of 1 − {evaluation.method.capitalize()} similarity; distances in the plane correlate {fit:.2f} with the "
        "true ones."
    )
    section.items.append(Plot("mds", "Layers in RDM space", caption, mds_figure(paths)))
    rows = [
        [seed.name, seed.model, layer, *xy] for (seed, layer), xy in zip(space.points, places.tolist(), strict=True)
    ]
    section.items.append(Table("mds", "The MDS coordinates", "", ["run", "model", "layer", "x", "y"], rows, "file"))

    layers = list(dict.fromkeys((seed.model, layer) for seed, layer in space.points))
    member = np.array([[(seed.model, layer) == key for seed, layer in space.points] for key in layers], dtype=float)
    pairs = member @ (1 - np.eye(len(space.points))) @ member.T
    means = member @ space.distances @ member.T / np.maximum(pairs, 1)
    caption = (
        "The mean over pairs of runs. With several seeds, the diagonal is a layer's distance from its other seeds."
    )
    section.items.append(Plot("layer_distances", "Distances between layers", caption, distance_figure(means, layers)))
    names = [f"{seed.name}: {layer}" for seed, layer in space.points]
    section.items.append(matrix_table("layer_distances", "The distances, run by run", "layer", names, space.distances))


def _separation(evaluation: Evaluation, space: Space, section: Section) -> None:
    seeds = [seed for seed in evaluation.seeds if space.of(seed)]
    groups: dict[str, list[int]] = {}
    for number, seed in enumerate(seeds):
        groups.setdefault(seed.model, []).append(number)
    runs = np.array([[space.between(a, b) for b in seeds] for a in seeds])
    if len(seeds) > 1:
        names = [seed.name for seed in seeds]
        section.items.append(matrix_table("run_distances", "The distances between runs", "run", names, runs))
    if len(groups) < 2:
        if len(seeds) > 1:
            within = float(runs.sum() / len(seeds) / (len(seeds) - 1))
            section.findings.append(f"The seeds of {seeds[0].model} lie {within:.3f} apart in RDM space, on average.")
            section.metrics[f"representations/{seeds[0].model}/within"] = within
        return
    level, pairs = evaluation.level, list(itertools.combinations(groups, 2))
    permutations = max(20000, round(20 * len(pairs) / level))  # enough for a corrected p-value to reach the level
    tests = {
        (a, b): neuro.compare_groups(runs, groups[a], groups[b], level, permutations, evaluation.seed) for a, b in pairs
    }
    # A pair with too few seeds ever to reach the level cannot be a false positive, so the others need not pay for it
    # (Tarone 1990, Biometrics 46, 515).
    counted_in = [pair for pair in pairs if tests[pair].smallest_p <= level] or pairs
    corrected = dict.fromkeys(pairs, 1.0)
    corrected |= zip(counted_in, holm(tests[pair].p_value for pair in counted_in).tolist(), strict=True)
    needed = neuro.seeds_needed(level, len(pairs))
    section.findings[:0] = _verdicts(tests, corrected, level / len(counted_in), level, needed)
    section.metrics["representations/seeds_needed"] = needed
    columns = {"model_a": "", "model_b": "", "seeds_a": "d", "seeds_b": "d"}
    columns |= dict.fromkeys(("between", "within", "difference", "low", "high"), ".3f") | {"p": "p", "p_corrected": "p"}
    rows = []
    for (a, b), test in tests.items():
        values = [test.between, test.within, test.difference, *map(float, test.interval), test.p_value, corrected[a, b]]
        rows.append([a, b, len(groups[a]), len(groups[b]), *values])
        keys = (f"representations/{a} vs {b}/{key}" for key in list(columns)[4:])
        section.metrics |= dict(zip(keys, values, strict=True))

    profiles = {}
    # Only a model with several seeds has a yardstick, so those come first.
    for model in sorted(filter(groups.__contains__, evaluation.ranked), key=lambda model: len(groups[model]) == 1)[:4]:
        own = [seeds[number] for number in groups[model]]
        profiles[model] = {other: _profile(space, own, [seeds[n] for n in groups[other]]) for other in groups}
    caption = (
        "For each layer, the distance to the nearest layer of another run: of the same model (dashed) or of another. "
        "Bands span the pairs of runs. Where a line lies well above the dashed one, recordings could tell the two "
        "apart."
    )
    section.items.append(Plot("separation", "Where the models differ", caption, separation_figure(profiles)))
    caption = (
        f"Two runs' distance is the mean over layers of those above. The difference has a {100 * (1 - level):g}% "
        "jackknife interval, where both models have three seeds or more. p is from regrouping whole runs, and is "
        "corrected by Holm's method over the pairs that have enough seeds to be significant."
    )
    section.items.append(Table("separation", "Between against within models", caption, columns, rows))


def _profile(space: Space, own: list[NamedRun], others: list[NamedRun]) -> dict[str, list[float]]:
    """For each layer of a model, its nearest distances over all pairs of different runs."""
    profile: dict[str, list[float]] = {space.points[n][1]: [] for seed in own for n in space.of(seed)}
    for seed, other in itertools.product(own, others):
        if seed.name != other.name:
            for number, distance in zip(space.of(seed), space.nearest(seed, other).tolist(), strict=True):
                profile[space.points[number][1]].append(distance)
    return profile


def _verdicts(
    tests: dict[tuple[str, str], GroupTest],
    corrected: dict[tuple[str, str], float],
    strictest: float,
    level: float,
    needed: int,
) -> list[str]:
    def told(pair: tuple[str, str]) -> str:
        test = tests[pair]
        text = f"their runs lie {test.between:.3f} apart in RDM space"
        text += f", against {test.within:.3f} between seeds" if np.isfinite(test.within) else ""
        if np.isfinite(test.interval[0]):
            text += f" (difference {written(test.difference, '.3f')}, {interval_text(test.interval, level, '.3f')})"
        return text

    different = [pair for pair in tests if corrected[pair] <= level]
    hopeless = [pair for pair in tests if pair not in different and not tests[pair].smallest_p <= strictest]
    alike = [pair for pair in tests if pair not in different + hopeless]
    if len(different + alike) > 3:
        findings = [f"{len(different)} of {len(different + alike)} pairs of models differ by more than their seeds do."]
        findings += [f"Not told apart: {listed(' / '.join(pair) for pair in alike)}."] * bool(alike)
    else:
        findings = [f"{listed(p)} represent objects differently: {told(p)}; {p_text(corrected[p])}." for p in different]
        findings += [f"These runs cannot tell {listed(p)} apart: {told(p)}; {p_text(corrected[p])}." for p in alike]
        findings += [f"{listed(pair)} cannot be tested, but {told(pair)}." for pair in hopeless if len(tests) <= 3]
    if hopeless:
        which = "" if len(hopeless) == len(tests) else f" for {counted(len(hopeless), 'pair')} of models"
        findings.append(
            f"There are too few seeds{which} for any difference to be significant at the level {level:g}. "
            f"At least {needed} seeds of each model are needed."
        )
    return findings
