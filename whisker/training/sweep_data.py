"""Shards of sweeps as training data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sim.whiskers.mechanics import Mechanics
from whisker.checks import one_of, whole_number
from whisker.errors import InputError
from whisker.generation.chosen_variables import DatasetVariables
from whisker.generation.scene import read_scene
from whisker.generation.session import check_common_length
from whisker.generation.stored import average_setup
from whisker.networks.quantities import from_standard
from whisker.networks.sensors import show_whiskers
from whisker.networks.targets import QUANTITIES, Target
from whisker.runs import run
from whisker.shards.batches import Expander, SweepBatches
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Sweeps
from whisker.training.data import Batch, Batches, Conditions, Data, Rank
from whisker.training.loader import SignalSafeLoader, workers_for_a_gpu
from whisker.training.target_values import RANGES, TargetValues, value_ranges

SCALING_EXAMPLES = 512
_SCALING_BATCH = 32


class SweepData(Data):
    """Tell an object's class from its sweeps, or else a ``target``. See conf/dataset/sweeps.yaml for the arguments."""

    kind = "classes"

    def __init__(
        self,
        path: str | None = None,
        grouped: bool = False,
        workers: int | str = "auto",
        stream: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        run_length: int | None = None,
        angles: bool = False,
        target: str | Sequence[str] | None = None,
        period: Any = None,
        ranges: int | None = None,
    ) -> None:
        self._workers = None if workers == "auto" else whole_number("dataset.workers", workers, least=0)
        self._run_length = None if run_length is None else whole_number("dataset.run_length", run_length)
        self._angles = angles
        for name, flag in (("grouped", grouped), ("stream", stream), ("angles", angles)):
            one_of(f"dataset.{name}", flag, (True, False))
        if path is None:
            raise InputError("No dataset was given. Set dataset.path to a folder that whisker-simulate wrote.")
        self.manifest = Manifest.read(str(path), stream, dict(storage_options or {}))
        if target is None and len(self.manifest.classes) < 2:
            raise InputError(
                f"{path} has the single class {self.manifest.classes[0]!r}, so there is nothing to learn. To predict a "
                "number, give loss=regression and dataset.target=NAME."
            )
        check_common_length(self.manifest)
        self._splits = {name: Sweeps(self.manifest, name, grouped) for name in ("train", *self.manifest.splits)}
        self._expand = Expander()
        self.layout = self._splits["train"].layout
        self.counts = {name: len(sweeps) for name, sweeps in self._splits.items()}
        self.identity = {"fingerprint": self.manifest.fingerprint, "location": self.manifest.store.location}
        self.network_arguments = {"layout": self.layout.to_dict()}
        self._targets = None
        if target is None:
            for name, value in (("period", period), ("ranges", ranges)):
                if value is not None:
                    raise InputError(f"dataset.{name} is for loss=regression with dataset.target=NAME.")
            self.declare_targets(Target.label(self.manifest.classes))
        else:
            self.kind = QUANTITIES
            self._ranges = RANGES if ranges is None else whole_number("dataset.ranges", ranges, 2, 1000)
            self._targets = TargetValues(DatasetVariables(self.manifest).chosen(target, period), self._splits)
            self.declare_targets(*self._targets.targets)

    def variable_names(self) -> list[str]:
        return DatasetVariables(self.manifest).names

    def batches(self, split: str, size: int, share: Rank) -> Batches:
        return self._loader(split, size, share)

    def shuffled(self, size: int, share: Rank, seed: int, epoch: int, skip: int) -> Batches:
        return self._loader("train", size, share, shuffle=True, seed=seed, epoch=epoch, skip=skip)

    def on_device(self, batch: Batch) -> Batch:
        expanded = self._expand(batch)
        if self._targets is None:
            return expanded
        return expanded | {"standard_targets": self._targets.standard(batch["split"], expanded["index"])}

    def inputs(self, batch: Batch) -> torch.Tensor:
        return batch["signals"]

    def options(self, batch: Batch) -> dict[str, Any]:
        return {"angles_deg": batch["angles_deg"]} if self._angles else {}

    def connect(self, network: Any) -> None:
        self._angles |= getattr(network, "needs_angles", False)

    def adapt(self, network: Any) -> None:
        show_whiskers(network, self.manifest.recipe)
        size = min(_SCALING_BATCH, self.counts["train"])
        # The same examples whatever the seed and the devices: the scaling belongs to the dataset.
        batches = SweepBatches(
            self._splits["train"], size, angles=self._angles, shuffle=True, run_length=self._run_length
        )
        signals = (
            (self.inputs(batch), batch["angles_deg"]) if self._angles else self.inputs(batch)
            for batch in islice(batches, SCALING_EXAMPLES // size)
        )
        if hasattr(network, "calibrate"):
            network.calibrate(*average_setup(self.manifest), signals)
        elif hasattr(network, "fit_body"):
            recipe = self.manifest.recipe
            network.fit_body(Mechanics.from_dict(recipe["mechanics"]), recipe["simulator"]["friction"], signals)
        elif hasattr(network, "fit_scaling"):
            network.fit_scaling(signals)

    def conditions(self, split: str) -> Conditions:
        columns = self._splits[split].columns()
        names = self.manifest.classes
        if self._targets is not None:
            names, columns["label"] = value_ranges(
                self._targets.values[split][:, 0], self._targets.targets[0], self._ranges
            )
        return Conditions(names, columns["label"], independent_halves(columns))

    def facts(self, split: str) -> dict[str, np.ndarray]:
        columns = self._splits[split].columns()
        return columns if self._targets is None else columns | {"target": self._targets.values[split]}

    def stored(self, output: torch.Tensor) -> torch.Tensor:
        return output if self._targets is None else from_standard(output, self._targets.targets)

    def keep(self, folder: Path) -> None:
        (folder / run.DATASET).mkdir(exist_ok=True)
        self.manifest.write(folder / run.DATASET)
        sweeps = self._splits.get("val", self._splits["train"])
        example = max(islice(sweeps, 16), key=lambda example: np.count_nonzero(example.signals))
        facts = {name: values[0] for name, values in sweeps.columns([example.index]).items()}
        run.write_arrays(folder / run.SAMPLE, {"signals": example.signals, **facts})
        scene = read_scene(self.manifest)
        if scene is not None:
            run.write_arrays(folder / run.SCENE, scene)

    def _loader(self, split: str, size: int, share: Rank, **plan: Any) -> Batches:
        on_cpu = share.device.type == "cpu"
        workers = self._workers
        if workers is None:
            workers = workers_for_a_gpu(share.world_size) if share.device.type == "cuda" else 0
        batches = SweepBatches(
            self._splits[split],
            size,
            angles=self._angles,
            packed=workers > 0 or not on_cpu,
            run_length=self._run_length,
            rank=share.rank,
            world_size=share.world_size,
            **plan,
        )
        loader = SignalSafeLoader(batches, workers, pin_memory=share.device.type == "cuda")
        return loader if self._targets is None else _BatchesOfSplit(loader, split)


@dataclass(frozen=True)
class _BatchesOfSplit:
    """Batches that name their split, so that their targets can be looked up on the device."""

    batches: Batches
    split: str

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Batch]:
        return (batch | {"split": self.split} for batch in self.batches)


def independent_halves(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Deal each class's examples into halves that share no object or, if it has one object, no group of sweeps.

    The turns of a group have the same size and path, so splitting them would flatter an RDM's reliability.
    """
    half = np.zeros(len(columns["label"]), np.int64)
    for label in np.unique(columns["label"]):
        rows = np.flatnonzero(columns["label"] == label)
        for unit in ("object", "group", "turn"):
            distinct, which = np.unique(columns[unit][rows], return_inverse=True)
            if len(distinct) > 1:
                half[rows] = which % 2
                break
    return half
