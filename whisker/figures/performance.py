"""Accuracy, size and confusions, after Figure 4 of Zhuang et al. (2017)."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import EngFormatter

from whisker.figures.style import (
    GREY,
    INK,
    MOST_SHADED,
    PALE,
    PALETTE,
    band,
    colours,
    doubling_ticks,
    legend_below,
    mark_chance,
    name_cells,
    name_rows,
    panels,
    percent,
    styled,
)

# None of these is the colour of a report's first few models, which it could be taken for.
FAMILIES = {
    "spatiotemporal": "#88CCEE",
    "temporal_spatial": "#CCAA44",
    "recurrent": "#AA4499",
    "spatial_temporal": "#44AA99",
}


class Bar(NamedTuple):
    """One model. Each accuracy is (value, low, high), and ``seeds`` is each run's top-1."""

    name: str
    family: str
    top1: Any
    top5: Any
    seeds: np.ndarray
    units: int | None
    parameters: int
    paper_top1: float | None = None
    paper_top5: float | None = None


@styled
def accuracy_figure(bars: Sequence[Bar], chance: tuple[float, float]) -> Figure:
    """Top-1 and top-5 beside each model's units and parameters. With five classes or fewer, top-5 is left off."""
    figure, ((scores, *sizes),) = panels(1, 3, 0.85 + 0.27 * len(bars), sharey=True, width_ratios=(3.4, 1, 1))
    colour = colours(bar.family for bar in bars if bar.family not in FAMILIES) | FAMILIES
    rows, fills = np.arange(len(bars)), [colour[bar.family] for bar in bars]
    tops = []
    if chance[1] < 1:
        tops.append(("top-5", 0.35, [bar.top5 for bar in bars], [bar.paper_top5 for bar in bars], chance[1]))
    shift = 0.12 if tops else 0  # two intervals in one row must not hide each other
    tops.append(("top-1", 1.0, [bar.top1 for bar in bars], [bar.paper_top1 for bar in bars], chance[0]))
    keys: list[Any] = []
    for name, alpha, estimates, published, guess in tops:
        value, low, high = np.transpose(estimates)
        scores.barh(rows, value, 0.7, color=fills, alpha=alpha, linewidth=0)
        scores.hlines(rows + (-shift if alpha < 1 else shift), low, high, color=INK, linewidth=0.9)
        scores.plot(np.array(published, dtype=float), rows, "D", color="w", markeredgecolor=INK, markersize=3.5)
        line: dict[str, Any] = {"color": INK, "linestyle": ":" if alpha < 1 else "--", "linewidth": 0.7}
        scores.axvline(guess, **line)
        patch = Patch(color=GREY, alpha=alpha, linewidth=0, label=name)
        keys = [patch, Line2D([], [], label=f"{name} chance", **line), *keys]
    for row, bar in enumerate(bars):
        if len(bar.seeds) > 1:
            scores.plot(bar.seeds, row + np.linspace(-0.22, 0.22, len(bar.seeds)), "o", color=INK, markersize=1.3)
    if any(bar.paper_top1 is not None for bar in bars):
        keys.append(Line2D([], [], marker="D", color="w", markeredgecolor=INK, markersize=3.5, label="published"))
    scores.set(xlabel="Accuracy", xlim=(0, min(scores.get_xlim()[1], 1)))
    percent(scores.xaxis)
    name_rows(scores, [bar.name for bar in bars])
    counts = np.array([[bar.units or np.nan, bar.parameters] for bar in bars]).T
    for axes, title, values in zip(sizes, ("Units", "Parameters"), counts, strict=True):
        labels = [EngFormatter(sep=" ")(float(f"{value:.3g}")) if np.isfinite(value) else "" for value in values]
        axes.bar_label(axes.barh(rows, values, 0.7, color=fills, linewidth=0), labels, padding=2, fontsize=6.5)
        axes.set(xlabel=title, xticks=[], xlim=(0, 1.75 * np.fmax.reduce(values, initial=1)))
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(axis="y", length=0)
    legend_below(figure, {bar.family.replace("_", "-"): colour[bar.family] for bar in bars}, keys, patches=True)
    return figure


@styled
def confusion_figure(shares: np.ndarray, classes: Sequence[str], groups: Sequence[int]) -> Figure:
    """The share of each true class (row) that was given each name, with a box round each group of classes."""
    side = 3.9 if len(classes) <= 14 else 6.4
    figure, ((axes,),) = panels(1, 1, side, side + 0.8)
    shades = matplotlib.colormaps["Blues"].with_extremes(bad=PALE)
    image = axes.imshow(shares, cmap=shades, vmin=0, vmax=np.nanmax(shares), interpolation="nearest")
    bar = figure.colorbar(image, ax=axes, shrink=0.7, aspect=25, label="Share of the class's examples")
    percent(bar.ax.yaxis)
    bar.outline.set_visible(False)
    name_cells(axes, classes, most=120)
    if len(classes) <= 14:
        for (row, column), share in np.ndenumerate(shares):
            if share >= 0.005:
                ink = "w" if share > 0.55 * image.get_clim()[1] else INK
                axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", fontsize=6.5, color=ink)
    for start, size in zip(np.cumsum([0, *groups]) - 0.5, groups, strict=False):
        axes.add_patch(
            Rectangle((start, start), size, size, fill=False, color=PALETTE[1], linewidth=0.9, clip_on=False)
        )
    axes.set(xlabel="Guessed class", ylabel="True class")
    return figure


@styled
def dependence_figure(
    curves: Mapping[str, Mapping[str, Sequence[tuple[float, Any]]]], chance: float, doubling: str | None = None
) -> Figure:
    """A panel for each variable with each model's (x, estimate). The variable named ``doubling`` gets a log axis."""
    figure, (axes,) = panels(1, len(curves), 2.3, 0.6 + 2.2 * len(curves), sharey=True)
    colour = colours(model for each in curves.values() for model in each)
    for panel, (title, models) in zip(axes, curves.items(), strict=True):
        for model, points in models.items():
            band(
                panel, [x for x, _ in points], [y for _, y in points], colour[model], shaded=len(models) <= MOST_SHADED
            )
        if title == doubling:
            doubling_ticks(panel, sorted({x for points in models.values() for x, _ in points}))
        panel.set_xlabel(title)
    # Far above chance, an axis from zero would flatten every curve.
    lowest, highest = axes[0].get_ylim()
    near_chance = lowest - chance < 2 * (highest - lowest)
    if near_chance:
        for panel in axes:
            mark_chance(panel, chance, named=panel is axes[-1])
    axes[0].set(ylabel="Top-1 accuracy", ylim=(0 if near_chance else lowest, axes[0].get_ylim()[1]))
    percent(axes[0].yaxis)
    legend_below(figure, colour)
    return figure
