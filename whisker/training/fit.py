"""A run from start to end, as each of its processes goes through it: check, train, score."""

import inspect
import logging
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml
from hydra.utils import instantiate
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer

from whisker.checks import number, one_of, whole_number
from whisker.errors import InputError
from whisker.files import PARTIAL, replacing, write_text
from whisker.release import VERSION
from whisker.runs.checkpoints import read_checkpoint
from whisker.runs.load import build, build_network
from whisker.runs.run import CONFIG, LAST, METRICS, MODEL, RECORD, Record, Run
from whisker.training.allocator import keep_freed_memory
from whisker.training.data import Data, Rank
from whisker.training.devices import Devices
from whisker.training.learner import Learner, TrainOptions
from whisker.training.lightning_setup import make_trainer, meet, quiet_lightning, settled
from whisker.training.losses import Loss
from whisker.training.rdms import rdm_scores
from whisker.training.run_length import RunLength, limited
from whisker.training.run_writer import RunWriter
from whisker.training.scoring import Scorer
from whisker.training.stops import Stops
from whisker.training.tracking import check_logger, tracking

log = logging.getLogger(__name__)

Config = Mapping[str, Any]

NARROW = 1_000_000
"""Weights below which a network's sparse form is many small operations, which a second thread does not speed up."""


def fit(
    config: Config, out: Path, placement: Devices, stops: Stops, meeting: Path | None = None, cpu_before: float = 0.0
) -> dict[str, Any]:
    """Train as the resolved config says, carrying on from what ``out`` holds, and return the metrics.

    Parameters
    ----------
    meeting
        The file through which processes started on this machine find each other.
    """
    if placement.accelerator == "cpu":
        keep_freed_memory()
    with quiet_lightning(), _explained(), ExitStack() as stack:
        check_logger(config["logger"])
        arguments = settled(config["trainer"], placement.accelerator)
        trainer = make_trainer(arguments, placement, out)
        share = Rank(trainer.global_rank, placement.world_size, trainer.strategy.root_device)
        scorer, options = _assemble(config, arguments, share)
        # Threads buy wall time with CPU time, so a budget of that goes furthest on one.
        if placement.accelerator == "cpu" and (options.length.budget or _suits_one_thread(config, scorer.network)):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        record = _record(config, scorer, options, arguments["precision"])

        source = out if (out / RECORD).exists() or config["resume"] is None else Path(config["resume"])
        if (source / RECORD).exists():
            record = _continued(record, Run.open(source), in_place=source == out)
        state = read_checkpoint(source / LAST) if (source / LAST).exists() else None
        if state is None:
            scorer.data.adapt(scorer.network)
        try:
            learner = Learner(scorer, options, stops, state, cpu_before)
        except (RuntimeError, KeyError, TypeError) as error:
            raise InputError(f"{source / LAST} does not belong to the network in its config: {error}") from error

        if meeting is not None:
            meet(placement, meeting)
        if share.rank == 0:
            _start_folder(out, source, config, record, scorer.data)
            rebuild = {"model": config["model"], "inputs": scorer.data.network_arguments, "seed": config["seed"]}
            learner.writer = RunWriter(out, record, rebuild, stack.enter_context(tracking(config, record, out)))
            learner.writer.catch_up(learner.history)
            _introduce(record, learner, placement)
        _train(trainer, learner, stops)
        metrics = _score(learner, record, config["test"])
    metrics["cpu_seconds"] = round(learner.cpu_seconds(), 2)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    return metrics


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MisconfigurationException as error:
        raise InputError(f"Lightning refuses the trainer's settings: {error}") from error
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The device ran out of memory. trainer.accumulate_grad_batches=4 cuts each batch in four and leaves the "
            f"result as it was; it may be added when resuming. PyTorch says: {error}"
        ) from error


