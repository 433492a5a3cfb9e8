"""Where a dataset's files lie: a folder, or object storage reached through fsspec."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whisker.errors import InputError

Span = tuple[str, int, int]
"""A file's name, and the first and past-the-last byte to read."""

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


@dataclass(frozen=True)
class Folder:
    """Files on a local or mounted disk."""

    location: str

    def read(self, name: str) -> bytes:
        return Path(self.location, name).read_bytes()

    def sizes(self) -> dict[str, int]:
        with os.scandir(self.location) as entries:
            return {entry.name: entry.stat().st_size for entry in entries if entry.is_file()}

    def read_spans(self, spans: Sequence[Span]) -> Iterator[bytes]:
        # No file stays open: a large dataset has more shards than a process may have descriptors.
        for name, start, stop in spans:
            with open(f"{self.location}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - a Path doubles the cost
                file.seek(start)
                content = file.read(stop - start)
            yield content


@dataclass(frozen=True)
class Remote:
    """Files under an fsspec URL. It holds no connection, so it can go to a loader's worker process."""

    location: str
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    @contextmanager
    def _connect(self) -> Iterator[tuple[Any, str]]:
        from fsspec.core import url_to_fs

        try:
            yield url_to_fs(self.location, **self.options)
        except FileNotFoundError:
            raise
        except Exception as error:  # each storage library has its own family of errors
            raise InputError(f"Cannot read {self.location}: {type(error).__name__}: {error}") from error

    def read(self, name: str) -> bytes:
        with self._connect() as (files, root):
            return files.cat_file(f"{root}/{name}")

    def sizes(self) -> dict[str, int]:
        with self._connect() as (files, root):
            files.invalidate_cache(root)
            return {entry["name"].rpartition("/")[2]: entry["size"] for entry in files.ls(root, detail=True)}

    def read_spans(self, spans: Sequence[Span]) -> list[bytes]:
        names, starts, stops = map(list, zip(*spans, strict=True))
        with self._connect() as (files, root):
            contents = files.cat_ranges([f"{root}/{name}" for name in names], starts, stops)
            for content in contents:
                if isinstance(content, Exception):
                    raise content
            return contents


Store = Folder | Remote


def open_store(location: str | Path, stream: bool = False, storage_options: dict[str, Any] | None = None) -> Store:
    """The files at a path or, only if ``stream`` is set, at a URL."""
    location = os.fspath(location)
    if not _URL.match(location):
        return Folder(str(Path(location).expanduser().absolute()))
    if stream is not True:  # on a command line, "no" is text
        raise InputError(
            f"{location} is a URL. To read a dataset over the network, ask for it: dataset.stream=true on the command "
            "line, or stream=True from Python."
        )
    return Remote(location.rstrip("/"), dict(storage_options or {}))
