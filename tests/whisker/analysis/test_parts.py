import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import whisker
from tests.whisker.planted import grid_layout, write_planted
from tests.whisker.tiny_runs import tiny_dataset, tiny_run
from whisker.analysis import performance, representations
from whisker.analysis.accuracy import (
    accuracy,
    hits,
    lead,
    pooled_hits,
    quantile_bins,
    sets_of_examples,
    variance_of_a_seed,
)
from whisker.analysis.baselines import contact_counts, pushed
from whisker.analysis.categories import similar_classes
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.models import gather
from whisker.analysis.predictions import Predictions
from whisker.analysis.stimuli import matched, spread_over_classes
from whisker.analysis.verdicts import pooling
from whisker.report.content import Plot, Table
from whisker.report.files import distinct_file_names, save
from whisker.runs.run import Run, write_arrays


def test_the_interval_is_wilsons_for_independent_examples():
    correct = (np.arange(2000) < 500)[None]
    expected = stats.binomtest(500, 2000).proportion_ci(method="wilson")
    assert accuracy(correct, np.arange(2000)) == pytest.approx((0.25, *expected), abs=1e-4)


def test_intervals_and_tests_hold_their_level_when_an_objects_sweeps_are_alike():
    rng, objects, covered, different = np.random.default_rng(0), np.repeat(np.arange(30), 20), [], []
    for _ in range(400):
        first, second = (rng.random((1, 600)) < rng.beta(0.3, 0.7, 30)[objects] for _ in range(2))
        estimate = accuracy(first, objects)
        covered.append(estimate.low < 0.3 < estimate.high)
        different.append(lead(first, second, objects).p <= 0.05)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03) and np.mean(different) == pytest.approx(0.05, abs=0.03)


def test_seeds_that_disagree_widen_the_interval():
    seeds = np.arange(1000) < np.array([[300], [500], [700]])
    assert accuracy(seeds, np.arange(1000)).low < 0.25 < 0.45 < accuracy(seeds[1:2], np.arange(1000)).low


def test_equal_logits_score_chance():
    assert [hits(np.zeros((10, 10)), np.arange(10), top).mean() for top in (1, 5)] == [0.1, 0.5]


def test_pooling_adds_the_evidence_of_one_objects_examples():
    rng, objects = np.random.default_rng(0), np.random.default_rng(1).permutation(np.repeat(np.arange(3000), 5))
    labels = objects % 2
    logits = np.stack([np.zeros(len(labels)), (labels - 0.5) + rng.standard_normal(len(labels))], axis=1)
    sets = sets_of_examples(objects, 4, rng)
    correct, owners = pooled_hits(logits[None], labels, sets), objects[sets[:, 0]]
    assert sorted(owners) == list(range(3000)) and correct.mean() == pytest.approx(stats.norm.cdf(1), abs=0.02)


def test_accuracy_by_sweeps_seen_is_of_the_same_objects_throughout():
    """Objects with one example are always missed, and the others never."""
    objects = np.repeat(np.arange(10), [1] * 4 + [4] * 6)
    logits = np.where(objects < 4, -1.0, 1.0)[None, :, None] * [1, 0]
    predictions = Predictions(logits, {"object": objects, "unit": objects, "label": 0 * objects}, 3)
    points = pooling(predictions, 0.05, 0)
    assert [(point.sweeps, point.accuracy.value) for point in points] == [(3, 1), (6, 1), (12, 1)]


def test_the_variance_over_unequal_objects_is_the_jackknifes():
    rng, objects = np.random.default_rng(0), np.repeat(np.arange(40), [2, 3, 30, 9] * 10)
    gap = rng.normal(size=40)[objects] + rng.normal(size=len(objects))
    left_out = np.array([gap[objects != number].mean() for number in range(40)])
    error = np.sqrt(39 / 40 * np.sum((left_out - gap.mean()) ** 2))
    effective_objects = len(objects) ** 2 / np.sum(np.bincount(objects) ** 2)
    found = lead(gap[None], 0 * gap[None], objects)
    assert found.high - found.value == pytest.approx(stats.t.ppf(0.975, effective_objects - 1) * error)


