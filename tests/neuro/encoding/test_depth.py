"""The depth and size analyses, on a scaffold that is wired by hand."""

import numpy as np
import pytest
import torch

from neuro.encoding.depth import level_weights, mean_level, needed_levels, within_levels
from neuro.encoding.models import Population, Scaffold
from neuro.encoding.size_tuning import field_centres, size_tuning

BARS, CENTRE = 15, 6


@pytest.fixture
def wired():
    """Both neurons are excited by three bars. The first is also inhibited from its flanks, through level 2."""
    model = Scaffold(Population((BARS,), 1, "ab", [50, 20], [100, 100]), 2, units=4, widths=[1, 1]).eval()
    first, second = model.levels
    for weights in model.parameters():
        weights.data.zero_()
    first.free.data[:, 1] = 1
    first.bias.data[1] = -100  # silent
    second.free.data[..., 0] = 1
    model.free.data[0, :, 0, 0, CENTRE - 1 : CENTRE + 2, 0] = 1
    model.free.data[0, 0, 1, 0, [CENTRE - 4, CENTRE + 4], 3] = 1
    model.free.data[0, 1, 0, 0, 0, 1] = 3
    return model, torch.randn(40, 51, BARS, generator=torch.Generator().manual_seed(0))


def test_weights_are_summed_by_sign_and_level(wired):
    model, stimulus = wired
    raw, active = level_weights(model), level_weights(model, stimulus)
    np.testing.assert_allclose(raw, [[[0.6, 0], [0, 0.4]], [[1, 0], [0, 0]]])
    np.testing.assert_allclose(mean_level(active), [[1, 2], [1, np.nan]])
    assert 0.25 < active[0, 1, 1] < 0.4  # level 2 has a threshold, so it varies less
    np.testing.assert_allclose(mean_level(within_levels(np.array([[6.0, 1], [2, 1]]))), [1.4, 5 / 3])


@pytest.mark.parametrize("segments", [40, 1])  # one has too few frames to use all of level 1
def test_a_deep_unit_needs_its_level_only_if_it_does_more_than_pool(wired, segments):
    model, stimulus = wired
    thresholded = needed_levels(model, stimulus[:segments])[0][0]
    model.levels[1].bias.data += 0.3
    np.testing.assert_allclose(needed_levels(model, stimulus[:segments])[0][0], [1, 1], atol=2e-3)
    assert thresholded[0] == pytest.approx(1, abs=2e-3) and thresholded[1] > 1.015


def test_size_tuning_is_traced_to_the_level_that_makes_it(wired):
    model, stimulus = wired
    np.testing.assert_allclose(field_centres(model, stimulus), [[0, CENTRE]] * 2, atol=0.5)
    tuning = size_tuning(model, stimulus)
    assert tuning.preferred[0].tolist() == [3, 3] and tuning.widths[[0, -1]].tolist() == [0, np.inf]
    intact, without_first, without_second, without_any = tuning.suppression
    assert intact[0] > 0.15 and without_first[0] == intact[0]
    np.testing.assert_allclose([intact[1], *without_second, *without_any], 0, atol=1e-6)
    np.testing.assert_allclose(tuning.rates[0, :, -1], model(stimulus, warm_up=1).detach().mean((0, 1)), rtol=1e-4)


def test_the_whole_square_is_not_given_the_width_of_an_aperture():
    """A neuron that sums all pixels gains from the corners, which no round aperture reaches."""
    model = Scaffold(Population((7, 7), 2, "a", [50], [100]), 1, units=4, widths=[1, 1]).eval()
    for weights in model.parameters():
        weights.data.zero_()
    model.levels[0].free.data[:] = 1
    model.free.data[0, 0, 0, ..., 0] = 1
    tuning = size_tuning(model, torch.randn(10, 20, 7, 7, generator=torch.Generator().manual_seed(0)))
    assert tuning.widths.tolist() == [0, 1, 3, 5, np.inf] and tuning.preferred[0, 0] == np.inf
