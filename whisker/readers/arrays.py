"""An experiment from named arrays, whichever kind of file held them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from neuro.errors import InputError, some
from neuro.recordings.experiment import Experiment, numbered
from neuro.recordings.spikes import Unit, trains_of
from neuro.rsa.labelled import as_label, in_order
from whisker.readers.files import find, read_npz, reading
from whisker.readers.frame_clock import FrameClock
from whisker.readers.matlab import read_mat
from whisker.readers.options import ReadOptions

NAMES = {
    "stimulus": ("stimulus", "stim"),
    "counts": ("counts", "spike_counts", "robs"),
    "spike_times": ("spike_times",),
    "spike_units": ("spike_units", "spike_clusters"),
    "frame_times": ("frame_times", "timestamps"),
    "filters": ("filters", "data_filters", "dfs"),
    "trial": ("trial", "trial_id"),
    "neurons": ("neurons", "neuron_names", "unit_ids"),
    "multi_unit": ("multi_unit", "is_multi_unit"),
    "eye": ("eye", "eye_position"),
}
"""What a file may hold, and the names that it is found under without being told."""
FACTS = ("frame_rate", "time_unit", "grey", "bar_width_deg", "spatial_axes", "eye_unit")
SUFFIXES = (".mat", ".npz", ".h5", ".hdf5")


def read_variables(path: Path) -> dict[str, Any]:
    """The arrays in an NPZ, MATLAB or HDF5 file. A field of a struct, or a member of a group, is ``outer/inner``."""
    if path.suffix.lower() == ".npz":
        return read_npz(path)
    if path.suffix.lower() == ".mat":
        return dict(_fields(read_mat(path)))
    with reading(path, "an HDF5 file"), h5py.File(path, "r") as file:
        found = dict(file.attrs)
        file.visititems(lambda name, node: found.update({name: node[()]}) if isinstance(node, h5py.Dataset) else None)
        return found


def _fields(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, np.ndarray) and value.size == 1 and isinstance(value.item(), dict):
            yield from _fields(value.item(), f"{prefix}{name}/")
        else:
            yield prefix + name, value


def by_role(variables: Mapping[str, Any], stated: ReadOptions) -> dict[str, Any]:
    """A file's variables under the keys of `NAMES` and `FACTS`."""
    groups = {name.rpartition("/")[0] for name in variables} - {""}
    found = {}
    for role, usual in (NAMES | {fact: (fact,) for fact in FACTS}).items():
        given = stated.names.get(role)
        name = given or find([*variables, *groups], usual)
        if name is not None and name in variables:
            found[role] = variables[name]
        elif name in groups and role == "spike_times":
            found[role] = {
                key.rpartition("/")[2]: each for key, each in variables.items() if key.startswith(f"{name}/")
            }
        elif given:
            raise InputError(f"It has no {given!r}, which dataset.names.{role} asks for. It has {some(variables, 20)}.")
    if "stimulus" not in found or not {"counts", "spike_times"} & set(found):
        raise InputError(
            f"Its layout is unknown: it has {some(variables, 20) or 'nothing'}. Say which is which, with "
            "dataset.names.stimulus=NAME and either dataset.names.counts=NAME or dataset.names.spike_times=NAME."
        )
    if stated.names.get("spike_times"):
        found.pop("counts", None)
    return found


