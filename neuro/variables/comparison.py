"""Choosing the variables that each neuron needs, and testing the choice over blocks of time."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from neuro.errors import InputError
from neuro.recordings.conversion import as_labels, as_numbers
from neuro.rsa.resampling import holm
from neuro.variables.bursts import is_in_burst
from neuro.variables.curves import HeldOutCurves, fit_curves
from neuro.variables.design import TIME, VariableDesign, design_of
from neuro.variables.verdicts import Need, NeuronVerdict, Tuning, VariableComparison

ALIKE = 0.95
"""Above this correlation, two variables may be too alike to tell apart."""
CLEAR_LEAD = 0.05
"""Of two such variables, one is named alone only if it leads by this share of its score. Errors of measurement can
give either a smaller lead, however many spikes there are."""
NEEDED_SHARE = 0.03
"""A further variable is needed only if the model loses this share of its score without it. Smaller gains come from
any variable that makes up for errors in measuring the first, and in a long recording they are significant."""
MOST_NEEDS = 3
FEWEST_SPIKES, _FEWEST_BLOCKS = 20, 8


def compare_variables(
    variables: Mapping[str, ArrayLike],
    counts: ArrayLike,
    rate: float,
    trial: ArrayLike | None = None,
    *,
    neurons: ArrayLike | None = None,
    phases: Collection[str] = ("phase",),
    whisking: Mapping[str, ArrayLike] | None = None,
    events: Collection[str] = ("touch_onset",),
    latency_ms: float = 30,
    level: float = 0.05,
    seed: int = 0,
) -> VariableComparison:
    """For each neuron, which variables it needs, by held-out comparison of models with and without each.

    A model multiplies a smooth tuning curve for each of its variables, each at one latency, and a gain for each block
    of time. Five folds of the blocks are held out in turn. There are up to about 100 blocks, and the t-tests are over
    them. In a neuron that bursts, the 4 ms after each spike are not scored.

    A neuron is given no variable unless the one that the training blocks choose predicts the other blocks, with Holm's
    correction for the number of neurons. Variables that correlate above 0.95 are "too alike to tell apart" if the lead
    of one is not significant, or is under 5% of its score. A further variable is needed if the model significantly
    loses at least 3% of its score without it. With ten trials or more, the time in the trial is a rival to them all.

    Parameters
    ----------
    variables
        By name, a ``(bin,)`` array in any unit. A bin in which any of them is NaN is left out.
    counts
        ``(bin, neuron)``, or ``(bin,)`` for one neuron: whole numbers of spikes, and NaN where it was not recorded.
    rate
        Bins per second, in Hz. Bins of about 2 ms are best.
    trial
        ``(bin,)``: a number or name that changes at each trial's edge, and is negative between trials.
    neurons
        Their names. The default is 1, 2, 3...
    phases
        The names of the variables that are angles in radians, on a circle.
    whisking
        Under the name of a phase, ``(bin,)`` flags that are false where the whisker is nearly still.
    events
        The names of the variables that are 1 in the bin of an event, and otherwise 0.
    latency_ms
        The longest by which spikes may follow a variable.
    level
        The chance that any neuron that follows no variable is given one.
    seed
        Of the bins that stand for a long recording when a second variable is tried.

    Returns
    -------
    VariableComparison
        Its ``verdicts`` have each neuron's ``variable``, its ``needs``, every variable's scores and its ``tuning``.

    Examples
    --------
    >>> import neuro
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> moment, angle, error = rng.normal(size=(3, 30_000))  # a minute in bins of 2 ms
    >>> variables = {"moment": moment, "force": moment + 0.05 * error, "angle": angle}
    >>> counts = rng.poisson(0.05 * np.column_stack([np.exp(moment), np.abs(angle), np.ones(30_000)]))
    >>> neuro.compare_variables(variables, counts, rate=500)
    Neuron 1: ... (too alike to tell apart)
    Neuron 2: angle
    Neuron 3: none of the variables
    """
    spikes = as_numbers(counts, "spike counts")
    spikes = spikes[:, None] if spikes.ndim == 1 else spikes
    if spikes.ndim != 2 or not spikes.size:
        raise InputError(f"The spike counts must be (bin, neuron), and have the shape {spikes.shape}.")
    names = [str(number + 1) for number in range(spikes.shape[1])]
    if neurons is not None:
        names = as_labels(neurons, "names of the neurons").tolist()
    if len(names) != spikes.shape[1]:
        raise InputError(f"There are {spikes.shape[1]} neurons, but {len(names)} names.")
    if not hasattr(variables, "keys"):
        raise InputError("The variables need names. Give a dict or a table, such as {'moment': values}.")
    for name, value, least, most in (
        ("rate", rate, 1, 1e5),
        ("latency_ms", latency_ms, 0, 500),
        ("level", level, 0, 0.5),
    ):
        if not isinstance(value, Real) or not least <= value <= most:
            raise InputError(f"{name}={value} must be a number from {least:g} to {most:g}.")
    design = design_of(variables, len(spikes), rate, trial, phases, whisking or {}, events, latency_ms)
    return compare_in(design, names, lambda place: spikes[:, place], level, seed)


def compare_in(
    design: VariableDesign, neurons: Sequence[str], counts_of: Callable[[int], np.ndarray], level: float, seed: int
) -> VariableComparison:
    """`compare_variables` for neurons whose ``(bin,)`` counts are made one at a time."""
    candidates, verdicts = design.candidates, []
    was_observed, exposure = None, np.empty(0)
    for place, name in enumerate(neurons):
        counts = np.ascontiguousarray(counts_of(place))
        counts, in_burst = counts[candidates.bins], is_in_burst(counts, design.rate)[candidates.bins]
        is_observed = ~np.isnan(counts)
        if was_observed is None or not np.array_equal(is_observed, was_observed):
            was_observed, exposure = is_observed, candidates.tally(np.flatnonzero(is_observed), np.ones(len(counts)))
        neuron = _Neuron(design, name, counts, in_burst, exposure, np.random.default_rng(seed))
        verdicts.append(neuron.verdict(level, level / len(neurons) / len(design.names)))
    for place, p_value in enumerate(holm(each.p for each in verdicts).tolist()):
        verdicts[place] = replace(verdicts[place], p=p_value)
        if p_value > level:
            verdicts[place] = replace(verdicts[place], needs=(), follows_time=False, added=verdicts[place].alone)
    blocks, seconds = int(candidates.block[-1]) + 1, len(candidates.bins) / design.rate
    return VariableComparison(verdicts, design.names, design.likeness, design.constant, blocks, seconds)


class _Neuron:
    """The models of one neuron. A model is a tuple of variables, by their places in the design.

    The models leave out the bins that are ``in_burst``. Tuning curves have every spike.
    """

    def __init__(
        self,
        design: VariableDesign,
        name: str,
        counts: np.ndarray,
        in_burst: np.ndarray,
        exposure: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.design, self.name, self.rng = design, name, rng
        is_observed = ~np.isnan(counts)
        places = np.flatnonzero(is_observed & (counts != 0))
        if not ((counts[places] > 0) & (counts[places] < np.inf)).all() or (counts[places] % 1).any():
            raise InputError(f"The counts of neuron {name} must be whole numbers of spikes, or NaN, and not rates.")
        tally = design.candidates.tally
        self.all_spikes, self.all_bins = tally(places, counts[places]), exposure
        places, left_out = places[~in_burst[places]], np.flatnonzero(is_observed & in_burst)
        self.spikes, self.exposure = tally(places, counts[places]), exposure - tally(left_out, np.ones(len(left_out)))
        self.is_scored = is_observed & ~in_burst
        self.total = int(counts[places].sum(dtype=float))
        self.has_fired = self.spikes[:, 0, 0].any(1)
        self._fits: dict[tuple[int, ...], HeldOutCurves] = {}

    def beside(self, model: tuple[int, ...]) -> HeldOutCurves:
        """Every variable, added in turn to a model."""
        if model not in self._fits:
            candidates, exposure = self.design.candidates, self.exposure
            if model:
                rates = self.is_scored.astype(float)
                for place, variable in enumerate(model):
                    rates *= self.beside(model[:place]).rates(candidates, variable)
                exposure = candidates.exposure(rates, self.total, self.rng)
            self._fits[model] = fit_curves(self.spikes, exposure, candidates.roughness)
        return self._fits[model]

    def score(self, model: tuple[int, ...]) -> float:
        """In held-out nats."""
        return sum(float(self.beside(model[:place]).gains[variable].sum()) for place, variable in enumerate(model))

    def p_value(self, gains: np.ndarray) -> float:
        """One-sided, of a t-test that the ``(block,)`` gains are above zero."""
        own = gains[self.has_fired]
        error = own.std(ddof=1) / math.sqrt(len(own))
        return float(stdtr(len(own) - 1, -own.mean() / error)) if error > 0 else 1.0

    def rivals(self, model: tuple[int, ...]) -> list[int]:
        """The variables that could join a model, best first. One that is like a member would only repeat it."""
        is_new = self.design.likeness[list(model)].max(0, initial=0) <= ALIKE
        return [int(each) for each in np.argsort(-self.beside(model).gains.sum(1), kind="stable") if is_new[each]]

    def is_needed(self, variable: int, others: tuple[int, ...], level: float) -> bool:
        gains = self.beside(others).gains[variable]
        return gains.sum() >= NEEDED_SHARE * self.score((*others, variable)) and self.p_value(gains) <= level

    def chosen(self, level: float) -> tuple[int, ...]:
        """Add the best variable while one is needed. After each, an earlier one may give way to a better partner."""
        model: tuple[int, ...] = (self.rivals(())[0],)
        while len(model) < MOST_NEEDS and self.rivals(model) and self.is_needed(self.rivals(model)[0], model, level):
            larger: tuple[int, ...] = (*model, self.rivals(model)[0])
            for earlier in model:
                others = _without(larger, earlier)
                larger = max(larger, (*others, self.rivals(others)[0]), key=self.score)
            if not all(self.is_needed(each, _without(larger, each), level) for each in larger):
                break
            model = larger
        return model

    def need(self, variable: int, others: tuple[int, ...], level: float) -> Need:
        names, gains = self.design.names, self.beside(others).gains
        too_alike, close = [], []
        for rival in self.rivals(others):
            if rival == variable:
                continue
            lead = gains[variable] - gains[rival]
            is_significant = self.p_value(lead) <= level / 2  # either of them might have come first
            if self.design.likeness[variable, rival] > ALIKE and names[rival] != TIME:
                if not is_significant or lead.sum() < CLEAR_LEAD * gains[variable].sum():
                    too_alike.append(names[rival])
            elif not is_significant:
                close.append(names[rival])
        return Need(names[variable], self.in_bits(gains[variable]), tuple(too_alike), tuple(close))

    def in_bits(self, gains: np.ndarray) -> float:
        return float(gains.sum()) / self.total / math.log(2)

    def tuning(self, variable: int) -> Tuning:
        lag = int(np.sort(self.beside(()).lag[:, variable])[len(self.beside(()).lag) // 2])
        spikes, bins = (tally[:, lag, variable].astype(float) for tally in (self.all_spikes, self.all_bins))
        values, rate = self.design.values[variable], self.design.rate
        is_seen = np.isfinite(values) & bins.any(0)
        spikes, bins = spikes[:, is_seen], bins[:, is_seen]
        means = spikes.sum(0) / bins.sum(0)
        errors = np.linalg.norm(spikes - means * bins, axis=0) / bins.sum(0)
        return Tuning(values[is_seen], rate * means, rate * errors, 1000 * self.design.candidates.lags[lag] / rate)

    def verdict(self, level: float, level_of_further: float) -> NeuronVerdict:
        """Its p-value is not yet corrected for the other neurons."""
        if self.total < FEWEST_SPIKES or self.has_fired.sum() < _FEWEST_BLOCKS:
            return NeuronVerdict(self.name, self.total)
        names, p_value = self.design.names, self.p_value(self.beside(()).gains_of_best)
        model = self.chosen(level_of_further) if p_value <= level else ()
        needs = [self.need(each, _without(model, each), level) for each in model if names[each] != TIME]
        return NeuronVerdict(
            self.name,
            self.total,
            p_value,
            sorted(needs, key=lambda need: -need.bits_per_spike),
            len(needs) < len(model),
            {name: self.in_bits(gains) for name, gains in zip(names, self.beside(()).gains, strict=True)},
            {name: self.in_bits(self.beside(_without(model, at)).gains[at]) for at, name in enumerate(names)},
            {name: self.tuning(at) for at, name in enumerate(names)},
        )


def _without(model: tuple[int, ...], variable: int) -> tuple[int, ...]:
    return tuple(each for each in model if each != variable)
