"""Trying a recording in each of its uses, with the options that the command for that use takes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from neuro.recordings.spikes import ResponseWindow
from sim.tables import ignore_list
from sim.tracking.options import TrackingOptions
from whisker.analysis.wall_mice import read_mice
from whisker.checks import number, one_of, time_span
from whisker.errors import InputError
from whisker.generation.session_segments import only_session, session_files
from whisker.inspection.description import Description, section
from whisker.inspection.options import RECORDING, TRACKING, Given, as_path, chosen
from whisker.jobs.config import CONF
from whisker.jobs.job import invocation
from whisker.readers import summary
from whisker.readers.folders import find_recordings
from whisker.readers.options import Options, ReadOptions, checked
from whisker.readers.responses import RankingOptions
from whisker.readers.tracked import read_tracked_session
from whisker.runs.run import flattened
from whisker.wording import counted

_WINDOW = (0.0, 0.2)
"""Where spikes are counted for a ranking if the user gives no window, in seconds."""

_CHOICES: dict[str, tuple[Any, ...]] = {
    "rows": ("trials", "units"),
    "match": ("trial", "stimulus"),
    "pool_unlike": (True, False),
}


@dataclass(frozen=True)
class Use:
    """One thing that can be done with a recording.

    Attributes
    ----------
    purpose
        It completes the sentence "It can be read to ...".
    config, key
        The file under conf/ that lists its options, and the key under which it does.
    describe, command
        Given the path and the options, they return what is read, and the command that reads it.
    also
        Further options that it takes.
    """

    purpose: str
    config: str
    key: str | None
    describe: Callable[[Path, Given], list[str]]
    command: Callable[[Path, Given], str]
    also: tuple[str, ...] = ()

    def options(self) -> set[str]:
        """The options for reading that its command takes."""
        config = yaml.safe_load((CONF / self.config).read_bytes())
        own = dict(flattened(config[self.key] if self.key else config, ()))
        return {name for name in RECORDING if name in own} | set(self.also)


def describe_recording(path: Path, given: Given, uses: Sequence[Use] | None = None) -> Description:
    """What each use reads. The reasons why the others cannot come last, and each is given once."""
    found = Description()
    refusals: dict[str, list[str]] = {}
    uses = uses or USES
    for use in uses:
        takes = use.options()
        found.options |= takes
        own = chosen(given, takes)
        try:
            lines = use.describe(path, own)
        except InputError as error:
            reason = str(error).removeprefix(f"{path}: ")
            same = reason.replace(RankingOptions.PREFIX, ReadOptions.PREFIX)
            refusals.setdefault(same if same in refusals else reason, []).append(use.purpose)
        else:
            found += Description(section(f"Read to {use.purpose}:", lines), [use.command(path, own)], True)
    if not found.is_read:
        with suppress(InputError):
            spikes = summary.describe_spikes(_spikes(path, given), _read_options(ReadOptions, given))
            found.lines += section("Its spikes alone:", spikes)
    for reason, purposes in refusals.items():
        what = "as a recording" if len(purposes) == len(uses) > 1 else f"to {', or to '.join(purposes)}"
        found.lines += section(f"Not read {what}:", reason.splitlines())
    return found


def describe_tuning_curves(folder: Path) -> Description:
    """The published data that ``analysis=wall`` reads. Raises `InputError` for any other folder."""
    mice, distances = read_mice(folder)
    lines = [f"Wall distances: {len(distances)}, from {distances[0]:g} to {distances[-1]:g} mm."]
    lines += (f"{name}: {counted(len(mouse.units), 'unit')} kept." for name, mouse in mice.items())
    command = invocation("evaluate", {"runs": "RUNS", "analysis": "wall", "recordings": folder})
    return Description(section("Read as the tuning curves of Sofroniew et al. (2015):", lines), [command], True)


def check_values(given: Given) -> None:
    """Refuse at once a value that no use could take."""
    _read_options(ReadOptions, given)
    _window(given)
    for name, value in chosen(given, _CHOICES).items():
        one_of(name, value, _CHOICES[name])


def _read_options(kind: type[Options], given: Given, **more: Any) -> Options:
    names = {name.removeprefix("names."): value for name, value in given.items() if name.startswith("names.")}
    names |= chosen(given, ("label", "onset"))
    plain = chosen(given, ReadOptions.__dataclass_fields__)
    return checked(replace(kind(**plain, **more), names=names))


def _window(given: Given) -> ResponseWindow:
    start, stop = time_span("window", given.get("window"), 1e6) or _WINDOW
    return ResponseWindow(start, stop, number("latency", given.get("latency", 0.0), 0, 1e6))


def _spikes(path: Path, given: Given) -> Path:
    return as_path(given["spikes"]) if "spikes" in given else path


def _without(given: Given, *names: str, prefix: str) -> Given:
    return chosen(given, given.keys() - names, prefix)


def _experiments(path: Path, given: Given) -> list[str]:
    spikes = as_path(given["spikes"]) if "spikes" in given else None
    exclude = ignore_list(given.get("exclude"))
    return summary.describe_experiments(
        path, spikes, exclude, _read_options(ReadOptions, given), given.get("pool_unlike", False)
    )


def _fit_stimulus(path: Path, given: Given) -> str:
    return invocation("train", {"model": "ln", "dataset.path": path} | _without(given, prefix="dataset."))


def _tracked_session(path: Path, given: Given) -> list[str]:
    tracking, spikes = session_files(path, given.get("spikes"))
    options = replace(_read_options(ReadOptions, given), frame_rate=None)  # the rate that is given is the camera's
    files = only_session(find_recordings([spikes], options))
    session = read_tracked_session(tracking, files, TrackingOptions.among(given), options)
    return [session.summary, *session.notes]


def _fit_tracked_session(path: Path, given: Given) -> str:
    fixed = {"model": "glm", "dataset": "session", "dataset.path": path}
    return invocation("train", fixed | _without(given, prefix="dataset."))


def _sessions(path: Path, given: Given) -> list[str]:
    return summary.describe_sessions(_spikes(path, given), _read_options(ReadOptions, given))


def _fit_trials(path: Path, given: Given) -> str:
    fixed = {"model": "ln", "dataset": "trials", "dataset.path": "SIMULATED_TRIALS"}
    own = _without(given, "spikes", prefix="dataset.")
    return invocation("train", fixed | {"dataset.spikes": _spikes(path, given)} | own)


def _animals(path: Path, given: Given) -> list[str]:
    window = _window(given)
    duration = max(summary.TRIAL_SECONDS, window.stop)
    options = _read_options(RankingOptions, given, window=window, duration=duration, rows=given.get("rows"))
    lines = summary.describe_animals(_spikes(path, given), options)
    if "window" not in given:
        lines.append(f"If it holds spike times, they were counted with window=[0,{window.stop:g}]. Give your own.")
    return lines


def _rank(path: Path, given: Given) -> str:
    fixed = {"runs": "RUNS", "stimuli": "DATASET", "analysis": "ranking", "recordings": _spikes(path, given)}
    own = _without(given, "spikes", "window", "latency", "match", prefix=RankingOptions.PREFIX)
    return invocation("evaluate", fixed | chosen(given, ("window", "latency")) | own)


FIT_STIMULUS = Use("fit models to its stimulus", "dataset/recording.yaml", None, _experiments, _fit_stimulus)
FIT_TRACKING = Use(
    "fit neurons to its tracked whiskers",
    "dataset/session.yaml",
    None,
    _tracked_session,
    _fit_tracked_session,
    TRACKING,
)
"""It is tried only on a file that shows some sign of tracking."""
USES = (
    FIT_STIMULUS,
    Use("fit models to simulated trials", "dataset/trials.yaml", "dataset", _sessions, _fit_trials),
    Use("rank networks", "analysis/ranking.yaml", "ranking", _animals, _rank, ("spikes", "window", "latency")),
)
