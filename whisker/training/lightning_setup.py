"""From the ``trainer`` config to a `lightning.Trainer`."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch import distributed

from whisker.checks import number, one_of, whole_number
from whisker.errors import InputError
from whisker.training.devices import Devices
from whisker.training.precision import automatic_precision, has_native_bfloat16

log = logging.getLogger(__name__)

# These go to Lightning as they are.
_PASSED = (
    *("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm", "max_time", "sync_batchnorm"),
    *("deterministic", "benchmark", "detect_anomaly", "profiler", "enable_model_summary", "num_sanity_val_steps"),
)
# The run works these out, as it keeps its own place in the data. All but the last two have Lightning's meaning.
_INTERPRETED = (
    *("accelerator", "devices", "num_nodes", "strategy", "precision", "callbacks", "max_epochs", "max_steps"),
    *("limit_train_batches", "limit_val_batches", "limit_test_batches", "check_val_every_n_epoch", "fast_dev_run"),
    *("log_every_n_steps", "enable_progress_bar", "cpu_minutes", "capture"),
)
_LOG_LEVELS = {
    "lightning.pytorch": logging.WARNING,
    "lightning.fabric": logging.WARNING,
    "lightning.pytorch.profilers": logging.INFO,  # these two speak only if they were asked for
    "lightning.pytorch.callbacks.model_summary": logging.INFO,
}
_PRECISIONS = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}


def checked_arguments(trainer: Mapping[str, Any], accelerator: str) -> dict[str, Any]:
    """The checked arguments, with ``precision`` and ``fast_dev_run`` worked out.

    An automatic precision is that of this process's hardware. Processes agree on one later, once they have met.
    """
    valid = sorted(_PASSED + _INTERPRETED)
    for name in trainer:
        if name not in valid:
            raise InputError(f"trainer.{name} cannot be set. Choose from: {', '.join(valid)}.")
    arguments = dict(trainer)
    one_of("trainer.strategy", trainer["strategy"], ("auto", "ddp", "ddp_find_unused_parameters_true"))
    whole_number("trainer.log_every_n_steps", trainer["log_every_n_steps"])
    one_of("trainer.capture", trainer.get("capture", False), (True, False))
    if trainer["gradient_clip_val"] is not None:
        number("trainer.gradient_clip_val", trainer["gradient_clip_val"], 0)
    if not isinstance(trainer.get("max_time"), str | Mapping | None):
        raise InputError(f"trainer.max_time={trainer['max_time']} must be days:hours:minutes:seconds, as 00:01:30:00.")
    fast_dev_run = arguments.pop("fast_dev_run", False)
    if fast_dev_run:
        batches = 1 if fast_dev_run is True else fast_dev_run
        arguments |= dict.fromkeys(("max_steps", "limit_val_batches", "limit_test_batches"), batches)
    precision = _PRECISIONS.get(str(trainer["precision"]), trainer["precision"])
    one_of("trainer.precision", precision, ("auto", *_PRECISIONS.values()))
    if precision == "auto":
        precision = automatic_precision(accelerator, has_native_bfloat16(accelerator))
    elif precision == "bf16-mixed" and not has_native_bfloat16(accelerator):
        log.warning("This hardware only emulates bfloat16, which is slower than trainer.precision=32-true.")
    elif precision == "16-mixed" and accelerator == "cpu":
        log.warning("On most CPUs, float16 is much slower than trainer.precision=32-true.")
    return arguments | {"precision": precision}


def make_trainer(arguments: Mapping[str, Any], devices: Devices, callbacks: Any, out: Path) -> Trainer:
    """A trainer that only steps: epochs, validation, checkpoints and logging are the `Learner`'s."""
    strategy: Any = "auto"
    if devices.world_size > 1:
        strategy = DDPStrategy(find_unused_parameters=arguments["strategy"] == "ddp_find_unused_parameters_true")
    # Naming the environment stops Lightning from guessing one, and from requeueing with checkpoints of its own.
    environment: Any = LightningEnvironment()
    if devices.launcher == "srun":
        if "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise InputError("Ask SLURM for one task for each device with --ntasks-per-node, rather than --ntasks.")
        environment = SLURMEnvironment(auto_requeue=False)
    elif devices.launcher == "torchrun":
        environment = TorchElasticEnvironment()
    plugins = [environment]
    if arguments["precision"] != "32-true":  # given only its name, Lightning would make a CPU's float16 into bfloat16
        plugins.append(MixedPrecision(arguments["precision"], devices.accelerator))
    passed = {name: arguments[name] for name in _PASSED if name in arguments}
    try:
        return Trainer(
            accelerator=devices.accelerator,
            devices=devices.per_node,
            num_nodes=devices.nodes,
            strategy=strategy,
            plugins=plugins,
            callbacks=callbacks,
            max_epochs=-1,
            min_epochs=0,
            min_steps=1,  # so that even the shortest max_time leaves a network to score
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            default_root_dir=out,
            enable_model_summary=passed.pop("enable_model_summary", False),
            **passed,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"Lightning refuses the trainer's settings: {error}") from error


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Leave out its banners, and its advice about what the run has already seen to."""
    with ExitStack() as stack, warnings.catch_warnings():
        for name, level in _LOG_LEVELS.items():
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("ignore", "Your `IterableDataset` has `__len__` defined")
        warnings.filterwarnings("ignore", ".*LeafSpec.*")
        yield


def join_process_group(devices: Devices, rendezvous: Path) -> None:
    """Join this machine's other processes through a file, so that no port is opened to the network or fought over."""
    rank = int(os.environ["RANK"])
    if devices.accelerator == "cuda":
        torch.cuda.set_device(devices.per_node[rank] if isinstance(devices.per_node, list) else rank)
    store = distributed.FileStore(str(rendezvous), devices.world_size)
    backend = "nccl" if devices.accelerator == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=devices.world_size)
