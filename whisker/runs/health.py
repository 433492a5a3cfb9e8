"""Whether a fit went wrong, and what to do about it. Only training and validation data decide, and no torch is needed.

`diagnose` gives each rule.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from whisker.errors import InputError
from whisker.runs.bits import SCORES, has_score, score_by_bin
from whisker.runs.collapse import collapse_of, is_contrastive
from whisker.runs.guessing import LUCK, Guesses
from whisker.runs.run import DATASET, Arrays, Run
from whisker.runs.spikes import NeuronResponse, shards_of, traces_of
from whisker.runs.window import PARTS, WindowProbe, probe_window
from whisker.shards.manifest import MANIFEST
from whisker.shards.segments import RecordingManifest

DIVERGED, SHORT_WINDOW, OVERFITTED, NOT_LEARNED = "diverged", "window too short", "overfitted", "did not learn"
COLLAPSED = "collapsed"

CLEAR = 2.0
"""A difference is clear if it is this many standard errors."""
_LIKELIHOODS = {score.key: likelihood for likelihood, score in SCORES.items()}
_OF_SPIKES = {"group", "start", "counts", "rates", "frames"}
"""The stored predictions from which each neuron's responses are put together."""


@dataclass(frozen=True)
class Problem:
    """What is wrong with a fit.

    Attributes
    ----------
    kind
        ``diverged``, ``collapsed``, ``window too short``, ``overfitted`` or ``did not learn``.
    evidence, remedy
        What shows it, and what to try instead, as full sentences.
    """

    kind: str
    evidence: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.evidence} {self.remedy}"


@dataclass(frozen=True)
class _Scale:
    """How one kind of score is judged.

    Attributes
    ----------
    unit, form
        What follows a score in a sentence, and how it is written.
    baseline
        What a network that has learned nothing is compared with, in words.
    least_gain
        A smaller gain over the baseline counts as none.
    large_gain
        A gain, or a gap between training and validation, that matters.
    kept_share
        A fit is overfitted if less than this share of its training gain carries over to validation.
    """

    unit: str
    form: str
    baseline: str
    least_gain: float
    large_gain: float
    kept_share: float

    def text(self, score: float) -> str:
        return f"{score:{self.form}}{self.unit}".replace("-", "−")


_SCALES = {
    "bits_per_spike": _Scale(" bits per spike", ".3f", "the mean rate", 0.001, 0.05, 1 / 3),
    "deviance_explained": _Scale(" of the deviance", ".1%", "the mean response", 0.0005, 0.05, 1 / 3),
    "variance_explained": _Scale(" of the variance", ".1%", "the mean response", 0.0005, 0.05, 1 / 3),
    "top1": _Scale(" correct", ".1%", "chance", 0.0, 0.2, 1 / 5),
    "r2": _Scale(" of the variance", ".1%", "the mean", 0.01, 0.2, 1 / 5),
}


def diagnose(run: Run) -> Problem | None:
    """The first thing that is wrong with a finished run, or None if nothing is.

    A gain is how far a score lies above that of ignoring the input: the mean rate, or the commonest class. The rules
    are tried in this order.

    Diverged
        The training loss went far above that of ignoring the input (by 1 bit per spike, or fivefold for classes) and
        the run did not recover. Or it ended having lost three quarters of its best gain, in training and validation.
    Collapsed
        A classifier names one class for every example, or a regression's predictions vary under 0.1% as much as its
        targets. With ``loss=simclr``, the effective rank of the features is under 1.1, or that of the embeddings under
        1.5. These limits are low because sound runs on two classes have low ranks too.
    Window too short
        A linear filter gains clearly from frames before ``model.lags``, by over a quarter of what it or the fit
        explains within them. Being linear, it misses a complex cell whose window is only somewhat short.
    Overfitted
        Under a third of the training gain carries over to validation, or a fifth for classes. The gap must also exceed
        two standard errors, and 0.05 bits per spike or 20 points of accuracy.
    Did not learn
        For spikes, the validation gain is within two standard errors of nothing, or under 0.001 bits per spike.
        Predictions are first scaled to the observed mean rate, so that drift does not count against them. A model that
        cannot describe the neurons gets this warning too. A classifier is compared with its own guesses after the
        labels of whole objects are shuffled, at a level of 0.05 that is shared among splits and epochs. It also passes
        if it is halfway from chance to perfect, or if even a perfect score would not be significant. So on very few
        examples, no warning is no evidence of learning.

    A trunk that is left untrained on purpose is checked for divergence only.

    Parameters
    ----------
    run
        A run of any kind. If its loss has a score of its own, only the loss can be judged. The window of a model of
        spikes is checked only while the run's shards are where they were.

    Returns
    -------
    Problem or None
        ``str(problem)`` gives the evidence and the remedy.
    """
    fit = _Fit(run)
    if _is_control(run):
        return _diverged(fit)
    return _diverged(fit) or _collapsed(fit) or _short_window(fit) or _overfitted(fit) or _not_learned(fit)


