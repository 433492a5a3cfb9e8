"""Claims of `neuro.rank_models`, which are those of a report's ranking and of its wall experiment."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import neuro
from benchmarks.nulls.animals import LOPSIDED, UNEQUAL, animal, animals, features, model_rdm, rarity_rdm
from benchmarks.nulls.claim import LEVEL, Claim
from neuro.rsa.ranking import Ranking


def ranked(models: Mapping[str, Any], recordings: Mapping[str, Any], **options: Any) -> Ranking:
    """A ranking with few bootstrap draws, and one split for the noise correction, on which no test depends."""
    return neuro.rank_models(models, recordings, level=LEVEL, draws=100, splits=1, **options)


def beats_chance_on_noise(count: int, metric: str, rng: np.random.Generator, planted: bool) -> bool:
    """One layer follows the numbers of trials. The other is the truth, but the neurons are untuned unless planted."""
    coded = features(rng)
    exact = "squared_euclidean" if metric == "crossnobis" else metric
    model = {"rarity": rarity_rdm(rng, LOPSIDED), "features": model_rdm(rng, coded, exact)}
    mice = animals(rng, count, coded, LOPSIDED, depth=0.4 * planted)
    return ranked({"model": model}, mice, metric=metric).scores[0].p_chance <= LEVEL


def beats_chance_from_rdms(rng: np.random.Generator, planted: bool) -> bool:
    """The ranking is given RDMs, and so cannot know their numbers of trials."""
    coded = features(rng)
    model = model_rdm(rng, coded, "squared_euclidean") if planted else rarity_rdm(rng, LOPSIDED)
    mice = animals(rng, 6, coded, LOPSIDED, depth=0.4 * planted)
    rdms = {name: mouse.rdm("crossnobis") for name, mouse in mice.items()}
    return ranked({"model": {"layer": model}}, rdms).scores[0].p_chance <= LEVEL


def beats_chance_when_tuned(
    count: int, repeats: int, shown: np.ndarray, rng: np.random.Generator, planted: bool
) -> bool:
    """The neurons are tuned, and the model has six layers to choose from. ``shown`` is each label's stimulus."""
    layers = [features(rng, shown.max() + 1)[shown] for _ in range(7)]
    mice = animals(rng, count, layers[0 if planted else 6], repeats, depth=0.6)
    model = {f"layer {number}": model_rdm(rng, coded) for number, coded in enumerate(layers[:6])}
    return ranked({"model": model}, mice).scores[0].p_chance <= LEVEL


def interval_excludes_zero(rng: np.random.Generator, planted: bool) -> bool:
    coded = features(rng)
    model = model_rdm(rng, coded) if planted else rarity_rdm(rng, UNEQUAL)
    mice = animals(rng, 5, coded, UNEQUAL, depth=0.4 * planted)
    low, high = ranked({"model": {"layer": model}}, mice).scores[0].interval
    return low > 0 or high < 0


def one_beats_another(count: int, stimuli: int, rng: np.random.Generator, planted: bool) -> bool:
    """The brain codes the features of both models, or those of the first alone if planted.

    Where there are several animals, each leans towards one of the models.
    """
    first, second = features(rng, stimuli), features(rng, stimuli)
    shares = rng.uniform(0.2, 0.8, count) if count > 1 else np.array([0.5])
    if planted:
        shares[:] = 1
    repeats = rng.integers(3, 9, stimuli)
    codes = [np.hstack([share**0.5 * first, (1 - share) ** 0.5 * second]) for share in shares]
    mice = {str(number): animal(rng, coded, repeats, depth=0.7) for number, coded in enumerate(codes)}
    models = {"first": {"layer": model_rdm(rng, first)}, "second": {"layer": model_rdm(rng, second)}}
    ranking = ranked(models, mice)
    return ranking.beats("first", "second") or (not planted and ranking.beats("second", "first"))


