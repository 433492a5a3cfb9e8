"""The held-out test of deep inhibition, on scaffolds that are wired by hand."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_1samp

from neuro.encoding.deep_inhibition import BLOCKS, MARGIN, HeldOutGains, SpikeSegments, StandIns, deep_inhibition_p
from neuro.encoding.layers import RESTING
from neuro.encoding.models import ALL, Population, Scaffold
from neuro.encoding.shallow_parts import ShallowProjection

BARS = 7
POPULATION = Population((BARS,), 1, "a", [50], [100])


def network(widths):
    """Every unit of level 1 rectifies its own bar, and the neuron is excited by the middle one."""
    model = Scaffold(POPULATION, 1, units=4, widths=widths).eval()
    for weights in model.parameters():
        weights.data.zero_()
    model.levels[0].free.data[:] = 1
    model.free.data[0, 0, 0, 0, 3, 0] = 1.2
    return model


def scaffold(threshold=1.0, excitation=0.0):
    """Level 2 pools the three bars on the right, and inhibits by what that has above the threshold."""
    model = network([1, 3])
    model.levels[1].free.data[..., 0] = 1
    model.levels[1].bias.data[:] = RESTING * 3**0.5 - threshold
    model.free.data[0, 0, 1, 0, 5, 3] = 2
    model.free.data[0, 0, 1, 0, 5, 0] = excitation
    model.bias.data[:] = RESTING * (model.readout()[0].sum().item())
    return model


def bars(segments, seed):
    return torch.randn(segments, 50, BARS, generator=torch.Generator().manual_seed(seed))


def spikes(neuron, segments, seed):
    stimulus = bars(segments, seed)
    with torch.no_grad():
        counts = np.random.default_rng(seed).poisson(neuron(stimulus).numpy()).astype(float)
    return SpikeSegments(stimulus, counts, np.arange(segments * 50).reshape(-1, 50))


def stand_ins(model, neuron):
    return StandIns(model, network([1]), ALL, bars(100, 0), spikes(neuron, 100, 1))


def gains_of(model, neuron):
    return stand_ins(model, neuron).gains(spikes(neuron, 300, 2))


def test_inhibition_that_only_pools_has_no_deep_part():
    parts = ShallowProjection(scaffold(threshold=0), network([1]), ALL, bars(40, 0))(bars(10, 1))
    assert parts.shallow_inhibition.std() > 1 and np.abs(parts.deep_inhibition).max() < 1e-3


def test_the_shallow_part_is_the_weighted_least_squares_solution():
    model, stimulus = scaffold(), bars(200, 0)
    parts = ShallowProjection(model, network([1]), ALL, stimulus)(stimulus)
    frames = stimulus.flatten(0, 1).double().numpy()
    inhibition = 4 * (frames[:, 4:].clip(0).sum(1) / 3**0.5 - 1).clip(0)
    np.testing.assert_allclose((parts.shallow_inhibition + parts.deep_inhibition)[:, 0], inhibition, atol=1e-4)

    drive = 1.44 * frames[:, 3].clip(0) - inhibition
    root_information = 1 / (1 + np.exp(-drive)) / np.logaddexp(0, drive) ** 0.5
    design = np.column_stack([frames, frames.clip(0), np.ones(len(frames))])
    weights = np.linalg.lstsq(design * root_information[:, None], inhibition * root_information)[0]
    assert np.std(parts.shallow_inhibition[:, 0] - design @ weights) < 0.1 * parts.deep_inhibition.std()


def test_deep_inhibition_that_the_neuron_has_is_found():
    gains = gains_of(scaffold(), scaffold())
    assert deep_inhibition_p(gains) < 1e-3 and gains.pooled.inhibition > 10 * abs(gains.pooled.excitation)


@pytest.mark.parametrize(
    ("model", "neuron"),
    [
        (scaffold(), scaffold(threshold=0)),
        (scaffold(excitation=2), network([1])),
        (scaffold(excitation=3), scaffold(excitation=3)),
        (scaffold(), lambda stimulus: 2 * torch.sigmoid(2 - 3 * stimulus[..., 4:].relu().sum(-1, keepdim=True))),
    ],
    ids=["the neuron only pools", "it cancels excitation", "it mirrors excitation", "the neuron saturates"],
)
def test_deep_inhibition_that_only_the_network_has_is_not_found(model, neuron):
    assert deep_inhibition_p(gains_of(model, neuron)) > 0.05


def test_the_null_keeps_the_rate_and_loses_the_depth():
    fitted = stand_ins(scaffold(), scaffold())

    def null(stimulus):
        return torch.from_numpy(fitted.null_rates(stimulus)[0]).view(len(stimulus), -1, 1)

    assert null(bars(100, 3)).mean() == pytest.approx(scaffold()(bars(100, 3)).mean().item(), rel=0.05)
    assert deep_inhibition_p(gains_of(scaffold(), null)) > 0.05


def test_repeats_of_a_stimulus_are_one_sample():
    test = spikes(scaffold(), 300, 2)
    gains = stand_ins(scaffold(), scaffold()).gains(test._replace(frames=test.frames % 4))
    assert np.count_nonzero(gains.spikes) == 4 and np.isnan(deep_inhibition_p(gains))


def test_a_neuron_with_few_spikes_takes_no_part():
    gains = gains_of(scaffold(), lambda stimulus: 1e-3 * scaffold()(stimulus))
    assert gains.neurons == 0 and np.isnan(deep_inhibition_p(gains)) and np.isnan(gains.by_neuron).all()


def made_up(by_block):
    """One neuron that has 100 spikes in each block, and is explained by 1 bit per spike."""
    return HeldOutGains(by_block[..., None], np.zeros((2, 1)), np.array([100.0 * BLOCKS]), np.full((BLOCKS, 1), 100))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.floats(-1, 2), st.integers(2, 50))
def test_the_p_value_is_a_t_test_over_blocks_which_copies_of_a_neuron_do_not_lower(seed, mean, copies):
    bits = np.random.default_rng(seed).normal(mean, 1, (2, BLOCKS))
    expected = ttest_1samp(bits, 100 * MARGIN, axis=1, alternative="greater").pvalue.max()
    assert deep_inhibition_p(made_up(bits)) == pytest.approx(expected)
    assert deep_inhibition_p(HeldOutGains.joined([made_up(bits)] * copies)) == pytest.approx(expected)


def test_a_gain_must_be_well_above_the_nulls():
    observed, null = np.random.default_rng(0).normal(0, 0.3, (2, 2, BLOCKS))
    p_values = [deep_inhibition_p(made_up(observed + 3), [made_up(null + mean)]) for mean in (0, 2)]
    assert p_values[0] < 1e-6 and p_values[1] > 0.5
