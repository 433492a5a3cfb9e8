"""From a stored dataset back to its plan, to simulate a sweep again or to say what was held out."""

from __future__ import annotations

from whisker.errors import InputError
from whisker.generation.plan import DatasetPlan, HeldOut
from whisker.generation.recipe import Recipe
from whisker.generation.scene import Scene
from whisker.generation.sweeps import SweepPlan
from whisker.generation.trials import TrialPlan
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Example


def plan_class(manifest: Manifest) -> type[DatasetPlan]:
    """The kind of plan that made a dataset. Nothing else asks a manifest this."""
    return TrialPlan if "table" in manifest.recipe.get("protocol", {}) else SweepPlan


def replay(manifest: Manifest, example: Example, sweep: int = 0, recipe: Recipe | None = None) -> Scene:
    """Simulate one of an example's sweeps again, from its object and its latents. Its files must be as they were."""
    plan = plan_class(manifest).from_manifest(manifest, recipe or Recipe.from_dict(manifest.recipe))
    item = plan.objects.objects[example.object]
    if item.fingerprint() != manifest.objects[example.object].fingerprint:
        raise InputError(f"{item.source} has changed since the dataset was made, so its sweeps cannot be repeated.")
    return plan.replay(example, sweep)


def held_out(manifest: Manifest) -> dict[str, HeldOut]:
    """For each split but ``train``: who chose it, whether its objects are new, and how many examples are copies."""
    return plan_class(manifest).held_out(manifest)
