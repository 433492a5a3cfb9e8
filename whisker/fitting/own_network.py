"""Training any `torch.nn.Module` that a user hands to `whisker.fit`."""

from typing import Any

from torch import Tensor, nn

from whisker.errors import InputError
from whisker.training.data import Data


class PlainNetwork(nn.Module):
    """A module that only has ``forward``. Its output is the one layer that gets RDMs."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor, **extras: Any) -> Tensor:
        precision = next(self.module.parameters()).dtype  # shards may hold a stimulus as small whole numbers
        return self.module(inputs.to(precision), **extras)

    def observe(self, inputs: Tensor, **options: Any) -> tuple[Tensor, dict[str, Tensor]]:
        output = self(inputs, **options)
        return output, {"predicted": output}


class PlainEncoder(PlainNetwork):
    """A module from a stimulus ``(batch, time, ...)`` to the expected counts ``(batch, time, neuron)`` of all neurons.

    Its last bin is that of the last frame. It may leave out the first ``lags - 1``, as a convolution without padding
    does, since those frames are only there for the later ones to depend on.
    """

    def __init__(self, module: nn.Module, neurons: int) -> None:
        super().__init__(module)
        self.neurons = neurons

    def forward(self, inputs: Tensor, neurons: slice = slice(None), warm_up: int = 0, **extras: Any) -> Tensor:
        rates = super().forward(inputs, **extras)
        batch, frames = inputs.shape[:2]
        bins = frames - warm_up
        shape = tuple(getattr(rates, "shape", ()))
        if len(shape) != 3 or shape[0] != batch or not bins <= shape[1] <= frames or shape[2] != self.neurons:
            raise InputError(
                f"Given a stimulus of shape {tuple(inputs.shape)}, {type(self.module).__name__} must return a tensor "
                f"of shape ({batch}, {frames}, {self.neurons}): batch, time and neuron. It returns the shape {shape}. "
                f"It may leave out the first {warm_up} bins, and more if you raise the option model.lags."
            )
        return rates[:, -bins:, neurons]


def adapted(module: nn.Module, data: Data) -> nn.Module:
    """The module as training needs it. One with ``observe``, as all of ours have, is that already."""
    if not any(weight.requires_grad for weight in module.parameters()):
        raise InputError(f"{type(module).__name__} has no trainable parameters, so there is nothing to fit.")
    if hasattr(module, "observe"):
        return module
    if data.kind == "spikes":
        return PlainEncoder(module, len(data.network_arguments["population"]["neurons"]))
    return PlainNetwork(module)
