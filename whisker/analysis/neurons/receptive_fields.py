"""Each neuron's field and time course, and the table of their centres, sizes and latencies."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from neuro.encoding.description import drive_gradients, receptive_fields
from neuro.encoding.field_measures import LEAST_FIT, LINEAR, SMALLEST, FieldShape, Outline
from whisker.analysis.fits import FittedRun
from whisker.analysis.neurons.cells import NOT_TESTED, FittedCell
from whisker.figures.fields import FieldPanel, fields_figure, population_figure
from whisker.figures.grid import pages
from whisker.figures.scale import Scale
from whisker.report.content import Plot, Section, Table, counted, written

NEURONS_AT_ONCE = 32
_WINDOWS = 256
_COLUMNS = {
    **{"recording": "", "neuron": "", "polarity": "", "channel": ""},
    **{"x_deg": ".2f", "y_deg": ".2f", "size_deg": ".2f", "latency_ms": ".1f"},
    **{"column": ".2f", "row": ".2f", "size_pixels": ".2f", "latency_frames": ".2f"},
    **{"elongation": ".2f", "angle_deg": ".0f", "gaussian_fit": ".2f", "linear_share": ".2f"},
    **{"correlation": ".3f", "p": "p", "why_blank": ""},
}


class _Measures(NamedTuple):
    """What is known of one neuron's field: its entries in the table, and its outline if that has a size."""

    entries: dict[str, Any]
    outline: Outline | None = None


def add_fields(
    section: Section, model: str, name: str, cells: Sequence[FittedCell], drawn: Sequence[FittedCell]
) -> None:
    """``name`` is the model's in the names of files. All ``cells`` are measured, and some of them are ``drawn``."""
    measures, panels = {}, []
    for cell, shape, linear in _shapes(cells):
        measures[cell] = _measured(cell, shape, linear)
        if cell in drawn:
            panels.append(_panel(cell, shape, measures[cell]))

    _add_finding(section, model, cells, [each.entries for each in measures.values()])
    for suffix, page in pages(panels, lambda panel: panel.scale):
        caption = _caption(page, cells, len(drawn))
        section.items.append(Plot(f"filters_{name}{suffix}", f"Fields of {model}", caption, fields_figure(page)))
    _add_population(section, model, name, measures)
    section.items.append(_table(model, name, measures))


