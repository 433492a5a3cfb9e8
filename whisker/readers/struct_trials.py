"""MATLAB's arrays of structs in which each element is a trial of the same neurons, with a clock of its own."""

from collections.abc import Iterator
from dataclasses import replace

from sim.tables import ignore_list
from whisker.readers.source import Source
from whisker.readers.variables import Variables


def struct_arrays(variables: Variables) -> list[str]:
    """The variables that are arrays of several structs."""
    return [name for name in variables if variables[name].members is not None and variables[name].size > 1]


def struct_of_trials(variables: Variables) -> str | None:
    """The array of structs that the option ``intervals`` names, if it names one."""
    named = ignore_list(variables.options.intervals)
    return next((name for name in struct_arrays(variables) if name in named), None)


def each_trial(source: Source, variables: Variables, struct: str) -> Iterator[tuple[str, Source]]:
    """Each element's title, such as ``trials(2)``, and a source of its own to read it from.

    Once an element has been read, what was learnt from it goes into the summary of the whole ``source``.
    """
    for number, members in enumerate(variables.members(struct).ravel("F"), 1):
        own = variables.record(struct, members)
        trial = replace(source.of_record(own), options=own.options, multi=[], notes=[], left_out={})
        yield f"{struct}({number})", trial
        source.absorb(trial)
        source.multi, source.left_out = trial.multi, trial.left_out
