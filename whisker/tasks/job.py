"""The job of simulating. Its ``task`` names a function of the config and the folder that returns an `Outcome`."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_method
from omegaconf import DictConfig

from whisker.checks import whole_number
from whisker.errors import InputError
from whisker.files import remove_partial_files
from whisker.jobs.config import in_sweep, plain
from whisker.jobs.folders import contents
from whisker.jobs.job import Job, Outcome
from whisker.runs.run import CONFIG, METRICS
from whisker.shards.manifest import MANIFEST, Manifest, holds_dataset
from whisker.tasks.options import BUILTIN_TASK, DATASET, TRACKING, WHICH_WHISKER, refuse_unused_by_task

if TYPE_CHECKING:
    from whisker.tasks.setups import Setup

log = logging.getLogger(__name__)


def _task(cfg: DictConfig, out: Path) -> Outcome:
    target = cfg.task._target_
    if not _is_part(cfg):
        names = (CONFIG, METRICS) if target == DATASET else ("*",)  # a dataset's own job clears up its shards
        for name in names:
            remove_partial_files(out, name)
    if (out / METRICS).exists() and target not in (DATASET, BUILTIN_TASK):
        return _confirm_results(cfg, out)
    return get_method(target)(cfg, out)


def _confirm_results(cfg: DictConfig, out: Path) -> Outcome:
    """Repeat a finished task elsewhere, since the files that it reads may have changed. Its results stay untouched."""
    log.info("%s already holds the results of this command. Checking that they still come out the same.", out)
    with TemporaryDirectory(prefix="vibrissa-") as scratch:
        get_method(cfg.task._target_)(cfg, Path(scratch))
        for made in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
            stored = out / made.relative_to(scratch)
            if not stored.is_file() or stored.read_bytes() != made.read_bytes():
                raise InputError(
                    f"{out} already holds other work: this command now gives another {stored.name}, so one of its "
                    "inputs or results has changed. Nothing in it was changed. Give out= a new folder."
                )
    return Outcome(json.loads((out / METRICS).read_bytes()), [f"nothing new: {out} is already complete"])


def _setup(cfg: DictConfig) -> "Setup":
    from whisker.tasks.setups import setup_of  # the simulator is slow to import, and --help does without it

    return setup_of(cfg)


def _continues(cfg: DictConfig, folder: Path) -> bool:
    if cfg.task._target_ == DATASET:
        if (folder / MANIFEST).exists():
            Manifest.read(folder)  # some other program's file of that name is refused here
        if holds_dataset(folder):
            return True  # the task itself compares the settings, and says which differ
    if cfg.task._target_ == TRACKING and _holds_only_a_question(folder):
        return True
    return _setup(cfg).holds_failed_check(folder) or _began_alike(cfg, folder)


def _holds_only_a_question(folder: Path) -> bool:
    """Whether task=tracking got no further there than asking which whisker is which."""
    figures = folder / "figures"
    is_drawn = figures.is_dir() and contents(figures) == {f"{WHICH_WHISKER}.png", f"{WHICH_WHISKER}.pdf"}
    return is_drawn and contents(folder) == {CONFIG, figures.name}


def _began_alike(cfg: DictConfig, folder: Path) -> bool:
    """Whether the job that worked in the folder had these very settings."""
    free = {"out": None, "workers": None}
    with suppress(OSError, yaml.YAMLError, TypeError):
        return yaml.safe_load((folder / CONFIG).read_bytes()) | free == plain(cfg) | free
    return False


def _prepare(cfg: DictConfig) -> DictConfig:
    """Check the options that concern every task, and send all the parts of a multirun to its one folder."""
    _setup(cfg).check_options()
    refuse_unused_by_task(cfg)
    if whole_number("parts", cfg.parts) == 1 and not cfg.part:
        return cfg
    if cfg.task._target_ != DATASET:
        raise InputError("Only task=dataset can be split into parts.")
    if not isinstance(cfg.part, int) or not 0 <= cfg.part < cfg.parts:
        raise InputError(
            f"With parts={cfg.parts}, part must be from 0 to {cfg.parts - 1}, not {cfg.part}. "
            f"To run them all, add: -m 'part=range({cfg.parts})'"
        )
    if in_sweep():
        with suppress(OSError):
            Path(cfg.out).rmdir()
        cfg.out = str(HydraConfig.get().sweep.dir)
    if cfg.out is None:
        raise InputError("All the parts of a dataset write to one folder. Name it with out=DIR.")
    return cfg


def _is_part(cfg: DictConfig) -> bool:
    return cfg.parts > 1


SIMULATE = Job("simulate", _task, _continues, _prepare, _is_part)
