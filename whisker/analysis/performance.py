"""Figure 4 of Zhuang et al. (2017): how well each model recognises objects, what it confuses, and what helps it.

Top-1 and top-5 accuracy stand beside chance and each network's size. With classes of unequal size, top-1 is also
averaged over the classes, but models are still ranked and tested by plain top-1. That more sweeps help is tested, by
adding the log probabilities of several examples of one object. The commonest mistake, and the trends with size and
speed, only describe these examples. The confusion matrix is ordered by the top hidden layer's category RDM.
"""

import numpy as np

from whisker.analysis import regression
from whisker.analysis.accuracy import Estimate, quantile_bins
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.held_out import ScoredSplit
from whisker.analysis.predictions import (
    Predictions,
    chosen_split,
    on_papers_task,
    predicted,
    require_classifiers,
    selection_notes,
    sound_or_all,
)
from whisker.analysis.self_supervised import add_probes
from whisker.analysis.verdicts import (
    ByModel,
    against_leader,
    comparison_findings,
    guessing,
    is_above_guessing,
    most_accurate_first,
    pooling,
    seeds_clause,
)
from whisker.figures.fonts import key_to_stand_ins
from whisker.figures.performance import Bar, accuracy_figure, confusion_figure, dependence_figure
from whisker.figures.style import MOST_SHADED
from whisker.networks.targets import QUANTITIES
from whisker.report.content import (
    Plot,
    Section,
    Table,
    confidence,
    counted,
    interval_text,
    listed,
    matrix_table,
    with_bounds,
)
from whisker.runs.scores import has_unequal_classes

LATENTS = {"scale": "Object size (mm)", "speed": "Speed (mm/s)"}
DEPARTURES = (
    "The paper's values are read from its Figure 4 and are best validation scores at size=paper. They came from its "
    "authors' code, from which this simulation departs by following the paper's text: a sweep lasts 1 s rather than "
    "11 simulated seconds, rotations are uniform over all rotations rather than in Euler angles, scale is the "
    "longest axis rather than the bounding box's diagonal, the recovery loss takes means per link, springs join "
    "neighbouring links only, clearance from the pad is checked on the whole hull, and the networks get signals "
    "scaled by a signed logarithm."
)


def analyse(everything: Evaluation, split: str = "auto") -> Section:
    """``split=auto`` is the strictest that every run has or, on the paper's task, the paper's measure."""
    if everything.seeds[0].run.record.kind == QUANTITIES:
        return regression.analyse(everything, split)
    evaluation = sound_or_all(everything)
    require_classifiers(evaluation)
    split = chosen_split(evaluation, split, "analysis.performance.split")
    found = predicted(everything, split)
    scored, by_model, absent = found
    section = Section(f"Recognising {scored.nouns.objects}", metrics={"performance/split": split})
    section.notes += selection_notes(found)
    if scored.copies:
        section.findings.append(scored.treatment_of_copies)
    judged = by_model if scored.is_a_test else {}
    ranked = most_accurate_first(judged or by_model)
    leader, level = ranked[0], evaluation.level
    models = len(by_model) + len(absent)
    has_learned = bool(judged) and is_above_guessing(judged[leader], level, models)
    tests = against_leader(judged, level, models) if judged else {}
    section.metrics |= {"performance/best": leader, "performance/chance": 1 / by_model[leader].logits.shape[2]}

    if judged:
        section.findings.append(_leader_finding(scored, judged, leader, has_learned, level, models))
        scores = {model: f"{judged[model].example_scores.mean():.1%}" for model in tests}
        section.findings += comparison_findings(judged, scores, tests, level)
        section.findings += _balanced_findings(leader, judged[leader], level)
    _accuracies(section, evaluation, scored, by_model, tests)
    add_probes(section, evaluation, scored, by_model)
    _confusion(section, evaluation, by_model, judged, models)
    if judged:
        _dependence(section, evaluation, scored, leader, judged)
    return section


def _leader_finding(
    scored: ScoredSplit, by_model: ByModel, leader: str, has_learned: bool, level: float, models: int
) -> str:
    predictions = by_model[leader]
    top1, classes = predictions.accuracy(1, level), predictions.logits.shape[2]
    subject = f"{leader} scores highest: it" if len(by_model) > 1 else leader
    interval = interval_text(top1[1:], level, ".1%")
    verdict = f"{top1.value * classes:.1f} times chance" if has_learned else "not clearly above guessing"
    baseline = f"{1 / classes:.1%} with {classes} classes"
    commonest = guessing(predictions.facts["label"])
    if commonest > 1.1 / classes:
        baseline += f"; {commonest:.1%} by always naming the commonest"
    finding = (
        f"{subject} names the class of {top1.value:.1%} of {counted(len(predictions.facts['label']), 'example')} "
        f"({interval}), on {scored.where}. That is {verdict} ({baseline})."
    )
    if not has_learned and top1.low > commonest:
        finding += f" The best of {models} models could reach it by luck."
    if predictions.epochs > 1:
        finding += (
            f" These same examples chose the best of {predictions.epochs} epochs, which flatters the score. The "
            "interval allows for that."
        )
    return finding


