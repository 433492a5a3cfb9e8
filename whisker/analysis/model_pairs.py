"""Testing every pair of models for whether their runs lie further apart than the seeds of one model do."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

import neuro
from neuro.rsa.groups import GroupTest
from neuro.rsa.resampling import holm
from whisker.analysis.models import NamedRun


@dataclass(frozen=True)
class ModelPair:
    """The test of two models, with its p-values corrected for the number of pairs.

    Attributes
    ----------
    testable
        Whether there are enough seeds for the corrected test to be significant.
    p_seeds
        For the models differing by more than their seeds do.
    p_beyond_control
        For their also differing by more than they do in the control's distances.
    """

    models: tuple[str, str]
    test: GroupTest
    testable: bool
    p_seeds: float
    p_beyond_control: float


def rows_by_model(seeds: Sequence[NamedRun]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for number, seed in enumerate(seeds):
        groups.setdefault(seed.model, []).append(number)
    return groups


def tested_pairs(
    distances: np.ndarray, control: np.ndarray | None, groups: Mapping[str, list[int]], level: float, seed: int
) -> list[ModelPair]:
    """Test every pair of models. ``distances`` and ``control`` are (runs, runs), and ``groups`` lists rows by model."""
    pairs = list(itertools.combinations(groups, 2))
    permutations = max(20000, round(20 * len(pairs) / level))  # enough for a corrected p-value to reach the level
    tests = [
        neuro.compare_groups(distances, groups[first], groups[second], level, permutations, seed, control)
        for first, second in pairs
    ]
    # A pair with too few seeds ever to reach the level cannot be a false positive, so the others need not pay for it
    # (Tarone 1990, Biometrics 46, 515).
    smallest = np.array([test.smallest_p for test in tests])
    counts = smallest <= level
    if not counts.any():
        counts[:] = True
    testable = smallest <= level / counts.sum()
    p_values = np.array([[test.p_value, test.p_beyond_control] for test in tests])
    for column in p_values.T:
        column[counts] = holm(column[counts])
        column[~counts] = 1
    return [
        ModelPair(pair, test, bool(can_pass), *corrected)
        for pair, test, can_pass, corrected in zip(pairs, tests, testable, p_values.tolist(), strict=True)
    ]
