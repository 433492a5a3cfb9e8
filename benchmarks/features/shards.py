"""Reading a dataset's shards, beside the standard library's bare reading of the same tar files."""

import tarfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import whisker
from benchmarks.features.case import Call, Case, Floor, Size
from benchmarks.features.datasets import OBJECTS, repeated_sweeps
from benchmarks.web_server import serving
from whisker.shards.batches import SweepBatches
from whisker.shards.reader import Sweeps

TIMES = 5
_SIZE = Size(TIMES * OBJECTS, "examples", study=10)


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
    floor = Floor("tarfile", _reading(_members))
    return Case(name, _SIZE, call=_reading(read), floor=floor, flat=True)


def _pipeline(scale: int) -> Callable[[], Any]:
    folder = repeated_sweeps(TIMES * scale)
    return lambda: deque(whisker.open_pipeline(folder, "train", batch_size=64), maxlen=0)


def _streamed(scale: int) -> Callable[[], None]:
    folder = repeated_sweeps(TIMES * scale)

    def work() -> None:
        with serving(folder) as server:
            deque(whisker.open_pipeline(server.url, "train", batch_size=64, stream=True), maxlen=0)

    return work


CASES = [
    _case("examples", iter),
    _case("batches", lambda opened: SweepBatches(opened, 64, shuffle=True)),
    Case("pipeline", _SIZE, call=_pipeline, flat=True),
    Case("streaming, with the server's time", _SIZE._replace(study=4), call=_streamed, flat=True),
]
