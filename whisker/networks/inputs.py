"""What a whisker network may be given: arrays of signals, whose shape is checked, or Bouts, whose meaning is too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from sim.trace import Trace
from whisker.errors import InputError
from whisker.shards.layout import SignalLayout

if TYPE_CHECKING:
    from sim import Bout

Signals: TypeAlias = "Tensor | np.ndarray | Bout | Sequence[Bout]"

_FROM_THE_RUN = "which whisker.load_animal(RUN) gives with its mechanics, whatever release made them"


def checked_signals(signals: Any, layout: SignalLayout, axes: Sequence[str], any_length: bool = False) -> Tensor:
    """Signals as a tensor, if they have these ``axes`` and then the layout's own from time on."""
    signals = torch.as_tensor(signals)
    shape = tuple(signals.shape)
    free_axes = [*axes, "time"] if any_length else list(axes)
    fixed_sizes = layout.shape[2:] if any_length else layout.shape[1:]
    if shape[len(free_axes) :] != fixed_sizes or not signals.numel():
        expected = ", ".join([*free_axes, *map(str, fixed_sizes)])
        raise InputError(
            f"The network takes signals of shape ({expected}), whose last axes are "
            f"time, whisker, link, force|moment and axis. These have shape {shape}. Simulate them as its training set "
            f"was: the array {layout.array!r}, at {layout.rate:g} Hz, in the {layout.frame}'s frame."
        )
    return signals


def bouts_in(given: Any) -> list[Bout]:
    """The Bout or the list of them that was given, as a list. It is empty if an array was given."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not any(isinstance(item, Trace) for item in items):
        return []
    from sim import Bout  # it needs SciPy, which a network that is given arrays does without

    for item in items:
        if not isinstance(item, Bout):
            raise InputError(
                f"The network was given a {type(item).__name__} where it needs a sim.Bout, which knows its frame, "
                "rate and whiskers. Give what sim.whisk returns, or one array of signals."
            )
    return items


def stack_bouts(
    bouts: Sequence[Bout], layout: SignalLayout, device: torch.device, any_length: bool = False
) -> tuple[Tensor, Tensor]:
    """Check Bouts against a network's layout, and bring their signals into its frame.

    Returns
    -------
    The signals ``(bout, time, whisker, link, force|moment, axis)``, and the angles in degrees,
    ``(bout, time, whisker, theta|phi|zeta)``.
    """
    for bout in bouts:
        _check_bout(bout, layout, any_length)
    lengths = sorted({len(bout.signals) for bout in bouts})
    if len(lengths) > 1:
        raise InputError(f"These Bouts have from {lengths[0]} to {lengths[-1]} samples. Give them one at a time.")
    signals = np.stack([bout.in_frame(layout.frame).signals for bout in bouts])
    angles_deg = np.stack([bout.angles_deg for bout in bouts])
    return torch.as_tensor(signals, device=device), torch.as_tensor(angles_deg, device=device)


def _check_bout(bout: Bout, layout: SignalLayout, any_length: bool) -> None:
    whiskers, samples = bout.whiskers, len(bout.signals)
    if sorted(whiskers) != sorted(layout.whiskers):
        missing = " ".join(name for name in layout.whiskers if name not in whiskers) or "none"
        extra = " ".join(name for name in whiskers if name not in layout.whiskers) or "none"
        cause = f"it has other whiskers (missing: {missing}; extra: {extra})"
        remedy = f"the array {layout.array!r} and the whiskers in model.layout.whiskers, {_FROM_THE_RUN}"
    elif whiskers != layout.whiskers:
        cause = "its whiskers are in another order"
        remedy = f"the whiskers in the order {' '.join(layout.whiskers)}"
    elif layout.array_digest not in ("", SignalLayout.of(bout.array.average).array_digest):
        cause = f"the whiskers of its array {bout.array.name!r} have other shapes or places than the network knows"
        remedy = f"the array {layout.array!r} of the network's training set, {_FROM_THE_RUN}"
    elif not np.isclose(bout.rate, layout.rate, rtol=1e-9, atol=0):
        cause = f"it has a rate of {bout.rate:g} Hz instead of {layout.rate:g} Hz"
        remedy = f"rate={layout.rate:g}"
    elif samples != layout.samples and not any_length:
        cause = f"it has a length of {samples} samples instead of {layout.samples}"
        remedy = f"duration={layout.samples / layout.rate:g}"
    else:
        return
    raise InputError(f"This Bout does not suit the network: {cause}. Simulate it with {remedy}.")
