"""The bending that a camera above a whisker would see in a session's trials, and the whisker that best explains it.

How much a whisker bends at its base, for a given push at a given distance, depends on how its stiffness falls towards
the tip, and so on its taper. It does not depend on the stiffness itself: a whisker twice as stiff takes twice the force
and the same shape. Only the lag and ringing of a fast whisker depend on it, and those are too slight to measure it by.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from sim.errors import OverlapError, SimulationError
from sim.protocol import Rig
from sim.protocols.trial_runner import TrialRunner
from sim.protocols.trial_table import Trial
from sim.protocols.trials import TrialProtocol
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import Chain, Mechanics, measured_mechanics

RATE = 500
"""Samples per second of these simulations."""
SMOOTHING_S = 0.003
"""The s.d. of the Gaussian that smooths tracked and simulated curvature alike."""

_LINKS = (16, 40)  # the fewest and most along a whisker
_POINTS_IN_SPAN = 13


class Shape(NamedTuple):
    """What is fitted.

    Attributes
    ----------
    taper
        The share of its base radius that the whisker loses on the way to its tip: 0 for a cylinder, and 1 for a cone.
    curvature
        Of its resting parabola, per mm, as in `sim.WhiskerArray`.
    shift_y_mm, shift_x_mm
        How much further forward, and further from the midline, the objects stood than their table says.
    stiffening
        A factor on the session's modulus. It is never fitted, and serves to ask how much a wrong modulus would matter.
    friction
        The coefficient between whisker and object. None is the session's own.
    """

    taper: float
    curvature: float
    shift_y_mm: float = 0.0
    shift_x_mm: float = 0.0
    stiffening: float = 1.0
    friction: float | None = None


class Filmed(NamedTuple):
    """One whisker in one trial, frame by frame.

    Attributes
    ----------
    times
        In s from the trial's start.
    curvature
        Per mm, as seen from above, and positive for a curl forward. It is NaN where it was lost.
    touching
        None if touches were not tracked.
    """

    trial: Trial
    times: Floats
    curvature: Floats
    touching: NDArray[np.bool_] | None


class Simulated(NamedTuple):
    """The same frames as simulated. Curvature is NaN throughout if the trial could not be simulated."""

    curvature: Floats
    touching: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Replay:
    """Simulates one whisker of a session in any `Shape`.

    Attributes
    ----------
    rig
        With that whisker alone.
    span_mm
        The stretch of the whisker, from its base, to which the tracker fitted its curvature.
    """

    protocol: TrialProtocol
    rig: Rig
    span_mm: tuple[float, float]

    @classmethod
    def of(cls, protocol: TrialProtocol, rig: Rig, whisker: int, span_mm: tuple[float, float]) -> Replay:
        name, chain = rig.array.names[whisker], rig.mechanics.chains[whisker]
        alone = Rig(rig.array.arranged(whiskers=[name]), Mechanics(rig.mechanics.name, (name,), (chain,)), rig.engine)
        return cls(protocol.with_clock(max(round(protocol.duration * RATE), 1) / RATE, RATE), alone, span_mm)

    @property
    def as_given(self) -> Shape:
        array = self.rig.array
        return Shape(float(1 - array.tip_radius[0] / array.base_radius[0]), float(array.curvature[0]))

    def array(self, shape: Shape) -> WhiskerArray:
        array = self.rig.array
        tip_radius = array.base_radius * (1 - shape.taper)
        return replace(array, tip_radius=tip_radius, curvature=np.array([shape.curvature]), drawn_from=array.average)

    @cached_property
    def _material(self) -> dict[str, float]:
        """The modulus and the damping ratio of the session's own mechanics, and links that resolve the span."""
        own: Chain = self.rig.mechanics.chains[0]
        of_one_gpa = measured_mechanics(self.rig.array, youngs_modulus_gpa=1).chains[0]
        first_links = [np.linalg.norm(chain.nodes[1] - chain.nodes[0]) for chain in (own, of_one_gpa)]
        length, (near, far) = float(self.rig.array.length[0]), self.span_mm
        return {
            "youngs_modulus_gpa": float(own.stiffness[0] * first_links[0] / (of_one_gpa.stiffness[0] * first_links[1])),
            "damping_ratio": float(np.pi * own.first_mode() * own.damping[0] / own.stiffness[0]),
            "link_length": float(np.clip((far - near) / 3, length / _LINKS[1], length / _LINKS[0])),
        }

    def rig_of(self, shape: Shape) -> Rig:
        array = self.array(shape)
        material = self._material | {"youngs_modulus_gpa": shape.stiffening * self._material["youngs_modulus_gpa"]}
        engine = self.rig.engine if shape.friction is None else replace(self.rig.engine, friction=shape.friction)
        return Rig(array, measured_mechanics(array, **material), engine)

    def simulate(
        self, shape: Shape, films: Sequence[Filmed], spans_mm: Sequence[tuple[float, float]] = ()
    ) -> list[list[Simulated]]:
        """For its own span and then for each of ``spans_mm``: each trial at the frames of its film."""
        rig = self.rig_of(shape)
        runner, side = TrialRunner(self.protocol, rig), float(rig.array.sides[0])
        weights = [_span_weights(rig.mechanics.chains[0], span) for span in (self.span_mm, *spans_mm)]
        results: list[list[Simulated]] = [[] for _ in weights]
        for film in films:
            try:
                bout = runner.run(film.trial.shifted((side * shape.shift_x_mm, shape.shift_y_mm, 0.0)), shapes=True)
            except (OverlapError, SimulationError):
                failed = Simulated(np.full(len(film.times), np.nan), np.zeros(len(film.times), bool))
                results = [[*each, failed] for each in results]
                continue
            assert bout.nodes is not None
            ends = bout.times + 0.5 / bout.rate
            touching = np.interp(film.times, bout.times, bout.touching[:, 0]) >= 0.5
            for each, own in zip(results, weights, strict=True):
                curvature = side * _curvature_from_above(bout.nodes[:, 0], own)
                each.append(Simulated(np.interp(film.times, ends, curvature), touching))
        return results

    def compared(self, film: Filmed) -> NDArray[np.bool_]:
        """The frames that count: not those in which the object is on its way, whose path is only roughly known."""
        counts, placement = np.ones(len(film.times), bool), film.trial.placement
        for start in (placement.arrive_s, placement.leave_s):
            if start is not None:
                counts &= (film.times < start) | (film.times > start + self.protocol.travel_s)
        return counts


