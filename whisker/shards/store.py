"""Where a dataset's files lie: a folder, a web server, or object storage reached through fsspec."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from whisker.checks import number
from whisker.errors import InputError
from whisker.shards.retries import RetryLimits, StoreError, returning_errors
from whisker.shards.urls import is_url, is_web_url, refuse_credentials, without_password
from whisker.shards.web import Web

Span = tuple[str, int, int]
"""A file's name, and the first and past-the-last byte to read."""


@dataclass(frozen=True)
class Folder:
    """Files on a local or mounted disk."""

    location: str

    def read(self, name: str) -> bytes:
        return Path(self.location, name).read_bytes()

    def sizes(self, names: Sequence[str]) -> dict[str, int]:
        """The size of each of these files that is there."""
        wanted = set(names)
        with os.scandir(self.location) as entries:
            return {entry.name: entry.stat().st_size for entry in entries if entry.name in wanted and entry.is_file()}

    def read_spans(self, spans: Sequence[Span], hashes: Mapping[str, str]) -> Iterator[bytes]:
        """The bytes of each span. The files' ``hashes`` are for a store that has to fetch them whole."""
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
    url: str = field(repr=False)
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    retries: RetryLimits = field(default_factory=RetryLimits, repr=False)

    @contextmanager
    def _connect(self) -> Iterator[tuple[Any, str]]:
        from fsspec.core import url_to_fs

        try:
            if self.url.startswith(("s3://", "s3a://")):
                # s3fs and botocore each try again, one inside the other, which would make half an hour of a stall.
                once = {"retries": {"total_max_attempts": 1}, "read_timeout": self.retries.timeout_seconds}
                options = self.options | {"config_kwargs": once | dict(self.options.get("config_kwargs") or {})}
                files, root = url_to_fs(self.url, **options)
                files.retries = 1
                yield files, root
            else:
                yield url_to_fs(self.url, **self.options)
        except (FileNotFoundError, StoreError):
            raise
        except Exception as error:  # each storage library has its own family of errors
            raise StoreError(f"Cannot read {self.location}: {type(error).__name__}: {error}") from error

    def _one(self, function: Callable[[str], Any], path: str) -> Any:
        return self.retries.fetch(lambda _: [returning_errors(function)(path)], [path], self.location)[0]

    def read(self, name: str) -> bytes:
        with self._connect() as (files, root):
            return self._one(files.cat_file, f"{root}/{name}")

    def sizes(self, names: Sequence[str]) -> dict[str, int]:
        with self._connect() as (files, root):
            files.invalidate_cache(root)
            entries = self._one(lambda folder: files.ls(folder, detail=True), root)
        return {entry["name"].rpartition("/")[2]: entry["size"] for entry in entries}

    def read_spans(self, spans: Sequence[Span], hashes: Mapping[str, str]) -> list[bytes]:
        with self._connect() as (files, root):

            def attempt(some: list[Span]) -> list[bytes | Exception]:
                names, starts, stops = map(list, zip(*some, strict=True))
                return files.cat_ranges([f"{root}/{name}" for name in names], starts, stops)

            return self.retries.fetch(attempt, spans, self.location)


Store = Folder | Web | Remote


def open_store(location: str | Path, stream: bool = False, storage_options: dict[str, Any] | None = None) -> Store:
    """The files at a path or, only if ``stream`` is set, at a URL.

    Parameters
    ----------
    storage_options
        ``retry_seconds`` and ``timeout_seconds``, as in `RetryLimits`. A web server also takes ``headers``, and any
        other URL the options of its fsspec file system.
    """
    location = os.fspath(location)
    if not is_url(location):
        return Folder(str(Path(location).expanduser().absolute()))
    if is_web_url(location):
        refuse_credentials(location)
    if stream is not True:  # on a command line, "no" is text
        raise InputError(
            f"{without_password(location)} is a URL. To read a dataset over the network, ask for it: "
            "dataset.stream=true in training, stream=true in evaluating, or stream=True from Python."
        )
    url, options = location.rstrip("/"), dict(storage_options or {})
    limits = [each.name for each in fields(RetryLimits)]
    given = {name: number(f"storage_options.{name}", options.pop(name), 0.01) for name in limits if name in options}
    if not is_web_url(url):
        return Remote(without_password(url), url, options, RetryLimits(**given))
    headers = options.pop("headers", None) or {}
    if options:
        raise InputError(
            f"A web server takes no storage option {next(iter(options))}. Choose from: {', '.join(limits)}, headers."
        )
    if not isinstance(headers, Mapping):
        raise InputError("storage_options.headers must give a value for each header's name.")
    return Web(url, {str(name): str(value) for name, value in headers.items()}, RetryLimits(**given))
