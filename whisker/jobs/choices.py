"""Which choices and options a config has, and what to tell a user who names one that it lacks."""

import difflib
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from whisker.errors import InputError
from whisker.jobs.overrides import key_of, parse_override

_MOST_OWNERS = 6  # more choices than this would be no advice

Compose = Callable[[list[str]], DictConfig]
Options = Callable[[str], list[str]]
"""The choices of a group; none for a key that is not a group."""


def check_choices(overrides: Sequence[str], options: Options) -> None:
    """Refuse a group that is given a number, null or a table, which Hydra would answer with a traceback."""
    for override in overrides:
        group, parsed = key_of(override), parse_override(override)
        if "." in group or parsed.is_delete() or parsed.is_sweep_override():
            continue
        valid = options(group)
        if valid and not isinstance(parsed.value(), str | list):
            name = override.partition("=")[2]
            raise InputError(f"There is no {group}={name}. {choices(name, valid)}")


def forcing_shared_options(overrides: Sequence[str], compose: Compose) -> list[str]:
    """A multirun's overrides, with ``++`` on each that all choices of a swept group have, as ``model.lags``.

    Hydra first applies them to the group's default choice, and would refuse them if that one lacks them.
    """
    plain = {each: parse_override(each) for each in overrides if "." not in key_of(each)}
    fixed = [each for each, parsed in plain.items() if not parsed.is_sweep_override()]
    sweeps = [parsed for parsed in plain.values() if parsed.is_choice_sweep()]
    composed = cache(lambda *chosen: compose([*fixed, *chosen]))

    def has(key: str, *chosen: str) -> bool:
        return _has(key, lambda: composed(*chosen))

    def every_choice_has(key: str, sweep: Any) -> bool:
        group = sweep.get_key_element()
        return all(has(key, f"{group}={choice}") for choice in sweep.sweep_string_iterator())

    def needs_forcing(override: str) -> bool:
        key = override.partition("=")[0]
        if not sweeps or "." not in key or key[0] in "+~" or has(key):
            return False
        return any(every_choice_has(key, sweep) for sweep in sweeps)

    return [f"++{override}" if needs_forcing(override) else override for override in overrides]


def _has(key: str, compose: Callable[[], DictConfig]) -> bool:
    with suppress(HydraException, OmegaConfBaseException):  # what else is wrong is explained later
        parent, _, name = key.rpartition(".")
        node = OmegaConf.select(compose(), parent)
        return isinstance(node, DictConfig) and name in node.keys()  # noqa: SIM118 - `in` passes over a value left as ???
    return False


def choices(name: str, valid: Sequence[str]) -> str:
    """The closing sentence of a refusal: the nearest valid name, and all of them."""
    nearest = difflib.get_close_matches(name, valid, n=1)
    return (f"Did you mean {nearest[0]}? " if nearest else "") + f"Choose from: {', '.join(sorted(valid))}."


def explain(error: HydraException, overrides: Sequence[str], compose: Compose, options: Options) -> InputError:
    """Say which choice or key does not exist, and list those that do."""
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return InputError(f"There is no {group}={name}. {choices(name, error.options)}")
    refused = re.match(r"Could not override '([^']+)'", str(error))
    if refused is None:
        return InputError(str(error).partition("\nConfig search path")[0].strip())
    key = refused[1]
    others = [override for override in overrides if key_of(override) != key]
    try:
        node = compose(others)
    except HydraException as another:
        return explain(another, others, compose, options) if len(others) < len(overrides) else InputError(str(error))
    group = key.partition(".")[0]
    rest = [override for override in others if key_of(override).partition(".")[0] != group]
    owners = [f"{group}={name}" for name in options(group) if _has(key, partial(compose, [*rest, f"{group}={name}"]))]
    if 0 < len(owners) <= _MOST_OWNERS:
        chosen = node.hydra.runtime.choices[group]
        return InputError(f"{group}={chosen} has no option {key}. Did you mean to add {' or '.join(owners)}?")
    prefix = ""
    for part in key.split(".")[:-1]:
        child = OmegaConf.select(node, part, throw_on_resolution_failure=False)
        if not isinstance(child, DictConfig):
            break
        node, prefix = child, f"{prefix}{part}."
    valid = {f"{prefix}{name!s}" for name in node if not str(name).startswith("_") and name != "hydra"}
    if not prefix:
        valid |= {group for group in node.hydra.runtime.choices if not group.startswith("hydra/")}
    return InputError(f"There is no option {key}. {choices(key, list(valid))}")