def _balanced_findings(leader: str, predictions: Predictions, level: float) -> list[str]:
    """The leader's accuracy averaged over the classes, if they are of unequal size."""
    labels = predictions.facts["label"]
    if not has_unequal_classes(labels):
        return []
    balanced, sizes = predictions.balanced_accuracy(level), np.unique(labels, return_counts=True)[1]
    interval = interval_text(balanced[1:], level, ".1%")
    return [
        f"The {len(sizes)} classes have from {sizes.min():,} to {sizes.max():,} of these examples. Averaged over the "
        f"classes, the accuracy of {leader} is {balanced.value:.1%} ({interval}), where chance is {1 / len(sizes):.1%}."
    ]


def _accuracies(
    section: Section, evaluation: Evaluation, scored: ScoredSplit, by_model: ByModel, tests: dict[str, float]
) -> None:
    """Add the figure, the table and the metrics of every model's accuracy."""
    papers = on_papers_task(evaluation) and scored.name == "val"
    bars = [_bar(evaluation, scored, model, by_model[model], papers) for model in most_accurate_first(by_model)]
    balanced = {model: scored.shown(each.balanced_accuracy(evaluation.level)) for model, each in by_model.items()}
    for bar in bars:
        for name, estimate in ("top1", bar.top1), ("top5", bar.top5), ("balanced_top1", balanced[bar.name]):
            keys = with_bounds(f"performance/{bar.name}/{name}")
            section.metrics |= dict(zip(keys, estimate, strict=True))
    if papers:
        section.notes.append(DEPARTURES)

    first = by_model[bars[0].name]
    classes, objects = first.logits.shape[2], first.facts["object"]
    chance = 1 / classes, min(5 / classes, 1)
    is_unequal = has_unequal_classes(first.facts["label"])
    balanced_chance = 1 / len(np.unique(first.facts["label"]))
    section.metrics["performance/balanced_chance"] = balanced_chance
    shown = counted(len(np.unique(objects)), scored.nouns.object, scored.nouns.objects)
    caption = f"On {scored.where}: {counted(len(objects), 'example')} of {shown}."
    if any(np.isfinite(bar.top1.low) for bar in bars):
        caption += f" Lines are {confidence(evaluation.level)} intervals over {scored.units}{seeds_clause(by_model)}."
    if any(each.seeds > 1 for each in by_model.values()):
        caption += " Dots are single seeds."
    caption += " Units are the outputs of every layer for one sweep and one step."
    section.items.append(Plot("accuracy", "Accuracy and size", caption, accuracy_figure(bars, chance)))

    columns = {"model": "", "family": "", "seeds": "d"}
    columns |= dict.fromkeys([*with_bounds("top1"), *with_bounds("top5")], ".1%")
    if is_unequal:
        columns |= dict.fromkeys(with_bounds("balanced_top1"), ".1%")
    columns |= {"p_against_best": "p", "units": ",d", "parameters": ",d"}
    if papers:
        columns |= {"paper_top1": ".1%", "paper_top5": ".1%"}
    rows = []
    for bar in bars:
        row = [bar.name, bar.family, len(bar.seeds), *bar.top1, *bar.top5]
        if is_unequal:
            row += balanced[bar.name]
        published = [bar.paper_top1, bar.paper_top5] if papers else []
        rows.append([*row, tests.get(bar.name), bar.units, bar.parameters, *published])
    caption = f"Chance is {chance[0]:.1%} for top-1 and {chance[1]:.1%} for top-5."
    if is_unequal:
        caption += f" balanced_top1 is the mean over the classes, for which chance is {balanced_chance:.1%}."
    if tests:
        caption += f" p is paired over {scored.units}, with Holm's correction."
    section.items.append(Table("accuracy", "Accuracy", caption, columns, rows))


def _bar(evaluation: Evaluation, scored: ScoredSplit, model: str, predictions: Predictions, papers: bool) -> Bar:
    record = evaluation.models[model][0].run.record
    top1, top5 = (scored.shown(predictions.accuracy(top, evaluation.level)) for top in (1, 5))
    published = (record.published.get("top1"), record.published.get("top5")) if papers else (None, None)
    seeds = predictions.correct[1].mean(axis=1)
    return Bar(model, record.family, top1, top5, seeds, record.units, record.parameters, *published)


