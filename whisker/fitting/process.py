"""What each process of a run does with the resolved config: set up, build the objects, and train."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from torch import nn

from whisker.fitting.objects import assemble, new_record
from whisker.fitting.resume import command_to_resume
from whisker.runs.run import LAST, RECORD
from whisker.shards.retries import StoreError
from whisker.training.allocator import reusing_freed_memory
from whisker.training.data import Rank
from whisker.training.devices import Devices
from whisker.training.lightning_setup import checked_arguments, join_process_group, make_trainer, quiet_lightning
from whisker.training.precision import agreed_precision
from whisker.training.stops import Stops
from whisker.training.tracking import check_logger
from whisker.training.train import RunFolder, train

NARROW = 1_000_000
"""Weights below which a network's sparse form is many small operations, which a second thread does not speed up."""


def fit_in_process(
    config: Mapping[str, Any],
    out: Path,
    devices: Devices,
    stops: Stops,
    rendezvous: Path | None = None,
    module: nn.Module | None = None,
) -> dict[str, Any]:
    """Train as the config says, carrying on from what ``out`` holds, and return the metrics.

    Parameters
    ----------
    rendezvous
        The file through which processes started on this machine find each other.
    module
        A network to train in place of that of the config.
    """
    with ExitStack() as stack:
        stack.enter_context(quiet_lightning())
        if devices.accelerator == "cpu":
            stack.enter_context(reusing_freed_memory())
        check_logger(config["logger"])
        arguments = checked_arguments(config["trainer"], devices.accelerator)
        callbacks = instantiate(arguments.get("callbacks", []), _convert_="all")
        stack.enter_context(_restoring_torch(devices))
        trainer = make_trainer(arguments, devices, callbacks, out)
        rank = Rank(trainer.global_rank, devices.world_size, trainer.strategy.root_device)

        source = out if (out / RECORD).exists() or config["resume"] is None else Path(config["resume"])
        scorer, options = assemble(config, arguments, rank, source, module)
        # Threads buy wall time with CPU time, so a budget of that goes furthest on one.
        if devices.accelerator == "cpu" and (options.length.budget or _suits_one_thread(config, scorer.network)):
            torch.set_num_threads(1)
        if rendezvous is not None:
            join_process_group(devices, rendezvous)
        if devices.world_size > 1:
            trainer.strategy.setup_environment()  # the tasks of srun or torchrun meet here
        if config["trainer"]["precision"] == "auto":
            arguments["precision"] = agreed_precision(rank.device)
            if arguments["precision"] != trainer.precision:
                trainer = make_trainer(arguments, devices, callbacks, out)
        record = new_record(config, scorer, options, arguments["precision"])
        rebuild = {"model": config["model"], "inputs": scorer.data.network_arguments, "seed": config["seed"]}
        folder = RunFolder(out, source, record, config, config["logger"], rebuild)

        try:
            metrics = train(trainer, scorer, options, folder, stops, config["test"])
        except StoreError as error:
            saved = "The run has a checkpoint." if (out / LAST).exists() else "The run had not yet saved a step."
            advice = f"Once the data can be read, carry on: {command_to_resume(config, out)}"
            raise StoreError(f"{str(error).rstrip('.')}. {saved} {advice}") from error
    if devices.world_size > 1:
        torch.distributed.destroy_process_group()
    return metrics


def _restoring_torch(devices: Devices) -> ExitStack:
    """Training seeds torch and may change its threads and its choice of algorithms. The caller gets theirs back."""
    stack = ExitStack()
    # Reading a GPU's generator would start CUDA on it, so that is done only where the caller has started it already.
    started = devices.accelerator == "cuda" and torch.cuda.is_initialized()
    stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count()) if started else []))
    stack.enter_context(torch.enable_grad())
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
    stack.callback(_set_deterministic, torch.get_deterministic_debug_mode())
    return stack


def _set_deterministic(mode: int) -> None:
    if mode != torch.get_deterministic_debug_mode():
        torch.set_deterministic_debug_mode(mode)


def _suits_one_thread(config: Mapping[str, Any], network: Any) -> bool:
    narrow = sum(weight.numel() for weight in network.parameters()) < NARROW
    sparse = config["model"].get("sparse", getattr(network, "sparse", False))
    return narrow and bool(sparse) and "OMP_NUM_THREADS" not in os.environ
