"""``whisker-train``: train a network, and leave a run folder."""

from collections.abc import Sequence
from pathlib import Path

from whisker.cli.command import Command
from whisker.errors import InputError
from whisker.fitting.job import FIT, scores_of, slurm_folder
from whisker.jobs.job import Outcome, invocation
from whisker.runs.run import find_runs
from whisker.training.devices import Cluster


def _before_sweep(options: Sequence[str]) -> Path | None:
    if cluster := Cluster.detect():
        raise InputError(
            f"{cluster.launcher} started {cluster.world_size} processes, and each would run the whole multirun. Start "
            "it once instead: each job uses every GPU of its machine, and hydra/launcher=submitit_slurm gives a job "
            "several machines."
        )
    return slurm_folder(list(options))


def _after_sweep(folder: Path) -> Outcome:
    runs = [run for run in find_runs(folder) if run.finished]
    lines = [
        f"  {run.path.name}: {run.record.model}, seed {run.record.seed}: {scores_of(run, run.metrics)}" for run in runs
    ]
    made = "\n".join([f"{len(runs)} runs in {folder}", *lines])
    return Outcome(made=[made], next=invocation("evaluate", {"runs": [folder]}))


COMMAND = Command(FIT, _before_sweep, _after_sweep)


def main() -> None:
    COMMAND.main()
