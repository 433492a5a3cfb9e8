"""Ranking models against recordings, with each model's layer chosen on data that it is not scored on."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neuro.errors import InputError, some
from neuro.rsa.candidates import comparable_parts
from neuro.rsa.chance import p_of_uneven_noise
from neuro.rsa.compare import condensed, known_method, scores
from neuro.rsa.distances import undefined_stimuli
from neuro.rsa.duplicates import duplicate_stimuli, pooled
from neuro.rsa.labelled import LabelledRDM, in_order
from neuro.rsa.layer_choice import FEWEST_STIMULI, ModelLayers, Recording, held_out_parts, rdm_of
from neuro.rsa.moments import defined_mean
from neuro.rsa.reliability import CorrectedScore, ceiling_scores, split_half_correlations
from neuro.rsa.resampling import holm, pair_weights, relabelled
from neuro.rsa.responses import Responses
from neuro.rsa.uncertainty import Uncertainty

Model = Mapping[str, LabelledRDM | Sequence[LabelledRDM]]


@dataclass(frozen=True)
class Score:
    """One model's standing.

    Attributes
    ----------
    score, interval
        The mean held-out score, and its confidence interval over stimuli, animals and seeds.
    layer
        The layer chosen most often.
    seeds
        How many were averaged.
    p_chance
        Against relabelled stimuli, with the layer chosen afresh each time, and against noise that is larger for some
        stimuli. It is the larger of the two p-values, corrected for the number of models.
    p_ceiling
        One-sided, that the model falls short of the noise ceiling's lower bound.
    shortfall
        The confidence interval of that bound less the score.
    by_layer
        Every layer's mean score. The best of these flatters the model; ``score`` does not.
    by_animal
        The held-out score, with its noise correction where the animal has repeated trials.
    """

    model: str
    baseline: bool
    score: float
    interval: tuple[float, float]
    layer: str
    seeds: int
    p_chance: float
    p_ceiling: float
    shortfall: tuple[float, float]
    by_layer: dict[str, float]
    by_animal: dict[str, CorrectedScore]


@dataclass(frozen=True)
class Difference:
    """A paired, two-sided test of two models. ``corrected`` is Holm's p-value over all such pairs."""

    better: str
    worse: str
    difference: float
    interval: tuple[float, float]
    p_value: float
    corrected: float


@dataclass(frozen=True)
class Ranking:
    """The result of `rank_models`.

    Attributes
    ----------
    scores
        Best first.
    ceiling
        Lower and upper bound; NaN for one animal without repeated trials.
    held_out
        What the layer was not chosen on: ``animals``, ``trials`` or ``stimuli``.
    rdms
        Each animal's RDM on ``stimuli``.
    undefined, dropped_layers, dropped_animals
        The stimuli, models' layers and animals that were left out because their distances do not exist.
    dropped_draws
        Bootstrap draws in which some score did not exist.
    duplicates
        Labels whose stimuli are the same to every model, each with the label under which it was pooled.
    """

    scores: list[Score]
    differences: list[Difference]
    ceiling: tuple[float, float]
    held_out: str
    level: float
    stimuli: tuple[str, ...]
    rdms: dict[str, np.ndarray]
    undefined: tuple[str, ...]
    dropped_layers: dict[str, list[str]]
    dropped_animals: tuple[str, ...]
    dropped_draws: int
    duplicates: dict[str, str]

    def beats(self, better: str, worse: str) -> bool:
        """Whether the corrected test puts one model above another."""
        return any((d.better, d.worse) == (better, worse) and d.corrected <= self.level for d in self.differences)

    def reaches_ceiling(self, model: str) -> bool:
        """Whether a model beats chance, and lies significantly above the lower bound of the noise ceiling."""
        (score,) = (score for score in self.scores if score.model == model)
        return score.p_chance <= self.level and 1 - score.p_ceiling <= self.level


