"""Tables of trials: objects stand exactly where the table says, and each fault is named by its line."""

import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sim
from sim.protocols.trial_table import trials_from_table
from tests.sim.rigs import BLOCK, write_stl

ARRAY = sim.mouse_array(whiskers=["C1", "C2"])
C2 = ARRAY.base[1]
SHORT = {"array": ARRAY, "duration": 0.1, "rate": 200}


@pytest.fixture
def table(tmp_path):
    write_stl(tmp_path / "block.stl", BLOCK)
    write_stl(tmp_path / "my parts" / "inches.stl", BLOCK, 1 / 25.4)
    (tmp_path / "empty.stl").touch()
    (tmp_path / "angles.csv").write_text("time_ms,C2\n" + "".join(f"{5 * k},{k}\n" for k in range(60)))

    def write(*lines):
        (tmp_path / "trials.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "trials.csv"

    return write


def assert_alike(bout, expected):
    assert expected.touching.any()
    np.testing.assert_allclose(bout.signals, expected.signals, atol=2e-3 * np.abs(expected.signals).max())


def test_a_mesh_keeps_its_size_and_origin_in_any_unit(table):
    path = table(
        "Stimulus;Mesh;Unit;Follicle;X (mm);Y (mm);Yaw (deg);vy_mm_s",
        "a;block.stl;mm;C2;5,5;2;-10;-20",
        "b;my parts\\inches.stl;Inches;c2;5,5;2;-10;-20",
    )
    expected = sim.whisk(BLOCK.placed(np.add(C2, (5.5, 2, 0)), -10), (0, -20, 0), **SHORT)
    for _, bout in sim.run_trials(path, **SHORT):
        assert_alike(bout, expected)
        np.testing.assert_allclose(bout.object_poses[-1, :3], np.add(C2, (5.5, 0, 0)), atol=1e-9)


def test_turns_are_roll_then_pitch_then_yaw(table):
    path = table("stimulus,mesh,follicle,x_mm,yaw_deg,pitch_deg,roll_deg", "a,pole,C2,500,90,90,90")
    [(_, bout)] = sim.run_trials(path, **SHORT)
    # x rolls down to -z, pitches up to y, and yaws left to -x; z rolls to x, and yaws to y.
    turned = Rotation.from_quat(bout.object_poses[0, 3:]).apply([(1, 0, 0), (0, 0, 1)])
    np.testing.assert_allclose(turned, [(-1, 0, 0), (0, 1, 0)], atol=1e-12)


def test_each_row_may_have_its_own_motion(table, tmp_path):
    path = table(
        "stimulus,mesh,follicle,x_mm,y_mm,approach,motion,angles,angles_start_s,frequency_hz,vx_mm_s,move_s,diameter_mm",
        "filmed,pole,C2,8,5,,,angles.csv,0.1,,,,2",
        "fast,wall,C2,9,0,right,whisk,,,20,,,",
        "pushed,wall,D2,9,0,right,passive,,,,-40,0.05,",
        "air,none,,,,,,,,,,,",
    )
    filmed, fast, pushed, air = (bout for _, bout in sim.run_trials(path, **SHORT))
    tracked = sim.Tracked([0, 0.1], [20, 40])
    assert_alike(filmed, sim.whisk(sim.pole(2).placed(np.add(C2, (8, 5, 0))), angles=tracked, **SHORT))
    assert_alike(fast, sim.whisk(sim.wall().placed(np.add(C2, (9, 0, 0))), approach="right", frequency_hz=20, **SHORT))
    trimmed = ARRAY.whole.base[ARRAY.whole.find("D2")[0]]  # its follicle is still there
    np.testing.assert_allclose(pushed.object_poses[9:, :3], [np.add(trimmed, (7, 0, 0))] * 11, atol=1e-9)
    assert not np.ptp(pushed.angles_deg, axis=0).any()
    np.testing.assert_array_equal(air.signals, sim.whisk(**SHORT).signals)


def test_a_built_in_shape_faces_the_animal_from_either_side(table):
    path = table("stimulus,mesh,follicle,x_mm,approach", "r,convex,RC2,9,right", "l,convex,LC2,-9,left")
    options = SHORT | {"array": sim.mouse_array("both", ["C2"])}
    right, left = (bout for _, bout in sim.run_trials(path, **options))
    assert right.touching.any(axis=0).tolist() == [True, False]
    np.testing.assert_array_equal(left.touching, right.touching[:, ::-1])


def test_repeats_are_numbered_and_vary_by_the_seed_alone(table):
    path = table("trial,stimulus,mesh,repeats,notes", "t7,a,none,2,", "t8,b,none,,late", "t9,a,none,1,")
    runs = [list(sim.run_trials(path, seed=seed, phase_deg=(0, 360), **SHORT)) for seed in (0, 0, 1)]
    found = [(trial.number, trial.id, trial.stimulus, trial.repeat, trial.split) for trial, _ in runs[0]]
    assert found == [
        (n, *rest, "train")
        for n, rest in enumerate(zip(["t7/0", "t7/1", "t8", "t9"], "aaba", [0, 1, 0, 2], strict=True))
    ]
    first, again, other = ([bout.angles_deg[0, 0, 0] for _, bout in run] for run in runs)
    assert first == again and len({*first, *other}) == 8


@pytest.mark.parametrize(
    ("rows", "options", "warning"),
    [
        (
            ["a,none,,,train", "b,pole,,,train", "a,none,,,train"],
            {},
            "1 of 3 trials will be exact copies .* 2 and 4. To",
        ),
        (["a,none,,,train", "a,none,,,train", "a,none,,,test"], {}, "2 of 3 .* 2 and 4. Those are in train and test"),
        (["a,none,passive,,train"], {"repeats": 2, "phase_deg": (0, 360)}, "the repeats of line 2"),
        (["a,none,,angles.csv,train"], {"repeats": 2, "phase_deg": (0, 360)}, "the repeats of line 2"),
        (["a,none,,,train", "a,none,,,test", "a,none,passive,,test"], {"phase_deg": (0, 360)}, "^$"),
    ],
)
def test_trials_that_will_be_copies_are_named(table, caplog, rows, options, warning):
    path = table("stimulus,mesh,motion,angles,split,follicle", *(f"{row},C2" for row in rows))
    sim.run_trials(path, **SHORT, **options)
    assert re.search(warning, caplog.text)


def test_a_session_keeps_its_clock_and_need_not_be_filmed_between_trials(table, tmp_path):
    frames = [f"{onset + k / 200:.3f},{k + onset - 100}" for onset in (100, 103, 120) for k in range(20)]
    frames[-9] = "120.055,"
    (tmp_path / "session.csv").write_text("\n".join(["time_s,C2", *frames]))
    options = SHORT | {"angles": tmp_path / "session.csv"}

    def run(*starts):
        path = table("stimulus,mesh,angles_start_s", *(f"a,none,{start}" for start in starts))
        return [bout.angles_deg[:, 1, 0] - 78.5 for _, bout in sim.run_trials(path, **options)]

    np.testing.assert_allclose(run(103, 100), [np.arange(20) + 3.5, np.arange(20) + 0.5], atol=0.01)
    for start, message in [
        (103.05, "line 42: time_s is '120.000'; that is 16.9.? s after the last frame"),
        (120, "line 53: C2 is empty"),
        (3, "cover 100 to 120.1 s, and 3 to 3.1 s are needed"),
        ("", "line 22: time_s is '103.000'"),
    ]:
        with pytest.raises(sim.InputError, match=rf"trials.csv, line 2 \(a\): .*session.csv.*{message}"):
            run(start)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("follicle", "a,pole,Z9", "line 2: follicle is 'Z9'; the array 'mouse' has no such whisker"),
        ("x_mm", "a,pole,5", "line 2: there is no column follicle"),
        ("follicle", ",pole,C2", "line 2: stimulus is empty"),
        ("follicle", "a,pol,C2", "line 2: mesh is 'pol'; there is no file .*built-in ones are pole"),
        ("follicle,unit", "a,block.stl,C2,", "line 2: unit is empty; most mesh files do not record"),
        ("follicle,unit", "a,block.stl,C2,ft", "line 2: unit is 'ft'; it must be one of mm"),
        ("follicle,unit", "a,block.stl,C2,mm\nb,block.stl,C2,m", r"line 3 \(b\): With the unit m, .* mm across"),
        ("follicle,unit", "a,block.stl,C2,um", r"line 2 \(a\): With the unit um, .*It would be .* mm in mm"),
        ("follicle,unit", "a,wall,C2,cm", "line 2: unit is 'cm'; the built-in wall is in mm"),
        ("follicle,unit", "a,empty.stl,C2,mm", r"line 2 \(a\): .*empty.stl: it is empty"),
        ("follicle,unit,diameter_mm", "a,block.stl,C2,mm,3", "line 2: diameter_mm is '3'; block.stl has no such"),
        ("follicle,x_mm", "a,pole,C2,5 mm", "line 2: x_mm is '5 mm'"),
        ("follicle,x_mm", "a,pole,C2,5\nb,pole,C2,", "line 3: x_mm is empty; an object needs its place"),
        ("follicle,x_cm", "a,pole,C2,1", "no column x_cm. Call it x_mm"),
        ("follicle,aproach", "a,pole,C2,left", "no column aproach. Call it approach"),
        ("follicle,distance_mm", "a,pole,C2,9", r"distance_mm is not used.*protocol.ignore=\[distance_mm\]"),
        ("set", "a,none,test", "no column set. Call it split"),
        ("follicle,approach", "a,pole,C2,up", "line 2: approach is 'up'"),
        ("amplitude_deg", "a,none,100", r"line 2 \(a\): amplitude_deg is 100"),
        ("angles", "a,none,absent.csv", "line 2: angles is 'absent.csv'; there is no file"),
        ("angles,angles_start_s", "a,none,angles.csv,0.25", r"line 2 \(a\): .*cover 0 to 0.3 s, and 0.25 to 0.35 s"),
        ("angles_start_s", "a,none,0.1", r"line 2 \(a\): .*no angles.*protocol.angles=FILE"),
        ("angles,motion", "a,none,angles.csv,passive", "line 2: angles is 'angles.csv'; passive whiskers"),
        ("repeats", "a,none,1.5", "line 2: repeats is '1.5'"),
        ("repeats", "a,none,1e12", "the limit is 100,000"),
        ("split", "a,none,train\nb,none,", "line 3: split is empty"),
        ("class", "a,none,x\na,none,y", "line 3: class is 'y'; an earlier row"),
        ("trial", "a,none,1\nb,none,1", "line 3: trial is '1'; line 2 has that name too"),
    ],
)
def test_a_fault_is_named_before_anything_is_simulated(table, header, row, message):
    with pytest.raises(sim.InputError, match=f"trials.csv.*{message}"):
        sim.run_trials(table(f"stimulus,mesh,{header}", row), **SHORT)


