"""Layers and models in RDM space, after Figure 5 of Zhuang et al. (2017)."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from neuro.rsa.groups import GroupTest
from whisker.figures.style import (
    GREY,
    INK,
    MARKERS,
    MOST_SHADED,
    PALETTE,
    band,
    colours,
    legend_below,
    name_cells,
    name_layers,
    name_rows,
    panels,
    short,
    styled,
)


@styled
def mds_figure(paths: Mapping[str, Sequence[Mapping[str, np.ndarray]]]) -> Figure:
    """For each model, each run's layers as points (x, y) joined in order."""
    figure, ((axes,),) = panels(1, 1, 3.9, 5.6)
    keys, named = [], []
    for (model, colour), marker in zip(colours(paths).items(), itertools.cycle(MARKERS), strict=False):
        runs = [run for run in paths[model] if run]
        for run in runs:
            points = np.array(list(run.values()))
            depth = np.linspace(-0.55, 0.55, len(points))[:, None]
            shades = to_rgb(colour) * (1 - np.abs(depth)) + np.maximum(depth, 0)
            axes.add_collection(
                LineCollection(list(np.stack([points[:-1], points[1:]], 1)), colors=shades, linewidths=0.8)
            )
            axes.scatter(*points.T, s=22, c=shades, marker=marker, edgecolors="w", linewidths=0.3, zorder=3)
        keys.append(Line2D([], [], color=colour, marker=marker, label=short(model, 40)))
        if runs and len(paths) <= 3:
            layers = list(runs[0].items())
            named += [(layer, point, colour) for layer, point in [layers[-1], *layers[:-1]]]
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="Principal axis 1", ylabel="Principal axis 2")
    axes.margins(0.1)
    # A name goes in only where it would not lie on another.
    reach = np.array([0.12, 0.04]) * max(axes.dataLim.width, 1.4 * axes.dataLim.height)
    taken: list[np.ndarray] = []
    for layer, point, colour in named:
        if all((np.abs(point - other) > reach).any() for other in taken):
            axes.annotate(
                short(layer, 16),
                point,
                (4, 3),
                textcoords="offset points",
                fontsize=6.5,
                color=colour,
                path_effects=[withStroke(linewidth=1.8, foreground="w")],
            )
            taken.append(point)
    legend_below(figure, {}, keys)
    return figure


@styled
def distance_figure(distances: np.ndarray, layers: Sequence[tuple[str, str]]) -> Figure:
    """The distances between layers, each given as (model, layer) with a model's layers together."""
    side = 3.6 if len(layers) <= 14 else 5.4
    figure, ((axes,),) = panels(1, 1, side, side + 0.8)
    image = axes.imshow(distances, cmap="magma", vmin=0, interpolation="nearest")
    figure.colorbar(image, ax=axes, shrink=0.7, aspect=25, label="Distance between RDMs").outline.set_visible(False)
    name_cells(axes, [layer for _, layer in layers], most=70)
    sizes = {model: len(list(own)) for model, own in itertools.groupby(model for model, _ in layers)}
    edges = np.cumsum([0, *sizes.values()]) - 0.5
    for edge in edges[1:-1]:
        axes.axhline(edge, color="w", linewidth=1.2)
        axes.axvline(edge, color="w", linewidth=1.2)
    top = axes.secondary_xaxis("top")
    rotation = 90 if len(sizes) > 3 else 0
    top.set_xticks((edges[:-1] + edges[1:]) / 2, [short(model, 24) for model in sizes], rotation=rotation)
    top.tick_params(length=0)
    top.spines[:].set_visible(False)
    return figure


@styled
def separation_figure(profiles: Mapping[str, Mapping[str, Mapping[str, Sequence[float]]]]) -> Figure:
    """A panel for each model: ``profiles[model][other][layer]`` is that layer's distances to the other's runs."""
    figure, (axes,) = panels(1, len(profiles), 2.7, sharey=True)
    colour = colours(next(iter(profiles.values())))
    for panel, (model, others) in zip(axes, profiles.items(), strict=True):
        for other, layers in others.items():
            spans = [(np.mean(each), min(each), max(each)) if each else (np.nan,) * 3 for each in layers.values()]
            own = other == model
            band(
                panel,
                range(len(spans)),
                spans,
                GREY if own else colour[other],
                len(others) <= MOST_SHADED,
                "--" if own else "-",
            )
        name_layers(panel, list(others[model]))
        panel.set_title(short(model), color=INK)
    axes[0].set(ylabel="Distance to nearest layer", ylim=(0, None))
    legend_below(figure, colour, [Line2D([], [], color=GREY, linestyle="--", label="its own other seeds")])
    return figure


@styled
def control_figure(pairs: Mapping[tuple[str, str], tuple[GroupTest, GroupTest]]) -> Figure:
    """For each pair of models, trained and untrained, a line from the distance within models to that between them."""
    figure, ((axes,),) = panels(1, 1, 0.75 + 0.5 * len(pairs), 5.6)
    colour = {"trained": PALETTE[0], "untrained": GREY}
    for row, tests in enumerate(pairs.values()):
        for test, ink, height in zip(tests, colour.values(), (row - 0.15, row + 0.15), strict=True):
            axes.plot([test.within, test.between], [height, height], color=ink, linewidth=1.4)
            axes.plot(test.within, height, "o", color=ink, markerfacecolor="w", markersize=5)
            axes.plot(test.between, height, "o", color=ink, markersize=5)
    name_rows(axes, [f"{short(first, 19)}\n{short(second, 19)}" for first, second in pairs])
    axes.set(xlabel="Distance between runs", xlim=(0, None))
    keys = [
        Line2D([], [], color=INK, marker="o", linestyle="", markerfacecolor=fill, markersize=5, label=label)
        for label, fill in (("seeds of one model", "w"), ("the two models", INK))
    ]
    legend_below(figure, colour, keys)
    return figure
