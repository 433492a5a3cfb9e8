"""Mesh files of each format, beside trimesh; large ones made ready to sweep; and a dataset made from a folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import trimesh

import sim
from benchmarks.features.case import Case, Floor, Size, made
from benchmarks.features.jobs import job_case
from sim.objects import Item
from whisker.generation.recipe import Recipe

FORMATS = ("obj", "off", "stl", "ply", "glb")
TEXT_FORMATS = {"text stl": {"file_type": "stl_ascii"}, "text ply": {"encoding": "ascii"}}


@made
def rings(folder: Path, scale: int) -> None:
    """Two classes, which share out a file of each format."""
    mesh = trimesh.creation.torus(4, 1.5, major_sections=100 * scale, minor_sections=50)
    for number, kind in enumerate(FORMATS):
        own = folder / f"class{number % 2}"
        own.mkdir(exist_ok=True)
        mesh.export(own / f"ring{number}.{kind}")


def _file(kind: str, scale: int) -> Path:
    return next(rings(scale).glob(f"*/*.{kind}"))


def _loading(kind: str) -> Case:
    floor = Floor("trimesh", lambda scale: partial(trimesh.load_mesh, _file(kind, scale), process=False))
    return Case(
        kind,
        Size(10_000, "triangles", study=10),
        call=lambda scale: partial(sim.load_mesh, _file(kind, scale)),
        floor=floor,
    )


@made
def ball(folder: Path, kind: str, scale: int) -> None:
    """A ball is the hardest shape, since each of its vertices is a corner of its hull."""
    mesh = trimesh.creation.uv_sphere(40, count=(100 * scale + 2, 500))
    mesh.export(folder / f"ball.{kind[-3:]}", **TEXT_FORMATS.get(kind, {}))


def _ready(kind: str) -> Case:
    """All that ``whisker-simulate`` does to an object before its first sweep."""

    def call(scale: int) -> Callable[[], object]:
        item = Item("ball", 0, "train", str(ball(kind, scale) / f"ball.{kind[-3:]}"))
        array = sim.rat_array()
        recipe = Recipe(array, sim.measured_mechanics(array), sim.SweepProtocol(), sim.RodEngine())
        return lambda: (item.fingerprint(), recipe.prepare(item.load()))

    return Case(f"ready {kind}", Size(200_000, "triangles"), call=call)


def _swept(scale: int) -> dict[str, object]:
    objects = {"objects": "meshes", "objects.root": rings(scale), "objects.hold_out": False}
    return objects | {"groups": {"train": 1, "val": 0}, "protocol.turns": 1}


CASES = [
    *map(_loading, FORMATS),
    *map(_ready, ("obj", *TEXT_FORMATS)),
    job_case("simulate", "folder", Size(10_000, "triangles in each of 5 files", study=3), _swept),
]
