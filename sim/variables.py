"""The named variables of whisking and touch. Each is defined here once, for simulations and for tracked video alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.bout import Bout, along
from sim.checks import number
from sim.errors import InputError
from sim.whiskers.array import Floats, follicle_frames
from sim.whisking.rhythm import Samples, rhythm_of

if TYPE_CHECKING:
    from sim.tracking.traces import Tracking

APART_S = 0.01
"""A contact is a new touch only after this long without one. Briefer gaps are bounces."""
WHISKING_DEG = 2.5
"""A whisker counts as whisking above this amplitude."""


class Definition(NamedTuple):
    """What figures call a variable, its unit, and the measured signal that it is worked out from."""

    label: str
    unit: str
    signal: str


VARIABLES = {
    "moment": Definition("bending moment", "mN·mm", "moment"),
    "moment_rate": Definition("rate of bending moment", "mN·mm/s", "moment"),
    "vertical_moment": Definition("vertical bending moment", "mN·mm", "vertical_moment"),
    "axial_force": Definition("axial force", "mN", "axial_force"),
    "lateral_force": Definition("lateral force", "mN", "lateral_force"),
    "twist": Definition("twist", "mN·mm", "twist"),
    "angle": Definition("angle", "degrees", "angle"),
    "velocity": Definition("velocity", "degrees/s", "angle"),
    "acceleration": Definition("acceleration", "degrees/s²", "angle"),
    "phase": Definition("whisking phase", "rad", "angle"),
    "amplitude": Definition("whisking amplitude", "degrees", "angle"),
    "midpoint": Definition("whisking midpoint", "degrees", "angle"),
    "touch_onset": Definition("touch onset", "0 or 1", "touch"),
    "touch": Definition("touch", "0 or 1", "touch"),
}

ON_REQUEST = ("vertical_moment", "touch")
"""These are not among the usual variables that `NamedVariables.usual` lists."""

Signal = Callable[[int], Samples]
"""From a whisker's place to its ``(time,)`` values."""


class NamedVariables(Mapping[str, Samples]):
    """Variables by name, each ``(time, whisker)`` in single precision, and NaN where tracking was lost.

    `sim.named_variables` makes it. A variable is worked out when it is asked for and is not kept, so that hours of
    tracking fit in memory.

    Attributes
    ----------
    signals
        What was measured, under the names that `sim.variables.VARIABLES` gives as each variable's ``signal``.
    lacking
        For each of the other signals, why it is not there.
    whiskers
        Their names.
    rate
        Samples per second, in Hz.
    stretches
        The runs of samples that follow each other in time.
    moment_unit
        That of the bending moment.

    Examples
    --------
    >>> import sim
    >>> variables = sim.named_variables(sim.whisk(duration=0.5, rate=500, array=sim.rat_array(whiskers=["C2"])))
    >>> variables["velocity"].shape, variables.unit("velocity")
    ((250, 1), 'degrees/s')
    """

    def __init__(
        self,
        signals: Mapping[str, Signal],
        lacking: Mapping[str, str],
        whiskers: Sequence[str],
        rate: float,
        stretches: Sequence[slice],
        moment_unit: str = "mN·mm",
    ) -> None:
        self.signals, self.lacking, self.whiskers = signals, lacking, tuple(whiskers)
        self.rate, self.stretches, self.moment_unit = rate, stretches, moment_unit

    def __repr__(self) -> str:
        return f"<NamedVariables of {', '.join(self.whiskers)} at {self.rate:g} Hz: {', '.join(self)}>"

    def __iter__(self) -> Iterator[str]:
        return (name for name, definition in VARIABLES.items() if definition.signal in self.signals)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in tuple(self)

    def __getitem__(self, name: str) -> Samples:
        self.require([name])
        values = np.empty((len(self.whiskers), self.stretches[-1].stop), np.float32)
        for place in range(len(self.whiskers)):
            values[place] = self.of_whisker(name, place)
        return values.T

    @property
    def usual(self) -> list[str]:
        """The names that ``dataset.inputs=all`` stands for."""
        return [name for name in self if name not in ON_REQUEST]

    def require(self, names: Iterable[str]) -> None:
        """Raise an `InputError` for the first of these that is no variable, or that this source cannot give."""
        for name in names:
            if name not in VARIABLES:
                raise UnknownVariableError(f"There is no variable {name!r}. Choose from: {', '.join(self)}.")
            if name not in self:
                reason = self.lacking[VARIABLES[name].signal]
                raise UnknownVariableError(f"There is no {name} here. {reason} These are there: {', '.join(self)}.")

    def unit(self, name: str) -> str:
        """The unit of a variable's values."""
        definition = VARIABLES[name]
        return definition.unit.replace("mN·mm", self.moment_unit) if definition.signal == "moment" else definition.unit

    def of_whisker(self, name: str, place: int) -> Samples:
        """``(time,)``: one variable of the whisker at this place in `whiskers`."""
        self.require([name])
        signal = np.asarray(self.signals[VARIABLES[name].signal](place), np.float32)
        if name not in _DERIVED:
            return signal
        values = np.full(len(signal), np.nan, np.float32)
        for stretch in self.stretches:
            own, is_lost = signal[stretch], np.isnan(signal[stretch])
            if np.count_nonzero(~is_lost) >= 3:
                values[stretch] = _DERIVED[name](own, self.rate)
                values[stretch][is_lost] = np.nan
        return values


