"""What all figures share: type, colours, and names that stay text."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter, LogFormatterMathtext, MaxNLocator

from whisker.figures.embedding import outlines_only
from whisker.figures.fonts import drawable, give_fonts

P = ParamSpec("P")
T = TypeVar("T")

PAGE_WIDTH = 7.2  # inches: two journal columns
DPI = 200
INK, GREY, PALE = "#222222", "#777777", "#d9d9d9"
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart, then Tol's muted ones.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933", "#44AA99")
MOST_SHADED = 5
"""The intervals of more models than this would hide each other."""
MARKERS = "osD^vP<>Xh*"

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,  # a class called "$5 mug$" is not a formula
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals ask for text that can be edited
}


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Draw, or save, in the project's style without changing anyone else's."""

    @functools.wraps(draw)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with matplotlib.rc_context(STYLE):
            drawn = draw(*args, **kwargs)
        if isinstance(drawn, Figure):
            _plain_log_ticks(drawn)
        return drawn

    return wrapped


def _plain_log_ticks(figure: Figure) -> None:
    """Matplotlib writes a log axis's numbers as formulas, which this style would print as their source."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(LogFormatter())


@styled
def save_figure(figure: Figure, path: Path, dpi: int = DPI, pdf: bool = True) -> None:
    """Write a PNG file and, beside it, a PDF."""
    give_fonts(figure)
    figure.savefig(path, dpi=dpi, pil_kwargs={"compress_level": 3})
    if pdf:
        figure.set_layout_engine(None)  # laying out costs more than drawing, and has just been done
        with outlines_only():
            figure.savefig(path.with_suffix(".pdf"), dpi=300, metadata={"CreationDate": None})


def panels(rows: int, columns: int, height: float, width: float = PAGE_WIDTH, **options: Any) -> tuple[Figure, Any]:
    """A figure and its (rows, columns) axes."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each distinct name, in order of appearance."""
    return {name: PALETTE[place % len(PALETTE)] for place, name in enumerate(dict.fromkeys(names))}


def short(name: str, limit: int = 28) -> str:
    """A name that fits beside an axis. Tables keep it whole."""
    name = drawable(name)
    return name if len(name) <= limit else f"{name[: limit // 2]}…{name[1 - limit // 2 :]}"


def name_cells(
    axes: Axes, names: Sequence[str] | None, *, x: bool = True, y: bool = True, most: int = 40, letters: int = 20
) -> None:
    """Name a square matrix's rows and columns, if they are few enough to read."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, pad=2)
    if names is not None and len(names) <= most:
        size, text = 7 if len(names) <= 20 else min(5, 380 / len(names)), [short(name, letters) for name in names]
        if x:
            axes.set_xticks(np.arange(len(names)), text, rotation=90, fontsize=size)
        if y:
            axes.set_yticks(np.arange(len(names)), text, fontsize=size)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the rows of a horizontal chart, the first on top."""
    axes.set_yticks(range(len(names)), [short(name, 40) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def name_layers(axes: Axes, names: Sequence[str]) -> None:
    axes.set_xticks(range(len(names)), [short(name, 16) for name in names], rotation=90, fontsize=6.5)


def small_ticks(axes: Axes) -> None:
    """A few ticks with small labels, for one of many small panels."""
    axes.tick_params(labelsize=6, length=2, pad=1.5)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10], min_n_ticks=2))
        axis.get_offset_text().set_fontsize(6)


def diagonal(axes: Axes) -> None:
    """Give both axes the same range, and draw the line on which they are equal."""
    low, high = np.percentile([axes.get_xlim(), axes.get_ylim()], [0, 100])
    axes.plot([low, high], [low, high], ":", color=GREY, linewidth=0.7, zorder=0)
    axes.set(xlim=(low, high), ylim=(low, high))


def percent(axis: Axis) -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")


def doubling_ticks(axes: Axes, values: Sequence[float]) -> None:
    """A logarithmic x axis, marked at just these values."""
    axes.set_xscale("log")
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.minorticks_off()


def mark_chance(axes: Axes, chance: float, named: bool = True) -> None:
    axes.axhline(chance, color=GREY, linewidth=0.7, linestyle=":")
    if named:
        axes.annotate(
            "chance",
            (1, chance),
            (0, -2),
            axes.get_yaxis_transform(),
            "offset points",
            ha="right",
            va="top",
            size=6.5,
            color=GREY,
        )


def band(axes: Axes, x: Sequence[float], estimates: Any, colour: Any, shaded: bool = True, line: str = "-") -> None:
    """A line through estimates (value, low, high), shaded from low to high."""
    value, low, high = np.transpose(estimates)
    axes.plot(x, value, color=colour, linestyle=line, marker="o", markersize=2.8)
    if shaded:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)


def legend_below(figure: Figure, colour: Mapping[str, str], more: Sequence[Any] = (), patches: bool = False) -> None:
    """A key of named colours and further artists, in as many rows as it takes. The figure grows to hold it."""
    keys = [
        Patch(color=ink, linewidth=0, label=short(name, 40))
        if patches
        else Line2D([], [], color=ink, label=short(name, 40))
        for name, ink in colour.items()
    ] + list(more)
    names = [str(key.get_label()) for key in keys]
    widths = np.sort([0.45 + 0.055 * len(name) for name in names])[::-1]
    in_a_row = max(int((np.cumsum(widths) < figure.get_figwidth()).sum()), 1)
    rows = math.ceil(len(keys) / in_a_row)
    figure.set_figheight(figure.get_figheight() + 0.15 * (rows - 1))
    figure.legend(
        keys, names, loc="outside lower center", ncols=math.ceil(len(keys) / rows), handlelength=1.6, columnspacing=1.3
    )
