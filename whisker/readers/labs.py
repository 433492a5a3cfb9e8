"""Experiments in files: the layouts of particular labs, NWB, and plain arrays."""

import glob
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neuro.errors import InputError
from neuro.recordings.experiment import Experiment, numbered
from whisker.readers.arrays import FACTS, by_role, experiment_from_arrays, read_variables
from whisker.readers.files import reading
from whisker.readers.nwb_stimulus import linked_files, nwb_experiment
from whisker.readers.options import ReadOptions

Variables = Mapping[str, Any]
_RUST_FILE = re.compile(r"(.+)\.p\d+_(stc|repeats)\.mat")


def read_experiment(path: str | Path, stated: ReadOptions = ReadOptions()) -> Experiment:  # noqa: B008 - it is frozen
    """The experiment in an NWB, MATLAB, HDF5 or NPZ file, whose layout is told from the names in it."""
    path = Path(path)
    if path.suffix.lower() == ".nwb":
        return nwb_experiment(path, stated)
    variables = read_variables(path)
    frozen = [read_variables(each) for each in companions(path)]
    with reading(path, "a recording"):
        named = any(stated.names.values())
        if not named and {"stim", "spikes_per_frm", "stim_tms"} <= set(variables):
            cell = match[1] if (match := _RUST_FILE.fullmatch(path.name)) else path.stem
            return replace(experiment_from_arrays(path.stem, _rust([variables, *frozen]), stated), neurons=[cell])
        layouts = (read for keys, read in _LAYOUTS if not named and keys <= set(variables))
        read = next(layouts, None)
        if read is None:
            return experiment_from_arrays(path.stem, by_role(variables, stated), stated)
        # A lab's file may state more than its layout does, such as an eye trace.
        extra = {key: variables[key] for key in (*FACTS, "eye", "frame_times", "trial") if key in variables}
        return experiment_from_arrays(path.stem, read(variables) | extra, stated)


def companions(path: Path) -> list[Path]:
    """Files that are read with this one: an NWB file's linked frames, or the repeats beside ``CELL.pNN_stc.mat``."""
    if path.suffix.lower() == ".nwb":
        return linked_files(path)
    match = _RUST_FILE.fullmatch(path.name)
    return sorted(path.parent.glob(f"{glob.escape(match[1])}.p*_repeats.mat")) if match and match[2] == "stc" else []


def _rust(files: list[Variables]) -> dict[str, Any]:
    """Rust et al. (2005): blocks of ``stim_tms`` frames, or one block with a column of counts for each repeat."""
    stimuli, counts, blocks = [], [], []
    for file in files:
        stimulus, spikes, block = file["stim"], file["spikes_per_frm"], file["stim_tms"].size
        spikes = spikes.reshape(-1, 1) if 1 in spikes.shape else spikes
        if len(spikes) != len(stimulus):
            raise InputError(f"stim has {len(stimulus):,} frames, but spikes_per_frm has {len(spikes):,}.")
        stimuli += [stimulus.astype(np.float32)] * spikes.shape[1]
        counts += list(spikes.T)
        blocks += [np.arange(len(stimulus)) % block == 0] * spikes.shape[1]
    return {
        "stimulus": np.concatenate(stimuli),
        "counts": np.concatenate(counts),
        "trial": np.cumsum(np.concatenate(blocks)),
        "frame_rate": 1000 / np.diff(files[0]["stim_tms"].ravel()).mean(),
    }


