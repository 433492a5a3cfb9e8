"""All that turns an object into signals, and the remedy for a draw that cannot be simulated."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

import sim
from sim.bout import Bout
from sim.engine import Engine
from sim.errors import OverlapError, SimulationError
from sim.motion import Motion
from sim.objects.mesh import Mesh, unit_mesh
from sim.protocol import Rig
from sim.protocols.bouts import WhiskingProtocol
from sim.protocols.trials import TrialProtocol
from sim.stored import file_digest
from sim.sweeps import Latents, SweepProtocol, pad_points
from sim.trace import Trace
from sim.variation import Variation, varied_rig
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import Mechanics
from sim.whisking.kinematics import AIR
from whisker.errors import InputError
from whisker.release import VERSION
from whisker.shards.layout import SignalLayout
from whisker.shards.manifest import FIRST_REVISION
from whisker.shards.packing import pack_whiskers

MAX_DRAWS = 20
"""A group is given up after this many draws have failed."""

CAUSES = ("overlap", "unsolved")

P = TypeVar("P", bound=SweepProtocol | TrialProtocol)
Keep = Callable[[NDArray[np.float32]], Any]


class Prepared(NamedTuple):
    """An object at unit size: its mesh, the engine's form of it, and the corners of its hull."""

    mesh: Mesh
    body: Any
    hull: Floats


@dataclass
class Group:
    """What came of one group. It has no latents if it was given up.

    Attributes
    ----------
    kept
        Of each sweep, by turn and then by height.
    whiskers
        Each turn's packed contact flags and angles; empty for passive sweeps.
    failures
        The draws that were thrown away, by cause, and ``reason`` is the engine's account of the last.
    """

    latents: dict[str, Any] | None = None
    kept: list[list[Any]] = field(default_factory=list)
    whiskers: list[bytes] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    reason: str = ""
    engine_seconds: float = 0.0

    def add(self, sweeps: Iterable[Callable[[], Trace]], keep: Keep) -> None:
        """Run a turn's sweeps. ``keep`` takes what is wanted of the signals while they are in the processor's cache."""
        kept, touching, angles = [], [], []
        for sweep in sweeps:
            start = time.process_time()
            try:
                trace = sweep()
            finally:
                self.engine_seconds += time.process_time() - start
            kept.append(keep(trace.signals))
            touching.append(trace.touching)
            if isinstance(trace, Bout):
                angles.append(trace.angles_deg)
        self.kept.append(kept)
        self.whiskers.append(pack_whiskers(np.array(touching), np.array(angles)) if angles else b"")

    def discard(self, error: OverlapError | SimulationError) -> None:
        """Throw away a draw that failed, and count it."""
        self.failures["overlap" if isinstance(error, OverlapError) else "unsolved"] += 1
        self.reason, self.kept, self.whiskers = str(error), [], []


