"""The layouts in which particular labs save an experiment. Each is told from the names in the file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neuro.recordings.stretches import numbered
from whisker.errors import InputError
from whisker.readers.file_kinds import RUST_FILE
from whisker.readers.source import Source
from whisker.readers.variables import Variables
from whisker.readers.vocabulary import FACTS, is_among

Arrays = Mapping[str, np.ndarray]


class _Numbers(Arrays):
    """A file's variables as arrays of numbers. Taking one marks it as used."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._variables:
            raise KeyError(name)
        self._variables.use(name)
        return self._variables.numbers(name)

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(list(self._variables))


def read_lab_layout(source: Source, repeats: Sequence[Variables]) -> bool:
    """Supply the usual variables from those of a lab's layout, if the file has one and the user names none."""
    variables, file = source.spikes, _Numbers(source.spikes)
    if any(source.options.named(role) for role in ("stimulus", "counts", "spike_times")):
        return False
    found: dict[str, Any]
    if {"stim", "spikes_per_frm", "stim_tms"} <= set(file):
        match = RUST_FILE.fullmatch(Path(variables.path).name)
        found = _rust([file, *map(_Numbers, repeats)]) | {"neurons": [match[1] if match else source.name]}
    else:
        read = next((read for names, read in _LAYOUTS if names <= set(file)), None)
        if read is None:
            return False
        found = read(file)
        if read is _conway:
            _refuse_mixed_eyes(source)
    source.notes += found.pop("notes", ())
    source.left_out |= found.pop("left_out", {})
    for role, value in found.items():
        # A lab's file may say more than its layout does.
        if role not in (*FACTS, "trial") or role not in variables:
            variables.supply(role, np.asarray(value))
    return True


def _rust(files: list[Arrays]) -> dict[str, Any]:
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


def _units(file: Arrays, single: tuple[str, str], multi: tuple[str, str] = ("", "")) -> dict[str, Any]:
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


def _places(file: Arrays, name: str, size: int) -> np.ndarray:
    """MATLAB's indices, which count from 1."""
    places = np.asarray(file[name]).astype(np.int64) - 1
    if places.size and not 0 <= places.min() <= places.max() < size:
        raise InputError(f"{name} runs from {places.min() + 1} to {places.max() + 1}, and not within 1 to {size}.")
    return places


def _blocks(file: Arrays, frames: int) -> np.ndarray:
    """``block_inds`` has each block's first and last frame, in a row or in a column."""
    trial, edges = np.full(frames, -1), np.atleast_2d(_places(file, "block_inds", frames))
    is_by_row = edges.shape[1] == 2 and (len(edges) != 2 or (np.diff(edges.ravel()) >= 0).all())
    for number, (first, last) in enumerate(edges if is_by_row else edges.T):
        trial[first : last + 1] = number
    return trial


def _only(file: Arrays, name: str, frames: int) -> np.ndarray:
    return np.isin(np.arange(frames), _places(file, name, frames))


def _cumming(file: Arrays) -> dict[str, Any]:
    """Trials are the runs between rows in which every single unit's filter is 0."""
    found = _units(file, ("robs", "dfs"), ("robsMU", "dfsMU"))
    filters = np.asarray(file["dfs"] if np.size(file["dfs"]) else file["dfsMU"])
    inside = np.count_nonzero(filters.reshape(len(filters), -1) > 0, axis=1) > 0
    return found | {"stimulus": file["stim"], "trial": np.where(inside, numbered(inside), -1)}


def _cumming_older(file: Arrays) -> dict[str, Any]:
    found = _units(file, ("binned_SU", "data_filters"))
    if "goodSUs" in file:
        total, good = len(found["neurons"]), _places(file, "goodSUs", len(found["neurons"])).ravel()
        found = {key: np.asarray(values)[..., good] for key, values in found.items()}
        if len(good) < total:
            found["notes"] = [f"{total - len(good)} of {total} units are not among goodSUs, and are left out."]
            found["left_out"] = {"for not being among goodSUs": total - len(good)}
    return found | {"stimulus": file["stimulus"], "trial": _blocks(file, len(file["stimulus"]))}


def _cumming_binocular(file: Arrays) -> dict[str, Any]:
    """The two eyes' bars lie side by side. They become two channels at each position."""
    frames, found = len(file["stim"]), _units(file, ("RobsSU", "SUdata_filter"), ("RobsMU", "MUdata_filter"))
    used = _only(file, "used_inds", frames)
    stimulus = file["stim"].reshape(frames, 2, -1).transpose(0, 2, 1)
    return found | {"stimulus": stimulus, "spatial_axes": 1, "trial": np.where(used, numbered(used), -1)}