def rank_models(
    models: Mapping[str, Model],
    recordings: Mapping[str, Recording],
    *,
    baselines: Collection[str] = (),
    method: str = "pearson",
    metric: str = "correlation",
    level: float = 0.05,
    draws: int = 1000,
    splits: int = 100,
    seed: int = 0,
) -> Ranking:
    """Score each model against each animal, with the layer that suits the other animals best.

    With one animal, half of its trials choose the layer and the other half score it; without repeated trials, half of
    the stimuli do. The RDMs of trials are corrected for unequal numbers of trials, as by ``rdm(equalise=True)``.

    A stimulus that is undefined for one model is left out for all. A layer that is undefined for over a quarter of the
    stimuli is dropped instead. Labels that are at distance 0 in every model are one stimulus, and are pooled, unless
    all the models are of categories. Two animals with the very same RDM are refused as copies.

    Parameters
    ----------
    models
        ``{model: {layer: LabelledRDM}}``. A layer may have a list of RDMs, one for each seed, whose scores are
        averaged.
    recordings
        ``{animal: Responses or LabelledRDM}``. Animals need not share all their stimuli, but the models must have them
        all.
    baselines
        Names among ``models`` that are there for reference. They are not tested against each other.
    method
        ``"pearson"``, ``"spearman"``, ``"kendall"`` or ``"cosine"``, as in `compare_rdms`.
    metric
        How trials become an RDM, as in `Responses.rdm`.
    level
        Of every test. Intervals cover 1 − ``level``.
    draws
        How many times the stimuli are resampled.
    splits
        How many times each animal's trials are split in half for the noise correction.
    seed
        Of the resampling, the permutations and the splits of trials.

    Returns
    -------
    Ranking
        The models' ``scores``, best first, their paired ``differences``, and the noise ``ceiling``. Scores are
        similarities of RDMs, from −1 to 1.

    Examples
    --------
    >>> import numpy as np
    >>> import neuro
    >>> rng = np.random.default_rng(0)
    >>> tuning = rng.random((10, 50))  # (stimuli, units)
    >>> labels = np.tile(np.arange(10), 6)
    >>> mice = {name: neuro.Responses(rng.normal(tuning[labels], 0.3), labels) for name in "abcde"}
    >>> true = neuro.LabelledRDM(neuro.rdm(tuning), range(10))
    >>> other = neuro.LabelledRDM(neuro.rdm(rng.random((10, 50))), range(10))
    >>> ranking = neuro.rank_models({"true": {"layer": true}, "other": {"layer": other}}, mice, draws=100)
    >>> ranking.scores[0].model
    'true'
    """
    method, rng = known_method(method), np.random.default_rng(seed)
    if not models or not recordings:
        raise InputError("A ranking needs at least one model and one recording.")
    for name, each in recordings.items():
        if metric == "crossnobis" and isinstance(each, Responses) and each.repeats.max() < 2:
            raise InputError(f"crossnobis needs repeated trials, and {name!r} has none. Choose another metric.")
    labels = in_order(label for recording in recordings.values() for label in set(recording.labels))
    layers = {name: _on_labels(name, model, labels) for name, model in models.items()}
    every_rdm = (rdm for model in layers.values() for seeds in model.values() for rdm in seeds)
    duplicates = duplicate_stimuli(every_rdm, labels)
    if duplicates:
        labels = tuple(label for label in labels if label not in duplicates)
        layers = {name: _on_labels(name, model, labels) for name, model in models.items()}
        recordings = {name: pooled(recording, duplicates) for name, recording in recordings.items()}
    whole = {name: rdm_of(recording, metric) for name, recording in recordings.items()}
    comparable = comparable_parts(layers)
    in_no_animal = np.all([undefined_stimuli(rdm.on(labels)) for rdm in whole.values()], axis=0)
    kept = comparable.stimuli & ~in_no_animal
    stimuli = tuple(itertools.compress(labels, kept))
    undefined = tuple(itertools.compress(labels, ~kept))
    rdms = {name: rdm.on(stimuli) for name, rdm in whole.items()}
    rdms = {name: matrix for name, matrix in rdms.items() if _varies(matrix)}
    if len(stimuli) < FEWEST_STIMULI or not rdms:
        raise InputError(
            f"A ranking needs {FEWEST_STIMULI} stimuli whose distances exist and vary in the recordings and in every "
            f"model; there are {len(stimuli) if rdms else 0}. Silent, constant or missing: {some(undefined) or 'none'}."
        )
    _check_independent(rdms)
    data, peers, held_out = held_out_parts({name: recordings[name] for name in rdms}, rdms, stimuli, metric, rng)
    entries = ModelLayers(layers, comparable.dropped, kept, peers)

    def held_out_scores(weights: np.ndarray | None) -> np.ndarray:
        """(draws, models and then the lower ceiling, animals)."""
        each = entries.held_out(scores(entries.vectors, data, method, weights))
        each = np.concatenate([each, ceiling_scores(data, peers, method, weights)[:, :1]], axis=1)
        return each if held_out == "animals" else defined_mean(each)[..., None]

    observed = held_out_scores(None)[0]
    samples = np.concatenate([held_out_scores(weights) for weights in pair_weights(data.shape[1], draws, rng)])
    table = scores(entries.vectors, data, method)
    by_seed = [entries.by_seed(table, name) for name in entries.layers]
    spread = Uncertainty(observed, samples, [*by_seed, np.empty(0)], len(stimuli), level)
    chance = relabelled(
        entries.vectors, data, method, lambda s: defined_mean(entries.held_out(s)), max(draws, 720), rng
    )
    scored = [recordings[name] for name in rdms]
    p_noise = p_of_uneven_noise(entries, scored, observed[:-1], stimuli, method, metric, rng)
    p_chance = holm(np.maximum(chance.p_values, p_noise))
    halves = {name: _split_half(recordings[name], stimuli, method, metric, splits, seed) for name in rdms}
    results = []
    for number, name in enumerate(entries.layers):
        by_layer = entries.by_layer(table, name)[0]
        choices = entries.choices(by_layer[None])[0]
        raw = observed[number]
        if held_out == "trials":  # Spearman–Brown speaks of all the trials, so the score that it corrects must too
            on_all = entries.by_layer(scores(entries.vectors, condensed(*rdms.values())[None], method), name)
            raw = defined_mean(on_all[0, choices], axis=0)
        score, interval, _ = spread.of(number)
        shortfall, shortfall_interval, p_value = spread.of(-1, number)
        results.append(
            Score(
                name,
                name in baselines,
                score,
                interval,
                entries.layers[name][np.bincount(choices).argmax()],
                len(by_seed[number]),
                float(p_chance[number]),
                p_value / 2 if shortfall > 0 else 1 - p_value / 2,
                shortfall_interval,
                dict(zip(entries.layers[name], defined_mean(by_layer).tolist(), strict=True)),
                {animal: CorrectedScore.of(float(r), halves[animal]) for animal, r in zip(rdms, raw, strict=True)},
            )
        )
    order = sorted(
        (n for n, result in enumerate(results) if np.isfinite(result.score)), key=lambda n: -results[n].score
    )
    dropped = comparable.dropped | {r.model: list(layers[r.model]) for r in results if np.isnan(r.score)}
    lower = upper = np.nan
    if held_out != "stimuli":
        lower, upper = defined_mean(ceiling_scores(data, peers, method)[0])
    draws_without_score = np.isnan(defined_mean(samples)[:, order]).any(axis=1)
    return Ranking(
        [results[number] for number in order],
        _differences(results, order, spread),
        (float(lower), float(upper)),
        held_out,
        level,
        stimuli,
        rdms,
        undefined,
        dropped,
        tuple(name for name in recordings if name not in rdms),
        int(draws_without_score.sum()),
        duplicates,
    )