@pytest.mark.parametrize("count", [2, 3, 8])
def test_a_few_objects_that_all_agree_do_not_make_a_lead_certain(count):
    objects = np.repeat(np.arange(count), 20)
    right = np.ones((1, len(objects)))
    assert (lead(right, 0 * right, objects).p <= 0.05) == (count == 8)
    assert lead(right, right, objects).high > 2 / count


def test_one_mistake_does_not_narrow_the_interval_of_a_few_objects():
    objects, correct = np.repeat(np.arange(6), 50), np.ones((1, 300), bool)
    correct[0, 0] = False
    assert accuracy(correct, objects).low < 0.05 ** (1 / 6)


def test_intervals_and_leads_of_two_seeds_hold_their_level():
    """Satterthwaite's degrees of freedom alone are wrong about 13% of the time here."""
    rng, objects, missed, different = np.random.default_rng(0), np.arange(400), [], []
    for _ in range(400):
        runs = rng.random((3, 400)) < rng.normal(0.5, 0.07, (3, 1))
        estimate = accuracy(runs[:2], objects)
        missed.append(not estimate.low < 0.5 < estimate.high)
        different.append(lead(runs[:2], runs[2:], objects, 0.05, variance_of_a_seed([runs[:2].mean(axis=1)])).p <= 0.05)
    assert np.mean(missed) < 0.075 and np.mean(different) < 0.075


def test_bins_and_samples_are_even():
    assert [mask.sum() for mask in quantile_bins(np.arange(100.0))] == [20] * 5
    assert [mask.sum() for mask in quantile_bins(np.array([3, 3, 3, 9]))] == [3, 1]
    classes = np.repeat([0, 1, 2], [50, 2, 10])
    assert np.bincount(classes[spread_over_classes(classes, 12, seed=0)]).tolist() == [5, 2, 5]


def test_affinity_propagation_finds_planted_groups_and_puts_the_undefined_last():
    rng, group = np.random.default_rng(0), np.arange(13) % 3
    rdm = squareform(pdist(10 * np.eye(3)[group] + rng.random((13, 3))))
    rdm[4] = rdm[:, 4] = np.nan
    *groups, last = similar_classes(rdm)
    assert sorted(map(sorted, groups)) == [[0, 3, 6, 9, 12], [1, 7, 10], [2, 5, 8, 11]] and last == [4]


def test_contacts_are_counted_for_each_whisker():
    signals = np.zeros((1, 1, 8, 2, 3, 2, 3))
    signals[0, 0, :, 0, 0, 0, 1] = [-1, -2, 0.01, 0, 3, 3, 1, 0]
    assert {name: value.ravel().tolist() for name, value in contact_counts(pushed(signals)).items()} == {
        "touches": [2, 0],
        "time in contact": [5, 0],
    }


def test_labels_find_objects_or_classes(tmp_path):
    manifest = write_planted(tmp_path, grid_layout(), classes=["mug", "Ring"])
    names = [
        "mug/a.off",
        "mug/b.off",
        "mug/10.stl",
        "mug/mug.obj",
        "Ring/a.off",
        "Ring/c.off",
        "Ring/d.off",
        "Ring/Ring.obj",
    ]
    manifest = replace(
        manifest, objects=tuple(replace(r, id=name) for r, name in zip(manifest.objects, names, strict=True))
    )
    found = matched(manifest, ["Ring/a.off", "B", "10", "c.off"])
    assert dict(zip(found.labels, found.objects, strict=True)) == {
        "Ring/a.off": (4,),
        "B": (1,),
        "10": (2,),
        "c.off": (5,),
    }
    classes = matched(manifest, ["ring", "mug"], "class")
    assert classes.objects == ((0, 1, 2, 3), (4, 5, 6, 7))
    # Four objects with one held-out group of four turns each: no training example is used.
    assert np.bincount(np.concatenate([stimulus for stimulus, _ in classes.batches(5)])).tolist() == [16, 16]
    for labels, message in (
        (["a", "b"], "'a' could be any of 'Ring/a.off', 'mug/a.off'"),
        (["b", "b.off"], "both name the object 'mug/b.off'"),
        (["mug", "Ring"], "could name object or class"),
        (["b", "c", "pole"], r"1 of the recordings' 3 stimulus labels match no object .*'pole'"),
    ):
        with pytest.raises(whisker.InputError, match=message):
            matched(manifest, labels)


