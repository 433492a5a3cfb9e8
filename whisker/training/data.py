"""What training needs from a dataset. All that is particular to one kind of data lies behind this class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from whisker.errors import InputError
from whisker.networks.targets import Target
from whisker.runs.run import Arrays, LayerRDMs
from whisker.shards.urls import is_url

Batch = dict[str, Any]
"""Tensors with one row for each example. ``index`` is the example's number in its split."""


class Batches(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class Rank:
    """Which of the processes this is, and where it computes."""

    rank: int = 0
    world_size: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009 - a device is immutable

    @property
    def is_first(self) -> bool:
        """The first process alone writes files and shows progress."""
        return self.rank == 0


@dataclass(frozen=True)
class Conditions:
    """The rows of a split's RDMs.

    Attributes
    ----------
    of_example, half
        ``(example,)``: each example's place in ``names``, and which of two independent halves it falls in. An example
        whose place is −1 belongs to no condition.
    """

    names: tuple[str, ...]
    of_example: np.ndarray
    half: np.ndarray


class Data(ABC):
    """A dataset as training sees it. Making one opens and checks it, so that bad input fails before the long work.

    To change what a network gets from a simulated dataset, subclass `whisker.training.sweep_data.SweepData` and
    override `inputs`. A loaded model does not repeat that change. For another format, implement the three abstract
    methods. The network is then any module with ``forward(inputs)`` and with ``observe(inputs)``, which returns the
    output and a dict of each layer's responses. It is built with `network_arguments` as keywords.

    Attributes
    ----------
    kind
        What is to be predicted, such as ``classes``. The loss must be of the same kind.
    counts
        Examples in each split: ``train``, and any of ``val``, ``dev``, ``test`` and ``repeats``.
    identity
        ``fingerprint`` and ``location``.
    network_arguments
        Plain values that size the network. They are stored with it. `declare_targets` adds to them.
    """

    kind: str
    counts: dict[str, int]
    identity: dict[str, Any]
    network_arguments: dict[str, Any]

    @property
    def is_streamed(self) -> bool:
        """Whether its examples come over the network."""
        return is_url(str(self.identity.get("location")))

    @abstractmethod
    def batches(self, split: str, size: int, share: Rank) -> Batches:
        """This process's part of a split, for scoring. Over all processes, every example comes exactly once."""

    @abstractmethod
    def shuffled(self, size: int, share: Rank, seed: int, epoch: int, skip: int) -> Batches:
        """This process's part of each of an epoch's whole training batches, after the first ``skip``.

        The order must follow from the arguments alone, or a resumed run would differ from one left alone.
        """

    @abstractmethod
    def inputs(self, batch: Batch) -> torch.Tensor:
        """What the network is given."""

    def declare_targets(self, *targets: Target) -> None:
        """Say what the network is to predict, which sizes its head. Call this once `network_arguments` are set.

        The network is then built with ``targets=``, or with ``classes=`` if the only target is the label.
        """
        names = [target.name for target in targets]
        if not names or len(set(names)) < len(names):
            raise InputError(f"A dataset needs one or more targets with different names, but it declares {names}.")
        arguments = {key: value for key, value in self.network_arguments.items() if key not in ("classes", "targets")}
        if len(targets) == 1 and targets[0].is_label:
            arguments["classes"] = list(targets[0].classes)
        else:
            arguments["targets"] = [target.to_dict() for target in targets]
        self.network_arguments = arguments

    def declared_targets(self) -> tuple[Target, ...]:
        """What the network is to predict. A recording's target is the count of each neuron, in each bin."""
        arguments = self.network_arguments
        if "targets" in arguments:
            return tuple(Target.from_dict(target) for target in arguments["targets"])
        if "classes" in arguments:
            return (Target.label(arguments["classes"]),)
        if "population" in arguments:
            return (Target("counts", "spikes", (len(arguments["population"]["neurons"]),)),)
        return ()

    def variable_names(self) -> list[str]:
        """What ``dataset.target`` may name, if the dataset has that option."""
        return []

    def conditions(self, split: str) -> Conditions | None:
        """None if the RDMs are not of the mean responses to conditions, and come from `rdms` instead."""
        return None

    def facts(self, split: str) -> dict[str, np.ndarray]:
        """Each example's target and latent variables, to be stored beside its prediction."""
        return {}

    def options(self, batch: Batch) -> dict[str, Any]:
        """Keyword arguments that the network is given beside the inputs."""
        return {}

    def stored(self, output: torch.Tensor) -> torch.Tensor:
        """The output as it is kept among the predictions, where every example has the same shape."""
        return output

    def rdms(self, network: Any, split: str, device: torch.device) -> LayerRDMs:
        """The RDMs of data that have no `conditions`. Every process gets the same. By default there are none."""
        return LayerRDMs((), (), np.empty((0, 0, 0)), np.empty((0, 2, 0, 0)), np.empty(0))

    def conclude(self, predictions: Mapping[str, Arrays]) -> dict[str, float]:
        """Further metrics, from the final predictions of each split."""
        return {}

    def on_device(self, batch: Batch) -> Batch:
        """Finish a batch once it has been moved to the device."""
        return batch

    def connect(self, network: nn.Module) -> None:  # noqa: B027 - optional
        """Before the first batch, see which of the dataset's extras the network asks for."""

    def adapt(self, network: nn.Module) -> None:  # noqa: B027 - optional
        """Fit to the training split whatever the network fixes before training, such as its scaling."""

    def keep(self, folder: Path) -> None:  # noqa: B027 - optional
        """Write into a run folder what a report will need of the dataset."""
