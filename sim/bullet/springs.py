"""The joints' springs and dampers, which Bullet's multibodies lack and so receive as torques at each step.

Explicit torques are stable only if no link can swing faster than the step, and a whisker's links weigh nanograms. Two
remedies keep them so. Neither changes a static deflection, and both vanish as the step shrinks.

- A link's rotational inertia is raised to about k dt². This lowers the whisker's frequencies.
- A damper feels its joint's speed through a short lag. That leaves the damping of slow modes as it was, and lets the
  raised inertia fall with dt^1.5 where an undelayed damper would need k β dt.
"""

from __future__ import annotations

import numpy as np

from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Chain

LAG = 1.5
"""A damper's lag over the geometric mean of the step and the joint's own relaxation time, damping / stiffness."""

HEADROOM = 1.25
"""Inertia over the least that is stable, since tension stiffens a whisker."""


class Springs:
    """The joint torques of one whisker, step after step. Vectors are in each link's own frame.

    Attributes
    ----------
    least_inertia
        ``(link,)`` the rotational inertia, in kg·mm², that each link needs for these torques to be stable.
    """

    def __init__(self, chain: Chain, step: float) -> None:
        uptake = step / (step + LAG * np.sqrt(step * chain.damping / chain.stiffness))
        # Semi-implicit Euler needs k dt² + 2 c dt < 4 I for a zigzag, in which each link feels both its joints twice.
        load = chain.stiffness * step**2 + 2 * chain.damping * uptake / (2 - uptake) * step
        self.least_inertia = HEADROOM * (load + np.append(load[1:], 0)) / 2
        self._uptake = uptake[:, None]
        self._stiffness, self._damping = chain.stiffness[:, None], chain.damping[:, None]
        self._felt_spin = np.zeros((len(chain), 3))

    def torques(self, quaternions: Floats, spins: Floats) -> Floats:
        """``(joint, 3)`` in mN·mm on the link beyond each joint, given its rotation from rest and its spin in rad/s."""
        self._felt_spin += self._uptake * (spins - self._felt_spin)
        axes = quaternions[:, :3]
        sine = np.sqrt((axes * axes).sum(axis=1, keepdims=True)) + 1e-300
        return (
            axes * (-2 * self._stiffness * np.arctan2(sine, quaternions[:, 3:]) / sine)
            - self._damping * self._felt_spin
        )

    def relax(self) -> None:
        """Forget all motion."""
        self._felt_spin[:] = 0
