import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr

import whisker
from tests.whisker.planted import grid_layout
from tests.whisker.tiny_runs import tiny_dataset, tiny_run
from tests.whisker.training.runs import weights
from whisker.cli.train import COMMAND
from whisker.runs.run import Run, read_rdms
from whisker.training.losses import CrossEntropy
from whisker.training.sweep_data import SweepData


class SpikeLoss(CrossEntropy):
    kind = "spike counts"


class Unscored(CrossEntropy):
    score = "f1"


class Hungry(CrossEntropy):
    def penalty(self, network, batch):
        raise torch.OutOfMemoryError("Tried to allocate 2 GiB")


class Spoiled(SweepData):
    """From its second epoch on, its training signals are not finite."""

    def shuffled(self, size, share, seed, epoch, skip):
        batches = super().shuffled(size, share, seed, epoch, skip)
        return [batch | {"signals": batch["signals"] * (np.nan if epoch else 1)} for batch in batches]


class Mislabelled(SweepData):
    """The dev objects' labels are wrong, so learning can only lower their score."""

    def batches(self, split, size, share):
        return [b | {"label": (b["label"] + (split == "dev")) % 4} for b in super().batches(split, size, share)]


def examples(data, split):
    found = list(whisker.open_sweeps(data, split))
    return torch.tensor(np.array([example.signals for example in found])), np.array([e.label for e in found])


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    options = ["trainer.max_epochs=6", "schedule=constant", "optimizer.lr=0.02", "trainer.precision=auto"]
    return tiny_run(tmp_path_factory.mktemp("run"), data, *options)


@pytest.mark.parametrize("split", ["val", "dev", "test"])
def test_scores_predictions_and_rdms_are_those_of_the_loaded_model(run, data, split):
    model, (signals, labels) = whisker.load_model(run.path), examples(data, split)
    assert not model.training and model.classes == run.classes
    with torch.no_grad():
        logits, activations = model(signals), model.activations(signals)
    predictions = run.predictions(split)
    np.testing.assert_allclose(predictions["logits"], logits, atol=1e-4)
    assert predictions["label"].tolist() == labels.tolist()
    assert predictions["index"].tolist() == list(range(len(labels)))
    assert run.metrics[f"{split}/top1"] == pytest.approx(np.mean(logits.argmax(1).numpy() == labels))
    surprise = -logits.log_softmax(1).numpy()[np.arange(len(labels)), labels]
    assert run.metrics[f"{split}/loss"] == pytest.approx(surprise.mean(), rel=1e-4)
    assert run.rdms(split).layers == model.layer_names
    for layer, responses in activations.items():
        means = [responses[labels == label].flatten(1).double().mean(0) for label in range(7)]
        np.testing.assert_allclose(run.rdms(split)[layer], squareform(pdist(means, "correlation")), atol=1e-4)
    assert run.metrics["parameters"] == sum(weight.numel() for weight in model.parameters())


def test_it_learns_to_recognise_unseen_objects(tmp_path):
    run = tiny_run(tmp_path / "run", tiny_dataset(tmp_path / "data"), "trainer.max_epochs=4")
    assert run.metrics["test/top1"] > 0.9


def test_stability_compares_each_epochs_rdm_with_the_one_before(run):
    third, fourth = (read_rdms(run.path / f"rdms/epoch00{epoch}/rdms.npz")["logits"] for epoch in (3, 4))
    expected = pearsonr(squareform(third), squareform(fourth)).statistic
    assert np.isnan(run.curves["rdm/stability/logits"][0])
    assert run.curves["rdm/stability/logits"][3] == pytest.approx(expected)
    assert {path.stem for path in run.path.glob("rdms/epoch006/*.png")} == set(run.record.layers)


def test_dev_chooses_the_checkpoint_even_when_val_disagrees(tmp_path):
    options = [f"dataset._target_={__name__}.Mislabelled", "trainer.max_epochs=8", "trainer.limit_train_batches=2"]
    run = tiny_run(tmp_path / "run", tiny_dataset(tmp_path / "data"), *options)
    chosen = run.metrics["chosen_epoch"] - 1
    assert run.metrics["dev/top1"] == run.curves["dev/top1"][chosen] == run.curves["dev/top1"].max()
    assert run.metrics["val/top1"] == run.curves["val/top1"][chosen] < run.curves["val/top1"].max()


