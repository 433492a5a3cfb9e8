"""Mechanics as data: each whisker as a chain of rigid links and springs, which either engine takes."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sim.checks import number
from sim.errors import InputError
from sim.whiskers.array import Floats, WhiskerArray

LINK_LENGTH = 2.08
"""The link of Zhuang et al. (2017), in mm."""

SENSED_LINKS = 3
"""Signals are read at the joints of this many links, from the base."""

# Graded links begin at the tip with a share of the whisker's length, kept within bounds in mm. They grow by so many mm
# for each mm towards the base, up to the longest.
_TIP_SHARE, _TIP_LINKS, _GROWTH, _LONGEST_LINK = 0.03, (0.6, 1.0), 0.15, 3.1

MIN_COLLISION_RADIUS = 0.05
"""Links thinner than this many mm collide with a smooth mesh as if they had this radius."""

MAX_LINKS = 500


@dataclass(frozen=True, eq=False)
class Chain:
    """One whisker. Joint k is spherical and lies at the proximal end of link k; joint 0 is held by the follicle.

    Attributes
    ----------
    nodes
        ``(link + 1, 3)`` joints and tip at rest, in the head frame, in mm.
    radius
        ``(link,)`` radius of each link's collision capsule, in mm.
    mass, centre
        ``(link,)`` mass in kg, and where it is centred, as a fraction of the link from its proximal end.
    inertia, axial_inertia
        ``(link,)`` moments of inertia about the centre of mass, across and along the link, in kg·mm².
    stiffness, damping
        ``(link,)`` of each joint, in bending and twist alike, in mN·mm/rad and mN·mm·s/rad.
    linear_drag, angular_drag
        Rates in 1/s at which each link's velocity and spin in the head frame decay.

    Examples
    --------
    >>> import sim
    >>> chain = sim.measured_mechanics(sim.rat_array(whiskers=["A0"])).chains[0]
    >>> chain.nodes.shape, round(chain.first_mode())
    ((20, 3), 30)
    """

    nodes: Floats
    radius: Floats
    mass: Floats
    centre: Floats
    inertia: Floats
    axial_inertia: Floats
    stiffness: Floats
    damping: Floats
    linear_drag: float = 0.0
    angular_drag: float = 0.0

    def __post_init__(self) -> None:
        links = len(self.nodes) - 1
        for field in fields(self):
            values = np.array(getattr(self, field.name), dtype=np.float64)
            shape = (links + 1, 3) if field.name == "nodes" else () if field.name.endswith("drag") else (links,)
            if links < 1 or values.shape != shape or not np.isfinite(values).all():
                raise InputError(
                    f"A whisker's {field.name} must be finite numbers of shape {shape}, for 1 link or more."
                )
            may_vanish = field.name in ("damping", "linear_drag", "angular_drag")
            if field.name != "nodes" and not (values >= 0 if may_vanish else values > 0).all():
                expected = "0 or more" if may_vanish else "above 0"
                raise InputError(f"A whisker's {field.name} is {values.min():g}; it must be {expected}.")
            values.flags.writeable = False
            object.__setattr__(self, field.name, values if shape else float(values))
        if not np.diff(self.nodes, axis=0).any(axis=1).all():
            raise InputError("A whisker has a link of no length.")

    def __len__(self) -> int:
        return len(self.mass)

    def true_radii(self) -> Floats:
        """``(link + 1,)`` mm at the base, at each joint and at the tip, without `MIN_COLLISION_RADIUS`.

        A link that has that radius is taken to be a frustum, whose centre of mass gives its taper, and whose inertia
        about its axis then gives its size.
        """
        shift = 4 * np.clip(self.centre, 0.26, 0.7)
        taper = (shift - 2 + np.sqrt((shift - 2) ** 2 + 4 * (3 - shift) * (shift - 1))) / (2 * (3 - shift))
        powers = taper[:, None] ** np.arange(5)
        proximal = np.sqrt(2 * self.axial_inertia / self.mass * powers[:, :3].mean(axis=1) / powers.mean(axis=1))
        distal = np.where(self.radius == MIN_COLLISION_RADIUS, np.minimum(taper * proximal, self.radius), self.radius)
        return np.append(distal[0], distal)

    def first_mode(self) -> float:
        """The lowest undamped natural frequency, in Hz, of small motions about rest."""
        return float(1 / np.sqrt(np.linalg.eigvalsh(self._mass_over_stiffness())[-1]) / (2 * np.pi))

    def modes(self, count: int) -> tuple[Floats, Floats]:
        """The lowest undamped frequencies in Hz, and the modes' bends ``(joint, axis, mode)`` at a modal mass of 1."""
        values, vectors = np.linalg.eigh(self._mass_over_stiffness())
        rates = 1 / np.sqrt(values[: -count - 1 : -1])
        bends = vectors[:, : -count - 1 : -1].reshape(len(self), 3, -1) * rates / np.sqrt(self.stiffness)[:, None, None]
        return rates / (2 * np.pi), bends

    def _mass_over_stiffness(self) -> Floats:
        """The joints' mass matrix, divided on both sides by the root of their stiffness."""
        links = np.diff(self.nodes, axis=0)
        axes = links / np.linalg.norm(links, axis=1, keepdims=True)
        beyond = np.tril(np.ones((len(self), len(self))))  # [link, joint]: does the joint move the link?
        arms = (self.nodes[:-1] + self.centre[:, None] * links)[:, None] - self.nodes[None, :-1]
        shift = np.cross(np.eye(3), arms[:, :, None]) * (beyond * np.sqrt(self.mass)[:, None])[..., None, None]
        shift = shift.transpose(0, 3, 1, 2).reshape(3 * len(self), -1)
        along = axes[:, :, None] * axes[:, None, :]
        root = np.sqrt(self.inertia)[:, None, None] * (np.eye(3) - along)
        root += np.sqrt(self.axial_inertia)[:, None, None] * along
        turn = (beyond[:, None, :, None] * root[:, :, None, :]).reshape(3 * len(self), -1)
        weighted = np.vstack([shift, turn]) / np.sqrt(np.repeat(self.stiffness, 3))
        return weighted.T @ weighted

    def with_damping_ratio(self, ratio: float) -> Chain:
        """This chain with damping in proportion to stiffness, so that its first mode has the damping ratio given."""
        damping = self.stiffness * ratio / (np.pi * self.first_mode())
        return replace(self, damping=damping, linear_drag=0.0, angular_drag=0.0)


