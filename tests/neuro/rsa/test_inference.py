import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import neuro
from neuro.rsa.compare import scores
from neuro.rsa.groups import classical_mds
from neuro.rsa.resampling import holm
from tests.neuro.rsa.test_compare import SLOW


@pytest.mark.parametrize("method", SLOW)
@given(seed=st.integers(0, 10**6))
def test_weights_equal_a_resample_without_the_pairs_of_a_stimulus_with_its_copy(method, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(1, 12, size=(2, 45)).astype(float)
    a[3] = np.nan
    drawn = np.r_[np.arange(5), rng.integers(10, size=5)]
    pairs = np.array([(i, j) for i, j in itertools.combinations(drawn, 2) if i != j]).T
    x, y = (squareform(vector, checks=False)[*pairs] for vector in (a, b))
    counts, (first, second) = np.bincount(drawn, minlength=10), np.triu_indices(10, 1)
    weights = (counts[first] * counts[second])[None].astype(float)
    assert scores(a[None], b[None], method, weights).item() == pytest.approx(SLOW[method](x[x == x], y[x == x]))


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_a_bootstrap_of_five_stimuli_counts_and_drops_its_undefined_draws(method):
    model, data = np.random.default_rng(0).random((2, 10))
    result = neuro.bootstrap(model, data, method, over="stimuli")
    # 305 of the 3,125 draws have fewer than three different stimuli.
    assert result.dropped == pytest.approx(98, abs=30) and len(result.samples) == 1000 - result.dropped
    assert np.isfinite([*result.interval()[0], result.p_value()]).all()


def test_a_bootstrap_over_subjects_has_the_standard_error_of_their_scores():
    rng = np.random.default_rng(0)
    models, data = rng.random((2, 66)), rng.random((20, 66))
    data += models[0]
    result = neuro.bootstrap(models, data, "pearson", over="subjects", draws=4000)
    each = [np.corrcoef(models[0], subject)[0, 1] for subject in data]
    assert result.samples[:, 0].std() == pytest.approx(np.std(each) / 20**0.5, rel=0.05)
    assert result.p_value(0, 1) < 0.001 and result.p_value(0, 0) == 1
    assert neuro.bootstrap(models, data, "pearson").samples[:, 0].std() > result.samples[:, 0].std()


def test_six_stimuli_are_tested_against_all_their_relabellings():
    model, data = (squareform(vector) for vector in np.random.default_rng(0).random((2, 15)))
    null = [
        SLOW["spearman"](squareform(model), squareform(data[np.ix_(p, p)])) for p in itertools.permutations(range(6))
    ]
    padded = [np.pad(matrix, (0, 1), constant_values=np.nan) for matrix in (model, data)]
    for result in neuro.permutation_test(model, data), neuro.permutation_test(*padded):
        assert (result.exact, result.permutations) == (True, 720)
        assert result.p_values[0] == pytest.approx(np.mean(np.array(null) >= null[0] - 1e-12))


def test_random_relabellings_hold_their_level_and_never_give_zero():
    rng = np.random.default_rng(0)
    models = [neuro.rdm(rng.random((12, 4))) for _ in range(400)]
    p_values = neuro.permutation_test(models, models[0], "pearson", permutations=199).p_values
    assert p_values[0] == 1 / 200
    assert np.mean(p_values[1:] <= 0.05) == pytest.approx(0.05, abs=0.035)


def test_holm():
    np.testing.assert_allclose(holm([0.04, np.nan, 0.01, 0.03, 0.6]), [0.09, np.nan, 0.04, 0.09, 0.6])


def runs(rng, first, second, shift):
    points = rng.standard_normal((first + second, 10))
    points[:first, 0] += shift
    return squareform(pdist(points)), range(first), range(first, first + second)


@pytest.mark.parametrize("sizes", [(4, 4), (5, 5), (3, 6)])
def test_seeds_of_one_network_are_called_different_no_more_often_than_the_level(sizes):
    """Exactly: over every way to split one set of runs, as the test's own guarantee is."""
    distances, *_ = runs(np.random.default_rng(0), *sizes, shift=0)
    everyone = range(sum(sizes))
    tests = [
        neuro.compare_groups(distances, first, [run for run in everyone if run not in first])
        for first in itertools.combinations(everyone, sizes[0])
    ]
    assert 0 < np.mean([test.p_value <= 0.05 for test in tests]) <= 0.05
    assert np.mean([test.interval[0] <= 0 <= test.interval[1] for test in tests]) >= 0.95


def test_a_planted_difference_is_found_and_its_interval_covers_it():
    rng = np.random.default_rng(0)
    tests = [neuro.compare_groups(*runs(rng, 5, 5, shift=6)) for _ in range(100)]
    truth = np.mean([test.difference for test in tests])
    assert np.mean([test.p_value <= 0.05 and test.interval[0] > 0 for test in tests]) > 0.9
    assert np.mean([test.interval[0] < truth < test.interval[1] for test in tests]) >= 0.93
    assert neuro.compare_groups(*runs(rng, 12, 12, shift=6), permutations=999).p_value == 1 / 1000


def test_how_many_seeds_are_needed():
    rng = np.random.default_rng(0)
    clearest = [neuro.compare_groups(*runs(rng, seeds, seeds, shift=100)) for seeds in (1, 3, 4)]
    assert np.isnan([clearest[0].p_value, clearest[0].within]).all()
    assert [test.p_value for test in clearest[1:]] == [test.smallest_p for test in clearest[1:]] == [2 / 20, 2 / 70]
    assert (neuro.seeds_needed(), neuro.seeds_needed(tests=3), neuro.seeds_needed(0.001)) == (4, 5, 7)


def test_mds_recovers_a_plane():
    distances = pdist(np.random.default_rng(0).random((9, 2)))
    np.testing.assert_allclose(pdist(classical_mds(squareform(distances))), distances)


def test_a_bootstrap_of_few_subjects_gives_the_t_interval():
    rng = np.random.default_rng(0)
    model, data = rng.random(66), rng.random((4, 66))
    expected = stats.ttest_1samp([np.corrcoef(model, subject)[0, 1] for subject in data], 0)
    result = neuro.bootstrap(model, data, "pearson", over="subjects", draws=20000)
    assert result.interval()[0] == pytest.approx(expected.confidence_interval(), abs=0.005)
    assert result.p_value() == pytest.approx(stats.t.sf(expected.statistic, 3), abs=0.01)
    assert np.isnan(neuro.bootstrap(model, data[0], over="subjects").interval()).all()


def test_two_runs_are_too_few_to_exceed_a_control():
    rng = np.random.default_rng(0)
    untrained, *groups = runs(rng, 2, 5, shift=8)
    trained, *_ = runs(rng, 2, 5, shift=30)
    test = neuro.compare_groups(trained, *groups, control=untrained)
    assert (test.p_value, test.p_beyond_control) == (1 / 21, 1)


def test_only_what_exceeds_the_control_as_a_difference_and_as_a_ratio_counts():
    rng = np.random.default_rng(0)
    untrained, *groups = runs(rng, 5, 5, shift=8)
    trained, *_ = runs(rng, 5, 5, shift=30)
    test = neuro.compare_groups(trained, *groups, control=untrained)
    assert test.p_beyond_control == test.control.p_value == 2 / 252
    for unimproved in untrained, 3 * untrained, untrained - 1:
        test = neuro.compare_groups(unimproved, *groups, control=untrained)
        assert (test.p_value, test.p_beyond_control) == (2 / 252, 1)
