"""From each model's outputs under each imperfection to the figure, the table and the findings on robustness."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neuro.rsa.resampling import holm
from whisker.analysis.accuracy import Estimate, Lead, lead
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.held_out import ScoredSplit
from whisker.analysis.imperfections import Imperfection
from whisker.analysis.predictions import Predictions, targets_of
from whisker.analysis.regression_errors import Errors
from whisker.analysis.verdicts import ScoredModel, guessing, seeds_clause
from whisker.figures.robustness import AccuracyCurve, RobustnessPanel, robustness_figure
from whisker.networks.targets import Target
from whisker.report.content import Plot, Section, Table, confidence, counted, listed, written
from whisker.report.files import distinct_file_names

TOP1 = "top1"


class Measured(NamedTuple):
    """Each model's predictions at one level and, for the same examples, without the change.

    An output is NaN where the network refused the example. ``unsimulated`` counts the examples that are left out.
    """

    changed: Mapping[str, Predictions]
    unchanged: Mapping[str, Predictions]
    unsimulated: int


class Series(NamedTuple):
    """One imperfection at each level, each model's predictions without any change, and the levels of its training."""

    imperfection: Imperfection
    levels: Mapping[float, Measured]
    unchanged: Mapping[str, Predictions]
    trained_on: Mapping[str, tuple[float, float] | None]


@dataclass(frozen=True)
class ScoreAtLevel:
    """A row of the table. ``score`` is ``top1``, or the name of a target whose R² it is."""

    model: str
    score: str
    imperfection: Imperfection
    level: float
    examples: int
    estimate: Estimate
    mae: float | None
    unchanged: float
    loss: Lead
    refused: float
    is_tested: bool
    p: float = np.nan


def loss_of_score(unchanged: ScoredModel, changed: ScoredModel, level: float) -> Lead:
    """How much a change costs, paired by seed and by example.

    If these examples chose the epoch, they did so without the change, and the test allows for that luck.
    """
    losses = unchanged.example_scores - changed.example_scores
    no_loss, cost = np.zeros_like(losses[:1]), max(unchanged.mistake_cost, changed.mistake_cost)
    return lead(losses, no_loss, changed.facts["unit"], level, choices=(unchanged.choices, 1), mistake_cost=cost)


def is_clear_loss(loss: Lead, corrected_p: float, level: float) -> bool:
    return loss.value > 0 and corrected_p <= level


def robustness_section(
    evaluation: Evaluation, scored: ScoredSplit, series: Sequence[Series], reasons: Mapping[str, str]
) -> Section:
    """``reasons`` are what the models that refused an example said."""
    points = [point for each in series for point in _points(evaluation, scored, each)]
    if not points:
        raise NotApplicable("No target has two different values among the examples that are scored.")
    tested = [place for place, point in enumerate(points) if point.is_tested and scored.is_a_test]
    for place, p in zip(tested, holm(points[place].loss.p for place in tested).tolist(), strict=True):
        points[place] = replace(points[place], p=p)

    section = Section("Robustness", metrics={"robustness/split": scored.name})
    if scored.copies:
        section.findings.append(scored.treatment_of_copies)
    for model in evaluation.ranked:
        own = [point for point in points if point.model == model]
        for score in dict.fromkeys(point.score for point in own if scored.is_a_test):
            section.findings.append(_finding([each for each in own if each.score == score], series, evaluation.level))
        section.findings += _refusal_findings(own, reasons.get(model, ""))
    files = distinct_file_names(dict.fromkeys(point.score for point in points))
    for score, file in files.items():
        own = [point for point in points if point.score == score]
        section.items.append(_plot(file, own, series, scored, evaluation.level))
    section.items.append(_table(points, scored))
    for point in points:
        name = TOP1 if point.score == TOP1 else f"{point.score}/r2"
        section.metrics[f"robustness/{point.model}/{name}/{point.imperfection.name}={point.level:g}"] = (
            point.estimate.value
        )
    section.notes += [
        f"With {each.imperfection.at(level)}, {counted(measured.unsimulated, 'example')} could not be simulated."
        for each in series
        for level, measured in each.levels.items()
        if measured.unsimulated
    ]
    return section


