"""One recording's opened files, and the short summary of what was read from them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neuro.errors import some
from whisker.readers.image_files import ImageSet
from whisker.readers.options import ReadOptions
from whisker.readers.variables import Variables
from whisker.shards.store import Folder, Store

SUMMARY_FILE = "recordings_read.json"
"""Kept beside shards and in a run's folder. It is no part of a manifest, so it changes no fingerprint."""


@dataclass
class Source:
    """Where the parts of a recording are. In a file of arrays, the same variables serve as all of them.

    Attributes
    ----------
    spikes
        The spike times, or the counts, responses or RDM that stand in for them.
    stimulus, trials
        Variables with a value for each frame, and for each trial.
    unit_columns
        Variables with a value for each unit, beside the units' ids under ``id``, if the format keeps them apart.
    observed, invalid
        By unit, the ``(interval, start|stop)`` in which it was recorded, and those in which its probe failed.
    is_one_clock
        Whether the format promises that all its times are in seconds on one clock, as NWB does.
    multi, notes, left_out, clock, unused
        Filled while it is read: whether each neuron is a multi-unit, what the user should know, how many units were
        left out for each reason, the unit of the times, and what was not used besides variables.
    images
        The files of flashed images, if those are the stimulus.
    read
        Sentences for the summary, on how the files were read.
    choosable
        For the options ``units`` and ``where``, the columns by which they could choose.
    """

    name: str
    options: ReadOptions
    spikes: Variables
    stimulus: Variables | None = None
    trials: Variables | None = None
    unit_columns: Variables | None = None
    animal: str | None = None
    observed: dict[str, np.ndarray] = field(default_factory=dict)
    invalid: dict[str, np.ndarray] = field(default_factory=dict)
    is_one_clock: bool = False
    multi: list[bool] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)
    clock: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    choosable: dict[str, list[str]] = field(default_factory=dict)
    images: ImageSet | None = None
    read: list[str] = field(default_factory=list)

    @property
    def parts(self) -> list[Variables]:
        """Its distinct sets of variables."""
        parts = (self.stimulus, self.spikes, self.trials, self.unit_columns)
        return list({id(part): part for part in parts if part is not None}.values())

    def of_record(self, variables: Variables) -> "Source":
        """The source for one element of a struct. What is learnt in reading it is added to this one's summary."""
        lists = {name: getattr(self, name) for name in ("multi", "notes", "left_out", "clock")}
        return Source(self.name, self.options, variables, variables, variables, **lists)

    def absorb(self, record: "Source") -> None:
        """Take over what was and was not used of one element of a struct."""
        unused = record.spikes.not_used()
        self.spikes.use(*(name for name in record.spikes if name not in unused))
        self.unused += [name for name in unused if name not in self.spikes]

    def summary(self, size: str, rates: np.ndarray, rate_unit: str) -> str:
        """What was read, in a few sentences, given how much there was and each neuron's mean rate."""
        sentences = [f"{self.name}: {size}.", *self.read]
        if self.multi:
            kinds = f"{self.multi.count(False):,} single, {self.multi.count(True):,} multi-unit"
            reasons = "".join(f"; {count:,} left out {reason}" for reason, count in self.left_out.items())
            sentences.append(f"Neurons: {kinds}{reasons}.")
        rates = rates[np.isfinite(rates)]
        if len(rates) == 1:
            sentences.append(f"Mean {rate_unit}: {rates[0]:.3g}.")
        elif len(rates):
            sentences.append(
                f"Mean {rate_unit}: {rates.min():.3g} to {rates.max():.3g}, median {np.median(rates):.3g}."
            )
        if self.clock:
            sentences.append(f"Clock: {'; '.join(dict.fromkeys(self.clock))}.")
        unused = dict.fromkeys([*self.unused, *(name for part in self.parts for name in part.not_used())])
        sentences.append(f"Not used: {some(unused, 16) or 'nothing'}.")
        return " ".join(sentences)


def mean_of_each(values: np.ndarray, rows: np.ndarray | bool = True) -> np.ndarray:
    """The mean of each column over the chosen rows that are not NaN. It is NaN where there are none."""
    totals, counts = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    rows = np.broadcast_to(rows, len(values))
    step = max(2**18 // max(values.shape[1], 1), 1)
    for start in range(0, len(values), step):
        block, chosen = values[start : start + step], rows[start : start + step]
        block = block if chosen.all() else block[chosen]
        sums = block.sum(0)
        counts += len(block)
        if np.isnan(sums).any():
            sums = np.nansum(block, 0)
            counts -= np.isnan(block).sum(0)
        totals += sums
    return totals / np.where(counts > 0, counts, np.nan)


def write_summaries(folder: Path, summaries: Sequence[str]) -> None:
    if summaries:
        (folder / SUMMARY_FILE).write_text(json.dumps(list(summaries), indent=1), encoding="utf-8")


def read_summaries(folder: Path | Store) -> list[str]:
    """The summaries that were kept in a folder. An earlier release kept none."""
    store = Folder(str(folder)) if isinstance(folder, Path) else folder
    try:
        return [str(summary) for summary in json.loads(store.read(SUMMARY_FILE))]
    except (OSError, ValueError, TypeError):
        return []
