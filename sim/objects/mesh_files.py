"""Opening a mesh file of any format. Materials and textures are never read, and neither is the network."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import MAX_BYTES, FileContents
from sim.objects.gltf import read_gltf
from sim.objects.gltf_data import GltfAsset
from sim.objects.mesh import Mesh
from sim.objects.obj import read_obj
from sim.objects.off import read_off
from sim.objects.ply import read_ply
from sim.objects.stl import read_stl
from sim.stored import file_digest

READERS: dict[str, Callable[[Path], FileContents]] = {
    ".obj": read_obj,
    ".off": read_off,
    ".stl": read_stl,
    ".ply": read_ply,
    ".glb": read_gltf,
    ".gltf": read_gltf,
}
FORMAT_NAMES = "OBJ, OFF, STL, PLY, GLB or glTF"

_MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What Python and NumPy raise where a file has a value of the wrong kind, or lacks one."""


def load_mesh(path: str | Path) -> Mesh:
    """Read an OBJ, OFF, STL, PLY, GLB or glTF file as one mesh, with all its parts in their places.

    Parameters
    ----------
    path
        The file, of at most 2 GiB and 20 million triangles. The end of its name gives its format.

    Returns
    -------
    Mesh
        The surface, in the file's own units and axes. Polygons are cut into triangles.

    Raises
    ------
    InputError
        If the file cannot be used. The message names it and the cause.

    Notes
    -----
    A surface may be open, self-intersecting or in many parts, and its polygons may be concave. Lines, points and
    unused vertices are ignored. A unit that the file gives is not applied; `sim.objects.describe` reports it.

    These are refused: free-form (NURBS) surfaces in OBJ, binary OFF, clouds of points in PLY, glTF 1, meshopt
    compression, and several glTF scenes with no default. Of a glTF file, the default scene is read before any
    animation, with its transforms, instances, skins, shape keys and Draco compression. Its buffers must be inside it,
    or in or below its folder.

    A file that is cut short is refused. OBJ has no count of its faces, so the signs are a broken last line, a comment
    that promises more faces, or many vertices that no face uses. If such a file is whole, add the last line
    ``# End of File``. An OBJ file that lost only faces whose vertices are all used elsewhere shows no sign.

    Examples
    --------
    >>> import pathlib
    >>> import sim
    >>> _ = pathlib.Path("card.obj").write_text("v 0 0 0\\nv 2 0 0\\nv 2 1 0\\nv 0 1 0\\nf 1 2 3 4\\n")
    >>> mesh = sim.load_mesh("card.obj")
    >>> len(mesh.faces), mesh.area, mesh.extents.tolist()
    (2, 2.0, [2.0, 1.0, 0.0])
    """
    return read_mesh_file(path)[0]


def read_mesh_file(path: str | Path) -> tuple[Mesh, FileContents]:
    """The mesh of `load_mesh`, and what else is known of its file, such as the unit that it gives."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(
            f"{path}: a mesh file's name must end in one of {', '.join(READERS)}. "
            "Blender and MeshLab can export other formats as one of these."
        )
    try:
        if not path.is_file():
            raise InputError("there is no such file.")
        size = path.stat().st_size
        if not 0 < size <= MAX_BYTES:
            raise InputError("it is over the limit of 2 GiB." if size else "it is empty.")
        with np.errstate(all="ignore"):  # a coordinate that is not finite is refused by Mesh
            contents = READERS[suffix](path)
            for array in (contents.vertices, contents.faces):
                array.flags.writeable = False  # so that Mesh need not copy it
            return Mesh(contents.vertices, contents.faces), contents
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror}).") from None
    except _MALFORMED as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(f"{path}: it is not a readable {suffix[1:].upper()} file ({cause}).") from error


def mesh_digest(path: str | Path) -> str:
    """The SHA-256 of a file. That of a glTF asset covers the buffers that it keeps in other files too."""
    path = Path(path)
    if os.path.isfile(path) and path.stat().st_size > MAX_BYTES:  # noqa: PTH113 (never raises)
        raise InputError(f"{path}: it is over the limit of 2 GiB.")
    digests = [file_digest(path)]
    if READERS.get(path.suffix.lower()) is read_gltf:
        try:
            buffers = GltfAsset(path).buffer_files()
        except (InputError, OSError, *_MALFORMED):
            buffers = []  # loading will say what is wrong with it
        digests += [
            file_digest(buffer) for buffer in buffers if buffer.is_file() and buffer.stat().st_size <= MAX_BYTES
        ]
    return digests[0] if len(digests) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()
