"""Which variables neurons need: the whole population's scores, and each neuron's tuning and response to touch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuro.variables import comparison
from neuro.variables.touches import TouchResponse
from neuro.variables.verdicts import Tuning
from whisker.figures.style import GREY, INK, PAGE_WIDTH, PALE, PALETTE, name_cells, panels, short, small_ticks, styled

NEEDED, ALIKE = PALETTE[1], PALETTE[4]
MOST_TOUCHES, MOST_BARS = 150, 13
_LETTERS = 28  # of a variable's name
_ROW_HEIGHT = 1.75  # inches


class NeuronPanels(NamedTuple):
    """One neuron.

    Attributes
    ----------
    scores
        Each variable's label, its bits per spike alone, and the colour of its bar.
    axis
        What the ``tuning`` is to, with its unit.
    """

    title: str
    scores: Sequence[tuple[str, float, str]]
    tuning: Tuning
    axis: str
    touches: TouchResponse | None


@styled
def neurons_figure(neurons: Sequence[NeuronPanels]) -> Figure:
    """A row for each neuron. The places are fixed, since an automatic layout takes seconds."""
    figure = Figure(figsize=(PAGE_WIDTH, _ROW_HEIGHT * len(neurons)))
    has_touches = any(neuron.touches is not None for neuron in neurons)
    of_scores, of_tuning = ((0.17, 0.13), (0.37, 0.17)) if has_touches else ((0.17, 0.33), (0.6, 0.38))

    def add(row: int, left: float, width: float) -> Axes:
        axes = figure.add_axes((left, (len(neurons) - row - 0.8) / len(neurons), width, 0.66 / len(neurons)))
        small_ticks(axes)
        for axis in axes.xaxis, axes.yaxis:
            axis.label.set_fontsize(6.5)
            axis.labelpad = 1.5
        return axes

    for row, neuron in enumerate(neurons):
        figure.text(0.01, 1 - (row + 0.1) / len(neurons), short(neuron.title, 135), fontsize=7)
        _draw_scores(add(row, *of_scores), neuron.scores)
        _draw_tuning(add(row, *of_tuning), neuron.tuning, neuron.axis)
        if neuron.touches is not None:
            _draw_raster(add(row, 0.61, 0.15), neuron.touches)
            _draw_histogram(add(row, 0.83, 0.15), neuron.touches)
    return figure


def _draw_scores(axes: Axes, scores: Sequence[tuple[str, float, str]]) -> None:
    best = sorted(np.argsort([-score for _, score, _ in scores])[:MOST_BARS])
    labels, values, colours = zip(*(scores[place] for place in best), strict=True)
    axes.barh(range(len(best)), values, color=colours, linewidth=0)
    axes.axvline(0, color=INK, linewidth=0.5)
    axes.set_yticks(range(len(best)), [short(label, _LETTERS) for label in labels], fontsize=5.5)
    axes.set(ylim=(len(best) - 0.4, -0.6), xlabel="Bits per spike, alone")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _draw_tuning(axes: Axes, tuning: Tuning, name: str) -> None:
    low, high = tuning.rates_hz - tuning.errors_hz, tuning.rates_hz + tuning.errors_hz
    axes.fill_between(tuning.values, low, high, color=PALE, linewidth=0)
    axes.plot(tuning.values, tuning.rates_hz, ".-", color=INK, linewidth=0.8, markersize=2)
    axes.set(xlabel=name, ylabel="Spikes per second", ylim=(0, None))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:.6g}".replace("-", "−"))


def _draw_raster(axes: Axes, touches: TouchResponse) -> None:
    shown = np.unique(np.linspace(0, len(touches.counts) - 1, MOST_TOUCHES).astype(int))
    rows, bins = np.nonzero(touches.counts[shown] > 0)
    axes.plot(touches.times_ms[bins], shown[rows] + 1, "|", color=INK, markersize=1, markeredgewidth=0.6)
    axes.axvline(0, color=NEEDED, linewidth=0.5)
    axes.set(xlim=touches.times_ms[[0, -1]], ylim=(len(touches.counts) + 1, 0), ylabel="Touch")
    axes.set_xlabel("Time from touch (ms)")


def _draw_histogram(axes: Axes, touches: TouchResponse) -> None:
    axes.fill_between(touches.times_ms, touches.histogram[0], step="mid", color=GREY, linewidth=0)
    axes.axvline(0, color=NEEDED, linewidth=0.5)
    axes.set(xlim=touches.times_ms[[0, -1]], ylim=(0, None), xlabel="Time from touch (ms)", ylabel="Spikes per second")


@styled
def population_figure(
    labels: Sequence[str], neurons: Sequence[str], shares: np.ndarray, likeness: np.ndarray
) -> Figure:
    """``shares`` is ``(neuron, variable)``: each score over the neuron's best. ``likeness`` is the correlations."""
    figure, (axes,) = panels(1, 2 if len(shares) else 1, 3.6, PAGE_WIDTH if len(shares) else 4.4)
    image = axes[-1].imshow(likeness, vmin=0, vmax=1, cmap="Greys")
    name_cells(axes[-1], labels, letters=_LETTERS)
    axes[-1].set_title("How alike the variables are")
    if len(labels) <= 40:
        for row, column in np.argwhere(np.triu(likeness, 1) > comparison.ALIKE):
            axes[-1].plot([row, column], [column, row], "o", color=ALIKE, markersize=2.5)
    figure.colorbar(image, label="Size of the correlation", shrink=0.6)
    if len(shares):
        image = axes[0].imshow(shares.T, vmin=0, vmax=1, cmap="Oranges", aspect="auto", interpolation="none")
        name_cells(axes[0], labels, x=False, letters=_LETTERS)
        if len(neurons) <= 24:
            axes[0].set_xticks(range(len(neurons)), [short(name, 12) for name in neurons], rotation=90, fontsize=6)
        axes[0].set(xlabel=f"Neurons that need a variable ({len(shares):,})", title="What each variable predicts alone")
        figure.colorbar(image, label="Share of the neuron's best score", shrink=0.6)
    return figure
