"""Running a job from Python, in a process that belongs to the caller and must be left as it was."""

import gc
import os
import random
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from whisker.clock import clock_from_zero
from whisker.errors import InputError
from whisker.jobs.config import composed, users_error
from whisker.jobs.job import Job, Outcome
from whisker.jobs.overrides import from_python
from whisker.progress import showing_progress

_ONE_AT_A_TIME = threading.RLock()
"""Hydra's state and torch's random numbers belong to the whole process, so calls from several threads take turns."""


def call(job: Job, options: Mapping[str, Any], config_dir: str | Path | None, progress: bool) -> Outcome:
    """Run the job with these options, which have the names of those on the command line."""
    overrides = [from_python(key, value, job.open_groups) for key, value in options.items()]
    with ExitStack() as stack:
        stack.enter_context(_ONE_AT_A_TIME)
        stack.enter_context(_as_input_errors())
        stack.enter_context(_restoring_the_process())
        stack.enter_context(showing_progress(progress))
        stack.enter_context(clock_from_zero())
        cfg = stack.enter_context(composed(job.name, overrides, config_dir))
        if "jobs" in cfg:
            raise InputError("This recipe lists several jobs. Run it with the command, or call each job in turn.")
        return job.run(cfg)


def with_arguments(options: Mapping[str, Any] | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The ``options``, and those that a function's own ``arguments`` stand for. An argument of None is not given."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a dict, such as {{'seed': 1}}, not {options!r}.")
    given = {key: value for key, value in arguments.items() if value is not None}
    for key in options or {}:
        if key in given:
            raise InputError(f"options has {key!r}, which an argument already sets to {given[key]}. Leave one out.")
    return {**given, **(options or {})}


@contextmanager
def _as_input_errors() -> Iterator[None]:
    """Hydra wraps the errors of whatever it builds, and the caller should not have to know that."""
    try:
        yield
    except Exception as error:
        cause = users_error(error)
        if cause is None or cause is error:
            raise
        raise cause from None


@contextmanager
def _restoring_the_process() -> Iterator[None]:
    """Undo what the job and its libraries do to the environment, the collector and the interpreter's own state."""
    environment = dict(os.environ)
    frozen = gc.get_freeze_count()
    excepthook = sys.excepthook
    random_state = random.getstate()
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        sys.excepthook = excepthook
        random.setstate(random_state)
        if not frozen:
            gc.unfreeze()
