"""What an analysis hands to the report. All text is plain text: the writers escape it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from whisker.wording import counted as counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT = "report.html"
HEALTH = "fits-that-went-wrong"
"""The key of the section whose findings the page sets off as warnings."""


@dataclass(frozen=True)
class Plot:
    """A figure, saved as ``figures/NAME.png`` and ``.pdf``."""

    name: str
    title: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Table:
    """A table, saved in full precision as ``tables/NAME.csv``.

    Attributes
    ----------
    columns
        Each column's name, and how the page writes its numbers, as for `format`. ``"p"`` is for p-values.
    shown
        ``open`` on the page, ``folded`` until clicked, or only as a ``file``.
    """

    name: str
    title: str
    caption: str
    columns: Mapping[str, str] | Sequence[str]
    rows: Sequence[Sequence[Any]]
    shown: str = "open"


@dataclass
class Section:
    """One analysis's part of the report.

    Attributes
    ----------
    findings
        What it found, in sentences that make sense on their own. They open the report.
    notes
        What it left out or assumed.
    metrics
        Flat; for metrics.json and W&B.
    """

    title: str
    findings: list[str] = field(default_factory=list)
    items: list[Plot | Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)


def matrix_table(name: str, title: str, corner: str, labels: Sequence[str], matrix: Any) -> Table:
    """A square matrix with its rows and columns named, as a file only."""
    rows = [[label, *row] for label, row in zip(labels, matrix.tolist(), strict=True)]
    return Table(name, title, "", [corner, *labels], rows, "file")


def written(value: Any, form: str = "") -> str:
    """A value for people to read. What is undefined is a dash, and never a zero."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if form == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return format(value, form).replace("-", "−")


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def confidence(level: float) -> str:
    """What the intervals of tests at this level cover, such as ``95%``."""
    return f"{100 * (1 - level):g}%"


def interval_text(interval: Sequence[float], level: float, form: str = ".2f") -> str:
    if math.isnan(interval[0]):
        return "too few for an interval"
    return f"{confidence(level)} interval {written(interval[0], form)} to {written(interval[1], form)}"


def with_bounds(name: str) -> tuple[str, str, str]:
    """The names of a value and of the two ends of its interval, for columns and metrics."""
    return name, f"{name}_low", f"{name}_high"


def listed(names: Iterable[str], most: int = 6) -> str:
    """Names as they would stand in a sentence."""
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
