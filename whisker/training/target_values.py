"""The numbers that a regression is to predict, in every split of a dataset."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from whisker.errors import InputError
from whisker.generation.variables import DatasetVariable
from whisker.networks.quantities import to_standard
from whisker.networks.targets import QUANTITIES, Target
from whisker.runs.quantities import is_constant, mean_of
from whisker.shards.reader import Sweeps

log = logging.getLogger(__name__)

RANGES = 8


class TargetValues:
    """Reads the chosen variables, checks that they can be learned, and standardises them on the training split.

    Parameters
    ----------
    chosen
        For each name that the user gave, the variables that it stands for.

    Attributes
    ----------
    values
        For each split, ``(example, target)`` in the targets' units, with NaN where an example has no value.
    """

    def __init__(self, chosen: Sequence[Sequence[DatasetVariable]], splits: Mapping[str, Sweeps]) -> None:
        targets, columns = [], []
        for variables in chosen:
            for variable, training in _varying(variables, splits["train"]):
                own = {name: training if name == "train" else variable.values(each) for name, each in splits.items()}
                _check_splits(variable, own)
                targets.append(_standardised(variable, training[np.isfinite(training)]))
                columns.append(own)
        self.targets = tuple(targets)
        self.values = {split: np.column_stack([own[split] for own in columns]) for split in splits}
        self._standard = {
            split: to_standard(torch.from_numpy(values), targets).float() for split, values in self.values.items()
        }

    def standard(self, split: str, index: Tensor) -> Tensor:
        """``(batch, unit)``: the standardised targets of some examples, on the device of their numbers."""
        self._standard[split] = self._standard[split].to(index.device)
        return self._standard[split][index]


def _varying(variables: Sequence[DatasetVariable], train: Sweeps) -> list[tuple[DatasetVariable, np.ndarray]]:
    """Those of the variables that vary among the training examples, each with its values there."""
    varying, reasons = [], []
    for variable in variables:
        values = variable.values(train)
        given = values[np.isfinite(values)]
        if not len(given):
            reasons.append(f"no training example has a value of {variable.name}")
        elif is_constant(given, variable.period):
            reasons.append(f"{variable.name} is {given[0]:g} in every training example that has it")
        else:
            varying.append((variable, values))
    if not varying:
        raise InputError(
            f"There is nothing to learn, as {', and '.join(reasons)}. Choose another dataset.target, or simulate a "
            "dataset in which it varies. See docs/howto/regression.md."
        )
    for reason in reasons:
        log.info("A part of the target is left out, as %s.", reason)
    return varying


def _check_splits(variable: DatasetVariable, values: Mapping[str, np.ndarray]) -> None:
    """The split that chooses the epoch must have an R². Examples without a value are counted."""
    chooser = next((split for split in ("dev", "val") if split in values), None)
    if chooser and is_constant(values[chooser][np.isfinite(values[chooser])], variable.period):
        raise InputError(
            f"The {chooser} split chooses the epoch by R², for which its examples need two or more different values "
            f"of {variable.name}. Simulate a dataset in which they have them."
        )
    missing = [
        f"{np.isnan(own).sum():,} of the {len(own):,} in {split}"
        for split, own in values.items()
        if np.isnan(own).any()
    ]
    if missing:
        log.warning(
            "Some examples have no value of %s, and count in neither its loss nor its scores: %s.",
            variable.name,
            ", ".join(missing),
        )


def _standardised(variable: DatasetVariable, values: np.ndarray) -> Target:
    period = variable.period
    mean = mean_of(values, period)
    if period is None:
        return Target(variable.name, QUANTITIES, unit=variable.unit, mean=mean, spread=float(values.std()))
    spread = float(np.exp(1j * math.tau / period * values).std())
    lowest = _start_of_turn(values, period)
    mean = (mean - lowest) % period + lowest
    return Target(variable.name, QUANTITIES, unit=variable.unit, mean=mean, spread=spread, period=period, lowest=lowest)


def _start_of_turn(angles: np.ndarray, period: float) -> float:
    """Angles are predicted as the user writes them: from 0 to 360, from −180 to 180, or else around their middle."""
    low, high = float(angles.min()), float(angles.max())
    if high - low > period / 2:
        for start in (0.0, -period / 2):
            if start <= low and high <= start + period:
                return start
    return (low + high - period) / 2


def value_ranges(values: np.ndarray, target: Target, most: int) -> tuple[tuple[str, ...], np.ndarray]:
    """Cut a target's values into ranges with about as many examples each, or give each value its own if they are few.

    Returns
    -------
    The names of the ranges in rising order, and each example's place among them, which is −1 if it has no value.
    An angle's ranges go round the circle from its widest gap, so none of them spans that gap.
    """
    has_value = np.isfinite(values)
    given = values[has_value]
    places = np.full(len(values), -1)
    if not len(given):
        return (f"no value of {target.name}",), places
    order = given
    if target.period is not None:
        around = np.sort(given % target.period)
        first = around[np.argmax(np.diff(around, prepend=around[-1] - target.period))]
        order = (given % target.period - first) % target.period
    distinct = np.unique(order)
    edges = distinct[1:] if len(distinct) <= most else np.quantile(order, np.arange(1, most) / most)
    _, bins = np.unique(np.searchsorted(edges, order, side="right"), return_inverse=True)
    places[has_value] = bins
    members = [np.flatnonzero(bins == number) for number in range(bins.max() + 1)]
    ends = [(given[own[order[own].argmin()]], given[own[order[own].argmax()]]) for own in members]
    return _range_names(ends), places


def _range_names(ends: Sequence[tuple[float, float]]) -> tuple[str, ...]:
    """With three digits, or as many more as it takes to tell the ranges apart."""
    for digits in range(3, 18):
        texts = [[np.format_float_positional(end, digits, fractional=False, trim="-") for end in pair] for pair in ends]
        names = tuple(" to ".join(dict.fromkeys(pair)) for pair in texts)
        if len(set(names)) == len(names):
            break
    return names
