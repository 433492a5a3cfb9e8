"""The one-call simulations: a mesh moves past an array, or an array whisks against a mesh."""

from __future__ import annotations

import math
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.checks import positive
from sim.engine import Engine
from sim.errors import InputError
from sim.motion import Motion
from sim.objects.mesh import Mesh
from sim.whiskers.array import WhiskerArray
from sim.whiskers.mechanics import Mechanics, measured_mechanics
from sim.whiskers.rat import rat_array

if TYPE_CHECKING:
    from sim.bout import Bout
    from sim.tracking.traces import Tracking
    from sim.whisking.tracking import Tracked

_default_mechanics = lru_cache(maxsize=8)(measured_mechanics)
_bodies: WeakKeyDictionary[Mesh, tuple[Engine[Any], Any]] = WeakKeyDictionary()
"""Each living mesh as the last engine prepared it. Meshes cannot change, so sweeping one again need not repeat that."""


def simulate(
    mesh: Mesh,
    velocity: ArrayLike = (0, -100, 0),
    duration: float = 1.0,
    rate: float = 110,
    array: WhiskerArray | None = None,
    engine: Engine[Any] | None = None,
    mechanics: Mechanics | None = None,
) -> NDArray[np.float32]:
    """Move a mesh in a straight line past still whiskers, and return the loads at their bases.

    The result is a plain array in the head frame. `whisk` gives a `sim.Bout`, with labels, contacts and a plot; with
    ``amplitude_deg=0, setpoint_deg=0`` its whiskers are still too. For any other motion, call `Engine.run`.

    Parameters
    ----------
    mesh
        Where the object starts, in the head frame, in mm.
    velocity, duration, rate
        In mm/s, s and samples per second.
    array, engine, mechanics
        By default the rat's array, the rod engine and the array's measured mechanics.

    Returns
    -------
    ``(time, whisker, link, force|moment, axis)`` in mN and mN·mm, with ``round(duration * rate)`` samples.

    Examples
    --------
    >>> import sim
    >>> sim.simulate(sim.pole().placed((20, 5, 0)), velocity=(0, -100, 0), duration=0.5).shape
    (55, 31, 3, 2, 3)
    """
    samples = _samples(duration, rate)
    _, engine, mechanics = with_defaults(array, engine, mechanics)
    return engine.run(_body(mesh, engine), mechanics, Motion.linear(velocity, samples / rate), samples).signals


