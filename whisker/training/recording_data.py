"""Recordings of neurons as training data."""

import inspect
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuro.encoding.models import PLAIN_POSITIONS
from neuro.encoding.population import TrainingBatch
from neuro.errors import some
from neuro.recordings.bins import bins_of_frames, checked_reach, in_frames, past_bins
from neuro.recordings.experiment import Experiment
from neuro.recordings.folds import checked_fold
from neuro.recordings.likelihoods import POISSON
from whisker.checks import number, one_of, whole_number
from whisker.errors import InputError
from whisker.files import absolute_or_none
from whisker.generation.recordings import Preparation, shards_of_builtin, shards_of_experiments, shards_of_files
from whisker.generation.shard_cache import EarlierShards
from whisker.readers.options import ReadOptions, checked
from whisker.readers.source import read_summaries, write_summaries
from whisker.runs import run
from whisker.runs.agreement import mean_agreement
from whisker.runs.spikes import by_neuron
from whisker.shards.batch_plan import BatchPlan
from whisker.shards.manifest import MANIFEST
from whisker.shards.segments import RecordingManifest, Segments, named_covariates
from whisker.training.data import Batch, Batches, Data, Rank
from whisker.training.real_valued import in_working_units
from whisker.training.segment_rdms import segment_rdms

log = logging.getLogger(__name__)

SAMPLE_VALUES, SAMPLE_SEGMENTS = 2**21, 160
"""A run keeps this much of the stimulus, for its report to probe the model with."""
START_VALUES = 2**20
"""About the size, in values, of each of the batches that a model is shown before it is trained."""
MOST_BINS = 2000
"""Every segment is stored at full length, however short its trial."""
MOST_LAGS = 20_000
"""A second of sound at 20 kHz. Every segment stores its own lags."""
EXTRAS = ("covariates", "stimulus_id", "spikes")
_TIME_BITS = 31
_ARRAYS = ("stimulus", "counts", "covariates", "stimulus_id", "past", "showings", "by_repeat")


@dataclass(frozen=True)
class _Planned:
    data: "RecordingData"
    split: str
    plan: Sequence[np.ndarray]

    def __len__(self) -> int:
        return len(self.plan)

    def __iter__(self) -> Iterator[Batch]:
        return (self.data.batch(self.split, numbers) for numbers in self.plan)


