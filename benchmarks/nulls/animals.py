"""Simulated animals and models for the claims about RDMs, with the troubles of real recordings.

An animal has 30 units that fire Poisson counts in shuffled trials. Their mean rates differ, they share a gain that
changes by 20% from trial to trial, and each drifts by about 30% over the session.
"""

import numpy as np

import neuro

UNITS = 30
FEATURES = 4

UNEQUAL = np.repeat([3, 12], [4, 8])
"""The trials of each of twelve stimuli, of which a third were shown rarely."""

LOPSIDED = np.repeat([2, 16], [2, 10])
"""The same, where two were hardly shown at all."""


def features(rng: np.random.Generator, stimuli: int = 12) -> np.ndarray:
    """(stimuli, features): what a brain or a model makes of a random sample of stimuli."""
    return rng.standard_normal((stimuli, FEATURES))


def population(rng: np.random.Generator, coded: np.ndarray, units: int = UNITS) -> np.ndarray:
    """(stimuli, units): random mixtures of the coded features, each with a variance of about 1."""
    return coded @ rng.standard_normal((coded.shape[1], units)) / coded.shape[1] ** 0.5


def model_rdm(rng: np.random.Generator, coded: np.ndarray, metric: str = "correlation") -> neuro.LabelledRDM:
    """The RDM of a layer of 200 units that code these features."""
    return neuro.LabelledRDM(neuro.rdm(population(rng, coded, 200), metric), range(len(coded)))


def rarity_rdm(rng: np.random.Generator, repeats: np.ndarray) -> neuro.LabelledRDM:
    """The worst model for unequal repeats: it sets apart just those stimuli that were shown rarely."""
    rarity = 1 / repeats
    distances = np.add.outer(rarity, rarity) + 0.01 * neuro.rdm(features(rng, len(repeats)))
    np.fill_diagonal(distances, 0)
    return neuro.LabelledRDM(distances, range(len(repeats)))


def animal(rng: np.random.Generator, coded: np.ndarray, repeats: np.ndarray | int, depth: float) -> neuro.Responses:
    """Poisson counts in shuffled trials, from units whose log rates follow the features as deeply as ``depth`` says.

    The units' mean rates differ. They share a gain that changes by 20% from trial to trial, which correlates their
    noise, and each drifts up or down by about 30% over the session.
    """
    labels = rng.permutation(np.repeat(np.arange(len(coded)), repeats))
    baseline = rng.normal(1, 0.6, UNITS)
    tuning = depth * population(rng, coded)[labels]
    gain = rng.normal(0, 0.2, (len(labels), 1))
    drift = np.outer(np.linspace(-0.5, 0.5, len(labels)), rng.normal(0, 0.3, UNITS))
    return neuro.Responses(rng.poisson(np.exp(baseline + tuning + gain + drift)), labels)


def animals(
    rng: np.random.Generator, count: int, coded: np.ndarray, repeats: np.ndarray | int, depth: float
) -> dict[str, neuro.Responses]:
    """Several of `animal`, by name. They code the same features, each with its own units."""
    return {f"animal {number}": animal(rng, coded, repeats, depth) for number in range(count)}
