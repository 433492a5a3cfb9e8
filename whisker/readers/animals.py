"""Reading a user's recordings for a ranking, and sorting them by animal."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.responses import Responses
from whisker.errors import InputError
from whisker.readers.columns import SPIKE_COLUMNS, Columns
from whisker.readers.folders import find_recordings
from whisker.readers.opening import open_source
from whisker.readers.response_tables import parts_of_table
from whisker.readers.responses import AnimalData, RankingOptions, joined, part_of_session, parts_of_variables
from whisker.readers.source import Source, mean_of_each
from whisker.wording import counted


class AnimalRecordings(NamedTuple):
    """Each animal's trials or RDM, the notes on what was left out, and the summary of each file."""

    animals: dict[str, Responses | LabelledRDM]
    notes: list[str]
    summaries: list[str]


def read_animals(paths: str | Path | Sequence[str | Path], options: RankingOptions | None = None) -> AnimalRecordings:
    """Read files, and folders of them.

    A file that names no animal is one animal. Files that name the same animal are its sessions.
    """
    options = options or RankingOptions()
    given = [Path(str(path)).expanduser() for path in (paths if isinstance(paths, list | tuple) else [paths])]
    if not given:
        raise InputError("recordings= names no file.")
    for path in given:
        if not path.exists():
            raise InputError(f"The recordings {path} do not exist.")
    sessions: dict[str, list[Responses | LabelledRDM]] = {}
    notes, summaries = list[str](), []
    for files in find_recordings(given, options, mixed_depths=True):
        with open_source(files, options) as source:
            parts = _parts(source, options)
            summaries.append(_summary(source, parts))
        notes += (f"{files.main.name}: {note}" for note in source.notes)
        for animal, data in parts:
            sessions.setdefault(animal or files.name, []).append(data)
    spellings: dict[str, str] = {}
    for name, own in sessions.items():
        other = spellings.setdefault(name.casefold(), name)
        if other != name:
            raise InputError(f"The animals {other!r} and {name!r} differ only in case. Spell one animal in one way.")
        if len(own) > 1:
            notes.append(f"{name} has {len(own)} sessions, which are joined.")
    return AnimalRecordings({animal: joined(animal, own) for animal, own in sessions.items()}, notes, summaries)


def holds_spike_times(source: Source) -> bool:
    """Whether it has a row for each spike, if it is a table. A table of responses may have a column of times too."""
    variables = source.spikes
    if not isinstance(variables, Columns):
        return variables.has("spike_times") and not (variables.has("responses") or variables.has("rdm"))
    if variables.options.named("spike_times"):
        return True
    has_times = variables.has("spike_times", SPIKE_COLUMNS[:-1]) and not variables.has("responses")
    is_by_unit = source.trials is None and not variables.has("label")
    # Numbered columns are neurons, unless another names each row's unit. Then they are features, such as pc1 and pc2.
    numbered = [name for name in variables if any(map(str.isdigit, name))]
    is_narrow = (variables.has("spike_units") and not is_by_unit) or len(numbered) < 2
    has_trials = source.trials is not None or variables.has("trial")
    return has_times and is_narrow and (has_trials or len(list(variables)) < 3)


def _parts(source: Source, options: RankingOptions) -> list[AnimalData]:
    if not isinstance(source.spikes, Columns):
        return list(parts_of_variables(source, options))
    if holds_spike_times(source) and not options.rows:
        return [part_of_session(source, options)]
    return parts_of_table(source, source.spikes, options)


def _summary(source: Source, parts: Sequence[AnimalData]) -> str:
    responses = [data for _, data in parts if isinstance(data, Responses)]
    stimuli = len({label for _, data in parts for label in data.labels})
    trials = sum(len(each.labels) for each in responses)
    held = counted(trials, "trial") if responses else counted(len(parts), "RDM")
    animals = len({animal for animal, _ in parts})
    size = f"{held} of {stimuli:,} stimuli" + (f", from {animals} animals" if animals > 1 else "")
    means = np.concatenate([[], *(mean_of_each(each.values) for each in responses)])
    return source.summary(size, means, "spikes/s" if source.clock else "response")
