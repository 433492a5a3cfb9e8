import numpy as np
import pytest

import neuro

STIMULI = 16


def features(rng, stimuli=STIMULI):
    return rng.standard_normal((stimuli, 4)) @ rng.standard_normal((4, 40))


def labelled(responses):
    return neuro.LabelledRDM(neuro.rdm(responses, warn=False), range(len(responses)))


def animal(rng, tuning, repeats=4, noise=2.0):
    labels = rng.permutation(np.tile(np.arange(len(tuning)), repeats))
    return neuro.Responses(tuning[labels] + noise * rng.standard_normal((len(labels), tuning.shape[1])), labels)


def by_name(ranking):
    return {score.model: score for score in ranking.scores}


@pytest.mark.parametrize(("animals", "repeats", "held_out"), [(6, 4, "animals"), (1, 6, "trials"), (1, 1, "stimuli")])
@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_the_planted_model_and_layer_win(animals, repeats, held_out, method):
    rng = np.random.default_rng(0)
    layers = {model: {layer: features(rng, 24) for layer in "abc"} for model in ("other", "true", "base")}
    models = {model: {name: labelled(x) for name, x in own.items()} for model, own in layers.items()}
    recordings = {str(n): animal(rng, layers["true"]["b"], repeats, noise=1) for n in range(animals)}
    ranking = neuro.rank_models(models, recordings, baselines=["base"], method=method, draws=100)
    best = ranking.scores[0]
    assert (best.model, best.layer, ranking.held_out) == ("true", "b", held_out)
    assert ranking.beats("true", "other") and ranking.beats("true", "base") and best.p_chance < 0.01
    assert by_name(ranking)["other"].p_chance > 0.05
    if repeats > 1:
        assert ranking.ceiling[0] - 0.01 < best.score < ranking.ceiling[1] + 0.01
        assert best.p_ceiling > 0.05 > by_name(ranking)["other"].p_ceiling
        assert best.by_animal["0"].corrected == pytest.approx(1, abs=0.03)
    else:
        assert np.isnan([*ranking.ceiling, best.by_animal["0"].corrected]).all()


@pytest.mark.parametrize("animals", [1, 4])
def test_many_unrelated_layers_earn_nothing_from_noise(animals):
    rng, held_out, picked = np.random.default_rng(0), [], []
    for _ in range(20):
        model = {str(layer): labelled(features(rng, 6)) for layer in range(20)}
        noise = {str(n): animal(rng, np.zeros((6, 20)), repeats=2) for n in range(animals)}
        (score,) = neuro.rank_models({"m": model}, noise, draws=2).scores
        held_out.append(score.score)
        picked.append(max(score.by_layer.values()))
    assert abs(np.mean(held_out)) < 0.08 and np.mean(picked) > 0.2


@pytest.mark.parametrize("animals", [1, 5])
def test_equally_good_models_are_told_apart_no_more_often_than_the_level(animals):
    rng, wrong = np.random.default_rng(0), []
    for _ in range(100):
        first, second = features(rng), features(rng)
        mixes = rng.uniform(0.7, 1.3, (animals, 2)) if animals > 1 else [(1, 1)]  # alike on average over animals
        recordings = {
            str(n): animal(rng, np.hstack([a * first, b * second]), 1).rdm() for n, (a, b) in enumerate(mixes)
        }
        models = {"a": {"": labelled(first)}, "b": {"": labelled(second)}}
        wrong.append(neuro.rank_models(models, recordings, draws=50).differences[0].corrected <= 0.05)
    assert np.mean(wrong) <= 0.08


def test_lucky_seeds_do_not_make_a_better_model():
    """Both groups are seeds of one network, which matches the brain more or less well from seed to seed."""
    rng, wrong = np.random.default_rng(0), []
    for _ in range(60):
        brain = features(rng, 40)
        seeds = [labelled(brain + rng.uniform(0.2, 3) * rng.standard_normal(brain.shape)) for _ in range(8)]
        recordings = {str(n): animal(rng, brain, 1, noise=0.5).rdm() for n in range(8)}
        ranking = neuro.rank_models({"a": {"": seeds[:4]}, "b": {"": seeds[4:]}}, recordings, draws=30)
        wrong.append(ranking.differences[0].corrected <= 0.05)
    assert np.mean(wrong) <= 0.1


def test_intervals_of_two_animals_stay_within_what_a_score_can_be_and_a_copy_is_no_second_animal():
    rng = np.random.default_rng(0)
    tuning = features(rng)
    models, first = {"m": {"": labelled(tuning)}}, animal(rng, tuning, noise=1)
    assert neuro.rank_models(models, {"a": first, "b": animal(rng, tuning, noise=20)}).scores[0].interval == (-1, 1)
    with pytest.raises(neuro.InputError, match="'a' and 'a copy' have the very same RDM"):
        neuro.rank_models(models, {"a": first, "a copy": neuro.Responses(first.values[::-1], first.labels[::-1])})


def test_stimuli_are_aligned_by_label_and_animals_may_lack_some():
    rng = np.random.default_rng(0)
    tuning, order = features(rng), rng.permutation(STIMULI)
    model = {"layer": neuro.LabelledRDM(neuro.rdm(tuning[order]), order)}
    recordings = {"a": neuro.Responses(tuning[:12], range(12)), "b": neuro.Responses(tuning[:3:-1], range(15, 3, -1))}
    ranking = neuro.rank_models({"m": model, "twin": model}, recordings, draws=20)
    assert ranking.scores[0].score == pytest.approx(1) and ranking.differences[0].corrected == pytest.approx(1)
    with pytest.raises(neuro.InputError, match="'pole', which the model 'm' lacks"):
        neuro.rank_models({"m": model}, {"a": neuro.Responses(tuning[:4], [0, 1, 2, "pole"])})


