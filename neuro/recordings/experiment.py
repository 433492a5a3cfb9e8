"""One experiment: a stimulus, frame by frame, and the spikes counted in each frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuro.errors import InputError, some


@dataclass(frozen=True, eq=False)
class Experiment:
    """Neurons that were recorded together. Making one checks it.

    Attributes
    ----------
    stimulus
        ``(frame, *space, *channel)``, as it was on the screen.
    counts
        ``(frame, neuron)``; NaN where the data filter is 0.
    trial
        ``(frame,)``: a number that changes at each trial's edge, and is −1 between trials.
    multi
        ``(neuron,)``: which are multi-units.
    eye
        ``(frame, spatial axis)``: the direction of gaze in bars, positive towards higher bar numbers.
    notes
        What was left out in reading it.
    """

    name: str
    stimulus: np.ndarray
    counts: np.ndarray
    neurons: Sequence[str]
    trial: np.ndarray
    multi: np.ndarray
    spatial_axes: int
    frame_rate: float | None = None
    grey: float | str | None = None
    bar_width_deg: float | None = None
    eye: np.ndarray | None = None
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        frames = len(self.stimulus)
        for what, values in {"spike counts": self.counts, "trial numbers": self.trial, "eye trace": self.eye}.items():
            if values is not None and len(values) != frames:
                raise InputError(f"The stimulus has {frames:,} frames, but the {what} have {len(values):,}.")
        if not self.stimulus.size or not self.counts.size:
            raise InputError(f"It has no {'neurons' if self.stimulus.size else 'stimulus'}.")
        for what, count in {"names": len(self.neurons), "multi-unit flags": len(self.multi)}.items():
            if count != self.counts.shape[1]:
                raise InputError(f"It has {self.counts.shape[1]} neurons, but {count} {what}.")
        if len(set(self.neurons)) < len(self.neurons):
            raise InputError(f"Two neurons have the same name among {some(self.neurons)}.")
        if not 0 <= self.spatial_axes <= min(2, self.stimulus.ndim - 1):
            raise InputError(
                f"Frames of shape {self.stimulus.shape[1:]} cannot have {self.spatial_axes} spatial axes. Give "
                "dataset.spatial_axes=0, 1 or 2; the axes after those are channels."
            )
        if self.eye is not None and self.eye.shape[1:] != (self.spatial_axes,):
            raise InputError(
                f"The eye trace has {self.eye.shape[1]} columns, and needs one for each of the stimulus's "
                f"{self.spatial_axes} spatial axes. To ignore it, give dataset.eye=false."
            )
        if self.eye is not None:
            gaze = self.eye[np.isfinite(self.eye).all(1) & (self.trial >= 0)]
            if 2 * np.sum((np.abs(gaze) >= self.stimulus.shape[1 : 1 + self.spatial_axes]).any(1)) > len(gaze):
                raise InputError(
                    f"The eye position is typically {np.median(np.abs(gaze), 0).max():g} bars or pixels from 0, which "
                    "shifts the whole stimulus out of sight. Give it from the fixation point and in the stated unit, "
                    "or ignore it with dataset.eye=false."
                )
        if not (self.grey in (None, "mean") or (isinstance(self.grey, int | float) and np.isfinite(self.grey))):
            raise InputError(f"Its grey level must be a number or 'mean', not {self.grey!r}.")
        for name, counts in zip(self.neurons, self.counts.T, strict=True):
            wrong = (counts < 0) | (counts != np.floor(counts)) | (counts >= 2**16 - 1)
            if (wrong := wrong & ~np.isnan(counts) & (self.trial >= 0)).any():
                at = int(wrong.argmax())
                raise InputError(
                    f"Neuron {name} has the {'negative ' * bool(counts[at] < 0)}count {counts[at]:g} in frame {at} "
                    "(from 0). Counts are whole numbers of spikes, and NaN marks a bin with no data."
                )

    def without_gaps(self) -> "Experiment":
        """Frames whose stimulus or eye position is unknown, as in a blink, lie between trials."""
        known = np.isfinite(self.stimulus).reshape(len(self.trial), -1).all(1)
        if self.eye is not None:
            known &= np.isfinite(self.eye).all(1)
        if known.all():
            return self
        if not known.any():
            raise InputError("Every frame lacks a stimulus value or an eye position. Is a column empty?")
        note = f"{np.sum(~known):,} frames have no stimulus value or eye position, and are left out."
        return replace(self, trial=np.where(known, self.trial, -1), notes=[*self.notes, note])

    def coarser(self, frames: int) -> "Experiment":
        """With the stimulus averaged, and the spikes summed, over so many frames within each trial."""
        if frames == 1:
            return self
        spans = [(start, stop) for start, stop in runs(self.trial) if self.trial[start] >= 0]
        firsts = [np.arange(start, stop - frames + 1, frames) for start, stop in spans]
        bins = np.concatenate([[], *firsts]).astype(int)[:, None] + np.arange(frames)
        if not len(bins):
            raise InputError(f"No trial of {self.name} is as long as dataset.frames_per_bin={frames}.")
        return replace(
            self,
            stimulus=self.stimulus[bins].mean(1, dtype=np.float32),
            counts=self.counts[bins].sum(1),
            trial=np.repeat(np.arange(len(firsts)), [len(each) for each in firsts]),
            frame_rate=self.frame_rate and self.frame_rate / frames,
            eye=None if self.eye is None else self.eye[bins].mean(1),
        )

    def seen(self, frames: np.ndarray, grey: float) -> np.ndarray:
        """Some frames as they fell on the retina: shifted by the eye position, to the nearest bar, with grey beyond."""
        seen = self.stimulus[frames].astype(np.float32)
        for axis in range(1, 1 + self.spatial_axes) if self.eye is not None else ():
            size, shift = seen.shape[axis], np.rint(self.eye[frames, axis - 1])  # type: ignore[index]
            source = np.arange(size) + np.clip(shift, -size, size).astype(int)[:, None]
            source = np.expand_dims(source, [other for other in range(1, seen.ndim) if other != axis])
            shifted = np.take_along_axis(seen, source.clip(0, size - 1), axis)
            seen = np.where((source >= 0) & (source < size), shifted, np.float32(grey))
        return seen


def runs(*labels: np.ndarray) -> np.ndarray:
    """``(run, start|stop)`` of the stretches in which none of the labels changes."""
    changes = np.flatnonzero(np.any([each[1:] != each[:-1] for each in labels], axis=0)) + 1
    edges = np.concatenate([[0], changes, [len(labels[0])]])
    return np.column_stack([edges[:-1], edges[1:]])


def numbered(*labels: np.ndarray) -> np.ndarray:
    """Each frame's run, from 0."""
    spans = runs(*labels)
    return np.repeat(np.arange(len(spans)), spans[:, 1] - spans[:, 0])