def _judged(predictions: Predictions, targets: Sequence[Target]) -> dict[str, Predictions | Errors]:
    """By score. An example that was refused counts as a wrong class, or as a guess of the training mean."""
    is_refused = ~np.isfinite(predictions.outputs).all(axis=2, keepdims=True)
    if not targets:
        is_true_class = np.arange(predictions.outputs.shape[2]) == predictions.facts["label"][:, None]
        return {TOP1: replace(predictions, outputs=np.where(is_refused, -1.0 * is_true_class, predictions.outputs))}
    means = [target.mean for target in targets]
    answered = replace(predictions, outputs=np.where(is_refused, means, predictions.outputs))
    errors = (Errors.of(answered, target, place) for place, target in enumerate(targets))
    return {each.target.name: each for each in errors if each.varies}


def _points(evaluation: Evaluation, scored: ScoredSplit, series: Series) -> list[ScoreAtLevel]:
    points = []
    for model in series.unchanged:
        targets = targets_of(evaluation.models[model])
        for level, measured in series.levels.items():
            outputs, before = measured.changed[model].outputs, _judged(measured.unchanged[model], targets)
            refused = float(np.mean(~np.isfinite(outputs).all(axis=2)))
            is_changed = not np.array_equal(outputs, measured.unchanged[model].outputs, equal_nan=True)
            for score, now in _judged(measured.changed[model], targets).items():
                if isinstance(now, Errors):
                    estimate, mae = now.r2(evaluation.level), now.mae(evaluation.level).value
                else:
                    estimate, mae = now.accuracy(1, evaluation.level), None
                loss = loss_of_score(before[score], now, evaluation.level)
                where = model, score, series.imperfection, level, len(now.facts["unit"])
                unchanged = float(before[score].example_scores.mean())
                points.append(ScoreAtLevel(*where, scored.shown(estimate), mae, unchanged, loss, refused, is_changed))
    return points


def _finding(points: Sequence[ScoreAtLevel], series: Sequence[Series], level: float) -> str:
    """For one model and score: which imperfections clearly hurt, which may, and which show no sign of it."""
    model, score = points[0].model, points[0].score
    hurting, doubtful, harmless = [], [], list[ScoreAtLevel]()
    for each in series:
        own = [point for point in points if point.imperfection is each.imperfection and point.is_tested]
        usual = np.mean(each.trained_on[model] or 0)
        own = [own[place] for place in np.argsort([abs(point.level - usual) for point in own])]  # the mildest first
        clear = [point for point in own if is_clear_loss(point.loss, point.p, level)]
        uncorrected = [point for point in own if point.loss.low > 0]
        if clear:
            hurting.append(_change(clear[0]))
        elif uncorrected:
            doubtful.append(_change(uncorrected[0]))
        else:
            harmless += own
    clauses = []
    if hurting:
        clauses.append(f"clearly falls with {listed(hurting, 9)}. No milder level shows a clear loss.")
    if doubtful:
        clauses.append(f"may fall with {listed(doubtful, 9)}, but among this many tests that could be luck.")
    if harmless:
        nouns = dict.fromkeys(point.imperfection.noun for point in harmless)
        clauses.append(f"shows no clear loss at the levels tried of {listed(nouns, 9)}{_unseen_loss(harmless)}.")
    subject = f"The top-1 accuracy of {model}" if score == TOP1 else f"The R² of {model} for {score}"
    return f"{subject} {' It '.join(clauses or ['is the same at every level tried.'])}"


def _change(point: ScoreAtLevel) -> str:
    form = ".1%" if point.score == TOP1 else ".3f"
    before, after = written(point.unchanged, form), written(point.estimate.value, form)
    return f"{point.imperfection.at(point.level)} (from {before} to {after})"


