"""The attender of Chung et al. (2025): a causal transformer over the steps of a trunk.

Its blocks are the trunk's layers ``attention1``, ``attention2`` and so on, so they get RDMs and neurons can read them.
In a recurrent network a step is the last node at one frame, and the output is read at ``model.readout``. In the other
families a step is one position in time of the last map, and only the last step goes on.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.networks.layers import Dense, Style

NAMED = {
    "transformer": {"depth": 2, "width": 512, "heads": 4, "dropout": 0.1},
    "gpt": {"depth": 8, "width": 512, "heads": 4, "dropout": 0.1},
}
"""The choices of ``model.attender``. The second has the size of that of Chung et al."""

WEIGHT_STD = 0.02
"""Of a block's initial weights, as in GPT-2 (Radford et al. 2019). Each block thus starts near the identity."""
POSITION_SIZE = 0.1
"""The amplitude of the code for time. A larger one would drown a narrow trunk's first, weak responses."""
SLOWEST_RATE = 1e-3
"""The code's sinusoids turn by between 1 radian and this much in a step."""


class Attender(nn.Module):
    """A transformer (Vaswani et al. 2017) in which each step attends to itself and to the steps before it.

    Time is coded by fixed sinusoids, so it takes sequences of any length. Unlike a GPT's, its output is not
    normalised: the loss would then be blind to the size of the trunk's responses, and feedback loops would run away.

    Parameters
    ----------
    features
        Values in each step of the input.
    depth, width, heads
        The number of blocks, their channels before ``style`` narrows them, and the heads among which these are shared.
    dropout
        The rate on what each block adds, unless that of ``style`` is lower.
    """

    def __init__(self, features: int, style: Style, depth: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.width = style.dense_width(whole_number("model.attender.width", width, least=2))
        if self.width % whole_number("model.attender.heads", heads) or self.width % 2:
            raise InputError(
                f"The attender has {self.width} channels at this size, which must be even, and a multiple of its "
                f"{heads} heads. Change the heads or the width in model.attender."
            )
        dropout = min(number("model.attender.dropout", dropout, 0, 0.99), style.dropout)
        self.embedding = Dense(features, self.width, style, std=features**-0.5)
        names = [f"attention{i}" for i in range(1, whole_number("model.attender.depth", depth) + 1)]
        self.blocks = nn.ModuleDict({name: AttentionBlock(self.width, heads, dropout, style) for name in names})

    @property
    def layer_names(self) -> tuple[str, ...]:
        return tuple(self.blocks)

    def forward(
        self, sequence: Tensor, steps: Sequence[int], layers: Collection[str] = ()
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Attend over a sequence ``(sweep, step, feature)``.

        Returns
        -------
        The output at ``steps``, ``(sweep, len(steps), width)``, and the responses of ``layers`` at every step.
        """
        x = self.embedding(sequence)
        x = x + self._positions(x.shape[1], x.device).to(x.dtype)
        responses: dict[str, Tensor] = {}
        for name, block in self.blocks.items():
            if name == self.layer_names[-1] and name not in layers:  # nothing reads this block's other steps
                return block(x, steps), responses
            x = block(x)
            if name in layers:
                responses[name] = x
        return _at(x, steps), responses

    def _positions(self, steps: int, device: torch.device) -> Tensor:
        rates = SLOWEST_RATE ** torch.linspace(0, 1, self.width // 2, device=device)
        angles = torch.arange(steps, device=device)[:, None] * rates
        return POSITION_SIZE * torch.cat([angles.sin(), angles.cos()], dim=1)


class AttentionBlock(nn.Module):
    """Causal self-attention and then an MLP. Each reads the normalised input, and is added to it."""

    def __init__(self, width: int, heads: int, dropout: float, style: Style) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        dense = partial(Dense, style=style, std=WEIGHT_STD)
        self.query, self.key_value = dense(width, width), dense(width, 2 * width)
        self.mix = dense(width, width)
        self.expand, self.contract = dense(width, 4 * width), dense(4 * width, width)

    def forward(self, x: Tensor, steps: Sequence[int] | None = None) -> Tensor:
        """From ``(sweep, step, width)`` to the same, or to its values at ``steps`` alone."""
        normal = self.attention_norm(x)
        key, value = map(self._by_head, self.key_value(normal).chunk(2, dim=-1))
        visible = None
        if steps is not None:
            earlier = torch.ones(1, x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).tril()
            x, normal, visible = _at(x, steps), _at(normal, steps), _at(earlier, steps)[0]
        query = self._by_head(self.query(normal))
        attended = F.scaled_dot_product_attention(query, key, value, visible, is_causal=visible is None)
        x = x + F.dropout(self.mix(attended.transpose(1, 2).flatten(2)), self.dropout, self.training)
        hidden = F.gelu(self.expand(self.mlp_norm(x)))
        return x + F.dropout(self.contract(hidden), self.dropout, self.training)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def attender_options(attender: str | Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The keywords of the `Attender` that ``model.attender`` describes, or None if there is to be none."""
    if attender is None:
        return None
    if isinstance(attender, str) and attender in NAMED:
        return NAMED[attender]
    default = NAMED["transformer"]
    if isinstance(attender, Mapping) and set(attender) <= set(default):
        return default | dict(attender)
    raise InputError(
        f"model.attender={attender} must be null, {', '.join(NAMED)}, or some of the options {', '.join(default)}, "
        "as in 'model.attender={depth:4,heads:8}'."
    )


def _at(x: Tensor, steps: Sequence[int]) -> Tensor:
    """``x[:, steps]``, without sending a list of indices to the device."""
    return torch.stack([x[:, step] for step in steps], dim=1)
