"""Training batches from shards, beside a stock WebDataset pipeline on the same examples as compressed npz."""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import webdataset
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.plain_networks import Plain
from benchmarks.repeats import write_repeated
from benchmarks.timing import examples_per_second
from whisker.cli.train import COMMAND
from whisker.jobs.config import plain
from whisker.runs.load import build
from whisker.shards.batches import Expander, SweepBatches
from whisker.shards.reader import Sweeps, open_sweeps
from whisker.tasks.dataset import builtin_dataset

FOR_A_GPU = "packed by a worker, as for a GPU"
GPU_FLOPS = 200e12
"""An assumption, which networks with maps this small are unlikely to reach."""


def write_npz_shard(sweeps: Sweeps, path: Path, examples: int) -> float:
    """The peer's copy of the first examples. Returns its bytes per sweep."""
    with path.open("wb") as file, webdataset.TarWriter(file) as tar:
        for example in islice(sweeps, examples):
            tar.write({"__key__": f"{example.index:06d}", "npz": {"signals": example.signals}, "cls": example.label})
    return path.stat().st_size / examples / sweeps.layout.sweeps


def stock_batches(path: Path, batch_size: int) -> Iterable[Any]:
    # A small shuffle buffer, before decoding, is the pipeline's cheapest form.
    samples = webdataset.WebDataset([str(path)], shardshuffle=False).shuffle(100).decode().to_tuple("npz", "cls")
    return samples.map_tuple(lambda arrays: arrays["signals"], None).batched(batch_size)


def multiply_adds(model: str, sweeps: Sweeps) -> float:
    """Of one example's forward pass at the published size, with nothing skipped."""
    config = plain(COMMAND.compose([f"model={model}", "size=paper"]).model)
    with torch.device("meta"):
        network = Plain(config, build(config, layout=sweeps.layout, classes=sweeps.manifest.classes))
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, *sweeps.layout.shape))
    return counter.get_total_flops() / 2


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", help="a dataset's folder; by default the built-in one")
    parser.add_argument("--batch-size", type=int, default=64, help="examples in one device's batch")
    parser.add_argument("--seconds", type=float, default=3, help="CPU time to spend on each case, at least")
    args = parser.parse_args(argv)
    sweeps, size = open_sweeps(args.dataset or builtin_dataset(), "train"), args.batch_size
    stored = sum(shard.size for shard in sweeps.manifest.split("train").shards) / len(sweeps) / sweeps.layout.sweeps

    with tempfile.TemporaryDirectory() as scratch:
        peer, repeated = Path(scratch, "peer.tar"), Path(scratch, "repeated")
        peer_bytes = write_npz_shard(sweeps, peer, min(len(sweeps), 512))
        print(f"{len(sweeps):,} examples. kB a sweep: {stored / 1e3:.1f}; as compressed npz {peer_bytes / 1e3:.1f}")
        # Epochs of at least 10,000 examples, so that starting a worker is not what is timed.
        write_repeated(sweeps.manifest, repeated, -(-10_000 // len(sweeps)))
        examples = open_sweeps(repeated, "train")

        def from_worker() -> Iterable[Any]:
            return DataLoader(SweepBatches(examples, size, shuffle=True, packed=True), batch_size=None, num_workers=1)

        cases: dict[str, Callable[[], Iterable[int]]] = {
            "stock WebDataset, compressed npz": lambda: (len(labels) for _, labels in stock_batches(peer, size)),
            "dense, in the training process": lambda: (size for _ in SweepBatches(examples, size, shuffle=True)),
            FOR_A_GPU: lambda: (size for _ in from_worker()),
            "packed by a worker, expanded on the CPU": lambda: (size for _ in map(Expander(), from_worker())),
        }
        speeds = {name: examples_per_second(epoch, args.seconds) for name, epoch in cases.items()}
        print(f"{'':<42}{'examples/CPU s':>15}{'ratio':>8}")
        for name, speed in speeds.items():
            print(f"{name:<42}{speed:15,.0f}{speed / next(iter(speeds.values())):8.1f}")

        print(f"Eight GPUs at size=paper, if each sustains {GPU_FLOPS / 1e12:.0f} TFLOP/s:")
        for model in ("spatiotemporal", "temporal_spatial", "rnn_feedback"):
            products = multiply_adds(model, sweeps)
            wanted = 8 * GPU_FLOPS / (3 * 2 * products)  # a training step costs three forward passes
            cores, read = wanted / speeds[FOR_A_GPU], wanted * stored * sweeps.layout.sweeps
            print(
                f"  {model:<18}{products / 1e9:.1f}e9 multiply-adds: {wanted:,.0f} examples/s, "
                f"{cores:.0f} loader cores, {read / 1e9:.1f} GB/s"
            )


if __name__ == "__main__":
    main()