def _conway(file: Arrays) -> dict[str, Any]:
    """The lab opens its files as HDF5, and sees time as the first axis. In MATLAB's terms it is the last.

    ``stimETori`` is each frame's orientation in degrees. Vertical and horizontal bars become two channels.
    """
    frames = max(set(file["Robs"].shape) & set(file["stimET"].shape), default=0)
    if not frames:
        raise InputError(f"Robs has the shape {file['Robs'].shape}, but stimET has {file['stimET'].shape}.")
    names = [name for name in ("stimET", "Robs", "datafilts", "RobsMU", "datafiltsMU") if name in file]
    by_frame = {name: file[name] if file[name].shape[:1] == (frames,) else file[name].T for name in names}
    found = _units(by_frame, ("Robs", "datafilts"), ("RobsMU", "datafiltsMU"))
    found |= {"stimulus": by_frame["stimET"], "trial": _blocks(file, frames), "frame_rate": 1 / file["dt"]}
    if "stimETori" in file:
        is_horizontal = file["stimETori"].ravel() > 45
        if len(is_horizontal) not in (1, frames):
            raise InputError(f"stimET has {frames:,} frames, but stimETori has {len(is_horizontal):,}.")
        if is_horizontal.any() and not is_horizontal.all():
            bars = by_frame["stimET"].reshape(frames, -1, 1)
            channels = np.column_stack([~is_horizontal, is_horizontal])[:, None]
            found |= {"stimulus": np.where(channels, bars, 0), "spatial_axes": 1}
    return found | {"filters": _only(file, "valid_data", frames)}


def _refuse_mixed_eyes(source: Source) -> None:
    """The Conway lab marks the frames that each eye saw, and by default fits only blocks that both saw."""
    variables, options = source.spikes, source.options
    for name in "useLeye", "useReye":
        is_chosen_by = is_among(name, map(str, options.where or ()))
        if name in variables and not is_chosen_by and len(variables.labels(name).names) > 1:
            options.refuse(
                name,
                f"{name!r} says that the frames were not all shown to the same eyes. Choose some, as with "
                f"'{options.PREFIX}where={{useLeye:1,useReye:1}}' for both eyes.",
                "To fit them all together",
            )


def _flicker(file: Arrays) -> dict[str, Any]:
    """The example of the Butts lab's NIM toolbox, with times in s. A frozen sequence may follow, as further trials.

    ``FFspksR`` holds the spike times of all its repeats, each timed from its own start and closed by −1.
    """
    duration = file["DTstim"].ravel()
    if len(duration) != 1 or not 0 < duration[0] < np.inf:
        raise InputError("DTstim must be one positive number, the duration of a frame in seconds.")
    stimuli, trains = [_flicker_frames(file["FFstim"])], [file["FFspks"].ravel()]
    if "FFstimR" in file and "FFspksR" in file:
        times = file["FFspksR"].ravel()
        *closed, rest = np.split(times, np.flatnonzero(times == -1) + 1)
        repeats = [train[:-1] for train in closed] + ([rest] if len(rest) else [])
        stimuli += [_flicker_frames(file["FFstimR"])] * len(repeats)
        trains += repeats
    if not all(np.isfinite(train).all() for train in trains):
        raise InputError("It has a spike time that is NaN or infinite.")
    lengths = np.array([len(stimulus) for stimulus in stimuli])
    starts, spans = (np.cumsum(lengths) - lengths) * duration[0], lengths * duration[0]
    # On one clock, a spike from after the end of its own trial would be counted in the next.
    inside = [train[(train >= 0) & (train < span)] for train, span in zip(trains, spans, strict=True)]
    total, kept = sum(map(len, trains)), sum(map(len, inside))
    if 2 * kept < total:
        raise InputError("Most of its spikes lie outside their stimulus. They and DTstim must both be in seconds.")
    note = f"{total - kept:,} of {total:,} spikes lie outside their trial, and are left out."
    return {
        "stimulus": np.concatenate(stimuli),
        "spike_times": np.concatenate([train + start for train, start in zip(inside, starts, strict=True)]),
        "trial": np.repeat(np.arange(len(stimuli)), lengths),
        "frame_rate": 1 / duration[0],
        "time_unit": "s",
        "notes": [note] if kept < total else [],
    }


def _flicker_frames(stimulus: np.ndarray) -> np.ndarray:
    """MATLAB may have saved the single value of each frame in a row or in a column."""
    return stimulus.ravel() if stimulus.size in stimulus.shape else stimulus


_LAYOUTS = (
    ({"FFstim", "FFspks", "DTstim"}, _flicker),
    ({"stim", "robs", "dfs"}, _cumming),
    ({"stimulus", "binned_SU", "data_filters", "block_inds"}, _cumming_older),
    ({"stim", "RobsSU", "SUdata_filter", "used_inds"}, _cumming_binocular),
    ({"stimET", "Robs", "datafilts", "valid_data", "block_inds", "dt"}, _conway),
)
