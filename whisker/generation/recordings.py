"""From a user's files to shards of recordings, which are made once and kept."""

import glob
import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neuro.encoding import simulated
from neuro.recordings.bins import earlier_frames, past_bins
from neuro.recordings.experiment import Experiment
from neuro.recordings.folds import Fold
from neuro.recordings.likelihoods import POISSON
from neuro.recordings.segments import ExperimentPool
from neuro.recordings.splits import SPLIT_RULE
from sim.cache import cache_folder
from sim.stored import data_digest
from whisker.errors import InputError
from whisker.generation.shard_cache import (
    ROOT,
    EarlierShards,
    code_digest,
    files_to_read,
    is_of_first_release,
    restore,
    same_recipe,
    stored_manifest,
    whole_shards,
    writing_in,
)
from whisker.readers.experiments import read_experiments
from whisker.readers.first_release import FirstReleaseOptions
from whisker.readers.options import ReadOptions
from whisker.readers.source import write_summaries
from whisker.release import VERSION
from whisker.shards.manifest import MANIFEST
from whisker.shards.segments import RecordingManifest, write_recording

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preparation:
    """How experiments become segments. See conf/dataset/recording.yaml."""

    lags: int
    bins: int = 50
    split: str = "blocks"
    frames_per_bin: int = 1
    pool_unlike: bool = False
    reading: ReadOptions = field(default_factory=ReadOptions)
    history: bool | int = False
    coupling: bool | int = False
    fold: Fold | None = None

    def recipe(self) -> dict[str, Any]:
        """As manifests keep it. They have the options for reading under the key ``stated``."""
        settings = asdict(self)
        settings["stated"] = settings.pop("reading")
        return settings


def shards_of_files(
    path: Path,
    how: Preparation,
    spikes: Path | None = None,
    exclude: Sequence[str] = (),
    folder: Path | None = None,
    earlier: EarlierShards | None = None,
) -> RecordingManifest:
    """The shards of a file, or of a folder's files but those that match ``exclude``."""
    stored = stored_manifest(folder, earlier)
    sources, hashes = files_to_read(path, how.reading, stored, with_stimulus=True, spikes=spikes, exclude=exclude)
    summaries: list[str] = []

    def read(options: ReadOptions) -> list[Experiment]:
        summaries.clear()
        return read_experiments(sources, options, summaries)

    manifest = _shards(path.stem, {"files": hashes}, read, how, folder, earlier)
    write_summaries(Path(manifest.store.location), summaries)
    return manifest


def shards_of_builtin(
    inhibition: str, how: Preparation, folder: Path | None = None, earlier: EarlierShards | None = None
) -> RecordingManifest:
    source = {"builtin": inhibition}
    return _shards("builtin", source, lambda _: simulated.simulated_population(inhibition)[0], how, folder, earlier)


def shards_of_experiments(
    experiments: Experiment | Sequence[Experiment],
    how: Preparation,
    folder: Path | None = None,
    earlier: EarlierShards | None = None,
) -> RecordingManifest:
    """The shards of experiments in memory."""
    named = [_with_options(each, how.reading) for each in _named(experiments)]
    source = {"experiments": [[each.name, _digest(each)] for each in named]}
    return _shards("memory", source, lambda _: named, how, folder, earlier)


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
        if same_recipe({name: defaults[name]}, {name: value}, {}):
            continue
        if name in ("frame_rate", "grey", "bar_width_deg"):
            changes[name] = options.reconcile(name, getattr(experiment, name))
        elif name in ("spatial_axes", "likelihood"):
            changes[name] = value
        elif name == "bins_per_frame":
            if value != experiment.bins_per_frame:
                raise InputError(
                    f"dataset.bins_per_frame={value} says how to count spike times, but {experiment.name} is counted "
                    f"already, with bins_per_frame={experiment.bins_per_frame}. Give the number to neuro.Experiment "
                    "with finer counts, or to whisker.read_recording."
                )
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

    content = {each.name: plain(getattr(experiment, each.name)) for each in fields(experiment)}
    for name, usual in {"bins_per_frame": 1, "likelihood": POISSON, "by_repeat": None}.items():
        if content[name] == usual:  # as in the recipes that were stored before there was such a field
            del content[name]
    return data_digest(content, 64)


