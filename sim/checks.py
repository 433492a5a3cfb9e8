"""Refusing a setting of the wrong type or range, by its name. True and false are never numbers."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from sim.errors import InputError


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not (_is_number(value) and isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name}={value} must be a whole number, {_bounds(least, most)}.")
    return int(value)


def number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if not (_is_number(value) and least <= value <= most):
        raise InputError(f"{name}={value} must be a number, {_bounds(least, most)}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not (_is_number(value) and 0 < value < math.inf):
        raise InputError(f"{name}={value} must be a number above 0.")
    return float(value)


def one_of(name: str, value: Any, valid: Iterable[Any]) -> Any:
    valid = list(valid)
    if value not in valid:
        written = (str(each).lower() if isinstance(each, bool) else str(each) for each in valid)
        raise InputError(f"There is no {name}={value}. Choose from: {', '.join(written)}.")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _bounds(least: float, most: float) -> str:
    return f"{least:.10g} or more" if most == math.inf else f"from {least:.10g} to {most:.10g}"
