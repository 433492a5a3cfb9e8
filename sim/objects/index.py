"""A table that lists mesh files, with the class and perhaps the split of each."""

from __future__ import annotations

import logging
import os
import re
import unicodedata
from collections import Counter
from pathlib import Path

from sim.errors import InputError
from sim.objects.items import SPLITS, split_named
from sim.objects.listing import IGNORE, UNREAD_SUFFIXES, FolderSearch
from sim.objects.splits import ListedObject
from sim.tables import InputTable, name_key, name_words, read_table, refuse_unused

log = logging.getLogger(__name__)

_LIKE_A_SPLIT = re.compile(
    r".*(?:split|partition|holdout|heldout|traintest).*|(?:sub)?set|(?:cv)?fold\d*"
    r"|(?:is|in|for|usefor)?(?:train|test|val|valid|validation|dev)(?:ing)?(?:set)?"
)
_SIZE_AND_POSE = {"unit", "units", "scale", "scaling", "up", "rotation", "orientation", "yaw", "pitch", "roll"}
_CHOICE = {"include", "included", "exclude", "excluded", "skip", "use", "keep", "ignore", "discard"}


def read_index(index: Path, search: FolderSearch) -> InputTable:
    return read_table(index, ("path", "category"), ("split",), others=True, ignore=search.ignore, option=IGNORE)


def split_columns(table: InputTable) -> list[str]:
    """The columns that are headed like a split, or whose cells mostly name splits."""
    columns = []
    for title in _other_columns(table):
        cells = Counter(filter(None, table.text(title, "")))
        naming = sum(count for cell, count in cells.items() if split_named(cell))
        if _LIKE_A_SPLIT.fullmatch(name_key(title)) or naming > cells.total() / 2:
            columns.append(title)
    return columns


def from_index(index: Path, search: FolderSearch) -> tuple[list[str], list[ListedObject], list[str]]:
    """The classes and the objects that a table lists, and the titles of the columns that were not used."""
    table = read_index(index, search)
    splits, split_titles = _splits(table)
    unused = [title for title in _other_columns(table) if title not in split_titles]
    _refuse_settings(table, unused)

    cells = (Path(cell.replace("\\", "/")).expanduser() for cell in table.text("path"))
    paths = [Path(os.path.normpath(search.root / cell)) for cell in cells]
    rows = [row for row, path in enumerate(paths) if not search.leaves_out(path)]
    unread = {paths[row] for row in rows if paths[row].suffix.lower() in UNREAD_SUFFIXES}
    search.add_unread(sorted(unread))
    search.finish()
    rows = [row for row in rows if paths[row] not in unread]
    absent = [row for row in rows if not os.path.isfile(paths[row])]  # noqa: PTH113 (never raises)
    if absent:
        raise table.error(
            absent[0],
            "path",
            f"there is no file {paths[absent[0]]} ({len(absent)} of {len(paths)} are missing). "
            "Paths start from objects.root if it is set, and otherwise from the index's folder",
        )
    if not rows:
        raise InputError(f"{IGNORE} leaves out every file that {index} lists.")

    categories = _categories(table)
    found: dict[Path, ListedObject] = {}
    for row in rows:
        path, category, split = paths[row], categories[row], splits[row]
        if path in found:
            earlier = found[path]
            if earlier.category != category:
                raise table.error(row, "path", f"it is listed as both {earlier.category} and {category}")
            split = max(split, earlier.split, key=(None, *SPLITS).index)
            log.warning("%s lists %s more than once; it is used once, for %s.", index, path, split or "one split")
        found[path] = ListedObject(search.name(path), category, str(path), split)
    return sorted({categories[row] for row in rows}), list(found.values()), unused


def _other_columns(table: InputTable) -> list[str]:
    return [title for title in table.unused(("path", "category")) if title]


def _categories(table: InputTable) -> list[str]:
    """Each row's class, in the commonest of the spellings that differ only in case."""
    spellings = [unicodedata.normalize("NFC", name) for name in table.text("category")]
    usual = {name.casefold(): name for name, _ in reversed(Counter(spellings).most_common())}
    return [usual[name.casefold()] for name in spellings]


def _splits(table: InputTable) -> tuple[list[str | None], list[str]]:
    """Each row's split if it has one, and the titles of the columns that say so."""
    titles = split_columns(table)
    if not titles:
        log.info("%s gives no splits, so a share of each class is held out.", table.path)
        return [None] * len(table), []
    named = {title: list(map(split_named, table.text(title, ""))) for title in titles}
    chosen = "split" if "split" in titles else max(titles, key=lambda title: sum(map(bool, named[title])))
    readable = chosen == "split" or any(named[chosen])
    doubtful = [title for title in titles if not readable or named[title] != named[chosen]]
    advice = f"Splits are read from one column, whose cells are {', '.join(SPLITS)} or empty."
    refuse_unused(table.path, doubtful, table.ignore, IGNORE, advice)
    for row, cell in enumerate(table.text(chosen, "")):
        if readable and cell and not named[chosen][row]:
            raise table.error(row, chosen, f"it must be one of {', '.join(SPLITS)}, or empty")
    if readable and chosen != "split":
        log.info("The splits are read from the column %s of %s.", chosen, table.path)
    return named[chosen], [title for title in titles if title not in doubtful]


def _refuse_settings(table: InputTable, titles: list[str]) -> None:
    """Refuse the columns that seem to size, turn or choose the objects, since an index does none of these."""
    sizing = [title for title in titles if _SIZE_AND_POSE.intersection(name_words(title)) or _is_size(title)]
    advice = (
        "The protocol scales and turns every object, whatever its file's unit. "
        "To show objects at their own sizes and poses, list them for protocol=trials."
    )
    refuse_unused(table.path, sizing, table.ignore, IGNORE, advice)
    choosing = [title for title in titles if _CHOICE.intersection(name_words(title))]
    advice = "Every row is used, so delete the rows that you do not want."
    refuse_unused(table.path, choosing, table.ignore, IGNORE, advice)


def _is_size(title: str) -> bool:
    return (
        re.fullmatch(r"size(?:in)?(?:[uμcm]?m|inch(?:es)?)|scalefactor|meshscale|meshunit", name_key(title)) is not None
    )
