"""Which whiskers the columns of a tracking table belong to."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sim.errors import InputError, UnknownWhiskerError
from sim.tables import InputTable, name_key, name_words
from sim.tables.columns import Rows
from sim.tables.names import ignore_setting, some_names
from sim.tracking.names import NUMBERED, label_key, meaning_of
from sim.whiskers.array import Floats, WhiskerArray

HEAD = ("head_x_mm", "head_y_mm", "head_z_mm", "head_yaw_deg", "head_pitch_deg", "head_roll_deg")

POINTS = (
    "holds tracked points, and not angles. Those of DeepLabCut and SLEAP are turned into angles by sim.read_tracking "
    "and by protocol.angles=FILE, if the file is as the tracker saved it."
)
"""What is said of a pose tracker's table, after its name."""

_WHISKER_TITLES = ("whisker", "whiskerid", "whiskername", "whiskerlabel", "whiskeridentity", "wid")
_LIKE_A_WHISKER = re.compile(r"(left|right|l|r)?([a-z]{0,2}\d+|alpha|beta|gamma|delta|[α-ω])(left|right|l|r)?")
_WORDS = {"angle", "angles", "protraction", "theta", "θ", "whisker", "whiskers", "deg", "degrees", "rad", "radians"}


@dataclass(frozen=True, eq=False)
class AngleColumn:
    """The angles of some ``whiskers`` of the untrimmed array, or of all if that list is empty.

    In a table with a row for each whisker and frame, they are only some ``rows`` of the column.
    """

    title: str
    whiskers: list[int]
    rows: Rows | None = None


def whisker_column(table: InputTable) -> str | None:
    """The column that says whose angle each row holds, if there is one."""
    return next((title for title in table.cells if name_key(title) in _WHISKER_TITLES), None)


def is_pose_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a table's first rows are the header of DeepLabCut, or of a tracker that follows it."""
    return {"bodyparts", "coords"} <= {name_key(row[0]) for row in rows[:6]}


def has_points(titles: Iterable[str]) -> bool:
    """Whether there are pairs of columns such as tip_x and tip_y."""
    names = {tuple(name_words(title)) for title in titles}
    return any((*words[:-1], "y") in names for words in names if len(words) > 1 and words[-1] == "x")


