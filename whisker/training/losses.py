"""Losses, each with the scores that are reported beside it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from whisker.checks import number
from whisker.errors import InputError
from whisker.networks.targets import QUANTITIES
from whisker.training.data import Batch, Data


class Loss(nn.Module):
    """What is minimised, and how a network is scored.

    A subclass sets `kind`, and implements `forward` or `step`. All else is optional. A step may draw from torch's
    random numbers: in training they follow from the seed and the step, and in scoring they are always the same.

    Attributes
    ----------
    kind
        The `Data.kind` that it suits.
    score
        Which of its metric's scores chooses the checkpoint. Higher is better.
    output
        What the network's output is called in a run's predictions. The analyses of accuracy need ``logits``.
    """

    kind: str
    score: str = "negative_loss"

    @cached_property
    def output(self) -> str:
        return "rates" if self.kind == "spikes" else "output"

    def step(self, network: Any, data: Data, batch: Batch) -> tuple[Tensor, Tensor]:
        """Run the network on a batch, in training and in scoring alike.

        A loss that needs more than one output, such as those for two views of each example, overrides this in place
        of `forward`. ``network.training`` tells training from scoring.

        Returns
        -------
        The output, with one row for each example, which goes to the metric and into the run's predictions; and the
        loss, as the mean over the batch.
        """
        output = network(data.inputs(batch), **data.options(batch)).float()
        return output, self(output, batch)

    def observe(self, network: Any, data: Data, batch: Batch) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """What `step` returns, and each layer's responses to the inputs as the dataset gives them."""
        output, activations = network.observe(data.inputs(batch), **data.options(batch))
        if type(self).step is not Loss.step:
            return *self.step(network, data, batch), activations
        output = output.float()  # the usual step would only compute the same output again
        return output, self(output, batch), activations

    def forward(self, output: Tensor, batch: Batch) -> Tensor:
        """The mean over the batch."""
        name = type(self).__name__
        raise InputError(f"The loss {name} must define `forward` or `step`. See docs/howto/extend.md.")

    def metric(self) -> Metric:
        """A new metric with ``update(output, batch, loss)``, whose ``compute()`` is a dict with ``loss`` and `score`.

        Its states must be sums, so that it is exact however the examples fall into batches and devices.
        By default the only scores are the mean loss and its negative.
        """
        return MeanLoss()

    def check(self, output: Tensor, data: Data) -> None:
        """Refuse a network whose output for a batch has the wrong shape."""

    def mismatch(self, data: Data) -> str:
        """What to tell a user who has chosen this loss for a dataset of another kind."""
        if data.kind == QUANTITIES:
            return "dataset.target names numbers to predict, so add loss=regression."
        return (
            f"The loss {type(self).__name__} is for {self.kind}, but the dataset {type(data).__name__} holds "
            f"{data.kind}. Leave loss= and dataset= off to get the model's own."
        )

    def prepare(self, data: Data) -> None:
        """Take from the dataset what the loss and its metric need."""

    def check_setup(self, network_class: Any, batch_size: int, accumulate: int) -> None:
        """Before the network is built, refuse one of the wrong class, or a batch that is too small or is cut up."""

    def connect(self, scorer: Any) -> None:
        """Before training, take what is needed from the `Scorer`, whose network still has its initial weights."""

    def baselines(self, splits: Sequence[str]) -> dict[str, dict[str, Any]]:
        """After training, score other networks beside the chosen one: a `Scored` by baseline, and then by split."""
        return {}

    def penalty(self, network: Any, batch: Batch) -> Tensor | float:
        """What is minimised beside the loss, and left out of every score."""
        return 0.0

    def tune(self, network: Any, measure: Callable[[], Metric]) -> None:
        """Before each validation, make the network's choices on that split, whose metric ``measure`` gives."""


class MeanLoss(Metric):
    """The mean loss over all examples, and its negative, which is a score: higher is better."""

    full_state_update = False
    sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("sums", torch.zeros(2), dist_reduce_fx="sum")

    def update(self, output: Tensor, batch: Batch, loss: Tensor) -> None:
        count = torch.full_like(loss, len(output))
        self.sums += torch.stack([loss * count, count])

    def compute(self) -> dict[str, Any]:
        mean = self.sums[0] / self.sums[1]
        return {"loss": mean, "negative_loss": -mean}


class ClassScores(Metric):
    """Mean loss, and the shares of all examples whose class is the top guess or among the top five."""

    full_state_update = False
    sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("sums", torch.zeros(4), dist_reduce_fx="sum")

    def update(self, logits: Tensor, batch: Batch, loss: Tensor) -> None:
        # A stable sort settles ties as argmax does.
        hits = logits.argsort(dim=1, descending=True, stable=True)[:, :5] == batch["label"][:, None]
        count = torch.full_like(loss, len(hits))
        self.sums += torch.stack([loss * count, hits[:, 0].sum(), hits.sum(), count])

    def compute(self) -> dict[str, Any]:
        return dict(zip(("loss", "top1", "top5"), self.sums[:3] / self.sums[3], strict=True))


class CrossEntropy(Loss):
    """Softmax cross-entropy, in nats."""

    kind = "classes"
    score = "top1"
    output = "logits"

    def __init__(self, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.label_smoothing = number("loss.label_smoothing", label_smoothing, 0, 1)

    def forward(self, output: Tensor, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(output, batch["label"], label_smoothing=self.label_smoothing)

    def metric(self) -> Metric:
        return ClassScores()

    def check(self, output: Tensor, data: Data) -> None:
        targets = data.declared_targets()
        if len(targets) != 1 or not targets[0].is_label:
            raise InputError(
                "Cross-entropy needs a dataset whose only target is the class, named `label`, but this one declares "
                f"{[target.name for target in targets]}. Choose another loss."
            )
        classes = targets[0].outputs
        if output.shape[1:] != (classes,):
            raise InputError(
                f"The network gives an example the shape {tuple(output.shape[1:])}, but cross-entropy needs one logit "
                f"for each of the dataset's {classes} classes."
            )
