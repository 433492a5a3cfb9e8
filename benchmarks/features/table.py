"""The measurements as a CSV file, with a row for each feature and interface, which says what stands out."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.features.case import LARGE, Case
from benchmarks.timing import Cost

GROWTH = 1.5 * LARGE
FLAT_GROWTH = 1.25
ABOVE_FLOOR = 4
ABOVE_PYTHON = 2
"""How many times what Python pays for the added input the command may pay."""
NOTICED = Cost(seconds=0.5, mb=100)
"""A smaller excess does not stand out, whatever its ratio."""

_COSTS = (("cpu_seconds", "peak_mb"), ("cpu_seconds_at_ten_times", "peak_mb_at_ten_times"))
_COLUMNS = ("feature", "interface", "size", *_COSTS[0], *_COSTS[1], "time_growth", "memory_growth", "stands_out")

Row = dict[str, str]


class Table:
    def __init__(self, path: Path) -> None:
        self.path = path

    def has(self, feature: str, interface: str, size: str) -> bool:
        return self._read().get((feature, interface), {}).get("size") == size

    def save(self, feature: str, case: Case, interface: str, scale: int, costs: Sequence[Cost]) -> Row:
        """Add or replace a row, and judge the feature's rows again beside it."""
        row = dict.fromkeys(_COLUMNS, "")
        label = f"floor: {case.floor.name}" if interface == "floor" else interface
        row |= {"feature": feature, "interface": label, "size": case.size_at(scale)}
        for (seconds, mb), cost in zip(_COSTS, costs, strict=False):
            row |= {seconds: _rounded(cost.seconds), mb: f"{cost.mb:.0f}"}
        if len(costs) == 2:
            small, large = costs
            row["time_growth"] = _rounded(large.seconds / small.seconds)
            row["memory_growth"] = _rounded(large.mb / small.mb) if small.mb >= 1 else ""

        rows = self._read() | {(feature, interface): row}
        own = {way: each for (name, way), each in rows.items() if name == feature and each["size"] == row["size"]}
        measured = {way: _costs(each) for way, each in own.items()}
        for way, each in own.items():
            each["stands_out"] = "; ".join(standing_out(measured, way, case.flat))
        self._write(list(rows.values()))
        return row

    def _read(self) -> dict[tuple[str, str], Row]:
        if not self.path.exists():
            return {}
        with self.path.open(newline="", encoding="utf-8") as file:
            return {(row["feature"], row["interface"].partition(":")[0]): row for row in csv.DictReader(file)}

    def _write(self, rows: Sequence[Row]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self.path.with_suffix(".partial")
        with unfinished.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, _COLUMNS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(sorted(rows, key=lambda row: (row["feature"], row["interface"])))
        unfinished.replace(self.path)


def standing_out(measured: Mapping[str, Sequence[Cost]], interface: str, flat: bool) -> Iterator[str]:
    """What is amiss in one interface of a feature, given the costs of all its interfaces at each size."""
    if interface == "floor":
        return
    small, large = measured[interface][0], measured[interface][-1]
    if _exceeds(large.seconds, small.seconds, GROWTH, NOTICED.seconds):
        yield "time grows too fast"
    if _exceeds(large.mb, small.mb, FLAT_GROWTH if flat else GROWTH, NOTICED.mb):
        yield "memory grows too fast"
    if interface == "command" and "python" in measured:
        added_in_python = measured["python"][-1].seconds - measured["python"][0].seconds
        # Differences between whole runs are noisy, so it takes more to be noticed.
        if _exceeds(large.seconds - small.seconds, added_in_python, ABOVE_PYTHON, 4 * NOTICED.seconds):
            yield "slower than from Python"
    elif "floor" in measured:
        floor = measured["floor"][-1]
        if _exceeds(large.seconds, floor.seconds, ABOVE_FLOOR, NOTICED.seconds):
            yield "time is far above the floor"
        if not flat and _exceeds(large.mb, floor.mb, ABOVE_FLOOR, NOTICED.mb):
            yield "memory is far above the floor"


def _exceeds(value: float, other: float, times: float, noticed: float) -> bool:
    return value > times * other and value - other > noticed


def _costs(row: Row) -> list[Cost]:
    return [Cost(float(row[seconds]), float(row[mb])) for seconds, mb in _COSTS if row[seconds]]


def _rounded(value: float) -> str:
    return f"{value:.1f}" if value >= 1 else f"{value:.2g}"
