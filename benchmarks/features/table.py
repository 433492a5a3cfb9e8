"""The measurements as one Markdown table, which says what stands out."""

from collections.abc import Iterator, Mapping, Sequence

from benchmarks.features.case import LARGE, Measured
from benchmarks.timing import Cost

GROWTH = 1.5 * LARGE
FLAT_GROWTH = 1.25
ABOVE_FLOOR = 4
ABOVE_CALL = 2
"""How many times its call a command may pay for the added input."""
NOTICED = Cost(seconds=0.5, mb=100)
"""A smaller excess does not stand out, whatever its ratio."""

_COLUMNS = ("Case", "Small input", "Command, s", "MB", "Call, s", "Added MB", "Against the floor", "Stands out")


def table(rows: Mapping[str, Measured | None]) -> str:
    """A case that failed is None."""
    lines = [_COLUMNS, ("---", "---", *["--:"] * 4, "---", "---")]
    lines += [(f"`{name}`", *(_cells(row) if row else [*[""] * 6, "failed"])) for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def standing_out(row: Measured) -> Iterator[str]:
    for way, costs in ("command", row.command), ("call", row.call):
        if len(costs) == 2:
            small, large = costs
            if _exceeds(large.seconds, small.seconds, GROWTH, NOTICED.seconds):
                yield f"the {way}'s time grows too fast"
            if _exceeds(large.mb, small.mb, FLAT_GROWTH if row.case.flat else GROWTH, NOTICED.mb):
                yield f"the {way}'s memory grows too fast"
    if len(row.command) == len(row.call) == 2:
        command, call = (large.seconds - small.seconds for small, large in (row.command, row.call))
        if _exceeds(command, call, ABOVE_CALL, 4 * NOTICED.seconds):  # differences of whole runs are noisy
            yield "the command is slower than the call"
    if row.floor and _exceeds(_last(row).seconds, row.floor.seconds, ABOVE_FLOOR, NOTICED.seconds):
        yield "its time is far above the floor"
    if row.floor and not row.case.flat and _exceeds(_last(row).mb, row.floor.mb, ABOVE_FLOOR, NOTICED.mb):
        yield "its memory is far above the floor"


def _exceeds(value: float, other: float, times: float, noticed: float) -> bool:
    return value > times * other and value - other > noticed


def _last(row: Measured) -> Cost:
    return (row.call or row.command)[-1]


def _cells(row: Measured) -> list[str]:
    costs = [
        _growth([cost[kind] for cost in way], write)
        for way in (row.command, row.call)
        for kind, write in enumerate((_rounded, "{:,.0f}".format))
    ]
    floor = f"{_rounded(_last(row).seconds / row.floor.seconds)}× {row.case.floor.name}" if row.floor else ""
    return [row.case.size or "", *costs, floor, "; ".join(standing_out(row))]


def _growth(values: Sequence[float], write) -> str:
    ratio = f" ({_rounded(values[1] / values[0])}×)" if len(values) == 2 and values[0] else ""
    return " → ".join(map(write, values)) + ratio


def _rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 9.95 else f"{value:#.2g}"
