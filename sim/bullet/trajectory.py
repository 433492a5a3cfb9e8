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
        """The path at the times ``grid`` of a ``point`` in a body that goes straight between ``(key, 7)`` poses."""
        positions = np.stack([np.interp(grid, times, axis) for axis in poses[:, :3].T], axis=1)
        rotations = Rotation.from_quat(poses[:, 3:] if turning else poses[0, 3:])
        if turning:
            rotations = Slerp(times, rotations)(grid)
        return cls.at_steps(positions + rotations.apply(point), rotations.as_quat() if turning else poses[0, 3:])

    @classmethod
    def at_steps(cls, positions: Floats, quaternions: Floats) -> Trajectory:
        """The path through a pose for each step. A body that does not turn has one quaternion, ``(4,)``."""
        shifts = np.diff(positions, axis=0)
        if quaternions.ndim == 1:
            quaternions, turns = np.broadcast_to(quaternions, (len(positions), 4)), np.broadcast_to(0.0, shifts.shape)
        else:
            rotations = Rotation.from_quat(quaternions)
            turns = (rotations[1:] * rotations[:-1].inv()).as_rotvec()
        return cls(positions, quaternions, shifts, turns)

    @cached_property
    def velocity_changes(self) -> list[bool]:
        """For each step: is it the first, or does the body move otherwise than in the step before?"""
        changes = np.diff(np.hstack([self.shifts, self.turns]), axis=0)
        return [True, *(np.abs(changes).max(axis=1) > 1e-12).tolist()]

    def travel(self, reach: float) -> Floats:
        """``(step,)`` bounds, in mm, on how far any point within ``reach`` mm of the body's origin moves."""
        return np.linalg.norm(self.shifts, axis=1) + reach * np.linalg.norm(self.turns, axis=1)
