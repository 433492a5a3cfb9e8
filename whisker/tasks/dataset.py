"""``task=dataset``, which sweeps objects into shards, and the built-in dataset that training falls back on."""

from __future__ import annotations

import json
import logging
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from omegaconf import DictConfig
from threadpoolctl import threadpool_limits

from neuro.errors import some
from sim.cache import cache_folder
from sim.stored import data_digest
from whisker.clock import cpu_seconds
from whisker.errors import InputError
from whisker.files import write_json
from whisker.jobs import folders
from whisker.jobs.config import CONF, in_sweep, plain, save_config
from whisker.jobs.job import SWEEP, Outcome, invocation
from whisker.jobs.overrides import key_of, quoted
from whisker.release import VERSION
from whisker.report.content import counted
from whisker.runs.run import METRICS
from whisker.shards.manifest import MANIFEST, Manifest
from whisker.workers import worker_count

if TYPE_CHECKING:
    from sim.objects import ObjectSet
    from whisker.generation.recipe import Recipe

log = logging.getLogger(__name__)

BUILTIN = (
    "objects=shapes",
    "objects.per_class=60",
    "protocol=upright",
    "groups={train: 4, val: 1, dev: 2, test: 2}",
)
"""The options of ``whisker-simulate`` that make the built-in dataset."""


def recipe_from(cfg: DictConfig) -> Recipe:
    """The array, mechanics, protocol and engine that a config chooses."""
    from whisker.generation.recipe import Recipe

    with threadpool_limits(1):  # the last bits of the damping would otherwise depend on the number of cores
        array = instantiate(cfg.array, _convert_="all")
        mechanics = instantiate(cfg.mechanics, array, _convert_="all")
    protocol = instantiate(cfg.protocol, array, _convert_="all")
    return Recipe(array, mechanics, protocol, instantiate(cfg.simulator, _convert_="all"))


def has_trials(cfg: DictConfig) -> bool:
    return "table" in cfg.protocol


def run(cfg: DictConfig, out: Path) -> Outcome:
    """Make the dataset in ``out``, or one part of it."""
    from whisker.generation.job import holds_dataset, make_dataset
    from whisker.generation.plan import DatasetPlan
    from whisker.generation.trials import TrialPlan

    workers, recipe = worker_count(cfg.workers), recipe_from(cfg)
    order: DatasetPlan
    if has_trials(cfg):
        order = TrialPlan.of(recipe, cfg.seed)
        if cfg.parts == 1 and not holds_dataset(out):
            from whisker.tasks.placements import MOST_BEFORE_A_JOB, check_placements

            log.info("Made %s", check_placements(order, out, workers, MOST_BEFORE_A_JOB).made[0])
    else:
        order = DatasetPlan(instantiate(cfg.objects, _convert_="all"), recipe, plain(cfg)["groups"], cfg.seed)
        if order.groups["dev"]:
            _warn_of_a_partial_dev(order.objects)
    if cfg.parts > 1 and out.exists():
        # A multirun's own files may be there before any part: its settings, its launcher's logs, its jobs' folders.
        launched = (out / SWEEP).exists() and in_sweep()
        folders.refuse_other_work(out, lambda folder: launched or holds_dataset(folder))

    result = make_dataset(order, out, workers, cfg.part or 0, cfg.parts)
    if result.manifest is None:
        return Outcome(
            made=[f"part {cfg.part} of {cfg.parts} in {out}. The last part to finish completes the dataset."]
        )
    metrics = _counts(result.manifest)
    if result.finished_here:
        metrics["cpu_seconds"] = round(cpu_seconds() + result.other_seconds, 2)
        metrics["engine_seconds"] = round(result.engine_seconds, 2)
        if cfg.parts > 1:
            save_config(cfg, out)
            write_json(out / METRICS, metrics)
    elif (out / METRICS).exists():
        metrics = json.loads((out / METRICS).read_bytes())
    return described(result.manifest, out, metrics)


def _warn_of_a_partial_dev(objects: ObjectSet) -> None:
    """``dev`` chooses checkpoints, so it favours a network that never names the classes which it lacks."""
    present = {objects.classes[item.label] for item in objects.objects if item.split == "dev"}
    if present and (absent := [name for name in objects.classes if name not in present]):
        log.warning(
            "The dev split, which chooses checkpoints, has no object of %s. Add objects, or let val choose: "
            "objects.dev_share=0 groups.dev=0",
            some(absent),
        )