def _assemble(config: Config, arguments: Config, share: Rank) -> tuple[Scorer, TrainOptions]:
    """Build the parts, the cheap ones first, and check that they suit each other."""
    one_of("test", config["test"], (True, False))
    rdm = {name: whole_number(f"rdm.{name}", config["rdm"][name], least=2) for name in ("examples", "units")}
    checkpoint_seconds = 60 * number("checkpoint_minutes", config["checkpoint_minutes"], 0)
    limits = {name: arguments.get(name) for name in ("limit_val_batches", "limit_test_batches")}
    for name, limit in limits.items():
        limited(1, limit, name)
    RunLength.plan(2**62, config["batch_size"], share.world_size, arguments)
    optimizer = _optimizer(config["optimizer"], arguments["precision"], share.device)
    schedule, loss = _part(config, "schedule"), _part(config, "loss")
    data = _part(config, "dataset")
    if loss.kind != data.kind:
        raise InputError(
            f"The loss {type(loss).__name__} is for {loss.kind}, but the dataset {type(data).__name__} holds "
            f"{data.kind}. Leave loss= and dataset= off to get the model's own."
        )
    loss.prepare(data)
    watched = tuple(split for split in ("val", "dev") if split in data.counts)
    if not watched:
        raise InputError("The dataset has neither val nor dev examples, so no checkpoint could be chosen.")
    length = RunLength.plan(data.counts["train"], config["batch_size"], share.world_size, arguments)

    network, sizes = _network(config, data, loss)
    scorer = Scorer(network, loss, data, share, length.batch_size, sizes, limits)
    options = TrainOptions(
        length=length,
        schedule=schedule,
        optimizer=optimizer,
        seed=config["seed"],
        chosen_by=f"{watched[-1]}/{loss.score}",
        watched=watched,
        rdm=rdm,
        checkpoint_seconds=checkpoint_seconds,
        log_every=arguments["log_every_n_steps"],
        show_progress=arguments.get("enable_progress_bar", True),
    )
    return scorer, options


def _part(config: Config, name: str) -> Any:
    try:
        return build(config[name])
    except TypeError as error:
        raise InputError(f"The settings of {name} do not suit {config[name]['_target_']}: {error}") from error


def _optimizer(config: Config, precision: str, device: torch.device) -> Any:
    make = instantiate(config, _partial_=True, _convert_="all")
    # A fused step is several times faster, but it unscales float16 gradients too late for them to be clipped.
    fusable = precision != "16-mixed" and (device.type == "cpu" or make.func.__name__ != "Adagrad")
    if fusable and "fused" in inspect.signature(make).parameters and "fused" not in config:
        make = partial(make, fused=True)
    try:
        make([torch.zeros(1, requires_grad=True)])
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The settings of optimizer do not suit {config['_target_']}: {error}") from error
    return make


def _network(config: Config, data: Data, loss: Loss) -> tuple[Any, dict[str, int]]:
    """The network and its layers' sizes, found by showing it two examples."""
    batch = data.on_device(next(iter(data.batches("train", 2, Rank()))))
    torch.manual_seed(config["seed"])
    try:
        network: Any = build_network(config["model"], data.network_arguments)
        if not hasattr(network, "observe"):
            raise InputError(
                f"{type(network).__name__} has no method `observe`, which gives the output and each layer's responses. "
                "Derive it from whisker.networks.base.TactileNetwork: see docs/extending.md."
            )
        with torch.no_grad():
            output, activations = network.eval().observe(data.inputs(batch), **data.options(batch))
    except (TypeError, RuntimeError, IndexError) as error:
        if (odd := re.search(r"unexpected keyword argument '(\w+)'", str(error))) and odd[1] in config["model"]:
            raise InputError(
                f"The network {config['network']['name']} has no option model.{odd[1]}, which its config, the recipe "
                "or the command line sets."
            ) from error
        raise InputError(
            f"The network {config['network']['name']} cannot take this dataset's examples, which have the shape "
            f"{tuple(data.inputs(batch).shape[1:])}. {type(error).__name__}: {error}"
        ) from error
    loss.check(output, data)
    return network.train(), {layer: responses[0].numel() for layer, responses in activations.items()}


def _suits_one_thread(config: Config, network: Any) -> bool:
    narrow = sum(weight.numel() for weight in network.parameters()) < NARROW
    sparse = config["model"].get("sparse", getattr(network, "sparse", False))
    return narrow and bool(sparse) and "OMP_NUM_THREADS" not in os.environ