def experiment_from_arrays(name: str, found: Mapping[str, Any], stated: ReadOptions = ReadOptions()) -> Experiment:  # noqa: B008
    """From arrays under the keys of `NAMES` and `FACTS`. Time is their first axis or, if only that fits, their last."""
    fact = {key: _fact(found.get(key)) for key in FACTS}
    lengths = np.shape(found["counts"] if "counts" in found else found.get("frame_times", ()))
    stimulus = _numbers(found["stimulus"], "stimulus")
    if stimulus.shape[-1] > len(stimulus) and (stimulus.shape[-1] in lengths or len(stimulus) == 1):
        stimulus = np.moveaxis(stimulus, -1, 0)
    stimulus = stimulus.reshape(len(stimulus), *(size for size in stimulus.shape[1:] if size > 1))
    frames, notes = len(stimulus), list(found.get("notes", ()))
    trial = np.zeros(frames, int)
    if "trial" in found:
        label = _by_frame(found["trial"], frames, "trial numbers", numeric=False)[:, 0]
        trial = np.where(~(label >= 0) if label.dtype.kind in "if" else False, -1, numbered(label))

    clock, rate = None, stated.settle("frame_rate", fact["frame_rate"])
    if rate is not None and not (isinstance(rate, int | float) and 0 < rate < np.inf):
        raise InputError(f"The frame rate must be a positive number of hertz, not {rate!r}.")
    if "frame_times" in found:
        times = _by_frame(found["frame_times"], frames, "frame times")[:, 0].astype(float)
        clock = FrameClock(times * stated.seconds(fact["time_unit"]))
        if rate is not None and abs(clock.rate / rate - 1) > 0.01:
            raise InputError(f"Its frame times give {clock.rate:g} Hz, but the frame rate is stated as {rate:g} Hz.")
        trial, rate = clock.trials(trial), clock.rate
    if "counts" in found:
        counts = _by_frame(found["counts"], frames, "spike counts").astype(np.float32)
        neurons = _names(found) or [str(number + 1) for number in range(counts.shape[1])]
        if counts.shape == stimulus.shape[:2] and "neurons" not in found:
            notes.append(
                f"It is read as {frames:,} frames and {len(neurons):,} neurons. If the axes of the stimulus and the "
                "counts are trials and time instead, join the trials end to end and number them in 'trial'."
            )
    else:
        units = _units(found, stated.seconds(fact["time_unit"]))
        if clock is None and rate is None:
            raise InputError(
                "It has spike times but no frame times. Name them with dataset.names.frame_times=NAME or, if the "
                "frames are evenly spaced from time 0, give dataset.frame_rate= in Hz."
            )
        counts = (clock or FrameClock(np.arange(frames) / rate)).count(units, notes)
        neurons = [unit.id for unit in units]
    if "filters" in found:
        filters = _by_frame(found["filters"], frames, "data filters")
        if filters.shape[1] not in (1, counts.shape[1]):
            raise InputError(f"It has {counts.shape[1]} neurons, but data filters for {filters.shape[1]}.")
        counts = np.where(filters > 0, counts, np.float32(np.nan))

    width, axes = (stated.settle(key, fact[key]) for key in ("bar_width_deg", "spatial_axes"))
    eye = _by_frame(found["eye"], frames, "eye positions") if "eye" in found and stated.eye else None
    return Experiment(
        name=name,
        stimulus=stimulus,
        counts=counts,
        neurons=neurons,
        trial=trial,
        multi=_flags(found["multi_unit"]) if "multi_unit" in found else np.zeros(counts.shape[1], bool),
        spatial_axes=stimulus.ndim - 1 if axes is None else int(axes),
        frame_rate=rate,
        grey=stated.settle("grey", fact["grey"]),
        bar_width_deg=width,
        eye=stated.eye_in_bars(eye, fact["eye_unit"], width),
        notes=notes,
    ).without_gaps()


def _fact(value: Any) -> Any:
    value = None if value is None else np.asarray(value).item()
    return value.decode() if isinstance(value, bytes) else value


def _numbers(value: Any, what: str) -> np.ndarray:
    values = np.atleast_1d(value)
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"What should be the {what} is {'not an array of numbers' if values.size else 'empty'}.")
    return values.astype(np.int8) if values.dtype == bool else values


def _flags(value: Any) -> np.ndarray:
    flags = np.ravel(value)
    if flags.dtype.kind not in "biuf" or not np.isin(flags, (0, 1)).all():
        raise InputError(f"The multi-unit flags must be 0 or 1, one for each neuron, not {some(flags.tolist())}.")
    return flags.astype(bool)


def _names(found: Mapping[str, Any]) -> list[str]:
    return [as_label(np.ravel(each)[0]) for each in np.ravel(found.get("neurons", ()))]


def _by_frame(value: Any, frames: int, what: str, numeric: bool = True) -> np.ndarray:
    """``(frame, column)``."""
    values = _numbers(value, what) if numeric else np.atleast_1d(value)
    if values.ndim > 2 or frames not in values.shape:
        raise InputError(f"The stimulus has {frames:,} frames, but the {what} have the shape {values.shape}.")
    return values.reshape(frames, -1) if len(values) == frames else values.T


def _units(found: Mapping[str, Any], seconds: float) -> list[Unit]:
    """From a list for each neuron, one list with each spike's unit beside it, or the list of a single neuron.

    They come in the order of the file's own list of neurons, which its flags and data filters follow.
    """
    times, names = found["spike_times"], _names(found)
    labelled = isinstance(times, Mapping) or "spike_units" in found
    if isinstance(times, Mapping):
        trains = {name: times[name] for name in in_order(times)}
    elif (times := np.asarray(times)).dtype == object:
        trains = {str(number + 1): train for number, train in enumerate(times.ravel())}
    elif sum(size > 1 for size in times.shape) > 1:
        raise InputError(
            f"Spike times of shape {times.shape} could be read in several ways. Give a list for each unit."
        )
    elif "spike_units" in found:
        if (owned := np.size(found["spike_units"])) != times.size:
            raise InputError(f"It has {times.size:,} spike times, but units for {owned:,}.")
        trains = trains_of(times, found["spike_units"])
        trains = {name: trains[name] for name in in_order(trains)}
    else:
        trains = {"1": times}
    if not names:
        rows = list(trains.items())
    elif labelled and set(trains) <= set(names):
        rows = [(name, trains.get(name, ())) for name in names]
    elif len(names) == len(trains) and not (labelled and set(trains) & set(names)):
        rows = list(zip(names, trains.values(), strict=True))
    else:
        raise InputError(f"It lists the neurons {some(names)}, but its spikes are those of {some(trains)}.")
    return [Unit(name, np.asarray(train, float) * seconds) for name, train in rows]
