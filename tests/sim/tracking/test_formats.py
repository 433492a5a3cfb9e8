"""One known movement, saved as each tracker and lab saves it, reads back the same."""

import json
import pickle
import struct
from datetime import UTC, datetime

import h5py
import hdf5storage
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import sim
from sim.files.plain_pickle import plain_data
from sim.tables import large
from tests.sim.saving import WAYS, save

FRAMES, RATE, PIXEL_MM = 60, 500, 0.05
TIMES = np.arange(FRAMES) / RATE
ANGLES = np.column_stack([70 + 15 * np.sin(50 * TIMES), 95 + 12 * np.cos(50 * TIMES)])
CURVATURES = np.column_stack([0.02 + 0.01 * np.sin(80 * TIMES), -0.01 + 0.02 * np.cos(80 * TIMES)])
NAMES = ("C1", "C2")


def assert_true_to_life(tracking, whiskers=NAMES, columns=(0, 1), start=0):
    assert tracking.whiskers == whiskers and tracking.zero == "caudal"
    assert tracking.frame_rate == pytest.approx(RATE)
    np.testing.assert_allclose(tracking.times, start + TIMES, atol=1e-9)
    np.testing.assert_allclose(tracking.angle_deg, ANGLES[:, columns], atol=0.01)
    np.testing.assert_allclose(tracking.require_curvature(), CURVATURES[:, columns], atol=2e-5)


def in_picture(whisker, arcs_mm, nose_deg=90, side=1):
    """``(frame, point, x|y)`` on circular whiskers, in a picture whose y runs down. ``side`` 1 is the right."""
    theta, kappa = np.radians(ANGLES[:, whisker, None]), CURVATURES[:, whisker, None]
    turned = theta + kappa * np.asarray(arcs_mm)
    right = 3 + (np.cos(theta) - np.cos(turned)) / kappa
    forward = 2 * whisker + (np.sin(theta) - np.sin(turned)) / kappa
    place = (forward - 1j * side * right) * np.exp(1j * np.radians(nose_deg))
    return 400 + np.stack([place.real, -place.imag], axis=-1) / PIXEL_MM


# Tables


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_long", [False, True])
def test_a_table_gives_angles_curvatures_and_touches(tmp_path, way, is_long):
    rows = [
        (t, NAMES[w], ANGLES[f, w] - 90, CURVATURES[f, w], int(f > 30)) for f, t in enumerate(TIMES) for w in (0, 1)
    ]
    header = ("time_s", "whisker", "angle", "curvature_per_mm", "touch")
    if not is_long:
        rows = [(one[0], *one[2:], *other[2:]) for one, other in zip(rows[::2], rows[1::2], strict=True)]
        header = ("time_s", *(f"{name}_{title}" for name in NAMES for title in header[2:]))
    path = save(tmp_path, [header, *(tuple(float(v) if isinstance(v, float) else v for v in row) for row in rows)], way)
    tracking = sim.read_tracking(path, angle_zero="lateral")
    assert_true_to_life(tracking)
    assert tracking.touching.sum(axis=0).tolist() == [29, 29]
    array = sim.rat_array(whiskers=NAMES)
    moved = sim.angles_from_table(path, array, "lateral").protraction_deg + np.degrees(array.theta)
    np.testing.assert_allclose(moved, ANGLES, atol=1e-6)


