"""From options to a config, with Hydra.

``conf/<name>.yaml`` must have ``out: null`` and ``seed``. It needs no ``hydra:`` section. Choices under
``conf/<name>/`` are that job's alone, so that ``experiment=paper`` can mean a recipe for each.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import hydra
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime, env_override
from hydra.errors import CompactHydraException, HydraException, InstantiationException
from hydra.types import RunMode
from hydra.utils import instantiate
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from sim.errors import SimulationError
from whisker.errors import InputError, is_out_of_memory
from whisker.files import NO_ROOM
from whisker.jobs.choices import Compose, check_choices, explain
from whisker.jobs.overrides import literal
from whisker.runs.run import write_config

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
USER_ERRORS = (InputError, SimulationError, OSError)


@contextmanager
def hydra_app(name: str, config_dir: str | Path | None = None, config_path: str | None = None) -> Iterator[Hydra]:
    """Hydra, set up to find the choices of the job ``name`` and those in a lab's ``config_dir``.

    ``hydra.main`` would make its folder before anything is checked, and print our errors as tracebacks.
    """
    with ExitStack() as stack:
        stack.enter_context(_own_singletons())
        hydra.version.setbase("1.3")
        search_path = create_config_search_path(str(Path(config_path or CONF).absolute()))
        if (CONF / name).is_dir():
            search_path.append(name, f"file://{CONF / name}", SearchPathQuery(provider="main"))
        if config_dir is not None:
            folder = Path(config_dir).expanduser().absolute()
            if not folder.is_dir():
                raise InputError(f"--config-dir {config_dir} is not a folder.")
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
            stack.enter_context(_importable(folder))
        yield Hydra.create_main_hydra2(name, search_path)


@contextmanager
def _own_singletons() -> Iterator[None]:
    """Set Hydra's global state aside, since the caller may be a Hydra program, or another of our jobs."""
    kinds = (GlobalHydra, HydraConfig, JobRuntime, VersionBase)
    before: dict[type, Any] = {kind: Singleton._instances.pop(kind) for kind in kinds if kind in Singleton._instances}
    try:
        yield
    finally:
        for kind in kinds:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(before)


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """A lab's modules sit beside its configs, and workers and ranks must find them too."""
    search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    sys.path.append(str(folder))
    try:
        with env_override({"PYTHONPATH": search_path}):
            yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def explaining(app: Hydra, overrides: Sequence[str], compose: Compose) -> Iterator[None]:
    """Turn Hydra's refusal of one of the ``overrides`` into a message that lists the valid ones."""
    loader: Any = app.config_loader
    options = loader.repository.get_group_options  # the loader's own method first copies every config that Hydra holds
    check_choices(overrides, options)
    try:
        yield
    except InstantiationException:
        raise
    except CompactHydraException as error:
        raise explain(error, overrides, compose, options) from error


@contextmanager
def composed(name: str, overrides: Sequence[str], config_dir: str | Path | None = None) -> Iterator[DictConfig]:
    """The config of a single job. Meanwhile, `HydraConfig` knows the job's options and choices."""
    with hydra_app(name, config_dir) as app:

        def compose(given: list[str]) -> DictConfig:
            return app.compose_config(name, given, RunMode.RUN)

        with explaining(app, overrides, compose):
            yield for_task(compose(list(overrides)))


def for_task(cfg: DictConfig) -> DictConfig:
    """The config without Hydra's own section, which goes to `HydraConfig`."""
    HydraConfig.instance().set_config(cfg)
    task = OmegaConf.masked_copy(cfg, [str(key) for key in cfg if key != "hydra"])
    OmegaConf.set_struct(task, True)
    return task


def in_sweep() -> bool:
    """Whether this is a job of a multirun."""
    return HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN


def plain(cfg: DictConfig) -> dict[str, Any]:
    """The config resolved into dicts, lists, text and numbers."""
    return cast(dict[str, Any], OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True))


def maker(config: Mapping[Any, Any]) -> partial[Any]:
    """The ``_target_`` of a resolved config, with its settings as keywords.

    Settings that hold ``${`` go past Hydra, which would take them for expressions once more.
    """
    if isinstance(config, DictConfig):
        config = plain(config)
    bypassed = {key: value for key, value in config.items() if literal(value) != value}
    others = {key: value for key, value in config.items() if key not in bypassed}
    return partial(instantiate(others, _partial_=True, _convert_="all"), **bypassed)


def save_config(cfg: DictConfig, folder: Path) -> None:
    write_config(folder, plain(cfg))


def users_error(error: BaseException) -> BaseException | None:
    """The complaint about the user's input behind an exception; None if it is a fault of ours."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return InputError(
            f"There is no room left to write {error.filename or 'the results'} ({error.strerror}). Make room and "
            "repeat the command, and it carries on. For another disk, give out= or set VIBRISSA_CACHE."
        )
    if is_out_of_memory(error):
        return InputError(
            "There is not enough memory for this job. In training, trainer.accumulate_grad_batches=4 cuts each batch "
            "in four and leaves the result as it was. Fewer units, neurons or pixels also need less, as do fewer "
            f"workers= in simulating and a lower max_objects= in evaluating. {error}"
        )
    if isinstance(error, USER_ERRORS):
        return error
    if isinstance(error, MissingMandatoryValue) and error.full_key:
        return InputError(f"This needs one more option: add {error.full_key}=...")
    if isinstance(error, HydraException | OmegaConfBaseException):
        inner = error.__cause__ and users_error(error.__cause__)
        return inner or InputError(str(error).partition("\n    object_type")[0].strip())
    return None