def diagnose_folds(folds: Sequence[Run]) -> Problem | None:
    """What is wrong with a cross-validation: that any fold diverged, or that most have some other problem.

    With weak responses, one fold in several may fail by chance to show that it has learned.
    """
    problems = {number: diagnose(run) for number, run in enumerate(folds, 1)}
    found = [(number, problem) for number, problem in problems.items() if problem is not None]
    diverged = [(number, problem) for number, problem in found if problem.kind == DIVERGED]
    if not diverged and 2 * len(found) <= len(folds):
        return None
    number, problem = (diverged or found)[0]
    where = f"{len(found)} of its {len(folds)} folds went wrong, such as fold {number}."
    return replace(problem, evidence=f"{where} {problem.evidence}")


def window_is_unchecked(run: Run) -> bool:
    """Whether the run looks back over a window, which `diagnose` cannot check because its shards are gone."""
    return _has_window(run) and shards_of(run) is None


def deciding_splits(run: Run) -> tuple[str, ...]:
    """The held-out splits that `diagnose` reads: val, and the one that chose the run's epoch."""
    chooser = run.record.choosing_split
    return ("val", chooser) if "val" in run.splits and chooser != "val" else (chooser,)


def epochs_compared(run: Run, split: str) -> int:
    """How many epochs the run's network was chosen from by its score on this split."""
    chosen_by = run.record.chosen_by
    if not chosen_by.startswith(f"{split}/"):
        return 1
    return max(int(np.isfinite(run.curves.get(chosen_by, [])).sum()), 1)


def _model(run: Run) -> dict[str, Any]:
    return run.config.get("model") or {}


def _is_control(run: Run) -> bool:
    """Whether the trunk was left at its random initial weights on purpose."""
    readout = run.config.get("readout") or {}
    return bool(_model(run).get("frozen") or (readout.get("frozen") and readout.get("run") is None))


