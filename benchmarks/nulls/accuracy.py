"""Claims of a report about networks that classify: their accuracy, their leads, and what helps them.

The networks' logits are simulated. They then go through the report's own choice of samples and its own tests.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from benchmarks.nulls.claim import LEVEL, Claim
from whisker.analysis import verdicts
from whisker.analysis.accuracy import hits
from whisker.analysis.held_out import Sampling
from whisker.analysis.predictions import Predictions

Facts = dict[str, np.ndarray]
CLASSES = 4


def examples_of(labels: np.ndarray, repeats: np.ndarray | int) -> Facts:
    """The examples of objects that have these labels, each in a group of its own."""
    objects = np.repeat(np.arange(len(labels)), repeats)
    numbers = np.arange(len(objects))
    return {"object": objects, "label": labels[objects], "group": numbers, "index": numbers}


def new_objects(rng: np.random.Generator, count: int, shares: tuple[float, ...] | None = None) -> Facts:
    """Objects with 2 to 32 examples each. Their classes are equally large, unless ``shares`` are given."""
    labels = np.arange(count) % CLASSES if shares is None else rng.choice(CLASSES, count, p=shares)
    return examples_of(labels, rng.choice([2, 4, 8, 32], count))


@dataclass(frozen=True)
class Network:
    """Logits are ``skill`` for the true class, plus an error for each object and one for each example.

    Attributes
    ----------
    alike
        The share of the error's variance that all the examples of an object have in common.
    leaning
        What is added to the logit of the first class, whatever is felt.
    """

    skill: float
    alike: float = 0.6
    leaning: float = 0.0

    def logits(self, rng: np.random.Generator, facts: Facts) -> np.ndarray:
        objects = facts["object"]
        of_objects = rng.standard_normal((objects.max() + 1, CLASSES))[objects]
        errors = self.alike**0.5 * of_objects + (1 - self.alike) ** 0.5 * rng.standard_normal(of_objects.shape)
        one_hot = np.eye(CLASSES)
        return errors + self.skill * one_hot[facts["label"]] + self.leaning * one_hot[0]

    @property
    def accuracy(self) -> float:
        """Over all objects, if it does not lean: the chance that the true class beats each of the others."""
        points, weights = np.polynomial.hermite_e.hermegauss(60)
        return float(np.average(ndtr(points + self.skill) ** (CLASSES - 1), weights=weights))


def counted(logits: list[np.ndarray], facts: Facts, sampling: Sampling | None = None, choices: int = 1) -> Predictions:
    """The predictions of a model's seeds, as a report counts them. Without ``sampling``, every object is new."""
    sampling = sampling or Sampling(np.zeros(facts["object"].max() + 1, bool))
    return Predictions.counted(np.array(logits), facts, sampling, 1, choices)


def seeds_of(rng: np.random.Generator, facts: Facts, skill: float, seeds: int) -> Predictions:
    """An architecture whose seeds differ in skill by 0.25, or about 7 points of accuracy."""
    return counted([Network(rng.normal(skill, 0.25)).logits(rng, facts) for _ in range(seeds)], facts)


def best_epoch(rng: np.random.Generator, facts: Facts, network: Network, epochs: int) -> np.ndarray:
    """The logits of the epoch that scores best on these examples. The epochs differ only by luck."""
    candidates = [network.logits(rng, facts) for _ in range(epochs)]
    return max(candidates, key=lambda logits: hits(logits, facts["label"]).mean())


def guesses_on_few_objects(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 12)
    return verdicts.is_above_guessing(counted([Network(2.5 * planted).logits(rng, facts)], facts), LEVEL)


def guesses_a_large_class(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 60, (0.55, 0.25, 0.15, 0.05))
    network = Network(2.5 * planted, leaning=0.5 if planted else 2.5)
    return verdicts.is_above_guessing(counted([network.logits(rng, facts)], facts), LEVEL)


def guesses_on_trials(rng: np.random.Generator, planted: bool) -> bool:
    """Each class has one known stimulus. Copies of training trials are all named rightly, from memory."""
    distinct = examples_of(np.arange(CLASSES), 24)
    is_remembered = rng.random(len(distinct["label"])) < 0.3
    logits = Network(1.2 * planted, alike=0).logits(rng, distinct)
    logits[is_remembered] = np.eye(CLASSES)[distinct["label"][is_remembered]]
    signals = np.repeat(distinct["index"], rng.choice([1, 1, 2, 20], len(logits)))
    facts = {name: values[signals] for name, values in distinct.items()} | {"index": np.arange(len(signals))}
    sampling = Sampling(np.ones(CLASSES, bool), signals, is_remembered[signals])
    return verdicts.is_above_guessing(counted([logits[signals]], facts, sampling), LEVEL)


