"""Large CSV files: each use's whole reading, beside the bare ``read_csv`` of pandas on the same file.

The target for spikes is to be at least half as fast as pandas. Each case is run five times in a process of its own,
and gives its least CPU time and the memory that it added. Imports are not counted.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import sim
from benchmarks.timing import Cost, forked, peak_mb, timed
from neuro.recordings.spikes import ResponseWindow
from whisker.readers.animals import read_animals
from whisker.readers.experiments import read_recording
from whisker.readers.folders import find_recordings
from whisker.readers.options import ReadOptions
from whisker.readers.responses import RankingOptions
from whisker.readers.trial_spikes import TrialBins, read_recorded

UNITS, HZ, FRAME_RATE, STIMULI, BINS = 200, 10, 30, 40, 22
WHISKERS = [f"{row}{column}" for row in "BC" for column in range(5)]


def write_tables(folder: Path, spikes: int, frames: int) -> None:
    def write(name: str, **columns: np.ndarray) -> None:
        csv.write_csv(pa.table(columns), folder / name, csv.WriteOptions(quoting_style="none"))

    rng, seconds = np.random.default_rng(0), spikes // (UNITS * HZ)
    times, units = np.sort(rng.integers(seconds * 10**5, size=spikes)), rng.integers(UNITS, size=spikes)
    shown = np.arange(seconds * FRAME_RATE)
    write("bars.csv", time_s=shown / FRAME_RATE, bar=rng.integers(-1, 2, len(shown)))
    write("session.csv", unit=units, time_s=times / 10**5)
    trial, within = np.divmod(times, 10**5)
    write("by_trial.csv", trial=trial, stimulus=trial % STIMULI, unit=units, time_s=within / 10**5)
    numbers = np.arange(seconds)
    write("onsets.csv", trial=numbers, stimulus=numbers % STIMULI, onset_s=numbers)
    clock = np.arange(frames) / 1000
    angles = {name: 20 * np.sin(50 * clock + k) + rng.normal(0, 0.3, frames) for k, name in enumerate(WHISKERS)}
    write("angles.csv", time_s=clock, **{name: values.round(3) for name, values in angles.items()})


def cases(folder: Path, spikes: int) -> dict[str, dict[str, Callable[[Path], Any]]]:
    """For each file, the ways to read it. Those of spikes give the counts."""
    numbers = range(spikes // (UNITS * HZ))
    simulated: Any = [SimpleNamespace(id=str(n), number=n, stimulus=str(n % STIMULI)) for n in numbers]
    onsets, array = str(folder / "onsets.csv"), sim.rat_array()

    def stimulus(path: Path) -> Any:
        return read_recording(folder / "bars.csv", spikes=path)[0].counts

    def trials(path: Path, **options: Any) -> Any:
        how = ReadOptions(**options)
        (files,) = find_recordings([path], how)
        return read_recorded(files, simulated, TrialBins(np.linspace(0, 1, BINS + 1), 1.0), how).counts

    def ranking(path: Path, **options: Any) -> Any:
        (responses,) = read_animals(path, RankingOptions(window=ResponseWindow(0, 1), **options)).animals.values()
        return responses.values

    return {
        "session.csv": {
            "read_recording": stimulus,
            "trials, from onsets": partial(trials, intervals=onsets),
            "ranking, from onsets": partial(ranking, intervals=onsets),
        },
        "by_trial.csv": {"trials, by trial": trials, "ranking, by trial": ranking},
        "angles.csv": {"angles of ten whiskers": partial(sim.angles_from_table, array=array)},
    }


def cost(read: Callable[[Path], Any], path: Path, spikes: int) -> Cost:
    def once() -> float:
        result, seconds = timed(read, path)
        if isinstance(result, np.ndarray) and result.sum(dtype=np.float64) != spikes:
            raise ValueError(f"{result.sum(dtype=np.float64):,.0f} spikes were counted, and not {spikes:,}.")
        return seconds

    def measure() -> tuple[float, float]:
        before = peak_mb()
        return min(once() for _ in range(5)), peak_mb() - before

    return Cost(*forked(measure))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks tables", description=__doc__)
    parser.add_argument("--spikes", type=int, default=10_000_000)
    parser.add_argument("--frames", type=int, default=3_600_000, help="of whisker angles, at 1 kHz")
    args = parser.parse_args(argv)
    print("| Use | File, MB | CPU s | pandas | Speed beside pandas | Added MB | pandas |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        forked(partial(write_tables, folder, args.spikes, args.frames))
        for name, uses in cases(folder, args.spikes).items():
            path = folder / name
            theirs = cost(pd.read_csv, path, args.spikes)
            for use, read in uses.items():
                ours = cost(read, path, args.spikes)
                print(
                    f"| {use} | {path.stat().st_size / 1e6:.0f} | {ours.seconds:.2f} | {theirs.seconds:.2f} | "
                    f"{theirs.seconds / ours.seconds:.2f} | {ours.mb:.0f} | {theirs.mb:.0f} |",
                    flush=True,
                )