def test_a_table_too_large_for_memory_reads_the_same(tmp_path, monkeypatch):
    lines = [f"{t}, {a},{k}" for t, a, k in zip(TIMES, ANGLES[:, 0], CURVATURES[:, 0], strict=True)]
    (tmp_path / "a.csv").write_text("\n".join(["time_s,C1_theta,C1_curvature_per_mm", *lines[:9], ",,", *lines[9:]]))
    monkeypatch.setattr("sim.tables.reading.LARGE_BYTES", 0)
    monkeypatch.setattr(large, "SPILLED_BYTES", 0)
    monkeypatch.setattr(large.ArrowColumn, "_copied", None)
    assert_true_to_life(sim.read_tracking(tmp_path / "a.csv"), ("C1",), [0])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time_ms,C2\n0,9\n2,8", {}, "Where does 0° point"),
        ("time_ms,C2_theta\n0,9\n33,8", {}, "30.3 frames a second, which is too slow"),
        ("C2_theta\n9\n8", {}, "frame_rate=500"),
        ("time_ms,C2_theta\n0,1\n2,2", {}, "radians"),
        ("time_ms,C2_theta,p\n0,9,1\n2,8,1", {}, "p is not used"),
        ("time_ms,C2_theta\n0,9\n0,8", {}, "line 3: times must rise"),
        ("time_ms,C2_theta,C2_touch\n0,9,0\n2,8,7", {}, "C2_touch must be 1"),
        ("time_ms,C2_theta,C2_touch\n0,9,1\n2,8,\n4,7,1", {}, "C2_touch is never 0"),
        ("time_ms,theta_1,theta_2\n0,9,9\n2,8,8", {}, "Which whisker is which"),
        ("time_ms,theta_1,theta_2\n0,9,9\n2,8,8", {"whisker_names": {3: "C2"}}, "has 3, but the whiskers are 1, 2"),
        ("time_ms,theta_1,theta_2\n0,9,9\n2,8,8", {"whisker_names": {1: "C2", 2: "c2"}}, "both whisker C2"),
        ("time_ms,C2_theta\n0,9\n2,8", {"pixel_size": 1}, "not an option"),
    ],
)
def test_what_a_table_leaves_open_is_asked_for(tmp_path, text, options, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(sim.InputError, match=message):
        sim.read_tracking(tmp_path / "a.csv", **options)


def test_a_title_in_words_means_the_same(tmp_path):
    (tmp_path / "a.csv").write_text("Time (ms),C2 Theta,C2 Curvature (per mm)\n0,9,0.5\n2,8,-0.25")
    assert sim.read_tracking(tmp_path / "a.csv").require_curvature()[:, 0].tolist() == [0.5, -0.25]


def test_angles_from_a_direction_are_not_taken_from_rest_in_silence(tmp_path, caplog):
    array = sim.mouse_array(whiskers=NAMES)
    caplog.clear()  # after any command, the mouse's assumptions are logged
    lateral = np.degrees(array.theta) - 90 + 10 * np.sin(50 * TIMES)[:, None]
    np.savetxt(tmp_path / "two.csv", np.c_[TIMES, lateral], delimiter=",", header="time_s,C1,C2", comments="")
    with pytest.raises(sim.InputError, match=r"seem to count from a direction.*angle_zero"):
        sim.angles_from_table(tmp_path / "two.csv", array)
    sim.angles_from_table(tmp_path / "two.csv", array, "rest", ignore="C1")
    assert not caplog.text
    sim.angles_from_table(tmp_path / "two.csv", array, ignore="C1")
    assert "11.5° off" in caplog.text


# MATLAB


def save_matlab(path, version, variables):
    if version == "5":
        savemat(path, variables)
    else:
        hdf5storage.savemat(str(path), variables, format="7.3", store_python_metadata=False)
    return path


def cells(*items):
    held = np.empty((1, len(items)), object)
    for at, item in enumerate(items):
        held[0, at] = item
    return held


def records(**fields):
    made = np.empty((1, 2), [(name, object) for name in fields])
    for name, values in fields.items():
        made[name] = cells(*values)
    return made


@pytest.mark.parametrize("version", ["5", "7.3"])
@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"w": {"theta": ANGLES, "kappa": CURVATURES, "names": cells(*NAMES), "fps": 500.0}}, {}),
        ({"theta": ANGLES.T, "kappa": CURVATURES.T, "time_ms": 1000 * TIMES}, {"whisker_names": {1: "C1", 2: "C2"}}),
        ({"w": records(name=NAMES, angle=ANGLES.T, curvature=CURVATURES.T), "frameRate": 30.0}, {"frame_rate": 500}),
        (
            {n: {"thetaAtBase": ANGLES[:, w], "kappa": CURVATURES[:, w]} for w, n in enumerate(NAMES)},
            {"frame_rate": 500},
        ),
        (
            {"s": {"a": cells(*ANGLES.T), "k": cells(*CURVATURES.T), "clock": TIMES, "whiskers": cells(*NAMES)}},
            {"angle_variable": "s.a", "curvature_variable": "k", "time_variable": "clock"},
        ),
    ],
)
def test_matlab_structs_cells_and_matrices(tmp_path, version, variables, options):
    path = save_matlab(tmp_path / "a.mat", version, variables)
    conventions = {"angle_zero": "caudal", "curvature_unit": "per_mm", "curvature_sign": "forward"}
    assert_true_to_life(sim.read_tracking(path, **conventions, **options))