def _shards(
    name: str,
    source: dict[str, Any],
    read: Callable[[ReadOptions], list[Experiment]],
    how: Preparation,
    folder: Path | None,
    earlier: EarlierShards | None,
) -> RecordingManifest:
    def pool(experiments: list[Experiment], rule: int = SPLIT_RULE) -> ExperimentPool:
        fine = experiments[0].bins_per_frame
        lags = how.lags + earlier_frames(how.lags, fine)
        past = past_bins(how.history, how.coupling, fine)
        return ExperimentPool(
            experiments, lags, how.bins, how.split, how.pool_unlike, how.frames_per_bin, rule, past, how.fold
        )

    def pool_again(kept: RecordingManifest) -> ExperimentPool:
        if not is_of_first_release(kept):
            return pool(read(how.reading), kept.summary.split_rule)
        experiments = read(FirstReleaseOptions.of(how.reading, with_stimulus=True))
        experiments = [replace(each, covariates={}, stimulus_id=None, split=None) for each in experiments]
        return pool(experiments, kept.summary.split_rule)

    recipe = source | how.recipe()
    manifest = kept_shards(name, recipe, lambda: pool(read(how.reading)), folder, earlier, pool_again)
    if is_of_first_release(manifest):
        log.warning(
            "These shards were split by an earlier release, which could put showings of one still image in different "
            "splits. If your stimulus repeats images, start a new run with new shards."
        )
    return manifest


def kept_shards(
    name: str,
    recipe: dict[str, Any],
    make: Callable[[], Any],
    folder: Path | None,
    earlier: EarlierShards | None = None,
    make_again: Callable[[RecordingManifest], Any] | None = None,
) -> RecordingManifest:
    """The shards of a recipe, in ``folder`` or else in the cache. Whatever is missing of them is made.

    Parameters
    ----------
    make
        Gives a pool, which has their ``summary`` and ``segments``.
    earlier
        Those of a run that is being resumed. If it had this recipe, it gets the very shards that it was trained on.
    make_again
        Gives the pool from which the shards of a stored manifest were made. By default it is ``make``.
    """
    recipe = json.loads(json.dumps({"vibrissa": VERSION, **recipe}))  # as a manifest keeps it, with lists for tuples
    defaults = Preparation(0).recipe()
    kept = stored_manifest(folder, earlier)
    if kept is not None and not same_recipe(kept.recipe, recipe, defaults):
        if folder is not None and (folder / MANIFEST).exists():
            raise InputError(f"dataset.shards={folder} was made from other files or options. Name a new folder.")
        kept = None

    cache, name = cache_folder() / "recordings", name[:40]
    key = data_digest([recipe, code_digest(ROOT)], 16) if kept is None else kept.fingerprint
    target = folder or cache / f"{name}-{key}"
    places = [target]
    if kept is not None and folder is None:
        if earlier is not None and earlier.location is not None:
            places.insert(0, earlier.location)
        # The cache may still hold a run's shards, under the key of the code that made them.
        places += sorted(cache.glob(f"{glob.escape(name)}-*/"))
    for found in map(whole_shards, places):
        if found is not None and (kept is None or found.fingerprint == kept.fingerprint):
            return found if kept is None else replace(kept, store=found.store)

    with writing_in(target, is_cache=folder is None):
        manifest = whole_shards(target)  # Another process may have been quicker.
        if manifest is None and kept is not None:
            manifest = restore(target, kept, partial(make_again, kept) if make_again else make)
        elif manifest is None:
            pool = make()
            manifest = write_recording(target, pool.summary, pool.segments, recipe)
            log.info("The recordings are kept as shards in %s", target)
    if not same_recipe(manifest.recipe, recipe, defaults):
        raise InputError(f"dataset.shards={folder} was made from other files or options. Name a new folder.")
    return manifest
