from collections import Counter

import pytest
import torch
import yaml

from tests.whisker.processes import finish
from tests.whisker.tiny_runs import tiny_options
from tests.whisker.training.runs import start, weights
from tests.whisker.training.wandb_log import only_wandb_run
from whisker.cli.train import COMMAND
from whisker.jobs.config import CONF, plain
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


def recipe(folder, jobs):
    (folder / "lab/experiment").mkdir(parents=True, exist_ok=True)
    (folder / "lab/experiment/mine.yaml").write_text(f"# @package _global_\njobs: {jobs}\n")
    return ["--config-dir", str(folder / "lab"), "experiment=mine", f"out={folder}/runs"]


def test_a_recipe_runs_its_grids_and_then_only_those_added_to_it(data, tmp_path):
    options, jobs = tiny_options(data, "trainer.max_steps=1"), [["seed=0,1"], ["seed=5", "optimizer=sgd"]]
    COMMAND.main([*recipe(tmp_path, jobs), *options])
    before = [(run.path / "model.pt").stat().st_mtime_ns for run in find_runs(tmp_path / "runs")]
    COMMAND.main([*recipe(tmp_path, [*jobs, ["seed=6"]]), *options])
    runs = find_runs(tmp_path / "runs")
    found = [(run.record.seed, run.config["choices"]["optimizer"]) for run in runs]
    assert found == [(0, "adamw"), (1, "adamw"), (5, "sgd"), (6, "adamw")]
    assert [(run.path / "model.pt").stat().st_mtime_ns for run in runs[:3]] == before


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([["batch_size=4"]], "The recipe chooses batch_size"),
        (["seed=1"], "list of lists"),
        ([["seed=1"], ["optimizer=adamv"]], "adamv"),
        ([["seed=1"], ["sede=2"]], "sede"),
    ],
)
def test_a_faulty_recipe_is_refused_before_its_first_job(data, tmp_path, jobs, message):
    with pytest.raises(SystemExit, match=message):
        COMMAND.main([*recipe(tmp_path, jobs), *tiny_options(data)])
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [(["-m", "experiment=study,duel"], "a multirun already"), (["experiment=study", "search=optuna"], "be searched")],
)
def test_a_recipes_jobs_are_not_dropped_by_another_sweep(tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        COMMAND.main([*options, f"out={tmp_path}/runs"])


def test_the_study_has_every_network_that_its_conclusions_need_and_five_seeds_of_two():
    grids = [dict(each.split("=") for each in grid) for grid in COMMAND.compose(["experiment=study"]).jobs]
    seeds = Counter(
        model for grid in grids for model in grid["model"].split(",") for _ in grid.get("seed", "0").split(",")
    )
    assert seeds["temporal_spatial"] == seeds["rnn_feedback"] == 5
    assert len({COMMAND.compose([f"model={model}"]).network.family for model in seeds}) == 4
    claims = yaml.safe_load((CONF / "analysis/conclusions.yaml").read_text())["conclusions"]["claims"]
    assert all(set(pair) <= set(seeds) for pairs in claims.values() for pair in pairs)
    assert all(grid.keys() <= {"model", "seed"} for grid in grids), "every network is trained by the same rule"


def test_the_control_differs_from_rnn_feedback_in_feedback_alone():
    control, full = (plain(COMMAND.compose([f"model={name}"])) for name in ("feedback_control", "rnn_feedback"))
    assert full["model"]["feedback"] and control["model"] == full["model"] | {"feedback": []}