class _Fit:
    """What a run has stored about its training and validation data."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.score = run.record.score_name
        self.split = deciding_splits(run)[0]
        self.scale = _SCALES.get(self.score) if math.isfinite(self.final(self.split)) else None
        if self.score == "top1" and self.split not in self.guesses:
            self.scale = None
        kept = np.flatnonzero(run.curves["epoch"] == run.metrics.get("chosen_epoch"))
        self.kept = int(kept[0]) if len(kept) else -1

    def curve(self, split: str, name: str | None = None) -> np.ndarray:
        """The score, or another column, in each epoch; NaN where there is none."""
        curves = self.run.curves
        return curves.get(f"{split}/{name or self.score}", np.full(len(curves["epoch"]), np.nan))

    def final(self, split: str) -> float:
        """The score of the network that was kept."""
        score = self.run.metrics.get(f"{split}/{self.score}")
        return math.nan if score is None else score

    @cached_property
    def predictions(self) -> Arrays:
        return self.run.predictions(self.split)

    @cached_property
    def guesses(self) -> dict[str, Guesses]:
        """A classifier's, on each of the `deciding_splits` for which it stored them."""
        found = {}
        for split in deciding_splits(self.run):
            guesses = Guesses.of(self.predictions if split == self.split else self.run.predictions(split), split)
            if guesses is not None:
                found[split] = guesses
        return found

    @cached_property
    def traces(self) -> list[NeuronResponse]:
        """Each neuron's responses, or none if the run's data or its loss are of the user's own kind."""
        if not describes_recording(self.run) or not set(self.predictions) >= _OF_SPIKES:
            return []
        return list(traces_of(self.run, self.split).values())

    @cached_property
    def baseline(self) -> float:
        """The score of ignoring the input. For classes, that is to name the commonest every time."""
        return self.guesses[self.split].commonest_share if self.score == "top1" else 0.0

    @cached_property
    def gain(self) -> tuple[float, float]:
        """The validation score's gain over the baseline, and its standard error, or 0 where that is not known."""
        likelihood = _LIKELIHOODS.get(self.score)
        if likelihood is not None and any(has_score(trace, likelihood) for trace in self.traces):
            return _gain_of_neurons(self.traces, likelihood)
        error = self.guesses[self.split].error if self.score == "top1" else 0.0
        return self.final(self.split) - self.baseline, error

    def level(self, split: str) -> float:
        """That of a classifier's test. Each split, and each epoch tried on it, is another chance to pass by luck."""
        return LUCK / len(self.guesses) / epochs_compared(self.run, split)

    @cached_property
    def has_learned(self) -> bool:
        """Whether it clearly beats the baseline on val or, if it is a classifier, on the split that chose its epoch."""
        if self.scale is None:
            return False
        if self.score == "top1":
            return any(each.beats_chance(self.level(split)) for split, each in self.guesses.items())
        gain, error = self.gain
        return gain > max(CLEAR * error, self.scale.least_gain)

    @cached_property
    def has_failed(self) -> bool:
        """Whether it has not clearly learned, although its data could have shown that it had."""
        if self.scale is None or self.has_learned:
            return False
        if self.score != "top1":
            return True
        if any(each.is_halfway for each in self.guesses.values()):
            return False
        return any(each.could_beat_chance(self.level(split)) for split, each in self.guesses.items())

    @cached_property
    def collapse(self) -> str | None:
        if self.run.record.kind == "spikes":  # there, a constant rate is the baseline, and may be the best fit
            return None
        last_epoch = {name: values[-1] for name, values in self.run.curves.items()}
        held_out = {split: self.run.predictions(split) for split in deciding_splits(self.run)}
        return collapse_of(self.run.metrics, last_epoch, held_out)

    @property
    def steps_taken(self) -> str:
        steps = self.run.metrics["steps"]
        return "It took one step." if steps == 1 else f"It took {steps:,} steps."

    @property
    def lower_rate(self) -> str:
        rate = (self.run.config.get("optimizer") or {}).get("lr")
        return "a lower optimizer.lr" if rate is None else f"a lower rate, such as optimizer.lr={float(rate) / 10:g}"


def _gain_of_neurons(traces: list[NeuronResponse], likelihood: str) -> tuple[float, float]:
    """The score and its standard error, once each neuron's predictions are scaled to its observed mean rate."""
    by_bin = [score_by_bin(each, likelihood, rescaled=True)[0] for each in traces if has_score(each, likelihood)]
    parts = np.mean([[part.sum() for part in np.array_split(bits, PARTS)] for bits in by_bin], axis=0)
    return float(parts.sum()), float(parts.std(ddof=1) * math.sqrt(PARTS))


def _diverged(fit: _Fit) -> Problem | None:
    evidence = _blew_up(fit) or _forgot(fit)
    if evidence is None:
        return None
    if fit.collapse:
        evidence += f" {fit.collapse}"
    return Problem(DIVERGED, evidence, f"Train it again with {fit.lower_rate}.")


def _collapsed(fit: _Fit) -> Problem | None:
    if fit.collapse is None:
        return None
    remedy = f"{fit.steps_taken} If that is few, raise trainer.max_epochs. Otherwise try {fit.lower_rate}"
    if is_contrastive(fit.run.metrics):
        remedy += ", a larger batch_size, or views that differ less, as with a lower loss.trim"
    return Problem(COLLAPSED, fit.collapse, f"{remedy}.")


