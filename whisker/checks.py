"""Refusing an option by its name on the command line: the checks of `sim.checks`, and those of lists and pairs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sim.checks import number, one_of, positive, whole_number
from whisker.errors import InputError

__all__ = ["a_list", "is_formula", "number", "one_of", "pairs", "positive", "time_span", "whole_number"]


def is_formula(cell: Any) -> bool:
    """Whether a spreadsheet would run this cell of a CSV file."""
    return isinstance(cell, str) and bool(re.match(r"\s*[=+\-@]|[\t\r]", cell)) and not re.fullmatch(r"-[\d.]+", cell)


def a_list(name: str, values: Any) -> list[Any]:
    if not isinstance(values, Sequence):
        raise InputError(f"{name} must be a list in brackets, not {values!r}.")
    return list(values)


def pairs(name: str, value: Any, example: str) -> dict[Any, Any]:
    """Names with their values. None gives an empty dict."""
    if not isinstance(value, Mapping | None):
        raise InputError(f"{name}={value} must be pairs of a name and a value, like {example}.")
    return dict(value or {})


def time_span(name: str, value: Any, most: float) -> list[float] | None:
    """A start and a stop in seconds, or None."""
    if value is None:
        return None
    if not (isinstance(value, list | tuple) and len(value) == 2):
        raise InputError(f"{name}={value} must be a start and a stop in seconds, such as {name}=[0.1,0.5].")
    return [number(name, edge, 0, most) for edge in value]
