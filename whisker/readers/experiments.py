"""Finding the experiments in a file or folder, and reading them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from neuro.recordings.experiment import Experiment
from whisker.errors import InputError
from whisker.readers import arrays
from whisker.readers.labs import companions, read_experiment
from whisker.readers.options import ReadOptions, checked
from whisker.readers.spike_tables import read_tables

ARRAYS, TABLES = (*arrays.SUFFIXES, ".nwb"), (".csv", ".tsv", ".txt")
_STIMULUS = re.compile("stimulus|stim", re.IGNORECASE)


def read_recording(
    path: str | Path, *, spikes: str | Path | None = None, exclude: Sequence[str] = (), **options: Any
) -> list[Experiment]:
    """Read a stimulus and the spikes that it evoked, as ``whisker-train dataset.path=PATH`` does.

    Parameters
    ----------
    path
        A file, or a folder of experiments. docs/recordings.md lists the formats.
    spikes
        The file with the spike times, if ``path`` holds only the stimulus.
    exclude
        Files of the folder to leave out, as patterns such as ``"544l029*"``.
    **options
        What the files do not say, under the names that the options have under ``dataset.``: ``time_unit`` (``"s"``,
        ``"ms"`` or ``"us"``), ``frame_rate`` in Hz, ``grey``, ``bar_width_deg``, ``spatial_axes``, ``eye``,
        ``eye_unit`` and ``names``.

    Returns
    -------
    list of neuro.Experiment
        One for each experiment, with ``stimulus`` as ``(frame, *space)`` and ``counts`` as ``(frame, neuron)``.

    Examples
    --------
    >>> import numpy as np
    >>> from whisker.readers.experiments import read_recording
    >>> np.savez("day1.npz", stimulus=np.eye(4, 2), spike_times=[5, 12, 18, 31], frame_rate=100)
    >>> (experiment,) = read_recording("day1.npz", time_unit="ms")
    >>> experiment.counts[:, 0].tolist()
    [1.0, 2.0, 0.0, 1.0]
    """
    spike_list = None if spikes is None else Path(spikes).expanduser()
    patterns = [exclude] if isinstance(exclude, str) else exclude
    sources = find_experiments(Path(path).expanduser(), spike_list, patterns)
    return read_experiments(sources, checked(ReadOptions(**options)))


def read_experiments(sources: Sequence[Sequence[Path]], options: ReadOptions) -> list[Experiment]:
    """One experiment for each list of files that `find_experiments` gave."""
    return [
        read_experiment(main, options) if _is(main, ARRAYS) else read_tables(main, rest[0], options)
        for main, *rest in sources
    ]


def _is(path: Path, suffixes: Sequence[str]) -> bool:
    return path.suffix.lower() in suffixes


def find_experiments(path: Path, spikes: Path | None, exclude: Sequence[str]) -> list[list[Path]]:
    """Each experiment's files, the main one first."""
    for each in filter(None, (path, spikes)):
        if not each.exists():
            raise InputError(f"{each} does not exist.")
    if spikes is not None and not (path.is_file() and _is(path, TABLES)):
        raise InputError(f"dataset.spikes= goes with a single stimulus table, which {path} is not.")
    if path.is_file():
        if not _is(path, ARRAYS + TABLES):
            raise InputError(f"{path} is of an unknown kind. Recordings end in {', '.join(ARRAYS + TABLES)}.")
        return [[path, *companions(path)] if _is(path, ARRAYS) else [path, spikes or _spikes_beside(path)]]
    files = [file for file in sorted(path.iterdir()) if _is(file, ARRAYS + TABLES) and file.name[0] not in ".~"]
    for pattern in exclude:
        if not any(fnmatch(file.name, pattern) for file in files):
            raise InputError(f"dataset.exclude has {pattern!r}, which matches no recording in {path}.")

    def is_wanted(file: Path) -> bool:
        return not any(fnmatch(file.name, pattern) for pattern in exclude)

    # An NWB file that is left out is not opened, since it may be left out for being damaged.
    opened = [file for file in files if _is(file, ARRAYS if is_wanted(file) else arrays.SUFFIXES)]
    sources = [[file, *companions(file)] for file in opened]
    beside = {file.resolve() for _, *rest in sources for file in rest}
    sources = [[main, *rest] for main, *rest in sources if main.resolve() not in beside and is_wanted(main)]
    tables = [file for file in files if _is(file, TABLES) and _STIMULUS.search(file.stem) and is_wanted(file)]
    sources += [[file, _spikes_beside(file)] for file in tables]
    if not sources:
        raise InputError(
            f"{path} holds no recording: no {', '.join(ARRAYS)} file, and no table with 'stimulus' in its name."
        )
    names = [main.stem for main, *_ in sources]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path} has two files named {twice[0]}. Leave one out with dataset.exclude=[PATTERN].")
    return sources


def _spikes_beside(table: Path) -> Path:
    """``cell1_stimulus.csv`` goes with ``cell1_spikes.txt``, or ``cell1_spike_times.csv``."""
    wanted = {_STIMULUS.sub(word, table.stem).lower() for word in ("spikes", "spike_times")} - {table.stem.lower()}
    found = [file for file in table.parent.iterdir() if file.stem.lower() in wanted and _is(file, TABLES)]
    if len(found) != 1:
        raise InputError(
            f"{table} is a stimulus table, and needs one list of spike times. Name it with dataset.spikes=FILE, or "
            "give it the table's name with 'spikes' in place of 'stimulus'."
        )
    return found[0]
