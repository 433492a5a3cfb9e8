"""The number from 0 to 1 that decides an object's split. It depends on the object's name, and on no other object.

A plain hash of the name would leave small classes with uneven shares. So where names are numbered, the draws are
stratified: each five numbers in a row get one draw in each fifth of the range, and the places within those fifths are
spread over the groups of five in the same way.
"""

from __future__ import annotations

import hashlib
import posixpath
import re
from functools import lru_cache

_FIRST_TENTHS = (9, 0, 7, 4, 3, 2, 8, 6, 1, 5)
"""The tenth of the range for the numbers 0 to 9. With the default shares, 1 and 8 are for test and 5 is for dev, so a
class that is numbered from 0 or 1 is tested on from its second object."""

_COMMON_WORDS = {"data", "item", "m", "mesh", "model", "obj", "object", "part", "sample", "scan", "shape"}
_COMMON_WORDS |= {f"{word}s" for word in _COMMON_WORDS} | {"meshes", "train", "training"}


def split_draw(name: str, category: str, seed: int) -> float:
    """The draw of the object with this path or id, in the class ``category``. Low draws are held out."""
    series, number = _series_and_number(name, category)
    # Only a series with no name of its own starts in the fixed order. Otherwise ann/scan_1, bob/scan_1 and so on would
    # all be held out.
    return _stratified(number, f"{seed} {series}", fixed_start=seed == 0 and not series)


def _series_and_number(name: str, category: str) -> tuple[str, int]:
    """The words that set a name's series apart, and its number in that series: ``chair/old/chair_07`` is 7 of old."""
    parts = posixpath.splitext(name.casefold())[0].split("/")
    own = category.casefold()
    if own in parts[:-1]:
        parts.remove(own)
    if not own.isdecimal():
        parts[-1] = parts[-1].removeprefix(own) or parts[-1]
    words = re.findall(r"[0-9]+|[^\W\d_]+", "/".join(parts))
    numbers = [at for at, word in enumerate(words) if word.isdecimal()]
    if numbers:
        number = int(words.pop(numbers[-1]))
    elif words and re.fullmatch("[a-z]", words[-1]):
        number = ord(words.pop()) - ord("a")
    else:
        return "/".join(parts), 0
    return " ".join(word for word in words if word not in _COMMON_WORDS), number


@lru_cache(maxsize=2**14)
def _stratified(number: int, key: str, fixed_start: bool) -> float:
    if number < 10:
        if fixed_start:
            return (_FIRST_TENTHS[number] + 0.01) / 10  # clear of the rounding of a share such as 0.3
        return (_shuffled(10, key)[number] + _uniform(f"{key} within {number}")) / 10
    group, place = divmod(number, 5)
    fifth = _shuffled(5, f"{key} group {group}")[place]
    return (fifth + _stratified(group, f"{key} fifth {fifth}", fixed_start)) / 5


@lru_cache(maxsize=2**10)
def _shuffled(count: int, key: str) -> list[int]:
    return sorted(range(count), key=lambda place: _uniform(f"{key} place {place}"))


def _uniform(key: str) -> float:
    digest = hashlib.sha256(key.encode(errors="surrogateescape")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48
