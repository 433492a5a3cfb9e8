"""The WebDataset pipeline beside WebDataset's own reader, and training from a web server that keeps failing."""

import argparse
import io
import itertools
import json
import multiprocessing
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import webdataset

import whisker
from benchmarks.timing import examples_per_second
from benchmarks.web_server import PASSING, Server, failing
from whisker.runs.checkpoints import read_checkpoint
from whisker.shards.manifest import Manifest
from whisker.tasks.dataset import builtin_dataset

BATCH = 64


def stock_batches(manifest: Manifest, location: str) -> Iterable[Any]:
    """WebDataset's own reader on the same shards, with the manual's lines for an example, and a shuffle buffer."""
    shape = manifest.layout.shape

    def decode(sample: dict[str, Any]) -> tuple[np.ndarray, int]:
        stored = np.load(io.BytesIO(sample["signals.npy"]))
        touched = np.unpackbits(stored["touched"], count=int(np.prod(shape[:3]))).astype(bool)
        signals = np.zeros(shape, np.float32)
        signals.reshape(len(touched), -1)[touched] = stored["values"].astype(np.float32) * stored["unit"]
        return signals, json.loads(sample["json"])["label"]

    urls = [f"{location}/{shard.name}" for shard in manifest.split("train").shards]
    return webdataset.WebDataset(urls, shardshuffle=False).shuffle(100).map(decode).batched(BATCH)


@contextmanager
def served_apart(folder: str, ranges: bool) -> Iterator[str]:
    """The URL of a server in a process of its own, whose CPU time is not counted while it runs."""
    with Server(folder, ranges) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield server.url
        finally:
            process.kill()
            process.join()


def compare_speeds(folder: str, seconds: float) -> None:
    manifest = Manifest.read(folder)

    def ours(location: str, **options: Any) -> Iterable[Any]:
        return whisker.open_pipeline(location, batch_size=BATCH, stream=True, **options).to_tuple("signals", "label")

    def sizes(batches: Iterable[Any]) -> Iterable[int]:
        return (len(labels) for _, labels in batches)

    with served_apart(folder, True) as url, served_apart(folder, False) as plain_url:
        cases = {
            "WebDataset's reader, from disk": stock_batches(manifest, folder),
            "open_pipeline, from disk": ours(folder),
            "WebDataset's reader, from a server": stock_batches(manifest, url),
            "open_pipeline, from a server": ours(url),
            "  with run_length=16": ours(url, run_length=16),
            "  from one that takes no ranges": ours(plain_url),
        }
        print(f"{'':<38}{'examples/CPU s':>15}")
        for name, batches in cases.items():
            print(f"{name:<38}{examples_per_second(partial(sizes, batches), seconds):15,.0f}", flush=True)


@contextmanager
def unreliable(folder: str, down_seconds: float, training: Callable[[], bool]) -> Iterator[tuple[str, Counter[Any]]]:
    """A server that fails a tenth of its requests. Once training is under way it stalls once, and goes down once."""
    faults, requests, tenth = Counter[Any](), itertools.count(), failing(0.1, [f for f in PASSING if f != "stall"])

    def restart() -> None:
        servers[0].stop()
        time.sleep(down_seconds)
        servers.append(Server(folder, fault=fault, port=servers[0].server_port).start())
        faults["outage"] += 1

    def fault(request: Any) -> Any:
        number = next(requests) if training() else None
        if number == 300:
            threading.Thread(target=restart).start()
        kind = "stall" if number == 100 else tenth(request)
        faults[kind] += 1
        return kind

    servers = [Server(folder, fault=fault).start()]
    try:
        yield servers[0].url, faults
    finally:
        servers[-1].stop()


def serve_unreliably(folder: str, down_seconds: float, out: Path, pipe: Any) -> None:
    with unreliable(folder, down_seconds, (out / "run.json").exists) as (url, faults):
        pipe.send(url)
        pipe.recv()
        pipe.send(faults)


def compare_weights(folder: str, scratch: Path, model: str, down_seconds: float) -> None:
    def trained(location: str, out: Path, **dataset: Any) -> dict[str, torch.Tensor]:
        options = {"trainer.max_epochs": 1, "logger": "none"} | {f"dataset.{k}": v for k, v in dataset.items()}
        whisker.fit(model, location, out=out, options=options, progress=False)
        return read_checkpoint(out / "last.ckpt")["weights"]

    expected, processes = trained(folder, scratch / "disk"), multiprocessing.get_context("fork")
    for workers in ("auto", 2):
        # In a process of its own, or the loader's forked workers would keep its port open while it is down.
        out, (ours, theirs) = scratch / str(workers), processes.Pipe()
        server = processes.Process(target=serve_unreliably, args=(folder, down_seconds, out, theirs), daemon=True)
        server.start()
        weights = trained(ours.recv(), out, stream=True, workers=workers)
        ours.send("stop")
        faults = ours.recv()
        server.join()
        outages, requests = faults.pop("outage", 0), faults.total()
        difference = max(float((weights[name] - expected[name]).abs().max()) for name in expected)
        print(
            f"dataset.workers={workers}: {requests - faults[None]:,} of {requests:,} requests failed, with {outages} "
            f"outage of {down_seconds:g} s. The weights differ from those from disk by at most {difference:g}.",
            flush=True,
        )
        if difference or not outages:
            raise SystemExit("The weights differ, or the dataset is too small for the server to go down.")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", help="a dataset's folder; by default the built-in one")
    parser.add_argument("--only", choices=("speed", "faults"), help="run one of the two parts")
    parser.add_argument("--model", default="rnn_feedback", help="the network, which is trained for an epoch")
    parser.add_argument("--down", type=float, default=30, help="seconds for which the server is down")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time to spend on each reader, at least")
    args = parser.parse_args(argv)
    folder = str(Path(args.dataset or builtin_dataset()).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"VIBRISSA_CACHE": scratch, "no_proxy": "127.0.0.1"}
        if args.only != "faults":
            compare_speeds(folder, args.seconds)
        if args.only != "speed":
            compare_weights(folder, Path(scratch), args.model, args.down)


if __name__ == "__main__":
    main()
