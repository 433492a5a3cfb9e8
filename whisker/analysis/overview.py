"""What was trained on what, for any kind of run: its learning curves and scores, and a sweep if it had sweeps."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from sim.sweeps import SweepProtocol
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.models import NamedRun
from whisker.analysis.predictions import trained_on_sweeps
from whisker.figures.learning import learning_figure, reliability_figure
from whisker.figures.scene import scene_figure, signals_figure
from whisker.report.content import Plot, Section, Table, counted, listed, written
from whisker.runs.run import Run

VARIED = ("scale_mm", "speed_mm_s", "max_rotation_deg")
CROSS_ENTROPY = "whisker.training.losses.CrossEntropy"


def analyse(evaluation: Evaluation) -> Section:
    best = evaluation.best_seed()
    section = Section("Data and training", metrics={"models": len(evaluation.models), "runs": len(evaluation.seeds)})
    scores = list(dict.fromkeys(_score_name(seed.run) for seed in evaluation.seeds))
    on_sweeps = all(trained_on_sweeps(seed.run) for seed in evaluation.seeds)
    if on_sweeps:
        _describe_sweeps(section, evaluation)
    if on_sweeps and scores == ["top1"]:
        section.findings += _classifier_findings(evaluation)
    if scores == ["bits_per_spike"]:
        section.notes.append("The learning curves of these runs are drawn by analysis=neurons.")
    else:
        if not (on_sweeps and scores == ["top1"]):
            section.findings += [_score_finding(seeds) for seeds in _comparable(evaluation)]
        section.items.append(_learning_curves(evaluation, scores, on_sweeps))
        if any(column.startswith("rdm/reliability/") for column in best.run.curves):
            section.items.append(_rdm_curves(best))
    if len(scores) > 1:
        section.notes.append(
            f"The runs chose their checkpoints by different scores ({listed(scores)}), which cannot be compared. So "
            "the order of the models in this report says nothing about which is better."
        )
    section.items += [_runs_table(evaluation, scores), _scores_table(evaluation), _curves_table(evaluation)]
    return section


def _score_name(run: Run) -> str:
    """The name of the score that chose the run's checkpoint, such as ``top1``."""
    return run.record.chosen_by.partition("/")[2]


def _describe_sweeps(section: Section, evaluation: Evaluation) -> None:
    best = evaluation.best_seed()
    manifest, layout = best.run.manifest, best.run.manifest.layout
    held_out = sum(record.split == "test" for record in manifest.objects)
    section.notes.append(
        f"The {layout.array} array of {counted(len(layout.whiskers), 'whisker')}, with {layout.mechanics} mechanics, "
        f"swept {counted(len(manifest.objects) - len(manifest.skipped), 'object')} of {len(manifest.classes)} "
        f"classes, {held_out} of them held out for testing. An example is {counted(layout.sweeps, 'sweep')} of "
        f"{layout.samples / layout.rate:g} s at {layout.rate:g} Hz. Examples: "
        f"{', '.join(f'{count:,} {split}' for split, count in manifest.counts.items())}."
    )
    variation = _variation(manifest.recipe.get("protocol", {}))
    if variation:
        section.notes.append(f"Objects were {variation}.")
    if len({seed.run.record.dataset["fingerprint"] for seed in evaluation.seeds}) > 1:
        section.notes.append(f"The runs were trained on different datasets. The one described is that of {best.name}.")
    scene = best.run.scene()
    if scene is not None:
        caption = "One sweep of the dataset, at the moment when most whiskers are touched."
        section.items.append(Plot("scene", "The whiskers against an object", caption, scene_figure(scene)))
    else:
        signals = best.run.sample()["signals"][0]
        scene = {"signals": signals, "rate": np.array(layout.rate), "whiskers": np.array(layout.whiskers)}
        scene["touching"] = np.zeros(signals.shape[:2], bool)
    caption = "What the networks are given: the forces and moments at the whiskers' bases during one sweep."
    section.items.append(Plot("signals", "Sample signals", caption, signals_figure(scene)))


def _learning_curves(evaluation: Evaluation, scores: list[str], on_sweeps: bool) -> Plot:
    models = evaluation.models
    curves = {model: [seed.run.curves for seed in seeds] for model, seeds in models.items()}
    kept = {model: [seed.run.metrics["chosen_epoch"] for seed in seeds] for model, seeds in models.items()}
    losses = {seed.run.config.get("loss", {}).get("_target_") for seed in evaluation.seeds}
    titles = {"loss": "Cross-entropy (nats)" if losses == {CROSS_ENTROPY} else "Loss"}
    titles |= {score: "Top-1 accuracy" if score == "top1" else score for score in scores}
    titles.pop("negative_loss", None)  # it would only mirror the loss
    caption = "One line for each run. A dot marks the epoch that was kept."
    sweeps, chance = None, None
    if on_sweeps:
        caption += " Validation is new sweeps of the training objects, and dev is objects that were never trained on."
        sweeps = {model: seeds[0].sweeps for model, seeds in models.items()}
        chance = 1 / len(evaluation.best_seed().run.classes)
    return Plot("learning_curves", "Learning curves", caption, learning_figure(curves, kept, titles, sweeps, chance))


def _rdm_curves(best: NamedRun) -> Plot:
    caption = (
        f"Each layer's RDM in run {best.name} ({best.model}): its reliability between two halves of the data, and its "
        "correlation with the previous epoch's. These use only some of the examples, so are less reliable than the "
        "final RDMs."
    )
    figure = reliability_figure(best.run.curves, best.run.record.layers)
    return Plot("rdm_curves", "RDMs during training", caption, figure)


