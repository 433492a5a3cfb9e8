"""Claims of a report about regressions, about accuracy averaged over classes, and about robustness.

The networks' outputs are simulated. They then go through the report's own intervals and tests.
"""

import numpy as np

from benchmarks.nulls.accuracy import CLASSES, FEW, Facts, Network, counted, examples_of, new_objects
from benchmarks.nulls.claim import LEVEL, Claim
from neuro.rsa.resampling import holm
from whisker.analysis import verdicts
from whisker.analysis.regression_errors import Errors
from whisker.analysis.robustness_report import is_clear_loss, loss_of_score
from whisker.networks.targets import QUANTITIES, Target

PLAIN, ANGLE = Target("x", QUANTITIES), Target("x", QUANTITIES, period=360)


def noise(rng: np.random.Generator, facts: Facts) -> np.ndarray:
    """Of variance 1, of which the examples of one object share 60%."""
    objects = facts["object"]
    return 0.6**0.5 * rng.normal(size=objects.max() + 1)[objects] + 0.4**0.5 * rng.normal(size=len(objects))


def errors_of(predicted: list, true: np.ndarray, facts: Facts, target: Target = PLAIN, choices: int = 1) -> Errors:
    predictions = counted([each[:, None] for each in predicted], facts | {"target": true[:, None]}, choices=choices)
    return Errors.of(predictions, target, 0)


def guesses_a_skewed_target(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 30)
    true = np.exp(0.7 * noise(rng, facts))
    epochs = [rng.normal(1.2, 0.2) + 0.2 * noise(rng, facts) for _ in range(10)]
    epochs = [true + (each - 1.2) / 2 for each in epochs] if planted else epochs
    best = min(epochs, key=lambda predicted: np.square(predicted - true).mean())
    return errors_of([best], true, facts, choices=10).is_above_guessing(LEVEL)


def guesses_an_angle(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 12)
    true = 60 * noise(rng, facts) % 360
    return errors_of([planted * true + 10 * noise(rng, facts)], true, facts, ANGLE).is_above_guessing(LEVEL)


def interval_of_the_error(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 20)
    true = 3 * noise(rng, facts)
    mae = errors_of([true + noise(rng, facts)], true, facts).mae(LEVEL)
    return not mae.low <= (2 / np.pi) ** 0.5 * (1 + planted) <= mae.high


def interval_of_r2(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 20)
    true = 2 * noise(rng, facts)
    r2 = errors_of([true + noise(rng, facts)], true, facts).r2(LEVEL)
    return not r2.low <= (0.0 if planted else 0.75) <= r2.high


def leads_in_r2(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(np.arange(100) % CLASSES, 4)
    true, by_model = 2 * noise(rng, facts), {}
    for place, seeds in enumerate((3, 1, 4)):
        sizes = (0.4 if planted and not place else 1) * np.exp(0.1 * rng.normal(size=seeds))
        by_model[str(place)] = errors_of([true + size * noise(rng, facts) for size in sizes], true, facts)
    return any(p <= LEVEL for p in verdicts.against_leader(by_model, LEVEL, 3).values())


def interval_of_balanced_accuracy(rng: np.random.Generator, planted: bool) -> bool:
    sizes, skills = (40, 12, 5, 3), np.array([3.0, 2.0, 1.0, 1.5])
    facts = examples_of(np.repeat(np.arange(CLASSES), sizes), rng.choice([2, 4, 8, 32], sum(sizes)))
    logits = Network(0).logits(rng, facts) + np.diag(skills)[facts["label"]]
    true = np.mean([Network(skill).accuracy for skill in skills])
    estimate = counted([logits], facts).balanced_accuracy(LEVEL)
    return not estimate.low <= (1 / CLASSES if planted else true) <= estimate.high


def balanced_accuracy_of_many_classes(rng: np.random.Generator, planted: bool) -> bool:
    """Only whether each example is right matters, so the guesses are drawn directly."""
    labels = np.repeat(np.arange(60), rng.integers(1, 8, 60))
    facts, chances = examples_of(labels, 4), rng.beta(1, 4, 60)
    is_right = (rng.random(len(labels)) < chances[labels])[facts["object"]]
    logits = np.eye(60)[(facts["label"] + ~is_right) % 60]
    estimate = counted([logits], facts).balanced_accuracy(LEVEL)
    return not estimate.low <= (1 / 60 if planted else chances.mean()) <= estimate.high


def loses_accuracy(rng: np.random.Generator, planted: bool) -> bool:
    """Each condition changes a third of the error. Without the plant, the accuracy stays as it was."""
    facts = examples_of(np.arange(60) % CLASSES, 4)

    def error() -> np.ndarray:
        return Network(0).logits(rng, facts)

    true_class = np.eye(CLASSES)[facts["label"]]
    usual = max(
        (error() for _ in range(10)), key=lambda each: counted([true_class + each], facts).example_scores.mean()
    )
    unchanged = counted([true_class + usual], facts, choices=10)
    skills = [-0.5 if planted else 1.0] + [1.0] * 19
    changed = (counted([skill * true_class + 0.8 * usual + 0.6 * error()], facts) for skill in skills)
    losses = [loss_of_score(unchanged, each, LEVEL) for each in changed]
    return any(is_clear_loss(loss, p, LEVEL) for loss, p in zip(losses, holm(each.p for each in losses), strict=True))


GUESSING = "A regression is better than guessing"
BALANCED = "The accuracy over classes is not a value outside its interval"
ROWS = {
    "regression/guessing": (GUESSING, "A skewed target on 30 objects; the best of 10 epochs", guesses_a_skewed_target),
    "regression/guessing_angle": (GUESSING, f"An angle around 0°, on 12 {FEW}", guesses_an_angle),
    "regression/error": ("The error is not a value outside its interval", f"20 {FEW}", interval_of_the_error),
    "regression/r2": ("R² is not a value outside its interval", f"20 {FEW}", interval_of_r2),
    "regression/lead": ("The best model has a higher R²", "Three equal models, of 1, 3 and 4 seeds", leads_in_r2),
    "balanced/few_classes": (BALANCED, "Classes of 3 to 40 objects, unequally hard", interval_of_balanced_accuracy),
    "balanced/many_classes": (BALANCED, "60 classes of 1 to 7 objects, 20% correct", balanced_accuracy_of_many_classes),
    "robustness/loss": (
        "A score clearly falls with an imperfection",
        "20 harmless changes, on the split that chose the best of 10 epochs",
        loses_accuracy,
    ),
}
CLAIMS = [Claim(name, *row) for name, row in ROWS.items()]
