"""Episodes as a dataset's trials, and what can then be done with them."""

import csv

import gymnasium
import numpy as np
import pytest

import sim
import sim.objects
import whisker
from whisker.envs import save_episodes
from whisker.generation.stored import simulate_again
from whisker.generation.summary import describe_dataset

FEW = sim.mouse_array(whiskers=["C1", "C2", "C3"])


def played(name, count, stop=None, **options):
    """Episodes in which the whiskers push forward while the head wanders. ``stop`` gives each one's last step."""
    envs = gymnasium.make_vec(f"Vibrissa/{name}-v0", count, duration=0.1, answer_early=True, **options)
    envs.reset(seed=0)
    episodes, rng = list(envs.episodes), np.random.default_rng(0)
    for step in range(1, 20):
        actions = rng.uniform(-0.3, 0.3, envs.action_space.shape)
        actions[:, : envs.task.action_parts["head"].start + 1] += 0.6
        actions[:, -1] = -1 if stop is None else np.equal(stop, step)
        envs.step(actions)
    return episodes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Pole", {"array": FEW.arranged("both"), "stop": [19, 12, 15]}),
        ("Shapes", {"array": FEW, "objects": sim.objects.shapes(per_class=5, classes=["ball", "box"])}),
    ],
)
def test_a_saved_trial_is_its_episode_and_its_table_simulates_it_again(name, options, tmp_path):
    episodes = played(name, 3, **options)
    trials = whisker.open_sweeps(save_episodes(episodes, tmp_path / "saved"))
    assert "Examples: 3 train." in describe_dataset(tmp_path / "saved")
    assert [trial.signals.shape[1] for trial in trials] == [5 + 5 * last for last in options.get("stop", [19] * 3)]
    assert any(trial.touching.any() for trial in trials)
    for again in simulate_again(trials):
        trial, episode = trials[again.index], episodes[again.index]
        bout = episode.bout()
        assert trials.manifest.classes[trial.label] == episode.task.classes[episode.shown.label]
        np.testing.assert_allclose(trial.signals[0], bout.signals, rtol=2**-11, atol=1e-9)
        np.testing.assert_array_equal(trial.angles_deg[0], bout.angles_deg)
        np.testing.assert_array_equal(trial.touching[0], bout.touching)
        np.testing.assert_allclose(again.angles_deg[0], bout.angles_deg, atol=1e-3)
        moments = bout.signals[:, :, 0, 1]
        assert np.linalg.norm(again.signals[0, :, :, 0, 1] - moments) < 0.03 * np.linalg.norm(moments)


def test_spikes_can_be_fitted_to_saved_episodes(tmp_path):
    episodes = played("Pole", 40, array=FEW)
    folder = save_episodes(episodes, tmp_path / "saved")
    bending = np.array([np.linalg.norm(each.bout().signals[:, 1, 0, 1], axis=-1) for each in episodes])
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.02 + 0.5 * np.array([bending, rng.permuted(bending)]) / bending.mean())
    with (tmp_path / "spikes.csv").open("w", newline="") as file:
        spikes = np.argwhere(counts).repeat(counts[counts > 0], axis=0)
        rows = [(trial, unit, (sample + rng.random()) / 1000) for unit, trial, sample in spikes]
        csv.writer(file).writerows([("trial", "unit", "time_s"), *rows])
    options = {"dataset": "trials", "dataset.spikes": tmp_path / "spikes.csv", "dataset.bin_samples": 5}
    result = whisker.fit("glm", folder, options=options | {"model.lags": 3}, progress=False)
    assert result.metrics["test/bits_per_spike"] > 0.2


def test_what_cannot_be_saved_leaves_nothing_behind(tmp_path):
    episodes, out = played("Pole", 2, array=FEW), tmp_path / "saved"
    for given, options, message in (
        ([], {}, "one episode or more"),
        (episodes + played("Pole", 1, array=FEW, rate=200), {}, "Save each kind apart"),
        (played("Shapes", 1, stop=[1], array=FEW, objects=sim.objects.texture_patches()), {}, "textured objects"),
        (episodes, {"stimuli": ["a"]}, "each of the 2 episodes"),
        (episodes, {"stimuli": ["a", "=1+1"]}, "spreadsheet would run the label"),
        (episodes, {"splits": ["train", "later"]}, "split"),
    ):
        with pytest.raises(sim.InputError, match=message):
            save_episodes(given, out, **options)
        assert not out.exists()
    save_episodes(episodes, out, splits=["train", "test"])
    with pytest.raises(sim.InputError, match="already holds something"):
        save_episodes(episodes, out)
    assert whisker.open_sweeps(out, "test")[0].group == 1


def test_an_automatic_reset_keeps_the_finished_episode_and_the_new_one_is_not_saved(tmp_path):
    options = {"array": FEW, "duration": 0.015}
    envs = gymnasium.make_vec("Vibrissa/Pole-v0", 1, autoreset_mode="SameStep", **options)
    env = gymnasium.wrappers.Autoreset(gymnasium.make("Vibrissa/Pole-v0", **options))
    for each in (env, envs):
        each.reset(seed=0)
        for _ in range(2 + (each is env)):
            each.step(np.ones(each.action_space.shape))
    for fresh in (envs.episodes, env.unwrapped.episode):
        with pytest.raises(sim.InputError, match="only just been reset"):
            save_episodes(fresh, tmp_path / "saved")
    np.testing.assert_array_equal(envs.finished[0].bout().signals, env.unwrapped.finished.bout().signals)
    assert whisker.open_sweeps(save_episodes(env.unwrapped.finished, tmp_path / "saved"))[0].signals.shape[1] == 15


def test_a_whole_episode_of_random_actions_is_drawn_and_saved(tmp_path):
    env = gymnasium.make("whisker.envs:Vibrissa/Pole-v0", render_mode="rgb_array")
    env.reset(seed=0)
    env.action_space.seed(0)
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
    assert env.render().shape == (480, 480, 3)
    assert whisker.open_sweeps(save_episodes([env.unwrapped.finished], tmp_path / "played"))[0].signals.shape[1] == 150
