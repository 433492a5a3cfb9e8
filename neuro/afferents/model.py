"""``model=afferent``: a primary afferent as an encoding model, fitted to each recorded cell."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuro.afferents.cells import AfferentCells
from neuro.afferents.coordinates import Coordinates, output_hz
from neuro.afferents.equations import keeping_gradients
from neuro.afferents.intervals import intervals
from neuro.afferents.other_terms import OtherTerms
from neuro.afferents.solver import CHUNK_BINS, AfferentLikelihood, SpikeChunk, solve
from neuro.encoding.base import EncodingModel
from neuro.encoding.population import ALL, Population, TrainingBatch
from neuro.encoding.saved_numbers import WithSavedNumbers
from neuro.errors import InputError, some
from neuro.recordings.likelihoods import POISSON
from sim.checks import number, whole_number

log = logging.getLogger(__name__)

FEWEST_LAGS = 4
_ONE_WHISKER = (
    "An afferent feels the bending of one whisker: one value in each frame, or two at right angles. With "
    "dataset=session or dataset=trials, give 'dataset.inputs=[moment]' for a single whisker."
)


class FittedParameter(NamedTuple):
    """One parameter of one cell. ``low`` and ``high`` are its 95% interval, and are NaN if it is not determined."""

    neuron: str
    parameter: str
    value: float
    low: float
    high: float
    is_determined: bool


class AfferentModel(WithSavedNumbers, EncodingModel):
    """Each neuron is one of `AfferentCells` with a latency, and with a soft threshold over a floor for its output.

    It is solved when it is shown the training data. The cell is taken to be adapted to the first frame that it is
    given, so a bin depends a little on frames before its ``lags``, if those are given too.

    Parameters
    ----------
    lags
        The frames that a bin looks back on in training. The relaxation time and the latency are at most half of them.
    most_latency_ms
        The longest latency that is tried.
    starts
        How many guesses the fit is begun from.
    """

    is_solved = True
    saved_numbers = ("size",)
    bounds_95: Tensor

    def __init__(
        self,
        population: Population | Mapping[str, Any],
        lags: int = 100,
        most_latency_ms: float = 30.0,
        starts: int = 4,
        **terms: Any,
    ) -> None:
        super().__init__(population, lags, "softplus", (1,), **terms)
        _check_recording(self.population, lags)
        if self.adds_to_drive:
            raise InputError("An afferent's history and covariates multiply its rate. Leave model.terms_act_on off.")
        self.most_latency_ms = number("model.most_latency_ms", most_latency_ms, 0.01)
        self.starts = whole_number("model.starts", starts)
        self.layer_names = ["drive", "predicted"]
        self.size = 1.0  # a typical large bending, which the training data will set
        start = self.coordinates.bounds().mean(0).float().repeat(1, len(self.spikes), 1)
        self.free, self.bias = nn.Parameter(start[..., :-1].clone()), nn.Parameter(start[..., -1].clone())
        self.register_buffer("bounds_95", torch.full((*start.shape[1:], 2), math.nan))

    @property
    def coordinates(self) -> Coordinates:
        frame_rate = self.population.frame_rate
        assert frame_rate is not None
        memory_ms = 1000 * (self.lags - 1) / frame_rate
        rate = frame_rate * self.population.bins_per_frame
        return Coordinates(self.size, rate, memory_ms, min(self.most_latency_ms, memory_ms / 2))

    @property
    def unit(self) -> str:
        """That of the bending, and so of each ``threshold`` and ``width``."""
        channels = self.population.channels
        return channels[0]["unit"] if channels else "stimulus units"

    @torch.no_grad()
    def cells(self) -> AfferentCells:
        """The fitted neurons, without their latency and the softness and floor of their output."""
        values = vars(self._values(ALL))
        inside = {"directionality": values["directionality"].clamp(0, 1), "limit": values["limit"].clamp(0, 1)}
        return AfferentCells(**{each.name: values[each.name] for each in fields(AfferentCells)} | inside)

    @torch.no_grad()
    def fitted_parameters(self) -> list[FittedParameter]:
        """Every parameter of every neuron, with its interval if the data determine it, as rows for a table."""
        values, rows = vars(self._values(ALL)), []
        for place, neuron in enumerate(self.population.neurons):
            for name, (low, high) in zip(self.coordinates.each, self.bounds_95[place].tolist(), strict=True):
                value = float(values[name][place])
                turns = 360 * math.floor(value / 360 + 1e-6) if name == "direction_deg" else 0
                rows.append(
                    FittedParameter(neuron, name, value - turns, low - turns, high - turns, not math.isnan(low))
                )
        return rows

    def _values(self, neurons: slice) -> Any:
        return self.coordinates.values(torch.cat([self.free[0, neurons], self.bias[0, neurons, None]], 1))

    def scaled(self, stimulus: Tensor, warm_up: int = 0) -> Tensor:
        """The bending ``(batch, bin, 2)`` in its own unit, in which rest is zero. It holds through a frame."""
        stimulus = torch.as_tensor(stimulus).to(self.spikes)
        self.population.check_stimulus(stimulus)
        bending = stimulus.reshape(*stimulus.shape[:2], -1)
        channels = self.population.channels
        if channels:  # named variables come standardised
            pairs = zip(channels, bending.unbind(2), strict=True)
            bending = torch.stack([each["mean"] + each["spread"] * values for each, values in pairs], 2)
        else:
            bending = bending - self.population.grey
        return functional.pad(bending, (0, 2 - bending.shape[2])).repeat_interleave(self.population.bins_per_frame, 1)

    def respond(self, scaled: Tensor, neurons: slice, warm_up: int = 0) -> tuple[Tensor, list[Tensor]]:
        """The drive is in spikes/s, with a row for each bin."""
        with torch.autocast(scaled.device.type, enabled=False), keeping_gradients(torch):
            drive = self.coordinates.drive_hz(scaled.transpose(0, 1), self._values(neurons), warm_up)
        return drive.transpose(0, 1).flatten(0, 1)[:, None], []

    def drive(self, stimulus: Any, neurons: slice = ALL, warm_up: int = 0) -> tuple[Tensor, Iterable[Tensor]]:
        bending = self.scaled(stimulus)
        by_bin, _ = self.respond(bending, neurons, warm_up * self.population.bins_per_frame)
        return by_bin.transpose(0, 1).unflatten(1, (len(bending), -1)), []

    def observe(
        self, stimulus: Any, neurons: slice = ALL, warm_up: int = 0, spikes: Any = None, covariates: Any = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        drive, _ = self.drive(stimulus, neurons, warm_up)
        rates = self._output(drive, neurons, spikes, covariates)
        return rates, {"drive": drive[0], "predicted": rates}

    def in_working_units(self, drive: Tensor, neurons: slice) -> Tensor:
        return output_hz(drive, self._values(neurons)) * (self.population.bins_per_frame / self.coordinates.rate)

    def _output(self, drive: Tensor, neurons: slice, spikes: Any, covariates: Any) -> Tensor:
        rates = self.with_gain(self.rates(drive, neurons) / self.population.bins_per_frame, neurons, spikes, covariates)
        return rates if self.training else rates[0]

    def _finer_bins(self, earlier: int) -> None:
        """The equations run in the bins themselves, so no weights are needed to share out a frame's drive."""

    def penalties(self, neurons: slice) -> tuple[float, Tensor]:
        return 0.0, torch.zeros_like(self.bias[:, neurons])

    @torch.no_grad()
    def see_training_data(self, batches: Iterable[TrainingBatch]) -> None:
        super().see_training_data(batches)
        self.size = torch.tensor(self._typical_size(batches)).item()  # rounded as it will be saved
        coordinates, unsolved = self.coordinates, []
        for neuron, name in enumerate(self.population.neurons):
            terms = OtherTerms(self.gain, neuron)
            chunks = list(self._chunks(batches, neuron, terms))
            likelihood = AfferentLikelihood(coordinates, chunks, terms.ridges(), math.prod(self.population.frame) == 1)
            optima = solve(likelihood, terms.weights().double(), self.starts, self.population.bins_per_frame)
            own, others = optima[0].weights.float().split([likelihood.own, len(terms.ridges())])
            self.free[0, neuron], self.bias[0, neuron] = own[:-1], own[-1]
            terms.set_weights(others)
            if optima[0].is_converged:
                self.bounds_95[neuron] = intervals(likelihood, optima)
            else:
                self.bounds_95[neuron] = math.nan
                unsolved.append(name)
        if unsolved:
            log.warning(
                "The fit did not converge for %s, so none of its parameters counts as determined.", some(unsolved)
            )
        log.info("The afferents are solved. The one epoch only scores them.")

    def _typical_size(self, batches: Iterable[TrainingBatch]) -> float:
        """The root mean square of the bending, with each frame weighted by its size, so that rest does not count."""
        sums = torch.zeros(2, dtype=torch.float64)
        for batch in batches:
            sizes = self.scaled(batch.stimulus).double().norm(dim=-1)
            sums += torch.stack([sizes.pow(3).sum(), sizes.sum()])
        if not sums[1] > 0:
            raise InputError("The whisker never bends in the training data, so there is nothing to fit an afferent to.")
        return float(sums[0] / sums[1]) ** 0.5

    def _chunks(self, batches: Iterable[TrainingBatch], neuron: int, terms: OtherTerms) -> Iterator[SpikeChunk]:
        """One neuron's training data. Starts are tried on few chunks, so each spans the whole recording."""
        parts = []
        for batch in batches:
            first, stop, _ = batch.neurons.indices(len(self.spikes))
            if first <= neuron < stop:
                assert batch.counts is not None
                parts.append((self.scaled(batch.stimulus), batch.counts[..., neuron - first], terms.inputs(batch)))
        bending, counts, others = map(torch.cat, zip(*parts, strict=True))
        del parts
        scored = (~counts.isnan()).any(1).nonzero()[:, 0]
        order = scored[torch.randperm(len(scored), generator=torch.Generator().manual_seed(0))]
        for rows in order.chunk(math.ceil(len(scored) * counts.shape[1] / CHUNK_BINS)):
            yield SpikeChunk.of(bending[rows], counts[rows], others[rows])


def _check_recording(population: Population, lags: int) -> None:
    values, channels = math.prod(population.frame), population.channels
    if values > 2:
        raise InputError(f"{_ONE_WHISKER} These frames have {values} values.")
    if len({(each["whisker"], each["unit"]) for each in channels}) > 1:
        raise InputError(f"{_ONE_WHISKER} These are {' and '.join(each['label'] for each in channels)}.")
    if population.likelihood != POISSON:
        raise InputError("model=afferent is fitted to counts of spikes, which these responses are not. Try model=glm.")
    if population.frame_rate is None:
        raise InputError("model=afferent has parameters in ms and spikes/s, so it needs dataset.frame_rate=.")
    if lags < FEWEST_LAGS:
        raise InputError(f"model=afferent follows a bending in time, so it needs model.lags={FEWEST_LAGS} or more.")
