"""SimCLR (Chen et al. 2020): a trunk learns without labels to recognise two views of one example among a batch's."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn import functional as F
from torchmetrics import Metric

from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.networks.base import TactileNetwork
from whisker.runs.collapse import effective_rank
from whisker.training.augmentations import VIEWS, Augmentations, Views
from whisker.training.data import Batch, Data
from whisker.training.linear_probe import fit_probe
from whisker.training.losses import ClassScores, CrossEntropy
from whisker.training.scoring import Scored, Scorer

MOST_PROBED_VALUES = 2**29
"""The most features, over all its examples, that a probe holds: 2 GB."""
RANKED_UNITS = 128
"""The effective rank of a wider layer is that of this many of its units, spread evenly."""


class SimCLR(CrossEntropy):
    """The contrastive loss trains the trunk. Before each validation, a linear probe is fitted to its features.

    The network's logits are the probe's, so a run is scored and analysed as a classifier is. The arguments are
    described in conf/loss/simclr.yaml.
    """

    def __init__(self, temperature: float = 0.1, probe_examples: int = 8192, **augmentations: Any) -> None:
        super().__init__()
        self.temperature = number("loss.temperature", temperature, 1e-3, 10)
        self.probe_examples = whole_number("loss.probe_examples", probe_examples, least=2)
        self.augmentations = Augmentations(**augmentations)

    def prepare(self, data: Data) -> None:
        layout = getattr(data, "layout", None)
        if layout is None:
            raise InputError(f"loss=simclr needs whisker signals, and the dataset {type(data).__name__} has no layout.")
        self.views = Views(layout, self.augmentations)

    def check_setup(self, network_class: Any, batch_size: int, accumulate: int) -> None:
        if not (isinstance(network_class, type) and issubclass(network_class, TactileNetwork)):
            raise InputError(
                "loss=simclr needs a network with a trunk that takes one sweep at a time. Choose one of the paper's, "
                "such as model=temporal_spatial, or a TactileNetwork of your own."
            )
        if accumulate > 1:
            raise InputError(
                "loss=simclr sets each example against all the others of its batch, so the batch cannot be cut up. "
                "Leave trainer.accumulate_grad_batches off, and use a smaller batch_size or more devices."
            )
        if batch_size < 2:
            raise InputError("loss=simclr sets each example against others, so batch_size must be at least 2.")

    def connect(self, scorer: Scorer) -> None:
        network = scorer.network
        if network.projection is None:
            raise InputError("loss=simclr needs the widths of its projection, as in 'model.projection=[2048,1024]'.")
        values = min(self.probe_examples, scorer.data.counts["train"]) * network.logits.in_features
        if values > MOST_PROBED_VALUES:
            raise InputError(
                f"The trunk gives {network.logits.in_features:,} features for an example, too many to hold for the "
                f"probe. Give loss.probe_examples={MOST_PROBED_VALUES // network.logits.in_features}, or another model."
            )
        self._scorer = scorer
        self._initial = {name: weight.detach().clone() for name, weight in network.named_parameters()}

    def step(self, network: Any, data: Data, batch: Batch) -> tuple[Tensor, Tensor]:
        """In training, the views of all processes make one batch, and the output is empty.

        In scoring, processes take different numbers of batches and cannot meet, so each contrasts only its own views.
        The output is then the probe's logits, and the batch gains the ``features`` and ``embeddings`` of its sweeps.
        """
        signals, angles_deg = data.inputs(batch), data.options(batch).get("angles_deg")
        is_shared = network.training and distributed.is_initialized()
        uniform = _uniform((len(signals), VIEWS, self.views.draws), signals.device, is_shared)
        features = _features_of_views(network, *self.views(signals, angles_deg, uniform))
        # The projection comes after the gathering, so that its batch norm sees the whole batch too.
        embeddings = network.embed(_Gathered.apply(features) if is_shared else features)
        loss = contrastive_loss(embeddings, self.temperature)
        if network.training:
            return signals.new_empty(len(signals), 0), loss
        features = network.features(signals, angles_deg)
        batch |= {"features": features, "embeddings": network.embed(features)}
        return network.logits(features.flatten(1)).float(), loss

    def metric(self) -> Metric:
        return ProbeScores()

    def tune(self, network: Any, measure: Callable[[], Metric]) -> None:
        self._fit_probe(network)

    def baselines(self, splits: Sequence[str]) -> dict[str, dict[str, Scored]]:
        """The same probe on the trunk as it was before training, with the same scaling of its input."""
        untrained = copy.deepcopy(self._scorer.network)
        untrained.load_state_dict(self._initial, strict=False)
        self._fit_probe(untrained)
        scorer = replace(self._scorer, network=untrained, loss=CrossEntropy())
        return {"untrained": {split: scorer.predict(split, rdms=False) for split in splits}}

    @torch.no_grad()
    def _fit_probe(self, network: Any) -> None:
        """The examples are of the training split, unchanged, and the same whatever the epoch, seed and devices."""
        scorer = self._scorer
        batches = scorer.data.shuffled(scorer.batch_size, scorer.rank, 0, 0, 0)
        count = min(math.ceil(self.probe_examples / scorer.batch_size), len(batches))
        parts = []
        for batch in scorer.on_device(batches, count, "the probe's examples"):
            features = network.eval().features(scorer.data.inputs(batch), **scorer.data.options(batch))
            own = features.flatten(1).float(), batch["label"], batch["object" if "object" in batch else "index"]
            parts.append([_gather(each) if distributed.is_initialized() else each for each in own])
        layer = network.logits
        if scorer.rank.is_first:
            features, labels, objects = map(torch.cat, zip(*parts, strict=True))
            weight, bias = fit_probe(features, labels, objects, layer.out_features)
            layer.weight.copy_(weight)
            layer.bias.copy_(bias)
        if distributed.is_initialized():
            distributed.broadcast(layer.weight, 0)
            distributed.broadcast(layer.bias, 0)


def contrastive_loss(embeddings: Tensor, temperature: float) -> Tensor:
    """The mean cross-entropy, in nats, with which each view picks the other view of its example from all the rest.

    ``embeddings`` are ``(example, view, unit)`` with a length of 1, and the logits are their cosines over the
    temperature. This is the NT-Xent loss of Chen et al. (2020).
    """
    views = embeddings.flatten(0, 1)
    with torch.autocast(views.device.type, enabled=False):  # bfloat16 cannot tell apart cosines near 1
        logits = views @ views.T / temperature
    own = torch.arange(len(views), device=views.device)
    partner = own ^ 1  # the views of an example are neighbours: 0 and 1, 2 and 3, and so on
    return F.cross_entropy(logits.masked_fill(own[:, None] == own, -math.inf), partner)


def _features_of_views(network: Any, views: Tensor, angles_deg: Tensor | None) -> Tensor:
    """``(example, view, feature)``. Each view is sensed as an example of its own.

    As two sweeps of one example they would lose the same whiskers in a noisy sensor, which would give the pair away.
    """
    if angles_deg is not None:
        angles_deg = angles_deg.flatten(0, 1).unsqueeze(1)
    features = network.features(views.flatten(0, 1).unsqueeze(1), angles_deg)
    return features.reshape(len(views), VIEWS, -1).float()


def _uniform(shape: tuple[int, ...], device: torch.device, is_shared: bool) -> Tensor:
    """Random numbers for this process's examples. Those of a shared batch are what one process alone would draw."""
    if not is_shared:
        return torch.rand(shape, device=device)
    uniform = torch.rand(distributed.get_world_size(), *shape, device=device)
    distributed.broadcast(uniform, 0)
    return uniform[distributed.get_rank()]


