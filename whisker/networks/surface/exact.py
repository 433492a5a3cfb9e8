"""How the first ``model=best`` found contacts: by following each whisker's bend, which takes exact signals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sim.whiskers.mechanics import MAX_LINKS, Mechanics
from whisker.errors import InputError
from whisker.networks.scaling import NOTHING_TOUCHED
from whisker.networks.surface import kernels
from whisker.networks.surface.contacts import Cloud, check_quick
from whisker.networks.surface.kernels import ALONG, ARC, MISS, POINT, SHARE
from whisker.shards.layout import SignalLayout

Array = NDArray[Any]

STEADY_SHARE = 0.8
"""Of the loads in the training set, the share with the least inertia. The rest are mostly whiskers ringing freely."""
SINGLE_SHARE = 0.9
"""Of those, the share that one force explains best. The rest are mostly impacts and double contacts."""
_MANY_LOADS = 200
_LEAST_YIELD = 0.005
"""Exact signals give a contact for about every fourth load. So many loads that give so few contacts are refused."""
GAP_MM = 1.5
STICKING_MM_S = 5.0


def spread_out(cloud: Cloud, count: int, seeds: Array) -> Array:
    """``(example, count)`` rows that cover each example evenly; −1 if it has none. See `kernels.spread_out`."""
    chosen, scratch = np.empty((len(seeds), count), np.int64), np.empty(len(cloud.points), np.float32)
    kernels.spread_out(np.ascontiguousarray(cloud.points.T), cloud.starts, seeds, scratch, chosen)
    return chosen


@dataclass(frozen=True)
class _Loads:
    """A batch's rows of signals, sorted by whisker, sweep and time. Sweeps are numbered through the batch.

    ``inertia`` is how much the force differs between the first two joints, as a share of it.
    """

    examples: int
    whisker: Array
    sweep: Array
    time: Array
    at_base: Array
    inertia: Array

    @classmethod
    def of(cls, signals: Tensor) -> _Loads:
        """Those that are not zero. Only they leave the signals' device."""
        examples, _, samples, whiskers = signals.shape[:4]
        rows = signals.detach().flatten(-3).flatten(0, -2)
        touched = (rows[:, 0] != 0).view(-1, whiskers).T.contiguous().cpu().numpy()
        whisker, moment = np.divmod(np.flatnonzero(touched), touched.shape[1])
        loads = (
            rows.index_select(0, torch.from_numpy(moment * whiskers + whisker).to(rows.device)).float().cpu().numpy()
        )
        inertia = _length(loads[:, 6:9] - loads[:, :3]) / np.maximum(_length(loads[:, :3]), 1e-18)
        return cls(examples, whisker, *np.divmod(moment.astype(np.int32), np.int32(samples)), loads, inertia)

    def steady(self, limit: float) -> _Loads:
        kept = np.flatnonzero(self.inertia <= limit)
        columns = self.whisker, self.sweep, self.time, self.at_base, self.inertia
        return _Loads(self.examples, *(column.take(kept, axis=0) for column in columns))


