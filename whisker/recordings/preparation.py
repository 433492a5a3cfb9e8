"""From a user's files to shards of recordings, which are made once and kept."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock

from neuro.encoding import simulated
from neuro.recordings import arrays
from neuro.recordings.experiment import Experiment, Stated
from neuro.recordings.labs import companions, read_experiment
from neuro.recordings.pool import Pool
from sim.cache import cache_folder
from sim.stored import data_digest, file_digest
from whisker.errors import InputError
from whisker.recordings.segments import RecordingManifest, write_recording
from whisker.recordings.spike_tables import read_tables
from whisker.release import VERSION
from whisker.shards.manifest import MANIFEST

log = logging.getLogger(__name__)

ARRAYS, TABLES = (*arrays.SUFFIXES, ".nwb"), (".csv", ".tsv", ".txt")
_STIMULUS = re.compile("stimulus|stim", re.IGNORECASE)
_MADE_BY = {"vibrissa": None, "code": None}


@dataclass(frozen=True)
class Preparation:
    """How experiments become segments. See conf/dataset/recording.yaml."""

    lags: int
    bins: int = 50
    split: str = "blocks"
    frames_per_bin: int = 1
    pool_unlike: bool = False
    stated: Stated = field(default_factory=Stated)


def shards_of_files(
    path: Path, how: Preparation, spikes: Path | None = None, exclude: Sequence[str] = (), folder: Path | None = None
) -> RecordingManifest:
    """The shards of a file, or of a folder's files but those that match ``exclude``."""
    sources = _sources(path, spikes, exclude)

    def read() -> list[Experiment]:
        return [
            read_experiment(main, how.stated) if _is(main, ARRAYS) else read_tables(main, rest[0], how.stated)
            for main, *rest in sources
        ]

    hashes: dict[str, str] = {}
    for file in (file for source in sources for file in source):
        # A stimulus and its spikes may have one name, in different folders.
        hashes[file.name] = hashes.get(file.name, "") + file_digest(file)
    return _shards(path.stem, {"files": hashes}, read, how, folder)


def shards_of_builtin(inhibition: str, how: Preparation, folder: Path | None = None) -> RecordingManifest:
    source = {"builtin": inhibition, "code": file_digest(simulated.__file__)}
    return _shards("builtin", source, lambda: simulated.simulated_population(inhibition)[0], how, folder)


def _shards(
    name: str, source: dict[str, Any], read: Callable[[], list[Experiment]], how: Preparation, folder: Path | None
) -> RecordingManifest:
    def pool() -> Pool:
        experiments = [each.coarser(how.frames_per_bin) for each in read()]
        return Pool(experiments, how.lags, how.bins, how.split, how.pool_unlike)

    return kept_shards(name, source | asdict(how), pool, folder)


def kept_shards(name: str, recipe: dict[str, Any], make: Callable[[], Any], folder: Path | None) -> RecordingManifest:
    """The shards of a recipe. If there are none yet, ``make`` gives a pool with their ``summary`` and ``segments``."""
    recipe = {"vibrissa": VERSION, **recipe}
    key = data_digest(recipe, 16)
    is_cache, folder = folder is None, folder or cache_folder() / "recordings" / f"{name[:40]}-{key}"
    if not (folder / MANIFEST).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not (folder / MANIFEST).exists():
                if not is_cache and any(folder.glob("*")):
                    raise InputError(f"dataset.shards={folder} is not empty, and was left as it is. Name a new folder.")
                pool = make()
                write_recording(folder, pool.summary, pool.segments, recipe)
                log.info("The recordings are kept as shards in %s", folder)
    manifest = RecordingManifest.read(folder)
    # A run must still resume from the shards that an earlier release made for it.
    if manifest.recipe | _MADE_BY != recipe | _MADE_BY:
        raise InputError(f"dataset.shards={folder} was made from other files or options. Name a new folder.")
    return manifest


def _is(path: Path, suffixes: Sequence[str]) -> bool:
    return path.suffix.lower() in suffixes


def _sources(path: Path, spikes: Path | None, exclude: Sequence[str]) -> list[list[Path]]:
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
