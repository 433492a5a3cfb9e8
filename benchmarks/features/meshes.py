"""Mesh files of each format, beside trimesh, and a dataset made from a folder of them."""

from functools import partial
from pathlib import Path

import trimesh

import sim
from benchmarks.features.case import Case, Floor, made
from benchmarks.features.simulate import dataset_case

FORMATS = ("obj", "off", "stl", "ply", "glb")


@made
def rings(folder: Path, scale: int) -> None:
    """Two classes, which share out a file of each format."""
    mesh = trimesh.creation.torus(4, 1.5, major_sections=100 * scale, minor_sections=50)
    for number, kind in enumerate(FORMATS):
        (own := folder / f"class{number % 2}").mkdir(exist_ok=True)
        mesh.export(own / f"ring{number}.{kind}")


def _file(kind: str, scale: int) -> Path:
    return next(rings(scale).glob(f"*/*.{kind}"))


def _loading(kind: str) -> Case:
    floor = Floor("trimesh", lambda scale: partial(trimesh.load_mesh, _file(kind, scale), process=False))
    return Case(kind, "10,000 triangles", call=lambda scale: partial(sim.load_mesh, _file(kind, scale)), floor=floor)


def _swept(scale: int) -> list[str]:
    objects = ["objects=meshes", f"objects.root={rings(scale)}", "objects.hold_out=false"]
    return [*objects, "groups={train: 1, val: 0}", "protocol.turns=1"]


CASES = [*map(_loading, FORMATS), dataset_case("folder", "10,000 triangles in each of 5 files", _swept)]
