"""Claims of a report's plan for an experiment. They are false where both candidates are seeds of one model."""

import numpy as np

import neuro
from benchmarks.nulls.animals import features, population
from benchmarks.nulls.claim import LEVEL, Claim
from whisker.analysis.planning import choosing_helps, design_chances, smallest_design

OBJECTS, SEEDS, EXPERIMENTS = 24, 4, 40


def candidate(rng: np.random.Generator, coded: np.ndarray, scatter: float) -> neuro.Candidate:
    """Each seed codes the model's features with an error of its own, of standard deviation ``scatter``."""
    rates = [np.exp(0.5 * population(rng, coded + scatter * features(rng, OBJECTS), 60)) for _ in range(SEEDS)]
    return neuro.Candidate(rates, {"layer": [neuro.rdm(each) for each in rates]})


def planner(rng: np.random.Generator, differing: int) -> neuro.Planner:
    """Two candidates that differ on so many objects, and whose seeds differ on all."""
    first = features(rng, OBJECTS)
    second = first.copy()
    second[:differing] *= -1
    return neuro.Planner({"first": candidate(rng, first, 0.4), "second": candidate(rng, second, 0.4)})


def design_is_enough(rng: np.random.Generator, planted: bool) -> bool:
    sizes = [30, 200], [12, OBJECTS], [16]
    chances = planner(rng, 8 * planted).chances(*sizes, EXPERIMENTS, int(rng.integers(2**31)))
    return smallest_design(design_chances(chances, sizes, EXPERIMENTS, LEVEL), target=0.9) is not None


def chosen_stimuli_help(rng: np.random.Generator, planted: bool) -> bool:
    chances = planner(rng, 2 * planted).chosen_against_random(30, [6], 4, EXPERIMENTS, int(rng.integers(2**31)))
    return choosing_helps(chances[..., 0], EXPERIMENTS, LEVEL)


ONE_MODEL = "Both candidates are 4 seeds of one model"
CLAIMS = [
    Claim("planning/design", "An experiment picks the true model 90% of the time", ONE_MODEL, design_is_enough),
    Claim("planning/stimuli", "Chosen stimuli beat random ones", ONE_MODEL, chosen_stimuli_help),
]
