"""A neuron's score, bin by bin, from which its uncertainty can be judged."""

import math

import numpy as np

from whisker.runs.spikes import NeuronResponse


def bits_by_bin(response: NeuronResponse, rescaled: bool = False) -> np.ndarray:
    """What each bin adds to the neuron's bits per spike, as `neuro.encoding.likelihood` scores them. It needs a spike.

    With ``rescaled``, the predictions are first scaled to the observed mean rate. Rates drift, and a mean that is off
    says nothing of whether a model has learned what drives the neuron.
    """
    rates, counts = response.rates.astype(float).clip(0) + 1e-8, response.counts.astype(float)
    relative = rates / (rates.mean() if rescaled else counts.mean())
    nats = counts * np.log(relative) - counts.mean() * (relative - 1)
    return nats / (counts.sum() * math.log(2))
