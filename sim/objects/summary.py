"""A few plain lines on what is read in a mesh file, a folder of meshes or an index of them."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from sim.objects.folders import from_folders
from sim.objects.index import from_index
from sim.objects.items import SPLITS
from sim.objects.listing import FolderSearch, existing_folder
from sim.objects.mesh_files import read_mesh_file
from sim.objects.splits import Selection
from sim.tables import TABLE_SUFFIXES, Ignore

_MOST_CLASSES = 25


def describe(path: str | Path, ignore: Ignore = (), root: str | Path | None = None) -> list[str]:
    """Say what is read in a mesh file, in a folder with a folder per class, or in an index of meshes.

    Parameters
    ----------
    path
        The file, folder or table. The meshes in a folder or table are counted, but not loaded.
    ignore, root
        As in `meshes`. ``root`` is the folder from which an index's paths start.

    Returns
    -------
    list of str
        The lines to print. The splits are those of the default `Selection`.

    Raises
    ------
    InputError
        If `sim.load_mesh` or `meshes` would refuse it, with the same message.

    Examples
    --------
    >>> import pathlib
    >>> import sim.objects
    >>> _ = pathlib.Path("card.obj").write_text("# units: mm\\nv 0 0 0\\nv 2 0 0\\nv 2 1 0\\nv 0 1 0\\nf 1 2 3 4\\n")
    >>> print("\\n".join(sim.objects.describe("card.obj")))
    Format: OBJ
    Triangles: 2, on 4 vertices
    Extents: 2 by 1 by 0
    Unit: mm, says the file
    Not used: nothing
    """
    path = Path(str(path)).expanduser().absolute()
    if path.is_dir() or path.suffix.lower() in TABLE_SUFFIXES:
        return _describe_set(path, ignore, root)
    mesh, contents = read_mesh_file(path)
    unused = list(contents.unused)
    strays = len(contents.vertices) - len(mesh.vertices)
    if strays:
        unused.append(f"vertices that are in no face ({strays:,})")
    source = "as the format prescribes" if contents.format in ("GLB", "glTF") else "says the file"
    return [
        f"Format: {contents.format}",
        f"Triangles: {len(mesh.faces):,}, on {len(mesh.vertices):,} vertices",
        "Extents: " + " by ".join(f"{side:.5g}" for side in mesh.extents),
        f"Unit: {contents.unit}, {source}" if contents.unit else "Unit: the file does not say",
        f"Not used: {'; '.join(unused) or 'nothing'}",
    ]


def _describe_set(path: Path, ignore: Ignore, root: str | Path | None) -> list[str]:
    selection, unused = Selection(), []
    if path.is_dir():
        search = FolderSearch(path.resolve(), ignore)
        classes, found = from_folders(search, selection)
    else:
        search = FolderSearch(path.parent if root is None else existing_folder(root, "objects.root"), ignore)
        classes, found, columns = from_index(path, search)
        unused += [f"the columns {', '.join(columns)}"] if columns else []
    objects = selection.apply(classes, found)
    if search.ignored:
        unused.append(f"ignored files and folders ({len(search.ignored):,})")
    if objects.skipped:
        unused.append(f"training copies of test objects ({len(objects.skipped):,})")

    formats = Counter(Path(item.source).suffix[1:].upper() for item in objects.objects)
    counts = Counter((item.label, item.split) for item in objects.objects)
    lines = [
        f"Meshes: {len(objects.objects):,} ({', '.join(f'{count:,} {name}' for name, count in formats.most_common())})",
        f"Given a split: {sum(bool(each.split) for each in found):,}",
        f"Classes: {len(classes):,}",
    ]
    for label, name in enumerate(classes[:_MOST_CLASSES]):
        lines.append(f"  {name}: " + ", ".join(f"{counts[label, split]:,} {split}" for split in SPLITS))
    if len(classes) > _MOST_CLASSES:
        lines.append(f"  and {len(classes) - _MOST_CLASSES:,} more")
    return [*lines, f"Not used: {'; '.join(unused) or 'nothing'}"]
