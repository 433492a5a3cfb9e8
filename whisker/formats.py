"""What the readers of datasets and runs share: the format's version, and one message for a damaged file."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from whisker.errors import InputError

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, EOFError, RecursionError)


def check_format(stored: Mapping[str, Any], expected: str, version: int, source: str | Path, what: str) -> None:
    """Refuse a file that is not ``what`` it should be, or that a later release wrote."""
    if stored.get("format") != expected:
        raise InputError(f"{source} is not {what}: its format is {stored.get('format')!r}.")
    if stored["version"] > version:
        raise InputError(
            f"{source} has format version {stored['version']}, and this release reads up to {version}. "
            "Upgrade vibrissa."
        )


@contextmanager
def reading(source: str | Path, fault: str = "is damaged") -> Iterator[None]:
    """Turn whatever goes wrong in reading and understanding a stored file into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from error
    except (*_DAMAGE, yaml.YAMLError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} {fault} ({type(error).__name__}: {error}).") from error