def whisk(
    mesh: Mesh | None = None,
    velocity: ArrayLike = (0, 0, 0),
    duration: float | None = None,
    rate: float = 110,
    array: WhiskerArray | None = None,
    engine: Engine[Any] | None = None,
    mechanics: Mechanics | None = None,
    *,
    frequency_hz: float | None = None,
    amplitude_deg: float | None = None,
    setpoint_deg: float | None = None,
    phase_deg: float = 0.0,
    angles: Tracking | Tracked | str | Path | None = None,
    coupling: str = "knutsen",
    head_velocity: ArrayLike = (0, 0, 0),
    head_turn_deg_s: float = 0.0,
    approach: str | None = None,
    reflex: Any = None,
    frame: str = "follicle",
    shapes: bool = False,
) -> Bout:
    """Whisk against a mesh, or in air, and return the loads, the contacts and the angles.

    Parameters
    ----------
    mesh, velocity, rate, array, engine, mechanics
        As in `simulate`.
    duration
        In s. By default 1, or all of the ``angles``.
    frequency_hz, amplitude_deg, setpoint_deg, phase_deg
        Protraction from rest is ``setpoint - amplitude * cos(2π * frequency * t + phase)``. The defaults are the
        animal's own: 8 Hz, 22.5° and 12.5° for a rat or a table of whiskers, and 15.4 Hz, 7.85° and 12.5° for a mouse.
    angles
        Tracked angles in place of the sinusoid, with or without head poses: a `sim.Tracking`, a `sim.Tracked`, or a
        file that needs no options. Their glitches and jitter are removed first, as docs/methods/tracking.md says.
    coupling
        How elevation and roll follow protraction: ``knutsen``, ``whiskit`` or ``none``. Both sets are of rats.
    head_velocity, head_turn_deg_s
        A steady motion of the head: in mm/s, and to the left about its origin.
    approach
        For a mesh that stands among the whiskers: bring it there before time 0, from the ``right``, ``left``,
        ``front``, ``behind``, ``above`` or ``below``.
    reflex
        How touch changes the whisking: ``"impingement"`` for a `sim.MinimalImpingement`, ``"asymmetry"`` for a
        `sim.ContactAsymmetry`, a `sim.Reflex` of your own, a function of a `sim.Sensation`, or a list of these.
    frame
        The axes of the signals: each ``follicle``'s own, or the ``head``'s. In a follicle's, x runs along the whisker,
        y to its convex side and z across its plane: the x force is axial, and the y and z moments bend it. In the
        head's, the direction of a load also gives away the whisker's angle, which no follicle feels.
    shapes
        Also give the whiskers' ``nodes`` and the points of their ``contacts``.

    Returns
    -------
    A `sim.Bout`: ``signals`` with the shape of those from `simulate`, ``touching`` ``(time, whisker)``,
    ``angles_deg`` ``(time, whisker, theta|phi|zeta)`` and ``times``.

    Notes
    -----
    The follicle's frame is right-handed on both sides, so a mirrored touch on the left negates the z force and the x
    and y moments. A whisker feels the head's acceleration, but not its steady motion. Use ``rate=1000`` when slips and
    ringing matter: at 110 Hz the engine does not resolve ringing.

    Examples
    --------
    >>> import sim
    >>> array = sim.rat_array(whiskers=["C2"])
    >>> pole = sim.pole().placed(array.base[0] + (14, 4, 0))
    >>> sim.whisk(pole, duration=0.25, rate=1000, array=array, approach="right")
    <Bout: 0.25 s at 1000 Hz, 1 whisker (1 touched), follicle frame>
    """
    from sim.tracking.options import TrackingOptions
    from sim.tracking.reading import tracked_from_file
    from sim.tracking.traces import Tracking
    from sim.whisking.kinematics import AIR, Sinusoid, Whisking
    from sim.whisking.reflex_options import reflexes_from
    from sim.whisking.reflexive import with_reflexes
    from sim.whisking.tracking import Tracked

    array, engine, mechanics = with_defaults(array, engine, mechanics)
    if isinstance(angles, str | Path):
        angles = tracked_from_file(angles, array, TrackingOptions())
    if isinstance(angles, Tracking):
        angles = angles.tracked(array)
    if not isinstance(angles, Tracked | None):
        raise InputError(f"angles is a {type(angles).__name__}; give sim.Tracked(times, protraction_deg), or a file.")
    if duration is None:
        duration = math.floor(angles.duration * rate + 1e-6) / rate if angles and 0 < rate < np.inf else 1.0
    sinusoid = Sinusoid.for_array(
        array, frequency_hz=frequency_hz, amplitude_deg=amplitude_deg, setpoint_deg=setpoint_deg, phase_deg=phase_deg
    )
    samples = _samples(duration, rate)
    whisking = Whisking(array, samples, rate, sinusoid, angles, coupling, head_velocity, head_turn_deg_s)
    whisking = with_reflexes(whisking, reflexes_from(reflex))
    body = _body(AIR if mesh is None else mesh, engine)
    arrival = None if approach is None or mesh is None else whisking.clear_of(mesh.bounds, approach)
    return whisking.run(engine, body, mechanics, Motion.linear(velocity, whisking.duration), frame, arrival, shapes)


def with_defaults(
    array: WhiskerArray | None, engine: Engine[Any] | None, mechanics: Mechanics | None
) -> tuple[WhiskerArray, Engine[Any], Mechanics]:
    """What was given or else the rat's array, the rod engine and the array's measured mechanics."""
    for name, value, kind, example in (
        ("array", array, WhiskerArray, "sim.rat_array()"),
        ("engine", engine, Engine, "sim.RodEngine()"),
        ("mechanics", mechanics, Mechanics, "sim.paper_mechanics(array)"),
    ):
        if value is not None and not isinstance(value, kind):
            raise InputError(f"{name} is {value!r:.80}; it must be a sim.{kind.__name__}, such as {example}.")
    if array is not None and mechanics is not None:
        mechanics.check_made_for(array)
    if engine is None:
        from sim.rod.engine import RodEngine  # Numba is slow to import, and the other engine does without it

        engine = RodEngine()
    array = rat_array() if array is None else array
    return array, engine, _default_mechanics(array) if mechanics is None else mechanics


def _samples(duration: float, rate: float) -> int:
    if round(positive("duration", duration) * positive("rate", rate)) < 1:
        raise InputError(f"duration={duration} s and rate={rate} Hz must give at least one sample.")
    return round(duration * rate)


def _body(mesh: Mesh, engine: Engine[Any]) -> Any:
    if not isinstance(mesh, Mesh):
        raise InputError(f"mesh is a {type(mesh).__name__}; it must be a sim.Mesh, as sim.load_mesh gives.")
    if mesh not in _bodies or _bodies[mesh][0] != engine:
        _bodies[mesh] = engine, engine.prepare(mesh)
    return _bodies[mesh][1]
