"""The local forms, on planted cells whose fields are known."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from neuro.encoding.depth import level_weights, needed_levels
from neuro.encoding.description import receptive_fields, subunits
from neuro.encoding.fields import find_fields
from neuro.encoding.models import LN, NIM, Scaffold
from neuro.encoding.penalties import PENALTIES, Penalty
from neuro.encoding.population import Population, TrainingBatch
from neuro.encoding.size_tuning import field_centres, size_tuning
from neuro.encoding.windows import Windows

LAGS, SIZE, COURSE = 5, 36, np.array([0, 0.4, 1, -0.5, -0.2])
CENTRES = {"simple": (7, 8), "complex": (28, 27), "on_off": (8, 27)}


def gabor(centre, phase=0.0, period=5.0):
    y, x = np.indices((SIZE, SIZE)) - np.reshape(centre, (2, 1, 1))
    return np.exp(-(x**2 + y**2) / 6) * np.cos(2 * np.pi * x / period + phase)


def output(movie, field):
    filtered = np.convolve(np.tensordot(movie, field, 2), COURSE)[: len(movie)]
    return filtered / filtered.std()


def batches_of(movie, responses):
    stimulus = torch.tensor(movie, dtype=torch.float32).unflatten(0, (-1, 100))
    responses = torch.tensor(responses, dtype=torch.float32).unflatten(0, (-1, 100))[:, LAGS - 1 :]
    pairs = zip(stimulus.split(10), responses.split(10), strict=True)
    return [TrainingBatch(each, own, own.isfinite(), slice(own.shape[2]), LAGS - 1) for each, own in pairs]


@cache
def planted():
    """A simple, a complex and an ON-OFF cell under binary noise, and one that ignores it."""
    rng = np.random.default_rng(0)
    movie = rng.choice([-1.0, 1.0], (8000, SIZE, SIZE))
    drives = [
        output(movie, gabor(CENTRES["simple"])),
        np.hypot(*(output(movie, gabor(CENTRES["complex"], phase)) for phase in (0, np.pi / 2))),
        abs(output(movie, gabor(CENTRES["on_off"], period=np.inf))),
    ]
    rates = [np.logaddexp(0, 2 * (each - each.mean()) / each.std() - 2) for each in drives]
    return batches_of(movie, rng.poisson(np.column_stack([*rates, np.full(len(movie), 0.3)])))


def found_in(batches):
    neurons = batches[0].responses.shape[2]
    return find_fields(batches, lambda stimulus, _: stimulus[..., None], neurons, LAGS, (SIZE, SIZE, 1))


@cache
def found_in_planted():
    return found_in(planted())


def started(kind, neurons=3, **options):
    """A model of the first planted cells, with every weight moved off its start."""
    torch.manual_seed(0)
    population = Population((SIZE, SIZE), 2, "abcd"[:neurons], [100] * neurons, [1000] * neurons)
    model = kind(population, LAGS, form="local", **options)
    own = slice(neurons)
    with torch.no_grad():
        model.initialise(
            [b._replace(responses=b.responses[..., own], valid=b.valid[..., own], neurons=own) for b in planted()]
        )
        for weights in model.parameters():
            weights += 0.01 * torch.randn_like(weights)
    return model.eval()


def test_cells_with_and_without_an_average_get_small_windows_on_their_fields():
    found = found_in_planted()
    assert found.is_clear.tolist() == [True, True, True, False]
    assert found.is_linear.tolist() == [True, False, False, False]
    for envelope, course, centre in zip(found.envelopes.numpy(), found.time_courses, CENTRES.values(), strict=False):
        energy = gabor(centre, period=np.inf) ** 2
        assert energy[envelope > 0].sum() > 0.99 * energy.sum() and (envelope > 0).mean() < 0.4
        assert course.abs().argmax() == COURSE.argmax()
    assert (found.envelopes[3] >= found.envelopes[:3].amax(0)).all()


def test_real_responses_to_correlated_frames_give_the_filter_and_not_its_blur():
    rng = np.random.default_rng(1)
    movie = gaussian_filter(rng.normal(size=(6000, SIZE, SIZE)), (0.6, 1, 1))
    movie /= movie.std()
    field = gabor((18, 12), period=6)
    responses = output(movie, field) + 0.5 * rng.normal(size=len(movie)) - 3
    found = found_in(batches_of(movie, responses[:, None]))
    plain = np.array([np.tensordot(np.roll(responses - responses.mean(), -lag), movie, 1) for lag in range(LAGS)])
    truth, inside = np.multiply.outer(COURSE, field).ravel(), gabor((18, 12), period=np.inf) > 0.05
    whitened, blurred = (
        np.corrcoef((each * inside).ravel(), truth)[0, 1] for each in (found.average(0)[..., 0].numpy(), plain)
    )
    assert found.is_linear[0] and whitened > blurred + 0.1


def test_a_large_screen_is_searched_in_blocks(monkeypatch):
    monkeypatch.setattr("neuro.encoding.fields._MOST_VALUES", 4 * LAGS * 18 * 18)
    found = found_in(planted())
    assert found.block == 2 and found.average(0).shape == (LAGS, SIZE, SIZE, 1)
    assert found.envelopes[2][CENTRES["on_off"]] > 0.5 and found.envelopes[2][CENTRES["simple"]] == 0


@pytest.mark.parametrize("block", [1, 5])
@torch.no_grad()
def test_a_local_nim_is_the_plain_one_with_its_filters(block):
    local = started(NIM, subunits=3, block=block)
    plain = NIM(local.population, LAGS, 3).eval()
    plain.load_state_dict({"free": local.filters()[None], "thresholds": local.thresholds}, strict=False)
    plain.bias.copy_(local.bias)
    stimulus = planted()[0].stimulus[:2]
    torch.testing.assert_close(local(stimulus), plain(stimulus), atol=1e-5, rtol=1e-4)


@torch.no_grad()
def test_a_crowded_patch_is_cut_up_without_changing_the_rates(monkeypatch):
    monkeypatch.setattr("neuro.encoding.windows._PATCH_COST", 1e12)  # all neurons then share a patch
    whole, stimulus = started(NIM, subunits=3), planted()[0].stimulus[:2]
    rates = whole(stimulus)
    monkeypatch.setattr("neuro.encoding.windows._PATCH_WEIGHTS", 1)
    cut = started(NIM, subunits=3)
    monkeypatch.setattr(cut.local.windows, "_costs", (0, 1))  # as if no work were shared, so that three are a crowd
    cut.load_state_dict(whole.state_dict())
    assert [len(each.local.windows.patches(slice(None))) for each in (whole, cut)] == [1, 3]
    torch.testing.assert_close(cut(stimulus), rates)


@pytest.mark.parametrize(("block", "stride"), [(1, 1), (1, 2), (2, 3)])
def test_patches_give_what_the_whole_screen_would(block, stride, monkeypatch):
    monkeypatch.setattr("neuro.encoding.windows._PATCH_COST", -1e9)  # each neuron then has a patch to itself
    options = {"units": 8, "widths": [5, 3], "block": block, "stride": stride}
    model, stimulus = started(Scaffold, **options), planted()[0].stimulus[:2, :40]
    assert len(model.local.windows.patches(slice(None))) == 3
    with torch.no_grad():
        rates = model(stimulus, warm_up=LAGS - 1)
        (weights,), (bias,) = model.readout()
        levels = torch.stack(model.responses(model.scaled(stimulus, LAGS - 1)))
        torch.testing.assert_close(
            rates.flatten(0, 1), model.rates(torch.einsum("lfhwu,nlhwu->fn", levels, weights) + bias)
        )
        assert (weights * model.signs >= 0).all()

        loaded = Scaffold(model.population, LAGS, form="local", **options).eval()
        loaded(stimulus)
        loaded.load_state_dict(model.state_dict())
        torch.testing.assert_close(loaded(stimulus, warm_up=LAGS - 1), rates)
    assert np.isfinite(needed_levels(model, stimulus)[0]).all() and level_weights(model, stimulus).shape == (3, 2, 2)
    if stride == 1:
        np.testing.assert_allclose(field_centres(model, stimulus), list(CENTRES.values()), atol=2)
        np.testing.assert_allclose(size_tuning(model, stimulus).rates[0, :, -1], rates.mean((0, 1)), rtol=1e-4)


def test_ln_starts_on_the_planted_filter_and_is_described_by_it():
    model, stimulus = started(LN, 1), planted()[0].stimulus
    fields = receptive_fields(model, stimulus)
    assert np.corrcoef(fields.space.ravel(), gabor(CENTRES["simple"]).ravel())[0, 1] > 0.95
    assert np.corrcoef(fields.time[0], COURSE)[0, 1] > 0.98
    assert fields.linear[0] == pytest.approx(1) and fields.separable[0] > 0.99 and subunits(model, stimulus).alive.all()


def test_the_description_of_a_cell_that_adds_both_signs_of_one_filter():
    model = NIM(Population((SIZE, SIZE), 2, "a", [100], [1000]), LAGS, 3, inhibitory=0).eval()
    truth = torch.tensor(np.multiply.outer(COURSE, gabor((9, 20))))[..., None]
    model.free.data[0, 0] = torch.stack([truth, -truth, truth])
    model.thresholds.data[0, 0, 2] = -100
    stimulus = planted()[0].stimulus
    fields = receptive_fields(model, stimulus)
    assert fields.linear[0] < 0.05 and subunits(model, stimulus).alive.tolist() == [[True, True, False]]
    np.testing.assert_allclose(fields.extent[0], truth.square().sum((0, 3)).sqrt(), atol=1e-5)
    np.testing.assert_allclose(fields.duration[0], truth.square().sum((1, 2, 3)).sqrt(), rtol=1e-4)


def test_a_shared_subunit_that_nothing_reads_is_not_alive():
    model = started(Scaffold, units=4, widths=[5, 3], block=2)
    model.local.free.data[:, :, 0, :, :2] = 0
    model.levels[1].free.data[..., 0] = 0
    found = subunits(model, planted()[0].stimulus)
    assert found.alive.tolist() == [[False, True, True, True]] and found.filters.shape == (1, 4, LAGS, 10, 10, 1)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 4)] * 5))
def test_the_penalties_of_factors_are_those_of_their_product(sizes):
    rank, lags, height, width, channels = sizes
    torch.manual_seed(0)
    courses, maps = (
        torch.rand(2, rank, lags, 1, 1, 1).double(),
        torch.rand(2, rank, 1, height, width, channels).double(),
    )
    for name in PENALTIES:
        penalty = Penalty({name: {"plain": 0, "local": 2}}, form="local")
        torch.testing.assert_close(penalty.of_factors(courses, maps), 2 * PENALTIES[name]((courses * maps).sum(1)))


def test_the_sizes_of_a_stored_model_replace_those_of_one_that_has_already_run():
    stored, used = (Windows(1, (12, 12), 4, (1, 1), block, stride) for block, stride in ((3, 2), (1, 1)))
    assert used.grid == [12, 12] and used.patches(slice(None))[0].envelopes.shape == (1, 12, 12)
    state = stored.state_dict()
    used.load_state_dict(state)
    assert used.grid == [2, 2] and used.patches(slice(None))[0].envelopes.shape == (1, 2, 2)
    assert state.pop("block") == 3
    with pytest.raises(RuntimeError, match=r"Missing key.*block"):
        used.load_state_dict(state)
    assert all(tensor.is_meta for tensor in used.to("meta").state_dict().values())
