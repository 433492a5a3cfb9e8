"""The files of DeepLabCut and SLEAP, opened as named points. With several individuals, a name begins with its own."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.files.hdf5 import hdf5_values
from sim.files.plain_pickle import plain_data
from sim.files.variables import check_size
from sim.tables import InputTable, name_key, read_table, top_rows
from sim.tables.names import some_names
from sim.tracking.choosing import NoTrackingError
from sim.tracking.options import TrackingOptions
from sim.tracking.points import Poses
from sim.tracking.table_columns import is_pose_header
from sim.whiskers.array import Floats

_DEEPLABCUT, _SLEAP = "DeepLabCut's tracked points", "SLEAP's tracked points"
_UNTRACKED = "Some frames have several instances that no track tells apart. Run SLEAP's tracker on it first."
_NOT_A_VIDEO = "Its rows are labelled pictures, and not the frames of a video that DeepLabCut has analysed."
_COORDS = ("x", "y", "likelihood")


def read_pose_table(path: Path, options: TrackingOptions, prefix: str) -> Poses:
    rows = top_rows(path, ignore=options.ignore)
    if not is_pose_header(rows):
        return _sleap_table(
            read_table(path, ["frame_idx"], others=True, ignore=options.ignore, option=f"{prefix}ignore")
        )
    header = {
        name_key(row[0]): row[1:] for row in rows[:6] if name_key(row[0]) in ("individuals", "bodyparts", "coords")
    }
    table = read_table(path, ["coords"], others=True, ignore=options.ignore, option=f"{prefix}ignore", numbered=True)
    levels = [header[level] for level in ("individuals", "bodyparts", "coords") if level in header]
    columns = _deeplabcut_columns([tuple(map(str.strip, labels)) for labels in zip(*levels, strict=False)])
    if not table.cells["coords"][0].replace(".", "").isdecimal():
        raise InputError(_NOT_A_VIDEO)
    numbers = table.integers("coords")
    return Poses(
        _DEEPLABCUT,
        np.array(numbers),
        list(columns),
        lambda name: _numbers(table, [None if at is None else str(at + 2) for at in columns[name]]),
    )


def _numbers(table: InputTable, titles: Sequence[str | None]) -> Floats:
    """``(row, column)``, with NaN for a column that the table lacks."""
    return np.column_stack([table.floats(title or "no column", math.nan) for title in titles])


def _deeplabcut_columns(labels: Sequence[tuple[str, ...]]) -> dict[str, list[int | None]]:
    """Each point's columns of x, y and likelihood, from labels of any individual, the part and the coordinate."""
    labelled = {label[-3:]: at for at, label in enumerate(labels) if label[-1]}
    if len(labelled) < sum(bool(label[-1]) for label in labels):
        raise InputError("Two of its columns are of the same point.")
    if any(label[-1] == "z" for label in labelled):
        raise InputError(
            "Its points are in three dimensions. Give the file of the camera that looks from above or below."
        )
    individuals = {label[0] for label in labelled if len(label) == 3} - {"single"}
    columns = {}
    for *point, coordinate in labelled:
        if coordinate == "x" and (*point, "y") in labelled:
            name = "_".join(point) if len(individuals) > 1 and point[0] != "single" else point[-1]
            columns[name] = [labelled.get((*point, each)) for each in _COORDS]
    return columns


def _sleap_table(table: InputTable) -> Poses:
    titles = {title.casefold(): title for title in table.cells}
    codes, tracks = table.labels(titles.get("track", "track"), "")
    numbers, places = np.unique(table.integers("frame_idx"), return_inverse=True)
    _check_one_instance(places, codes)
    nodes = [title[:-2] for title in table.cells if title.casefold().endswith(".x")]
    points = _point_names(tracks, nodes)

    def read(name: str) -> Floats:
        track, node = points[name]
        values = np.full((len(numbers), 3), np.nan)
        own = _numbers(table, [titles.get(f"{nodes[node]}.{part}".casefold()) for part in ("x", "y", "score")])
        values[places[codes == track]] = own[codes == track]
        return values

    return Poses(_SLEAP, numbers, list(points), read)


def _point_names(tracks: Sequence[str], nodes: Sequence[str]) -> dict[str, tuple[int, int]]:
    return {
        f"{track}_{node}" if len(tracks) > 1 and track else node: (t, n)
        for t, track in enumerate(tracks)
        for n, node in enumerate(nodes)
    }


def _check_one_instance(frames: NDArray[Any], tracks: NDArray[Any]) -> None:
    if len(np.unique(frames.astype(np.int64) * (tracks.max(initial=0) + 1) + tracks)) < len(frames):
        raise InputError(_UNTRACKED)


def read_pose_hdf5(file: h5py.File) -> Poses:
    if "tracks" in file and "node_names" in file:
        return _sleap_analysis(file)
    if "instances" in file and "pred_points" in file:
        return _sleap_project(file)
    frames = [node for node in file.values() if isinstance(node, h5py.Group) and "pandas_type" in node.attrs]
    if len(frames) != 1:
        raise NoTrackingError(
            f"It is not a file of DeepLabCut, SLEAP or NWB. It holds {some_names(file) or 'nothing'}."
        )
    return _deeplabcut_frame(frames[0])


