"""What the reader of each mesh format returns, and the limits and checks that they share."""

from __future__ import annotations

import re
from typing import NamedTuple

from sim.errors import InputError
from sim.objects.mesh import MAX_TRIANGLES, Indices
from sim.whiskers.array import Floats

MAX_BYTES = 2**31
MAX_VERTICES = 3 * MAX_TRIANGLES

_UNIT_WORDS = {
    "µm": r"um|microns?|micromet(?:er|re)s?",
    "mm": r"mm|millimet(?:er|re)s?",
    "cm": r"cm|centimet(?:er|re)s?",
    "m": r"m|met(?:er|re)s?",
    "inch": r"in(?=[ \t]*(?:$|[;,]))|inch(?:es)?",
    "foot": r"ft|foot|feet",
}


class FileContents(NamedTuple):
    """The surface in a file, before it is checked.

    Attributes
    ----------
    vertices, faces
        As in `sim.Mesh`.
    format
        The format's name, for people to read.
    unit
        The unit of length that the file gives, if it gives one.
    unused
        A phrase for each kind of thing in the file that is no part of the surface.
    """

    vertices: Floats
    faces: Indices
    format: str
    unit: str | None = None
    unused: tuple[str, ...] = ()


def check_counts(vertices: int = 0, triangles: int = 0) -> None:
    """Refuse a file that is too large, as soon as its counts are known."""
    for count, noun, limit in ((triangles, "triangles", MAX_TRIANGLES), (vertices, "vertices", MAX_VERTICES)):
        if count > limit:
            raise InputError(f"it has {count:,} {noun} or more, and the limit is {limit:,}. Simplify it.")


def unit_in(comments: str) -> str | None:
    """The unit that a file's opening comments give, as in ``UNITS=mm`` or ``uses centimeters as units``."""
    if "unit" not in comments.lower():
        return None
    for unit, words in _UNIT_WORDS.items():
        pattern = rf"units?(?: are| is| in)?[ \t:=]+(?:{words})\b|\b(?:{words}) as units?\b"
        if re.search(pattern, comments, re.IGNORECASE | re.MULTILINE):
            return unit
    return None
