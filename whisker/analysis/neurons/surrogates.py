"""The null of the depth analysis: a run fitted again, to surrogate spikes whose inhibition is shallow."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from neuro.encoding.depth import ShallowSurrogate
from neuro.recordings.segments import Segment
from whisker.analysis.neurons.fits import FittedRun
from whisker.errors import InputError
from whisker.fitting.process import fit_in_process as train
from whisker.runs.load import load_model
from whisker.runs.run import CONFIG
from whisker.runs.trust import check_stored
from whisker.shards.segments import RecordingManifest, Segments, write_recording
from whisker.training.devices import Devices
from whisker.training.stops import Stops


def shards_of(fit: FittedRun, stream: bool) -> RecordingManifest:
    """The data that a run was trained on, if they are still where they were."""
    if "readout" in fit.run.config:
        raise InputError("Surrogates are for dataset=recording. For trials, leave analysis.depth.surrogates off.")
    dataset = fit.run.record.dataset
    advice = "Surrogates need the run's own stimulus. Training on the same files again restores its shards."
    try:
        manifest = RecordingManifest.read(dataset["location"], stream)
    except InputError as error:
        raise InputError(f"{error} {advice}") from error
    if manifest.fingerprint != dataset["fingerprint"]:
        raise InputError(f"The shards in {dataset['location']} are not those that {fit.run.path} saw. {advice}")
    return manifest


def refitted(fit: FittedRun, shards: RecordingManifest, seed: int) -> Any:
    """The network that the run's own recipe finds in one draw of surrogate spikes, in the same bins."""
    config = fit.run.config
    check_stored(config, fit.run.path / CONFIG, fit.trust)
    with TemporaryDirectory() as scratch:
        data, out = Path(scratch, "spikes"), Path(scratch, "run")
        write_surrogate(data, shards, ShallowSurrogate(fit.network, fit.stimulus[:40]), seed)
        config = config | {
            "dataset": config["dataset"] | {"path": str(data), "stream": False, "storage_options": {}},
            "trainer": config["trainer"] | {"accelerator": "auto", "devices": 1, "num_nodes": 1, "strategy": "auto"},
            "logger": config["logger"] | {"mode": "disabled"},
            **{"seed": seed, "test": False, "resume": None},
        }
        out.mkdir()
        with Stops() as stops:
            train(config, out, Devices.choose(config["trainer"]), stops)
        return load_model(out, fit.trust)


def write_surrogate(folder: Path, shards: RecordingManifest, neurons: ShallowSurrogate, seed: int) -> RecordingManifest:
    """The training and validation splits, with Poisson counts drawn from ``neurons`` in place of the recorded ones."""
    summary = shards.summary
    spikes = {split: np.zeros(len(summary.neurons), int) for split in summary.spikes}

    def drawn(split: str, tally: bool = False) -> Iterator[Segment]:
        rng = np.random.default_rng([seed, split == "val"])
        for group, arrays in Segments(shards, split).chunks():
            own = slice(*summary.groups[group])
            counts = rng.poisson(neurons.rates(torch.from_numpy(arrays["stimulus"]), own)).clip(max=2**16 - 2)
            counts = np.where(np.isnan(arrays["counts"]), np.nan, counts)
            spikes[split][own] += tally * np.nansum(counts, (0, 1)).astype(int)
            rows = zip(arrays["stimulus"], counts, arrays["start"], arrays["frames"], strict=True)
            yield from (Segment(group, *row) for row in rows)

    for split in "train", "val":  # the totals come first, and the same counts are drawn again as they are written
        for _ in drawn(split, tally=True):
            pass
    totals = {split: np.maximum(counts, split == "train").tolist() for split, counts in spikes.items()}
    scored = {split: bins if split in ("train", "val") else [0] * len(bins) for split, bins in summary.scored.items()}
    summary = replace(summary, spikes=totals, scored=scored, count_type="<u2", notes=[])
    return write_recording(folder, summary, drawn, shards.recipe | {"surrogate": seed})
