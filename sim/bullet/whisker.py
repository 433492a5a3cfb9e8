"""One whisker through stretch after stretch of motion. Whiskers do not touch each other, so each is simulated alone."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from sim.bullet.planning import StepPlan
from sim.bullet.springs import Springs
from sim.bullet.world import MARGIN, Contact, Multibody, World
from sim.errors import OverlapError, SimulationError
from sim.trace import SENSED_LINKS, Trace
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Chain

SEARCH = 4.0
"""How many mm around a resting whisker are searched for the object."""

AT_REST = 1e-5
"""An untouched whisker has come to rest once its energy would bend the base joint by less than this many radians."""

THROUGH = 0.1
"""A link has been run through if the object comes within this share of its radius of its axis. A released
tip can whip further in a step than the object's margin."""


class NearnessCheck:
    """Finds when the object comes within ``near`` mm of something, and looks only when it may have come that far."""

    def __init__(self, near: float) -> None:
        self.near = near
        self.due = 0.0
        """The next look is due when the `StepPlan`'s ``closing`` reaches this many mm."""

    def first_near(self, step: int, closing: Floats, gap: Callable[[int, float], float]) -> int:
        """The first step from this one on that begins with the object near, or the number of steps if none does.

        ``gap(step, within)`` is the distance in mm at the start of a step, or ``within`` if it is farther.
        """
        steps = len(closing) - 1
        while True:
            step = max(step, int(np.searchsorted(closing, self.due)) - 1)
            if step >= steps:
                return steps
            spare = gap(step, SEARCH + self.near) - self.near
            if spare <= 0:
                return step
            self.due = closing[step] + spare
            step += 1