class UnknownVariableError(InputError, KeyError):
    """A variable that a source cannot give. It is a `KeyError` too, as the users of a mapping expect."""

    __str__ = InputError.__str__


def named_variables(source: Bout | Tracking, stiffness: float | Sequence[float] | None = None) -> NamedVariables:
    """The mechanical and kinematic variables of each whisker, from a simulation or straight from tracked video.

    Loads are those at the whisker's base, and have the same sign on both sides of the face.

    - ``moment`` bends the whisker in the plane of whisking, as a camera above sees it. It is positive forward, so
      protracting into a pole makes it negative. ``moment_rate`` is its derivative.
    - ``vertical_moment`` is positive upward, ``lateral_force`` forward, and ``axial_force`` into the follicle.
      ``twist`` is the moment about the whisker's own axis. Only a simulation gives these four.
    - ``angle``, ``velocity`` and ``acceleration`` are positive forward.
    - ``phase`` is 0 when the whisker is fully protracted, and runs from −π to 0 during protraction. ``amplitude`` is
      half the swing, and ``midpoint`` its middle.
    - ``touch`` is 1 during contact, and ``touch_onset`` in its first sample.

    Parameters
    ----------
    source
        A `sim.Bout`, in either frame, or a `sim.Tracking`, which is cleaned first. From tracking, the moment is the
        stiffness times the change in curvature from that of the free whisker at the same angle.
    stiffness
        For tracking: EI where the curvature was measured, in mN·mm², for all whiskers or for each. Without it the
        moment is in units of EI/mm.

    Returns
    -------
    `NamedVariables`, which maps each name to ``(time, whisker)`` values.

    Examples
    --------
    >>> import sim
    >>> bout = sim.whisk(sim.pole().placed((22, -7, 0)), duration=1, rate=1000, array=sim.rat_array(whiskers=["C2"]))
    >>> variables = sim.named_variables(bout)
    >>> round(float(variables["amplitude"][500, 0])), bool(variables["moment"].min() < -0.1)
    (22, True)
    """
    if not isinstance(source, Bout):
        return _of_tracking(source.cleaned(), stiffness)
    if stiffness is not None:
        raise InputError("A simulated whisker has its own stiffness. Leave stiffness off.")
    return of_simulation(
        source.signals,
        source.angles_deg,
        source.touching,
        source.array.sides,
        source.frame,
        source.whiskers,
        source.rate,
    )


def of_simulation(
    signals: Samples,
    angles_deg: Samples,
    touching: NDArray[np.bool_],
    sides: Floats,
    frame: str,
    whiskers: Sequence[str],
    rate: float,
) -> NamedVariables:
    """The variables of the arrays that a `sim.Bout` holds. ``sides`` is 1 for a right whisker, and −1 for a left."""
    theta, phi, zeta = np.moveaxis(np.radians(angles_deg, dtype=np.float64), 2, 0)
    unrolled = follicle_frames(sides * theta, phi, np.full_like(zeta, -np.pi / 2))  # y is level, and z points up
    if frame == "follicle":
        unrolled = follicle_frames(sides * theta, phi, sides * zeta).swapaxes(-1, -2) @ unrolled
    force, moment = along(signals[:, :, :1], unrolled)[:, :, 0].transpose(2, 3, 1, 0)
    mirror = sides[:, None].astype(np.float32)
    measured = {
        "moment": mirror * moment[2],
        "vertical_moment": -moment[1],
        "axial_force": -force[0],
        "lateral_force": mirror * force[1],
        "twist": mirror * moment[0],
        "angle": angles_deg[..., 0].T,
        "touch": touching.T,
    }
    by_place = {name: values.__getitem__ for name, values in measured.items()}
    return NamedVariables(by_place, {}, whiskers, rate, [slice(0, len(signals))])


