"""A lab's experiment as a table, with a row for each trial or for each set of repeats."""

from __future__ import annotations

import inspect
import logging
import math
import os
from collections import Counter
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.objects.apparatus import APPARATUS
from sim.objects.texture_names import TextureName
from sim.protocols.trial_columns import MAX_TRIALS, ColumnNames, TrialColumns, Value
from sim.stored import as_tuples
from sim.tables import Ignore, name_key
from sim.whiskers.array import WhiskerArray
from sim.whisking.kinematics import APPROACHES, RHYTHM

log = logging.getLogger(__name__)

NOTHING = "none"
SPLITS = ("train", "val", "dev", "test")

UNITS = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "in": 25.4}
_UNIT_NAMES = {"μm": "um", "micron": "um", "micrometre": "um", "inch": "in", "inche": "in"}
_UNIT_NAMES |= {"millimetre": "mm", "centimetre": "cm", "metre": "m"}
_SPLIT_NAMES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}

_OFFSET, _TURN = ("x_mm", "y_mm", "z_mm"), ("yaw_deg", "pitch_deg", "roll_deg")
_VELOCITY = ("vx_mm_s", "vy_mm_s", "vz_mm_s")
_HEAD_VELOCITY = tuple(f"head_{name}" for name in _VELOCITY)
_SIZES = ("diameter_mm", "length_mm", "height_mm", "radius_mm")
_TIMES = ("start_time", "stop_time", "duration_s", "arrive_s", "leave_s", "arrive_time", "leave_time")
_NUMBERS = (*_OFFSET, *_TURN, *_VELOCITY, "move_s", *_HEAD_VELOCITY, *_SIZES, *RHYTHM, "angles_start_s", *_TIMES)
_TEXTS = ("unit", "follicle", "approach", "motion", "angles", "class", "split", "trial", "texture")
COLUMNS = ColumnNames((*_NUMBERS, "repeats"), ("stimulus", "mesh", *_TEXTS))

Vector = tuple[float, ...]


@dataclass(frozen=True)
class Placement:
    """An object, where it stands at time 0 and how it moves.

    Attributes
    ----------
    mesh
        A file's absolute path, the name of a built-in shape, or `NOTHING`.
    scale, sizes
        mm per unit of a file, and the arguments of a built-in shape.
    follicle, offset, turn_deg
        The mesh is turned about its origin by yaw, pitch and roll, and its origin put ``offset`` mm from the follicle.
    velocity, move_s
        In mm/s, and for how long; None is the whole trial.
    approach
        The side from which it is brought there, if it is: before time 0, or else at ``arrive_s``.
    arrive_s, leave_s
        When it starts to come in from that side, and to go back, in s from the trial's start.
    texture
        The text of a `TextureName`, or None for a smooth object.
    """

    mesh: str
    follicle: str
    scale: float = 1.0
    sizes: tuple[tuple[str, float], ...] = ()
    offset: Vector = (0.0, 0.0, 0.0)
    turn_deg: Vector = (0.0, 0.0, 0.0)
    velocity: Vector = (0.0, 0.0, 0.0)
    move_s: float | None = None
    approach: str | None = None
    arrive_s: float | None = None
    leave_s: float | None = None
    texture: str | None = None


