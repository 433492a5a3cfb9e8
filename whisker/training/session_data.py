"""Spikes and the tracked whiskers of the same session, as training data for an encoding model. Nothing is simulated."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from neuro.recordings.bins import checked_reach, past_bins
from neuro.recordings.folds import checked_fold
from neuro.recordings.splits import check_folds_are_free
from sim.stored import file_digest
from sim.tracking.options import TrackingOptions
from whisker.checks import one_of, whole_number
from whisker.errors import InputError
from whisker.files import absolute_or_none
from whisker.generation.recordings import kept_shards
from whisker.generation.session_segments import SessionBins, SessionPool, binned_inputs, only_session, session_files
from whisker.generation.shard_cache import files_to_read, stored_manifest
from whisker.readers.source import write_summaries
from whisker.readers.tracked import read_tracked_session, spike_options
from whisker.training.recording_data import MOST_BINS, MOST_LAGS, RecordingData, shards_of_run


class SessionData(RecordingData):
    """Predict spike counts from named variables. The arguments are described in conf/dataset/session.yaml.

    A model gets ``(segment, time, channel)``, and its ``population.channels`` says what each channel is.
    ``earlier_run`` is the folder of a run that is being resumed.
    """

    def __init__(
        self,
        path: str | None = None,
        spikes: str | None = None,
        inputs: Any = "all",
        whiskers: Any = None,
        stiffness: Any = None,
        bin_ms: float = 2,
        split: str = "blocks",
        folds: int | None = None,
        fold: int | None = None,
        lags: int | None = None,
        history: bool | int = False,
        coupling: bool | int = False,
        bins: int = 50,
        least_epoch: int | str = 2000,
        shards: str | None = None,
        memory_mb: float = 1024,
        earlier_run: str | Path | None = None,
        **reading: Any,
    ) -> None:
        if lags is None:
            raise InputError(
                "dataset=session is for encoding models, such as model=glm, ln or nim. A whisker network takes the "
                "loads of a simulation: see dataset=trials."
            )
        tracking, spike_file = session_files(path, spikes)
        lags, bins = whole_number("model.lags", lags, 1, MOST_LAGS), whole_number("dataset.bins", bins, 1, MOST_BINS)
        past = past_bins(checked_reach("history", history), checked_reach("coupling", coupling), 1)
        chosen_fold = checked_fold(fold, folds)
        one_of("dataset.split", split, ("blocks", "last"))
        if chosen_fold is not None:
            check_folds_are_free(split, False)
        tracking_options, options = TrackingOptions.among(reading), spike_options(reading)
        folder, earlier = absolute_or_none(shards), shards_of_run(earlier_run)
        recordings, hashes = files_to_read(spike_file, options, stored_manifest(folder, earlier))
        summaries: list[str] = []

        def pool() -> SessionPool:
            session = read_tracked_session(tracking, only_session(recordings), tracking_options, options)
            summaries[:] = [session.summary]
            own_bins = SessionBins(session, bin_ms)
            binned = binned_inputs(session, own_bins, inputs, whiskers, stiffness)
            return SessionPool(session, own_bins, binned, lags, bins, chosen_fold or split, past)

        recipe: dict[str, Any] = {
            "tracking": file_digest(tracking),
            "files": hashes,
            "stated": asdict(options) | asdict(tracking_options),
        }
        recipe |= {"inputs": inputs, "whiskers": whiskers, "stiffness": stiffness, "bin_ms": bin_ms}
        recipe |= {"lags": lags, "bins": bins, "split": split, "fold": chosen_fold, "past_bins": past}
        manifest = kept_shards(tracking.stem, recipe, pool, folder, earlier)
        write_summaries(Path(manifest.store.location), summaries)
        self.open(manifest, memory_mb, least_epoch)
