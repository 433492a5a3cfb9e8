"""Large tables beside ``pandas.read_csv``. Each is read by a new process, whose imports are not counted."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.timing import Cost, run_python

WHISKERS = [f"{row}{column}" for row in "BC" for column in range(5)]

PANDAS = "import pandas", "pandas.read_csv(path)"
SPIKES = (
    "import sim.tables.large; from sim.tables import read_table",
    "table = read_table(path, ['time_s'], others=True); times = table.floats('time_s');"
    "labels = [table.labels(name) for name in table.cells if name != 'time_s']",
)
ANGLES = "import sim.tables.large; array = sim.rat_array(); sim.angles_from_table", "sim.angles_from_table(path, array)"


def write_tables(folder: Path, spikes: int, frames: int) -> dict[str, tuple[Path, tuple[str, str]]]:
    """Each case's file, and the code that reads it."""
    import pyarrow as pa
    from pyarrow import csv

    rng = np.random.default_rng(0)
    times, units = np.sort(rng.uniform(0, 3600, spikes)).round(6), rng.integers(0, 400, spikes)
    names = pa.array([f"imec0_{unit}" for unit in range(400)]).take(units)
    clock = np.arange(frames) / 1000
    angles = {
        name: (20 * np.sin(50 * clock + k) + rng.normal(0, 0.3, frames)).round(3) for k, name in enumerate(WHISKERS)
    }
    cases = {
        "spikes, unit,time_s": ({"unit": units, "time_s": times}, SPIKES),
        "spikes, text ids and trials": ({"trial": times.astype(int), "unit": names, "time_s": times}, SPIKES),
        "angles of ten whiskers": ({"time_s": clock} | angles, ANGLES),
    }
    for at, (columns, _) in enumerate(cases.values()):
        csv.write_csv(pa.table(columns), folder / f"{at}.csv", csv.WriteOptions(quoting_style="none"))
    return {name: (folder / f"{at}.csv", code) for at, (name, (_, code)) in enumerate(cases.items())}


def cost(path: Path, imports: str, work: str) -> Cost:
    """The CPU time of the work, and the peak memory of the whole process, in the quickest of three runs."""
    idle = min(run_python(["-c", imports]) for _ in range(3))
    busy = min(run_python(["-c", f"{imports}\npath = {str(path)!r}\n{work}"]) for _ in range(3))
    return Cost(busy.seconds - idle.seconds, busy.mb)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks tables", description=__doc__)
    parser.add_argument("--spikes", type=int, default=10_000_000)
    parser.add_argument("--frames", type=int, default=3_600_000, help="at 1 kHz")
    args = parser.parse_args(argv)
    print("| Table | File, MB | CPU s | pandas | Speed beside pandas | Peak MB | pandas |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (path, code) in write_tables(Path(folder), args.spikes, args.frames).items():
            ours, theirs = cost(path, *code), cost(path, *PANDAS)
            print(
                f"| {name} | {path.stat().st_size / 1e6:.0f} | {ours.seconds:.2f} | {theirs.seconds:.2f} | "
                f"{theirs.seconds / ours.seconds:.2f}× | {ours.mb:.0f} | {theirs.mb:.0f} |",
                flush=True,
            )
