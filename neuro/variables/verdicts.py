"""What a comparison of variables finds for each neuron, as numbers and in words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from neuro.variables.design import TIME


class Tuning(NamedTuple):
    """The measured rate at each level of one variable, ``latency_ms`` earlier.

    The ``values`` of an event are the ms since it happened. ``errors_hz`` are standard errors, over blocks of time.
    """

    values: np.ndarray
    rates_hz: np.ndarray
    errors_hz: np.ndarray
    latency_ms: float


class Need(NamedTuple):
    """A variable without which a neuron's model predicts held-out spikes worse.

    Attributes
    ----------
    bits_per_spike
        What the model loses without it.
    too_alike
        Variables that correlate with it above 0.95 and do about as well in its place. It could be any of them.
    close
        Less alike variables that do not do significantly worse in its place, beside any others that the neuron needs.
        More data could tell them apart.
    """

    variable: str
    bits_per_spike: float
    too_alike: tuple[str, ...]
    close: tuple[str, ...]

    def __str__(self) -> str:
        words = " or ".join([self.variable, *self.too_alike])
        if self.too_alike:
            words += " (too alike to tell apart)"
        if self.close:
            words = f"probably {words}, though its lead over {' and '.join(self.close)} is not significant"
        return words


@dataclass(frozen=True, eq=False)
class NeuronVerdict:
    """Which variables one neuron needs. As text, it is a plain sentence.

    Attributes
    ----------
    neuron, spikes
        Its name, and how many of its spikes could be used.
    p
        Of the test that some variable predicts its held-out spikes, with Holm's correction for the number of neurons.
        It is NaN if there are too few spikes.
    needs
        The most needed first. It is empty unless ``p`` is significant.
    follows_time
        Whether its model also needs the time since the start of the trial.
    alone, added
        By variable, in held-out bits per spike: the score of a model with only that variable, and what the variable
        adds to a model with the other needed ones.
    tuning
        By variable.
    """

    neuron: str
    spikes: int
    p: float = math.nan
    needs: Sequence[Need] = ()
    follows_time: bool = False
    alone: Mapping[str, float] = field(default_factory=dict, repr=False)
    added: Mapping[str, float] = field(default_factory=dict, repr=False)
    tuning: Mapping[str, Tuning] = field(default_factory=dict, repr=False)

    @property
    def variable(self) -> str | None:
        """The one that it needs most, or None if there is none, or if several are too alike to tell apart."""
        return self.needs[0].variable if self.needs and not self.needs[0].too_alike else None

    def __str__(self) -> str:
        if math.isnan(self.p):
            return "too few spikes to test"
        words = "; and also ".join(map(str, self.needs)) or "none of the variables"
        return f"{words}; it follows the {TIME}" if self.follows_time else words


@dataclass(frozen=True, eq=False)
class VariableComparison:
    """The result of `neuro.compare_variables`.

    Attributes
    ----------
    verdicts
        One for each neuron, in order.
    variables, likeness
        The names of those that were compared, and ``(variable, variable)`` the size of their correlations.
    constant
        The variables that were left out, since they never change.
    blocks, seconds
        How many blocks of time the tests are over, and how long those last together.
    """

    verdicts: Sequence[NeuronVerdict]
    variables: Sequence[str]
    likeness: np.ndarray
    constant: Sequence[str]
    blocks: int
    seconds: float

    def __repr__(self) -> str:
        return "\n".join(f"Neuron {each.neuron}: {each}" for each in self.verdicts)