def test_val_chooses_when_there_is_no_dev_and_test_can_be_withheld_until_later(tmp_path):
    run = tiny_run(tmp_path / "run", tiny_dataset(tmp_path / "data", objects={"dev": 0}), "test=false")
    assert run.record.chosen_by == "val/top1" and run.splits == ("val",)
    assert not [name for name in (*run.metrics, *run.curves) if name.startswith("test")]
    assert not list(run.path.rglob("test*"))
    COMMAND.main([f"resume={run.path}", "test=true"])
    later = Run.open(run.path)
    assert later.splits == ("val", "test") and later.metrics["steps"] == run.metrics["steps"]


def test_the_untrained_baseline_is_where_the_run_began(data, tmp_path):
    run = tiny_run(tmp_path, data, "optimizer.lr=0", "seed=5", "trainer.max_steps=1")
    state = torch.get_rng_state()
    baseline = whisker.load_model(run.path, trained=False)
    torch.testing.assert_close(baseline.state_dict(), weights(run.path, "model.pt"), rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_a_loaded_model_refuses_other_signals(run):
    model = whisker.load_model(run.path / "model.pt")
    with pytest.raises(whisker.InputError, match="shape"):
        model(torch.zeros(1, *grid_layout(3, 3, samples=60).shape))
    with pytest.raises(whisker.InputError, match="mechanics paper"):
        model.check_layout(replace(model.layout, mechanics="paper", mechanics_digest="another"))


def test_the_published_recipe_takes_the_step_of_its_equations(data, tmp_path):
    """One batch is the whole training set. The clip is lowered until some gradients exceed it."""
    options = [
        "experiment=paper",
        "size=small",
        "model.small.dropout=0",
        "trainer.gradient_clip_val=0.01",
        "batch_size=56",
    ]
    run = tiny_run(tmp_path, data, *options, "trainer.max_epochs=1", "model.init=he")
    model, (signals, labels) = whisker.load_model(run.path, trained=False), examples(data, "train")
    torch.nn.functional.cross_entropy(model(signals), torch.tensor(labels)).backward()
    assert max(weight.grad.abs().max() for weight in model.parameters()) > 0.02
    for name, weight in model.named_parameters():
        gradient = weight.grad.clamp(-0.01, 0.01)
        expected = weight - 0.003 * gradient / (0.1 + gradient**2).sqrt()
        torch.testing.assert_close(weights(run.path, "model.pt")[name], expected, atol=1e-7, rtol=2e-7)
    assert run.record.experiment == "paper"


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        ("spatiotemporal", 0.01),
        ("spatiotemporal_4c2f", 0.006),
        ("spatiotemporal_random", 0.001),
        ("rnn_feedback", 0.003),
    ],
)
def test_the_published_recipe_has_each_networks_own_rate(model, rate):
    cfg = COMMAND.compose(["experiment=paper", f"model={model}"])
    assert (cfg.optimizer.lr, cfg.batch_size, cfg.model.size, cfg.model.init) == (rate, 128, "paper", "published")
    assert (cfg.trainer.gradient_clip_val, cfg.trainer.max_epochs, cfg.schedule.factor) == (1, 120, 0.5)


def test_a_plateau_halves_the_rate_and_ends_the_run(data, tmp_path):
    plateau = ["schedule=plateau", "schedule.patience=1", "schedule.min_gain=1", "schedule.epochs_after=2"]
    run = tiny_run(tmp_path, data, *plateau, "optimizer=sgd", "trainer.max_epochs=9", "trainer.limit_train_batches=1")
    assert run.curves["learning_rate"].tolist() == [0.02, 0.02, 0.01, 0.01]


