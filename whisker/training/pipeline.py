"""A dataset or a recording as a WebDataset pipeline, for a training loop of the user's own.

WebDataset's own sources deal out whole shards, which leaves ranks with unequal numbers of batches, and they open a
path through a shell if it looks like a command. So the first two stages are ours: one deals out examples by the
shards' index, and one reads them. Every later stage is WebDataset's.
"""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import webdataset
from numpy.typing import NDArray
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from neuro.recordings.experiment import Experiment
from whisker.checks import one_of, whole_number
from whisker.errors import InputError
from whisker.formats import reading
from whisker.readers.options import ReadOptions
from whisker.shards.batch_plan import BatchPlan
from whisker.shards.batches import STREAMED_RUN_LENGTH, Batch, BatchMemory, SweepBatches
from whisker.shards.manifest import FORMAT as SWEEPS
from whisker.shards.manifest import MANIFEST, Manifest, holds_dataset
from whisker.shards.reader import Sweeps
from whisker.shards.segments import RecordingManifest, Segments, named_covariates
from whisker.shards.store import Folder, Remote, open_store
from whisker.training.recording_data import RecordingData
from whisker.training.run_length import next_multiple

Numbers = NDArray[np.int64]

_MOST_LOCAL_RANKS, _MOST_WORKERS = 64, 256


def deal(groups: Sequence[Numbers], size: int, ranks: int) -> list[Numbers]:
    """Cut groups of examples into batches of ``size``, so that the number of batches divides by ``ranks``.

    Every example is in one batch, no batch is empty, and none mixes groups. To make the number come out, the last
    batches are halved or, if there are too few examples for that, joined.
    """
    batches = [[group[start : start + size] for start in range(0, len(group), size)] for group in groups]
    count, examples = sum(map(len, batches)), sum(map(len, groups))
    if next_multiple(count, ranks) <= examples:
        flat = [batch for of_group in batches for batch in of_group]
        for _ in range(next_multiple(count, ranks) - count):
            last = range(max(len(flat) - 2 * ranks, 0), len(flat))
            candidates = last if any(len(flat[at]) > 1 for at in last) else range(len(flat))
            largest = max(reversed(candidates), key=lambda at: len(flat[at]))
            flat[largest : largest + 1] = np.array_split(flat[largest], 2)
        return flat
    if count - count % ranks < len(groups):
        raise InputError(f"The split's {examples} examples are too few to give each of {ranks} ranks its batches.")
    for _ in range(count % ranks):
        of_group = max(batches, key=len)
        of_group.insert(0, np.concatenate([of_group.pop(), of_group.pop()]))
    return [batch for of_group in batches for batch in of_group]


