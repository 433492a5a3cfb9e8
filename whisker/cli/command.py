"""What the three commands share: Hydra, the output folder, errors as one message, and the closing lines.

A command is a `Command` around a function of its config and its folder::

    def main() -> None:
        Command("simulate", task).main()

``conf/<name>.yaml`` must have ``out: null`` and ``seed``. It needs no ``hydra:`` section. Choices under
``conf/<name>/`` are that command's alone, so that ``experiment=paper`` can mean a recipe for each.
"""

import logging
import math
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, HydraException, InstantiationException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

import sim.errors
from whisker.checks import whole_number
from whisker.cli import folders, jobs
from whisker.cli.help import help_page
from whisker.cli.overrides import admitted, check_choices, explain, key_of, quoted, readable
from whisker.clock import INHERITED_SECONDS, cpu_seconds
from whisker.errors import InputError
from whisker.files import write_json, write_text

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
CONFIG, METRICS, SWEEP = "config.yaml", "metrics.json", "multirun.yaml"
USER_ERRORS = (InputError, sim.errors.SimulationError, OSError)


@dataclass(frozen=True)
class Outcome:
    """What a command did."""

    metrics: Mapping[str, Any] = field(default_factory=dict)
    """Flat; becomes metrics.json. ``cpu_seconds``, finished child processes included, is added if absent."""
    made: Sequence[str] = ()
    """One line for each thing made, such as ``f"a dataset of 1,200 sweeps in {out}"``."""
    next: str | None = None
    """The command to run next: see `invocation`."""
    objective: float | None = None
    """The number that a search optimises."""


def _never(*_: Any) -> bool:
    return False


