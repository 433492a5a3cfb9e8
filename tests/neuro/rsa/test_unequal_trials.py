"""No distance, score or test may depend on how often each stimulus happened to be shown."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.covariance import ledoit_wolf_shrinkage

import neuro
from neuro.rsa import whitening
from neuro.rsa.compare import condensed


@pytest.mark.parametrize("noise", ["shrinkage", "diagonal", "identity"])
@pytest.mark.parametrize("repeats", [(2, 2, 5, 9, 8), (2, 3, 3, 2, 3, 3), (2, 2, 2, 2, 2, 2, 2, 2), (4, 2, 8)])
def test_crossnobis_is_exactly_zero_over_all_ways_to_share_out_the_trials_of_two_stimuli(repeats, noise):
    """So it is unbiased for any noise. The counts are sparse, and the other stimuli are tuned."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(repeats)), repeats)
    values = rng.poisson(rng.gamma(0.5, 2, (len(repeats), 9))[labels])
    pair = repeats[0] + repeats[1]
    orders = (np.r_[order, pair : len(labels)] for order in itertools.permutations(range(pair)))
    distances = [neuro.Responses(values[order], labels).rdm("crossnobis", noise=noise)[0, 1] for order in orders]
    assert np.std(distances) > 0.01 and np.mean(distances) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("noise", ["shrinkage", "diagonal"])
@pytest.mark.parametrize("repeats", [[4, 18], [2, 10], [3, 3]])
def test_crossnobis_of_real_signal_is_the_mahalanobis_distance(repeats, noise):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(12), np.repeat(repeats, 6))
    tuning, deviation = rng.normal(0, 0.4, (12, 2)) @ rng.normal(size=(2, 80)), np.exp(rng.normal(size=80))
    recordings = (neuro.Responses(rng.normal(tuning[labels]) * deviation, labels) for _ in range(60))
    found = np.array([condensed(each.rdm("crossnobis", noise=noise).matrix) for each in recordings])
    truth, standard_error = pdist(tuning, "sqeuclidean") / 80, found.std(axis=0) / len(found) ** 0.5
    assert (np.abs(found.mean(axis=0) - truth) < 0.1 * truth + 3 * standard_error).all()


@given(st.integers(0, 10**6), st.lists(st.integers(2, 7), min_size=8, max_size=10), st.booleans())
def test_crossnobis_defines_every_pair_and_ignores_each_units_scale(seed, repeats, in_sessions):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(repeats)), repeats)
    values = rng.poisson(rng.gamma(0.5, 2, 12), (len(labels), 12))
    folds = np.concatenate([rng.permutation([0, 1, *rng.integers(3, size=count - 2)]) for count in repeats])
    plain, scaled = (
        neuro.Responses(each, labels).rdm("crossnobis", folds=folds if in_sessions else None).matrix
        for each in (values, values * np.exp(rng.normal(0, 3, 12)) + 0.1)
    )
    assert np.isfinite(plain).all()
    np.testing.assert_allclose(scaled, plain, atol=1e-7)


@pytest.mark.parametrize("trials", [8, 60])
def test_the_correlations_are_shrunk_as_by_scikit_learn_and_inverted(trials):
    rng = np.random.default_rng(0)
    residuals, patterns = rng.normal(size=(trials, 20)) + rng.normal(size=(trials, 1)), rng.normal(size=(5, 20))
    shrinkage = ledoit_wolf_shrinkage(residuals, assume_centered=True)
    precision = np.linalg.inv((1 - shrinkage) * residuals.T @ residuals / trials + shrinkage * np.eye(20))
    products = patterns @ whitening._times_inverse_correlation(patterns, residuals, trials, 20).T
    np.testing.assert_allclose((products + products.T) / 2, patterns @ precision @ patterns.T)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("metric", ["correlation", "euclidean", "squared_euclidean"])
def test_an_equalised_rdm_is_that_of_the_median_number_of_trials(metric, gaps):
    rng, labels = np.random.default_rng(0), np.tile(np.arange(5), 12)
    tuning = rng.normal(size=20_000) + rng.normal(0, 0.5, (5, 20_000))
    values = rng.normal(tuning[labels])
    expected = neuro.Responses(values[:30], labels[:30]).rdm(metric).matrix
    shown = np.arange(60) // 5 < np.array([1, 3, 6, 6, 12])[labels]
    if gaps:
        unequal = neuro.Responses(np.where(shown[:, None], values, np.nan), labels)
    else:
        unequal = neuro.Responses(values[shown], labels[shown])
    np.testing.assert_allclose(unequal.rdm(metric, equalise=True).matrix, expected, rtol=0.05)
    assert unequal.rdm(metric)[0, 1] > 1.4 * expected[0, 1]
    equal = neuro.Responses(values, labels)
    np.testing.assert_array_equal(equal.rdm(metric, equalise=True).matrix, equal.rdm(metric).matrix)


@pytest.mark.parametrize("as_rdms", [False, True])
def test_a_stimulus_under_two_labels_is_pooled_but_a_category_is_not(as_rdms):
    rng, shown = np.random.default_rng(0), np.array([0, 1, 2, 3, 4, 5, 0, 3])
    tuning = rng.random((6, 30))[shown]
    mice = {name: neuro.Responses(rng.normal(tuning, 0.1), range(8)) for name in "abc"}
    if as_rdms:
        mice = {name: mouse.rdm() for name, mouse in mice.items()}
    network = {"layer": neuro.LabelledRDM(neuro.rdm(tuning), range(8))}
    ranking = neuro.rank_models({"network": network}, mice, draws=20)
    assert ranking.duplicates == {"6": "0", "7": "3"} and len(ranking.stimuli) == 6 and ranking.scores[0].score > 0.8
    categories = {"layer": neuro.LabelledRDM(shown != shown[:, None], range(8))}
    assert len(neuro.rank_models({"categories": categories}, mice, draws=20).stimuli) == 8
