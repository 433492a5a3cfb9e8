"""Spikes that were recorded in simulated trials, as training data for a whisker network or a V1 model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from neuro.recordings.bins import MOST_BINS_PER_FRAME, checked_reach, in_frames, past_bins
from neuro.recordings.folds import checked_fold
from whisker.checks import number, one_of, pairs, whole_number
from whisker.errors import InputError
from whisker.files import absolute_or_none
from whisker.generation.recordings import kept_shards
from whisker.generation.session import SimulatedSession, check_common_length
from whisker.generation.shard_cache import files_to_read, is_of_first_release, stored_manifest
from whisker.generation.trial_inputs import TrialInputPool, spikes_and_onset
from whisker.generation.trial_segments import Segmenting, TrialPool, bin_edges, in_stored_order
from whisker.networks.sensors import show_whiskers
from whisker.networks.trial_signals import split_off_angles
from whisker.readers.first_release import FirstReleaseOptions
from whisker.readers.options import ReadOptions, checked
from whisker.readers.source import write_summaries
from whisker.readers.trial_spikes import TrialBins, read_recorded
from whisker.runs.checkpoints import read_checkpoint
from whisker.runs.run import model_file
from whisker.shards.manifest import Manifest
from whisker.shards.segments import RecordingManifest
from whisker.training.data import Batch
from whisker.training.recording_data import RecordingData, shards_of_run

SCALING_SEGMENTS, _SCALING_BATCH = 256, 32


class TrialData(RecordingData):
    """Predict spike counts from whisker signals. The arguments are described in conf/dataset/trials.yaml.

    Every model gets raw signals, ``(segment, time, whisker, link, force|moment, axis)``, and scales them itself.
    With ``angles``, the last three axes are one, and end with the whisker's angles. With ``inputs``, a model gets
    named variables instead, ``(segment, time, channel)``, and its ``population.channels`` says what each channel is.
    ``earlier_run`` is the folder of a run that is being resumed, which keeps its own neurons.
    """

    def __init__(
        self,
        path: str | None = None,
        spikes: str | None = None,
        per: str = "auto",
        window: Sequence[float] | None = None,
        latency: float = 0.0,
        match: str = "trial",
        label: str | None = None,
        onset: str | None = None,
        where: Mapping[str, Any] | None = None,
        split: str = "blocks",
        bin_samples: int = 5,
        lags: int | None = None,
        family: str = "recurrent",
        readout: Mapping[str, Any] | None = None,
        bins: int = 50,
        warm_up: int = 20,
        least_epoch: int = 2000,
        shards: str | None = None,
        memory_mb: float = 1024,
        stream: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        earlier_run: str | Path | None = None,
        bins_per_frame: int = 1,
        history: bool | int = False,
        coupling: bool | int = False,
        angles: bool = False,
        folds: int | None = None,
        fold: int | None = None,
        inputs: Any = None,
        whiskers: Any = None,
        **reading: Any,
    ) -> None:
        if path is None:
            raise InputError(
                "To predict neurons from whisker signals, give dataset.path=DIR, which whisker-simulate made with "
                "protocol=trials, and dataset.spikes=FILE, recorded in those trials. See docs/howto/experiment.md."
            )
        _check_named_inputs(inputs, whiskers, lags is not None, angles)
        self._run, options = _readout(dict(readout or {}), is_v1=lags is not None)
        if one_of("dataset.per", per, ("auto", "step", "trial")) == "auto":
            per = "step" if lags is not None or family == "recurrent" else "trial"
        if per == "trial" and lags is not None:
            raise InputError("A V1 model predicts bin by bin. Leave dataset.per off, or choose a whisker network.")
        fine = whole_number("dataset.bins_per_frame", bins_per_frame, 1, MOST_BINS_PER_FRAME)
        past = past_bins(checked_reach("history", history), checked_reach("coupling", coupling), fine)
        if per == "trial" and fine == 1 and past:
            raise InputError(
                "With one count for a whole trial, no bin has past spikes. Choose a recurrent network, or cut each "
                "trial into bins with dataset.bins_per_frame=."
            )
        cut = Segmenting(
            whole_number("dataset.bin_samples", bin_samples) if per == "step" else None,
            None if lags is None else whole_number("model.lags", lags),
            whole_number("dataset.warm_up", warm_up, 0),
            whole_number("dataset.bins", bins),
            one_of("dataset.split", split, ("blocks", "last")),
            fine,
            past,
            checked_fold(fold, folds),
        )
        where = pairs("dataset.where", where, "{outcome:correct}")
        one_of("dataset.match", match, ("trial", "stimulus"))
        simulated = Manifest.read(str(path), stream, dict(storage_options or {}))
        replayed = SimulatedSession(simulated)
        trials, layout = replayed.trials, simulated.layout
        spike_file, onset = spikes_and_onset(replayed, spikes, onset)
        names = pairs("dataset.names", reading.get("names"), "{spike_times:st}") | {"label": label, "onset": onset}
        how = checked(replace(ReadOptions(**reading), names=names, where=where))
        if how.likelihood not in (None, "poisson"):
            raise InputError("dataset=trials counts spike times, so its likelihood is Poisson. Leave loss= off.")
        self._simulated_recipe = simulated.recipe
        earlier = shards_of_run(earlier_run)
        folder = absolute_or_none(shards)
        recordings, hashes = files_to_read(spike_file, how, stored_manifest(folder, earlier))
        if cut.bin_samples is None:
            check_common_length(simulated)
        timing = layout.lasting(layout.longest) if layout.longest and cut.bin_samples else layout
        edges, counted = bin_edges(timing, cut.bin_samples, window, fine)
        duration = timing.samples / timing.rate
        latency = number("dataset.latency", latency, 0, duration)
        trial_bins, summaries = TrialBins(edges, duration, latency, fine), list[str]()

        def pool(kept: RecordingManifest | None = None) -> TrialPool:
            """With ``kept``, the files are read as they were for those shards."""
            as_first_release = kept is not None and is_of_first_release(kept)
            chosen = FirstReleaseOptions.of(how, with_stimulus=False) if as_first_release else how
            sessions = [read_recorded(files, trials, trial_bins, chosen, match) for files in recordings]
            summaries[:] = [session.summary for session in sessions]
            for session in sessions:
                session.counts[:, ~counted] = np.nan
            if kept is not None:
                sessions = [in_stored_order(session, kept.summary) for session in sessions]
            if inputs is not None:
                return TrialInputPool(simulated, sessions, cut, inputs, whiskers)
            return TrialPool(simulated, sessions, cut, angles)

        recipe = {"trials": simulated.fingerprint, "files": hashes, **asdict(cut), "match": match, "label": label}
        recipe |= {"onset": onset, "where": where, "window": window and list(window), "latency": latency}
        recipe |= _given(reading)
        if fine == 1:  # as in the recipes that were stored before there were finer bins
            del recipe["bins_per_frame"]
        if one_of("dataset.angles", angles, (True, False)):
            recipe["angles"] = True
        if inputs is not None:
            recipe |= {"inputs": inputs, "whiskers": whiskers}
        manifest = kept_shards(spike_file.stem, recipe, pool, folder, earlier, pool)
        write_summaries(Path(manifest.store.location), summaries)
        self.open(manifest, memory_mb, least_epoch)
        self._trial_frames = timing.samples // (cut.bin_samples or layout.samples)
        if inputs is None:
            self.network_arguments |= {"layout": layout.to_dict(), "bin_samples": cut.bin_samples, "readout": options}

    def inputs(self, batch: Batch) -> Tensor:
        return batch["stimulus"] if self.summary.channels else batch["stimulus"].flatten(1, 2)

    def _check_covariate_frames(self, frames: int) -> None:
        if self.summary.bins < self._trial_frames:  # a whole trial holds all that there is to look back on
            super()._check_covariate_frames(frames)

    def _longer_window(self, frames: int) -> str:
        is_v1 = self.network_arguments.get("readout") is None
        return super()._longer_window(frames) if is_v1 else f"dataset.warm_up={frames - 1}"

    def adapt(self, network: Any) -> None:
        if not self.summary.channels:  # named variables are scaled in their shards
            show_whiskers(network, self._simulated_recipe)
            self._fit_scaling(network)
        super().adapt(network)

    def _fit_scaling(self, network: Any) -> None:
        signals = map(self.inputs, self._some_batches())
        if self.network_arguments["readout"] is None:
            network.front.fit(signals)
            return
        if self._run is None:
            network.trunk.fit_scaling(split_off_angles(batch, network.trunk.sensor) for batch in signals)
        else:
            network.start_from(read_checkpoint(model_file(self._run)), self._run)
        scored = ((self.inputs(batch), self._scored_frames(batch)) for batch in self._some_batches())
        network.standardise(scored, self.summary.lags - 1)

    def _scored_frames(self, batch: Batch) -> Tensor:
        return in_frames(~batch["counts"].isnan(), self.summary.bins_per_frame).any(2)

    def _some_batches(self) -> Iterator[Batch]:
        """Training segments, evenly spread. They are the same whatever the seed and the devices."""
        segments = self.splits["train"]
        numbers = np.unique(np.linspace(0, len(segments) - 1, SCALING_SEGMENTS).astype(int))
        for group in segments.spans:
            own = numbers[segments.group[numbers] == group]
            for start in range(0, len(own), _SCALING_BATCH):
                yield self.batch("train", own[start : start + _SCALING_BATCH])


def _check_named_inputs(inputs: Any, whiskers: Any, is_v1: bool, angles: bool) -> None:
    if inputs is None and whiskers is not None:
        raise InputError("dataset.whiskers chooses among named variables. Give dataset.inputs too, or leave it off.")
    if inputs is not None and not is_v1:
        raise InputError(
            "dataset.inputs is for encoding models, such as model=glm, ln or nim. A whisker network takes all the "
            "loads, through its sensor."
        )
    if inputs is not None and angles:
        raise InputError("Named variables pass through no sensor. Leave sensor= off, and list angle in dataset.inputs.")


def _given(reading: Mapping[str, Any]) -> dict[str, Any]:
    """The options for reading that are set. The others stay out of the recipe, as they did in earlier releases."""
    names = {role: name for role, name in (reading.get("names") or {}).items() if name is not None}
    return {option: value for option, value in {**reading, "names": names}.items() if value}


def _readout(options: dict[str, Any], is_v1: bool) -> tuple[str | None, dict[str, Any] | None]:
    """The run that a trunk starts from, and the options of its `Readout`."""
    run, layers = options.pop("run", None), options.get("layers")
    frozen = one_of("readout.frozen", options.get("frozen", False), (True, False))
    if is_v1 and (run is not None or layers is not None or frozen):
        raise InputError("The options under readout. are for whisker networks. A V1 model has a readout of its own.")
    if layers is not None and not (isinstance(layers, list) and layers):
        raise InputError(f"readout.layers={layers} must be a list of names, such as [node2,node7], or null for all.")
    return None if run is None else str(run), None if is_v1 else options