def in_batches(cells: Sequence[FittedCell]) -> Iterator[tuple[FittedRun, slice, list[FittedCell]]]:
    """A few neighbouring neurons of one run at a time, so that memory does not grow with the population."""
    for (fit, _), batch in groupby(cells, lambda cell: (cell.fit, cell.number // NEURONS_AT_ONCE)):
        own = list(batch)
        yield fit, slice(own[0].number, own[-1].number + 1), own


def _shapes(cells: Sequence[FittedCell]) -> Iterator[tuple[FittedCell, FieldShape, float]]:
    """Each neuron's shape, and the share of its sensitivity that is linear."""
    for fit, neurons, own in in_batches(cells):
        fields = receptive_fields(fit.network, fit.stimulus, neurons)
        for at, cell in enumerate(own):
            shape = FieldShape.signed(fields.space[at], fields.time[at], fields.extent[at])
            if fields.linear[at] < LINEAR or cell.scale.is_pad:  # a whisker's channels have no common sign
                shape = FieldShape.unsigned(fields.extent[at], fields.duration[at])
            yield cell, shape, float(fields.linear[at])


def _measured(cell: FittedCell, shape: FieldShape, linear: float) -> _Measures:
    entries: dict[str, Any] = {"recording": cell.neuron.recording, "neuron": cell.neuron.name}
    entries |= cell.evidence._asdict()
    if cell.doubt:
        is_flat = cell.doubt == NOT_TESTED and cell.driven is not None
        detail = ": too few held-out responses, or a constant prediction" if is_flat else ""
        return _Measures(entries | {"why_blank": cell.doubt + detail})

    scale, reasons, outline = cell.scale, [], None
    entries |= {"polarity": shape.polarity, "linear_share": linear}
    if shape.is_signed:
        entries["channel"] = scale.channels[shape.channel] if scale.channels else shape.channel
    if len(shape.time) > 1:
        latency = shape.latency + scale.delay
        entries |= {"latency_frames": latency, "latency_ms": latency * (scale.frame_ms or math.nan)}
        if math.isnan(latency):
            reasons.append("the time course peaks at the last lag")
    if scale.has_space:
        outline = shape.outline()
        place, reason = _place(outline, scale)
        entries |= place
        if reason:
            reasons.append(reason)
            outline = None
    return _Measures(entries | {"why_blank": "; ".join(reasons)}, outline)


def _place(outline: Outline | None, scale: Scale) -> tuple[dict[str, float], str]:
    """The entries on a field's centre and size, and the reason for any that are missing."""
    if outline is None:
        return {}, f"too few {scale.unit}s to fit a Gaussian"
    entries = {"gaussian_fit": outline.explained}
    if outline.explained < LEAST_FIT:
        return entries, "the field is not one compact patch"
    is_inside = -0.5 <= outline.row <= scale.height - 0.5 and -0.5 <= outline.column <= scale.width - 0.5
    if not is_inside or outline.length > max(scale.height, scale.width):
        return entries, "the field reaches beyond the stimulus"
    entries |= {"column": outline.column, "row": outline.row}
    if scale.pixel_deg:
        entries |= {"x_deg": scale.x(outline.column), "y_deg": scale.y(outline.row)}
    if outline.size < SMALLEST:
        return entries, f"the field is no wider than one {scale.unit}"
    entries |= {"size_pixels": outline.size, "size_deg": outline.size * (scale.pixel_deg or math.nan)}
    return entries | {"elongation": outline.length / outline.width, "angle_deg": outline.angle_deg}, ""


def _panel(cell: FittedCell, shape: FieldShape, measures: _Measures) -> FieldPanel:
    is_named = bool(cell.scale.channels) and not cell.scale.has_space
    polarity = "" if is_named else measures.entries.get("polarity", "")  # ON and OFF are words for light
    latency = measures.entries.get("latency_frames", math.nan)
    weights = None
    if is_named or (
        cell.scale.height == 1 and math.prod(cell.fit.network.population.shape) > 1 and len(shape.time) > 1
    ):
        weights = _by_lag(cell, shape.is_signed)
    label = cell.doubt or polarity
    return FieldPanel(cell.neuron.name, label, cell.scale, shape, weights, measures.outline, latency, bool(cell.doubt))


def _by_lag(cell: FittedCell, is_signed: bool) -> np.ndarray:
    """``(lag, 1, width, channel)``: the whole filter. A map and a time course cannot show a preference for motion."""
    network = cell.fit.network
    scaled = network.scaled(cell.fit.stimulus, network.lags - 1)
    windows = scaled.unfold(1, network.lags, network.lags).movedim(-1, 2).flatten(0, 1)
    gradients = drive_gradients(network, windows[:_WINDOWS].contiguous(), cell.number)
    return (gradients.mean(0) if is_signed else gradients.square().mean(0).sqrt()).numpy()


def _add_finding(section: Section, model: str, cells: Sequence[FittedCell], rows: Sequence[dict[str, Any]]) -> None:
    found = sum(not cell.doubt for cell in cells)
    section.metrics[f"fields/{model}/neurons_with_a_field"] = found
    tested = sum(not cell.fit.seed.problem and cell.doubt != NOT_TESTED for cell in cells)
    if not tested:
        return
    finding = f"{model} finds a significant receptive field in {found} of {counted(tested, 'neuron')}."
    units = {
        "size": {"deg": "degrees", "pixels": f"{cells[0].scale.unit}s"},
        "latency": {"ms": "ms", "frames": "frames"},
    }
    for measure, named in units.items():
        known = {unit: _known(rows, f"{measure}_{unit}") for unit in named}
        section.metrics |= {
            f"fields/{model}/{measure}_{unit}": float(np.median(values)) for unit, values in known.items() if values
        }
        unit = max(known, key=lambda unit: len(known[unit]))
        # Pixels and frames of different recordings need not be alike.
        is_comparable = unit in ("deg", "ms") or len({cell.fit for cell in cells}) == 1
        if known[unit] and is_comparable:
            median = f"{written(float(np.median(known[unit])), '.3g')} {named[unit]}"
            if found == 1:
                finding += f" Its {measure} is {median}."
            else:
                finding += f" The median {measure} is {median}, over {counted(len(known[unit]), 'neuron')}."
    section.findings.append(finding)


def _known(rows: Sequence[dict[str, Any]], column: str) -> list[float]:
    return [row[column] for row in rows if not math.isnan(row.get(column, math.nan))]


def _caption(page: Sequence[FieldPanel], cells: Sequence[FittedCell], drawn: int) -> str:
    scale, parts = page[0].scale, []
    troubled = dict.fromkeys(cell.fit.seed.problem.kind for cell in cells if cell.fit.seed.problem)
    parts += [f"Training went wrong in this run ({kind})." for kind in troubled]
    runs = dict.fromkeys(cell.fit.seed.name for cell in cells)
    source = f"run {next(iter(runs))}" if len(runs) == 1 else "the best run on each recording"
    parts.append(f"From {source}, with each neuron on its own scale.")
    if any(panel.shape.is_signed and panel.shape.space.size > 1 for panel in page):
        parts.append("Red is where a rise in the stimulus excites, and blue where a fall does.")
    if not all(panel.shape.is_signed for panel in page):
        parts.append("A field with no sign shows how much the stimulus matters, as the root mean square gradient.")
    if scale.has_space:
        parts.append("The outline is a fitted Gaussian, at one standard deviation.")
    if scale.channels and not scale.has_space:
        parts.append(
            "Inputs that are alike share their weight in ways that chance decides, and an input at several lags can "
            "stand for its own derivative. To learn which a neuron needs, give analysis=variables."
        )
    elif len(page[0].shape.time) > 1:
        parts.append("The dot on a time course is the latency.")
    if any(panel.is_faint for panel in page):
        parts.append("Faint panels are fitted weights that are not shown to be a field.")
    if drawn < len(cells):
        parts.append(
            f"The figures show the {drawn} clearest of {len(cells):,} neurons. analysis.filters.neurons= draws more."
        )
    return " ".join(parts)


def _add_population(section: Section, model: str, name: str, measures: dict[FittedCell, _Measures]) -> None:
    """Of the neurons whose stimulus and units are the commonest."""
    scales = [cell.scale for cell in measures if not cell.doubt]
    scale = max(dict.fromkeys(scales), key=scales.count, default=None)
    own = [each for cell, each in measures.items() if cell.scale == scale]
    outlines = [(each.outline, each.entries["polarity"]) for each in own if each.outline]
    latencies = _known([each.entries for each in own], "latency_frames")
    if scale is not None and max(len(outlines), len(latencies)) >= 5:
        sentences = []
        if outlines:
            sentences.append(f"The outlines of {counted(len(outlines), 'field')} and their sizes.")
        if latencies:
            sentences.append(f"The latencies of {counted(len(latencies), 'neuron')}.")
        figure = population_figure(scale, outlines, latencies)
        section.items.append(Plot(f"population_{name}", f"The population in {model}", " ".join(sentences), figure))


def _table(model: str, name: str, measures: dict[FittedCell, _Measures]) -> Table:
    """It has only the columns that the stimulus and the known units allow."""
    cells = {cell.fit: cell for cell in measures}.values()
    applies: dict[str, bool] = {}
    for cell in cells:
        scale, network = cell.scale, cell.fit.network
        has_degrees, is_image = scale.has_space and bool(scale.pixel_deg), min(scale.height, scale.width) > 1
        own = dict.fromkeys(("column", "size_pixels", "gaussian_fit"), scale.has_space)
        own |= dict.fromkeys(("elongation", "angle_deg"), is_image) | {"row": scale.height > 1}
        own |= {"x_deg": has_degrees, "size_deg": has_degrees, "y_deg": has_degrees and scale.height > 1}
        own |= {"latency_frames": network.lags > 1, "latency_ms": network.lags > 1 and bool(scale.frame_ms)}
        own["channel"] = network.population.shape[2] > 1 and not scale.is_pad
        applies = {column: value or applies.get(column, False) for column, value in own.items()}
    columns = {column: form for column, form in _COLUMNS.items() if applies.get(column, True)}
    rows = [[each.entries.get(column) for column in columns] for each in measures.values()]

    caption = "p has Holm's correction for the number of neurons."
    if applies["column"]:
        caption += " Size is two standard deviations of the Gaussian. Columns and rows count from 0."
    if applies["x_deg"]:
        caption += " x and y are measured from the middle of the stimulus, with row 0 at the top."
    elif applies["column"] and not all(cell.scale.is_pad for cell in cells):
        caption += " The width of a pixel in degrees is not known: give analysis.filters.bar_width_deg=."
    if applies["latency_frames"] and not applies["latency_ms"]:
        caption += " There is no one known frame rate, so latencies are in frames."
    shown = "open" if len(rows) <= 24 else "folded"
    return Table(f"fields_{name}", f"Centre, size and latency in {model}", caption, columns, rows, shown)
