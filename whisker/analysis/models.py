"""Sorting run folders into models: runs that differ only in their seed are one model.

A second run with the same settings and seed is left out, and the report says so.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from whisker.errors import InputError
from whisker.report.content import listed
from whisker.runs.folds import folds_of, is_fold
from whisker.runs.health import Problem, diagnose, diagnose_folds
from whisker.runs.run import GIVEN_PAST_SPIKES, Run, find_runs, flattened, latest_run

# Settings that say where and how a run was done, rather than what was trained.
_INCIDENTAL = (
    *("out", "seed", "resume", "trust", "test", "logger", "checkpoint_minutes", "rdm", "choices", "search"),
    *(f"dataset.{key}" for key in ("path", "spikes", "shards", "memory_mb", "workers", "stream", "storage_options")),
    *("dataset.angles", "network.label_smoothing"),  # other settings repeat these, and older runs lack them
    *("dataset.history", "dataset.coupling"),  # likewise
    *(f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "strategy", "log_every_n_steps", "capture")),
)


class NotApplicable(InputError):
    """An analysis cannot be done with these runs and options. The message says what it would take."""


@dataclass(frozen=True)
class NamedRun:
    """A run, with a short name that no other run in the evaluation has.

    A cross-validation counts as one run. It has its ``folds``, and the first of them stands for it as ``run``.
    """

    name: str
    model: str
    run: Run
    folds: Sequence[Run] = ()

    @cached_property
    def problem(self) -> Problem | None:
        """What went wrong in its training, if anything did. No conclusion may rest on such a run."""
        return diagnose_folds(self.folds) if self.folds else diagnose(self.run)

    @property
    def sweeps(self) -> int:
        """Sweeps in one of its examples."""
        layout = self.run.manifest.layout
        return (layout.grouped() if self.run.config["dataset"].get("grouped") else layout).sweeps


Models = dict[str, list[NamedRun]]


def gather(runs: Any, notes: list[str]) -> Models:
    """The models in ``runs``: None for the latest run, folders, or ``{name: folders}`` to group them by hand."""
    groups = runs if isinstance(runs, Mapping) else {None: runs}
    found = [(name, run) for name, folders in groups.items() for run in _finished(folders, notes)]
    found = [(name, folds_of(run)[0] if is_fold(run) else run) for name, run in found]
    if not found:
        raise InputError("runs= names no finished run. Leave it off to evaluate the latest.")
    # A repeat of a seed is no new sample: counting it would shrink the distance within its model to nothing.
    first: dict[str, tuple[Any, Run]] = {}
    for group, run in found:
        kept_group, kept = first.setdefault(json.dumps([_settings(run), run.record.seed], sort_keys=True), (group, run))
        if kept_group != group:
            raise InputError(
                f"{kept.path} in {kept_group!r} and {run.path} in {group!r} have the same settings and seed. "
                "Groups that are compared need independent runs."
            )
        if not kept.path.samefile(run.path):
            notes.append(f"{run.path} has the same settings and seed as {kept.path}, so it is left out.")
    paths = [_folder_of(run) for _, run in first.values()]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    names = _model_names([run for _, run in first.values()])
    models: Models = {}
    for (group, run), path, name in zip(first.values(), paths, names, strict=True):
        model = name if group is None else str(group)
        if run.uses_past_spikes:
            model += f" ({GIVEN_PAST_SPIKES})"
        folds = tuple(folds_of(run)) if is_fold(run) else ()
        models.setdefault(model, []).append(NamedRun(path.relative_to(root).as_posix(), model, run, folds))
    return models


def _folder_of(run: Run) -> Path:
    """Its own or, if it is the first fold that ``dataset.folds`` made, that of the whole cross-validation."""
    path = run.path.absolute()
    return path.parent if is_fold(run) and path.name == "fold1" else path


def check_one_dataset(models: Models) -> None:
    """Refuse runs whose scores and RDMs are about different things, and say how they differ."""
    first, *others = (seed.run for seeds in models.values() for seed in seeds)
    for other in others:
        if other.record.dataset["fingerprint"] != first.record.dataset["fingerprint"]:
            raise InputError(
                f"The runs come from different datasets: {first.path} was trained on {first.record.dataset['location']}"
                f" and {other.path} on {other.record.dataset['location']}. {_difference(first, other)} "
                "Evaluate them apart, or give them common stimuli with stimuli=DATASET."
            )


def _finished(folders: Any, notes: list[str]) -> Iterator[Run]:
    if folders is None:
        yield latest_run()
        return
    for folder in folders if isinstance(folders, list | tuple) else [folders]:
        runs = find_runs(str(folder))
        if not any(run.finished for run in runs) and is_fold(runs[0]):
            folds_of(runs[0])  # its refusal says how to carry all the folds on
        if not any(run.finished for run in runs):
            runs[0].metrics  # noqa: B018  (its refusal says how to carry the run on)
        notes.extend(f"{run.path} has not finished, so it is left out." for run in runs if not run.finished)
        yield from (run for run in runs if run.finished)


def _settings(run: Run) -> dict[str, Any]:
    """An option that is null is left out, as it is from the config of a run that is older than the option."""
    given = {key: value for key, value in flattened(run.config, _INCIDENTAL) if value is not None}
    return {"dataset": run.record.dataset["fingerprint"], **given}


def _model_names(runs: Sequence[Run]) -> list[str]:
    """The network's name and, where one network was trained in several ways, the fewest settings that tell which."""
    settings = [{key: str(value) for key, value in _settings(run).items()} for run in runs]
    for run, own in zip(runs, settings, strict=True):
        if run.record.kind == "spikes":  # one model may be fitted to several recordings, each alone
            del own["dataset"]
    names = []
    for run, own in zip(runs, settings, strict=True):
        kin = [each for other, each in zip(runs, settings, strict=True) if other.record.model == run.record.model]
        telling: list[str] = []
        for key in sorted({key for each in kin for key in each}, key=lambda key: (key.count("."), key)):
            before, after = ({tuple(each.get(k) for k in keys) for each in kin} for keys in (telling, [*telling, key]))
            if len(after) > len(before):
                telling.append(key)
        names.append(" ".join([run.record.model, *(_as_option(key, own.get(key)) for key in telling)]))
    return names


def _as_option(key: str, value: str | None) -> str:
    """A setting for a model's name. A loss goes by the name of its class, without the module."""
    return f"loss={str(value).rpartition('.')[2]}" if key == "loss._target_" else f"{key}={value}"


def _difference(first: Run, other: Run) -> str:
    ours, theirs = first.manifest, other.manifest
    objects = [{record.id for record in manifest.objects} for manifest in (ours, theirs)]
    for what, (a, b) in {"classes": (set(ours.classes), set(theirs.classes)), "objects": objects}.items():
        if a != b:
            only = [listed(map(repr, sorted(names))) or "none" for names in (a - b, b - a)]
            return f"Their {what} differ: only the first has {only[0]}, and only the second {only[1]}."
    recipes = [manifest.layout.to_dict() | manifest.recipe for manifest in (ours, theirs)]
    keys = [key for key in recipes[0] | recipes[1] if recipes[0].get(key) != recipes[1].get(key)]
    return f"They have the same objects, but differ in {listed(keys) or 'their sweeps'}."