def _gather(own: Tensor) -> Tensor:
    parts = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, own.contiguous())
    return torch.cat(parts)


class _Gathered(torch.autograd.Function):
    """The rows of all processes, each of which goes on to compute the same loss from them.

    So each has the whole gradient for its own rows, and the weights' gradient is the sum of those of the processes.
    They will be averaged instead, which the factor makes up for.
    """

    @staticmethod
    def forward(ctx: Any, own: Tensor) -> Tensor:
        return _gather(own)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        processes = distributed.get_world_size()
        return processes * grad.chunk(processes)[distributed.get_rank()]


class ProbeScores(ClassScores):
    """The contrastive loss. In scoring, also the probe's accuracy and the effective ranks that show a collapse."""

    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        # For the features and the embeddings: the sums of products of their units, with a last unit that is always 1.
        self.add_state("moments", torch.zeros(2, RANKED_UNITS + 1, RANKED_UNITS + 1), dist_reduce_fx="sum")

    def update(self, logits: Tensor, batch: Batch, loss: Tensor) -> None:
        if not logits.shape[1]:
            self.sums[0] += loss * len(logits)
            self.sums[3] += len(logits)
            return
        super().update(logits, batch, loss)
        for total, name in zip(self.moments, ("features", "embeddings"), strict=True):
            units = batch[name].flatten(0, 1)
            units = units[:, :: math.ceil(units.shape[1] / RANKED_UNITS)].to(total.dtype)
            units = F.pad(F.pad(units, (0, RANKED_UNITS - units.shape[1])), (0, 1), value=1.0)
            total += units.T @ units

    def compute(self) -> dict[str, Any]:
        scores = super().compute()
        if not self.moments.any():
            return {"loss": scores["loss"]}
        features, embeddings = (torch.tensor(effective_rank(each)) for each in self.moments.cpu().numpy())
        return scores | {"feature_rank": features, "embedding_rank": embeddings}
