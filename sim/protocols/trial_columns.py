"""From the columns that a lab saved to the settings of its trials, and to the records that stay with each trial."""

from __future__ import annotations

import difflib
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sim.errors import InputError
from sim.protocols.trial_nwb import is_nwb, read_nwb_trials
from sim.tables import Ignore, InputTable, ignore_list, is_ignored, name_key, name_words, read_table, top_rows
from sim.tables.files import user_path
from sim.tables.names import ignore_setting, is_note, refuse_unused

MAX_TRIALS = 100_000
IGNORE = "protocol.ignore"

Value = float | str | None
"""A cell of a further column. None is an empty one."""

_OTHER_NAMES = {"category": "class", "whisker": "follicle", "anglesfile": "angles", "anglefile": "angles"}
_OTHER_NAMES |= {"speed": "vy_mm_s", "speedmms": "vy_mm_s", "velocity": "vy_mm_s", "meshunit": "unit"}
_OTHER_NAMES |= {"set": "split", "subset": "split", "partition": "split"}
_OTHER_NAMES |= {"onset": "start_time", "endtime": "stop_time", "shape": "mesh"}
_PHYSICAL = {"mm", "cm", "um", "μm", "deg", "degrees", "rad", "hz", "x", "y", "z", "motor", "pole", "wall", "object"}
_PHYSICAL |= {"position", "pos", "location", "distance", "offset", "angle", "speed", "velocity", "duration"}
_PHYSICAL |= {"size", "scale", "radius", "diameter", "width", "height", "grit", "roughness", "friction", "stiffness"}
"""A column with one of these words in its title may describe what the whiskers meet."""
_SIMILARITY = 0.75


class ColumnSource(NamedTuple):
    """A setting is ``scale`` times the lab's column of this title, plus ``offset``."""

    title: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class ColumnNames:
    """The settings that a table can give, by whether they are numbers."""

    numbers: tuple[str, ...]
    texts: tuple[str, ...]

    @property
    def all(self) -> tuple[str, ...]:
        return *self.numbers, *self.texts

    def sources(self, columns: Any) -> dict[str, ColumnSource]:
        """The option ``columns``, checked."""
        sources = {}
        for name, given in self._settings("columns", columns, "{y_mm:[pole_position,0.001,-5]}").items():
            title, *line = (given or [""]) if isinstance(given, list | tuple) else [given]
            is_line = len(line) <= 2 and all(map(_is_number, line)) and (not line or name in self.numbers)
            if not isinstance(title, str) or not title or not is_line:
                form = ", or [title, scale, offset]" if name in self.numbers else ""
                raise InputError(f"protocol.columns gives {name} as {given!r}; it must be a column's title{form}.")
            sources[name] = ColumnSource(title, *map(float, line))
        return sources

    def constants(self, constants: Any) -> dict[str, float | str]:
        """The option ``constants``, checked."""
        settings = self._settings("constants", constants, "{mesh:pole,follicle:C2,x_mm:8}")
        for name, value in settings.items():
            if not (_is_number(value) if name in self.numbers else isinstance(value, str | int)):
                kind = "a number" if name in self.numbers else "a word"
                raise InputError(f"protocol.constants gives {name} as {value!r}; it must be {kind}.")
        return {name: float(value) if name in self.numbers else str(value) for name, value in settings.items()}

    def _settings(self, option: str, given: Any, example: str) -> dict[str, Any]:
        if not isinstance(given, Mapping | None):
            raise InputError(f"protocol.{option} is {given!r}; it must be pairs, such as {example}.")
        for name in given or ():
            if name not in self.all:
                meant = self.meant_by(str(name), self.all)
                advice = f"Did you mean {meant}?" if meant else f"Each pair begins with a setting, as in {example}."
                raise InputError(f"protocol.{option} names {name}, which is not a setting of a trial. {advice}")
        return dict(given or {})

    def meant_by(self, title: str, among: Collection[str]) -> str | None:
        """The setting of which a title may be a misspelling, another name, or the same in another unit."""
        keys = {name_key(name): name for name in among}
        stem = next(iter(name_words(title)), "")
        alike = [keys[key] for key in difflib.get_close_matches(name_key(title), keys, 1, _SIMILARITY)]
        of_stem = [name for name in self.numbers if name.partition("_")[0] == stem]
        alike = [name for name in alike if name in of_stem] + of_stem + alike
        alike.append(_OTHER_NAMES.get(name_key(title), ""))
        return next((name for name in alike if name in among), None)