def _units(file: Variables, single: tuple[str, str], multi: tuple[str, str] = ("", "")) -> dict[str, Any]:
    """Single units, then any multi-units, from the names of their counts and data filters."""
    blocks, names = list[np.ndarray](), []
    for kind, (counts, filters) in {"SU": single, "MU": multi}.items():
        if np.size(file.get(counts, ())):
            values = np.asarray(file[counts], np.float32).reshape(len(file[counts]), -1)
            kept = np.asarray(file.get(filters, np.ones_like(values)))
            if kept.size != values.size:
                raise InputError(f"{counts} has the shape {values.shape}, but {filters} has {kept.shape}.")
            if blocks and len(values) != len(blocks[0]):
                raise InputError(f"{single[0]} has {len(blocks[0]):,} bins, but {counts} has {len(values):,}.")
            blocks.append(np.where(kept.reshape(values.shape) > 0, values, np.float32(np.nan)))
            names += [f"{kind}{number + 1}" for number in range(values.shape[1])]
    if not blocks:
        raise InputError("It has no neurons.")
    return {"counts": np.hstack(blocks), "neurons": names, "multi_unit": [name[0] == "M" for name in names]}


def _places(file: Variables, name: str, size: int) -> np.ndarray:
    """MATLAB's indices, which count from 1."""
    places = np.asarray(file[name]).astype(np.int64) - 1
    if places.size and not 0 <= places.min() <= places.max() < size:
        raise InputError(f"{name} runs from {places.min() + 1} to {places.max() + 1}, and not within 1 to {size}.")
    return places


def _blocks(file: Variables, frames: int) -> np.ndarray:
    trial = np.full(frames, -1)
    for number, (first, last) in enumerate(_places(file, "block_inds", frames)):
        trial[first : last + 1] = number
    return trial


def _only(file: Variables, name: str, frames: int) -> np.ndarray:
    return np.isin(np.arange(frames), _places(file, name, frames))


def _cumming(file: Variables) -> dict[str, Any]:
    """Trials are the runs between rows in which every single unit's filter is 0."""
    found = _units(file, ("robs", "dfs"), ("robsMU", "dfsMU"))
    filters = np.asarray(file["dfs"] if np.size(file["dfs"]) else file["dfsMU"])
    inside = np.count_nonzero(filters.reshape(len(filters), -1) > 0, axis=1) > 0
    return found | {"stimulus": file["stim"], "trial": np.where(inside, numbered(inside), -1)}


def _cumming_older(file: Variables) -> dict[str, Any]:
    found = _units(file, ("binned_SU", "data_filters"))
    if "goodSUs" in file:
        total, good = len(found["neurons"]), _places(file, "goodSUs", len(found["neurons"])).ravel()
        found = {key: np.asarray(values)[..., good] for key, values in found.items()}
        if len(good) < total:
            found["notes"] = [f"{total - len(good)} of {total} units are not among goodSUs, and are left out."]
    return found | {"stimulus": file["stimulus"], "trial": _blocks(file, len(file["stimulus"]))}


def _cumming_binocular(file: Variables) -> dict[str, Any]:
    """The two eyes' bars lie side by side. They become two channels at each position."""
    frames, found = len(file["stim"]), _units(file, ("RobsSU", "SUdata_filter"), ("RobsMU", "MUdata_filter"))
    used = _only(file, "used_inds", frames)
    stimulus = file["stim"].reshape(frames, 2, -1).transpose(0, 2, 1)
    return found | {"stimulus": stimulus, "spatial_axes": 1, "trial": np.where(used, numbered(used), -1)}


def _conway(file: Variables) -> dict[str, Any]:
    found = _units(file, ("Robs", "datafilts"), ("RobsMU", "datafiltsMU"))
    frames = len(found["counts"])
    found |= {"stimulus": file["stimET"], "trial": _blocks(file, frames), "frame_rate": 1 / file["dt"]}
    return found | {"filters": _only(file, "valid_data", frames)}


_LAYOUTS = (
    ({"stim", "robs", "dfs"}, _cumming),
    ({"stimulus", "binned_SU", "data_filters", "block_inds"}, _cumming_older),
    ({"stim", "RobsSU", "SUdata_filter", "used_inds"}, _cumming_binocular),
    ({"stimET", "Robs", "datafilts", "valid_data", "block_inds", "dt"}, _conway),
)
