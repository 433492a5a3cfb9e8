"""What a split really held out from training, in words, and which of its examples are independent samples.

Trials that are exact copies of training or validation trials are left out, and other copies count once, so a report's
accuracy can differ from the run's own. From a split that has only copies nothing is concluded. Telling which trials
are copies needs the dataset's shards.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from whisker.analysis.accuracy import Estimate
from whisker.analysis.evaluation import Evaluation
from whisker.errors import InputError
from whisker.generation.plan import Nouns
from whisker.generation.stored import held_out, plan_class
from whisker.generation.trials import TrialPlan
from whisker.report.content import counted
from whisker.runs.health import deciding_splits, epochs_compared
from whisker.runs.run import Arrays, Run
from whisker.shards.manifest import Manifest, ObjectRecord
from whisker.shards.reader import Sweeps


@dataclass(frozen=True)
class Sampling:
    """Which of a split's examples count, and which of them are one sample.

    A score on new objects speaks of other new objects, so an object is one sample, however often it was swept. A score
    on known objects speaks of further touches of those same objects, so each trial, or group of sweeps, is one.

    Attributes
    ----------
    is_known
        For each of the dataset's objects, whether it was trained on.
    signals
        For each trial, a number that its exact copies share. None for sweeps.
    is_left_out
        For each trial, whether it is left out as an exact copy of a trial that trained the network or chose it.
    """

    is_known: np.ndarray
    signals: np.ndarray | None = None
    is_left_out: np.ndarray | None = None

    def of(self, facts: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """For each of these examples: whether it counts, and the number of its unit of sampling."""
        objects, total = facts["object"], len(self.is_known)
        counts = np.ones(len(objects), bool)
        if self.signals is None:
            touch = facts.get("group", 0) * total + objects
        else:
            touch = self.signals[facts["index"]]
            _, first_copies = np.unique([touch, facts["label"]], axis=1, return_index=True)
            counts = np.isin(np.arange(len(objects)), first_copies)
        if self.is_left_out is not None:
            counts &= ~self.is_left_out[facts["index"]]
        return counts, np.where(self.is_known[objects], total + touch, objects)


@dataclass(frozen=True)
class ScoredSplit:
    """A split on which networks are scored.

    Attributes
    ----------
    fingerprint
        That of its dataset.
    where
        What it holds, to follow the word "on".
    units
        What its samples are, such as ``objects`` or ``trials``.
    copies
        A sentence about its exact copies, if it has any.
    is_a_test
        False if no conclusion may be drawn from it, for the reason in ``copies``.
    """

    name: str
    fingerprint: str
    nouns: Nouns
    where: str
    units: str
    sampling: Sampling
    copies: str = ""
    is_a_test: bool = True

    @property
    def treatment_of_copies(self) -> str:
        """What the split's copies are, and what an analysis of accuracy does about them."""
        if not self.is_a_test:
            return f"{self.copies} No conclusion is drawn from the {self.name} split."
        if self.sampling.is_left_out is not None and self.sampling.is_left_out.any():
            return f"{self.copies} Here, those copies are left out, and each other signal counts once."
        return f"{self.copies} Here, each signal counts once."

    def shown(self, estimate: Estimate) -> Estimate:
        """Without its interval if the split is no test, since an interval would speak of new examples."""
        return estimate if self.is_a_test else Estimate(estimate.value, np.nan, np.nan)

    def epochs_compared(self, run: Run) -> int:
        """How many epochs the run's network was chosen from by its score on this split."""
        return epochs_compared(run, self.name) if self.judged(run) else 1

    def judged(self, run: Run) -> bool:
        """Whether this split helped to decide if the run went wrong."""
        return run.record.dataset["fingerprint"] == self.fingerprint and self.name in deciding_splits(run)


def holds_trials(manifest: Manifest) -> bool:
    """Whether a dataset was made from a table of trials."""
    return plan_class(manifest) is TrialPlan


