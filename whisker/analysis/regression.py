"""How well each model predicts the targets of ``loss=regression``."""

from collections.abc import Mapping
from dataclasses import replace

from whisker.analysis.accuracy import Estimate, quantile_bins
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.held_out import ScoredSplit
from whisker.analysis.predictions import Predictions, chosen_split, predicted, selection_notes, sound_or_all, targets_of
from whisker.analysis.regression_errors import Errors
from whisker.analysis.verdicts import against_leader, comparison_findings, most_accurate_first, seeds_clause
from whisker.figures.regression import TargetPanel, regression_figure
from whisker.networks.targets import Target
from whisker.report.content import Plot, Section, Table, confidence, counted, interval_text, with_bounds, written
from whisker.report.files import distinct_file_names

ByTarget = dict[str, dict[str, Errors]]


def analyse(everything: Evaluation, split: str = "auto") -> Section:
    """``split=auto`` is the strictest that every run has."""
    evaluation = sound_or_all(everything)
    split = chosen_split(evaluation, split, "analysis.performance.split")
    found = predicted(everything, split)
    scored, level = found.scored, evaluation.level
    section = Section("Predicting the targets", metrics={"performance/split": split}, notes=selection_notes(found))
    if scored.copies:
        section.findings.append(scored.treatment_of_copies)
    by_target = errors_by_target(evaluation, found.by_model, section.notes)
    files, rows = distinct_file_names(by_target), []
    for name, by_model in by_target.items():
        models = len(by_model) + len(found.absent)
        tests = {}
        if scored.is_a_test:
            tests = against_leader(by_model, level, models)
            tests = {model: min(p * len(by_target), 1.0) for model, p in tests.items()}
            section.findings.append(_leader_finding(name, scored, by_model, level, models * len(by_target)))
            scores = {model: f"R² {written(by_model[model].example_scores.mean(), '.3f')}" for model in tests}
            section.findings += comparison_findings(by_model, scores, tests, level)
        for model in most_accurate_first(by_model):
            errors = by_model[model]
            estimates = _estimates(errors, level, scored)
            for score, estimate in estimates.items():
                keys = with_bounds(f"performance/{model}/{name}/{score}")
                section.metrics |= dict(zip(keys, estimate, strict=True))
            numbers = [number for estimate in estimates.values() for number in estimate]
            rows.append([name, errors.target.unit, model, errors.seeds, len(errors.true), *numbers, tests.get(model)])
        section.items.append(_plot(name, files[name], by_model, scored, level))
    section.items += [_scores_table(rows, scored), _predictions_table(by_target)]
    return section


def errors_by_target(evaluation: Evaluation, by_model: Mapping[str, Predictions], notes: list[str]) -> ByTarget:
    """For each target, the errors of the models that predict it. ``notes`` is told what is left out."""
    found: dict[tuple[str, float | None], dict[str, Errors]] = {}
    for model, predictions in by_model.items():
        for place, target in enumerate(targets_of(evaluation.models[model])):
            errors = Errors.of(predictions, target, place)
            missing = len(predictions.facts["unit"]) - len(errors.true)
            note = f"Left out of the scores of {target.name}: {counted(missing, 'example')} with no value of it."
            if errors.varies:
                found.setdefault((target.name, target.period), {})[model] = errors
            else:
                note = f"{target.name} is not scored, as these examples do not have two different values of it."
            if (missing or not errors.varies) and note not in notes:
                notes.append(note)
    if not found:
        raise NotApplicable("No target has two different values among the examples that are scored.")
    names = [name for name, _ in found]
    return {
        f"{name} (period {period:g})" if period and names.count(name) > 1 else name: errors
        for (name, period), errors in found.items()
    }


def _estimates(errors: Errors, level: float, scored: ScoredSplit) -> dict[str, Estimate]:
    estimates = {"r2": errors.r2(level), "mae": errors.mae(level), "guess_mae": errors.guess_mae(level)}
    return {name: scored.shown(each) for name, each in estimates.items()}


