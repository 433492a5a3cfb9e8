"""``whisker-train``: train a network, and leave a run folder."""

import logging
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from whisker.cli.command import Command
from whisker.errors import InputError
from whisker.fitting.job import FIT, is_secondary
from whisker.fitting.resume import command_to_resume
from whisker.fitting.slurm import requeue, slurm_folder
from whisker.jobs.config import plain
from whisker.jobs.job import Outcome, invocation
from whisker.runs.folds import has_begun
from whisker.runs.run import find_runs
from whisker.runs.scores import scores_in_a_line
from whisker.training.devices import Cluster
from whisker.training.stops import REQUEUE, Stopped

log = logging.getLogger(__name__)


def _before_sweep(options: Sequence[str]) -> Path | None:
    cluster = Cluster.detect()
    if cluster is not None:
        raise InputError(
            f"{cluster.launcher} started {cluster.world_size} processes, and each would run the whole multirun. Start "
            "it once instead: each job uses every GPU of its machine, and hydra/launcher=submitit_slurm gives a job "
            "several machines."
        )
    return slurm_folder(list(options))


def _after_sweep(folder: Path) -> Outcome:
    runs = [run for run in find_runs(folder) if run.finished]
    lines = [
        f"  {run.path.relative_to(folder).as_posix()}: {run.record.model}, seed {run.record.seed}: "
        f"{scores_in_a_line(run.metrics, run.record.score_name)}"
        for run in runs
    ]
    made = "\n".join([f"{len(runs)} runs in {folder}", *lines])
    return Outcome(made=[made], next=invocation("evaluate", {"runs": [folder]}))


def _task(cfg: DictConfig, out: Path) -> Outcome:
    try:
        return FIT.task(cfg, out)
    except Stopped as stop:
        if is_secondary():
            sys.exit(0)  # or srun might kill the first process before it has asked for a requeue
        advice = f" To carry on: {command_to_resume(plain(cfg), out)}" if has_begun(out) else ""
        log.warning("Stopped by %s.%s", signal.Signals(stop.number).name, advice)
        if stop.number == REQUEUE:
            requeue()
        sys.exit(128 + stop.number)


COMMAND = Command(replace(FIT, task=_task), _before_sweep, _after_sweep)


def main() -> None:
    COMMAND.main()
