"""Looking through a user's folders, so that no file which may hold an object is passed over without their consent."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from sim.errors import InputError
from sim.files.system import is_system_file
from sim.objects.items import printable
from sim.objects.mesh_files import FORMAT_NAMES, READERS
from sim.tables import Ignore, ignore_list, is_left_out, refuse_unused

log = logging.getLogger(__name__)

IGNORE = "objects.ignore"

_OTHER_FORMATS = """
    3dm 3ds 3dxml 3mf abc ac amf ase blend brep bsp c4d catpart cob collada ctm dae drc dwg dxf e57 f3d fbx fcstd gts
    iam ifc iges igs ipt jt las laz lwo lxo ma max mb md2 md3 md5mesh mesh ms3d msh par pcd pmx prt pts ptx qobj sat
    scad skp sldasm sldprt smd splat step stla stlb stp u3d usd usda usdc usdz vox vrm vrml vtk vtp vtu wrl x x3d x3db
    x_b x_t xyz zae zpr ztl
"""
_ARCHIVES = "7z bz2 gz rar tar tgz xz zip zst"
UNREAD_SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_OTHER_FORMATS} {_ARCHIVES}".split())
"""The endings of files that may hold an object, in a format that is not read."""


def existing_folder(path: str | Path, option: str) -> Path:
    """The absolute path of a folder that the user named with ``option``."""
    folder = Path(str(path)).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"{option} is {folder}, which {'is not a folder' if folder.exists() else 'does not exist'}.")
    return folder


def is_mesh(path: Path) -> bool:
    """Whether a file's name is that of a format which is read."""
    return path.suffix.lower() in READERS


class FolderSearch:
    """Lists what lies below ``root``, without hidden files and without what the user asked to ``ignore``."""

    def __init__(self, root: Path, ignore: Ignore = ()) -> None:
        self.root, self.ignore = root, ignore_list(ignore)
        self.ignored: set[str] = set()
        self._unread: list[Path] = []

    def name(self, path: Path) -> str:
        """A path as it is written from the root."""
        return printable((path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix())

    def leaves_out(self, path: Path) -> bool:
        """Whether ``ignore`` matches a file's or folder's own name, or its path from the root."""
        if not self.ignore:
            return False
        matches = is_left_out(printable(path.name), self.ignore) or is_left_out(self.name(path), self.ignore)
        if matches:
            self.ignored.add(self.name(path))
        return matches

    def entries(self, folder: Path) -> list[Path]:
        """A folder's entries in order, without the hidden ones that operating systems and archivers leave."""
        try:
            shown = [path for path in folder.iterdir() if not is_system_file(path.name)]
        except OSError as error:
            raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
        return sorted(path for path in shown if not self.leaves_out(path))

    def contents(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """A folder's own folders and mesh files. Files of unread formats are remembered for `finish`."""
        folders, files = list[Path](), list[Path]()
        for path in self.entries(folder):
            (folders if path.is_dir() else files).append(path)
        meshes = list(filter(is_mesh, files))
        # chair.blend beside chair.obj is the same object, and so is chair.zip beside the folder chair.
        read = {path.stem for path in meshes} | {path.name for path in (*meshes, *folders)}
        unread = (path for path in files if path.suffix.lower() in UNREAD_SUFFIXES)
        self.add_unread([path for path in unread if path.stem.removesuffix(".tar") not in read])
        return folders, meshes

    def add_unread(self, paths: Sequence[Path]) -> None:
        """Remember files of unread formats, for `finish` to refuse."""
        self._unread += paths

    def meshes_below(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """The mesh files in a folder, and in those inside it."""
        real = folder.resolve()
        if real == self.root or real in above:  # a link back to a folder that holds it
            return
        folders, meshes = self.contents(folder)
        yield from meshes
        for inner in folders:
            yield from self.meshes_below(inner, (*above, real))

    def refuse(self, paths: Sequence[Path], advice: str, kind: str = "file") -> None:
        """Refuse paths that would not be used. The message ends with the option that ignores them."""
        names = list(map(self.name, paths))
        if len(names) > 3:
            suffixes = sorted({path.suffix.lower() for path in paths})
            if READERS.keys().isdisjoint(suffixes) and all(suffixes):
                advice = f"There are {len(names):,}, such as {names[0]}. {advice}"
                names = [f"*{suffix}" for suffix in suffixes]
        refuse_unused(self.root, names, self.ignore, IGNORE, advice, kind)

    def finish(self) -> None:
        """Refuse the files of unread formats that were met, and say what was ignored."""
        self.refuse(
            self._unread,
            f"Only {FORMAT_NAMES} files are read. Unpack archives, and export other formats with Blender or MeshLab.",
        )
        if self.ignored:
            first = min(self.ignored)
            log.info("Files and folders left out by %s: %d, such as %s.", IGNORE, len(self.ignored), first)
