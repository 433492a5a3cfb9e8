"""From a user's files to shards of recordings, which are made once and kept."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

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


def _shards(
    name: str, source: dict[str, Any], read: Callable[[], list[Experiment]], how: Preparation, folder: Path | None
) -> RecordingManifest:
    def pool() -> ExperimentPool:
        experiments = [each.coarser(how.frames_per_bin) for each in read()]
        return ExperimentPool(experiments, how.lags, how.bins, how.split, how.pool_unlike)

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
