"""A motion's poses and velocities at every step."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation, Slerp

from sim.whiskers.array import Floats


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Where a body is at the start of each step and at the end of the last, and how it gets from each to the next.

    Attributes
    ----------
    positions, quaternions
        ``(step + 1, 3)`` in mm, and ``(step + 1, 4)``.
    shifts, turns
        ``(step, 3)`` in mm, and as rotation vectors in the head frame.
    """

    positions: Floats
    quaternions: Floats
    shifts: Floats
    turns: Floats

    @classmethod
    def through(
        cls, times: Floats, poses: Floats, grid: Floats, turning: bool, point: ArrayLike = (0, 0, 0)
    ) -> Trajectory:
        """The path at the times ``grid`` of a ``point`` in a body that has ``(key, 7)`` poses, ``turning`` or not."""
        steps = len(grid) - 1
        positions = np.stack([np.interp(grid, times, axis) for axis in poses[:, :3].T], axis=1)
        if not turning:
            quaternions, turns = np.broadcast_to(poses[0, 3:], (steps + 1, 4)), np.broadcast_to(0.0, (steps, 3))
            if np.any(point):
                positions += Rotation.from_quat(poses[0, 3:]).apply(point)
        else:
            rotations = Slerp(times, Rotation.from_quat(poses[:, 3:]))(grid)
            quaternions, turns = rotations.as_quat(), (rotations[1:] * rotations[:-1].inv()).as_rotvec()
            positions += rotations.apply(point)
        return cls(positions, quaternions, np.diff(positions, axis=0), turns)

    @cached_property
    def swerves(self) -> list[bool]:
        """For each step: is it the first, or does the body move otherwise than in the step before?"""
        changes = np.diff(np.hstack([self.shifts, self.turns]), axis=0)
        return [True, *(np.abs(changes).max(axis=1) > 1e-12).tolist()]

    def travel(self, reach: float) -> Floats:
        """``(step,)`` bounds, in mm, on how far any point within ``reach`` mm of the body's origin moves."""
        return np.linalg.norm(self.shifts, axis=1) + reach * np.linalg.norm(self.turns, axis=1)
