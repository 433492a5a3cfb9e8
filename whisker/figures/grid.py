"""Pages of small panels, one for each neuron. Their places are fixed, since an automatic layout takes seconds."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whisker.figures.style import PAGE_WIDTH, short, small_ticks

T = TypeVar("T")
PAGE = 24
"""The most neurons in one figure."""
_LEFT, _BELOW = 0.3, 0.3  # inches, for the names of the axes
_MOST_ZOOM, _LEAST_WIDTH = 1.7, 2.4


def pages(items: Sequence[T], kind: Callable[[T], Hashable]) -> Iterator[tuple[str, list[T]]]:
    """Up to `PAGE` items of one kind, with the end of the figure's name: nothing, ``-2``, ``-3`` and so on."""
    by_kind: dict[Hashable, list[T]] = {}
    for item in items:
        by_kind.setdefault(kind(item), []).append(item)
    found = [own[start : start + PAGE] for own in by_kind.values() for start in range(0, len(own), PAGE)]
    for number, page in enumerate(found, 1):
        yield f"-{number}" if number > 1 else "", page


class Grid:
    """A figure with ``count`` boxes, ``columns`` to a full row. A few boxes are drawn larger.

    Parameters
    ----------
    aspect
        A box's height over its width.
    """

    def __init__(self, count: int, columns: int, aspect: float) -> None:
        self.count, self.columns = count, min(count, columns)
        self.width = (PAGE_WIDTH - _LEFT) / columns * min(columns / self.columns, _MOST_ZOOM)
        self.height = aspect * self.width
        self.rows = math.ceil(count / self.columns)
        self.size = max(_LEFT + self.columns * self.width, _LEAST_WIDTH), _BELOW + self.rows * self.height
        self.figure = Figure(figsize=self.size)

    def axes(self, number: int, left: float, bottom: float, width: float, height: float) -> Axes:
        """A panel in a box, whose place is given in shares of the box."""
        x, y = self._point(number, left, bottom)
        axes = self.figure.add_axes((x, y, width * self.width / self.size[0], height * self.height / self.size[1]))
        small_ticks(axes)
        return axes

    def title(self, number: int, left: float, bottom: float, text: str, colour: str) -> None:
        letters = int((1 - left) * self.width / 0.05)
        lines = "\n".join(short(line, letters) for line in text.split("\n"))
        self.figure.text(*self._point(number, left, bottom), lines, fontsize=6.5, color=colour, va="bottom")

    def name_axes(self, across: str, upwards: str) -> None:
        self.figure.text(0.5 + _LEFT / 2 / self.size[0], 0.06 / self.size[1], across, ha="center", va="bottom")
        middle = 0.5 + _BELOW / 2 / self.size[1]
        self.figure.text(0.06 / self.size[0], middle, upwards, rotation=90, ha="left", va="center")

    def is_lowest(self, number: int) -> bool:
        return number + self.columns >= self.count

    def is_first_in_row(self, number: int) -> bool:
        return number % self.columns == 0

    def _point(self, number: int, left: float, bottom: float) -> tuple[float, float]:
        row, column = divmod(number, self.columns)
        x, y = _LEFT + (column + left) * self.width, _BELOW + (self.rows - 1 - row + bottom) * self.height
        return x / self.size[0], y / self.size[1]