def _deeplabcut_frame(group: h5py.Group) -> Poses:
    """A data frame of pandas, in either of its layouts. A pickle of its labels is parsed, and never loaded."""
    if "table" in group:
        stored = group["table"]
        labels = plain_data(bytes(stored.attrs["values_block_0_kind"]))
        is_numbered = "index" in stored.dtype.names and stored.dtype["index"].kind in "iu"
        check_size("Its table", stored.shape, stored.dtype.itemsize)
        rows = stored[()]
        numbers, values = rows["index"] if is_numbered else None, rows["values_block_0"]
    else:
        levels = range(int(group.attrs.get("block0_items_nlevels", 0)))
        texts = [np.asarray(hdf5_values(group[f"block0_items_level{level}"])) for level in levels]
        labels = list(zip(*(texts[level][group[f"block0_items_label{level}"][()]] for level in levels), strict=True))
        is_numbered = "axis1" in group and group["axis1"].dtype.kind in "iu"
        check_size("Its table", group["block0_values"].shape, 8)
        numbers, values = group["axis1"][()] if is_numbered else None, group["block0_values"][()]
    if not labels or not all(isinstance(label, tuple) and len(label) in (3, 4) for label in labels):
        raise NoTrackingError("It holds a table of pandas, but not DeepLabCut's. Save a table of angles as a CSV file.")
    if numbers is None:
        raise InputError(_NOT_A_VIDEO)
    columns = _deeplabcut_columns([tuple(map(str, label[1:])) for label in labels])

    def read(name: str) -> Floats:
        return np.column_stack([np.full(len(values), np.nan) if at is None else values[:, at] for at in columns[name]])

    return Poses(_DEEPLABCUT, numbers, list(columns), read)


def _sleap_analysis(file: h5py.File) -> Poses:
    """SLEAP's "Analysis HDF5". Newer files name the axes of their arrays, and older ones may be transposed."""
    stored, nodes = file["tracks"], list(hdf5_values(file["node_names"]))
    check_size("Its tracks", stored.shape, 8)
    is_frame_first = "transpose" in file.attrs and not file.attrs["transpose"]

    def axes_of(name: str, usual: list[str]) -> list[str]:
        attributes = file[name].attrs
        return json.loads(attributes["dims"]) if "dims" in attributes else usual[:: -1 if is_frame_first else 1]

    axes = {"tracks": axes_of("tracks", ["track", "xy", "node", "frame"])}
    if "point_scores" in file:
        axes["point_scores"] = axes_of("point_scores", ["track", "node", "frame"])
    sizes = dict(zip(axes["tracks"], stored.shape, strict=True))
    if (sizes["xy"], sizes["node"]) != (2, len(nodes)):
        raise InputError(f"Its tracks have the shape {stored.shape}, which does not suit its {len(nodes)} nodes.")
    tracks = list(hdf5_values(file["track_names"])) if sizes["track"] > 1 else [""]
    if len(tracks) != sizes["track"]:
        raise InputError(_UNTRACKED)
    points = _point_names(tracks, nodes)

    def along_frames(name: str, **places: int) -> Floats:
        if name not in axes:
            return np.full(sizes["frame"], np.nan)
        return file[name][tuple(places.get(axis, slice(None)) for axis in axes[name])]

    def read(name: str) -> Floats:
        track, node = points[name]
        x, y = (along_frames("tracks", track=track, node=node, xy=xy) for xy in (0, 1))
        return np.column_stack([x, y, along_frames("point_scores", track=track, node=node)])

    return Poses(_SLEAP, np.arange(sizes["frame"]), list(points), read)


def _sleap_project(file: h5py.File) -> Poses:
    """A .slp file. An instance that a person corrected takes the place of its prediction."""
    metadata = json.loads(file["metadata"].attrs["json"])
    for name in ("frames", "instances", "points", "pred_points"):
        check_size(name, file[name].shape, file[name].dtype.itemsize)
    frames, instances = file["frames"][()], file["instances"][()]
    if len(metadata["skeletons"]) != 1 or len(set(frames["video"].tolist())) != 1:
        raise InputError("It must hold one video and one skeleton. Export each video's Analysis HDF5 from SLEAP.")
    skeleton = metadata["skeletons"][0]
    nodes = [metadata["nodes"][node["id"]]["name"] for node in skeleton.get("nx_graph", skeleton)["nodes"]]
    instances = instances[~np.isin(instances["instance_id"], instances["from_predicted"])]
    numbers, places = np.unique(frames["frame_idx"][instances["frame_id"]].astype(np.int64), return_inverse=True)
    ids, codes = np.unique(instances["track"], return_inverse=True)
    _check_one_instance(places, codes)
    tracks = ["" if each < 0 else json.loads(file["tracks_json"][each])[1] for each in ids.tolist()]
    points = _point_names(tracks, nodes)
    stored = [file["points"][()], file["pred_points"][()]]
    return Poses(_SLEAP, numbers, list(points), partial(_project_point, stored, instances, places, codes, points))


def _project_point(
    stored: list[NDArray[Any]],
    instances: NDArray[Any],
    places: NDArray[Any],
    codes: NDArray[Any],
    points: dict[str, tuple[int, int]],
    name: str,
) -> Floats:
    track, node = points[name]
    values = np.full((places.max() + 1, 3), np.nan)
    for is_predicted, table in enumerate(stored):
        own = (codes == track) & (instances["instance_type"] == is_predicted)
        rows = table[instances["point_id_start"][own].astype(np.int64) + node]
        found = np.column_stack([rows["x"], rows["y"], rows["score"] if is_predicted else np.full(len(rows), np.nan)])
        values[places[own]] = np.where(rows["visible"][:, None], found, np.nan)
    return values