def scored_split(evaluation: Evaluation, split: str) -> ScoredSplit:
    """The split of ``stimuli``, or else of the runs' own dataset."""
    runs = {seed.run.record.dataset["fingerprint"]: seed.run for seed in evaluation.seeds}
    stimuli = evaluation.stimuli
    if stimuli is None or set(runs) == {stimuli.fingerprint}:
        return own_split(evaluation, evaluation.best_seed().run, split)

    trained = {_identity(run.manifest, record) for run in runs.values() for record in _trained_objects(run.manifest)}
    is_known = np.array([_identity(stimuli, record) in trained for record in stimuli.objects])
    shown = np.unique(Sweeps(stimuli, split).columns()["object"])
    nouns, known = plan_class(stimuli).NOUNS, int(is_known[shown].sum())
    where = (
        f"the {split} split of {stimuli.store.location} "
        f"({counted(len(shown), nouns.object, nouns.objects)}, {known or 'none'} of them trained on)"
    )
    if not holds_trials(stimuli):
        # Another dataset's sweeps of a known object may be like the training ones, so the object is the sample.
        sampling = Sampling(np.zeros_like(is_known))
        return ScoredSplit(split, stimuli.fingerprint, nouns, where, nouns.objects, sampling)
    units = _units(stimuli, known, len(shown))
    scored = ScoredSplit(split, stimuli.fingerprint, nouns, where, units, Sampling(is_known))
    training, choosing = set[bytes](), set[bytes]()
    for run in runs.values():
        if holds_trials(run.manifest):
            trained_on = _signals(evaluation, run, ["train"])
            chosen_on = _signals(evaluation, run, deciding_splits(run))
            if trained_on is None or chosen_on is None:
                return _without_shards(scored, "may be")
            training |= trained_on
            if not scored.judged(run):
                choosing |= chosen_on
    return _with_copies(scored, list(Sweeps(stimuli, split).digests()), training, choosing)


def own_split(evaluation: Evaluation, run: Run, split: str) -> ScoredSplit:
    """A split of the dataset that a run was trained on."""
    manifest = run.manifest
    account, nouns = held_out(manifest)[split], plan_class(manifest).NOUNS
    trained = {record.id for record in _trained_objects(manifest)}
    sampling = Sampling(np.array([record.id in trained for record in manifest.objects]))
    where = _where(manifest, account.known_objects, account.objects)
    units = _units(manifest, account.known_objects, account.objects)
    scored = ScoredSplit(split, manifest.fingerprint, nouns, where, units, sampling)
    if not holds_trials(manifest):
        if not account.copies:
            return scored
        copies = f"The protocol varies nothing, so every {split} example is an exact copy of a training example."
        return replace(scored, where="exact copies of the training sweeps", copies=copies, is_a_test=False)

    shards = _shards(evaluation, run)
    training = set[bytes]() if account.copies == 0 else _signals(evaluation, run, ["train"])
    others = _choosing_splits(run, split)
    choosing = _signals(evaluation, run, others)
    if shards is not None and training is not None and choosing is not None:
        with suppress(InputError, OSError):  # the manifest may be there without its shards
            return _with_copies(scored, list(Sweeps(shards, split).digests()), training, choosing)
    if account.copies != 0:
        return _without_shards(scored, "may be" if account.copies is None else f"include {account.copies:,}")
    # No trial repeats a training trial. Those that repeat each other got the same outputs, apart from rounding.
    stored = run.predictions(split)
    if "logits" not in stored and not run.record.targets:
        return scored
    outputs = _outputs(stored)
    choosing = {output for other in others for output in _outputs(run.predictions(other)).values()}
    if choosing & set(outputs.values()):
        every_output = [outputs.get(index, b"not scored %d" % index) for index in range(account.examples)]
        return _with_copies(scored, every_output, set(), choosing)
    signals = -1 - np.arange(account.examples)
    signals[stored["index"]] = np.unique(_rounded(stored), axis=0, return_inverse=True)[1].ravel()
    return replace(scored, sampling=replace(sampling, signals=signals + account.examples))


def _choosing_splits(run: Run, split: str) -> list[str]:
    """The other splits whose trials would flatter this one's score if it had copies of them."""
    deciding = deciding_splits(run)
    if split not in deciding:
        return list(deciding)
    return [other for other in deciding if other != split and other == run.record.choosing_split]


def _rounded(stored: Arrays) -> np.ndarray:
    """The outputs, such that those of exact copies are equal. Adding zero turns −0 into 0."""
    if "logits" in stored:
        return stored["logits"].round(4) + 0.0
    # One rounded number could match another trial's by chance, so a copy must have the same targets too.
    return np.column_stack([stored["predicted"].round(4), np.nan_to_num(stored["target"])]) + 0.0