def _blew_up(fit: _Fit) -> str | None:
    """The training loss went far above that of ignoring the input, and the run did not recover."""
    train, val = fit.curve("train", "loss"), fit.curve(fit.split, "loss")
    if fit.score in _LIKELIHOODS:
        is_far = fit.curve("train") < -1
        ends_badly = fit.curve(fit.split)[-1] < 0
    elif fit.score == "top1" and fit.scale is not None and not is_contrastive(fit.run.metrics):
        guessing = math.log(max(fit.predictions["logits"].shape[1], 2))
        is_far = train > 5 * guessing
        ends_badly = val[-1] > 2 * guessing
    else:
        is_far = train > train[0] + 2 * abs(train[0])
        ends_badly = val[-1] > train[0] + abs(train[0])
    if not ((is_far[-1] and ends_badly) or (is_far.any() and fit.has_failed)) or np.isnan(train).all():
        return None
    worst = int(np.nanargmax(train))
    return f"It diverged: its training loss reached {train[worst]:.3g} in epoch {worst + 1}, and it did not recover."


def _forgot(fit: _Fit) -> str | None:
    """It had learned, and then lost nearly all of that on the training data too, as when every rectifier dies."""
    if fit.scale is None:
        return None
    train, val = fit.curve("train"), fit.curve(fit.split)
    if np.isnan(train).all() or np.isnan(val).all():
        return None
    if not fit.has_learned or np.nanmax(train) - fit.baseline < fit.scale.large_gain:
        return None
    if any(curve[-1] - fit.baseline > (np.nanmax(curve) - fit.baseline) / 4 for curve in (train, val)):
        return None
    return (
        f"It diverged: its training score fell from {fit.scale.text(np.nanmax(train))} in epoch "
        f"{np.nanargmax(train) + 1} to {fit.scale.text(train[-1])} at the end."
    )


def _overfitted(fit: _Fit) -> Problem | None:
    if fit.scale is None:
        return None
    train = fit.curve("train")[fit.kept]
    trained_gain, (gain, error) = train - fit.baseline, fit.gain
    is_wide = trained_gain - gain > max(fit.scale.large_gain, CLEAR * error)
    if not (is_wide and gain < fit.scale.kept_share * trained_gain):
        return None
    evidence = (
        f"It overfitted: in the epoch that was kept, it scored {fit.scale.text(train)} on the training data but "
        f"{fit.scale.text(fit.final(fit.split))} on the validation data."
    )
    return Problem(OVERFITTED, evidence, _against_overfitting(fit.run))


def _against_overfitting(run: Run) -> str:
    if run.record.kind != "spikes":
        return "Simulate more examples, raise optimizer.weight_decay, or choose a smaller network."
    if "readout" in run.config and not _has_window(run):
        return "Record more trials, raise readout.strengths, or fit the readout alone with readout.frozen=true."
    strengths = _model(run).get("strengths")
    if not strengths:
        return "Give it more data, fewer weights, or a higher optimizer.weight_decay."
    strongest = max(strengths) or 1  # multiples of 0 would be no advice
    stronger = ",".join(f"{strongest * factor:g}" for factor in (1, 3, 10))
    return (
        f"Try stronger penalties, such as model.strengths=[{stronger}], or a smaller model. It also helps to crop the "
        "stimulus to the receptive fields, and to give no more model.lags than the response needs."
    )


