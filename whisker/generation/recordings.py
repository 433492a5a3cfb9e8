"""From a user's files to shards of recordings, which are made once and kept."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from neuro.encoding import simulated
from neuro.recordings.experiment import Experiment
from neuro.recordings.segments import ExperimentPool
from sim.cache import cache_folder
from sim.stored import data_digest, file_digest
from whisker.errors import InputError
from whisker.readers.experiments import find_experiments, read_experiments
from whisker.readers.options import ReadOptions
from whisker.release import VERSION
from whisker.shards.manifest import MANIFEST
from whisker.shards.segments import RecordingManifest, write_recording

log = logging.getLogger(__name__)

_LOCK = ".lock"
_MADE_BY = {"vibrissa": None, "code": None}


@dataclass(frozen=True)
class Preparation:
    """How experiments become segments. See conf/dataset/recording.yaml."""

    lags: int
    bins: int = 50
    split: str = "blocks"
    frames_per_bin: int = 1
    pool_unlike: bool = False
    stated: ReadOptions = field(default_factory=ReadOptions)


def shards_of_files(
    path: Path, how: Preparation, spikes: Path | None = None, exclude: Sequence[str] = (), folder: Path | None = None
) -> RecordingManifest:
    """The shards of a file, or of a folder's files but those that match ``exclude``."""
    sources = find_experiments(path, spikes, exclude)

    hashes: dict[str, str] = {}
    for file in (file for source in sources for file in source):
        # A stimulus and its spikes may have one name, in different folders.
        hashes[file.name] = hashes.get(file.name, "") + file_digest(file)
    return _shards(path.stem, {"files": hashes}, lambda: read_experiments(sources, how.stated), how, folder)


def shards_of_builtin(inhibition: str, how: Preparation, folder: Path | None = None) -> RecordingManifest:
    source = {"builtin": inhibition, "code": file_digest(simulated.__file__)}
    return _shards("builtin", source, lambda: simulated.simulated_population(inhibition)[0], how, folder)


def shards_of_experiments(
    experiments: Experiment | Sequence[Experiment], how: Preparation, folder: Path | None = None
) -> RecordingManifest:
    """The shards of experiments in memory."""
    named = [_with_options(each, how.stated) for each in _named(experiments)]
    source = {"experiments": [[each.name, _digest(each)] for each in named]}
    return _shards("memory", source, lambda: named, how, folder)


def _named(given: Experiment | Sequence[Experiment]) -> list[Experiment]:
    """An experiment without a name is called after its place in the list."""
    experiments = [given] if isinstance(given, Experiment) else list(given)
    if not experiments or not all(isinstance(each, Experiment) for each in experiments):
        raise InputError("Give a neuro.Experiment(stimulus, counts), or a list of one or more of them.")
    for place, each in enumerate(experiments):
        if not each.name:
            experiments[place] = replace(each, name=f"experiment{place + 1}")
    name, uses = Counter(each.name for each in experiments).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{uses} experiments have the name {name!r}. Give each its own name=.")
    return experiments


def _with_options(experiment: Experiment, options: ReadOptions) -> Experiment:
    """Apply the options that describe an experiment, and refuse those that only say how to read a file."""
    changes: dict[str, Any] = {}
    defaults = asdict(ReadOptions())
    for name, value in asdict(options).items():
        is_given = any(value.values()) if isinstance(value, Mapping) else value != defaults[name]
        if not is_given or (isinstance(value, Sequence) and not value):
            continue
        if name in ("frame_rate", "grey", "bar_width_deg"):
            changes[name] = options.settle(name, getattr(experiment, name))
        elif name == "spatial_axes":
            changes[name] = value
        elif name == "eye":
            changes[name] = None
        else:
            raise InputError(
                f"dataset.{name} says how to read a file, but the experiments are in memory. Leave it off."
            )
    return replace(experiment, **changes) if changes else experiment


def _digest(experiment: Experiment) -> str:
    """A hash of all that the experiment holds."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return [value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
        if isinstance(value, Mapping):
            return {name: plain(each) for name, each in value.items()}
        return value

    return data_digest({each.name: plain(getattr(experiment, each.name)) for each in fields(experiment)}, 64)


def _shards(
    name: str, source: dict[str, Any], read: Callable[[], list[Experiment]], how: Preparation, folder: Path | None
) -> RecordingManifest:
    def pool() -> ExperimentPool:
        experiments = [each.without_gaps().coarser(how.frames_per_bin) for each in read()]
        return ExperimentPool(experiments, how.lags, how.bins, how.split, how.pool_unlike)

    return kept_shards(name, source | asdict(how), pool, folder)


def kept_shards(name: str, recipe: dict[str, Any], make: Callable[[], Any], folder: Path | None) -> RecordingManifest:
    """The shards of a recipe. If there are none yet, ``make`` gives a pool with their ``summary`` and ``segments``."""
    recipe = {"vibrissa": VERSION, **recipe}
    key = data_digest(recipe, 16)
    is_cache, folder = folder is None, folder or cache_folder() / "recordings" / f"{name[:40]}-{key}"
    if not (folder / MANIFEST).exists():
        present = {each.name for each in folder.glob("*")}
        if not is_cache and present and not present & {_LOCK, MANIFEST}:
            raise InputError(f"dataset.shards={folder} is not empty, and was left as it is. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            if not (folder / MANIFEST).exists():
                pool = make()
                write_recording(folder, pool.summary, pool.segments, recipe)
                log.info("The recordings are kept as shards in %s", folder)
        with suppress(OSError):
            (folder / _LOCK).unlink()
    manifest = RecordingManifest.read(folder)
    # A run must still resume from the shards that an earlier release made for it.
    if manifest.recipe | _MADE_BY != recipe | _MADE_BY:
        raise InputError(f"dataset.shards={folder} was made from other files or options. Name a new folder.")
    return manifest
