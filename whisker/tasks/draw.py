"""``task=draw``: a stored sweep, simulated again to show what the whiskers did; or a table's placements."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from sim.objects.listing import existing_folder
from whisker.checks import whole_number
from whisker.errors import InputError
from whisker.figures.scene import peak_sample, save_animation, sweep_figure
from whisker.figures.style import save_figure
from whisker.generation.scene import busiest_sweep, illustrative_sweep
from whisker.generation.stored import replay
from whisker.jobs.choices import choices
from whisker.jobs.job import Outcome, invocation
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Example, Sweeps
from whisker.tasks.dataset import builtin_dataset
from whisker.tasks.setups import setup_of

log = logging.getLogger(__name__)

AGREEMENT = 0.01
"""The share of the largest signal by which a repeated sweep may differ from the stored one, without a warning."""


def run(cfg: DictConfig, out: Path) -> Outcome:
    options = cfg.task
    planned = setup_of(cfg).draw(out) if options.dataset is None else None
    if planned is not None:
        return planned
    path = builtin_dataset(cfg.workers) if options.dataset is None else str(options.dataset)
    manifest = Manifest.read(path)
    sweeps, example = _chosen(manifest, options.split, options.object, options.example)
    sweep = busiest_sweep(example) if options.sweep is None else _number("sweep", options.sweep, sweeps.layout.sweeps)
    sample = None if options.sample is None else _number("sample", options.sample, example.signals.shape[1])

    scene = replay(_with_mesh_found(manifest, example.object, options.meshes), example, sweep)
    stored = example.signals[sweep]
    difference = float(np.abs(scene["signals"] - stored).max() / max(np.abs(stored).max(), 1e-6))
    if difference > AGREEMENT:
        log.warning(
            "The sweep came out differently this time, by up to %.0f%% of its largest signal: the dataset was made by "
            "another release, revision of the engine or processor. What is drawn is the new result.",
            100 * difference,
        )
    sample = peak_sample(scene) if sample is None else sample
    made = [f"a picture of {scene['title']}: {out / 'sweep.png'} and sweep.pdf"]
    save_figure(sweep_figure(scene, sample), out / "sweep.png")
    if options.animation:
        save_animation(scene, out / "sweep.gif")
        made.append(f"an animation: {out / 'sweep.gif'}")
    metrics = {
        "objects": 1,
        "sweeps": 1,
        "skipped": 0,
        "example": example.index,
        "sweep": sweep,
        "sample": sample,
        "whiskers_touched": int(scene["touching"].any(axis=0).sum()),
        "difference_from_stored": difference,
    }
    following = {"task.dataset": path, "task.split": sweeps.split, "task.example": (example.index + 1) % len(sweeps)}
    if options.meshes is not None:
        following["task.meshes"] = options.meshes
    return Outcome(metrics, made, invocation("simulate", {"task": "draw"} | following))


def _chosen(manifest: Manifest, split: str | None, name: str | None, number: int | None) -> tuple[Sweeps, Example]:
    if name is None:
        sweeps = Sweeps(manifest, split or next(iter(manifest.splits)), whole=True)
        if number is None:
            return sweeps, illustrative_sweep(sweeps)[0]
        return sweeps, sweeps[_number("example", number, len(sweeps))]
    places = {record.id: place for place, record in enumerate(manifest.objects)}
    if str(name) not in places:
        nearest = choices(str(name), list(places)).partition("Choose from")[0]
        raise InputError(f"The dataset has no object {name}. {nearest}Its ids look like {manifest.objects[0].id}.")
    place = places[str(name)]
    sweeps = Sweeps(manifest, split or manifest.objects[place].split, whole=True)
    columns = sweeps.columns()
    own = np.lexsort((columns["turn"], columns["group"]))
    own = own[columns["object"][own] == place]
    if not len(own):
        raise InputError(f"{name} has no {sweeps.split} examples. {manifest.skipped.get(str(name), '')}")
    return sweeps, sweeps[own[_number("example", number or 0, len(own))]]


def _with_mesh_found(manifest: Manifest, place: int, root: str | None) -> Manifest:
    """The manifest, with an object's file looked for under ``root``. Replaying checks that its content is the same."""
    record = manifest.objects[place]
    stored = Path(record.source["source"])
    if not stored.is_absolute():  # a generated shape, or a stimulus of a table
        return manifest
    places = [stored]
    if root is not None:
        folder = existing_folder(root, "task.meshes")
        places = [folder.joinpath(*stored.parts[first:]) for first in range(1, len(stored.parts))]
    found = next(filter(Path.is_file, places), None)
    if found is None:
        raise InputError(
            f"The mesh that was at {stored} is not {'there now' if root is None else f'under {root}'}. "
            "Give task.meshes= the folder that now stands for the dataset's objects.root."
        )
    moved = replace(record, source=record.source | {"source": str(found)})
    return replace(manifest, objects=(*manifest.objects[:place], moved, *manifest.objects[place + 1 :]))


def _number(option: str, value: int, count: int) -> int:
    return whole_number(f"task.{option}", value, 0, count - 1)