class WhiskerRun:
    """A whisker, with its springs, in a world. Each `record` takes it further, and `close` takes it out again."""

    schedule: StepPlan
    """Of the latest stretch. Steps count from the start of that."""

    def __init__(self, world: World, name: str, chain: Chain, step: float, moving: bool) -> None:
        self.world, self.name, self.chain, self.moving = world, name, chain, moving
        self.springs = Springs(chain, step)
        true = np.stack([chain.inertia, chain.inertia, chain.axial_inertia], axis=1)
        inertia = np.maximum(true, self.springs.least_inertia[:, None])
        self.added_inertia = np.cumsum((inertia - true)[::-1, 0])[::-1, None]
        self.body = Multibody(world, chain, inertia, step, moving)
        self.whisker_check = NearnessCheck(chain.radius.max() + MARGIN)
        self.follicle_check = NearnessCheck(chain.radius[0])
        self.awake = moving
        self.time = 0.0
        self.last_turn = np.zeros(3)  # of the follicle, in the step before this stretch

    def close(self) -> None:
        self.body.remove()

    def record(self, schedule: StepPlan, trace: Trace, column: int) -> None:
        """Fill in this whisker's column of a trace, for the next stretch.

        Raises
        ------
        SimulationError
            If the whisker goes through the object or out of control. Finer steps may mend it.
        """
        self.schedule = schedule
        if not self.time:
            self._begin()
        self._check_follicle()
        wakes = 0 if self.awake else self._first_near(0)
        for sample in range(len(trace.signals)):
            start, end = sample * schedule.per_sample, (sample + 1) * schedule.per_sample
            contacts: list[Contact] = []
            nodes, loads, touched = self.resting, np.zeros((1, 2, 3)), False
            if self.awake or wakes < end:
                first = start if self.awake else max(start, wakes)
                self.world.place(self.world.body, schedule.object, first, schedule.step)
                link_loads, touched, contacts = self._take_steps(first, end)
                nodes, loads = self._read_joints(link_loads)
                self.awake = self.moving or touched or not self._is_at_rest()
                if not self.awake:
                    nodes = self._fall_asleep()
                    wakes = self._first_near(end)
            trace.signals[sample, column, : len(self.chain)] = loads
            trace.touching[sample, column] = touched
            if trace.nodes is not None and trace.contacts is not None:
                trace.nodes[sample, column, : len(nodes)] = nodes
                hardest = max(contacts, key=lambda contact: float(np.linalg.norm(contact.force)), default=None)
                trace.contacts[sample, column] = hardest.point if hardest else np.nan
        self.time += len(schedule.object.shifts) * schedule.step
        self.last_turn = schedule.follicle.turns[-1]
        self.whisker_check.due -= schedule.closing[-1]
        self.follicle_check.due -= schedule.closing[-1]

    def _begin(self) -> None:
        self._place(0)
        if self.body.gap(1.0) < THROUGH * self.chain.radius.min():
            raise OverlapError.starts_through(self.name)
        self.resting, self.centres, self.velocities = self.body.state()

    def _read_joints(self, loads: Floats) -> tuple[Floats, Floats]:
        """The nodes at the end of a sample, and the sensed joints' mean loads, from what `_take_steps` gave."""
        nodes, centres, velocities = self.body.state()
        # Newton's second law gives the joint forces. Bullet's own joint sensors count some terms twice.
        taken = velocities - self.velocities + self.chain.linear_drag * (centres - self.centres)
        loads[:, 0] -= self.chain.mass[:, None] * taken / (self.schedule.per_sample * self.schedule.step)
        loads[:, 0] = np.cumsum(loads[::-1, 0], axis=0)[::-1]
        self.centres, self.velocities = centres, velocities
        return nodes, loads[:SENSED_LINKS]

    def _fall_asleep(self) -> Floats:
        """Put the whisker at rest, and return its nodes."""
        self.body.relax()
        self.springs.relax()
        self.whisker_check.due = -np.inf
        nodes, self.centres, self.velocities = self.body.state()
        return nodes

    def _take_steps(self, first: int, end: int) -> tuple[Floats, bool, list[Contact]]:
        """Each link's mean contact force and joint moment over a sample, if anything pushed, and the last contacts."""
        schedule, body = self.schedule, self.body
        loads = np.zeros((len(self.chain), 2, 3))
        sensed = min(SENSED_LINKS, len(self.chain))
        bends, torques = np.empty((end - first, sensed, 4)), np.empty((end - first, sensed, 3))
        pushes: list[Contact] = []
        velocity_changes = schedule.object.velocity_changes
        for step in range(first, end):
            joints = body.joints()
            torque = self.springs.torques(joints[:, :4], joints[:, 4:])
            bends[step - first], torques[step - first] = joints[:sensed, :4], torque[:sensed]
            if velocity_changes[step]:
                self.world.place(self.world.body, schedule.object, step, schedule.step)
            if self.moving:
                body.drive(schedule.follicle, step)
                torque += self._added_inertia_torques(step)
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

    def _added_inertia_torques(self, step: int) -> Floats:
        """Torques that turn the added inertia along with the follicle, so that whisking in air does not feel it."""
        path = self.schedule.follicle
        gain = path.turns[step] - (path.turns[step - 1] if step else self.last_turn)
        to_head = np.reshape(self.world.call("getMatrixFromQuaternion", path.quaternions[step].tolist()), (3, 3))
        return self.added_inertia * (gain @ to_head @ self.body.frames) / self.schedule.step**2

    def _is_at_rest(self) -> bool:
        bends = 2 * self.body.joints()[:, :3]
        energy = self.chain.stiffness @ (bends**2).sum(axis=1) + self.chain.mass @ (self.velocities**2).sum(axis=1)
        return bool(energy < self.chain.stiffness[0] * AT_REST**2)

    def _place(self, step: int) -> None:
        self.world.place(self.world.body, self.schedule.object, step)
        self.world.place(self.body.body, self.schedule.follicle, step)

    def _first_near(self, step: int) -> int:
        """The first step from this one on in which the object may touch the resting whisker."""
        return self.whisker_check.first_near(step, self.schedule.closing, self._whisker_gap)

    def _whisker_gap(self, step: int, within: float) -> float:
        self._place(step)
        return self.body.gap(within)

    def _follicle_gap(self, step: int, within: float) -> float:
        self.world.place(self.world.body, self.schedule.object, step)
        return self.body.follicle_gap(self.schedule.follicle.positions[step], within)

    def _check_follicle(self) -> None:
        check, closing = self.follicle_check, self.schedule.closing
        step = check.first_near(0, closing, self._follicle_gap)
        at_end = step == len(closing) - 1  # no step begins with a hit, but the last may end with one
        if at_end and (check.due > closing[-1] or self._follicle_gap(step, SEARCH) > check.near):
            return
        raise OverlapError.hits_follicle(self.name, self.time + step * self.schedule.step)

    def _failure(self, step: int) -> SimulationError:
        time = self.time + step * self.schedule.step
        message = (
            f"PyBullet lost hold of whisker {self.name} at {time:.3f} s, where the object may have trapped it. "
            "Move the object a little, or raise refine."
        )
        return SimulationError(message, whisker=self.name, time=time, cause="unsolved")
