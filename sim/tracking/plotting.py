"""Figures of tracking: before and after cleaning, and which whisker is which."""

from __future__ import annotations

from typing import Any, Protocol

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sim.plotting import ShownOnceFigure
from sim.whiskers.array import Floats

MOST_WHISKERS = 12
SHOWN_S = 1.0


class ShownTracking(Protocol):
    """What the figures need of a `sim.Tracking`."""

    @property
    def times(self) -> Floats: ...
    @property
    def frame_rate(self) -> float: ...
    @property
    def whiskers(self) -> tuple[str, ...]: ...
    @property
    def zero(self) -> str: ...
    @property
    def angle_deg(self) -> NDArray[np.float32]: ...
    @property
    def curvature_per_mm(self) -> NDArray[np.float32] | None: ...
    def require_curvature(self) -> NDArray[np.float32]: ...
    def stretches(self) -> list[slice]: ...


def busiest_start(tracking: ShownTracking, duration: float = SHOWN_S) -> float:
    """The start of the time of this length in which the first whisker moves most and is seldom lost."""
    frames = max(round(duration * tracking.frame_rate), 2)
    best, most = 0, -1.0
    for stretch in tracking.stretches():
        for first in range(stretch.start, max(stretch.stop - frames, stretch.start) + 1, frames):
            angles = tracking.angle_deg[first : min(first + frames, stretch.stop), 0]
            angles = angles[~np.isnan(angles)]
            if not len(angles):
                continue
            score = len(angles) * np.ptp(np.quantile(angles, [0.1, 0.9]))
            if score > most:
                best, most = first, float(score)
    return float(tracking.times[best])


def plot_cleaning(before: ShownTracking | None, after: ShownTracking) -> Figure:
    """Each whisker's angle, its acceleration and any curvature, before and after cleaning."""
    titles = [f"Angle (°, 0 is {after.zero})", "Acceleration (1000°/s²)", "Curvature (per mm)"]
    titles = titles[: 2 if after.curvature_per_mm is None else 3]
    names = after.whiskers[:MOST_WHISKERS]
    size = 4.2 * len(titles), 1.2 + 1.35 * len(names)
    figure = plt.figure(FigureClass=ShownOnceFigure, figsize=size, layout="constrained")
    grid = figure.subplots(len(names), len(titles), sharex=True, squeeze=False)
    for whisker, row in enumerate(grid):
        row[0].set_ylabel(names[whisker], parse_math=False)
        for column, axes in enumerate(row):
            if before is not None:
                axes.plot(
                    before.times, _shown(before, whisker, column), ".-", color="0.65", ms=2, lw=0.4, label="as saved"
                )
            axes.plot(after.times, _shown(after, whisker, column), color="C0", lw=1.3, label="cleaned")
        _shade_losses(row[0], after, whisker)
    for column, title in enumerate(titles):
        grid[0, column].set_title(title)
        grid[-1, column].set_xlabel("Time (s)")
    if len(names) < len(after.whiskers):
        figure.suptitle(f"The first {len(names)} of {len(after.whiskers)} whiskers")
    entries = {
        label: handle for axes in grid[:, 0] for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _shown(tracking: ShownTracking, whisker: int, column: int) -> NDArray[Any]:
    values = (tracking.require_curvature() if column == 2 else tracking.angle_deg)[:, whisker].astype(np.float64)
    for stretch in tracking.stretches()[1:]:
        values[stretch.start] = np.nan  # no line crosses a stop in filming
    if column == 1:
        return np.pad(np.diff(values, 2), 1, constant_values=np.nan) * tracking.frame_rate**2 / 1000
    return values


def _shade_losses(axes: Axes, tracking: ShownTracking, whisker: int) -> None:
    lost = np.isnan(tracking.angle_deg[:, whisker])
    if lost.any():
        style: dict[str, Any] = {"color": "C3", "alpha": 0.2, "linewidth": 0, "label": "lost"}
        axes.fill_between(tracking.times, 0, 1, where=lost.tolist(), transform=axes.get_xaxis_transform(), **style)


def plot_segments(whiskers: dict[str, Floats], others: Floats) -> Figure:
    """Whiskers as the camera saw them, under their labels. Each array is ``(segment, follicle|tip, x|y)`` in pixels."""
    figure = plt.figure(FigureClass=ShownOnceFigure, figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    axes.add_collection(LineCollection(list(others), colors="0.8", linewidths=1))
    for at, (label, ends) in enumerate(whiskers.items()):
        colour, (follicle, tip) = f"C{at % 10}", np.median(ends, axis=0)
        axes.add_collection(LineCollection(list(ends[:: max(len(ends) // 50, 1)]), colors=colour, alpha=0.15))
        axes.plot(*np.transpose([follicle, tip]), "-o", color=colour, markevery=[0])
        box = {"facecolor": "white", "edgecolor": colour, "boxstyle": "round"}
        x, y = 0.4 * follicle + 0.6 * tip
        axes.text(x, y, label, ha="center", va="center", bbox=box)
    axes.autoscale_view()
    axes.invert_yaxis()
    axes.set(aspect="equal", xlabel="x (pixels)", ylabel="y (pixels)")
    axes.set_title("Which whisker is which? A dot is a follicle, and grey is whatever else was traced")
    return figure
