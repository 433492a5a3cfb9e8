"""A dataset's files on a web server."""

from __future__ import annotations

import errno
import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from sim.cache import cache_folder
from whisker.files import NO_ROOM, replacing
from whisker.shards.retries import Answer, Request, RetryLimits, StoreError, named_status, returning_errors

if TYPE_CHECKING:
    import requests

log = logging.getLogger(__name__)

CONNECTIONS = 8
"""Requests that each process makes side by side."""
DOWNLOADS = "downloads"
"""The folder in the cache that holds the shards of servers that send only whole files."""

_CHUNK = 1 << 20
_MISSING = -1
_PART = re.compile(r"bytes (\d+)-(\d+)/")


@dataclass(frozen=True)
class Web:
    """Files under an http or https URL. It holds no connection, so it can go to a loader's worker process.

    Examples are fetched by range requests. If the server answers one with the whole shard, as ``python -m
    http.server`` does, the shard is kept in the cache under its hash, and read from there.
    """

    location: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    retries: RetryLimits = field(default_factory=RetryLimits, repr=False)

    def read(self, name: str) -> bytes:
        return self._each(self._whole, [name])[0]

    def sizes(self, names: Sequence[str]) -> dict[str, int | None]:
        """The size of each of these files that is there, or None if the server does not say."""
        sizes = zip(names, self._each(self._size, names), strict=True)
        return {name: size for name, size in sizes if size != _MISSING}

    def read_spans(self, spans: Sequence[tuple[str, int, int]], hashes: Mapping[str, str]) -> list[bytes]:
        found: dict[tuple[str, int, int], bytes] = {}
        # One span of each shard goes first, so that a server without ranges is not asked for a shard several times.
        one_of_each = list({span[0]: span for span in spans}.values())
        for part in (one_of_each, sorted(set(spans).difference(one_of_each))):
            found.update(zip(part, self._each(lambda span: self._span(*span, hashes[span[0]]), part), strict=True))
        return [found[span] for span in spans]

    def _each(self, function: Callable[[Request], Answer], wanted: Sequence[Request]) -> list[Answer]:
        """A few requests at a time, so that a server that stalls costs one timeout, however large the batch."""
        call, answers = returning_errors(function), list[Answer]()
        with ThreadPoolExecutor(CONNECTIONS) as pool:

            def attempt(some: list[Request]) -> list[Answer | Exception]:
                return list(pool.map(call, some) if len(some) > 1 else map(call, some))

            for start in range(0, len(wanted), CONNECTIONS):
                with self._explained():
                    answers += self.retries.fetch(attempt, wanted[start : start + CONNECTIONS], self.location)
        return answers

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import requests

        try:
            yield
        except requests.RequestException as error:  # its own words may quote a signed URL that we were sent on to
            raise StoreError(f"Cannot read {self.location}: {type(error).__name__}.") from None

    def _request(self, method: str, name: str, expected: Sequence[int] = (), **headers: str) -> requests.Response:
        """A response that is good or ``expected``. Its body has yet to be read."""
        import requests

        url, session = f"{self.location}/{name}", _session(os.getpid())
        headers = {**self.headers, "Accept-Encoding": "identity", **headers}
        try:
            response = session.request(method, url, headers=headers, stream=True, timeout=self.retries.timeout_seconds)
        except requests.exceptions.SSLError as error:
            if "WRONG_VERSION_NUMBER" in str(error):
                raise StoreError(f"Cannot read {self.location}: that server does not speak https.") from None
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise
            raise StoreError(
                f"Cannot read {self.location}: its certificate is not trusted. If your institution signs its own, name "
                "the file of its authority in the environment variable REQUESTS_CA_BUNDLE."
            ) from None
        status = response.status_code
        if response.ok or status in expected:
            return response
        response.close()
        if status in (404, 410):
            raise FileNotFoundError(errno.ENOENT, named_status(status), url)
        if status in (401, 403):
            raise StoreError(
                f"Cannot read {url}: {named_status(status)}. If the server needs a login, put it in ~/.netrc, as "
                "`machine HOST login NAME password SECRET`."
            )
        raise StoreError(f"Cannot read {url}: {named_status(status)}.") from requests.HTTPError(response=response)

    def _whole(self, name: str) -> bytes:
        with self._request("GET", name) as response:
            return response.content

    def _size(self, name: str) -> int | None:
        """In bytes, or `_MISSING`. A server may refuse HEAD and still allow GET, as with signed redirects."""
        with self._request("HEAD", name, expected=(403, 404, 405, 410, 501)) as response:
            response.content  # noqa: B018 - reading to the end keeps the connection for the next request
            length = response.headers.get("Content-Length", "")
            if response.status_code in (404, 410):
                return _MISSING
            is_known = response.ok and length.isdecimal() and "Content-Encoding" not in response.headers
            return int(length) if is_known else None

    def _span(self, name: str, start: int, stop: int, sha256: str) -> bytes:
        # The manifest may be a stranger's, so its text is never used as a path.
        copy = cache_folder() / DOWNLOADS / f"{hashlib.sha256(sha256.encode()).hexdigest()[:32]}.tar"
        if not copy.exists():
            with self._request("GET", name, Range=f"bytes={start}-{stop - 1}") as response:
                if response.status_code == 206:
                    return _checked_part(response)
                self._download(response, name, sha256, copy)
        with copy.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def _download(self, response: requests.Response, name: str, sha256: str, copy: Path) -> None:
        _announce_downloads(self.location, copy.parent)
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(copy.with_suffix(".lock")):
                if copy.exists():  # another process was quicker
                    return
                with replacing(copy) as file:
                    digest = hashlib.sha256()
                    for chunk in response.iter_content(_CHUNK):
                        digest.update(chunk)
                        file.write(chunk)
                    if digest.hexdigest() == sha256:
                        return
                    if "Content-Length" not in response.headers:  # then only the hash can show a cut
                        raise ConnectionError
                    raise StoreError(
                        f"{self.location}/{name} is damaged: its hash is not the one in the manifest. Copy the file "
                        "to the server again."
                    )
        except OSError as error:
            if error.errno not in (*NO_ROOM, errno.EACCES, errno.EROFS):
                raise
            raise StoreError(
                f"{self.location} sends only whole shards, and they cannot be kept in {copy.parent} "
                f"({error.strerror}). Set VIBRISSA_CACHE to another folder, or use a server that takes range requests."
            ) from error


def _checked_part(response: requests.Response) -> bytes:
    """The body of a partial answer. One that states no length could be cut short with no other sign."""
    part = _PART.match(response.headers.get("Content-Range", ""))
    if part and len(response.content) < int(part[2]) + 1 - int(part[1]):
        raise ConnectionError
    return response.content


@functools.cache
def _announce_downloads(location: str, folder: Path) -> None:
    log.warning("%s takes no range requests, so its shards are downloaded whole, and kept in %s.", location, folder)


@functools.cache
def _session(process: int) -> requests.Session:
    """The connections of one process. A forked worker must not use its parent's."""
    import requests

    return requests.Session()
