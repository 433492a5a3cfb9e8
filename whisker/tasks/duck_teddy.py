"""``task=duck_teddy``: Figure 2d of Zhuang et al. (2017).

A linear classifier tells a duck from a teddy bear by raw signals, while some of the latent variables are held fixed.
"""

from __future__ import annotations

import logging
import math
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from omegaconf import DictConfig, ListConfig

from sim.errors import SimulationError
from sim.objects import duck_and_teddy
from sim.objects.mesh import Mesh
from sim.protocol import seeded
from sim.sweeps import SweepProtocol
from sim.whiskers.rat import rat_array
from whisker.checks import whole_number
from whisker.errors import InputError
from whisker.files import write_text
from whisker.generation.recipe import CAUSES, Prepared, Recipe
from whisker.jobs.choices import choices
from whisker.jobs.job import Outcome, invocation
from whisker.progress import progress_bar
from whisker.tasks.setups import recipe_from
from whisker.workers import Workers, worker_count

log = logging.getLogger(__name__)

PUBLISHED = {
    "rotation+scale": 0.998,
    "rotation": 0.968,
    "scale+speed": 0.720,
    "position": 0.677,
    "scale": 0.675,
    "speed": 0.657,
    "nothing": 0.655,
}
"""Accuracy by what is held fixed, as measured from the paper's figure."""

PENALTIES = (0.005, 0.05, 0.5, 10, 50, 500, 5000)
FOLDS = 3
MAX_VALUES = 10**9
"""The features of every sweep of every condition are held in memory, at 4 bytes each."""
_DRAWS_AT_ONCE = 25

DEPARTURES = (
    "A sweep lasts 1 s at 110 Hz, as in the paper's text. Its authors' code ran 11 s at 10 Hz.",
    "Rotations are uniform over all rotations, as in the text. Their code drew uniform Euler angles.",
    "Scale is the longest axis, as in the text. Their code used the bounding box's diagonal, for smaller objects.",
    "The object's whole convex hull clears the pad by 5 mm. Their code checked a lattice in its bounding box.",
    "Only neighbouring links are joined by springs. Their code joined every pair of links.",
    "A sample is the mean over its interval. Theirs was the reading at one step.",
    "Features are divided by their standard deviation in the training sweeps, since the published range of C was "
    "meant for other units. C is chosen on a fifth of the training sweeps, and a fit stops after 30 Newton steps.",
    "Each of three folds trains on the other two. The paper had three separate sets of 7,000 + 1,000 sweeps.",
)


class Separability(NamedTuple):
    """Held-out accuracy, and the half-width of its 95% interval."""

    accuracy: float
    margin: float


@dataclass
class _Sweeper:
    """What each worker needs, with the objects prepared once."""

    recipes: dict[str, Recipe]
    meshes: list[Mesh]
    features: NDArray[np.int64]
    seed: int
    prepared: list[Prepared] = field(default_factory=list)

    def sweep(self, condition: str, draws: range) -> tuple[NDArray[np.float32], Counter[str]]:
        """``(draw, object, feature)``, and the draws thrown away. Both objects get the same draws."""
        recipe = self.recipes[condition]
        self.prepared = self.prepared or [recipe.prepare(mesh) for mesh in self.meshes]
        found = np.empty((len(draws), len(self.meshes), len(self.features)), np.float32)
        failures: Counter[str] = Counter()
        for row, draw in zip(found, draws, strict=True):
            for features, prepared in zip(row, self.prepared, strict=True):
                group = recipe.group(
                    prepared, lambda signals: signals.take(self.features), self.seed, "duck_teddy", draw
                )
                if not group.kept:
                    raise SimulationError(f"With {condition} held fixed, no draw could be simulated. {group.reason}")
                features[:] = group.kept[0][0]
                failures += group.failures
        return found, failures


