import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import correlate
from sklearn.linear_model import PoissonRegressor

from neuro.encoding.likelihood import poisson_terms
from neuro.encoding.models import LN, NIM, DeepCNN, Population, Scaffold
from neuro.encoding.population import TrainingBatch
from neuro.errors import InputError

LAGS = 4
MODELS = {
    "ln": (LN, {}),
    "nim": (NIM, {"subunits": 4}),
    "shared_subunits": (Scaffold, {"units": 4, "widths": [3]}),
    "deep_cnn": (DeepCNN, {"units": 4, "widths": [3, 3]}),
    "scaffold": (Scaffold, {"units": 4, "widths": [5, 3, 3]}),
}
LOCAL = {f"local_{name}": (kind, sizes | {"form": "local"}) for name, (kind, sizes) in MODELS.items()}
FRAMES = [((), 0), ((5, 3), 0), ((6,), 1), ((6, 2), 1), ((4, 5), 2)]


def made(name, frame=(6,), axes=1, **options):
    """With random weights, so that no term is zero."""
    torch.manual_seed(0)
    kind, sizes = (MODELS | LOCAL)[name]
    model = kind(Population(frame, axes, "abc", [10, 20, 30], [100] * 3, 0.5, 2.0), LAGS, **sizes | options)
    for weights in model.parameters():
        weights.data += 0.2 * torch.randn_like(weights)
    return model.eval()


@pytest.mark.parametrize("name", MODELS | LOCAL)
@pytest.mark.parametrize(("frame", "axes"), FRAMES)
def test_a_bin_depends_on_its_lags_and_nothing_else(name, frame, axes):
    model = made(name, frame, axes)
    stimulus = torch.randn(8, 12, *frame)
    changed = stimulus.clone()
    changed[:, 5] += 3
    differs = (model(stimulus) != model(changed)).any(2).any(0)
    assert differs.nonzero().ravel().tolist() == list(range(5, 5 + LAGS))
    torch.testing.assert_close(model(stimulus, slice(1, 3), LAGS - 1), model(stimulus)[:, LAGS - 1 :, 1:])
    assert list(model.activations(stimulus)) == model.layer_names


