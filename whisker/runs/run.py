"""The run folder. Reading one needs neither torch nor the shards, and runs nothing that it holds.

======================== ==========================================================================
run.json                 format version, and what was trained on what (`Record`)
config.yaml              the resolved config
metrics.json             final scores; it is written last, so it marks the run as finished
curves.csv               a row for each epoch
predictions/SPLIT.npz    the chosen network's output for each example, with the example's latents
rdms/SPLIT.npz           each layer's category RDM (`LayerRDMs`)
rdms/epochNNN/           the same after each epoch, from part of the validation split, and as images
dataset/manifest.json    a copy of the dataset's manifest
shards/                  the recordings, if they were given in memory
sample.npz, scene.npz    one example, and what is needed to draw its sweep
model.pt                 the chosen network (`whisker.load_model`)
last.ckpt                all that is needed to resume
wandb/                   the W&B run
======================== ==========================================================================
"""

from __future__ import annotations

import csv
import json
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from whisker.errors import InputError
from whisker.files import replacing, write_json, write_text
from whisker.formats import check_format, reading
from whisker.shards.manifest import SPLITS, Manifest

FORMAT, VERSION = "vibrissa-run", 1
_SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # far quicker, where PyYAML was built with it
RECORD, CONFIG, METRICS, CURVES = "run.json", "config.yaml", "metrics.json", "curves.csv"
MODEL, LAST = "model.pt", "last.ckpt"
DATASET, SHARDS, SAMPLE, SCENE = "dataset", "shards", "sample.npz", "scene.npz"
PAST_SPIKES, GIVEN_PAST_SPIKES = "uses_past_spikes", "given past spikes"
"""The metric that marks a run with spike history or coupling, and the words that go with its scores."""

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Record:
    """What was trained, and on what.

    Attributes
    ----------
    id
        Random; the W&B run has the same id.
    kind
        What the network predicts: ``classes``, ``quantities`` or ``spikes``.
    model, label, family
        Such as ``rnn_feedback``, ``RNN_fdb`` and ``recurrent``.
    published
        The paper's ``top1`` and ``top5`` for this network, as fractions, if it has any.
    experiment
        The recipe's name; None for the defaults.
    parameters, units
        Trainable parameters, and units as Figure 4 of Zhuang et al. (2017) counts them.
    dataset
        Its ``fingerprint`` and ``location``. Two runs saw the same examples exactly if their fingerprints agree.
    chosen_by
        The score that chose the checkpoint, such as ``dev/top1``.
    signs_checkpoints
        Whether its checkpoints hold its id. Those of the first release do not.
    started_from
        A hash of the model.pt of ``readout.run``, if its trunk came from there.
    targets
        If it predicts quantities, each one as `whisker.networks.targets.Target.to_dict` gives it.
    """

    id: str
    kind: str
    model: str
    label: str
    family: str
    size: str
    seed: int
    parameters: int
    layers: list[str]
    dataset: dict[str, Any]
    chosen_by: str
    units: int | None = None
    experiment: str | None = None
    published: dict[str, float] = field(default_factory=dict)
    precision: str = "32-true"
    devices: int = 1
    versions: dict[str, str] = field(default_factory=dict)
    signs_checkpoints: bool = False
    started_from: str | None = None
    targets: list[dict[str, Any]] = field(default_factory=list)

    @property
    def choosing_split(self) -> str:
        """The split that chose the checkpoint, such as ``dev``."""
        return self.chosen_by.partition("/")[0]

    @property
    def score_name(self) -> str:
        """The score that chose the checkpoint, without its split, such as ``top1``."""
        return self.chosen_by.partition("/")[2]

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD, {"format": FORMAT, "version": VERSION, **asdict(self)})


@dataclass(frozen=True)
class LayerRDMs:
    """Each layer's category RDM: 1 − Pearson r between mean responses, NaN where that is undefined.

    Attributes
    ----------
    conditions
        The names of the rows and columns.
    rdms
        ``(layer, condition, condition)``.
    halves
        ``(layer, 2, condition, condition)``: the same from two disjoint halves of the examples.
    reliability
        ``(layer,)``: Pearson r between the halves, with the Spearman–Brown correction.
    """

    layers: tuple[str, ...]
    conditions: tuple[str, ...]
    rdms: np.ndarray
    halves: np.ndarray
    reliability: np.ndarray

    def __getitem__(self, layer: str) -> np.ndarray:
        return self.rdms[self.layers.index(layer)]


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """An npz file with the quickest compression. ``np.savez_compressed`` can take longer than fitting a GLM does."""
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asanyarray(values), allow_pickle=False)


