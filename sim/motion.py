"""Prescribed poses over time, for the object and for each follicle."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sim.checks import positive
from sim.errors import InputError
from sim.whiskers.array import Floats

STILL = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
"""The pose that moves nothing."""


@dataclass(frozen=True, eq=False)
class Motion:
    """Key poses. Between keys, positions move in straight lines and rotations turn the short way, at constant speed.

    A pose is seven numbers in the head frame: a shift in mm, then a unit quaternion ``(x, y, z, w)``.

    Attributes
    ----------
    times
        ``(key,)`` in s, rising from 0. The last is the duration. The whiskers start at rest.
    object_poses
        ``(key, 7)``. A mesh vertex v lies at ``shift + rotation(scale * v)``.
    scale
        mm per unit of the mesh.
    follicle_poses
        ``(key, whisker, 7)``: each follicle's shift from its base point and its rotation about that point. None holds
        the follicles still.
    """

    times: Floats
    object_poses: Floats
    scale: float = 1.0
    follicle_poses: Floats | None = None

    def __post_init__(self) -> None:
        times = np.array(self.times, dtype=np.float64)
        if times.ndim != 1 or len(times) < 2 or times[0] != 0 or not (np.diff(times) > 0).all() or times[-1] == np.inf:
            raise InputError("A motion's times must be finite and rise from 0, with at least two of them.")
        positive("scale", self.scale)
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "object_poses", _poses("object_poses", self.object_poses, len(times), ndim=2))
        if self.follicle_poses is not None:
            object.__setattr__(
                self, "follicle_poses", _poses("follicle_poses", self.follicle_poses, len(times), ndim=3)
            )

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def object_at(self, times: Floats) -> Floats:
        """``(time, 7)`` poses of the object. Before the first key and after the last, it stays where it is."""
        poses = np.stack([np.interp(times, self.times, values) for values in self.object_poses.T], axis=1)
        if (self.object_poses[:, 3:] != self.object_poses[0, 3:]).any():
            from scipy.spatial.transform import Rotation, Slerp

            turning = Slerp(self.times, Rotation.from_quat(self.object_poses[:, 3:]))
            poses[:, 3:] = turning(np.clip(times, 0, self.duration)).as_quat()
        return poses

    @classmethod
    def linear(
        cls,
        velocity: ArrayLike,
        duration: float,
        start: ArrayLike = STILL[:3],
        rotation: ArrayLike = STILL[3:],
        scale: float = 1.0,
    ) -> Motion:
        """A passive sweep: the object moves at ``velocity`` (mm/s) without turning, and the follicles stay still."""
        velocity = checked_velocity("velocity", velocity)
        positive("duration", duration)
        poses = np.empty((2, 7))
        poses[:, :3], poses[:, 3:] = start, rotation
        poses[1, :3] += np.multiply(velocity, duration)
        return cls(np.array([0.0, duration]), poses, scale)


def checked_velocity(name: str, velocity: ArrayLike) -> Floats:
    values = np.asarray(velocity)
    if values.shape != (3,) or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} is {velocity!r}; it must be three finite numbers, in mm/s.")
    return values.astype(np.float64)


def _poses(name: str, values: ArrayLike, keys: int, ndim: int) -> Floats:
    poses = np.array(values, dtype=np.float64, order="C")
    if poses.ndim != ndim or len(poses) != keys or poses.shape[-1] != 7 or not np.isfinite(poses).all():
        raise InputError(
            f"{name} has shape {poses.shape}; it must hold 7 finite numbers a pose at each of {keys} times."
        )
    norm = np.linalg.norm(poses[..., 3:], axis=-1, keepdims=True)
    if np.abs(norm - 1).max() > 1e-3:
        raise InputError(f"The last four numbers of each pose in {name} must be a unit quaternion (x, y, z, w).")
    poses[..., 3:] /= norm
    return poses
