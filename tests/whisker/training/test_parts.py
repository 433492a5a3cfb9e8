import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr
from sklearn.metrics import log_loss, top_k_accuracy_score

from whisker.errors import InputError
from whisker.training.data import Conditions
from whisker.training.devices import Devices
from whisker.training.lightning_setup import checked_arguments
from whisker.training.losses import CrossEntropy
from whisker.training.rdms import ConditionMeans, rdm_scores
from whisker.training.run_length import RunLength
from whisker.training.schedules import Cosine, Plateau
from whisker.training.scoring import computed, new_metric
from whisker.training.sweep_data import independent_halves

CPU = torch.device("cpu")


@given(st.integers(1, 40))
def test_scores_are_means_over_examples_however_these_are_batched(size):
    generator = torch.Generator().manual_seed(size)
    logits = torch.randn(61, 8, generator=generator)
    labels = torch.multinomial(torch.arange(1.0, 9) ** 2, 61, True, generator=generator)  # so macro differs from micro
    loss = CrossEntropy()
    metric = new_metric(loss, CPU)
    for part, label in zip(logits.split(size), labels.split(size), strict=True):
        metric.update(part, {"label": label}, loss(part, {"label": label}))
    expected = {f"val/top{k}": top_k_accuracy_score(labels, logits, k=k, labels=range(8)) for k in (1, 5)}
    expected["val/loss"] = log_loss(labels, logits.double().softmax(1), labels=range(8))
    assert computed(metric, "val") == pytest.approx(expected, rel=1e-6)


def test_a_network_that_says_the_same_of_every_class_scores_chance():
    metric = new_metric(CrossEntropy(), CPU)
    metric.update(torch.zeros(10, 10), {"label": torch.arange(10)}, torch.tensor(0.0))
    assert computed(metric, "val") == {"val/loss": 0, "val/top1": 0.1, "val/top5": 0.5}


def test_rdms_agree_with_scipy_in_any_order_of_examples():
    rng = np.random.default_rng(0)
    label, half = rng.integers(5, size=200), rng.integers(2, size=200)
    responses = (rng.normal(size=(5, 30))[label] + 3 * rng.normal(size=(200, 30))).astype(np.float32)
    means = ConditionMeans(Conditions(tuple("abcde"), label, half), {"layer": 30}, CPU)
    for index in np.array_split(rng.permutation(200), 7):
        means.add(torch.tensor(index), {"layer": torch.tensor(responses[index]).view(-1, 5, 6)})
    rdms = means.rdms()

    def distances(kept):
        return pdist([responses[kept & (label == row)].mean(0) for row in range(5)], "correlation")

    np.testing.assert_allclose(rdms["layer"], squareform(distances(half >= 0)), atol=1e-6)
    r = pearsonr(distances(half == 0), distances(half == 1)).statistic
    assert rdms.reliability == pytest.approx([2 * r / (1 + r)], abs=1e-5)


def test_a_silent_or_absent_class_is_undefined_and_never_zero():
    label = np.repeat(np.arange(5), 2)
    responses = torch.rand(10, 9, generator=torch.Generator().manual_seed(0))
    responses[:2] = 0
    means = ConditionMeans(Conditions(tuple("abcdef"), label, np.arange(10) % 2), {"some": 9, "dead": 9}, CPU)
    means.add(torch.arange(10), {"some": responses, "dead": 0 * responses})
    rdms = means.rdms()
    assert np.isnan(rdms["some"][[0, 5]]).all() and np.isfinite(rdms["some"][1:5, 1:5]).all()
    scores = rdm_scores(rdms, rdms)
    assert scores["rdm/stability/some"] == pytest.approx(1)
    assert np.isnan([scores["rdm/reliability/dead"], scores["rdm/stability/dead"]]).all()


def test_an_epochs_rdms_draw_evenly_on_classes_and_halves():
    label, half = np.repeat([0, 1], [100, 6]), np.arange(106) % 2
    wanted = ConditionMeans(Conditions(("a", "b"), label, half), {}, CPU, examples=10).wanted.numpy()
    assert np.bincount((2 * label + half)[wanted]).tolist() == [5, 5, 3, 3]


