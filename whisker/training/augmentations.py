"""Changes to whisker signals that give what another real whisker array could have felt of the same object.

The tests compare each change with a simulation of the changed scene.

- Scaling a whisker's loads is exact if its stiffness, mass and damping all scale, since it cannot move the object.
- Trimming a whisker is exact, since whiskers do not touch each other.
- A delay stands for an object that starts further away, since a still whisker is at rest until it arrives.
- Another speed is approximate. Bending and Coulomb friction do not depend on speed, but ringing does.
- A mirror image is exact for a symmetric array. It is off by default, because it teaches a trunk to ignore the side of
  a touch, which barrel cortex does not.

Chung et al. (2025) flip and turn the grid of one side, reverse time and negate the loads. No object gives such signals:
front whiskers are much shorter than back ones, and neither friction nor damping runs backwards.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from whisker.checks import number, one_of
from whisker.errors import InputError
from whisker.shards.layout import SignalLayout

VIEWS = 2
SAME_PLACE_MM = 1e-3

_MIRROR_NORMAL = {"head": 0, "follicle": 2}
"""In each frame, the axis that a mirror image across the midline reverses."""
_FOR_STILL_WHISKERS = {"delay": 0.2, "speed": 1.25}
_UNCHANGED = {"delay": 0.0, "speed": 1.0}


@dataclass(frozen=True)
class Augmentations:
    """How the two views of an example differ. The attributes are described in conf/loss/simclr.yaml."""

    other_sweep: bool = True
    stiffness: float = 1.5
    trim: float = 0.2
    delay: float | None = None
    speed: float | None = None
    mirror: bool = False

    def __post_init__(self) -> None:
        for name in "other_sweep", "mirror":
            one_of(f"loss.{name}", getattr(self, name), (True, False))
        number("loss.stiffness", self.stiffness, 1, 100)
        number("loss.trim", self.trim, 0, 0.9)
        if self.delay is not None:
            number("loss.delay", self.delay, 0, 0.9)
        if self.speed is not None:
            number("loss.speed", self.speed, 1, 2)


class Views(nn.Module):
    """Makes two views of each example, each of one sweep, from uniform random numbers that it is given."""

    opposite: Tensor
    mirror_signs: Tensor

    def __init__(self, layout: SignalLayout, options: Augmentations) -> None:
        super().__init__()
        self.layout, self.options = layout, options
        self.delay, self.speed = (_of_time(name, getattr(options, name), layout) for name in ("delay", "speed"))
        self.other_sweep = options.other_sweep and layout.sweeps > 1
        changes = self.other_sweep, options.stiffness > 1, options.trim, self.delay, self.speed > 1, options.mirror
        if not any(changes):
            raise InputError(
                "With these options the two views of an example are the same, so SimCLR has nothing to learn. Raise "
                "loss.trim or loss.stiffness."
            )
        if options.mirror:
            self.register_buffer("opposite", torch.as_tensor(opposite_whiskers(layout)), persistent=False)
            self.register_buffer("mirror_signs", mirror_signs(layout.frame), persistent=False)

    @property
    def draws(self) -> int:
        """The random numbers that one view takes: four, and two for each whisker."""
        return 4 + 2 * len(self.layout.whiskers)

    def forward(self, signals: Tensor, angles_deg: Tensor | None, uniform: Tensor) -> tuple[Tensor, Tensor | None]:
        """The views of a batch, which is left as it is.

        Parameters
        ----------
        signals
            ``(example, sweep, time, whisker, link, force|moment, axis)``.
        angles_deg
            ``(example, sweep, time, whisker, theta|phi|zeta)``, or None.
        uniform
            ``(example, view, draws)``, from 0 up to 1.

        Returns
        -------
        The signals and the angles, with the two views in place of the sweeps.
        """
        for_sweep, for_delay, for_speed, for_mirror = uniform[..., :4].unbind(-1)
        for_stiffness, for_trim = uniform[..., 4:].chunk(2, dim=-1)
        examples, sweeps, samples = signals.shape[:3]
        sweep = torch.arange(examples, device=signals.device)[:, None] * sweeps + self._sweeps(for_sweep, sweeps)
        sample = self._samples(for_delay, for_speed, samples)
        rows = sweep[..., None] * samples + sample.clamp(min=0)

        views = _rows(signals, rows)
        gain = _factor(for_stiffness, self.options.stiffness) * (for_trim >= self.options.trim)
        has_begun = sample >= 0  # before its sweep began, a still whisker was at rest
        views.flatten(4).mul_((has_begun[..., None] * gain[:, :, None])[..., None])
        if angles_deg is not None:
            angles_deg = _rows(angles_deg, rows)
        if self.options.mirror:
            is_mirrored = for_mirror < 0.5
            views = _where(is_mirrored, views[:, :, :, self.opposite] * self.mirror_signs, views)
            if angles_deg is not None:  # each side's angles are counted in its own sense
                angles_deg = _where(is_mirrored, angles_deg[:, :, :, self.opposite], angles_deg)
        return views, angles_deg

    def _sweeps(self, uniform: Tensor, sweeps: int) -> Tensor:
        """``(example, view)``: any sweep, and then the same one or any other."""
        first = (uniform[:, 0] * sweeps).long() % sweeps
        if not self.other_sweep:
            return torch.stack([first, first], dim=1)
        further = 1 + (uniform[:, 1] * (sweeps - 1)).long() % (sweeps - 1)
        return torch.stack([first, (first + further) % sweeps], dim=1)

    def _samples(self, for_delay: Tensor, for_speed: Tensor, samples: int) -> Tensor:
        """``(example, view, time)``: the recorded sample that each one shows, which is negative before the sweep.

        Time is counted back from the end, so that no view runs on beyond what was recorded.
        """
        last = samples - 1 - self.delay * samples * for_delay
        before_last = torch.arange(samples - 1, -1, -1, device=last.device)
        return (last[..., None] - _factor(for_speed, self.speed)[..., None] * before_last).round().long()


def opposite_whiskers(layout: SignalLayout) -> np.ndarray:
    """For each whisker, the number of the one whose base is its mirror image."""
    bases = np.array(layout.bases)
    distances = np.linalg.norm(bases[:, None] * (-1, 1, 1) - bases, axis=-1)
    alone = distances.min(axis=1) > SAME_PLACE_MM
    if alone.any():
        raise InputError(
            f"loss.mirror=true needs an array that is its own mirror image, but the whisker "
            f"{layout.whiskers[alone.argmax()]} has no partner on the other side. Simulate with array.side=both, or "
            "leave the option off."
        )
    return distances.argmin(axis=1)


def mirror_signs(frame: str) -> Tensor:
    """``(force|moment, axis)``. A mirror reverses a force across it, and a moment, which is axial, along it."""
    force = torch.ones(3)
    force[_MIRROR_NORMAL[frame]] = -1
    return torch.stack([force, -force])


def _of_time(name: str, value: float | None, layout: SignalLayout) -> float:
    """The strength of a change in time. Moving whiskers keep their own rhythm, so they allow none."""
    if not layout.whisking:
        return _FOR_STILL_WHISKERS[name] if value is None else value
    if value not in (None, _UNCHANGED[name]):
        raise InputError(
            f"loss.{name}={value} is for still whiskers. These whisk, so they are never at rest, and their inertia "
            "would change with their speed. Leave the option off."
        )
    return _UNCHANGED[name]


def _factor(uniform: Tensor, most: float) -> Tensor:
    """Between ``1 / most`` and ``most``, evenly on a logarithmic scale."""
    return ((2 * uniform - 1) * math.log(most)).exp()


def _rows(values: Tensor, rows: Tensor) -> Tensor:
    """A copy of these rows, which count through the first three axes."""
    return values.flatten(0, 2).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _where(chosen: Tensor, values: Tensor, otherwise: Tensor) -> Tensor:
    return torch.where(chosen.reshape(*chosen.shape, *[1] * (values.ndim - chosen.ndim)), values, otherwise)
