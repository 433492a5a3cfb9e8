"""Refusing a trial whose mesh file is given in the wrong unit."""

from __future__ import annotations

from pathlib import Path

from sim.errors import InputError
from sim.objects.file_contents import FileContents
from sim.objects.mesh import Mesh
from sim.protocols.trial_table import UNITS, Placement
from sim.tables import Ignore
from sim.tables.names import ignore_list, ignore_setting, is_ignored

MESH_SIZES_MM = (0.5, 5000.0)
"""The longest side of a mesh file lies between these, unless its unit is wrong."""

FILE_UNIT = "file_unit"
"""The name by which ``ignore`` leaves out the unit that a mesh file gives."""
_FILE_UNITS = {"µm": "um", "inch": "in"}


def check_mesh_size(mesh: Mesh, placement: Placement) -> None:
    """Refuse a mesh file whose unit makes it a speck or a building. The whiskers would touch nothing."""
    (least, most), longest = MESH_SIZES_MM, float(mesh.extents.max())
    if least <= longest * placement.scale <= most:
        return
    unit = _unit_of(placement)
    sizes = {name: longest * scale for name, scale in UNITS.items()}
    likely = [f"{size:.3g} mm in {name}" for name, size in sizes.items() if least <= size <= most]
    remedy = f"It would be {' or '.join(likely)}." if likely else "No unit suits it, so scale the mesh."
    raise InputError(
        f"With the unit {unit}, {Path(placement.mesh).name} is {sizes[unit]:.3g} mm across, and an object must be from "
        f"{least:g} to {most:g} mm. Is the column unit right? {remedy}"
    )


def check_mesh_unit(mesh: Mesh, contents: FileContents, placement: Placement, ignore: Ignore) -> None:
    """Refuse a row whose unit is not the one that its mesh file gives."""
    if contents.unit is None or is_ignored(FILE_UNIT, ignore):
        return
    unit, file_unit = _unit_of(placement), _FILE_UNITS.get(contents.unit, contents.unit)
    if unit == file_unit:
        return
    longest = float(mesh.extents.max())
    is_gltf = contents.format in ("GLB", "glTF")
    if is_gltf and longest * UNITS["m"] > MESH_SIZES_MM[1]:
        return  # The format prescribes metres, but many programs export their own numbers, as this one must have.
    raise InputError(
        f"The column unit says {unit}, which makes {Path(placement.mesh).name} {longest * placement.scale:.3g} mm "
        f"across, but the {'format' if is_gltf else 'file'} says {file_unit}. Mend the column or, if the column is "
        f"right, add {ignore_setting('protocol.ignore', [*ignore_list(ignore), FILE_UNIT])}."
    )


def _unit_of(placement: Placement) -> str:
    return next(name for name, scale in UNITS.items() if scale == placement.scale)
