"""The job of evaluating: analyse runs, and write a report.

A run's folder is enough for its report. Only object RDMs, the ranking, the plan, robustness, slips and the search for
exact copies of trials need the dataset's shards. Most of the time goes to running the networks for the object RDMs.
"""

import json
import logging
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from whisker.analysis.repeating import check_unchanged, clear, is_repeat
from whisker.checks import number, one_of, time_span, whole_number
from whisker.errors import InputError
from whisker.jobs.config import maker, plain
from whisker.jobs.job import Job, Outcome
from whisker.jobs.overrides import literal
from whisker.report.content import HEALTH, REPORT, counted, listed
from whisker.runs.run import METRICS
from whisker.training.allocator import importing_torch, reusing_freed_memory
from whisker.training.gpus import ACCELERATORS, may_have_gpu, usable_device
from whisker.training.tracking import check_logger

log = logging.getLogger(__name__)

DATASET = "dataset"
"""The ``kind`` of an analysis that can do without runs, and look at ``stimuli`` alone."""


def _task(cfg: DictConfig, out: Path) -> Outcome:
    # Matplotlib takes a while to import, and --help should not wait for it.
    from whisker.analysis.evaluation import Evaluation
    from whisker.analysis.health import unchecked_windows
    from whisker.analysis.models import check_one_dataset
    from whisker.analysis.next_command import next_command
    from whisker.report.page import write_report
    from whisker.report.tracking import log_report
    from whisker.shards.manifest import Manifest

    config, notes = plain(cfg), list[str]()
    options = _checked(config)
    models = _models(config, notes)
    kind = _kind(models, config) if models else DATASET
    stimuli = None if config["stimuli"] is None else Manifest.read(str(config["stimuli"]), config["stream"])
    if stimuli is None and kind in ("classes", "quantities"):
        check_one_dataset(models)
    evaluation = Evaluation(models, out, stimuli, **options)
    if config["runs"] is None and models:
        config["runs"] = [str(seed.run.path.absolute()) for seed in evaluation.seeds]
        cfg.runs = literal(config["runs"])

    if (out / METRICS).exists():
        references = config["analysis"].get("ranking", {}).get("references")
        check_unchanged(out, [config["runs"], config["stimuli"], config["recordings"], references])
        return Outcome(json.loads((out / METRICS).read_bytes()), [f"a report earlier: {out / REPORT}"])

    clear(out)
    try:
        with reusing_freed_memory():
            sections, skipped = _analysed(evaluation, _suited(config["analysis"], kind))
    except BaseException:  # the folder was empty, and should be so again for the corrected command
        clear(out)
        raise
    notes += unchecked_windows(evaluation)
    title = f"{listed(models, 3)}: {counted(len(evaluation.seeds), 'run')}" if models else str(config["stimuli"])
    report = write_report(out, title, sections, skipped, notes)
    log_report(config, out, f"evaluate-{out.absolute().name}", sections)
    findings = [finding for section in sections.values() for finding in section.findings]
    log.info("\n".join(["", *notes, *(f"- {finding}" for finding in findings), ""]))
    metrics = {key: value for section in sections.values() for key, value in section.metrics.items()}
    made = [f"a report, with its figures and tables beside it: {report}"]
    return Outcome(metrics, made, next_command(evaluation, kind), findings=findings)


