"""What a report says of two models' RDMs, beside the same networks untrained."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from tests.whisker.analysis.evaluating import evaluate
from tests.whisker.tiny_runs import tiny_run
from whisker.analysis import model_pairs, separation
from whisker.analysis.models import NamedRun


def test_networks_that_learned_nothing_are_not_said_to_have_learned_to_differ(tmp_path, dataset, monkeypatch):
    barely = "optimizer.lr=1e-9", "trainer.max_epochs=1", "trainer.limit_train_batches=1", "test=false"
    for model in "temporal_spatial_few", "rnn_feedback":
        for seed in range(4):
            tiny_run(tmp_path / "runs" / f"{model}{seed}", dataset, f"model={model}", f"seed={seed}", *barely)
    options = "analysis=representations", "analysis.representations.drawn=0"
    flagged = evaluate(tmp_path / "flagged", [tmp_path / "runs"], *options)
    assert "supports no conclusion" in flagged.text and "learn to represent" not in flagged.text

    monkeypatch.setattr(NamedRun, "problem", None)  # the control must hold too if such runs pass for sound
    report = evaluate(tmp_path / "out", [tmp_path / "runs"], *options)
    (trained,), (untrained,) = report.table("separation"), report.table("separation_control")
    assert float(trained["p"]) == float(untrained["untrained_p"]) == pytest.approx(2 / 70)
    for distance in "between", "within":
        assert float(untrained[f"untrained_{distance}"]) == pytest.approx(float(trained[distance]), abs=1e-3)
    assert "their architectures alone may explain it" in report.text and "learn to represent" not in report.text
    assert not list(report.folder.glob(".untrained-*"))
    after, before = report.table("convergence")
    for column in "early_between", "middle_within", "top_between":
        assert float(after[column]) == pytest.approx(float(before[column]), abs=1e-3)


def apart(models, gap):
    """The distances between six seeds each of some models, which lie along a line."""
    points = np.random.default_rng(gap).standard_normal((6 * models, 20))
    points[:, 0] += gap * np.repeat(np.arange(models), 6)
    return squareform(pdist(points))


@pytest.mark.parametrize(
    ("models", "trained", "untrained", "told"),
    [
        (2, 30, 8, "a and b learn to represent objects differently"),
        (2, 8, 30, "not clearly better than they do untrained"),
        (2, 30, None, "says nothing of what they learned"),
        (2, 0, 8, "cannot tell a and b apart"),
        (4, 30, 8, "6 of 6 pairs of models differ by more than their seeds do. Of those, 6 differ by more than"),
        (4, 8, 30, "None is shown to differ by more than it does untrained"),
    ],
)
def test_the_findings_claim_only_what_survives_the_control(models, trained, untrained, told):
    groups = {name: list(range(6 * number, 6 * number + 6)) for number, name in enumerate("abcd"[:models])}
    control = None if untrained is None else apart(models, untrained)
    pairs = model_pairs.tested_pairs(apart(models, trained), control, groups, level=0.05, seed=0)
    assert told in " ".join(separation._findings(pairs, 0.05))
