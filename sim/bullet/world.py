"""A PyBullet world that holds the object and one whisker at a time. All conversions to Bullet's units are here."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from sim.bullet.pieces import Pieces
from sim.bullet.trajectory import Trajectory
from sim.errors import SimulationError
from sim.optional import optional_library
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Chain


@contextmanager
def _no_banner() -> Iterator[None]:
    """PyBullet's C code writes its build time to standard error when it is imported."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


pybullet: Any = None
"""The library, once `load_pybullet` has been called. A dataset that it made can be opened without it."""


def load_pybullet() -> None:
    global pybullet
    if pybullet is None:
        with _no_banner():
            pybullet = optional_library("pybullet", "this engine (simulator=pybullet)")


MAX_LINKS = 30
"""PyBullet passes at most 128 coordinates of a body: 7 for its base and 4 for each spherical joint."""

SECOND = 1e6
"""Bullet's clock runs in µs. Speeds are then far below 1, so the quadratic part of its drag vanishes."""
KILOGRAM = 1e9
FORCE = KILOGRAM / SECOND**2
"""One mN. Lengths are in mm, so this is also one mN·mm."""

HEAVY = 1e13
"""The mass and inertia of object and follicle. Unlike static bodies they have a velocity, which friction needs."""

MARGIN = 0.5
"""Bullet finds a contact only once shapes touch, which for a light link and a thin sheet is too late. So the object has
a margin of this many mm, and the solver lets links sink into it by just as much."""

_UNTURNED = (0.0, 0.0, 0.0, 1.0)


class Contact(NamedTuple):
    """Where the object pushes on a link, the force on the link in mN, and how many mm the link had sunk in."""

    link: int
    point: tuple[float, float, float]
    force: tuple[float, float, float]
    depth: float


class World:
    """The object, which keeps to its path whatever it meets. Call `close` when done."""

    def __init__(self, pieces: Pieces, scale: float, friction: float) -> None:
        load_pybullet()
        self.client = pybullet.connect(pybullet.DIRECT)
        try:
            size = [pieces.size * scale] * 3
            shape = self.call("createCollisionShape", pybullet.GEOM_MESH, fileName=str(pieces.path), meshScale=size)
        except pybullet.error:
            self.close()
            raise SimulationError(f"PyBullet could not load {pieces.path}. Prepare the mesh again.") from None
        self.body = self.call("createMultiBody", HEAVY, shape, useMaximalCoordinates=False)
        self.call("changeDynamics", self.body, -1, localInertiaDiagonal=[HEAVY] * 3)
        # Bullet multiplies the friction of the two bodies; links have 1.
        self.call("changeDynamics", self.body, -1, linearDamping=0, angularDamping=0, lateralFriction=friction)
        self.call("changeDynamics", self.body, -1, collisionMargin=MARGIN)
        self.call("unsupportedChangeScaling", self.body, (1, 1, 1))  # the only call that renews the pieces' boxes
        self.call(
            "setPhysicsEngineParameter",
            contactSlop=MARGIN,
            contactERP=0.2,
            numSolverIterations=100,
            solverResidualThreshold=(0.01 / SECOND) ** 2,
        )

    def call(self, function: str, *arguments: Any, **options: Any) -> Any:
        return getattr(pybullet, function)(*arguments, **options, physicsClientId=self.client)

    def close(self) -> None:
        self.call("disconnect")

    def has_strayed(self, path: Trajectory, step: int) -> bool:
        """Was the object held back? Only a rigid link that it crushes end-on can do that."""
        position = self.call("getBasePositionAndOrientation", self.body)[0]
        return not np.abs(path.positions[step] - position).max() < 1e-3

    def place(self, body: int, path: Trajectory, step: int, duration: float | None = None) -> None:
        """Put a body where it starts a step: at rest, or set to end the step on its path after ``duration`` s."""
        self.call(
            "resetBasePositionAndOrientation", body, path.positions[step].tolist(), path.quaternions[step].tolist()
        )
        if duration is not None:
            velocities = (moves[step] / (duration * SECOND) for moves in (path.shifts, path.turns))
            self.call("resetBaseVelocity", body, *(velocity.tolist() for velocity in velocities))