def _confusion(section: Section, evaluation: Evaluation, by_model: ByModel, judged: ByModel, models: int) -> None:
    best = evaluation.best_seed()  # whose own RDM orders the classes
    predictions, classes = by_model[best.model], best.run.classes
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (predictions.facts["label"], predictions.logits.argmax(axis=2)), 1)
    order = evaluation.class_order(classes)
    counts, names = counts[np.ix_(order, order)], [classes[number] for number in order]
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals, totals, np.nan)
    if best.model in judged and is_above_guessing(predictions, evaluation.level, models):
        section.findings += _commonest_mistake(best.model, counts, names)

    seeds = f", summed over its {predictions.seeds} seeds" if predictions.seeds > 1 else ""
    caption = f"The guesses of {best.model}{seeds}."
    groups = [len(group) for group in evaluation.class_groups]
    if len(groups) > 1:
        caption += (
            " Boxes are the groups that affinity propagation finds in the category RDM of the top hidden layer of run "
            f"{best.name}."
        )
    if not totals.all():
        caption += " A grey row is a class that has no examples here."
    caption = " ".join([caption, *key_to_stand_ins(names)])
    figure = confusion_figure(shares, names, groups if len(groups) > 1 else [])
    section.items.append(Plot("confusion", "Confusion matrix", caption, figure))
    section.items.append(matrix_table("confusion", "The confusion matrix, in guesses", "true class", names, counts))
    rows = [[name, number] for number, group in enumerate(evaluation.class_groups, 1) for name in group]
    section.items.append(Table("class_groups", "The groups of classes", "", ["class", "group"], rows, "file"))


def _commonest_mistake(model: str, counts: np.ndarray, names: list[str]) -> list[str]:
    """A count of these examples, if one mistake was made more often than any other. It is not tested."""
    mistakes = counts - np.diag(np.diag(counts))
    if np.count_nonzero(mistakes == mistakes.max()) > 1:
        return []
    true, guess = np.unravel_index(mistakes.argmax(), mistakes.shape)
    return [
        f"On these examples, the commonest mistake of {model} was to take “{names[true]}” for “{names[guess]}”: "
        f"{mistakes.max():,} of its {counted(int(mistakes.sum()), 'wrong guess', 'wrong guesses')}. This is a count "
        "and not a test, so other examples may give another pair."
    ]


def _dependence(section: Section, evaluation: Evaluation, scored: ScoredSplit, leader: str, by_model: ByModel) -> None:
    """Add accuracy against each variable that these examples offer a range of."""
    nouns, level = scored.nouns, evaluation.level
    seen = f"{nouns.sweeps.capitalize()} of the {nouns.object} seen"
    pooled = {model: pooling(predictions, level, evaluation.seed) for model, predictions in by_model.items()}
    curves: dict[str, dict[str, list[tuple[float, Estimate]]]] = {}
    for model, predictions in by_model.items():
        for latent, title in LATENTS.items():
            values = predictions.facts.get(latent)
            if values is not None and np.isfinite(values).all() and np.ptp(values) > 0:
                curves.setdefault(title, {})[model] = [
                    (float(values[among].mean()), predictions.accuracy(1, level, among))
                    for among in quantile_bins(values)
                ]
        if pooled[model]:
            curves.setdefault(seen, {})[model] = [(point.sweeps, point.accuracy) for point in pooled[model]]
    names = {title: title.partition(" (")[0].lower() for title in (*LATENTS.values(), seen)}
    absent = [name for title, name in names.items() if title not in curves]
    if absent:
        section.notes.append(f"Accuracy is not shown against {listed(absent)}: these examples offer no range of that.")
    if not curves:
        return

    if pooled[leader]:
        few, many = pooled[leader][0], pooled[leader][-1]
        section.findings.append(
            f"Given {many.sweeps} {nouns.sweeps} of each {nouns.object} instead of {few.sweeps}, {leader} goes from "
            f"{few.accuracy.value:.1%} to {many.accuracy.value:.1%}. "
            + (f"More {nouns.sweeps} help." if many.helps else "That is no clear gain.")
        )
    caption = "Top-1 accuracy with its interval." if len(by_model) <= MOST_SHADED else "Top-1 accuracy."
    if set(curves) - {seen}:
        caption += " Examples are binned by size or speed. Those trends describe these examples, and are not tested."
    if seen in curves:
        caption += (
            f" For more {nouns.sweeps}, the log probabilities from several examples of one {nouns.object} are added, "
            f"for the {nouns.objects} that have that many."
        )
    title = f"Accuracy by {listed(name for title, name in names.items() if title in curves)}"
    figure = dependence_figure(curves, 1 / by_model[leader].logits.shape[2], doubling=seen)
    section.items.append(Plot("accuracy_by_condition", title, caption, figure))
    rows = [[model, variable, x, *y] for variable, each in curves.items() for model in each for x, y in each[model]]
    columns = {"model": "", "variable": "", "value": ".4g", "top1": ".1%", "low": ".1%", "high": ".1%"}
    section.items.append(Table("accuracy_by_condition", title, "", columns, rows, "folded"))
