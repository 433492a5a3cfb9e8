"""The stimulus of an NWB file, and the other series that go with its frames."""

from pathlib import Path

import h5py
import numpy as np

from neuro.errors import some
from neuro.rsa.labelled import as_label
from sim.files.nwb import is_series, series_times
from whisker.errors import InputError
from whisker.readers.arrays import hdf5_variable
from whisker.readers.frame_clock import FrameClock
from whisker.readers.nwb import groups_under, has_units, is_hidden, one_of_groups, open_regions
from whisker.readers.options import ReadOptions
from whisker.readers.source import Source
from whisker.readers.variables import Variables, check_size, reading, real_numbers

_PRESENTED = "stimulus/presentation"


def all_series(file: h5py.File) -> dict[str, h5py.Group]:
    """The time series of the file, by their paths."""
    groups = groups_under(file, _PRESENTED, "acquisition", "processing")
    return {path: node for path, node in groups if is_series(node)}


def open_stimulus(path: Path, file: h5py.File, options: ReadOptions) -> tuple[Variables, list[str]]:
    """The variables that have a value for each frame, and the paths of the series that they come from."""
    series = {name: node for name, node in all_series(file).items() if not is_hidden(name, options)}
    chosen = _stimulus_path(series, options)
    stimulus = _frames(series[chosen])
    clock = FrameClock(series_times(series[chosen]))
    if len(stimulus) != len(clock.onsets):
        raise InputError(f"The stimulus has {len(stimulus):,} frames, but {len(clock.onsets):,} timestamps.")
    variables, used = Variables(path, {}, options), [chosen]
    variables.supply("stimulus", stimulus)
    variables.supply("frame_times", clock.onsets, "s")

    tracked = {name: node for name, node in series.items() if _type(node.parent) == "EyeTracking"}
    eye = one_of_groups(series if options.named("eye") else tracked, "eye", options) if options.eye else None
    if eye is not None:
        unit = as_label(series[eye]["data"].attrs.get("unit"))
        variables.supply("eye", _at_frames(series[eye], clock), unit)
        used.append(eye)
    for name in options.named("covariates"):
        found = str(one_of_groups(series, "covariates", ReadOptions({"covariates": name})))
        variables.supply(name, _at_frames(series[found], clock))
        used.append(found)
    return variables, used


def open_responses(path: Path, file: h5py.File, name: str, options: ReadOptions, own_trials: bool) -> Source | None:
    """The series that the user names as the responses or, in a file with no units, that of its imaged regions."""
    series = {place: node for place, node in all_series(file).items() if not is_hidden(place, options)}
    found = series
    if not options.named("responses"):
        found = {place: node for place, node in series.items() if _type(node) == "RoiResponseSeries"}
        if not found or has_units(file):
            return None
    chosen = str(one_of_groups(found, "responses", options))
    source = open_regions(path, series[chosen], name, options, own_trials)
    source.spikes.supply("responses", _values(series[chosen]))
    source.spikes.supply("response_times", series_times(series[chosen]), "s")
    source.unused += [place for place in all_series(file) if place != chosen]
    return source


def linked_files(path: Path) -> list[Path]:
    """The other files that hold its stimulus frames."""
    with reading(path, "an NWB file"), h5py.File(path, "r") as file:
        presented = file.get(_PRESENTED, {}).values()
        nodes = [node for series in presented if isinstance(series, h5py.Group) for node in series.values() if node]
        return sorted({Path(node.file.filename) for node in nodes} - {Path(file.filename)})


def _type(node: h5py.Group) -> str:
    return as_label(node.attrs.get("neurodata_type", ""))


def _holds_text(series: h5py.Group) -> bool:
    return series["data"].dtype.kind not in "biuf"


def _stimulus_path(series: dict[str, h5py.Group], options: ReadOptions) -> str:
    presented = {path: node for path, node in series.items() if path.startswith(_PRESENTED)}
    numeric = {path: node for path, node in presented.items() if not _holds_text(node)}
    chosen = one_of_groups(series if options.named("stimulus") else numeric or presented, "stimulus", options)
    advice = f"Name one of {some(series, 20)} with {options.naming('stimulus')}=NAME." if series else "It has no other."
    if chosen is None:
        raise InputError(f"It has no stimulus, since there is no time series under {_PRESENTED}. {advice}")
    if _holds_text(series[chosen]):
        raise InputError(
            f"{chosen} holds text, as an AnnotationSeries does, and not the numbers of a stimulus. Name a series of "
            f"numbers with {options.naming('stimulus')}=NAME."
        )
    if "external_file" in series[chosen]:
        movies = [as_label(name) for name in series[chosen]["external_file"][()]]
        raise InputError(
            f"The frames of {chosen} are not in the file. They are in the external movie or image files "
            f"{some(movies, 3)}, which are not read. Save the frames and their frame_times as arrays, and give that "
            f"file as {options.PREFIX}path and this one as {options.PREFIX}spikes."
        )
    return chosen


def _numbers(dataset: h5py.Dataset) -> np.ndarray:
    return real_numbers(hdf5_variable(dataset).load(dataset.name), dataset.name)


def _values(series: h5py.Group) -> np.ndarray:
    """In the series' own unit."""
    values, attributes = _numbers(series["data"]), series["data"].attrs
    if "channel_conversion" in series:
        values = values * _numbers(series["channel_conversion"])
    factor, offset = float(attributes.get("conversion", 1)), float(attributes.get("offset", 0))
    return values if (factor, offset) == (1, 0) else values * factor + offset


def _frames(series: h5py.Group) -> np.ndarray:
    """The series' own frames, or the templates that it numbers."""
    link = next((name for name in ("indexed_timeseries", "indexed_images") if name in list(series)), None)
    if link is None:
        return _values(series)
    templates = series.get(link)
    if templates is None:
        where = getattr(series.get(link, getlink=True), "filename", "another file")
        raise InputError(f"Its stimulus frames are kept in {where}, which cannot be opened. Put that file beside it.")
    if "external_file" in templates:
        raise InputError(f"The frames of {series.name} are in external movie or image files, which are not read.")
    if link == "indexed_timeseries":
        images = _values(templates)
    else:
        images = np.stack([_numbers(templates.file[image]) for image in templates["order_of_images"]])
    shown = _numbers(series["data"])
    if shown.size and not 0 <= shown.min() <= shown.max() < len(images):
        raise InputError(f"{series.name} shows frames {shown.min()} to {shown.max()}, but has {len(images):,}.")
    check_size("The stimulus", (len(shown), *images.shape[1:]), images.itemsize)
    return images[shown]


def _at_frames(series: h5py.Group, frames: FrameClock) -> np.ndarray:
    """A series' values in the middle of each frame. They are NaN where it was not sampled."""
    return _at_times(series, (frames.onsets + frames.offsets) / 2)


def covariate_at(file: h5py.File, name: str, times: np.ndarray) -> tuple[str, np.ndarray]:
    """The path of the series that the user names as a covariate, and its values ``(time, column)``."""
    series = all_series(file)
    found = str(one_of_groups(series, "covariates", ReadOptions({"covariates": name})))
    return found, _at_times(series[found], times)


def _at_times(series: h5py.Group, times: np.ndarray) -> np.ndarray:
    sampled, trace = FrameClock(series_times(series)), _values(series)
    columns = trace.reshape(len(trace), -1).T
    values = np.column_stack([np.interp(times, sampled.onsets, column, np.nan) for column in columns])
    values[times > sampled.offsets[np.searchsorted(sampled.onsets, times, "right") - 1]] = np.nan
    return values
