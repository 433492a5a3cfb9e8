"""A whisker that touches nothing and is hardly bent, carried by its first eight bending modes, one in each lane.

That costs a small part of a step of the links. The modes follow a steady force exactly, so they ring truly at any step.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from sim.rod.compiler import inline, kernel
from sim.rod.lanes import WIDTH, basis, lane, load, maximum, store
from sim.rod.modes import DAMPING, FORCING, INPUTS, LOADS, PERIOD, STIFFNESS, SWAY
from sim.rod.poses import Follicle
from sim.rod.state import AMPLITUDE, FORCE, PROPAGATOR, RATE, Progress
from sim.rod.tree import load_vec
from sim.rod.vectors import Quat, Vec, add, dot, get, inverse, plus, put, rotate, sub, times
from sim.whiskers.array import Floats

_SQUARINGS = 48


class ModalForces(NamedTuple):
    """What a follicle does to the modes in a step.

    Attributes
    ----------
    inputs
        The means of the follicle's inputs, in its own frame.
    rate
        The modes' rates, once any jump in the follicle's velocity at the start has struck them.
    steady
        The force on the modes for the rest of the step.
    """

    inputs: tuple[Vec, Vec, Vec, Vec]
    rate: Any
    steady: Any


@inline
def total(x: Any) -> float:
    """The sum of the lanes."""
    first = (lane(x, 0) + lane(x, 4)) + (lane(x, 1) + lane(x, 5))
    return first + ((lane(x, 2) + lane(x, 6)) + (lane(x, 3) + lane(x, 7)))


@inline
def _size(x: Any) -> Any:
    """The absolute value in each lane."""
    return maximum(x, 0.0 - x)


@inline
def _combined(table: Floats, row: int, weights: Vec) -> Any:
    return dot(load_vec(table, row), weights)


@kernel
def _set_propagator(table: Floats, progress: Progress, step: float) -> None:
    """How a step changes each mode's distance from balance and its rate: a matrix exponential less 1, by squaring."""
    tiny = step / 2.0**_SQUARINGS
    a = 0.0 * basis(0)
    b, c, d = a + tiny, -tiny * load(table, STIFFNESS), -tiny * load(table, DAMPING)
    for _ in range(_SQUARINGS):
        a, b, c, d = a * (2.0 + a) + b * c, b * (2.0 + a + d), c * (2.0 + a + d), d * (2.0 + d) + b * c
    store(progress.modes, PROPAGATOR, a)
    store(progress.modes, PROPAGATOR + 1, b)
    store(progress.modes, PROPAGATOR + 2, c)
    store(progress.modes, PROPAGATOR + 3, d)


@inline
def sway_of(table: Floats, amplitude: Any, rate: Any, balance: Any) -> float:
    """How far any node can swing from its place at rest, over its distance along the whisker."""
    swing = _size(balance) + _size(amplitude - balance) + _size(rate) * load(table, PERIOD)
    return total(swing * load(table, SWAY))


@inline
def store_velocities(progress: Progress, follicle: Follicle) -> None:
    put(progress.follicle_velocity, follicle.velocity)
    put(progress.follicle_spin, follicle.spin)


@inline
def _response(table: Floats, row: int, inputs: tuple[Vec, Vec, Vec, Vec]) -> Any:
    accelerating = _combined(table, row, inputs[0]) + _combined(table, row + 3, inputs[1])
    return accelerating + (_combined(table, row + 6, inputs[2]) + _combined(table, row + 9, inputs[3]))


@inline
def forces_on_modes(
    table: Floats, progress: Progress, start: Follicle, middle: Quat, end: Follicle, step: float
) -> ModalForces:
    """The forces in a step that takes the follicle from ``start``, by way of the rotation ``middle``, to ``end``."""
    # The jolt and the twitch are any jumps in the follicle's velocity and in its angular velocity.
    jolt = rotate(inverse(start.pose[1]), sub(start.velocity, get(progress.follicle_velocity)))
    twitch = sub(start.spin, get(progress.follicle_spin))
    rate = load(progress.modes, RATE) + _combined(table, FORCING, jolt) + _combined(table, FORCING + 3, twitch)

    per_s = 1 / step
    linear = times(per_s, rotate(inverse(middle), sub(end.velocity, start.velocity)))
    angular = times(per_s, sub(end.spin, start.spin))
    x, y, z = times(0.5, add(start.spin, end.spin))
    squares, products = (x * x, y * y, z * z), (x * y, y * z, z * x)
    steady = _response(table, FORCING, (linear, angular, squares, products))
    return ModalForces((plus(linear, per_s, jolt), plus(angular, per_s, twitch), squares, products), rate, steady)


@inline
def step_modes(
    table: Floats, progress: Progress, forces: ModalForces, middle: Quat, step: float, loads: Floats
) -> None:
    """Take a step, and put its mean loads in ``loads``, in the head frame."""
    if progress.mode_step != step:
        progress.mode_step = step
        _set_propagator(table, progress, step)
    modes = progress.modes
    amplitude, rate = load(modes, AMPLITUDE), forces.rate
    away = amplitude - forces.steady / load(table, STIFFNESS)
    amplitude = amplitude + load(modes, PROPAGATOR) * away + load(modes, PROPAGATOR + 1) * rate
    rate = rate + load(modes, PROPAGATOR + 2) * away + load(modes, PROPAGATOR + 3) * rate
    acceleration = (rate - load(modes, RATE)) * (1 / step)
    store(modes, AMPLITUDE, amplitude)
    store(modes, RATE, rate)
    store(modes, FORCE, forces.steady)
    put(progress.follicle_acceleration[0], forces.inputs[0])
    put(progress.follicle_acceleration[1], forces.inputs[1])
    for joint in range(len(loads)):
        row = LOADS + joint * (INPUTS + WIDTH)
        felt = _response(table, row, forces.inputs)
        for mode in range(WIDTH):
            felt = felt + lane(acceleration, mode) * load(table, row + INPUTS + mode)
        put(loads[joint, 0], rotate(middle, (lane(felt, 0), lane(felt, 1), lane(felt, 2))))
        put(loads[joint, 1], rotate(middle, (lane(felt, 4), lane(felt, 5), lane(felt, 6))))
