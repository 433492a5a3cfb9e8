"""A job is a function of a config and an output folder. A command and its Python function run the same job."""

import logging
import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from whisker.checks import whole_number
from whisker.clock import cpu_seconds
from whisker.files import write_json
from whisker.jobs import folders
from whisker.jobs.config import PACKAGE, save_config
from whisker.jobs.overrides import literal, quoted
from whisker.runs.run import CONFIG, METRICS

log = logging.getLogger(__name__)

SWEEP = "multirun.yaml"


@dataclass(frozen=True)
class Outcome:
    """What a job did."""

    metrics: Mapping[str, Any] = field(default_factory=dict)
    """Flat; becomes metrics.json. ``cpu_seconds``, finished child processes included, is added if absent."""
    made: Sequence[str] = ()
    """One line for each thing made, such as ``f"a dataset of 1,200 sweeps in {out}"``."""
    next: str | None = None
    """The command to run next: see `invocation`."""
    objective: float | None = None
    """The number that a search optimises."""
    findings: Sequence[str] = ()
    """The sentences of a report, or what went wrong with a fit."""
    folder: Path = Path()
    """Where the job worked. `Job.run` fills it in."""


def _never(*_: Any) -> bool:
    return False


def _nothing(_: Path) -> list[str]:
    return []


@dataclass(frozen=True)
class Job:
    """Simulating, fitting or evaluating. Its functions must be picklable, for the launchers of a multirun."""

    name: str
    """Its config is ``conf/<name>.yaml``."""
    task: Callable[[DictConfig, Path], Outcome]
    """Does the work in the folder, which exists, is locked and holds config.yaml. ``cfg.out`` names it too."""
    continues: Callable[[DictConfig, Path], bool] = _never
    """Whether what a folder already holds is this same work, to be carried on. It may raise a better refusal."""
    prepare: Callable[[DictConfig], DictConfig] | None = None
    """Checks or completes the config before any folder is touched. It may set ``out``."""
    shares_folder: Callable[[DictConfig], bool] = _never
    """Whether this process joins others in ``out``. If so, only its task checks, locks or writes anything there."""
    open_groups: tuple[str, ...] = ()
    """Groups whose keys the task checks, so that they may be set without being listed in the YAML."""

    review: Callable[[Path], Sequence[str]] = _nothing
    """Sentences on the finished work in a folder, which the user should read before its results."""

    def run(self, cfg: DictConfig) -> Outcome:
        """Do the job in ``cfg.out``, or in a new dated folder, and leave its config and metrics there."""
        whole_number("seed", cfg.seed, 0, 2**32 - 1)
        if self.prepare:
            cfg = self.prepare(cfg)
        wanted = wanted_folder(cfg)
        if wanted is not None and self.shares_folder(cfg):
            return replace(self.task(cfg, wanted), folder=wanted)
        with folders.claimed(wanted, self.name, lambda found: self.continues(cfg, found), CONFIG) as out:
            cfg.out = literal(str(out))
            if not (out / CONFIG).exists():  # earlier settings stand until the task has accepted the new ones
                save_config(cfg, out)
            outcome = self.task(cfg, out)
            save_config(cfg, out)
            metrics = {"cpu_seconds": round(cpu_seconds(), 2), **outcome.metrics}
            metrics = {name: _for_json(value) for name, value in metrics.items()}
            write_json(out / METRICS, metrics)
        doubts = self.review(out)
        for doubt in doubts:
            log.info(doubt)
        return replace(outcome, metrics=metrics, findings=[*doubts, *outcome.findings], folder=out)


def wanted_folder(cfg: DictConfig) -> Path | None:
    return None if cfg.out is None else Path(str(cfg.out)).expanduser()


def invocation(command: str, options: Mapping[str, Any] | None = None) -> str:
    """A command line to paste, such as ``invocation("evaluate", {"runs": [out]})``."""
    in_checkout = Path.cwd() == PACKAGE.parent and Path(f"{command}.py").is_file()
    program = f"python {command}.py" if in_checkout else f"whisker-{command}"
    return " ".join([program, *(shlex.quote(f"{key}={quoted(value)}") for key, value in (options or {}).items())])


def _for_json(value: Any) -> Any:
    if hasattr(value, "item"):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