@dataclass(frozen=True)
class Command:
    """One of the three commands. Its functions must be picklable, for the launchers of a multirun."""

    name: str
    task: Callable[[DictConfig, Path], Outcome]
    """Does the work in the folder, which exists, is locked and holds config.yaml. ``cfg.out`` names it too."""
    continues: Callable[[DictConfig, Path], bool] = _never
    """Whether what a folder already holds is this same work, to be carried on. It may raise a better refusal."""
    prepare: Callable[[DictConfig], DictConfig] | None = None
    """Checks or completes the config before any folder is touched. It may set ``out``."""
    is_guest: Callable[[DictConfig], bool] = _never
    """Whether this process is one of several in ``out``. A guest checks, locks and writes nothing by itself."""
    after_sweep: Callable[[Path], Outcome] | None = None
    """Called on a multirun's folder once every job, each in a numbered folder inside it, has succeeded."""
    open_groups: tuple[str, ...] = ()
    """Groups whose keys the task checks, so that they may be set without being listed in the YAML."""
    before_sweep: Callable[[Sequence[str]], Path | None] | None = None
    """Checks a multirun, given its options. It may name the folder that is used if ``out`` is not given."""

    def main(self, argv: Sequence[str] | None = None) -> None:
        """Run the command line. Bad input ends the process with one message and status 1."""
        args = get_args_parser().parse_intermixed_args(argv)
        # torch's idle threads would spin through all the work between its operations, and take the cores from other
        # jobs. It reads this when it is imported.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        run_guarded(lambda: self._launch(args))

    def compose(self, overrides: Sequence[str] = ()) -> DictConfig:
        """The config that these options would give the task."""
        with _hydra(self.name) as app:
            given = [readable(override, False, self.open_groups) for override in overrides]
            return _for_task(app.compose_config(self.name, given, RunMode.RUN))

    def _launch(self, args: Any) -> None:
        args.overrides = [readable(override, args.multirun, self.open_groups) for override in args.overrides]
        overrides = [*args.overrides, "hydra.output_subdir=null", "hydra/job_logging=none"]
        name = args.config_name or self.name
        with _hydra(self.name, args.config_path, args.config_dir) as app:

            def compose(given: list[str]) -> DictConfig:
                return app.compose_config(name, given, RunMode.MULTIRUN if args.multirun else RunMode.RUN)

            options = app.config_loader.get_group_options
            check_choices(args.overrides, options)
            try:
                if _answered_query(app, name, args):
                    return
                overrides = admitted(overrides, compose) if args.multirun else overrides
                cfg = compose(overrides)
                if args.multirun or cfg.hydra.mode == RunMode.MULTIRUN or jobs.KEY in cfg:
                    self._sweep(app, name, overrides, cfg)
                else:
                    self._job(_for_task(cfg))
            except CompactHydraException as error:
                if isinstance(error, InstantiationException):
                    raise
                raise explain(error, overrides, compose, options) from error

    def _job(self, cfg: DictConfig) -> float | None:
        cpu_before = cpu_before_job()
        whole_number("seed", cfg.seed, 0, 2**32 - 1)
        cfg = self.prepare(cfg) if self.prepare else cfg
        wanted = _wanted(cfg)
        if wanted is not None and self.is_guest(cfg):
            outcome = self.task(cfg, wanted)
        else:
            with folders.claimed(wanted, self.name, lambda found: self.continues(cfg, found), CONFIG) as out:
                cfg.out = str(out)
                if not (out / CONFIG).exists():  # earlier settings stand until the task has accepted the new ones
                    save_config(cfg, out)
                outcome = self.task(cfg, out)
                save_config(cfg, out)
                _save_metrics({"cpu_seconds": round(cpu_seconds() - cpu_before, 2), **outcome.metrics}, out)
        _announce(outcome)
        return outcome.objective

    def _sweep(self, app: Hydra, name: str, overrides: list[str], cfg: DictConfig) -> None:
        def same_sweep(folder: Path) -> bool:
            with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
                before = yaml.safe_load((folder / SWEEP).read_bytes())["hydra"]["overrides"]["task"]
                return _work(before) == _work(cfg.hydra.overrides.task)
            return False

        default = self.before_sweep(_work(cfg.hydra.overrides.task)) if self.before_sweep else None
        with folders.claimed(_wanted(cfg) or default, self.name, same_sweep, SWEEP) as out:
            given = [*overrides, "hydra.mode=MULTIRUN", f"hydra.sweep.dir={quoted(out)}"]
            try:
                if jobs.KEY in cfg:
                    jobs.multirun(app, name, self._sweep_job, given, out / SWEEP)
                else:
                    app.multirun(name, self._sweep_job, given)
            except ValueError as error:
                if "No trials are completed" not in str(error):  # Optuna's words
                    raise
                raise InputError("Every trial of the search failed, for the reasons above.") from error
            start_logging()
            outcome = self.after_sweep(out) if self.after_sweep else Outcome(made=[f"a folder for each job in {out}"])
        _announce(outcome)

    def _sweep_job(self, cfg: DictConfig) -> float | None:
        start_logging()
        job = HydraConfig.get()
        out = Path(job.sweep.dir) / str(job.sweep.subdir)
        cfg.out = str(out)
        try:
            if jobs.KEY in cfg:
                raise InputError("A recipe that lists its jobs is a multirun already. Give each its own command.")
            return self._job(cfg)
        except Exception as error:
            with suppress(OSError):  # Hydra made it; it goes only if empty
                out.rmdir()
            # Hydra reports the first failure alone, after the last job, and a cause does not survive pickling.
            cause = users_error(error)
            log.error("Job %s failed: %s", job.job.num, cause or repr(error))
            if cause is None:
                raise
            raise cause from None


def run_guarded(work: Callable[[], Any]) -> None:
    """Do the work of a process, ending it with one message if the user's input, or Ctrl-C, stops it."""
    handlers = list(logging.root.handlers)
    start_logging()
    try:
        work()
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        cause = users_error(error)
        if cause is None or os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        sys.exit(f"Error: {cause}")
    finally:
        logging.root.handlers[:] = handlers


def in_sweep() -> bool:
    """Whether this is a job of a multirun."""
    return HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN


def plain(cfg: DictConfig) -> dict[str, Any]:
    """The config resolved into dicts, lists, text and numbers."""
    return cast(dict[str, Any], OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True))


