"""Responses that need not be spikes, such as calcium: finding them, their likelihood, and their own clock."""

import numpy as np

from neuro.errors import some
from neuro.recordings.likelihoods import GAUSSIAN, HOW_TO_CHOOSE, POISSON, evident_likelihood
from neuro.recordings.spikes import EDGE
from whisker.errors import InputError
from whisker.readers import clocks
from whisker.readers.columns import Columns
from whisker.readers.frame_clock import FrameClock
from whisker.readers.source import Source
from whisker.readers.units import neuron_names
from whisker.readers.variables import Variables, check_size, held
from whisker.readers.vocabulary import NAMES, TIME_COLUMNS, is_among

_OPTICAL = ("dff", "df_f", "df_over_f", "delta_f_over_f", "calcium", "fluorescence")
_USUAL = ("responses", "response", *_OPTICAL, "traces", "deconvolved", "rates", "firing_rates")
_TIMES = (*NAMES["response_times"], *TIME_COLUMNS)
_CELL_FLAGS = ("iscell", "accepted")
_SAME_LENGTH = 0.1  # responses that end this near to the stimulus's end, as a share of it, were recorded with it


def has_responses(variables: Variables) -> bool:
    return not variables.is_table and variables.has("responses", _USUAL)


def find_responses(variables: Variables) -> str | None:
    """The variable with the counts or, if there is none or the user names another, with any other responses."""
    counts = None if variables.options.named("responses") else variables.find("counts")
    return counts or variables.find("responses", usual=_USUAL)


def responses_in_columns(columns: Columns) -> Variables:
    """A table with a row for each sample or trial. ``names.responses`` says how its neurons' columns begin."""
    columns.refuse_summaries()
    beginnings = tuple(map(str.casefold, columns.options.named("responses")))
    neurons = [name for name in columns if name.casefold().startswith(beginnings)]
    if not neurons:
        raise InputError(
            f"No column begins with {some(beginnings)}, as dataset.names.responses says. It has {columns.listed()}."
        )
    if not (columns.has("response_times", _TIMES) or columns.has("image_names")):
        columns.keep_rows(columns.table.rows_as_frames())  # a row's place is then all that says which it is
    others = {name: held(columns.load(name)) for name in columns if name not in neurons}
    times = columns.find("response_times", usual=_TIMES)
    if times is not None:
        others[times] = held(columns.numbers(times, missing=False))
    variables = Variables(columns.path, others, columns.options)
    variables.supply("responses", np.column_stack([columns.numbers(name) for name in neurons]))
    variables.supply("neurons", np.array(neurons))
    variables.find("response_times", usual=_TIMES)
    return variables


def refuse_rejected_regions(source: Source) -> None:
    """Suite2p and CaImAn keep the regions that they reject beside the cells, and say which is which in a flag."""
    for variables in source.parts:
        for name in variables.unused():
            if is_among(name, _CELL_FLAGS):
                advice = (
                    f"To keep only the cells, give 'dataset.units={{{name}:1}}'. It needs one flag for each region."
                )
                source.options.refuse(name, f"{name!r} says which regions are cells, and is not used. {advice}")


def likelihood_of(source: Source, name: str, values: np.ndarray) -> str | None:
    """The one that the user gives, or else the one that is evident. It is None for what the file calls counts."""
    given = source.options.likelihood
    if given is not None or source.spikes.role_of(name) == "counts":
        return given
    likelihood = evident_likelihood(values)
    if likelihood == POISSON and is_among(name, _OPTICAL):
        raise InputError(f"{name!r} holds whole numbers, but by its name they are not spikes. {HOW_TO_CHOOSE}")
    if likelihood == GAUSSIAN:
        source.notes.append("The responses are fractions of both signs, so their likelihood is Gaussian.")
    return likelihood


def has_own_clock(source: Source, name: str) -> bool:
    """Beside counts of spikes, ``response_times`` are more likely an animal's reaction times, unless they are named."""
    variables, options = source.spikes, source.options
    if options.response_rate is not None or options.named("response_times"):
        return True
    return variables.role_of(name) != "counts" and (variables.has("response_times") or variables.has("response_rate"))


