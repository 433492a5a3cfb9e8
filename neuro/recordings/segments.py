"""Experiments pooled for fitting, and cut into segments whose lags never cross the edge of a trial or a split."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.experiment import Experiment, runs
from neuro.recordings.splits import SPLITS, TRAIN, frame_identities, hold_out

_CHUNK = 2**20


@dataclass(frozen=True, eq=False)
class Tally:
    """An experiment's neurons, with their usable ``totals``: ``(spikes|bins, split, neuron)``."""

    experiment: str
    neurons: Sequence[str]
    multi: np.ndarray
    totals: np.ndarray

    @property
    def fitted(self) -> np.ndarray:
        """Which neurons have a spike to train on."""
        return self.totals[0, TRAIN] > 0


def tallied(counts: np.ndarray) -> np.ndarray:
    """``(spikes|bins, neuron)`` of counts ``(bin, neuron)``, without those that are NaN."""
    return np.array([np.nansum(counts, 0, np.float64), np.sum(~np.isnan(counts), 0)], np.int64)


@dataclass(frozen=True)
class Summary:
    """What a pool holds, in plain values.

    Attributes
    ----------
    lags, bins
        A segment has ``bins`` counts, and a stimulus that begins ``lags − 1`` frames before them.
    frame, spatial_axes, grey, contrast
        As in `neuro.encoding.models.Population`.
    neurons, experiment, multi
        Each neuron's name, its experiment's name, and whether it is a multi-unit.
    groups
        The first and past-the-last neuron of those that saw the same frames. The data filters are block diagonal in
        the groups, so a segment has counts for its own group only.
    spikes, scored
        By split, each neuron's usable spikes and bins.
    excluded
        The neurons that had no spike to train on.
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

    @classmethod
    def of(
        cls, tallies: Sequence[Tally], groups: Sequence[Sequence[Tally]], notes: list[str], **form: Any
    ) -> "Summary":
        """From every experiment, and the ``groups`` of those with a neuron to fit. ``form`` is all that is left."""
        excluded = [name for each in tallies for name in compress(each.neurons, ~each.fitted)]
        if excluded:
            notes = [*notes, f"Left out, with no spike to train on: {some(excluded)} ({len(excluded)} in all)."]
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
            excluded=excluded,
            notes=notes,
            **form,
        )

    @property
    def population(self) -> dict[str, Any]:
        """The arguments of `neuro.encoding.models.Population`."""
        same = {name: getattr(self, name) for name in ("frame", "spatial_axes", "neurons", "grey", "contrast")}
        return same | {"spikes": self.spikes["train"], "bins": self.scored["train"]}


class Segment(NamedTuple):
    """A stretch of stimulus and the counts ``(bin, neuron of the group)`` that it evoked; NaN where there are none.

    ``start`` is the first bin's frame in each neuron's own experiment, or −1. ``frames`` is the same for bins that are
    repeats of each other.
    """

    group: int
    stimulus: np.ndarray
    counts: np.ndarray
    start: np.ndarray
    frames: np.ndarray


class ExperimentPool:
    """Experiments as one set of training data.

    Parameters
    ----------
    split
        ``blocks`` or ``last``: see `hold_out`.
    unlike
        Pool experiments whose frame rates or bars differ. Narrower stimuli are centred, with grey beside them.
    """

    def __init__(
        self, experiments: Sequence[Experiment], lags: int, bins: int = 50, split: str = "blocks", unlike: bool = False
    ) -> None:
        self._lags, self._bins = lags, bins
        notes = [f"{each.name}: {note}" for each in experiments for note in each.notes]
        notes += _differences(experiments, unlike)
        identities = frame_identities(experiments)
        splits = hold_out([each.trial for each in experiments], identities, split)
        self._grey, contrast = _levels(experiments, splits)
        self._shape = np.max([each.stimulus.shape[1:] for each in experiments], axis=0).astype(int).tolist()

        names = _neuron_names(experiments)
        members = [_Member(*each, lags) for each in zip(experiments, names, identities, splits, strict=True)]
        self._groups = _grouped([member for member in members if member.fitted.any()])
        most = max((np.nanmax(member.counts, initial=0) for group in self._groups for member in group), default=0)
        self.summary = Summary.of(
            [member.tally for member in members],
            [[member.tally for member in group] for group in self._groups],
            notes,
            lags=lags,
            bins=bins,
            frame=self._shape,
            spatial_axes=experiments[0].spatial_axes,
            frame_rate=next((each.frame_rate for each in experiments if each.frame_rate), None),
            grey=self._grey,
            contrast=contrast,
            stimulus_type=_smallest_type(experiments, self._grey),
            count_type="|u1" if most < 255 else "<u2",
        )
        for name in ("train", "val"):
            if not any(self.summary.spikes[name]):
                raise InputError(
                    f"No spike of {some(each.name for each in experiments)} is left in the {name} split. The first "
                    f"{lags} bins of each trial and block are only looked back into, and repeated frames all go to one "
                    "split. It needs spikes, and longer or more varied trials, or a lower model.lags."
                )

    def segments(self, split: str) -> Iterator[Segment]:
        """Group by group. What several experiments of a group saw is one segment, so it is computed once."""
        for number, group in enumerate(self._groups):
            edges = np.cumsum([0, *(member.fitted.sum() for member in group)])
            for showings in self._showings(group, SPLITS.index(split)):
                counts, start = np.full((self._bins, edges[-1]), np.nan, np.float32), np.full(edges[-1], -1)
                for place, first, stop in showings:
                    member, columns = group[place], slice(*edges[place : place + 2])
                    counts[: stop - first, columns], start[columns] = member.counts[first:stop, member.fitted], first
                frames = member.shown[np.arange(first, first + self._bins).clip(max=stop - 1)]
                if not np.isnan(counts).all():
                    yield Segment(number, self._stimulus(member, first, stop), counts, start, frames)

    def _showings(self, group: Sequence["_Member"], split: int) -> Iterator[list[tuple[int, int, int]]]:
        """For each segment, the members that saw it, and its first and past-the-last bin in each."""
        found: dict[Any, list[tuple[int, int, int]]] = {}
        for place, member in enumerate(group):
            times: Counter[Any] = Counter()
            for start, end in member.pieces[member.split[member.pieces[:, 0]] == split].tolist():
                for first in range(start + self._lags, end, self._bins):
                    stop = min(first + self._bins, end)
                    seen = member.identity[first - self._lags + 1 : stop]
                    key = hashlib.sha256(seen.tobytes()).digest()
                    times[key] += 1
                    found.setdefault((key, times[key]), []).append((place, first, stop))
        return iter(found.values())

    def _stimulus(self, member: "_Member", first: int, stop: int) -> np.ndarray:
        """Past ``stop`` it is grey, and no bin is scored."""
        seen = member.experiment.seen(np.arange(first - self._lags + 1, stop), self._grey)
        stimulus = np.full((self._lags - 1 + self._bins, *self._shape), self._grey, np.float32)
        margins = [(whole - size) // 2 for whole, size in zip(self._shape, seen.shape[1:], strict=True)]
        stimulus[*(slice(at, at + size) for at, size in zip([0, *margins], seen.shape, strict=True))] = seen
        return stimulus


class _Member:
    """An experiment with its splits."""

    def __init__(
        self, experiment: Experiment, names: list[str], identity: np.ndarray, split: np.ndarray, lags: int
    ) -> None:
        self.experiment, self.identity, self.split, self.counts = experiment, identity, split, experiment.counts
        # What an eye movement shifted is no repeat: the differences that it makes would be taken for noise.
        self.shown = identity if experiment.eye is None else np.arange(len(identity))
        self.pieces = runs(experiment.trial, split)
        totals = np.zeros((2, len(SPLITS), self.counts.shape[1]), np.int64)
        for start, stop in self.pieces[split[self.pieces[:, 0]] >= 0]:
            totals[:, split[start]] += tallied(self.counts[start + lags : stop])
        self.tally = Tally(experiment.name, names, experiment.multi, totals)
        self.fitted = self.tally.fitted


def _neuron_names(experiments: Sequence[Experiment]) -> list[list[str]]:
    """Pooled neurons get their experiment's name in front, unless it begins with theirs and no other has that."""
    uses = Counter(name for each in experiments for name in each.neurons)
    return [
        [
            name
            if uses[name] == 1 and (len(experiments) == 1 or each.name.startswith(f"{name}."))
            else f"{each.name}/{name}"
            for name in each.neurons
        ]
        for each in experiments
    ]


