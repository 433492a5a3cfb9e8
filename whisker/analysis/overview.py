"""What was swept and trained: a sweep and its signals, the runs, and their learning curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sim.sweeps import SweepProtocol
from whisker.analysis.evaluation import Evaluation
from whisker.figures.learning import learning_figure, reliability_figure
from whisker.figures.scene import scene_figure, signals_figure
from whisker.report.content import Plot, Section, Table, counted, listed

VARIED = ("scale_mm", "speed_mm_s", "max_rotation_deg")


def analyse(evaluation: Evaluation) -> Section:
    best = evaluation.best_seed()
    manifest, layout = best.run.manifest, best.run.manifest.layout
    section = Section("Data and training", metrics={"models": len(evaluation.models), "runs": len(evaluation.seeds)})
    held_out = sum(record.split == "test" for record in manifest.objects)
    section.notes.append(
        f"The {layout.array} array of {counted(len(layout.whiskers), 'whisker')}, with {layout.mechanics} mechanics, "
        f"swept {counted(len(manifest.objects) - len(manifest.skipped), 'object')} of {len(manifest.classes)} "
        f"classes, {held_out} of them held out for testing. An example is {counted(layout.sweeps, 'sweep')} of "
        f"{layout.samples / layout.rate:g} s at {layout.rate:g} Hz. Examples: "
        f"{', '.join(f'{count:,} {split}' for split, count in manifest.counts.items())}."
    )
    if variation := _variation(manifest.recipe.get("protocol", {})):
        section.notes.append(f"Objects were {variation}.")
    section.findings += _findings(evaluation)
    if len({seed.run.record.dataset["fingerprint"] for seed in evaluation.seeds}) > 1:
        section.notes.append(f"The runs were trained on different datasets. The one described is that of {best.name}.")
    if (scene := best.run.scene()) is not None:
        caption = "One sweep of the dataset, at the moment when most whiskers are touched."
        section.items.append(Plot("scene", "The whiskers against an object", caption, scene_figure(scene)))
    else:
        signals = best.run.sample()["signals"][0]
        scene = {"signals": signals, "rate": np.array(layout.rate), "whiskers": np.array(layout.whiskers)}
        scene["touching"] = np.zeros(signals.shape[:2], bool)
    caption = "What the networks are given: the forces and moments at the whiskers' bases during one sweep."
    section.items.append(Plot("signals", "Sample signals", caption, signals_figure(scene)))

    curves = {model: [seed.run.curves for seed in seeds] for model, seeds in evaluation.models.items()}
    sweeps = {model: seeds[0].sweeps for model, seeds in evaluation.models.items()}
    chosen = {model: [seed.run.metrics["chosen_epoch"] for seed in seeds] for model, seeds in evaluation.models.items()}
    caption = (
        "One line for each run. Validation is new sweeps of the training objects, and dev is objects that were never "
        "trained on. A dot marks the epoch that was kept."
    )
    figure = learning_figure(curves, sweeps, chosen, 1 / len(manifest.classes))
    section.items.append(Plot("learning_curves", "Learning curves", caption, figure))
    caption = (
        f"Each layer's category RDM in run {best.name} ({best.model}): its reliability between two halves of the "
        "examples, and its correlation with the previous epoch's. These use a few examples of each class, so are less "
        "reliable than the final RDMs."
    )
    figure = reliability_figure(best.run.curves, best.run.record.layers)
    section.items.append(Plot("rdm_curves", "RDMs during training", caption, figure))

    columns = {"run": "", "model": "", "size": "", "experiment": "", "seed": "d", "epochs": "d", "kept_epoch": "d"}
    scores = [f"{split}/top1" for split in ("val", "dev", "test")]
    rows = [
        [
            *(
                seed.name,
                seed.model,
                seed.run.record.size,
                seed.run.record.experiment or "default",
                seed.run.record.seed,
            ),
            *(len(seed.run.curves["epoch"]), int(seed.run.metrics["chosen_epoch"]), *map(seed.run.metrics.get, scores)),
            *(int(seed.run.metrics["steps"]), seed.run.metrics["cpu_seconds"] / 60),
        ]
        for seed in evaluation.seeds
    ]
    columns |= {score.replace("/", "_"): ".1%" for score in scores} | {"steps": ",d", "cpu_minutes": ".1f"}
    section.items.append(Table("runs", "Runs", "", columns, rows, "open" if len(rows) <= 12 else "folded"))
    keys = list(dict.fromkeys(key for seed in evaluation.seeds for key in seed.run.curves if "rdm/" not in key))
    rows = [
        [seed.name, *(float(seed.run.curves[key][row]) if key in seed.run.curves else None for key in keys)]
        for seed in evaluation.seeds
        for row in range(len(seed.run.curves["epoch"]))
    ]
    section.items.append(Table("learning_curves", "The learning curves", "", ["run", *keys], rows, "file"))
    return section


def _findings(evaluation: Evaluation) -> list[str]:
    """What was trained on what, and whether the best run merely knows its training objects."""
    best = evaluation.best_seed()
    run, manifest = best.run, best.run.manifest
    findings = [
        f"{listed(evaluation.models, 4)} {'was' if len(evaluation.models) == 1 else 'were'} trained to name "
        f"{len(manifest.classes)} classes of object by touch, from "
        f"{counted(manifest.counts.get('train', 0), 'example')} sensed by "
        f"{counted(len(manifest.layout.whiskers), 'whisker')}."
    ]
    if _varies_less_than_the_paper(protocol := manifest.recipe.get("protocol", {})):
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
