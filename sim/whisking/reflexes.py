"""Reflexes: how touch changes the commands to the whiskers' muscles.

With both built-in reflexes, a whisk is given its size and is then cut short. The mouse has the rat's reflexes and
muscle, apart from the onset of the cut. The touch-induced pump of Deutsch et al. (2012), a second push in the same
whisk, is not built in.
"""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.checks import number, positive
from sim.errors import InputError
from sim.whiskers.array import Floats, WhiskerArray
from sim.whisking.kinematics import Sinusoid, Whisking

MAX_DELAY_S = 10.0

ONSETS_S = {"rat": 0.05, "mouse": 0.008}
"""Assumed for minimal impingement. A quicker stop sets the longest whiskers ringing, which raises their loads."""

_ROUNDING = 1e-9  # of a count of samples or keys


class Sensation(NamedTuple):
    """What the whiskers did and felt in one control step. A `Reflex` is given one after each step.

    Attributes
    ----------
    time
        The end of the step, in s.
    signals
        ``(time, whisker, link, force|moment, axis)`` the step's samples, in mN and mN·mm along each follicle's axes.
    touching
        ``(time, whisker)``: did the object push on the whisker during the sample?
    protraction_deg
        ``(time, whisker)`` from rest, at the start of each sample.
    array
        The whiskers. Its ``sides`` are 1 on the right and -1 on the left.

    Examples
    --------
    >>> import sim
    >>> def watch(felt):
    ...     print(f"{felt.time:g} s: {felt.signals.shape}")
    ...     return 0
    >>> bout = sim.whisk(duration=0.015, rate=1000, array=sim.rat_array(whiskers=["C2"]), reflex=watch)
    0.005 s: (5, 1, 3, 2, 3)
    0.01 s: (5, 1, 3, 2, 3)
    """

    time: float
    signals: NDArray[np.float32]
    touching: NDArray[np.bool_]
    protraction_deg: Floats
    array: WhiskerArray


class ReflexArc(ABC):
    """A reflex in one bout, with all that it remembers. It is told what was felt after every ``samples`` samples."""

    samples: int

    @abstractmethod
    def feel(self, felt: Sensation) -> None:
        """Take note of a control step."""

    @abstractmethod
    def change(self, keys: NDArray[np.int64], drive_deg: Floats) -> Floats:
        """What to add to ``(key, whisker)`` commands, each of which holds from its key to the next."""


class Reflex:
    """A controller of your own: define `command`, and give an instance as ``reflex=``.

    Each bout works on a copy of the instance, so what it stores on ``self`` lasts for one bout. A plain function of a
    `sim.Sensation` will also do as a reflex, with the attributes below at their defaults.

    Attributes
    ----------
    delay_s
        A command takes effect this long after the end of the step that it answers. By default 0.
    step_s
        The control step, by default 0.005 s. It is rounded to a whole number of samples, and is at least one.

    Notes
    -----
    Commands are limited so that protraction stays within 90° of rest. With ``amplitude_deg=0, setpoint_deg=0`` they are
    all the movement. Until the first command that is not zero, the signals are exactly those of the open loop. Nothing
    is felt during an object's ``approach``.

    A dataset records the name of your reflex and digests of its source and settings, and is not continued if they
    change. A stored dataset never runs your code, so whatever would simulate it again refuses it.

    Examples
    --------
    Whiskers that have been touched are drawn back by 20°, and stay back.

    >>> import sim
    >>> class Withdraw(sim.Reflex):
    ...     delay_s = 0.015
    ...     touched = False
    ...
    ...     def command(self, felt):
    ...         self.touched = self.touched | felt.touching.any(axis=0)
    ...         return -20.0 * self.touched
    >>> array = sim.rat_array(whiskers=["C2"])
    >>> pole = sim.pole().placed(array.base[0] + (14, 0, 0))
    >>> free, held = (sim.whisk(pole, duration=0.25, array=array, reflex=each) for each in (None, Withdraw()))
    >>> round(float((free.angles_deg - held.angles_deg)[-1, 0, 0]))
    20
    """

    delay_s: float = 0.0
    step_s: float = 0.005

    def command(self, felt: Sensation) -> ArrayLike:
        """Degrees of protraction to add to the rhythm, as one number or ``(whisker,)``. They hold until the next."""
        raise NotImplementedError(f"{type(self).__name__} must define command(self, felt).")

    def check(self, whisking: Whisking) -> None:
        """Refuse settings that cannot be used with this whisking."""
        number("the reflex's delay_s", self.delay_s, 0, MAX_DELAY_S)
        positive("the reflex's step_s", self.step_s)
        if type(self).command is Reflex.command and type(self).arc is Reflex.arc:
            raise InputError(f"The reflex {type(self).__name__} must define command(self, felt).")

    def arc(self, whisking: Whisking) -> ReflexArc:
        """The reflex at the start of a bout."""
        return _DelayedCommands(copy.deepcopy(self), whisking)


