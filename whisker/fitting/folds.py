"""``dataset.folds``: a fit for each fold, and scores from the test predictions of them all."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neuro.recordings.folds import checked_fold
from neuro.recordings.summary import Summary
from whisker.clock import clock_from_zero
from whisker.errors import InputError
from whisker.files import absolute, write_json
from whisker.jobs.folders import claimed
from whisker.jobs.job import Outcome, invocation
from whisker.report.content import counted, interval_text
from whisker.runs.agreement import MEASURES, agreement, agreement_lines, mean_agreement
from whisker.runs.bits import SCORES
from whisker.runs.folds import NEURON_SCORES, fold_folder, joined_traces
from whisker.runs.run import CONFIG, DATASET, GIVEN_PAST_SPIKES, METRICS, PAST_SPIKES, SHARDS, Run, write_config
from whisker.runs.uncertainty import RunResponses, gain_of_each_neuron, gain_over_mean_rate
from whisker.shards.manifest import MANIFEST
from whisker.shards.segments import RecordingManifest
from whisker.training.devices import Cluster

log = logging.getLogger(__name__)

LEVEL = 0.05

Config = dict[str, Any]


def check_folds(config: Config) -> None:
    """Refuse, before any folder is made, what cannot go with ``dataset.folds``."""
    dataset = config["dataset"]
    if dataset.get("folds") is None and dataset.get("fold") is None:
        return
    checked_fold(1 if dataset.get("fold") is None else dataset["fold"], dataset.get("folds"))
    if config["test"] is False:
        raise InputError(
            "With dataset.folds, each fold's validation data are test data of the others, so test=false could withhold "
            "nothing. Choose settings without dataset.folds."
        )
    if dataset.get("fold") is None and Cluster.detect():
        raise InputError(
            "Under torchrun or srun, fit each fold as a job of its own, with dataset.fold=1 out=DIR/fold1 and so on. "
            "Then whisker-evaluate runs=DIR scores them together."
        )


def fold_configs(config: Config, out: Path) -> list[Config]:
    """Each fold is an ordinary run, in a folder under ``out``, with shards of its own."""
    configs = []
    for number in range(1, config["dataset"]["folds"] + 1):
        own, folder = copy.deepcopy(config), fold_folder(out, number)
        dataset = own["dataset"]
        dataset["fold"], own["out"] = number, str(folder)
        if dataset.get("shards") is not None:
            is_in_memory = dataset["path"] == str(absolute(dataset["shards"]))
            dataset["shards"] = str(fold_folder(Path(dataset["shards"]), number))
            if is_in_memory:
                dataset["path"] = str(fold_folder(Path(dataset["path"]), number))
        elif dataset["path"] is not None and _holds_folds(Path(dataset["path"]), out):
            dataset["path"] = str(fold_folder(Path(dataset["path"]), number))
        earlier = None if config["resume"] is None else fold_folder(Path(config["resume"]), number)
        own["resume"] = str(earlier) if earlier is not None and (earlier / CONFIG).exists() else None
        configs.append(own)
    return configs


def _holds_folds(path: Path, out: Path) -> bool:
    """Whether it is where the shards of each fold are kept, as they are for experiments in memory."""
    return path == (out / SHARDS).absolute() or (fold_folder(path, 1) / MANIFEST).is_file()


def cross_validate(config: Config, out: Path, fit_fold: Callable[[Config, Path], Outcome]) -> Outcome:
    """Fit the folds that have not finished, and score all of them together."""
    runs = []
    for own in fold_configs(config, out):
        folder = Path(own["out"])
        log.info("Fold %d of %d", own["dataset"]["fold"], own["dataset"]["folds"])
        # The clock starts again, so that each fold has the whole of any budget of CPU time.
        with claimed(folder, "train", lambda _: True, CONFIG), clock_from_zero():
            try:
                outcome = fit_fold(own, folder)
            finally:
                if (folder / CONFIG).exists() and not (folder / METRICS).exists():
                    # The fold has taken up these settings, so any earlier scores of the whole no longer hold.
                    (out / METRICS).unlink(missing_ok=True)
                    write_config(out, config)
            write_json(folder / METRICS, {"cpu_seconds": outcome.metrics["cpu_seconds"], **outcome.metrics})
        runs.append(Run.open(folder))
    return _scored(runs, out)


def fold_runs(config: Config, out: Path) -> list[Run]:
    return [Run.open(fold_folder(out, number)) for number in range(1, config["dataset"]["folds"] + 1)]


def neuron_scores(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """A table by columns: each neuron's name, test bins, score, 95% interval, p-value and `MEASURES`."""
    summary, responses, sessions = _tested_on(runs)
    gains = gain_of_each_neuron([responses], sessions, LEVEL)
    rows = []
    for name, trace in responses.neurons.items():
        gain = gains.get(name)
        tested = [math.nan] * 4 if gain is None else [gain.value, gain.low, gain.high, gain.p]
        rows.append([name, len(trace.time), *tested, *agreement(trace, runs[0].uses_past_spikes)])
    columns = ["neuron", "bins", SCORES[summary.likelihood].key, "low", "high", "p", *MEASURES]
    return {name: [row[place] for row in rows] for place, name in enumerate(columns)}