class BatchSource(IterableDataset[Numbers]):
    """The first stage: the numbers of the examples in each batch that this rank and this worker are to read.

    A loader's workers are copies that know nothing of earlier epochs. So each counts its passes in shared memory,
    and the order changes from epoch to epoch even if nobody calls `set_epoch`.
    """

    def __init__(
        self,
        groups: Sequence[range],
        batch_size: int | None,
        shuffle: bool,
        seed: int,
        run_length: int,
        place: tuple[int, int] | None,
    ) -> None:
        self._groups, self._batch_size, self._run_length = groups, batch_size, run_length
        self._shuffle, self._seed, self._given_place = shuffle, seed, place
        self._parents_place: tuple[int, int] | None = None
        self._epochs = torch.zeros(_MOST_LOCAL_RANKS, _MOST_WORKERS, dtype=torch.int32).share_memory_()
        self._begun: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is spawned has no process group, so it is told its rank."""
        return vars(self) | {"_parents_place": self._place()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._epochs.share_memory_()

    def _place(self) -> tuple[int, int] | None:
        """The rank and the number of ranks. They are looked up late, since a pipeline may be older than its group."""
        if self._given_place is None and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return self._given_place or self._parents_place

    def set_epoch(self, epoch: int) -> None:
        place = self._place()
        self._epochs[slice(None) if place is None else place[0] % _MOST_LOCAL_RANKS] = epoch

    def begin(self) -> None:
        """Count a pass, which may be broken off before this worker has been asked for anything."""
        worker = get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        whole_number("num_workers", workers, 1, _MOST_WORKERS)
        epochs = self._epochs[(self._place() or (0, 1))[0] % _MOST_LOCAL_RANKS]
        self._begun = int(epochs[number])
        epochs[number] = self._begun + 1
        if number == 0:
            epochs[workers:] = self._begun + 1  # the next pass may have more workers

    def batches(self, epoch: int) -> list[Numbers]:
        """This rank's."""
        rank, ranks = self._place() or (0, 1)
        groups = [group.start + self._order(len(group), epoch) for group in self._groups]
        if self._batch_size is None:
            batches = list(np.concatenate(groups)[:, None])
        elif self._batch_size % ranks:
            raise InputError(
                f"A batch of {self._batch_size} cannot be shared equally among {ranks} ranks. batch_size is global: "
                f"make it a multiple, such as {next_multiple(self._batch_size, ranks)}."
            )
        else:
            batches = deal(groups, self._batch_size // ranks, ranks)
        if not self._shuffle:
            return batches[rank::ranks]
        if len(batches) < ranks:
            raise InputError(f"The split's {len(batches)} examples are too few for {ranks} ranks.")
        if len(groups) > 1:
            batches = [batches[at] for at in np.random.default_rng([self._seed, epoch, 1]).permutation(len(batches))]
        return batches[rank : len(batches) - len(batches) % ranks : ranks]

    def _order(self, examples: int, epoch: int) -> Numbers:
        return next(iter(BatchPlan(examples, examples, self._shuffle, self._seed, epoch, run_length=self._run_length)))

    def __iter__(self) -> Iterator[Numbers]:
        if self._begun is None:  # a stage such as `repeat` starts the next pass
            self.begin()
        batches = self.batches(self._begun or 0)
        self._begun = None
        worker = get_worker_info()
        return iter(batches[worker.id :: worker.num_workers] if worker else batches)


@dataclass
class _SweepReader:
    batches: SweepBatches
    memory: BatchMemory = field(default_factory=BatchMemory)

    def __call__(self, numbers: Numbers) -> Batch:
        return _with_keys(self.batches.read(numbers.copy(), self.memory))


@dataclass
class _SegmentReader:
    segments: Segments

    def __call__(self, numbers: Numbers) -> Batch:
        summary, arrays = self.segments.summary, self.segments.arrays(numbers)
        groups = self.segments.group[numbers]
        neurons = np.tile(np.arange(*summary.groups[groups[0]]), (len(numbers), 1))
        if "covariates" in arrays:
            named = named_covariates(arrays.pop("covariates"), summary)
            arrays |= {f"covariates/{name}": values for name, values in named.items()}
        arrays |= {"index": numbers.copy(), "group": groups, "neurons": neurons}
        return _with_keys({name: torch.from_numpy(values) for name, values in arrays.items()})


def _with_keys(batch: Batch) -> Batch:
    """WebDataset's stages expect each sample to have a name."""
    return batch | {"__key__": [str(number) for number in batch["index"].tolist()]}


class Pipeline(webdataset.DataPipeline, webdataset.FluidInterface):
    """A `webdataset.DataPipeline` with its fluid methods, such as ``map``, ``select`` and ``to_tuple``.

    Attributes
    ----------
    manifest
        What the dataset holds: its ``classes`` and ``layout``, or a recording's ``summary``.
    """

    def __init__(
        self, source: BatchSource, read: Callable[[Numbers], Batch], manifest: Manifest | RecordingManifest
    ) -> None:
        super().__init__(source, webdataset.map(read))
        self._source, self.manifest = source, manifest

    @property
    def steps(self) -> int:
        """The batches, or single examples, that this rank gets in an epoch, before any stage that you add."""
        return len(self._source.batches(0))

    def set_epoch(self, epoch: int) -> None:
        """Give the next pass the order of this epoch. Without it, passes count from 0."""
        self._source.set_epoch(whole_number("epoch", epoch, 0, 2**30))

    def __iter__(self) -> Iterator[Any]:
        self._source.begin()
        return super().__iter__()


def open_pipeline(
    source: str | os.PathLike[str] | Experiment | Sequence[Experiment],
    split: str = "train",
    *,
    batch_size: int | None = 64,
    shuffle: bool | None = None,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    run_length: int | None = None,
    stream: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Pipeline:
    """One split of a dataset or a recording as a WebDataset pipeline, shared out among ranks and loader workers.

    In an epoch every example comes exactly once, and every rank gets the same number of batches, however many shards
    and workers there are. Give it to ``DataLoader(pipeline, batch_size=None)`` or to ``webdataset.WebLoader``.

    Parameters
    ----------
    source
        A dataset's folder or URL, that of a recording's shards, a recording's file or folder, or experiments.
    split
        ``train``, ``val``, ``dev`` or ``test``.
    batch_size
        Over all ranks, whose number must divide it. The last batches may be smaller. None gives single examples;
        if these are shuffled, up to ``world_size - 1`` of them sit out each epoch, so that the ranks stay equal.
    shuffle
        Whether each epoch has an order of its own. By default, only ``train`` does.
    seed
        Of that order. Give every rank the same.
    rank, world_size
        By default those of `torch.distributed` when the pipeline is iterated, or else 0 and 1.
    run_length
        Shuffle runs of this many neighbours, which are fetched together. By default 1, or 16 on object storage.
    stream
        Allow ``source`` to be a URL.
    storage_options
        As for `open_sweeps`.
    **options
        For whisker signals, ``grouped`` and ``angles``. For a recording that is not yet cut into shards, ``lags``
        and the options under ``dataset.``, such as ``frame_rate`` and ``bins``.

    Returns
    -------
    webdataset.DataPipeline
        It also has ``set_epoch(epoch)``, ``steps`` and ``manifest``. A batch is a dict of tensors with a row for each
        example. Whisker data give ``signals``, ``(batch, sweep, time, whisker, link, force|moment, axis)`` in mN and
        mN·mm, and ``label``. A recording gives ``stimulus``, ``(batch, lags - 1 + bin, ...)``, and ``counts``,
        ``(batch, bin, neuron)``, which are NaN where a bin is not scored.

    Notes
    -----
    WebDataset's own stages work as usual, but one that drops batches can leave the ranks unequal. Passes count
    themselves from 0, so call ``set_epoch`` if you resume. Nothing is unpickled, and each example's checksum is
    checked. A recording's batch holds only neurons that saw the same stimulus, and its ``neurons`` are their places in
    ``manifest.summary.neurons``.

    Examples
    --------
    >>> import numpy as np, neuro, whisker
    >>> rng = np.random.default_rng(0)
    >>> experiment = neuro.Experiment(rng.normal(size=(5000, 8)), rng.poisson(0.5, (5000, 3)), frame_rate=100)
    >>> pipeline = whisker.open_pipeline(experiment, batch_size=16, lags=5, bins=20, shards="shards")
    >>> stimulus, counts = next(iter(pipeline.to_tuple("stimulus", "counts")))
    >>> tuple(stimulus.shape), tuple(counts.shape)
    ((16, 24, 8), (16, 20, 3))
    """
    if (rank is None) != (world_size is None):
        raise InputError("Give both rank and world_size, or neither.")
    place = None
    if world_size is not None:
        place = whole_number("rank", rank, 0, whole_number("world_size", world_size) - 1), world_size
    manifest = _stored(source, stream, dict(storage_options or {}))
    read: Callable[[Numbers], Batch]
    if isinstance(manifest, Manifest):
        _refuse_options(options.keys() - {"grouped", "angles"}, "A dataset of whisker signals")
        sweeps = Sweeps(manifest, split, options.get("grouped", False))
        groups = [range(len(sweeps))]
        read = _SweepReader(SweepBatches(sweeps, 1, angles=options.get("angles", False)))
    else:
        if manifest is None:
            manifest = _cut_into_shards(source, options)
        else:
            _refuse_options(set(options), "A recording that is already cut into shards")
        segments = Segments(manifest, one_of("split", split, manifest.splits))
        groups, read = [range(*span) for span in segments.spans.values()], _SegmentReader(segments)
    if run_length is None:
        run_length = STREAMED_RUN_LENGTH if isinstance(manifest.store, Remote) else 1
    first_stage = BatchSource(
        groups,
        None if batch_size is None else whole_number("batch_size", batch_size),
        split == "train" if shuffle is None else one_of("shuffle", shuffle, (True, False)),
        whole_number("seed", seed, 0),
        whole_number("run_length", run_length),
        place,
    )
    first_stage.batches(0)  # what cannot be dealt out is refused now, and not inside a worker
    pipeline = Pipeline(first_stage, read, manifest)
    return pipeline.unbatched() if batch_size is None else pipeline


def _stored(source: Any, stream: bool, storage_options: dict[str, Any]) -> Manifest | RecordingManifest | None:
    """The manifest of the shards at a path or URL. None if the source is a recording that has no shards."""
    if not isinstance(source, str | os.PathLike):
        return None
    location = os.fspath(source)
    store = open_store(location, stream, storage_options)
    if isinstance(store, Folder) and not holds_dataset(Path(store.location)):
        return None
    with reading(f"{store.location}/{MANIFEST}"):
        try:
            is_sweeps = json.loads(store.read(MANIFEST))["format"] == SWEEPS
        except FileNotFoundError:
            is_sweeps = True  # reading it as a dataset says what is missing
    return (Manifest if is_sweeps else RecordingManifest).read(location, stream, storage_options)


def _cut_into_shards(source: Any, options: Mapping[str, Any]) -> RecordingManifest:
    known = {*inspect.signature(RecordingData).parameters, *inspect.signature(ReadOptions).parameters}
    _refuse_options(options.keys() - (known - {"path", "experiments", "reading"}), "A recording")
    if isinstance(source, str | os.PathLike):
        return RecordingData(os.fspath(source), **options).manifest
    return RecordingData(experiments=source, **options).manifest


def _refuse_options(names: set[str], what: str) -> None:
    if names:
        raise InputError(f"{what} takes no option {min(names)}. See docs/howto/streaming.md.")