def _delay_in_keys(delay_s: float, whisking: Whisking) -> int:
    """Rounded up, so that nothing acts sooner than its delay."""
    return math.ceil(delay_s / whisking.key_times[1] - _ROUNDING)


class _DelayedCommands(ReflexArc):
    def __init__(self, reflex: Reflex, whisking: Whisking) -> None:
        self.samples = max(1, round(reflex.step_s * whisking.rate))
        self._reflex, self._keys_per_step = reflex, self.samples * whisking.keys_per_sample
        self._commands = np.zeros((len(whisking.key_times), len(whisking.array)))
        self._next_key = self._keys_per_step + _delay_in_keys(reflex.delay_s, whisking)

    def feel(self, felt: Sensation) -> None:
        given, count = self._reflex.command(felt), self._commands.shape[1]
        command = np.asarray(given)
        if command.dtype.kind not in "iuf" or command.shape not in ((), (1,), (count,)) or np.isnan(command).any():
            raise InputError(
                f"The reflex gave {given!r:.80} at {felt.time:g} s. It must give degrees of protraction: one number, "
                f"or one for each of the {count} whiskers."
            )
        self._commands[self._next_key : self._next_key + self._keys_per_step] = command
        self._next_key += self._keys_per_step

    def change(self, keys: NDArray[np.int64], drive_deg: Floats) -> Floats:
        return self._commands[keys]


class _SinusoidReflex(Reflex):
    """A reflex that changes the whisks of a sinusoid."""

    def check(self, whisking: Whisking) -> None:
        super().check(whisking)
        if whisking.tracked is not None and whisking.tracked.protraction_deg is not None:
            raise InputError(
                "Tracked angles already hold the animal's own reflexes, and a built-in reflex acts on the whisks of a "
                "sinusoid. Leave out either the angles or the reflex."
            )


@dataclass(frozen=True)
class MinimalImpingement(_SinusoidReflex):
    """A touch cuts short the protraction of all the whiskers on its side, until the next whisk begins.

    Rats do so within the same whisk: Mitchinson et al. (2007), Proc R Soc B 274: 1035. The form and the size of the cut
    are assumed.

    Attributes
    ----------
    delay_s
        From the end of the first sample with a touch to the change of command. The muscle's lag comes after that.
    strength
        From 0 to 1: the share that is cut from the command, where that lies ahead of the angle at the touch.
    onset_s
        The cut grows smoothly to its full size over this time. None is that of the array's animal: 0.05 s for a
        rat, whose long whiskers a sudden stop would whip, and 0.008 s for a mouse.

    Examples
    --------
    >>> import sim
    >>> array = sim.rat_array(whiskers=["C2"])
    >>> pole = sim.pole().placed(array.base[0] + (14, -4, 0))
    >>> for reflex in None, sim.MinimalImpingement(delay_s=0.01):
    ...     bout = sim.whisk(pole, duration=0.125, rate=1000, array=array, reflex=reflex)
    ...     print(bout.angles_deg[:, 0, 0].max() > 102)
    True
    False
    """

    delay_s: float = 0.013
    strength: float = 0.8
    onset_s: float | None = None

    def __post_init__(self) -> None:
        number("impingement.delay_s", self.delay_s, 0, MAX_DELAY_S)
        number("impingement.strength", self.strength, 0, 1)
        if self.onset_s is not None:
            number("impingement.onset_s", self.onset_s, 0, MAX_DELAY_S)

    def arc(self, whisking: Whisking) -> ReflexArc:
        return _ImpingementArc(self, whisking)


