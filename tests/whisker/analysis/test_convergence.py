"""Whether top layers converge while middle ones diverge, with layers that are planted in a plane."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from whisker.analysis.convergence import add_convergence
from whisker.analysis.rdm_space import Space
from whisker.report.content import Section

SEEDS = [SimpleNamespace(name=f"{model}{seed}", model=model) for model in "ab" for seed in range(5)]
SAME, MIDDLE_APART, ALL_APART, TOP_APART = (0, 0, 0), (0, 3, 1), (3, 3, 3), (0, 1, 3)


def planted(gaps, jitter=0.1):
    """Six layers, 100 apart. In each third, those of model b lie beside those of model a by its gap."""
    points = [(seed, str(layer)) for seed in SEEDS for layer in range(6)]
    places = np.array([[100 * int(layer), gaps[int(layer) // 2] * (seed.model == "b")] for seed, layer in points])
    return Space(points, squareform(pdist(places + jitter * np.random.default_rng(0).standard_normal(places.shape))))


def reported(trained, untrained):
    section = Section("")
    add_convergence(SimpleNamespace(level=0.05, seed=0), SEEDS, trained, untrained, section)
    return section


def test_the_table_has_the_planted_gap_of_each_third():
    (table,) = reported(planted((1, 5, 2), jitter=0), None).items
    assert table.rows[0][3:9] == pytest.approx([1, 0, 5, 0, 2, 0])


@pytest.mark.parametrize(
    ("trained", "untrained", "told"),
    [
        (MIDDLE_APART, SAME, "differ more than their top layers do (p = 0.0079). In the untrained networks that"),
        (MIDDLE_APART, MIDDLE_APART, "So do those of the untrained networks"),
        (SAME, SAME, "are not shown to differ more"),
        (ALL_APART, SAME, "are not shown to differ more"),
        (TOP_APART, MIDDLE_APART, "are not shown to differ more"),
    ],
)
def test_the_finding_follows_the_planted_layers(trained, untrained, told):
    (finding,) = reported(planted(trained), planted(untrained)).findings
    assert told in finding