def test_a_silent_layer_is_reported_and_left_out(tmp_path, runs):
    run = Run.open(shutil.copytree(runs / "=ts0", tmp_path / "run"))
    stored = run.rdms("val")
    stored.rdms[0] = stored.rdms[1, 2] = stored.rdms[1, :, 2] = np.nan
    write_arrays(run.path / "rdms" / "val.npz", vars(stored))
    section = representations.analyse(Evaluation(gather(run.path, []), tmp_path, max_objects=0))
    assert f"too few distances to compare: {stored.layers[0]} of run." in section.findings[-1]
    assert f"left out, in {stored.layers[1]} of run (1)." in section.notes[-1]
    (points,) = (item.rows for item in section.items if isinstance(item, Table) and item.name == "mds")
    assert [row[2] for row in points] == list(stored.layers[1:]) and np.isfinite([row[3:] for row in points]).all()


def test_the_papers_values_stand_beside_ours_on_its_task_only(tmp_path):
    layout = replace(grid_layout(3, 3, samples=110), array="rat", mechanics="paper", turns=1)
    options = {"objects": {"train": 1, "dev": 0, "test": 0}, "groups": {"train": 1}, "per_shard": 200}
    data = tiny_dataset(tmp_path / "data", layout=layout, classes=117, **options)
    run = tiny_run(tmp_path / "run", data, "trainer.max_epochs=1", "batch_size=32")
    section = performance.analyse(Evaluation(gather(run.path, []), tmp_path))
    figure, table = section.items[:2]
    assert isinstance(figure, Plot) and "published" in [text.get_text() for text in figure.figure.legends[0].texts]
    assert table.rows[0][-2:] == [0.137, 0.412] and "11 simulated seconds" in section.notes[0]


def test_a_table_file_keeps_text_as_text_and_undefined_as_empty(tmp_path):
    row = ["=1+1", " @x", "-3", "-x", "a,b", -0.5, float("nan"), None]
    save(Table("t", "", "", ["+"] * len(row), [row]), tmp_path)
    assert (tmp_path / "tables" / "t.csv").read_text().splitlines()[1] == "'=1+1,' @x,-3,'-x,\"a,b\",-0.5,,"
    assert list(distinct_file_names(["../a", "A", "b/"]).values()) == ["a.1", "A.2", "b"]


def test_a_lead_has_the_paired_t_interval():
    first, second = np.random.default_rng(0).random((2, 1, 40))
    expected = stats.ttest_rel(first[0], second[0])
    found = lead(first, second, np.arange(40))
    assert found[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_single_seeds_borrow_the_spread_of_other_models_seeds():
    """Each run is better or worse on every object alike, which objects alone would take for a real difference."""
    rng, objects, alone, borrowed = np.random.default_rng(0), np.arange(200), [], []
    for _ in range(400):
        first, second, *others = rng.normal(0, 0.05, (12, 1, 1)) + rng.normal(0, 0.1, (12, 1, 200))
        spread = variance_of_a_seed(np.reshape(others, (2, 5, -1)).mean(axis=2))
        alone.append(lead(first, second, objects).p <= 0.05)
        borrowed.append(lead(first, second, objects, of_a_seed=spread).p <= 0.05)
    assert np.mean(alone) > 0.6 and np.mean(borrowed) == pytest.approx(0.05, abs=0.03)
