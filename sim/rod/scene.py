"""The record that the searches of a mesh work in, and in which they leave what they find.

A search serves several links at once, each with a *probe*. A search for one link is a long chain of steps that each
wait for the one before, and of branches that the processor guesses wrongly. With several, each step is a plain loop
over a list of independent items.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from sim.rod.lanes import SINGLE_WIDTH, WIDTH
from sim.rod.tree import DEPTH, aligned_bytes

PROBES = 32
"""The most links in one search."""

WAVE = 32
"""The most nodes that are opened together."""

BATCH = 128
"""Triangles are examined as soon as this many are listed, and otherwise at the end of the search."""

PACKET_ROWS = 32
"""The rows of ``packets`` that are set aside for each eight triangles."""

# A place where a link comes near the surface, or went through it. `edge` runs along the mesh's edge that the place lies
# on, at any length, and is zero within a face. The time step slides contacts along it, which makes them second order.
PLACE = np.dtype([("along", "f8"), ("normal", "f8", 3), ("surface", "f8", 3), ("distance", "f8"), ("edge", "f8", 3)])

PROBE = np.dtype(
    [
        # For each lane, the least squared bound of all that was ruled out, and of any triangle. In tree units.
        ("skipped", "f4", SINGLE_WIDTH),
        ("lowest", "f4", SINGLE_WIDTH),
        ("link", "i8"),  # for the caller's own use
        ("when", "f8"),  # the link first meets the mesh
        ("clearance", "f8"),  # the link is at least this many mm from the mesh
        ("distance", "f8"),  # and at most this many
        ("nearest", "f8"),  # the distance of the nearest place in this batch, tagged with its triangle
        ("count", "i8"),  # of the places nearby
        ("padding", "f8", 2),  # so that the first place begins a row, and a probe is a whole number of rows
        ("nearby", PLACE, 48),
    ],
    align=True,
)

TEXTURE = np.dtype(
    [
        ("is_present", "i8"),
        # In the object's frame, in mm: the map's origin, and how to find the cell of a point that is counted from it.
        ("origin", "f8", 3),
        ("grid_axes", "f8", (3, 3)),
        ("grid_start", "f8", 3),
        # The fields of a `sim.objects.relief.Resolution` that the kernels need.
        *((name, "f8") for name in ("stride", "spacing", "near", "stale", "slack", "most_slack", "shortest_s")),
    ]
)

_PAGE = 4096
_LEAVES = (SINGLE_WIDTH + 2) * WAVE


def _whole_pages(name: str, items: int) -> tuple[str, str, int]:
    """A list of integers. A register is many times slower to store across two pages, so each list begins a page."""
    return name, "i8", items + -items % (_PAGE // 8)


SCENE = np.dtype(
    [
        # What has yet to be opened or examined. An item has a probe's number in its high bits, and a slot in its low.
        _whole_pages("nodes", SINGLE_WIDTH * WAVE * DEPTH),
        _whole_pages("leaves", _LEAVES),
        _whole_pages("triangles", BATCH + 2 * SINGLE_WIDTH),
        ("probes", PROBE, PROBES),
        ("arguments", "f8", (PROBES, 2 * WIDTH)),  # each probe's arguments, in mm
        ("outlines", "f4", (24, PROBES)),  # the same in tree units, as the bounds need them
        ("packets", "f8", (PACKET_ROWS * (BATCH + SINGLE_WIDTH) // WIDTH, WIDTH)),  # what was found for each triangle
        ("stack_distances", "f4", (DEPTH, SINGLE_WIDTH)),
        ("stack", "i8", DEPTH),
        ("opened", "i8", (WAVE, 3)),  # a wave's first children, and a bit for each node and each leaf to open next
        ("chosen", "i8", _LEAVES),  # for each leaf, a bit for each triangle to examine
        ("scale", "f8"),  # how many mm make one of the mesh's own units
        ("per_mm", "f8"),  # 1 / scale
        ("friction", "f8"),
        ("static_friction", "f8"),
        ("texture", TEXTURE),
        ("alongs", "f8", WIDTH),  # where a link's contacts on relief were
    ],
    align=True,
)

Scene: TypeAlias = Any
"""A `SCENE` record: the object's scale, friction and texture, and the scratch space of its queries."""


def new_scene(scale: float, friction: float, static_friction: float | None = None) -> Any:
    """A `SCENE` record in an array of one, with no texture."""
    scenes = aligned_bytes(SCENE.itemsize, _PAGE).view(SCENE)
    scenes["arguments"] = 0  # unused lanes are computed too, and stray bits could be numbers that are slow to work with
    scenes["scale"], scenes["per_mm"], scenes["friction"] = scale, 1 / scale, friction
    scenes["static_friction"] = friction if static_friction is None else static_friction
    scenes["texture"]["is_present"] = 0
    return scenes
