"""Each neuron's score under each model, predicted against observed responses, and how the runs learned."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuro.encoding.likelihood import bits_per_spike, explainable_share
from neuro.rsa.moments import defined_mean
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.neurons.fits import FittedRun, Neuron, best_of_each_recording, over_seeds, signed_rank
from whisker.checks import one_of
from whisker.figures.neurons import Response, curves_figure, responses_figure, scores_figure
from whisker.report.content import Plot, Section, Table, counted, p_text, written

SHOWN_NEURONS, SHOWN_BINS, QUANTILES = 4, 200, 12
Scores = Mapping[str, Mapping[Neuron, np.ndarray]]
"""By model and neuron: bits per spike, and the share of explainable variance."""


def analyse(evaluation: Evaluation, split: str = "auto") -> Section:
    models = evaluation.fits
    fits = [fit for own in models.values() for fit in own]
    tested = all("test" in fit.run.splits for fit in fits)
    if one_of("analysis.neurons.split", split, ("auto", "val", "test")) == "test" and not tested:
        raise NotApplicable("Not every run has test scores. Give analysis.neurons.split=val.")
    split = "test" if tested and split != "val" else "val"
    scores = {model: over_seeds(own, [_scores(fit, split) for fit in own]) for model, own in models.items()}
    neurons = list(dict.fromkeys(neuron for own in scores.values() for neuron in own))
    bits = {model: np.array([own.get(each, [math.nan])[0] for each in neurons]) for model, own in scores.items()}

    section = Section(
        "Fits to the neurons", metrics={"models": len(models), "runs": len(fits), "neurons": len(neurons)}
    )
    section.notes += _described(fits, neurons, split)
    if unscored := int(np.isnan(list(bits.values())).all(0).sum()):
        section.notes.append(f"With no spike in the {split} split, and so no score: {counted(unscored, 'neuron')}.")
    _summarise(section, models, scores, split)
    _compare(section, bits, evaluation.level)
    caption = f"Bits per spike on the {split} split, averaged over seeds: each neuron, and their mean as a bar."
    if len(models) > 1:
        caption += " Right: the model that is best on the validation data against each other one. Multi-units are open."
    figure = scores_figure(bits, np.array([neuron.multi for neuron in neurons]))
    section.items.insert(0, Plot("neuron_scores", "Each neuron's score under each model", caption, figure))
    rows = [
        [each.recording, each.name, each.kind, *map(float, row)]
        for each, *row in zip(neurons, *bits.values(), strict=True)
    ]
    columns = {"recording": "", "neuron": "", "kind": ""} | dict.fromkeys(models, ".3f")
    shown = "open" if len(rows) <= 12 else "folded"
    section.items.append(Table("neuron_scores", "Bits per spike, neuron by neuron", "", columns, rows, shown))

    best, own = next(iter(models.items()))
    caption = (
        f"{best}, for neurons from the best to the worst. Left: predicted (line) and observed (grey) responses in "
        "time, averaged over repeats where there are any. Right: the mean observed count in bins grouped by their "
        f"prediction, over the whole {split} split."
    )
    figure = responses_figure(_responses(best_of_each_recording(own), scores[best], split))
    section.items.append(Plot("responses", "Predicted against observed responses", caption, figure))
    if not all(fit.run.record.chosen_by.endswith("/bits_per_spike") for fit in fits):
        return section  # analysis=overview draws the curves of any other score
    caption = (
        "One line for each run. Right: Pearson r between the recorded population's RDM over validation segments and "
        f"those of the levels and predictions of {best}."
    )
    figure = curves_figure({model: [fit.run.curves for fit in each] for model, each in models.items()})
    section.items.append(Plot("learning_curves", "Learning curves", caption, figure))
    return section


def _repeats(fit: FittedRun, split: str) -> str:
    """The frozen sequence is test data, so it is used only beside the test split."""
    return "repeats" if split == "test" and "repeats" in fit.run.splits else split


def _scores(fit: FittedRun, split: str) -> np.ndarray:
    bits = [bits_per_spike(each.rates[:, None], each.counts[:, None])[0] for each in fit.traces(split)]
    shares = [explainable_share(each.rates, each.counts, each.frames) for each in fit.traces(_repeats(fit, split))]
    return np.column_stack([bits, shares])


def _described(fits: Sequence[FittedRun], neurons: Sequence[Neuron], split: str) -> list[str]:
    summaries, multi = {fit.recording: fit.summary for fit in fits}, sum(neuron.multi for neuron in neurons)
    experiments = sum(len(set(summary.experiment)) for summary in summaries.values())
    spikes = sum(sum(summary.spikes["train"]) for summary in summaries.values())
    notes = [
        f"{counted(len(neurons) - multi, 'single unit')} and {counted(multi, 'multi-unit')} from "
        f"{counted(experiments, 'experiment')}, with {spikes:,} spikes to train on. A score is the gain in "
        "log-likelihood over the neuron's mean rate in the same bins."
    ]
    if split == "val":
        notes.append("These are scores on the validation split, which also chose the epoch and the penalties.")
    return notes + list(dict.fromkeys(note for summary in summaries.values() for note in summary.notes))


def _summarise(section: Section, models: Mapping[str, Sequence[FittedRun]], scores: Scores, split: str) -> None:
    rows: list[list[Any]] = []
    for model, fits in models.items():
        values, multi = np.array(list(scores[model].values())), np.array([each.multi for each in scores[model]])
        means = {
            "bits_per_spike": defined_mean(values[:, 0]),
            "single_units": defined_mean(values[~multi, 0]),
            "multi_units": defined_mean(values[multi, 0]),
            "explainable_variance": defined_mean(values[:, 1]),
        }
        section.metrics |= {f"{model}/{split}/{name}": float(value) for name, value in means.items()}
        scored = int(np.isfinite(values[:, 0]).sum())
        rows.append([model, len(fits), scored, *map(float, means.values()), fits[0].run.record.parameters])
    model, _, scored, bits, single, multi_units, share, _ = rows[0]
    finding = f"{model} scores {written(bits, '.3f')} bits per spike on the {split} split, as the mean over "
    finding += counted(scored, "neuron")
    if math.isfinite(single + multi_units):
        finding += f" ({single:.3f} for single units, {multi_units:.3f} for multi-units)"
    if math.isfinite(share):
        finding += f". It explains {share:.0%} of the explainable variance"
    section.findings.append(f"{finding}.")
    columns = {"model": "", "runs": "d", "neurons": "d"} | dict.fromkeys(means, ".3f") | {"parameters": ",d"}
    caption = "Means over neurons. The share of explainable variance needs repeats."
    section.items.append(Table("model_scores", f"The models on the {split} split", caption, columns, rows))


def _compare(section: Section, bits: Mapping[str, np.ndarray], level: float) -> None:
    """The model that validation chose against each other one, with Bonferroni's correction."""
    best, *others = bits
    rows = []
    for other in others:
        gains = bits[best] - bits[other]
        if len(gains := gains[np.isfinite(gains)]):
            p_value = float(np.minimum(signed_rank(gains) * len(others), 1))
            rows.append([best, other, len(gains), int((gains > 0).sum()), float(gains.mean()), p_value])
            test = "" if math.isnan(p_value) else f" ({p_text(p_value)}{', so it may be chance' * (p_value >= level)})"
            section.findings.append(
                f"{best} is better than {other} for {rows[-1][3]} of {counted(len(gains), 'neuron')}, and differs by "
                f"{written(float(gains.mean()), '+.3f')} bits per spike on average{test}."
            )
    if rows:
        columns = {"model": "", "against": "", "neurons": "d", "better_for": "d", "gain": "+.3f", "p": "p"}
        caption = "Wilcoxon's signed-rank test over the neurons that both were fitted to, with Bonferroni's correction."
        section.items.append(Table("model_gains", "The best model against the others", caption, columns, rows))


