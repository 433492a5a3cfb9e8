"""How animals differ from the average one: in friction, and in each whisker's stiffness, shape and angles."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim.checks import number
from sim.engine import MAX_STATIC_FRICTION, Engine
from sim.errors import InputError
from sim.protocol import Rig, seeded
from sim.simulation import with_defaults
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import Mechanics
from sim.whiskers.reshaping import reshaped_array, reshaped_mechanics

# How a whisker differs among the 16 pads of Bresee et al. (2023), J Exp Biol. Each is a robust standard deviation,
# 1.48 times the median distance from that whisker's mean. They include the errors of measurement.
LOG_LENGTH_SD = 0.21
BEND_SD = 0.095
"""Of the product of curvature and length."""
ANGLES_SD_DEG = (10.0, 10.0, 36.0)
"""Of theta, phi and zeta."""

MAX_DEVIATIONS = 3.0
"""Normal draws are clipped at this many standard deviations."""

LATENTS_OF = {
    "friction": ("friction",),
    "stiffness": ("stiffness_factor",),
    "shape": ("length_factor", "bend"),
    "angles": ("angle_change_deg",),
}
"""The names of what each option of a `Variation` draws."""

_DIGITS = 4  # draws are rounded, so that they are short to store and the same on every processor


@dataclass(frozen=True)
class Variation:
    """How much animals differ from the average one. By default they do not.

    Each whisker is drawn independently of the others, and keeps its base point, its radii and its damping ratio.

    Attributes
    ----------
    friction
        ``(lowest, highest)`` of a uniform draw, or one number. It takes the place of the engine's own friction.
    stiffness
        The standard deviation of the logarithm of each whisker's bending stiffness: 0.3 is a spread of about 30%.
    shape
        The spread of each whisker's length and curvature, as a multiple of that among real mice. At 1, lengths have a
        standard deviation of 21%, and the product of curvature and length one of 0.095.
    angles
        The spread of each whisker's resting angles, as a multiple of that among real mice. At 1, protraction and
        elevation have a standard deviation of 10°, and roll one of 36°.

    Notes
    -----
    The spreads of shape and angles are robust standard deviations over the 16 pads of Bresee et al. (2023). They
    include errors of measurement, so real mice differ somewhat less, and for any other array they are an assumption.
    What a pad's whiskers share is at most a seventh of the variance in those data, which is why whiskers are drawn
    independently. Normal draws are clipped at three standard deviations. Those data have no diameters: a spread of 30%
    in stiffness would be one of 7.5% in diameter.

    In a dataset, objects are placed for the average animal, and each example's ``latents`` hold what was drawn for it.
    ``whisker.generation.stored.simulate_again`` runs stored examples on other animals.

    Examples
    --------
    >>> import sim
    >>> variation = sim.Variation(friction=(0.1, 0.5), stiffness=0.3, shape=1, angles=1)
    >>> array, mechanics, engine = variation.animal(sim.rat_array(whiskers=["C1", "C2"]), seed=3)
    >>> 0.1 <= engine.friction <= 0.5
    True
    >>> sim.whisk(duration=0.1, array=array, mechanics=mechanics, engine=engine).whiskers
    ('C1', 'C2')
    """

    friction: float | tuple[float, float] | None = None
    stiffness: float = 0.0
    shape: float = 0.0
    angles: float = 0.0

    def __post_init__(self) -> None:
        for name, most in (("stiffness", 1), ("shape", 2), ("angles", 2)):
            object.__setattr__(self, name, number(f"variation.{name}", getattr(self, name), 0, most))
        if self.friction is not None:
            object.__setattr__(self, "friction", _friction_range(self.friction))

    def __bool__(self) -> bool:
        """Whether it changes anything."""
        return self != Variation()

    @property
    def is_random(self) -> bool:
        """Whether two animals differ from each other."""
        friction_varies = self.friction is not None and np.ptp(self.friction) > 0
        return bool(friction_varies or self.stiffness or self.shape or self.angles)

    def draw(self, array: WhiskerArray, *identity: str | int) -> dict[str, Any]:
        """One animal, as plain data for `varied_rig`. It depends on the identity alone, such as a seed and a group.

        Changing one option leaves the draws of the others as they were, and so does trimming the array.

        Parameters
        ----------
        array
            The average animal's whiskers.
        *identity
            Any names and whole numbers.

        Returns
        -------
        What varies, among ``friction``; ``stiffness_factor``, ``length_factor`` and ``bend`` for each whisker; and
        ``angle_change_deg`` by ``(whisker, theta|phi|zeta)``.
        """
        if not self:
            return {}
        generator = seeded("animal", *identity)
        share = generator.random()
        whole = array.whole.names
        normal = generator.standard_normal((len(whole), 6))[[whole.index(name) for name in array.names]]
        normal = normal.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        drawn: dict[str, Any] = {}
        if self.friction is not None:
            drawn["friction"] = np.interp(share, (0, 1), np.asarray(self.friction))
        if self.stiffness:
            drawn["stiffness_factor"] = np.exp(self.stiffness * normal[:, 0])
        if self.shape:
            drawn["length_factor"] = np.exp(self.shape * LOG_LENGTH_SD * normal[:, 1])
            drawn["bend"] = self.shape * BEND_SD * normal[:, 2]
        if self.angles:
            drawn["angle_change_deg"] = self.angles * normal[:, 3:] * ANGLES_SD_DEG
        return {name: np.round(values, _DIGITS).tolist() for name, values in drawn.items()}

    def animal(
        self,
        array: WhiskerArray | None = None,
        mechanics: Mechanics | None = None,
        engine: Engine[Any] | None = None,
        seed: int = 0,
    ) -> Rig:
        """Draw one animal.

        Parameters
        ----------
        array, mechanics, engine
            Those of the average animal. By default the rat's array, its measured mechanics and the rod engine.
        seed
            Decides which animal it is.

        Returns
        -------
        Its ``array``, ``mechanics`` and ``engine``, for `sim.simulate`, `sim.whisk` or `sim.run_trials`.
        """
        array, engine, mechanics = with_defaults(array, engine, mechanics)
        return varied_rig(Rig(array, mechanics, engine), self.draw(array, seed))


def varied_rig(average: Rig, latents: Mapping[str, Any]) -> Rig:
    """The animal that `Variation.draw` described. Latents of any other name are passed over."""
    array, mechanics, engine = average
    count = len(array)

    def drawn(name: str, otherwise: Floats) -> Floats:
        return np.array(latents[name]) if name in latents else otherwise

    if "friction" in latents:
        static = engine.static_friction
        if static is not None:  # it stays as far above the kinetic friction
            static = min(latents["friction"] + (static - engine.friction), MAX_STATIC_FRICTION)
        engine = replace(engine, friction=latents["friction"], static_friction=static)
    if "length_factor" in latents or "angle_change_deg" in latents:
        shape = drawn("length_factor", np.ones(count)), drawn("bend", np.zeros(count))
        array = reshaped_array(array, *shape, drawn("angle_change_deg", np.zeros((count, 3))))
    if "stiffness_factor" in latents or array is not average.array:
        mechanics = reshaped_mechanics(mechanics, average.array, array, drawn("stiffness_factor", np.ones(count)))
    return Rig(array, mechanics, engine)


def _friction_range(given: Any) -> tuple[float, float]:
    ends = given if isinstance(given, list | tuple) else (given, given)
    ends = [number("variation.friction", end, 0, 2) for end in ends]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"variation.friction={given} must be one number or [lowest, highest], such as [0.1,0.5].")
    return ends[0], ends[1]
