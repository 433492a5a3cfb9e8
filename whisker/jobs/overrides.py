"""Between the shell and Hydra's override grammar: how values are quoted and read."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from whisker.errors import InputError
from whisker.shards.urls import refuse_credentials

_FOLDER_KEYS = ("out", "hydra.run.dir", "hydra.sweep.dir")
_TEXT_OPTIONS = {
    *("path", "spikes", "shards", "root", "index", "lists", "table", "measurements", "meshes", "object"),
    *("runs", "run", "resume", "recordings", "stimuli", "references", "exclude", "ignore", "names", "classes"),
    "image_order",
}
"""Options that hold paths or names, by any part of their key. These are text even if they look like numbers."""
_ITEM = re.compile(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\$\{[^}]*\}|(?P<bare>[^\s,:\[\]{}()'"$]+)(?P<key>\s*:)?""")


def quoted(value: Any) -> str:
    """A path, text, number, None, or a list or dict of them, written so that Hydra reads back exactly that."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif hasattr(value, "tolist"):  # NumPy's arrays and numbers
        value = value.tolist()
    if value is None:
        return "null"
    if isinstance(value, Mapping):
        items = [f"{_dict_key(key)}:{quoted(each)}" for key, each in value.items()]
        return f"{{{','.join(items)}}}"
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(quoted, value))}]"
    if isinstance(value, int | float):
        return str(value)
    if not isinstance(value, str):
        raise InputError(f"An option is text, a number, a path, None, or a list or dict of them, not {value!r:.80}.")
    text = literal(value)
    if re.fullmatch(r"[A-Za-z_./][\w./-]*", text, re.ASCII) and parse_override(f"key={text}").value() == text:
        return text
    return QuotedString(text, Quote.double).with_quotes()


def _dict_key(key: Any) -> str:
    return re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", str(key))


def literal(value: Any) -> Any:
    """Plain data, with its text escaped so that OmegaConf does not take ``${...}`` in it for an expression."""
    if isinstance(value, dict):
        return {key: literal(each) for key, each in value.items()}
    if isinstance(value, list):
        return [literal(each) for each in value]
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return value


def from_python(key: str, value: Any, open_groups: Sequence[str]) -> str:
    """The override for one item of a Python function's ``options``."""
    if not isinstance(key, str) or not re.fullmatch(r"[+~]*[\w./@-]+", key):
        raise InputError(
            f"options has the key {key!r}. Keys are named as on the command line, as 'trainer.max_epochs'."
        )
    return readable(f"{key}={quoted(value)}", False, open_groups)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def parse_override(override: str) -> Any:
    return OverridesParser.create().parse_override(override)


def readable(override: str, multirun: bool, open_groups: Sequence[str]) -> str:
    """The override as Hydra needs it, or an `InputError` that shows how to write it.

    Hydra's grammar has no room for commas, brackets or accents in a bare value. The output folder, and any path
    that exists, can only be meant literally, so they are quoted here.
    """
    refuse_credentials(override)
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(
            f"{override!r} is not an option: options are written key=value. "
            "If it is the rest of a path that has a space, put the path in quotes."
        )
    if key in _FOLDER_KEYS:
        if not value:
            raise InputError(f"{key}= names no folder. Give one, or leave the option off to get a dated folder.")
        key = "out"
        if value != "null" and value[0] not in "'\"" and "${" not in value:
            value = quoted(value)
    elif _holds_text(key):
        value = _as_text(value)
    if key.startswith(tuple(f"{group}." for group in open_groups)):
        key = f"++{key}"
    override = f"{key}{equals}{value}"
    try:
        is_sweep = parse_override(override).is_sweep_override()
    except HydraException:
        is_sweep = None
    if is_sweep is False or (is_sweep and multirun):
        return override
    if _exists(value):
        return f"{key}={quoted(value)}"
    meant = [item.strip() for item in value[1:-1].split(",")] if value[:1] + value[-1:] == "[]" else value
    advice = f"If it is a path or text, quote it twice: {shlex.quote(f'{key}={quoted(meant)}')}"
    if is_sweep:
        raise InputError(f"{override} gives several values. To run each in turn, add -m. {advice}")
    raise InputError(f"Cannot read {override}, because of a special character or an unclosed bracket. {advice}")


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 - pathlib raises on text that is no path


def _holds_text(key: str) -> bool:
    name = key.lstrip("+~")
    if name == "analysis.planning.stimuli":  # how many, and not which
        return False
    is_named = name in ("task.dataset", "protocol.angles", "dataset.target")
    return is_named or not _TEXT_OPTIONS.isdisjoint(name.split("."))


def _as_text(value: str) -> str:
    """The value, with each item quoted that Hydra would read as a number, as it would ``2024_01_15`` or ``0.10``."""
    if "${" in value and _exists(value):
        return quoted(value)
    if "(" in value:  # a sweep such as range(3) needs its numbers
        return value

    def as_text(item: re.Match[str]) -> str:
        if item["bare"] and not item["key"]:
            with suppress(HydraException):
                if isinstance(parse_override(f"key={item[0]}").value(), int | float):
                    return quoted(item[0])
        return item[0]

    is_one_text_with_spaces = " " in value.strip() and value[0] not in "[{"
    return value if is_one_text_with_spaces else _ITEM.sub(as_text, value)
