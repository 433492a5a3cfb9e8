"""What each model guessed for the examples of a split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neuro.errors import some
from whisker.analysis.accuracy import Estimate, accuracy, balanced_accuracy, hits
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.held_out import Sampling, ScoredSplit, scored_split
from whisker.analysis.models import NamedRun
from whisker.errors import InputError
from whisker.generation.chosen_variables import DatasetVariables
from whisker.networks.targets import Target
from whisker.runs.run import DATASET, Arrays, Run
from whisker.shards.manifest import MANIFEST
from whisker.shards.reader import Sweeps

STRICTEST_FIRST = ("test", "dev", "val")


@dataclass(frozen=True)
class Predictions:
    """One model's guesses for the examples that count.

    Attributes
    ----------
    outputs
        (seeds, examples, classes) for a classifier, and (seeds, examples, targets) for a regression.
    facts
        Of each example: its ``label``, ``object`` and latents, and the ``unit`` of sampling that it belongs to.
    sweeps
        How many an example has.
    epochs
        How many epochs each network was chosen from by its score on these very examples.
    left_out
        How many other seeds of the model were left out as having gone wrong, on the evidence of these very examples.
    """

    outputs: np.ndarray
    facts: Arrays
    sweeps: int
    epochs: int = 1
    left_out: int = 0

    @classmethod
    def counted(
        cls, outputs: np.ndarray, facts: Arrays, sampling: Sampling, sweeps: int, epochs: int = 1
    ) -> "Predictions":
        """The predictions for those of a split's examples that count, each with its unit of sampling."""
        counts, units = sampling.of(facts)
        facts = {name: values[counts] for name, values in (facts | {"unit": units}).items()}
        return cls(outputs[:, counts], facts, sweeps, epochs)

    @property
    def logits(self) -> np.ndarray:
        """The outputs of a classifier."""
        return self.outputs

    @cached_property
    def correct(self) -> dict[int, np.ndarray]:
        """(seeds, examples), for the top one and the top five."""
        return {top: np.array([hits(each, self.facts["label"], top) for each in self.logits]) for top in (1, 5)}

    @property
    def example_scores(self) -> np.ndarray:
        """(seeds, examples): the score of each example by which classifiers are compared."""
        return self.correct[1].astype(float)

    @property
    def mistake_cost(self) -> float:
        """What one mistake takes off an example's score."""
        return 1.0

    @property
    def seeds(self) -> int:
        return len(self.outputs)

    @property
    def choices(self) -> int:
        """How many networks each of these is the best of. A seed that was left out is as many more as it had epochs."""
        return self.epochs * (1 + self.left_out)

    def accuracy(self, top: int, level: float, among: np.ndarray | slice = slice(None)) -> Estimate:
        return accuracy(self.correct[top][:, among], self.facts["unit"][among], level, self.choices)

    def balanced_accuracy(self, level: float) -> Estimate:
        """Top-1, averaged over the classes that have examples."""
        return balanced_accuracy(self.correct[1], self.facts["label"], self.facts["unit"], level, self.choices)


def trained_on_sweeps(run: Run) -> bool:
    """Whether the run's dataset was one of whisker-simulate's, so that its objects, classes and layout are known."""
    return run.record.kind != "spikes" and (run.path / DATASET / MANIFEST).is_file()


def require_classifiers(evaluation: Evaluation) -> None:
    """Raise `NotApplicable` unless every run gave a logit for each class of a dataset of sweeps."""
    for seed in evaluation.seeds:
        run = seed.run
        if not trained_on_sweeps(run):
            raise NotApplicable(
                f"Accuracy is analysed object by object, and {seed.name} was not trained on a dataset of swept objects."
            )
        stored = run.predictions(run.splits[0])
        if "logits" not in stored:
            raise NotApplicable(
                f"Accuracy needs logits, and the loss of {seed.name} gave none. A loss whose output is a logit for "
                "each class says so with `output = 'logits'`."
            )
        if stored["logits"].shape[1:] != (len(run.classes),) or not {"label", "object"} <= set(stored):
            raise NotApplicable(
                f"Accuracy is analysed by the dataset's {len(run.classes)} classes and its objects, but the "
                f"predictions of {seed.name} are of something else."
            )


def on_papers_task(evaluation: Evaluation) -> bool:
    run = evaluation.best_seed().run
    task = len(run.classes), run.manifest.layout.array, run.manifest.layout.mechanics, run.manifest.layout.samples
    return evaluation.stimuli is None and not run.record.targets and task == (117, "rat", "paper", 110)


def shared_splits(evaluation: Evaluation) -> list[str]:
    """The held-out splits on which every run can be scored, the strictest first."""
    offered = [evaluation.stimuli.splits] if evaluation.stimuli else [seed.run.splits for seed in evaluation.seeds]
    return [split for split in STRICTEST_FIRST if all(split in each for each in offered)]


def chosen_split(evaluation: Evaluation, wanted: str, option: str) -> str:
    """``auto`` is the strictest that every run has or, on the paper's task, the paper's measure."""
    wanted = "val" if wanted == "auto" and on_papers_task(evaluation) else wanted
    shared = shared_splits(evaluation)
    if not shared:
        raise NotApplicable("There is no val, dev or test split on which every run can be scored.")
    if wanted not in ("auto", *shared):
        raise InputError(f"{option}={wanted}: the splits that every run has are {', '.join(shared)}.")
    return shared[0] if wanted == "auto" else wanted


