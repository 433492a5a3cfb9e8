"""The claim that inhibition is deep, as a report makes it from a small scaffold that is fitted to eight neurons.

The rows share one measurement of power, on the built-in deep population.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

import neuro
import whisker
from benchmarks.nulls.claim import LEVEL, Claim, Rate
from neuro.encoding.simulated import TRIAL, simulated_population

NEURONS, BARS, LAGS = 8, 16, 8
SMALL = {
    "model.widths": [5, 3, 3],
    "model.units": 16,
    "model.lags": LAGS,
    "model.strengths": [1],
    "trainer.max_epochs": 3,
    "dataset.least_epoch": 1,
    "dataset.bins": 98,
    "batch_size": 5,
}
OVERFITTED = SMALL | {
    "model.widths": [3, 3],
    "model.lags": 3,
    "model.penalties": None,
    "trainer.max_epochs": 1,  # so that validation cannot choose an earlier one
    "dataset.least_epoch": 500,
}

Population = Callable[[np.random.Generator], neuro.Experiment]


def built_in(inhibition: str, rng: np.random.Generator) -> neuro.Experiment:
    """Five minutes of the built-in population. Half of the cells have a surround."""
    (experiment,), _ = simulated_population(inhibition, 1, NEURONS, 75, BARS, 0, int(rng.integers(2**31)))
    return experiment


def ln_bars(rng: np.random.Generator) -> neuro.Experiment:
    """Output nonlinearities that are not the model's, and a slow drift of gain that all neurons share."""
    stimulus = rng.integers(-1, 2, (40 * TRIAL, BARS))
    outputs = np.column_stack([_filtered(stimulus, _gabor(rng, width=2)) for _ in range(NEURONS)])
    saturating, expansive = np.split(outputs, 2, axis=1)
    rates = np.hstack([2 * expit(4 * saturating - 3), 0.2 * np.exp(expansive)])
    drift = gaussian_filter1d(rng.standard_normal(len(stimulus)), 200)
    return _recorded(rng, stimulus, rates * np.exp(0.3 * drift / drift.std())[:, None])


def ln_checkerboard(rng: np.random.Generator) -> neuro.Experiment:
    """ON and OFF cells with a centre, a surround and a biphasic time course, and too few frames for the network."""
    stimulus = rng.choice([-1, 1], (8 * TRIAL, 6, 6))
    outputs = []
    for centre in rng.uniform(1, 4, (NEURONS, 2, 1, 1)):
        distances = np.square(np.indices((6, 6)) - centre).sum(0)
        field = np.exp(-distances / 1.5) - 0.2 * np.exp(-distances / 6)
        outputs.append(_filtered(stimulus, rng.choice([-1, 1]) * np.multiply.outer([0, 1, -0.5], field)))
    return _recorded(rng, stimulus, np.logaddexp(0, 2 * np.column_stack(outputs) - 2.5))


def deep_for_other_reasons(rng: np.random.Generator) -> neuro.Experiment:
    """Inhibition is a plain sum of rectified filters, but the scaffold needs its higher levels all the same.

    In half of the cells the filters are wider than its first level. In the others, it is excitation that is deep.
    """
    stimulus = rng.integers(-1, 2, (60 * TRIAL, BARS))

    def pooled(width: float, filters: int) -> np.ndarray:
        total = sum(np.abs(_filtered(stimulus, _gabor(rng, width))) for _ in range(filters))
        return (total - np.mean(total)) / np.std(total)

    wide = [1.3 * pooled(4, 2) - 1.3 * pooled(4, 2) - 1.5 for _ in range(NEURONS // 2)]
    thresholded = [2.5 * pooled(2, 6).clip(0) - pooled(2, 2) - 2.5 for _ in range(NEURONS // 2)]
    return _recorded(rng, stimulus, np.logaddexp(0, np.column_stack(wide + thresholded)))


def _gabor(rng: np.random.Generator, width: float) -> np.ndarray:
    lag = np.arange(LAGS)[:, None] - 4
    place = np.arange(BARS) - rng.uniform(5, 10)
    phase = 2 * np.pi * (place / 6 + rng.random()) + rng.choice([-0.7, 0.7]) * lag
    return np.exp(-((place / width) ** 2) - lag**2 / 3) * np.cos(phase)


def _filtered(stimulus: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The output of a filter ``(lag, *frame)``, with a standard deviation of 1."""
    by_lag = stimulus.reshape(len(stimulus), -1) @ kernel.reshape(len(kernel), -1).T
    windows = sliding_window_view(np.pad(by_lag, ((len(kernel) - 1, 0), (0, 0))), len(kernel), axis=0)
    output = np.trace(windows[..., ::-1], axis1=1, axis2=2)
    return output / output.std()


def _recorded(rng: np.random.Generator, stimulus: np.ndarray, rates: np.ndarray) -> neuro.Experiment:
    return neuro.Experiment(stimulus, rng.poisson(rates), 100, trial=np.arange(len(stimulus)) // TRIAL)


def p_value(population: Population, options: Mapping[str, Any], rng: np.random.Generator) -> float:
    """That of the report's test, by default, on a run that is fitted to one draw of the population."""
    from whisker.analysis.fits import fits_of
    from whisker.analysis.models import gather
    from whisker.analysis.neurons.surrogates import depth_test

    experiment = population(rng)
    run_seed, test_seed = rng.integers(2**31, size=2).tolist()
    with TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        options = {**options, "seed": run_seed, "logger": "none"}
        whisker.fit("scaffold", experiment, out=run, options=options, progress=False)
        (fits,) = fits_of(gather(run, []), trust=()).values()
        return depth_test(fits, None, LEVEL, test_seed, stream=False).p_value


def is_called_deep(population: Population, options: Mapping[str, Any], rng: np.random.Generator, planted: bool) -> bool:
    if planted:
        population, options = partial(built_in, "deep"), SMALL
    return p_value(population, options, rng) < LEVEL


class DepthClaim(Claim):
    """The claim is true of one population, the built-in deep one. So the rows share one measurement of its power."""

    def rate(self, planted: bool, seeds: int | None = None, fresh: bool = False) -> Rate:
        return _power(seeds, fresh) if planted else super().rate(planted, seeds, fresh)


@cache
def _power(seeds: int | None, fresh: bool) -> Rate:
    return Claim.rate(replace(CLAIMS[0], name="depth/planted"), True, seeds, fresh)


def _row(name: str, data: str, population: Population, options: Mapping[str, Any] = SMALL) -> Claim:
    is_made = partial(is_called_deep, population, options)
    return DepthClaim(f"depth/{name}", "Inhibition is deep", data, is_made, needs_fit=True)


CLAIMS = [
    _row("ln_bars", "LN cells that saturate or accelerate, with a shared drift", ln_bars),
    _row("ln_checkerboard", "LN cells under a checkerboard; an overfitted network", ln_checkerboard, OVERFITTED),
    _row("shallow", "The built-in shallow population", partial(built_in, "shallow")),
    _row("other_depth", "Shallow inhibition with wide filters, or with deep excitation", deep_for_other_reasons),
]