@dataclass(frozen=True, eq=False)
class Mechanics:
    """A chain for each whisker of an array, in the array's order.

    Attributes
    ----------
    name
        Of these mechanics, for messages and records.
    names, chains
        Each whisker's name, and its `Chain`.

    Examples
    --------
    >>> import sim
    >>> mechanics = sim.measured_mechanics(sim.rat_array(whiskers=["C1", "C2"]))
    >>> mechanics.names, len(mechanics.chains)
    (('C1', 'C2'), 2)
    """

    name: str
    names: tuple[str, ...]
    chains: tuple[Chain, ...]

    def __post_init__(self) -> None:
        if not self.chains or len(self.names) != len(self.chains):
            raise InputError(f"The mechanics have {len(self.names)} whisker names for {len(self.chains)} chains.")

    def __len__(self) -> int:
        return len(self.chains)

    def check_made_for(self, array: WhiskerArray) -> None:
        """Chains hold the whiskers' places, so those of another array, or of its other side, would be simulated."""
        bases = [chain.nodes[0] for chain in self.chains]
        if self.names != array.names or not np.allclose(bases, array.base, atol=1e-3):
            raise InputError(f"The mechanics '{self.name}' are not for the whiskers of the array '{array.name}'.")

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, which `from_dict` reads back exactly."""
        whiskers = [
            {"name": name} | {field.name: np.asarray(getattr(chain, field.name)).tolist() for field in fields(chain)}
            for name, chain in zip(self.names, self.chains, strict=True)
        ]
        return {"name": self.name, "whiskers": whiskers}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Mechanics:
        whiskers = data["whiskers"]
        chains = tuple(Chain(**{field.name: whisker[field.name] for field in fields(Chain)}) for whisker in whiskers)
        return cls(data["name"], tuple(whisker["name"] for whisker in whiskers), chains)


def link_count(length: float, link_length: float = LINK_LENGTH) -> int:
    """How many links, none longer than ``link_length`` mm, make up a whisker."""
    return max(1, int(np.ceil(length / link_length - 1e-9)))


def joint_arcs(length: float, link_length: float | None = None) -> Floats:
    """``(link + 1,)`` mm along a whisker to each joint, and to the tip. A ``link_length`` makes the links equal.

    Otherwise they are graded. They are short near the tip, where a whisker bends most and slips off objects, and long
    in the middle. The first two are those of equal links of `LINK_LENGTH`, so the loads are sensed at the same joints.
    """
    even = np.linspace(0, length, link_count(length, link_length or LINK_LENGTH) + 1)
    if link_length is not None or len(even) <= SENSED_LINKS + 1:
        return even
    held = even[:SENSED_LINKS]
    arcs = np.linspace(held[-1], length, 200)
    from_tip = np.clip(_TIP_SHARE * length, *_TIP_LINKS) + _GROWTH * (length - arcs)
    from_base = even[1] + 2 * _GROWTH * (arcs - held[-1])
    sizes = np.minimum(np.minimum(from_tip, from_base), _LONGEST_LINK)
    counts = np.append(0, np.cumsum(2 * np.diff(arcs) / (sizes[1:] + sizes[:-1])))
    graded = np.interp(np.linspace(0, counts[-1], round(counts[-1]) + 1), counts, arcs)
    return np.concatenate([held[:-1], graded])


def measured_mechanics(
    array: WhiskerArray,
    youngs_modulus_gpa: float = 3.34,
    damping_ratio: float = 0.14,
    base_density_kg_m3: float = 1260.0,
    tip_density_kg_m3: float = 1690.0,
    link_length: float | None = None,
) -> Mechanics:
    """Tapered beams with the material of real whiskers.

    The modulus is that of Quist et al. (2011), the damping ratio lies in the range of Hartmann et al. (2003), and the
    densities are those of Zweifel et al. (2021). A joint stands for the beam between two link centres, so it has the
    stiffness EI/l, where l is the distance between them. The base joint stands for half a link.

    Parameters
    ----------
    array
        The whiskers.
    youngs_modulus_gpa
        In GPa.
    damping_ratio
        Of each whisker's first mode.
    base_density_kg_m3, tip_density_kg_m3
        Density changes linearly between these, in kg/m³.
    link_length
        Cut each whisker into equal links of at most this many mm. By default they are graded, from 3.1 mm in the
        middle of a long whisker to between 0.6 and 1 mm at the tip.

    Returns
    -------
    The `Mechanics` of the array.

    Notes
    -----
    Graded links begin at the tip with 3% of the whisker's length, and grow towards the base by 0.15 mm for each mm. The
    first two are those of equal links of at most 2.08 mm, which fixes where the three sensed joints lie. A whisker of
    up to 6.24 mm keeps equal links throughout. A link collides with a smooth mesh as if its radius were at least 0.05
    mm.

    Examples
    --------
    >>> import sim
    >>> array = sim.rat_array(whiskers=["C2"])
    >>> soft, stiff = (sim.measured_mechanics(array, youngs_modulus_gpa=e).chains[0] for e in (1, 4))
    >>> round(stiff.first_mode() / soft.first_mode(), 3)
    2.0
    """
    number("youngs_modulus_gpa", youngs_modulus_gpa, 1e-4, 1e3)
    number("damping_ratio", damping_ratio, 0, 10)
    number("base_density_kg_m3", base_density_kg_m3, 10, 1e5)
    number("tip_density_kg_m3", tip_density_kg_m3, 10, 1e5)
    if link_length is not None:
        number("link_length", link_length, array.length.max() / MAX_LINKS)
    points, weights = np.polynomial.legendre.leggauss(3)  # exact for the quintics below
    points, weights = (points + 1) / 2, weights / 2
    chains = []
    for w, length in enumerate(array.length):
        joints = joint_arcs(length, link_length)
        steps = np.diff(joints)
        taper = (array.base_radius[w], array.tip_radius[w])
        along = (joints[:-1, None] + steps[:, None] * points) / length
        radius = np.interp(along, (0, 1), taper)
        slices = np.interp(along, (0, 1), (base_density_kg_m3, tip_density_kg_m3)) * 1e-9 * np.pi * radius**2
        slices *= weights * steps[:, None]
        mass = slices.sum(axis=1)
        centre = slices @ points / mass
        beams = np.diff(joints[:-1] + steps / 2, prepend=0)  # from the middle of one link to that of the next
        stiffness = youngs_modulus_gpa * 1e6 * np.pi * np.interp(joints[:-1], (0, length), taper) ** 4 / 4 / beams
        chain = Chain(
            nodes=array.centreline(w, joints),
            radius=np.maximum(radius[:, 1], MIN_COLLISION_RADIUS),
            mass=mass,
            centre=centre,
            inertia=(slices * (((points - centre[:, None]) * steps[:, None]) ** 2 + radius**2 / 4)).sum(axis=1),
            axial_inertia=(slices * radius**2 / 2).sum(axis=1),
            stiffness=stiffness,
            damping=np.zeros(len(steps)),
        )
        chains.append(chain.with_damping_ratio(damping_ratio))
    return Mechanics("measured", array.names, tuple(chains))