@pytest.mark.parametrize(("options", "asked", "threads"), [([], "", 1), ([], "2", 2), (["model.sparse=false"], "", 2)])
def test_a_narrow_network_takes_one_thread_unless_told_otherwise(data, tmp_path, monkeypatch, options, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked) if asked else monkeypatch.delenv("OMP_NUM_THREADS")
    seen, before = [], torch.get_num_threads()
    monkeypatch.setattr(CrossEntropy, "penalty", lambda *_: seen.append(torch.get_num_threads()) or 0.0)
    torch.set_num_threads(2)
    try:
        tiny_run(tmp_path, data, "trainer.max_steps=1", *options)
        assert (seen, torch.get_num_threads()) == ([threads], 2)
    finally:
        torch.set_num_threads(before)


def test_accumulating_or_loading_in_workers_changes_nothing(data, tmp_path):
    plain = ["model.small.dropout=0", "optimizer=sgd", "trainer.max_epochs=1"]
    tiny_run(tmp_path / "plain", data, *plain)
    tiny_run(tmp_path / "other", data, *plain, "trainer.accumulate_grad_batches=2", "dataset.workers=1")
    torch.testing.assert_close(weights(tmp_path / "plain"), weights(tmp_path / "other"))


@pytest.mark.parametrize(
    ("options", "steps", "validated"),
    [
        (["trainer.max_steps=9"], [7, 9], [True, True]),
        (["trainer.fast_dev_run=true"], [1], [True]),
        (["trainer.max_time=00:00:00:00"], [1], [True]),
        (["trainer.max_epochs=3", "trainer.check_val_every_n_epoch=2"], [7, 14, 21], [False, True, True]),
        (["model=spatiotemporal_12_sweeps", "batch_size=7"], [2, 4], [True, True]),
        (["model=spatiotemporal_random", "optimizer=adagrad", "trainer.precision=bf16"], [7, 14], [True, True]),
    ],
)
def test_lightnings_limits_end_with_a_scored_run(data, tmp_path, options, steps, validated):
    run = tiny_run(tmp_path, data, *options)
    assert run.curves["step"].tolist() == steps
    assert np.isfinite(run.curves["val/top1"]).tolist() == validated
    assert "test/top1" in run.metrics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            [f"loss._target_={__name__}.SpikeLoss"],
            "SpikeLoss is for spike counts, but the dataset SweepData holds classes",
        ),
        (["model=spatiotemporal_12_sweeps", "dataset.grouped=false"], "does not suit the network"),
        (["dataset.path=nowhere"], "nowhere is not a dataset"),
        (["dataset.path=s3://bucket/name"], "dataset.stream=true"),
        (["+dataset.storage_options.secret=x"], "credential"),
        (["dataset.path=memory://me:secret@store/name"], "credential"),
        (["dataset.grouped=no"], "no dataset.grouped=no"),
        (["dataset.stream=no"], "no dataset.stream=no"),
        (["model=spatiotemporal_few", "model.frozen=no"], "no model.frozen=no"),
        (["+dataset.colour=red"], "colour"),
        (["batch_size=64"], "56 training examples, too few for batch_size=64"),
        (["batch_size=0"], "batch_size=0 must be a whole number"),
        (["trainer.accumulate_grad_batches=3"], "Try batch_size=9"),
        (["trainer.max_epoch=3"], "trainer.max_epoch cannot be set. Choose from: .*max_epochs"),
        (["trainer.max_epochs=many"], "trainer.max_epochs=many must be a whole number"),
        (["trainer.max_epochs=-1"], "Set trainer.max_epochs, trainer.max_steps or"),
        (["trainer.max_time=soon"], "Lightning refuses"),
        (["trainer.max_time=3600"], "days:hours:minutes:seconds"),
        (["trainer.limit_val_batches=0"], "limit_val_batches=0 must be"),
        (["trainer.precision=8"], "Choose from: auto, 32-true"),
        (["optimizer.lr=fast"], "optimizer"),
        (["optimizer.lr=-1"], "learning rate"),
        (["schedule.warmup=2"], "schedule.warmup=2 must be a number"),
        (["logger.mode=onlin"], "Choose from: offline, online"),
        (["test=no"], "no test=no"),
        (["resume=nowhere"], "nowhere is not a run folder"),
    ],
)
def test_bad_input_is_refused_by_name_and_leaves_nothing(data, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        tiny_run(tmp_path / "run", data, *options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (f"loss._target_={__name__}.Unscored", "chooses checkpoints by 'f1'.*dev/top1"),
        (f"loss._target_={__name__}.Hungry", "out of memory.*accumulate_grad_batches"),
        ("trainer.callbacks=[{_target_:lightning.pytorch.callbacks.LearningRateMonitor}]", "Lightning refuses"),
    ],
)
def test_what_fails_only_in_training_is_named_too(data, tmp_path, option, message):
    with pytest.raises(SystemExit, match=message):
        tiny_run(tmp_path, data, option, "trainer.max_steps=1")


