"""The records that the kernels work on.

A whisker is simulated in the object's frame, in mm, so that its contact planes stay put and one tree serves every pose.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from sim.rod.compiler import inline
from sim.rod.lanes import WIDTH
from sim.rod.vectors import Pose, get, get_quat, put, put_quat
from sim.trace import SENSED_LINKS
from sim.whiskers.mechanics import Chain

OPEN, SLIDING, STUCK = range(3)

CONTACT = np.dtype(
    [
        # The point at the fraction `along` of the link must keep normal · point >= level.
        ("along", "f8"),
        ("normal", "f8", 3),
        ("level", "f8"),
        ("gap", "f8"),  # when the plane was found
        ("surface", "f8", 3),  # the mesh's nearest point
        ("edge", "f8", 3),  # along the edge that this lies on, or zero within a face
        ("state", "i8"),
        # From the latest solve: the normal force, the sliding velocity, and the whole force on the link.
        ("pressure", "f8"),
        ("slip", "f8", 3),
        ("force", "f8", 3),
        # On relief: the plane of the mesh below, and the directions in which the relief curves up, each times the root
        # of its curvature.
        ("hollows", "i8"),
        ("hollow", "f8", (2, 3)),
        ("mesh_normal", "f8", 3),
        ("mesh_level", "f8"),
    ]
)

SLOTS = 6
"""Contacts per link."""

CONSTANTS = np.dtype(
    [
        ("home", "f8", 3),  # the distal end at rest, in the head frame
        ("rest", "f8", 3),  # from the proximal end to the distal
        ("arc", "f8"),  # from the base to the link's middle
        ("end_arc", "f8"),  # from the base to the link's distal end
        ("length", "f8"),
        ("radius", "f8"),  # on relief, the true one at the distal end
        ("cushion", "f8"),  # it touches nothing while its axis is further than this from the mesh
        ("mass", "f8"),
        ("centre", "f8"),
        ("swing_mass", "f8"),  # inertia across the link / length²
        ("spin_mass", "f8"),  # inertia about its axis / length²
        ("stiffness", "f8"),
        ("damping", "f8"),
        ("linear_drag", "f8"),
        ("angular_drag", "f8"),
        ("contact_stiffness", "f8"),  # in mN/mm
        ("quiet_bend", "f8"),
        ("weight", "f8"),  # of its joint's squared bend, in the mean square of the bending moments
        ("table", "f8"),  # on relief, which of the tables of heights suits its radius
        ("feature", "f8"),  # and the length of the bumps in that table
    ]
)

LINK = np.dtype(
    [
        ("fixed", CONSTANTS),
        ("load", "f8", 3),  # a prescribed force at the centre of mass
        # The pose, now and when the step began.
        ("quat", "f8", 4),  # takes the link from rest to where it is
        ("node", "f8", 3),  # the distal end
        ("bend", "f8", 3),  # the proximal joint's rotation vector, in its parent's rest frame
        ("start_quat", "f8", 4),
        ("start_node", "f8", 3),
        ("start_bend", "f8", 3),
        # Rates when the step began, and their means over the step before.
        ("velocity", "f8", 3),  # of the distal end
        ("mean_velocity", "f8", 3),
        ("mean_acceleration", "f8", 3),
        ("bend_rate", "f8", 3),
        ("mean_bend_rate", "f8", 3),
        ("spin", "f8"),  # about the axis, times the length
        ("mean_spin", "f8"),
        ("spin_acceleration", "f8"),
        ("expected_bend", "f8", 3),  # at the end of the step, by extrapolation
        # Over one step, inertia and damping are springs towards where the link would coast to.
        ("coast_node", "f8", 3),
        ("coast_bend", "f8", 3),
        ("coast_spin", "f8"),
        ("coast_centre", "f8", 3),
        ("coast_span", "f8", 3),
        ("twist", "f8"),  # about the axis, past where it would coast to; like `spin`, times the length
        ("centre_spring", "f8"),
        ("span_spring", "f8"),
        ("twist_spring", "f8"),
        ("joint_spring", "f8"),
        # The linear solve: how the joint turns for each motion of its parent, and then the link's own motion.
        ("response", "f8", (3, 8)),
        ("turn", "f8", 3),
        ("shift", "f8", 3),  # of the distal end
        # Collision.
        ("safe_node", "f8", 3),  # the last position known to be on the right side of every triangle
        ("clearance", "f8"),  # the safe centre line is at least this far from the mesh
        ("travel", "f8"),  # no point of the link is further than this from its safe position
        ("stale", "f8"),  # its travel since its contacts were found
        ("safe_until", "f8"),  # while the whisker sleeps
        ("room", "f8"),  # while the modes carry the whisker, its resting shape is at least this far from the mesh
        # On relief.
        ("leeway", "f8"),  # how far it should travel in this step, at most
        ("is_near", "?"),  # the mesh, when it was last searched for
        ("is_flat", "?"),  # the mesh there is the plane mesh_normal · point = mesh_level
        ("mesh_normal", "f8", 3),
        ("mesh_level", "f8"),
        ("count", "i8"),
        ("start_count", "i8"),
        ("old_count", "i8"),
        ("contacts", CONTACT, SLOTS),
        ("start_contacts", CONTACT, SLOTS),
        ("old_contacts", CONTACT, SLOTS),  # while they are being renewed
    ],
    align=True,
)

AWAKE, VIBRATING, DROWSY, ASLEEP, UNCHECKED = range(5)
"""A whisker is awake while its links are stepped, and vibrating while its modes are. Otherwise it is at rest, and these
say what is known of its distance from the object: each link's ``clearance`` if it is drowsy, each link's ``safe_until``
if it is asleep, and nothing if it is unchecked."""

AMPLITUDE, RATE, FORCE, PROPAGATOR = range(4)
"""The rows of a whisker's ``modes``. The propagator has four."""

