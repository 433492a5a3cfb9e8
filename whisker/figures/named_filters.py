"""Filters on inputs that have names, such as the bending moment: a row for each input, and a column for each lag."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from whisker.figures.scale import Scale
from whisker.figures.style import GREY, INK, PAGE_WIDTH, short

MOST_ROWS, COLUMNS = 24, 6
_NAMES, _GAP, _BELOW, _TITLE, _ROW = 2.3, 0.1, 0.4, 0.3, 0.1  # inches


def named_filters_figure(
    scale: Scale,
    filters: Sequence[np.ndarray],
    titles: Sequence[str],
    are_signed: Sequence[bool],
    are_faint: Sequence[bool],
) -> Figure:
    """Each filter is ``(lag, channel)``, and is drawn on its own scale. Of many channels, the strongest are drawn."""
    scaled = [each / (np.abs(each).max() or 1) for each in filters]
    shown = np.sort(np.argsort(-np.max([np.abs(each).max(0) for each in scaled], 0), kind="stable")[:MOST_ROWS])
    columns, height = min(len(filters), COLUMNS), max(_ROW * len(shown), 0.4)
    rows, width = math.ceil(len(filters) / columns), min((PAGE_WIDTH - _NAMES) / columns, 2.5)
    size = _NAMES + columns * width, _BELOW + rows * (height + _TITLE)
    figure = Figure(figsize=size)
    for number, weights in enumerate(scaled):
        row, column = divmod(number, columns)
        left, bottom = _NAMES + column * width, _BELOW + (rows - 1 - row) * (height + _TITLE)
        axes = figure.add_axes((left / size[0], bottom / size[1], (width - _GAP) / size[0], height / size[1]))
        first, last = scale.time(scale.delay + np.array([-0.5, len(weights) - 0.5]))
        axes.imshow(
            weights.T[shown],
            extent=(first, last, len(shown) - 0.5, -0.5),
            aspect="auto",
            interpolation="none",
            alpha=0.3 if are_faint[number] else 1,
            cmap="RdBu_r" if are_signed[number] else "Purples",
            vmin=-1 if are_signed[number] else 0,
            vmax=1,
        )
        title = "\n".join(short(line, int(width / 0.038)) for line in titles[number].split("\n"))
        axes.set_title(title, fontsize=5.5, color=GREY if are_faint[number] else INK, loc="left", pad=2)
        axes.spines[:].set(visible=True, color=GREY)
        axes.tick_params(labelsize=6, length=2, pad=1.5)
        labelled = shown if column == 0 else shown[:0]
        axes.set_yticks(range(len(labelled)), [short(scale.channels[each], 56) for each in labelled], fontsize=5.5)
        if number + columns < len(filters):
            axes.set_xticks([])
    figure.text((_NAMES + columns * width / 2) / size[0], 0.06 / size[1], f"Lag ({scale.time_unit})", ha="center")
    return figure
