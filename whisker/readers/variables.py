"""The named arrays of a file, of any format. Each is loaded only when it is used, and what was not used is known."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from neuro.errors import some
from sim.files.variables import FileError as FileError
from sim.files.variables import Variable, held, reading
from sim.files.variables import check_size as check_size
from sim.files.variables import group as group
from sim.tables import name_words
from whisker.errors import InputError
from whisker.readers.labels import Labels
from whisker.readers.options import ReadOptions
from whisker.readers.vocabulary import FACTS, NAMES, TIMES, is_among

SAMPLE_ROWS = 2000

_IN_TURN = ("onset", "spike_units", "animal", "session", "stop_time")
"""Roles that go to the earliest of their usual names. For the others, only the very first name settles a doubt."""


class Variables:
    """The variables of one file, without those that the user ignores. A part of a struct is called ``outer/inner``."""

    is_table = False

    def __init__(self, path: str | Path, found: Mapping[str, Variable], options: ReadOptions) -> None:
        self.path, self.options = path, options
        self._ignored = [name for name in found if options.hides(name)]
        self._found = {name: variable for name, variable in found.items() if name not in self._ignored}
        self._used: set[str] = set()
        self._roles: dict[str, str] = {}
        self._loaded: dict[str, np.ndarray] = {}
        self._labels: dict[str, Labels] = {}
        self._members: dict[str, np.ndarray] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._found))

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def __getitem__(self, name: str) -> Variable:
        return self._found[name]

    def reading(self) -> AbstractContextManager[None]:
        return reading(self.path)

    def use(self, *names: str) -> None:
        self._used.update(names)

    def unused(self) -> list[str]:
        """The variables that have been neither used nor ignored."""
        return [name for name in self._found if name not in self._used]

    def not_used(self) -> list[str]:
        """For the summary: the unused variables and the ignored ones."""
        return [*self.unused(), *self._ignored]

    def vectors(self, size: int) -> list[str]:
        """The unused variables that have one value for each of so many things."""
        return [name for name in self.unused() if self[name].is_vector and self[name].size == size]

    def supply(self, role: str, value: Any, unit: str | None = None) -> None:
        """Give a role to something that an opener has worked out from the file."""
        name = role if role not in self else f"the {role}"
        self._found[name] = held(value, unit)
        self._roles[role] = name
        self.use(name)

    def role_of(self, name: str) -> str | None:
        return next((role for role, own in self._roles.items() if own == name), None)

    def restate(self, name: str, **facts: Any) -> None:
        """Change what is known of a variable, such as its unit."""
        self._found[name] = self[name]._replace(**facts)

    def find(self, role: str, size: int | None = None, usual: Sequence[str] | None = None) -> str | None:
        """The variable with this role: the one that the user names, or else one of this size with a usual name."""
        found = self.find_all(role, size, usual)
        if len(found) > 1:
            raise InputError(f"{self.options.naming(role)} takes one name, and not {some(found)}.")
        return found[0] if found else None

    def require(self, role: str) -> str:
        """As `find`, for a role that some variable must have."""
        name = self.find(role)
        if name is None:
            raise InputError(
                f"It has no {role.replace('_', ' ')} among {self.listed()}. Say which with "
                f"{self.options.naming(role)}=NAME."
            )
        return name

    def find_all(self, role: str, size: int | None = None, usual: Sequence[str] | None = None) -> list[str]:
        """As `find`, for a role that the user may give to several variables together."""
        if role in self._roles:
            return [self._roles[role]]
        given = [self.resolve(name, self.options.naming(role)) for name in self.options.named(role)]
        found = given or self.candidates(role, size, usual)
        if not given and len(found) > 1:
            raise InputError(
                f"Any of {some(found)} could be the {role.replace('_', ' ')}. Say which with "
                f"{self.options.naming(role)}=NAME."
            )
        if len(found) == 1:
            self._roles[role] = found[0]
        self.use(*found)
        return found

    def of_size(self, role: str, size: int) -> list[str]:
        """As `find_all`, for a role that may be meant for another part of the recording, such as ``trial``.

        It finds only variables of this size, even among those that the user names, and only once.
        """
        given = [self.lookup(name) for name in self.options.named(role)]
        if role in self._roles or not all(name in self and self[name or ""].size == size for name in given):
            return []
        return self.find_all(role, size)

    def candidates(self, role: str, size: int | None = None, usual: Sequence[str] | None = None) -> list[str]:
        """The unused variables that have the best claim to a role by their names."""
        usual = (NAMES | FACTS)[role] if usual is None else usual
        timed = role in TIMES
        names = [
            name for name in (self.unused() if size is None else self.vectors(size)) if is_among(name, usual, timed)
        ]
        names = [name for name in names if self.options.finds(role, name, Path(self.path))]
        if role in ("onset", "start_time", "stop_time"):
            names = [name for name in names if self.is_table or not self._dates_the_session(name)]
        # A place in a list gives way to the file's own id, as trial_index does to trial_id.
        names = [name for name in names if name_words(name)[-1:] != ["index"]] or names
        for best in usual if role in _IN_TURN else usual[:1]:
            found = [name for name in names if is_among(name, [best], timed)]
            if found:
                return found
        return names

    def _dates_the_session(self, name: str) -> bool:
        """Whether a variable gives dates, times of day or the end of the whole session, and so times no trial."""
        if self[name].size == 1 and is_among(name, ["end_time"], timed=True):
            return True
        if not self[name].is_vector or self.holds_numbers(name):
            return False
        try:
            return any(re.search(r"\d[-/:]\w", label) for label in self.sample(name).names)
        except InputError:  # a date that only MATLAB can read
            return True

    def holds_numbers(self, name: str) -> bool:
        try:
            return self.load(name).dtype.kind in "biuf"
        except InputError:
            return False

    def has(self, role: str, usual: Sequence[str] | None = None) -> bool:
        """Whether the file has a variable with this role. Nothing is marked as used, and nothing refused."""
        given = self.options.named(role)
        if role in self._roles:
            return True
        return self.lookup(given[0]) is not None if given else bool(self.candidates(role, usual=usual))

    def lookup(self, name: str) -> str | None:
        """The variable that the user means by a name, whatever its case and punctuation."""
        if name in self._found:
            return name
        outer, _, inner = name.strip("/").rpartition("/")
        struct = self.lookup(outer) if outer else None
        if struct is not None and self[struct].members is not None and self[struct].size == 1:
            members = self.members(struct).item()
            if inner in members:
                self._found[name] = members[inner]
                self.use(struct)
                return name
        alike = [each for each in self._found if is_among(each, [name])]
        return alike[0] if len(alike) == 1 else None

    def resolve(self, name: str, option: str) -> str:
        found = self.lookup(name)
        if found is None:
            raise InputError(f"It has no {name!r}, which {option} asks for. It has {self.listed()}.")
        return found

    def members(self, name: str) -> np.ndarray:
        """An array with a dict of variables for each element of a struct."""
        if name not in self._members:
            read = self[name].members
            self._members[name] = np.empty(0, object) if read is None else read()
        return self._members[name]

    def record(self, struct: str, members: Mapping[str, Variable]) -> "Variables":
        """The variables of one element of a struct, with those beside it. Names may still begin with the struct's."""
        self.use(struct)
        shared = {name: variable for name, variable in self._found.items() if variable.members is None}
        names = {role: [name.removeprefix(f"{struct}/") for name in self.options.named(role)] for role in NAMES}
        return Variables(self.path, {**shared, **members}, replace(self.options, names=names))

    def contents(self) -> dict[str, tuple[int, ...]]:
        """The shape of each variable, and of the parts of each struct."""
        shapes = {}
        for name in self:
            shapes[name] = self[name].shape
            for record in self.members(name).flat[:1]:
                shapes |= {f"{name}/{inner}": variable.shape for inner, variable in record.items()}
        return shapes

    def listed(self) -> str:
        return some(self.contents(), 20) or "nothing"

    def load(self, name: str) -> np.ndarray:
        """A variable's values. Looking at them does not make it used."""
        if name not in self._loaded:
            self._loaded[name] = self[name].load(name)
        return self._loaded[name]

    def numbers(self, name: str, missing: bool = True) -> np.ndarray:
        """Real numbers, in the file's own type. Unless they may be ``missing``, a table refuses an empty cell."""
        return real_numbers(self.load(name), name)

    def labels(self, name: str) -> Labels:
        if name not in self._labels:
            self._labels[name] = self._read_labels(name)
        return self._labels[name]

    def _read_labels(self, name: str) -> Labels:
        if not self[name].is_vector:
            raise InputError(f"{name!r} must be a list of labels, not of shape {self[name].shape}.")
        return Labels.of(self.load(name))

    def sample(self, name: str) -> Labels:
        """The labels of some rows, evenly spread: enough to tell what kind of thing a long variable holds."""
        values = self.load(name).ravel()
        return Labels.of(values[:: max(len(values) // SAMPLE_ROWS, 1)])

    def ids(self, names: Iterable[str]) -> Labels:
        """Labels of which none may be missing. Several variables give one label together, as ``first/second``."""
        parts = []
        for name in names:
            labels = self.labels(name)
            if "" in labels.names:
                row = int(np.argmax(labels.codes == labels.names.index("")))
                raise self.error(row, name, "every row needs one")
            parts.append(labels)
        return reduce(Labels.joined, parts)

    def error(self, row: int, name: str, problem: str) -> InputError:
        """An error to raise about one value."""
        value = self.labels(name).tolist()[row]
        return InputError(f"{name!r} is {repr(value) if value else 'empty'} at entry {row + 1} (from 1); {problem}.")

    def fact(self, role: str) -> Any:
        """A single value that the file gives, such as its frame rate, or None."""
        name = self.find(role)
        if name is None:
            return None
        values = self.load(name).ravel()
        if not len(values) or (values != values[0]).any():
            raise InputError(f"{name!r} must be one value, but holds {some(values[:6].tolist()) or 'none'}.")
        value = np.asarray(values[0]).item()
        return value.decode() if isinstance(value, bytes) else value


class ColumnView:
    """Columns with a value for each unit or each trial, which may be picked from longer variables."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._columns: dict[str, tuple[Variables, np.ndarray | None]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def add(self, variables: Variables, names: Iterable[str], rows: np.ndarray | None = None) -> "ColumnView":
        """Take in variables, with the row of theirs that goes with each of ours. Row -1 gives a missing value."""
        self._columns |= dict.fromkeys(names, (variables, rows))
        return self

    def use(self, name: str) -> None:
        self._columns[name][0].use(name)

    def is_text(self, name: str) -> bool:
        variables = self._columns[name][0]
        try:
            return variables.is_table or variables.load(name).dtype.kind in "OSU"
        except InputError:  # such as a date that only MATLAB can read, which matters only if it is used
            return False

    def labels(self, name: str) -> Labels:
        variables, rows = self._columns[name]
        labels = variables.labels(name)
        if rows is None:
            return labels
        codes = np.full(len(rows), len(labels.names))
        codes[rows >= 0] = labels.codes[rows[rows >= 0]]
        present, codes = np.unique(codes, return_inverse=True)
        names = [*labels.names, ""]
        return Labels.of_codes(codes, [names[code] for code in present])


def real_numbers(values: Any, name: str) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name!r} must be an array of real numbers.")
    return values.astype(np.int8) if values.dtype == bool else values