def _grouped(members: Sequence[_Member]) -> list[list[_Member]]:
    """Experiments join the first whose frames they mostly share. Eye movements make the same frames differ."""
    groups: list[list[_Member]] = []
    for member in members:
        for group in groups:
            still = member.experiment.eye is None and group[0].experiment.eye is None
            shorter, longer = sorted([member.identity, group[0].identity], key=len)
            if still and np.isin(shorter, longer, kind="table").mean() > 0.5:
                group.append(member)
                break
        else:
            groups.append([member])
    return groups


def _differences(experiments: Sequence[Experiment], unlike: bool) -> Iterator[str]:
    """Refuse to pool what differs, or note it."""
    first = experiments[0]
    for each in experiments:
        axes, shape = each.spatial_axes, each.stimulus.shape
        if (axes, shape[1 + axes :]) != (first.spatial_axes, first.stimulus.shape[1 + first.spatial_axes :]):
            raise InputError(
                f"{first.name} has frames of shape {first.stimulus.shape[1:]} and {each.name} of {shape[1:]}, so they "
                "cannot be pooled. Leave one kind out with dataset.exclude=[PATTERN,...]."
            )
    facts: dict[str, list[Any]] = {
        "frame rate in Hz": [each.frame_rate for each in experiments],
        "bar width in degrees": [each.bar_width_deg for each in experiments],
        "number of bars or pixels": [each.stimulus.shape[1:] for each in experiments],
    }
    for what, values in facts.items():
        known = [(each.name, value) for each, value in zip(experiments, values, strict=True) if value is not None]
        if len(known) < len(values) > 1:
            yield f"{len(values) - len(known)} of {len(values)} experiments state no {what}. It is taken to agree."
        tolerance = 0.01 if "number" not in what else 0
        if odd := [pair for pair in known if not np.allclose(pair[1], known[0][1], rtol=tolerance, atol=0)]:
            pairs = (f"{np.round(value, 3).squeeze()} in {name}" for name, value in (known[0], odd[0]))
            difference = f"The {what} is {' but '.join(pairs)}."
            if not unlike:
                raise InputError(
                    f"{difference} Shared filters would not mean the same in both. Leave some files out with "
                    "dataset.exclude=[PATTERN,...], or pool them all the same with dataset.pool_unlike=true."
                )
            yield f"{difference} They are pooled as asked."


