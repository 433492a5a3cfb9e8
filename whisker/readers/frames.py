"""An experiment from a source: the stimulus frame by frame, and the spikes that are counted in each frame."""

from functools import reduce

import numpy as np

from neuro.recordings.experiment import Experiment
from neuro.recordings.likelihoods import POISSON, QUASI_POISSON
from neuro.recordings.spikes import EDGE, overlaps
from neuro.recordings.stretches import numbered
from whisker.errors import InputError
from whisker.readers import clocks, traces
from whisker.readers.frame_clock import FrameClock
from whisker.readers.given_times import first_frame_time, trial_edges
from whisker.readers.labels import Labels
from whisker.readers.selection import (
    ChosenUnits,
    are_flags,
    columns_of_units,
    matching,
    select_units,
    unwanted_rows,
)
from whisker.readers.source import Source
from whisker.readers.trials import invalid_times
from whisker.readers.units import is_trial, neuron_names, read_spikes
from whisker.readers.unused_frames import KnownOfFrames, refuse_unused_of_frames
from whisker.readers.variables import ColumnView, Variables
from whisker.readers.vocabulary import known_unit, unit_in_name


class FrameReader:
    """From a source's variables to an experiment. Time is their first axis or, if only that fits, their last."""

    def __init__(self, source: Source, variables: Variables) -> None:
        self.source, self.variables, self.options = source, variables, source.options
        spikes = source.spikes
        stimulus = variables.find("stimulus")
        has_counts = not spikes.is_table and not self.options.named("spike_times")
        self.counts = None
        if has_counts and (self.options.named("responses") or not spikes.has("spike_times")):
            self.counts = traces.find_responses(spikes)
        elif has_counts:
            self.counts = spikes.find("counts")
        self.has_two_clocks = self.counts is not None and traces.has_own_clock(source, self.counts)
        if self.counts is None and (self.options.likelihood not in (None, POISSON) or self.options.response_rate):
            raise InputError(
                "dataset.likelihood and dataset.response_rate are for an array of responses, and not for spike times. "
                f"It has {spikes.listed()}. If one of those holds them, name it with dataset.names.responses=NAME."
            )
        if stimulus is None or not (self.counts or spikes is not variables or spikes.has("spike_times")):
            if stimulus is not None and self.options.named("spike_times"):
                spikes.find("spike_times")
            raise InputError(
                f"Its layout is unknown: it has {variables.listed()}. Say which is which, with "
                "dataset.names.stimulus=NAME and either dataset.names.counts=NAME or dataset.names.spike_times=NAME. "
                "Name other responses, such as calcium, with dataset.names.responses=NAME, and flashed images with "
                "dataset.names.images=NAME. If the spikes are in another file, give dataset.spikes=FILE."
            )
        self.times = variables.find("frame_times")
        self.bins_per_frame = self.options.bins_per_frame or 1
        lengths = variables[self.times].shape if self.times else ()
        if self.counts and not self.has_two_clocks:
            lengths = tuple(length // self.bins_per_frame for length in spikes[self.counts].shape)
        self.stimulus = _time_first(np.atleast_1d(variables.numbers(stimulus)), lengths)
        self.frames = len(self.stimulus)

    def experiment(self, check_unused: bool) -> Experiment:
        source, variables, options = self.source, self.variables, self.options
        trial, has_trials = self._trials()
        clock, rate, trial = self._clock(trial)
        trial = self._chosen_frames(trial, clock)
        if self.times is not None and clock is not None:
            trial = clock.trials(trial)
        filters, bad_bins = variables.find("filters"), variables.find("bad_bins")
        width = options.reconcile("bar_width_deg", variables.fact("bar_width_deg"))
        axes = options.reconcile("spatial_axes", variables.fact("spatial_axes"))
        grey = options.reconcile("grey", variables.fact("grey"))
        eye = self._eye(width)
        extras = {role: self._labels(role) for role in ("stimulus_id", "split")}
        covariates = {name: self._by_frame(name, f"values of {name!r}") for name in self._covariates()}

        counts, neurons, selection, total = self._read_counts(clock) if self.counts else self._count_spikes(clock)
        if filters is not None:
            counts = np.where(self._mask(filters, total, selection), counts, np.float32(np.nan))
        if bad_bins is not None:
            counts = np.where(self._mask(bad_bins, total, selection), np.float32(np.nan), counts)
        if check_unused:
            known = KnownOfFrames(self.frames, total, has_trials, self.times is not None, None if self.counts else rate)
            refuse_unused_of_frames(variables, known)
        return Experiment(
            likelihood=self._likelihood(counts, trial),
            stimulus=self.stimulus,
            counts=counts,
            frame_rate=rate,
            bins_per_frame=self.bins_per_frame,
            name=source.name,
            neurons=neurons,  # type: ignore[arg-type]
            trial=trial,
            multi=selection.multi,
            spatial_axes=None if axes is None else int(axes),
            grey=grey,
            bar_width_deg=width,
            eye=eye,
            covariates=covariates,
            stimulus_id=extras["stimulus_id"],
            split=extras["split"],
            notes=source.notes,
        )

    def _likelihood(self, responses: np.ndarray, trial: np.ndarray) -> str | None:
        if self.counts is None:
            return None
        is_counts = self.source.spikes.role_of(self.counts) == "counts"
        likelihood = traces.likelihood_of(self.source, self.counts, responses if is_counts else responses[trial >= 0])
        if self.has_two_clocks and likelihood in (None, POISSON):
            return QUASI_POISSON  # several samples in one frame are averaged, and so are no longer counts
        return likelihood

    def _by_frame(self, name: str, what: str, variables: Variables | None = None) -> np.ndarray:
        """``(frame, column)``."""
        variables = variables or self.variables
        shape = variables[name].shape or (1,)
        if len(shape) > 2 or self.frames not in shape:
            raise InputError(f"The stimulus has {self.frames:,} frames, but the {what} have the shape {shape}.")
        values = np.atleast_1d(variables.numbers(name))
        return values.reshape(self.frames, -1) if len(values) == self.frames else values.T

    def _mask(self, name: str, total: int, selection: ChosenUnits) -> np.ndarray:
        """``(bin, 1 or kept neuron)``: where a variable is true, or above 0. It has a row for each frame or bin."""
        if self.bins_per_frame == 1:
            return self._mask_of_frames(name, total, selection)
        if self.frames * self.bins_per_frame in self.variables[name].shape:
            return _of_kept(self._by_bin(name, "data filters", self.variables), total, selection)
        return self._mask_of_frames(name, total, selection).repeat(self.bins_per_frame, axis=0)

    def _mask_of_frames(self, name: str, total: int, selection: ChosenUnits) -> np.ndarray:
        variables = self.variables
        if variables[name].is_vector and not variables.holds_numbers(name) and are_flags(variables.labels(name)):
            self._one_each(name, "data filters")
            return matching(variables.labels(name), 1)[:, None]
        return _of_kept(self._by_frame(name, "data filters"), total, selection)

    def _by_bin(self, name: str, what: str, variables: Variables) -> np.ndarray:
        """``(bin, column)``."""
        if self.bins_per_frame == 1:
            return self._by_frame(name, what, variables)
        bins, shape = self.frames * self.bins_per_frame, variables[name].shape
        if len(shape) > 2 or bins not in shape:
            raise InputError(
                f"With {self.frames:,} frames and dataset.bins_per_frame={self.bins_per_frame}, the {what} need "
                f"{bins:,} rows, but they have the shape {shape}. Finer bins need spike times, or counts in those bins."
            )
        values = variables.numbers(name)
        return values.reshape(bins, -1) if len(values) == bins else values.T

    def _one_each(self, name: str, what: str) -> None:
        if not self.variables[name].is_vector or self.variables[name].size != self.frames:
            shape = self.variables[name].shape
            raise InputError(f"The stimulus has {self.frames:,} frames, but the {what} have the shape {shape}.")

    def _labels(self, role: str) -> np.ndarray | None:
        name = self.variables.find(role, self.frames)
        if name is None:
            return None
        self._one_each(name, f"values of {name!r}")
        labels = self.variables.labels(name)
        return np.array([label if is_trial(label) else "" for label in labels.names])[labels.codes]

    def _covariates(self) -> list[str]:
        names = [self.variables.resolve(name, "dataset.names.covariates") for name in self.options.named("covariates")]
        self.variables.use(*names)
        return names

    def _trials(self) -> tuple[np.ndarray, bool]:
        """Each frame's trial, and whether the file gives it. Ids of another length may be those of trials or spikes."""
        variables = self.variables
        names = variables.find_all("trial", None if self.options.named("trial") else self.frames)
        if not names:
            others = [variables[name].size for role in ("spike_times", "onset") for name in variables.candidates(role)]
            names = [name for name in variables.candidates("trial") if variables[name].size not in others]
        for name in names:
            self._one_each(name, "trial numbers")
        if not names:
            return np.zeros(self.frames, int), False
        labels = [variables.labels(name) for name in names]
        inside = np.all([each.where(map(is_trial, each.names)) for each in labels], axis=0)
        return np.where(inside, numbered(reduce(Labels.joined, labels).codes), -1), True

    def _rate(self) -> float | None:
        rate = self.variables.fact("frame_rate")
        duration = self.variables.find("frame_duration")
        if duration is not None:
            seconds = clocks.read_times(self.source, self.variables, duration)
            if seconds.size != 1 or not seconds.item() > 0:
                raise InputError(f"{duration!r} must be one positive number, the duration of a frame.")
            rate = 1 / seconds.item()
        rate = self.options.reconcile("frame_rate", rate)
        if rate is not None and not (isinstance(rate, int | float) and 0 < rate < np.inf):
            raise InputError(f"The frame rate must be a positive number of hertz, not {rate!r}.")
        return rate

    def _clock(self, trial: np.ndarray) -> tuple[FrameClock | None, float | None, np.ndarray]:
        """The clock and the frame rate, if they are known, and the trials cut where frames were lost."""
        rate, clock = self._rate(), None
        if self.times is not None:
            self._one_each(self.times, "frame times")
            times = clocks.read_times(self.source, self.variables, self.times).ravel()
            clock = FrameClock(times + self._first_frame_time() if times[0] == 0 else times)
            if rate is not None and abs(clock.rate / rate - 1) > 0.01:
                raise InputError(
                    f"Its frame times give {clock.rate:g} Hz, but the frame rate is stated as {rate:g} Hz."
                )
            rate = clock.rate
        steps = self._counter_steps(trial, clock)
        if clock is None and (steps != 1).any():
            trial = np.where(trial < 0, -1, numbered(trial, np.cumsum(np.append(0, steps != 1))))
            if (steps > 1).any():
                lost = int(np.sum(steps[steps > 1] - 1))
                self.source.notes.append(f"Its frame numbers skip {lost:,} frames, which are left out.")
        if clock is None and rate is not None and self.frames > 1:
            first = self._first_frame_time()
            clock = FrameClock(first + np.append(0, np.cumsum(np.maximum(steps, 1))) / rate)
            if not self.counts or self.has_two_clocks:
                self.source.clock.append(f"frames evenly spaced from time {first:g}")
        return clock, rate, trial

    def _first_frame_time(self) -> float:
        """Beside counts it matters only if there are other times: those of trials, or invalid ones."""
        table = self.source.trials
        has_other_times = table is not None and (table.has("stop_time") or table.has("invalid_times"))
        if self.counts and not has_other_times and not self.has_two_clocks:
            return 0.0
        return first_frame_time(self.source)

    def _counter_steps(self, trial: np.ndarray, clock: FrameClock | None) -> np.ndarray:
        """By how much the file's frame numbers rise from each frame to the next. Without any, they rise by 1."""
        name = self.variables.find("frame_numbers", self.frames)
        ones = np.ones(self.frames - 1, np.int64)
        if name is None:
            return ones
        self._one_each(name, "frame numbers")
        numbers = self.variables.numbers(name, missing=False).ravel().astype(np.float64)
        steps, problem = np.diff(numbers), None
        if clock is not None:
            is_regular = np.mean(steps == 1) > 0.8
            if is_regular and ((steps > 1) & ~clock.paused[:-1] & (np.diff(trial) == 0)).any():
                problem = "skips frames where the frame times do not. Correct the times"
        elif not (np.abs(numbers) < 2**53).all() or (numbers % 1).any() or np.sum(steps != 1) > max(len(steps) / 5, 1):
            problem = "does not count the frames one by one. If it says which image was shown, name it stimulus_id"
        elif not self.counts and numbers[0] not in (0, 1):
            problem = f"begins at {numbers[0]:g}, so it is not clear which frame was shown at time 0. Give frame times"
        elif not self.counts and ((steps < 1) & (np.diff(trial) == 0)).any():
            problem = "begins again, so it is not clear when the later frames were shown. Give frame times"
        if problem:
            self.options.refuse(name, f"{name!r} {problem}.")
        return ones if problem or clock is not None else steps.astype(np.int64)

    def _chosen_frames(self, trial: np.ndarray, clock: FrameClock | None) -> np.ndarray:
        """The trials, without the frames that lie outside a table of trials, in invalid times, or are not asked for."""
        source, table = self.source, self.source.trials
        edges = trial_edges(source, self.frames)
        invalid, before = invalid_times(source), trial >= 0
        if clock is None and (edges or len(invalid)):
            raise InputError("It gives the times of trials, but not of frames. Give dataset.frame_rate= in Hz.")
        if table is not None and edges and clock is not None:
            with table.reading():
                trial = _within_trials(source, table, *edges, clock, trial)
        else:
            columns = ColumnView(self.frames).add(self.variables, self.variables.vectors(self.frames))
            unwanted = unwanted_rows(columns, source, "frames")
            if unwanted:
                is_unwanted = np.any(list(unwanted.values()), axis=0)
                trial = np.where(is_unwanted | (trial < 0), -1, numbered(trial, is_unwanted))
        if clock is not None and len(invalid):
            trial = np.where(overlaps(invalid, clock.onsets + EDGE, clock.offsets - EDGE), -1, trial)
        left_out = np.sum(before & (trial < 0))
        if left_out and (trial < 0).all():
            raise InputError("No frame is left: all lie outside its trials or in invalid times, or are not asked for.")
        if left_out:
            source.notes.append(f"{left_out:,} frames lie outside its trials or in invalid times, and are left out.")
        return trial

    def _eye(self, bar_width_deg: float | None) -> np.ndarray | None:
        """In bars or pixels."""
        name = self.variables.find("eye") if self.options.eye else None
        if name is None:
            return None
        spelled = self.variables.fact("eye_unit") or self.variables[name].unit
        unit = self.options.reconcile("eye_unit", unit_in_name(name) or known_unit(spelled))
        eye = self._by_frame(name, "eye positions")
        if unit in ("bars", "pixels"):
            return eye
        if unit == "degrees" and bar_width_deg:
            return eye / bar_width_deg
        needed = "dataset.bar_width_deg=" if unit == "degrees" else "its unit, dataset.eye_unit=bars or degrees"
        raise InputError(f"To use its eye position, give {needed}. To ignore it, give dataset.eye=false.")

    def _read_counts(self, clock: FrameClock | None) -> tuple[np.ndarray, list[str], ChosenUnits, int]:
        source, spikes = self.source, self.source.spikes
        with spikes.reading():
            name = str(self.counts)
            counts = traces.in_frames(source, name, clock) if self.has_two_clocks else self._responses_by_frame(name)
            names = neuron_names(spikes)
            if counts.shape == self.stimulus.shape[:2] and not names:
                source.notes.append(
                    f"It is read as {self.frames:,} frames and {counts.shape[1]:,} neurons. If the axes of the "
                    "stimulus and the counts are trials and time instead, join the trials end to end and number them "
                    "in 'trial'."
                )
            names = names or [str(number) for number in range(1, counts.shape[1] + 1)]
            if len(names) != counts.shape[1]:
                raise InputError(f"It has {counts.shape[1]} neurons, but {len(names)} names.")
            selection = select_units(source, names, columns_of_units(source, names))
        if len(selection.kept) < len(names):
            counts = counts[:, selection.kept]
        return counts.astype(np.float32, copy=False), [names[place] for place in selection.kept], selection, len(names)

    def _responses_by_frame(self, name: str) -> np.ndarray:
        spikes = self.source.spikes
        is_counts, shape = spikes.role_of(name) == "counts", spikes[name].shape
        try:
            return self._by_bin(name, "spike counts" if is_counts else "responses", spikes)
        except InputError as error:
            if len(shape) == 3:
                raise InputError(
                    f"{error} If the frames are flashed images, give dataset.names.images="
                    f"{self.variables.find('stimulus')}. If they are a movie, join its repeats end to end."
                ) from None
            if is_counts or self.frames in shape:
                raise
            raise InputError(
                f"{error} If they have their own clock, name their times with dataset.names.response_times=NAME, or "
                "give dataset.response_rate= in Hz."
            ) from None

    def _count_spikes(self, clock: FrameClock | None) -> tuple[np.ndarray, list[str], ChosenUnits, int]:
        source = self.source
        for name in source.spikes.candidates("spike_times", usual=["spikes"]) if not source.spikes.is_table else ():
            if self.frames in source.spikes[name].shape and not self.options.named("spike_times"):
                raise InputError(
                    f"{name!r} has a value for each frame, so it could hold counts or times. Say which, with "
                    f"dataset.names.counts={name} or dataset.names.spike_times={name}."
                )
        spikes = read_spikes(source)
        if clock is None:
            raise InputError(
                "It has spike times but no frame times. Name them with dataset.names.frame_times=NAME or, if the "
                "frames are evenly spaced from time 0, give dataset.frame_rate= in Hz."
            )
        with source.spikes.reading():
            units = spikes.units(source)
        clocks.check_same_clock(source, units, clock.onsets[0], clock.offsets[-1], "stimulus")
        return clock.count(units, source.notes, self.bins_per_frame), spikes.ids, spikes.selection, spikes.total


def _of_kept(filters: np.ndarray, total: int, selection: ChosenUnits) -> np.ndarray:
    """Where the data filters of the neurons that are kept are above 0."""
    if filters.shape[1] not in (1, total):
        raise InputError(f"It has {total} neurons, but data filters for {filters.shape[1]}.")
    return (filters if filters.shape[1] == 1 else filters[:, selection.kept]) > 0


def _time_first(stimulus: np.ndarray, lengths: tuple[int, ...]) -> np.ndarray:
    if not stimulus.size:
        raise InputError("What should be the stimulus is empty.")
    if stimulus.shape[-1] > len(stimulus) and (stimulus.shape[-1] in lengths or len(stimulus) == 1):
        stimulus = np.moveaxis(stimulus, -1, 0)
    return stimulus.reshape(len(stimulus), *(size for size in stimulus.shape[1:] if size > 1))


def _within_trials(
    source: Source, table: Variables, start: str, stop: str, clock: FrameClock, trial: np.ndarray
) -> np.ndarray:
    """Each frame's trial, where a table gives the trials' times."""
    table.use(start, stop)
    starts, stops = (clocks.read_times(source, table, name).ravel() for name in (start, stop))
    if len(starts) != len(stops):
        raise InputError(f"It has {len(starts):,} values of {start!r}, but {len(stops):,} of {stop!r}.")
    is_wanted = np.isfinite(starts) & np.isfinite(stops)
    for is_unwanted in unwanted_rows(ColumnView(len(starts)).add(table, table.vectors(len(starts))), source).values():
        is_wanted &= ~is_unwanted
    rows = np.full(len(trial), -1)
    for row in np.flatnonzero(is_wanted):
        rows[slice(*np.searchsorted(clock.onsets, [starts[row] - EDGE, stops[row] - EDGE]))] = row
    return np.where((rows < 0) | (trial < 0), -1, numbered(rows, trial))
