import csv
import math
import re

import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser

from tests.whisker.networks.building import LEADERS, NETWORKS, config, network, signals
from tests.whisker.planted import rat_layout
from whisker.jobs.config import CONF


def trainable(model):
    return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)


def on_paper(name):
    with torch.device("meta"):
        return network(name, classes=117, size="paper")


def test_no_config_is_left_out():
    names = {path.stem for path in (CONF / "model").glob("*.yaml")}
    published = {name for name in names if config(name).network.get("published")}
    assert published == set(NETWORKS)


def test_the_manuals_table_has_each_networks_parameters_and_published_accuracy():
    rows = list(csv.DictReader((CONF.parent / "docs/tables/published_networks.csv").read_text("utf-8").splitlines()))
    assert {row["model"] for row in rows} == set(NETWORKS)
    for row in rows:
        name = row["model"]
        with torch.device("meta"):
            small = network(name, classes=10)
        assert (row["label"], int(row["parameters_paper_117_classes"])) == NETWORKS[name]
        assert int(row["parameters_small_10_classes"]) == trainable(small), name
        for score in "top1", "top5":
            assert float(row[f"published_{score}_percent"]) == pytest.approx(
                100 * config(name).network.published[score]
            )


def test_the_manuals_multirun_is_the_papers_comparison():
    (override,) = set(re.findall(r"'(model=glob.*?)'", (CONF.parent / "docs/howto/cluster.md").read_text()))
    pattern = OverridesParser.create().parse_override(override).value()
    chosen = pattern.filter([path.stem for path in (CONF / "model").glob("*.yaml")])
    assert set(chosen) == set(NETWORKS) - {"spatiotemporal_12_sweeps"}


@pytest.mark.parametrize("name", NETWORKS)
def test_published_size_has_the_exact_parameters_and_small_keeps_its_layers(name):
    paper, identity = on_paper(name), config(name).network
    assert (identity.label, trainable(paper)) == NETWORKS[name]
    assert identity.name == name
    assert identity.family == "recurrent" if name.startswith("rnn") else name.startswith(identity.family)
    if name not in ("spatiotemporal_3c0f", "rnn_gru", "spatiotemporal_12_sweeps"):  # misprinted, or not in Figure 4
        assert identity.published.parameters_millions == round(trainable(paper) / 1e6, 1)

    with torch.device("meta"):
        small = network(name, classes=117)
    assert [(layer, shape[:-1]) for layer, shape in small.layer_shapes.items()] == [
        (layer, shape[:-1]) for layer, shape in paper.layer_shapes.items()
    ]
    assert getattr(small, "wiring", None) == getattr(paper, "wiring", None)
    assert trainable(small) < trainable(paper) / 3 or name == "spatiotemporal_1c0f"


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("spatiotemporal", 680_437),
        ("temporal_spatial", 1_508_853),
        ("spatial_temporal", 147_573),
        ("rnn_feedback", 39_285),
        ("rnn_lstm", 45_429),
    ],
)
def test_units_are_counted_as_in_figure_4(name, units):
    assert on_paper(name).units() == units


def test_the_paper_experiment_takes_each_networks_own_rate_and_dropout():
    rates = {name: config(name).network.published.learning_rate for name in NETWORKS}
    assert {name: rate for name, rate in rates.items() if rate != 0.003} == {
        **dict.fromkeys(["spatiotemporal", "spatiotemporal_more", "spatiotemporal_deep"], 0.01),
        **{"spatiotemporal_12_sweeps": 0.01, "spatiotemporal_4c2f": 0.006, "spatiotemporal_random": 0.001},
    }
    assert {name for name in NETWORKS if config(name).model.dropout != 0.5} == {
        "temporal_spatial",
        "temporal_spatial_few",
    }
    recipe = config("spatiotemporal_4c2f", "experiment=paper")
    assert (recipe.model.size, recipe.model.init, recipe.optimizer.lr) == ("paper", "published", 0.006)
    assert on_paper("temporal_spatial").style.dropout == 0.4


def test_published_initial_weights():
    weights = network("spatiotemporal_few", size="paper", init="published").state_dict()
    limit = math.sqrt(6 / (9 * 64 + 9 * 96))
    assert weights["maps.conv3.weight"].abs().max() == pytest.approx(limit, rel=1e-3)
    assert weights["maps.conv3.weight"].std() == pytest.approx(limit / math.sqrt(3), rel=0.02)
    assert weights["dense.fc1.weight"].abs().max() == pytest.approx(0.02, rel=1e-3)
    assert weights["dense.fc1.weight"].std() == pytest.approx(0.008796, rel=0.01)  # of a normal cut at 2σ
    weights |= network("rnn", init="published").state_dict()
    constants = {"maps.conv3.bias": 1, "dense.fc1.bias": 0.1, "logits.bias": 0, "drives.node2.bias": 0}
    for name, value in (constants | {"drives.node7.bias": 0.1, "cells.node3.tau": 0.1}).items():
        assert (weights[name] == value).all()


@pytest.mark.parametrize("name", ["temporal_spatial", "rnn_feedback"])
def test_touch_reaches_the_logits_through_the_published_initial_weights(name):
    """With input of unit strength they differ by about 1e-4 between examples, and training stays at chance."""
    model, x = network(name, size="paper", init="published").eval(), signals(rat_layout(), 3)
    model.fit_scaling([x])
    with torch.no_grad():
        assert 0.005 < model(x).std(dim=0).mean() < 1


@pytest.mark.parametrize("name", LEADERS)
def test_default_initial_weights_keep_the_signal_alive_and_the_loss_near_chance(name):
    model, x = network(name, classes=10).eval(), signals(rat_layout(), 4)
    model.fit_scaling([x])
    with torch.no_grad():
        logits = model(x)
    assert logits.std(dim=0).mean() > 0.002
    assert -logits.log_softmax(dim=1).mean() == pytest.approx(math.log(10), abs=0.5)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_parameter_gets_a_gradient_and_a_few_examples_are_overfitted(name):
    model = network(name, classes=4)
    x, labels = signals(model.layout, 4), torch.arange(4)
    model.fit_scaling([x])
    before = {key: value.clone() for key, value in model.named_parameters()}
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]

    # Under DDP one process may get a batch in which nothing is touched, and must still reduce every gradient.
    model(torch.zeros_like(x[:1])).sum().backward()
    assert all(parameter.grad is not None for parameter in trained)

    optimizer = torch.optim.Adam(trained, 0.02 if name == "spatiotemporal_random" else 2e-3, fused=True)
    for step in range(100):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        if loss < 0.1:
            break
        loss.backward()
        assert step or all(parameter.grad.any() for parameter in trained)
        optimizer.step()
    assert loss < 0.1
    assert model.eval()(x).argmax(dim=1).tolist() == labels.tolist()
    unchanged = {key for key, value in model.named_parameters() if torch.equal(value, before[key])}
    assert unchanged == (set(before) - {"logits.weight", "logits.bias"} if name == "spatiotemporal_random" else set())
