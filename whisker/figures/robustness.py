"""A score against each imperfection of the sensor or the body."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from whisker.figures.style import (
    GREY,
    INK,
    MOST_SHADED,
    PAGE_WIDTH,
    band,
    colours,
    legend_below,
    panels,
    percent,
    styled,
)

_LOWEST_R2 = -1.0
_RING: dict[str, Any] = {"marker": "o", "markersize": 7, "markerfacecolor": "none", "linestyle": "", "clip_on": False}
_CROSS: dict[str, Any] = {"marker": "x", "markersize": 6, "linestyle": "", "clip_on": False}


class AccuracyCurve(NamedTuple):
    """One model in one panel.

    Attributes
    ----------
    estimates
        (value, low, high) by level.
    trained_on
        The lowest and the highest level in its training. They are equal unless it was trained on a range.
    refused
        The levels at which it refused some examples.
    """

    estimates: Mapping[float, Any]
    trained_on: tuple[float, float] | None
    refused: Sequence[float]


class RobustnessPanel(NamedTuple):
    """One imperfection. Levels that are shares are evenly spaced, since they run from 0 over orders of magnitude."""

    title: str
    is_share: bool
    guessing: float
    curves: Mapping[str, AccuracyCurve]


@styled
def robustness_figure(shown: Sequence[RobustnessPanel], score: str, is_accuracy: bool) -> Figure:
    """A panel for each imperfection, with each model's ``score`` against its level."""
    rows = math.ceil(len(shown) / 4)
    columns = math.ceil(len(shown) / rows)
    figure, grid = panels(rows, columns, 0.4 + 1.9 * rows, min(1.6 + 2.2 * columns, PAGE_WIDTH), sharey=True)
    colour = colours(model for panel in shown for model in panel.curves)
    for axes, panel in zip(grid.flat, shown, strict=False):
        _draw(axes, panel, colour)
    for axes in grid.flat[len(shown) :]:
        axes.set_axis_off()
    for axes in grid[:, 0]:
        axes.set_ylabel(score)
    lowest, highest = grid[0, 0].get_ylim()
    grid[0, 0].set_ylim(0 if is_accuracy else max(lowest, _LOWEST_R2 - 0.05), min(highest, 1.05))
    if is_accuracy:
        percent(grid[0, 0].yaxis)

    curves = [curve for panel in shown for curve in panel.curves.values()]
    keys: list[Any] = [Line2D([], [], color=INK, label="as trained", **_RING)]
    if any(curve.trained_on and np.ptp(curve.trained_on) for curve in curves):
        keys.append(Patch(color=GREY, alpha=0.15, linewidth=0, label="range trained on"))
    if any(curve.refused for curve in curves):
        keys.append(Line2D([], [], color=INK, label="refuses some examples", **_CROSS))
    keys.append(Line2D([], [], color=GREY, linestyle=":", linewidth=0.7, label="guessing"))
    legend_below(figure, colour, keys)
    return figure


def _draw(axes: Axes, panel: RobustnessPanel, colour: Mapping[str, str]) -> None:
    levels = sorted({level for curve in panel.curves.values() for level in curve.estimates})
    place = {level: number if panel.is_share else level for number, level in enumerate(levels)}
    for model, curve in panel.curves.items():
        own = sorted(curve.estimates)
        estimates = np.maximum([curve.estimates[level] for level in own], _LOWEST_R2)
        band(axes, [place[level] for level in own], estimates, colour[model], len(colour) <= MOST_SHADED)
        for level, value in zip(own, estimates[:, 0], strict=True):
            if curve.trained_on == (level, level):
                axes.plot(place[level], value, color=colour[model], **_RING)
            if level in curve.refused:
                axes.plot(place[level], value, color=colour[model], **_CROSS)
    for span in {curve.trained_on for curve in panel.curves.values()}:
        if span is not None and np.ptp(span):
            axes.axvspan(*span, color=GREY, alpha=0.15, linewidth=0, zorder=0)
    axes.axhline(panel.guessing, color=GREY, linewidth=0.7, linestyle=":")
    axes.set_xticks(list(place.values()), [f"{100 * level if panel.is_share else level:g}" for level in levels])
    axes.set_xlabel(panel.title)
    axes.margins(x=0.08)