def in_frames(source: Source, name: str, clock: FrameClock | None) -> np.ndarray:
    """``(frame, neuron)``: the mean of the samples that were taken during each frame, or NaN where none was.

    Nothing is interpolated, since that would copy one sample's noise into several bins, and into earlier ones.
    """
    if clock is None:
        raise InputError(
            "The responses have their own clock, but the frames have none. Name their times with "
            "dataset.names.frame_times=NAME or, if they are evenly spaced from time 0, give dataset.frame_rate= in Hz."
        )
    samples, times = _samples(source, name, clock)
    check_size("The responses", (len(clock.onsets), samples.shape[1]), 4)
    responses = np.empty((len(clock.onsets), samples.shape[1]), np.float32)
    frames = np.searchsorted(clock.onsets, times + EDGE, side="right") - 1
    is_inside = (frames >= 0) & (times + EDGE < clock.offsets[frames])
    _check_overlap(source, times, is_inside, clock)
    for neuron, values in enumerate(samples.T):
        column = min(neuron, times.shape[1] - 1)
        kept = is_inside[:, column] & ~np.isnan(values)
        totals = np.bincount(frames[kept, column], values[kept], len(responses))
        taken = np.bincount(frames[kept, column], minlength=len(responses))
        responses[:, neuron] = totals / np.where(taken > 0, taken, np.nan)
    return responses


def _samples(source: Source, name: str, clock: FrameClock) -> tuple[np.ndarray, np.ndarray]:
    """``(sample, neuron)``, and the samples' times in seconds, as one column or as one for each neuron."""
    variables = source.spikes
    samples = variables.numbers(name)
    if samples.ndim not in (1, 2) or not samples.size:
        raise InputError(f"{name!r} has the shape {samples.shape}. It needs the axes (sample, neuron).")
    samples = samples.reshape(len(samples), -1)
    timed = variables.find("response_times")
    rate = source.options.reconcile("response_rate", variables.fact("response_rate"))
    if timed is None:
        if not (isinstance(rate, int | float) and 0 < rate < np.inf):
            raise InputError(f"The responses' rate must be a positive number of hertz, not {rate!r}.")
        samples = samples.T if _time_axis(source, name, samples.shape, rate, clock) else samples
        source.clock.append(f"{len(samples):,} samples of responses, evenly spaced from time 0")
        return samples, np.arange(len(samples))[:, None] / rate

    times = clocks.read_times(source, variables, timed)
    if variables[timed].is_vector and times.size in samples.shape:
        samples, times = samples if len(samples) == times.size else samples.T, times.reshape(-1, 1)
    elif times.shape != samples.shape:
        raise InputError(f"{name!r} has the shape {samples.shape}, but its times, {timed!r}, have {times.shape}.")
    elif np.ptp(times[0]) > np.ptp(times[:, 0]):  # neurons are sampled within a moment of each other
        samples, times = samples.T, times.T
    if not (np.diff(times, axis=0) > 0).all():
        raise InputError(f"The times in {timed!r} must rise throughout.")
    if rate is not None and not np.isclose(1 / np.median(np.diff(times[:, 0])), rate, rtol=0.01):
        raise InputError(f"The times in {timed!r} do not agree with the responses' rate of {rate:g} Hz.")
    return samples, times


def _time_axis(source: Source, name: str, shape: tuple[int, ...], rate: float, clock: FrameClock) -> int:
    """Which axis of evenly spaced samples is time. There may be more neurons than samples."""
    names = len(neuron_names(source.spikes))
    if shape.count(names) == 1:
        return 1 - shape.index(names)
    axes = [axis for axis in (0, 1) if _covers(0, shape[axis] / rate, clock)]
    if not axes:
        return int(np.argmax(shape))  # the check of the two clocks then says what is wrong
    if len(axes) > 1:
        axes = [axis for axis in axes if np.isclose(shape[axis] / rate, clock.offsets[-1], rtol=_SAME_LENGTH, atol=0)]
    if len(axes) == 1:
        return axes[0]
    source.options.refuse(
        "axes",
        f"{name!r} has the shape {shape}, and at {rate:g} Hz either axis could be time. List the neurons' names as "
        "'neurons', or the samples' times as 'response_times'.",
        "If time is the first axis",
    )
    return 0


def _covers(first: float, last: float, clock: FrameClock) -> bool:
    """Whether responses between these times cover half of the stimulus, and do not last many times as long."""
    start, stop = clock.onsets[0], clock.offsets[-1]
    return bool(min(stop, last) - max(start, first) >= (stop - start) / 2 and last - first <= 6 * (stop - start))


def _check_overlap(source: Source, times: np.ndarray, is_inside: np.ndarray, clock: FrameClock) -> None:
    start, stop, first, last = clock.onsets[0], clock.offsets[-1], times.min(), times.max()
    if not _covers(first, last, clock):
        source.options.refuse(
            "clock",
            f"The responses run from {first:g} to {last:g} s, but the stimulus from {start:g} to {stop:g} s. They must "
            "be on one clock.",
            "If the times are right as they are",
        )
    outside = int(np.sum(~is_inside[:, 0]))
    if outside:
        source.notes.append(f"{outside:,} of {len(times):,} samples lie outside the stimulus, and are left out.")
