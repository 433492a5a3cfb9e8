"""The one LightningModule, for every network, loss and dataset.

A run's place is a single number, its optimiser steps. The epoch, the next batch, the learning rate and dropout's
random numbers all follow from it, so a resumed run takes exactly the steps that an uninterrupted one would have.
Under a budget of CPU time, the rate and the end follow from the time spent as well.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, distributed, nn

from whisker.clock import cpu_seconds
from whisker.errors import InputError
from whisker.progress import progress_bar
from whisker.shards.retries import StoreError
from whisker.training.capture import Captured
from whisker.training.data import Batch, Batches
from whisker.training.loader import ReadAhead
from whisker.training.precision import exact_float32, widest_float
from whisker.training.run_length import History, RunLength
from whisker.training.run_writer import RunWriter
from whisker.training.schedules import Schedule
from whisker.training.scoring import Scorer, computed, new_metric, seed_device
from whisker.training.stops import Stopped, Stops


@dataclass(frozen=True)
class TrainOptions:
    """How a network is trained and watched.

    Attributes
    ----------
    optimizer
        Makes the optimiser from the parameters.
    chosen_by
        The score that chooses the checkpoint and that the schedule watches.
    watched
        The splits scored after each epoch. The first gives the RDMs, from as much of it as ``rdm`` says.
    capture
        Whether the network's training passes are replayed from CUDA graphs.
    """

    length: RunLength
    schedule: Schedule
    optimizer: Any
    seed: int
    chosen_by: str
    watched: tuple[str, ...]
    rdm: dict[str, int]
    checkpoint_seconds: float
    log_every: int
    show_progress: bool
    capture: bool = False


class Learner(LightningModule):
    """Trains the scorer's network.

    Parameters
    ----------
    state
        The contents of last.ckpt, to carry on from.
    """

    def __init__(self, scorer: Scorer, options: TrainOptions, stops: Stops, state: Mapping[str, Any] | None) -> None:
        super().__init__()
        self.network, self.loss = scorer.network, scorer.loss
        self.scorer, self.data, self.rank = scorer, scorer.data, scorer.rank
        self.options, self.length = options, options.length
        self.writer: RunWriter | None = None
        self.history = History(**state["history"]) if state else History()
        self._stops, self._state = stops, state
        self._cpu_earlier = self.history.cpu_seconds
        if state:
            self.load_state_dict(state["weights"])
        if self.history.epochs and self.history.epochs[-1]["step"] % self.length.steps_per_epoch and not self.is_done:
            self.history.epochs.pop()  # a limit cut that epoch short, and now it will be completed

    @property
    def is_done(self) -> bool:
        return self._is_at_end or self.options.schedule.is_over(self.history.column(self.options.chosen_by))

    @property
    def _is_at_end(self) -> bool:
        return self.length.is_over(self.history.step, self.history.cpu_seconds)

    def cpu_seconds(self) -> float:
        """Of all processes, and from before the run was resumed. Every process must call this."""
        return self._cpu_earlier + self._over_processes([self._own_cpu_seconds()], "SUM")[0]

    def _own_cpu_seconds(self) -> float:
        """Of this process alone, since the run was started or last resumed."""
        return cpu_seconds()

    def _expected_steps(self) -> int:
        return self.length.expected_steps(self.history.step, self.history.cpu_seconds)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = self.options.optimizer([weight for weight in self.parameters() if weight.requires_grad])
        if self._state:
            # The settings stay as configured for this hardware; only what was learned is restored.
            optimizer.load_state_dict(optimizer.state_dict() | {"state": self._state["optimizer"]})
        return optimizer

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        # Lightning leaves a fused optimiser to unscale float16's gradients itself, too late for them to be clipped.
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler is not None and optimizer.defaults.get("fused"):
            scaler.unscale_(optimizer)

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        # Lightning refuses to clip for a fused optimiser in any mixed precision.
        if gradient_clip_val:
            clip = nn.utils.clip_grad_value_ if gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            clip(optimizer.param_groups[0]["params"], gradient_clip_val)

    def train_dataloader(self) -> Batches:
        length, step = self.length, self.history.step
        epoch, done = divmod(step, length.steps_per_epoch)
        steps = min(length.steps_per_epoch - done, length.steps - step)
        batches = self.data.shuffled(length.batch_size, self.rank, self.options.seed, epoch, done * length.accumulate)
        self._batches = ReadAhead(batches, steps, length.accumulate)
        return self._batches

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        return self.data.on_device(batch)

    def on_train_start(self) -> None:
        self._stops.listen()
        self._metrics = {"train": new_metric(self.loss, self.device)}  # in a dict, to stay out of DDP and state_dict
        if self._state:
            if self._state["precision"]:  # only float16 has a state, the scale of its gradients
                self.trainer.precision_plugin.load_state_dict(self._state["precision"])
            if self.rank.is_first:
                for name, total in self._state["train_sums"].items():
                    getattr(self._metrics["train"], name).copy_(total)
        self._state = None
        self._stepped = Captured(self.network) if self.options.capture else None
        self._saved_at = time.monotonic()
        shown = self.options.show_progress and self.rank.is_first
        self.history.cpu_seconds = self.cpu_seconds()
        self._bar = progress_bar("Training", self._expected_steps(), shown, done=self.history.step)

    def on_train_epoch_start(self) -> None:
        self.train()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if batch_idx % self.length.accumulate:
            return
        step, optimizer = self.history.step, self.trainer.optimizers[0]
        factor = self.options.schedule.factor(step, self._expected_steps(), self.history.column(self.options.chosen_by))
        optimizer.param_groups[0]["lr"] = factor * optimizer.defaults["lr"]
        seed_device(self.device, self.options.seed, step, self.rank.rank)
        self._step_loss = torch.zeros((), device=self.device)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        output, loss = self.loss.step(self._stepped or self.network, self.data, batch)
        self._metrics["train"].update(output.detach().float(), batch, loss.detach().float())
        self._step_loss += loss.detach() / self.length.accumulate
        return loss + self.loss.penalty(self.network, batch)

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        if (batch_idx + 1) % self.length.accumulate:
            return
        history = self.history
        history.step += 1
        # One exchange a step, so that all processes stop, save or fail together.
        due = time.monotonic() - self._saved_at >= self.options.checkpoint_seconds
        # If scoring cannot read its examples, the run carries on from the step before it.
        is_scored_next = (history.step + 1) % self.length.steps_per_epoch == 0 or history.step + 1 == self.length.steps
        due |= is_scored_next and self.data.is_streamed
        must_stop = bool(self._stops.pending or self._batches.failure)
        loss, due_anywhere, stopping, spent = self._over_processes(
            [self._step_loss, due, must_stop, self._own_cpu_seconds()], "SUM"
        )
        history.cpu_seconds = self._cpu_earlier + spent
        if not math.isfinite(loss):
            self._diverged("training loss", batch)
        if history.step % self.options.log_every == 0:
            history.losses.append([history.step, loss / self.rank.world_size])
            if self.writer:
                self.writer.batch(history.step, history.losses[-1][1])
        self._bar.set_postfix_str(f"loss {loss / self.rank.world_size:.2f}", refresh=False)
        self._bar.total = history.step if self._is_at_end else self._expected_steps()
        self._bar.update()
        self.trainer.should_stop |= self._is_at_end
        ends_epoch = history.step % self.length.steps_per_epoch == 0 or self._is_at_end
        if (due_anywhere or stopping) and not ends_epoch:
            self._check_weights()
            self._save()

    @exact_float32()
    def on_train_epoch_end(self) -> None:
        history, options, epoch = self.history, self.options, self.length.epoch_of(self.history.step)
        self._check_weights()
        examples = history.step * self.length.accumulate * self.length.batch_size
        rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        row = {"epoch": epoch, "step": history.step, "examples": examples, "learning_rate": rate}
        row |= computed(self._metrics["train"], "train")
        if history.step % self.length.steps_per_epoch == 0:
            self._metrics["train"].reset()
        rdms = None
        if epoch % self.length.validate_every == 0 or self.is_done or self.trainer.should_stop:
            self.copy_from_first_process()
            self.loss.tune(self.network, lambda: self.scorer.measure(options.watched[-1]))
            for split in options.watched:
                with self.trainer.precision_plugin.forward_context():
                    scored = self.scorer.validate(split, options.rdm if split == options.watched[0] else None)
                if not math.isfinite(scored.scores[f"{split}/loss"]):
                    self._diverged(f"{split} loss")
                row |= scored.scores
                rdms = rdms or scored.rdms
            if options.chosen_by not in row:
                raise InputError(
                    f"The loss {type(self.loss).__name__} chooses checkpoints by {self.loss.score!r}, which its metric "
                    f"does not give. Set its `score` to one of those in: {', '.join(scored.scores)}."
                )
        self.trainer.callback_metrics.update({name: torch.tensor(value) for name, value in row.items()})
        history.epochs.append(row)
        if self.is_done and not any(map(math.isfinite, history.column(options.chosen_by))):
            raise InputError(
                f"{options.chosen_by} was undefined in every epoch, so none can be kept. That happens if the examples "
                "that are scored all have the same target. Raise any trainer.limit_val_batches."
            )
        if self.writer:
            self.writer.epoch(history, rdms, self.network)
        self._save()
        self.trainer.should_stop |= self.is_done

    def close_progress(self) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()

    def copy_from_first_process(self) -> None:
        """Give every process the first one's weights and buffers, such as batch norm's running means."""
        if distributed.is_initialized():
            for tensor in self.network.state_dict().values():
                distributed.broadcast(tensor, 0)

    def _save(self) -> None:
        metric = self._metrics["train"]
        with metric.sync_context():
            sums = {name: torch.as_tensor(total).clone() for name, total in metric.metric_state.items()}
        if self.writer:
            learned = {"weights": self.state_dict(), "optimizer": self.trainer.optimizers[0].state_dict()["state"]}
            place = {"history": asdict(self.history), "train_sums": sums}
            self.writer.checkpoint({**learned, **place, "precision": self.trainer.precision_plugin.state_dict()})
        self._saved_at = time.monotonic()
        # This exchange also keeps every process here until the checkpoint is written.
        stop, failed = self._over_processes([self._stops.pending, bool(self._batches.failure)], "MAX")
        if stop:
            raise Stopped(int(stop))
        if failed:
            messages = [str(self._batches.failure or "")] * self.rank.world_size
            if distributed.is_initialized():
                distributed.all_gather_object(messages, messages[0])
            raise StoreError(next(message for message in messages if message))

    def _over_processes(self, values: Sequence[float | Tensor], how: str) -> list[float]:
        """Reduce some numbers, of which one may lie on the device. The host waits for the device just once."""
        if not distributed.is_initialized():
            return [float(value) for value in values]
        on_host = [0.0 if isinstance(value, Tensor) else value for value in values]
        totals = torch.tensor(on_host, dtype=widest_float(self.rank.device)).to(self.rank.device, non_blocking=True)
        for place, value in enumerate(values):
            if isinstance(value, Tensor):
                totals[place] = value
        distributed.all_reduce(totals, getattr(distributed.ReduceOp, how))
        return totals.tolist()

    def _check_weights(self) -> None:
        if not torch.stack([weight.isfinite().all() for weight in self.parameters()]).all():
            self._diverged("weights")

    def _diverged(self, what: str, batch: Batch | None = None) -> None:
        cause = f"Training diverged: lower optimizer.lr (it is {self.trainer.optimizers[0].defaults['lr']:g})"
        if self.trainer.precision == "16-mixed":
            cause += " or set trainer.precision=32-true"
        if batch is not None and not self.data.inputs(batch).isfinite().all():
            cause = "The dataset is at fault: the batch's own inputs are not finite"
        kept = "The last good checkpoints are untouched" if self.history.epochs else "No epoch had finished"
        epoch = self.length.epoch_of(self.history.step)
        raise InputError(
            f"The {what} became NaN or infinite in step {self.history.step}, epoch {epoch}. {cause}. {kept}."
        )
