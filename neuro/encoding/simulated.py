"""A simulated V1 population with known answers: ternary bars at 100 Hz, in trials of 4 s.

It is what a model of neurons is fitted to if no recording is given: 48 simple, complex and surround-suppressed cells in
four experiments, each with 10 minutes of 20 bars and 20 repeats of one trial.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import brentq

from neuro.errors import InputError
from neuro.recordings.experiment import Experiment

RATE, TRIAL, LAGS = 100.0, 400, 10
KINDS = ("simple", "complex", "surround", "surround")
_CONTRAST = np.sqrt(2 / 3)
_FLANKS = (-5, -3, 3, 5)


@dataclass(frozen=True, eq=False)
class PlantedCell:
    """What drives one neuron.

    Attributes
    ----------
    kind
        A ``simple`` cell rectifies one filter. A ``complex`` one sums the magnitudes of a quadrature pair. A
        ``surround`` cell is either of those, inhibited from its flanks.
    excitatory, suppressive
        Filters ``(filter, lag, bar)``, of length 1.
    rates
        ``(frame,)``: the true expected spikes.
    """

    kind: str
    centre: float
    excitatory: np.ndarray
    suppressive: np.ndarray
    rates: np.ndarray


def simulated_population(
    inhibition: str = "deep",
    experiments: int = 4,
    neurons: int = 12,
    trials: int = 150,
    bars: int = 20,
    repeats: int = 20,
    seed: int = 0,
) -> tuple[list[Experiment], list[PlantedCell]]:
    """Experiments of so many ``neurons``, fresh ``trials`` and ``repeats`` of a frozen one, and their cells in order.

    Every filter on a flank gives two rectified subunits, of opposite sign. ``shallow`` inhibition is their plain sum,
    which one level of units can compute. ``deep`` inhibition is what their sum has above its mean, which takes two.
    The two populations have the same filters, and inhibition of the same variance. A third of each experiment's
    neurons are marked as multi-units, and fire twice as fast.
    """
    if inhibition not in ("deep", "shallow"):
        raise InputError(f"There is no built-in population {inhibition!r}. Choose from: deep, shallow.")
    made, cells = [], []
    for number in range(experiments):
        rng, spiking = (np.random.default_rng([seed, number, stream]) for stream in (0, 1))
        shown = rng.integers(-1, 2, (trials + 1, TRIAL, bars), dtype=np.int8)
        shown = shown[[*range(trials), *[trials] * repeats]]
        multi = np.arange(neurons) >= neurons - neurons // 3
        kinds = [KINDS[n % len(KINDS)] for n in range(neurons)]
        means = np.where(multi, 0.6, 0.3)
        own = [_cell(kind, shown, inhibition, mean, rng) for kind, mean in zip(kinds, means, strict=True)]
        counts = spiking.poisson(np.column_stack([cell.rates for cell in own])).astype(np.float32)
        names = [f"{kind}{n + 1}" for n, kind in enumerate(kinds)]
        trial = np.repeat(np.arange(len(shown)), TRIAL)
        stimulus = shown.reshape(-1, bars)
        name = f"expt{number + 1}"
        made.append(
            Experiment(
                stimulus, counts, RATE, name=name, neurons=names, trial=trial, multi=multi, grey=0.0, bar_width_deg=0.1
            )
        )
        cells += own
    return made, cells


def _gabor(bars: int, centre: float, phase: float, drift: float) -> np.ndarray:
    """Its period is 5 bars, and it peaks 40 ms after the frame."""
    lag, x = np.arange(LAGS)[:, None] - 4, np.arange(bars) - centre
    gabor = np.exp(-(x**2) / 4 - lag**2 / 3) * np.cos(2 * np.pi * x / 5 + drift * lag + phase)
    return gabor / np.linalg.norm(gabor)


def _cell(kind: str, shown: np.ndarray, inhibition: str, mean: float, rng: np.random.Generator) -> PlantedCell:
    bars = shown.shape[2]
    centre, phase, drift = (bars - 1) / 2 + rng.uniform(-2, 2), rng.uniform(0, 2 * np.pi), rng.choice([-0.7, 0.7])
    phases = [0] if kind == "simple" or (kind == "surround" and rng.random() < 0.5) else [0, np.pi / 2]
    excitatory = np.array([_gabor(bars, centre, phase + shift, drift) for shift in phases])
    flanks = [(centre + away, shift) for away in _FLANKS for shift in (0, np.pi / 2)] if kind == "surround" else []
    suppressive = np.array([_gabor(bars, at, phase + shift, drift) for at, shift in flanks]).reshape(-1, LAGS, bars)

    filters = np.concatenate([excitatory, suppressive]).astype(np.float32) / np.float32(_CONTRAST)
    history = sliding_window_view(np.pad(shown, ((0, 0), (LAGS - 1, 0), (0, 0))).astype(np.float32), LAGS, axis=1)
    outputs = sum(history[..., LAGS - 1 - lag] @ filters[:, lag].T for lag in range(LAGS))
    centre_outputs, flank_outputs = np.split(np.reshape(outputs, (-1, len(filters))), [len(phases)], axis=1)
    drive = centre_outputs[:, 0].clip(0) if len(phases) == 1 else np.abs(centre_outputs).sum(1)
    drive = 1.5 * drive.astype(float) / drive.std()
    if flanks:
        pooled = np.abs(flank_outputs).sum(1)
        suppression = (pooled - pooled.mean()).clip(0) if inhibition == "deep" else pooled
        drive -= 1.5 * suppression / suppression.std()
    bias = brentq(lambda bias: np.logaddexp(0, drive[::8] + bias).mean() - mean, -50, 50, xtol=1e-3)
    return PlantedCell(kind, centre, excitatory, suppressive, np.logaddexp(0, drive + bias))
