"""Figure 5 of Zhuang et al. (2017): every layer's RDM, and whether models differ by more than their seeds do.

Every layer has a category RDM and an object RDM, of its mean responses to the validation sweeps. Two layers lie 1 less
the similarity of their RDMs apart, and multidimensional scaling (MDS) draws those distances in a plane.
"""

import itertools
from typing import Any

import numpy as np

import neuro
from neuro.rsa.compare import stimuli_of
from neuro.rsa.distances import undefined_stimuli
from neuro.rsa.groups import classical_mds
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.rdm_space import Space, rdm_space
from whisker.analysis.separation import add_separation
from whisker.analysis.stimuli import spread_over_classes
from whisker.checks import whole_number
from whisker.figures.rdm import rdm_grid
from whisker.figures.representations import distance_figure, mds_figure
from whisker.report.content import Plot, Section, Table, counted, listed, matrix_table
from whisker.report.files import distinct_file_names

MOST_DRAWN = 400  # objects in a picture of an RDM: more would be finer than its pixels
LAST_STEP = -1  # at which training reads recurrent layers for the RDMs that it stores
DISTANCES = "Distances are 1 − Pearson r between mean responses. Each panel has its own range of colours."


def analyse(evaluation: Evaluation, drawn: int = 4, models: list[str] | None = None) -> Section:
    """``drawn`` is how many models, best first, have their RDMs drawn. All are compared, or the given ``models``."""
    whole_number("analysis.representations.drawn", drawn, 0)
    if models is not None:
        evaluation = evaluation.only(models, "analysis.representations.models")
    for seed in evaluation.seeds:
        if not seed.run.rdms(seed.run.splits[0]).layers:
            raise NotApplicable(f"The dataset of {seed.name} names no conditions, so the run has no RDMs.")
    section = Section("Representations")
    is_regression = bool(evaluation.best_seed().run.record.targets)
    noun = "RDMs by range of the target" if is_regression else "category RDMs"
    try:
        surveys = evaluation.surveys(evaluation.seeds)
    except NotApplicable as reason:
        if evaluation.stimuli is not None or evaluation.step not in (None, LAST_STEP):
            raise
        surveys = {}
        section.notes.append(
            f"There are no RDMs of objects, so layers are compared by the {noun} that training stored. {reason}"
        )
    section.notes.insert(0, _when_read(evaluation.step if surveys else LAST_STEP))
    if evaluation.stimuli is None and evaluation.step in (None, LAST_STEP):
        _reliability(evaluation, section, noun)
    show = _show_ranges if is_regression else _show_categories
    by_condition = show(evaluation, surveys, evaluation.ranked[:drawn], section)
    files = distinct_file_names(evaluation.models)
    for model in evaluation.ranked[:drawn]:
        if surveys:
            seed, order = evaluation.best_seed(model), evaluation.class_order(evaluation.dataset.classes)
            shown = spread_over_classes(evaluation.surveyed_classes, MOST_DRAWN, evaluation.seed)
            shown = shown[np.argsort(np.argsort(order)[evaluation.surveyed_classes[shown]], kind="stable")]
            figure = rdm_grid({name: layer.rdm(shown) for name, layer in surveys[seed.name].items()})
            caption = (
                f"Run {seed.name}, on {counted(len(shown), 'object')} sorted by class. Undefined distances are grey."
            )
            section.items.append(Plot(f"object_rdms_{files[model]}", f"Object RDMs of {model}", caption, figure))
    if surveys:
        section.notes.append(
            f"Layers are compared by their RDMs of {counted(len(evaluation.surveyed.labels), 'object')} (see "
            "max_objects=). Each is in rdms/ as its upper triangle, in the order of tables/rdm_objects.csv."
        )
    paths = {run: {layer: each.path for layer, each in layers.items()} for run, layers in surveys.items()}
    compared: Any = paths or by_condition
    if not compared:
        section.notes.append("The runs' RDMs are of different ranges, so their layers are not compared.")
        return section
    space = rdm_space(evaluation, compared)
    _note_undefined_layers(evaluation, space, compared, section)
    if len(space.points) > 2:
        _add_mds(evaluation, space, section)
        add_separation(evaluation, space, section, with_control=bool(surveys))
    return section


def _show_categories(
    evaluation: Evaluation, surveys: dict[str, Any], drawn: list[str], section: Section
) -> dict[str, dict[str, np.ndarray]]:
    """Add the category RDMs, and return them by run and layer."""
    classes, by_class = _category_rdms(evaluation, surveys)
    files, order = distinct_file_names(evaluation.models), evaluation.class_order(classes)
    for model in drawn if len(classes) > 1 else ():
        seed = evaluation.best_seed(model)
        rdms = {layer: rdm[np.ix_(order, order)] for layer, rdm in by_class[seed.name].items()}
        figure = rdm_grid(rdms, [classes[number] for number in order])
        caption = f"Run {seed.name}. {DISTANCES} Classes are in the order of the confusion matrix."
        section.items.append(Plot(f"category_rdms_{files[model]}", f"Category RDMs of {model}", caption, figure))
    rows = [row for name, layers in by_class.items() for row in _distance_rows(name, layers, classes)]
    columns = ["run", "layer", "class_a", "class_b", "distance"]
    section.items.append(Table("category_rdms", "Every category RDM", "", columns, rows, "file"))
    return by_class


