"""The user's meshes: a folder per class, or an index that lists them."""

from __future__ import annotations

import logging
import os
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.objects.items import SPLITS, ObjectSet, printable
from sim.objects.mesh_files import READERS
from sim.objects.splits import ListedObject, Selection
from sim.tables import read_table

log = logging.getLogger(__name__)

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("dev", "val", "valid", "validation"), "dev")

_FORMATS = ", ".join(READERS)


def meshes(root: str | Path | None = None, index: str | Path | None = None, **selection: Any) -> ObjectSet:
    """Mesh files in classes. Further arguments are those of `Selection`.

    Parameters
    ----------
    root
        Holds a folder per class, with or without ``train``, ``dev`` and ``test`` folders inside or above them.
    index
        A table with the columns ``path``, ``category`` and optionally ``split``. Its paths start from ``root`` if that
        is given, and otherwise from the table's own folder.
    """
    chosen = Selection(**selection)
    if root is None and index is None:
        raise InputError(
            "Say where the meshes are, with objects.root=FOLDER (a folder per class) or objects.index=CSV."
        )
    folder = None if root is None else existing_folder(root, "objects.root")
    if index is not None:
        return chosen.apply(*_from_index(Path(str(index)).expanduser().absolute(), folder))
    assert folder is not None
    return chosen.apply(*_from_folders(folder, chosen))


def existing_folder(path: str | Path, option: str) -> Path:
    """The absolute path of a folder that the user named with ``option``."""
    folder = Path(str(path)).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"{option} is {folder}, which {'is not a folder' if folder.exists() else 'does not exist'}.")
    return folder


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without the hidden ones that operating systems and archivers leave."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir")))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None


def _mesh_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    if (real := folder.resolve()) in above:  # a link back to a folder that holds it
        return []
    found = []
    for path in visible(folder):
        if path.is_dir():
            found += _mesh_files(path, (*above, real))
        elif path.suffix.lower() in READERS:
            found.append(path)
    return found


def _from_folders(root: Path, selection: Selection) -> tuple[list[str], list[ListedObject]]:
    entries = visible(root)
    folders = [path for path in entries if path.is_dir()]
    if not folders:
        raise InputError(
            f"{root} has no folders. Put each class's meshes in a folder of its own, or give objects.index."
        )
    if loose := [path.name for path in entries if path.suffix.lower() in READERS and path.is_file()]:
        log.warning("Ignoring %d meshes in %s that are in no class's folder, such as %s.", len(loose), root, loose[0])
    if splits := [folder.name for folder in folders if folder.name.lower() in SPLIT_NAMES]:
        folders = [path for split in splits for path in visible(root / split) if path.is_dir()]
        if not folders or len(splits) < sum(path.is_dir() for path in entries):
            raise InputError(f"{root} holds the split {splits[0]} where a class belongs. Use <class>/{splits[0]}/.")
    if len(folders) == 1:
        inner = [path for path in visible(folders[0]) if path.is_dir() and path.name.lower() not in SPLIT_NAMES]
        if len(inner) > 1:
            log.warning(
                "Every mesh is in one class, %s. If the classes are its %d folders, set objects.root=%s",
                folders[0].name, len(inner), folders[0],
            )  # fmt: skip
    category = {folder: unicodedata.normalize("NFC", printable(folder.name)) for folder in folders}  # macOS decomposes
    classes = sorted(set(category.values()))
    wanted = selection.chosen(classes)
    found = []
    for folder in folders:
        for path in _mesh_files(folder, (root,)) if category[folder] in wanted else ():
            name = path.relative_to(root)
            split = next((SPLIT_NAMES[part.lower()] for part in name.parts[:-1] if part.lower() in SPLIT_NAMES), None)
            found.append(ListedObject(printable(name.as_posix()), category[folder], str(path), split))
    if empty := sorted(set(wanted) - {candidate.category for candidate in found}):
        raise InputError(
            f"In {root}, the class folder {', '.join(empty)} is empty of meshes ({_FORMATS}). "
            "Fill or remove it, or name the classes to use with objects.classes=[a,b]."
        )
    return classes, found


def _from_index(index: Path, root: Path | None) -> tuple[list[str], list[ListedObject]]:
    table = read_table(index, ("path", "category"), ("split",))
    if "split" not in table:  # it may be there under another name, such as "set"
        log.warning("%s has no column named split, so it does not decide which objects are held out.", index)
    root = root or index.parent
    spellings = [unicodedata.normalize("NFC", name) for name in table.text("category")]
    usual = {name.casefold(): name for name, _ in reversed(Counter(spellings).most_common())}
    paths = [Path(os.path.normpath(root / Path(cell.replace("\\", "/")).expanduser())) for cell in table.text("path")]
    if absent := [row for row, path in enumerate(paths) if not os.path.isfile(path)]:  # noqa: PTH113 (never raises)
        raise table.error(
            absent[0],
            "path",
            f"there is no file {paths[absent[0]]} ({len(absent)} of {len(paths)} are missing). "
            "Paths start from objects.root if it is set, and otherwise from the index's folder",
        )
    found: dict[Path, ListedObject] = {}
    for row, (path, spelling, word) in enumerate(zip(paths, spellings, table.text("split", ""), strict=True)):
        if word and word.lower() not in SPLIT_NAMES:
            raise table.error(row, "split", f"it must be one of {', '.join(SPLITS)}, or empty")
        category, split = usual[spelling.casefold()], SPLIT_NAMES.get(word.lower())
        if earlier := found.get(path):
            if earlier.category != category:
                raise table.error(row, "path", f"it is listed as both {earlier.category} and {category}")
            split = max(split, earlier.split, key=(None, *SPLITS).index)
            log.warning("%s lists %s more than once; it is used once, for %s.", index, path, split or "one split")
        name = path.relative_to(root) if path.is_relative_to(root) else path
        found[path] = ListedObject(name.as_posix(), category, str(path), split)
    return sorted(usual.values()), list(found.values())