def classify(features: NDArray[np.float32]) -> Separability:
    """Cross-validate a linear SVM on ``(draw, object, feature)``. The sweeps of one draw stay in one fold."""
    # These are slow to import, and only this last step needs them.
    from scipy.sparse import csr_matrix
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    def hits(penalty: float, train: NDArray[np.int64], test: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each test draw, the share of its objects that are told rightly."""
        seen, unseen = (csr_matrix(features[draws].reshape(-1, features.shape[2])) for draws in (train, test))
        model = make_pipeline(StandardScaler(with_mean=False), LinearSVC(C=penalty, dual=False, tol=1e-3, max_iter=30))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # large C, whose fit is near enough
            model.fit(seen, np.tile([0, 1], len(train)))
        return (model.predict(unseen).reshape(-1, 2) == [0, 1]).mean(axis=1)

    draws, scores = np.arange(len(features)), []
    for fold in range(FOLDS):
        train, test = draws[draws % FOLDS != fold], draws[draws % FOLDS == fold]
        choosing, fitting = np.split(train, [len(train) // 5])
        best = max(PENALTIES, key=lambda penalty: hits(penalty, fitting, choosing).mean())
        scores.append(hits(best, train, test))
    by_draw = np.concatenate(scores)
    return Separability(float(by_draw.mean()), float(1.96 * by_draw.std(ddof=1) / math.sqrt(len(by_draw))))


def _classify(_: _Sweeper, condition: str, features: NDArray[np.float32]) -> Separability:
    return classify(features)


def run(cfg: DictConfig, out: Path) -> Outcome:
    recipe, options = recipe_from(cfg), cfg.task
    values = math.prod(recipe.layout.shape[1:])
    conditions = _conditions(options.conditions)
    if whole_number("task.sweeps", options.sweeps, 60, 1_000_000) % 2:
        raise InputError(f"task.sweeps={options.sweeps} must be an even number: half are of each object.")
    whole_number("task.features", options.features, 1, values)
    held = options.sweeps * options.features * len(conditions)
    if held > MAX_VALUES:
        raise InputError(f"That is {held:,} values; the limit is {MAX_VALUES:,}. Lower task.sweeps or task.features.")
    single = replace(recipe.protocol, heights_mm=recipe.protocol.heights_mm[:1], turns=1)
    sweeper = _Sweeper(
        {name: replace(recipe, protocol=single.holding(*set(name.split("+")) - {"nothing"})) for name in conditions},
        [item.load() for item in duck_and_teddy().objects],
        np.sort(seeded(cfg.seed, "features").choice(values, options.features, replace=False)),
        cfg.seed,
    )
    recipe.warm_up()
    scores, failures = _measure(sweeper, options.sweeps // 2, worker_count(cfg.workers))

    departures = [
        f"The whiskers have mechanics={recipe.mechanics.name} and run on {type(recipe.engine).__name__}, with friction "
        f"{recipe.engine.friction:g}. The paper's were uniform boxes in Bullet, with friction 0.25.",
        f"Each condition has {options.sweeps:,} sweeps and {options.features:,} features, for 24,000 and 1,000.",
        *_own_choices(recipe),
        *DEPARTURES,
    ]
    made = _write(out, scores, departures)
    metrics: dict[str, float] = {"objects": 2, "sweeps": options.sweeps * len(conditions), "skipped": 0}
    metrics |= {f"redrawn/{cause}": failures[cause] for cause in CAUSES}
    metrics |= {f"accuracy/{name}": score.accuracy for name, score in scores.items()}
    return Outcome(metrics, [made], invocation("simulate", {"task": "dataset"}))


def _own_choices(recipe: Recipe) -> list[str]:
    """Where the user's array and protocol are not the paper's. Each is also a warning."""
    paper = SweepProtocol().to_dict()
    changed = [f"{name}={value}" for name, value in recipe.protocol.to_dict().items() if value != paper.get(name)]
    lines = [f"The protocol is not the paper's: {', '.join(changed)}."] if changed else []
    if recipe.array.to_dict() != rat_array().to_dict():
        lines.append("The array is not the paper's, a rat's whole right side. What is held fixed has the rat's value.")
    if recipe.variation:
        lines.append(f"The animal is not the paper's in every sweep: {recipe.variation}.")
    for line in lines:
        log.warning("%s The published accuracies do not apply.", line)
    return lines


def _conditions(asked: object) -> list[str]:
    if asked is None or asked == []:
        return list(PUBLISHED)
    names = [str(name) for name in asked] if isinstance(asked, ListConfig) else [str(asked)]
    for name in names:
        if name not in PUBLISHED:
            raise InputError(f"There is no condition {name}. {choices(name, list(PUBLISHED))}")
    return [name for name in PUBLISHED if name in names]


def _measure(sweeper: _Sweeper, draws: int, workers: int) -> tuple[dict[str, Separability], Counter[str]]:
    failures: Counter[str] = Counter()
    chunks = [range(draws)[start : start + _DRAWS_AT_ONCE] for start in range(0, draws, _DRAWS_AT_ONCE)]
    features = {name: np.empty((draws, 2, len(sweeper.features)), np.float32) for name in sweeper.recipes}
    with Workers(workers, sweeper) as pool:
        with progress_bar("Sweeps", 2 * draws * len(features)) as bar:
            calls = ((_Sweeper.sweep, name, chunk) for name in features for chunk in chunks)
            for (_, name, chunk), (found, failed) in pool.run(calls):
                features[name][chunk.start : chunk.stop] = found
                failures += failed
                bar.update(2 * len(chunk))
        scores = {}
        with progress_bar("Classifiers", len(features)) as bar:
            for (_, name, _), score in pool.run((_classify, *pair) for pair in features.items()):
                scores[name] = score
                bar.update()
    return {name: scores[name] for name in features}, failures


def _write(out: Path, scores: dict[str, Separability], departures: list[str]) -> str:
    from whisker.figures.duck_teddy import duck_teddy_figure  # Matplotlib is slow to import, and workers do without
    from whisker.figures.style import save_figure
    from whisker.report.files import write_table

    save_figure(duck_teddy_figure(scores, PUBLISHED), out / "duck_teddy.png")
    rows = [(name, *score, PUBLISHED[name]) for name, score in scores.items()]
    write_table(out / "duck_teddy.csv", [("held_fixed", "accuracy", "margin_95", "published"), *rows])
    listed = "".join(f"- {line}\n" for line in departures)
    write_text(out / "departures.txt", f"Where this run departs from the one behind the published values:\n\n{listed}")
    table = "".join(
        f"\n  {name:<16}{accuracy:.3f} ± {margin:.3f}   {paper:.3f}" for name, accuracy, margin, paper in rows
    )
    return (
        f"{out / 'duck_teddy.png'}, with its table and departures.txt\n  {'Held fixed':<16}{'Accuracy':<16}Paper{table}"
    )