@dataclass(frozen=True)
class _TrainingBatches:
    """Every training segment once, as a model is shown them before it is trained."""

    data: "RecordingData"

    def __iter__(self) -> Iterator[TrainingBatch]:
        summary = self.data.summary
        neurons = max(stop - start for start, stop in summary.groups)
        values = math.prod(summary.frame) * (summary.bins + summary.lags) + 4 * neurons * summary.segment_bins
        for batch in self.data.batches("train", max(START_VALUES // values, 1), Rank()):
            counts = in_working_units(batch["counts"], batch)
            responses = in_frames(counts, summary.bins_per_frame)
            stimulus, options = self.data.inputs(batch), self.data.options(batch)
            options |= {"counts": counts, "showings": batch.get("showings")}
            yield TrainingBatch(stimulus, responses.nan_to_num(), ~responses.isnan(), **options)


def shards_of_run(folder: str | Path | None) -> EarlierShards | None:
    """What a run's folder says of the shards that it was trained on."""
    if folder is None:
        return None
    location = None
    if Path(folder, run.RECORD).is_file():
        location = absolute_or_none(run.Run.open(folder).record.dataset.get("location"))
    return EarlierShards(Path(folder, run.DATASET), location)


def _check_bins(manifest: RecordingManifest, how: Preparation, path: str) -> None:
    """Shards that were made earlier must have the fold and the bins that are asked for, and enough of their past."""
    summary = manifest.summary
    if how.fold is not None and manifest.recipe.get("fold") != list(how.fold):
        raise InputError(f"The shards in {path} are split already, so dataset.folds needs their files instead.")
    if how.fold is None and manifest.recipe.get("fold"):
        number, total = manifest.recipe["fold"]
        raise InputError(f"The shards in {path} are of one fold. Give dataset.folds={total} dataset.fold={number}.")
    if how.reading.likelihood not in (None, POISSON, summary.likelihood):
        raise InputError(f"The shards in {path} have the likelihood {summary.likelihood}. Give their files instead.")
    if how.reading.bins_per_frame not in (None, summary.bins_per_frame):
        raise InputError(
            f"The shards in {path} were made with dataset.bins_per_frame={summary.bins_per_frame}. Give that, or their "
            "files."
        )
    if past_bins(how.history, how.coupling, summary.bins_per_frame) > summary.past_bins:
        raise InputError(
            f"The shards in {path} hold {summary.past_bins} past bins, which is too few for this model.history or "
            "model.coupling. Give their files instead."
        )


class RecordingData(Data):
    """Predict spike counts from a stimulus. The arguments are described in conf/dataset/recording.yaml.

    ``experiments`` are used in place of ``path``. With ``shards``, nothing is written outside that folder.
    ``earlier_run`` is the folder of a run that is being resumed, which keeps its own neurons and split.

    An example is a segment. A batch's segments come from one group of neurons, and only those neurons are computed.
    """

    kind = "spikes"

    def __init__(
        self,
        path: str | None = None,
        lags: int = 14,
        split: str = "blocks",
        builtin: str = "deep",
        spikes: str | None = None,
        exclude: Sequence[str] = (),
        frames_per_bin: int = 1,
        pool_unlike: bool = False,
        bins: int = 50,
        least_epoch: int | str = 2000,
        shards: str | Path | None = None,
        memory_mb: float = 1024,
        stream: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        experiments: Experiment | Sequence[Experiment] | None = None,
        earlier_run: str | Path | None = None,
        history: bool | int = False,
        coupling: bool | int = False,
        folds: int | None = None,
        fold: int | None = None,
        **reading: Any,
    ) -> None:
        how = Preparation(
            whole_number("model.lags", lags, 1, MOST_LAGS),
            whole_number("dataset.bins", bins, 1, MOST_BINS),
            one_of("dataset.split", split, ("blocks", "last", "sequences")),
            whole_number("dataset.frames_per_bin", frames_per_bin),
            one_of("dataset.pool_unlike", pool_unlike, (True, False)),
            checked(ReadOptions(**reading)),
            checked_reach("history", history),
            checked_reach("coupling", coupling),
            checked_fold(fold, folds),
        )
        folder, spike_list = absolute_or_none(shards), absolute_or_none(spikes)
        earlier = shards_of_run(earlier_run)
        if experiments is not None:
            if path is not None or spikes is not None or exclude:
                raise InputError(
                    "With experiments in memory, leave off dataset.path, dataset.spikes and dataset.exclude."
                )
            manifest = shards_of_experiments(experiments, how, folder, earlier)
        elif path is None:
            manifest = shards_of_builtin(one_of("dataset.builtin", builtin, ("deep", "shallow")), how, folder, earlier)
        elif "://" in str(path) or Path(str(path), MANIFEST).exists():
            manifest = RecordingManifest.read(str(path), stream, dict(storage_options or {}))
            for option, value in {"model.lags": lags, "dataset.split": split}.items():
                made = manifest.recipe.get(option.partition(".")[2], value)
                if made != value:
                    raise InputError(f"The shards in {path} were made with {option}={made}. Give that, or their files.")
            _check_bins(manifest, how, path)
        else:
            patterns = [str(each) for each in ([exclude] if isinstance(exclude, str) else exclude)]
            manifest = shards_of_files(Path(str(path)).expanduser(), how, spike_list, patterns, folder, earlier)
        self.open(manifest, memory_mb, least_epoch)
        if self.summary.repeats and lags > 1:  # the model has the option, and each flashed image is seen alone
            self.network_arguments["lags"] = 1

    def open(self, manifest: RecordingManifest, memory_mb: float, least_epoch: int | str) -> None:
        memory = 2**20 * number("dataset.memory_mb", memory_mb, 0)
        if least_epoch == "auto":
            positions = math.prod(manifest.summary.frame[: manifest.summary.spatial_axes])
            least_epoch = 800 if positions > PLAIN_POSITIONS else 2000  # a start from the data needs fewer steps
        least_epoch = whole_number("dataset.least_epoch", least_epoch)
        summary = manifest.summary
        self.manifest, self.summary = manifest, summary
        self._extras: list[str] = []
        self._summaries = read_summaries(manifest.store)
        for each in self._summaries:
            log.info("%s", each)
        for note in summary.notes:
            log.warning("%s", note)
        self.multi, self.likelihood = summary.multi, summary.likelihood
        self.splits = {name: Segments(manifest, name, memory) for name in manifest.splits if any(summary.spikes[name])}
        for name in sorted(manifest.splits.keys() - self.splits.keys()):
            log.warning(
                "No neuron has a %s in the %s split, so it is not scored.",
                "response" if summary.scales else "spike",
                name,
            )
        self.counts = {name: len(segments) for name, segments in self.splits.items()}
        # A short recording is gone through several times in an epoch, so that the default epochs take enough steps.
        self.counts["train"] *= math.ceil(least_epoch / self.counts["train"])
        self.identity = {"fingerprint": self.manifest.fingerprint, "location": self.manifest.store.location}
        self.network_arguments = {"population": summary.population}
        self._width = max(stop - start for start, stop in summary.groups)
        self._units = (
            {"offset": torch.tensor(summary.offsets), "scale": torch.tensor(summary.scales)} if summary.scales else {}
        )
        self._weights = {}
        for name, segments in self.splits.items():
            spiked = torch.tensor(summary.spikes[name]).float()
            self._weights[name] = torch.where(spiked > 0, len(segments) / (spiked * (spiked > 0).sum()), 0)

    def batch(self, split: str, numbers: np.ndarray) -> Batch:
        """``rarity`` is the inverse of the share of batches that hold these neurons.

        Responses that are not spikes are in their own units, and come with each neuron's ``offset`` and ``scale``.
        """
        segments = self.splits[split]
        arrays, group = segments.arrays(numbers), int(segments.group[numbers[0]])
        neurons = slice(*self.summary.groups[group])
        return {
            **{name: torch.from_numpy(arrays[name]) for name in _ARRAYS if name in arrays},
            **{name: values[neurons] for name, values in self._units.items()},
            "index": torch.from_numpy(numbers),
            "neurons": neurons,
            "weight": self._weights[split][neurons],
            "rarity": len(segments) / len(range(*segments.spans[group])),
        }

    def batches(self, split: str, size: int, share: Rank) -> Batches:
        place: dict[str, Any] = {"batch_size": size, "rank": share.rank, "world_size": share.world_size}
        spans = self.splits[split].spans.values()
        return _Planned(
            self, split, [start + each for start, stop in spans for each in BatchPlan(stop - start, **place)]
        )

    def shuffled(self, size: int, share: Rank, seed: int, epoch: int, skip: int) -> Batches:
        """Each group gets its share of the steps, on average exactly, even if it is smaller than a batch."""
        segments = self.splits["train"]
        steps, rng = self.counts["train"] // size, np.random.default_rng([seed, epoch])
        groups = segments.group[((np.arange(steps) + rng.random()) * len(segments) / steps).astype(int)]
        plan = []
        for group, count in zip(*np.unique(groups, return_counts=True), strict=True):
            order = rng.permutation(np.arange(*segments.spans[group]))
            batches = BatchPlan(int(count) * size, size, True, seed, epoch, share.rank, share.world_size)
            plan += [order[numbers % len(order)] for numbers in batches]
        return _Planned(self, "train", [plan[step] for step in rng.permutation(steps)[skip:]])

    def inputs(self, batch: Batch) -> Tensor:
        return batch["stimulus"]

    def options(self, batch: Batch) -> dict[str, Any]:
        options = {"neurons": batch["neurons"], "warm_up": self.summary.lags - 1}
        if "covariates" in self._extras:
            options["covariates"] = named_covariates(batch["covariates"], self.summary)
        if "stimulus_id" in self._extras:
            options["stimulus_id"] = batch["stimulus_id"]
        if "spikes" in self._extras:
            options["spikes"] = batch["past"]
        return options

    def connect(self, network: torch.nn.Module) -> None:
        """From now on, give this network the extras that its ``forward`` names.

        ``covariates`` is a dict of tensors, ``(batch, time)`` or ``(batch, time, column)``, in their own units.
        ``stimulus_id`` is ``(batch, time)``: places in the summary's ``stimulus_ids``, or −1. Time is the stimulus's.
        ``spikes`` is a segment's ``past``, ``(batch, bin, neuron)``. Only a network whose attribute ``past_bins`` says
        how far it looks back is given it, since it holds the very counts that are to be predicted.
        """
        parameters = dict(inspect.signature(network.forward).parameters)
        if not getattr(network, "uses_covariates", True):
            parameters.pop("covariates", None)
        looks_back = getattr(network, "past_bins", 0)
        if not looks_back:
            parameters.pop("spikes", None)
        elif looks_back > self.summary.past_bins:
            raise InputError(
                f"{type(network).__name__} looks back on {network.past_bins} bins of spikes, and the data hold "
                f"{self.summary.past_bins}. Give the option model.history={network.past_bins}."
            )
        self._check_covariate_frames(getattr(network, "covariate_frames", 0))
        present = {
            "covariates": self.summary.covariates,
            "stimulus_id": self.summary.stimulus_ids,
            "spikes": self.summary.past_bins,
        }
        self._extras = [name for name in EXTRAS if name in parameters and present[name]]
        for name in EXTRAS:
            if name in parameters and not present[name] and parameters[name].default is inspect.Parameter.empty:
                raise InputError(f"{type(network).__name__} needs {name}, but the recording has none.")
        if self.summary.covariates and "covariates" not in self._extras:
            reason = f"the forward method of {type(network).__name__} has no keyword 'covariates'"
            if hasattr(network, "uses_covariates"):
                reason = "the model was made without model.covariates"
            log.warning("The covariates %s are not used: %s.", some(self.summary.covariates), reason)
        if "spikes" in self._extras:
            log.warning(
                "All scores are %s: each bin is predicted from the recorded spikes of the %d bins before it, as well "
                "as from the stimulus. Do not compare them with scores from the stimulus alone.",
                run.GIVEN_PAST_SPIKES,
                network.past_bins,
            )

    def _check_covariate_frames(self, frames: int) -> None:
        """A segment holds the covariates only as far back as the stimulus, so a longer filter would be cut short."""
        if frames <= self.summary.lags:
            return
        if self.summary.repeats:
            raise InputError("A flashed image is seen alone, with only its own covariates. Give model.covariates=1.")
        raise InputError(
            f"model.covariates={frames} looks further back than the {self.summary.lags} frames that the data hold for "
            f"each bin. Lower it, or give {self._longer_window(frames)}."
        )

    def _longer_window(self, frames: int) -> str:
        """The option that makes the segments hold so many frames for each bin."""
        return f"model.lags={frames}"

    def adapt(self, network: Any) -> None:
        if hasattr(network, "see_training_data"):
            with torch.no_grad():
                network.see_training_data(_TrainingBatches(self))

    def stored(self, output: Tensor) -> Tensor:
        """Every group gets as many columns as the largest."""
        return torch.nn.functional.pad(output, (0, self._width - output.shape[-1]), value=math.nan)

    def facts(self, split: str) -> dict[str, np.ndarray]:
        """The ``counts`` of flashed images are ``(segment, image, repeat, neuron)``."""
        segments, bins, fine = self.splits[split], self.summary.segment_bins, self.summary.bins_per_frame
        name, repeats = ("by_repeat", [self.summary.repeats]) if self.summary.repeats else ("counts", [])
        counts = np.full((len(segments), bins, *repeats, self._width), np.nan, np.float32)
        start, frames = np.full((len(segments), self._width), -1), np.empty((len(segments), bins), np.int64)
        done = 0
        for _, chunk in segments.chunks():
            rows, neurons = slice(done, done + len(chunk["start"])), slice(chunk["start"].shape[1])
            done = rows.stop
            counts[rows, ..., neurons], start[rows, neurons] = chunk[name], chunk["start"]
            frames[rows] = bins_of_frames(chunk["frames"], fine)
        if "covariates" in self._extras:
            # What they explain would be taken for noise between repeats, so each bin gets a number of its own. It is
            # the same in every fold, and bins of one frame stay neighbours, as the intervals' blocks need.
            time = start[:, :1] * fine + np.arange(bins)
            frames = (frames << _TIME_BITS) + time
        return {"group": segments.group, "counts": counts, "start": start, "frames": frames}

    def conditions(self, split: str) -> None:
        return None

    def rdms(self, network: Any, split: str, device: torch.device) -> run.LayerRDMs:
        spans = self.splits[split].spans.values()
        return segment_rdms(network, self, spans, partial(self.batch, split), device, self.summary.bins_per_frame)

    def conclude(self, predictions: Mapping[str, run.Arrays]) -> dict[str, float]:
        """Correlations and, where there are repeats, the scores that are corrected for noise.

        A prediction from past spikes follows each trial's own noise, which those take to be unexplainable. So such a
        run has none of them, and is marked instead.
        """
        found: dict[str, float] = {"neurons": len(self.multi), "neurons_excluded": len(self.summary.excluded)}
        if "spikes" in self._extras:
            found[run.PAST_SPIKES] = True
        for split, arrays in predictions.items():
            found |= mean_agreement(by_neuron(arrays, self.summary).values(), split, "spikes" in self._extras)
        return found

    def keep(self, folder: Path) -> None:
        self.manifest.write(folder / run.DATASET)
        write_summaries(folder / run.DATASET, self._summaries)
        segments, summary = self.splits["train"], self.summary
        most = max(SAMPLE_VALUES // (math.prod(summary.frame) * (summary.bins + summary.lags)), 1)
        numbers = np.unique(np.linspace(0, len(segments) - 1, min(SAMPLE_SEGMENTS, most)).astype(int))
        stimulus = np.concatenate([segments.arrays(numbers[at : at + 1])["stimulus"] for at in range(len(numbers))])
        shown = self.inputs({"stimulus": torch.from_numpy(stimulus)})
        run.write_arrays(folder / run.SAMPLE, {"stimulus": shown.numpy()})