def best_epoch_guesses(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(np.arange(60) % CLASSES, 4)
    logits = [best_epoch(rng, facts, Network(1.2 * planted), 20) for _ in range(3)]
    return verdicts.is_above_guessing(counted(logits, facts, choices=20), LEVEL)


def best_model_guesses(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(np.arange(80) % CLASSES, 4)
    skills = [0.8 * planted] + [0.0] * 11
    by_model = {str(place): counted([Network(skill).logits(rng, facts)], facts) for place, skill in enumerate(skills)}
    leader = verdicts.most_accurate_first(by_model)[0]
    return verdicts.is_above_guessing(by_model[leader], LEVEL, len(by_model))


def excludes(predictions: Predictions, value: float) -> bool:
    estimate = predictions.accuracy(1, LEVEL)
    return not estimate.low <= value <= estimate.high


def interval_of_few_objects(rng: np.random.Generator, planted: bool) -> bool:
    facts, network = new_objects(rng, 8), Network(2.0, alike=0.85)
    return excludes(counted([network.logits(rng, facts)], facts), 0.25 if planted else network.accuracy)


def interval_of_trials(rng: np.random.Generator, planted: bool) -> bool:
    """The stimuli differ in how hard they are, and the true accuracy is that of further trials in the same numbers."""
    repeats, skills = np.array([4, 8, 30, 60]), np.array([0.5, 3.0, 1.0, 2.5])
    facts = examples_of(np.arange(CLASSES), repeats)
    logits = Network(0, alike=0).logits(rng, facts) + np.diag(skills)[facts["label"]]
    true = np.average([Network(skill).accuracy for skill in skills], weights=repeats)
    return excludes(counted([logits], facts, Sampling(np.ones(CLASSES, bool))), true - 0.15 * planted)


def interval_over_seeds(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(np.arange(200) % CLASSES, 4)
    points, weights = np.polynomial.hermite_e.hermegauss(5)
    true = np.average([Network(1 + 0.25 * point).accuracy for point in points], weights=weights)
    return excludes(seeds_of(rng, facts, 1.0, int(rng.integers(2, 5))), true - 0.3 * planted)


def has_leader(by_model: dict[str, Predictions], planted: bool) -> bool:
    """Whether any model is said to lead another or, if ``planted``, whether the first one is."""
    leads = any(p <= LEVEL for p in verdicts.against_leader(by_model, LEVEL, len(by_model)).values())
    return leads and (not planted or verdicts.most_accurate_first(by_model)[0] == next(iter(by_model)))


def leads_on_few_objects(rng: np.random.Generator, planted: bool) -> bool:
    facts = new_objects(rng, 12)
    skills = (3.5, 0.0) if planted else (1.0, 1.0)
    networks = {"first": Network(skills[0], alike=0.9), "second": Network(skills[1], alike=0.9)}
    return has_leader({name: counted([each.logits(rng, facts)], facts) for name, each in networks.items()}, planted)


def leads_over_seeds(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(np.arange(200) % CLASSES, 4)
    skills, seeds = (1 + 1.2 * planted, 1, 1, 1), (3, 1, 2, 5)
    models = enumerate(zip(skills, seeds, strict=True))
    return has_leader({str(place): seeds_of(rng, facts, *model) for place, model in models}, planted)


def leads_by_its_best_epoch(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(np.arange(60) % CLASSES, 4)
    by_model = {
        "long": counted([best_epoch(rng, facts, Network(1 + 1.5 * planted), 40)], facts, choices=40),
        "short": counted([best_epoch(rng, facts, Network(1), 2)], facts, choices=2),
    }
    return has_leader(by_model, planted)


def is_settled(by_model: dict[str, Predictions], planted: bool) -> bool:
    """Whether any planned comparison holds or is reversed or, if ``planted``, whether the true one holds."""
    first, *others = by_model
    found = verdicts.planned_comparisons(by_model, [[first, other] for other in others], LEVEL)
    if planted:
        return found[0].outcome == verdicts.HOLDS
    return any(comparison.outcome in (verdicts.HOLDS, verdicts.REVERSED) for comparison in found)


def conclusion_from_several_seeds(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(np.arange(200) % CLASSES, 4)
    models = enumerate([(1 + planted, 5), (1, 1), (1, 1), (1, 5)])
    return is_settled({str(place): seeds_of(rng, facts, *model) for place, model in models}, planted)


def conclusion_from_fewest_seeds(rng: np.random.Generator, planted: bool) -> bool:
    """With one seed of each, nothing may be concluded. So the power is that of three seeds of each."""
    facts = examples_of(np.arange(200) % CLASSES, 4)
    seeds = (3, 3) if planted else rng.integers(1, 3, size=2)
    first, second = seeds_of(rng, facts, 0.5 + 1.5 * planted, seeds[0]), seeds_of(rng, facts, 0.5, seeds[1])
    return is_settled({"first": first, "second": second}, planted)


def more_sweeps_help(rng: np.random.Generator, planted: bool) -> bool:
    """Where the claim is false, the sweeps of an object differ, but the surest of them is no more often right."""
    facts = examples_of(np.arange(60) % CLASSES, 8)
    logits = Network(1.0, alike=0.1).logits(rng, facts)
    if not planted:
        winners = (np.arange(60) * 8 + rng.integers(8, size=60))[facts["object"]]
        logits[winners] *= 1000  # one sweep, taken at random, outweighs the rest of its object's
    return verdicts.pooling(counted([logits], facts), LEVEL, 0)[-1].helps


def more_sweeps_help_a_guesser(rng: np.random.Generator, planted: bool) -> bool:
    facts = examples_of(rng.choice(CLASSES, 60, p=(0.55, 0.25, 0.15, 0.05)), 8)
    logits = Network(1.5 * planted, alike=0.1, leaning=0.7).logits(rng, facts)
    return verdicts.pooling(counted([logits], facts), LEVEL, 0)[-1].helps


def worse_on_new_objects(rng: np.random.Generator, planted: bool) -> bool:
    known, new = examples_of(np.arange(44) % CLASSES, 4), examples_of(np.arange(8) % CLASSES, 8)
    on_known = counted([Network(2.5).logits(rng, known)], known)
    on_new = counted([Network(0.0 if planted else 2.5).logits(rng, new)], new)
    return verdicts.is_worse_on(on_new, on_known, LEVEL)


GUESSING = "A network is above guessing"
INTERVAL = "The accuracy is not a value outside its interval"
LEADS = "The best model is more accurate than another"
HOLDS = "A planned conclusion holds, or is reversed"
HELP = "More sweeps help"
FEW = "new objects with 2 to 32 correlated sweeps each"
ROWS = {
    "guessing_objects": (GUESSING, f"An untrained network, on 12 {FEW}", guesses_on_few_objects),
    "guessing_classes": (GUESSING, "A guesser that favours a class with 55% of 60 objects", guesses_a_large_class),
    "guessing_trials": (GUESSING, "Trials in up to 20 exact copies, 30% remembered from training", guesses_on_trials),
    "guessing_epochs": (GUESSING, "Only val, which chose the best of 20 epochs in 3 seeds", best_epoch_guesses),
    "guessing_models": (GUESSING, "The best of 12 guessers", best_model_guesses),
    "interval_objects": (INTERVAL, f"82% correct, on 8 {FEW}", interval_of_few_objects),
    "interval_trials": (INTERVAL, "4 to 60 trials of four known stimuli, some of them hard", interval_of_trials),
    "interval_seeds": (INTERVAL, "2 to 4 seeds that differ by about 7 points", interval_over_seeds),
    "lead_objects": (LEADS, f"Two equal networks, on 12 {FEW}", leads_on_few_objects),
    "lead_seeds": (LEADS, "Four equal architectures, with 1, 2, 3 and 5 seeds", leads_over_seeds),
    "lead_epochs": (LEADS, "Only val, which chose from 40 epochs of one and 2 of the other", leads_by_its_best_epoch),
    "conclusion_seeds": (HOLDS, "Three pairs of equal architectures, of 1 or 5 seeds", conclusion_from_several_seeds),
    "conclusion_one_seed": (HOLDS, "Two equal architectures, with 1 or 2 seeds of each", conclusion_from_fewest_seeds),
    "sweeps_objects": (HELP, "One sweep of each object, at random, outweighs the others", more_sweeps_help),
    "sweeps_classes": (HELP, "A guesser that favours a class with 55% of 60 objects", more_sweeps_help_a_guesser),
    "new_objects": ("A network does worse on new objects", "8 new objects against 44 known", worse_on_new_objects),
}
CLAIMS = [Claim(f"accuracy/{name}", *row) for name, row in ROWS.items()]
