"""A report says what its own run held out, and counts the right things as samples."""

import re
import shutil

import numpy as np
import pytest
from scipy import stats

import sim
import whisker
from tests.whisker.analysis.evaluating import evaluate
from tests.whisker.tiny_runs import tiny_dataset, tiny_run
from whisker.analysis import conclusions, overview, performance
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.held_out import Sampling, own_split
from whisker.analysis.models import gather
from whisker.analysis.predictions import Predictions
from whisker.analysis.verdicts import is_above_guessing
from whisker.generation.job import make_dataset
from whisker.generation.recipe import Recipe
from whisker.generation.trials import TrialPlan
from whisker.report.content import Plot
from whisker.shards.manifest import Manifest

NETWORK = "spatiotemporal_1c0f"
CALLED_NEW = re.compile(r"never trained on|new objects|held-out objects|new sweeps|no training trials")


def trials_run(folder, rows):
    """A run on trials at poles, from rows of (stimulus, class, split, distance, phases, repeats)."""
    lines = [
        f"{stimulus},{name},{split},pole,C2,{distance},right,{phase},{repeats}"
        for stimulus, name, split, distance, phases, repeats in rows
        for phase in phases
    ]
    header = "stimulus,class,split,mesh,follicle,x_mm,approach,phase_deg,repeats"
    (folder / "trials.csv").write_text("\n".join([header, *lines]))
    array = sim.mouse_array(whiskers=["C2"])
    protocol = sim.TrialProtocol.for_array(array, table=folder / "trials.csv", duration=0.2, rate=100)
    make_dataset(TrialPlan.of(Recipe(array, sim.measured_mechanics(array), protocol, sim.RodEngine())), folder / "data")
    return tiny_run(folder / "run", folder / "data", f"model={NETWORK}", "batch_size=4", "trainer.max_epochs=3")


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """Every val trial is a copy of a training trial. Of each pole's 16 test trials, 6 are, and the rest are 5 pairs."""
    rows = []
    for name, distance in ("near", 6), ("far", 10):
        rows.append((name, name, "train", distance, range(0, 160, 20), 1))
        rows.append((name, name, "val", distance, [0, 20], 1))
        rows.append((name, name, "test", distance, [0, 20, 40, 10, 30, 50, 70, 90], 2))
    return trials_run(tmp_path_factory.mktemp("trials"), rows)


def evaluation_of(run, folder, **options):
    return Evaluation(gather(run.path, []), folder, **options)


def words(section):
    return " ".join([*section.findings, *section.notes, *(item.caption for item in section.items)])


def test_trials_of_known_stimuli_are_not_called_new(trials, tmp_path):
    evaluation = evaluation_of(trials, tmp_path)
    described, scored = words(overview.analyse(evaluation)), words(performance.analyse(evaluation))
    assert "the user's own" in described and "Each of the 4 val trials is an exact copy" in described
    assert "held-out trials of stimuli that were trained on" in scored and "intervals over trials" in scored
    assert not CALLED_NEW.search(described + scored) and "object" not in scored.replace("object size", "")


def test_copies_of_training_trials_are_left_out_and_others_count_once(trials, tmp_path):
    section = performance.analyse(evaluation_of(trials, tmp_path))
    assert "12 of the 32 test trials" in section.findings[0] and "only 10 distinct signals" in section.findings[0]
    train, test = (whisker.open_sweeps(trials.record.dataset["location"], split) for split in ("train", "test"))
    trained = {example.signals.tobytes() for example in train}
    guesses = trials.predictions("test")["logits"].argmax(axis=1)
    right = {example.signals.tobytes(): guesses[example.index] == example.label for example in test}
    fresh = [is_right for signals, is_right in right.items() if signals not in trained]
    assert len(fresh) == 10 and "of 10 examples" in section.findings[1]
    assert section.metrics[f"performance/{NETWORK}/top1"] == pytest.approx(np.mean(fresh))


def test_nothing_is_concluded_from_a_split_of_copies(trials, tmp_path):
    evaluation = evaluation_of(trials, tmp_path)
    section = performance.analyse(evaluation, "val")
    assert len(section.findings) == 1 and "No conclusion is drawn" in section.findings[0]
    assert np.isnan(section.metrics[f"performance/{NETWORK}/top1_low"])
    evaluation.models["again"] = evaluation.models[NETWORK]
    planned = conclusions.analyse(evaluation, {"mine": [[NETWORK, "again"]]}, "val")
    assert planned.findings == section.findings and not planned.metrics


