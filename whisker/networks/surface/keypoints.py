"""From a cloud of contacts to tokens: keypoints, each with the shape of the whole cloud as seen from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from whisker.networks.surface import kernels
from whisker.networks.surface.contacts import Cloud

IMAGE = (3, 6, 7)
"""A spin image's bins: of facing, of distance from the normal, and of height."""
FEATURES = 24 + int(np.prod(IMAGE))


class Tokens(NamedTuple):
    """``features`` is ``(example, keypoint, feature)``. ``relations``, ``(example, 2, keypoint, keypoint)``, holds each
    pair's nearness and the cosine between their normals."""

    features: Tensor
    relations: Tensor


@dataclass(frozen=True)
class Keypoints:
    """Describes a cloud by ``count`` keypoints, whose spin images are of ``points`` contacts.

    Objects come in any pose, so positions and directions are given along the cloud's own principal axes, and in units
    of its radius. What was out of reach looks like no surface at all, so tokens also say how the whiskers met it.

    Attributes
    ----------
    stretch
        In training, the standard deviation of each entry of a random linear distortion, whose normals follow suit.
    """

    count: int
    points: int
    stretch: float

    def __call__(self, cloud: Cloud, seeds: Tensor, training: bool) -> Tokens:
        """``seeds``, from 0 to 1, pick each example's first keypoint. One that touched nothing has all at zero."""
        rows = cloud.spread_out(self.points, seeds.double().numpy())

        def taken(column: np.ndarray, count: int) -> Tensor:
            padded = np.concatenate([column, np.zeros((1, *column.shape[1:]), column.dtype)])  # for the row −1
            return torch.from_numpy(padded.take(rows[:, :count], axis=0))

        def jitter(*shape: int) -> Tensor:
            return torch.randn(len(rows), *shape, dtype=torch.float32) if training else torch.zeros(len(rows), *shape)

        points, normals = taken(cloud.points, self.points), taken(cloud.normals, self.points)
        distortion = torch.eye(3) + self.stretch * jitter(3, 3).clamp(-2, 2)
        points = (points - points.mean(1, keepdim=True)) @ distortion
        normals = normalize(normals @ distortion.inverse().mT, dim=-1)
        radius = (points.square().sum(-1, keepdim=True).mean(1, keepdim=True) + 4).sqrt()
        points = points / radius

        images = np.zeros((len(rows), self.count, *IMAGE), np.float32)
        kernels.spin_images(points.numpy(), normals.numpy(), images)
        axes = torch.linalg.eigh(points.mT @ points).eigenvectors
        axes = axes * torch.where(normals.mean(1, keepdim=True) @ axes + 0.1 * jitter(1, 3) < 0, -1, 1)

        points, normals = points[:, : self.count], normals[:, : self.count]
        along, share = taken(cloud.along, self.count), taken(cloud.shares[:, None], self.count)
        contacts = torch.from_numpy(np.diff(cloud.starts)).float()[:, None, None]
        # The constants bring each feature to about zero mean and unit spread.
        of_cloud = 2 * (radius / 25).log() + 0.2 * jitter(1, 1), (contacts + 10).log() - 5.5, axes[:, :1], axes[:, 1:2]
        features = (
            *(each.expand(-1, self.count, -1) for each in of_cloud),
            *(1.7 * vectors @ axes for vectors in (points, normals, along)),
            points.norm(dim=-1, keepdim=True),
            *(2 * (normals * vectors).sum(-1, keepdim=True) for vectors in (points, along)),
            4 * share - 3,
            (share > 0.97).float(),
            taken(cloud.felt_at[:, :1], self.count).abs() / 15 - 1.5,
            2 * points[..., :1],
            torch.from_numpy(images).flatten(2).mul_(64 / self.points).sqrt_().sub_(0.4),
        )
        relations = torch.stack([-2 * torch.cdist(points, points), 4 * normals @ normals.mT], 1)
        return Tokens(torch.cat(features, -1), relations)
