"""A `Motion` as the kernels see it: poses at any time, and how fast whisker and object can approach."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from sim.rod.compiler import entry, inline, kernel
from sim.rod.state import AWAKE, UNCHECKED, Progress
from sim.rod.vectors import ZERO, Pose, Quat, Vec, add, between, compose, get, inverse, norm, rotate, sub, times
from sim.whiskers.array import Floats


class Keys(NamedTuple):
    """Key poses of the object and ``(key, whisker, 7)`` of the follicles, with no keys if this one stays still.

    The keys' own times begin at the simulation's time ``origin``, and pass ``pace`` times as fast. That is 1 but for
    the rounding of a stretch's duration.
    """

    times: Floats
    body: Floats
    follicles: Floats
    whisker: int
    base: Vec
    origin: float
    pace: float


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
    time = (time - keys.origin) * keys.pace
    low, high = 0, len(keys.times) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys.times[middle] <= time else (low, middle)
    share = (time - keys.times[low]) / (keys.times[high] - keys.times[low])
    body = _blend(keys.body[low], keys.body[high], share)
    base, back = sub(keys.base, body[0]), inverse(body[1])
    if len(keys.follicles) == 0:
        return body, (rotate(back, base), back)
    shift, turn = _blend(keys.follicles[low, keys.whisker], keys.follicles[high, keys.whisker], share)
    return body, (rotate(back, add(base, shift)), compose(back, turn))


@inline
def _is_still(pose: Floats) -> bool:
    return get(pose) == ZERO and _quat(pose) == (ZERO, 1.0)


@inline
def _forget_distances(progress: Progress, now: float) -> None:
    """The times until which a whisker was safe no longer hold, now that it moves in a way that it did not before."""
    progress.follicle_safe_until = now
    if progress.mode != AWAKE:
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