def _unseen_loss(points: Sequence[ScoreAtLevel]) -> str:
    """The close of a sentence, on how large a loss these examples could have missed."""
    most = float(np.max([point.loss.high for point in points]))
    if not np.isfinite(most):
        return ", but there are too few examples to tell"
    size = f"{100 * most:.1f} points" if points[0].score == TOP1 else f"{most:.2g}"
    return f", though these examples cannot rule out a loss of {size}" if most > 0 else ""


def _refusal_findings(points: Sequence[ScoreAtLevel], reason: str) -> list[str]:
    """Of one model, at the first level of each imperfection at which it gave no answer for some examples."""
    firsts: dict[Imperfection, ScoreAtLevel] = {}
    for point in points:
        if point.refused:
            firsts.setdefault(point.imperfection, point)
    if not firsts:
        return []
    cases = [
        f"{100 * point.refused:.3g}% of the examples with {each.at(point.level)}" for each, point in firsts.items()
    ]
    counts_as = "wrong" if points[0].score == TOP1 else "a guess of the training mean"
    why = f"It says: {reason}" if reason else "Its output for them is not finite."
    return [f"{points[0].model} gives no answer for {listed(cases, 9)}. Each of those counts as {counts_as}. {why}"]


def _plot(
    file: str, points: Sequence[ScoreAtLevel], series: Sequence[Series], scored: ScoredSplit, level: float
) -> Plot:
    score, panels, sizes = points[0].score, [], {}
    for each in series:
        own = [point for point in points if point.imperfection is each.imperfection]
        if not own:
            continue
        curves = {}
        for model in dict.fromkeys(point.model for point in own):
            line = [point for point in own if point.model == model]
            refused = [point.level for point in line if point.refused]
            curves[model] = AccuracyCurve(
                {point.level: point.estimate for point in line}, each.trained_on[model], refused
            )
        by_guessing = guessing(each.unchanged[own[0].model].facts["label"]) if score == TOP1 else 0.0
        panels.append(RobustnessPanel(each.imperfection.title, each.imperfection.is_of_sensor, by_guessing, curves))
        sizes["sensor" if each.imperfection.is_of_sensor else "body"] = max(point.examples for point in own)
    examples = listed(f"{counted(count, 'example')} for the {part}" for part, count in sizes.items())
    caption = (
        f"On the {scored.name} split ({scored.where}), with {examples}. Each panel changes one thing, and leaves the "
        f"rest as it was. Bands are {confidence(level)} intervals over {scored.units}"
        f"{seeds_clause(series[0].unchanged)}."
    )
    if score == TOP1:
        caption += " Guessing is always naming the commonest class."
        return Plot(
            "robustness", "Accuracy with imperfections", caption, robustness_figure(panels, "Top-1 accuracy", True)
        )
    caption += " An R² below −1 is drawn at −1."
    return Plot(
        f"robustness_{file}", f"R² for {score} with imperfections", caption, robustness_figure(panels, "R²", False)
    )


def _table(points: Sequence[ScoreAtLevel], scored: ScoredSplit) -> Table:
    is_accuracy = points[0].score == TOP1
    form = ".1%" if is_accuracy else ".3f"
    columns = {"model": "", "imperfection": "", "level": "g", "examples": ",d"}
    columns |= dict.fromkeys([TOP1 if is_accuracy else "r2", "low", "high", "loss", "loss_low", "loss_high"], form)
    columns |= {"p": "p", "refused": ".1%"}
    rows = []
    for point in points:
        loss = point.loss[:3] if point.is_tested else (0.0, None, None)
        row = [point.model, point.imperfection.name, point.level, point.examples, *point.estimate, *loss]
        rows.append([*row, point.p, point.refused, *([] if is_accuracy else [point.score, point.mae])])
    if not is_accuracy:
        columns |= {"target": "", "mae": ".3g"}
    caption = (
        f"loss is how far the score falls below that of the same examples without the change. p is paired over "
        f"{scored.units}, with Holm's correction for every row. refused is the share of examples that got no answer."
    )
    return Table(
        "robustness", "Scores with imperfections", caption, columns, rows, "open" if len(rows) <= 40 else "folded"
    )
