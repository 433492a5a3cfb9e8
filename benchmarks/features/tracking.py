"""Each reader of tracked whiskers, with cleaning; and named variables and loads from what was read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import csv

import sim
from benchmarks.features.case import Case, Size, made
from benchmarks.features.jobs import command
from benchmarks.features.recordings import write_hdf5, write_mat

FRAMES, RATE = 3000, 500
WHISKERS, POINTS = ("C1", "C2", "C3"), ("base", "middle", "tip")
_SIZE = Size(FRAMES, f"frames at {RATE} Hz, {len(WHISKERS)} whiskers", study=50)
_IN_PIXELS = {"frame_rate": RATE, "heading": "up", "pixel_mm": 0.05}


def _angles(frames: int) -> np.ndarray:
    """``(frame, whisker)`` degrees from caudal, with jitter and glitches."""
    rng, shape = np.random.default_rng(0), (frames, len(WHISKERS))
    whisks = 20 * np.sin(50 * np.arange(frames) / RATE)[:, None] + [70, 90, 110]
    return whisks + rng.normal(0, 0.3, shape) + 20 * (rng.random(shape) < 1e-3)


def _points(angles: np.ndarray) -> np.ndarray:
    """``(frame, whisker, point, x|y)`` pixels, of straight whiskers on the right of a head that points up."""
    direction = np.stack([np.sin(np.radians(angles)), np.cos(np.radians(angles))], axis=-1)
    bases = np.array([[300, 340], [300, 300], [300, 260]])
    return (bases[:, None] + direction[:, :, None] * np.array([0, 100, 200])[:, None]).round(2)


def _write_table(path: Path, angles: np.ndarray) -> None:
    columns = {f"{name}_deg": own.round(3) for name, own in zip(WHISKERS, angles.T, strict=True)}
    csv.write_csv(pa.table({"time_s": np.arange(len(angles)) / RATE} | columns), path)


def _write_matlab(path: Path, angles: np.ndarray) -> None:
    write_mat(path, {f"{name}_angle": own for name, own in zip(WHISKERS, angles.T, strict=True)})


def _write_nwb(path: Path, angles: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        for name, own in zip(WHISKERS, angles.T, strict=True):
            series = file.create_group(f"processing/behavior/{name}_angle")
            series.create_dataset("data", data=own).attrs["unit"] = "degrees"
            series.create_dataset("starting_time", data=0.0).attrs["rate"] = float(RATE)


def _write_deeplabcut(path: Path, angles: np.ndarray) -> None:
    parts = [f"{name}_{point}" for name in WHISKERS for point in POINTS]
    values = np.pad(_points(angles).reshape(len(angles), -1, 2), [(0, 0), (0, 0), (0, 1)], constant_values=1)
    columns = [np.arange(len(angles)), *values.reshape(len(angles), -1).T]
    header = [
        ["scorer", *["net"] * 3 * len(parts)],
        ["bodyparts", *np.repeat(parts, 3)],
        ["coords", *["x", "y", "likelihood"] * len(parts)],
    ]
    with path.open("wb") as file:
        file.write("".join(",".join(line) + "\n" for line in header).encode())
        table = pa.table(columns, names=[str(number) for number in range(len(columns))])
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def _write_sleap(path: Path, angles: np.ndarray) -> None:
    tracks = _points(angles).transpose(1, 3, 2, 0)
    names = {"node_names": np.array(POINTS, "S"), "track_names": np.array(WHISKERS, "S")}
    write_hdf5(path, {"tracks": tracks, "point_scores": np.ones_like(tracks[:, 0])} | names)


def _write_janelia(path: Path, angles: np.ndarray) -> None:
    """Version 3 of Whisk's measurements, with classified whiskers."""
    points = _points(angles).reshape(-1, len(POINTS), 2)
    rows = np.zeros(len(points), [("fixed", "<i4", 10), ("axis", "S1"), ("measures", "<f8", 16)])
    rows["fixed"], rows["axis"] = [0, 0, 0, 0, 0, 0, 4, 5, 0, 8], b"y"
    rows["fixed"][:, 1], rows["fixed"][:, 3] = np.divmod(np.arange(len(rows)), len(WHISKERS))
    rows["measures"][:, :2], rows["measures"][:, 2] = (200, 900), angles.ravel()
    rows["measures"][:, 4:8] = points[:, [0, -1]].reshape(-1, 4)
    path.write_bytes(b"measv3\0\0" + np.array([len(rows), 8], "<i4").tobytes() + rows.tobytes())


FORMATS: dict[str, tuple[str, Callable[[Path, np.ndarray], None], dict[str, Any]]] = {
    "csv": ("a.csv", _write_table, {"angle_zero": "caudal"}),
    "matlab": ("a.mat", _write_matlab, {"angle_zero": "caudal", "angle_unit": "deg", "frame_rate": RATE}),
    "nwb": ("a.nwb", _write_nwb, {"angle_zero": "caudal"}),
    "deeplabcut": ("a.csv", _write_deeplabcut, _IN_PIXELS),
    "sleap": ("a.h5", _write_sleap, _IN_PIXELS),
    "janelia whisk": ("a.measurements", _write_janelia, _IN_PIXELS | {"whisker_names": dict(enumerate(WHISKERS))}),
}
"""The file's name, its writer, and the options that reading it needs."""


@made
def tracked(folder: Path, kind: str, scale: int) -> None:
    name, write, _ = FORMATS[kind]
    write(folder / name, _angles(FRAMES * scale))


def _file(kind: str, scale: int) -> Path:
    return tracked(kind, scale) / FORMATS[kind][0]


def _cleaning(kind: str) -> Callable[[int], Callable[[], sim.Tracking]]:
    def call(scale: int) -> Callable[[], sim.Tracking]:
        path = _file(kind, scale)
        return lambda: sim.read_tracking(path, **FORMATS[kind][2]).cleaned()

    return call


def _variables(scale: int) -> Callable[[], None]:
    cleaned = _cleaning("nwb")(scale)

    def work() -> None:
        variables = sim.named_variables(cleaned())
        for name in variables.usual:
            variables[name]

    return work


def _loads(scale: int) -> dict[str, Any]:
    return {"task": "tracking", "task.path": _file("nwb", scale), "task.angle_zero": "caudal"}


def _inspecting(scale: int) -> list[str]:
    return ["-m", "whisker.cli.inspect", str(_file("nwb", scale)), "angle_zero=caudal"]


CASES = [
    *(Case(kind, _SIZE, call=_cleaning(kind)) for kind in FORMATS),
    Case("named variables", _SIZE, call=_variables),
    Case("loads in air", _SIZE._replace(study=10), command("simulate", _loads)),
    Case("inspect", _SIZE, _inspecting),
]