def _of_tracking(tracking: Tracking, stiffness: float | Sequence[float] | None) -> NamedVariables:
    given: Any = 1.0 if stiffness is None else stiffness
    stiffnesses = list(given) if np.ndim(given) else [given]
    if len(stiffnesses) not in (1, len(tracking.whiskers)):
        raise InputError(f"Give one stiffness, or one for each of the {len(tracking.whiskers)} whiskers.")
    factors = np.broadcast_to([number("stiffness", each, 1e-9) for each in stiffnesses], len(tracking.whiskers))
    needs_contact = (
        "Video of a whisker's base does not show it, since it depends on where the whisker is touched. Simulate the "
        "session with protocol=trials, and give dataset=trials."
    )
    lacking = dict.fromkeys(("vertical_moment", "axial_force", "lateral_force", "twist"), needs_contact)
    signals: dict[str, Signal] = {"angle": lambda place: tracking.angle_deg[:, place]}
    touching = tracking.touching
    if touching is None:
        lacking["touch"] = "The tracking does not say in which frames the whisker touches."
    else:
        signals["touch"] = lambda place: np.where(np.isnan(tracking.angle_deg[:, place]), np.nan, touching[:, place])

    def moment(place: int) -> Samples:
        is_free = None if touching is None else ~touching[:, place]
        return np.float32(factors[place]) * bending(tracking.angle_deg[:, place], curvature[:, place], is_free)

    try:
        curvature = tracking.require_curvature()
        signals["moment"] = moment
    except InputError as error:
        lacking["moment"] = str(error)
    unit = "EI/mm" if stiffness is None else "mN·mm"
    return NamedVariables(signals, lacking, tracking.whiskers, tracking.frame_rate, tracking.stretches(), unit)


def bending(angle: Samples, curvature: Samples, is_free: NDArray[np.bool_] | None) -> Samples:
    """``(time,)``: a whisker's curvature, less what it has at the same angle when it touches nothing.

    A whisker rolls as it protracts, so a camera sees its resting curvature change. That is fitted as a straight line
    in the angle. The fit begins at the commonest curvature and passes over outliers, which serves if the touches are
    not marked, so long as they take less than about half of the time.
    """
    is_known = np.isfinite(angle + curvature)
    if is_free is not None and (is_known & is_free).any():
        is_known &= is_free
    frames = np.flatnonzero(is_known)
    if not len(frames):
        return np.full(len(angle), np.nan, np.float32)
    frames = frames[:: len(frames) // 20_000 + 1]
    centre = angle[frames].mean()
    design, seen = np.column_stack([np.ones(len(frames)), angle[frames] - centre]), curvature[frames]
    line = np.array([np.median(seen), 0.0])
    for _ in range(20):  # least trimmed squares: refit the half of the frames that lie nearest to the line
        errors = np.abs(seen - design @ line)
        is_near = errors <= np.median(errors)
        line = np.linalg.lstsq(design[is_near], seen[is_near])[0]
    is_near = errors <= 4 * np.median(errors)
    level, slope = np.linalg.lstsq(design[is_near], seen[is_near])[0].astype(np.float32)
    return curvature - level - slope * (angle - centre)


def _derivative(values: Samples, rate: float) -> Samples:
    return np.gradient(values, np.float32(1 / rate))


def _second_derivative(values: Samples, rate: float) -> Samples:
    return np.pad(np.diff(values, 2) * np.float32(rate**2), 1, "edge")


def _part_of_rhythm(part: str) -> Callable[[Samples, float], Samples]:
    def derive(angle: Samples, rate: float) -> Samples:
        is_lost = np.isnan(angle)
        if is_lost.any():  # the filters need a value in every frame
            angle = angle.copy()
            edges = np.flatnonzero(~is_lost & (np.roll(is_lost, 1) | np.roll(is_lost, -1)))
            angle[is_lost] = np.interp(np.flatnonzero(is_lost), edges, angle[edges])
        return getattr(rhythm_of(angle, rate), part)

    return derive


def _onsets(touch: Samples, rate: float) -> Samples:
    """A touch that is under way at the start, or when tracking resumes, has no known onset."""
    busy = np.flatnonzero(touch != 0)
    is_new = (np.diff(busy, prepend=-np.inf) > max(round(APART_S * rate), 1)) & (busy > 0)
    onsets = np.zeros(len(touch), np.float32)
    onsets[busy[is_new]] = 1
    return onsets


_DERIVED: dict[str, Callable[[Samples, float], Samples]] = {
    "moment_rate": _derivative,
    "velocity": _derivative,
    "acceleration": _second_derivative,
    **{part: _part_of_rhythm(part) for part in ("phase", "amplitude", "midpoint")},
    "touch_onset": _onsets,
}
