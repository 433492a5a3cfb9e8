"""The folders that Vibrissa's own commands leave: datasets, runs, multiruns and reports."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neuro.errors import some
from whisker.errors import InputError
from whisker.formats import reading
from whisker.generation.summary import describe_dataset, describe_shards
from whisker.inspection.description import MOST_LISTED, Description, section
from whisker.jobs.folders import contents
from whisker.jobs.job import SWEEP, invocation
from whisker.readers.source import read_summaries
from whisker.report.content import REPORT
from whisker.runs.folds import has_begun
from whisker.runs.run import CONFIG, CURVES, LAST, METRICS, MODEL, RECORD, Run, find_runs, read_config
from whisker.runs.summary import describe_run, run_in_a_line
from whisker.shards import manifest, segments
from whisker.wording import counted

OWN_FILES = (RECORD, CONFIG, METRICS, CURVES, MODEL, LAST, REPORT, SWEEP, manifest.MANIFEST)
"""A file with one of these names stands for its folder, if that is one of ours."""


def kind_of_result(folder: Path) -> str | None:
    """``run``, ``folds``, ``dataset``, ``shards``, ``report``, ``output`` or ``stopped``. Else None."""
    if (folder / RECORD).is_file() and ((folder / CONFIG).is_file() or _is_ours(folder / RECORD)):
        return "run"
    if _is_ours(folder / manifest.MANIFEST):
        return "shards" if _is_ours(folder / manifest.MANIFEST, segments.FORMAT) else "dataset"
    if (folder / manifest.UNFINISHED / manifest.PLAN).is_file() or (folder / "train.index.npy").is_file():
        return "dataset"
    if not (folder / CONFIG).is_file():
        return None
    if has_begun(folder):
        return "folds"
    if (folder / REPORT).is_file():
        return "report"
    if (folder / METRICS).is_file():
        return "output"
    return "stopped" if contents(folder) == {CONFIG} else None


def _is_ours(file: Path, format_name: str = "vibrissa-") -> bool:
    """Other programs write a manifest.json too. Ours give their format first, so even a damaged one is known."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return f'"{format_name}'.encode() in stream.read(200)


def describe_result(folder: Path, kind: str) -> Description:
    """A folder of the kind that `kind_of_result` gave."""
    if kind == "run":
        run = Run.open(folder)
        return Description(describe_run(run), [_after([run], folder)], True)
    if kind == "folds":
        return _folds(folder)
    if kind == "shards":
        lines = [*describe_shards(folder), *(f"Read: {summary}" for summary in read_summaries(folder))]
        stored = segments.RecordingManifest.read(folder)
        lags = stored.recipe.get("lags") or stored.summary.lags
        command = invocation("train", {"model": "ln", "dataset.path": folder, "model.lags": lags})
        return Description(lines, [command], True)
    if kind == "dataset":
        is_whole = (folder / manifest.MANIFEST).is_file()
        commands = [invocation("train", {"dataset.path": folder})] if is_whole else []
        return Description(describe_dataset(folder), commands, True)
    if kind == "stopped":
        return Description([f"It holds only {CONFIG}. If a command was stopped here, repeat it with the same out=."])
    return Description(_report(folder) if kind == "report" else _output(folder), is_read=True)


def describe_results(folder: Path, inside: Sequence[Path]) -> Description:
    """A line for each of our folders inside another, such as a multirun's or ``outputs``."""
    lines, runs, is_read = list[str](), list[Run](), True
    for path in sorted(inside, key=lambda path: (path.parent, len(path.name), path.name)):
        kind = kind_of_result(path)
        try:
            line = ""
            if kind == "run":
                runs.append(Run.open(path))
            if len(lines) < MOST_LISTED:  # the others are not shown, and checking a fit takes time
                line = run_in_a_line(runs[-1]) if kind == "run" else describe_result(path, str(kind)).lines[0]
        except InputError as error:
            line, is_read = f"Not read: {error}", False
        lines.append(f"{path.relative_to(folder)}: {line}")
    is_multirun = (folder / SWEEP).is_file()
    what = "A multirun" if is_multirun else "A folder"
    title = f"{what} with {counted(len(lines), 'result')} of Vibrissa. Inspect one of them to learn more."
    unfinished = [run for run in runs if not run.finished]
    commands = [_after([run], run.path) for run in unfinished[:3]]
    is_comparable = len({(run.record.kind, str(run.record.dataset.get("fingerprint"))) for run in runs}) == 1
    if is_comparable and is_read and not unfinished:
        commands.append(_after(runs, folder))
    return Description(section(title, lines), commands, is_read)


def _folds(folder: Path) -> Description:
    is_finished = (folder / METRICS).is_file()
    state = "A finished" if is_finished else "An unfinished"
    lines = [f"{state} cross-validation of whisker-train, with {read_config(folder)['dataset']['folds']} folds."]
    lines += (f"{run.path.name}: {run_in_a_line(run)}" for run in find_runs(folder))
    if not is_finished:
        return Description(lines, [invocation("train", {"resume": folder})], True)
    with reading(folder / METRICS):
        metrics = dict(json.loads((folder / METRICS).read_bytes()))
    scores = (f"{name}: {value:.4g}" for name, value in metrics.items() if "test/" in name and value is not None)
    return Description(lines + section("Over all folds:", scores), [invocation("evaluate", {"runs": folder})], True)


def _after(runs: Sequence[Run], folder: Path) -> str:
    if all(run.finished for run in runs):
        return invocation("evaluate", {"runs": folder})
    return invocation("train", {"resume": folder})


def _report(folder: Path) -> list[str]:
    config = read_config(folder)
    state = "A report" if (folder / METRICS).is_file() else "An unfinished report"
    lines = [f"{state} of whisker-evaluate. Open {folder / REPORT} in a browser."]
    for name in "runs", "stimuli", "recordings":
        value = config.get(name)
        if value:
            lines.append(f"{name.capitalize()}: {some(value if isinstance(value, list | dict) else [value])}.")
    for name, pattern in ("figures", "*.png"), ("tables", "*.csv"):
        files = sorted(file.stem for file in (folder / name).glob(pattern))
        lines.append(f"In {name}/: {some(files, 20) or 'nothing'}.")
    return lines


def _output(folder: Path) -> list[str]:
    with reading(folder / METRICS):
        metrics: dict[str, Any] = dict(json.loads((folder / METRICS).read_bytes()))
    return [
        f"The output of a command, with its options in {CONFIG}. It is no dataset, run or report.",
        f"Files: {some(sorted(path.name for path in folder.iterdir()), 20)}.",
        *section(f"In {METRICS}:", (f"{name}: {value}" for name, value in metrics.items())),
    ]
