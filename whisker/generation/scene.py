"""All that is needed to draw a sweep, and which sweep is worth drawing.

A scene is a dict of plain arrays, in the head frame and in mm:

``vertices``, ``faces``   the object at its size, before it is turned and moved
``poses``                 ``(time, 7)`` its shift and quaternion at the end of each sample
``nodes``, ``contacts``, ``touching``, ``signals``   as in `sim.Trace`
``whiskers``, ``rows``    each whisker's name, and its row in the grid
``rate``, ``frame``       samples per second, and the axes of the signals
``title``                 a line that says what was swept
"""

from __future__ import annotations

import io
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from whisker.files import replacing
from whisker.formats import reading
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Example, Sweeps

if TYPE_CHECKING:
    from sim import Mesh, Trace, WhiskerArray
    from sim.protocol import Protocol

SCENE = "scene.npz"
MAX_ROWS = 200_000
"""A dataset keeps no scene of more samples times whiskers than this, which would take over 60 MB."""

Scene = dict[str, NDArray[Any]]


def scene_of(
    array: WhiskerArray, protocol: Protocol, mesh: Mesh, scale: float, poses: Any, trace: Trace, title: str
) -> Scene:
    """The scene of a sweep that was run with ``shapes=True``."""
    return {
        "vertices": (mesh.vertices * scale).astype(np.float32),
        "faces": mesh.faces.astype(np.int32),
        "poses": poses,
        "nodes": np.asarray(trace.nodes, np.float32),
        "contacts": np.asarray(trace.contacts, np.float32),
        "touching": trace.touching,
        "signals": trace.signals,
        "whiskers": np.array(array.names),
        "rows": array.row,
        "rate": np.array(protocol.rate),
        "frame": np.array(protocol.frame),
        "title": np.array(title),
    }


def illustrative_sweep(sweeps: Sweeps) -> tuple[Example, int]:
    """Among the first few examples, one with more contact than most, and its `busiest_sweep`."""
    examples = sorted(range(min(len(sweeps), 24)), key=lambda number: np.count_nonzero(_activity(sweeps[number])))
    example = sweeps[examples[len(examples) * 4 // 5]]
    return example, busiest_sweep(example)


def busiest_sweep(example: Example) -> int:
    """Which of the example's sweeps moved the whiskers for longest."""
    return int(np.argmax([np.count_nonzero(sweep) for sweep in _activity(example)]))


def _activity(example: Example) -> NDArray[Any]:
    return example.signals if example.touching is None else example.touching


def write_scene(scene: Scene, folder: Path) -> None:
    with replacing(folder / SCENE) as file:
        np.savez_compressed(file, allow_pickle=False, **scene)


def read_scene(manifest: Manifest) -> Scene | None:
    """The scene that a dataset keeps, if it has one."""
    with reading(f"{manifest.store.location}/{SCENE}"), suppress(FileNotFoundError):
        return dict(np.load(io.BytesIO(manifest.store.read(SCENE)), allow_pickle=False))
    return None