class ExactContacts(nn.Module):
    """Finds a `Cloud` in raw signals, on the CPU, once it has been `fit`.

    1. A whisker at equilibrium under one force bends in a way that its base load fixes, which gives the contact.
    2. How the contacts move, and where friction tilts their forces, gives the object's velocity and the normals.
    3. Each contact is carried back along that velocity, and down by its sweep's height.
    4. The protocol shifts each sweep sideways to clear the face, so the sweeps are aligned where they overlap.
    """

    links: Tensor
    compliance: Tensor
    friction: Tensor
    limits: Tensor
    usual_velocity: Tensor

    def __init__(self, layout: SignalLayout) -> None:
        super().__init__()
        self.layout = layout
        self.register_buffer("links", torch.zeros(len(layout.whiskers), MAX_LINKS, 3))
        self.register_buffer("compliance", torch.zeros(len(layout.whiskers), MAX_LINKS))
        self.register_buffer("friction", torch.zeros(()))
        self.register_buffer("limits", torch.full((2,), -math.inf))  # until it is fitted, no load is trusted
        self.register_buffer("usual_velocity", torch.zeros(3))

    @torch.no_grad()
    def fit(self, mechanics: Mechanics, friction: float, batches: Iterable[Tensor]) -> None:
        """Take the body's constants, and from training signals which loads to trust and how objects usually move."""
        check_quick(mechanics)
        for whisker, chain in enumerate(mechanics.chains):
            self.links[whisker, : len(chain)] = torch.from_numpy(np.diff(chain.nodes, axis=0))
            self.compliance[whisker, : len(chain)] = torch.from_numpy(1 / chain.stiffness)
        self.friction.fill_(friction)
        found = [_Loads.of(batch) for batch in batches]
        inertia = np.concatenate([loads.inertia for loads in found])
        if not len(inertia):
            raise InputError(NOTHING_TOUCHED)
        self.limits[0] = float(np.quantile(inertia, STEADY_SHARE))
        found = [loads.steady(self.limits[0].item()) for loads in found]
        self.limits[1] = float(np.quantile(np.concatenate([self._bent(each)[:, MISS] for each in found]), SINGLE_SHARE))
        self.usual_velocity.zero_()
        clouds = [self._cloud(loads) for loads in found]
        sizes = np.concatenate([np.diff(cloud.starts) for cloud in clouds])
        velocities = np.concatenate([cloud.velocities for cloud in clouds])
        self.usual_velocity.copy_(torch.from_numpy(np.median(velocities[sizes >= np.median(sizes)], axis=0)))

    def forward(self, signals: Tensor) -> Cloud:
        """From ``(batch, sweep, time, whisker, link, force|moment, axis)``."""
        if self.training and self.limits[0] < 0:
            raise InputError("The network does not know its whiskers yet: call fit_body before training it.")
        loads = _Loads.of(signals)
        cloud = self._cloud(loads.steady(self.limits[0].item()))
        is_fitted = self.limits[0] >= 0
        if is_fitted and len(loads.time) >= _MANY_LOADS and len(cloud.points) < _LEAST_YIELD * len(loads.time):
            raise InputError(
                f"The network finds {len(cloud.points):,} contacts in the {len(loads.time):,} loads of these signals, "
                "so it would only guess. It is the first model=best, which needs signals without noise, from the "
                "whiskers and the engine that it was trained on. Train model=best again: today's takes noisy signals."
            )
        return cloud

    def _cloud(self, loads: _Loads) -> Cloud:
        batch, sweeps, rate = loads.examples, self.layout.sweeps, self.layout.rate
        found = self._bent(loads)
        single = found[:, MISS] <= self.limits[1].item()
        follows = (np.diff(loads.time) == 1) & (np.diff(loads.sweep) == 0) & (np.diff(loads.whisker) == 0)
        early = np.flatnonzero(follows & single[:-1] & single[1:])
        early = early[np.argsort(loads.sweep[early], kind="stable")]
        sweep, time = loads.sweep[early], loads.time[early]

        # A contact is two samples in a row. What moves between them is the point, less its slide along the whisker.
        before, after = found.take(early, axis=0), found.take(early + 1, axis=0)
        middle, change = (before + after) / 2, after - before
        felt_at, along = middle[:, POINT : POINT + 3], middle[:, ALONG : ALONG + 3]
        moves = (change[:, POINT : POINT + 3] - change[:, ARC, None] * along) * np.float32(rate)
        pushes = _unit((loads.at_base.take(early, axis=0) + loads.at_base.take(early + 1, axis=0))[:, :3])

        slip, usual = math.sin(math.atan(self.friction.item())), self.usual_velocity.cpu().double().numpy()
        spread = float(np.linalg.norm(usual)) / 4 if usual.any() else 1e3  # until it is fitted, any velocity will do
        velocities = np.empty((batch, 3), np.float32)
        starts = np.searchsorted(sweep, sweeps * np.arange(batch + 1))
        kernels.fit_velocity(pushes, moves, starts, slip, usual, spread, velocities)

        carried = np.repeat(velocities, np.diff(starts), axis=0)
        points = felt_at - carried * ((time + 1) / rate).astype(np.float32)[:, None]
        points[:, 2] -= np.array(self.layout.heights, np.float32)[sweep % sweeps] - self.layout.heights[0]
        keep = np.empty(len(points), np.bool_)
        kernels.thin(points, sweep, GAP_MM, keep)
        kept = np.flatnonzero(keep)
        points, sliding = points.take(kept, axis=0), (carried - moves).take(kept, axis=0)
        normals = _unit(pushes.take(kept, axis=0) - slip * _unit(sliding, STICKING_MM_S))

        starts = np.searchsorted(sweep[kept], np.arange(batch * sweeps + 1))
        kernels.align(points, normals, starts, sweeps, np.empty(2 * kernels.MOST_SHIFT + 1))
        rest = felt_at[kept], along[kept], middle[kept, SHARE], starts[::sweeps].copy(), velocities
        return Cloud(points, normals, *rest)

    def _bent(self, loads: _Loads) -> Array:
        links, compliance = self.links.cpu().numpy(), self.compliance.cpu().numpy()
        counts = np.count_nonzero(compliance, axis=1)
        found, scratch = np.zeros((len(loads.time), kernels.FOUND), np.float32), np.zeros(kernels.SCRATCH)
        starts = np.searchsorted(loads.whisker, np.arange(len(links) + 1))
        for whisker, (base, count) in enumerate(zip(np.array(self.layout.bases), counts, strict=True)):
            rows, chain = slice(*starts[whisker : whisker + 2]), (whisker, slice(count))
            kernels.bend(loads.at_base[rows], base, links[chain].astype(float), compliance[chain], scratch, found[rows])
        return found


def _length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _unit(vectors: Array, least: float = 1e-18) -> Array:
    return vectors / np.maximum(_length(vectors), least)[:, None]
