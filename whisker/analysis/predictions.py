"""What each model guessed for the examples of a split, and how far one leads another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuro.errors import some
from whisker.analysis.accuracy import Estimate, Lead, accuracy, hits, lead, variance_of_a_seed
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.models import NamedRun
from whisker.errors import InputError
from whisker.report.content import listed
from whisker.runs.run import DATASET, Arrays, Run
from whisker.shards.manifest import MANIFEST
from whisker.shards.reader import Sweeps

MEANING = {
    "test": "objects that were never trained on or chosen by",
    "dev": "held-out objects, which also chose the checkpoint",
    "val": "new sweeps of the training objects",
}


@dataclass(frozen=True)
class Predictions:
    """One model's ``logits`` (seeds, examples, classes), and the ``facts`` of each example."""

    logits: np.ndarray
    facts: Arrays
    sweeps: int

    @cached_property
    def correct(self) -> dict[int, np.ndarray]:
        """(seeds, examples), for the top one and the top five."""
        return {top: np.array([hits(each, self.facts["label"], top) for each in self.logits]) for top in (1, 5)}

    def accuracy(self, top: int, level: float, among: np.ndarray | slice = slice(None)) -> Estimate:
        return accuracy(self.correct[top][:, among], self.facts["object"][among], level)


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
    return evaluation.stimuli is None and task == (117, "rat", "paper", 110)


def chosen_split(evaluation: Evaluation, wanted: str, option: str) -> str:
    """``auto`` is the strictest that every run has or, on the paper's task, the paper's measure."""
    wanted = "val" if wanted == "auto" and on_papers_task(evaluation) else wanted
    offered = [evaluation.stimuli.splits] if evaluation.stimuli else [seed.run.splits for seed in evaluation.seeds]
    shared = [split for split in MEANING if all(split in each for each in offered)]
    if not shared:
        raise NotApplicable("There is no val, dev or test split on which every run can be scored.")
    if wanted not in ("auto", *shared):
        raise InputError(f"{option}={wanted}: the splits that every run has are {', '.join(shared)}.")
    return shared[0] if wanted == "auto" else wanted


def predicted(evaluation: Evaluation, split: str) -> dict[str, Predictions]:
    classes = evaluation.best_seed().run.classes
    return {model: _predictions(evaluation, seeds, classes, split) for model, seeds in evaluation.models.items()}


def _predictions(evaluation: Evaluation, seeds: list[NamedRun], classes: tuple[str, ...], split: str) -> Predictions:
    if evaluation.stimuli is None:
        each = [seed.run.predictions(split) for seed in seeds]
        if len({stored["index"].tobytes() for stored in each}) > 1:
            raise InputError(f"The runs of {seeds[0].model} were scored on different examples, so cannot be averaged.")
        return Predictions(np.array([stored["logits"] for stored in each]), each[0], seeds[0].sweeps)
    shown = evaluation.stimuli.classes
    for seed in seeds:
        unknown = set(shown) - set(classes)
        odd = unknown or set(seed.run.classes) ^ set(classes)
        if odd:
            raise NotApplicable(
                f"The stimuli cannot be scored: {seed.name} does not share the classes {some(sorted(odd))}."
            )
    logits = []
    for seed in seeds:
        probe = evaluation.probe(seed)
        if not probe.whole:
            raise NotApplicable(f"{seed.name} classifies {seed.sweeps} sweeps at once, unlike the stimuli's examples.")
        sweeps = Sweeps(evaluation.stimuli, split, probe.grouped)
        logits.append(probe.logits(sweeps)[:, [seed.run.classes.index(name) for name in classes]])
    facts = sweeps.columns()
    facts["label"] = np.array([classes.index(name) for name in shown])[facts["label"]]
    return Predictions(np.array(logits), facts, sweeps.layout.sweeps)


def leads(by_model: Mapping[str, Predictions], pairs: Sequence[Sequence[str]], level: float) -> Iterator[Lead]:
    """For each pair of models, the first one's lead in top-1, paired by object."""
    of_a_seed = variance_of_a_seed(each.correct[1].mean(axis=1) for each in by_model.values())
    for first, second in ((by_model[a], by_model[b]) for a, b in pairs):
        ours, theirs, objects = first.correct[1], second.correct[1], first.facts["object"]
        if not np.array_equal(objects, second.facts["object"]):  # a model that takes whole groups has other examples
            objects = np.intersect1d(objects, second.facts["object"])
            ours, theirs = (
                np.transpose([each.correct[1][:, each.facts["object"] == number].mean(axis=1) for number in objects])
                for each in (first, second)
            )
        yield lead(ours, theirs, objects, level, of_a_seed)


def one_seed_caveat(single: Sequence[str], by_model: Mapping[str, Predictions]) -> str:
    """What `leads` assumes of the models that have a ``single`` seed."""
    several = [model for model, each in by_model.items() if len(each.logits) > 1]
    if several:
        return f"With one seed of {listed(single)}, the tests assume that seeds vary as those of {listed(several)} do."
    return f"With one seed of {listed(single)}, that compares trained networks, not architectures."
