"""``resume=RUN``: the run's stored config, with those options of the command line that may change.

These are ``logger``, ``test``, ``checkpoint_minutes``, ``dataset.workers``, ``dataset.path`` if the same data have
moved, and all of ``trainer`` but ``limit_train_batches``. A longer run stretches its cosine schedule. Logging online,
streaming, ``trust`` and ``--config-dir`` must be asked for again. Any other change is refused.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from whisker.errors import InputError
from whisker.jobs.job import invocation
from whisker.jobs.overrides import key_of, literal
from whisker.runs.run import CONFIG, LAST, METRICS, MODEL, RECORD, SHARDS, Run, read_config
from whisker.runs.trust import check_stored

log = logging.getLogger(__name__)

_HARDWARE = [f"trainer.{name}" for name in ("accelerator", "devices", "num_nodes", "strategy", "precision")]
# A folder may come from a stranger, so what uses the network or runs foreign code must be asked for again.
_NEVER_INHERITED = ("out", "resume", "trust", "dataset.stream", "dataset.storage_options")
_OF_THE_MACHINE = ("dataset.path", "dataset.workers")
_MAY_CHANGE = (*_NEVER_INHERITED, *_OF_THE_MACHINE, "trainer", "logger", "test", "checkpoint_minutes")
_DEFINES_AN_EPOCH = "trainer.limit_train_batches"
_ABSENT = object()


def command_to_resume(config: Mapping[str, Any], folder: Path) -> str:
    """The command that carries on a run, with the permission to stream that a stored config cannot give."""
    options: dict[str, Any] = {"resume": folder}
    if config["dataset"].get("stream"):
        options["dataset.stream"] = True
        if config["dataset"].get("storage_options"):
            options["++dataset.storage_options"] = config["dataset"]["storage_options"]
    return invocation("train", options)


def resumed(asked: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The config with which to carry on the run ``asked["resume"]``, given what the command line composed."""
    folder = Path(asked["resume"])
    if (folder / RECORD).exists() or not (folder / CONFIG).exists():  # a run killed early has only its config
        Run.open(folder)
    if (folder / METRICS).exists() and (folder / RECORD).exists():
        for name in (LAST, MODEL):
            if not (folder / name).exists():
                raise InputError(
                    f"The run in {folder} has finished, but its {name} is gone, so it cannot be carried on. "
                    "Nothing in it was changed."
                )
    stored = read_config(folder)
    missing = [key for key in asked if key not in stored]
    if missing:
        raise InputError(f"{folder / CONFIG} is not the config of a training run: it has no {missing[0]!r}.")
    check_stored(stored, folder / CONFIG, asked["trust"])

    if Path(str(stored["dataset"].get("path"))).name == SHARDS and (folder / SHARDS).is_dir():
        stored["dataset"]["path"] = str(folder / SHARDS)  # the run holds its own data, and may have been moved

    config, given = OmegaConf.create(literal(stored)), OmegaConf.create(literal(asked))
    keys = [key for key in map(key_of, overrides) if not key.startswith("hydra")]
    changes = [key for key in _NEVER_INHERITED if OmegaConf.select(config, key, default=_ABSENT) is not _ABSENT]
    for key in keys:
        if key == "trainer":
            changes += _HARDWARE  # a preset must not bring its number of epochs with it
        elif key == "logger":
            changes.append("logger.mode")  # nor this one move the run out of its project and group
        elif key != _DEFINES_AN_EPOCH and any(f"{key}.".startswith(f"{free}.") for free in _MAY_CHANGE):
            changes.append(key)
        else:
            place = f"choices.{key}" if key in asked["choices"] else key
            was, now = (OmegaConf.select(side, place) for side in (config, given))
            if was != now:
                raise InputError(
                    f"The run in {folder} has {key}={was}, which cannot become {now} partway. "
                    "Leave that option off to resume, or leave resume= off to start a new run."
                )
    for key in changes:
        OmegaConf.update(config, key, literal(OmegaConf.select(given, key)), merge=False)
    if config.logger.mode == "online" and not {"logger", "logger.mode"} & set(keys):
        log.warning("This run logged to W&B online. It carries on offline unless you add logger.mode=online.")
        config.logger.mode = "offline"
    config.out = literal(asked["out"] or str(folder))
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]
