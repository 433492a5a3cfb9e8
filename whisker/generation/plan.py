"""What every plan of a dataset has, whether of sweeps or of trials.

A plan holds all that decides a dataset, and divides the work into chunks, each of which makes its own shards. Chunks
depend on the plan alone, and never on workers or parts, so neither do the shards.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from sim.objects import Item, ObjectSet
from sim.stored import data_digest
from sim.trace import Trace
from sim.variation import Variation
from whisker.errors import InputError
from whisker.generation.recipe import Group, Recipe
from whisker.generation.scene import Scene
from whisker.shards.manifest import Manifest, revision_of
from whisker.shards.reader import Example

T = TypeVar("T", bound=tuple[Any, ...])
"""An example on its way to a shard. Its record comes first."""


@dataclass(frozen=True)
class Chunk:
    """Objects by their number, and for each split the groups to simulate. It makes one shard for each such split."""

    role: str
    number: int
    objects: tuple[int, ...]
    groups: dict[str, range]

    @property
    def name(self) -> str:
        return f"{self.role}-{self.number:05d}"


class Nouns(NamedTuple):
    """What messages call the things of a plan."""

    sweeps: str
    object: str
    objects: str


@dataclass(frozen=True)
class HeldOut:
    """How one held-out split differs from the training examples.

    Attributes
    ----------
    examples
        How many the split has.
    objects, known_objects
        How many objects or stimuli the split has, and how many of those also have training examples.
    copies
        How many of its examples have exactly the signals of a training example. It is None if that is not known, as
        for a dataset from before copies were counted whose shards are not at hand.
    is_users_split
        Whether the split is that of the column ``split`` in a table of trials.
    """

    examples: int
    objects: int
    known_objects: int
    copies: int | None
    is_users_split: bool


@dataclass(frozen=True)
class DatasetPlan(ABC):
    """The objects of a dataset, and the recipe that turns them into signals."""

    objects: ObjectSet
    recipe: Recipe

    NOUNS: ClassVar[Nouns]

    @classmethod
    @abstractmethod
    def from_manifest(cls, manifest: Manifest, recipe: Recipe) -> Self:
        """The plan that made a dataset."""

    @cached_property
    @abstractmethod
    def chunks(self) -> tuple[Chunk, ...]:
        """The whole of the work."""

    @abstractmethod
    def groups_of(self, chunk: Chunk, number: int) -> list[tuple[str, int]]:
        """The split and the index of each group that an object gets in a chunk."""

    @abstractmethod
    def prepare(self, number: int) -> Any:
        """What an object's groups share. If this raises `InputError`, the object is skipped."""

    @abstractmethod
    def simulate(self, prepared: Any, number: int, split: str, index: int) -> Group:
        """Simulate one group of an object."""

    @abstractmethod
    def in_shard_order(self, examples: Sequence[Sequence[Sequence[T]]], shard: str) -> Iterator[T]:
        """A shard's examples, given by object, group and turn, in the order in which it stores them."""

    @abstractmethod
    def traces(self, prepared: Any, example: Example, sweeps: Sequence[int], shapes: bool = False) -> list[Trace]:
        """Simulate some of an example's sweeps from its latents."""

    @abstractmethod
    def replay(self, example: Example, sweep: int) -> Scene:
        """Simulate one of a stored example's sweeps again, with all that is needed to draw it."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Its ``seed`` and ``groups``, as the manifest records them."""

    @abstractmethod
    def check_splits(self) -> None:
        """Refuse to begin a dataset in which a split that we chose would hold copies of training examples."""

    @classmethod
    @abstractmethod
    def copies_to_record(cls, manifest: Manifest) -> dict[str, int]:
        """`Manifest.copies`, for a dataset whose shards are all written."""

    @classmethod
    @abstractmethod
    def held_out(cls, manifest: Manifest) -> dict[str, HeldOut]:
        """An account of each split of a dataset, other than ``train``."""

    @classmethod
    def is_for_training(cls, manifest: Manifest) -> bool:
        """Whether a dataset is meant to train networks, and not just to be shown to trained ones."""
        return True

    def sweeps_of(self, chunk: Chunk, number: int) -> int:
        """How many sweeps an object gets in a chunk."""
        layout = self.recipe.layout
        return len(self.groups_of(chunk, number)) * layout.turns * layout.sweeps

    def sweeps_in(self, chunks: Sequence[Chunk]) -> int:
        return sum(self.sweeps_of(chunk, number) for chunk in chunks for number in chunk.objects)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON. Its ``recipe`` is the manifest's."""
        return {
            "classes": list(self.objects.classes),
            "objects": [item.to_dict() for item in self.objects.objects],
            "layout": self.recipe.layout.to_dict(),
            "recipe": self.settings() | self.recipe.to_dict(),
        }

    def differences(self, earlier: dict[str, Any] | Manifest) -> dict[str, tuple[Any, Any]]:
        """The settings, then and now, that differ from an earlier plan's `to_dict` or from a complete dataset's."""
        if isinstance(earlier, Manifest):
            earlier = {
                "classes": list(earlier.classes),
                "objects": [record.source for record in earlier.objects],
                "layout": earlier.layout.to_dict(),
                "recipe": earlier.recipe,
            }
        then, now = _as_options(earlier), _as_options(self.to_dict())
        return {name: (then.get(name), now.get(name)) for name in then | now if then.get(name) != now.get(name)}


def _as_options(plan: dict[str, Any]) -> dict[str, Any]:
    """A plan's settings under the names that the command line gives them.

    Where its files lie is not one. Nor is the release, since a change of physics raises the engine's revision.
    """
    recipe, layout = plan["recipe"], plan["layout"]
    objects = [[source.get(name) for name in ("id", "label", "split")] for source in plan["objects"]]
    digest = data_digest([plan["classes"], objects], 8)
    options = {"seed": recipe.get("seed")}
    options["objects"] = f"{len(objects)} in {len(plan['classes'])} classes ({digest})"
    for part in ("groups", "protocol", "simulator"):
        options |= {f"{part}.{name}": value for name, value in recipe.get(part, {}).items()}
    options["simulator.revision"] = revision_of(recipe)
    variation = asdict(Variation(**recipe.get("variation", {})))
    options |= {f"variation.{name}": value for name, value in variation.items()}
    options |= {"protocol.frame": layout["frame"], "protocol.table": None, "protocol.angles": None}
    for part in ("array", "mechanics"):
        options[part] = f"{layout[part]} ({layout[f'{part}_digest'][:8]})"
    return options


def fingerprint(item: Item) -> str:
    """A hash of the object's content as it is now; empty if it cannot be read."""
    try:
        return item.fingerprint()
    except InputError:
        return ""
