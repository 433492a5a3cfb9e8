"""Cases that give the same options to a command and to the Python function that does its job."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import whisker
from benchmarks.features.case import Case, Size, new_folder
from benchmarks.timing import as_arguments, script

Options = Callable[[int], dict[str, Any]]
"""From a scale to a job's options."""

_FUNCTIONS = {"simulate": "make_dataset", "train": "fit", "evaluate": "evaluate"}
_ALWAYS = {"simulate": {"workers": 1}, "train": {"trainer": "cpu", "logger": "none"}, "evaluate": {"logger": "none"}}


def run(job: str, options: Mapping[str, Any], out: Any = None) -> Any:
    """Do the job of ``simulate``, ``train`` or ``evaluate`` from Python."""
    function = getattr(whisker, _FUNCTIONS[job])
    return function(out=out or new_folder(), options={**_ALWAYS[job], **options}, progress=False)


def command(job: str, options: Options) -> Callable[[int], list[str]]:
    return lambda scale: script(job, *as_arguments(_ALWAYS[job] | options(scale)))


def job_case(job: str, name: str, size: Size | None, options: Options, flat: bool = False) -> Case:
    return Case(name, size, command(job, options), lambda scale: partial(run, job, options(scale)), flat=flat)
