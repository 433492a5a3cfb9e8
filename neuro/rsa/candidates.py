"""Several models' layers, put on the same stimuli so that their scores can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neuro.rsa.distances import undefined_stimuli

Layers = Mapping[str, Sequence[np.ndarray]]
"""A model's square RDMs by layer, one for each of its seeds."""

MOST_UNDEFINED = 0.25


@dataclass(frozen=True)
class ComparableParts:
    """The stimuli (a mask) that every kept layer defines, and the layers that were given up to keep them."""

    stimuli: np.ndarray
    dropped: dict[str, list[str]]


def comparable_parts(models: Mapping[str, Layers]) -> ComparableParts:
    """Leave undefined stimuli out for all models alike, since scores on different stimuli cannot be compared.

    One dying layer must not take the stimuli with it: a layer goes instead if it is undefined for more than a quarter
    of those that its model otherwise defines.
    """
    gaps, dropped = [], {}
    for model, layers in models.items():
        undefined = {name: np.any([undefined_stimuli(rdm) for rdm in rdms], axis=0) for name, rdms in layers.items()}
        defined = ~np.all(list(undefined.values()), axis=0)
        lost = [name for name, gap in undefined.items() if defined.sum() < 3 or gap[defined].mean() > MOST_UNDEFINED]
        gaps += [np.zeros_like(defined), *(gap for name, gap in undefined.items() if name not in lost)]
        if lost:
            dropped[model] = lost
    return ComparableParts(~np.any(gaps, axis=0), dropped)