def _in_unit(value: float, target: Target) -> str:
    return f"{value:.3g} {target.unit}".rstrip()


def _leader_finding(name: str, scored: ScoredSplit, by_model: Mapping[str, Errors], level: float, tests: int) -> str:
    leader = most_accurate_first(by_model)[0]
    errors = by_model[leader]
    r2, mae, guess = errors.r2(level), errors.mae(level), errors.guess_mae(level)

    def interval(estimate: Estimate, form: str) -> str:
        return interval_text(estimate[1:], level, form)

    subject = f"{leader} scores highest: it" if len(by_model) > 1 else leader
    kind = "R²" if errors.target.period is None else "R² on the circle"
    verdict = "clearly" if errors.is_above_guessing(level, tests) else "not clearly"
    finding = (
        f"{subject} predicts {name} with a mean absolute error of {_in_unit(mae.value, errors.target)} "
        f"({interval(mae, '.3g')}), where guessing the training mean gives {_in_unit(guess.value, errors.target)}. "
        f"Its {kind} is {written(r2.value, '.3f')} ({interval(r2, '.3f')}), which is {verdict} better than guessing. "
        f"That is on {counted(len(errors.true), 'example')}: {scored.where}."
    )
    if errors.choices > 1:
        finding += " These same examples chose the epoch, which flatters the scores. The intervals allow for that."
    return finding


def _plot(name: str, file: str, by_model: Mapping[str, Errors], scored: ScoredSplit, level: float) -> Plot:
    ranked = most_accurate_first(by_model)
    first = by_model[ranked[0]]
    target = first.target
    panel = TargetPanel(
        name=name,
        leader=ranked[0],
        unit=target.unit,
        true=first.true,
        predicted=first.true + first.signed[0],
        errors={model: _estimates(by_model[model], level, scored)["mae"] for model in by_model},
        guess=first.guess_mae(level).value,
        by_value={model: _by_value(by_model[model], level, scored) for model in by_model},
    )
    seed = "the first seed of " if first.seeds > 1 else ""
    caption = f"On {scored.where}. Left: each example, as predicted by {seed}{ranked[0]}."
    if target.period is not None:
        caption += f" The target repeats every {_in_unit(target.period, target)}, and errors go the short way round."
    caption += (
        " Middle: the error in each range of the target, which describes these examples and is not tested. Right: the "
        "error over all examples."
    )
    if scored.is_a_test:
        caption += f" Intervals are {confidence(level)}, over {scored.units}{seeds_clause(by_model)}."
    return Plot(f"regression_{file}", f"Predictions of {name}", caption, regression_figure(panel))


def _by_value(errors: Errors, level: float, scored: ScoredSplit) -> list[tuple[float, Estimate]]:
    points = []
    for among in quantile_bins(errors.true):
        estimate = replace(errors.among(among), choices=1).mae(level)
        points.append((float(errors.true[among].mean()), scored.shown(estimate)))
    return points


def _scores_table(rows: list[list], scored: ScoredSplit) -> Table:
    columns = {"target": "", "unit": "", "model": "", "seeds": "d", "examples": ",d"}
    for score, form in (("r2", ".3f"), ("mae", ".3g"), ("guess_mae", ".3g")):
        columns |= dict.fromkeys(with_bounds(score), form)
    caption = (
        "mae is the mean absolute error, and guess_mae that of always guessing the training mean. p compares R² with "
        f"the best model's, paired over {scored.units}, and is corrected for every pair of models and every target."
    )
    return Table("regression", "Errors", caption, columns | {"p_against_best": "p"}, rows)


def _predictions_table(by_target: ByTarget) -> Table:
    rows = [
        [name, model, seed, *example]
        for name, by_model in by_target.items()
        for model, errors in by_model.items()
        for seed, values in enumerate(errors.predicted.tolist())
        for example in zip(errors.facts["index"].tolist(), errors.true.tolist(), values, strict=True)
    ]
    columns = ["target", "model", "run_of_model", "example", "true", "predicted"]
    return Table("predictions", "Every prediction", "", columns, rows, "file")