def holds_points(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a table's first rows are those of DeepLabCut or SLEAP."""
    return is_pose_header(rows) or any("frameidx" in map(name_key, row) and has_points(row) for row in rows[:6])


def is_curvature_or_touch(title: str, array: WhiskerArray) -> bool:
    """Whether a column holds what a whisker met. That is the result of a movement, and no part of it."""
    meaning = meaning_of(title)
    return bool(meaning and meaning.quantity != "angle" and (not meaning.owner or array.find(meaning.owner)))


def is_angle(title: str, array: WhiskerArray) -> bool:
    """Whether a title is that of a column of angles for this array."""
    return bool(name_words(title)) and (not _owner(title) or bool(whiskers_of(title, array)))


def is_renamed_angle(title: str, array: WhiskerArray) -> bool:
    """Whether a title is that of a column of angles for a whisker that has since been renamed."""
    return array.was_renamed(_owner(title))


def angle_columns(
    table: InputTable, titles: Iterable[str], array: WhiskerArray, whisker_names: Mapping[str, str]
) -> list[AngleColumn]:
    """Those among the titles that hold angles. ``whisker_names`` maps the table's own names to the array's."""
    given = {}
    for own, name in whisker_names.items():
        given[label_key(own)] = whiskers_of(name, array)
        if not given[label_key(own)]:
            raise array.name_error(name, f"whisker_names has {name}, but {array.lacks(name)}.")
    by_row, columns = whisker_column(table), []
    for title in titles:
        owner = _owner(title)
        whiskers = given.get(name_key(title)) or given.get(owner) or whiskers_of(title, array)
        if whiskers:
            columns.append(AngleColumn(title, whiskers))
        elif is_angle(title, array):
            columns += [AngleColumn(title, [])] if by_row is None else _by_row(table, title, by_row, array, given)
        elif array.was_renamed(owner):
            raise array.name_error(owner, f"{table.path} has a column {title}, but {array.lacks(owner)}.")
        elif _LIKE_A_WHISKER.fullmatch(owner):
            raise UnknownWhiskerError(
                f"{table.path} has a column {title}, but {array.lacks(owner)}. Say which whisker it is, as in "
                f"'protocol.whisker_names={{{name_key(title)}:{array.names[0]}}}', or add "
                f"{ignore_setting(table.option, [*table.ignore, title])}."
            )
        elif owner.startswith("head"):
            raise InputError(
                f"{table.path} has a column {title}. Those for the head are {', '.join(HEAD)}. Convert and rename it, "
                f"or add {ignore_setting(table.option, [*table.ignore, title])}."
            )
    first: dict[tuple[int, ...], AngleColumn] = {}
    for column in columns:
        other = first.setdefault(tuple(column.whiskers), column)
        if other is not column and other.title == column.title and column.rows is not None and by_row is not None:
            raise table.error(column.rows[0], by_row, "an earlier row has another name for the same whisker")
        if other is not column:
            raise InputError(f"{table.path}: {other.title} and {column.title} are the same angle. Keep one.")
    return columns


def _owner(title: str) -> str:
    """What is left of a title without the words for an angle and its unit."""
    return "".join(word for word in name_words(title) if word not in _WORDS)


def whiskers_of(name: str, array: WhiskerArray) -> list[int]:
    """The whiskers that a name stands for. It may be that of a whole side."""
    owner = _owner(name)
    if not owner:
        return []
    side = {"left": -1, "l": -1, "right": 1, "r": 1}.get(owner, 0)
    return array.find(name) or array.find(owner) or np.flatnonzero(array.sides == side).tolist()


def _by_row(
    table: InputTable, title: str, by_row: str, array: WhiskerArray, given: Mapping[str, list[int]]
) -> list[AngleColumn]:
    codes, names = table.labels(by_row)
    owners = []
    for code, name in enumerate(names):
        whiskers = given.get(label_key(name)) or array.find(name) or whiskers_of(name, array)
        if whiskers or (len(names) == 1 and label_key(name).isdecimal()):  # one tracked whisker moves them all
            owners.append(whiskers)
            continue
        row = int(np.argmax(codes == code))
        if NUMBERED.fullmatch(name):
            example = ",".join(f"{own}:{whisker}" for own, whisker in zip(names[:3], array.names, strict=False))
            problem = (
                f"there is a row for each whisker and frame, but the whiskers have only numbers ({some_names(names)}). "
                f"Say which they are, as in 'protocol.whisker_names={{{example}}}', and delete the rows of any "
                "that were not identified"
            )
            raise table.error(row, by_row, problem)
        raise array.name_error(_owner(name), str(table.error(row, by_row, array.lacks(_owner(name)))))
    return [AngleColumn(title, whiskers, np.flatnonzero(codes == code)) for code, whiskers in enumerate(owners)]


def whisker_shares(array: WhiskerArray, columns: list[AngleColumn]) -> Floats | None:
    """``(column, whisker)``. A whisker takes its most particular column, or else the mean on its side."""
    if len(columns) <= 1:
        return None
    whole = array.whole
    weights = np.zeros((len(columns), len(array)))
    for w, name in enumerate(array.names):
        place = whole.names.index(name)
        own = [c for c, column in enumerate(columns) if place in column.whiskers or not column.whiskers]
        own = sorted(own, key=lambda c: len(columns[c].whiskers) or math.inf)[:1]
        beside = [c for c, column in enumerate(columns) if whole.sides[place] in whole.sides[column.whiskers]]
        chosen = own or beside or list(range(len(columns)))
        weights[chosen, w] = 1 / len(chosen)
    return weights
