"""What a model is told of its training data: the neurons and their stimulus, and then the segments themselves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from neuro.errors import InputError
from neuro.recordings.likelihoods import POISSON

ALL = slice(None)


@dataclass(frozen=True)
class Population:
    """What a model must know of its training data.

    Attributes
    ----------
    frame
        The shape of one frame: ``spatial_axes`` axes of space (0, 1 or 2), then any others, which count as channels.
    neurons, spikes, bins
        Each neuron's name, and its usable spikes and frames.
    grey, contrast
        The stimulus value that is no stimulus, and the root mean square about it.
    bins_per_frame
        How many bins of spikes each frame has.
    experiment
        Each neuron's experiment. Those of one were recorded together, and lie side by side. By default all were.
    covariates
        The shape of each in one frame: ``[]`` or ``[columns]``.
    frame_rate
        In Hz, if it is known.
    likelihood, offsets, scales
        For responses that are not spikes. A model works in each neuron's `neuro.recordings.likelihoods.working_units`,
        as ``spikes`` and a `TrainingBatch` are, and only its output is in the responses' own.
    channels
        If the stimulus is named variables, each channel's ``variable``, ``whisker``, ``label``, ``unit``, ``mean`` and
        ``spread``. In that unit, a stimulus value x is ``mean + spread * x``.
    """

    frame: Sequence[int]
    spatial_axes: int
    neurons: Sequence[str]
    spikes: Sequence[float]
    bins: Sequence[float]
    grey: float = 0.0
    contrast: float = 1.0
    bins_per_frame: int = 1
    experiment: Sequence[str] = ()
    covariates: Mapping[str, Sequence[int]] = field(default_factory=dict)
    frame_rate: float | None = None
    likelihood: str = POISSON
    offsets: Sequence[float] = ()
    scales: Sequence[float] = ()
    channels: Sequence[Mapping[str, Any]] = ()

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        height, width = (1, 1, *self.frame[: self.spatial_axes])[-2:]
        return height, width, math.prod(self.frame[self.spatial_axes :])

    def check_stimulus(self, stimulus: Tensor) -> None:
        """Refuse one that is not ``(batch, time, *frame)``."""
        if stimulus.ndim < 2 or tuple(stimulus.shape[2:]) != tuple(self.frame):
            expected = ", ".join(["batch", "time", *map(str, self.frame)])
            raise InputError(f"The model takes a stimulus of shape ({expected}), not {tuple(stimulus.shape)}.")


class TrainingBatch(NamedTuple):
    """Some training segments of one group of neurons, on the CPU.

    Attributes
    ----------
    stimulus
        ``(batch, warm_up + time, *frame)``, as the model's ``forward`` takes it. ``model.scaled(stimulus, warm_up)``
        gives it as the layers take it.
    responses
        ``(batch, time, neuron)``: the response in each frame, and 0 where it is not valid.
    valid
        ``(batch, time, neuron)``: whether that response was recorded and may be trained on.
    neurons
        Which of the model's neurons these are.
    warm_up
        The frames at the start of the stimulus that are only looked back into.
    counts
        ``(batch, bin, neuron)``: the responses in bins, which may be finer than frames. They are NaN where not valid.
    spikes, covariates, stimulus_id
        As for the model's ``forward``, if it takes them.
    showings
        For flashed images, how many trials each of the ``counts`` is the mean of.
    """

    stimulus: Tensor
    responses: Tensor
    valid: Tensor
    neurons: slice
    warm_up: int
    counts: Tensor | None = None
    spikes: Tensor | None = None
    covariates: Mapping[str, Tensor] | None = None
    stimulus_id: Tensor | None = None
    showings: Tensor | None = None
