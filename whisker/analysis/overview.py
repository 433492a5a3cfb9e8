"""What was trained on what, for any kind of run: its learning curves and scores, and a sweep if it had sweeps."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from sim.sweeps import SweepProtocol
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.held_out import ScoredSplit, holds_trials, own_split
from whisker.analysis.models import NamedRun
from whisker.analysis.predictions import Predictions, trained_on_sweeps
from whisker.analysis.verdicts import is_worse_on
from whisker.figures.fonts import key_to_stand_ins
from whisker.figures.learning import learning_figure, reliability_figure
from whisker.figures.scene import scene_figure, signals_figure
from whisker.generation.stored import plan_class
from whisker.report.content import Plot, Section, Table, counted, listed, written
from whisker.runs.bits import SCORES
from whisker.runs.collapse import is_contrastive
from whisker.runs.run import Run

VARIED = ("scale_mm", "speed_mm_s", "max_rotation_deg")
WATCHED = {"val": "validation", "dev": "dev"}
SCORE_TITLES = {"top1": "Top-1 accuracy", "r2": "R²"}
CROSS_ENTROPY = "whisker.training.losses.CrossEntropy"


def analyse(evaluation: Evaluation) -> Section:
    best = evaluation.best_seed()
    section = Section("Data and training", metrics={"models": len(evaluation.models), "runs": len(evaluation.seeds)})
    scores = list(dict.fromkeys(seed.run.record.score_name for seed in evaluation.seeds))
    on_sweeps = all(trained_on_sweeps(seed.run) for seed in evaluation.seeds)
    is_classifier = on_sweeps and scores == ["top1"]
    splits = {}
    if on_sweeps:
        splits = {split: own_split(evaluation, best.run, split) for split in best.run.splits}
        section.findings += _copies_findings(splits)
        _describe_dataset(section, evaluation, splits)
        _show_example(section, best.run)
    if is_classifier:
        section.findings += _classifier_findings(evaluation, splits)
    if len(scores) == 1 and scores[0] in (score.key for score in SCORES.values()):
        section.notes.append("The learning curves of these runs are drawn by analysis=neurons.")
    else:
        if best.run.record.targets:
            section.findings += _regression_findings(evaluation)
        elif not is_classifier:
            section.findings += [_score_finding(seeds) for seeds in _comparable(evaluation)]
        section.items.append(_learning_curves(evaluation, scores, splits))
        _rdm_curves(section, best)
    section.notes += key_to_stand_ins([*evaluation.models, *(best.run.classes if on_sweeps else ())])
    if any(seed.folds for seed in evaluation.seeds):
        section.notes.append("These tables show only the first fold of each cross-validation.")
    if len(scores) > 1:
        section.notes.append(
            f"The runs chose their checkpoints by different scores ({listed(scores)}), which cannot be compared. So "
            "the order of the models in this report says nothing about which is better."
        )
    section.items += [_runs_table(evaluation, scores), _scores_table(evaluation), _curves_table(evaluation)]
    return section


def _copies_findings(splits: dict[str, ScoredSplit]) -> list[str]:
    """One finding about all the exact copies among the held-out examples, if there are any."""
    copies = [split.copies for split in splits.values() if split.copies]
    if not copies:
        return []
    return [
        " ".join([*copies, "The scores and curves of this section count every copy, so they only describe the runs."])
    ]


def _describe_dataset(section: Section, evaluation: Evaluation, splits: dict[str, ScoredSplit]) -> None:
    best = evaluation.best_seed()
    manifest, layout = best.run.manifest, best.run.manifest.layout
    nouns = plan_class(manifest).NOUNS
    objects = counted(len(manifest.objects) - len(manifest.skipped), nouns.object, nouns.objects)
    example = "one trial" if holds_trials(manifest) else counted(layout.sweeps, "sweep")
    section.notes.append(
        f"The {layout.array} array of {counted(len(layout.whiskers), 'whisker')}, with {layout.mechanics} mechanics, "
        f"was given {objects} of {counted(len(manifest.classes), 'class', 'classes')}. An example is {example} of "
        f"{layout.samples / layout.rate:g} s at {layout.rate:g} Hz. Examples: "
        f"{', '.join(f'{count:,} {split}' for split, count in manifest.counts.items())}."
    )
    held_out = "; ".join(f"{name} is {split.where}" for name, split in splits.items())
    if holds_trials(manifest):
        section.notes.append(f"The split is the user's own, from the table of trials: {held_out}.")
    else:
        section.notes.append(f"Of the splits that were scored, {held_out}.")
    variation = _variation(manifest.recipe.get("protocol", {}))
    if variation:
        section.notes.append(f"Objects were {variation}.")
    if len({seed.run.record.dataset["fingerprint"] for seed in evaluation.seeds}) > 1:
        section.notes.append(f"The runs were trained on different datasets. The one described is that of {best.name}.")


def _show_example(section: Section, run: Run) -> None:
    """Add the whiskers at work in one sweep or trial, and its signals."""
    layout, scene = run.manifest.layout, run.scene()
    example = "trial" if holds_trials(run.manifest) else "sweep"
    if scene is not None:
        moment = "at the moment when most whiskers are touched" if scene["touching"].any() else "with no touch in it"
        caption = f"One {example} of the dataset, {moment}."
        section.items.append(Plot("scene", "The whiskers against an object", caption, scene_figure(scene)))
    else:
        signals = run.sample()["signals"][0]
        scene = {"signals": signals, "rate": np.array(layout.rate), "whiskers": np.array(layout.whiskers)}
        scene["touching"] = np.zeros(signals.shape[:2], bool)
    if not scene["signals"].any():
        section.notes.append(f"The signals of the {example} that was kept as a sample are all zero, so are not drawn.")
        return
    caption = f"The forces and moments at the whiskers' bases during one {example}."
    section.items.append(Plot("signals", "Sample signals", caption, signals_figure(scene)))


def _learning_curves(evaluation: Evaluation, scores: list[str], splits: dict[str, ScoredSplit]) -> Plot:
    models = evaluation.models
    curves = {model: [seed.run.curves for seed in seeds] for model, seeds in models.items()}
    kept = {model: [seed.run.metrics["chosen_epoch"] for seed in seeds] for model, seeds in models.items()}
    losses = {seed.run.config.get("loss", {}).get("_target_") for seed in evaluation.seeds}
    titles = {"loss": "Cross-entropy (nats)" if losses == {CROSS_ENTROPY} else "Loss"}
    titles |= {score: SCORE_TITLES.get(score, score) for score in scores}
    titles.pop("negative_loss", None)  # it would only mirror the loss
    caption = "One line for each run. A dot marks the epoch that was kept."
    sweeps, noun, chance = None, "examples", None
    if splits:
        watched = [f"{label} is {splits[name].where}" for name, label in WATCHED.items() if name in splits]
        caption += f" Here {'; '.join(watched)}."
        sweeps = {model: seeds[0].sweeps for model, seeds in models.items()}
        noun = next(iter(splits.values())).nouns.sweeps
        chance = 1 / len(evaluation.best_seed().run.classes)
    figure = learning_figure(curves, kept, titles, sweeps, chance, noun)
    return Plot("learning_curves", "Learning curves", caption, figure)


def _rdm_curves(section: Section, best: NamedRun) -> None:
    """Add those measures of the RDMs during training that are defined."""
    curves = best.run.curves
    measures = {
        "reliability": "its reliability between two halves of the data",
        "stability": "its correlation with the previous epoch's",
    }
    columns = {kind: [name for name in curves if name.startswith(f"rdm/{kind}/")] for kind in measures}
    defined = [kind for kind in measures if any(np.isfinite(curves[name]).any() for name in columns[kind])]
    if defined:
        caption = (
            f"Each layer's RDM in run {best.name} ({best.model}): {', and '.join(measures[kind] for kind in defined)}. "
            "These may use only some of the examples and units, and are then less reliable than the final RDMs."
        )
        figure = reliability_figure(curves, best.run.record.layers, defined)
        section.items.append(Plot("rdm_curves", "RDMs during training", caption, figure))
    if columns["reliability"] and "reliability" not in defined:
        section.notes.append(
            "The reliability of the RDMs is undefined, and is not drawn. It needs at least three classes, each with "
            "two or more validation examples to which a layer responds."
        )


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
        task = [run.record.chosen_by, run.config.get("loss"), run.record.dataset["fingerprint"], run.uses_past_spikes]
        groups.setdefault(json.dumps(task, sort_keys=True), []).append(seed)
    return list(groups.values())


def _score_finding(seeds: list[NamedRun]) -> str:
    """The result of the best of some runs that can be compared."""
    score = seeds[0].run.record.score_name
    best = max(seeds, key=lambda seed: seed.run.score)
    values = [f"{written(best.run.metrics.get(f'{split}/{score}'), '.4g')} on {split}" for split in best.run.splits]
    chooser = best.run.record.choosing_split
    among = f", the best of {len(seeds)} on {chooser}" if len(seeds) > 1 else ""
    return (
        f"The {score} of {best.model} (run {best.name}{among}) is {listed(values)}. Higher is better, and {chooser} "
        "chose the epoch."
    )


def _regression_findings(evaluation: Evaluation) -> list[str]:
    """What was trained to predict what."""
    manifest = evaluation.best_seed().run.manifest
    by_targets: dict[str, list[str]] = {}
    for model, seeds in evaluation.models.items():
        by_targets.setdefault(listed(target["name"] for target in seeds[0].run.record.targets), []).append(model)
    return [
        f"{listed(models, 4)} {'was' if len(models) == 1 else 'were'} trained to predict {targets} by touch, from "
        f"{counted(manifest.counts.get('train', 0), 'example')} sensed by "
        f"{counted(len(manifest.layout.whiskers), 'whisker')}."
        for targets, models in by_targets.items()
    ]


def _classifier_findings(evaluation: Evaluation, splits: dict[str, ScoredSplit]) -> list[str]:
    """What was trained on what, and whether the best run merely knows its training objects."""
    best = evaluation.best_seed()
    manifest = best.run.manifest
    has_probes = any(is_contrastive(seed.run.metrics) for seed in evaluation.seeds)
    task = "scored on naming" if has_probes else "trained to name"
    findings = [
        f"{listed(evaluation.models, 4)} {'was' if len(evaluation.models) == 1 else 'were'} {task} "
        f"{len(manifest.classes)} classes of {plan_class(manifest).NOUNS.object} by touch, from "
        f"{counted(manifest.counts.get('train', 0), 'example')} sensed by "
        f"{counted(len(manifest.layout.whiskers), 'whisker')}."
    ]
    protocol = manifest.recipe.get("protocol", {})
    if _varies_less_than_the_paper(protocol):
        findings.append(
            "Pose or size varies less here than in the paper's task, so the scores cannot be compared. Objects were "
            f"{_variation(protocol)}."
        )
    if not best.problem:
        findings += _worse_on_new_objects(best, splits, evaluation.level)
    return findings


def _worse_on_new_objects(best: NamedRun, splits: dict[str, ScoredSplit], level: float) -> list[str]:
    """A finding, if the run is clearly less accurate on dev than on val."""
    compared = {}
    for name in WATCHED:
        if name not in splits or not splits[name].is_a_test:
            return []
        stored = best.run.predictions(name)
        if not {"logits", "label", "object"} <= set(stored):
            return []
        sampling, choices = splits[name].sampling, splits[name].epochs_compared(best.run)
        compared[name] = Predictions.counted(stored["logits"][None], stored, sampling, best.sweeps, choices)
    if splits["val"].where == splits["dev"].where or not is_worse_on(compared["dev"], compared["val"], level):
        return []
    known, new = (f"{splits[name].where} ({compared[name].correct[1].mean():.1%} on {name})" for name in WATCHED)
    return [f"Run {best.name} of {best.model} is more accurate on {known} than on {new}."]


def _variation(protocol: Mapping[str, Any]) -> str:
    """How the sweeps differed from each other; nothing for a protocol that does not draw them at random."""
    if not all(key in protocol for key in VARIED):
        return ""
    (small, large), (slow, fast), turn = (protocol[key] for key in VARIED)
    if "distance_mm" in protocol:
        near, far = protocol["distance_mm"]
        return f"{near:g} to {far:g} mm from the face, passing at {slow:g} to {fast:g} mm/s"
    pose = "in any orientation" if turn >= 180 else f"turned up to {turn:g}° from one orientation"
    return f"{small:g} to {large:g} mm long, moving at {slow:g} to {fast:g} mm/s, {pose}"


def _varies_less_than_the_paper(protocol: Mapping[str, Any]) -> bool:
    if not _variation(protocol) or "distance_mm" in protocol:
        return False
    size, _, turn = (protocol[key] for key in VARIED)
    return turn < SweepProtocol.max_rotation_deg or np.ptp(size) < np.ptp(SweepProtocol.scale_mm)
