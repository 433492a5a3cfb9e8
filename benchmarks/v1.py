"""The V1 models: training speed beside a plain dense scaffold, memory, and the macaque cells, alone and pooled."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import nn
from torch.nn import functional

import whisker
from benchmarks.timing import run_command, timed
from neuro.encoding.likelihood import bits_per_spike
from neuro.recordings.experiment import Experiment
from neuro.recordings.stretches import runs
from whisker.cli.train import COMMAND
from whisker.runs.run import Run
from whisker.runs.spikes import traces_of
from whisker.shards.experiments import experiments_of
from whisker.training.allocator import keep_freed_memory
from whisker.training.precision import has_native_bfloat16
from whisker.training.recording_data import RecordingData

FRAMES, BARS, LAGS, NEURONS, EXPERIMENTS, UNITS, WIDTHS, BATCH = 100_000, 36, 14, 267, 8, 24, (13, 5, 5), 1000
WORKLOAD = ("model=scaffold", f"model.lags={LAGS}", f"model.units={UNITS}", "model.widths=[13,5,5]", "batch_size=20")
QUIET = ("trainer=cpu", "logger=none", "trainer.enable_progress_bar=false")


class PlainScaffold(nn.Module):
    """The scaffold in plain PyTorch: channels last, signs folded into the weights, and a readout of every neuron."""

    def __init__(self) -> None:
        super().__init__()
        inputs = zip((LAGS, UNITS, UNITS), WIDTHS, strict=True)
        self.kernels = nn.ParameterList(torch.randn(UNITS, channels, 1, width) for channels, width in inputs)
        self.biases = nn.Parameter(torch.zeros(len(WIDTHS), UNITS))
        self.readout = nn.Parameter(0.01 * torch.rand(NEURONS, len(WIDTHS) * BARS, UNITS))
        self.bias = nn.Parameter(torch.zeros(NEURONS))
        self.signs = torch.where(torch.arange(UNITS) < 0.75 * UNITS, 1.0, -1.0)

    def loss(self, lagged: torch.Tensor, counts: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        below, levels, penalty = lagged[:, None].permute(0, 3, 1, 2), [], 0
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            kernel = kernel.square() * self.signs[:, None, None] if levels else kernel
            kernel = functional.normalize(kernel.flatten(1)).view_as(kernel)
            if not levels:
                laplacian = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])[None, None]
                penalty = functional.conv2d(kernel.transpose(1, 2), laplacian, padding=1).square().sum()
            below = functional.conv2d(below, kernel, bias, padding=(0, kernel.shape[3] // 2)).relu_()
            levels.append(below.permute(0, 2, 3, 1).flatten(1))
        readout = self.readout.square()
        rates = functional.softplus(
            functional.linear(torch.cat(levels, 1), (readout * self.signs).flatten(1), self.bias)
        )
        return (weights * (rates - counts * (rates + 1e-8).log())).mean() + 1e-5 * (penalty + readout.sum())


class Stopwatch(Callback):
    """Times the steps of a real run, with their loading, metrics and hooks, and now and then some of the plain version.

    Taking turns means that whatever else the machine does slows the two alike. The first epoch warms both up.
    """

    rates: tuple[float, float]

    def __init__(self) -> None:
        self.plain = PlainScaffold()
        self.optimizer = torch.optim.AdamW(self.plain.parameters(), 1e-3, fused=True)
        lagged = torch.randint(-1, 2, (BATCH + LAGS - 1, BARS)).float().unfold(0, LAGS, 1).contiguous()
        counts = torch.poisson(torch.full((BATCH, NEURONS), 0.2))
        self.batch = lagged, counts, (torch.rand(counts.shape) < 1 / EXPERIMENTS).float()

    def on_train_epoch_start(self, *_: Any) -> None:
        self.start, self.frames, self.plain_seconds = time.process_time(), 0, list[float]()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, number: int) -> None:
        self.frames += int((~batch["counts"].isnan()).any(2).sum())
        for _ in range(4 if number % 20 == 0 else 0):
            start = time.process_time()
            self.plain.loss(*self.batch).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.plain_seconds.append(time.process_time() - start)

    def on_train_epoch_end(self, *_: Any) -> None:
        seconds = time.process_time() - self.start - sum(self.plain_seconds)
        Stopwatch.rates = self.frames / seconds, BATCH / statistics.mean(self.plain_seconds)


def write_workload(folder: Path, frames: int = FRAMES) -> None:
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number, neurons in enumerate(np.array_split(np.arange(NEURONS), EXPERIMENTS)):
        stimulus = rng.integers(-1, 2, (frames // EXPERIMENTS, BARS), dtype=np.int8)
        counts = rng.poisson(0.2, (len(stimulus), len(neurons))).astype(np.uint8)
        np.savez(folder / f"expt{number}.npz", stimulus=stimulus, counts=counts, frame_rate=100, bar_width_deg=0.1)


def speed(scratch: Path) -> None:
    write_workload(scratch / "workload")
    precisions = ["32-true", "bf16-mixed"] if has_native_bfloat16("cpu") else ["32-true"]
    cases = [(precision, ["model.strengths=[1]"]) for precision in precisions] + [(precisions[-1], [])]
    for number, (precision, same) in enumerate(cases):
        options = [*WORKLOAD, *QUIET, f"trainer.precision={precision}", "trainer.max_epochs=2", "test=false"]
        options += ["dataset.least_epoch=1", f"trainer.callbacks=[{{_target_:{__name__}.Stopwatch}}]"]
        options += [f"dataset.path={scratch / 'workload'}", f"dataset.shards={scratch / 'shards'}"]
        COMMAND.main([*options, *same, f"out={scratch / str(number)}"])
        name, (rate, peer) = f"{precision}, {'the same network' if same else 'two strengths'}", Stopwatch.rates
        print(f"{name:30}{rate:8,.0f} frames/CPU s, against {peer:,.0f} plain: {rate / peer:.1f}x", flush=True)


def memory(scratch: Path) -> None:
    """Peak memory of whole runs, reading and sharding included, as the lags and the frames grow."""
    for frames, lags in (FRAMES, LAGS), (10 * FRAMES, LAGS), (10 * FRAMES, 4 * LAGS):
        data = scratch / f"frames{frames}"
        if not data.exists():
            write_workload(data, frames)
        options = ["model=scaffold", f"model.lags={lags}", *QUIET, "trainer.max_steps=10", "test=false"]
        options += ["trainer.limit_val_batches=2", f"dataset.path={data}", f"dataset.shards={data}-{lags}"]
        peak = run_command("train", Path(f"{data}-{lags}-run"), *options)[1].mb * 1e6 / 2**20
        expanded = frames * BARS * lags * 4 / 2**20
        print(f"{frames:10,} frames, {lags} lags: peak {peak:,.0f} MiB; a lag-expanded stimulus is {expanded:,.0f} MiB")


def linear(scratch: Path, cells: Path) -> None:
    """``ln`` on each macaque cell: the CPU time of a whole run after Python's imports, and its test score."""
    found = []
    for number, file in enumerate(sorted(cells.glob("*_stc.mat"))):
        options = ["model=ln", *QUIET, f"dataset.path={file}", "dataset.split=last"]
        _, seconds = timed(COMMAND.main, [*options, f"out={scratch / f'ln{number}'}"])
        bits = json.loads((scratch / f"ln{number}" / "metrics.json").read_bytes())["test/bits_per_spike"]
        found.append((bits, seconds))
    bits, seconds = np.transpose(found)
    print(f"ln on {len(found)} cells: {bits.mean():.3f} bits per spike, and a median of {np.median(seconds):.1f} CPU s")


