"""What the commands add to a `Job`: the command line, multiruns, errors as one message, and the closing lines."""

import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from whisker.cli import recipes
from whisker.cli.help import help_page
from whisker.clock import clock_from_zero
from whisker.errors import InputError
from whisker.jobs import folders
from whisker.jobs.choices import forcing_shared_options
from whisker.jobs.config import composed, explaining, for_task, hydra_app, users_error
from whisker.jobs.job import SWEEP, Job, Outcome, invocation, wanted_folder
from whisker.jobs.overrides import key_of, literal, quoted, readable
from whisker.progress import start_logging

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Command:
    """A job on the command line. Its functions must be picklable, for the launchers of a multirun."""

    job: Job
    before_sweep: Callable[[Sequence[str]], Path | None] | None = None
    """Checks a multirun, given its options. It may name the folder that is used if ``out`` is not given."""
    after_sweep: Callable[[Path], Outcome] | None = None
    """Called on a multirun's folder once every job, each in a numbered folder inside it, has succeeded."""

    def main(self, argv: Sequence[str] | None = None) -> None:
        """Run the command line. Bad input ends the process with one message and status 1."""
        args = get_args_parser().parse_intermixed_args(argv)
        # torch's idle threads would spin through all the work between its operations, and take the cores from other
        # jobs. It reads this when it is imported.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        run_guarded(lambda: self._launch(args))

    def compose(self, overrides: Sequence[str] = ()) -> DictConfig:
        """The config that these options would give the job."""
        given = [readable(override, False, self.job.open_groups) for override in overrides]
        with composed(self.job.name, given) as cfg:
            return cfg

    def _launch(self, args: Any) -> None:
        args.overrides = [readable(override, args.multirun, self.job.open_groups) for override in args.overrides]
        overrides = [*args.overrides, "hydra.output_subdir=null", "hydra/job_logging=none"]
        name = args.config_name or self.job.name
        with hydra_app(self.job.name, args.config_dir, args.config_path) as app:

            def compose(given: list[str]) -> DictConfig:
                return app.compose_config(name, given, RunMode.MULTIRUN if args.multirun else RunMode.RUN)

            with explaining(app, overrides, compose):
                if _answered_query(app, name, args):
                    return
                if args.multirun:
                    overrides[:] = forcing_shared_options(overrides, compose)
                cfg = compose(overrides)
                if args.multirun or cfg.hydra.mode == RunMode.MULTIRUN or recipes.KEY in cfg:
                    _announce(self._sweep(app, name, overrides, cfg))
                else:
                    _announce(self.job.run(for_task(cfg)))

    def _sweep(self, app: Hydra, name: str, overrides: list[str], cfg: DictConfig) -> Outcome:
        def same_sweep(folder: Path) -> bool:
            with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
                before = yaml.safe_load((folder / SWEEP).read_bytes())["hydra"]["overrides"]["task"]
                return _work(before) == _work(cfg.hydra.overrides.task)
            return False

        default = self.before_sweep(_work(cfg.hydra.overrides.task)) if self.before_sweep else None
        with folders.claimed(wanted_folder(cfg) or default, self.job.name, same_sweep, SWEEP) as out:
            given = [*overrides, "hydra.mode=MULTIRUN", f"hydra.sweep.dir={quoted(out)}"]
            try:
                if recipes.KEY in cfg:
                    recipes.multirun(app, name, self._sweep_job, given, out / SWEEP)
                else:
                    app.multirun(name, self._sweep_job, given)
            except ValueError as error:
                if "No trials are completed" not in str(error):  # Optuna's words
                    raise
                raise InputError("Every trial of the search failed, for the reasons above.") from error
            start_logging()
            return self.after_sweep(out) if self.after_sweep else Outcome(made=[f"a folder for each job in {out}"])

    def _sweep_job(self, cfg: DictConfig) -> float | None:
        start_logging()
        job = HydraConfig.get()
        out = Path(job.sweep.dir) / str(job.sweep.subdir)
        cfg.out = literal(str(out))
        try:
            if recipes.KEY in cfg:
                raise InputError("A recipe that lists its jobs is a multirun already. Give each its own command.")
            with clock_from_zero():
                outcome = self.job.run(cfg)
        except Exception as error:
            with suppress(OSError):  # Hydra made it; it goes only if empty
                out.rmdir()
            # Hydra reports the first failure alone, after the last job, and a cause does not survive pickling.
            cause = users_error(error)
            log.error("Job %s failed: %s", job.job.num, cause or repr(error))
            if cause is None:
                raise
            raise cause from None
        _announce(outcome)
        return outcome.objective


def run_guarded(work: Callable[[], Any]) -> None:
    """Do the work of a process, ending it with one message if the user's input, or a signal, stops it."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, output to a file or a pipe has no Greek letters
        sys.stdout.reconfigure(errors="backslashreplace")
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


def _work(overrides: Sequence[str]) -> list[str]:
    """The overrides that say what a sweep computes, in the order that numbers its jobs."""
    return [override for override in overrides if key_of(override) not in ("out", "workers")]


def _announce(outcome: Outcome) -> None:
    for line in outcome.made:
        print(f"Made {line}")
    if outcome.next:
        print(f"Next: {outcome.next}")
