"""Signals as they are stored: only the rows that are not zero, in 16 bits.

A row is what one whisker gives in one sample. An example's values are divided by a power of two, its ``unit``, that
puts the largest just under 2¹⁵, and rounded to float16. A value is then off by at most 2⁻¹¹ of itself (0.05%), or
2⁻³⁹ of the example's largest value if that is more.
"""

from __future__ import annotations

import io
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.errors import SimulationError
from whisker.shards.layout import SignalLayout

_SMALLEST_UNIT_EXPONENT = -126  # a unit must itself be a normal float32


class Packed(NamedTuple):
    """``values * unit`` are the ``rows`` of an example whose sweep, time and whisker axes are flattened into one."""

    rows: NDArray[np.integer]
    values: NDArray[np.float16]
    unit: np.float32

    def first(self, rows: int) -> Packed:
        """What lies in the example's first so many rows."""
        count = np.searchsorted(self.rows, rows)
        return Packed(self.rows[:count], self.values[:count], self.unit)

    def fill(self, signals: NDArray[np.float32]) -> None:
        """Overwrite a contiguous array with this example."""
        values = self.values.astype(np.float32)
        values *= self.unit
        row = np.dtype((np.void, 4 * values.shape[1]))  # whole rows are copied several times faster than their values
        flat = signals.reshape(-1)
        flat.view(np.uint8).fill(0)
        flat.view(row)[self.rows] = values.reshape(-1).view(row)


Rows = tuple[NDArray[np.bool_], NDArray[np.float32]]
"""Which rows are not zero, and those rows."""


def nonzero_rows(signals: NDArray[np.float32]) -> Rows:
    """Of one sweep or several. The last three axes are ``(link, force|moment, axis)``."""
    rows = np.asarray(signals, np.float32).reshape(-1, math.prod(signals.shape[-3:]))
    touched = np.abs(rows) @ np.ones(rows.shape[1], np.float32) != 0  # several times faster than any(axis=1)
    return touched, rows.compress(touched, axis=0)


def pack(*sweeps: Rows) -> bytes:
    """An example as a ``.npy`` file of one record, with the fields ``unit``, ``values`` and ``touched`` (as bits)."""
    touched, values = map(np.concatenate, zip(*sweeps, strict=True))
    peak = float(np.abs(values).max(initial=0))
    if not math.isfinite(peak):
        raise SimulationError("Signals that are not finite cannot be stored.")
    unit = np.float32(2.0 ** max(math.frexp(peak)[1] - 15, _SMALLEST_UNIT_EXPONENT))
    bits = np.packbits(touched)
    record = np.empty((), [("unit", "<f4"), ("values", "<f2", values.shape), ("touched", "u1", bits.shape)])
    record["unit"], record["values"], record["touched"] = unit, values / unit, bits
    return _saved(record)


def pack_whiskers(touching: NDArray[np.bool_], angles_deg: NDArray[np.float32]) -> bytes:
    """A ``.npy`` file of one record: ``angles_deg``, and ``touching`` as bits.

    Both have a first axis of sweeps. Angles that all the sweeps share, as they do without reflexes, are stored once.
    """
    if angles_deg.ndim == 4 and (angles_deg == angles_deg[0]).all():
        angles_deg = angles_deg[0]
    bits = np.packbits(touching)
    record = np.empty((), [("angles_deg", "<f4", angles_deg.shape), ("touching", "u1", bits.shape)])
    record["angles_deg"], record["touching"] = angles_deg, bits
    return _saved(record)


def unpack_whiskers(file: bytes | memoryview, layout: SignalLayout) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    """``(sweep, time, whisker)`` flags and ``(sweep, time, whisker, theta|phi|zeta)`` angles, as `unpack` reads."""
    shape, record = layout.shape[:3], _record(file)
    bits = math.ceil(math.prod(shape) / 8)
    touching = np.unpackbits(record[-bits:], count=math.prod(shape)).view(np.bool_).reshape(shape)
    return touching, np.broadcast_to(record[:-bits].view("<f4").reshape(-1, *shape[1:], 3), (*shape, 3))


def _record(file: bytes | memoryview) -> NDArray[np.uint8]:
    return np.frombuffer(file, np.uint8, offset=10 + int.from_bytes(file[8:10], "little"))


def _saved(record: NDArray[np.void]) -> bytes:
    file = io.BytesIO()
    np.save(file, record)
    return file.getvalue()


def unpack(file: bytes | memoryview, layout: SignalLayout) -> Packed:
    """Read what `pack` wrote. The layout gives the type, so the header is skipped and nothing in it is evaluated.

    Raises
    ------
    ValueError
        If the bytes do not fit the layout.
    """
    count = math.prod(layout.shape[:3])
    record = _record(file)
    bits = math.ceil(count / 8)
    rows = np.unpackbits(record[-bits:], count=count).view(np.bool_).nonzero()[0]
    values = record[4:-bits].view("<f2").reshape(len(rows), layout.channels)
    return Packed(rows, values, record[:4].view("<f4")[0])
