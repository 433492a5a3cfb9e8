"""The opener of Neurodata Without Borders (NWB 2) files: their units and their tables of intervals.

They are read with h5py alone. PyNWB takes seconds to import, and would load the extensions that a file carries.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from neuro.errors import some
from neuro.rsa.labelled import as_label
from sim.files.hdf5 import check_written, hdf5_values
from sim.tables import ignore_list, is_ignored
from whisker.errors import InputError
from whisker.readers.arrays import hdf5_variable
from whisker.readers.labels import Labels
from whisker.readers.options import ReadOptions
from whisker.readers.selection import is_quality_name
from whisker.readers.source import Source
from whisker.readers.variables import Variable, Variables, check_size, held

_ELECTRODES = "general/extracellular_ephys/electrodes"
_INVALID = "intervals/invalid_times"
_PROBE_COLUMNS = ("electrode_group", "group_name", "probe_id", "probe")
_DEPTH = 3
"""How far below a top-level group objects are looked for: a module, a container in it, and the object."""


def open_nwb(
    path: Path, file: h5py.File, name: str, options: ReadOptions, needs_trials: bool, own_trials: bool = True
) -> Source:
    """The units and, unless another file has them, its ``own_trials``.

    A use that ``needs_trials`` takes the only table of intervals, whatever its name. A fit to a stimulus takes no table
    but ``trials`` unless it is told to.
    """
    table = _units_table(file, options)
    ids = _unit_ids(table)
    spikes = Variables(path, {}, options)
    spikes.supply("spike_times", held(dict(zip(ids, _ragged(table, "spike_times", len(ids)), strict=True)), "s"))
    spikes.supply("neurons", np.array(ids, str))
    columns = _columns(table)
    columns = _electrode_columns(file, table) | columns
    del columns["id"]
    described = Variables(path, columns, options)
    described.supply("id", np.array(ids, str))
    source = Source(name, options, spikes, unit_columns=described, is_one_clock=True)
    if "obs_intervals" in table and not options.hides("obs_intervals"):
        intervals = _ragged(table, "obs_intervals", len(ids))
        source.observed = {id_: each.load("obs_intervals") for id_, each in zip(ids, intervals, strict=True)}
    return _with_trials(source, file, ids, columns, needs_trials, own_trials)


def open_regions(path: Path, series: h5py.Group, name: str, options: ReadOptions, own_trials: bool) -> Source:
    """As `open_nwb`, for the regions of interest whose responses a series holds. The caller supplies those."""
    responses = Variables(path, {}, options)
    source = Source(name, options, responses, is_one_clock=True)
    ids, columns = list[str](), dict[str, Variable]()
    if "rois" in series:
        table = series.file[series["rois"].attrs["table"]]
        all_ids, rows = _unit_ids(table), hdf5_variable(series["rois"]).load("rois")
        ids, columns = [all_ids[row] for row in rows], _columns(table)
        if "iscell" in table and table["iscell"].ndim == 2:  # Suite2p's verdict, and beside it a probability
            columns["iscell"] = held(hdf5_variable(table["iscell"]).load("iscell")[:, 0])
        del columns["id"]
        responses.supply("neurons", np.array(ids, str))
        source.unit_columns = Variables(path, columns, options)
        source.unit_columns.supply("id", np.array(all_ids, str))
    return _with_trials(source, series.file, ids, {}, False, own_trials)


def has_units(file: h5py.File) -> bool:
    return "units" in file or any("spike_times_index" in node for _, node in groups_under(file, "processing"))


def _with_trials(
    source: Source, file: h5py.File, ids: list[str], columns: dict[str, Variable], needs_trials: bool, own_trials: bool
) -> Source:
    """The source, with the file's animal, its trials and its invalid times."""
    path, options = source.spikes.path, source.options
    if "general/subject/subject_id" in file:
        source.animal = as_label(file["general/subject/subject_id"][()])

    tables = _interval_tables(file, options)
    chosen = _chosen_tables(tables, options, needs_trials) if own_trials else []
    source.unused += [name for name in tables if name not in chosen]
    source.trials = Variables(path, _joined([_columns(tables[name]) for name in chosen]), options)
    if _INVALID in file and not options.hides("invalid_times"):
        source.trials.supply("invalid_times", _invalid_times(file, source, ids, columns), "s")
    return source