def _runs_table(evaluation: Evaluation, scores: list[str]) -> Table:
    forms = {
        f"{split}/{score}": ".1%" if score == "top1" else ".4g" for score in scores for split in ("val", "dev", "test")
    }
    columns = {"run": "", "model": "", "size": "", "experiment": "", "seed": "d", "epochs": "d", "kept_epoch": "d"}
    columns |= {key.replace("/", "_"): form for key, form in forms.items()}
    columns |= {"steps": ",d", "cpu_minutes": ".1f"}
    rows = []
    for seed in evaluation.seeds:
        record, metrics = seed.run.record, seed.run.metrics
        row: list[Any] = [seed.name, seed.model, record.size, record.experiment or "default", record.seed]
        row += [len(seed.run.curves["epoch"]), int(metrics["chosen_epoch"])]
        row += [metrics.get(key) for key in forms]
        row += [int(metrics["steps"]), metrics["cpu_seconds"] / 60]
        rows.append(row)
    return Table("runs", "Runs", "", columns, rows, "open" if len(rows) <= 12 else "folded")


def _scores_table(evaluation: Evaluation) -> Table:
    """Every final score that the runs' losses and datasets gave, whatever their names."""
    rows = []
    for seed in evaluation.seeds:
        for key, value in seed.run.metrics.items():
            split, _, score = key.partition("/")
            if split in seed.run.splits and score != "examples":
                rows.append([seed.name, split, score, value])
    columns = {"run": "", "split": "", "score": "", "value": ".4g"}
    return Table("scores", "Every final score", "Each is of the epoch that was kept.", columns, rows, "folded")


def _curves_table(evaluation: Evaluation) -> Table:
    keys = list(dict.fromkeys(key for seed in evaluation.seeds for key in seed.run.curves if "rdm/" not in key))
    rows = [
        [seed.name, *(float(seed.run.curves[key][row]) if key in seed.run.curves else None for key in keys)]
        for seed in evaluation.seeds
        for row in range(len(seed.run.curves["epoch"]))
    ]
    return Table("learning_curves", "The learning curves", "", ["run", *keys], rows, "file")


def _comparable(evaluation: Evaluation) -> list[list[NamedRun]]:
    """The runs in groups whose scores mean the same, because they have the same loss and the same data."""
    groups: dict[str, list[NamedRun]] = {}
    for seed in evaluation.seeds:
        run = seed.run
        task = [run.record.chosen_by, run.config.get("loss"), run.record.dataset["fingerprint"]]
        groups.setdefault(json.dumps(task, sort_keys=True), []).append(seed)
    return list(groups.values())


def _score_finding(seeds: list[NamedRun]) -> str:
    """The result of the best of some runs that can be compared."""
    score = _score_name(seeds[0].run)
    best = max(seeds, key=lambda seed: seed.run.score)
    values = [f"{written(best.run.metrics.get(f'{split}/{score}'), '.4g')} on {split}" for split in best.run.splits]
    chooser = best.run.record.chosen_by.partition("/")[0]
    among = f", the best of {len(seeds)} on {chooser}" if len(seeds) > 1 else ""
    return (
        f"The {score} of {best.model} (run {best.name}{among}) is {listed(values)}. Higher is better, and {chooser} "
        "chose the epoch."
    )


def _classifier_findings(evaluation: Evaluation) -> list[str]:
    """What was trained on what, and whether the best run merely knows its training objects."""
    best = evaluation.best_seed()
    run, manifest = best.run, best.run.manifest
    findings = [
        f"{listed(evaluation.models, 4)} {'was' if len(evaluation.models) == 1 else 'were'} trained to name "
        f"{len(manifest.classes)} classes of object by touch, from "
        f"{counted(manifest.counts.get('train', 0), 'example')} sensed by "
        f"{counted(len(manifest.layout.whiskers), 'whisker')}."
    ]
    protocol = manifest.recipe.get("protocol", {})
    if _varies_less_than_the_paper(protocol):
        findings.append(
            "This task is easier than the paper's, in which pose and size vary more. Here objects were "
            f"{_variation(protocol)}."
        )
    if "val/top1" in run.metrics and "dev/top1" in run.metrics:
        known, new = run.metrics["val/top1"], run.metrics["dev/top1"]
        if new < 0.8 * known and known > 2 / len(manifest.classes):
            findings.append(
                f"{best.model} knows new sweeps of its training objects ({known:.1%}) much better than new objects "
                f"({new:.1%}). More objects would help more than more sweeps of each."
            )
    return findings


def _variation(protocol: Mapping[str, Any]) -> str:
    """How the sweeps differed from each other; nothing for a protocol that does not draw them at random."""
    if not all(key in protocol for key in VARIED):
        return ""
    (small, large), (slow, fast), turn = (protocol[key] for key in VARIED)
    pose = "in any orientation" if turn >= 180 else f"turned up to {turn:g}° from one orientation"
    return f"{small:g} to {large:g} mm long, moving at {slow:g} to {fast:g} mm/s, {pose}"


def _varies_less_than_the_paper(protocol: Mapping[str, Any]) -> bool:
    if not _variation(protocol):
        return False
    size, _, turn = (protocol[key] for key in VARIED)
    return turn < SweepProtocol.max_rotation_deg or np.ptp(size) < np.ptp(SweepProtocol.scale_mm)
