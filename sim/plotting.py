"""The figure that `Bout.plot` draws."""

from __future__ import annotations

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sim.errors import InputError
from sim.masks import runs_of
from sim.whiskers.array import WhiskerArray

AXIS_NAMES = {
    "head": ("x (right)", "y (rostral)", "z (dorsal)"),
    "follicle": ("x (along the whisker)", "y (to its convex side)", "z (across its plane)"),
}
MOST_NAMES = 32
"""The most whiskers that are named beside the map of moments."""


class ShownOnceFigure(Figure):
    """A notebook shows a cell's last value, and then every open figure. A figure that is both would appear twice."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        if "inline" in plt.get_backend():
            plt.close(self)


def plot_loads(
    signals: NDArray[np.float32],
    touching: NDArray[np.bool_],
    protraction_deg: NDArray[np.float32],
    array: WhiskerArray,
    rate: float,
    frame: str,
    whisker: str | None,
) -> Figure:
    """Draw the size of every whisker's base moment and, below it, one whisker in detail."""
    forces, moments = signals[:, :, 0, 0], signals[:, :, 0, 1]
    sizes = np.linalg.norm(moments, axis=-1)
    chosen = _most_loaded(sizes, touching) if whisker is None else _index_of(whisker, array)
    name = array.names[chosen]
    edges = np.arange(len(signals) + 1) / rate
    times = (edges[:-1] + edges[1:]) / 2

    map_height = 0.7 + 0.09 * min(len(array), MOST_NAMES)
    figure = plt.figure(FigureClass=ShownOnceFigure, figsize=(8, map_height + 4.8), layout="constrained")
    overview, angle, force, moment = figure.subplots(4, sharex=True, height_ratios=(map_height, 1, 1.4, 1.4))
    _draw_map(overview, sizes, array.names, edges[-1])

    angle.set(title=f"Whisker {name}: angle, and loads at its base in the {frame} frame", ylabel="Protraction (°)")
    angle.plot(times, protraction_deg[:, chosen], color="0.4")
    force.plot(times, forces[:, chosen], label=AXIS_NAMES[frame], linewidth=1)
    force.set(ylabel="Force (mN)")
    moment.plot(times, moments[:, chosen], linewidth=1)
    moment.set(ylabel="Moment (mN·mm)", xlabel="Time (s)", xlim=(0, edges[-1]))
    for axes in (angle, force, moment):
        _shade_touches(axes, edges, touching[:, chosen])
    figure.legend(*force.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.align_ylabels()
    return figure


def _most_loaded(sizes: NDArray[np.float32], touching: NDArray[np.bool_]) -> int:
    """The whisker with the largest moment among those that were touched, or among all if none was."""
    peaks = sizes.max(axis=0)
    if touching.any():
        peaks = np.where(touching.any(axis=0), peaks, -1)
    return int(peaks.argmax())


def _index_of(whisker: str, array: WhiskerArray) -> int:
    found = array.find(str(whisker))
    if not found:
        raise InputError(f"Cannot plot {whisker}: {array.lacks(str(whisker))}.")
    if len(found) > 1:
        raise InputError(f"{whisker} is on both sides. Choose from: {', '.join(array.names[w] for w in found)}.")
    return found[0]


def _draw_map(axes: Axes, sizes: NDArray[np.float32], names: tuple[str, ...], duration: float) -> None:
    extent = (0, duration, len(names) - 0.5, -0.5)
    largest = float(sizes.max()) or 1.0
    image = axes.imshow(sizes.T, aspect="auto", extent=extent, interpolation="nearest", vmin=0, vmax=largest)
    axes.figure.colorbar(image, ax=axes, label="Moment (mN·mm)", pad=0.02)
    every = math.ceil(len(names) / MOST_NAMES)
    axes.set_yticks(range(0, len(names), every), names[::every], fontsize="x-small", parse_math=False)
    axes.set(title="Size of the moment at each whisker's base", ylabel="Whisker")
    axes.grid(False)


def _shade_touches(axes: Axes, edges: NDArray[Any], touching: NDArray[np.bool_]) -> None:
    spans = [(start, end - start) for start, end in edges[runs_of(touching)]]
    if spans:
        style: dict[str, Any] = {"color": "0.5", "alpha": 0.2, "linewidth": 0, "label": "touching"}
        limits = axes.get_ylim()
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), **style)
        axes.set_ylim(limits)
