"""Which image each response is to. A wrong order gives a fit and no error, so only one that is evident is taken."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np

from neuro.errors import some
from neuro.rsa.labelled import in_order
from whisker.errors import InputError
from whisker.readers.options import ReadOptions
from whisker.readers.variables import reading

ORDERS = ("natural", "alphabetical")


def order_file(options: ReadOptions) -> Path | None:
    """The list of the images' names, if ``image_order`` names one."""
    if options.image_order is None or options.image_order in ORDERS:
        return None
    path = Path(str(options.image_order)).expanduser()
    if not path.is_file():
        raise InputError(
            f"dataset.image_order={options.image_order} must be natural, alphabetical, or a text file with the name of "
            "an image on each line. There is no such file."
        )
    return path


def files_in_order(names: Sequence[str], options: ReadOptions) -> list[int]:
    """The places of the files, in the order that the user gives or that their numbers make evident."""
    listing = order_file(options)
    if listing is not None:
        with reading(listing, "a list of names in UTF-8"):
            lines = [line.strip() for line in listing.read_text(encoding="utf-8-sig").splitlines()]
            return places_by_name([line for line in lines if line], names)
    natural, alphabetical = list(in_order(names)), sorted(names)
    if options.image_order is None:
        _check_evident(natural, alphabetical)
    elif options.image_order == "alphabetical" and alphabetical != sorted(names, key=str.lower):
        raise InputError(
            "The images' names mix upper and lower case, which programs sort differently. List the names in a text "
            "file, one on each line, and give dataset.image_order=FILE."
        )
    places = {name: place for place, name in enumerate(names)}
    return [places[name] for name in (alphabetical if options.image_order == "alphabetical" else natural)]


def _check_evident(natural: Sequence[str], alphabetical: Sequence[str]) -> None:
    """The names must differ only in a number that counts them, and sort alike as numbers and as text."""
    numbers = _numbers_in(natural)
    if list(natural) != list(alphabetical):
        first, second = next(pair for pair in zip(natural, alphabetical, strict=True) if pair[0] != pair[1])
        doubt = f"{first!r} comes before {second!r} by their numbers, but after it as text"
    elif numbers is None:
        doubt = f"their names, {some(natural, 3)}, do not number them"
    elif (np.diff(numbers) != 1).any():
        doubt = f"their numbers skip after {natural[int(np.argmax(np.diff(numbers) != 1))]!r}"
    else:
        return
    raise InputError(
        f"The order of the images is not evident: {doubt}. Save their names beside the responses as 'image_names', or "
        "give dataset.image_order=natural (2 before 10), alphabetical (10 before 2, as Python's sorted gives), or a "
        "text file with a name on each line."
    )


def _numbers_in(names: Sequence[str]) -> list[int] | None:
    """The number in each name, if they differ in that alone, apart from their suffix."""
    parts = [re.split(r"(\d+)", name.rpartition(".")[0]) for name in names]
    if len({len(each) for each in parts}) > 1:
        return None
    varying = [place for place, column in enumerate(zip(*parts, strict=True)) if len(set(column)) > 1]
    if len(varying) != 1 or varying[0] % 2 == 0:
        return None
    return [int(each[varying[0]]) for each in parts]


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", name).replace("\\", "/")).parts  # macOS stores accents apart


def places_by_name(listed: Sequence[str], names: Sequence[str]) -> list[int]:
    """The place of each listed file. A listed name may lack its suffix or folders, or have more folders in front."""
    by_ending: dict[tuple[str, ...], set[int]] = {}
    for place, name in enumerate(names):
        for parts in _parts(name), _parts(name.rpartition(".")[0]):
            for first in range(len(parts)):
                by_ending.setdefault(parts[first:], set()).add(place)

    def place_of(name: str) -> int:
        parts = _parts(name)
        endings = (parts[first:] for first in range(len(parts)))
        ending = next((ending for ending in endings if ending in by_ending), ())
        # Where the listed name has more folders, the file's whole path must be in it.
        found = [place for place in by_ending.get(ending, ()) if len(ending) in (len(parts), len(_parts(names[place])))]
        if not found:
            raise InputError(f"The image {name!r} is listed, but is not among the files: {some(names, 3)}.")
        if len(found) > 1:
            raise InputError(f"The listed image {name!r} could be any of {some(names[place] for place in found)}.")
        return found[0]

    places = {name: place_of(name) for name in dict.fromkeys(listed)}
    return [places[name] for name in listed]


def places_of_listed(listed: Sequence[str], names: Sequence[str], options: ReadOptions) -> list[int]:
    """The place of each listed file, where the responses list names or numbers."""
    if not all(name.isdecimal() for name in listed):
        if options.image_order is not None:
            raise InputError("The responses name their images, which settles the order. Leave dataset.image_order off.")
        return places_by_name(listed, names)
    numbers, own = [int(name) for name in listed], _numbers_in(names)
    could_be_places = max(numbers) <= len(names)
    if own is not None and len(set(own)) == len(own) and options.image_order is None and not could_be_places:
        places = {number: place for place, number in enumerate(own)}
        if set(numbers) <= places.keys():
            return [places[number] for number in numbers]
    order = files_in_order(names, options)
    return [order[place] for place in from_zero(numbers, len(order))]


def from_zero(numbers: Sequence[int], images: int) -> list[int]:
    """Numbers that count the images, from 0 or from 1, as places from 0."""
    least, most = min(numbers), max(numbers)
    if most > images or (least == 0 and most == images):
        raise InputError(f"The responses are to the images {least} to {most}, but there are {images:,} images.")
    if least > 0 and most < images:
        raise InputError(
            f"The responses are to the images {least} to {most} of {images:,}, so it is not evident whether those "
            "count from 0 or from 1. List the files' names instead, or leave out the images that were not shown."
        )
    first = 1 if least > 0 else 0
    return [number - first for number in numbers]