class Multibody:
    """A whisker in a world: capsules on spherical joints, and a follicle that keeps to its path."""

    def __init__(self, world: World, chain: Chain, inertia: Floats, step: float, moving: bool) -> None:
        self.world, self.chain, self.step, self.links = world, chain, step, list(range(len(chain)))
        self.frames = _link_frames(chain.nodes)
        parents = np.concatenate([np.eye(3)[None], self.frames[:-1]])
        self.turns = Rotation.from_matrix(parents.transpose(0, 2, 1) @ self.frames)
        self.lengths = np.linalg.norm(np.diff(chain.nodes, axis=0), axis=1)
        call = world.call
        call("setPhysicsEngineParameter", fixedTimeStep=step * SECOND)
        # Bullet finds one contact for each pair of shapes, so a capsule alone could pivot into a face that it lies on.
        capsules = [
            call(
                "createCollisionShapeArray",
                [pybullet.GEOM_CAPSULE, pybullet.GEOM_SPHERE],
                radii=[radius, radius],
                lengths=[length, 0],
                collisionFramePositions=[(0, 0, length / 2), (0, 0, length)],
            )
            for radius, length in zip(chain.radius, self.lengths, strict=True)
        ]
        n = len(chain)
        self.follicle = call("createCollisionShape", pybullet.GEOM_SPHERE, radius=chain.radius[0])
        self.body = call(
            "createMultiBody",
            baseMass=HEAVY if moving else 0.0,
            baseCollisionShapeIndex=self.follicle,
            linkMasses=(chain.mass * KILOGRAM).tolist(),
            linkCollisionShapeIndices=capsules,
            linkVisualShapeIndices=[-1] * n,
            linkPositions=[(0, 0, length) for length in (0, *self.lengths[:-1])],
            linkOrientations=self.turns.as_quat().tolist(),
            linkInertialFramePositions=[(0, 0, z) for z in chain.centre * self.lengths],
            linkInertialFrameOrientations=[_UNTURNED] * n,
            linkParentIndices=self.links,
            linkJointTypes=[pybullet.JOINT_SPHERICAL] * n,
            linkJointAxis=[(0, 0, 1)] * n,
        )
        # The inertia is ignored in a call that also sets damping.
        drag = {"linearDamping": chain.linear_drag / SECOND, "angularDamping": chain.angular_drag / SECOND}
        call("changeDynamics", self.body, -1, **drag)
        if moving:
            call("changeDynamics", self.body, -1, localInertiaDiagonal=[HEAVY] * 3)
        for link in self.links:
            call(
                "changeDynamics",
                self.body,
                link,
                localInertiaDiagonal=(inertia[link] * KILOGRAM).tolist(),
                lateralFriction=1,
            )
            # Every joint is born with a motor that holds it still.
            call("setJointMotorControlMultiDof", self.body, link, pybullet.POSITION_CONTROL, _UNTURNED, force=(0, 0, 0))

    def remove(self) -> None:
        self.world.call("removeBody", self.body)

    def relax(self) -> None:
        """Return to the resting shape."""
        n = len(self.links)
        self.world.call("resetJointStatesMultiDof", self.body, self.links, [_UNTURNED] * n, [(0, 0, 0)] * n)

    def joints(self) -> Floats:
        """``(joint, 7)``: each link's rotation from rest as a quaternion, then its spin on its parent in rad/s."""
        states = pybullet.getJointStatesMultiDof(self.body, self.links, self.world.client)
        values = np.array([state[0] + state[1] for state in states])
        values[:, 4:] *= SECOND
        return values

    def drive(self, path: Trajectory, step: int) -> None:
        """Push the follicle along its path. Setting its velocity would carry the whisker along free of inertia."""
        ticks = self.step * SECOND
        position = self.world.call("getBasePositionAndOrientation", self.body)[0]
        velocity, spin = np.array(self.world.call("getBaseVelocity", self.body))
        wanted_velocity = (path.positions[step + 1] - position) / ticks
        push = (wanted_velocity - velocity) / ticks + velocity * self.chain.linear_drag / SECOND
        twist = (path.turns[step] / ticks - spin) / ticks + spin * self.chain.angular_drag / SECOND
        self.world.call("applyExternalForce", self.body, -1, (HEAVY * push).tolist(), position, pybullet.WORLD_FRAME)
        self.world.call("applyExternalTorque", self.body, -1, (HEAVY * twist).tolist(), pybullet.WORLD_FRAME)

    def advance(self, torques: Floats) -> list[Contact]:
        """Take a step under ``(joint, 3)`` torques in mN·mm, and return the contacts that pushed or had sunk in."""
        client = self.world.client
        pybullet.setJointMotorControlMultiDofArray(
            self.body, self.links, pybullet.TORQUE_CONTROL, forces=(torques * FORCE).tolist(), physicsClientId=client
        )
        pybullet.stepSimulation(client)
        contacts = []
        # Asked for one body's contacts, PyBullet swaps the pair and turns the normal, but not the friction.
        for found in pybullet.getContactPoints(physicsClientId=client):
            normal, distance, push, drag_1, along_1, drag_2, along_2 = found[7:]
            if push > 0 or distance < -MARGIN:
                link, point, unit = (
                    (found[3], found[5], FORCE) if found[1] == self.body else (found[4], found[6], -FORCE)
                )
                directions = zip(normal, along_1, along_2, strict=True)
                x, y, z = ((push * n + drag_1 * u + drag_2 * v) / unit for n, u, v in directions)
                contacts.append(Contact(link, point, (x, y, z), -distance - MARGIN))
        return contacts

    def state(self) -> tuple[Floats, Floats, Floats]:
        """The joints and tip ``(link + 1, 3)``, and the links' centres of mass and their velocities ``(link, 3)``."""
        states = self.world.call(
            "getLinkStates", self.body, self.links, computeLinkVelocity=1, computeForwardKinematics=1
        )
        centres, velocities = (np.array([state[field] for state in states]) for field in (0, 6))
        links = Rotation.from_quat([state[1] for state in states]).as_matrix()[:, :, 2] * self.lengths[:, None]
        joints = centres - self.chain.centre[:, None] * links
        return np.vstack([joints, joints[-1] + links[-1]]), centres, velocities * SECOND

    def gap(self, within: float) -> float:
        """The distance in mm from the object to the links' axes, or ``within`` if it is farther."""
        found = self.world.call("getClosestPoints", self.body, self.world.body, max(within - MARGIN, 0))
        radii = np.append(self.chain.radius, self.chain.radius[0]) + MARGIN
        return min([within, *(point[8] + radii[point[3]] for point in found)])

    def follicle_gap(self, position: Floats, within: float) -> float:
        """The same for the base point, if it were at this position. The whisker is not disturbed."""
        probe = {"collisionShapeA": self.follicle, "collisionShapePositionA": position.tolist()}
        found = self.world.call("getClosestPoints", -1, self.world.body, max(within - MARGIN, 0), **probe)
        return min([within, *(point[8] + self.chain.radius[0] + MARGIN for point in found)])


def _link_frames(nodes: Floats) -> Floats:
    """``(link, 3, 3)``: a frame for each link at rest, whose last column lies along it."""
    z = np.diff(nodes, axis=0)
    x = np.cross(z, np.eye(3)[np.abs(z).argmin(axis=1)])
    frames = np.stack([x, np.cross(z, x), z], axis=2)
    return frames / np.linalg.norm(frames, axis=1, keepdims=True)