def test_halves_share_no_object_or_failing_that_no_group():
    columns = {
        "label": np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 2]),
        "object": np.array([4, 6, 4, 6, 7, 7, 7, 7, 9, 9]),
        "group": np.array([0, 0, 1, 1, 0, 0, 1, 1, 0, 0]),
        "turn": np.array([0, 0, 0, 0, 0, 1, 0, 1, 0, 1]),
    }
    assert independent_halves(columns).tolist() == [0, 1, 0, 1, 0, 0, 1, 1, 0, 1]


def test_cosine_rises_then_falls_to_nothing():
    factors = [Cosine(warmup=0.1).factor(step, 40, []) for step in range(40)]
    assert factors[:5] == [0.25, 0.5, 0.75, 1, 1]
    assert factors[22] == pytest.approx(0.5) and 0 < factors[-1] < 0.01


def test_the_rate_is_halved_once_on_a_plateau_and_the_run_then_ends():
    schedule, scores = Plateau(patience=2, min_gain=0.01, epochs_after=3), [0.1, 0.1, 0.3, 0.305, 0.2, 0.9, 0.9, 0.9]
    assert [schedule.factor(0, 1, scores[:done]) for done in range(9)] == [1] * 5 + [0.5] * 4
    assert [schedule.is_over(scores[:done]) for done in range(9)] == [False] * 8 + [True]


@pytest.mark.parametrize(
    ("trainer", "expected"),
    [
        ({"max_epochs": 3}, RunLength(16, 1, 6, 18)),
        ({"max_epochs": 3, "max_steps": 7}, RunLength(16, 1, 6, 7)),
        ({"max_epochs": -1, "max_steps": 70}, RunLength(16, 1, 6, 70)),
        ({"max_epochs": 3, "accumulate_grad_batches": 2}, RunLength(8, 2, 6, 18)),
        ({"max_epochs": 3, "limit_train_batches": 1}, RunLength(16, 1, 1, 3)),
        ({"max_epochs": 3, "limit_train_batches": 0.5}, RunLength(16, 1, 3, 9)),
        ({"max_epochs": 3, "limit_train_batches": 1.0}, RunLength(16, 1, 6, 18)),
    ],
)
def test_the_length_of_a_run_does_not_depend_on_its_devices(trainer, expected):
    assert RunLength.plan(100, 16, 1, trainer) == RunLength.plan(100, 16, 4, trainer) == expected


@pytest.mark.parametrize(
    ("accelerator", "native", "expected"),
    [("cpu", True, "bf16-mixed"), ("cpu", False, "32-true"), ("cuda", True, "bf16-mixed"), ("cuda", False, "16-mixed")],
)
def test_bfloat16_is_the_default_only_where_it_is_native(monkeypatch, accelerator, native, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True, raising=False)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: native or including_emulation)
    trainer = {"precision": "auto", "strategy": "auto", "log_every_n_steps": 1, "gradient_clip_val": None}
    assert checked_arguments(trainer, accelerator)["precision"] == expected


SRUN = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_STEP_NUM_NODES": "2", "SLURM_PROCID": "5"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "4", "RANK": "5"}


@pytest.mark.parametrize(
    ("environment", "settings", "expected"),
    [
        ({}, {}, Devices("cuda", 4, 1, "local")),
        ({}, {"devices": [2]}, Devices("cuda", [2])),
        ({}, {"accelerator": "cpu"}, Devices("cpu", 1)),
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, {}, Devices("cuda", 4, 1, "local")),
        (SRUN, {}, Devices("cuda", 4, 2, "srun")),
        (TORCHRUN, {}, Devices("cuda", 4, 2, "torchrun")),
        (SRUN, {"devices": 2}, "srun started 8 processes on 2 nodes"),
        (SRUN | {"SLURM_STEP_NUM_TASKS": "16"}, {}, "in place of --gpus-per-task=1, ask SLURM for --gpus-per-node"),
        ({}, {"num_nodes": 2}, "needs srun or torchrun"),
        ({}, {"devices": 8}, "more than the 4 GPUs"),
    ],
)
def test_placement_on_a_machine_that_claims_four_gpus(monkeypatch, environment, settings, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    trainer = {"accelerator": "auto", "devices": "auto", "num_nodes": "auto"} | settings
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            Devices.choose(trainer)
    else:
        assert Devices.choose(trainer) == expected