def _models(config: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """The runs that were named, or else the latest. An analysis of a dataset needs none if it is given ``stimuli``."""
    from whisker.analysis.models import gather

    if config["runs"] is not None or not _is_for_datasets(config["analysis"]):
        return gather(config["runs"], notes)
    if config["stimuli"] is not None:
        return {}
    try:
        return gather(None, notes)
    except InputError as error:
        raise InputError(f"Name a dataset with stimuli=DATASET, or use a run. {error}") from error


def _kinds_of(analysis: dict[str, Any]) -> list[str]:
    its = analysis.get("kind", "classes")
    return [its] if isinstance(its, str) else its


def _is_for_datasets(analyses: dict[str, Any]) -> bool:
    return all(DATASET in _kinds_of(each) for name, each in analyses.items() if name != "optional")


def _kind(models: Any, config: dict[str, Any]) -> str:
    """What all the runs predict."""
    paths = {seed.run.record.kind: seed.run.path for seeds in models.values() for seed in seeds}
    if len(paths) > 1:
        kinds = " and ".join(f"{path} predicts {kind}" for kind, path in paths.items())
        raise InputError(f"{kinds}. Evaluate them apart.")
    if "spikes" in paths and (config["stimuli"] is not None or config["recordings"] is not None):
        raise InputError("stimuli= and recordings= are for networks that classify. These runs were fitted to spikes.")
    return next(iter(paths))


def _suited(analyses: dict[str, Any], kind: str) -> dict[str, Any]:
    """The analyses that are for this kind of run, or for ``any``. A ``kind`` may be a list; none means classes."""
    suited = {"optional": analyses.get("optional")}
    for name, each in analyses.items():
        if name == "optional":
            continue
        kinds = _kinds_of(each)
        if kind in kinds or "any" in kinds:
            suited[name] = {key: value for key, value in each.items() if key != "kind"}
        elif not suited["optional"]:
            predicted = listed(other for other in kinds if other != DATASET)
            remedy = " Or leave runs= off, and name a dataset with stimuli=DATASET." if DATASET in kinds else ""
            raise InputError(f"analysis={name} is for runs that predict {predicted}, and these predict {kind}.{remedy}")
    return suited


def _analysis(config: dict[str, Any]) -> Any:
    """A function of the `Evaluation`: the config's own with its options, or an instance of the config's class."""
    make = maker({key: value for key, value in config.items() if key != "_partial_"})
    return make if config.get("_partial_") else make()


def _analysed(evaluation: Any, config: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Each analysis's section, after one on any fits that went wrong, and the reasons why the others do not apply."""
    from whisker.analysis.evaluation import NotApplicable
    from whisker.analysis.health import NoSoundRun, analysed_with_sound_runs, health_section

    analyses = {name: _analysis(each) for name, each in config.items() if name != "optional"}
    if evaluation.recordings is not None and not analyses.keys() & {"ranking", "variables"}:
        raise InputError("recordings= is for the ranking, which analysis= leaves out. Add it: analysis=[ranking,...]")
    sections, skipped = {}, {}
    # The ranking reads the user's own files, so it goes first: a fault in them should not wait for the other analyses.
    for name in sorted(analyses, key=lambda name: name != "ranking"):
        try:
            sections[name] = analysed_with_sound_runs(name, analyses[name], evaluation)
            log.info("Done: %s", name)
        except NotApplicable as reason:
            if not config.get("optional") and not isinstance(reason, NoSoundRun):
                raise
            skipped[name] = str(reason)
    sections = {name: sections[name] for name in analyses if name in sections}
    health = health_section(evaluation)
    return (sections if health is None else {HEALTH: health, **sections}), skipped


def _checked(config: dict[str, Any]) -> dict[str, Any]:
    """The options of an `Evaluation`, refused now if they would fail later."""
    from neuro.rsa.compare import known_method

    check_logger(config["logger"])
    if "analysis" not in config:
        raise InputError("analysis= names no analysis. Leave it off for all that apply.")
    window, objects = time_span("window", config["window"], 1e6), config["max_objects"]
    if (window is not None or config["latency"]) and config["recordings"] is None:
        raise InputError("window= and latency= are for ranking against recordings=PATH, which was not given.")
    if config["step"] is not None and type(config["step"]) is not int:
        raise InputError(f"step={config['step']} must be a whole number, or null.")
    if objects is not None:
        whole_number("max_objects", objects, 0)
    device = one_of("device", config["device"], ACCELERATORS)
    if device != "cpu" and (device != "auto" or may_have_gpu()):  # otherwise torch may never be needed
        with importing_torch():
            usable_device(device)
    return {key: config[key] for key in ("recordings", "max_objects", "step", "seed", "stream", "trust", "device")} | {
        "window": window,
        "latency": number("latency", config["latency"], 0, 1e6),
        "level": number("level", config["level"], 1e-4, 0.5),
        "method": known_method(str(config["method"])),
    }


EVALUATE = Job("evaluate", _task, is_repeat)
