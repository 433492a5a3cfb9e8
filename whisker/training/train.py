"""Training from start to end, as each of a run's processes goes through it: train, choose a network, score it."""

import logging
import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer

from whisker.errors import InputError
from whisker.files import remove_partial_files, replacing
from whisker.runs.checkpoints import read_checkpoint, write_checkpoint
from whisker.runs.collapse import collapse_of
from whisker.runs.run import LAST, METRICS, MODEL, RECORD, SHARDS, Record, Run, read_config, write_config
from whisker.runs.scores import balanced_scores
from whisker.training.data import Data
from whisker.training.learner import Learner, TrainOptions
from whisker.training.precision import exact_float32
from whisker.training.rdms import rdm_scores
from whisker.training.run_length import History, RunLength
from whisker.training.run_writer import RunWriter
from whisker.training.scoring import Scorer
from whisker.training.stops import Stops
from whisker.training.tracking import tracking

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunFolder:
    """Where a run is written, and what is stored with it.

    Attributes
    ----------
    source
        The folder whose checkpoint the run carries on from, if it has one. Usually this is ``path`` itself.
    config
        Plain values that describe the run. Training stores them and sends them to W&B as ``logger`` says.
    rebuild
        What `whisker.load_model` needs besides the weights.
    """

    path: Path
    source: Path
    record: Record
    config: Mapping[str, Any]
    logger: Mapping[str, Any]
    rebuild: Mapping[str, Any]


def train(
    trainer: Trainer, scorer: Scorer, options: TrainOptions, folder: RunFolder, stops: Stops, test: bool
) -> dict[str, Any]:
    """Train the scorer's network, leave it with the chosen weights, and return its metrics.

    Parameters
    ----------
    test
        Whether the test splits are scored too.
    """
    record = _continued(folder)
    learner = _learner(scorer, options, stops, folder.source)
    if torch.distributed.is_initialized():
        torch.distributed.barrier()  # no process may still be reading the folder when the first one changes it
    with _explained(), ExitStack() as stack:
        if scorer.rank.is_first:
            _start_folder(folder, record, scorer.data)
            tracker = stack.enter_context(tracking(folder.logger, folder.config, record, folder.path))
            learner.writer = RunWriter(folder.path, record, folder.rebuild, tracker)
            learner.writer.catch_up(learner.history)
            _introduce(record, learner)
        _take_steps(trainer, learner, stops)
        metrics = _score(learner, record, test)
    metrics["cpu_seconds"] = round(learner.cpu_seconds(), 2)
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


def _continued(folder: RunFolder) -> Record:
    """The run's record. One that carries on in its own folder keeps its id."""
    record = folder.record
    if not (folder.source / RECORD).exists():
        return record
    earlier = Run.open(folder.source).record
    if earlier.dataset["fingerprint"] != record.dataset["fingerprint"]:
        raise InputError(
            f"The run in {folder.source} was trained on other data than {record.dataset['location']} now holds "
            f"(fingerprint {earlier.dataset['fingerprint']}, not {record.dataset['fingerprint']}). "
            "If its dataset has moved, give dataset.path=."
        )
    record = replace(record, started_from=earlier.started_from)
    return replace(record, id=earlier.id) if folder.source == folder.path else record


def _learner(scorer: Scorer, options: TrainOptions, stops: Stops, source: Path) -> Learner:
    if (source / MODEL).exists():
        read_checkpoint(source / MODEL)  # a damaged one is refused now, while the folder is as it was
    if not (source / LAST).exists():
        scorer.data.adapt(scorer.network)
        return Learner(scorer, options, stops, None)
    state = read_checkpoint(source / LAST)
    try:
        learner = Learner(scorer, options, stops, state)
    except (RuntimeError, KeyError, TypeError) as error:
        raise InputError(f"{source / LAST} does not belong to the network in its config: {error}") from error
    _check_length(learner.length, learner.history, source)
    return learner