def _levels(experiments: Sequence[Experiment], splits: Sequence[np.ndarray]) -> tuple[float, float]:
    """The grey level, and the root mean square about it, from training frames alone."""
    moments = np.zeros((len(experiments), 3))
    for row, each, split in zip(moments, experiments, splits, strict=True):
        frames = np.flatnonzero(split == TRAIN)
        for some_frames in np.array_split(frames, len(frames) * each.stimulus[0].size // _CHUNK + 1):
            values = each.stimulus[some_frames].astype(float).ravel()
            row += len(values), values.sum(), values @ values
    greys = {}
    for (count, total, squares), each in zip(moments, experiments, strict=True):
        # Only a stimulus that swings both ways about 0 says what its grey is.
        if each.grey is None and total**2 > 0.2 * count * squares:
            low, high = np.nanmin(each.stimulus), np.nanmax(each.stimulus)
            raise InputError(
                f"The stimulus of {each.name} runs from {low:g} to {high:g}, so its grey level is not evident. Give "
                "dataset.grey=VALUE, or dataset.grey=mean for the mean of the training frames."
            )
        if each.grey is None and np.nanmin(each.stimulus) >= 0 and squares:
            raise InputError(f"The stimulus of {each.name} is never negative. If 0 is grey, give dataset.grey=0.")
        greys[each.grey or 0.0] = each.name
    if len(greys) > 1:
        levels = " but ".join(f"{grey} in {name}" for grey, name in greys.items())
        raise InputError(f"The grey level is {levels}. Save the stimuli in the same units to pool them.")
    count, total, squares = moments.sum(0)
    (grey,) = greys
    grey = float(np.float32(total / max(count, 1) if grey == "mean" else grey))
    power = (moments @ [grey**2, -2 * grey, 1]) / np.maximum(moments[:, 0], 1)
    for each, own, frames in zip(experiments, power, moments[:, 0], strict=True):
        if frames and own <= 1e-12 * grey**2:
            raise InputError(f"The stimulus of {each.name} is grey throughout its training frames.")
        if frames and own < power.max() / 20**2:
            strongest = experiments[int(power.argmax())]
            raise InputError(
                f"The stimulus of {each.name} is over 20 times weaker than that of {strongest.name}. "
                "Save the stimuli in the same units to pool them."
            )
    return grey, float(np.sqrt(power @ moments[:, 0] / max(count, 1)))


def _smallest_type(experiments: Sequence[Experiment], grey: float) -> str:
    """The narrowest that keeps every value."""
    with np.errstate(invalid="ignore"):
        for kind in ("|i1", "|u1", "<i2"):
            stimuli = (np.array(grey), *(each.stimulus for each in experiments))
            if all(((values.astype(kind) == values) | np.isnan(values)).all() for values in stimuli):
                return kind
    return "<f4"
