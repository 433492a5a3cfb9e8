"""What the name of a column or a variable says: which quantity it holds, of which whisker, and in which unit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from sim.tables import name_key, name_words

UNNAMED = "whisker"
"""The name of a file's only whisker, if nothing says which it is. All the simulated whiskers then follow it."""

_QUANTITIES = {
    "curvature": {"curvature", "curvatures", "curv", "kappa", "dkappa", "κ"},
    "touch": {"touch", "touches", "touching", "contact", "contacts"},
    "angle": {"angle", "angles", "protraction", "theta", "θ", "azimuth", "deg", "degrees", "rad", "radians"},
}
_FILLERS = {
    "curvature": {"delta", "change", "per", "mm", "m", "px", "pixel"},
    "touch": {"is", "in"},
    "angle": {"raw"},
}
_ANY_FILLERS = {"whisker", "whiskers", "at", "base"}
_WHISKER = re.compile(r"(left|right|l|r)?([a-e]\d|alpha|beta|gamma|delta|[α-δ])(left|right|l|r)?")
NUMBERED = re.compile(r"(-?\d+)(\.0*)?")


class Meaning(NamedTuple):
    """``angle``, ``curvature`` or ``touch``, and the rest of the name, which may be empty."""

    quantity: str
    owner: str


def meaning_of(title: str) -> Meaning | None:
    """What a title such as C2_deg or deltaKappa holds. A bare whisker's name holds its angle."""
    words = name_words(re.sub(r"1/mm|1/m|1/px|mm\^?-1", " ", title))
    for quantity, own in _QUANTITIES.items():
        if not own.isdisjoint(words):
            return Meaning(quantity, "".join(w for w in words if w not in own | _FILLERS[quantity] | _ANY_FILLERS))
    owner = "".join(word for word in words if word not in _ANY_FILLERS)
    return Meaning("angle", owner) if whisker_name(owner) else None


def whisker_name(label: str) -> str | None:
    """The usual spelling, such as C2, LC2 or left, of a label that names a whisker or a side."""
    key = "".join(word for word in name_words(label) if word not in ("whisker", "whiskers"))
    if key in ("left", "right", "l", "r"):
        return "left" if key[0] == "l" else "right"
    found = _WHISKER.fullmatch(key)
    if not found:
        return None
    side = (found[1] or found[3] or "")[:1].upper()
    return side + (found[2].upper() if found[2][-1].isdecimal() else found[2])


def label_key(label: str) -> str:
    """A file's own name for a whisker, for comparing. 1.0 is 1, and neither is -1 or 10."""
    numbered = NUMBERED.fullmatch(label)
    return numbered[1] if numbered else name_key(label)


def is_of_a_whisker(owner: str, whisker_names: Mapping[str, str]) -> bool:
    """Whether the rest of a title is empty or could be a whisker, unlike that of head_angle or theta_filt."""
    is_numbered = re.fullmatch(r"(w|whisker)?\d*", owner)
    return bool(is_numbered or whisker_name(owner)) or owner in map(label_key, whisker_names)


def angle_unit_in(text: str) -> str | None:
    words = set(name_words(text))
    if words & {"rad", "radian", "radians"}:
        return "rad"
    return "deg" if words & {"deg", "degree", "degrees"} or "°" in text else None


def curvature_unit_in(text: str) -> str | None:
    words = set(name_words(text))
    for unit, own in (("per_mm", {"mm"}), ("per_pixel", {"px", "pixel", "pixels"}), ("per_m", {"m", "meter", "metre"})):
        if words & own:
            return unit
    return None


def zero_in_title(title: str) -> str | None:
    """What 0° means by a column's title. By convention θ counts from caudal, and protraction from rest."""
    words = set(name_words(title))
    if words & {"theta", "θ"}:
        return "caudal"
    return "rest" if "protraction" in words else None


def zero_in(description: str) -> str | None:
    """What 0° means, by a phrase such as "0 is caudal" or "relative to the mediolateral axis"."""
    text = description.casefold()
    found = re.search(
        r"(?<![\d.])(?:0|zero)\s*(?:°|deg\w*)?\s*(?:is|=|points)\s*(?:at\s)?(caudal|lateral|rostral|rest)", text
    )
    if found:
        return found[1]
    return "lateral" if re.search(r"relative to (the )?medi\w+-?lateral axis", text) else None


def sign_in(description: str) -> str | None:
    """Which way positive curvature curls, by a phrase such as "positive is forward"."""
    found = re.search(r"positive (?:is|curls|=) (forward|backward)", description.casefold())
    return found[1] if found else None
