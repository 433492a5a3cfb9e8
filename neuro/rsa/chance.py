"""Whether a model could owe its score to noise that is larger for some stimuli than for others.

Relabelling the stimuli takes them to be alike in noise. Where a few have far fewer trials than the rest, their
distances vary more, and a model that sets just those apart scores high or low more often than relabelling allows for.

So with unequal numbers of trials, a model must also beat 30 shuffles of the trials, to which a t distribution is
fitted. Given only RDMs or means, of five animals or more, it must also pass a t-test over the animals.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from neuro.rsa.compare import condensed, rows_with_same_gaps, scores
from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.layer_choice import ModelLayers, Recording, rdm_of
from neuro.rsa.moments import defined_mean
from neuro.rsa.resampling import SAME
from neuro.rsa.responses import Responses
from neuro.rsa.uncertainty import variance_of_mean

SHUFFLES = 30
FEWEST_ANIMALS = 5  # for a t-test over animals that can find anything


def p_of_uneven_noise(
    entries: ModelLayers,
    recordings: Sequence[Recording],
    by_animal: np.ndarray,
    stimuli: Sequence[str],
    method: str,
    metric: str,
    rng: np.random.Generator,
) -> np.ndarray:
    """(models,): the p-value of each model's scores ``by_animal`` (models, animals), if the neurons were untuned.

    Unequal numbers of trials call for shuffling the trials. Where the numbers are unknown, as for RDMs, enough animals
    show the noise by their disagreement. Otherwise there is nothing to test, and the result is 0.
    """
    repeats = [each.repeats for each in recordings if isinstance(each, Responses) and each.repeats.max() > 1]
    if any(counts[counts > 0].min() < counts.max() for counts in repeats):
        versions = [recordings, *([_shuffled(each, rng) for each in recordings] for _ in range(SHUFFLES))]
        data = ([condensed(rdm_of(each, metric).on(stimuli)) for each in version] for version in versions)
        table = np.concatenate([scores(entries.vectors, np.array(rdms), method) for rdms in data])
        return np.array([_against_shuffles(defined_mean(entries.by_layer(table, name))) for name in entries.layers])
    if not repeats and len(recordings) >= FEWEST_ANIMALS:
        return np.array([_over_animals(each) for each in by_animal])
    return np.zeros(len(by_animal))


def _shuffled(recording: Recording, rng: np.random.Generator) -> Recording:
    """The responses dealt out afresh among the trials in which each unit was recorded."""
    if isinstance(recording, LabelledRDM):
        return LabelledRDM(recording.matrix, tuple(rng.permutation(recording.labels)))
    values = recording.values.copy()
    missing = np.isnan(values)
    for units in rows_with_same_gaps(missing.T):
        trials = np.flatnonzero(~missing[:, units[0]])
        values[np.ix_(trials, units)] = values[np.ix_(rng.permutation(trials), units)]
    return Responses(values, recording.labels)


def _against_shuffles(by_layer: np.ndarray) -> float:
    """From scores (the data and then each shuffle, layers), the p-value of the layer that stands out most.

    It is read from a t distribution that is fitted to the shuffles, so that few of them are needed.
    """
    z = np.arctanh(np.clip(by_layer, SAME - 1, 1 - SAME))
    z -= defined_mean(z, axis=0)
    z /= np.sqrt(defined_mean(z**2, axis=0)) + SAME
    best = np.fmax.reduce(z, axis=1)
    observed, shuffles = best[0], best[1:][np.isfinite(best[1:])]
    if len(shuffles) < 2:
        return 0.0
    spread = shuffles.std(ddof=1) * np.sqrt(1 + 1 / len(shuffles)) + SAME
    return float(stdtr(len(shuffles) - 1, (shuffles.mean() - observed) / spread))


def _over_animals(by_animal: np.ndarray) -> float:
    """The one-sided p-value of a t-test, or 0 if too few animals have a score."""
    if np.isfinite(by_animal).sum() < FEWEST_ANIMALS:
        return 0.0
    ((variance, freedom),) = variance_of_mean(by_animal)
    return float(stdtr(freedom, -defined_mean(by_animal) / (variance**0.5 + SAME)))
