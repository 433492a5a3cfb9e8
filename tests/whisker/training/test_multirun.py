import pytest
import torch
import yaml

from tests.whisker.processes import finish
from tests.whisker.tiny_runs import tiny_options
from tests.whisker.training.runs import start, weights
from tests.whisker.training.wandb_log import only_wandb_run
from whisker.cli.train import COMMAND
from whisker.runs.run import find_runs

GRID = ["model=temporal_spatial_few,spatiotemporal_few", "seed=0,1", "trainer.max_epochs=1"]


@pytest.fixture(scope="module")
def grid(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    COMMAND.main(["-m", *tiny_options(data, *GRID, "logger=wandb"), f"out={out}"])
    return out


def test_a_grid_makes_a_run_and_a_wandb_run_for_each_job(grid):
    runs = find_runs(grid)
    models = ("temporal_spatial_few", "spatiotemporal_few")
    assert [(run.record.model, run.record.seed) for run in runs] == [(model, s) for model in models for s in (0, 1)]
    assert len({run.metrics["val/loss"] for run in runs}) == 4
    for run in runs:
        logged = only_wandb_run(run.path)
        assert (logged.id, logged.group, logged.exits) == (run.record.id, grid.name, [0])
        assert [row["val/loss"] for row in logged.history] == run.curves["val/loss"].tolist()


def test_repeating_a_multirun_finishes_only_what_is_unfinished(grid, data):
    before = {
        run.path: (run.metrics["val/loss"], (run.path / "model.pt").stat().st_mtime_ns) for run in find_runs(grid)
    }
    for name in ("metrics.json", "last.ckpt", "model.pt"):
        (grid / "2" / name).unlink()
    COMMAND.main(["-m", *tiny_options(data, *GRID, "logger=wandb"), f"out={grid}"])
    after = {run.path: (run.metrics["val/loss"], (run.path / "model.pt").stat().st_mtime_ns) for run in find_runs(grid)}
    assert [path.name for path in before if before[path] != after[path]] == ["2"]
    assert before[grid / "2"][0] == after[grid / "2"][0]


@pytest.mark.parametrize("launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local"]], ids=lambda x: x[0])
def test_a_launcher_gives_the_runs_of_a_plain_multirun(grid, data, tmp_path, launcher):
    options = tiny_options(data, "seed=0,1", "trainer.max_epochs=1", f"hydra/launcher={launcher[0]}", *launcher[1:])
    assert "Made 2 runs in sweep" in finish(start(["-m", *options, "out=sweep"], tmp_path))
    for job in "01":
        torch.testing.assert_close(weights(tmp_path / "sweep" / job), weights(grid / job), atol=1e-3, rtol=0)


def test_a_requeued_multirun_carries_on_in_its_folder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    options = ["-m", *tiny_options(data, "seed=0,1", "trainer.max_steps=1")]
    COMMAND.main(options)
    (out,) = (tmp_path / "outputs").iterdir()
    (out / "1/metrics.json").unlink()
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    COMMAND.main(options)
    assert [(run.path.parent, run.finished) for run in find_runs(tmp_path / "outputs")] == [(out, True)] * 2


def test_a_multirun_is_refused_where_srun_starts_it_once_for_each_device(data, tmp_path, monkeypatch):
    for name, value in {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "1", "SLURM_PROCID": "1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match="each would run the whole multirun"):
        COMMAND.main(["-m", *tiny_options(data, "seed=0,1"), f"out={tmp_path}/sweep"])
    assert not list(tmp_path.iterdir())


def test_one_bad_job_does_not_cost_the_others(data, tmp_path):
    with pytest.raises(SystemExit, match="too few for batch_size=64"):
        COMMAND.main(["-m", *tiny_options(data, "batch_size=64,56"), f"out={tmp_path}"])
    assert [(run.path.name, run.finished) for run in find_runs(tmp_path)] == [("1", True)]


def test_a_search_outlives_a_diverged_trial_but_says_when_all_fail(data, tmp_path):
    options = ["search=optuna", "hydra.sweeper.n_trials=4", "trainer.max_steps=2"]
    COMMAND.main(tiny_options(data, *options, "optimizer.lr=1e20,1e-3", f"out={tmp_path}/some", "-m"))
    outcomes = {(run.config["optimizer"]["lr"], run.finished) for run in find_runs(tmp_path / "some")}
    assert outcomes == {(1e20, False), (1e-3, True)}
    with pytest.raises(SystemExit, match="Every trial of the search failed"):
        COMMAND.main(tiny_options(tmp_path / "nowhere", *options[:2], f"out={tmp_path}/none"))
    assert not (tmp_path / "none").exists()


def test_optuna_finds_the_best_dev_score_and_never_sees_the_test_set(data, tmp_path):
    options = ["search=optuna", "hydra.sweeper.n_trials=3", "optimizer.lr=tag(log,interval(1e-5,1e-2))"]
    COMMAND.main(["-m", *tiny_options(data, *options), f"out={tmp_path}"])
    runs, found = find_runs(tmp_path), yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    best = max(runs, key=lambda run: run.metrics["dev/top1"])
    assert len({run.config["optimizer"]["lr"] for run in runs}) == 3
    assert found["best_value"] == best.metrics["dev/top1"] > min(run.metrics["dev/top1"] for run in runs)
    assert found["best_params"] == {"optimizer.lr": best.config["optimizer"]["lr"]}
    assert all(run.splits == ("val", "dev") for run in runs)
