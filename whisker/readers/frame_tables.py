"""A stimulus in a table with a row for each frame."""

import re

import numpy as np

from neuro.errors import some
from sim.tables import name_key
from whisker.errors import InputError
from whisker.readers.columns import FRAME_COLUMNS, Columns
from whisker.readers.selection import is_flag_name
from whisker.readers.source import Source
from whisker.readers.vocabulary import FACTS

_ROW_NUMBERS = re.compile(r"|index|unnamed\d+")


def gather_stimulus(source: Source, columns: Columns) -> None:
    """Find the columns of times, frame numbers and the like, and supply the stimulus from those that are left."""
    columns.refuse_summaries()
    has_times = columns.find("frame_times", usual=FRAME_COLUMNS) is not None
    for role in ("trial", "filters", "bad_bins", "stimulus_id", "split", "covariates"):
        columns.find_all(role)
    described = [*columns.candidates("eye"), *(name for role in FACTS for name in columns.candidates(role))]
    described += filter(None, map(columns.lookup, [*source.options.named("eye"), *(source.options.where or ())]))
    names = [name for name in columns.unused() if name not in described]

    plain = [name for name in names if _ROW_NUMBERS.fullmatch(name_key(name)) or not re.search(r"\d", name)]
    counters = columns.table.frame_counters(plain) if len(names) > 1 else []
    counter = columns.find("frame_numbers", usual=counters[:1])
    if not has_times and counter is None and source.options.reads("empty rows"):
        columns.keep_rows(columns.table.rows_as_frames())
    names = [name for name in names if name not in (*counters, counter) and not _ROW_NUMBERS.fullmatch(name_key(name))]
    bars = _bars(source, columns, [name for name in names if not is_flag_name(name) or len(names) == 1])
    columns.use(*bars)
    columns.supply("stimulus", np.column_stack([columns.numbers(name) for name in bars]))


def _bars(source: Source, columns: Columns, names: list[str]) -> list[str]:
    """The stimulus's columns, in their order in space."""
    beginnings = tuple(source.options.named("stimulus"))
    bars = [name for name in names if name.startswith(beginnings)] if beginnings else names
    numbered = [name for name in bars if re.search(r"\d", name)]
    if 1 < len(numbered) < len(bars):
        source.notes.append(f"Its columns {some(name for name in bars if name not in numbered)} are not used.")
        bars = numbered
    stems = {name_key(re.sub(r"\d", "", name)) for name in bars}
    if len(stems) != 1:
        raise InputError(
            f"The stimulus is one column, or numbered ones such as bar1 and bar2, but it has {columns.listed()}. "
            "Say how their names begin with dataset.names.stimulus=NAME."
        )
    # Whole numbers give the order. Positions such as x-1 or x0.25 stay as they are in the file.
    parts = [re.split(r"(\d+)", name.casefold()) for name in bars]
    if len({tuple(each[::2]) for each in parts}) == 1 and len(parts[0]) == 3:
        return sorted(bars, key=lambda name: int(re.sub(r"\D", "", name)))
    return bars