@dataclass(frozen=True)
class Run:
    """A run folder, finished or not."""

    path: Path
    record: Record = field(repr=False)

    @classmethod
    def open(cls, path: str | Path) -> Run:
        path = Path(path).expanduser()
        if not (path / RECORD).is_file():
            jobs = _runs_under(path)
            hint = f" It holds {len(jobs)} runs: name one, such as {jobs[0]}." if jobs else ""
            reason = f"it has no {RECORD}" if path.exists() else "it does not exist"
            raise InputError(f"{path} is not a run folder: {reason}.{hint}")
        with reading(path / RECORD):
            stored = json.loads((path / RECORD).read_bytes())
            check_format(stored, FORMAT, VERSION, path, "a run of whisker-train")
            return cls(path, Record(**{part.name: stored[part.name] for part in fields(Record) if part.name in stored}))

    @property
    def finished(self) -> bool:
        return (self.path / METRICS).is_file()

    @cached_property
    def config(self) -> dict[str, Any]:
        """Plain data. Never hand it to OmegaConf or Hydra unchecked: see `whisker.runs.trust`."""
        return read_config(self.path)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """``val/top1``, ``test/top5``, ``val/loss``, ``rdm/reliability/LAYER``, ``chosen_epoch`` and so on."""
        file = self._result(METRICS)
        with reading(file):
            return dict(json.loads(file.read_bytes()))

    @property
    def uses_past_spikes(self) -> bool:
        """Whether its predictions were made from the recorded spikes before each bin, as well as from the stimulus."""
        return bool(self.metrics.get(PAST_SPIKES))

    @property
    def score(self) -> float:
        """The one that chose its checkpoint."""
        return self.metrics[self.record.chosen_by]

    @cached_property
    def curves(self) -> Arrays:
        """A value for each epoch, by column; NaN where there is none.

        The columns are ``epoch`` (from 1), ``step``, ``examples`` (seen so far), ``learning_rate``, ``SPLIT/loss``,
        ``SPLIT/top1`` and ``SPLIT/top5`` for train, val and dev, ``rdm/reliability/LAYER`` and
        ``rdm/stability/LAYER`` (the correlation with the previous epoch's RDM).
        """
        file = self.path / CURVES
        with reading(file):
            header, *rows = csv.reader(file.read_text(encoding="utf-8").splitlines())
            return {name: np.array([float(row[i] or "nan") for row in rows]) for i, name in enumerate(header)}

    @cached_property
    def manifest(self) -> Manifest:
        """The dataset's classes, objects, layout and recipe. Its shards lie at ``record.dataset["location"]``."""
        return Manifest.read(self.path / DATASET)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.classes

    @property
    def splits(self) -> tuple[str, ...]:
        """Those of val, dev, test and repeats that were scored."""
        return tuple(split for split in (*SPLITS, "repeats") if f"{split}/loss" in self.metrics)

    def predictions(self, split: str) -> Arrays:
        """One row for each example, in the split's order.

        ``logits`` is ``(example, class)``. ``index``, ``label``, ``object`` (into ``manifest.objects``) and the
        latents, such as ``scale``, ``speed``, ``group`` and ``turn``, are ``(example,)``. In place of ``logits``, a
        regression has ``predicted`` and ``target``, ``(example, target)`` in the targets' own units.
        """
        return read_arrays(self._scored("predictions", split))

    def rdms(self, split: str = "val") -> LayerRDMs:
        """From every example and unit of the chosen network; recurrent layers at their last step."""
        return read_rdms(self._scored("rdms", split))

    def sample(self) -> Arrays:
        """One validation example: ``signals`` (sweep, time, whisker, link, 2, 3), ``label``, ``object``, latents."""
        return read_arrays(self.path / SAMPLE)

    def scene(self) -> Arrays | None:
        """What `whisker.figures.scene` draws; None if the dataset kept no scene."""
        return read_arrays(self.path / SCENE) if (self.path / SCENE).exists() else None

    def _result(self, name: str) -> Path:
        if not self.finished:
            raise InputError(
                f"The run in {self.path} has not finished. To carry it on: whisker-train resume={self.path}"
            )
        return self.path / name

    def _scored(self, kind: str, split: str) -> Path:
        if split not in self.splits:
            raise InputError(f"The run in {self.path} has no {split!r} {kind}. It has: {', '.join(self.splits)}.")
        return self.path / kind / f"{split}.npz"


def model_file(run: str | Path) -> Path:
    """The chosen network's file, given a run folder or a copy of that file."""
    path = Path(run).expanduser()
    return path if path.is_file() else Run.open(path).path / MODEL


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    write_text(folder / CONFIG, yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True))


def read_config(folder: Path) -> dict[str, Any]:
    file = folder / CONFIG
    with reading(file):
        return dict(yaml.load(file.read_bytes(), _SafeLoader))


def flattened(config: Mapping[str, Any], left_out: Collection[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting with its full name, as ``trainer.max_epochs``, but for those at or under ``left_out``."""
    for key, value in config.items():
        name = f"{prefix}{key}"
        if name in left_out:
            continue
        if isinstance(value, dict):
            yield from flattened(value, left_out, f"{name}.")
        else:
            yield name, value


def read_arrays(path: Path) -> Arrays:
    with reading(path), np.load(path, allow_pickle=False) as stored:
        return dict(stored)


def read_rdms(path: Path) -> LayerRDMs:
    stored: dict[str, Any] = read_arrays(path)
    with reading(path):
        stored |= {key: tuple(stored[key].tolist()) for key in ("layers", "conditions")}
        return LayerRDMs(**stored)


def _runs_under(folder: Path) -> list[Path]:
    """Run folders one or two levels down, and the folds of those, with numbered jobs in their order."""
    found = [record.parent for pattern in ("*", "*/*", "*/*/fold*") for record in folder.glob(f"{pattern}/{RECORD}")]
    return sorted(found, key=lambda path: (path.parent, len(path.name), path.name))


def find_runs(path: str | Path) -> list[Run]:
    """The run in a folder or, if it holds several as a multirun's does, each of them, finished or not."""
    path = Path(path).expanduser()
    folders = [] if (path / RECORD).is_file() else _runs_under(path)
    return [Run.open(folder) for folder in folders or [path]]


def latest_run(folder: str | Path = "outputs") -> Run:
    """The run under ``folder`` that finished last."""
    finished = [path for path in _runs_under(Path(folder)) if (path / METRICS).is_file()]
    if not finished:
        raise InputError(f"{Path(folder).absolute()} holds no finished run. Train one, or name its folder: runs=[DIR]")
    return Run.open(max(finished, key=lambda path: (path / METRICS).stat().st_mtime_ns))
