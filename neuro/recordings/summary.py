"""What a set of training data holds: its neurons, their usable spikes, and the form of its segments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from neuro.errors import some
from neuro.recordings.blocks import SPLITS, TRAIN
from neuro.recordings.likelihoods import POISSON


@dataclass(frozen=True, eq=False)
class Tally:
    """An experiment's neurons, with their usable ``totals``: ``(spikes|bins, split, neuron)``.

    Responses that are not spikes have ``units``, ``(offset|scale, neuron)``, and are totalled in those working units.
    """

    experiment: str
    neurons: Sequence[str]
    multi: np.ndarray
    totals: np.ndarray
    units: np.ndarray | None = None

    @property
    def fitted(self) -> np.ndarray:
        """Which neurons have a spike to train on."""
        return self.totals[0, TRAIN] > 0


def tallied(counts: np.ndarray) -> np.ndarray:
    """``(spikes|bins, neuron)`` of counts ``(bin, neuron)``, without those that are NaN."""
    return np.array([np.nansum(counts, 0, np.float64), np.sum(~np.isnan(counts), 0)])


@dataclass(frozen=True)
class Summary:
    """What a pool holds, in plain values.

    Attributes
    ----------
    lags, bins
        A segment has ``bins`` counts, and a stimulus that begins ``lags − 1`` frames before them.
    frame, spatial_axes, grey, contrast
        As in `neuro.encoding.population.Population`.
    neurons, experiment, multi
        Each neuron's name, its experiment's name, and whether it is a multi-unit.
    groups
        The first and past-the-last neuron of those that saw the same frames. The data filters are block diagonal in
        the groups, so a segment has counts for its own group only.
    spikes, scored
        By split, each neuron's usable spikes and bins.
    excluded
        The neurons that had no spike to train on.
    held_out, split_rule
        The kind of split, as a key of `neuro.recordings.splits.HELD_OUT`, and the version of the rule that made it.
    covariates
        The shape of each in one frame: ``[]`` or ``[columns]``.
    stimulus_ids
        What the numbers in a segment's ``stimulus_id`` stand for.
    bins_per_frame
        With finer bins, ``bins`` is a segment's frames, and it has this many counts for each. ``scored`` counts bins.
    past_bins
        How many bins before its first a segment's ``past`` begins. With 0 it has no ``past``.
    likelihood, offsets, scales
        For responses that are not spikes: which it is, and each neuron's `neuro.recordings.likelihoods.working_units`.
    repeats
        For flashed images, the most trials of one. It is 0 for frames in time. ``scored`` counts the trials.
    bar_width_deg
        The width of one bar or pixel, from the first experiment that gives it. Only reports use it.
    channels
        If the stimulus is named variables, what each channel is. See `neuro.encoding.population.Population`.
    """

    lags: int
    bins: int
    frame: list[int]
    spatial_axes: int
    frame_rate: float | None
    grey: float
    contrast: float
    stimulus_type: str
    count_type: str
    neurons: list[str]
    experiment: list[str]
    multi: list[bool]
    groups: list[list[int]]
    spikes: dict[str, list[int]]
    scored: dict[str, list[int]]
    excluded: list[str]
    notes: list[str]
    held_out: str = "unrecorded"
    split_rule: int = 1
    covariates: dict[str, list[int]] = field(default_factory=dict)
    stimulus_ids: list[str] = field(default_factory=list)
    bins_per_frame: int = 1
    past_bins: int = 0
    likelihood: str = POISSON
    offsets: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    repeats: int = 0
    bar_width_deg: float | None = None
    channels: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(
        cls, tallies: Sequence[Tally], groups: Sequence[Sequence[Tally]], notes: list[str], **form: Any
    ) -> "Summary":
        """From every experiment, and the ``groups`` of those with a neuron to fit. ``form`` is all that is left."""
        excluded = [name for each in tallies for name in compress(each.neurons, ~each.fitted)]
        if excluded:
            lacking = "spike" if tallies[0].units is None else "change in the response"
            notes = [*notes, f"Left out, with no {lacking} to train on: {some(excluded)} ({len(excluded)} in all)."]
        kept = [(each, at) for group in groups for each in group for at in np.flatnonzero(each.fitted).tolist()]
        spikes, scored = (
            {name: [int(each.totals[row, split, at]) for each, at in kept] for split, name in enumerate(SPLITS)}
            for row in (0, 1)
        )
        edges = np.cumsum([0, *(sum(each.fitted.sum() for each in group) for group in groups)]).tolist()
        return cls(
            neurons=[each.neurons[at] for each, at in kept],
            experiment=[each.experiment for each, _ in kept],
            multi=[bool(each.multi[at]) for each, at in kept],
            groups=[edges[at : at + 2] for at in range(len(groups))],
            spikes=spikes,
            scored=scored,
            offsets=[float(each.units[0, at]) for each, at in kept if each.units is not None],
            scales=[float(each.units[1, at]) for each, at in kept if each.units is not None],
            excluded=excluded,
            notes=notes,
            **form,
        )

    @property
    def population(self) -> dict[str, Any]:
        """The arguments of `neuro.encoding.population.Population`."""
        same = {name: getattr(self, name) for name in ("frame", "spatial_axes", "neurons", "grey", "contrast")}
        same |= {name: getattr(self, name) for name in ("bins_per_frame", "experiment", "covariates", "frame_rate")}
        if self.likelihood != POISSON:
            same |= {name: getattr(self, name) for name in ("likelihood", "offsets", "scales")}
        if self.channels:
            same["channels"] = self.channels
        frames = [bins / self.bins_per_frame for bins in self.scored["train"]]
        return same | {"spikes": self.spikes["train"], "bins": frames}

    @property
    def segment_bins(self) -> int:
        """The counts that a segment has for each neuron."""
        return self.bins * self.bins_per_frame