def beats_untrained(rng: np.random.Generator, planted: bool) -> bool:
    """Even untrained networks share some features with the brain, more in some seeds than in others."""
    coded = features(rng, 20)

    def seeds(most_error: float) -> dict[str, list[neuro.LabelledRDM]]:
        errors = rng.uniform(0.3 * most_error, most_error, 4)
        return {"layer": [model_rdm(rng, coded + error * features(rng, 20)) for error in errors]}

    models = {"trained": seeds(0.3 if planted else 2), "untrained": seeds(2)}
    ranking = ranked(models, animals(rng, 5, coded, 4, depth=0.6), baselines=["untrained"])
    return ranking.beats("trained", "untrained")


def against_ceiling(rng: np.random.Generator, model: str) -> Ranking:
    """Four animals, and a model that is ``better`` than the ceiling's lower bound, ``worse``, or ``equal`` to it.

    That bound predicts each animal from the other three. The mean RDM of three further animals is just as good, and
    that of thirty is better.
    """
    coded = features(rng, 20)
    mice = animals(rng, 4, coded, 4, depth=0.3)
    if model == "worse":
        layer = model_rdm(rng, coded + 2 * features(rng, 20))
    else:
        further = animals(rng, 3 if model == "equal" else 30, coded, 4, depth=0.3)
        matrices = [mouse.rdm().matrix for mouse in further.values()]
        layer = neuro.LabelledRDM(np.mean([matrix / matrix.std() for matrix in matrices], axis=0), range(20))
    return ranked({"model": {"layer": layer}}, mice)


def reaches_ceiling(rng: np.random.Generator, planted: bool) -> bool:
    return against_ceiling(rng, "better" if planted else "equal").reaches_ceiling("model")


def falls_short_of_ceiling(rng: np.random.Generator, planted: bool) -> bool:
    return against_ceiling(rng, "worse" if planted else "equal").scores[0].p_ceiling <= LEVEL


CHANCE, PAIR = "A model beats chance", "One model beats another"
RARITY = "Untuned units; a layer that follows the numbers of trials"
CLAIMS = [
    Claim("ranking/noise_animals", CHANCE, f"{RARITY}; 5 animals", partial(beats_chance_on_noise, 5, "correlation")),
    Claim("ranking/noise_one_animal", CHANCE, f"{RARITY}; 1 animal", partial(beats_chance_on_noise, 1, "correlation")),
    Claim("ranking/noise_euclidean", CHANCE, f"{RARITY}; 3 animals", partial(beats_chance_on_noise, 3, "euclidean")),
    Claim("ranking/noise_crossnobis", CHANCE, f"{RARITY}; 3 animals", partial(beats_chance_on_noise, 3, "crossnobis")),
    Claim("ranking/noise_rdms", CHANCE, f"{RARITY}; 6 crossnobis RDMs", beats_chance_from_rdms),
    Claim(
        "ranking/layers_animals",
        CHANCE,
        "6 unrelated layers; 3 tuned animals; 2 trials",
        partial(beats_chance_when_tuned, 3, 2, np.arange(10)),
    ),
    Claim(
        "ranking/layers_no_repeats",
        CHANCE,
        "6 unrelated layers; 1 tuned animal; 1 trial of 16 stimuli",
        partial(beats_chance_when_tuned, 1, 1, np.arange(16)),
    ),
    Claim(
        "ranking/repeated_stimuli",
        CHANCE,
        "6 unrelated layers; 8 stimuli, each under two labels",
        partial(beats_chance_when_tuned, 3, 2, np.arange(16) // 2),
    ),
    Claim("ranking/interval", "A score's interval excludes zero", f"{RARITY}; 5 animals", interval_excludes_zero),
    Claim("ranking/pair_animals", PAIR, "Equal models; 5 animals; 3 to 8 trials", partial(one_beats_another, 5, 16)),
    Claim("ranking/pair_one_animal", PAIR, "Equal models; 1 animal; 3 to 8 trials", partial(one_beats_another, 1, 16)),
    Claim("ranking/pair_wall", PAIR, "Equal models; 13 animals and 6 stimuli", partial(one_beats_another, 13, 6)),
    Claim("ranking/untrained", "A model beats itself untrained", "Training changes nothing; 4 seeds", beats_untrained),
    Claim("ranking/ceiling_reached", "A model reaches the noise ceiling", "It only equals the bound", reaches_ceiling),
    Claim("ranking/ceiling_missed", "A model falls short of it", "It equals the bound", falls_short_of_ceiling),
]
