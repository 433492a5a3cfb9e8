"""Reading a dataset's shards, beside the standard library's bare reading of the same tar files."""

import tarfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import whisker
from benchmarks.features.case import Call, Case, Floor, made
from benchmarks.features.datasets import OBJECTS, sweeps
from benchmarks.repeats import write_repeated
from whisker.shards.batches import SweepBatches
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Sweeps

TIMES = 5


@made
def repeated_sweeps(folder: Path, times: int) -> None:
    write_repeated(Manifest.read(sweeps()), folder, times)


def _members(opened: Sweeps) -> Iterator[bytes]:
    for path in Path(opened.manifest.store.location).glob("*train*.tar"):
        with tarfile.open(path) as tar:
            yield from (tar.extractfile(member).read() for member in tar)


def _reading(read: Callable[[Sweeps], Iterable[Any]]) -> Call:
    def call(scale: int) -> Callable[[], Any]:
        folder = repeated_sweeps(TIMES * scale)
        return lambda: deque(read(whisker.open_sweeps(folder)), maxlen=0)

    return call


def _case(name: str, read: Callable[[Sweeps], Iterable[Any]]) -> Case:
    floor = Floor("`tarfile`", _reading(_members))
    return Case(name, f"{TIMES * OBJECTS} examples", call=_reading(read), floor=floor, flat=True)


CASES = [_case("examples", iter), _case("batches", lambda opened: SweepBatches(opened, 64, shuffle=True))]