def groups_under(file: h5py.File, *places: str) -> Iterator[tuple[str, h5py.Group]]:
    """The groups in some places of the file, with their paths."""
    level = [(place, file[place]) for place in places if place in file]
    for _ in range(_DEPTH):
        level = [(f"{path}/{name}", node) for path, parent in level for name, node in _subgroups(parent)]
        yield from level


def _subgroups(parent: h5py.Group) -> list[tuple[str, h5py.Group]]:
    """Those that are the group's own, and not links to other parts of the file."""
    own = {name: parent.get(name) for name in parent if not isinstance(parent.get(name, getlink=True), h5py.SoftLink)}
    return [(name, node) for name, node in own.items() if isinstance(node, h5py.Group)]


def one_of_groups(found: dict[str, h5py.Group], role: str, options: ReadOptions) -> str | None:
    """The path of the group that the user names, by its path or its own name, or of the only one."""
    given = options.named(role)
    if given:
        chosen = [path for path in found if f"/{path}".endswith(f"/{given[0].strip('/')}")]
        chosen = [path for path in chosen if path == given[0].strip("/")] or chosen
    else:
        chosen = list(found)
    if len(chosen) > 1 or (given and not chosen):
        raise InputError(
            f"Say which is the {role.replace('_', ' ')} with {options.naming(role)}=NAME. It has "
            f"{some(found, 20) or 'none'}."
        )
    return chosen[0] if chosen else None


def _units_table(file: h5py.File, options: ReadOptions) -> h5py.Group:
    groups = {"units": file["units"]} if "units" in file else {}
    if options.reads("processed units"):
        groups |= dict(groups_under(file, "processing"))
    found = {
        path: node for path, node in groups.items() if "spike_times_index" in node and not is_hidden(path, options)
    }
    path = one_of_groups(found, "spike_times", options)
    if path is None:
        raise InputError("It has no units table with spike times, either under units or under processing.")
    return found[path]


def is_hidden(path: str, options: ReadOptions) -> bool:
    return options.hides(path) or options.hides(path.rpartition("/")[2])


def _unit_ids(table: h5py.Group) -> list[str]:
    """Each row is a neuron, even where probes that were sorted apart have left the same id on several."""
    ids = Labels.of(hdf5_variable(table["id"]).load("id")).tolist()
    rows = Counter(ids)
    return [id_ if rows[id_] == 1 else f"{id_} (row {row})" for row, id_ in enumerate(ids)]


def _ragged(table: h5py.Group, column: str, rows: int) -> list[Variable]:
    """A variable for each row of a column that has a list in each."""
    data = table[column]
    check_size(repr(data.name), data.shape, data.dtype.itemsize)
    check_written(data)
    stops = hdf5_variable(table[f"{column}_index"]).load(f"{column}_index").astype(np.int64)
    starts = np.concatenate([[0], stops[:-1]])
    if len(stops) != rows or (rows and ((stops < starts).any() or stops[-1] != len(data))):
        raise InputError(f"It is damaged: {column}_index does not divide the {len(data):,} {column} into {rows} rows.")
    spans = zip(starts.tolist(), stops.tolist(), strict=False)
    return [Variable((b - a, *data.shape[1:]), partial(data.__getitem__, slice(a, b))) for a, b in spans]


def _columns(table: h5py.Group) -> dict[str, Variable]:
    """The columns with one value in each row. A list of tags becomes one text, and a reference its object's name."""
    found = {}
    for name, column in table.items():
        is_index = name.endswith("_index") and name.removesuffix("_index") in table
        if is_index or not isinstance(column, h5py.Dataset) or column.ndim != 1 or column.dtype.names:
            continue
        if f"{name}_index" in table:
            if h5py.check_string_dtype(column.dtype):
                found[name] = Variable(table[f"{name}_index"].shape, partial(_tags_as_text, table, name))
        elif h5py.check_ref_dtype(column.dtype):
            found[name] = Variable(column.shape, partial(_referenced_names, column))
        else:
            found[name] = hdf5_variable(column)._replace(unit="s")
    return found


def _tags(table: h5py.Group, column: str) -> list[list[str]]:
    rows = _ragged(table, column, len(table[f"{column}_index"]))
    return [[as_label(tag) for tag in row.load(column)] for row in rows]


def _tags_as_text(table: h5py.Group, column: str) -> np.ndarray:
    return np.array([",".join(tags) for tags in _tags(table, column)], str)


def _referenced_names(column: h5py.Dataset) -> np.ndarray:
    return np.array([column.file[each].name.rpartition("/")[2] if each else "" for each in column[()]], str)