def with_one_split(scratch: Path, cells: Path, one_in: int) -> list[Experiment]:
    """The nine cells that saw the same bars, each with the split that they have as a population.

    Each stretch for training or validation is cut to its first ``1 / one_in``. The test data are whole.
    """
    data = RecordingData(str(cells), LAGS, exclude=["544l029*", "*_repeats.mat"], shards=scratch / "population")
    experiments = []
    for each in experiments_of(data.manifest, ("train", "val", "test")):
        assert each.split is not None
        counts = each.counts.copy()
        for start, stop in runs(each.trial).tolist():
            if each.split[start] != each.split[-1]:  # the test data come last
                counts[start + LAGS + (stop - start - LAGS) // one_in : stop] = np.nan
        experiments.append(replace(each, counts=counts))
    return experiments


def pooling(scratch: Path, cells: Path, one_in: int, options: dict[str, Any]) -> None:
    """Test bits per spike of the scaffold, fitted to the nine cells together and to each alone."""
    experiments = with_one_split(scratch, cells, one_in)

    def scores(name: str, data: list[Experiment]) -> list[float]:
        whisker.fit("scaffold", data, out=scratch / name, options=options | {"logger": "none"}, progress=False)
        traces = traces_of(Run.open(scratch / name), "test").values()
        return [bits_per_spike(each.rates[:, None], each.counts[:, None]).item() for each in traces]

    pooled = scores("pooled", experiments)
    alone: list[float] = []
    print(f"{'cell':20}{'pooled':>8}{'alone':>8}")
    for experiment, together in zip(experiments, pooled, strict=True):
        alone += scores(f"alone{len(alone)}", [experiment])
        print(f"{experiment.name:20}{together:8.3f}{alone[-1]:8.3f}", flush=True)
    print(f"{'mean':20}{np.mean(pooled):8.3f}{np.mean(alone):8.3f}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks v1", description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure peak memory instead")
    parser.add_argument("--cells", type=Path, help="time ln on this folder's *_stc.mat files instead")
    parser.add_argument("--pooling", type=Path, metavar="CELLS", help="fit that folder's cells together and alone")
    parser.add_argument("--one-in", type=int, default=1, help="with --pooling, 10 trains on a tenth of the data")
    parser.add_argument("--least-epoch", type=int, default=2000, help="with --pooling, dataset.least_epoch")
    args = parser.parse_args(argv)
    torch.set_num_threads(1)
    keep_freed_memory()  # as whisker-train does, and for the plain version too
    with tempfile.TemporaryDirectory() as scratch:
        if args.pooling:
            pooling(Path(scratch), args.pooling, args.one_in, {"dataset.least_epoch": args.least_epoch})
        elif args.cells:
            linear(Path(scratch), args.cells)
        else:
            (memory if args.memory else speed)(Path(scratch))
