"""The trials of an NWB file, as a table like any other."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.tables import InputTable, is_left_out, name_key
from sim.tables.columns import TextColumn
from sim.tables.names import some_names

log = logging.getLogger(__name__)

_TRIAL_NAMES = ("trial", "trialid", "trialnumber", "trialindex", "id")
"""The first of these columns names the trials, as it does when their spikes are read."""


def is_nwb(path: str | Path) -> bool:
    return Path(str(path)).suffix.lower() == ".nwb"


def read_nwb_trials(
    path: Path, known: Sequence[str], ignore: tuple[str, ...], intervals: str, most_rows: int
) -> InputTable:
    """Every column with one value in each row. Those that are ``known`` get that spelling, unless they are ignored.

    A row's line is its place in the table, counted from 1.
    """
    import h5py

    try:
        with h5py.File(path, "r") as file:
            tables = file.get("intervals", {})
            if intervals not in tables or "id" not in tables[intervals]:
                raise InputError(
                    f"{path} has no table of intervals called {intervals}. It has {some_names(tables) or 'none'}. "
                    "Name the table of trials with protocol.intervals=NAME."
                )
            group = tables[intervals]
            rows = len(group["id"])
            if not 0 < rows <= most_rows:
                raise InputError(f"{path} has {rows:,} trials; there must be from 1 to {most_rows:,}.")
            titles = [*map(_cell, group.attrs.get("colnames", ())), "id"]
            columns = {title: group[title][()] for title in titles if _is_plain(group, title, rows)}
    except (OSError, KeyError) as error:
        reason = error if path.exists() else "there is no such file"
        raise InputError(f"Cannot read {path} as an NWB file: {reason}.") from None

    lists = [title for title in titles if title not in columns]
    if lists:
        log.info("%s: these columns have several values in a trial, and are not kept: %s.", path, some_names(lists))
    keys = {name_key(title): title for title in columns}
    naming = next(keys[key] for key in _TRIAL_NAMES if key in keys)
    spellings = {name_key(name): name for name in known}
    cells = {"trial": TextColumn(map(_cell, columns[naming].tolist()))}
    ignored = [title for title in columns if is_left_out(title, ignore)]
    for title, values in columns.items():
        if name_key(title) not in ("id", "trial"):
            name = title if title in ignored else spellings.get(name_key(title), title)
            cells[name] = TextColumn(map(_cell, values.tolist()))
    return InputTable(path, range(1, rows + 1), cells, ",", ignored=tuple(ignored), ignore=ignore)


def _is_plain(group: Any, title: str, rows: int) -> bool:
    """Whether a column has one number or text for each row, and not a list or a reference."""
    import h5py

    node = group[title]
    if not isinstance(node, h5py.Dataset) or node.shape != (rows,) or f"{title}_index" in group:
        return False
    return node.dtype.kind in "biuf" or h5py.check_string_dtype(node.dtype) is not None


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    return str(int(value) if isinstance(value, bool) else value)
