"""How large an experiment must be to pick the true model, and which stimuli it should use."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, logsumexp

from neuro.arrays import masked_to_nan, real_array, refuse_masked
from neuro.errors import InputError
from neuro.rsa.candidates import Layers, comparable_parts
from neuro.rsa.compare import condensed, scores
from neuro.rsa.distances import rdm
from neuro.rsa.layer_choice import FEWEST_STIMULI
from neuro.rsa.moments import Moments, defined_mean
from neuro.rsa.resampling import SAME

MOST_HELD_OUT = 5  # seeds of each model on which a choice of stimuli is judged


@dataclass(frozen=True)
class Candidate:
    """A model that might be true, for a `Planner`.

    Attributes
    ----------
    populations
        For each seed, the responses (stimuli, units) of the layer that stands for the recorded area. Their unit does
        not matter, as they are scaled to the mean count of the `Noise`. None may be NaN or masked.
    layers
        ``{layer: RDMs}``, with one RDM (stimuli, stimuli) for each seed. The experimenter does not know the area's
        layer, and so tries them all.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> seeds = np.random.default_rng(0).gamma(2, size=(3, 20, 100))  # (seeds, stimuli, units)
    >>> model = neuro.Candidate(seeds, {"layer": [neuro.rdm(rates) for rates in seeds]})
    >>> len(model.populations)
    3
    """

    populations: Sequence[np.ndarray]
    layers: Layers

    def __post_init__(self) -> None:
        populations = [real_array(responses, "A population's responses") for responses in self.populations]
        layers = {name: [np.asarray(masked_to_nan(each)) for each in rdms] for name, rdms in self.layers.items()}
        object.__setattr__(self, "populations", populations)
        object.__setattr__(self, "layers", layers)


@dataclass(frozen=True)
class Noise:
    """The noise of a `Planner`'s simulated recordings: Poisson spike counts with a varying gain (Goris et al. 2014).

    Attributes
    ----------
    mean_count
        The spikes of one neuron in one trial, on average over neurons and stimuli.
    gain_sd
        The standard deviation of each neuron's gain from trial to trial, around 1. With 0, the counts are Poisson.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> noise = neuro.Noise(mean_count=8, gain_sd=0.2)
    >>> counts = noise.mean_of_trials(np.ones(10_000), repeats=4, rng=np.random.default_rng(0))
    >>> round(counts.mean())
    8
    """

    mean_count: float = 5.0
    gain_sd: float = 0.3

    def __post_init__(self) -> None:
        if not (self.mean_count > 0 and self.gain_sd >= 0):
            raise InputError(f"The mean spike count must be positive and gain_sd not negative, unlike in {self}.")

    def mean_of_trials(self, tuning: np.ndarray, repeats: int, rng: np.random.Generator) -> np.ndarray:
        """The mean count over repeats, for tuning whose mean is 1. Sums of gamma or Poisson draws are again such."""
        refuse_masked(tuning, "firing rates")
        gain = rng.gamma(repeats / self.gain_sd**2, self.gain_sd**2, tuning.shape) if self.gain_sd else repeats
        return rng.poisson(self.mean_count * tuning * gain) / repeats


class Planner:
    """Simulated experiments in which each candidate takes its turn as the truth.

    An experiment records a random sample of one seed's responsive units. It picks the candidate with the layer whose
    RDM correlates best with the recorded one. A brain is not one of our training runs, so the recorded seed is left out
    of its model's prediction, unless it is the only one.

    Parameters
    ----------
    candidates
        ``{name: Candidate}``, at least two, with the same stimuli in the same order.
    noise
        The `Noise` of the recordings. By default it is ``Noise()``.

    Attributes
    ----------
    names
        The candidates' names, in the order that `chances` uses.
    pool
        The row numbers of the stimuli that every candidate defines.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> rng = np.random.default_rng(0)
    >>> def candidate():
    ...     rates = rng.gamma(2, size=(20, 100))  # (stimuli, units)
    ...     return neuro.Candidate([rates], {"layer": [neuro.rdm(rates)]})
    >>> planner = neuro.Planner({"a": candidate(), "b": candidate()})
    >>> planner.chances(neurons=[100], stimuli=[20], repeats=[8], experiments=10).ravel().tolist()
    [1.0, 1.0]
    """

    def __init__(self, candidates: Mapping[str, Candidate], noise: Noise | None = None) -> None:
        if len(candidates) < 2:
            raise InputError("Planning needs at least two candidate models to tell apart.")
        self.names, self.noise = list(candidates), noise or Noise()
        comparable = comparable_parts({name: candidate.layers for name, candidate in candidates.items()})
        self.pool = np.flatnonzero(comparable.stimuli)
        if len(self.pool) < FEWEST_STIMULI:
            raise InputError(f"Planning needs {FEWEST_STIMULI} stimuli that all models define, not {len(self.pool)}.")
        candidates = {
            name: _without_layers(each, comparable.dropped.get(name, ())) for name, each in candidates.items()
        }
        self._candidates = candidates
        self._tuning = [[_tuning(name, seed[self.pool]) for seed in c.populations] for name, c in candidates.items()]
        layers = [
            (owner, np.array([matrix[np.ix_(self.pool, self.pool)] for matrix in rdms], dtype=np.float32))
            for owner, candidate in enumerate(candidates.values())
            for rdms in candidate.layers.values()
        ]
        self._owner = np.array([owner for owner, _ in layers])
        silent = [name for owner, name in enumerate(self.names) if owner not in self._owner]
        if silent:
            raise InputError(f"Every layer of {silent[0]} is silent or constant on these stimuli.")
        # (seed left out, layer, stimulus, stimulus). Every model loses a seed, so that none has a smoother average.
        seeds = range(max(map(len, self._tuning)))
        self._predictions = np.array([[np.mean(_others(rdms, seed), axis=0) for _, rdms in layers] for seed in seeds])

    def chances(
        self,
        neurons: Sequence[int],
        stimuli: Sequence[int],
        repeats: Sequence[int],
        experiments: int = 200,
        seed: int | Sequence[int] = 0,
        order: Sequence[int] | None = None,
        recorded_seed: int | None = None,
    ) -> np.ndarray:
        """(true model, neurons, stimuli, repeats): the share of that model's ``experiments`` which pick it.

        Each experiment draws its stimuli at random, or takes the first of ``order``, as `best_stimuli` gives it.
        The seeds of the true model are recorded in turn, unless ``recorded_seed`` numbers one of them.
        """
        refuse_masked([neurons, stimuli, repeats, order], "sizes and row numbers")
        if min(*neurons, *repeats, experiments) < 1 or min(stimuli) < FEWEST_STIMULI or max(stimuli) > len(self.pool):
            raise InputError(f"Sizes must be positive, with {FEWEST_STIMULI} to {len(self.pool)} stimuli.")
        rng = np.random.default_rng(seed)
        fixed = None if order is None else np.searchsorted(self.pool, order)
        wins = np.zeros((len(self.names), len(neurons), len(stimuli), len(repeats)))
        for truth, number in itertools.product(range(len(self.names)), range(experiments)):
            shown = (rng.permutation(len(self.pool)) if fixed is None else fixed)[: max(stimuli)]
            left_out = (number if recorded_seed is None else recorded_seed) % len(self._predictions)
            tuning = self._sample(truth, left_out, shown, max(neurons), rng)
            # Smaller experiments are parts of the largest, which makes the curves smooth at no cost in truth.
            recorded = [self.noise.mean_of_trials(tuning, count, rng) for count in repeats]
            rdms = np.array([rdm(means[:, :count], warn=False) for count in neurons for means in recorded])
            predicted = self._predictions[left_out][:, shown[:, None], shown]
            for place, count in enumerate(stimuli):
                first, second = np.triu_indices(count, 1)
                fits = scores(rdms[:, first, second], predicted[:, first, second], "pearson")[0]
                best = self._best_layers(fits)
                # Where nothing is defined, or models tie, the experimenter can only guess.
                top = best >= best.max(axis=1, keepdims=True) - SAME
                wins[truth, :, place] += (top[:, truth] / top.sum(axis=1)).reshape(len(neurons), len(repeats))
        return wins / experiments

    def reliability(
        self, neurons: int, stimuli: int, repeats: int, experiments: int = 20, seed: int | Sequence[int] = 0
    ) -> float:
        """The mean correlation between the RDMs of two recordings of the same neurons."""
        rng, found = np.random.default_rng(seed), []
        for truth, number in itertools.product(range(len(self.names)), range(experiments)):
            tuning = self._sample(truth, number, rng.permutation(len(self.pool))[:stimuli], neurons, rng)
            x, y = (condensed(rdm(self.noise.mean_of_trials(tuning, repeats, rng), warn=False)) for _ in range(2))
            found.append(scores(x[None], y[None], "pearson").item())
        return float(defined_mean(np.array(found)))

    def best_stimuli(
        self, count: int, neurons: int, repeats: int, experiments: int = 60, seed: int | Sequence[int] = 0
    ) -> np.ndarray:
        """Row numbers of the stimuli that separate the candidates best. Any first few are a good set of that size.

        Stimuli are added one at a time to widen the true model's lead in simulated recordings, so that those whose
        differences would drown in noise are passed over. They also fit what is peculiar to these seeds of the
        models, so judge the choice by `chosen_against_random`.
        """
        if not FEWEST_STIMULI <= count <= len(self.pool):
            raise InputError(f"Choose from {FEWEST_STIMULI} to {len(self.pool)} stimuli, not {count}.")
        rng, everything = np.random.default_rng(seed), np.arange(len(self.pool))
        truths, numbers = np.divmod(np.arange(len(self.names) * experiments), experiments)
        left_out = numbers % len(self._predictions)
        tunings = (self._sample(*each, everything, neurons, rng) for each in zip(truths, left_out, strict=True))
        data = np.array([rdm(self.noise.mean_of_trials(t, repeats, rng), warn=False) for t in tunings], np.float32)

        def sums(first: np.ndarray | int, second: np.ndarray) -> Moments:
            """Each pair's terms, (experiments, *pairs, layers)."""
            x = data[:, first, second, None].astype(float)
            y = np.moveaxis(self._predictions[:, :, first, second], 1, -1)[left_out] * np.isfinite(x).astype(float)
            count, x = np.isfinite(x).astype(float), np.nan_to_num(x)
            return Moments(count, x, y, x * x, y * y, x * y)

        def loss(moments: Moments) -> np.ndarray:
            """For each of several sets of stimuli, the log error rate if the true model's lead were Gaussian."""
            best = self._best_layers(moments.pearson())
            own = best[np.arange(len(truths)), :, truths].copy()
            best[np.arange(len(truths)), :, truths] = -2
            lead = np.clip(own - best.max(axis=2), -1, 1).reshape(len(self.names), experiments, -1)
            return logsumexp(log_ndtr(-lead.mean(axis=1) / (lead.std(axis=1) + 1e-6)), axis=0)

        starts = rng.permuted(np.tile(everything, (200, 1)), axis=1)[:, :FEWEST_STIMULI]
        first, second = np.triu_indices(FEWEST_STIMULI, 1)
        trials = Moments(*(terms.sum(axis=2) for terms in sums(starts[:, first], starts[:, second])))
        pick = int(loss(trials).argmin())
        chosen = starts[pick].tolist()
        added = sums(chosen[0], everything)  # what each further stimulus would bring with it
        for stimulus in chosen[1:]:
            added = added.plus(sums(stimulus, everything))
        while len(chosen) < count:
            trials = added.plus(Moments(*(terms[:, pick, None] for terms in trials)))
            pick = int(np.where(np.isin(everything, chosen), np.inf, loss(trials)).argmin())
            chosen.append(pick)
            added = added.plus(sums(pick, everything))
        return self.pool[chosen]

    def chosen_against_random(
        self, neurons: int, stimuli: Sequence[int], repeats: int, experiments: int = 200, seed: int = 0
    ) -> np.ndarray:
        """(chosen|random, recorded seed, true model, stimuli): the `chances` with `best_stimuli` and with random ones.

        Each seed is recorded with stimuli that were chosen without it, unless it is its model's only one. Otherwise the
        choice would seem to separate even two sets of seeds of one model. The seeds share the ``experiments``.
        """
        seeds = min(len(self._predictions), MOST_HELD_OUT)
        design = [neurons], stimuli, [repeats], math.ceil(experiments / seeds)
        found = np.empty((2, seeds, len(self.names), len(stimuli)))
        for recorded in range(seeds):
            others = {name: _without_seed(each, recorded, self.pool) for name, each in self._candidates.items()}
            chooser = Planner(others, self.noise)
            rows = chooser.best_stimuli(max(stimuli), neurons, repeats, max(60 // seeds, 20), (seed, 1, recorded))
            for kind, order in enumerate((self.pool[rows].tolist(), None)):
                found[kind, recorded] = self.chances(*design, (seed, 2, recorded), order, recorded)[:, 0, :, 0]
        return found

    def _sample(self, truth: int, seed: int, stimuli: np.ndarray, neurons: int, rng: np.random.Generator) -> np.ndarray:
        tuning = self._tuning[truth][seed % len(self._tuning[truth])]
        return tuning[np.ix_(stimuli, rng.choice(tuning.shape[1], neurons, replace=neurons > tuning.shape[1]))]

    def _best_layers(self, fits: np.ndarray) -> np.ndarray:
        """From (..., layers) to (..., models), with −2 for a model that has no score."""
        starts = np.searchsorted(self._owner, range(len(self.names)))
        return np.nan_to_num(np.fmax.reduceat(fits, starts, axis=-1), nan=-2)


def _without_layers(candidate: Candidate, dropped: Sequence[str]) -> Candidate:
    return replace(candidate, layers={name: rdms for name, rdms in candidate.layers.items() if name not in dropped})


def _others(seeds: Iterable[np.ndarray], left_out: int) -> list[np.ndarray]:
    """All the seeds but one, unless that is the only one."""
    others = list(seeds)
    if len(others) > 1:
        del others[left_out % len(others)]
    return others


def _without_seed(candidate: Candidate, seed: int, stimuli: np.ndarray) -> Candidate:
    """A candidate's `_others`, on the given stimuli."""
    pairs = np.ix_(stimuli, stimuli)
    layers = {name: [each[pairs] for each in _others(rdms, seed)] for name, rdms in candidate.layers.items()}
    return Candidate([each[stimuli] for each in _others(candidate.populations, seed)], layers)


def _tuning(name: str, responses: np.ndarray) -> np.ndarray:
    """Firing rates with a mean of 1, for the units that an electrode would find. One offset and gain serve them all."""
    if not np.isfinite(responses).all():
        raise InputError(
            f"The population of {name} has responses that are masked, NaN or infinite. Leave those units out."
        )
    rates = responses - min(responses.min(), 0)
    rates = rates[:, rates.any(axis=0)]
    if not rates.size:
        raise InputError(f"The layer of {name} that stands for the recorded area is silent. Choose another.")
    return rates / rates.mean()
