"""The job of simulating. Its ``task`` names a function of the config and the folder that returns an `Outcome`."""

import re
from contextlib import suppress
from pathlib import Path

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.utils import get_method
from omegaconf import DictConfig, OmegaConf

from whisker.checks import whole_number
from whisker.errors import InputError
from whisker.jobs.config import in_sweep, plain
from whisker.jobs.folders import contents
from whisker.jobs.job import Job, Outcome
from whisker.jobs.overrides import key_of
from whisker.runs.run import CONFIG
from whisker.shards.manifest import MANIFEST, UNFINISHED, Manifest

_DATASET, _DRAW, _CALIBRATE, _DUCK_TEDDY = (
    f"whisker.tasks.{name}.run" for name in ("dataset", "draw", "calibrate", "duck_teddy")
)


def _task(cfg: DictConfig, out: Path) -> Outcome:
    return get_method(cfg.task._target_)(cfg, out)


def _continues(cfg: DictConfig, folder: Path) -> bool:
    from whisker.generation.job import holds_dataset

    if "table" in cfg.protocol and _only_placements(folder):
        return True
    if cfg.task._target_ != _DATASET:
        return False
    if (folder / MANIFEST).exists():
        Manifest.read(folder)  # some other program's file of that name is refused here
    # The job itself compares the settings, and says which differ.
    return holds_dataset(folder) or (contents(folder) - {UNFINISHED} == {CONFIG} and _began_alike(cfg, folder))


def _only_placements(folder: Path) -> bool:
    """Whether the folder holds just the drawings of a table of trials that had a mistake."""
    names = {path.relative_to(folder).as_posix() for name in contents(folder) for path in _files(folder / name)}
    drawn = {name for name in names if re.fullmatch(r"figures/placements_\d+\.png|tables/placements\.csv", name)}
    return bool(drawn) and names - drawn == {CONFIG}


def _files(path: Path) -> list[Path]:
    return list(path.iterdir()) if path.is_dir() else [path]


def _check_trials(cfg: DictConfig) -> None:
    if cfg.task._target_ not in (_DATASET, _DRAW):
        raise InputError("protocol=trials is for task=dataset, and for task=draw, which shows its placements.")
    if cfg.task.get("dataset") is None and OmegaConf.is_missing(cfg.protocol, "table"):
        raise InputError("protocol=trials needs a table of trials: add protocol.table=FILE. See docs/whisking.md.")
    _refuse("With protocol=trials the table gives the objects and the repeats", "objects|groups")


def _refuse(reason: str, unused: str) -> None:
    """Refuse any option that begins with a match of ``unused``."""
    for override in HydraConfig.get().overrides.task:
        if re.match(rf"[+~]*({unused})", override):
            raise InputError(f"{reason}, so leave {key_of(override)}= off.")


def _refuse_unused(cfg: DictConfig) -> None:
    """An option that the task would not read must not seem to have had an effect."""
    task = cfg.task._target_
    if task == _DRAW and (cfg.task.dataset is not None or "table" not in cfg.protocol):
        reason = "task=draw repeats a sweep of task.dataset=DIR with that dataset's own settings"
        _refuse(reason, "objects|groups|array|mechanics|simulator|protocol|experiment")
    elif task == _DUCK_TEDDY:
        _refuse("task=duck_teddy has its own two objects, and counts task.sweeps", "objects(?!=duck_teddy)|groups")
    elif task == _CALIBRATE:
        _refuse("task=calibrate pushes single whiskers, at steps of its own", r"objects|groups|protocol|simulator\.")
        if cfg.task.measurements is None:
            _refuse("Without task.measurements=CSV, the paper's kind of whisker is fitted", "mechanics(?!=paper)")
        else:
            _refuse("The fit to task.measurements is exact, and needs no search", r"task\.(trials|bounds)")


def _began_alike(cfg: DictConfig, folder: Path) -> bool:
    """Whether a job that was killed before it had written more than its settings was this one."""
    free = {"out": None, "workers": None}
    with suppress(OSError, yaml.YAMLError, TypeError):
        return yaml.safe_load((folder / CONFIG).read_bytes()) | free == plain(cfg) | free
    return False


def _prepare(cfg: DictConfig) -> DictConfig:
    """Check the options that concern every task, and send all the parts of a multirun to its one folder."""
    if "table" in cfg.protocol.keys():  # noqa: SIM118 - `in` alone is false for a value that is missing
        _check_trials(cfg)
    _refuse_unused(cfg)
    if whole_number("parts", cfg.parts) == 1 and not cfg.part:
        return cfg
    if cfg.task._target_ != _DATASET:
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