class Predicted(NamedTuple):
    """What a split holds, and the predictions of each model's sound runs.

    Attributes
    ----------
    absent
        The models that have no sound run, on the evidence of these very examples. They too had their chance to come
        out best by luck, so a correction for the number of models must count them.
    """

    scored: ScoredSplit
    by_model: dict[str, Predictions]
    absent: list[str]


def sound_or_all(evaluation: Evaluation) -> Evaluation:
    """Without the runs that went wrong, unless they all did."""
    return evaluation.sound or evaluation


def predicted(everything: Evaluation, split: str) -> Predicted:
    """The predictions of the runs that `sound_or_all` keeps, with an account of those that it does not."""
    evaluation = sound_or_all(everything)
    scored = scored_split(evaluation, split)
    by_model, absent = {}, []
    for model, all_seeds in everything.models.items():
        seeds = evaluation.models.get(model, [])
        left_out = sum(scored.judged(seed.run) for seed in all_seeds if seed not in seeds)
        if not seeds:
            if left_out:
                absent.append(model)
            continue
        if evaluation.stimuli is None:
            outputs, facts = _stored(seeds, split)
        else:
            outputs, facts = _computed(evaluation, seeds, split)
        epochs = max(scored.epochs_compared(seed.run) for seed in seeds)
        predictions = Predictions.counted(outputs, facts, scored.sampling, seeds[0].sweeps, epochs)
        by_model[model] = replace(predictions, left_out=left_out)
    return Predicted(scored, by_model, absent)


def selection_notes(found: Predicted) -> list[str]:
    """A note, if the examples that are scored also decided which runs are left out."""
    if not found.absent and not any(each.left_out for each in found.by_model.values()):
        return []
    return [
        f"The {found.scored.name} split also decided which runs went wrong, which flatters the others. The intervals "
        "and tests allow for that."
    ]


def _stored(seeds: list[NamedRun], split: str) -> tuple[np.ndarray, Arrays]:
    """The outputs that the runs kept, and the facts of their examples."""
    each = [seed.run.predictions(split) for seed in seeds]
    if len({stored["index"].tobytes() for stored in each}) > 1:
        raise InputError(f"The runs of {seeds[0].model} were scored on different examples, so cannot be averaged.")
    name = "predicted" if targets_of(seeds) else "logits"
    return np.array([stored[name] for stored in each]), each[0]


def _computed(evaluation: Evaluation, seeds: list[NamedRun], split: str) -> tuple[np.ndarray, Arrays]:
    """The runs' outputs for ``stimuli``, and the facts of those examples."""
    classes, outputs = shared_classes(evaluation), []
    for seed in seeds:
        probe = evaluation.probe(seed)
        if not probe.whole:
            raise NotApplicable(f"{seed.name} classifies {seed.sweeps} sweeps at once, unlike the stimuli's examples.")
        sweeps = Sweeps(evaluation.dataset, split, probe.grouped)
        outputs.append(in_order_of(probe.outputs(sweeps), seed.run, classes))
    return np.array(outputs), facts_of(sweeps, seeds, classes)


def targets_of(seeds: Sequence[NamedRun]) -> list[Target]:
    """What the runs of one model predict by regression. For classifiers the list is empty."""
    each = [[Target.from_dict(target) for target in seed.run.record.targets] for seed in seeds]
    if len({tuple((target.name, target.period) for target in targets) for targets in each}) > 1:
        raise InputError(f"The runs of {seeds[0].model} predict different targets, so they cannot be one model.")
    return each[0]


def shared_classes(evaluation: Evaluation) -> tuple[str, ...]:
    """The classes that every run names, which include those of the dataset that is shown. A regression has none."""
    best = evaluation.best_seed().run
    if best.record.targets:
        return ()
    for seed in evaluation.seeds:
        unknown = set(evaluation.dataset.classes) - set(best.classes)
        odd = unknown or set(seed.run.classes).symmetric_difference(best.classes)
        if odd:
            raise NotApplicable(
                f"The stimuli cannot be scored: {seed.name} does not share the classes {some(sorted(odd))}."
            )
    return best.classes


def in_order_of(outputs: np.ndarray, run: Run, classes: Sequence[str]) -> np.ndarray:
    """A run's outputs (examples, units), with any logits in the order of the `shared_classes`."""
    return outputs[:, [run.classes.index(name) for name in classes]] if classes else outputs


def facts_of(sweeps: Sweeps, seeds: Sequence[NamedRun], classes: Sequence[str]) -> Arrays:
    """What a model's predictions for a split are scored against: labels among the `shared_classes`, or its targets."""
    manifest, run = sweeps.manifest, seeds[0].run
    facts = sweeps.columns() | {"index": np.arange(len(sweeps))}
    if classes:
        return facts | {"label": np.array([classes.index(name) for name in manifest.classes])[facts["label"]]}
    if manifest.fingerprint == run.record.dataset["fingerprint"] and sweeps.split in run.splits:
        stored = run.predictions(sweeps.split)
        if len(stored["index"]) == len(sweeps):  # then neither meshes nor a table need be at hand
            return facts | {"target": stored["target"]}
    try:
        variables = DatasetVariables(manifest)
        columns = [variables.find(target.name)[0].values(sweeps) for target in targets_of(seeds)]
    except InputError as error:
        raise NotApplicable(f"The stimuli cannot be scored. {error}") from error
    return facts | {"target": np.column_stack(columns)}