def smoothed(values: Floats, film: Filmed) -> Floats:
    """A trace at a film's frames, smoothed over just those in which curvature was tracked. The others are NaN."""
    known = np.isfinite(film.curvature)
    width = SMOOTHING_S / np.median(np.diff(film.times))
    total, weight = (gaussian_filter1d(each, width) for each in (np.where(known, values, 0.0), known.astype(float)))
    return np.where(known, total / np.maximum(weight, 1e-9), np.nan)


def _span_weights(chain: Chain, span_mm: tuple[float, float]) -> Floats:
    """``(2, node)``: weights for the slope and the second derivative of a parabola that is fitted to the span."""
    arcs = np.append(0, np.cumsum(np.linalg.norm(np.diff(chain.nodes, axis=0), axis=1)))
    points = np.linspace(*span_mm, _POINTS_IN_SPAN)
    half_second, slope, _ = np.polyfit(points - points.mean(), CubicSpline(arcs, np.eye(len(arcs)))(points), 2)
    return np.array([slope, 2 * half_second])


def _curvature_from_above(nodes: Floats, weights: Floats) -> Floats:
    """``(time,)`` per mm and positive anticlockwise, from ``(time, node, 3)`` points."""
    (dx, dy), (ddx, ddy) = np.einsum("kn,tna->kat", weights, nodes[..., :2])
    return (dx * ddy - dy * ddx) / np.hypot(dx, dy) ** 3
