"""Damaged and odd files are read rightly or refused plainly, within a cap on memory and time."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.whisker.readers.uses import fitted, in_trials, ranked
from tests.whisker.readers.writers import write_arrays, write_phy, write_table
from whisker.errors import InputError

TIMES, UNITS = np.arange(60) / 10 + 0.05, np.arange(60) % 3
LABELS = ["mug", "ring"] * 3
BARS = np.random.default_rng(0).choice([-1, 1], (60, 2))
VARIABLES = {
    **{"stimulus": BARS, "frame_times": np.arange(60) / 10, "spike_times": TIMES, "spike_units": UNITS},
    **{"onset": np.arange(6.0), "condition": LABELS, "trial": np.arange(6), "time_unit": "s"},
}
NWB = {
    **{
        "units/id": [0, 1, 2],
        "units/spike_times": TIMES.reshape(-1, 3).T.ravel(),
        "units/spike_times_index": [20, 40, 60],
    },
    **{"stimulus/presentation/a/data": BARS, "stimulus/presentation/a/timestamps": np.arange(60) / 10},
    **{
        f"intervals/trials/{name}": np.arange(6.0) + end
        for name, end in [("id", 0), ("start_time", 0), ("stop_time", 1)]
    },
    "intervals/trials/stimulus": LABELS,
}
NAMES = [
    *VARIABLES,
    *("counts", "filters", "neurons", "multi_unit", "eye", "frame", "quality", "probe", "valid", "responses", "rdm"),
    *(
        "frame_rate",
        "sample_rate",
        "stop_time",
        "start_time",
        "invalid_times",
        "animal",
        "split",
        "spatial_axes",
        "grey",
    ),
]
MORE_NWB = ["units/quality", "units/obs_intervals", "intervals/invalid_times/start_time", "units/electrodes"]
CELLS = [
    "",
    "nan",
    "inf",
    "-1",
    "1e308",
    "9" * 30,
    "x",
    '"',
    "0",
    "1,5",
    "time_s",
    "unit",
    "trial",
    "\0",
    "é",
    "1e-320",
]


def odd_array(rng):
    shape = [(), (0,), (1,), (2,), (3,), (6,), (60,), (60, 3), (6, 6), (3, 2), (60, 0), (2, 3, 4)][rng.integers(12)]
    pools = [
        [0, 1],
        [-1, 2**62],
        [np.nan, np.inf, 1],
        [1e308, -1e308, 0.5],
        ["", "noise", "ms"],
        [True, False],
        range(9),
    ]
    return rng.choice(np.array(pools[rng.integers(len(pools))]), shape)


def damage(rng, path):
    """Change a few of a table's cells or lines."""
    rows = [line.split("\t" if path.suffix == ".tsv" else ",") for line in path.read_text().splitlines()]
    for _ in range(rng.integers(1, 4)):
        row = rng.integers(len(rows)) if rng.random() < 0.7 else 0
        if rng.random() < 0.8:
            rows[row][rng.integers(len(rows[row]))] = CELLS[rng.integers(len(CELLS))]
        else:
            rows.insert(row, [[""], rows[row] * 2, rows[row]][rng.integers(3)].copy())
    path.write_text("\n".join(("\t" if path.suffix == ".tsv" else ",").join(row) for row in rows), encoding="utf-8")


def odd_recording(rng, folder):
    """Its path, and whether what it says of the spikes is untouched."""
    kind = rng.integers(6)
    if kind == 0:
        changes = {str(name): odd_array(rng) for name in rng.choice(NAMES, rng.integers(1, 3))}
        return write_arrays(folder / f"a{rng.choice(['.npz', '.h5'])}", **VARIABLES | changes), False
    if kind == 1:
        return write_arrays(folder / "a.nwb", **NWB | {str(rng.choice([*NWB, *MORE_NWB])): odd_array(rng)}), False
    if kind == 2:  # a checksum covers each array, so what is read must be right
        path = write_arrays(folder / "a.npz", **VARIABLES)
        content = bytearray(path.read_bytes())
        content[rng.integers(len(content))] = rng.integers(256)
        path.write_bytes(content[: rng.integers(len(content))] if rng.random() < 0.2 else content)
        return path, True
    if kind == 3:
        path = write_table(folder / "a.csv", stimulus=np.repeat(LABELS, 3), unit=UNITS[:18], rate=TIMES[:18])
        damage(rng, path)
        return path, False
    write_table(folder / "stimulus.csv", frame=range(60), time_s=np.arange(60) / 10, bar1=BARS[:, 0], bar2=BARS[:, 1])
    write_table(folder / "trials.csv", onset_s=np.arange(6), stimulus=LABELS)
    if kind == 4:
        write_table(folder / "spikes.csv", unit=UNITS, time_s=TIMES, trial=TIMES.astype(int))
    else:
        write_phy(folder / "sorted", TIMES * 30_000, UNITS, group={0: "good", 1: "mua"})
    damage(rng, rng.choice(sorted(file for file in folder.rglob("*.*") if file.suffix != ".npy")))
    return folder, False


def fuzz(root, seeds):
    """How many readings were accepted. Anything but an `InputError` that names the file is raised."""
    accepted = 0
    for seed in seeds:
        folder = root / str(seed)
        folder.mkdir()
        try:
            path, is_untouched = odd_recording(np.random.default_rng(seed), folder)
        except TypeError:  # h5py cannot save every odd array
            continue
        uses = (lambda p: fitted(p).counts), (lambda p: in_trials(p, LABELS).counts), (lambda p: ranked(p).values)
        for use in uses:
            try:
                counts = use(path)
            except InputError as error:
                assert str(folder) in str(error), (seed, error)
                continue
            except Exception as error:
                raise AssertionError(seed) from error
            accepted += 1
            assert not is_untouched or (counts.shape[-1], counts.sum()) == (3, 60), seed
    return accepted


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the caps")
def test_odd_files_are_read_or_refused_plainly(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, __file__, tmp_path, "400"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert 100 < int(done.stdout) < 1000


def test_an_index_that_does_not_fit_its_spikes_is_refused(tmp_path):
    path = write_arrays(tmp_path / "a.nwb", **NWB)
    assert ranked(path).values.sum() == 60
    with h5py.File(path, "a") as file:
        file["units/spike_times_index"][2] = 50
    with pytest.raises(InputError, match="spike_times_index does not divide the 60 spike_times"):
        ranked(path)


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    warnings.simplefilter("ignore")
    print(fuzz(Path(sys.argv[1]), range(int(sys.argv[2]))))
