"""Angles and curvatures from the points that DeepLabCut or SLEAP tracked along whiskers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.tables import name_words
from sim.tables.names import some_names
from sim.tracking.names import label_key, whisker_name
from sim.tracking.options import TrackingOptions
from sim.tracking.picture import direction_and_curvature, heading_direction, heading_question, on_the_face
from sim.tracking.saved import SavedSeries, SavedTracking, SavedWhisker
from sim.whiskers.array import Floats

BASAL_POINTS = 4
"""An arc is fitted to at most this many of a whisker's points, since further out it bends otherwise."""

_PLACES = {"follicle": -2, "root": -1, "base": -1, "proximal": 0.1, "mid": 0.5, "middle": 0.5, "distal": 0.9}
_PLACES |= {"tip": 1e6, "end": 1e6}
_NUMBERED_POINT = re.compile(r"(?:p|pt|point|node|n)?(\d+)")


@dataclass(frozen=True)
class Poses:
    """Named points in the frames with these numbers. ``read`` gives a point's ``(frame, x|y|likelihood)`` in pixels."""

    kind: str
    frame_numbers: NDArray[Any]
    names: list[str]
    read: Callable[[str], Floats]


def whiskers_from_points(poses: Poses, options: TrackingOptions, prefix: str) -> SavedTracking:
    groups = dict(options.points) or _along_whiskers(poses.names)
    if not groups:
        raise InputError(
            f"It is {poses.kind}, with no points along a whisker: a whisker's angle needs two or more. It has "
            f"{some_names(poses.names)}. If some of them do lie on one whisker, list them from its base outwards, "
            f"as in '{prefix}points={{C2:[base,middle,tip]}}'."
        )
    midline = options.heading if isinstance(options.heading, tuple) else ()
    for name in (*midline, *(name for names in groups.values() for name in names)):
        if name not in poses.names:
            raise InputError(f"It has no point {name}, only {some_names(poses.names)}.")
    saved = SavedTracking(poses.kind, [], frame_numbers=poses.frame_numbers, must_be_named=not options.points)
    for label, names in groups.items():
        shaft, title = _Shaft(poses, names, options, prefix), " to ".join((names[0], names[:BASAL_POINTS][-1]))
        curvature = SavedSeries(title, shaft.curvature, "per_pixel", "forward") if len(names) > 2 else None
        angle = SavedSeries(title, shaft.angle, "deg", "caudal")
        saved.whiskers.append(SavedWhisker(label, angle, curvature, about=f"the points {some_names(names)}"))
    if options.points:  # the user has named these, even if no built-in array has such names
        saved.names = {label: label for label in groups}
    if options.heading is None:
        saved.questions.append(heading_question(prefix, points=True))
    saved.is_measured_here = True
    saved.notes.append(f"A point with a likelihood below {options.min_likelihood:g} is lost.")
    return saved


def _along_whiskers(names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Points whose names differ only in a last number or a word such as base or tip, in that order."""
    groups: dict[str, dict[float, str]] = {}
    for name in names:
        words = name_words(name)
        split = re.fullmatch(r"(.*\D)(\d+)", words[0]) if len(words) == 1 else None  # as in whisker3
        if split and not whisker_name(name):
            words = [re.sub(r"(?<=\d)(p|pt)$", "", split[1]), split[2]]
        if len(words) < 2:
            continue
        numbered = _NUMBERED_POINT.fullmatch(words[-1])
        place = float(numbered[1]) if numbered else _PLACES.get(words[-1])
        if place is not None:
            groups.setdefault("_".join(words[:-1]), {})[place] = name
    lines = {stem: tuple(own[place] for place in sorted(own)) for stem, own in groups.items() if len(own) > 1}
    return {stem: line for stem, line in lines.items() if _could_be_a_whisker(stem)}


def _could_be_a_whisker(stem: str) -> bool:
    """Unlike a tail or a finger. A tracker's own word for an individual may stand for a whisker."""
    words = stem.split("_")
    is_named = any(whisker_name(word) not in (None, "left", "right") for word in words)
    return is_named or bool(re.search(r"whisk|vibriss|^[lr]?w[lr]?\d*$|^(track|ind|individual)\d+$", label_key(stem)))


class _Shaft:
    """One whisker's points, which are read when its angle or its curvature is first needed."""

    def __init__(self, poses: Poses, names: Sequence[str], options: TrackingOptions, prefix: str) -> None:
        self._poses, self._names, self._options, self._prefix = poses, names[:BASAL_POINTS], options, prefix

    def angle(self) -> NDArray[Any]:
        return self._measured[0]

    def curvature(self) -> NDArray[Any]:
        return self._measured[1]

    def _sure(self, name: str) -> Floats:
        """``(frame, x|y)``, with NaN where the tracker doubts the point. One placed by hand has no likelihood."""
        values = self._poses.read(name)
        return np.where(values[:, 2:] < self._options.min_likelihood, np.nan, values[:, :2])

    @cached_property
    def _measured(self) -> tuple[NDArray[Any], NDArray[Any]]:
        points = np.stack([self._sure(name) for name in self._names], axis=1)
        seen = points[~np.isnan(points).any(axis=(1, 2))]
        if not len(seen):
            raise InputError(
                f"No frame has all of the points {some_names(self._names)}. Lower {self._prefix}min_likelihood from "
                f"{self._options.min_likelihood:g}, or choose others with {self._prefix}points."
            )
        first, last = np.linalg.norm(seen[:, [0, -1]].std(axis=0), axis=1)
        if not self._options.points and first > 2 * last:
            raise InputError(
                f"The point {self._names[0]} moves more than {self._names[-1]}, so it does not seem to be the base. "
                f"List each whisker's points from its base, as in '{self._prefix}points={{C2:[base,middle,tip]}}'."
            )
        direction, curvature = direction_and_curvature(points[..., 0], points[..., 1])
        angle, forward = on_the_face(direction, self._heading())
        return angle.astype(np.float32), np.empty(0) if curvature is None else (forward * curvature).astype(np.float32)

    def _heading(self) -> Floats | float:
        heading = self._options.heading
        if isinstance(heading, str | float):
            return heading_direction(heading)
        assert heading is not None
        dx, dy = (self._sure(heading[1]) - self._sure(heading[0])).T
        return np.arctan2(dy, dx)
