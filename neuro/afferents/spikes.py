"""Spike times from rates: a renewal process in rescaled time, with a refractory period."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neuro.afferents.checks import checked_rate, finite_array
from neuro.errors import InputError
from sim.checks import number, whole_number

MOST_SPIKES = 10**9


class SpikeGenerator:
    """Turns rates into spike times, a few samples at a time. How the samples are divided up changes nothing.

    A cell adds up its rate, and fires whenever the sum has grown by an amount that is drawn from a gamma distribution
    of mean 1. So its expected number of spikes is the integral of its rate, and its spikes fall between samples. A
    spike that is due in the refractory period waits for the end of it, and is lost if another is already waiting.

    Parameters
    ----------
    rate
        Samples per second.
    seed
        The same seed and rates give the same spikes.
    regularity
        The gamma distribution's shape. At a steady rate, intervals have a coefficient of variation of 1/√regularity,
        so 1 is a Poisson process.
    refractory_ms
        The shortest interval between two spikes of a cell.
    latency_ms
        Added to every spike's time, for its way to the ganglion.

    Examples
    --------
    >>> import numpy as np
    >>> from neuro.afferents import SpikeGenerator
    >>> generator = SpikeGenerator(rate=1000, seed=0)
    >>> times, cells = generator.advance(np.full((500, 2), [0.0, 100.0]))
    >>> set(cells.tolist()), 40 < len(times) < 60, generator.time
    ({1}, True, 0.5)
    """

    def __init__(
        self, rate: float, seed: int = 0, regularity: float = 4.0, refractory_ms: float = 1.0, latency_ms: float = 1.5
    ) -> None:
        self.rate = checked_rate(rate)
        self.regularity = number("regularity", regularity, 0.1, 1e6)
        self.refractory_ms = number("refractory_ms", refractory_ms, 0, 1000)
        self.latency_ms = number("latency_ms", latency_ms, 0, 1000)
        self._random = np.random.default_rng(whole_number("seed", seed, 0))
        self._samples = 0
        self._shape: tuple[int, ...] | None = None

    @property
    def time(self) -> float:
        """The end of the samples so far, in s."""
        return self._samples / self.rate

    def advance(self, rates: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The spikes that the next samples cause. With the latency, some may fall just after those samples.

        Parameters
        ----------
        rates
            ``(time, ...)`` in spikes/s, with the same cells in every call.

        Returns
        -------
        times, cells
            ``(spike,)``: seconds from the start of the first call, and the cell's index in the flattened axes after
            time. Each cell's spikes are in order.
        """
        from neuro.afferents.renewal import fire  # rates alone need not load Numba

        rates = finite_array(rates, "rates")
        if not rates.ndim or (rates.size and rates.min() < 0):
            raise InputError("rates must be an array (time, ...) of spikes/s, none of them below 0.")
        if self._shape is None:
            self._start(rates.shape[1:])
        if rates.shape[1:] != self._shape:
            raise InputError(f"These rates are of {rates.shape[1:]} cells, and the earlier ones of {self._shape}.")
        flat = np.ascontiguousarray(rates, np.float32).reshape(len(rates), len(self._owed))
        expected = float(flat.sum()) / self.rate
        if expected > MOST_SPIKES:
            raise InputError(f"These rates would give {expected:.2g} spikes, and the limit is {MOST_SPIKES:.0e}.")
        settings = self._samples, self.rate, self.regularity, self.refractory_ms / 1000
        times, cells = fire(flat, self._owed, self._last, self._random, *settings)
        self._samples += len(rates)
        return times + self.latency_ms / 1000, cells

    def _start(self, shape: tuple[int, ...]) -> None:
        """Begin each cell at a random point of an interval, which is the more likely to be met the longer it is."""
        self._shape, count = shape, int(np.prod(shape))
        intervals = self._random.gamma(self.regularity + 1, 1 / self.regularity, count)
        self._owed = intervals * self._random.random(count)
        self._last = np.full(count, -np.inf)


def spike_times(rates: ArrayLike, rate: float, seed: int = 0, **options: Any) -> np.ndarray:
    """Each cell's spike times, from its rates.

    Parameters
    ----------
    rates
        ``(time, ...)`` in spikes/s. Each holds for the length of its sample.
    rate, seed, **options
        As for `SpikeGenerator`.

    Returns
    -------
    An array with the axes that follow time. Each element is an array of one cell's spike times in s, in order. Those
    that the latency puts after the last sample are left out. For rates ``(time,)`` it is that one cell's times.

    Examples
    --------
    >>> import numpy as np
    >>> from neuro.afferents import spike_times
    >>> trains = spike_times(np.full((110, 3), 200.0), rate=110, seed=1)
    >>> trains.shape, bool(np.diff(trains[0]).min() > 0.000999)
    ((3,), True)
    """
    generator = SpikeGenerator(rate, seed, **options)
    times, cells = generator.advance(rates)
    in_time = times < generator.time
    times, cells = times[in_time], cells[in_time]
    trains = np.empty(np.shape(rates)[1:], object)
    in_order = times[np.argsort(cells, kind="stable")]
    ends = np.cumsum(np.bincount(cells, minlength=trains.size)).tolist()
    flat = trains.reshape(-1)
    for cell, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        flat[cell] = in_order[start:end]
    return trains[()]
