"""The generalised linear model, fitted to convergence on all the training data at once."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from neuro.encoding.curvature import Curvature
from neuro.encoding.lbfgs import minimise
from neuro.encoding.models import LN
from neuro.encoding.objective import Objective
from neuro.encoding.population import Population, TrainingBatch
from neuro.errors import InputError, some
from sim.checks import whole_number

log = logging.getLogger(__name__)

QUADRATIC = ("l2", "d2t", "d2x", "d2xt", "center")
FEW_FILTERS = 6


class _FewFilters(torch.autograd.Function):
    """``(batch, time, filter)`` from frames ``(batch, time, pixel)`` and filters ``(filter, lag, pixel)``.

    A convolution is slow when it has few outputs. Here the lags serve as the outputs of one product of matrices.
    """

    @staticmethod
    def forward(context: Any, frames: Tensor, filters: Tensor) -> Tensor:
        context.save_for_backward(frames)
        (count, lags, _), (batch, time, _) = filters.shape, frames.shape
        by_lag = filters.flip(1).flatten(0, 1) @ frames.flatten(0, 1).T
        rows = batch * time
        shifted = by_lag.as_strided((count, lags, batch, time - lags + 1), (lags * rows, rows + 1, time, 1))
        return shifted.sum(1).permute(1, 2, 0)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        (frames,) = context.saved_tensors
        back = frames.shape[1] - gradient.shape[1]
        by_frame = functional.pad(gradient.permute(2, 0, 1), (back, 0)).flatten(1)
        by_lag = functional.pad(by_frame, (0, back)).unfold(1, by_frame.shape[1], 1)
        return None, by_lag.contiguous().to(frames.dtype) @ frames.flatten(0, 1)


class GLM(LN):
    """A linear filter for each neuron, with any history, coupling and covariates (Truccolo et al. 2005).

    It has the form of `LN`, but is solved by preconditioned L-BFGS when it is shown the training data. With
    ``output="exp"`` and a plain filter the problem is convex, and this finds its one optimum.

    Parameters
    ----------
    tolerance
        A neuron is done when its penalised log-likelihood can be expected to gain less than this, in nats per spike.
    most_passes
        The most passes through the training data.

    Attributes
    ----------
    passes
        How many the last fit took. It is 0 in a model that was loaded.
    """

    is_solved = True

    def __init__(
        self,
        population: Population | Mapping[str, Any],
        lags: int,
        tolerance: float = 1e-5,
        most_passes: int = 300,
        **options: Any,
    ) -> None:
        super().__init__(population, lags, **options)
        others = self._penalties["filters"].strengths.keys() - QUADRATIC
        if others:
            raise InputError(
                f"model=glm needs quadratic penalties, and {min(others)} is not one. Choose from "
                f"{', '.join(QUADRATIC)}, or give model=ln."
            )
        if not isinstance(tolerance, int | float) or not 0 < tolerance < 1:
            raise InputError(f"model.tolerance={tolerance} must be a small positive number, such as 1e-5.")
        self.tolerance, self.most_passes, self.passes = tolerance, whole_number("model.most_passes", most_passes), 0

    def respond(self, scaled: Tensor, neurons: slice) -> tuple[Tensor, list[Tensor]]:
        bias = self.own(self.bias, neurons)
        if self.local is not None or bias.numel() > FEW_FILTERS or scaled.requires_grad:
            return super().respond(scaled, neurons)
        filters = self.own(self.free, neurons).flatten(0, 2).flatten(2)
        drive = _FewFilters.apply(scaled.flatten(2), filters).reshape(-1, *bias.shape) + bias
        return drive, [drive[:, 0, :, None]]

    def see_training_data(self, batches: Iterable[TrainingBatch]) -> None:
        super().see_training_data(batches)
        was_training = self.training
        self.train()  # so that all candidates are computed
        objective = Objective(self, batches)
        curvature = Curvature(objective, self._penalties["filters"])
        tolerances = (self.tolerance * self.spikes).repeat(len(self.strengths))
        solution = minimise(objective, objective.weights(), curvature.inverse_at, tolerances, self.most_passes)
        objective.set_weights(solution.weights)
        self.zero_grad()
        self.train(was_training)
        self.passes = solution.evaluations
        self._report(solution.is_solved.view(self.bias.shape).all(0))

    def _report(self, is_solved: Tensor) -> None:
        unsolved = [name for name, done in zip(self.population.neurons, is_solved.tolist(), strict=True) if not done]
        if unsolved:
            log.warning(
                "After %d passes through the data, the GLM had not converged for %s. Raise model.most_passes.",
                self.passes,
                some(unsolved),
            )
        else:
            log.info("The GLM converged in %d passes through the data. The one epoch only scores it.", self.passes)
