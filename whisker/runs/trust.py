"""A stored config names classes to call, and may have come from a stranger: check it before using it."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whisker.errors import InputError

# Where our own parts live, and what they derive from. Such a class only builds itself from numbers and names.
_OWN = ("whisker.networks", "whisker.training", "neuro", "torch.optim")
_BASES = (
    "torch.nn.modules.module.Module",
    "torch.optim.optimizer.Optimizer",
    "whisker.training.schedules.Schedule",
)
# A dataset can open a URL, so it may stand only under ``dataset``, whose stored ``stream`` is never obeyed.
_DATASET_BASES = ("whisker.training.data.Data",)
# These are only ever used as text, so a folder may have any name.
_PATHS = (("out",), ("resume",), ("dataset", "path"), ("dataset", "spikes"), ("dataset", "shards"))


def check_stored(config: Any, source: Path, trust: str | Sequence[str] = ()) -> None:
    """Refuse a config that would call anything but our networks, losses, datasets and optimisers.

    Parameters
    ----------
    trust
        Modules whose contents the config may call as well.
    """
    _check(config, (), source, [trust] if isinstance(trust, str) else trust)


def _check(config: Any, place: tuple[Any, ...], source: Path, trust: Sequence[str]) -> None:
    if isinstance(config, dict):
        bases = _DATASET_BASES if place == ("dataset",) else _BASES
        for key, value in config.items():
            _check(value, (*place, key), source, trust)
            if key == "_args_":
                raise InputError(f"{source} holds settings without names (_args_), so it was not loaded.")
            if key == "_target_" and not _within(str(value), trust) and not _is_own(str(value), bases):
                module = str(value).rpartition(".")[0]
                raise InputError(
                    f"{source} asks to run {value!r}, which is not one of Vibrissa's parts, so it was not loaded. If "
                    f"that is your own code, say so: trust=[{module}] on the command line, trust={module!r} in Python."
                )
    elif isinstance(config, list | tuple):
        for number, value in enumerate(config):
            _check(value, (*place, number), source, trust)
    elif isinstance(config, str) and "${" in config and place not in _PATHS:
        raise InputError(f"{source} holds the expression {config!r} where a plain value belongs, so it was not loaded.")
    elif not isinstance(config, str | int | float | None):
        raise InputError(f"{source} holds a {type(config).__name__} where a plain value belongs, so it was not loaded.")


def _within(name: str, packages: Sequence[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def _is_own(target: str, bases: Sequence[str]) -> bool:
    # Importing the module by name, unlike following attributes, cannot wander into what that module imported.
    module, _, name = target.rpartition(".")
    if not _within(module, _OWN):
        return False
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ImportError:
        return False
    if not isinstance(found, type) or not _within(found.__module__, _OWN):
        return False
    return any(f"{base.__module__}.{base.__name__}" in bases for base in found.__mro__)