def save_config(cfg: DictConfig, folder: Path) -> None:
    write_text(folder / CONFIG, yaml.safe_dump(plain(cfg), sort_keys=False, allow_unicode=True))


def cpu_before_job() -> float:
    """The part of `cpu_seconds` that is not the work of a job that starts now. A lone job counts its start-up."""
    return cpu_seconds() if in_sweep() else INHERITED_SECONDS


def invocation(command: str, options: Mapping[str, Any] | None = None) -> str:
    """A command line to paste, such as ``invocation("evaluate", {"runs": [out]})``."""
    in_checkout = Path.cwd() == _PACKAGE.parent and Path(f"{command}.py").is_file()
    program = f"python {command}.py" if in_checkout else f"whisker-{command}"
    return " ".join([program, *(shlex.quote(f"{key}={quoted(value)}") for key, value in (options or {}).items())])


@contextmanager
def _hydra(name: str, config_path: str | None = None, config_dir: str | None = None) -> Iterator[Hydra]:
    # hydra.main would make its folder before anything is checked, and print our errors as tracebacks.
    hydra.version.setbase("1.3")
    search_path = create_config_search_path(str(Path(config_path or CONF).absolute()))
    if (CONF / name).is_dir():
        search_path.append(name, f"file://{CONF / name}", SearchPathQuery(provider="main"))
    if config_dir is not None:
        folder = Path(config_dir).expanduser().absolute()
        if not folder.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
        # A lab's modules sit beside its configs, and workers and ranks must find them too.
        sys.path.append(str(folder))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    try:
        yield Hydra.create_main_hydra2(name, search_path)
    finally:
        GlobalHydra.instance().clear()


def _answered_query(app: Hydra, name: str, args: Any) -> bool:
    """Answer those of Hydra's flags that run nothing."""
    if args.help:
        with suppress(BrokenPipeError):  # as under `| head`
            print(help_page(app, name, args.overrides, invocation(name)), flush=True)
    elif args.hydra_help:
        app.hydra_help(name, get_args_parser(), args)
    elif args.cfg:
        app.show_cfg(name, args.overrides, args.cfg, args.package, args.resolve)
    elif args.info:
        app.show_info(args.info, name, args.overrides)
    elif args.shell_completion:
        app.shell_completion(name, args.overrides)
    else:
        return False
    return True


def _for_task(cfg: DictConfig) -> DictConfig:
    HydraConfig.instance().set_config(cfg)
    task = OmegaConf.masked_copy(cfg, [str(key) for key in cfg if key != "hydra"])
    OmegaConf.set_struct(task, True)
    return task


def start_logging() -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING, force=True)
    for package in ("sim", "neuro", "whisker"):
        logging.getLogger(package).setLevel(logging.INFO)


def _wanted(cfg: DictConfig) -> Path | None:
    return None if cfg.out is None else Path(str(cfg.out)).expanduser()


def _work(overrides: Sequence[str]) -> list[str]:
    """The overrides that say what a sweep computes, in the order that numbers its jobs."""
    return [override for override in overrides if key_of(override) not in ("out", "workers")]


def users_error(error: BaseException) -> BaseException | None:
    """The complaint about the user's input behind an exception; None if it is a fault of ours."""
    if isinstance(error, USER_ERRORS):
        return error
    if isinstance(error, MissingMandatoryValue) and error.full_key:
        return InputError(f"This needs one more option: add {error.full_key}=...")
    if isinstance(error, HydraException | OmegaConfBaseException):
        inner = error.__cause__ and users_error(error.__cause__)
        return inner or InputError(str(error).partition("\n    object_type")[0].strip())
    return None


def _save_metrics(metrics: Mapping[str, Any], folder: Path) -> None:
    def storable(value: Any) -> Any:
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    write_json(folder / METRICS, {name: storable(value) for name, value in metrics.items()})


def _announce(outcome: Outcome) -> None:
    for line in outcome.made:
        print(f"Made {line}")
    if outcome.next:
        print(f"Next: {outcome.next}")
