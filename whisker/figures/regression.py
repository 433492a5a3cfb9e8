"""A regression's predictions and errors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from whisker.figures.style import INK, MOST_SHADED, band, colours, diagonal, legend_below, panels, short, styled


class TargetPanel(NamedTuple):
    """One target. Each estimate is (value, low, high).

    Attributes
    ----------
    true, predicted
        Each example's value, and the ``leader``'s prediction of it.
    errors, guess
        Each model's mean absolute error, and that of guessing the training mean.
    by_value
        Each model's error in ranges of the target, as pairs of the range's mean and an estimate.
    """

    name: str
    leader: str
    unit: str
    true: np.ndarray
    predicted: np.ndarray
    errors: Mapping[str, Any]
    guess: float
    by_value: Mapping[str, Sequence[tuple[float, Any]]]


@styled
def regression_figure(target: TargetPanel) -> Figure:
    """Predicted against true values, the error against the true value, and each model's error beside guessing."""
    figure, ((scatter, by_value, overall),) = panels(1, 3, 2.7, width_ratios=(1, 1, 0.8))
    colour = colours(target.errors)
    unit = f" ({target.unit})" if target.unit else ""
    true_label, error_label = f"True {short(target.name, 24)}{unit}", f"Mean absolute error{unit}"

    alpha = float(np.clip(150 / len(target.true), 0.08, 0.8))
    ink = colour[target.leader]
    scatter.scatter(target.true, target.predicted, 6, ink, alpha=alpha, linewidths=0, rasterized=True)
    diagonal(scatter)
    scatter.set(xlabel=true_label, ylabel=f"Predicted{unit}")

    for model, points in target.by_value.items():
        band(by_value, [x for x, _ in points], [y for _, y in points], colour[model], len(colour) <= MOST_SHADED)
    by_value.set(xlabel=true_label, ylabel=error_label, ylim=(0, None))

    value, low, high = np.transpose(list(target.errors.values()))
    places = np.arange(len(value))
    overall.bar(places, value, 0.7, color=list(colour.values()), linewidth=0)
    overall.vlines(places, low, high, color=INK, linewidth=0.9)
    guessing: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.7}
    overall.axhline(target.guess, **guessing)
    overall.set(xticks=[], xlabel="Model", ylabel=error_label, xlim=(-0.8, len(value) - 0.2), ylim=(0, None))
    legend_below(figure, colour, [Line2D([], [], label="guessing the training mean", **guessing)])
    return figure