def _check_independent(rdms: Mapping[str, np.ndarray]) -> None:
    """A copy of an animal would choose that animal's layer, and predict it perfectly in the noise ceiling."""
    first: dict[bytes, str] = {}
    for name, matrix in rdms.items():
        other = first.setdefault(matrix.astype(np.float32).tobytes(), name)
        if other != name:
            raise InputError(f"The recordings {other!r} and {name!r} have the very same RDM. Leave the copy out.")


def _differences(results: Sequence[Score], order: Sequence[int], spread: Uncertainty) -> list[Difference]:
    pairs = [(a, b) for a, b in itertools.combinations(order, 2) if not (results[a].baseline and results[b].baseline)]
    tests = [spread.of(a, b) for a, b in pairs]
    return [
        Difference(results[a].model, results[b].model, *test, float(corrected))
        for (a, b), test, corrected in zip(pairs, tests, holm(test[2] for test in tests), strict=True)
    ]


def _on_labels(name: str, model: Model, labels: Sequence[str]) -> dict[str, list[np.ndarray]]:
    seeds = {layer: [rdms] if isinstance(rdms, LabelledRDM) else rdms for layer, rdms in model.items()}
    for rdm in itertools.chain(*seeds.values()):
        unknown = set(labels) - set(rdm.labels)
        if unknown:
            raise InputError(
                f"The recordings have the stimuli {some(in_order(unknown))}, which the model {name!r} lacks. "
                f"It has {some(rdm.labels)}."
            )
    return {layer: [rdm.on(labels) for rdm in rdms] for layer, rdms in seeds.items()}


def _varies(matrix: np.ndarray) -> bool:
    vector = condensed(matrix)[None]
    return bool(np.isfinite(scores(vector, vector, "pearson").item()))


def _split_half(
    recording: Recording, stimuli: Sequence[str], method: str, metric: str, splits: int, seed: int
) -> np.ndarray:
    """Split-half correlations on the scored stimuli. The Spearman–Brown step holds for correlations only."""
    if isinstance(recording, LabelledRDM) or recording.repeats.max() < 2 or method not in ("pearson", "spearman"):
        return np.array([np.nan])
    shown = np.isin(recording.labels, stimuli)
    trials = Responses(recording.values[shown], tuple(itertools.compress(recording.labels, shown)))
    return split_half_correlations(trials, method, metric, splits, seed)
