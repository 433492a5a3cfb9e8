import pytest

from tests.whisker.analysis.evaluating import evaluate
from tests.whisker.tiny_runs import tiny_run

TS, RNN, GUESS = "temporal_spatial_few", "rnn_feedback", "spatiotemporal_random"


@pytest.fixture(scope="module")
def guesser(tmp_path_factory, dataset):
    out = tmp_path_factory.mktemp("guesser") / "run"
    return tiny_run(out, dataset, f"model={GUESS}", "optimizer.lr=1e-9", "trainer.max_steps=1").path


def test_a_planted_lead_holds_and_its_opposite_is_reversed(tmp_path, runs, guesser):
    claims = [f"+analysis.conclusions.claims.{each}" for each in (f"up=[[{TS},{GUESS}]]", f"down=[[{GUESS},{TS}]]")]
    report = evaluate(tmp_path / "out", [runs, guesser], "analysis=[performance,conclusions]", *claims)
    up, down = report.table("conclusions")
    gap = report.metrics[f"performance/{TS}/top1"] - report.metrics[f"performance/{GUESS}/top1"]
    assert 0 < float(up["low"]) < float(up["lead"]) == pytest.approx(gap) == -float(down["lead"])
    assert float(up["p_corrected"]) == pytest.approx(2 * float(up["p"]))
    assert "“Up” holds" in report.text and "“Down” is reversed" in report.text
    assert f"With one seed of {GUESS}, the tests assume that seeds vary as those of" in report.text


def test_single_runs_settle_no_claim_about_architectures(tmp_path, runs):
    claim = f"+analysis.conclusions.claims.up=[[{TS},{RNN}]]"
    report = evaluate(tmp_path / "out", [runs / "=ts0", runs / "<i>rnn0"], "analysis=conclusions", claim)
    assert "“Up” needs more seeds" in report.text and "intervals over objects." in report.text


def test_a_claim_with_an_untested_pair_holds_only_in_part(tmp_path, runs, guesser):
    claim = f"+analysis.conclusions.claims.up=[[{TS},{GUESS}],[{TS},rnn]]"
    report = evaluate(tmp_path / "out", [runs, guesser], "analysis=conclusions", claim)
    assert "“Up” holds in only 1 of 2" in report.text and f"Not among the runs: {TS} against rnn." in report.text


def test_a_model_with_one_seed_costs_the_others_no_significance(tmp_path, runs, guesser):
    report = evaluate(tmp_path / "out", [runs, guesser], "analysis=representations", "analysis.representations.drawn=0")
    p = {frozenset((row["model_a"], row["model_b"])): float(row["p_corrected"]) for row in report.table("separation")}
    assert p.pop(frozenset((TS, RNN))) == pytest.approx(2 / 70) and set(p.values()) == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "No claim's two models"), (["+analysis.conclusions.claims.mine=[a,b]"], "mine must list pairs of models")],
)
def test_claims_that_cannot_be_tested_are_refused(tmp_path, guesser, options, message):
    with pytest.raises(SystemExit, match=message):
        evaluate(tmp_path / "out", [guesser], "analysis=conclusions", *options)


def test_a_model_that_is_not_among_the_runs_cannot_be_compared(tmp_path, guesser):
    with pytest.raises(SystemExit, match="models must list some of these runs' models"):
        evaluate(tmp_path / "out", [guesser], "analysis=representations", "analysis.representations.models=[other]")
