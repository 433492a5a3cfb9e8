"""Models of recorded neurons: their scores, responses and learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from whisker.figures.style import (
    GREY,
    INK,
    PALE,
    PALETTE,
    colours,
    diagonal,
    legend_below,
    name_rows,
    panels,
    short,
    styled,
)


class Response(NamedTuple):
    """One neuron's ``(predicted|observed, bin)`` in time, and the same grouped by the prediction."""

    name: str
    score: float
    repeats: int
    course: np.ndarray
    grouped: np.ndarray


def strips(axes: Axes, rows: Mapping[str, np.ndarray], colour: Sequence[Any]) -> None:
    """A row of dots for each name, over a bar at their mean."""
    for place, values in enumerate(rows.values()):
        values = values[np.isfinite(values)]
        if len(values):
            axes.barh(place, values.mean(), 0.7, color=colour[place], alpha=0.3, linewidth=0)
            jitter = 0.5 * ((0.5 + 0.618 * np.arange(len(values))) % 1 - 0.5)
            axes.plot(values, place + jitter, ".", color=colour[place], markersize=3)
    name_rows(axes, list(rows))


@styled
def scores_figure(
    bits: Mapping[str, np.ndarray], multi: np.ndarray, others: Sequence[str], title: str = "Bits per spike"
) -> Figure:
    """Each model's ``(neuron,)``. The first model is also drawn against the ``others``."""
    best, colour = next(iter(bits)), colours(bits)
    figure, (axes,) = panels(1, 2 if others else 1, max(2.8 if others else 1.2, 0.25 * len(bits)))
    strips(axes[0], bits, list(colour.values()))
    axes[0].set_xlabel(title)
    for other in others:
        for kind, face in ((~multi, colour[other]), (multi, "none")):
            axes[1].scatter(bits[other][kind], bits[best][kind], 10, face, edgecolors=colour[other], linewidths=0.6)
    if others:
        axes[1].set(xlabel="Other model, in its colour", ylabel=short(best, 40))
        diagonal(axes[1])
    return figure


@styled
def responses_figure(
    responses: Sequence[Response],
    unit: str = "bits per spike",
    axes_of: tuple[str, str] = ("Scored bin", "Spikes per bin"),
) -> Figure:
    """``unit`` follows each score, and ``axes_of`` names the horizontal and the vertical axis of the responses."""
    figure, axes = panels(len(responses), 2, 0.4 + 1.25 * len(responses), width_ratios=[4.5, 1])
    for (left, right), each in zip(axes, responses, strict=True):
        predicted, observed = each.course
        # Responses with a large baseline, such as raw fluorescence, would be flat on an axis from 0.
        floor = observed.min() if observed.min() > np.ptp(observed) else 0
        left.fill_between(
            np.arange(len(observed)), observed, floor, step="mid", color=PALE, edgecolor=GREY, linewidth=0.4
        )
        left.plot(predicted, color=PALETTE[1], linewidth=0.9)
        shown = f"mean of {each.repeats} repeats" if each.repeats > 1 else "single trial"
        left.set_title(f"{short(each.name)}: {each.score:.2f} {unit}; {shown}", loc="left")
        left.set(ylabel=axes_of[1], xlim=(0, len(observed)), ylim=(min(floor, each.course.min()), None))
        right.plot(*each.grouped, "o", color=INK, markersize=2.5)
        right.set_ylabel("Observed")
        diagonal(right)
    axes[-1, 0].set_xlabel(axes_of[0])
    axes[-1, 1].set_xlabel("Predicted")
    return figure


@styled
def curves_figure(
    curves: Mapping[str, Sequence[Mapping[str, np.ndarray]]], matches: Sequence[str], score: str = "bits_per_spike"
) -> Figure:
    """Each model's runs and, if there are any, the columns ``matches`` of the first model's."""
    figure, (axes,) = panels(1, 2 if matches else 1, 2.4)
    colour, best = colours(curves), next(iter(curves.values()))
    for model, runs in curves.items():
        for run in runs:
            axes[0].plot(run["epoch"], run[f"val/{score}"], ".-", color=colour[model], linewidth=0.8)
    for number, key in enumerate(matches):
        grey = str(0.75 * (1 - (number + 1) / len(matches)))
        style = {"color": grey, "marker": "osD^v"[number % 5], "markersize": 2.5, "linewidth": 0.8}
        for at, run in enumerate(run for run in best if key in run):
            axes[1].plot(run["epoch"], run[key], label=None if at else key.split("/", 2)[2], **style)
    if matches:
        axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    for panel, title in zip(
        axes, (f"Validation {score.replace('_', ' ')}", "Match with the recorded RDM"), strict=False
    ):
        panel.set(xlabel="Epoch", ylabel=title)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend_below(figure, colour)
    return figure
