"""WebDataset tars with an index, so that any sample can be read alone and checked. Nothing here knows of whiskers.

A split's index, such as ``train.index.npy``, has a row for each sample, which begins with its offset, size and CRC-32.
"""

from __future__ import annotations

import functools
import hashlib
import io
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisker.errors import InputError
from whisker.files import replacing
from whisker.formats import reading
from whisker.shards.manifest import Split, StoredFile
from whisker.shards.retries import StoreError
from whisker.shards.store import Span, Store

PLACE = [("offset", "<u8"), ("size", "<u4"), ("crc32", "<u4")]
"""The first columns of every index: where in its shard a sample's members lie, headers included, and their checksum."""

MAX_SPAN = 4 << 20
"""Neighbouring samples are fetched together, up to this many bytes."""

_BLOCK = tarfile.BLOCKSIZE
_ADVICE = "Copy the file again, or simulate the dataset again in a new folder."


class Sample(NamedTuple):
    """A key with no dot in it, the content of each member by extension, and the sample's own columns of the index."""

    key: str
    members: dict[str, bytes]
    columns: tuple[Any, ...]


def write_shard(path: Path, samples: Iterable[Sample]) -> tuple[StoredFile, list[tuple[Any, ...]]]:
    """Write a tar whose bytes depend on the samples alone. Returns its description and its rows of the index."""
    rows, digest = [], hashlib.sha256()
    with replacing(path) as file:
        for key, members, columns in samples:
            blocks = []
            for extension, content in members.items():
                blocks += [_header(f"{key}.{extension}", len(content)), content, bytes(-len(content) % _BLOCK)]
            stored = b"".join(blocks)
            rows.append((file.tell(), len(stored), zlib.crc32(stored), *columns))
            file.write(stored)
            digest.update(stored)
        end = bytes(2 * _BLOCK)
        file.write(end)
        digest.update(end)
        return StoredFile(path.name, len(rows), file.tell(), digest.hexdigest()), rows


def _header(name: str, size: int) -> bytes:
    """A member's header, as ``tarfile`` writes it. That takes longer than the rest of writing a recording does."""
    encoded = name.encode()
    if len(encoded) > tarfile.LENGTH_NAME:
        raise ValueError(f"The name {name} is too long for a tar file.")
    nameless = _nameless_header(size)
    checksum = int(nameless[148:154], 8) + sum(encoded)
    return b"%s%s%06o%s" % (encoded, nameless[len(encoded) : 148], checksum, nameless[154:])


@functools.lru_cache
def _nameless_header(size: int) -> bytes:
    header = tarfile.TarInfo("")
    header.size = size
    return header.tobuf(tarfile.USTAR_FORMAT)


def write_index(path: Path, index: NDArray[np.void]) -> StoredFile:
    content = io.BytesIO()
    np.save(content, index)
    with replacing(path) as file:
        file.write(content.getbuffer())
    return StoredFile(path.name, len(index), content.tell(), hashlib.sha256(content.getbuffer()).hexdigest())


class Shards:
    """The samples of one split. Opening checks that every file is there and whole; reading checks each sample."""

    def __init__(self, store: Store, split: Split, columns: Sequence[str] = ()) -> None:
        self.store, self.files = store, split.shards
        self._hashes = {file.name: file.sha256 for file in self.files}
        sizes = store.sizes([file.name for file in split.files])
        for file in split.files:
            if file.name not in sizes:
                raise InputError(f"{store.location}/{file.name} is missing. {_ADVICE}")
            size = sizes[file.name]
            if size is not None and size != file.size:
                state = "truncated" if size < file.size else "damaged"
                raise InputError(
                    f"{store.location}/{file.name} is {state}: it has {size:,} bytes, "
                    f"and the manifest says {file.size:,}. {_ADVICE}"
                )
        self._ends = np.cumsum([file.examples for file in self.files])
        try:
            self.index = self._read_index(split.index, [name for name, _ in PLACE] + list(columns))
        except ValueError as error:
            raise InputError(f"{store.location}/{split.index.name} is damaged: {error}. {_ADVICE}") from error

    def decoding(self) -> AbstractContextManager[None]:
        """Turn any error in decoding samples into a clear one. A sample can pass its checksum and still be wrong."""
        return reading(f"The shards of {self.store.location}", "do not hold what its manifest describes")

    def _read_index(self, file: StoredFile, columns: list[str]) -> NDArray[np.void]:
        content = self.store.read(file.name)
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise ValueError("its hash is not the one in the manifest")
        stream = io.BytesIO(content)
        np.lib.format.read_magic(stream)
        dtype = np.lib.format.read_array_header_1_0(stream)[2]
        index = np.frombuffer(content, dtype, offset=stream.tell())  # refuses a type that holds objects
        if len(index) != file.examples or not set(columns) <= set(dtype.names or ()):
            raise ValueError(f"it must have {file.examples} rows, and the columns {', '.join(columns)}")
        for shard, rows in zip(self.files, np.split(index, self._ends[:-1]), strict=True):
            if (rows["offset"] > shard.size).any() or (rows["offset"] + rows["size"] > shard.size).any():
                raise ValueError(f"it points past the end of {shard.name}")
        return index

    def read(self, numbers: NDArray[np.integer]) -> Iterator[tuple[int, dict[str, memoryview]]]:
        """Each sample asked for, as its position in ``numbers`` and its members. They come in the order of storage."""
        positions = np.argsort(numbers, kind="stable")
        numbers = numbers[positions]
        rows = self.index[numbers]
        shards = np.searchsorted(self._ends, numbers, side="right").tolist()
        spans: list[Span] = []
        contents: list[list[tuple[int, int, int]]] = []
        for position, shard, offset, size, crc in zip(
            positions.tolist(), shards, *(rows[name].tolist() for name, _ in PLACE), strict=True
        ):
            name = self.files[shard].name
            last_name, last_start, last_stop = spans[-1] if spans else ("", 0, 0)
            if name == last_name and offset == last_stop and offset - last_start < MAX_SPAN:
                spans[-1] = (name, last_start, offset + size)
            else:
                spans.append((name, offset, offset + size))
                contents.append([])
            contents[-1].append((position, size, crc))
        try:
            answers = self.store.read_spans(spans, self._hashes)
            for (name, start, _), fetched, content in zip(spans, answers, contents, strict=True):
                at = 0
                for position, size, crc in content:
                    sample = memoryview(fetched)[at : at + size]
                    if len(sample) != size or zlib.crc32(sample) != crc:
                        raise StoreError(
                            f"{self.store.location}/{name} is damaged: the example at byte {start + at:,} "
                            f"fails its checksum. {_ADVICE}"
                        )
                    yield position, _members(sample)
                    at += size
        except OSError as error:
            raise StoreError(f"Cannot read a shard of {self.store.location}: {error}") from error


def _members(sample: memoryview) -> dict[str, memoryview]:
    """A sample's members by extension. ``tarfile`` takes longer over the headers than the rest of reading does."""
    members = {}
    while sample:
        header = bytes(sample[:136])
        size = abs(int(header[124:135], 8))
        members[header[:100].rstrip(b"\0").partition(b".")[2].decode()] = sample[_BLOCK : _BLOCK + size]
        sample = sample[_BLOCK + size + -size % _BLOCK :]
    return members
