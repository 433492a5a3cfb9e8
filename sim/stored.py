"""Recognising stored data again: SHA-256 hashes, whose values must never change, and what JSON made of tuples."""

import hashlib
import json
from pathlib import Path
from typing import Any

from sim.errors import InputError


def data_digest(data: Any, digits: int) -> str:
    """The first digits of the hash of plain lists, dicts, text and numbers."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:digits]


def file_digest(path: str | Path) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def as_tuples(value: Any) -> Any:
    """The value with every list in it a tuple, so that it can be hashed and compared with what was stored."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