def _check_length(length: RunLength, history: History, source: Path) -> None:
    """Training cannot be taken back, and the stored config must describe the results beside it."""
    earlier_minutes = read_config(source)["trainer"].get("cpu_minutes")
    is_cut = length.budget is not None and (earlier_minutes is None or length.budget < 60 * earlier_minutes)
    if history.step > length.steps or (is_cut and length.is_over(history.step, history.cpu_seconds)):
        raise InputError(
            f"The run in {source} has already trained for {length.epoch_of(history.step)} epochs ({history.step:,} "
            f"steps, {history.cpu_seconds / 60:.2g} CPU minutes), which is beyond the limit that you give. Nothing in "
            "it was changed. For a shorter run, leave resume= off."
        )


def _start_folder(folder: RunFolder, record: Record, data: Data) -> None:
    """Everything has been checked, so now the folder may change."""
    out, source = folder.path, folder.source
    remove_partial_files(out)
    (out / METRICS).unlink(missing_ok=True)
    write_config(out, folder.config)
    if source != out:
        for file in [*source.glob("rdms/epoch*/*"), *source.glob(f"{SHARDS}/*")]:
            with file.open("rb") as original, replacing(out / file.relative_to(source)) as copy:
                shutil.copyfileobj(original, copy)
    is_signed = source == out and (out / RECORD).exists() and Run.open(out).record.signs_checkpoints
    for name in (MODEL, LAST):
        if not is_signed and (source / name).exists():
            write_checkpoint(out / name, read_checkpoint(source / name) | {"run": record.id})
    data.keep(out)
    record.write(out)


def _introduce(record: Record, learner: Learner) -> None:
    length, step = learner.length, learner.history.step
    recipe = f"experiment={record.experiment}" if record.experiment else "default recipe"
    duration = f"{length.budget / 60:g} CPU minutes" if length.budget else f"{length.epoch_of(length.steps)} epochs"
    log.info(
        f"{record.model}, size={record.size}, {recipe}"
        f": {record.parameters:,} parameters, {learner.data.counts['train']:,} training examples, "
        f"{duration}, on {record.devices} x {learner.scorer.rank.device.type} in {record.precision}"
    )
    if step:
        total = "" if length.budget else f" of {length.steps:,}"
        log.info(f"Carrying on after step {step:,}{total}")


def _take_steps(trainer: Trainer, learner: Learner, stops: Stops) -> None:
    if learner.is_done:
        trainer.strategy.setup_environment()  # the processes must still meet, to score
        return
    try:
        with stops.deferred():
            trainer.fit(learner)
    finally:
        learner.close_progress()


@exact_float32()
def _score(learner: Learner, record: Record, test: bool) -> dict[str, Any]:
    """Score the chosen network in float32, so that `whisker.load_model` gives the very same predictions."""
    writer, scorer, watched = learner.writer, learner.scorer, learner.options.watched
    chosen_epoch = writer.restore_chosen(scorer.network) if writer else None
    learner.to(scorer.rank.device)
    learner.copy_from_first_process()
    splits = [*watched, *(split for split in ("test", "repeats") if test and split in scorer.data.counts)]
    scored = {split: scorer.predict(split) for split in splits}

    found: dict[str, Any] = {"parameters": record.parameters, "units": record.units}
    for split, result in scored.items():
        assert result.predictions is not None
        found |= result.scores | {f"{split}/examples": len(result.predictions["index"])}
        found |= {f"{split}/{name}": value for name, value in balanced_scores(result.predictions).items()}
    stored = {split: result.predictions or {} for split, result in scored.items()}
    score, output = scorer.loss.score, scorer.loss.output
    for baseline, results in scorer.loss.baselines(splits).items():
        for split, result in results.items():
            found[f"{split}/{baseline}_{score}"] = result.scores[f"{split}/{score}"]
            stored[split][f"{baseline}_{output}"] = result.predictions[output]
    found |= scorer.data.conclude(stored)
    rdms, last = scored[watched[0]].rdms, learner.history.epochs[-1]
    assert rdms is not None
    found |= rdm_scores(rdms) | {"epochs": last["epoch"], "steps": last["step"], "chosen_epoch": chosen_epoch}
    if record.kind != "spikes":
        found["collapsed"] = collapse_of(found, last, {split: stored[split] for split in watched}) is not None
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
