"""A lab's own experiment. Objects stand where its table puts them, at their own size, and nothing is held out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from sim.checks import number, positive, whole_number
from sim.protocols.bouts import WhiskingProtocol
from sim.protocols.trial_choice import checked_shares
from sim.protocols.trial_nwb import is_nwb
from sim.protocols.trial_table import COLUMNS, NOTHING, Trial
from sim.stored import file_digest
from sim.whiskers.array import WhiskerArray
from sim.whisking.kinematics import APPROACHES

SESSION_RATE = 1000
"""The default rate of a session in an NWB file, which resolves single touches."""

_OF_SESSIONS = ("columns", "constants", "intervals", "shift_mm", "travel_s", "min_duration_s", "held_out")


@dataclass(frozen=True, kw_only=True)
class TrialProtocol(WhiskingProtocol):
    """An experiment that is given as a table of trials. A row's own settings take the place of these.

    Attributes
    ----------
    table
        The path of a CSV file, a workbook or an NWB file. With ``for_array``, an NWB file also gives the ``angles``,
        unless those are another file or ``"none"``, and its default ``rate`` is 1000.
    columns
        For settings that the table has under another title or in another unit: ``{setting: title}``, or
        ``{setting: [title, scale, offset]}`` for ``scale * value + offset``. A trial with no value there is left out.
    constants
        For settings that are the same in all trials, such as ``{"mesh": "pole", "follicle": "C2", "x_mm": 8}``.
    intervals
        The name of an NWB file's table of trials.
    shift_mm
        Moves every object by ``(x, y, z)``, to correct where the table puts them.
    travel_s
        How long an object takes to come in from its ``arrive_s``, and to go from its ``leave_s``.
    min_duration_s
        Shorter trials are left out.
    held_out
        For a table with no column ``split``: the shares of each class to hold out, such as ``{"val": 0.2}``.
    repeats
        How many trials each row makes.
    approach
        The side from which an object among the whiskers arrives: before time 0, or at its ``arrive_s``.
    duration, rate, frame
        The length in s of a trial that has none of its own, the samples per second, and each ``follicle``'s axes or
        the ``head``'s.
    frequency_hz, amplitude_deg, setpoint_deg, phase_deg
        Of the `sim.Sinusoid`. Each is a number, or ``(lowest, highest)`` for a uniform draw. The defaults are a rat's,
        and ``for_array(array, ...)`` takes those of the array's animal.
    angles, angle_zero, angle_unit, whisker_names, frame_rate, max_gap_s
        A file of tracked angles in place of the sinusoid, and how to read it, as in `sim.TrackingOptions`.
    pixel_mm, curvature_unit, curvature_sign, angle_variable, curvature_variable, touch_variable, time_variable
        As in `sim.TrackingOptions`.
    bout, heading, points, min_likelihood, smooth_hz, glitch_s
        As in `sim.TrackingOptions`.
    ignore
        Columns or sheets of the table of trials, or of a table of angles, to leave out of the simulation.
    coupling, head_velocity_mm_s, head_turn_deg_s
        As in `sim.Whisking`.
    reflex
        How touch changes the whisking, as in `sim.whisk`.
    lenient_tables
        Read tables as release 0.1 did. This is set for the datasets that it made, and is not for new work.

    Notes
    -----
    docs/formats.md lists the table's columns. ``head_vx_mm_s``, ``head_vy_mm_s`` and ``head_vz_mm_s`` also give a row
    its own motion of the head. A ``unit`` may be ``mm``, ``cm``, ``m``, ``um`` or ``in``. It is refused if the mesh
    file gives another, unless ``ignore`` has ``file_unit``. An object with an ``approach`` arrives in the 0.25 s before
    the trial.

    At yaw 0, a built-in shape faces the midline from its follicle's side. Nothing else is mirrored: on the left, negate
    ``x_mm``, ``yaw_deg`` and ``roll_deg``, and approach from the ``left``.

    Repeats differ only if an option gives a range. Trials that would be exact copies get a warning, and a dataset's
    manifest counts the held-out ones as ``copies``. The repeats of a trial ``t7`` are named ``t7/0``, ``t7/1`` and so
    on.

    Examples
    --------
    >>> import sim
    >>> sim.TrialProtocol(table="trials.csv", duration=0.5, rate=1000, repeats=3).samples
    500
    """

    table: str
    repeats: int = 1
    approach: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict, hash=False)
    constants: Mapping[str, Any] = field(default_factory=dict, hash=False)
    intervals: str = "trials"
    shift_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    travel_s: float = 0.1
    min_duration_s: float = 0.0
    held_out: Mapping[str, float] = field(default_factory=dict, hash=False)

    heights_mm: ClassVar[tuple[float, ...]] = (0.0,)
    turns: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("protocol.repeats", self.repeats)
        self._require("approach", self.approach in (None, *APPROACHES), f"null or one of {', '.join(APPROACHES)}")
        object.__setattr__(self, "table", str(Path(str(self.table)).expanduser().absolute()))
        self._normalise("shift_mm", (3,), "three numbers, [x, y, z]")
        positive("protocol.travel_s", self.travel_s)
        number("protocol.min_duration_s", self.min_duration_s, 0)
        sources = COLUMNS.sources(self.columns)
        plain = {name: list(source) if name in COLUMNS.numbers else source.title for name, source in sources.items()}
        object.__setattr__(self, "columns", plain)
        object.__setattr__(self, "constants", COLUMNS.constants(self.constants))
        object.__setattr__(self, "held_out", checked_shares(self.held_out))

    @classmethod
    def for_array(cls, array: WhiskerArray, **options: Any) -> Self:
        if is_nwb(options.get("table", "")):
            own = {"angles": options["table"], "rate": SESSION_RATE}
            options |= {name: value for name, value in own.items() if options.get(name) is None}
        if str(options.get("angles")).lower() == NOTHING:
            options["angles"] = None
        return super().for_array(array, **options)

    def samples_of(self, trial: Trial) -> int:
        """How many whole samples fit in a trial."""
        return self.samples if trial.duration_s is None else max(math.floor(trial.duration_s * self.rate + 1e-6), 1)

    @property
    def reads_tables(self) -> bool:
        return True

    def to_dict(self) -> dict[str, Any]:
        options, usual = super().to_dict(), TrialProtocol(table=self.table)
        for name in _OF_SESSIONS:  # datasets from before these options keep their recipes
            if options[name] == getattr(usual, name):
                del options[name]
        is_one_file = self.table == self.angles
        return options | {"table_sha256": options["angles_sha256"] if is_one_file else file_digest(self.table)}
