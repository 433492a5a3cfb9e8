"""A linear layer at the speed that the processor allows."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from neuro.products import product, takes_onednn


class _Product(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor) -> Tensor:
        return product(a, b)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, b), (for_a, for_b) = ctx.saved_tensors, ctx.needs_input_grad
        # Transposed twice, so that a weight's gradient is laid out like the weight.
        grad_b = _Product.apply(grad.T, a).T if for_b else None
        grad_a = _Product.apply(grad, b.T) if for_a else None
        return grad_a, grad_b


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`torch.nn.functional.linear`."""
    if torch.is_autocast_enabled("cpu") or is_traced() or not takes_onednn(x, len(weight)):
        return torch.nn.functional.linear(x, weight, bias)
    return _Product.apply(x.flatten(0, -2), weight.T).unflatten(0, x.shape[:-1]) + bias


def is_traced() -> bool:
    """Whether torch is recording operations to replay on other input, and so must be given only its own."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()