@dataclass(frozen=True)
class Trial:
    """One presentation of a stimulus, from a row of a table of trials. `run_trials` gives one with each bout.

    Attributes
    ----------
    number, repeat
        Its place among all trials and among those of its stimulus, in the table's order and from 0.
    id, line
        The table's own name for it, or else its number; and its line in the file.
    stimulus, category
        The label by which recordings are matched to it, and its class for training, which is by default that label.
    split
        ``train``, ``val``, ``dev`` or ``test``.
    placement
        The object, where it stands in mm from a follicle, and how it moves.
    whisking
        What its row sets in place of the protocol's options, as pairs of a name and a value.
    duration_s
        Its own length. None is the protocol's.
    start_s, late_s
        When its first sample begins on the session's clock, if the table has one; and how long that is after the
        table's ``start_time``, which it is only if the whiskers were not yet being tracked.
    columns
        The table's further columns, as pairs of a title and a number or a text. An empty cell is None.

    Examples
    --------
    >>> import pathlib, sim
    >>> from sim.protocols.trial_table import trials_from_table
    >>> _ = pathlib.Path("trials.csv").write_text("trial,stimulus,mesh,follicle,x_mm,repeats\\nt7,near,pole,C2,8,2\\n")
    >>> trial = trials_from_table("trials.csv", sim.mouse_array())[1]
    >>> trial.id, trial.stimulus, trial.repeat, trial.placement.offset
    ('t7/1', 'near', 1, (8.0, 0.0, 0.0))
    """

    number: int
    repeat: int
    id: str
    line: int
    stimulus: str
    category: str
    split: str
    placement: Placement
    whisking: tuple[tuple[str, Any], ...]
    duration_s: float | None = None
    start_s: float | None = None
    late_s: float = 0.0
    columns: tuple[tuple[str, Value], ...] = ()

    def shifted(self, shift_mm: Vector) -> Trial:
        """The same trial with its object moved by ``(x, y, z)`` mm."""
        if not any(shift_mm) or self.placement.mesh == NOTHING:
            return self
        offset = tuple(float(place + shift) for place, shift in zip(self.placement.offset, shift_mm, strict=True))
        return replace(self, placement=replace(self.placement, offset=offset))

    def to_dict(self) -> dict[str, Any]:
        """Plain data. What release 0.1 lacked is there only if it is set, so that its datasets can be finished."""
        data = asdict(self)
        for part, kind, names in (
            (data, Trial, ("duration_s", "start_s", "late_s", "columns")),
            (data["placement"], Placement, ("arrive_s", "leave_s", "texture")),
        ):
            for name in names:
                if part[name] == getattr(kind, name):
                    del part[name]
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Trial:
        """Read back what `to_dict` gave, after a trip through JSON."""
        placement = Placement(**{name: as_tuples(value) for name, value in data["placement"].items()})
        pairs = {name: as_tuples(data.get(name, ())) for name in ("whisking", "columns")}
        return replace(cls(**data), placement=placement, **pairs)


def trials_from_table(
    path: str | Path, array: WhiskerArray, repeats: int = 1, ignore: Ignore = (), lenient: bool = False
) -> tuple[Trial, ...]:
    """The trials of a table whose columns have the names in docs/formats.md. ``ignore`` is as in the protocol."""
    return trials_from_columns(TrialColumns.read(path, COLUMNS, ignore), array, repeats, lenient)[0]


def trials_from_columns(
    table: TrialColumns, array: WhiskerArray, repeats: int = 1, lenient: bool = False
) -> tuple[tuple[Trial, ...], dict[str, str]]:
    """The trials in the table's order, and why any others are left out, by their ids.

    Files that it names are looked for beside it. ``repeats`` is for rows that do not give their own. A further column
    that looks like a setting is refused, unless the reading is ``lenient``.
    """
    path = table.table.path
    if lenient:  # release 0.1 knew nothing of these columns, and kept no others
        table = replace(table, further=tuple(name for name in (*_TIMES, "texture") if name in table))
    else:
        table.check_further()
    cells: dict[str, list[Any]] = {name: table.text(name) for name in COLUMNS.texts}
    cells |= {name: table.numbers(name) for name in COLUMNS.numbers}
    rows = [_Row(table, at, {name: column[at] for name, column in cells.items()}) for at in range(len(table))]
    lacking = table.lacking()
    counts = [row.repeats(repeats) for row in rows]
    if sum(counts) > MAX_TRIALS:
        raise InputError(f"{path} asks for {sum(counts):,} trials; the limit is {MAX_TRIALS:,}. Divide the table.")

    trials: list[Trial] = []
    shown: Counter[str] = Counter()
    categories: dict[str, str] = {}
    ids: dict[str, int] = {}
    left_out: dict[str, str] = {}
    for row, count, first in zip(rows, counts, accumulate(counts, initial=0), strict=False):
        name = row.cells["trial"]
        if row.at in lacking:
            left_out[name or str(first)] = f"it has no {lacking[row.at]}"
            continue
        stimulus = row.stimulus()
        category = row.needed("class") if "class" in table else stimulus
        if categories.setdefault(stimulus, category) != category:
            raise row.error("class", f"an earlier row put the stimulus {stimulus} in the class {categories[stimulus]}")
        if "trial" in table and ids.setdefault(row.needed("trial"), row.line) != row.line:
            raise row.error("trial", f"line {ids[name]} has that name too")
        split = "train"
        if "split" in table:
            row.needed("split")
            split = row.choice("split", SPLITS, _SPLIT_NAMES)
        of_row: dict[str, Any] = {
            "placement": row.placement(array.whole),
            "whisking": row.whisking(),
            "duration_s": row.duration(),
            "start_s": row.given("start_time").get("start_time"),
            "columns": () if lenient else table.records[row.at],
        }
        for k in range(count):
            own_name = f"{name}/{k}" if name and count > 1 else name
            trial_id = own_name or str(first + k)
            trials.append(Trial(len(trials), shown[stimulus], trial_id, row.line, stimulus, category, split, **of_row))
            shown[stimulus] += 1
    spellings: dict[str, str] = {}
    for stimulus in shown:
        other = spellings.setdefault(stimulus.casefold(), stimulus)
        if other != stimulus:
            log.warning("%s: %s and %s differ only in case, and count as two stimuli.", path, other, stimulus)
    return tuple(trials), left_out


