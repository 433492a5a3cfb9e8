"""Which of a session's trials can be simulated, over what time, and which of them are held out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sim.checks import number
from sim.errors import InputError
from sim.masks import runs_of
from sim.protocol import seeded
from sim.protocols.trial_table import SPLITS, Trial
from sim.whisking.tracking import Tracked

_ROUNDING = 1e-4  # of a sample
_FEWEST_SAMPLES = 2


def while_tracked(trial: Trial, tracked: Tracked, samples: int, rate: float) -> Trial | None:
    """The trial, cut to the longest run of its own samples in which no frames are missing. None if there is none."""
    assert trial.start_s is not None
    start, stop = trial.start_s, trial.start_s + samples / rate
    times = tracked.times
    before, after = (-math.inf, 2 * times[0] - times[1]), (2 * times[-1] - times[-2], math.inf)
    is_tracked = np.ones(samples, bool)
    for begins, ends in (before, after, *tracked.gaps):
        if begins < stop and start < ends:
            first = math.floor((max(begins, start) - start) * rate + _ROUNDING)
            last = math.ceil((min(ends, stop) - start) * rate - _ROUNDING)
            is_tracked[first:last] = False
    runs = runs_of(is_tracked)
    first, last = max(runs.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
    if last - first < min(_FEWEST_SAMPLES, samples):
        return None
    late_s, placement = first / rate, trial.placement
    events: dict[str, Any] = {"arrive_s": placement.arrive_s, "leave_s": placement.leave_s}
    earlier: dict[str, Any] = {name: time - late_s for name, time in events.items() if time is not None}
    if any(placement.velocity):
        moved_s = min(late_s, placement.move_s or late_s)
        earlier["offset"] = tuple(np.add(placement.offset, np.multiply(placement.velocity, moved_s)).tolist())
        if placement.move_s is not None:
            still_to_go = placement.move_s - moved_s
            earlier |= {"move_s": still_to_go} if still_to_go else {"move_s": None, "velocity": (0.0, 0.0, 0.0)}
    return replace(
        trial,
        placement=replace(placement, **earlier),
        whisking=(*trial.whisking, ("angles_start_s", start + late_s)),
        duration_s=(last - first) / rate,
        start_s=start + late_s,
        late_s=late_s,
    )


def check_object_times(table: str, trials: Sequence[Trial], usual_s: float) -> None:
    """Refuse times of coming and going that mostly miss their trials, as on the wrong clock or in the wrong unit."""
    for event in ("arrive", "leave"):
        times = [(getattr(trial.placement, f"{event}_s"), trial.duration_s or usual_s) for trial in trials]
        shares = np.array([time / length for time, length in times if time is not None])
        earliest, latest = (-1, 1) if event == "arrive" else (0, 3)
        if 2 * np.count_nonzero((shares < earliest) | (shares > latest)) > len(shares):
            raise InputError(
                f"{table}: in most trials the object would {event} far outside the trial. {event}_s counts from the "
                f"trial's start, and {event}_time is on the clock of start_time. Both are in s, or take a scale: "
                f"'protocol.columns={{{event}_s:[TITLE,0.001]}}'."
            )


def checked_shares(shares: Any) -> dict[str, float]:
    """The option ``held_out``."""
    if not isinstance(shares, Mapping | None) or not set(shares or ()) <= set(SPLITS[1:]):
        raise InputError(f"protocol.held_out is {shares!r}; it must be shares such as {{val:0.15,test:0.25}}.")
    checked = {
        split: float(number(f"protocol.held_out.{split}", share, 0, 1)) for split, share in (shares or {}).items()
    }
    if sum(checked.values()) >= 1:
        raise InputError(f"protocol.held_out is {shares!r}, which leaves no trial to train on.")
    return checked


def held_out(trials: Sequence[Trial], shares: Mapping[str, float], seed: int) -> Sequence[Trial]:
    """The trials, with these shares of each class's rows drawn for other splits. A row's repeats stay together."""
    if not shares:
        return trials
    lines_of: dict[str, dict[int, None]] = {}
    for trial in trials:
        lines_of.setdefault(trial.category, {})[trial.line] = None
    splits = [split for split in SPLITS if split in shares]
    ends = np.cumsum([shares[split] for split in splits])
    split_of = {}
    for category, lines in lines_of.items():
        rng = seeded("held out", seed, category)
        places = (rng.permutation(len(lines)) + rng.random()) / len(lines)
        for line, at in zip(lines, np.searchsorted(ends, places, side="right").tolist(), strict=True):
            split_of[line] = (*splits, "train")[at]
    return [replace(trial, split=split_of[trial.line]) for trial in trials]


def renumbered(trials: Sequence[Trial]) -> tuple[Trial, ...]:
    """With no gaps in their numbers and repeats. Their ids stay those of the table."""
    shown: Counter[str] = Counter()
    numbered = []
    for place, trial in enumerate(trials):
        is_in_place = (trial.number, trial.repeat) == (place, shown[trial.stimulus])
        numbered.append(trial if is_in_place else replace(trial, number=place, repeat=shown[trial.stimulus]))
        shown[trial.stimulus] += 1
    return tuple(numbered)
