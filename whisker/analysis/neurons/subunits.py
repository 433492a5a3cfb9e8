"""The subunits that are alive, and a count of those that are not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neuro.encoding.description import IDLE, subunits
from neuro.encoding.field_measures import FieldShape
from neuro.encoding.models import Scaffold
from whisker.analysis.neurons.cells import FittedCell
from whisker.analysis.neurons.receptive_fields import in_batches
from whisker.figures.fields import FieldPanel, fields_figure
from whisker.figures.grid import pages
from whisker.report.content import Plot, Section, Table, counted

_COLUMNS = {"recording": "", "neuron": "", "subunit": "", "influence": ".3f", "alive": ""}
Found = tuple[list[list[Any]], list[tuple[float, FieldPanel]]]
"""The rows of the table, and the panels of living subunits with their influence."""


def add_subunits(
    section: Section, model: str, name: str, cells: Sequence[FittedCell], drawn: Sequence[FittedCell], most: int
) -> None:
    """At most ``most`` are drawn, out of those that are shared or that belong to the ``drawn`` neurons."""
    is_shared = isinstance(cells[0].fit.network, Scaffold)
    rows, living = _shared(cells) if is_shared else _own(cells, drawn)
    alive = sum(row[-1] for row in rows)
    section.metrics |= {f"subunits/{model}/alive": alive, f"subunits/{model}/dead": len(rows) - alive}
    kind = "first-level unit" if is_shared else "subunit"
    count = f"Of {counted(len(rows), kind)} in {model}, {alive:,} alive and {len(rows) - alive:,} dead."
    section.notes.append(count)

    strongest = sorted(np.argsort([-priority for priority, _ in living], kind="stable")[:most])
    caption = (
        f"{count} Only living ones are drawn, excitatory (E) or inhibitory (I), each on its own scale. Red is where a "
        "rise in the stimulus drives the subunit. The percentage is its influence, as a share of the busiest one's."
    )
    if is_shared:
        caption += " These filters are repeated across the stimulus, so places count from a filter's middle."
    if len(strongest) < alive:
        caption += f" These are {len(strongest)} of them; analysis.filters.subunits= draws more."
    for suffix, page in pages([living[at][1] for at in strongest], lambda panel: panel.scale):
        section.items.append(Plot(f"subunits_{name}{suffix}", f"Subunits of {model}", caption, fields_figure(page)))
    section.items.append(Table(f"subunits_{name}", f"Every subunit of {model}", "", _COLUMNS, rows, "file"))


def _shared(cells: Sequence[FittedCell]) -> Found:
    """A shared unit is alive if it matters to any neuron. The most influential are drawn first."""
    by_fit: dict[Any, Any] = {}
    for fit, neurons, own in in_batches(cells):
        found = subunits(fit.network, fit.stimulus, neurons)
        if fit in by_fit:
            found = replace(found, influence=np.maximum(found.influence, by_fit[fit][0].influence))
        by_fit[fit] = found, own[0].scale
    rows, living = [], []
    for fit, (found, scale) in by_fit.items():
        height, width = found.filters.shape[3:5]
        scale = replace(scale, height=height, width=width, is_centred=True)
        for label, weights, influence in zip(_labels(found.signs), found.filters[0], found.influence[0], strict=True):
            rows.append([fit.recording, "all", label, float(influence), bool(influence > IDLE)])
            if influence > IDLE:
                title = label if len(by_fit) == 1 else f"{fit.recording} {label}"
                living.append((float(influence), _panel(title, influence, scale, weights, False)))
    return rows, living


def _own(cells: Sequence[FittedCell], drawn: Sequence[FittedCell]) -> Found:
    """The subunits of the clearest neurons are drawn first, so that a neuron's stay together."""
    rows, living = [], []
    for cell in cells:
        found = subunits(cell.fit.network, cell.fit.stimulus, slice(cell.number, cell.number + 1))
        priority = float(np.nan_to_num(cell.evidence.correlation))
        if cell.doubt:
            priority -= 2  # below every neuron that has a field, since a correlation lies between −1 and 1
        for label, weights, influence in zip(_labels(found.signs), found.filters[0], found.influence[0], strict=True):
            rows.append([cell.neuron.recording, cell.neuron.name, label, float(influence), bool(influence > IDLE)])
            if influence > IDLE and cell in drawn:
                title = f"{cell.neuron.name} {label}"
                living.append((priority, _panel(title, influence, cell.scale, weights, bool(cell.doubt))))
    return rows, living


def _labels(signs: np.ndarray) -> list[str]:
    return [f"{'E' if sign > 0 else 'I'}{number}" for number, sign in enumerate(signs, 1)]


def _panel(title: str, influence: float, scale: Any, weights: np.ndarray, is_faint: bool) -> FieldPanel:
    shape = FieldShape.of_filter(weights)
    if scale.is_pad and scale.height > 1:
        squares = np.square(weights)
        shape = FieldShape.unsigned(np.sqrt(squares.sum((0, 3))), np.sqrt(squares.sum((1, 2, 3))))
    is_whole = scale.height == 1 and weights[0].size > 1 and len(weights) > 1
    return FieldPanel(title, f"{influence:.0%}", scale, shape, weights if is_whole else None, is_faint=is_faint)
