"""Training speed beside plain versions of the same networks, and whether the published recipe learns."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch

import whisker
from benchmarks.plain_networks import Plain
from benchmarks.timing import run_command
from whisker.cli.train import COMMAND
from whisker.jobs.config import plain
from whisker.runs.load import build
from whisker.shards.batches import SweepBatches
from whisker.tasks.dataset import builtin_dataset
from whisker.training.allocator import keep_freed_memory
from whisker.training.losses import Loss
from whisker.training.precision import has_native_bfloat16
from whisker.training.simclr import SimCLR
from whisker.training.sweep_data import SweepData

MODELS = ("spatiotemporal", "temporal_spatial", "spatial_temporal", "rnn_feedback")
VARIANTS = {
    **{
        cell: ("model=rnn_feedback", f"model.cell={cell}", "model.cell_nodes=all")
        for cell in ("gru", "lstm", "ugrnn", "intersection")
    },
    "attender": ("model=rnn_feedback", "model.attender=transformer"),
    "simclr": ("model=temporal_spatial", "loss=simclr"),
}
"""The options of the networks that have no config of their own."""

EASY_TASK = (
    "objects=shapes",
    "objects.classes=[mug,table]",
    "objects.per_class=24",
    "objects.dev_share=0.4",
    "objects.test_share=0.05",
    "protocol=upright",
    "groups={train:3,val:0,dev:2,test:0}",
)


class Contender:
    """One version of a network, with the losses and CPU times of its steps."""

    def __init__(self, network: Any, rate: float, bfloat16: bool = False) -> None:
        self.network, self.bfloat16 = network, bfloat16
        self.optimizer = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], rate, fused=True)
        self.losses: list[float] = []
        self.seconds: list[float] = []

    def step(self, batch: dict[str, torch.Tensor], data: SweepData, objective: Loss) -> None:
        torch.manual_seed(len(self.losses))  # every version draws the same views
        start = time.process_time()
        with torch.autocast("cpu", enabled=self.bfloat16):
            if isinstance(objective, SimCLR) and isinstance(self.network, Plain):
                uniform = torch.rand(len(batch["signals"]), 2, objective.views.draws)
                views, _ = objective.views(batch["signals"], None, uniform)
                loss = self.network.contrast(views, objective.temperature)
            else:
                _, loss = objective.step(self.network, data, batch)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.seconds.append(time.process_time() - start)
        self.losses.append(loss.item())


def options_of(model: str) -> Sequence[str]:
    """Those of a variant, or of a model's name followed by any options, with spaces between."""
    return VARIANTS.get(model) or f"model={model}".split()


def speed(dataset: Path, model: str, size: str, batch_size: int, steps: int, others: bool) -> None:
    """Take the versions through the same batches in turn, so that whatever else the machine does slows them alike."""
    sweeps = whisker.open_sweeps(dataset, "train")
    # Without dropout the versions see the same problem, and their losses can be compared step by step.
    options = [*options_of(model), f"size={size}", "model.dropout=0", "model.small.dropout=0"]
    composed = COMMAND.compose(options)
    config, objective, data = plain(composed.model), build(plain(composed.loss)), SweepData(str(dataset))
    objective.prepare(data)

    def fresh(**changes: Any) -> Any:
        torch.manual_seed(0)
        network = build(config | changes, layout=sweeps.layout, classes=sweeps.manifest.classes)
        network.fit_scaling(batch["signals"] for batch in islice(SweepBatches(sweeps, 64, shuffle=True), 2))
        return network

    rate = 1e-3 if size == "small" else 1e-5
    versions = {"plain": Contender(Plain(config, fresh()), rate), "float32": Contender(fresh(), rate)}
    if has_native_bfloat16("cpu"):
        versions["plain bf16"] = Contender(Plain(config, fresh()), rate, bfloat16=True)
        versions["bfloat16"] = Contender(fresh(), rate, bfloat16=True)
    if others:
        versions["dense"] = Contender(fresh(sparse=False), rate, has_native_bfloat16("cpu"))
        versions["compiled"] = Contender(torch.compile(fresh(sparse=False)), rate, has_native_bfloat16("cpu"))
    epochs = (SweepBatches(sweeps, batch_size, shuffle=True, epoch=epoch) for epoch in range(steps))
    for batch in islice((batch for epoch in epochs for batch in epoch), steps):
        for version in versions.values():
            version.step(batch, data, objective)

    for name, version in versions.items():
        peer = versions["plain bf16" if version.bfloat16 else "plain"]  # a gain is over the same precision
        seconds = statistics.median(version.seconds[1:])  # the first step compiles
        gain = statistics.median(peer.seconds[1:]) / seconds
        gap = max(abs(a - b) for a, b in zip(version.losses, peer.losses, strict=True))
        print(
            f"{model:17}{size:6}{name:11}{batch_size / seconds:8.1f} examples/CPU s {gain:5.1f}x   loss "
            f"{version.losses[0]:.3f} to {statistics.mean(version.losses[-max(steps // 5, 1) :]):.3f}, "
            f"at most {gap:.1e} from plain",
            flush=True,
        )


def recipe(dataset: Path | None, models: Sequence[str], steps: int) -> None:
    """Run ``experiment=paper`` on mugs against tables, and score it on mugs and tables that it has not seen."""
    with tempfile.TemporaryDirectory() as scratch:
        if dataset is None:
            dataset = Path(scratch, "easy")
            run_command("simulate", dataset, *EASY_TASK)
        for model in models:
            options = [f"model={model}", "experiment=paper", f"dataset.path={dataset}", f"trainer.max_steps={steps}"]
            # Scored only at the end, so that no checkpoint is chosen on the examples that are reported.
            options += [f"trainer.check_val_every_n_epoch={steps}", "logger=none"]
            found, _ = run_command("train", Path(scratch, model), *options)
            print(
                f"{model:17}{found['dev/top1']:.1%} of {found['dev/examples']} examples of unseen objects after "
                f"{found['steps']} steps and {found['cpu_seconds']:.0f} CPU s",
                flush=True,
            )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks networks", description=__doc__)
    parser.add_argument("--recipe", action="store_true", help="check the published recipe instead of timing")
    parser.add_argument("--dataset", type=Path, help="by default the built-in one, or two of its classes for --recipe")
    parser.add_argument("--models", nargs="+", help=f"configs' names, or {', '.join(VARIANTS)}")
    parser.add_argument("--sizes", nargs="+", choices=["small", "paper"], default=["small", "paper"])
    parser.add_argument("--steps", type=int, help="by default 20 at size=small, 3 at size=paper and 30 for --recipe")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--others", action="store_true", help="also time model.sparse=false, and torch.compile of it")
    args = parser.parse_args(argv)
    if args.steps is not None and args.steps < 2:
        parser.error("--steps must be at least 2")
    if args.recipe:
        recipe(args.dataset, args.models or ("temporal_spatial", "rnn_feedback"), args.steps or 30)
        return
    torch.set_num_threads(1)
    keep_freed_memory()  # as whisker-train does, and for the plain versions too
    for size in args.sizes:
        for model in args.models or (*MODELS, *VARIANTS):
            steps = args.steps or (20 if size == "small" else 3)
            speed(args.dataset or builtin_dataset(), model, size, args.batch_size, steps, args.others)


if __name__ == "__main__":
    main()