@pytest.mark.parametrize("name", ["shared_subunits", "deep_cnn", "scaffold"])
@torch.no_grad()
def test_the_stack_is_the_posters_equations(name):
    model, stimulus = made(name), torch.randn(1, 15, 6)
    below, levels = (stimulus[0, :, :, None].numpy() - 0.5) / 2, []
    for depth, level in enumerate(model.levels):
        weights, bias = level.weights()[:, :, 0].numpy(), level.bias.numpy()
        np.testing.assert_allclose((weights**2).sum((1, 2, 3)), 1, rtol=1e-5)
        if depth:
            assert (weights >= 0).all()
            bias = bias - 0.3 * (weights * [1, 1, 1, -1]).sum((1, 2, 3))
        padded = np.pad(below, [(weights.shape[1] - 1, 0), [weights.shape[2] // 2] * 2, (0, 0)])
        drive = np.concatenate([correlate(padded, each[::-1], "valid") for each in weights], axis=2) + bias
        levels.append(below := drive.clip(0) * [1, 1, 1, -1])
    (weights,), (bias,) = model.readout()
    positive = weights[:, :, 0].numpy() * [1, 1, 1, -1]
    assert (positive >= 0).all() and positive.shape[1] == (1 if name == "deep_cnn" else len(levels))
    drive = np.einsum("ltxu,nlxu->tn", levels[-positive.shape[1] :], positive) + bias.numpy()
    np.testing.assert_allclose(model(stimulus)[0], np.logaddexp(0, drive), rtol=1e-3, atol=1e-6)


@torch.no_grad()
def test_the_nim_is_its_equation():
    model, stimulus = made("nim"), torch.randn(1, 15, 6)
    lagged = sliding_window_view((stimulus[0].numpy() - 0.5) / 2, LAGS, axis=0)[..., ::-1]
    subunits = np.einsum("txl,njlx->tnj", lagged, model.filters()[:, :, :, 0, :, 0]) + model.thresholds[0].numpy()
    expected = np.logaddexp(0, subunits.clip(0) @ [1, 1, 1, -1] + model.bias[0].numpy())
    np.testing.assert_allclose(model(stimulus, warm_up=LAGS - 1)[0], expected, rtol=1e-4)


def test_ln_with_an_exponential_output_is_scikit_learns_poisson_regression():
    rng = np.random.default_rng(0)
    stimulus = rng.normal(size=(3000, 3))
    lagged = sliding_window_view(stimulus, LAGS, axis=0)[..., ::-1].transpose(0, 2, 1).reshape(-1, 3 * LAGS)
    counts = rng.poisson(np.exp(lagged @ rng.normal(0, 0.2, 3 * LAGS) - 1))
    peer = PoissonRegressor(alpha=50 / len(counts), tol=1e-9, max_iter=500).fit(lagged, counts)

    population = Population((3,), 1, ["a"], [float(counts.sum())], [len(counts)])
    model = LN(population, LAGS, output="exp", penalties={"filters": {"l2": 50}}).double()
    optimizer = torch.optim.LBFGS(
        model.parameters(), max_iter=200, tolerance_change=1e-14, line_search_fn="strong_wolfe"
    )

    def objective():
        optimizer.zero_grad()
        rates = model(torch.tensor(stimulus)[None], warm_up=LAGS - 1)
        loss = poisson_terms(rates, torch.tensor(counts[:, None] * 1.0)).sum() / counts.sum() + model.penalty()
        loss.backward()
        return loss

    optimizer.step(objective)
    np.testing.assert_allclose(model.filters().detach().ravel(), peer.coef_, atol=1e-5)
    assert model.bias.item() == pytest.approx(peer.intercept_, abs=1e-5)


@pytest.mark.parametrize("name", ["ln", "nim", "scaffold", "local_ln", "local_nim", "local_scaffold"])
def test_each_neuron_keeps_its_own_best_candidate(name):
    model, stimulus = made(name, strengths=[0.1, 1, 10]), torch.randn(2, 9, 6)
    candidates = model.train()(stimulus)
    model.choose(torch.tensor([[0.9, 0.1, np.nan], [0.2, 0.3, np.nan], [0.8, 0.7, np.nan]]))
    expected = torch.stack([candidates[best, ..., neuron] for neuron, best in enumerate([0, 2, 2])], -1)
    torch.testing.assert_close(model.eval()(stimulus), expected)


@pytest.mark.parametrize("name", ["scaffold", "local_scaffold"])
def test_members_are_trained_apart_and_then_averaged(name):
    model, stimulus = made(name, units=8, members=2, output="exp"), torch.randn(2, 9, 6)
    members = model.train()(stimulus)
    members[0].sum().backward()
    for level in model.levels:
        assert level.free.grad[:4].any() and not level.free.grad[4:].any()
    torch.testing.assert_close(model.eval()(stimulus).log(), members.log().mean(0))
    assert model.signs.tolist() == [1, 1, 1, -1] * 2
    assert [made("scaffold", units=units, members="auto").members for units in (8, 24, 48)] == [1, 1, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"widths": [4]}, "odd kernel width"),
        ({"members": 3}, "equal stacks"),
        ({"units": 0}, "model.units=0"),
        ({"inhibitory": 1}, "share of units"),
        ({"form": "low"}, "auto, local, plain"),
        ({"block": 0}, "model.block=0"),
        ({"stride": 1.5}, "model.stride=1.5"),
        ({"rank": 0}, "model.rank=0"),
        ({"penalties": {"readout": {"l1": {"plain": 1}}}}, "must be a number"),
        ({"output": "relu"}, "softplus, exp"),
        ({"strengths": []}, "must list numbers"),
        ({"penalties": {"read": {}}}, "filters, hidden, readout"),
        ({"frame": (9000, 9000), "axes": 2}, "Crop the stimulus"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        made("scaffold", **options)


def test_a_stimulus_of_another_shape_is_refused():
    with pytest.raises(InputError, match=r"\(batch, time, 6\), not \(9, 6\)"):
        made("ln")(torch.zeros(9, 6))


@pytest.mark.parametrize(("frame", "axes"), FRAMES)
@torch.no_grad()
def test_the_stimulus_reaches_the_top_of_a_new_deep_cnn(frame, axes):
    """With random weights, the top levels were silent, and a short run could not wake them."""
    torch.manual_seed(0)
    model = DeepCNN(Population(frame, axes, "a", [10], [100]), LAGS, units=32, widths=[5, 3, 3, 3, 3], members=2)
    levels = model.eval().activations(torch.randn(8, 50, *frame), warm_up=LAGS - 1)
    first, top = (levels[name].flatten(0, 1).std(0) for name in ("level1", "level5"))
    assert top.median() > first.median() / 2 and (top > 0).float().mean() > 0.9


def test_many_neurons_get_the_drive_that_few_would():
    torch.manual_seed(0)
    population = Population((6,), 1, [*map(str, range(70))], [10] * 70, [100] * 70)
    model, stimulus = Scaffold(population, LAGS, 8, [3, 3], members=2, strengths=[1, 2]), torch.randn(2, 9, 6)
    torch.testing.assert_close(model(stimulus)[..., :5], model(stimulus, slice(5)))


@pytest.mark.parametrize(("frame", "axes"), [*FRAMES, ((12, 12), 2)])
@torch.no_grad()
def test_no_level_of_a_new_scaffold_is_silent(frame, axes):
    torch.manual_seed(0)
    population = Population(frame, axes, "a", [10], [100])
    model = Scaffold(population, LAGS, "auto", "auto", "auto", form="auto", start_awake=True)
    stimulus, counts = torch.randn(8, 53, *frame), torch.rand(8, 50, 1).round()
    model.initialise([TrainingBatch(stimulus, counts, counts >= 0, slice(1), LAGS - 1)])
    assert (model.form, len(model.signs), len(model.levels)) in [("plain", 64, 5), ("local", 16, 3)]
    for level in model.responses(model.scaled(torch.randn_like(stimulus), LAGS - 1)):
        assert (level > 0).flatten(0, 2).float().mean(0).quantile(0.05) > 0.1