@dataclass(frozen=True)
class ContactAsymmetry(_SinusoidReflex):
    """After a whisk in which only one side was touched, the next is smaller on that side and larger on the other.

    Rats do so: Mitchinson et al. (2007), and Deutsch et al. (2012), J Neurophysiol 108: 479. The sizes are assumed.
    The most retracted angle stays the same.

    Attributes
    ----------
    delay_s
        A touch has no effect sooner than this, even if the next whisk has begun.
    decrease, increase
        From 0 to 1: the share of the amplitude that the touched side loses, and that the other side gains.

    Examples
    --------
    >>> import sim
    >>> array = sim.rat_array(side="both", whiskers=["C2"])
    >>> pole = sim.pole().placed(array.base[0] + (14, 0, 0))
    >>> bout = sim.whisk(pole, duration=0.25, rate=1000, array=array, reflex=sim.ContactAsymmetry())
    >>> right, left = bout.angles_deg[125:, :, 0].max(axis=0)
    >>> round(float(left - right))
    22
    """

    delay_s: float = 0.013
    decrease: float = 0.25
    increase: float = 0.25

    def __post_init__(self) -> None:
        number("asymmetry.delay_s", self.delay_s, 0, MAX_DELAY_S)
        number("asymmetry.decrease", self.decrease, 0, 1)
        number("asymmetry.increase", self.increase, 0, 1)

    def arc(self, whisking: Whisking) -> ReflexArc:
        return _AsymmetryArc(self, whisking)


class _FirstTouches(ReflexArc):
    """Remembers the first touch on each side in each whisk. A whisk runs from one most retracted angle to the next.

    Attributes
    ----------
    sides
        ``(whisker,)``: 0 on the right, and 1 on the left.
    whisks
        ``(key,)``: the number of the whisk that each key lies in, from 1.
    acts_from, angles_deg
        ``(whisk, side)``: the first key at which the touch may have an effect, and the touched whiskers' protraction.
    """

    def __init__(self, delay_s: float, whisking: Whisking) -> None:
        self.sinusoid = whisking.sinusoid or Sinusoid.for_array(whisking.array)
        self.sides = (whisking.array.sides < 0).astype(np.int64)
        self._delay, self._keys_per_sample = _delay_in_keys(delay_s, whisking), whisking.keys_per_sample
        self.samples = 1 + self._delay // self._keys_per_sample  # no touch in a step can act within that step
        cycles = self.sinusoid.frequency_hz * whisking.key_times + self.sinusoid.phase_deg / 360 % 1
        self.whisks = 1 + np.floor(cycles + _ROUNDING).astype(np.int64)
        self.acts_from = np.full((self.whisks[-1] + 1, 2), len(cycles))
        self.angles_deg = np.zeros(self.acts_from.shape)
        self._felt_samples = 0

    def feel(self, felt: Sensation) -> None:
        for sample in np.flatnonzero(felt.touching.any(axis=1)).tolist():
            start = (self._felt_samples + sample) * self._keys_per_sample
            whisk, acts_from = self.whisks[start], start + self._keys_per_sample + self._delay
            for side in set(self.sides[felt.touching[sample]].tolist()):
                if acts_from < self.acts_from[whisk, side]:
                    touched = felt.touching[sample] & (self.sides == side)
                    self.acts_from[whisk, side] = acts_from
                    self.angles_deg[whisk, side] = felt.protraction_deg[sample, touched].mean()
        self._felt_samples += len(felt.touching)


class _ImpingementArc(_FirstTouches):
    def __init__(self, reflex: MinimalImpingement, whisking: Whisking) -> None:
        super().__init__(reflex.delay_s, whisking)
        self._strength = reflex.strength if self.sinusoid.amplitude_deg and self.sinusoid.frequency_hz else 0.0
        onset_s = ONSETS_S[whisking.array.whisks_like] if reflex.onset_s is None else reflex.onset_s
        self._onset_keys = max(onset_s / whisking.key_times[1], 1)

    def change(self, keys: NDArray[np.int64], drive_deg: Floats) -> Floats:
        own = self.whisks[keys, None], self.sides
        onset = ((keys[:, None] + 1 - self.acts_from[own]) / self._onset_keys).clip(0, 1)
        return -self._strength * onset**2 * (3 - 2 * onset) * np.maximum(drive_deg - self.angles_deg[own], 0)


class _AsymmetryArc(_FirstTouches):
    def __init__(self, reflex: ContactAsymmetry, whisking: Whisking) -> None:
        super().__init__(reflex.delay_s, whisking)
        self._reflex = reflex

    def change(self, keys: NDArray[np.int64], drive_deg: Floats) -> Floats:
        was_touched = keys[:, None] >= self.acts_from[self.whisks[keys] - 1]
        is_alone = was_touched & ~was_touched[:, ::-1]
        shares = self._reflex.increase * is_alone[:, ::-1] - self._reflex.decrease * is_alone
        retracted = self.sinusoid.setpoint_deg - self.sinusoid.amplitude_deg
        return shares[:, self.sides] * (drive_deg - retracted) * (self.sinusoid.amplitude_deg > 0)
