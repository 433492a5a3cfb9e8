"""What changes a neuron's gain besides the stimulus: its own past spikes, those of its neighbours, and covariates.

The rate that the stimulus sets is multiplied by the exponential of a sum of linear filters, as in the model of Pillow
et al. (2008). So the filters have the same unit, the logarithm of a gain, whatever the model of the stimulus.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from neuro.arrays import masked_to_nan
from neuro.encoding.bases import through_basis, widening_tents
from neuro.encoding.population import ALL, Population, TrainingBatch
from neuro.errors import InputError, some
from neuro.recordings.bins import bins_back, checked_reach
from neuro.recordings.stretches import runs
from sim.checks import whole_number

TERMS = ("history", "coupling", "covariates", "gain_weights", "gain_penalties")
"""The options of a model that are those of its `Gain`."""
WEIGHTS = {"history": 10, "coupling": 4, "covariates": 4}
"""How many weights each kind of filter has, unless it has fewer lags."""
RIDGES = {"history": 0.05, "coupling": 10.0, "covariates": 1.0}
"""The penalty on each kind, in nats for a weight of 1."""


class GainInputs(NamedTuple):
    """The inputs through each basis function, ``(batch, time, column, function)``, or None for a term that is off.

    Time is in bins for the spikes, and in frames for the covariates.
    """

    history: Tensor | None
    coupling: Tensor | None
    covariates: Tensor | None


class Gain(nn.Module):
    """The logarithm of each neuron's gain.

    The filters act on each input less its mean in the training data. So an input that is not known, because it is NaN
    or is not given, counts as an average one. A bin that was not recorded is thus not taken for a silent one.

    Parameters
    ----------
    candidates
        How many fits each neuron has.
    lags
        The frames that ``covariates=True`` stands for.
    pace
        The stored numbers are multiplied by this, which makes them learn that much faster than the other weights.
    history, coupling
        How many past bins the filters on a neuron's own spikes, and on the others', cover. True is 20 frames.
    covariates
        How many frames the filters on the covariates cover, the bin's own included.
    gain_weights, gain_penalties
        Changes to `WEIGHTS` and `RIDGES`.

    Attributes
    ----------
    past_bins
        How far back it looks at spikes.
    coupled
        The neurons of each experiment that has several.
    busiest
        ``(neuron,)``: the most spikes in any ``past_bins`` of the training data.
    """

    mean: Tensor
    busiest: Tensor
    covariate_means: Tensor
    covariate_spreads: Tensor
    history_basis: Tensor
    coupling_basis: Tensor
    covariates_basis: Tensor

    def __init__(
        self,
        population: Population,
        candidates: int,
        lags: int,
        pace: float,
        history: bool | int = False,
        coupling: bool | int = False,
        covariates: bool | int = False,
        gain_weights: Mapping[str, int] | None = None,
        gain_penalties: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__()
        self.population, self.pace = population, pace
        fine, neurons = population.bins_per_frame, len(population.neurons)
        covariates = checked_reach("covariates", covariates)
        if not population.covariates:
            covariates = False
        lengths = {
            "history": bins_back(checked_reach("history", history), fine),
            "coupling": bins_back(checked_reach("coupling", coupling), fine),
            "covariates": lags if covariates is True else int(covariates),
        }
        self.past_bins = max(lengths["history"], lengths["coupling"])
        self.ridges = _checked_ridges(gain_penalties)
        for kind, count in _by_kind("gain_weights", gain_weights, WEIGHTS).items():
            basis = widening_tents(lengths[kind], whole_number(f"model.gain_weights.{kind}", count))
            self.register_buffer(f"{kind}_basis", basis, persistent=False)
        self._has_one_basis = torch.equal(self.history_basis, self.coupling_basis)
        mean = torch.tensor(population.spikes).float() / torch.tensor(population.bins) / fine
        self.register_buffer("mean", mean, persistent=False)

        self.history = self.covariates = None
        self.coupled = _recorded_together(population) if lengths["coupling"] else []
        sizes = [each.stop - each.start for each in self.coupled]
        self.coupling = nn.ParameterList(torch.zeros(candidates, n, n, len(self.coupling_basis)) for n in sizes)
        if lengths["history"]:
            self.history = nn.Parameter(torch.zeros(candidates, neurons, len(self.history_basis)))
        if self.past_bins:
            # Until the data have been seen, this is far above what a steady neuron would fire.
            self.register_buffer("busiest", 10 + 10 * self.past_bins * mean)
        if lengths["covariates"]:
            columns = sum(map(math.prod, population.covariates.values()))
            self.covariates = nn.Parameter(torch.zeros(candidates, neurons, columns, len(self.covariates_basis)))
            self.register_buffer("covariate_means", torch.zeros(columns))
            self.register_buffer("covariate_spreads", torch.ones(columns))

    def is_used(self) -> bool:
        return self.past_bins > 0 or self.covariates is not None

    def measure(self, batches: Iterable[TrainingBatch]) -> None:
        """Find each covariate's mean and spread, and each neuron's busiest stretch, in the training data."""
        if not self.is_used():
            return
        busiest, covariates = torch.zeros(len(self.mean)), []
        for batch in batches:
            if self.past_bins and batch.spikes is not None:
                totals = batch.spikes.nan_to_num().cumsum(1)
                in_window = totals[:, self.past_bins :] - totals[:, : -self.past_bins]
                busiest[batch.neurons] = torch.maximum(busiest[batch.neurons], in_window.amax((0, 1)))
            if self.covariates is not None and batch.covariates is not None:
                covariates.append(self._side_by_side(batch.covariates)[:, batch.warm_up :][batch.valid.any(2)])
        if self.past_bins:
            self.busiest.copy_(busiest)
        if covariates:
            spreads, means = torch.std_mean(torch.cat(covariates).double(), 0, correction=0)
            self.covariate_means.copy_(means)
            # One that never varied in training cannot have an effect, whatever it does later.
            self.covariate_spreads.copy_(torch.where(spreads > 0, spreads, math.inf))

    def start_history(self, batches: Iterable[TrainingBatch]) -> None:
        """Begin each history filter as the logarithm of the neuron's autocorrelogram, where that is below chance.

        The gradient of a refractory period vanishes as it deepens, so small steps from zero would never get there.
        """
        if self.history is None:
            return
        observed, expected = torch.ones(2, *self.history.shape[1:])
        for batch in batches:
            if batch.spikes is not None and batch.counts is not None:
                earlier = through_basis(batch.spikes[:, :-1].nan_to_num(), self.history_basis, batch.counts.shape[1])
                chance = ~batch.counts.isnan() * self.mean[batch.neurons]
                observed[batch.neurons] += (earlier * batch.counts.nan_to_num()[..., None]).sum((0, 1))
                expected[batch.neurons] += (earlier * chance[..., None]).sum((0, 1))
        self.history.data.copy_((observed / expected).log().clamp(max=0) / self.history_units())

    def mean_history_gain(self) -> Tensor:
        """``(candidate, neuron)``: what the history filter multiplies the rate by on average, for Poisson spikes."""
        filters = self.history_weights() @ self.history_basis
        return (self.mean * (filters.expm1() - filters).sum(2)).exp()

    def history_weights(self) -> Tensor:
        """``(candidate, neuron, function)``."""
        assert self.history is not None
        return self.history * self.history_units()

    def coupling_weights(self, place: int) -> Tensor:
        """``(candidate, target, source, function)`` of one of the `coupled` experiments, with a zero diagonal."""
        units = self.coupling_units(place)
        is_other = 1 - torch.eye(len(units), device=units.device)
        return self.coupling[place] * (is_other[..., None] * units)

    def covariate_weights(self) -> Tensor:
        """``(candidate, neuron, column, function)``, for covariates in standard deviations."""
        assert self.covariates is not None
        return self.covariates * self.covariate_units()

    def history_units(self) -> Tensor:
        """``(neuron, function)``. The weights are stored in units in which a step of each moves the gain alike."""
        return self._steps(self.history_basis)

    def coupling_units(self, place: int) -> Tensor:
        """``(source, function)``."""
        steps = self._steps(self.coupling_basis)[self.coupled[place]]
        return steps / math.sqrt(len(steps))

    def covariate_units(self) -> Tensor:
        """``(function,)``."""
        return 0.25 * self.pace / self.covariates_basis.sum(1)

    def _steps(self, basis: Tensor) -> Tensor:
        """``(neuron, function)``: about the inverse of the spread of Poisson spikes through each function."""
        return self.pace * (0.05 + self.mean[:, None] * basis.square().sum(1)).rsqrt()

    def inputs(self, frames: int, neurons: slice, spikes: Any = None, covariates: Any = None) -> GainInputs:
        """Those of the last ``frames`` frames. They do not depend on the weights."""
        history = coupling = by_frame = None
        if spikes is not None:
            bins = frames * self.population.bins_per_frame
            # Without the last row, each bin lines up with the one before it. So none can see its own spikes.
            earlier = (self._checked_spikes(spikes, bins, neurons)[:, :-1] - self.mean[neurons]).nan_to_num()
            history = None if self.history is None else through_basis(earlier, self.history_basis, bins)
            if self.coupled:
                coupling = history if self._has_one_basis else through_basis(earlier, self.coupling_basis, bins)
        if covariates is not None:
            scores = (self._checked_covariates(covariates, frames) - self.covariate_means) / self.covariate_spreads
            by_frame = through_basis(scores.nan_to_num(), self.covariates_basis, frames)
        return GainInputs(history, coupling, by_frame)

    def forward(self, inputs: GainInputs, neurons: slice = ALL, chosen: Tensor | None = None) -> Tensor | None:
        """``(candidate, batch, bin, neuron)``, or None with no input. ``chosen`` is as in `of_candidates`."""
        terms = []
        if inputs.history is not None:
            weights = of_candidates(self.history_weights()[:, neurons], chosen, neurons)
            terms.append(torch.einsum("btnf,cnf->cbtn", inputs.history, weights))
        if inputs.coupling is not None:
            terms.append(self._from_others(inputs.coupling, neurons, chosen))
        if inputs.covariates is not None:
            weights = of_candidates(self.covariate_weights()[:, neurons], chosen, neurons)
            by_frame = torch.einsum("btkf,cnkf->cbtn", inputs.covariates, weights)
            terms.append(by_frame.repeat_interleave(self.population.bins_per_frame, 2))
        return sum(terms[1:], terms[0]) if terms else None

    def _from_others(self, sources: Tensor, neurons: slice, chosen: Tensor | None) -> Tensor:
        first, stop, _ = neurons.indices(len(self.mean))
        total = sources.new_zeros(len(self.coupling[0]) if chosen is None else 1, *sources.shape[:3])
        for place, together in enumerate(self.coupled):
            if first <= together.start and together.stop <= stop:
                columns = slice(together.start - first, together.stop - first)
                weights = of_candidates(self.coupling_weights(place), chosen, together)
                total[..., columns] = torch.einsum("btsf,cnsf->cbtn", sources[:, :, columns], weights)
            elif first < together.stop and together.start < stop:
                raise InputError("Coupled neurons need each other's spikes. Ask for all of an experiment's neurons.")
        return total

    def penalty(self) -> Tensor:
        """``(candidate or 1, neuron)``, in nats."""
        total = torch.zeros_like(self.mean)[None]
        if self.history is not None:
            total = total + self.ridges["history"] * self.history_weights().square().sum(2)
        for place, together in enumerate(self.coupled):
            own = self.ridges["coupling"] * self.coupling_weights(place).square().sum((2, 3))
            total = total + nn.functional.pad(own, (together.start, len(self.mean) - together.stop))
        if self.covariates is not None:
            total = total + self.ridges["covariates"] * self.covariate_weights().square().sum((2, 3))
        return total

    def _checked_spikes(self, spikes: Any, bins: int, neurons: slice) -> Tensor:
        if not self.past_bins:
            raise InputError(
                "This model does not use past spikes. Leave spikes= off, or fit it with model.history=true."
            )
        spikes, count = self._as_tensor(spikes), len(self.mean[neurons])
        if spikes.ndim != 3 or spikes.shape[1] < bins or spikes.shape[2] != count:
            raise InputError(
                f"The spikes need the shape (batch, {bins}, {count}), with a row for each bin that is predicted. They "
                f"may begin earlier. They have the shape {tuple(spikes.shape)}."
            )
        return spikes

    def _checked_covariates(self, covariates: Any, frames: int) -> Tensor:
        if self.covariates is None:
            raise InputError("This model was fitted without covariates. Leave covariates= off.")
        values = self._side_by_side(covariates)
        if values.shape[1] < frames:
            raise InputError(f"The covariates have {values.shape[1]} frames, and the stimulus has more.")
        return values

    def _side_by_side(self, covariates: Any) -> Tensor:
        """``(batch, time, column)``."""
        shapes = self.population.covariates
        if not isinstance(covariates, Mapping) or set(covariates) != set(shapes):
            raise InputError(f"Give the covariates as a dict with the names {some(shapes)}.")
        columns = [self._as_tensor(covariates[name]) for name in shapes]
        for (name, shape), values in zip(shapes.items(), columns, strict=True):
            if values.ndim < 2 or values.shape != (*columns[0].shape[:2], *shape):
                expected = ", ".join(["batch", "time", *map(str, shape)])
                raise InputError(f"The covariate {name!r} needs the shape ({expected}), not {tuple(values.shape)}.")
        return torch.cat([values.reshape(*values.shape[:2], -1) for values in columns], 2)

    def _as_tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values if torch.is_tensor(values) else masked_to_nan(values)).to(self.mean)


def of_candidates(values: Tensor, chosen: Tensor | None, neurons: slice) -> Tensor:
    """Of ``(candidate, neuron, ...)`` for some ``neurons``, all candidates, or else only each neuron's chosen one."""
    if chosen is None:
        return values
    return values[chosen[neurons], torch.arange(values.shape[1], device=values.device)][None]


def _recorded_together(population: Population) -> list[slice]:
    experiment = np.array(population.experiment or [""] * len(population.neurons))
    together = [slice(start, stop) for start, stop in runs(experiment).tolist() if stop - start > 1]
    if not together:
        raise InputError(
            "model.coupling needs neurons that were recorded together, but each of these is alone in its experiment. "
            "Leave it off. For a neuron's own past spikes, give model.history=true."
        )
    return together


def _by_kind(option: str, given: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    if given is None:
        return dict(defaults)
    if not isinstance(given, Mapping) or not set(given) <= set(defaults):
        raise InputError(f"model.{option}={given} may give a number for each of {', '.join(defaults)}.")
    return {**defaults, **given}


def _checked_ridges(given: Any) -> dict[str, float]:
    ridges = _by_kind("gain_penalties", given, RIDGES)
    for kind, strength in ridges.items():
        if not isinstance(strength, int | float) or not 0 <= strength < math.inf:
            raise InputError(f"model.gain_penalties.{kind}={strength} must be a number, 0 or more.")
    return ridges
