"""The options of ``whisker-inspect``. They are those of the other commands that say how to read a file."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from sim.objects.splits import Selection
from sim.tracking.options import TrackingOptions
from whisker.errors import InputError
from whisker.jobs.choices import choices
from whisker.jobs.overrides import readable
from whisker.readers.options import ReadOptions
from whisker.readers.vocabulary import NAMES

Given = dict[str, Any]
"""The user's options by their names without a prefix, such as ``time_unit`` and ``names.stimulus``."""

_OWN_NAMES = ("label", "onset")
RECORDING = (
    *(field.name for field in fields(ReadOptions) if field.name != "names"),
    *(role if role in _OWN_NAMES else f"names.{role}" for role in NAMES),
    *("spikes", "exclude", "pool_unlike", "match", "rows", "window", "latency"),
)
TRACKING = tuple(field.name for field in fields(TrackingOptions))
ARRAY = ("array", "array.side", "array.whiskers", "array.path")
SELECTION = tuple(field.name for field in fields(Selection))
MESHES = ("ignore", "root", "lists", "allow_empty_classes", *SELECTION)
KNOWN = {*RECORDING, *TRACKING, *ARRAY, *MESHES, "sheet"}

_PREFIX = re.compile(r"\+*(?:(?:dataset|protocol|task|objects|analysis\.ranking)\.|array\.(?=ignore|sheet))?")
_OPTION = re.compile(r"\+*[A-Za-z_][\w.]*=")
_THE_PATH = ("path", "recordings", "angles", "table", "index")
"""The options with which other commands take the file itself."""
_OTHER_PATHS = ("spikes", "root", "array.path", "lists")


def split_arguments(arguments: Sequence[str]) -> tuple[list[Path], Given]:
    """The paths and the options. What exists on disk is a path, even if it has ``=`` in its name."""
    paths, given = list[str](), Given()
    for argument in arguments:
        if os.path.lexists(argument) or not _OPTION.match(argument):
            paths.append(argument)
            continue
        key, _, text = argument.partition("=")
        name = _PREFIX.sub("", key, count=1)
        if name in _THE_PATH:
            paths.append(_path_value(key, text))
        elif name in _OTHER_PATHS:
            given[name] = _path_value(key, text)
        elif name == "names":
            given |= _names(key, _value(key, text))
        else:
            given[name] = _value(key, text)
    for name in given:
        if name not in KNOWN:
            raise InputError(f"{name} is not an option that says how to read a file. {choices(name, sorted(KNOWN))}")
    if not paths:
        paths = [given.pop(name) for name in _OTHER_PATHS[:3] if name in given]
    if not paths or "" in paths:
        raise InputError("Name a file or folder to inspect, as in: whisker-inspect day1.nwb")
    return list(map(as_path, paths)), {name: value for name, value in given.items() if value is not None}


def as_path(text: str) -> Path:
    """The path, with ``~`` for the home folder unless a file has that very name."""
    return Path(text if os.path.lexists(text) else os.path.expanduser(text))  # noqa: PTH111 - pathlib raises on ~nobody


def chosen(given: Given, names: Collection[str], prefix: str = "") -> Given:
    """The given options that are among the names, with a prefix before each."""
    return {f"{prefix}{name}": value for name, value in given.items() if name in names}


def _value(key: str, text: str) -> Any:
    """The value as the other commands would read it."""
    advice = "If it is a list, put it in brackets, as in [a,b]. If it is text, put it in quotes twice: '\"a,b\"'."
    parsed = OverridesParser.create().parse_override(readable(f"{key}={text}", True, ()))
    if parsed.is_sweep_override():
        raise InputError(f"{key}={text} gives several values. {advice}")
    return parsed.value()


def _path_value(key: str, text: str) -> str:
    return str(_value(key, text)) if text.startswith(("'", '"')) else text


def _names(key: str, names: Any) -> Given:
    if not isinstance(names, dict):
        raise InputError(f"{key} says which variable has which role, as in {key}.stimulus=NAME.")
    return {role if role in _OWN_NAMES else f"names.{role}": name for role, name in names.items()}