def test_curvature_is_not_guessed_at(tmp_path):
    savemat(tmp_path / "a.mat", {"C1_theta": ANGLES[:, 0], "C1_kappa": -CURVATURES[:, 0] * PIXEL_MM, "fps": 500})
    with pytest.raises(sim.InputError, match=r"curvature_unit.*curvature_sign"):
        sim.read_tracking(tmp_path / "a.mat", angle_zero="caudal").require_curvature()
    options = {"angle_zero": "caudal", "pixel_mm": PIXEL_MM, "curvature_sign": "backward"}
    assert_true_to_life(sim.read_tracking(tmp_path / "a.mat", **options), ("C1",), [0])


def test_bouts_are_kept_apart_and_not_taken_for_whiskers(tmp_path):
    savemat(tmp_path / "a.mat", {"theta": cells(*ANGLES.T), "fps": 500})
    with pytest.raises(sim.InputError, match=r"bout=all.*whisker_names"):
        sim.read_tracking(tmp_path / "a.mat", angle_zero="caudal")
    both, second = (sim.read_tracking(tmp_path / "a.mat", angle_zero="caudal", bout=bout) for bout in ("all", 2))
    assert both.stretches() == [slice(0, 60), slice(60, 120)]
    np.testing.assert_allclose(both.angle_deg[:, 0], ANGLES.T.ravel(), rtol=1e-6)
    np.testing.assert_array_equal(second.angle_deg, both.angle_deg[60:])


# NWB


def save_nwb(path, groups, in_acquisition=False):
    import pynwb

    file = pynwb.NWBFile("a session", "id", datetime(2020, 1, 1, tzinfo=UTC))
    add = file.add_acquisition if in_acquisition else file.create_processing_module("behavior", "tracking").add
    for name, all_series in groups.items():
        add(pynwb.behavior.BehavioralTimeSeries([pynwb.TimeSeries(**series) for series in all_series], name=name))
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def test_nwb_that_states_its_conventions_needs_no_options(tmp_path):
    kept = np.delete(np.arange(FRAMES), [20, 21])
    clock = {"timestamps": 7 + TIMES[kept]}
    angles = {"data": np.radians(ANGLES[kept] - 90), "unit": "radians", "description": "Of C1 and C2; 0 is lateral"}
    bending = {"data": CURVATURES[kept], "unit": "1/m", "conversion": 1e3, "description": "C1, C2: positive is forward"}
    head = {"name": "head_angle", "data": TIMES, "unit": "degrees", "rate": 30.0}
    series = [{"name": "whisker_angle"} | angles | clock, {"name": "curvature"} | bending | clock, head]
    tracking = sim.read_tracking(save_nwb(tmp_path / "a.nwb", {"whiskers": series}))
    assert np.flatnonzero(np.isnan(tracking.angle_deg[:, 0])).tolist() == [20, 21]
    assert_true_to_life(tracking.cleaned(smooth_hz=0), start=7)


def test_nwb_as_the_hires_lab_lays_it_out(tmp_path):
    edges = np.eye(FRAMES)
    described = "(degree) the angle of the whisker base relative to medialateral axis of the animal"
    series = [
        {"name": "theta_at_base", "data": ANGLES[:, 1] - 90, "description": described},
        {"name": "theta_filt", "data": np.zeros(FRAMES)},
        {"name": "delta_kappa", "data": CURVATURES[:, 1]},
        {"name": "touch_onset", "data": edges[10] + edges[30]},
        {"name": "touch_offset", "data": edges[12] + edges[30]},
    ]
    path = save_nwb(tmp_path / "a.nwb", {"behavior": [s | {"unit": "a.u.", "timestamps": TIMES} for s in series]}, True)
    tracking = sim.read_tracking(
        path, whisker_names={"whisker": "C2"}, curvature_unit="per_mm", curvature_sign="forward"
    )
    assert_true_to_life(tracking, ("C2",), [1])
    assert np.flatnonzero(tracking.touching).tolist() == [10, 11, 12, 30]