def test_without_its_shards_a_run_with_copies_asks_for_them(trials, tmp_path):
    data = trials.path.parent / "data"
    expected = performance.analyse(evaluation_of(trials, tmp_path)).findings
    shutil.move(data, tmp_path / "moved")
    try:
        (finding,) = performance.analyse(evaluation_of(trials, tmp_path)).findings
        found = performance.analyse(evaluation_of(trials, tmp_path, stimuli=Manifest.read(tmp_path / "moved")))
    finally:
        shutil.move(tmp_path / "moved", data)
    assert "include 12 exact copies" in finding and "stimuli=DATASET" in finding and "No conclusion" in finding
    assert found.findings == expected


def test_test_trials_that_copy_the_val_trials_which_chose_the_epoch_are_left_out(tmp_path):
    rows = []
    for name, distance in ("near", 6), ("far", 10):
        phases = {"train": [0, 40, 80], "val": [20, 60], "test": [20, 10, 50]}
        rows += [(name, name, split, distance, own, 1) for split, own in phases.items()]
    run = trials_run(tmp_path, rows)
    for _ in ("with its shards", "without"):
        val, test = (own_split(evaluation_of(run, tmp_path), run, split) for split in ("val", "test"))
        assert test.copies == "Exact copies of validation trials, which test nothing, are 2 of the 6 test trials."
        assert test.sampling.of(run.predictions("test"))[0].sum() == 4
        assert not val.copies and val.sampling.of(run.predictions("val"))[0].all()
        shutil.rmtree(tmp_path / "data", ignore_errors=True)


def test_a_stimulus_is_new_only_if_it_had_no_training_trials(tmp_path):
    rows = [(f"at{x}", name, "train", x, [0, 40, 80], 1) for name, x in (("near", 6), ("far", 10))]
    rows += [("at7", "near", "val", 7, [0], 3), ("at9", "far", "val", 9, [0, 40], 1)]
    rows += [("at6", "near", "test", 6, [20, 60], 1), ("at9", "far", "test", 9, [20, 60], 1)]
    run = trials_run(tmp_path, rows)
    for _ in ("with its shards", "without"):
        val, test = (own_split(evaluation_of(run, tmp_path), run, split) for split in ("val", "test"))
        assert val.where == "trials of stimuli that had no training trials"
        assert test.where == "held-out trials of 2 stimuli, 1 of them trained on"
        counts, units = val.sampling.of(run.predictions("val"))
        assert (counts.sum(), len(set(units))) == (3, 2)
        assert len(set(test.sampling.of(run.predictions("test"))[1])) == 3
        shutil.rmtree(tmp_path / "data", ignore_errors=True)


def test_170_of_201_trials_of_ten_stimuli_are_clearly_above_guessing():
    """Two stimuli get all the mistakes. So the score says much of further trials, and little of further stimuli."""
    stimuli, numbers = np.minimum(np.arange(201) // 20, 9), np.arange(201)
    logits = np.eye(2)[np.where(numbers < 31, 1 - stimuli % 2, stimuli % 2)]
    facts = {"object": stimuli, "label": stimuli % 2, "index": numbers}
    known, new = (
        Predictions.counted(logits[None], facts, Sampling(np.full(10, is_known), numbers), 1)
        for is_known in (True, False)
    )
    assert is_above_guessing(known, 0.05) and new.accuracy(1, 0.05).low < 0.6
    expected = stats.binomtest(170, 201).proportion_ci(method="wilson")
    assert known.accuracy(1, 0.05)[1:] == pytest.approx(expected, abs=0.002)


def test_a_run_with_only_val_says_that_val_chose_its_epoch(tmp_path):
    data = tiny_dataset(tmp_path / "data", objects={"train": 3, "dev": 0, "test": 0}, classes=2)
    evaluation = evaluation_of(tiny_run(tmp_path / "run", data), tmp_path)
    sections = overview.analyse(evaluation), performance.analyse(evaluation)
    said = " ".join(map(words, sections))
    assert "new sweeps of the training objects" in said and "chose the best of 2 epochs" in said
    assert "never trained on" not in said and "dev" not in said and "Boxes" not in said
    # Two classes have one distance, so their RDMs have no reliability to draw.
    assert "reliability of the RDMs is undefined" in said
    for plot in (item for section in sections for item in section.items if isinstance(item, Plot)):
        for axes in plot.figure.axes:
            has_points = any(np.isfinite(np.asarray(line.get_ydata(), float)).any() for line in axes.lines)
            assert has_points or axes.images or axes.patches or axes.collections, plot.name


def test_other_stimuli_are_said_to_hold_training_objects_where_they_do(tmp_path, dataset, runs):
    classes = Manifest.read(dataset).classes
    other = tiny_dataset(tmp_path / "other", classes=classes, seed=1, objects={"train": 3})
    for split, expected in ("val", "(18 objects, 12 of them trained on)"), ("test", "(6 objects, none of them"):
        options = "analysis=performance", f"analysis.performance.split={split}"
        assert expected in evaluate(tmp_path / split, [runs / "=ts0"], *options, stimuli=other).text