def _outputs(stored: Arrays) -> dict[int, bytes]:
    """Each scored example's rounded outputs, by its index."""
    return {int(index): row.tobytes() for index, row in zip(stored["index"], _rounded(stored), strict=True)}


def _where(manifest: Manifest, known: int, objects: int) -> str:
    if not holds_trials(manifest):
        return "new sweeps of the training objects" if known else "objects that were never trained on"
    if known == objects:
        return "held-out trials of stimuli that were trained on"
    if not known:
        return "trials of stimuli that had no training trials"
    return f"held-out trials of {objects:,} stimuli, {known:,} of them trained on"


def _units(manifest: Manifest, known: int, objects: int) -> str:
    if not holds_trials(manifest):
        return "groups of sweeps" if known else "objects"
    if known == objects:
        return "trials"
    return "new stimuli and the trials of known ones" if known else "stimuli"


def _with_copies(scored: ScoredSplit, signals: list[bytes], training: set[bytes], choosing: set[bytes]) -> ScoredSplit:
    """Leave out the trials with the signals of one that trained or chose the network. Count other copies once."""
    is_copy = np.array([each in training or each in choosing for each in signals])
    originals = "training"
    if (choosing - training) & set(signals):
        originals = "training or validation" if training & set(signals) else "validation"
    numbers = np.unique(np.array(signals), return_inverse=True)[1]
    trials = counted(len(signals), f"{scored.name} trial")
    sampling = replace(scored.sampling, signals=numbers)
    if is_copy.all():
        copies = f"Each of the {trials} is an exact copy of a {originals} trial."
        where = f"exact copies of {originals} trials"
        return replace(scored, where=where, sampling=sampling, copies=copies, is_a_test=False)
    sentences, rest = [], numbers[~is_copy]
    if is_copy.any():
        sentences.append(
            f"Exact copies of {originals} trials, which test nothing, are {is_copy.sum():,} of the {trials}."
        )
        trials = f"other {counted(len(rest), 'trial')}"
    distinct = len(np.unique(rest))
    if distinct < len(rest):
        sentences.append(
            f"The {trials} have only {counted(distinct, 'distinct signal')}, since some are exact copies of each other."
        )
    return replace(scored, sampling=replace(sampling, is_left_out=is_copy), copies=" ".join(sentences))


def _without_shards(scored: ScoredSplit, how_many: str) -> ScoredSplit:
    copies = (
        f"The {scored.name} trials {how_many} exact copies of training trials. To tell which, the report needs the "
        "dataset that was trained on. Put it back where it was, or name it with stimuli=DATASET."
    )
    return replace(scored, copies=copies, is_a_test=False)


def _trained_objects(manifest: Manifest) -> list[ObjectRecord]:
    """Those that have training examples. A stimulus with only val trials has none, though its record says train."""
    if holds_trials(manifest):
        return [each for each in manifest.objects if any(trial["split"] == "train" for trial in each.source["trials"])]
    return [each for each in manifest.objects if each.split == "train" and each.id not in manifest.skipped]


def _identity(manifest: Manifest, record: ObjectRecord) -> str:
    """What an object is known by in another dataset: a mesh by its content, and a stimulus by its label."""
    return record.id if holds_trials(manifest) else record.fingerprint or record.id


def _shards(evaluation: Evaluation, run: Run) -> Manifest | None:
    """The dataset that a run was trained on, if it is at hand. The run itself keeps only the manifest."""
    with suppress(InputError, OSError):
        manifest = evaluation.stimuli
        if manifest is None or manifest.fingerprint != run.record.dataset["fingerprint"]:
            manifest = Manifest.read(run.record.dataset["location"], evaluation.stream)
        if manifest.fingerprint == run.record.dataset["fingerprint"]:
            return manifest
    return None


def _signals(evaluation: Evaluation, run: Run, splits: Sequence[str]) -> set[bytes] | None:
    """A hash of the signals of each example in these splits of a run's dataset, or None if they cannot be read."""
    shards = _shards(evaluation, run)
    with suppress(InputError, OSError):
        return None if shards is None else {each for split in splits for each in Sweeps(shards, split).digests()}
    return None
