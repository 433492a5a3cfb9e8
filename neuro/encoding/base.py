"""What every encoding model has in common: its neurons, their candidate fits, and the step from drive to rates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neuro.encoding.finer_bins import FinerBins, suits_a_spline
from neuro.encoding.gain import Gain, of_candidates
from neuro.encoding.generation import GivenFeedback
from neuro.encoding.output import FittedSoftplus, inverse_softplus
from neuro.encoding.point_process import PointProcess
from neuro.encoding.population import ALL, Population, TrainingBatch
from neuro.errors import InputError
from neuro.recordings.bins import earlier_frames
from neuro.recordings.likelihoods import GAUSSIAN
from sim.checks import one_of, whole_number

MAX_WEIGHTS = 2**29
"""With its gradients and Adam's moments, a model of this many weights takes 8 GiB."""
_INVERSE_OUTPUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "exp": torch.log,
    "softplus": inverse_softplus,
    "linear": torch.clone,
}


class EncodingModel(PointProcess, ABC):
    """From a stimulus ``(batch, time, *frame)`` to expected spikes per bin, ``(batch, bin, neuron)``.

    The stimulus is in its file's own units. The drive in frame t depends on frames t − lags + 1 to t, with grey before
    the first. A bin is a frame, unless the population has several `Population.bins_per_frame`.

    Parameters
    ----------
    strengths
        Each neuron's own weights are trained once for each of these multiples of their penalties, side by side. In
        training mode the output has these candidates as a further first axis. Otherwise it is that of each neuron's
        `chosen` candidate.
    fit_output
        Whether each neuron's softplus has a fitted gain and floor. An exponential has neither: its gain is the bias.
    terms_act_on
        ``"rate"`` multiplies the rate by the exponential of the history, coupling and covariate terms. ``"drive"`` adds
        them to the drive, before the softplus. For any other output the two are the same model.
    **terms
        ``history``, ``coupling``, ``covariates`` and the other options of a `Gain`.
    """

    pace = 1.0
    """How much faster than the model's own weights those learn that all models have, such as the output's."""
    is_solved = False
    """Whether `see_training_data` fits the model to convergence, so that no steps of training are needed."""

    chosen: Tensor
    spikes: Tensor
    strengths: Tensor
    signs: Tensor
    usual_drive: Tensor
    response_units: Tensor | None
    layer_names: list[str]

    def __init__(
        self,
        population: Population | Mapping[str, Any],
        lags: int,
        output: str,
        strengths: Sequence[float],
        fit_output: bool = False,
        terms_act_on: str = "rate",
        **terms: Any,
    ) -> None:
        super().__init__()
        self.population = population if isinstance(population, Population) else Population(**population)
        self.lags, self.output = whole_number("model.lags", lags), output
        if self.population.likelihood == GAUSSIAN:
            if output not in ("softplus", "linear"):  # the first is only the default
                raise InputError(f"Gaussian responses get a linear output, so leave model.output={output} off.")
            self.output = output = "linear"
        else:
            one_of("model.output", output, ("softplus", "exp"))
        units = torch.tensor([self.population.offsets, self.population.scales]) if self.population.scales else None
        self.register_buffer("response_units", units, persistent=False)
        if not is_list(strengths) or not all(isinstance(each, Real) and 0 <= each < math.inf for each in strengths):
            raise InputError(f"model.strengths={strengths} must list numbers, 0 or more, such as [0.3,1,3].")
        self.register_buffer("strengths", torch.tensor(strengths).float(), persistent=False)
        self.register_buffer("spikes", torch.tensor(self.population.spikes).float(), persistent=False)
        if not (self.spikes > 0).all():
            raise InputError("A neuron with no spikes cannot be fitted. Leave it out.")
        self.register_buffer("chosen", torch.zeros(len(self.spikes), dtype=torch.long))
        mean = self.spikes / torch.tensor(self.population.bins)
        start = _INVERSE_OUTPUTS[output](mean)
        self.bias = nn.Parameter(start.repeat(len(strengths), 1))
        if not isinstance(fit_output, bool):
            raise InputError(f"model.fit_output={fit_output} must be true or false.")
        is_fitted = fit_output and output == "softplus"
        self.softplus = FittedSoftplus(mean, len(strengths), 2 * self.pace) if is_fitted else None
        self.register_buffer("usual_drive", start, persistent=False)
        self.gain = Gain(self.population, len(strengths), self.lags, self.pace, **terms)
        one_of("model.terms_act_on", terms_act_on, ("rate", "drive"))
        self.adds_to_drive = terms_act_on == "drive" and output == "softplus"
        self.finer = self._finer_bins(earlier_frames(self.lags, self.population.bins_per_frame))
        self._has_started = False
        self.front: nn.Module = nn.Identity()  # a stimulus of another form, such as touch, is made into frames here

    @abstractmethod
    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, Iterable[Tensor]]:
        """The drive ``(frame, candidate, neuron)``, and each level's responses ``(frame, ..., unit)``, unsigned."""

    @abstractmethod
    def penalties(self, neurons: slice) -> tuple[Tensor | float, Tensor]:
        """That of the shared weights, and those of each ``(candidate, neuron)``'s own."""

    def see_training_data(self, batches: Iterable[TrainingBatch]) -> None:
        """Set all that is found from the training data before a fresh fit. A model adds its part in `initialise`.

        A fitted model that is trained further keeps what it has.
        """
        if not self._has_started:
            self.gain.measure(batches)
            self.gain.start_history(batches)
            if self.gain.history is not None and not (self.is_solved or self.adds_to_drive):
                self._allow_for_history()
            if self.finer is not None and self.finer.frames > 1:
                self.finer.is_delayed.fill_(suits_a_spline(batches, self.scaled, self.population, self.lags))
            self.initialise(_Aligned(self, batches) if self.delay else batches)
        self._has_started = True

    @torch.no_grad()
    def _allow_for_history(self) -> None:
        """Lower the starting rates by the history's mean gain, which is above 1.

        Otherwise the first steps would lower the rates by flattening the filter, which takes many epochs to undo.
        """
        mean = self.spikes / self.spikes.new_tensor(self.population.bins) / self.gain.mean_history_gain()
        self.bias.add_(_INVERSE_OUTPUTS[self.output](mean) - self.usual_drive)

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._has_started = True

    @property
    def delay(self) -> int:
        """The frames by which finer bins delay the response. A filter's lag 0 then stands for a lag of this much."""
        return 0 if self.finer is None else int(self.finer.is_delayed)

    def initialise(self, batches: Iterable[TrainingBatch]) -> None:
        """Set the starting weights from the training data. By default nothing is done.

        Training calls this once before its first step, without gradients, and never on resuming or loading. So what
        it finds must be kept in parameters or persistent buffers, whose shapes it must not change. ``batches`` holds
        every training segment once, in the same order in every process, and may be gone through several times.
        """

    def own(self, values: Tensor, neurons: slice = ALL) -> Tensor:
        """Of ``(candidate, neuron, ...)``, the neurons' candidates: all in training, and else the one chosen."""
        return of_candidates(values[:, neurons], self.kept_candidates(), neurons)

    def kept_candidates(self) -> Tensor | None:
        return None if self.training else self.chosen

    def forward(
        self, stimulus: Any, neurons: slice = ALL, warm_up: int = 0, spikes: Any = None, covariates: Any = None
    ) -> Tensor:
        """The expected spikes in each bin, ``(batch, bin, neuron)``.

        Parameters
        ----------
        neurons, warm_up
            Predict only these neurons, and only from this frame on. That saves computing the rest.
        spikes
            For a model with history or coupling: the counts of those neurons, ``(batch, bin, neuron)``, with NaN where
            they are not known. They end with the last bin that is predicted, and may begin before the first. A bin's
            prediction uses only earlier bins. Without them, every past bin counts as an average one.
        covariates
            For a model with covariates: a dict of ``(batch, time)`` or ``(batch, time, column)``, for the frames of
            the stimulus. Without them, each is held at its mean.
        """
        drive, _ = self.drive(stimulus, neurons, warm_up)
        return self._output(drive, neurons, spikes, covariates)

    def observe(
        self, stimulus: Any, neurons: slice = ALL, warm_up: int = 0, spikes: Any = None, covariates: Any = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        drive, levels = self.drive(stimulus, neurons, warm_up)
        rates = self._output(drive, neurons, spikes, covariates)
        frames = drive.shape[2] // self.population.bins_per_frame
        signed = [(level * self.signs).unflatten(0, (drive.shape[1], -1))[:, -frames:] for level in levels]
        return rates, dict(zip(self.layer_names, [*signed, rates], strict=True))

    def activations(self, stimulus: Any, neurons: slice = ALL, warm_up: int = 0, **inputs: Any) -> dict[str, Tensor]:
        """Each level's signed responses, ``(batch, time, ..., unit)``, and the ``predicted`` rates."""
        return self.observe(stimulus, neurons, warm_up, **inputs)[1]

    def drive(self, stimulus: Any, neurons: slice = ALL, warm_up: int = 0) -> tuple[Tensor, Iterable[Tensor]]:
        """What the stimulus gives the output, ``(candidate, batch, bin, neuron)``, and the levels of `respond`."""
        stimulus = self.front(stimulus)
        earlier = self.frames_before(warm_up)
        by_frame, levels = self.respond(self.scaled(stimulus, warm_up - earlier), neurons)
        return self.in_bins(by_frame, len(stimulus), earlier, neurons), levels

    def scaled(self, stimulus: Tensor, warm_up: int = 0) -> Tensor:
        """The stimulus as the layers take it."""
        population, stimulus = self.population, self.front(torch.as_tensor(stimulus))
        population.check_stimulus(stimulus)
        contrast = (stimulus.to(self.spikes.dtype) - population.grey) / population.contrast
        contrast = contrast.reshape(*stimulus.shape[:2], *population.shape)
        missing = self.lags - 1 - warm_up
        return functional.pad(contrast, (0, 0) * 3 + (missing, 0)) if missing else contrast

    def rates(self, drive: Tensor, neurons: slice = ALL) -> Tensor:
        """Spikes per frame from the drive ``(..., neuron)``. In training it is ``(candidate, frame, neuron)``.

        Responses that are not spikes come out in their own units.
        """
        rates = self.in_working_units(drive.to(self.spikes.dtype), neurons)
        if self.response_units is None:
            return rates
        offsets, scales = self.response_units[:, neurons]
        return offsets + scales * rates

    @torch.no_grad()
    def nonlinearity(self, drive: Any) -> np.ndarray:
        """Each neuron's output, ``(..., neuron)``, for values of its `drive`, ``(..., neuron)`` or ``(..., 1)``.

        It is in spikes per frame, with the gain from history, coupling and covariates at 1.
        """
        drive, was_training = torch.as_tensor(drive).to(self.spikes), self.training
        rates = self.eval().rates(drive.expand(*drive.shape[:-1], len(self.spikes)))
        self.train(was_training)
        return rates.cpu().numpy()

    def in_working_units(self, drive: Tensor, neurons: slice) -> Tensor:
        """`rates`, in the units of a `TrainingBatch`."""
        if self.output == "linear":
            return drive
        if self.softplus is None:
            return drive.exp() if self.output == "exp" else functional.softplus(drive)
        terms = self.own(self.softplus.terms(), neurons)
        if not self.training:
            return self.softplus.rates(drive, terms[0])
        # A model that is trained as several members has all the candidates once for each member.
        by_member = drive.unflatten(0, (-1, len(terms)))
        return self.softplus.rates(by_member, terms[:, None]).flatten(0, 1)

    def penalty(self, neurons: slice = ALL, weight: float = 1.0) -> Tensor:
        """What to add to the mean loss per spike in training. The penalties of ``neurons`` count ``weight`` times.

        A penalty is in nats, like the likelihood, and is divided by the same spikes. So it matters less the more data
        there are, and one strength suits recordings of different lengths.
        """
        shared, own = self.penalties(neurons)
        own = (self._with_common_penalties(own, neurons) / self.spikes[neurons]).sum()
        return shared / sum(self.population.spikes) + own * (weight / self.bias.numel())

    def own_penalties(self, neurons: slice) -> Tensor:
        """``(candidate, neuron)``: all the penalties on each one's own weights, at its strength, in nats."""
        return self._with_common_penalties(self.penalties(neurons)[1], neurons)

    def _with_common_penalties(self, own: Tensor, neurons: slice) -> Tensor:
        own = own * self.strengths[:, None]
        if self.gain.is_used():
            own = own + self.gain.penalty()[:, neurons]
        if self.finer is not None:
            own = own + self.finer.penalty()[:, neurons]
        return own

    def choose(self, scores: Tensor) -> None:
        """Keep the candidates with the best scores, ``(candidate, neuron)``. A neuron with none follows the rest."""
        overall = scores.nanmean(1, keepdim=True).nan_to_num(-math.inf)
        self.chosen.copy_(torch.where(scores.isnan(), overall, scores).argmax(0))

    def _own_weights(self, *shape: int) -> tuple[int, ...]:
        """The shape of weights that each neuron has for each candidate, if they will fit."""
        count = self.bias.numel() * math.prod(shape)
        if count > MAX_WEIGHTS:
            raise InputError(
                f"With {len(self.spikes)} neurons and frames of shape {tuple(self.population.frame)}, this model would "
                f"have {count:,} weights, and the limit is {MAX_WEIGHTS:,}. Crop the stimulus to the receptive fields, "
                "or give model.strengths=[1] and fewer units."
            )
        return (*self.bias.shape, *shape)

    def _finer_bins(self, earlier: int) -> FinerBins | None:
        """Bins that depend on the drive of their own frame and of so many before it; None if bins are frames."""
        bins = self.population.bins_per_frame
        return FinerBins(bins, 1 + earlier, self.bias.shape, self.pace) if bins > 1 else None

    def frames_before(self, warm_up: int) -> int:
        """Of the frames that are only looked back into, those whose drive the first bins need."""
        return 0 if self.finer is None else min(self.finer.frames - 1, warm_up)

    def in_bins(self, by_frame: Tensor, batch: int, earlier: int, neurons: slice) -> Tensor:
        """``(candidate, batch, bin, neuron)`` from the drive of `respond`, which begins ``earlier`` frames before."""
        drive = by_frame.transpose(0, 1).contiguous().unflatten(1, (batch, -1)).to(self.spikes.dtype)
        if self.finer is None:
            return drive
        before_the_start = drive[:, :, :1].expand(-1, -1, self.finer.frames - 1 - earlier, -1)
        deviations = torch.cat([before_the_start, drive], 2) - self.usual_drive[neurons]
        kernels = self.own(self.finer.kernels(), neurons)
        with torch.autocast(drive.device.type, enabled=False):
            in_bins = self.finer(deviations.unflatten(0, (-1, len(kernels))), kernels)
        return in_bins.flatten(0, 1) + self.usual_drive[neurons]

    def _output(self, drive: Tensor, neurons: slice, spikes: Any, covariates: Any) -> Tensor:
        if self.adds_to_drive:
            rates = self._per_bin(self.with_gain(drive, neurons, spikes, covariates), neurons)
        else:
            rates = self.with_gain(self._per_bin(drive, neurons), neurons, spikes, covariates)
        return rates if self.training else rates[0]

    def _per_bin(self, drive: Tensor, neurons: slice) -> Tensor:
        rates = self.rates(drive.flatten(1, 2), neurons).view(drive.shape)
        return rates if self.finer is None else rates / self.population.bins_per_frame

    def _given_feedback(self, stimulus: Any, covariates: Any, repeats: int) -> GivenFeedback | None:
        if not self.adds_to_drive:
            return None
        drive = self.with_gain(self.drive(stimulus)[0], ALL, None, covariates)[0].cpu().numpy().repeat(repeats, axis=0)
        return lambda now, feedback: self.nonlinearity(drive[:, now] + feedback) / self.population.bins_per_frame


@dataclass(frozen=True)
class _Aligned:
    """Training batches in which each response stands beside the frame whose drive it follows most."""

    model: EncodingModel
    batches: Iterable[TrainingBatch]

    def __iter__(self) -> Iterator[TrainingBatch]:
        delay = self.model.delay
        for batch in self.batches:
            stimulus = self.model.front(batch.stimulus)[:, delay:-delay]
            yield batch._replace(stimulus=stimulus, warm_up=batch.warm_up - 2 * delay)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0
