"""A `Motion` as the kernels see it: poses at any time, and how fast whisker and object can approach."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from sim.rod.compiler import entry, inline, kernel
from sim.rod.vectors import Pose, Quat, Vec, add, between, compose, get, inverse, norm, rotate, sub, times
from sim.whiskers.array import Floats


class Keys(NamedTuple):
    """Key poses of the object and of one follicle, whose poses are empty if it stays still."""

    times: Floats
    body: Floats
    follicle: Floats
    base: Vec


@inline
def _quat(pose: Floats) -> Quat:
    return (pose[3], pose[4], pose[5]), pose[6]


@inline
def _turn(before: Floats, after: Floats) -> tuple[Vec, float]:
    """The axis and half angle of the short way from one pose's rotation to another's."""
    axis, cosine = compose(_quat(after), inverse(_quat(before)))
    sine = max(norm(axis), 1e-300)
    return times(math.copysign(1 / sine, cosine), axis), math.atan2(sine, abs(cosine))


@kernel
def _blend(before: Floats, after: Floats, share: float) -> Pose:
    shift = between(get(before), get(after), share)
    if _quat(before) == _quat(after):
        return shift, _quat(before)
    axis, half = _turn(before, after)
    return shift, compose((times(math.sin(share * half), axis), math.cos(share * half)), _quat(before))


@inline
def poses_at(keys: Keys, time: float) -> tuple[Pose, Pose]:
    """The object's pose in the head frame, and the follicle's in the object's frame."""
    low, high = 0, len(keys.times) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys.times[middle] <= time else (low, middle)
    share = (time - keys.times[low]) / (keys.times[high] - keys.times[low])
    body = _blend(keys.body[low], keys.body[high], share)
    base, back = sub(keys.base, body[0]), inverse(body[1])
    if len(keys.follicle) == 0:
        return body, (rotate(back, base), back)
    shift, turn = _blend(keys.follicle[low], keys.follicle[high], share)
    return body, (rotate(back, add(base, shift)), compose(back, turn))


@entry
def approach_speeds(
    key_times: Floats, body: Floats, follicles: Floats, bases: Floats, lengths: Floats, speeds: Any, spins: Any
) -> None:
    """For each whisker, bound the speed in mm/s of any point of its resting shape in the object's frame.

    ``spins`` gets its follicle's top speed in rad/s. ``follicles`` is ``(whisker, key, 7)``, with no keys if they stay
    still.
    """
    speeds[:], spins[:] = 1e-9, 0.0
    for key in range(len(key_times) - 1):
        spin, rate = 2 * _turn(body[key], body[key + 1])[1], 1 / (key_times[key + 1] - key_times[key])
        for w in range(len(speeds)):
            before, after, turn = sub(get(bases[w]), get(body[key])), sub(get(bases[w]), get(body[key + 1])), 0.0
            if follicles.shape[1]:
                before, after = add(before, get(follicles[w, key])), add(after, get(follicles[w, key + 1]))
                turn = 2 * _turn(follicles[w, key], follicles[w, key + 1])[1]
            travel = norm(sub(after, before)) + turn * lengths[w] + spin * (max(norm(before), norm(after)) + lengths[w])
            speeds[w], spins[w] = max(speeds[w], travel * rate), max(spins[w], turn * rate)