def described(manifest: Manifest, folder: Path, metrics: dict[str, Any] | None = None) -> Outcome:
    """What to tell the user about a complete dataset."""
    counts = _counts(manifest)
    examples = ", ".join(f"{count:,} {split}" for split, count in manifest.counts.items())
    of_trials = "table" in manifest.recipe["protocol"]
    sweeps, nouns = ("trials", ("stimulus", "stimuli")) if of_trials else ("sweeps", ("object", "objects"))
    objects, classes = counted(counts["objects"], *nouns), counted(counts["classes"], "class", "classes")
    lines = [
        f"a dataset in {folder}: {counts['sweeps']:,} {sweeps} of {objects} in {classes}, "
        f"{counts['bytes'] / 1e6:,.0f} MB",
        f"  Examples: {examples}",
    ]
    if counts["redrawn/overlap"] or counts["redrawn/unsolved"]:
        lines.append(
            f"  Groups drawn again: {counts['redrawn/overlap']} that ran through a whisker or into the face, "
            f"{counts['redrawn/unsolved']} with an unsolved step. Given up: {counts['abandoned']}"
        )
    if manifest.skipped:
        lines.append(f"  Skipped {len(manifest.skipped)} objects, all listed in {folder / MANIFEST}:")
        lines += [f"    {name}: {cause}" for name, cause in list(manifest.skipped.items())[:10]]
    then = invocation("train", {"dataset.path": folder})
    if of_trials and len(manifest.splits) == 1:  # with nothing held out, they are stimuli for trained networks
        then = invocation("evaluate", {"stimuli": folder, "recordings": "YOUR_RECORDINGS"})
    return Outcome(metrics or counts, ["\n".join(lines)], then)


def _counts(manifest: Manifest) -> dict[str, Any]:
    return {
        "objects": sum(bool(record.fingerprint) and record.id not in manifest.skipped for record in manifest.objects),
        "classes": len(manifest.classes),
        "sweeps": sum(manifest.counts.values()) * manifest.layout.sweeps,
        "skipped": len(manifest.skipped),
        "bytes": sum(file.size for split in manifest.splits.values() for file in split.files),
        **{f"examples/{split}": count for split, count in manifest.counts.items()},
        **{f"redrawn/{cause}": count for cause, count in manifest.remedies["redrawn"].items()},
        "abandoned": len(manifest.remedies["abandoned"]),
    }


def builtin_dataset(workers: int | None = None) -> Path:
    """The folder of the built-in dataset, which is simulated on first use. Any number of processes may ask at once."""
    settings = [VERSION, *BUILTIN, (CONF / "protocol" / "upright.yaml").read_text("utf-8")]
    folder = cache_folder() / "datasets" / f"shapes-{data_digest(settings, 8)}"
    if (folder / METRICS).exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    log.info("The built-in dataset is simulated once, in a few minutes, and kept in %s", folder)
    with FileLock(folder.with_suffix(".lock")):
        if (folder / folders.LOCK).exists():
            with FileLock(folder / folders.LOCK):  # a simulation may have outlived the process that asked for it
                pass
        if not (folder / METRICS).exists():
            # In a fresh process, which has no torch to import again in each worker.
            options = [*BUILTIN, f"workers={worker_count(workers)}", f"out={quoted(folder)}"]
            command = [sys.executable, "-m", "whisker.cli.simulate", *options]
            packages = Path(__file__).resolve().parents[2]
            if subprocess.run(command, cwd=packages, stdout=subprocess.DEVNULL, check=False).returncode:
                raise InputError(f"The built-in dataset could not be made in {folder}. Set VIBRISSA_CACHE to move it.")
    return folder


def builtin(cfg: DictConfig, out: Path) -> Outcome:
    """``task=builtin``: make the built-in dataset now, ahead of the first training run."""
    keys = {key_of(override) for override in HydraConfig.get().overrides.task}
    if others := sorted(keys - {"task", "workers", "out"}):
        raise InputError(
            f"task=builtin is a fixed dataset, so it takes no {others[0]}=. To vary it, begin from: "
            + invocation("simulate", dict(option.split("=") for option in BUILTIN[:3]))
        )
    folder = builtin_dataset(cfg.workers)
    outcome = described(Manifest.read(folder), folder, json.loads((folder / METRICS).read_bytes()))
    return Outcome(outcome.metrics, outcome.made, invocation("train", {"model": "rnn_feedback"}))
