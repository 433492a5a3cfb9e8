"""From a user's variables and trials to what all the neurons of a recording share in their comparison."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import minimum_filter1d

from neuro.errors import InputError, some
from neuro.recordings.conversion import as_codes, as_numbers
from neuro.recordings.stretches import in_equal_parts, numbered, position_in_run, trial_spans
from neuro.variables.curves import Candidates
from neuro.variables.levels import Levels, levels_of_event, levels_of_phase, levels_of_quantity

TIME = "time in the trial"
"""The rival of every variable. A neuron that hears the pole move would otherwise seem to feel it."""
LAG_STEP_S = 0.002

_BLOCKS, _FEWEST_BLOCKS, _SHORTEST_BLOCK_S = 100, 10, 0.5
_WHOLE_TRIALS, _TIMED_TRIALS = 40, 10
_SAMPLE = 50_000


class VariableDesign(NamedTuple):
    """The variables of one recording, ready to be compared.

    Attributes
    ----------
    names, values
        Of the variables that vary, and ``(variable, level)`` what their levels stand for. `TIME` may come last.
    likeness
        ``(variable, variable)``: the size of their correlation. For a phase, it is that of the best-fitting cosine.
    constant
        The names of the other variables.
    """

    candidates: Candidates
    names: list[str]
    values: np.ndarray
    likeness: np.ndarray
    constant: list[str]
    rate: float


def design_of(
    variables: Mapping[str, ArrayLike],
    bins: int,
    rate: float,
    trial: ArrayLike | None,
    phases: Collection[str],
    whisking: Mapping[str, ArrayLike],
    events: Collection[str],
    latency_ms: float,
) -> VariableDesign:
    """The arguments are those of `neuro.compare_variables`. Each variable is looked at once, and is not kept."""
    trials = np.zeros(bins, int) if trial is None else as_codes(trial, "trial numbers")
    if len(trials) != bins:
        raise InputError(f"There are {bins:,} bins of spikes, but {len(trials):,} trial numbers.")
    if TIME in variables:
        raise InputError(f"No variable may be called {TIME!r}.")
    step = max(round(LAG_STEP_S * rate), 1)
    lags = np.arange(0, int(latency_ms * rate / 1000 + 1e-6) + 1, step)
    sampled = np.arange(0, bins, bins // _SAMPLE + 1)
    is_known, levels, samples, constant = trials >= 0, dict[str, Levels](), [], []
    for name in variables:
        values = _column(variables[name], name, bins)
        is_known &= np.isfinite(values)
        if not is_known.any():
            raise InputError(f"No bin of a trial has a value for {name!r} and for the variables before it.")
        if np.ptp(values[is_known]) == 0:
            constant.append(name)
            continue
        samples.append(values[sampled, None])
        if name in phases:
            levels[name] = levels_of_phase(
                values, _column(whisking[name], name, bins) > 0 if name in whisking else None
            )
            samples[-1] = np.column_stack([np.cos(samples[-1]), np.sin(samples[-1])])
        else:
            levels[name] = levels_of_event(values, step, rate) if name in events else levels_of_quantity(values)
    if not levels:
        raise InputError(f"There is no variable that varies, among {some(constant) or 'none'}.")

    position = position_in_run(trials)
    if len(trial_spans(trials)) >= _TIMED_TRIALS:
        levels[TIME] = levels_of_quantity(np.where(trials >= 0, position / rate, np.nan))
        samples.append(position[sampled, None])
    has_past = minimum_filter1d(is_known, lags[-1] + 1, origin=lags[-1] // 2, mode="constant")
    usable = np.flatnonzero(has_past & (position >= lags[-1]))
    block = _blocks(numbered(trials)[usable], rate)
    codes, values, roughness = zip(*levels.values(), strict=True)
    candidates = Candidates(np.column_stack(codes), np.stack(roughness), lags, usable, block)
    likeness = _likeness([each[is_known[sampled]] for each in samples])
    return VariableDesign(candidates, list(levels), np.stack(values), likeness, constant, rate)


def _column(given: ArrayLike, name: str, bins: int) -> np.ndarray:
    values = as_numbers(given, f"variable {name!r}")
    if values.shape not in ((bins,), (bins, 1)):
        raise InputError(
            f"The variable {name!r} needs one value for each of the {bins:,} bins of spikes, and has the shape "
            f"{values.shape}. Give each whisker's variables names of their own."
        )
    return values.ravel().astype(np.promote_types(values.dtype, np.float32), copy=False)


def _blocks(trial: np.ndarray, rate: float) -> np.ndarray:
    """The block of each bin, given its trial. Many trials are kept whole, and short ones joined. A few are cut up."""
    size = max(len(trial) / _BLOCKS, _SHORTEST_BLOCK_S * rate)
    lengths = np.unique(trial, return_counts=True)[1]
    if len(trial) < _FEWEST_BLOCKS * _SHORTEST_BLOCK_S * rate or len(trial) < _BLOCKS:
        raise InputError(
            f"Only {len(trial):,} bins ({len(trial) / rate:.2g} s) have every variable at every latency. The "
            f"comparison needs {_BLOCKS} bins and {_FEWEST_BLOCKS * _SHORTEST_BLOCK_S:g} s, and is best with minutes."
        )
    if len(lengths) >= _WHOLE_TRIALS and lengths.max() <= len(trial) / _FEWEST_BLOCKS:
        return numbered(np.repeat((np.cumsum(lengths) - lengths / 2) // size, lengths))
    return in_equal_parts(trial, size)


def _likeness(samples: list[np.ndarray]) -> np.ndarray:
    """The first canonical correlation of each pair of ``(bin, 1 or 2)``. For two single columns it is Pearson's |r|."""
    bases = np.zeros((len(samples), 2, len(samples[0])), np.float32)
    for basis, sample in zip(bases, samples, strict=True):
        directions, sizes, _ = np.linalg.svd(sample - sample.mean(0, dtype=float), full_matrices=False)
        basis[: len(sizes)] = (directions * (sizes > 1e-6 * sizes[0])).T
    flat = bases.reshape(2 * len(samples), -1)
    products = (flat @ flat.T).reshape(len(samples), 2, len(samples), 2).swapaxes(1, 2)
    return np.linalg.norm(products, 2, axis=(2, 3)).clip(max=1).astype(float)
