"""The warnings about runs that went wrong, and the claims that a report makes once it has left those runs out.

Each run's curves and predictions are simulated, and go through the product's own `diagnose`.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy.special import log_softmax

from benchmarks.nulls.accuracy import CLASSES, GUESSING, LEADS, Facts, Network, counted, examples_of, new_objects
from benchmarks.nulls.claim import LEVEL, Claim
from whisker.analysis import verdicts
from whisker.analysis.accuracy import hits
from whisker.analysis.predictions import Predictions
from whisker.analysis.verdicts import against_leader
from whisker.runs.health import COLLAPSED, DIVERGED, OVERFITTED, diagnose
from whisker.runs.run import Arrays, Record, Run

TRAINING_EXAMPLES = 400


@dataclass
class SimulatedRun:
    """What `diagnose` reads of a classifier whose only held-out split is val."""

    curves: Arrays
    metrics: dict[str, Any]
    stored: Arrays
    record = Record("id", "classes", "simulated", "", "", "small", 0, 0, [], {}, "val/top1")
    path = Path("simulated")
    splits = ("val",)

    @property
    def config(self) -> dict[str, Any]:
        return {"model": {}}

    def predictions(self, split: str) -> Arrays:
        return self.stored


def scores(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The accuracy and the cross-entropy."""
    return hits(logits, labels).mean(), -log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()


def classifier(facts: Facts, epochs: list[np.ndarray], training: np.ndarray | None = None) -> Run:
    """A run with these val logits in each epoch, which keeps the best. ``training`` is each epoch's `scores`."""
    val = np.array([scores(logits, facts["label"]) for logits in epochs])
    train = val if training is None else training
    curves = {"epoch": 1 + np.arange(len(epochs)), "train/top1": train[:, 0], "train/loss": train[:, 1]}
    curves |= {"val/top1": val[:, 0], "val/loss": val[:, 1]}
    kept = int(val[:, 0].argmax())
    metrics = {"val/top1": val[kept, 0], "chosen_epoch": kept + 1, "steps": 100 * len(epochs)}
    return cast(Run, SimulatedRun(curves, metrics, facts | {"logits": epochs[kept]}))


def trained(
    rng: np.random.Generator, facts: Facts, skills: np.ndarray, rote: float = 0.0, sizes: np.ndarray | None = None
) -> Run:
    """A run with this skill in each epoch, and ``rote`` more in training. ``sizes`` multiply each epoch's logits."""
    seen = examples_of(np.arange(TRAINING_EXAMPLES) % CLASSES, 1)
    epochs, training = [], []
    for skill, size in zip(skills, np.ones(len(skills)) if sizes is None else sizes, strict=True):
        epochs.append(size * Network(skill).logits(rng, facts))
        training.append(scores(size * Network(skill + rote).logits(rng, seen), seen["label"]))
    return classifier(facts, epochs, np.array(training))


def kind_of(run: Run) -> str | None:
    problem = diagnose(run)
    return None if problem is None else problem.kind


def passes_as_learned(rng: np.random.Generator, planted: bool) -> bool:
    return kind_of(trained(rng, new_objects(rng, 80), np.full(10, 1.0 * planted))) is None


def is_warned_about(rng: np.random.Generator, planted: bool) -> bool:
    """A sound run learns well, but has few val examples, most of one class. A planted one only guesses, on more."""
    if planted:
        return kind_of(trained(rng, new_objects(rng, 80), np.zeros(10))) is not None
    facts = examples_of(rng.choice(CLASSES, rng.integers(4, 31), p=(0.7, 0.1, 0.1, 0.1)), 1)
    return kind_of(trained(rng, facts, np.linspace(0.5, 3, 10))) is not None


def is_called_overfitted(rng: np.random.Generator, planted: bool) -> bool:
    """Unless planted, the network is exactly as good on new objects as on those that it was trained on."""
    facts, skill, rote = (new_objects(rng, 80), 0.0, 4.0) if planted else (new_objects(rng, 12), 1.0, 0.0)
    return kind_of(trained(rng, facts, np.full(2, skill), rote)) == OVERFITTED


