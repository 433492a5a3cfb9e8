"""A transformer over the keypoints of the touched surface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.networks.base import MOST_DROPOUT, Recorder, WhiskerNetwork
from whisker.networks.precision import full_precision
from whisker.networks.sensors import MakeSensor
from whisker.networks.surface.keypoints import Tokens
from whisker.networks.targets import Target
from whisker.shards.layout import SignalLayout

if TYPE_CHECKING:
    from sim import Bout

HEADS = 2
"""One for each of the tokens' relations, which is added to its attention logits."""


class TransformerBlock(nn.Module):
    """Attention and then an MLP, each after a layer norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.before = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), *_mlp(width, 2 * width, width))
        for weight in *self.after.parameters(), *self.mlp[-1].parameters():
            nn.init.zeros_(weight)  # a block starts as the identity, or it would slow the first epochs

    def forward(self, x: Tensor, relations: Tensor) -> Tensor:
        query, key, value = self.before(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        # Written out, since on a CPU the backward pass of torch's fused attention is many times slower in bfloat16.
        weights = ((query * query.shape[-1] ** -0.5) @ key.mT + relations.to(query.dtype)).softmax(-1)
        x = x + self.after((weights @ value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class KeypointTransformer(WhiskerNetwork):
    """Judges an object by where the whiskers touched it. Its options are described in conf/model/best.yaml.

    A token is one whisker's contact at one moment. Tokens have no order, so a layer's responses are their mean,
    ``(batch, unit)``. All the sweeps of an example make one surface, so there is no trunk that takes a single one.
    A subclass finds the contacts: it implements `tokens`, and says how many ``token_features`` they have.
    """

    token_features: int
    trunk_layers: tuple[str, ...] = ()
    sparse = True

    def __init__(
        self,
        layout: SignalLayout,
        classes: Sequence[str] = (),
        *,
        targets: Sequence[Target] = (),
        sensor: MakeSensor | None = None,
        width: int = 128,
        depth: int = 2,
        keypoints: int = 24,
        points: int = 128,
        views: int = 4,
        stretch: float = 0.1,
        feature_dropout: float = 0.1,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(layout, classes, targets, sensor)
        if not self.targets:
            raise InputError(
                "This network has no trunk for single sweeps, so it cannot predict spikes. Choose another model."
            )
        if not self.sensor.gives_loads:
            raise InputError(
                f"This network finds contacts from forces and moments, which the sensor {type(self.sensor).__name__} "
                "does not give. Choose another model or, for a sensor of your own that does give them, set "
                "`gives_loads = True` in its class."
            )
        if len(set(layout.heights)) < layout.sweeps:
            raise InputError(
                "This dataset does not suit the network, which needs examples of one turn, each sweep at its own "
                "height. Leave dataset.grouped off, or choose another model."
            )
        if whole_number("model.width", width) % HEADS:
            raise InputError(f"model.width={width} must be a multiple of {HEADS}.")
        self.keypoints = whole_number("model.keypoints", keypoints)
        self.points = whole_number("model.points", points, least=self.keypoints)
        self.stretch = number("model.stretch", stretch, 0, 0.16)
        self.views = whole_number("model.views", views)
        self.feature_dropout = number("model.feature_dropout", feature_dropout, 0, MOST_DROPOUT)
        self.standard = nn.BatchNorm1d(self.token_features, eps=0.02, affine=False)
        self.embedding = _mlp(self.token_features, width, width)
        names = [f"attention{k + 1}" for k in range(whole_number("model.depth", depth, least=0))]
        self.blocks = nn.ModuleDict({name: TransformerBlock(width) for name in names})
        self.norm = nn.LayerNorm(width)
        self.head = nn.Sequential(nn.BatchNorm1d(2 * width), nn.Linear(2 * width, 2 * width))
        self.dropout = nn.Dropout(number("model.dropout", dropout, 0, MOST_DROPOUT))
        self.logits = nn.Linear(2 * width, self.output_units)
        self.layer_shapes = dict.fromkeys(("embedding", *names), (width,))
        self.layer_shapes |= {"head1": (2 * width,), self.output_name: (self.output_units,)}

    def tokens(self, channels: Tensor, angles_deg: Tensor | None) -> list[Tokens]:
        """One random view of each example in training, and otherwise always the same ``views``.

        ``channels`` are the sensor's, ``(batch, sweep, time, whisker, channel)``.
        """
        raise NotImplementedError

    def layer_units(self) -> dict[str, int]:
        units = super().layer_units()
        return units | {name: self.keypoints * units[name] for name in ("embedding", *self.blocks)}

    def check_layout(self, other: SignalLayout) -> None:
        super().check_layout(other)
        if other.whisking != self.layout.whisking or other.heights != self.layout.heights:
            whiskers = "whiskers that whisk" if self.layout.whisking else "still whiskers"
            raise InputError(
                f"These signals do not suit the network, which needs {whiskers} and "
                f"protocol.heights_mm={list(self.layout.heights)}."
            )

    def _stack(self, bouts: Sequence[Bout], angles_deg: Tensor | None) -> tuple[Tensor, Tensor]:
        stacked = super()._stack(bouts, angles_deg)
        for bout in bouts:
            is_at_rest = np.allclose(bout.angles_deg, np.degrees(bout.array.resting_angles), rtol=0, atol=1e-3)
            if not (is_at_rest or self.layout.whisking):
                raise InputError(
                    "This Bout does not suit the network, which was trained on still whiskers at rest. Simulate it "
                    "with amplitude_deg=0 and setpoint_deg=0."
                )
        return stacked

    def observe_batch(
        self, signals: Tensor, angles_deg: Tensor | None, record: Recorder
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if signals.shape[1] != self.layout.sweeps:
            raise InputError(f"The network takes {self.layout.sweeps} sweeps per example, not {signals.shape[1]}.")
        if self.training and len(signals) < 2:
            raise InputError(
                "The network normalises over the batch, so each device needs two examples: raise batch_size."
            )
        with torch.no_grad(), full_precision(signals.device):  # geometry cannot be done in 16 bits
            channels = self.sensor.sense(signals, angles_deg).unflatten(0, signals.shape[:2])
            views = self.tokens(channels, angles_deg)
        features, relations = (torch.cat(parts).to(self.logits.weight) for parts in zip(*views, strict=True))

        def mean(x: Tensor) -> Tensor:  # over the views, and any tokens
            return x.reshape(len(features) // len(signals), len(signals), -1, x.shape[-1]).mean((0, 2))

        kept = nn.functional.dropout(torch.ones_like(features[:, :1]), self.feature_dropout, self.training)
        x = self.embedding(self.standard(features.flatten(0, 1)).view_as(features) * kept)
        if record.wants("embedding"):
            record("embedding", mean(x))
        for name, block in self.blocks.items():
            x = block(x, relations)
            if record.wants(name):
                record(name, mean(x))
        x = self.norm(x)
        hidden = self.head(torch.cat([x.mean(1), x.max(1).values], 1)).relu()
        output = mean(self.logits(self.dropout(hidden)))
        record("head1", mean(hidden))
        record(self.output_name, output)
        return output, record.values


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
