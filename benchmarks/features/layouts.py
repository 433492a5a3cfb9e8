"""A recording in each layout that is read. Each gives, for a scale, the variables of its files."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.features.case import Size
from benchmarks.features.recordings import (
    RATE,
    Variables,
    counts,
    responses,
    session,
    spikes,
    write_csv,
    write_hdf5,
    write_mat,
    write_mat73,
    write_npz,
    write_nwb,
)

FRAMES, NEURONS, TRIALS, STIMULI, REPEATS = 20_000, 20, 200, 40, 10


class Layout(NamedTuple):
    size: Size
    write: Callable[[Path, Variables], None]
    files: dict[str, Callable[[int], Variables]]


def _counts(scale: int) -> Variables:
    return counts(FRAMES * scale, NEURONS)


def _spike_times(scale: int) -> Variables:
    shown = {"stimulus": counts(FRAMES, 1)["stimulus"], "frame_rate": RATE, "time_unit": "s"}
    return shown | spikes(FRAMES / RATE, NEURONS * scale)


def _lab(**names: str) -> Callable[[int], Variables]:
    """A lab's variables, from what each of them holds."""

    def variables(scale: int) -> Variables:
        plain, frames = _counts(scale), np.arange(1, FRAMES * scale + 1)
        parts = plain | {"filters": np.ones_like(plain["counts"]), "cell": plain["counts"][:, :1], "frames": frames}
        parts |= {"blocks": frames.reshape(-1, 1000)[:, [0, -1]], "ms": np.arange(1000) * 1e3 / RATE, "dt": 1 / RATE}
        return {name: parts[part] for name, part in names.items()}

    return variables


def _frame_table(scale: int) -> Variables:
    bars = counts(FRAMES * scale, 1)["stimulus"]
    return {"time_s": np.arange(len(bars)) / RATE} | {f"bar{n}": bar for n, bar in enumerate(bars.T, 1)}


def _spike_table(scale: int) -> Variables:
    found = spikes(FRAMES * scale / RATE, NEURONS)
    return {"unit": found["spike_clusters"], "time_s": found["spike_times"].round(5)}


def _responses(scale: int) -> Variables:
    return responses([f"s{n}" for n in range(STIMULI)], REPEATS, 100 * scale)


def _by_trial(scale: int) -> Variables:
    labels, values = _responses(scale).values()
    return {"stimulus": labels} | {f"unit{n}": column for n, column in enumerate(values.T)}


def _by_unit(scale: int) -> Variables:
    labels, values = _responses(scale).values()
    columns = values.reshape(REPEATS, STIMULI, -1).transpose(1, 0, 2).reshape(STIMULI, -1)
    return {"unit": np.tile(np.arange(values.shape[1]), REPEATS)} | dict(zip(labels, columns, strict=False))


def _by_response(scale: int) -> Variables:
    labels, values = _responses(scale).values()
    trial, unit = np.indices(values.shape).reshape(2, -1)
    return {"stimulus": labels[trial], "unit": unit, "response": values.ravel()}


def _rdm(scale: int) -> tuple[np.ndarray, np.ndarray]:
    places = np.random.default_rng(0).random(round(200 * scale**0.5))
    return np.array([f"s{n}" for n in range(len(places))]), np.abs(places[:, None] - places).round(5)


def _matrix(scale: int) -> Variables:
    labels, rdm = _rdm(scale)
    return {"stimulus": labels} | dict(zip(labels, rdm, strict=True))


def _pairs(scale: int) -> Variables:
    labels, rdm = _rdm(scale)
    a, b = np.triu_indices(len(labels), 1)
    return {"stimulus_a": labels[a], "stimulus_b": labels[b], "distance": rdm[a, b]}


def _session(scale: int) -> Variables:
    return session(TRIALS, NEURONS * scale)


def _labelled_session(scale: int) -> Variables:
    return _session(scale) | {"stimulus": np.arange(TRIALS) % STIMULI}


def _session_table(scale: int) -> Variables:
    found = _session(scale)
    trial, time = np.divmod(found["spike_times"], 1)
    return {"trial": trial.astype(int), "unit": found["spike_clusters"], "time_s": time.round(5)}


_LONG = Size(FRAMES, f"frames, {NEURONS} neurons", study=10)
_ONE_CELL = Size(FRAMES, "frames, 1 neuron", study=10)
_WIDE = Size(NEURONS, f"neurons, {FRAMES:,} frames", study=10)
_UNITS = Size(100, f"neurons, {STIMULI * REPEATS} trials", study=10)
_SESSION = Size(NEURONS, f"neurons, {TRIALS} trials", study=10)
_PAIRS = Size(20_000, "pairs of stimuli", study=5)
_LABS = {
    "rust": _lab(stim="stimulus", spikes_per_frm="cell", stim_tms="ms"),
    "cumming": _lab(stim="stimulus", robs="counts", dfs="filters"),
    "cumming older": _lab(stimulus="stimulus", binned_SU="counts", data_filters="filters", block_inds="blocks"),
    "cumming binocular": _lab(stim="stimulus", RobsSU="counts", SUdata_filter="filters", used_inds="frames"),
    "conway": _lab(
        stimET="stimulus", Robs="counts", datafilts="filters", valid_data="frames", block_inds="blocks", dt="dt"
    ),
}

LAYOUTS = {
    "stimulus npz": Layout(_LONG, write_npz, {"a.npz": _counts}),
    "stimulus hdf5": Layout(_LONG, write_hdf5, {"a.h5": _counts}),
    "stimulus mat": Layout(_LONG, write_mat, {"a.mat": _counts}),
    "stimulus mat 7.3": Layout(_LONG, write_mat73, {"a.mat": _counts}),
    **{
        f"stimulus {lab}": Layout(_ONE_CELL if lab == "rust" else _LONG, write_mat, {"a.mat": own})
        for lab, own in _LABS.items()
    },
    "stimulus spike times": Layout(_WIDE, write_npz, {"a.npz": _spike_times}),
    "stimulus nwb": Layout(_WIDE, write_nwb, {"a.nwb": _spike_times}),
    "stimulus csv": Layout(_LONG, write_csv, {"a_stimulus.csv": _frame_table, "a_spikes.csv": _spike_table}),
    "ranking npz": Layout(_UNITS, write_npz, {"a.npz": _responses}),
    "ranking mat": Layout(_UNITS, write_mat, {"a.mat": _responses}),
    "ranking spike times": Layout(_SESSION, write_npz, {"a.npz": _labelled_session}),
    "ranking nwb": Layout(_SESSION, write_nwb, {"a.nwb": _labelled_session}),
    "ranking csv by trial": Layout(_UNITS, write_csv, {"a.csv": _by_trial}),
    "ranking csv by unit": Layout(_UNITS, write_csv, {"a.csv": _by_unit}),
    "ranking csv by response": Layout(_UNITS, write_csv, {"a.csv": _by_response}),
    "ranking csv of pairs": Layout(_PAIRS, write_csv, {"a.csv": _pairs}),
    "ranking csv matrix": Layout(_PAIRS, write_csv, {"a.csv": _matrix}),
    "trials npz": Layout(_SESSION, write_npz, {"a.npz": _session}),
    "trials nwb": Layout(_SESSION, write_nwb, {"a.nwb": _session}),
    "trials csv": Layout(_SESSION, write_csv, {"a.csv": _session_table}),
}
"""The first word of a name says which reader it is for."""