@dataclass(frozen=True)
class TrialColumns:
    """A table of trials whose columns answer to the names of the settings.

    Attributes
    ----------
    table
        With a column for each setting that it has under that name, and for each of the ``further`` ones.
    further
        The titles of the lab's own columns, which stay with each trial.
    sources, constants
        The settings that are in a column of another name, and those that are the same in all trials.
    """

    table: InputTable
    names: ColumnNames
    further: tuple[str, ...] = ()
    sources: Mapping[str, ColumnSource] = field(default_factory=dict)
    constants: Mapping[str, float | str] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        path: str | Path,
        names: ColumnNames,
        ignore: Ignore = (),
        columns: Any = None,
        constants: Any = None,
        intervals: str = "trials",
    ) -> TrialColumns:
        """Read a CSV file, a workbook or an NWB file. The last three arguments are options of `sim.TrialProtocol`."""
        path, ignore = user_path(path), ignore_list(ignore)
        sources, fixed = names.sources(columns), names.constants(constants)
        if is_nwb(path):
            table = read_nwb_trials(path, names.all, ignore, intervals, MAX_TRIALS)
        else:
            required = [source.title for source in sources.values()] if sources or fixed else ["stimulus", "mesh"]
            table = _with_every_column(path, required, names.all, ignore)
        if len(table) > MAX_TRIALS:
            raise InputError(f"{path} has {len(table):,} rows; the limit is {MAX_TRIALS:,} trials. Divide the table.")
        titles = {name_key(title): title for title in table.cells}
        for name, source in sources.items():
            if name_key(source.title) not in titles:
                raise InputError(
                    f"protocol.columns takes {name} from {source.title}, but {path} has no such column. It has "
                    f"{', '.join(table.cells)}."
                )
            sources[name] = source._replace(title=titles[name_key(source.title)])
        further = tuple(title for title in table.cells if title not in names.all or title in table.ignored)
        for name in fixed:
            if name in sources or (name in table and name not in further):
                raise InputError(f"{path}: {name} is given twice, by a column and by protocol.constants.")
        return cls(replace(table, option=IGNORE), names, further, sources, fixed)

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, name: str) -> bool:
        return name in self.constants or self._source(name) is not None

    def _source(self, name: str) -> ColumnSource | None:
        is_own = name in self.table and name not in self.further
        return self.sources.get(name, ColumnSource(name) if is_own else None)

    def text(self, name: str) -> list[str]:
        """A setting in each row. It is empty where it is not given."""
        source = self._source(name)
        return self.table.text(source.title, "") if source else [str(self.constants.get(name, ""))] * len(self)

    def numbers(self, name: str) -> list[float]:
        """A setting in each row. It is NaN where it is not given."""
        source = self._source(name)
        if source is None:
            return [float(self.constants.get(name, math.nan))] * len(self)
        return (self.table.floats(source.title, math.nan) * source.scale + source.offset).tolist()

    def error(self, row: int, name: str, problem: str) -> InputError:
        """An error to raise about one row's setting, which says where that came from."""
        source, where = self._source(name), f"{self.table.path}, line {self.table.lines[row]}"
        if source is not None:
            return self.table.error(row, source.title, problem if source.title == name else f"as {name}, {problem}")
        if name in self.constants:
            return InputError(f"{where}: protocol.constants gives {name} as {self.constants[name]!r}; {problem}.")
        return InputError(
            f"{where}: there is no column {name}; {problem}. For one value in all trials, add "
            f"'protocol.constants={{{name}:VALUE}}'."
        )

    @cached_property
    def records(self) -> list[tuple[tuple[str, Value], ...]]:
        """Each row's further columns, as pairs of a title and a value."""
        columns = [[(title, value) for value in self._values(title)] for title in self.further]
        return list(zip(*columns, strict=True)) if columns else [()] * len(self)

    def _values(self, title: str) -> list[Value]:
        """Numbers, if the whole column reads as numbers."""
        try:
            return [None if math.isnan(value) else value for value in self.table.numbers(title, math.nan)]
        except InputError:
            return [cell or None for cell in self.table.text(title, "")]

    def lacking(self) -> dict[int, str]:
        """The rows in which a column that the user named as a source has no value, each with that column's title."""
        rows: dict[int, str] = {}
        for source in self.sources.values():
            rows |= {row: source.title for row, value in enumerate(self._values(source.title)) if value is None}
        return rows

    def check_further(self) -> None:
        """Refuse a column that may be meant to change the simulation: its setting would quietly keep its default."""
        table = self.table
        absent = [name for name in self.names.all if name not in self]
        used = {source.title for source in self.sources.values()}
        titles = [title for title in self.further if title not in used and not is_ignored(title, table.ignore)]
        titles = [title for title in titles if not is_note(title)]
        for title in titles:
            meant = self.names.meant_by(title, absent)
            if meant:
                raise InputError(
                    f"{table.path}: there is no column {title}. Call it {meant} if that is what it holds, or add "
                    f"'protocol.columns={{{meant}:{title}}}'. If it is a record of your own, add "
                    f"{ignore_setting(IGNORE, [*table.ignore, title])}."
                )
        physical = [title for title in titles if _PHYSICAL.intersection(name_words(title.replace("°", " deg")))]
        advice = (
            "To simulate with a column, say which setting it gives: 'protocol.columns={y_mm:[TITLE,scale,offset]}'. "
            "docs/formats.md lists the settings. A column that is left out of the simulation stays with its trial."
        )
        refuse_unused(table.path, [*physical, *table.unread], table.ignore, IGNORE, advice)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _with_every_column(path: Path, required: list[str], known: Sequence[str], ignore: tuple[str, ...]) -> InputTable:
    """A text table or a workbook. Only columns with no title, or with the title of another, stay ``unread``."""
    spellings = {name_key(name): name for name in known}
    required = list({name_key(title): spellings.get(name_key(title), title) for title in required}.values())
    table = read_table(path, required, known, ignore=ignore, option=IGNORE)
    others = [*table.unread, *table.ignored]
    if not others:
        return table
    rows = (Counter(map(name_key, row)) for row in top_rows(path, ignore=ignore, option=IGNORE))
    header = next((row for row in rows if all(row[name_key(title)] for title in table.cells)), Counter[str]())
    titles = [title for title in others if name_key(title) and header[name_key(title)] == 1]
    try:
        whole = read_table(path, [*required, *titles], known, ignore=ignore, option=IGNORE)
    except InputError:  # a workbook's formulas or merged cells can be the very reason why a column is ignored
        titles = [title for title in titles if title not in table.ignored]
        whole = read_table(path, [*required, *titles], known, ignore=ignore, option=IGNORE)
    cells = dict(table.cells) | {title: whole.cells[title] for title in titles if title in whole}
    unread = tuple(title for title in table.unread if title not in titles and not is_note(title))
    return replace(table, cells=cells, unread=unread)