def _electrode_columns(file: h5py.File, units: h5py.Group) -> dict[str, Variable]:
    """What the table of electrodes says of each unit's first or peak channel, such as its ``location``."""
    if _ELECTRODES not in file:
        return {}
    electrodes, count = file[_ELECTRODES], len(units["id"])
    if "peak_channel_id" in units:  # as the Allen Institute links them
        places = {id_: row for row, id_ in enumerate(electrodes["id"][()].tolist())}
        rows = [places.get(id_, -1) for id_ in units["peak_channel_id"][()].tolist()]
    elif "electrodes_index" in units:
        rows = [each.load("electrodes")[0] if each.size else -1 for each in _ragged(units, "electrodes", count)]
    elif "electrodes" in units and units["electrodes"].shape == (count,):
        rows = units["electrodes"][()].tolist()
    else:
        return {}

    def of_units(name: str, column: Variable) -> np.ndarray:
        return np.array([*Labels.of(column.load(name)).tolist(), ""], str)[rows]

    # The quality of a channel is not that of its units.
    columns = {name: column for name, column in _columns(electrodes).items() if not is_quality_name(name)}
    return {name: Variable((count,), partial(of_units, name, column)) for name, column in columns.items()}


def _interval_tables(file: h5py.File, options: ReadOptions) -> dict[str, h5py.Group]:
    tables = {}
    for path, node in groups_under(file, "intervals", "processing"):
        if "start_time" in node and "stop_time" in node and path != _INVALID and not is_hidden(path, options):
            tables[path.removeprefix("intervals/")] = node
    return tables


def _chosen_tables(tables: dict[str, h5py.Group], options: ReadOptions, needs_trials: bool) -> list[str]:
    option = f"{options.PREFIX}intervals"
    if options.intervals is not None:
        for pattern in ignore_list(options.intervals):
            if not any(is_ignored(name, [pattern]) for name in tables):
                raise InputError(
                    f"It has no table {pattern!r}, which {option} asks for. It has {some(tables, 20) or 'none'}."
                )
        return [name for name in tables if is_ignored(name, options.intervals)]
    if "trials" in tables:
        return ["trials"]
    if not needs_trials:
        return []
    candidates = [name for name in tables if name != "epochs"]
    if len(candidates) != 1:
        advice = f" Say which of {some(tables, 20)} holds the trials with {option}=NAME." if tables else ""
        raise InputError(f"It has no trials table.{advice}")
    return candidates


def _joined(tables: list[dict[str, Variable]]) -> dict[str, Variable]:
    """Several tables as one, with the columns that they all have."""
    if len(tables) < 2:
        return tables[0] if tables else {}

    def read(name: str) -> np.ndarray:
        return np.concatenate([table[name].load(name) for table in tables])

    shared = [name for name in tables[0] if all(name in table for table in tables)]
    rows = sum(table["start_time"].size for table in tables)
    return {name: Variable((rows,), partial(read, name), unit="s") for name in shared}


def _invalid_times(file: h5py.File, source: Source, ids: list[str], columns: dict[str, Variable]) -> np.ndarray:
    """Those of the whole session. A row whose tags name a probe is given to the units of that probe instead.

    The Allen Institute tags a row with a type, an id and a label, such as EcephysProbe, 123 and ProbeB.
    """
    table = file[_INVALID]
    spans = np.column_stack([hdf5_values(table["start_time"]), hdf5_values(table["stop_time"])])
    if "tags_index" not in table or not source.options.reads("probes"):
        return spans
    tags = [_without_case(each) for each in _tags(table, "tags")]
    described = [Labels.of(columns[name].load(name)).tolist() for name in _PROBE_COLUMNS if name in columns]
    probes_of_units = [_without_case(names) for names in zip(*described, strict=True)] or [set()] * len(ids)
    probes = _without_case(file.get("general/extracellular_ephys", ())).union(*probes_of_units) - {"electrodes"}
    is_of_probe = np.array([bool(each & probes) for each in tags], bool)
    for id_, own in zip(ids, probes_of_units, strict=True):
        # A unit whose probe is not known might be on any.
        applies = is_of_probe & np.array([bool(each & own) or not own for each in tags], bool)
        if applies.any():
            source.invalid[id_] = spans[applies]
    if source.invalid:
        source.notes.append(
            f"{is_of_probe.sum()} invalid times are tagged with a probe, and {len(source.invalid)} of {len(ids)} units "
            "are missing in them."
        )
    return spans[~is_of_probe]


def _without_case(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names if name}
