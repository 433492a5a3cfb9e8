"""L-BFGS (Nocedal and Wright 2006, chapter 7) for many separate problems whose losses are computed together.

Each row of the weights is one problem, such as one neuron. It has its own memory, step length and end, so an easy
neuron is not held to the small steps of a hard one.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

MOST_MEMORY, _MEMORY_VALUES = 20, 2**26
_SUFFICIENT = 1e-4
"""A step is taken if it gains this share of what the slope promises."""

Objective = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From weights ``(problem, weight)`` to the losses ``(problem,)`` and their gradients.

The second argument says which problems are still open. The results for the others are not used.
"""
Preconditioner = Callable[[Tensor], Tensor]
"""Multiplies each row by an approximation to the inverse of its problem's Hessian."""


class Solution(NamedTuple):
    """The weights, which problems were solved, and how often the objective was computed."""

    weights: Tensor
    is_solved: Tensor
    evaluations: int


class _Pair(NamedTuple):
    """A step, the change of gradient over it, and the inverse of their product; 0 for a row that is not to be used."""

    step: Tensor
    change: Tensor
    scale: Tensor


def minimise(
    objective: Objective,
    start: Tensor,
    precondition_at: Callable[[Tensor, Tensor], Preconditioner],
    tolerance: Tensor,
    most: int,
) -> Solution:
    """Go downhill until each problem expects to gain less than its ``tolerance``, or for ``most`` evaluations.

    ``precondition_at`` is called with the weights and the open problems at the start, and at ever longer intervals.
    """
    weights = start
    is_solved = torch.zeros(len(start), dtype=torch.bool)
    loss, gradient = objective(weights, ~is_solved)
    pairs: deque[_Pair] = deque(maxlen=min(max(_MEMORY_VALUES // start.numel(), 3), MOST_MEMORY))
    length, gained = torch.ones_like(loss), torch.full_like(loss, torch.inf)
    for evaluation in range(1, most):
        is_power_of_two = evaluation.bit_count() == 1
        if is_power_of_two and evaluation != 2:
            precondition = precondition_at(weights, ~is_solved)
        direction = -_by_inverse_hessian(gradient, pairs, precondition)
        slope = _dot(direction, gradient).double()
        # The expected gain rests on an estimate of the curvature, so the last step's real gain must be small too.
        is_solved |= (-slope * length < tolerance) & (gained < 10 * tolerance)
        if is_solved.all():
            return Solution(weights, is_solved, evaluation)

        step = torch.where(is_solved[:, None], 0, length[:, None].to(direction) * direction)
        new_loss, new_gradient = objective(weights + step, ~is_solved)
        is_taken = (new_loss <= loss + _SUFFICIENT * length * slope) & new_gradient.isfinite().all(1) & ~is_solved
        change = torch.where(is_taken[:, None], new_gradient - gradient, 0)
        curvature = _dot(step, change)
        pairs.append(_Pair(step, change, torch.where(curvature > 1e-12, 1 / curvature, 0)))

        # After a failure, try the lowest point of the parabola through what is known.
        lowest = (-slope * length / (2 * (new_loss - loss - slope * length))).nan_to_num(0).clamp(0.1, 0.5)
        gained = torch.where(is_taken, loss - new_loss, 0)
        length = torch.where(is_taken, 1, length * lowest)
        loss = torch.where(is_taken, new_loss, loss)
        weights = torch.where(is_taken[:, None], weights + step, weights)
        gradient = gradient + change
    return Solution(weights, is_solved, most)


def _by_inverse_hessian(gradient: Tensor, pairs: deque[_Pair], precondition: Preconditioner) -> Tensor:
    """The two-loop recursion."""
    shares = []
    for pair in reversed(pairs):
        shares.append(pair.scale * _dot(pair.step, gradient))
        gradient = gradient.addcmul(shares[-1][:, None], pair.change, value=-1)
    result = precondition(gradient)
    if pairs:  # the last step shows by what factor the preconditioner is out
        last = pairs[-1]
        factor = 1 / (last.scale * _dot(last.change, precondition(last.change)))
        result = result * torch.where(factor.isfinite() & (factor > 0), factor, 1)[:, None]
    for pair, share in zip(pairs, reversed(shares), strict=True):
        result = result.addcmul((share - pair.scale * _dot(pair.change, result))[:, None], pair.step)
    return result


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(1)