def _responses(fits: Sequence[FittedRun], scores: Mapping[Neuron, np.ndarray], split: str) -> list[Response]:
    scored = [(fit, at) for fit in fits for at, neuron in enumerate(fit.neurons) if np.isfinite(scores[neuron][0])]
    scored.sort(key=lambda pair: -scores[pair[0].neurons[pair[1]]][0])
    responses = []
    for place in np.unique(np.linspace(0, len(scored) - 1, SHOWN_NEURONS).astype(int)):
        fit, at = scored[place]
        whole, shown = (fit.traces(name)[at] for name in (split, _repeats(fit, split)))
        shown = shown if len(shown.time) else whole
        _, first, frame, times = np.unique(shown.frames, return_index=True, return_inverse=True, return_counts=True)
        kept = np.argsort(first)[:SHOWN_BINS]
        course = [(np.bincount(frame, values) / times)[kept] for values in (shown.rates, shown.counts)]
        groups = np.array_split(np.argsort(whole.rates), min(QUANTILES, len(whole.rates)))
        grouped = np.array([[values[group].mean() for group in groups] for values in (whole.rates, whole.counts)])
        neuron = fit.neurons[at]
        repeats = int(np.median(times[kept]))
        responses.append(Response(neuron.name, scores[neuron][0], repeats, np.array(course), grouped))
    return responses