def _not_learned(fit: _Fit) -> Problem | None:
    remedy = f"{fit.steps_taken} Train for longer, with a higher trainer.max_epochs, or try {fit.lower_rate}."
    if fit.run.record.model == "glm":  # it is solved, and not trained in steps
        remedy = "A GLM is solved to convergence, so training for longer would not help."
    elif fit.run.record.model == "afferent":
        remedy = "An afferent is solved, so training for longer would not help. Try model.starts=12, or model=glm."
    if fit.scale is None:
        losses = [fit.curve(split, "loss") for split in ("train", fit.split)]
        is_flat = len(losses[0]) > 2 and all(map(_is_flat, losses))
        return Problem(NOT_LEARNED, "It did not learn: its loss never changed.", remedy) if is_flat else None
    if not fit.has_failed:
        return None
    evidence = f"It never clearly left {fit.scale.baseline}: it scored {fit.scale.text(fit.final(fit.split))} on the"
    if fit.score == "top1":
        examples = len(fit.predictions["label"])
        evidence += (
            f" {examples:,} validation examples, and always naming the commonest class gives {fit.baseline:.1%}."
        )
    else:
        evidence += " validation data."
    if _has_window(fit.run):
        remedy += (
            f" Check too that the response falls within its window, of {_window_text(fit.run)}, and that the "
            "responses and the stimulus share a clock. If other models do learn, this one may not suit the neurons."
        )
    return Problem(NOT_LEARNED, evidence, remedy)


def _is_flat(curve: np.ndarray) -> bool:
    known = curve[np.isfinite(curve)]
    return len(known) > 0 and bool(np.ptp(known) <= 1e-3 * abs(known[-1]))


def describes_recording(run: Run) -> bool:
    """Whether the run was fitted to spikes and kept their manifest, which a `Data` of the user's own need not write."""
    return run.record.kind == "spikes" and (run.path / DATASET / MANIFEST).is_file()


def _has_window(run: Run) -> bool:
    if not describes_recording(run) or _model(run).get("lags") is None:
        return False
    return not RecordingManifest.read(run.path / DATASET).summary.repeats  # flashed images have no time


def _window_text(run: Run, lags: int | None = None) -> str:
    summary = RecordingManifest.read(run.path / DATASET).summary
    lags = lags or _model(run)["lags"]
    return f"model.lags={lags}" + (f" ({1000 * lags / summary.frame_rate:.0f} ms)" if summary.frame_rate else "")


_PROBES: dict[str, WindowProbe | None] = {}
"""By the fingerprint of the shards, which all the runs of a comparison often share."""


def _probe(run: Run) -> WindowProbe | None:
    manifest = shards_of(run) if _has_window(run) else None
    if manifest is None:
        return None
    if manifest.fingerprint not in _PROBES:
        try:
            _PROBES[manifest.fingerprint] = probe_window(manifest)
        except InputError:  # a shard is missing or damaged, which is no fault of the fit
            return None
    return _PROBES[manifest.fingerprint]


def _short_window(fit: _Fit) -> Problem | None:
    """A linear filter gains, from earlier frames, over a quarter of what it or the fit explains within the window."""
    probe = _probe(fit.run) if fit.traces else None
    if probe is None:
        return None
    lags, explained = fit.run.config["model"]["lags"], probe.explained.mean(axis=0)
    gains = probe.explained[:, -1] - np.maximum(probe.explained[:, lags - 1], 0)
    within = max(explained[lags - 1], np.mean([_variance_explained(fit.traces[at]) for at in probe.neurons]))
    if gains.mean() <= max(within / 4, 3 * gains.std(ddof=1) / math.sqrt(len(gains))):
        return None
    # The tail of a filter explains little, so the advice leaves room beyond the point where nearly all is explained.
    needed = math.ceil(1.25 * (1 + np.argmax(explained >= 0.98 * explained.max())))
    evidence = (
        f"Its window is too short: the responses follow the stimulus from further back than {_window_text(fit.run)}. "
        f"On the validation data, a linear filter explains {max(explained[lags - 1], 0):.1%} of their variance from "
        f"within the window, and {explained[-1]:.1%} if it looks further back."
    )
    remedy = f"Fit it again with {_window_text(fit.run, max(needed, lags + 1))}."
    return Problem(SHORT_WINDOW, evidence, remedy)


def _variance_explained(trace: NeuronResponse) -> float:
    return float(1 - np.var(trace.counts - trace.rates) / np.var(trace.counts))
