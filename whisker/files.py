"""Paths, and writing a file so that a reader, or a job killed halfway, never meets half of it."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

PARTIAL = ".partial"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a binary file that takes the place of ``path`` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch.save wraps it
        if isinstance(cause, OSError) and cause.errno and cause.filename in (None, str(partial)):
            raise OSError(cause.errno, cause.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: an undefined number must already be ``None``."""
    write_text(path, json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def remove_partial_files(folder: Path, name: str = "*") -> None:
    """Remove what a job left under a folder when it was killed while writing files that match ``name``."""
    for path in folder.rglob(f".{name}.*{PARTIAL}"):
        path.unlink(missing_ok=True)


def absolute(path: Any) -> Path:
    """The path that an option names, with ``~`` expanded. Hydra may have read it as a number."""
    return Path(str(path)).expanduser().absolute()


def absolute_or_none(path: Any) -> Path | None:
    return None if path is None else absolute(path)
