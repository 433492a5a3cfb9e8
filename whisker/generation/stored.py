"""From a stored dataset back to its plan, to simulate a sweep again or to say what was held out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

import sim
from sim.bout import Bout
from sim.errors import OverlapError, SimulationError
from sim.protocol import Rig
from sim.protocols.bouts import WhiskProtocol
from sim.sweeps import SweepProtocol
from sim.trace import Trace
from sim.variation import LATENTS_OF, Variation
from whisker.errors import InputError
from whisker.generation.plan import DatasetPlan, HeldOut
from whisker.generation.recipe import MAX_DRAWS, Recipe
from whisker.generation.scene import Scene
from whisker.generation.sweeps import SweepPlan
from whisker.generation.trials import TrialPlan
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Example, Sweeps


def plan_class(manifest: Manifest) -> type[DatasetPlan]:
    """The kind of plan that made a dataset."""
    return TrialPlan if "table" in manifest.recipe.get("protocol", {}) else SweepPlan


def _stored_plan(manifest: Manifest, recipe: Recipe | None = None) -> DatasetPlan:
    return plan_class(manifest).from_manifest(manifest, recipe or Recipe.from_dict(manifest.recipe))


def replay(manifest: Manifest, example: Example, sweep: int = 0, recipe: Recipe | None = None) -> Scene:
    """Simulate one of an example's sweeps again, from its object and its latents. Its files must be as they were."""
    plan = _stored_plan(manifest, recipe)
    _check_unchanged(plan, manifest, example.object)
    return plan.replay(example, sweep)


def traces_again(sweeps: Sweeps, numbers: Sequence[int]) -> Iterator[Trace]:
    """All that the engine recorded in the first sweep of each of these examples."""
    manifest = sweeps.manifest
    plan = _stored_plan(manifest)
    for example in (sweeps[number] for number in numbers):
        _check_unchanged(plan, manifest, example.object)
        yield from plan.traces(plan.prepare(example.object), example, [0])


def average_setup(manifest: Manifest) -> tuple[Rig, SweepProtocol]:
    """A dataset's average animal with the rod engine, and its protocol. Nothing that was drawn for a group is in them.

    A lab's own protocol cannot be rebuilt, so the built-in one of its kind stands for it, with the options they share.
    """
    recipe = manifest.recipe
    if not {"array", "mechanics", "protocol"} <= set(recipe):
        raise InputError("The network needs the whiskers' mechanics, which this dataset does not record.")
    if plan_class(manifest) is not SweepPlan:
        raise InputError("The network needs objects that come to the whiskers, not trials. Choose another model.")
    kind = WhiskProtocol if manifest.layout.whisking else SweepProtocol
    known = {"angles_sha256", *(field.name for field in fields(kind))}
    protocol = {name: value for name, value in recipe["protocol"].items() if name in known}
    rebuilt = Recipe.from_dict({**recipe, "protocol": protocol | {"type": kind.__name__}}, sim.RodEngine())
    return rebuilt.rig, rebuilt.protocol


def _check_unchanged(plan: DatasetPlan, manifest: Manifest, number: int) -> None:
    item = plan.objects.objects[number]
    if item.fingerprint() != manifest.objects[number].fingerprint:
        raise InputError(f"{item.source} has changed since the dataset was made, so its sweeps cannot be repeated.")


def simulate_again(
    sweeps: Sweeps,
    numbers: Sequence[int] | None = None,
    *,
    friction: float | tuple[float, float] | None = None,
    stiffness: float | None = None,
    shape: float | None = None,
    angles: float | None = None,
    seed: int = 0,
) -> Iterator[Example]:
    """Simulate stored examples on other animals, with the same objects, placements and whisking.

    The meshes must be where they were. The engine is today's, so for a fair baseline call this with no change too.

    Parameters
    ----------
    sweeps
        A split, from `whisker.open_sweeps`. It may be grouped.
    numbers
        Which of its examples to simulate. By default, all.
    friction, stiffness, shape, angles
        As in `sim.Variation`. Whatever is left at None stays as it was drawn for each example, and a spread of 0 gives
        the average animal's value.
    seed
        Decides the animals. With one seed, a larger spread moves each whisker further in the same direction.

    Returns
    -------
    The examples, with new ``signals``, ``latents``, ``touching`` and ``angles_deg``. They come object by object, and
    ``index`` says which is which. An animal that cannot be simulated is drawn again, and an example for which none can
    is left out.
    """
    given = {"friction": friction, "stiffness": stiffness, "shape": shape, "angles": angles}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    variation = Variation(**changes)
    replaced = {latent for name in changes for latent in LATENTS_OF[name]}
    manifest = sweeps.manifest
    plan = _stored_plan(manifest)
    chosen = np.arange(len(sweeps)) if numbers is None else np.asarray(numbers, np.int64)
    objects = sweeps.columns(chosen)["object"]
    for number in np.unique(objects).tolist():
        _check_unchanged(plan, manifest, number)

    def on_another_animal(prepared: Any, stored: Example) -> Example | None:
        kept = {name: value for name, value in stored.latents.items() if name not in replaced}
        identity = "again", seed, stored.object_id, sweeps.split, stored.group
        for draw in range(MAX_DRAWS if variation.is_random else 1):
            example = replace(stored, latents=kept | variation.draw(plan.recipe.array, *identity, draw))
            with suppress(OverlapError, SimulationError):
                traces = plan.traces(prepared, example, range(sweeps.layout.sweeps))
                return _with_traces(example, traces).shortened(stored.signals.shape[1])
        return None

    def examples() -> Iterator[Example]:
        for number in np.unique(objects).tolist():
            prepared = plan.prepare(number)
            for index in chosen[objects == number].tolist():
                example = on_another_animal(prepared, sweeps[index])
                if example is not None:
                    yield example

    return examples()  # so that the checks above are made at once


def _with_traces(example: Example, traces: Sequence[Trace]) -> Example:
    example = replace(example, signals=np.stack([trace.signals for trace in traces]))
    bouts = [trace for trace in traces if isinstance(trace, Bout)]
    if not bouts:
        return example
    touching, angles = np.stack([bout.touching for bout in bouts]), np.stack([bout.angles_deg for bout in bouts])
    return replace(example, touching=touching, angles_deg=angles)


def held_out(manifest: Manifest) -> dict[str, HeldOut]:
    """For each split but ``train``: who chose it, whether its objects are new, and how many examples are copies."""
    return plan_class(manifest).held_out(manifest)
