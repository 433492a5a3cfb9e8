"""One experiment: a stimulus, frame by frame, and the spikes counted in each frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neuro.errors import InputError, some
from neuro.recordings import images as flashed
from neuro.recordings.arguments import (
    as_columns,
    as_covariates,
    as_split_names,
    as_stimulus_ids,
    check_size,
    checked_bins_per_frame,
    checked_grey,
    checked_spatial_axes,
    names_of_neurons,
    positive_or_none,
)
from neuro.recordings.conversion import as_codes, as_flags, as_numbers
from neuro.recordings.likelihoods import (
    GAUSSIAN,
    HOW_TO_CHOOSE,
    LIKELIHOODS,
    MOST_SPIKES,
    POISSON,
    QUASI_POISSON,
    evident_likelihood,
)
from neuro.recordings.stretches import coarse_bins, trial_spans


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Experiment:
    """A stimulus, and the spikes of neurons that were recorded together while it was shown.

    Time is the first axis of every array. Arrays may be lists, NumPy arrays of any real type, pandas objects or
    PyTorch tensors. A value that is masked, NaN or None is missing, and is never used. Your arrays are never changed.
    They are not copied either if they already have the right type, so do not change them before fitting.

    Parameters
    ----------
    stimulus
        ``(frame, *space, *channel)``, as it was on the screen, in any unit. Axes of length 1 are dropped. A frame with
        a missing value is left out.
    counts
        ``(frame, neuron)``, or ``(frame,)`` for one neuron: the whole number of spikes in each frame or, if you give
        a ``likelihood``, any other response. A missing value leaves out that bin of that neuron only.
    frame_rate
        Frames per second, in Hz. Without it, reports give times in frames.
    bins_per_frame
        For bins finer than a frame: ``counts`` then has this many rows for each frame, one after the other.
    name
        What reports call the experiment. Experiments without a name are numbered when they are fitted.
    neurons
        ``(neuron,)``: their names. The default is the columns' names if ``counts`` is a table, and else 1, 2, 3...
    trial
        ``(frame,)``: a number or name that changes at each trial's edge. It is negative or missing between trials.
        A model never looks back across an edge. The default is one long trial.
    multi
        ``(neuron,)``: true for multi-units. By default all are single units.
    spatial_axes
        How many axes of a frame are space: 0, 1 or 2. The others are channels. By default all are space.
    grey
        The stimulus value that is no stimulus, or ``"mean"`` for the mean of the training frames. It is needed unless
        the stimulus swings about 0.
    bar_width_deg
        The width of one bar or pixel, in degrees.
    eye
        ``(frame, spatial axis)``: the direction of gaze in bars or pixels, positive towards higher bar numbers.
    covariates
        Other things that were measured, such as running speed, by name: a dict or a table, with ``(frame,)`` or
        ``(frame, column)`` numbers under each name. A network is given them if it has the keyword ``covariates``.
        A frame with a missing value is left out.
    stimulus_id
        ``(frame,)``: a number or name for the image or clip on the screen, missing or negative where there is none.
        All frames with one id are put in one split, in every experiment that is fitted with this one.
    split
        ``(frame,)``: your own split, as ``"train"``, ``"val"``, ``"test"``, ``"repeats"`` (a frozen sequence that is
        scored apart) or ``"none"`` (not used). If no frame is ``"val"``, some training frames are taken for it.
    likelihood
        For responses that are not counts. ``"gaussian"`` suits fluorescence, ΔF/F and voltage, which get a linear
        output. ``"quasi_poisson"`` suits rates, trial means and deconvolved events, in any unit, and is what
        ``"poisson"`` becomes if the values are not whole numbers.
    by_repeat
        ``(frame, neuron, repeat)``: each trial's response, if the frames are flashed images and ``counts`` holds the
        means. `from_images` fills it in.
    notes
        Sentences on what was left out in reading the experiment. Fits and reports repeat them.

    Raises
    ------
    InputError
        If the arrays differ in their numbers of frames, or a value is not of the kind described above. Also past
        200 million frames, 100,000 neurons, or 2³⁵ stimulus values or counts.

    Examples
    --------
    >>> import neuro
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> stimulus = rng.choice([-1, 1], size=(6000, 12))  # one minute of 12 flickering bars
    >>> counts = rng.poisson(np.exp(stimulus[:, [3, 8]] - 2))  # two neurons that each follow one bar
    >>> neuro.Experiment(stimulus, counts, frame_rate=100)
    Experiment(2 neurons, 6,000 frames of shape (12,) at 100 Hz)
    >>> split = ["train"] * 5000 + ["test"] * 1000
    >>> neuro.Experiment(stimulus, counts[:, 0], name="day1", split=split)
    Experiment('day1', 1 neuron, 6,000 frames of shape (12,), with split)
    """

    stimulus: np.ndarray
    counts: np.ndarray
    frame_rate: float | None
    bins_per_frame: int
    name: str
    neurons: Sequence[str]
    trial: np.ndarray
    multi: np.ndarray
    spatial_axes: int
    grey: float | str | None
    bar_width_deg: float | None
    eye: np.ndarray | None
    covariates: Mapping[str, np.ndarray]
    stimulus_id: np.ndarray | None
    split: np.ndarray | None
    likelihood: str
    by_repeat: np.ndarray | None
    notes: Sequence[str]

    def __init__(
        self,
        stimulus: ArrayLike,
        counts: ArrayLike,
        frame_rate: float | None = None,
        *,
        bins_per_frame: int = 1,
        name: str = "",
        neurons: ArrayLike | None = None,
        trial: ArrayLike | None = None,
        multi: ArrayLike | None = None,
        spatial_axes: int | None = None,
        grey: float | str | None = None,
        bar_width_deg: float | None = None,
        eye: ArrayLike | None = None,
        covariates: Mapping[str, ArrayLike] | None = None,
        stimulus_id: ArrayLike | None = None,
        split: ArrayLike | None = None,
        likelihood: str | None = None,
        by_repeat: np.ndarray | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        frames = as_numbers(stimulus, "stimulus")
        frames = frames.reshape(len(frames), *(size for size in frames.shape[1:] if size != 1))
        spikes = as_columns(counts, "spike counts")
        check_size(frames, spikes)
        spikes = spikes.astype(np.float32, copy=False)
        fields = {
            "stimulus": frames,
            "counts": spikes,
            "frame_rate": positive_or_none(frame_rate, "frame_rate", "hertz"),
            "bins_per_frame": checked_bins_per_frame(bins_per_frame),
            "name": str(name or ""),
            "neurons": names_of_neurons(neurons, counts, spikes.shape[1]),
            "trial": np.zeros(len(frames), int) if trial is None else as_codes(trial, "trial numbers"),
            "multi": np.zeros(spikes.shape[1], bool) if multi is None else as_flags(multi, "multi-unit flags"),
            "spatial_axes": checked_spatial_axes(spatial_axes, frames),
            "grey": checked_grey(grey),
            "bar_width_deg": positive_or_none(bar_width_deg, "bar_width_deg", "degrees"),
            "eye": None if eye is None else as_columns(eye, "eye trace"),
            "covariates": as_covariates(covariates),
            "stimulus_id": None if stimulus_id is None else as_stimulus_ids(stimulus_id),
            "split": None if split is None else as_split_names(split),
            "by_repeat": by_repeat,
            "notes": [notes] if isinstance(notes, str) else list(notes),
        }
        for field, value in fields.items():
            object.__setattr__(self, field, value)
        self._check_lengths()
        self._check_eye()
        object.__setattr__(self, "likelihood", self._checked_likelihood(likelihood))
        if self.bins_per_frame > 1 and (self.likelihood != POISSON or by_repeat is not None):
            raise InputError("Bins finer than a frame are for counts of spikes in time. Leave bins_per_frame off.")

    @classmethod
    def from_images(
        cls,
        images: ArrayLike,
        responses: ArrayLike,
        *,
        response_axes: Sequence[str] | None = None,
        likelihood: str | None = None,
        **options: Any,
    ) -> "Experiment":
        """An experiment with flashed images, each of which evoked one response from each neuron in each trial.

        A model sees each image alone, and once for all its trials. All copies of an image are held out together.

        Parameters
        ----------
        images
            ``(image, height, width)`` or ``(image, height, width, channel)``, in any unit. They are used at this size.
        responses
            ``(neuron, image, repeat)``, in the order of ``images``, with NaN for missing trials. Trial means are
            ``(neuron, image)``.
        response_axes
            The order of the responses' axes, such as ``["neuron", "image", "repeat"]``. It is needed unless their
            lengths, the number of ``neurons`` or the missing trials leave only one order.
        likelihood
            As for an `Experiment`. By default it is Poisson for counts and Gaussian for fractions of both signs.
        **options
            Those of an `Experiment`, with a value for each image in place of each frame. ``grey`` is ``"mean"``
            by default. Images with one ``stimulus_id``, such as views of one object, are held out together.

        Returns
        -------
        Experiment
            Its ``counts`` are the means, ``(image, neuron)``, and ``by_repeat`` is ``(image, neuron, repeat)``.

        Examples
        --------
        >>> import neuro
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> images = rng.uniform(0, 255, size=(200, 8, 8))
        >>> responses = rng.poisson(3, size=(12, 200, 4))
        >>> neuro.Experiment.from_images(images, responses, response_axes=["neuron", "image", "repeat"])
        Experiment(12 neurons, 200 images of shape (8, 8), up to 4 repeats)
        """
        pictures, values = as_numbers(images, "images"), as_numbers(responses, "responses")
        names = options.get("neurons")
        axes = flashed.response_axes(values, len(pictures), response_axes, None if names is None else np.size(names))
        by_repeat = np.ascontiguousarray(flashed.in_order_of_axes(values, axes), np.float32)
        if pictures.ndim == 4 and pictures.shape[1] in (3, 4) and pictures.shape[3] > 4:
            raise InputError(
                f"The images have the shape {pictures.shape}, with their colours before their height and width. Move "
                "the colours last, with np.moveaxis(images, 1, -1)."
            )
        if pictures.ndim == 4 and options.get("spatial_axes") is None:
            options["spatial_axes"] = 2
        if options.get("grey") is None:
            options["grey"] = "mean"
        return cls(
            pictures,
            flashed.mean_over_repeats(by_repeat),
            trial=np.where(np.isnan(by_repeat).all((1, 2)), -1, np.arange(len(pictures))),
            likelihood=likelihood or evident_likelihood(by_repeat),
            by_repeat=by_repeat,
            **options,
        )

    def __repr__(self) -> str:
        parts = [repr(self.name)] if self.name else []
        parts.append("1 neuron" if len(self.neurons) == 1 else f"{len(self.neurons):,} neurons")
        rate = f" at {self.frame_rate:g} Hz" if self.frame_rate else ""
        what = "frames" if self.by_repeat is None else "images"
        parts.append(f"{len(self.stimulus):,} {what} of shape {self.stimulus.shape[1:]}{rate}")
        trials = len(trial_spans(self.trial))
        if self.by_repeat is None and trials > 1:
            parts.append(f"{trials:,} trials")
        if self.by_repeat is not None and self.by_repeat.shape[2] > 1:
            parts.append(f"up to {self.by_repeat.shape[2]:,} repeats")
        if self.likelihood != POISSON:
            parts.append(self.likelihood)
        extras = [name for name in ("eye", "stimulus_id", "split") if getattr(self, name) is not None]
        if self.covariates:
            extras.append("covariates")
        if extras:
            parts.append(f"with {' and '.join(extras)}")
        return f"Experiment({', '.join(parts)})"

    def _check_lengths(self) -> None:
        frames = len(self.stimulus)
        if self.bins_per_frame > 1 and len(self.counts) != frames * self.bins_per_frame:
            raise InputError(
                f"With {frames:,} frames and bins_per_frame={self.bins_per_frame}, the spike counts need "
                f"{frames * self.bins_per_frame:,} rows, but they have {len(self.counts):,}."
            )
        for_each_frame = {
            "spike counts": self.counts if self.bins_per_frame == 1 else None,
            "trial numbers": self.trial,
            "eye positions": self.eye,
            "stimulus ids": self.stimulus_id,
            "names of splits": self.split,
            **{f"values of the covariate {name!r}": values for name, values in self.covariates.items()},
        }
        for what, values in for_each_frame.items():
            if values is not None and len(values) != frames:
                raise InputError(
                    f"The stimulus has {frames:,} frames, but the {what} have {len(values):,}. Their shapes are "
                    f"{self.stimulus.shape} and {values.shape}, and the first axis of each must be time."
                )
        if not self.stimulus.size or not self.counts.size:
            raise InputError(f"It has no {'neurons' if self.stimulus.size else 'stimulus'}.")
        for what, count in {"names": len(self.neurons), "multi-unit flags": len(self.multi)}.items():
            if count != self.counts.shape[1]:
                raise InputError(f"It has {self.counts.shape[1]} neurons, but {count} {what}.")
        if self.by_repeat is not None and np.shape(self.by_repeat)[:-1] != self.counts.shape:
            raise InputError("by_repeat must be (frame, neuron, repeat). Use Experiment.from_images to fill it in.")
        if len(set(self.neurons)) < len(self.neurons):
            raise InputError(f"Two neurons have the same name among {some(self.neurons)}.")

    def _check_eye(self) -> None:
        if self.eye is None:
            return
        advice = "To ignore it, leave out eye=, or give dataset.eye=false for a file."
        if self.eye.shape[1] != self.spatial_axes:
            raise InputError(
                f"The eye trace has {self.eye.shape[1]} columns, and needs one for each of the stimulus's "
                f"{self.spatial_axes} spatial axes. {advice}"
            )
        gaze = np.abs(self.eye[np.isfinite(self.eye).all(1) & (self.trial >= 0)])
        out_of_sight = (gaze >= self.stimulus.shape[1 : 1 + self.spatial_axes]).any(1)
        if 2 * out_of_sight.sum() > len(gaze):
            raise InputError(
                f"The eye position is typically {np.median(gaze, 0).max():g} bars or pixels from 0, which shifts the "
                f"whole stimulus out of sight. Give it from the fixation point and in the right unit. {advice}"
            )

    def _checked_likelihood(self, given: str | None) -> str:
        """The likelihood, if every response within a trial suits it. Unless one is given, they must be counts."""
        if given not in (None, *LIKELIHOODS):
            raise InputError(f"There is no likelihood={given!r}. Choose from: {', '.join(LIKELIHOODS)}.")
        likelihood = given or POISSON
        responses = self.counts[..., None] if self.by_repeat is None else self.by_repeat
        step = max(2**16 // responses[0].size, 1)
        for start in range(0, len(responses), step):
            values = responses[start : start + step]
            if values.min() >= 0 and values.max() <= MOST_SPIKES and np.array_equal(values, np.floor(values)):
                continue
            in_trial = self.trial_of_bins(start, start + step)[:, None, None] >= 0
            is_no_count = in_trial & ((values > np.floor(values)) | (values > MOST_SPIKES))
            wrong = in_trial & (np.isinf(values) if given == GAUSSIAN else np.isinf(values) | (values < 0))
            if given is None:
                wrong |= is_no_count
            elif given == POISSON and is_no_count.any():
                likelihood = QUASI_POISSON
            if wrong.any():
                row, column, repeat = np.argwhere(wrong)[0]
                raise self._wrong_response(values[row, column, repeat], start + row, column, given)
        return likelihood

    def _wrong_response(self, value: float, frame: int, neuron: int, likelihood: str | None) -> InputError:
        what = "count" if likelihood is None else "response"
        what = f"negative {what}" if value < 0 else what
        place = f"in frame {frame}" if self.by_repeat is None else f"to image {frame}"
        if likelihood is None:
            rule = (
                f"Counts are whole numbers of spikes up to {MOST_SPIKES:,}, not rates, and NaN marks a bin with no "
                f"data. If these are not counts, say what they are. {HOW_TO_CHOOSE}"
            )
        elif np.isinf(value):
            rule = "Mark a missing response with NaN."
        else:
            rule = f"With likelihood={likelihood} none may be negative. Give likelihood=gaussian, or NaN for no data."
        return InputError(f"Neuron {self.neurons[neuron]} has the {what} {value:g} {place} (from 0). {rule}")

    def trial_of_bins(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The trial of each of some rows of ``counts``."""
        start, stop, _ = slice(start, stop).indices(len(self.counts))
        return self.trial[np.arange(start, stop) // self.bins_per_frame]

    def without_gaps(self) -> "Experiment":
        """Frames whose stimulus, eye position or covariate is unknown, as in a blink, are put between trials."""
        measured = [self.stimulus, *self.covariates.values()]
        if self.eye is not None:
            measured.append(self.eye)
        known = np.ones(len(self.trial), bool)
        for values in measured:
            if values.dtype.kind == "f":
                known &= np.isfinite(values).reshape(len(known), -1).all(1)
        if known.all():
            return self
        if not known.any():
            others = ", an eye position or a covariate" if self.covariates else " or an eye position"
            raise InputError(f"Every frame lacks a stimulus value{others}. Is a column empty?")
        what = "stimulus value, eye position or covariate" if self.covariates else "stimulus value or eye position"
        note = f"{np.sum(~known):,} frames have no {what}, and are left out."
        notes = self.notes if note in self.notes else [*self.notes, note]
        return replace(self, trial=np.where(known, self.trial, -1), notes=notes)

    def coarser(self, frames: int) -> "Experiment":
        """With the stimulus and covariates averaged, and the spikes summed, over so many frames within each trial.

        Responses that are not spikes are averaged over the frames that have one.
        A bin whose frames lie in different splits is in none, and one whose frames have different ids has none.
        """
        if frames == 1:
            return self
        if self.by_repeat is not None:
            raise InputError("Flashed images have no bins of time. Leave dataset.frames_per_bin off.")
        if self.bins_per_frame > 1:
            raise InputError("dataset.frames_per_bin widens the bins and bins_per_frame narrows them. Give only one.")
        bins, trial = coarse_bins(self.trial, frames)
        if not len(bins):
            raise InputError(
                f"No trial of {self.name or 'the experiment'} is as long as dataset.frames_per_bin={frames}."
            )

        def shared(labels: np.ndarray | None, otherwise: str) -> np.ndarray | None:
            if labels is None:
                return None
            first = labels[bins[:, :1]]
            return np.where((labels[bins] == first).all(1), first[:, 0], otherwise)

        counts = self.counts[bins]
        return replace(
            self,
            stimulus=self.stimulus[bins].mean(1, dtype=np.float32),
            counts=counts.sum(1) if self.likelihood == POISSON else flashed.mean_over_repeats(counts.swapaxes(1, 2)),
            trial=trial,
            frame_rate=self.frame_rate and self.frame_rate / frames,
            eye=None if self.eye is None else self.eye[bins].mean(1),
            covariates={name: values[bins].mean(1) for name, values in self.covariates.items()},
            stimulus_id=shared(self.stimulus_id, ""),
            split=shared(self.split, "none"),
        )

    def seen(self, frames: np.ndarray, grey: float) -> np.ndarray:
        """Some frames as they fell on the retina: shifted by the eye position, to the nearest bar, with grey beyond."""
        seen = self.stimulus[frames].astype(np.float32)
        if self.eye is None:
            return seen
        for axis in range(1, 1 + self.spatial_axes):
            size, shift = seen.shape[axis], np.rint(self.eye[frames, axis - 1])
            source = np.arange(size) + np.clip(shift, -size, size).astype(int)[:, None]
            source = np.expand_dims(source, [other for other in range(1, seen.ndim) if other != axis])
            shifted = np.take_along_axis(seen, source.clip(0, size - 1), axis)
            seen = np.where((source >= 0) & (source < size), shifted, np.float32(grey))
        return seen
