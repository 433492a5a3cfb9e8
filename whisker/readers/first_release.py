"""Reading files as the first release did, which passed over much that is now read or refused.

This serves only to make the lost shards of one of its runs again, and those are then checked byte for byte.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatch
from pathlib import Path

from whisker.readers.file_kinds import is_table
from whisker.readers.options import ReadOptions
from whisker.readers.vocabulary import is_among

_UNIT_COLUMNS = ("unit", "unit_id", "neuron", "neuron_id", "cell", "cell_id")
_TRIAL_COLUMNS = ("trial", "trial_id", "trial_number")
_ANY_NAME = None
_IN_TABLES = {
    "spike_units": (*_UNIT_COLUMNS, "cluster", "cluster_id"),
    "trial": _TRIAL_COLUMNS,
    **dict.fromkeys(("spike_times", "frame_times", "eye"), _ANY_NAME),
}
_IN_STIMULUS_ARRAYS = {
    "spike_times": ("spike_times",),
    "spike_units": ("spike_units", "spike_clusters"),
    "frame_times": ("frame_times", "timestamps"),
    "trial": ("trial", "trial_id"),
    "eye": ("eye", "eye_position"),
    "time_unit": ("time_unit",),
    **dict.fromkeys(("stimulus", "counts", "filters", "neurons", "multi_unit"), _ANY_NAME),
    **dict.fromkeys(("frame_rate", "grey", "bar_width_deg", "spatial_axes", "eye_unit"), _ANY_NAME),
}
_IN_TRIAL_ARRAYS = {
    "spike_units": (*_UNIT_COLUMNS, "units", "spike_unit", "spike_clusters"),
    "trial": _TRIAL_COLUMNS,
    "stop_time": ("stop_time",),
    **dict.fromkeys(("spike_times", "onset", "label"), _ANY_NAME),
}
"""The roles that it found in each kind of file, with the names that it knew for them."""

_STIMULUS_FILE = re.compile(r"[^.~].*\.(mat|npz|h5|hdf5|nwb)|(?![.~]).*stim.*\.(csv|tsv|txt)", re.IGNORECASE)
_TRIALS_FILE = re.compile(r"[^.~].*\.(nwb|npz|mat|csv|tsv)", re.IGNORECASE)
"""The files that it took from the top of a folder."""


@dataclass(frozen=True)
class FirstReleaseOptions(ReadOptions):
    """Options with which only what that release knew is read, in a fit to a stimulus or else in a fit to trials."""

    with_stimulus: bool = True

    @classmethod
    def of(cls, options: ReadOptions, with_stimulus: bool) -> "FirstReleaseOptions":
        given = {each.name: getattr(options, each.name) for each in fields(ReadOptions)}
        return replace(cls(**given), keep_noise=True, ignore=["*"], with_stimulus=with_stimulus)

    def reads(self, part: str) -> bool:
        return False

    def finds(self, role: str, name: str, path: Path) -> bool:
        if path.suffix.lower() == ".nwb":
            return True
        if is_table(path):
            known = _IN_TABLES if self.with_stimulus else _IN_TABLES | {"label": _ANY_NAME}
        else:
            known = _IN_STIMULUS_ARRAYS if self.with_stimulus else _IN_TRIAL_ARRAYS
        names = known.get(role, ())
        return names is None or is_among(name, names)


@dataclass(frozen=True)
class OnlyFiles(ReadOptions):
    """Options for a search that sees nothing but the ``files`` of these names."""

    files: Collection[str] = ()

    def hides(self, name: str) -> bool:
        return name not in self.files


def has_new_files(path: Path, known: Collection[str], with_stimulus: bool, exclude: Sequence[str]) -> bool:
    """Whether that release would read more from a folder than the ``known`` files."""
    if not path.is_dir():
        return False
    pattern = _STIMULUS_FILE if with_stimulus else _TRIALS_FILE
    others = [file.name for file in path.iterdir() if pattern.fullmatch(file.name) and file.name not in known]
    return any(not any(fnmatch(name, each) for each in exclude) for name in others)
