"""A few plain lines about a run's folder, finished or not. This needs no torch, and opens no checkpoint."""

from neuro.errors import some
from whisker.formats import reading
from whisker.generation.summary import by_split
from whisker.readers.source import read_summaries
from whisker.runs.health import describes_recording, diagnose, window_is_unchecked
from whisker.runs.run import CURVES, DATASET, GIVEN_PAST_SPIKES, LAST, MODEL, Run
from whisker.shards.manifest import MANIFEST
from whisker.shards.segments import RecordingManifest
from whisker.wording import counted

_NOT_SCORES = ("examples", "neurons")


def describe_run(run: Run) -> list[str]:
    """What was trained on what, how it scored, and whether the fit went wrong."""
    record = run.record
    predicted = ", ".join(target["name"] for target in record.targets) or _predicted(run)
    with reading(run.path):
        size = sum(file.stat().st_size for file in run.path.rglob("*") if file.is_file())
        lines = [
            f"{'A finished' if run.finished else 'An unfinished'} run of whisker-train: {size / 1e6:,.1f} MB.",
            f"Model: {record.model}, at size {record.size}, with {record.parameters:,} parameters. "
            f"It predicts {predicted}. Seed: {record.seed}.",
            f"Layers: {', '.join(record.layers) or 'none'}.",
            f"Data: {record.dataset.get('location')}, with the fingerprint {record.dataset.get('fingerprint')}.",
            *_data(run),
            *(f"Read: {summary}" for summary in read_summaries(run.path / DATASET)),
        ]
        return [*lines, *(_results(run) if run.finished else _progress(run))]


def run_in_a_line(run: Run) -> str:
    """The model, the score that chose its epoch, and what went wrong, for a list of runs."""
    with reading(run.path):
        model = f"{run.record.model}, seed {run.record.seed}"
        if not run.finished:
            return f"{model}, unfinished after {counted(_epochs(run), 'epoch')}."
        problem = diagnose(run)
        line = f"{model}, {run.record.chosen_by} {_number(run.score)}."
        if run.uses_past_spikes:
            line += f" That is {GIVEN_PAST_SPIKES}."
        return line if problem is None else f"{line} Went wrong: {problem.kind}."


def _predicted(run: Run) -> str:
    is_real_valued = describes_recording(run) and RecordingManifest.read(run.path / DATASET).summary.scales
    return "responses" if is_real_valued else run.record.kind


def _data(run: Run) -> list[str]:
    """From the run's copy of the manifest. A run on data of the user's own kind has none."""
    if not (run.path / DATASET / MANIFEST).is_file():
        return []
    if run.record.kind == "spikes":
        summary = RecordingManifest.read(run.path / DATASET).summary
        return [f"Neurons: {len(summary.neurons):,} ({some(summary.neurons)})."]
    return [f"Examples: {by_split(run.manifest.counts)}. Classes: {len(run.classes):,} ({some(run.classes)})."]


def _results(run: Run) -> list[str]:
    lines = [f"Epochs: {_epochs(run):,}. Epoch {run.metrics['chosen_epoch']} was kept, by {run.record.chosen_by}."]
    if run.uses_past_spikes:
        lines.append(f"Its scores are {GIVEN_PAST_SPIKES}.")
    for split in run.splits:
        own = {key.partition("/")[2]: value for key, value in run.metrics.items() if key.startswith(f"{split}/")}
        scores = (f"{name} {_number(value)}" for name, value in own.items() if name not in _NOT_SCORES)
        lines.append(f"Scores on {split}: {', '.join(scores)}.")
    problem = diagnose(run)
    lines.append("No check of the fit found anything wrong." if problem is None else f"The fit went wrong. {problem}")
    if window_is_unchecked(run):
        lines.append("Whether its window is long enough could not be checked, because its shards are gone.")
    if not (run.path / MODEL).is_file():
        lines.append(f"Its trained network, {MODEL}, is missing.")
    return lines


def _progress(run: Run) -> list[str]:
    checkpoint = "It has a checkpoint to resume from." if (run.path / LAST).is_file() else "It has no checkpoint yet."
    return [f"Epochs so far: {_epochs(run):,}. It was stopped, or is still running. {checkpoint}"]


def _epochs(run: Run) -> int:
    return len(run.curves["epoch"]) if (run.path / CURVES).is_file() else 0


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4g}"