def _tested_on(runs: Sequence[Run]) -> tuple[Summary, RunResponses, dict[str, str]]:
    """The first fold's summary, the test predictions of all, and each neuron's experiment."""
    summary = RecordingManifest.read(runs[0].path / DATASET).summary
    responses = RunResponses("", joined_traces(runs, "test"), summary.likelihood, len(runs))
    if not responses.neurons:
        raise InputError("No neuron could be fitted in every fold: the responses of each lie in a single one.")
    return summary, responses, dict(zip(summary.neurons, summary.experiment, strict=True))


def _scored(runs: Sequence[Run], out: Path) -> Outcome:
    from whisker.report.files import write_table  # it imports Matplotlib

    summary, responses, sessions = _tested_on(runs)
    score, traces = SCORES[summary.likelihood], responses.neurons
    mean = gain_over_mean_rate([responses], sessions, LEVEL)

    chosen_by, uses_past_spikes = runs[0].record.chosen_by, runs[0].uses_past_spikes
    metrics = {
        "cpu_seconds": round(sum(run.metrics["cpu_seconds"] for run in runs), 2),
        "folds": len(runs),
        "neurons": len(traces),
        "neurons_excluded": len(summary.neurons) + len(summary.excluded) - len(traces),
        chosen_by: float(np.mean([run.score for run in runs])),
        f"test/{score.key}": mean.value,
        **{f"test/{score.key}/{part}": getattr(mean, part) for part in ("low", "high", "p")},
        "test/neurons": len(mean.by_neuron),
        **mean_agreement(traces.values(), "test", uses_past_spikes),
    }
    if uses_past_spikes:
        metrics[PAST_SPIKES] = runs[0].metrics[PAST_SPIKES]
    if "repeats" in runs[0].splits:
        metrics |= mean_agreement(joined_traces(runs, "repeats").values(), "repeats", uses_past_spikes)

    table = neuron_scores(runs)
    write_table(out / NEURON_SCORES, [list(table), *zip(*table.values(), strict=True)])
    if len(traces) < len(summary.neurons):
        log.warning("Neurons that some fold could not fit are left out: %d.", len(summary.neurons) - len(traces))
    for line in ["All folds together", *agreement_lines(metrics)]:
        log.info("%s", line)
    model = f"{runs[0].record.model} ({GIVEN_PAST_SPIKES})" if uses_past_spikes else runs[0].record.model
    made = (
        f"{len(runs)} folds of {model} in {out}: test/{score.key} {mean.value:.3f} "
        f"({interval_text([mean.low, mean.high], LEVEL, '.3f')}), as the mean over "
        f"{counted(len(mean.by_neuron), 'neuron')}. {NEURON_SCORES} has each one's"
    )
    return Outcome(metrics, [made], invocation("evaluate", {"runs": [out]}), metrics[chosen_by])