def test_nwb_as_the_oconnor_lab_lays_it_out_with_a_series_for_each_trial(tmp_path):
    quantities = {
        "position": ("degree", ANGLES),
        "deltaKappa": ("1/mm", CURVATURES),
        "contact": ("boolean", ANGLES > 90),
    }
    quantities |= {"thetaAtContact": ("degree", ANGLES), "setpoint": ("degree", ANGLES)}
    groups = {
        f"BehavioralTimeSeries_{name}": [
            {"name": f"{name}_{trial}", "data": values[:, w], "unit": unit, "starting_time": 7.0 * trial, "rate": 500.0}
            for w, trial in enumerate((2, 10))
        ]
        for name, (unit, values) in quantities.items()
    }
    tracking = sim.read_tracking(save_nwb(tmp_path / "a.nwb", groups), angle_zero="caudal", curvature_sign="forward")
    assert_true_to_life(tracking.between(14, 15), ("whisker",), [0], start=14)
    assert_true_to_life(tracking.between(70, 71), ("whisker",), [1], start=70)
    assert tracking.touching.sum() == (ANGLES > 90).sum()


# DeepLabCut and SLEAP

PARTS = {"base": 0, "mid": 2, "tip": 5}
POSES = np.concatenate([[in_picture(w, list(PARTS.values())) for w in (0, 1)], np.ones((2, FRAMES, 3, 1))], axis=-1)
"""``(whisker, frame, part, x|y|likelihood)``."""
IN_PIXELS = {"frame_rate": RATE, "pixel_mm": PIXEL_MM, "heading": "up"}


def deeplabcut_frame(poses=POSES, as_individuals=False):
    labels = [
        ("net", *((name, part) if as_individuals else (f"{name}_{part}",)), coordinate)
        for name in NAMES
        for part in PARTS
        for coordinate in ("x", "y", "likelihood")
    ]
    levels = ["scorer", *["individuals"][:as_individuals], "bodyparts", "coords"]
    return pd.DataFrame(
        poses.swapaxes(0, 1).reshape(FRAMES, -1), columns=pd.MultiIndex.from_tuples(labels, names=levels)
    )


def save_deeplabcut_hdf5(path, frame, labels=None):
    with h5py.File(path, "w") as file:
        group = file.create_group("df_with_missing")
        group.attrs["pandas_type"] = b"frame_table"
        rows = np.empty(FRAMES, [("index", "i8"), ("values_block_0", "f8", frame.shape[1])])
        rows["index"], rows["values_block_0"] = frame.index, frame
        group["table"] = rows
        group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(labels or list(frame.columns), 0))
    return path


@pytest.mark.parametrize("as_individuals", [False, True])
def test_deeplabcuts_points_become_angles_and_curvatures(tmp_path, as_individuals):
    frame = deeplabcut_frame(as_individuals=as_individuals)
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "excel.csv", sep=";", decimal=",", encoding="utf-8-sig")
    for path in tmp_path / "a.csv", tmp_path / "excel.csv", save_deeplabcut_hdf5(tmp_path / "a.h5", frame):
        assert_true_to_life(sim.read_tracking(path, **IN_PIXELS))


def test_a_pickle_in_a_file_is_never_run(tmp_path):
    class Runs:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(sim.InputError, match="could run code"):
        sim.read_tracking(save_deeplabcut_hdf5(tmp_path / "a.h5", deeplabcut_frame(), [Runs()]), **IN_PIXELS)
    assert not (tmp_path / "ran").exists()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.text(max_size=3), min_size=1, max_size=5).map(tuple), max_size=4), st.integers(0, 5))
def test_labels_are_parsed_as_pickle_would_load_them(labels, protocol):
    assert plain_data(pickle.dumps(labels * 2, protocol)) == labels * 2


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(-180, 180), st.sampled_from([1, -1]), st.booleans())
def test_the_camera_may_be_turned_or_mirrored_and_the_head_may_turn(tmp_path_factory, nose, side, is_free):
    noses = nose + 900 * TIMES[:, None] * is_free
    points = in_picture(0, [0, 1, 3, 4], noses, side)
    midline = 50 * np.stack([np.cos(np.radians(noses)), -np.sin(np.radians(noses))], axis=-1) * [[0], [1]]
    names = ["a", "b", "c", "d", "neck", "nose"]
    columns = pd.MultiIndex.from_product([["net"], names, ["x", "y"]], names=["scorer", "bodyparts", "coords"])
    path = tmp_path_factory.mktemp("turned") / "a.csv"
    pd.DataFrame(np.hstack([points, midline]).reshape(FRAMES, -1), columns=columns).to_csv(path)
    options = IN_PIXELS | {"heading": ["neck", "nose"] if is_free else nose, "points": {"C1": names[:4]}}
    assert_true_to_life(sim.read_tracking(path, **options), ("C1",), [0])