def _show_ranges(
    evaluation: Evaluation, surveys: dict[str, Any], drawn: list[str], section: Section
) -> dict[str, dict[str, np.ndarray]]:
    """Add a regression's RDMs by range of its first target. Return them, unless the runs have different ranges."""
    stored = {seed.name: seed.run.rdms(evaluation.rdm_split) for seed in evaluation.seeds}
    by_range = {name: dict(zip(own.layers, own.rdms, strict=True)) for name, own in stored.items()}
    files = distinct_file_names(evaluation.models)
    for model in drawn:
        seed = evaluation.best_seed(model)
        target, ranges = seed.run.record.targets[0], stored[seed.name].conditions
        if len(ranges) < 2:
            continue
        unit = f", in {target['unit']}" if target["unit"] else ""
        caption = (
            f"Run {seed.name}, on the {evaluation.rdm_split} split of its own dataset, with any recurrent layer at its "
            f"last step. Rows are ranges of {target['name']}{unit}. {DISTANCES} A layer of one unit has no correlation."
        )
        title, figure = f"RDMs of {model} by {target['name']}", rdm_grid(by_range[seed.name], ranges)
        section.items.append(Plot(f"range_rdms_{files[model]}", title, caption, figure))
    rows = [row for name, own in stored.items() for row in _distance_rows(name, by_range[name], own.conditions)]
    columns = ["run", "layer", "range_a", "range_b", "distance"]
    section.items.append(Table("range_rdms", "Every RDM by range", "", columns, rows, "file"))
    return by_range if len({own.conditions for own in stored.values()}) == 1 else {}


def _distance_rows(run: str, layers: dict[str, np.ndarray], names: tuple[str, ...]) -> list[list[Any]]:
    pairs = list(itertools.combinations(range(len(names)), 2))
    return [[run, layer, names[i], names[j], float(rdm[i, j])] for layer, rdm in layers.items() for i, j in pairs]


def _when_read(step: int | None) -> str:
    if step is None:
        return (
            "Every layer is read over the whole sweep: a recurrent one as its mean over the steps, and a feedforward "
            "one with a unit for each time that it keeps."
        )
    when = "their last step" if step == LAST_STEP else f"step {step}"
    return (
        f"Recurrent layers are read at {when} alone, while feedforward ones keep the whole sweep. That can itself set "
        "the two kinds apart."
    )


def _category_rdms(
    evaluation: Evaluation, surveys: dict[str, Any]
) -> tuple[tuple[str, ...], dict[str, dict[str, np.ndarray]]]:
    """The classes, and each run's RDMs by layer: from the networks if they were run, or else as training left them."""
    if surveys:
        rdms = {name: {layer: each.by_class for layer, each in layers.items()} for name, layers in surveys.items()}
        return evaluation.dataset.classes, rdms
    stored = {seed.name: seed.run.rdms(evaluation.rdm_split) for seed in evaluation.seeds}
    classes = stored[evaluation.best_seed().name].conditions
    return classes, {
        name: {layer: neuro.LabelledRDM(own[layer], own.conditions).on(classes) for layer in own.layers}
        for name, own in stored.items()
    }


def _reliability(evaluation: Evaluation, section: Section, noun: str) -> None:
    stored = {seed.name: seed.run.rdms(evaluation.rdm_split) for seed in evaluation.seeds}
    rows = [
        [name, *each] for name, own in stored.items() for each in zip(own.layers, own.reliability.tolist(), strict=True)
    ]
    caption = (
        "The correlation between two halves of the examples, with the Spearman–Brown correction. It is that of the "
        "RDMs that training stored, which read any recurrent layer at its last step."
    )
    columns = {"run": "", "layer": "", "reliability": ".3f"}
    section.items.append(Table("rdm_reliability", f"Reliability of the {noun}", caption, columns, rows, "folded"))
    best = evaluation.best_seed()
    reliability = stored[best.name].reliability
    known = reliability[np.isfinite(reliability)]
    if len(known):
        section.findings.append(
            f"The {noun} that training stored for {best.model} have a split-half reliability of "
            f"{known.min():.2f} to {known.max():.2f}, depending on the layer."
        )


def _note_undefined_layers(
    evaluation: Evaluation, space: Space, rdms: dict[str, dict[str, Any]], section: Section
) -> None:
    kept = {(seed.name, layer) for seed, layer in space.points}
    wholly, partly = [], []
    # A regression's output may be a single unit, which is no fault of the network's.
    outputs = {(seed.name, seed.run.record.layers[-1]) for seed in evaluation.seeds if seed.run.record.targets}
    for run, layers in rdms.items():
        for layer, rdm in layers.items():
            if (run, layer) not in kept:
                if (run, layer) not in outputs:
                    wholly.append(f"{layer} of {run}")
                continue
            silent = _undefined(rdm)
            if silent:
                partly.append(f"{layer} of {run} ({silent})")
    if wholly:
        section.findings.append(
            f"Left out, as silent, constant or with too few distances to compare: {listed(wholly)}."
        )
    if partly:
        section.notes.append(f"Silent or constant response patterns are undefined, and left out, in {listed(partly)}.")


def _undefined(rdm: Any) -> int:
    if isinstance(rdm, np.ndarray):
        return int(undefined_stimuli(rdm).sum())
    vector = np.load(rdm)
    return stimuli_of(len(vector)) - stimuli_of(int(np.isfinite(vector).sum()))


def _add_mds(evaluation: Evaluation, space: Space, section: Section) -> None:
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
