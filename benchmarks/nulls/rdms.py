"""Claims that users make with the functions of `neuro`: distances, reliability, permutation tests and bootstraps.

Distances, reliabilities and corrected scores come with no p-value, so their rows use a t-test over six animals.
"""

from functools import partial

import numpy as np
from scipy.stats import ttest_1samp

import neuro
from benchmarks.nulls.animals import UNEQUAL, animal, animals, features, model_rdm, rarity_rdm
from benchmarks.nulls.claim import LEVEL, Claim


def above_zero(values: list[float]) -> bool:
    """A one-sided t-test over animals, which is how a user would test a number that comes with no p-value."""
    defined = [value for value in values if np.isfinite(value)]
    return len(defined) > 1 and ttest_1samp(defined, 0, alternative="greater").pvalue <= LEVEL


def distance_is_positive(repeats: np.ndarray, rng: np.random.Generator, planted: bool) -> bool:
    """The first two stimuli are the same to the neurons, unless a difference is planted. All the others differ."""
    coded = features(rng)
    coded[1] = coded[0] + planted
    mice = animals(rng, 6, coded, repeats, depth=0.4)
    return above_zero([mouse.rdm("crossnobis")[0, 1] for mouse in mice.values()])


def rdm_is_reliable(rng: np.random.Generator, planted: bool) -> bool:
    mice = animals(rng, 6, features(rng), UNEQUAL, depth=0.3 * planted)
    return above_zero([neuro.split_half_correlations(mouse, splits=4).mean() for mouse in mice.values()])


def corrected_score_is_positive(rng: np.random.Generator, planted: bool) -> bool:
    """The neurons are weakly tuned, so that the correction exists, and each animal to other features unless planted."""
    coded = features(rng)
    model = model_rdm(rng, coded) if planted else rarity_rdm(rng, UNEQUAL)
    mice = [animal(rng, coded if planted else features(rng), UNEQUAL, depth=0.25) for _ in range(6)]
    return above_zero([neuro.corrected_score(model, mouse, splits=4).corrected for mouse in mice])


def model_and_brains(rng: np.random.Generator, planted: bool) -> tuple[neuro.LabelledRDM, list[neuro.LabelledRDM]]:
    """Four animals that agree with each other, and a model that codes the same features only if planted."""
    coded = features(rng)
    brains = [mouse.rdm() for mouse in animals(rng, 4, coded, UNEQUAL, depth=0.4).values()]
    return model_rdm(rng, coded if planted else features(rng)), brains


def permutation_is_significant(rng: np.random.Generator, planted: bool) -> bool:
    return neuro.permutation_test(*model_and_brains(rng, planted), permutations=199).p_values[0] <= LEVEL


def bootstrap_is_above_zero(rng: np.random.Generator, planted: bool) -> bool:
    return neuro.bootstrap(*model_and_brains(rng, planted), draws=200).p_value() <= LEVEL


def interval_excludes_zero(over: str, count: int, rng: np.random.Generator, planted: bool) -> bool:
    """Unless planted, each animal codes features of its own, so the model's true score is zero."""
    coded = features(rng)
    brains = [animal(rng, coded if planted else features(rng), 4, depth=0.4).rdm() for _ in range(count)]
    low, high = neuro.bootstrap(model_rdm(rng, coded), brains, over=over, draws=200).interval()[0]
    return low > 0 or high < 0


def bootstrap_tells_models_apart(rng: np.random.Generator, planted: bool) -> bool:
    """Each animal prefers the features of one model or of the other, but on average neither unless planted."""
    first, second = features(rng, 24), features(rng, 24)
    shares = rng.uniform(0.8 * planted, 1, 4)
    codes = [np.hstack([share**0.5 * first, (1 - share) ** 0.5 * second]) for share in shares]
    brains = [animal(rng, coded, 4, depth=0.7).rdm() for coded in codes]
    return neuro.bootstrap([model_rdm(rng, first), model_rdm(rng, second)], brains, draws=200).p_value(0, 1) <= LEVEL


CLAIMS = [
    Claim(
        "rdms/crossnobis",
        "A crossnobis distance is above zero",
        "Two like stimuli with 3 trials, among others with 3 or 12",
        partial(distance_is_positive, UNEQUAL),
    ),
    Claim(
        "rdms/few_trials",
        "A crossnobis distance is above zero",
        "Two like stimuli; all have 2 to 5 trials",
        partial(distance_is_positive, np.tile([2, 5, 3, 4], 3)),
    ),
    Claim("rdms/reliability", "An RDM is reliable", "Untuned units; 3 or 12 trials", rdm_is_reliable),
    Claim(
        "rdms/corrected",
        "A noise-corrected score is above zero",
        "A model that follows the numbers of trials",
        corrected_score_is_positive,
    ),
    Claim(
        "rdms/permutation",
        "`permutation_test`: a model beats chance",
        "An unrelated model; 4 animals that agree; 3 or 12 trials",
        permutation_is_significant,
    ),
    Claim(
        "rdms/bootstrap_zero",
        "`bootstrap`: a model beats zero",
        "An unrelated model; 4 animals that agree; 3 or 12 trials",
        bootstrap_is_above_zero,
    ),
    Claim(
        "rdms/bootstrap_subjects",
        "An interval over subjects excludes zero",
        "4 animals, each unrelated to the model",
        partial(interval_excludes_zero, "subjects", 4),
    ),
    Claim(
        "rdms/bootstrap_stimuli",
        "An interval over stimuli excludes zero",
        "1 animal, unrelated to the model; 12 stimuli",
        partial(interval_excludes_zero, "stimuli", 1),
    ),
    Claim(
        "rdms/bootstrap_pair",
        "`bootstrap`: two models differ",
        "4 animals, each with its own favourite",
        bootstrap_tells_models_apart,
    ),
]
