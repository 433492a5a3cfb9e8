"""The measurements of Janelia Whisk, by Clack et al. (2012), PLoS Comput Biol 8: e1002591.

A file has a row for each segment that was traced in a frame. If Whisk's ``classify`` has not told the segments apart,
the long ones are followed from frame to frame here, so that a user can say which whisker each is.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.tracking.options import TrackingOptions
from sim.tracking.picture import heading_direction, heading_question, on_the_face
from sim.tracking.saved import SavedSeries, SavedTracking, SavedWhisker
from sim.whiskers.array import Floats
from sim.whisking.frames import check_frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Segments = NDArray[Any]

_HEADER_BYTES = 16
_ROWS_AT_ONCE = 4096
_FIXED_BYTES = {b"measV1": (40,), b"measv2": (44, 48), b"measv3": (41,)}
"""The bytes of a row before its measures. Version 2 depends on the machine that wrote it."""
_MEASURES = ("length", "score", "angle", "curvature")

_SHORTEST = 1 / 3  # of the longest segment in a usual frame; shorter ones are fur
_FEWEST = 0.2  # of the frames; what is found in fewer is not offered as a whisker
_REACH = 0.3  # of its length: how far the ends of a whisker may move together from one frame to the next
_REMEMBERED = 100  # frames for which a lost whisker is looked for


def read_measurements(path: Path, options: TrackingOptions, prefix: str) -> SavedTracking:
    rows = _segments(path)
    first = int(rows["frame"][0])
    frames = int(rows["frame"][-1]) - first + 1
    check_frames(frames)
    saved = SavedTracking("Janelia Whisk's measurements", [], frame_numbers=first + np.arange(frames))
    whiskers = _classified(rows)
    if not whiskers:
        whiskers = {str(number): own for number, own in enumerate(_followed(rows, frames))}
        saved.notes.append(
            "Whisk did not tell its whiskers apart, so the long segments were followed through the frames."
        )
    if not whiskers:
        raise InputError("No long segment can be followed through its frames. Run Whisk's classify on it first.")
    if isinstance(options.heading, tuple):
        raise InputError(f"It has no points on the midline. {heading_question(prefix)}")
    if options.heading is None:
        saved.questions.append(heading_question(prefix))
    for label, own in whiskers.items():
        read = partial(_trace, label, own, first, frames, options.heading)
        angle = SavedSeries("angle", partial(read, "angle"), "deg", "caudal")
        curvature = SavedSeries("mean curvature", partial(read, "curvature"), "per_pixel", "forward")
        saved.whiskers.append(SavedWhisker(label, angle, curvature, about=_about(own, frames)))
    saved.notes.append("Whisk's curvature is the mean along the whole whisker, and not that at its base.")
    saved.must_be_named = saved.is_measured_here = True
    saved.draw = partial(_draw, whiskers, rows[rows["frame"] == rows["frame"][len(rows) // 2]])
    return saved


def _segments(path: Path) -> Segments:
    """The rows in order of frame, with ``direction`` in radians from x towards y."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES or header[:6] not in _FIXED_BYTES:
        raise InputError("It does not begin as Janelia Whisk's measurements of versions 1 to 3 do.")
    count, measures = np.frombuffer(header, "<i4", offset=8).tolist()
    size = path.stat().st_size - _HEADER_BYTES
    fixed = next((each for each in _FIXED_BYTES[header[:6]] if size == count * (each + 16 * measures)), None)
    if fixed is None or count < 2 or measures < 8:
        raise InputError(f"It is empty or cut short: {count:,} rows of {measures} measures do not make {size:,} bytes.")
    layout = {"frame": ("<i4", 4), "label": ("<i4", 12), "axis": ("S1", 40)}
    layout |= {name: ("<f8", fixed + 8 * at) for at, name in enumerate(_MEASURES)}
    layout |= {"follicle": ("(2,)<f8", fixed + 32), "tip": ("(2,)<f8", fixed + 48)}
    formats, offsets = zip(*layout.values(), strict=True)
    stored = np.dtype(
        {"names": list(layout), "formats": formats, "offsets": offsets, "itemsize": fixed + 16 * measures}
    )
    rows = np.empty(count, list(zip(layout, formats, strict=True)))  # under half of each stored row is needed
    for start in range(0, count, _ROWS_AT_ONCE):
        offset = _HEADER_BYTES + start * stored.itemsize
        rows[start : start + _ROWS_AT_ONCE] = np.fromfile(path, stored, _ROWS_AT_ONCE, offset=offset)
    order = np.argsort(rows["frame"], kind="stable")
    is_measured = np.isfinite(rows["length"] + rows["follicle"].sum(axis=1) + rows["tip"].sum(axis=1))
    rows = rows.take(order[is_measured[order]])

    # With the face along x, Whisk measures from x towards y. With it along y, it measures from y towards x.
    from_x = np.radians(rows["angle"])
    from_y = np.pi / 2 - from_x
    if fixed == 40:  # version 1 does not say which, but only one of them points towards the tips
        dx, dy = (rows["tip"] - rows["follicle"]).T
        is_along_y = np.nansum(np.cos(from_y - np.arctan2(dy, dx))) > np.nansum(np.cos(from_x - np.arctan2(dy, dx)))
    else:
        is_along_y = np.isin(rows["axis"], [b"y", b"v"])
    rows["angle"] = np.where(is_along_y, from_y, from_x)
    return rows


