"""A multirun that is not one grid: a recipe lists several under ``jobs``, and they share a folder and a launcher.

Each grid is written as after ``-m``. Options on the command line apply to every job, and may not be ones that the
recipe varies. As in any multirun, a job that fails does not stop the others.
"""

from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict

from whisker.errors import InputError
from whisker.files import write_text

KEY = "jobs"


def _options(app: Hydra, cfg: DictConfig) -> list[list[str]]:
    """Each job's options: those of the command line, then one point of one of the recipe's grids."""
    grids: Any = OmegaConf.to_container(cfg[KEY]) if OmegaConf.is_list(cfg[KEY]) else None
    if not grids or not all(isinstance(grid, list) and all(isinstance(each, str) for each in grid) for grid in grids):
        raise InputError(f'{KEY} must be a list of lists of options, such as [["model=rnn", "seed=0,1"], ["seed=2"]].')
    parse = OverridesParser.create(config_loader=app.config_loader).parse_overrides
    given, grids = parse(list(cfg.hydra.overrides.task)), [parse(grid) for grid in grids]
    clash = {each.key_or_group for each in given} & {each.key_or_group for grid in grids for each in grid}
    if clash:
        raise InputError(f"The recipe chooses {min(clash)} for its jobs. Leave it off, or write your own recipe.")
    return [job for grid in grids for job in BasicSweeper.split_arguments([*given, *grid], None)[0]]


def multirun(app: Hydra, name: str, task: TaskFunction, overrides: list[str], record: Path) -> None:
    """As `Hydra.multirun`, over the recipe's jobs. The multirun's own config goes to ``record``."""
    cfg = app.compose_config(name, overrides, RunMode.MULTIRUN, with_log_configuration=True)
    if not cfg.hydra.sweeper._target_.endswith(BasicSweeper.__name__):
        raise InputError("A recipe that lists its jobs cannot also be searched. Leave off search= or experiment=.")
    jobs = _options(app, cfg)
    for job in jobs:  # a mistake in the last job must not wait for the others
        app.config_loader.load_sweep_config(cfg, job)
    write_text(record, OmegaConf.to_yaml(cfg))
    context = HydraContext(app.config_loader, Callbacks(cfg))
    launcher = Plugins.instance().instantiate_launcher(context, partial(_without_list, task), cfg)
    for result in launcher.launch(jobs, initial_job_idx=0):
        result.return_value  # noqa: B018  (it raises the error of a job that failed)


def _without_list(task: TaskFunction, cfg: DictConfig) -> Any:
    """A job's settings must not depend on which other jobs there are."""
    with open_dict(cfg):
        del cfg[KEY]
    return task(cfg)
