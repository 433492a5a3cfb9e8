"""Ten million spikes in a CSV file: each use's whole reading, beside pandas' bare reading of the same file.

    python -m benchmarks.spike_tables [--spikes N]

The target is to be at least half as fast as pandas. Times are the least CPU time of three runs.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from neuro.recordings.spikes import ResponseWindow
from whisker.readers.animals import read_animals
from whisker.readers.experiments import read_recording
from whisker.readers.folders import find_recordings
from whisker.readers.options import ReadOptions
from whisker.readers.responses import RankingOptions
from whisker.readers.trial_spikes import TrialBins, read_recorded

UNITS, HZ, FRAME_RATE, STIMULI, BINS = 200, 10, 30, 40, 22


def write_csv(path: Path, **columns: np.ndarray) -> Path:
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))
    return path


def cpu_seconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main(spikes: int, folder: Path) -> None:
    rng, seconds = np.random.default_rng(0), spikes // (UNITS * HZ)
    times, units = np.sort(rng.integers(seconds * 10**5, size=spikes)), rng.integers(UNITS, size=spikes)
    frames = np.arange(seconds * FRAME_RATE)
    stimulus = write_csv(folder / "bars.csv", time_s=frames / FRAME_RATE, bar=rng.integers(-1, 2, len(frames)))
    on_one_clock = write_csv(folder / "session.csv", unit=units, time_s=times / 10**5)
    trial, within = np.divmod(times, 10**5)
    by_trial = write_csv(
        folder / "by_trial.csv", trial=trial, stimulus=trial % STIMULI, unit=units, time_s=within / 10**5
    )
    numbers = np.arange(seconds)
    onsets = str(write_csv(folder / "onsets.csv", trial=numbers, stimulus=numbers % STIMULI, onset_s=numbers))
    simulated: Any = [SimpleNamespace(id=str(n), number=n, stimulus=str(n % STIMULI)) for n in range(seconds)]

    def trials(path: Path, **options: Any) -> Any:
        how = ReadOptions(**options)
        (files,) = find_recordings([path], how)
        return read_recorded(files, simulated, TrialBins(np.linspace(0, 1, BINS + 1), 1.0), how).counts

    def ranking(path: Path, **options: Any) -> Any:
        (responses,) = read_animals(path, RankingOptions(window=ResponseWindow(0, 1), **options)).animals.values()
        return responses.values

    cases = {
        on_one_clock: {
            "read_recording": lambda: read_recording(stimulus, spikes=on_one_clock)[0].counts,
            "trials, from onsets": lambda: trials(on_one_clock, intervals=onsets),
            "ranking, from onsets": lambda: ranking(on_one_clock, intervals=onsets),
        },
        by_trial: {"trials, by trial": lambda: trials(by_trial), "ranking, by trial": lambda: ranking(by_trial)},
    }
    print(f"{spikes:,} spikes of {UNITS} units\n\n| Use | CPU s | pandas | Speed, against pandas' |\n|---|--:|--:|--:|")
    for path, uses in cases.items():
        floor = cpu_seconds(lambda path=path: pd.read_csv(path))
        for use, read in uses.items():
            if (found := read().sum(dtype=np.float64)) != spikes:
                raise SystemExit(f"{use} counted {found:,.0f} spikes.")
            cost = cpu_seconds(read)
            print(f"| {use} | {cost:.2f} | {floor:.2f} | {floor / cost:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spikes", type=int, default=10_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().spikes, Path(scratch))
