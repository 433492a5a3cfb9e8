"""What each model guessed for the examples of a split."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuro.errors import some
from whisker.analysis.accuracy import Estimate, accuracy, hits
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.held_out import Sampling, ScoredSplit, scored_split
from whisker.analysis.models import NamedRun
from whisker.errors import InputError
from whisker.runs.run import DATASET, Arrays, Run
from whisker.shards.manifest import MANIFEST
from whisker.shards.reader import Sweeps

STRICTEST_FIRST = ("test", "dev", "val")


@dataclass(frozen=True)
class Predictions:
    """One model's guesses for the examples that count.

    Attributes
    ----------
    logits
        (seeds, examples, classes).
    facts
        Of each example: its ``label``, ``object`` and latents, and the ``unit`` of sampling that it belongs to.
    sweeps
        How many an example has.
    choices
        How many epochs each network was chosen from by its score on these very examples.
    """

    logits: np.ndarray
    facts: Arrays
    sweeps: int
    choices: int = 1

    @classmethod
    def counted(
        cls, logits: np.ndarray, facts: Arrays, sampling: Sampling, sweeps: int, choices: int = 1
    ) -> "Predictions":
        """The predictions for those of a split's examples that count, each with its unit of sampling."""
        counts, units = sampling.of(facts)
        facts = {name: values[counts] for name, values in (facts | {"unit": units}).items()}
        return cls(logits[:, counts], facts, sweeps, choices)

    @cached_property
    def correct(self) -> dict[int, np.ndarray]:
        """(seeds, examples), for the top one and the top five."""
        return {top: np.array([hits(each, self.facts["label"], top) for each in self.logits]) for top in (1, 5)}

    @property
    def seeds(self) -> int:
        return len(self.logits)

    def accuracy(self, top: int, level: float, among: np.ndarray | slice = slice(None)) -> Estimate:
        return accuracy(self.correct[top][:, among], self.facts["unit"][among], level, self.choices)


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
    shared = [split for split in STRICTEST_FIRST if all(split in each for each in offered)]
    if not shared:
        raise NotApplicable("There is no val, dev or test split on which every run can be scored.")
    if wanted not in ("auto", *shared):
        raise InputError(f"{option}={wanted}: the splits that every run has are {', '.join(shared)}.")
    return shared[0] if wanted == "auto" else wanted


def predicted(evaluation: Evaluation, split: str) -> tuple[ScoredSplit, dict[str, Predictions]]:
    """What the split holds, and each model's predictions for it."""
    scored = scored_split(evaluation, split)
    classes = evaluation.best_seed().run.classes
    by_model = {}
    for model, seeds in evaluation.models.items():
        if evaluation.stimuli is None:
            logits, facts = _stored(seeds, split)
        else:
            logits, facts = _computed(evaluation, seeds, classes, split)
        choices = max(scored.epochs_compared(seed.run) for seed in seeds)
        by_model[model] = Predictions.counted(logits, facts, scored.sampling, seeds[0].sweeps, choices)
    return scored, by_model


def _stored(seeds: list[NamedRun], split: str) -> tuple[np.ndarray, Arrays]:
    """The logits that the runs kept, and the facts of their examples."""
    each = [seed.run.predictions(split) for seed in seeds]
    if len({stored["index"].tobytes() for stored in each}) > 1:
        raise InputError(f"The runs of {seeds[0].model} were scored on different examples, so cannot be averaged.")
    return np.array([stored["logits"] for stored in each]), each[0]


def _computed(
    evaluation: Evaluation, seeds: list[NamedRun], classes: tuple[str, ...], split: str
) -> tuple[np.ndarray, Arrays]:
    """The runs' logits for ``stimuli``, in the order of ``classes``, and the facts of those examples."""
    stimuli = evaluation.dataset
    for seed in seeds:
        unknown = set(stimuli.classes) - set(classes)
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
        sweeps = Sweeps(stimuli, split, probe.grouped)
        logits.append(probe.logits(sweeps)[:, [seed.run.classes.index(name) for name in classes]])
    facts = sweeps.columns() | {"index": np.arange(len(sweeps))}
    facts["label"] = np.array([classes.index(name) for name in stimuli.classes])[facts["label"]]
    return np.array(logits), facts