def test_silence_is_left_out_for_all_and_a_dying_layer_does_not_take_the_stimuli_with_it():
    rng = np.random.default_rng(0)
    tuning = features(rng)
    one_silent, dying = tuning * (np.arange(STIMULI) != 3)[:, None], tuning * (np.arange(STIMULI) < 5)[:, None]
    models = {"m": {"fine": labelled(tuning), "dying": labelled(dying)}, "raw": {"x": labelled(one_silent)}}
    models["dead"] = {"x": labelled(0 * tuning)}
    recordings = {"a": animal(rng, tuning), "b": animal(rng, tuning), "mute": animal(rng, 0 * tuning, noise=0)}
    ranking = neuro.rank_models(models, recordings, draws=20)
    assert (ranking.undefined, ranking.dropped_animals) == (("3",), ("mute",))
    assert ranking.dropped_layers == {"m": ["dying"], "dead": ["x"]}
    assert [score.score for score in ranking.scores] == pytest.approx([ranking.scores[0].score] * 2)


def test_one_animal_with_few_stimuli_and_no_repeats_is_refused():
    rdm = labelled(features(np.random.default_rng(0), 6))
    with pytest.raises(neuro.InputError, match="nothing to choose a layer on"):
        neuro.rank_models({"m": {"layer": rdm}}, {"a": rdm})
    with pytest.raises(neuro.InputError, match="crossnobis needs repeated trials, and 'a' has none"):
        neuro.rank_models({"m": {"layer": rdm}}, {"a": neuro.Responses(np.eye(6), range(6))}, metric="crossnobis")


def candidate(*seeds):
    return neuro.Candidate(seeds, {"layer": [neuro.rdm(seed, warn=False) for seed in seeds]})


def rates(rng, stimuli=60):
    return np.exp(0.3 * rng.standard_normal((stimuli, 3)) @ rng.standard_normal((3, 300)))


def test_simulated_counts_have_the_stated_mean_and_variance():
    counts = neuro.Noise(5, 0.3).mean_of_trials(np.ones(100_000), 4, np.random.default_rng(0))
    assert (counts.mean(), counts.var()) == pytest.approx((5, (5 + 0.09 * 25) / 4), rel=0.02)


def test_the_chance_grows_with_neurons_stimuli_and_repeats():
    rng = np.random.default_rng(0)
    planner = neuro.Planner({"a": candidate(rates(rng)), "b": candidate(rates(rng))}, neuro.Noise(0.3))
    chances = planner.chances([8, 200], [5, 30], [1, 20], experiments=100).mean(axis=0)
    assert 0.45 < chances[0, 0, 0] < 0.68 and chances[1, 1, 1] == 1
    assert min(chances[1, 0, 0], chances[0, 1, 0], chances[0, 0, 1]) > chances[0, 0, 0] + 0.1


def test_the_simulated_reliability_is_that_of_split_trials():
    rng = np.random.default_rng(0)
    tuning, labels = rates(rng, 30), np.tile(np.arange(30), 2)
    planner = neuro.Planner({name: candidate(tuning) for name in "ab"}, neuro.Noise(1, 0))
    counts = (rng.poisson(tuning[labels][:, rng.choice(300, 100, replace=False)] / tuning.mean()) for _ in range(40))
    halves = [neuro.split_half_correlations(neuro.Responses(each, labels), splits=1) for each in counts]
    assert planner.reliability(100, 30, 1) == pytest.approx(np.mean(halves), abs=0.04)
    assert planner.reliability(100, 30, 100) > 0.95 > 0.7 > np.mean(halves)


def test_no_experiment_tells_identical_models_apart():
    same = rates(np.random.default_rng(0))
    chances = neuro.Planner({name: candidate(same) for name in "abc"}).chances([200], [30], [20], experiments=10)
    assert chances == pytest.approx(1 / 3)


def test_a_seed_is_not_predicted_by_itself():
    """These models' seeds have nothing in common, so knowing one tells nothing of another."""
    rng = np.random.default_rng(0)
    planner = neuro.Planner({name: candidate(*(rates(rng) for _ in range(6))) for name in "ab"})
    assert planner.chances([200], [12], [20], experiments=120).mean() == pytest.approx(0.5, abs=0.15)


def test_the_chosen_stimuli_are_those_on_which_the_models_differ():
    rng = np.random.default_rng(0)
    first = rates(rng)
    second = first.copy()
    second[[7, 20, 41]] = rates(rng, 3)
    first[0] = 0  # undefined, so never to be chosen, and the pool's numbers are not the rows'
    planner = neuro.Planner({"a": candidate(first), "b": candidate(second)})
    order = planner.best_stimuli(8, neurons=30, repeats=2, seed=1)
    assert len({7, 20, 41} & set(order)) >= 2 and len(set(order) - {0}) == 8
    chosen, random = (planner.chances([30], [8], [2], seed=2, order=given).mean() for given in (order, None))
    assert chosen > 0.9 and random < 0.75


def test_chosen_stimuli_are_judged_on_seeds_that_did_not_choose_them():
    """The seeds have nothing in common, so stimuli that suit some of them say nothing of another."""
    rng = np.random.default_rng(0)
    planner = neuro.Planner({name: candidate(*(rates(rng) for _ in range(5))) for name in "abc"})
    flattered = planner.chances([100], [12], [8], 50, order=planner.best_stimuli(12, 100, 8)).mean()
    assert flattered > 0.8 and planner.chosen_against_random(100, [12], 8, 50)[0].mean() < 0.6