def test_an_unlikely_point_is_lost_and_points_in_the_wrong_order_are_refused(tmp_path):
    poses = POSES.copy()
    poses[1, 7, 2] = 0, 0, 0.1
    deeplabcut_frame(poses).to_csv(tmp_path / "a.csv")
    assert np.argwhere(np.isnan(sim.read_tracking(tmp_path / "a.csv", **IN_PIXELS).angle_deg)).tolist() == [[7, 1]]
    with pytest.raises(sim.InputError, match=r"(?s)Where does the nose point.*How many frames"):
        sim.read_tracking(tmp_path / "a.csv")
    deeplabcut_frame(POSES[:, :, ::-1]).to_csv(tmp_path / "a.csv")
    with pytest.raises(sim.InputError, match="does not seem to be the base"):
        sim.read_tracking(tmp_path / "a.csv", **IN_PIXELS)


def test_sleaps_three_formats(tmp_path):
    tracks = ["track_0", "track_1"]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["tracks"], file["point_scores"] = POSES[..., :2].transpose(0, 3, 2, 1), POSES[..., 2].swapaxes(1, 2)
        file["node_names"], file["track_names"] = np.array(list(PARTS), "S"), np.array(tracks, "S")
    header = ["track", "frame_idx", "instance.score", *(f"{part}.{c}" for part in PARTS for c in ("x", "y", "score"))]
    rows = [[tracks[w], frame, 1, *POSES[w, frame].ravel()] for frame in range(FRAMES) for w in (0, 1)]
    pd.DataFrame(rows, columns=header).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame(rows, columns=[title.title() for title in header]).to_csv(tmp_path / "titled.csv", index=False)
    with h5py.File(tmp_path / "a.slp", "w") as file:
        skeleton = {"nodes": [{"id": 2}, {"id": 1}, {"id": 0}]}
        metadata = {"nodes": [{"name": part} for part in reversed(PARTS)], "skeletons": [skeleton]}
        file.create_group("metadata").attrs["json"] = json.dumps(metadata)
        file["tracks_json"] = np.array([json.dumps([0, track]) for track in tracks], "S")
        file["frames"] = np.rec.fromarrays([np.zeros(FRAMES, int), np.arange(FRAMES)], names="video,frame_idx")
        ids = np.arange(2 * FRAMES)
        fields = {"instance_id": ids, "instance_type": ids * 0 + 1, "frame_id": ids % FRAMES, "track": ids // FRAMES}
        fields |= {"from_predicted": ids * 0 - 1, "point_id_start": 3 * ids}
        file["instances"] = np.rec.fromarrays(list(fields.values()), names=list(fields))
        points = np.rec.fromarrays([*POSES.reshape(-1, 3).T, np.ones(6 * FRAMES, bool)], names="x,y,score,visible")
        file["pred_points"], file["points"] = points, points[:0]
    for name in "a.h5", "a.csv", "titled.csv", "a.slp":
        with pytest.raises(sim.InputError, match=r"(?s)Which whisker is which.*track_0_[bB]ase"):
            sim.read_tracking(tmp_path / name, **IN_PIXELS)
        named = dict(zip(tracks, NAMES, strict=True))
        assert_true_to_life(sim.read_tracking(tmp_path / name, **IN_PIXELS, whisker_names=named))


# Janelia Whisk


def save_measurements(path, magic, size, axis, is_classified):
    """By the layout in Whisk's measurements_io_v3.c, and the measures of its measure.c."""
    rng, rows = np.random.default_rng(0), []
    nose = {"x": 0, "y": 90}[axis]
    for w in 0, 1:
        points = in_picture(w, [0, 1e-4, 2e-4, 10], nose)
        step, next_step = points[:, 1] - points[:, 0], points[:, 2] - points[:, 1]
        angles = np.degrees(np.arctan2(*(step.T[::-1] if axis == "x" else step.T)))
        turns = step[:, 0] * next_step[:, 1] - step[:, 1] * next_step[:, 0]
        curvatures = np.sign(turns) * np.abs(CURVATURES[:, w]) * PIXEL_MM
        rows += [(f, w, [200, 900, angles[f], curvatures[f], *points[f, 0], *points[f, 3]]) for f in range(FRAMES)]
    rows += [(f, -1, [25, 90, 0, 0, *rng.uniform(300, 500, 4)]) for f in range(FRAMES)]
    with path.open("wb") as file:
        file.write(magic + b"\0\0" + struct.pack("<2i", len(rows), 8))
        for frame, label, measures in (rows[at] for at in rng.permutation(len(rows))):
            fixed = struct.pack("<10ic", 0, frame, 0, label if is_classified else 0, 0, 0, 4, 5, 0, 8, axis.encode())
            file.write(fixed.ljust(size, b"\0")[:size] + struct.pack("<16d", *measures, *[0] * 8))
    return path


@pytest.mark.parametrize(("magic", "size"), [(b"measV1", 40), (b"measv2", 48), (b"measv3", 41)])
@pytest.mark.parametrize(("axis", "is_classified"), [("x", True), ("y", False)])
def test_whisks_measurements(tmp_path, magic, size, axis, is_classified):
    path = save_measurements(tmp_path / "a.measurements", magic, size, axis, is_classified)
    with pytest.raises(sim.InputError, match=r"(?s)Which whisker is which.*\n  0: from.*\n  1: from[^\n]*\nWhere"):
        sim.read_tracking(path)
    names = {0: "C1", 1: "C2"} if is_classified else {0: "C2", 1: "C1"}  # those that are followed count from the top
    tracking = sim.read_tracking(path, **IN_PIXELS | {"heading": "right" if axis == "x" else "up"}, whisker_names=names)
    assert_true_to_life(tracking, tuple(names.values()), [NAMES.index(name) for name in names.values()])


@pytest.mark.parametrize("suffix", ["measurements", "mat", "nwb", "h5", "slp", "whiskers"])
def test_a_file_that_is_cut_short_or_is_something_else_is_refused(tmp_path, suffix):
    whole = save_measurements(tmp_path / "a", b"measv3", 41, "x", True).read_bytes()
    for content in whole[:-9], b"":
        (tmp_path / f"a.{suffix}").write_bytes(content)
        with pytest.raises(sim.InputError, match=f"a.{suffix}"):
            sim.read_tracking(tmp_path / f"a.{suffix}", **IN_PIXELS)


# Real files


def test_the_rats_clip_asks_for_its_true_rate(real_data):
    [path] = (real_data / "tracking" / "rat_free_whisking").glob("compress*.mat")
    with pytest.raises(sim.InputError, match="says 30 frames a second"):
        sim.read_tracking(path)
    tracking = sim.read_tracking(path, frame_rate=500, pixel_mm=0.1)
    assert tracking.whiskers == ("LC1", "LC2", "LC3", "RC1", "RC2", "RC3")
    assert tracking.angle_deg.shape == (4385, 6) and np.isnan(tracking.curvature_per_mm).sum() == 12
    with pytest.raises(sim.InputError, match="has whisker LC1"):
        tracking.tracked(sim.rat_array())

    from scipy.io import loadmat

    chords = np.diff(loadmat(path, simplify_cells=True)["g_tMovieInfo"]["SplinePoints"], axis=0)
    curl = np.diff(np.arctan2(chords[:, 1], chords[:, 0]), axis=0)[0]  # its y runs forward
    assert pd.Series(curl[:2000, 4]).corr(pd.Series(tracking.curvature_per_mm[:2000, 4])) > 0.9


def test_the_real_files_of_whisk_and_deeplabcut(real_data):
    [whisk] = (real_data / "tracking" / "janelia_whisk").glob("*.measurements")
    with pytest.raises(sim.InputError, match="Which whisker is which"):
        sim.read_tracking(whisk)
    tracking = sim.read_tracking(whisk, **IN_PIXELS, whisker_names={0: "C3", 1: "C2", 2: "C1"})
    assert tracking.angle_deg.shape == (200, 3) and np.abs(np.diff(tracking.angle_deg, axis=0)).max() < 5
    with pytest.raises(sim.InputError, match="measured whisker 3 at its tip"):
        sim.read_tracking(whisk, **IN_PIXELS, whisker_names={3: "C2"})
    with pytest.raises(sim.InputError, match="no points along a whisker"):
        sim.read_tracking(real_data / "tracking" / "deeplabcut" / "dlc_test.csv", **IN_PIXELS)
