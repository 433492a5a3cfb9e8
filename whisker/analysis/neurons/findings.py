"""What a report claims of models of neurons: that they beat the mean rate or each other, and what they explain."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from neuro.recordings.splits import HELD_OUT
from neuro.rsa.resampling import holm
from whisker.analysis.fits import FittedRun, Neuron, best_of_each_recording
from whisker.analysis.neurons.repeats import explained_share
from whisker.report.content import Section, Table, counted, interval_text, listed, p_text, written
from whisker.runs.bits import SCORES, ScoreName
from whisker.runs.run import GIVEN_PAST_SPIKES
from whisker.runs.uncertainty import (
    BLOCKS,
    FEWEST_NEURONS,
    RunResponses,
    ScoreGain,
    gain_of_each_neuron,
    gain_over_mean_rate,
    gain_over_model,
)

Fits = Mapping[str, Sequence[FittedRun]]


def add_findings(section: Section, models: Fits, split: str, level: float) -> None:
    """About the first model, which the validation data chose. Nothing is tested on those data themselves."""
    sessions = _sessions(models)
    best, fits = next(iter(models.items()))
    score = gain_over_mean_rate(_responses(fits, split), sessions, level)
    if not len(score.by_neuron):
        return
    kinds = listed(dict.fromkeys(_held_out(fit, split) for fit in fits))
    if _are_folds(models):  # validation chose the model, on data that other folds test on
        score = score._replace(p=min(score.p * len(models), 1.0))
    finding = _score_finding(best, _tested_on(split, score), split, level, _score_of(models))
    section.findings.append(f"{finding} The {split} data are {kinds}.")
    if not fits[0].run.uses_past_spikes:
        section.findings += _share_findings(section, best, fits, split, sessions, level)
    _compare(section, models, split, sessions, level)
    if split == "test":
        section.items.append(_interval_table(best, fits, sessions, level, _score_of(models)))


def _are_folds(models: Fits) -> bool:
    return any(fit.seed.folds for fits in models.values() for fit in fits)


def _score_of(models: Fits) -> ScoreName:
    return SCORES[next(iter(models.values()))[0].summary.likelihood]


def _interval_table(
    model: str, fits: Sequence[FittedRun], sessions: Mapping[Any, Hashable], level: float, score: ScoreName
) -> Table:
    gains = gain_of_each_neuron(_responses(fits, "test"), sessions, level)
    rows = [[neuron.recording, neuron.name, *gain[:4]] for neuron, gain in gains.items()]
    columns = {"recording": "", "neuron": ""} | dict.fromkeys((score.key, "low", "high"), ".3f") | {"p": "p"}
    caption = (
        f"{model}, with {1 - level:.0%} intervals from blocks of the test data. p is against {score.baseline}, and is "
        "not corrected for the number of neurons."
    )
    name = "neuron_intervals_given_past_spikes" if fits[0].run.uses_past_spikes else "neuron_intervals"
    return Table(name, "Each neuron's score, with its interval", caption, columns, rows, "folded")


def held_out_notes(fits: Sequence[FittedRun], split: str) -> list[str]:
    """Which kind of split each recording had."""
    by_kind: dict[str, list[str]] = {}
    for recording, fit in {fit.recording: fit for fit in fits}.items():
        by_kind.setdefault(_held_out(fit, split), []).append(recording)
    return [f"The {split} data of {listed(recordings)} are {kind}." for kind, recordings in by_kind.items()]


def _held_out(fit: FittedRun, split: str) -> str:
    kind, recipe = fit.summary.held_out, fit.manifest.recipe
    text = HELD_OUT[kind]
    if "trials" in recipe and kind == "own":
        return "the trials that the column 'split' of your own table holds out"
    if "trials" not in recipe and kind != "own" and split == "test" and recipe.get("split") == "last":
        text += ", from the last fifth of the recording"
    if fit.seed.folds and split == "test":
        text += f", in each of {len(fit.seed.folds)} folds that together cover the data"
    if kind == "unrecorded" and "trials" not in recipe:
        text += ", chosen by an earlier release that did not keep the showings of a still image together"
    return text


def _sessions(models: Fits) -> dict[Neuron, Hashable]:
    """The same for neurons that were recorded together."""
    return {
        neuron: (fit.recording, experiment)
        for fits in models.values()
        for fit in fits
        for neuron, experiment in zip(fit.neurons, fit.summary.experiment, strict=True)
    }


def _responses(fits: Sequence[FittedRun], split: str) -> list[RunResponses]:
    return [
        RunResponses(
            fit.recording,
            dict(zip(fit.neurons, fit.held_out(split), strict=True)),
            fit.summary.likelihood,
            len(fit.seed.folds) or 1,
        )
        for fit in fits
    ]


def _tested_on(split: str, gain: ScoreGain) -> ScoreGain:
    return gain if split == "test" else gain._replace(low=math.nan, high=math.nan, p=math.nan)


def _score_finding(model: str, score: ScoreGain, split: str, level: float, kind: ScoreName) -> str:
    finding = (
        f"{model} scores {written(score.value, '.3f')} {kind.unit} on the {split} split, as the mean over "
        f"{counted(len(score.by_neuron), 'neuron')}"
    )
    if math.isnan(score.p):
        return f"{finding}."
    verdict = "not clearly better than"
    if score.p <= level:
        verdict = "better than" if score.value > 0 else "worse than"
    interval = interval_text([score.low, score.high], level, ".3f")
    return f"{finding} ({interval}). That is {verdict} {kind.baseline} ({p_text(score.p)})."


def _share_findings(
    section: Section, model: str, fits: Sequence[FittedRun], split: str, sessions: Mapping[Any, Hashable], level: float
) -> list[str]:
    chosen = best_of_each_recording(fits)
    responses = {
        neuron: response
        for fit in chosen
        for neuron, response in zip(fit.neurons, fit.held_out(fit.repeats(split)), strict=True)
    }
    share = explained_share(responses, sessions, level, max(len(fit.seed.folds) for fit in chosen) or 1)
    if share is None:
        section.notes.append(
            "No share of explainable variance is claimed. That takes repeats of the stimulus, in which the responses "
            "clearly agree."
        )
        return []
    subject = model if len(chosen) == len(fits) else f"The seed of {model} that validation chose"
    interval = f" ({interval_text([share.low, share.high], level, '.0%')})" if split == "test" else ""
    return [
        f"{subject} explains {written(share.value, '.0%')} of the explainable variance{interval}, as the mean over "
        f"{counted(share.neurons, 'neuron')} with repeats that agree."
    ]


def _compare(section: Section, models: Fits, split: str, sessions: Mapping[Any, Hashable], level: float) -> None:
    best, *others = models
    ours = _responses(models[best], split)
    gains = {other: gain_over_model(ours, _responses(models[other], split), sessions, level) for other in others}
    apart = [other for other, gain in gains.items() if not len(gain.by_neuron)]
    if apart:
        section.notes.append(f"{best} is not compared with {listed(apart)}: they share no scored bins of any neuron.")
    gains = {other: _tested_on(split, gain) for other, gain in gains.items() if other not in apart}
    if not gains:
        return
    rows, kind = [], _score_of(models)
    # With folds, the best model was chosen on data that are also tested on, so every pair counts as tried.
    untried = math.comb(len(gains) + 1, 2) - len(gains) if _are_folds(models) else 0
    corrected = holm([*(gain.p for gain in gains.values()), *[1.0] * untried]).tolist()
    for (other, gain), p_value in zip(gains.items(), corrected, strict=False):
        section.findings.append(_lead_finding(best, other, gain._replace(p=p_value), level, kind))
        better_for = int(np.sum(gain.by_neuron > 0))
        rows.append([best, other, len(gain.by_neuron), better_for, gain.value, gain.low, gain.high, p_value])
    single = [model for model in (best, *gains) if len(models[model]) == len({fit.recording for fit in models[model]})]
    if single:
        section.findings.append(
            f"With one seed of {listed(single)}, that compares fitted networks, not kinds of model."
        )
    columns = {"model": "", "against": "", "neurons": "d", "better_for": "d"}
    columns |= dict.fromkeys(("gain", "low", "high"), "+.3f") | {"p": "p"}
    caption = (
        f"Gains in {kind.title.lower()}, on the bins that both models were scored on. The t-tests are over up to "
        f"{BLOCKS} blocks of the stimulus and of time, over seeds, and over neurons if there are {FEWEST_NEURONS} or "
        "more. A gain must also hold once both models' mean rates are matched to the observed ones. p has Holm's "
        "correction; the intervals do not."
    )
    name, title = "model_gains", "The best model against the others"
    if models[best][0].run.uses_past_spikes:
        name, title = f"{name}_given_past_spikes", f"{title}, {GIVEN_PAST_SPIKES}"
    section.items.append(Table(name, title, caption, columns, rows))


def _lead_finding(best: str, other: str, gain: ScoreGain, level: float, kind: ScoreName) -> str:
    neurons = len(gain.by_neuron)
    difference = f"{written(gain.value, '+.3f')} {kind.unit}"
    tally = f"it scores higher for {np.sum(gain.by_neuron > 0)} of {counted(neurons, 'neuron')}"
    if math.isnan(gain.p):
        return f"{best} differs from {other} by {difference}, and {tally}. That is not tested."
    if gain.p <= level:
        verdict = f"{best} is {'better' if gain.value > 0 else 'worse'} than {other}"
    else:
        verdict = f"These data do not separate {best} from {other}"
    if neurons < FEWEST_NEURONS:
        verdict += " for this neuron" if neurons == 1 else f" for these {neurons} neurons"
    interval = interval_text([gain.low, gain.high], level, "+.3f")
    return f"{verdict}. It differs by {difference} ({interval}, {p_text(gain.p)}), and {tally}."