@dataclass(frozen=True)
class _Row:
    table: TrialColumns
    at: int
    cells: dict[str, Any]

    @property
    def line(self) -> int:
        return self.table.table.lines[self.at]

    def error(self, column: str, problem: str) -> InputError:
        return self.table.error(self.at, column, problem)

    def given(self, *columns: str) -> dict[str, float]:
        return {name: self.cells[name] for name in columns if not math.isnan(self.cells[name])}

    def vector(self, columns: tuple[str, ...]) -> Vector:
        return tuple(self.given(name).get(name, 0.0) for name in columns)

    def needed(self, column: str, why: str = "every row needs one") -> str:
        if not self.cells[column]:
            raise self.error(column, why)
        return self.cells[column]

    def choice(self, column: str, valid: Any, other_names: dict[str, str] | None = None) -> str:
        key = name_key(self.cells[column]).replace("meter", "metre")
        key = (other_names or {}).get(key.removesuffix("s"), key)
        if self.cells[column] and key not in valid:
            raise self.error(column, f"it must be one of {', '.join(valid)}")
        return key

    def stimulus(self) -> str:
        """Where the table has no labels, the class or else the object serves as one."""
        if "stimulus" in self.table:
            return self.needed("stimulus")
        return self.needed("class") if "class" in self.table else Path(self.needed("mesh")).stem

    def duration(self) -> float | None:
        times = self.given("start_time", "stop_time", "duration_s")
        if "start_time" in self.table and "start_time" not in times:
            raise self.error("start_time", "every row needs one")
        lengths = {"duration_s": times["duration_s"]} if "duration_s" in times else {}
        if "stop_time" in times:
            lengths["stop_time"] = self.since_start("stop_time")
        for name, length in lengths.items():
            if length <= 0:
                raise self.error(name, "a trial must end after it starts")
        return min(lengths.values(), default=None)

    def since_start(self, column: str) -> float:
        """A time on the session's clock, counted from the trial's start."""
        if not self.given("start_time"):
            raise self.error("start_time", f"{column} is on the session's clock, and so needs each trial's start")
        return round(self.cells[column] - self.cells["start_time"], 9)

    def coming_and_going(self) -> tuple[float | None, float | None]:
        times = []
        for event in ("arrive", "leave"):
            given = self.given(f"{event}_s", f"{event}_time")
            if len(given) > 1:
                raise self.error(f"{event}_time", f"{event}_s is given too, so leave one of them out")
            times.append(self.since_start(f"{event}_time") if f"{event}_time" in given else given.get(f"{event}_s"))
        arrive_s, leave_s = times
        if arrive_s is not None and leave_s is not None and leave_s <= arrive_s:
            raise self.error(next(iter(self.given("leave_s", "leave_time"))), "the object must leave after it arrives")
        return arrive_s, leave_s

    def repeats(self, default: int) -> int:
        count = float(self.given("repeats").get("repeats", default))
        if not count.is_integer() or count < 1:
            raise self.error("repeats", "it must be a whole number, 1 or more")
        return int(count)

    def file(self, column: str, hint: str = "") -> str:
        for name in (self.cells[column], self.cells[column].replace("\\", "/")):
            path = (self.table.table.path.parent / os.path.expanduser(name)).absolute()  # noqa: PTH111 (never raises)
            if os.path.isfile(path):  # noqa: PTH113 (nor does this, for a name that is too long)
                return str(path)
        raise self.error(column, f"there is no file {path}{hint}")

    def placement(self, array: WhiskerArray) -> Placement:
        shape = self.needed("mesh", f"give a file, or one of {', '.join(APPARATUS)} and {NOTHING}").casefold()
        if shape in (NOTHING, "air"):
            return Placement(NOTHING, array.names[0])
        unit, sizes = self.choice("unit", UNITS, _UNIT_NAMES), self.given(*_SIZES)
        if shape in APPARATUS:
            mesh, takes = shape, [f"{name}_mm" for name in inspect.signature(APPARATUS[shape]).parameters]
            if unit not in ("", "mm"):
                raise self.error("unit", f"the built-in {shape} is in mm")
        else:
            mesh, takes = self.file("mesh", f", and the built-in ones are {', '.join(APPARATUS)} and {NOTHING}"), []
            self.needed("unit", f"most mesh files do not record their unit, so give one of {', '.join(UNITS)}")
        for name, size in sizes.items():
            if name not in takes:
                raise self.error(name, f"{self.cells['mesh']} has no such setting, so leave it empty")
            if size <= 0:
                raise self.error(name, "it must be above 0")
        follicle = self.needed("follicle", "name the whisker whose base x_mm, y_mm and z_mm count from")
        found = array.find(follicle)
        if not found:
            raise array.name_error(follicle, str(self.error("follicle", array.lacks(follicle))))
        if len(found) > 1:
            raise self.error("follicle", f"say which: {' or '.join(array.names[w] for w in found)}")
        for name in _OFFSET:
            if name in self.table and not self.given(name):
                raise self.error(name, "an object needs its place, so write 0 if that is meant")
        move_s = self.given("move_s").get("move_s")
        if move_s is not None and move_s <= 0:
            raise self.error("move_s", "it must be above 0, or empty for the whole trial")
        return Placement(
            mesh,
            array.names[found[0]],
            UNITS[unit or "mm"],
            tuple((name.removesuffix("_mm"), size) for name, size in sizes.items()),
            self.vector(_OFFSET),
            self.vector(_TURN),
            self.vector(_VELOCITY),
            move_s,
            self.choice("approach", APPROACHES) or None,
            *self.coming_and_going(),
            texture=self.texture(),
        )

    def texture(self) -> str | None:
        text = self.cells["texture"]
        try:
            return str(TextureName.read(text, self.table.table.path.parent)) if text else None
        except InputError as error:
            raise self.error("texture", f"{str(error)[0].lower()}{str(error)[1:-1]}") from None

    def whisking(self) -> tuple[tuple[str, Any], ...]:
        own: dict[str, Any] = self.given(*RHYTHM, "angles_start_s")
        if self.cells["angles"]:
            own["angles"] = self.file("angles")
        if self.choice("motion", ("whisk", "passive"), {"whisking": "whisk", "still": "passive"}) == "passive":
            moving = [name for name in ("angles", "amplitude_deg") if own.get(name)]
            if moving:
                raise self.error(moving[0], "passive whiskers do not move, so leave it empty or set motion to whisk")
            own = {"setpoint_deg": 0.0} | own | {"amplitude_deg": 0.0, "angles": None}
        if self.given(*_HEAD_VELOCITY):
            own["head_velocity_mm_s"] = self.vector(_HEAD_VELOCITY)
        return tuple(own.items())
