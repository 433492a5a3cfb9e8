"""Simulating a stored sweep again, with all that is needed to draw it.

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
import logging
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import sim
from whisker.errors import InputError
from whisker.files import replacing
from whisker.formats import reading
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Example, Sweeps

if TYPE_CHECKING:
    from sim.protocols.base import Protocol
    from sim.protocols.trials import TrialRunner
    from whisker.generation.recipe import Recipe

log = logging.getLogger(__name__)

SCENE = "scene.npz"
MAX_ROWS = 200_000
"""A dataset keeps no scene of more samples times whiskers than this, which would take over 60 MB."""

Scene = dict[str, NDArray[Any]]


def replay(manifest: Manifest, example: Example, sweep: int = 0, recipe: Recipe | None = None) -> Scene:
    """Simulate one of an example's sweeps again, from its object and its latents. Its files must be as they were."""
    from sim.objects import Item
    from sim.protocols.trials import TrialProtocol, TrialRunner
    from whisker.generation.recipe import Recipe
    from whisker.generation.trials import Stimulus

    recipe = recipe or Recipe.from_dict(manifest.recipe)
    record = manifest.objects[example.object]
    item = (Stimulus if isinstance(recipe.protocol, TrialProtocol) else Item).from_dict(record.source)
    if item.fingerprint() != record.fingerprint:
        raise InputError(f"{item.source} has changed since the dataset was made, so its sweeps cannot be repeated.")
    if isinstance(item, Stimulus):
        runner = TrialRunner(recipe.protocol, recipe.rig, manifest.recipe["seed"])
        trial = item.trials[example.latents["repeat"]]
        return trial_scene(runner, trial, runner.run(trial, shapes=True))
    prepared, kind = recipe.prepare(item.load()), recipe.protocol.LATENTS
    latents = kind(*(example.latents[field.name] for field in fields(kind)))
    turns, height = divmod(sweep, recipe.layout.sweeps)  # a grouped example goes on through the later turns
    motion = recipe.motions(prepared, latents)[example.turn + turns][height]
    trace = recipe.protocol.run(recipe.rig, prepared.body, motion, latents, shapes=True)
    ends = np.linspace(0, motion.duration, len(trace.signals) + 1)[1:]
    poses = trace.object_poses if isinstance(trace, sim.Bout) else motion.object_at(ends)
    title = f"{example.object_id}, {latents.scale:.0f} mm long, at {latents.speed:.0f} mm/s"
    return _scene(recipe.array, recipe.protocol, prepared.mesh, motion.scale, poses, trace, title)


def trial_scene(runner: TrialRunner, trial: sim.Trial, bout: sim.Bout) -> Scene:
    """The scene of a trial that was run with ``shapes=True``."""
    body = runner.mesh(trial.placement), trial.placement.scale, bout.object_poses
    return _scene(runner.rig.array, runner.protocol, *body, bout, f"{trial.stimulus}, trial {trial.id}")


def _scene(
    array: sim.WhiskerArray, protocol: Protocol, mesh: sim.Mesh, scale: float, poses: Any, trace: sim.Trace, title: str
) -> Scene:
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


def telling_sweep(sweeps: Sweeps) -> tuple[Example, int]:
    """Among the first few examples, one with more contact than most, and its `busiest_sweep`."""
    examples = sorted(range(min(len(sweeps), 24)), key=lambda number: np.count_nonzero(_stirred(sweeps[number])))
    example = sweeps[examples[len(examples) * 4 // 5]]
    return example, busiest_sweep(example)


def busiest_sweep(example: Example) -> int:
    """Which of the example's sweeps stirred the whiskers for longest."""
    return int(np.argmax([np.count_nonzero(sweep) for sweep in _stirred(example)]))


def _stirred(example: Example) -> NDArray[Any]:
    return example.signals if example.touching is None else example.touching


def keep_scene(sweeps: Sweeps, recipe: Recipe, folder: Path) -> None:
    """Put one scene in a dataset's folder, so that reports can show it where there are no meshes."""
    if recipe.layout.samples * len(recipe.array) > MAX_ROWS:
        return
    try:
        scene = replay(sweeps.manifest, *telling_sweep(sweeps), recipe)
    except InputError as error:  # a picture is no reason to withhold the dataset
        log.warning("The dataset keeps no scene for reports: %s", error)
        return
    with replacing(folder / SCENE) as file:
        np.savez_compressed(file, allow_pickle=False, **scene)


def read_scene(manifest: Manifest) -> Scene | None:
    """The scene that a dataset keeps, if it has one."""
    with reading(f"{manifest.store.location}/{SCENE}"), suppress(FileNotFoundError):
        return dict(np.load(io.BytesIO(manifest.store.read(SCENE)), allow_pickle=False))
    return None