def test_a_duration_between_samples_is_refused_with_one_that_works(table):
    path = table("stimulus,mesh", "a,none")
    with pytest.raises(sim.InputError, match=r"duration is 0.25; .* such as 0.254545\."):
        sim.run_trials(path, ARRAY, duration=0.25)
    [(_, bout)] = sim.run_trials(path, ARRAY, duration=0.254545)
    assert bout.times[-1] == pytest.approx(27.5 / 110, rel=1e-12)


def test_a_follicle_on_two_sides_must_be_told_apart(table):
    with pytest.raises(sim.InputError, match="say which: RC2 or LC2"):
        trials_from_table(table("stimulus,mesh,follicle", "a,pole,C2"), sim.mouse_array("both"))


def test_a_labs_own_records_need_no_option_and_other_columns_can_be_ignored(table):
    path = table("stimulus,mesh,Mouse ID,outcome,comments,x_cm,laser", "a,none,7,hit,late,1,on")
    [trial] = trials_from_table(path, ARRAY, ignore=["x_cm", "las*"])
    assert trial.stimulus == "a"


def test_options_for_reading_reach_both_tables_and_are_recorded_only_if_set(table, tmp_path):
    (tmp_path / "raw.csv").write_text("time_s,w0,p\n0,0.1,1\n0.1,0.1,1\n")
    path = table("stimulus,mesh,angles,laser", "a,none,raw.csv,on")
    options = {"angle_unit": "rad", "whisker_names": {"w0": "C2"}, "ignore": ("p", "laser")}
    [(_, bout)] = sim.run_trials(path, **SHORT, **options)
    assert bout.angles_deg[:, 1, 0] == pytest.approx(78.5 + np.degrees(0.1))
    plain, chosen = (sim.TrialProtocol(table=path, **own).to_dict() for own in ({}, options))
    assert plain.keys().isdisjoint(options) and chosen == plain | options


def test_a_unit_must_agree_with_the_one_that_the_mesh_file_gives(table, tmp_path):
    (tmp_path / "card.obj").write_text("# units: cm\nv 0 0 0\nv 2 0 0\nv 0 1 0\nf 1 2 3\n")
    for name, scale in (("metres", 1e-3), ("own_numbers", 1)):
        write_stl(tmp_path / f"{name}.glb", BLOCK, scale)

    def check(mesh, unit, **options):
        sim.run_trials(table("stimulus,mesh,unit,follicle", f"a,{mesh},{unit},C2"), **SHORT, **options)

    check("card.obj", "cm")
    with pytest.raises(sim.InputError, match=r"line 2 .*says mm, .* 2 mm across, but the file says cm.*\[file_unit\]"):
        check("card.obj", "mm")
    check("card.obj", "mm", ignore="file_unit")
    check("metres.glb", "m")
    check("own_numbers.glb", "mm")
    with pytest.raises(sim.InputError, match="the format says m"):
        check("metres.glb", "in")
