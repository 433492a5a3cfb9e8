"""Claims from a cross-validation, and from responses whose noise is slow, as calcium's is.

Each study fits a ridge regression to every fold, on the product's own splits, so that the folds truly share their
training data.

An interval must hold the score that the same fits get on endless new data. Without the wider variance that the product
gives to folds, ``folds/interval_weak`` had 12.5% false positives and ``folds/better`` 8.5%.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

import neuro
from benchmarks.nulls.claim import LEVEL, Claim
from benchmarks.nulls.encoding import BEATS_MEAN, wandering
from neuro.recordings.blocks import TEST, TRAIN
from neuro.recordings.folds import Fold
from neuro.recordings.likelihoods import GAUSSIAN
from neuro.recordings.splits import split_frames
from whisker.runs.spikes import NeuronResponse
from whisker.runs.uncertainty import RunResponses, gain_over_mean_rate, gain_over_model


class Fitted(NamedTuple):
    """The test predictions, and the score that the same fits would get on endless new data."""

    responses: RunResponses
    true_score: float


@dataclass(frozen=True)
class Study:
    """Neurons that follow the sum of some features. Their noise has variance 1, and half of that is shared.

    Attributes
    ----------
    folds
        With 1, the data are split once, in the usual way.
    memory
        The features and the noise lose a factor e of their correlation in this many bins.
    """

    neurons: int = 4
    frames: int = 1000
    features: int = 10
    folds: int = 5
    memory: float = 0.1

    def simulated(self, rng: np.random.Generator, weights: np.ndarray) -> neuro.Experiment:
        """With a weight for each feature."""
        columns = self.features + self.neurons + 1
        values = np.column_stack([wandering(rng, self.frames, self.memory) for _ in range(columns)])
        stimulus, noise = values[:, : self.features], (values[:, self.features : -1] + values[:, -1:]) / np.sqrt(2)
        return neuro.Experiment(stimulus, (stimulus @ weights)[:, None] + noise, likelihood=GAUSSIAN)

    def splits(self, experiment: neuro.Experiment) -> list[np.ndarray]:
        folds = [Fold(number + 1, self.folds) for number in range(self.folds)] if self.folds > 1 else [None]
        return [split_frames([experiment], "blocks", 1, fold=fold).scored(1) for fold in folds]

    def fitted(
        self, experiment: neuro.Experiment, splits: list[np.ndarray], weights: np.ndarray, seen: slice, ridge: float
    ) -> Fitted:
        """A regression on the features that are ``seen``."""
        stimulus, observed = experiment.stimulus[:, seen], experiment.counts
        predicted, errors = np.full(observed.shape, np.nan), []
        for split in splits:
            x, y = stimulus[split == TRAIN], observed[split == TRAIN]
            found = np.zeros((self.features, self.neurons))
            found[seen] = np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), x.T @ y)
            predicted[split == TEST] = stimulus[split == TEST] @ found[seen]
            errors.append(np.square(found - weights[:, None]).sum(0).mean())
        time = np.flatnonzero(~np.isnan(predicted[:, 0]))
        if not weights.any():  # A wrong mean would only cost it, and so hide its false positives.
            predicted += np.mean(observed[time] - predicted[time], axis=0)
        neurons = {
            at: NeuronResponse(time, predicted[time, at], observed[time, at], time) for at in range(self.neurons)
        }
        true_score = 1 - (1 + float(np.mean(errors))) / (1 + weights @ weights)
        return Fitted(RunResponses("recording", neurons, GAUSSIAN, self.folds), true_score)

    @property
    def sessions(self) -> dict[int, str]:
        return dict.fromkeys(range(self.neurons), "session")


def beats_the_mean(study: Study, rng: np.random.Generator, planted: bool) -> bool:
    """A strong penalty makes the hardest false case: predictions that vary more only lose more."""
    weights = np.full(study.features, 0.3 if planted else 0.0)
    experiment = study.simulated(rng, weights)
    ridge = study.frames * (0.1 if planted else 100)
    fit = study.fitted(experiment, study.splits(experiment), weights, slice(None), ridge)
    gain = gain_over_mean_rate([fit.responses], study.sessions, LEVEL)
    return gain.p <= LEVEL and gain.value > 0


def interval_misses(study: Study, rng: np.random.Generator, planted: bool, weight: float) -> bool:
    """The value is the fits' true score or, if planted, 0.3 less."""
    weights = np.full(study.features, weight)
    experiment = study.simulated(rng, weights)
    fit = study.fitted(experiment, study.splits(experiment), weights, slice(None), study.features / weight)
    gain = gain_over_mean_rate([fit.responses], study.sessions, LEVEL)
    return not gain.low <= fit.true_score - 0.3 * planted <= gain.high


def beats_another(study: Study, rng: np.random.Generator, planted: bool) -> bool:
    """Each model sees half of the features. The first half matters more only if planted."""
    half = study.features // 2
    weights = np.repeat([0.3 if planted else 0.05, 0.05], half)
    experiment = study.simulated(rng, weights)
    splits = study.splits(experiment)
    first, second = (study.fitted(experiment, splits, weights, seen, 100) for seen in np.s_[:half, half:])
    return gain_over_model([first.responses], [second.responses], study.sessions, LEVEL).p <= LEVEL


PLAIN, ALONE = Study(), Study(neurons=1)
SLOW, SLOW_ONCE = Study(frames=3000, memory=15), Study(frames=3000, memory=15, folds=1)
INTERVAL = "A score is not a value outside its interval"

CLAIMS = [
    Claim("folds/mean", BEATS_MEAN, "Five folds; four neurons that only share noise", partial(beats_the_mean, PLAIN)),
    Claim("folds/mean_one_neuron", BEATS_MEAN, "The same, for one neuron", partial(beats_the_mean, ALONE)),
    Claim("folds/mean_slow", BEATS_MEAN, "Five folds; slow noise and a slow stimulus", partial(beats_the_mean, SLOW)),
    Claim("folds/mean_slow_once", BEATS_MEAN, "The same, with one split", partial(beats_the_mean, SLOW_ONCE)),
    Claim("folds/interval_weak", INTERVAL, "Five folds; one weak neuron", partial(interval_misses, ALONE, weight=0.04)),
    Claim("folds/interval", INTERVAL, "Five folds; four strong neurons", partial(interval_misses, PLAIN, weight=0.3)),
    Claim(
        "folds/interval_slow",
        INTERVAL,
        "Five folds; slow noise and a slow stimulus",
        partial(interval_misses, SLOW, weight=0.2),
    ),
    Claim(
        "folds/interval_slow_once",
        INTERVAL,
        "The same, with one split",
        partial(interval_misses, SLOW_ONCE, weight=0.2),
    ),
    Claim(
        "folds/better",
        "One model predicts neurons better than another",
        "Five folds; two weak models that are equally good",
        partial(beats_another, PLAIN),
    ),
]
