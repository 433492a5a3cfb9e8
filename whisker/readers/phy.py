"""The opener of the folders that Kilosort writes and Phy curates."""

import ast
import csv
import re
from pathlib import Path

import numpy as np

from neuro.errors import some
from neuro.rsa.labelled import as_label
from sim.tables import read_text
from whisker.errors import InputError
from whisker.readers.arrays import open_npy
from whisker.readers.options import ReadOptions
from whisker.readers.variables import Variables, held, reading

_TIMES, _PARAMETERS = "spike_times.npy", "params.py"
_CLUSTERS = ("spike_clusters.npy", "spike_templates.npy")
"""Until Phy has saved merges and splits, a spike's cluster is its template."""
_RATE = re.compile(r"^sample_rate\s*=([^#\n]*)", re.MULTILINE)


def is_phy_folder(path: Path) -> bool:
    return (path / _TIMES).is_file()


def phy_files(folder: Path) -> list[Path]:
    """The files that are read. Of two tables with one column, the later wins.

    So Phy's export of its cluster view comes first, and then the CSV files that its earlier versions wrote.
    """
    clusters = [folder / name for name in _CLUSTERS if (folder / name).is_file()]
    tables = sorted([*folder.glob("cluster_*.tsv"), *folder.glob("cluster_*.csv")])
    tables.sort(key=lambda file: (file.stem != "cluster_info", file.suffix))
    return [folder / _TIMES, *clusters[:1], *folder.glob(_PARAMETERS), *tables]


def open_phy(folder: Path, options: ReadOptions) -> tuple[Variables, Variables]:
    """The spikes, and the columns that describe each cluster. Those have the clusters' ids under ``id``."""
    files = [file for file in phy_files(folder) if not options.hides(file.name)]
    clusters = [file for file in files if file.name in _CLUSTERS]
    if not clusters:
        raise InputError(f"It has {_TIMES}, but no {' or '.join(_CLUSTERS)} with the cluster of each spike.")
    rate = _sample_rate(folder / _PARAMETERS) if folder / _PARAMETERS in files else None
    if rate is None and options.sample_rate is None:
        raise InputError(
            f"Its spike times are sample numbers, and it has no {_PARAMETERS} with a number as the sample_rate. Give "
            f"{options.PREFIX}sample_rate= in Hz."
        )
    spikes = Variables(folder, {}, options)
    spikes.supply("spike_times", open_npy(folder / _TIMES)._replace(unit="samples", sample_rate=rate))
    spikes.supply("spike_units", open_npy(clusters[0]))

    columns: dict[str, dict[str, str]] = {}
    for file in files:
        if file.suffix in (".tsv", ".csv"):
            with reading(file, "a table of clusters"):
                columns |= _cluster_columns(file, options)
    ids = list(dict.fromkeys(id_ for column in columns.values() for id_ in column))
    found = {name: held(np.array([column.get(id_, "") for id_ in ids], str)) for name, column in columns.items()}
    described = Variables(folder, found, options)
    described.supply("id", np.array(ids, str))
    return spikes, described


def _sample_rate(path: Path) -> float | None:
    """params.py is a program, and it is never run. Its bytes are read as Latin-1, since its paths may be in any."""
    if path.stat().st_size > 2**20:
        return None
    assigned = _RATE.findall(path.read_text(encoding="latin-1"))
    try:
        rate = ast.literal_eval(assigned[-1].strip()[:100]) if assigned else None
    except (SyntaxError, ValueError):
        return None
    return rate if isinstance(rate, int | float) else None


def _cluster_columns(path: Path, options: ReadOptions) -> dict[str, dict[str, str]]:
    """Each column's value for each cluster. Phy may leave these tables empty."""
    lines = read_text(path).splitlines()
    try:
        rows = [row for row in csv.reader(lines, delimiter="\t" if "\t" in "".join(lines[:1]) else ",") if row]
    except csv.Error as error:
        raise ValueError(error) from error
    if not rows:
        return {}
    header, *body = rows
    key = next((header.index(name) for name in ("cluster_id", "id") if name in header), None)
    if key is None:
        options.refuse(path.name, f"It has no column cluster_id, among {some(header)}.")
        return {}
    return {
        name: {as_label(row[key]): row[place] for row in body if max(place, key) < len(row)}
        for place, name in enumerate(header)
        if place != key and name
    }
