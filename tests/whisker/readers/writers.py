"""Recordings as other libraries write them."""

import csv
import datetime

import h5py
import numpy as np
import pytest
import scipy.io


def cells(*items):
    """A MATLAB cell array."""
    out = np.empty((1, len(items)), object)
    for place, item in enumerate(items):
        out[0, place] = item
    return out


def write_mat(path, variables, version):
    if version == "5":
        scipy.io.savemat(path, variables)
    else:
        pytest.importorskip("hdf5storage").savemat(str(path), variables, store_python_metadata=False)
    return path


def write_arrays(path, version="5", **variables):
    """An NPZ, MATLAB or HDF5 file, by the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_text = {name: np.ndim(value) > 0 and np.asarray(value).dtype.kind == "U" for name, value in variables.items()}
    if path.suffix == ".npz":
        np.savez(path, **variables)
    elif path.suffix == ".mat":
        stored = {name: cells(*map(str, value)) if is_text[name] else value for name, value in variables.items()}
        write_mat(path, stored, version)
    else:
        with h5py.File(path, "w") as file:
            file.update({name: np.char.encode(value) if is_text[name] else value for name, value in variables.items()})
    return path


def write_table(path, **columns):
    """A CSV file, a TSV file or a workbook, by the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [list(columns), *zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)]
    if path.suffix == ".xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def write_phy(folder, samples, clusters, rate=30_000.0, **labels):
    """A folder as Kilosort leaves it. Each of ``labels`` maps clusters to their values in one of Phy's tables."""
    folder.mkdir(parents=True)
    np.save(folder / "spike_times.npy", np.asarray(samples, np.uint64)[:, None])
    np.save(folder / "spike_clusters.npy", np.asarray(clusters, np.int32))
    np.save(folder / "spike_templates.npy", np.zeros(len(clusters), np.uint32))
    (folder / "params.py").write_text(f"dat_path = 'D:\\raw.bin'\nsample_rate = {rate!r}  # Hz\nraise SystemExit\n")
    for name, values in labels.items():
        write_table(folder / f"cluster_{name}.tsv", cluster_id=list(values), **{name: list(values.values())})
    return folder


def write_nwb(path, units, trials=(), animal=None, invalid=(), more=None):
    """``units`` and ``trials`` are lists of the keyword arguments of pynwb's add_unit and add_trial.

    ``more`` is given pynwb and the file, to add anything else.
    """
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("a test", path.stem, datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    if animal:
        file.subject = pynwb.file.Subject(subject_id=animal)
    for column in set(trials[0] if trials else ()) - {"start_time", "stop_time"}:
        file.add_trial_column(column, column)
    for trial in trials:
        file.add_trial(**trial)
    for column in sorted(set(units[0] if units else ()) - {"id", "spike_times", "obs_intervals"}):
        file.add_unit_column(column, column)
    for unit in units:
        file.add_unit(**unit)
    for start, stop in invalid:
        file.add_invalid_time_interval(start, stop)
    if more:
        more(pynwb, file)
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path