@dataclass(frozen=True)
class Recipe(Generic[P]):
    """The average animal, a way to bring objects to it, an engine, and how each group's animal differs.

    If trials differ in length, the protocol's duration is that of the shortest, and ``longest`` is as in the layout.
    """

    array: WhiskerArray
    mechanics: Mechanics
    protocol: P
    engine: Engine
    variation: Variation = field(default_factory=Variation)
    longest: int = 0
    release: str = VERSION  # the one that began the dataset

    def __post_init__(self) -> None:
        self.mechanics.check_made_for(self.array)

    @cached_property
    def rig(self) -> Rig:
        return Rig(self.array, self.mechanics, self.engine)

    @cached_property
    def layout(self) -> SignalLayout:
        protocol = self.protocol
        timing = {"samples": protocol.samples, "rate": protocol.rate, "longest": self.longest}
        passes = {"heights": protocol.heights_mm, "turns": protocol.turns}
        kind = {"frame": protocol.frame, "whisking": isinstance(protocol, WhiskingProtocol)}
        return SignalLayout.of(self.array, self.mechanics, **timing, **passes, **kind)

    @cached_property
    def _pad(self) -> Floats:
        return pad_points(self.array)

    def prepare(self, mesh: Mesh) -> Prepared:
        mesh = unit_mesh(mesh)
        return Prepared(mesh, self.engine.prepare(mesh), mesh.hull.vertices)

    def motions(self: Recipe[SweepProtocol], prepared: Prepared, latents: Latents) -> list[list[Motion]]:
        """By turn and then by height."""
        return self.protocol.motions(prepared.hull, self._pad, latents)

    def group(self: Recipe[SweepProtocol], prepared: Prepared, keep: Keep, *identity: str | int) -> Group:
        """Simulate a group. If one of its sweeps fails, the whole group is drawn again, from the next seed."""
        group = Group()
        for draw in range(MAX_DRAWS):
            latents = self.protocol.draw(*identity, draw)
            animal = self.variation.draw(self.array, *identity, draw)
            rig = varied_rig(self.rig, animal)
            try:
                for turn in self.motions(prepared, latents):
                    sweeps = (partial(self.protocol.run, rig, prepared.body, motion, latents) for motion in turn)
                    group.add(sweeps, keep)
            except (OverlapError, SimulationError) as error:
                group.discard(error)
            else:
                group.latents = vars(latents) | animal
                break
        return group

    def warm_up(self) -> None:
        """Have the engine compile or load its kernels now, once, and not in every worker."""
        motion = Motion.linear((0, 1, 0), 1 / self.protocol.rate)
        self.engine.run(self.engine.prepare(AIR), self.mechanics, motion, samples=1)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, which `from_dict` reads back exactly."""
        parts: dict[str, Any] = {
            "vibrissa": self.release,
            "protocol": {"type": type(self.protocol).__name__} | self.protocol.to_dict(),
            "simulator": {"type": type(self.engine).__name__} | asdict(self.engine),
            "array": self.array.to_dict(),
            "mechanics": self.mechanics.to_dict(),
        }
        if self.engine.static_friction is None:  # datasets from before this option keep their recipes
            del parts["simulator"]["static_friction"]
        if self.engine.revision != FIRST_REVISION:
            parts["simulator"]["revision"] = self.engine.revision
        if self.variation:
            parts["variation"] = asdict(self.variation)
        if self.longest:
            parts["longest"] = self.longest
        return json.loads(json.dumps(parts, default=str))

    @classmethod
    def from_dict(cls, data: dict[str, Any], engine: Engine | None = None) -> Recipe:
        """Rebuild a recipe. A stored name selects only among this package's engines; pass any other as ``engine``.

        The whiskers, their links and the protocol are exactly as they were. The engine is of today's revision.
        """
        try:
            simulator = {name: value for name, value in data["simulator"].items() if name != "revision"}
            return cls(
                WhiskerArray.from_dict(data["array"]),
                Mechanics.from_dict(data["mechanics"]),
                _unchanged_protocol(data["protocol"]),
                engine or _rebuilt(simulator, ("RodEngine", "BulletEngine")),
                Variation(**data.get("variation", {})),
                data.get("longest", 0),
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"The dataset does not record how to simulate it again ({error!r}).") from error


def rebuilt_protocol(data: dict[str, Any]) -> Any:
    """The protocol that a manifest records. None of the files that it names is opened."""
    if data.get("table") or data.get("angles"):
        data = {"lenient_tables": True} | data  # only release 0.1 did not record this
    return _rebuilt(data, ("SweepProtocol", "WhiskProtocol", "TextureProtocol", "TrialProtocol"))


def _unchanged_protocol(data: dict[str, Any]) -> Any:
    if data.get("angles_sha256") and file_digest(data["angles"]) != data["angles_sha256"]:
        raise InputError(f"{data['angles']} has changed since the dataset was made, so it cannot be repeated.")
    return rebuilt_protocol(data)


def _rebuilt(data: dict[str, Any], known: tuple[str, ...]) -> Any:
    options = {name: value for name, value in data.items() if not name.endswith("_sha256")}
    name = options.pop("type")
    if name not in known:
        raise InputError(
            f"The dataset was made with {name}; only {' and '.join(known)} can be rebuilt from a manifest."
        )
    return getattr(sim, name)(**options)