# All that a whisker carries from one stretch of motion to the next, besides its links.
PROGRESS = np.dtype(
    [
        ("first_link", "i8"),  # where its `LINK` records begin
        # The choice of steps.
        ("speed", "f8"),  # no point of its resting shape passes the object faster than this, in mm/s
        ("spin", "f8"),  # its follicle's top speed, in rad/s
        ("steps", "i8"),  # in a sample, at refine=1
        ("finer", "i8"),  # 1, or the factor of its latest retry
        ("last_step", "f8"),  # in s
        ("next_step", "f8"),
        ("guess", "i8"),  # from which the next step is solved
        ("peak", "f8"),  # the recent size of its bending moments, by which the error of a step is judged
        ("least_moment", "f8"),  # the least that this size counts as
        ("tolerance_share", "f8"),  # of the engine's tolerance
        ("period", "f8"),  # about that of its first mode, over 2π
        ("mode", "i8"),
        ("driven", "?"),  # its follicle moves, so it never sleeps
        ("disturbed", "?"),  # it has been driven or touched since it woke
        ("follicle_safe_until", "f8"),  # the object cannot reach its follicle before this time
        # At the end of the latest step.
        ("loads", "f8", (SENSED_LINKS, 2, 3)),  # or their means over it, if it was short
        ("object_pose", "f8", (2, 4)),  # in the head frame
        # The point that was last pressed hardest, if there was one since it woke, and the mesh's normal there.
        ("pressed_link", "i8"),
        ("pressed_along", "f8"),
        ("pressed_normal", "f8", 3),
        # While it is vibrating.
        ("modes", "f8", (PROPAGATOR + 4, WIDTH)),
        ("mode_step", "f8"),  # that of the propagator
        ("sway", "f8"),
        ("links_are_behind", "?"),  # the modes have taken a step, so the links no longer show the whisker
        ("follicle_pose", "f8", (2, 4)),  # in the object's frame
        ("follicle_velocity", "f8", 3),  # in the head frame
        ("follicle_spin", "f8", 3),  # in its own frame
        ("follicle_acceleration", "f8", (2, 3)),  # linear and angular, in its own frame
    ],
    align=True,
)