def test_lightnings_callbacks_and_profiler_work_and_an_idle_option_is_named(data, tmp_path, capfd, monkeypatch):
    stopper = "{_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:dev/loss,patience:1,min_delta:9}"
    options = [f"trainer.callbacks=[{stopper}]", "trainer.max_epochs=9", "trainer.limit_train_batches=1"]
    monkeypatch.setattr(logging.getLogger("lightning.pytorch"), "handlers", [logging.StreamHandler()])
    run = tiny_run(tmp_path, data, *options, "trainer.profiler=simple", "model.dropout=0.2")
    assert run.metrics["epochs"] == 2
    said = capfd.readouterr().err
    assert "Profiler Report" in said and "uses model.small.dropout" in said


@pytest.mark.skipif(torch.accelerator.is_available(), reason="this machine has a GPU")
@pytest.mark.parametrize("preset", ["gpu", "ddp", "multinode"])
def test_a_gpu_preset_without_a_gpu_says_so(data, tmp_path, preset):
    with pytest.raises(SystemExit, match="finds no GPU"):
        tiny_run(tmp_path, data, f"trainer={preset}")


def test_sweeps_too_short_for_the_network_are_refused(tmp_path):
    with pytest.raises(SystemExit, match=r"suit|cannot take"):
        tiny_run(tmp_path / "run", tiny_dataset(tmp_path / "data", layout=grid_layout(3, 3, samples=4)))
    assert not (tmp_path / "run").exists()


def test_a_truncated_test_shard_is_refused_before_training(data, tmp_path):
    shard = shutil.copytree(data, tmp_path / "data") / "test-00001.tar"
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(SystemExit, match="test-00001"):
        tiny_run(tmp_path / "run", tmp_path / "data")
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten(run, data):
    before = (run.path / "metrics.json").read_bytes()
    with pytest.raises(SystemExit, match=r"already holds a run.*resume="):
        tiny_run(run.path, data)
    assert (run.path / "metrics.json").read_bytes() == before


def test_bad_data_stop_the_run_and_the_last_good_checkpoint_survives(data, tmp_path):
    options = ["schedule=constant", "model.sparse=false", "checkpoint_minutes=0"]
    with pytest.raises(SystemExit, match=r"NaN or infinite in step 8, epoch 2\. The dataset is at fault"):
        tiny_run(tmp_path / "bad", data, *options, f"dataset._target_={__name__}.Spoiled")
    good = tiny_run(tmp_path / "good", data, *options, "trainer.max_epochs=1")
    torch.testing.assert_close(weights(tmp_path / "bad"), weights(good.path), rtol=0, atol=0)
    torch.testing.assert_close(whisker.load_model(tmp_path / "bad").state_dict(), weights(good.path, "model.pt"))
    assert not Run.open(tmp_path / "bad").finished


@pytest.mark.parametrize("batch_size", [8, 56])  # with 56, the epoch ends before another training loss is seen
def test_divergence_names_the_rate_and_saves_no_broken_weights(data, tmp_path, batch_size):
    with pytest.raises(SystemExit, match=r"NaN or infinite.*lower optimizer.lr \(it is 1e\+20\)"):
        tiny_run(tmp_path, data, "optimizer.lr=1e20", "checkpoint_minutes=0", f"batch_size={batch_size}")
    assert not (tmp_path / "model.pt").exists()
    if (tmp_path / "last.ckpt").exists():
        assert all(weight.isfinite().all() for weight in weights(tmp_path).values())
