"""Trials as a rig saves them: under its own titles, each with its own length, and with a pole that comes and goes."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.protocol import Rig
from sim.protocols.trial_choice import while_tracked
from sim.protocols.trial_runner import TrialRunner
from sim.protocols.trial_table import Placement

ARRAY = sim.mouse_array(whiskers=["C2"])
POLE = {"mesh": "pole", "follicle": "C2", "x_mm": 8}
OPTIONS = {
    "constants": POLE,
    "columns": {"y_mm": ["motor", -0.001, 10], "arrive_time": "pole_in", "leave_time": "pole_out"},
    "approach": "below",
    "rate": 500,
}
HEADER = "start_time,stop_time,motor,pole_in,pole_out,outcome"
ROWS = [(10.0, 10.6, 9000, 10.1, 10.4, "hit"), (20.0, 20.8, 8500, 20.3, 20.6, "miss")]


@pytest.fixture
def table(tmp_path):
    def write(header=HEADER, rows=ROWS):
        (tmp_path / "trials.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return tmp_path / "trials.csv"

    return write


def trials_of(path, **options):
    protocol = sim.TrialProtocol.for_array(ARRAY, table=path, **OPTIONS | options)
    runner = TrialRunner(protocol, Rig(ARRAY, sim.measured_mechanics(ARRAY), sim.RodEngine()))
    return runner.trials(), runner.left_out


def test_each_trial_has_its_own_length_and_is_touched_only_while_the_pole_is_there(table):
    for (trial, bout), (start, stop, motor, up, down, outcome) in zip(
        sim.run_trials(table(), ARRAY, **OPTIONS), ROWS, strict=True
    ):
        assert bout.duration == pytest.approx(stop - start)
        assert dict(trial.columns) == {"motor": motor, "pole_in": up, "pole_out": down, "outcome": outcome}
        touches = start + bout.times[bout.touching[:, 0]]
        assert len(touches) > 10 and up < touches.min() and touches.max() < down + 0.1
        ends = start + bout.times + 0.001
        there = (ends >= up + 0.1) & (ends <= down)
        assert np.allclose(bout.object_poses[there, :3], ARRAY.base[0] + (8, 10 - motor / 1000, 0))


def test_an_nwb_file_gives_the_same_trials_as_its_table(table, tmp_path):
    from pynwb import NWBHDF5IO, NWBFile

    file = NWBFile("", "id", datetime(2020, 1, 1, tzinfo=UTC))
    titles = HEADER.split(",")
    for title in titles[2:]:
        file.add_trial_column(title, "")
    file.add_trial_column("lick_times", "", index=True)
    for row in ROWS:
        file.add_trial(**dict(zip(titles, row, strict=True)), lick_times=[row[0] + 0.5])
    with NWBHDF5IO(tmp_path / "session.nwb", "w") as io:
        io.write(file)
    saved, written = trials_of(tmp_path / "session.nwb", angles="none")[0], trials_of(table())[0]
    assert [each.to_dict() | {"line": 0} for each in saved] == [each.to_dict() | {"line": 0} for each in written]
    assert [sim.Trial.from_dict(each.to_dict()) for each in saved] == list(saved)
    with pytest.raises(sim.InputError, match=r"protocol\.angles=none"):
        trials_of(tmp_path / "session.nwb")
    with pytest.raises(sim.InputError, match=r"no table of intervals called epochs\. It has trials"):
        trials_of(tmp_path / "session.nwb", intervals="epochs")


def test_a_trial_is_cut_to_what_was_filmed_and_one_with_nothing_is_left_out(table, tmp_path):
    times = np.concatenate([np.arange(10.05, 10.5, 0.002), np.arange(20, 21, 0.002)])
    ramp = np.column_stack([times, 20 * (times % 10)])
    np.savetxt(tmp_path / "angles.csv", ramp, "%.4f", ",", header="time_s,C2_deg", comments="")
    rows = [ROWS[0], (15.0, 15.5, 9000, 15.1, 15.3, "hit"), (17.0, 17.5, "", 17.1, 17.3, "hit"), ROWS[1]]
    path, angles = table(rows=rows), tmp_path / "angles.csv"
    (late, whole), left_out = trials_of(path, angles=angles)
    assert left_out == {"1": "the whiskers were not tracked in it", "2": "it has no motor"}
    assert (whole.id, whole.number, whole.duration_s, whole.late_s) == ("3", 1, 0.8, 0)
    assert (late.start_s, late.duration_s, late.placement.arrive_s) == pytest.approx((10.048, 0.452, 0.052))
    _, bout = next(sim.run_trials(path, ARRAY, **OPTIONS, angles=angles))
    assert bout.angles_deg[:, 0, 0] == pytest.approx(78.5 + 20 * (0.048 + bout.times), abs=0.02)
    assert [trial.id for trial in trials_of(path, angles=angles, min_duration_s=0.5)[0]] == ["3"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0, 3), st.integers(2, 300), st.lists(st.tuples(st.floats(0, 3), st.floats(0.001, 0.5)), max_size=4))
def test_what_is_kept_of_a_trial_can_always_be_simulated(start, samples, gaps):
    times = np.arange(50, 300) / 100
    tracked = sim.Tracked(times, 0 * times, gaps={(first, first + length): "gap" for first, length in gaps})
    trial = sim.Trial(0, 0, "0", 1, "a", "a", "train", Placement("none", "C2"), (), start_s=start)
    kept = while_tracked(trial, tracked, samples, 200)
    if kept is not None:
        tracked.since(kept.start_s).require(kept.duration_s)
        assert 0 <= kept.late_s <= samples / 200 - kept.duration_s + 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {}}, "columns motor, pole_in, pole_out are not used, and could change the result"),
        ({"columns": {"y_m": "motor"}}, "names y_m, .* Did you mean y_mm"),
        ({"columns": {"y_mm": "steps"}}, "steps"),
        ({"columns": {"y_mm": ["motor", "big"]}}, r"\[title, scale, offset\]"),
        ({"constants": {"mesh": "pole"}}, "no column follicle.*protocol.constants"),
        ({"constants": POLE | {"y_mm": 2}}, "y_mm is given twice"),
        ({"constants": POLE | {"follicle": "Z9"}}, "protocol.constants gives follicle as 'Z9'"),
        ({"approach": None}, "say from which side"),
        ({"columns": {"y_mm": ["motor", 1e-4], "arrive_s": "pole_in"}, "ignore": "pole_out"}, "far outside the trial"),
        ({"columns": OPTIONS["columns"] | {"arrive_time": "pole_out", "leave_time": "pole_in"}}, "must leave after"),
        ({"min_duration_s": 5}, "no trial can be simulated"),
        ({"held_out": {"val": 0.5, "test": 0.5}}, "no trial to train on"),
    ],
)
def test_a_mistake_in_describing_the_rig_is_named(table, options, message):
    with pytest.raises(sim.InputError, match=message):
        trials_of(table(), **options)


@pytest.mark.parametrize("name", ["approach", "repeats", "yaw_deg", "diameter_mm", "split", "arrive_s", "stop_time"])
def test_no_slip_of_one_key_turns_a_setting_into_a_further_column(table, name):
    dropped = [name[:at] + name[at + 1 :] for at in range(len(name))]
    swapped = [name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1)]
    for slip in dropped + swapped:
        if slip.replace("_", "") != name.replace("_", ""):
            with pytest.raises(sim.InputError, match="ignore="):
                sim.run_trials(table(f"stimulus,mesh,{slip}", [("a", "none", 1)]), ARRAY)


def test_shares_of_each_class_are_held_out(table):
    path = table("type,lick", [("go" if k % 3 else "nogo", k % 2) for k in range(60)])
    options = {"columns": {"class": "type"}, "constants": {"mesh": "none"}, "held_out": {"val": 0.1, "test": 0.25}}
    trials, _ = trials_of(path, **options, phase_deg=[0, 360])
    for category, counts in (("go", [26, 4, 10]), ("nogo", [13, 2, 5])):
        splits = [trial.split for trial in trials if trial.category == category]
        assert [splits.count(split) for split in ("train", "val", "test")] == counts
