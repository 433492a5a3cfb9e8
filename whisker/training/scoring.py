"""Scoring a network on a split, across processes.

Lightning's own validation loop skips its hooks on a process that has no batch, and the others then wait for ever. Here
processes meet only once every batch is done, so any number of batches each, or none, is safe.
"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor, distributed
from torchmetrics import Metric

from whisker.errors import InputError
from whisker.progress import progress_bar
from whisker.runs.run import Arrays, LayerRDMs
from whisker.training.data import Batch, Data, Rank
from whisker.training.losses import Loss
from whisker.training.precision import widest_float
from whisker.training.rdms import ConditionMeans
from whisker.training.run_length import limited


def new_metric(loss: Loss, device: torch.device) -> Metric:
    return loss.metric().set_dtype(widest_float(device)).to(device)


def seed_device(device: torch.device, *place: int) -> None:
    """Make the device's next random numbers depend on ``place`` alone, such as a seed, a step and a rank."""
    seed = int(np.random.SeedSequence(place).generate_state(1)[0])
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)  # much quicker than seeding every kind of device
    else:
        torch.manual_seed(seed)


def computed(metric: Metric, split: str) -> dict[str, float]:
    """The scores over all processes. Every process must call this."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*called before the ``update``")  # another process had the examples
        return {f"{split}/{name}": float(value) for name, value in metric.compute().items()}


@dataclass(frozen=True)
class Scored:
    scores: dict[str, float]
    rdms: LayerRDMs | None = None
    predictions: Arrays | None = None


@dataclass(frozen=True)
class Scorer:
    """Scores the network as it now is. Every process must make the same calls.

    Attributes
    ----------
    sizes
        Units in each of the network's layers.
    limits
        Lightning's ``limit_val_batches``, which serves dev too, and ``limit_test_batches``.
    """

    network: Any
    loss: Loss
    data: Data
    rank: Rank
    batch_size: int
    sizes: dict[str, int]
    limits: dict[str, Any]

    def validate(self, split: str, rdm: dict[str, int] | None = None) -> Scored:
        """The scores, and if ``rdm`` gives their ``examples`` and ``units``, RDMs from that much of the split."""
        means = None if rdm is None else self._means(split, **rdm)
        scores = computed(self.measure(split, means), split)
        return Scored(scores, None if rdm is None else self._rdms(split, means))

    def measure(self, split: str, means: ConditionMeans | None = None) -> Metric:
        """The metric of this process's part of the split, whose responses are added to ``means``."""
        metric = new_metric(self.loss, self.rank.device)
        waiting: list[tuple[Tensor, Tensor]] = []
        with torch.no_grad():
            for batch in self._batches(split):
                self._count(metric, batch, *self.loss.step(self.network, self.data, batch))
                if means is not None:
                    self._collect(batch, waiting, means)
            if means is not None:
                self._observe(waiting, means)
        return metric

    def predict(self, split: str, rdms: bool = True) -> Scored:
        """The scores, every example's output and, if asked, RDMs from every example and unit."""
        metric = new_metric(self.loss, self.rank.device)
        means = self._means(split) if rdms else None
        parts = []
        with torch.no_grad():
            for batch in self._batches(split):
                if means is None:
                    output, loss = self.loss.step(self.network, self.data, batch)
                else:
                    output, loss, activations = self.loss.observe(self.network, self.data, batch)
                    means.add(batch["index"], activations)
                self._count(metric, batch, output, loss)
                parts.append((batch["index"].cpu().numpy(), self.data.stored(output).float().cpu().numpy()))
        if distributed.is_initialized():
            gathered: list[Any] = [None] * self.rank.world_size
            distributed.all_gather_object(gathered, parts)
            parts = [part for of_rank in gathered for part in of_rank]
        index, outputs = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(index)
        predictions = {name: values[index[order]] for name, values in self.data.facts(split).items()}
        predictions |= {"index": index[order], self.loss.output: outputs[order]}
        return Scored(computed(metric, split), self._rdms(split, means) if rdms else None, predictions)

    def _means(self, split: str, **most: int) -> ConditionMeans | None:
        conditions = self.data.conditions(split)
        return None if conditions is None else ConditionMeans(conditions, self.sizes, self.rank.device, **most)

    def _rdms(self, split: str, means: ConditionMeans | None) -> LayerRDMs:
        return means.rdms() if means else self.data.rdms(self.network, split, self.rank.device)

    def _batches(self, split: str) -> Iterator[Batch]:
        self.network.eval()
        batches = self.data.batches(split, self.batch_size, self.rank)
        name = "limit_test_batches" if split in ("test", "repeats") else "limit_val_batches"
        count = limited(len(batches), self.limits.get(name), name)
        return self.on_device(batches, count, split)

    def on_device(self, batches: Iterable[Batch], count: int, name: str) -> Iterator[Batch]:
        """The first ``count`` batches, ready for the network. The ``name`` is shown, and seeds the random numbers."""
        device = self.rank.device
        with (
            torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
            progress_bar(f"Scoring {name}", count, shown=self.rank.is_first, passing=True) as bar,
        ):
            for number, batch in enumerate(islice(batches, count)):
                # A loss or a sensor may draw random numbers. With the same ones each time, scores can be compared.
                seed_device(device, number, self.rank.rank, *name.encode())
                yield self.data.on_device(move_data_to_device(batch, device))
                bar.update()

    def _count(self, metric: Metric, batch: Batch, output: Tensor, loss: Tensor) -> None:
        examples = len(batch["index"])
        if len(output) != examples or loss.ndim:
            raise InputError(
                f"The loss {type(self.loss).__name__} must give an output with one row for each of the batch's "
                f"{examples} examples, and a single mean loss. Their shapes are {tuple(output.shape)} and "
                f"{tuple(loss.shape)}."
            )
        metric.update(output.float(), batch, loss.float())

    def _collect(self, batch: Batch, waiting: list[tuple[Tensor, Tensor]], means: ConditionMeans) -> None:
        """Put a batch's wanted examples among those ``waiting``, and observe them once they would fill a batch."""
        index, inputs, options = batch["index"], self.data.inputs(batch), self.data.options(batch)
        wanted = means.wanted[index]
        if not options:
            waiting.append((index[wanted], inputs[wanted]))
        elif wanted.any():  # the options belong to this batch, so its examples cannot be mixed with another's
            activations = self.network.observe(inputs, **options)[1]
            means.add(index[wanted], {layer: responses[wanted] for layer, responses in activations.items()})
        if sum(len(numbers) for numbers, _ in waiting) >= len(inputs):
            self._observe(waiting, means)

    def _observe(self, waiting: list[tuple[Tensor, Tensor]], means: ConditionMeans) -> None:
        """Keeping every layer's responses costs more than predicting, so it is done for the wanted examples only."""
        if any(len(index) for index, _ in waiting):
            index, inputs = map(torch.cat, zip(*waiting, strict=True))
            means.add(index, self.network.observe(inputs)[1])
        waiting.clear()
