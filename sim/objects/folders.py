"""The user's meshes: a folder per class, or an index that lists them."""

from __future__ import annotations

import logging
import unicodedata
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.objects.index import from_index, read_index, split_columns
from sim.objects.items import ObjectSet, printable, split_named
from sim.objects.listing import FolderSearch, existing_folder
from sim.objects.mesh_files import READERS
from sim.objects.splits import ListedObject, Selection
from sim.tables import TABLE_SUFFIXES, Ignore

log = logging.getLogger(__name__)

_UNCLEAR_SPLITS = {"eval", "evaluation", "holdout", "heldout", "held_out", "hold_out", "held-out"}


def meshes(
    root: str | Path | None = None, index: str | Path | None = None, *, ignore: Ignore = (), **selection: Any
) -> ObjectSet:
    """Your own mesh files, in classes.

    Parameters
    ----------
    root
        Holds a folder per class, with or without ``train``, ``dev`` and ``test`` folders inside or above them.
    index
        A CSV file or workbook with the columns ``path``, ``category`` and optionally ``split``. Its paths start from
        ``root`` if that is given, and otherwise from the table's own folder.
    ignore
        Names or patterns, such as ``"*.fbx"``, of the files, folders and columns to leave out. Without it, anything
        that cannot be read and could change the result is refused.
    **selection
        The arguments of `Selection`, which say which objects to use and to hold out.

    Returns
    -------
    ObjectSet
        The files by reference. No mesh is loaded yet.

    Notes
    -----
    What is refused includes 3D files of other formats, archives, meshes outside any class's folder, a table of splits
    that was not given as ``index``, and an index's columns of units, sizes, orientations or exclusions. A file beside a
    mesh of the same name is taken for a copy of it. There may be 2,000 classes.

    Examples
    --------
    >>> import pathlib
    >>> import sim.objects
    >>> for size, name in enumerate(["flat/train/a.obj", "flat/test/b.obj", "tall/train/c.obj"], 1):
    ...     path = pathlib.Path("my_meshes", name)
    ...     path.parent.mkdir(parents=True)
    ...     _ = path.write_text(f"v 0 0 0\\nv 1 0 0\\nv 0 0 {size}\\nf 1 2 3\\n")
    >>> objects = sim.objects.meshes("my_meshes")
    >>> objects.classes, [item.split for item in objects.objects]
    (('flat', 'tall'), ['test', 'train', 'train'])
    """
    chosen = Selection(**selection)
    if index is not None:
        table = Path(str(index)).expanduser().absolute()
        folder = table.parent if root is None else existing_folder(root, "objects.root")
        classes, found, _ = from_index(table, FolderSearch(folder, ignore))
    elif root is not None:
        classes, found = from_folders(FolderSearch(existing_folder(root, "objects.root"), ignore), chosen)
    else:
        raise InputError(
            "Say where the meshes are, with objects.root=FOLDER (a folder per class) or objects.index=CSV."
        )
    return chosen.apply(classes, found)


def from_folders(search: FolderSearch, selection: Selection) -> tuple[list[str], list[ListedObject]]:
    """The classes in a folder, and the objects of those that are selected."""
    folders = _class_folders(search)
    category = {folder: unicodedata.normalize("NFC", printable(folder.name)) for folder in folders}  # macOS decomposes
    classes = sorted(set(category.values()))
    wanted = set(selection.chosen(classes))
    found = [
        ListedObject(search.name(path), category[folder], str(path), _split_of(path, folder, search))
        for folder in folders
        if category[folder] in wanted
        for path in search.meshes_below(folder)
    ]
    search.finish()
    empty = sorted(wanted - {each.category for each in found})
    if empty:
        raise InputError(
            f"In {search.root}, the class folder {', '.join(empty)} is empty of meshes ({', '.join(READERS)}). "
            "Fill or remove it, or name the classes to use with objects.classes=[a,b]."
        )
    if not any(each.split for each in found):
        indexes = [path for path in search.entries(search.root) if _gives_splits(path, search)]
        search.refuse(indexes, "It gives splits, which are used if you name it with objects.index=.", "table")
    return classes, found


def _class_folders(search: FolderSearch) -> list[Path]:
    """The folders that are classes: those in the root, or those in its folders if these are splits."""
    root = search.root
    folders, loose = search.contents(root)
    if not folders:
        raise InputError(
            f"{root} has no folders. Put each class's meshes in a folder of its own, or give objects.index."
        )
    splits = [folder for folder in folders if split_named(folder.name)]
    if splits:
        inside = [search.contents(split) for split in splits]
        only_splits = len(splits) == len(folders)
        folders = [folder for own_folders, _ in inside for folder in own_folders]
        loose += [mesh for _, own_meshes in inside for mesh in own_meshes]
        if not folders or not only_splits:
            name = splits[0].name
            raise InputError(f"{root} holds the split {name} where a class belongs. Use <class>/{name}/.")
    search.refuse(loose, "A mesh must be in the folder of its class.")
    if len(folders) == 1:
        inner = [path for path in search.entries(folders[0]) if path.is_dir() and not split_named(path.name)]
        if len(inner) > 1:
            log.warning(
                "Every mesh is in one class, %s. If the classes are its %d folders, set objects.root=%s",
                folders[0].name, len(inner), folders[0],
            )  # fmt: skip
    return folders


def _split_of(path: Path, class_folder: Path, search: FolderSearch) -> str | None:
    """The split that the outermost such folder above a file names."""
    for name in path.relative_to(search.root).parts[:-1]:
        if split_named(name):
            return split_named(name)
        if name.lower() in _UNCLEAR_SPLITS and name != class_folder.name:
            raise InputError(f"{path} is in a folder {name}, which may mean either split. Rename it to test or dev.")
    return None


def _gives_splits(path: Path, search: FolderSearch) -> bool:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    try:
        return bool(split_columns(read_index(path, search)))
    except InputError:  # it is some other table
        return False
