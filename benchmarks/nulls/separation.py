"""Claims that two models' RDMs differ, as a report makes them from five seeds of each."""

from collections.abc import Callable
from functools import partial

import numpy as np

import neuro
from benchmarks.nulls.animals import features, population
from benchmarks.nulls.claim import LEVEL, Claim

OBJECTS, SEEDS = 20, 5
GROUPS = range(SEEDS), range(SEEDS, 2 * SEEDS)

Training = Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""From the responses (runs, objects, units) of untrained networks to those of the same networks trained."""


def networks(rng: np.random.Generator, difference: float) -> np.ndarray:
    """(runs, objects, units): random filters of the same input, which two architectures weigh differently."""
    signals = rng.standard_normal((OBJECTS, 12))
    architectures = np.exp(difference * rng.standard_normal((2, 12)))
    return np.array([population(rng, signals * weights, 60) for weights in architectures for _ in range(SEEDS)])


def distances(responses: np.ndarray) -> np.ndarray:
    return 1 - neuro.compare_all([neuro.rdm(each) for each in responses], "pearson")


def models_differ(rng: np.random.Generator, planted: bool) -> bool:
    """Some runs are much noisier than others, as when training goes badly."""
    responses = networks(rng, difference=0.5 * planted)
    responses += rng.exponential(0.4, (2 * SEEDS, 1, 1)) * rng.standard_normal(responses.shape)
    return neuro.compare_groups(distances(responses), *GROUPS).p_value <= LEVEL


def learning_nothing(rng: np.random.Generator, untrained: np.ndarray) -> np.ndarray:
    """The weights wander, and tell the objects apart no better."""
    return untrained + 0.5 * rng.standard_normal(untrained.shape)


def learning_the_same(rng: np.random.Generator, untrained: np.ndarray) -> np.ndarray:
    task = features(rng, OBJECTS)
    return untrained + [population(rng, task, 60) for _ in untrained]


def learning_apart(rng: np.random.Generator, untrained: np.ndarray) -> np.ndarray:
    tasks = features(rng, OBJECTS), features(rng, OBJECTS)
    return untrained + [3 * population(rng, task, 60) for task in tasks for _ in range(SEEDS)]


def training_separates(false_training: Training, rng: np.random.Generator, planted: bool) -> bool:
    """The two architectures differ before any training, so the test without a control nearly always passes."""
    untrained = networks(rng, difference=0.4)
    trained = learning_apart(rng, untrained) if planted else false_training(rng, untrained)
    test = neuro.compare_groups(distances(trained), *GROUPS, control=distances(untrained))
    return test.p_beyond_control <= LEVEL


def middle_differs_more(rng: np.random.Generator, planted: bool) -> bool:
    """The two architectures weigh their input in the same two ways at both depths, but for a planted middle."""
    signals, weights = rng.standard_normal((OBJECTS, 12)), rng.standard_normal((2, 12))
    middle, top = (
        distances(np.array([population(rng, signals * np.exp(gap * own), 60) for own in weights for _ in range(SEEDS)]))
        for gap in (0.8 if planted else 0.3, 0.3)
    )
    return neuro.compare_groups(middle, *GROUPS, control=top).p_beyond_control <= LEVEL


LEARNED = "Training sets two models apart"
CLAIMS = [
    Claim("separation/seeds", "Two models differ by more than seeds", "One model; some runs go badly", models_differ),
    Claim(
        "separation/untrained",
        LEARNED,
        "Two architectures that learn nothing",
        partial(training_separates, learning_nothing),
    ),
    Claim(
        "separation/same_task",
        LEARNED,
        "Two architectures that learn the same",
        partial(training_separates, learning_the_same),
    ),
    Claim(
        "separation/convergence",
        "Middle layers differ more than top layers",
        "Two architectures that differ equally at both depths",
        middle_differs_more,
    ),
]
