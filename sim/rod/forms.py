"""Quantities as linear functions of one link's small motion, a coefficient to a lane.

The motion is the shift of the link's proximal end (lanes 0 to 2) and its turn (lanes 4 to 6). Lane 3 holds the
constant. A force written this way carries its own derivatives, so the laws of motion need no separate Jacobians.
"""

from __future__ import annotations

from typing import Any

from sim.rod.compiler import inline
from sim.rod.lanes import basis, lane
from sim.rod.vectors import Vec, dot, times

SHIFT, CONSTANT, TURN = 0, 3, 4


@inline
def shift_form() -> Vec:
    return basis(0), basis(1), basis(2)


@inline
def turn_form() -> Vec:
    return basis(4), basis(5), basis(6)


@inline
def constant(v: Vec) -> Vec:
    return times(basis(CONSTANT), v)


@inline
def coefficients(form: Any, first: int) -> Vec:
    """A form's derivative with respect to the `SHIFT` or the `TURN`."""
    return lane(form, first), lane(form, first + 1), lane(form, first + 2)


@inline
def _offset(form: Any, first: int, extra: Vec) -> Any:
    x, y, z = coefficients(form, first)
    return form + x * extra[0] + y * extra[1] + z * extra[2]


@inline
def offset(forms: Vec, first: int, extra: Vec) -> Vec:
    """What some forms become when ``extra`` is added to the `SHIFT` or the `TURN` that they are functions of."""
    return _offset(forms[0], first, extra), _offset(forms[1], first, extra), _offset(forms[2], first, extra)


@inline
def evaluate(row: Any, shift: Vec, turn: Vec) -> float:
    """The value of a form that was stored in an array."""
    return row[CONSTANT] + dot((row[0], row[1], row[2]), shift) + dot((row[4], row[5], row[6]), turn)
