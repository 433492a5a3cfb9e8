import numpy as np
import pytest
import torch

import neuro
import whisker
from neuro.encoding.likelihood import bits_per_spike
from neuro.encoding.models import Scaffold
from neuro.encoding.output import FittedSoftplus, inverse_softplus
from neuro.encoding.population import Population


def test_the_mean_rate_stays_at_one_drive_whatever_the_gain_and_floor():
    mean = torch.tensor([1e-4, 0.2, 50.0])
    softplus = FittedSoftplus(mean, 40, pace=1)
    terms = softplus.terms(2 * torch.randn(40, 3, 2, generator=torch.Generator().manual_seed(0)))
    torch.testing.assert_close(softplus.rates(inverse_softplus(mean), terms), mean.expand(40, 3), rtol=1e-3, atol=0)


def test_each_member_and_neuron_gets_the_output_of_its_own_candidate():
    population = Population((3,), 1, "abc", [10, 20, 30], [100] * 3)
    model = Scaffold(population, 2, units=4, widths=[1], members=2, strengths=[1, 2, 3], fit_output=True)
    torch.nn.init.normal_(model.softplus.free)
    in_training = model.rates(torch.zeros(6, 1, 2), slice(1, 3))[:, 0]
    model.eval().chosen.copy_(torch.tensor([0, 2, 1]))
    for member in 0, 3:
        chosen = in_training[[member + 2, member + 1], [0, 1]]
        torch.testing.assert_close(model.rates(torch.zeros(2), slice(1, 3)), chosen)


def test_a_planted_gain_and_floor_are_found():
    rng = np.random.default_rng(0)
    stimulus = rng.normal(size=30_000)
    rates = 0.1 + 0.2 * np.logaddexp(0, 4 * stimulus - 2)
    counts = rng.poisson(rates)
    options = {"model.lags": 2, "model.strengths": [0.01]}
    model = whisker.fit("ln", neuro.Experiment(stimulus, counts), options=options).model
    assert model.softplus.terms()[0, 0, 1].item() == pytest.approx(0.1, abs=0.015)
    fitted, true = (bits_per_spike(each, counts[:, None]) for each in (model(stimulus[None])[0], rates[:, None]))
    assert fitted == pytest.approx(true, abs=0.005)