Links: TypeAlias = Any
"""One whisker as `LINK` records. Record 0 is the follicle, whose node is the base point."""
Progress: TypeAlias = Any
"""A `PROGRESS` record."""


# A contact's stiffness over that of its link's joint. A force that bends the joint by a radian makes a dent of 0.5 µm.
_CONTACT_STIFFNESS = 4000.0

QUIET_BEND = 1e-4
QUIET_MOMENT = 1e-4
"""A whisker has stopped ringing when no joint is bent by this many radians or holds this many mN·mm."""
QUIET_SWAY = 3e-5
"""That is about when its modes move no node by this share of its distance from the base."""

# The faster a whisker rings, the more it matters just when it slips. So it gets a share of the tolerance, in proportion
# to its period in s.
_SLOW_PERIOD, _LEAST_SHARE = 0.003, 0.2

_LEAST_BEND = 1e-3  # moments count as at least those that turn a whisker as thick as the base by this many radians


@inline
def store_object_pose(progress: Progress, pose: Pose) -> None:
    put(progress.object_pose[0], pose[0])
    put_quat(progress.object_pose[1], pose[1])


@inline
def stored_object_pose(progress: Progress) -> Pose:
    return get(progress.object_pose[0]), get_quat(progress.object_pose[1])


@inline
def store_follicle_pose(progress: Progress, pose: Pose) -> None:
    put(progress.follicle_pose[0], pose[0])
    put_quat(progress.follicle_pose[1], pose[1])


@inline
def stored_follicle_pose(progress: Progress) -> Pose:
    return get(progress.follicle_pose[0]), get_quat(progress.follicle_pose[1])


def progress_at_rest(whiskers: list[Any]) -> Any:
    """The `PROGRESS` records that every simulation begins with, from each whisker's `link_constants`."""
    progress = np.zeros(len(whiskers), PROGRESS)
    progress["mode"], progress["finer"] = UNCHECKED, 1
    progress["speed"] = 1e-9  # never zero, since clearances are divided by it
    for record, constants in zip(progress, whiskers, strict=True):
        links = constants[1:]
        arms = np.maximum(links["arc"] - constants["end_arc"][:-1, None], 0)  # [joint, link]
        record["period"] = np.sqrt((arms**2 @ links["mass"] / links["stiffness"]).sum())  # Dunkerley's estimate
        record["least_moment"] = _LEAST_BEND * links[0]["stiffness"] * links[0]["arc"] / links[-1]["end_arc"]
    progress["tolerance_share"] = np.clip(progress["period"] / _SLOW_PERIOD, _LEAST_SHARE, 1)
    return progress


def link_constants(chain: Chain) -> Any:
    """The `CONSTANTS` of a follicle and its chain's links."""
    records = np.zeros(len(chain) + 1, CONSTANTS)
    records["home"] = chain.nodes
    links = records[1:]
    links["rest"] = np.diff(chain.nodes, axis=0)
    links["length"] = length = np.linalg.norm(links["rest"], axis=1)
    links["end_arc"] = np.cumsum(length)
    links["arc"] = links["end_arc"] - length / 2
    links["weight"] = chain.stiffness**2 * length / length.sum()
    links["swing_mass"], links["spin_mass"] = chain.inertia / length**2, chain.axial_inertia / length**2
    links["contact_stiffness"] = _CONTACT_STIFFNESS * chain.stiffness / length**2
    links["quiet_bend"] = np.minimum(QUIET_BEND, QUIET_MOMENT / chain.stiffness)
    for name in ("radius", "mass", "centre", "stiffness", "damping", "linear_drag", "angular_drag"):
        links[name] = getattr(chain, name)
    links["cushion"] = chain.radius
    return records