def _record(config: Config, scorer: Scorer, options: TrainOptions, precision: str) -> Record:
    network, identity = scorer.network, config["network"]
    return Record(
        id=uuid.uuid4().hex[:12],
        kind=scorer.data.kind,
        model=identity["name"],
        label=identity.get("label") or identity["name"],
        family=identity.get("family", "other"),
        published=identity.get("published") or {},
        size=config["size"],
        experiment=config["choices"].get("experiment"),
        seed=config["seed"],
        parameters=sum(weight.numel() for weight in network.parameters() if weight.requires_grad),
        units=network.units() if hasattr(network, "units") else sum(scorer.sizes.values()),
        layers=list(scorer.sizes),
        dataset=scorer.data.identity,
        chosen_by=options.chosen_by,
        precision=precision,
        devices=scorer.share.world_size,
        versions={"vibrissa": VERSION, "torch": version("torch"), "lightning": version("lightning")},
    )


def _continued(record: Record, earlier: Run, in_place: bool) -> Record:
    if earlier.record.dataset["fingerprint"] != record.dataset["fingerprint"]:
        raise InputError(
            f"The run in {earlier.path} was trained on other data than {record.dataset['location']} now holds "
            f"(fingerprint {earlier.record.dataset['fingerprint']}, not {record.dataset['fingerprint']}). "
            "If its dataset has moved, give dataset.path=."
        )
    return replace(record, id=earlier.record.id) if in_place else record


def _start_folder(out: Path, source: Path, config: Config, record: Record, data: Data) -> None:
    """Everything has been checked, so now the folder may change."""
    for leftover in out.rglob(f".*{PARTIAL}"):
        leftover.unlink()
    (out / METRICS).unlink(missing_ok=True)
    write_text(out / CONFIG, yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True))
    if source != out:
        for path in filter(Path.exists, [*source.glob("rdms/epoch*/*"), source / MODEL, source / LAST]):
            with path.open("rb") as original, replacing(out / path.relative_to(source)) as copy:
                shutil.copyfileobj(original, copy)
    data.keep(out)
    record.write(out)


def _introduce(record: Record, learner: Learner, placement: Devices) -> None:
    length, step = learner.length, learner.history.step
    recipe = f"experiment={record.experiment}" if record.experiment else "default recipe"
    duration = f"{length.budget / 60:g} CPU minutes" if length.budget else f"{length.epoch_of(length.steps)} epochs"
    log.info(
        f"{record.model}, size={record.size}, {recipe}"
        f": {record.parameters:,} parameters, {learner.data.counts['train']:,} training examples, "
        f"{duration}, on {record.devices} x {placement.accelerator} in {record.precision}"
    )
    if step:
        log.info(f"Carrying on after step {step:,}" + ("" if length.budget else f" of {length.steps:,}"))


def _train(trainer: Trainer, learner: Learner, stops: Stops) -> None:
    if learner.is_done:
        trainer.strategy.setup_environment()  # the processes must still meet, to score
        return
    try:
        with stops.deferred():
            trainer.fit(learner)
    finally:
        learner.close_progress()


def _score(learner: Learner, record: Record, test: bool) -> dict[str, Any]:
    """Score the chosen network in float32, so that `whisker.load_model` gives the very same predictions."""
    writer, scorer, watched = learner.writer, learner.scorer, learner.options.watched
    chosen_epoch = writer.restore_chosen(scorer.network) if writer else None
    learner.to(scorer.share.device)
    learner.copy_from_first_process()
    splits = [*watched, *(split for split in ("test", "repeats") if test and split in scorer.data.counts)]
    scored = {split: scorer.examine(split) for split in splits}

    found: dict[str, Any] = {"parameters": record.parameters, "units": record.units}
    for split, result in scored.items():
        assert result.predictions is not None
        found |= result.scores | {f"{split}/examples": len(result.predictions["index"])}
    found |= scorer.data.conclude({split: result.predictions or {} for split, result in scored.items()})
    rdms, last = scored[watched[0]].rdms, learner.history.epochs[-1]
    assert rdms is not None
    found |= rdm_scores(rdms) | {"epochs": last["epoch"], "steps": last["step"], "chosen_epoch": chosen_epoch}
    metrics = {name: None if isinstance(value, float) and math.isnan(value) else value for name, value in found.items()}
    if writer:
        writer.results(scored)
        writer.tracker.summarise(metrics, record.layers, last)
        predictions = scored[splits[-1]].predictions
        if predictions is not None and "logits" in predictions:
            writer.tracker.confusion(
                scorer.data.network_arguments["classes"], predictions["label"], predictions["logits"]
            )
    return metrics
