"""An epoch of each kind of model. The call is a bare loop over the same parts, with no trainer and no run folder."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from benchmarks.features import recordings
from benchmarks.features.case import Case, Floor, made, new_folder
from benchmarks.features.datasets import OBJECTS, TRIALS, sweeps, trials
from benchmarks.features.shards import repeated_sweeps
from benchmarks.timing import script
from whisker.cli.train import COMMAND
from whisker.jobs.config import plain
from whisker.runs.load import build, build_network
from whisker.training.allocator import keep_freed_memory
from whisker.training.data import Rank
from whisker.training.lightning_setup import settled

FAMILIES = ("spatiotemporal", "temporal_spatial", "spatial_temporal", "rnn_feedback", "best")
IN_MULTIRUN = ("nim", "shared_subunits", "deep_cnn")
"""These share one command, since each would be little more than Python's start."""
READOUTS = {
    "readout of steps": ["model=rnn_feedback", "loss=poisson"],
    "readout of trials": ["model=temporal_spatial", "loss=poisson"],
    "readout by ln": ["model=ln", "dataset=trials", "model.lags=4"],
}
FRAMES, NEURONS = 2000, 10
BRIEF = ("trainer=cpu", "trainer.max_epochs=1", "trainer.limit_val_batches=1", "test=false", "logger=none")


@made
def bars(folder: Path, frames: int, neurons: int) -> None:
    recordings.write_npz(folder / "day.npz", recordings.counts(frames, neurons))


@made
def trial_spikes(folder: Path, scale: int) -> None:
    recordings.write_npz(folder / "day.npz", recordings.session(TRIALS * scale, NEURONS))


def spike_options(path: Path) -> list[str]:
    return [f"dataset.path={path}", "dataset.least_epoch=1", f"dataset.shards={new_folder()}"]


def _epoch(config: dict[str, Any]) -> None:
    keep_freed_memory()
    data, loss, size = build(config["dataset"]), build(config["loss"]), config["batch_size"]
    loss.prepare(data)
    network = build_network(config["model"], data.network_arguments)
    data.adapt(network)
    optimizer = torch.optim.AdamW([each for each in network.parameters() if each.requires_grad], fused=True)
    bfloat16 = settled(config["trainer"], "cpu")["precision"] == "bf16-mixed"

    def cost(batch: dict[str, Any]) -> torch.Tensor:
        with torch.autocast("cpu", enabled=bfloat16):
            return loss(network(data.inputs(batch), **data.options(batch)).float(), batch)

    for batch in map(data.on_device, data.shuffled(size, Rank(), seed=0, epoch=0, skip=0)):
        (cost(batch) + loss.penalty(network, batch)).backward()
        optimizer.step()
        optimizer.zero_grad()
    network.eval()
    with torch.no_grad():
        for batch in map(data.on_device, islice(data.batches("val", size, Rank()), 1)):
            cost(batch)


def _case(name: str, size: str, options: Callable[[int], list[str]], flat: bool = True) -> Case:
    def call(scale: int) -> Callable[[], Any]:
        config = plain(COMMAND.compose([*BRIEF, *options(scale)]))

        def work() -> None:
            if "shards" in config["dataset"]:
                config["dataset"]["shards"] = str(new_folder())
            _epoch(config)

        return work

    return Case(name, size, lambda scale: script("train", *BRIEF, *options(scale)), call, flat=flat)


def _family(model: str) -> Case:
    def options(scale: int) -> list[str]:
        return [f"model={model}", f"dataset.path={repeated_sweeps(scale)}", "batch_size=32"]

    return _case(model, f"{OBJECTS} examples", options)


def _encoding(model: str) -> Case:
    def options(scale: int) -> list[str]:
        return [f"model={model}", *spike_options(bars(FRAMES * scale, NEURONS)), "batch_size=20"]

    return _case(model, f"{FRAMES:,} frames, {NEURONS} neurons", options)


def _readout(name: str) -> Case:
    def options(scale: int) -> list[str]:
        return [
            *READOUTS[name],
            *spike_options(trials(scale)),
            f"dataset.spikes={trial_spikes(scale)}",
            "batch_size=6",
        ]

    # So few trials do not fill the batches that the input scaling is fitted on.
    return _case(name, f"{TRIALS} trials, {NEURONS} neurons", options, flat=False)


def _multirun() -> Case:
    case = _encoding(",".join(IN_MULTIRUN))
    return Case("multirun of those three", case.size, lambda scale: [*case.command(scale), "-m"], flat=True)


def _one_step(_: int) -> list[str]:
    """With W&B's offline log, as by default."""
    options = [option for option in BRIEF if option != "logger=none"]
    return script("train", "model=temporal_spatial", f"dataset.path={sweeps()}", *options, "trainer.max_steps=1")


CASES = [
    Case("one step", None, _one_step, floor=Floor("`import lightning`", lambda _: ["-c", "import lightning"])),
    *map(_family, FAMILIES),
    _encoding("ln"),
    *(replace(_encoding(model), command=None) for model in IN_MULTIRUN),
    _multirun(),
    _encoding("scaffold"),
    *map(_readout, READOUTS),
]
