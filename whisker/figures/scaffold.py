"""What a scaffold network says: its weights by level, the depth of inhibition, and size tuning."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from whisker.figures.neurons import strips
from whisker.figures.style import GREY, INK, PALETTE, diagonal, legend_below, name_rows, panels, percent, short, styled

KINDS = {"Excitation": PALETTE[1], "Inhibition": PALETTE[0]}


@styled
def weights_figure(weights: np.ndarray, neurons: Sequence[str]) -> Figure:
    """From shares ``(neuron, excitation|inhibition, level)``."""
    figure, (axes,) = panels(1, 3, 2.8, width_ratios=[1, 1, 1.6])
    levels = np.arange(1, weights.shape[2] + 1)
    for at, ((kind, colour), shades) in enumerate(zip(KINDS.items(), ("Oranges", "Blues"), strict=True)):
        extent = (0.5, len(levels) + 0.5, len(weights) - 0.5, -0.5)
        image = axes[at].imshow(weights[:, at], shades, vmin=0, vmax=weights.max(), aspect="auto", extent=extent)
        percent(figure.colorbar(image, aspect=30).ax.yaxis)
        axes[at].set(title=kind, yticks=[])
        places = levels + 0.4 * at - 0.2
        axes[2].bar(places, weights[:, at].mean(0), 0.38, color=colour, alpha=0.35, label=kind)
        axes[2].plot(places + np.linspace(-0.12, 0.12, len(weights))[:, None], weights[:, at], ".", color=colour, ms=2)
    if len(neurons) <= 20:
        name_rows(axes[0], neurons)
    for panel in axes:
        panel.set(xlabel="Level", xticks=levels)
    axes[0].set_ylabel("Neuron")
    axes[2].set_ylabel("Share of the neuron's input")
    percent(axes[2].yaxis)
    axes[2].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return figure


@styled
def depth_figure(depths: np.ndarray, multi: np.ndarray, gaps: Mapping[str, np.ndarray]) -> Figure:
    """One model's ``(neuron, excitation|inhibition)``, and the differences between the two in each of several runs."""
    figure, (axes,) = panels(1, 2, max(2.6, 0.2 * len(gaps) + 0.6), width_ratios=[1, 1.2])
    _inhibition_against_excitation(axes[0], depths, multi)
    axes[0].set(xlabel="Mean level of excitation", ylabel="Mean level of inhibition")
    _by_run(axes[1], gaps)
    axes[1].set_xlabel("Inhibition less excitation (levels)")
    return figure


@styled
def gain_figure(gains: np.ndarray, multi: np.ndarray, rows: Mapping[str, np.ndarray]) -> Figure:
    """One model's gains ``(neuron, excitation|inhibition)``, and those of inhibition in each model and its null."""
    figure, (axes,) = panels(1, 2, max(2.6, 0.2 * len(rows) + 0.6), width_ratios=[1, 1.2])
    _inhibition_against_excitation(axes[0], gains, multi)
    axes[0].set(xlabel="Gain from deep excitation", ylabel="Gain from deep inhibition")
    _by_run(axes[1], rows)
    axes[1].set_xlabel("Gain from deep inhibition (bits per spike)")
    for axis in axes[0].xaxis, axes[0].yaxis, axes[1].xaxis:
        axis.set_major_locator(MaxNLocator(4))
    return figure


def _inhibition_against_excitation(axes: Axes, values: np.ndarray, multi: np.ndarray) -> None:
    for kind, face in ((~multi, INK), (multi, "none")):
        axes.scatter(values[kind, 0], values[kind, 1], 10, face, edgecolors=INK, linewidths=0.6)
    axes.set_box_aspect(1)
    diagonal(axes)


def _by_run(axes: Axes, rows: Mapping[str, np.ndarray]) -> None:
    strips(axes, rows, [GREY if name.endswith("surrogates") else PALETTE[0] for name in rows])
    axes.axvline(0, color=INK, linewidth=0.6)


@styled
def size_figure(
    shown: Sequence[tuple[str, str, np.ndarray, np.ndarray]], suppression: np.ndarray, conditions: Sequence[str]
) -> Figure:
    """Some neurons' curves, and the suppression indices of all, ``(condition, neuron)``.

    Each of those ``shown`` has a name, the unit of its widths, the widths, and rates ``(condition, width)``.
    The last width is the whole stimulus, which is drawn apart from the curve.
    """
    figure, (axes,) = panels(1, len(shown) + 1, 2.3, width_ratios=[1] * len(shown) + [1.2])
    shades = matplotlib.colormaps["viridis"](np.linspace(0.9, 0.25, len(conditions) - 2))
    colour = dict(zip(conditions, [INK, *map(matplotlib.colors.to_hex, shades), PALETTE[3]], strict=True))
    for panel, (name, unit, widths, rates) in zip(axes, shown, strict=False):
        apertures = widths[:-1]
        widest = apertures[-1] or 1
        whole = 1.35 * widest
        for curve, ink in zip(rates - rates[:, :1], colour.values(), strict=True):
            style = {"color": ink, "markersize": 3, "zorder": 3 if ink == INK else 2}
            panel.plot(apertures, curve[:-1], ".-", linewidth=0.9, **style)
            panel.plot(whole, curve[-1], "s", **style)
        panel.axvline((apertures[-1] + whole) / 2, color=GREY, linewidth=0.6, linestyle=":")
        steps = MaxNLocator(3, integer=unit != "degrees").tick_values(0, widest)
        ticks = [tick for tick in steps if 0 <= tick <= apertures[-1]]
        panel.set_xticks([*ticks, whole], [*(f"{tick:g}" for tick in ticks), "whole"])
        panel.set(title=short(name, 22), xlabel=f"Aperture ({unit})")
    axes[0].set_ylabel("Response above blank")
    strips(axes[-1], dict(zip(conditions, suppression, strict=True)), list(colour.values()))
    axes[-1].set(xlabel="Suppression index", yticks=[], xlim=(-0.01, max(axes[-1].get_xlim()[1], 0.2)))
    legend_below(figure, colour)
    return figure
