"""Whisking that touch changes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sim.bout import Bout
from sim.engine import Engine
from sim.motion import Motion
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Mechanics
from sim.whisking.kinematics import Whisking
from sim.whisking.reflexes import Reflex, Sensation
from sim.whisking.tracking import MAX_PROTRACTION_DEG

if TYPE_CHECKING:
    from sim.whisking.loop import Loop, LoopPlan


def with_reflexes(whisking: Whisking, reflexes: tuple[Reflex, ...]) -> Whisking:
    """The same whisking, changed by these reflexes if there are any."""
    if not reflexes:
        return whisking
    return ReflexiveWhisking(**whisking.options, reflexes=reflexes)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReflexiveWhisking(Whisking):
    """Whisking whose `run` is a closed loop. Each reflex changes the command that those before it have left."""

    reflexes: tuple[Reflex, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        for reflex in self.reflexes:
            reflex.check(self)

    @cached_property
    def _plan(self) -> LoopPlan:
        from sim.whisking.loop import LoopPlan  # Numba is slow to import

        return LoopPlan(self)

    def run(
        self,
        engine: Engine[Any],
        body: Any,
        mechanics: Mechanics,
        path: Motion | None = None,
        frame: str = "follicle",
        approach: Floats | None = None,
        shapes: bool = False,
    ) -> Bout:
        """As `Whisking.run`, with the angles that came about. Reflexes feel nothing of the approach."""
        from sim.whisking.loop import Loop

        with self._running(mechanics, frame, approach):
            loop = Loop(self._plan, engine, body, mechanics, path, approach, shapes)
            try:
                self._steer(loop)
            finally:
                loop.close()
        return loop.bout(frame)

    def _steer(self, loop: Loop) -> None:
        """Take a loop from its start to its end."""
        arcs = [reflex.arc(self) for reflex in self.reflexes]
        step, count = math.gcd(*(arc.samples for arc in arcs)), len(self.array)
        drive_deg, rhythm_deg = np.degrees(self._plan.drive), np.degrees(self._plan.rhythm[..., 0])
        least, most = -MAX_PROTRACTION_DEG - rhythm_deg.min(axis=0), MAX_PROTRACTION_DEG - rhythm_deg.max(axis=0)
        pending: list[list[Sensation]] = [[] for _ in arcs]
        while True:
            samples = min(step - loop.samples % step, self.samples - loop.samples)
            keys = loop.samples * self.keys_per_sample + np.arange(samples * self.keys_per_sample)
            change = np.zeros((len(keys), count))
            for arc in arcs:
                change += arc.change(keys, drive_deg[keys] + change)
            if loop.follows_plan and change.any():  # every sample before the first command is the open loop's
                samples = int(change.any(axis=1).argmax()) // self.keys_per_sample or samples
                keys, change = keys[: samples * self.keys_per_sample], change[: samples * self.keys_per_sample]
            commands = np.zeros((len(keys), len(self._plan.lags)))
            commands[:, :count] = np.radians(change.clip(least, most))
            touching = loop.advance(commands, samples).touching.copy()
            if loop.samples == self.samples:
                return
            protraction_deg = np.degrees(loop.protraction(keys[:: self.keys_per_sample]))
            felt = Sensation(loop.samples / self.rate, loop.felt(), touching, protraction_deg, self.array)
            for arc, steps in zip(arcs, pending, strict=True):
                steps.append(felt)
                if loop.samples % arc.samples == 0:
                    arc.feel(_joined(steps))
                    steps.clear()


def _joined(steps: list[Sensation]) -> Sensation:
    if len(steps) == 1:
        return steps[0]
    names = "signals", "touching", "protraction_deg"
    joined: dict[str, Any] = {name: np.concatenate([getattr(step, name) for step in steps]) for name in names}
    return steps[-1]._replace(**joined)