def _classified(rows: Segments) -> dict[str, Segments]:
    """The segments of each whisker that Whisk has labelled. There are none if a frame has some label twice."""
    whiskers = {}
    for label in np.unique(rows["label"][rows["label"] >= 0]):
        own = rows.compress(rows["label"] == label)
        if (np.diff(own["frame"]) == 0).any():
            return {}
        whiskers[str(label)] = own
    return whiskers


def _followed(rows: Segments, frames: int) -> list[Segments]:
    """The long segments that continue each other from frame to frame, in order of their follicles along the face."""
    from scipy.optimize import linear_sum_assignment

    firsts = np.unique(rows["frame"], return_index=True)[1]
    rows = rows[rows["length"] >= _SHORTEST * np.median(np.maximum.reduceat(rows["length"], firsts))]
    ends = np.stack([rows["follicle"], rows["tip"]], axis=1)
    owners, latest = np.empty(len(rows), np.int64), np.empty(0, np.int64)  # the last row of each that is being followed
    for here in np.split(np.arange(len(rows)), np.unique(rows["frame"], return_index=True)[1][1:]):
        latest = latest[rows["frame"][here[0]] - rows["frame"][latest] <= _REMEMBERED]
        moved = np.linalg.norm(ends[latest, None] - ends[here], axis=-1) @ (1.0, 0.5)
        reach = _REACH * rows["length"][latest, None]
        old, new = linear_sum_assignment(np.minimum(moved / reach, 1))
        is_near = moved[old, new] < reach[old, 0]
        old, new = old[is_near], new[is_near]
        owners[here] = here
        owners[here[new]] = owners[latest[old]]
        latest = np.concatenate([np.delete(latest, old), here])
    ids, counts = np.unique(owners, return_counts=True)
    whiskers = [rows[owners == each] for each in ids[counts >= max(_FEWEST * frames, 2)]]
    along = int(np.isin(rows["axis"][0], [b"y", b"v"]))
    return sorted(whiskers, key=lambda own: np.median(own["follicle"][:, along]))


def _is_reversed(own: Segments) -> bool:
    """Whisk takes the end that is nearer to its face point for the follicle, which is wrong on the other side."""
    at_follicle, at_tip = (np.linalg.norm(own[end].std(axis=0)) for end in ("follicle", "tip"))
    return bool(at_follicle > 2 * at_tip)


def _about(own: Segments, frames: int) -> str:
    (x, y), (tip_x, tip_y) = np.median(own["follicle"], axis=0), np.median(own["tip"], axis=0)
    about = f"from ({x:.0f}, {y:.0f}) to ({tip_x:.0f}, {tip_y:.0f}) in pixels, in {len(own) / frames:.0%} of the frames"
    return f"{about}; Whisk took its tip for its follicle, so it cannot be used" if _is_reversed(own) else about


def _trace(label: str, own: Segments, first: int, frames: int, heading: Any, measure: str) -> Floats:
    if _is_reversed(own):
        raise InputError(
            f"Whisk measured whisker {label} at its tip: the end that it calls the follicle moves more than the other. "
            "Leave it out, or run Whisk's measure again with the face on that side."
        )
    angle, forward = on_the_face(own["angle"], heading_direction(heading))
    values = np.full(frames, np.nan)
    values[own["frame"] - first] = angle if measure == "angle" else forward * own["curvature"]
    return values


def _draw(whiskers: dict[str, Segments], of_one_frame: Segments) -> Figure:
    from sim.tracking.plotting import plot_segments

    def ends(own: Segments) -> Floats:
        return np.stack([own["follicle"], own["tip"]], axis=1)

    return plot_segments({label: ends(own) for label, own in whiskers.items()}, ends(of_one_frame))