def is_called_diverged(rng: np.random.Generator, planted: bool) -> bool:
    """The logits blow up in one epoch and recover or, if planted, stay so from then on."""
    skills, sizes, start = np.linspace(0.3, 1.5, 10), np.ones(10), int(rng.integers(1, 8))
    wild = slice(start, None if planted else start + 1)
    skills[wild], sizes[wild] = 0.0, 30.0
    return kind_of(trained(rng, new_objects(rng, 40), skills, sizes=sizes)) == DIVERGED


def is_called_collapsed(rng: np.random.Generator, planted: bool) -> bool:
    """A sound network is weak, and leans to the commonest class. A planted one gives every example the same logits."""
    facts = examples_of(rng.choice(CLASSES, rng.integers(20, 81), p=(0.7, 0.1, 0.1, 0.1)), 1)
    logits = Network(skill=1.0, leaning=1.5).logits(rng, facts)
    return kind_of(classifier(facts, [logits[:1].repeat(len(logits), axis=0) if planted else logits])) == COLLAPSED


def sound_models(rng: np.random.Generator, skills: list[float], seeds: int) -> dict[str, Predictions]:
    """The runs of one epoch that `diagnose` passes on val, with their predictions for that same val."""
    facts, by_model = examples_of(np.arange(80) % CLASSES, 4), {}
    for place, skill in enumerate(skills):
        runs = [Network(skill).logits(rng, facts) for _ in range(seeds)]
        sound = [logits for logits in runs if diagnose(classifier(facts, [logits])) is None]
        if sound:
            by_model[str(place)] = replace(counted(sound, facts), left_out=seeds - len(sound))
    return by_model


def survivor_is_above_guessing(models: int, seeds: int, rng: np.random.Generator, planted: bool) -> bool:
    by_model = sound_models(rng, [0.8 * planted] + [0.0] * (models - 1), seeds)
    if not by_model:
        return False
    return verdicts.is_above_guessing(by_model[verdicts.most_accurate_first(by_model)[0]], LEVEL, models)


def survivor_leads(rng: np.random.Generator, planted: bool) -> bool:
    """The models are so weak that many of their runs are left out."""
    by_model = sound_models(rng, [0.2 + 1.3 * planted, 0.2, 0.2, 0.2], 3)
    return bool(by_model) and any(p <= LEVEL for p in against_leader(by_model, LEVEL, 4).values())


FILTERED = "on the val that left the others out"
ROWS = {
    "learned": (
        "A classifier passes as having learned",
        "A guesser's best of 10 epochs, on 80 objects with 2 to 32 correlated sweeps each",
        passes_as_learned,
    ),
    "went_wrong": (
        "A classifier went wrong",
        "A network that is 96% correct, with 4 to 30 val examples, 70% of one class",
        is_warned_about,
    ),
    "overfitted": (
        "A classifier overfitted",
        "As good on val as in training; 12 objects with 2 to 32 correlated sweeps each",
        is_called_overfitted,
    ),
    "diverged": ("A classifier diverged", "Its loss blows up for one epoch, and recovers", is_called_diverged),
    "collapsed": (
        "A classifier collapsed",
        "A weak network that leans to one class, which 70% of its 20 to 80 val examples have",
        is_called_collapsed,
    ),
    "guessing_models": (GUESSING, f"The best of 12 guessers, {FILTERED}", partial(survivor_is_above_guessing, 12, 1)),
    "guessing_seeds": (
        GUESSING,
        f"4 guessers with 5 seeds each, {FILTERED}",
        partial(survivor_is_above_guessing, 4, 5),
    ),
    "lead": (LEADS, f"4 equal, weak models with 3 seeds each, {FILTERED}", survivor_leads),
}
CLAIMS = [Claim(f"health/{name}", *row) for name, row in ROWS.items()]
