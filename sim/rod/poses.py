"""A `Motion` as the kernels see it: poses at any time, and how fast whisker and object can approach."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from sim.rod.compiler import entry, inline, kernel
from sim.rod.state import AWAKE, UNCHECKED, VIBRATING, Progress
from sim.rod.vectors import (
    ZERO,
    Pose,
    Quat,
    Vec,
    add,
    between,
    compose,
    dot,
    get,
    inverse,
    norm,
    plus,
    rotate,
    sub,
    times,
)
from sim.whiskers.array import Floats


class Keys(NamedTuple):
    """Key poses of the object, and the fields of the follicles' `FolliclePath`, with no keys if this one stays still.

    The keys' own times begin at the simulation's time ``origin``, and pass ``pace`` times as fast. That is 1 but for
    the rounding of a stretch's duration.
    """

    times: Floats
    body: Floats
    follicles: Floats
    slopes: Floats
    curved: Any
    whisker: int
    base: Vec
    origin: float
    pace: float


class StepClock(NamedTuple):
    """A whisker's steps, before any is cut into parts.

    The stretch begins with the sample ``first_sample``, and ends at the time ``end``. ``fineness`` is the engine's
    ``refine`` times the factor of any retry, and ``tolerance`` is the error that a part of a step may have.
    ``has_modes`` says whether its bending modes may carry the whisker.
    """

    step: float
    steps_per_sample: int
    fineness: float
    tolerance: float
    has_modes: bool
    first_sample: int
    end: float


class Follicle(NamedTuple):
    """A follicle's pose and velocity in the head frame, and its angular velocity in its own."""

    pose: Pose
    velocity: Vec
    spin: Vec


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
def locate(keys: Keys, time: float, nudge: float) -> tuple[int, float]:
    """The key before ``time + nudge``, and the share of the way to the next one at ``time``."""
    time, last = (time - keys.origin) * keys.pace, len(keys.times) - 1
    low = min(max(int((time + nudge) / keys.times[last] * last), 0), last - 1)  # right if the keys are evenly spaced
    high = low + 1
    if not keys.times[low] <= time + nudge < keys.times[high]:
        low, high = 0, last
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys.times[middle] <= time + nudge else (low, middle)
    return low, (time - keys.times[low]) / (keys.times[high] - keys.times[low])


@inline
def _cubic(keys: Keys, key: int, across: float, first: float, second: float) -> Pose:
    """A sum of the change of a follicle's pose from a key to the next, and its slopes at those two."""
    w = keys.whisker
    before, after = keys.follicles[key, w], keys.follicles[key + 1, w]
    early, late = keys.slopes[key, w], keys.slopes[key + 1, w]
    shift = plus(plus(times(across, sub(get(after), get(before))), first, get(early)), second, get(late))
    axis = plus(
        plus(times(across, sub(_quat(after)[0], _quat(before)[0])), first, _quat(early)[0]), second, _quat(late)[0]
    )
    return shift, (axis, across * (after[6] - before[6]) + first * early[6] + second * late[6])


@kernel
def follicle_at(keys: Keys, place: tuple[int, float]) -> Follicle:
    """The follicle at a place that `locate` gave."""
    key, share = place
    if len(keys.follicles) == 0:
        return Follicle((keys.base, (ZERO, 1.0)), ZERO, ZERO)
    before, after = keys.follicles[key, keys.whisker], keys.follicles[key + 1, keys.whisker]
    length, rest = keys.times[key + 1] - keys.times[key], 1 - share
    if not keys.curved[key]:
        (shift, quat), (axis, half) = _blend(before, after, share), _turn(before, after)
        spin = rotate(inverse(quat), times(2 * half / length, axis))
        return Follicle((add(keys.base, shift), quat), times(1 / length, sub(get(after), get(before))), spin)
    bulge = length * share * rest
    shift, (axis, cosine) = _cubic(keys, key, share * share * (3 - 2 * share), bulge * rest, -bulge * share)
    velocity, change = _cubic(keys, key, 6 * share * rest / length, rest * (1 - 3 * share), share * (1 - 3 * rest))
    axis, cosine = add(axis, _quat(before)[0]), cosine + before[6]
    scale = 1 / math.sqrt(dot(axis, axis) + cosine * cosine)
    quat = times(scale, axis), scale * cosine
    spin = times(2 * scale, compose(inverse(quat), change)[0])
    return Follicle((add(keys.base, add(get(before), shift)), quat), velocity, spin)


@inline
def object_at(keys: Keys, place: tuple[int, float]) -> Pose:
    return _blend(keys.body[place[0]], keys.body[place[0] + 1], place[1])


@inline
def seen_from(body: Pose, pose: Pose) -> Pose:
    """A pose of the head frame, in the object's frame."""
    back = inverse(body[1])
    return rotate(back, sub(pose[0], body[0])), compose(back, pose[1])


@inline
def poses_at(keys: Keys, time: float) -> tuple[Pose, Pose]:
    """The object's pose in the head frame, and the follicle's in the object's frame."""
    place = locate(keys, time, 0.0)
    body = object_at(keys, place)
    return body, seen_from(body, follicle_at(keys, place).pose)


@inline
def _is_still(pose: Floats) -> bool:
    return get(pose) == ZERO and _quat(pose) == (ZERO, 1.0)


@inline
def _forget_distances(progress: Progress, now: float) -> None:
    """The times until which a whisker was safe no longer hold, now that it moves in a way that it did not before."""
    progress.follicle_safe_until = now
    if progress.mode not in (AWAKE, VIBRATING):
        progress.mode = UNCHECKED


@entry
def raise_top_speeds(
    motion: tuple[Floats, Floats, Floats], bases: Floats, lengths: Floats, progresses: Any, slack: float, now: float
) -> bool:
    """Raise each whisker's ``speed`` and ``spin`` to cover a motion, and note whether its follicle is ``driven``.

    The motion begins at the time ``now``. A speed is left alone if the motion passes it by no more than the share
    ``slack``. Returns whether any was raised.
    """
    key_times, body, follicles = motion
    raised = False
    for key in range(len(key_times) - 1):
        spin, rate = 2 * _turn(body[key], body[key + 1])[1], 1 / (key_times[key + 1] - key_times[key])
        for w in range(len(progresses)):
            progress = progresses[w]
            before, after, turn = sub(get(bases[w]), get(body[key])), sub(get(bases[w]), get(body[key + 1])), 0.0
            if len(follicles):
                before, after = add(before, get(follicles[key, w])), add(after, get(follicles[key + 1, w]))
                turn = 2 * _turn(follicles[key, w], follicles[key + 1, w])[1]
                if not (progress.driven or (_is_still(follicles[key, w]) and _is_still(follicles[key + 1, w]))):
                    progress.driven = progress.disturbed = True
                    _forget_distances(progress, now)
            travel = norm(sub(after, before)) + turn * lengths[w] + spin * (max(norm(before), norm(after)) + lengths[w])
            if travel * rate > progress.speed * (1 + slack):
                progress.speed, raised = travel * rate, True
                _forget_distances(progress, now)
            if turn * rate > progress.spin * (1 + slack):
                progress.spin, raised = turn * rate, True
    return raised
