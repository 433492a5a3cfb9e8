"""One whisker through one motion. Whiskers do not touch each other, so each is simulated alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from sim.bullet.springs import Springs
from sim.bullet.trajectory import Trajectory
from sim.bullet.world import LOOKOUT, Contact, Multibody, World
from sim.engine import SENSED_LINKS, Trace
from sim.errors import OverlapError, SimulationError
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Chain

SEARCH = 4.0
"""How many mm around a resting whisker are searched for the object."""

AT_REST = 1e-5
"""An untouched whisker has come to rest once its energy would bend the base joint by less than this many radians."""

THROUGH = 0.1
"""A link has been run through if the object comes within this share of its radius of its axis. A released
tip can whip further in a step than Bullet looks out."""


@dataclass(frozen=True, eq=False)
class StepPlan:
    """The steps of a run, ``per_sample`` to a sample and each of ``step`` s, and the paths through them.

    Attributes
    ----------
    closing
        ``(step + 1,)`` a bound on how far the object and the resting whisker have moved past each other, in mm.
    """

    step: float
    per_sample: int
    object: Trajectory
    follicle: Trajectory
    closing: Floats


class WhiskerRun:
    """A whisker, with its springs, in a world. `record` runs it; `close` takes it out of the world again."""

    def __init__(self, world: World, name: str, chain: Chain, schedule: StepPlan) -> None:
        self.world, self.name, self.chain, self.schedule = world, name, chain, schedule
        self.springs = Springs(chain, schedule.step)
        true = np.stack([chain.inertia, chain.inertia, chain.axial_inertia], axis=1)
        inertia = np.maximum(true, self.springs.least_inertia[:, None])
        self.added_inertia = np.cumsum((inertia - true)[::-1, 0])[::-1, None]
        self.moving = bool(schedule.follicle.shifts.any() or schedule.follicle.turns.any())
        self.body = Multibody(world, chain, inertia, schedule.step, self.moving)
        moves = np.hstack([schedule.object.shifts, schedule.object.turns])
        self.swerves = np.append(True, np.abs(np.diff(moves, axis=0)).max(axis=1) > 1e-12).tolist()

    def close(self) -> None:
        self.body.remove()

    def record(self, trace: Trace, column: int) -> None:
        """Fill in this whisker's column of a trace.

        Raises
        ------
        SimulationError
            If the whisker goes through the object or out of control. Finer steps may mend it.
        """
        self._check_overlaps()
        schedule, body = self.schedule, self.body
        self._place(0)
        resting, centres, velocities = body.state()
        awake = self.moving
        wakes = 0 if awake else self._first_near(0)
        for sample in range(len(trace.signals)):
            start, end = sample * schedule.per_sample, (sample + 1) * schedule.per_sample
            contacts: list[Contact] = []
            nodes, loads, touched = resting, np.zeros((1, 2, 3)), False
            if awake or wakes < end:
                first = start if awake else max(start, wakes)
                self.world.place(self.world.body, schedule.object, first, schedule.step)
                loads, touched, contacts = self._take_steps(first, end)
                nodes, new_centres, new_velocities = body.state()
                # Newton's second law gives the joint forces. Bullet's own joint sensors count some terms twice.
                taken = new_velocities - velocities + self.chain.linear_drag * (new_centres - centres)
                loads[:, 0] -= self.chain.mass[:, None] * taken / (schedule.per_sample * schedule.step)
                loads[:, 0] = np.cumsum(loads[::-1, 0], axis=0)[::-1]
                loads = loads[:SENSED_LINKS]
                centres, velocities = new_centres, new_velocities
                awake = self.moving or touched or not self._is_at_rest(velocities)
                if not awake:
                    body.relax()
                    self.springs.relax()
                    nodes, centres, velocities = body.state()
                    wakes = self._first_near(end)
            trace.signals[sample, column, : len(self.chain)] = loads
            trace.touching[sample, column] = touched
            if trace.nodes is not None and trace.contacts is not None:
                trace.nodes[sample, column, : len(nodes)] = nodes
                hardest = max(contacts, key=lambda contact: float(np.linalg.norm(contact.force)), default=None)
                trace.contacts[sample, column] = hardest.point if hardest else np.nan

    def _take_steps(self, first: int, end: int) -> tuple[Floats, bool, list[Contact]]:
        """Each link's mean contact force and joint moment over a sample, if anything pushed, and the last contacts."""
        schedule, body = self.schedule, self.body
        loads = np.zeros((len(self.chain), 2, 3))
        sensed = min(SENSED_LINKS, len(self.chain))
        bends, torques = np.empty((end - first, sensed, 4)), np.empty((end - first, sensed, 3))
        pushes: list[Contact] = []
        for step in range(first, end):
            joints = body.joints()
            torque = self.springs.torques(joints[:, :4], joints[:, 4:])
            bends[step - first], torques[step - first] = joints[:sensed, :4], torque[:sensed]
            if self.swerves[step]:
                self.world.place(self.world.body, schedule.object, step, schedule.step)
            if self.moving:
                body.drive(schedule.follicle, step)
                torque += self._carrying_torques(step)
            found = body.advance(torque)
            contacts = [contact for contact in found if any(contact.force)]
            pushes += contacts
            if any(contact.depth > (1 - THROUGH) * self.chain.radius[contact.link] for contact in found):
                raise self._failure(step)
        unfolded = (joints[:, 3] > 0).all()  # no joint has turned by half a circle, or is not a number
        if not unfolded or self.world.has_strayed(schedule.object, end):
            raise self._failure(end)
        if pushes:
            np.add.at(loads[:, 0], [push.link for push in pushes], [push.force for push in pushes])
        frame = Rotation.from_quat(np.array(schedule.follicle.quaternions[first:end]))
        for link in range(sensed):
            frame = frame * body.turns[link] * Rotation.from_quat(bends[:, link])
            loads[link, 1] = -frame.apply(torques[:, link]).sum(axis=0)
        return loads / schedule.per_sample, bool(pushes), contacts

    def _carrying_torques(self, step: int) -> Floats:
        """Torques that turn the added inertia along with the follicle, so that whisking in air does not feel it."""
        path = self.schedule.follicle
        gain = path.turns[step] - (path.turns[step - 1] if step else 0)
        to_head = np.reshape(self.world.call("getMatrixFromQuaternion", path.quaternions[step].tolist()), (3, 3))
        return self.added_inertia * (gain @ to_head @ self.body.frames) / self.schedule.step**2

    def _is_at_rest(self, velocities: Floats) -> bool:
        bends = 2 * self.body.joints()[:, :3]
        energy = self.chain.stiffness @ (bends**2).sum(axis=1) + self.chain.mass @ (velocities**2).sum(axis=1)
        return bool(energy < self.chain.stiffness[0] * AT_REST**2)

    def _place(self, step: int) -> None:
        self.world.place(self.world.body, self.schedule.object, step)
        self.world.place(self.body.body, self.schedule.follicle, step)

    def _first_near(self, step: int, follicle: bool = False) -> int:
        """The first step from this one on in which the object may touch the resting whisker, or does its follicle."""
        closing = self.schedule.closing
        near = self.chain.radius[0] if follicle else self.chain.radius.max() + LOOKOUT
        while step < len(closing):
            self._place(step)
            if (spare := self.body.gap(SEARCH + near, follicle) - near) <= 0:
                break
            step = max(step + 1, int(np.searchsorted(closing, closing[step] + spare)) - 1)
        return step

    def _check_overlaps(self) -> None:
        self._place(0)
        if self.body.gap(1.0) < THROUGH * self.chain.radius.min():
            raise OverlapError(f"The object starts through whisker {self.name}. Start it clear of the array.")
        if (step := self._first_near(0, follicle=True)) < len(self.schedule.closing):
            time = step * self.schedule.step
            raise OverlapError(
                f"The object hits the face, at the follicle of {self.name}, after {time:.3f} s. Move it out."
            )

    def _failure(self, step: int) -> SimulationError:
        return SimulationError(
            f"PyBullet lost hold of whisker {self.name} at {step * self.schedule.step:.3f} s, where the object may "
            "have trapped it. Move the object a little, or raise refine."
        )
