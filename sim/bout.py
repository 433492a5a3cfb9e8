"""The result of a simulation, with all that is needed to read it: its frame, its rate and its whiskers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sim.checks import one_of
from sim.slips import MIN_SIZE, Slips, find_slips
from sim.trace import Trace
from sim.whiskers.array import Floats, WhiskerArray, follicle_frames

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

FRAMES = ("head", "follicle")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Bout(Trace):
    """What the whiskers did and felt in one simulation. `sim.whisk` and `sim.run_trials` return it.

    Attributes
    ----------
    signals
        ``(time, whisker, link, force|moment, axis)`` in mN and mN·mm, along the axes of ``frame``. Each is the load on
        the joint at a link's proximal end, averaged over the sample. Link 0 starts at the follicle.
    touching
        ``(time, whisker)``: did the object push on the whisker during the sample?
    nodes, contacts
        As in `sim.Trace`, in mm and always in the head frame. They are None without ``shapes=True``.
    sliding
        As in `sim.Trace`. `slips` reads it.
    times
        ``(time,)`` the middle of each sample, in s.
    angles_deg
        ``(time, whisker, theta|phi|zeta)`` each follicle's protraction, elevation and roll at those times, on the head.
        A left whisker has the angles of its mirror image, so theta grows forward on both sides.
    object_poses
        ``(time, 7)`` the object's shift in mm and its quaternion, in the head frame, at the end of each sample.
    frame
        ``"head"`` (x to the right, y rostral, z dorsal) or ``"follicle"`` (x along each whisker, y to its convex side,
        z across its plane).
    rate
        Samples per second, in Hz.
    array
        The whiskers that were simulated. `whiskers` gives their names.

    Examples
    --------
    >>> import sim
    >>> bout = sim.whisk(duration=0.1, rate=200, array=sim.rat_array(whiskers=["C1", "C2"]))
    >>> bout
    <Bout: 0.1 s at 200 Hz, 2 whiskers (0 touched), follicle frame>
    >>> bout.whiskers, bout.signals.shape
    (('C1', 'C2'), (20, 2, 3, 2, 3))
    """

    times: Floats
    angles_deg: NDArray[np.float32]
    object_poses: Floats
    frame: str
    rate: float
    array: WhiskerArray

    def __repr__(self) -> str:
        return f"<Bout: {self.duration:g} s at {self.rate:g} Hz, {self._whiskers_in_words()}, {self.frame} frame>"

    @property
    def whiskers(self) -> tuple[str, ...]:
        """The whiskers' names, in the order of the ``whisker`` axis."""
        return self.array.names

    @property
    def duration(self) -> float:
        """The length of the bout, in s."""
        return len(self.signals) / self.rate

    def in_frame(self, frame: str) -> Bout:
        """The same bout with its signals along other axes, as if it had been simulated in that frame.

        Parameters
        ----------
        frame
            ``"head"`` or ``"follicle"``.

        Returns
        -------
        A `Bout`. Only its ``signals`` and its ``frame`` differ from this one's.

        Examples
        --------
        >>> import sim
        >>> bout = sim.whisk(duration=0.1, array=sim.rat_array(whiskers=["C2"]))
        >>> bout.frame, bout.in_frame("head").frame
        ('follicle', 'head')
        """
        if one_of("frame", frame, FRAMES) == self.frame:
            return self
        theta, phi, zeta = np.moveaxis(np.radians(self.angles_deg, dtype=np.float64), 2, 0)
        axes = follicle_frames(self.array.sides * theta, phi, self.array.sides * zeta)
        if frame == "head":
            axes = axes.swapaxes(-1, -2)
        return replace(self, signals=along(self.signals, axes), frame=frame)

    def slips(self, min_size: float = MIN_SIZE) -> Slips:
        """The moments at which a whisker breaks free on the surface and jumps ahead.

        The point of contact is compared with the same point of a rigid whisker. It is caught while friction or relief
        holds it to under 0.8 of that speed over the surface. A slip is the run of samples that follows, in which it
        is faster, and reaches 1.2 times that speed. So a catch that is briefer than a sample is missed. The bout must
        come from the rod engine, at 1,000 Hz or more.

        Parameters
        ----------
        min_size
            Leave out jumps of less than this many mm.

        Returns
        -------
        `sim.Slips`, with the ``whisker``, ``time`` (s), ``duration`` (s), ``size`` (mm) and ``speed`` (mm/s) of each.

        Notes
        -----
        Flicking off a pole, or flipping over on a smooth wall, counts as a slip too.

        Examples
        --------
        >>> import sim
        >>> array = sim.rat_array(whiskers=["C2"])
        >>> wall = sim.wall().textured(sim.grating(period=1.0, depth=0.5)).placed(array.base[0] + (22, 0, 0))
        >>> bout = sim.whisk(wall, (0, -50, 0), 0.2, 1000, array, amplitude_deg=0, setpoint_deg=0, approach="right")
        >>> len(bout.slips()) > 5
        True
        """
        return find_slips(self, self.rate, min_size)

    def to_xarray(self) -> xarray.Dataset:
        """The bout as labelled arrays, each with its ``units`` and, if it is a vector, its ``frame``.

        Returns
        -------
        A dataset of ``force`` (mN) and ``moment`` (mN·mm) by ``(time, whisker, link, axis)``, ``touching``,
        ``protraction_deg``, ``elevation_deg`` and ``roll_deg`` by ``(time, whisker)``, and the object's
        ``object_position`` (mm) and ``object_rotation``. With ``shapes=True`` it also has ``nodes`` and ``contacts``
        (mm). It shares its memory with the bout.

        Examples
        --------
        >>> import sim
        >>> data = sim.whisk(duration=0.1).to_xarray()
        >>> bending = data.moment.sel(whisker="C2", link=0, axis="z")
        >>> bending.dims, bending.units, bending.frame
        (('time',), 'mN·mm', 'follicle')
        """
        import xarray

        by_whisker = ("time", "whisker")
        by_link = (*by_whisker, "link", "axis")
        position = {"units": "mm", "frame": "head", "sampled_at": "end_time"}
        rotation = {"frame": "head", "sampled_at": "end_time"}
        variables: dict[str, Any] = {
            "force": (by_link, self.signals[:, :, :, 0], {"units": "mN", "frame": self.frame}),
            "moment": (by_link, self.signals[:, :, :, 1], {"units": "mN·mm", "frame": self.frame}),
            "touching": (by_whisker, self.touching),
        }
        for index, name in enumerate(("protraction_deg", "elevation_deg", "roll_deg")):
            variables[name] = (by_whisker, self.angles_deg[..., index], {"units": "degrees"})
        variables["object_position"] = (("time", "axis"), self.object_poses[:, :3], position)
        variables["object_rotation"] = (("time", "quaternion"), self.object_poses[:, 3:], rotation)
        coordinates: dict[str, Any] = {
            "time": ("time", self.times, {"units": "s"}),
            "end_time": ("time", np.arange(1, len(self.times) + 1) / self.rate, {"units": "s"}),
            "whisker": list(self.whiskers),
            "row": ("whisker", self.array.row),
            "col": ("whisker", self.array.col),
            "link": np.arange(self.signals.shape[2]),
            "axis": ["x", "y", "z"],
            "quaternion": ["x", "y", "z", "w"],
        }
        if self.nodes is not None:
            variables["nodes"] = ((*by_whisker, "node", "axis"), self.nodes, position)
            variables["contacts"] = ((*by_whisker, "axis"), self.contacts, position)
            coordinates["node"] = np.arange(self.nodes.shape[2])
        return xarray.Dataset(variables, coordinates, {"frame": self.frame, "rate_hz": self.rate})

    def plot(self, whisker: str | None = None) -> Figure:
        """Draw the moment at the base of every whisker and, for one whisker, its angle, force, moment and touches.

        Parameters
        ----------
        whisker
            The name of that one whisker. By default it is the whisker with the largest moment, among those touched.

        Returns
        -------
        A Matplotlib figure, in your current style. A notebook shows it; in a script, call its ``savefig`` or
        ``matplotlib.pyplot.show``.

        Examples
        --------
        >>> import sim
        >>> figure = sim.whisk(duration=0.25).plot("C2")
        >>> figure.savefig("bout.png")
        """
        from sim.plotting import plot_loads

        protraction = self.angles_deg[..., 0]
        return plot_loads(self.signals, self.touching, protraction, self.array, self.rate, self.frame, whisker)


def along(signals: NDArray[np.float32], axes: Floats) -> NDArray[np.float32]:
    """Signals along other axes: the columns of ``(whisker, 3, 3)`` or ``(time, whisker, 3, 3)`` matrices."""
    vectors = signals.reshape(*signals.shape[:2], -1, 3)
    return (vectors @ axes.astype(np.float32)).reshape(signals.shape)
