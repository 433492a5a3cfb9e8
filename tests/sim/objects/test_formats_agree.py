"""One surface in every format, whole and damaged."""

import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sim import InputError, Mesh, load_mesh
from sim.objects import describe
from sim.objects.generators import GENERATORS, generate
from sim.objects.mesh_files import read_mesh_file
from tests.sim.objects.writers import OF_POLYGONS, WRITERS, obj, ply

seeded = settings(derandomize=True, max_examples=15, deadline=None)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def written_and_read(name, content):
        (folder / name).write_bytes(content)
        return load_mesh(folder / name)

    return written_and_read


def exact(kind, seed):
    """A shape whose coordinates every format can hold."""
    mesh = generate(kind, seed)
    return Mesh((mesh.vertices * 1000).round(), mesh.faces)


@seeded
@given(st.sampled_from(list(GENERATORS)), st.integers(0, 99))
def test_every_format_gives_the_same_triangles(load, kind, seed):
    mesh = exact(kind, seed)
    for name, write in WRITERS.items():
        loaded = load(name, write(mesh.vertices.tolist(), mesh.faces.tolist()))
        np.testing.assert_array_equal(loaded.vertices[loaded.faces], mesh.vertices[mesh.faces], name)


@seeded
@given(st.integers(0, 999))
def test_concave_polygons_of_any_size_and_tilt_keep_their_area(load, seed):
    rng = np.random.default_rng(seed)
    vertices, polygons, area = [], [], 0
    for size in rng.integers(3, 40, 6):
        angle = (np.arange(size) + rng.uniform(0, 0.4, size)) * 2 * np.pi / size
        x, y = rng.uniform(0.1, 1, size) * [np.cos(angle), np.sin(angle)]
        area += abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2  # the shoelace formula
        polygons.append(list(range(len(vertices), len(vertices) + size))[:: rng.choice([-1, 1])])
        vertices += Rotation.from_rotvec(rng.normal(size=3)).apply(np.c_[x, y, 0 * x]).tolist()
    for name, write in OF_POLYGONS.items():
        assert load(name, write(vertices, polygons)).area == pytest.approx(area, rel=1e-5), name


@pytest.mark.parametrize("order", ["", "<", ">"])
def test_ply_strips_restart_at_minus_one_and_at_each_row(load, order):
    ladder = [(x, y, 0) for x in range(8) for y in (0, 1)]
    mesh = load("a.ply", ply(ladder, [(0, 1, 2, 3, 4, -1, 6, 7, 8, 9), (12, 13, 14, 15)], order, "tristrips"))
    a, b, c = mesh.vertices[mesh.faces.T]
    assert np.cross(b - a, c - a)[:, 2].tolist() == [-1] * 7


@seeded
@given(st.lists(st.floats(-1e20, 1e20), min_size=3, max_size=3), st.sampled_from(["{!r}", "{:+.9f}", "{:.12E}"]))
def test_obj_numbers_are_read_as_python_reads_them(load, point, form):
    words = [form.format(value) for value in point]
    mesh = load("a.obj", obj([words, (1, 0, 0), (".0", "1.", 0), (0, 0, 1)], [(0, 1, 2), (1, 2, 3)]))
    np.testing.assert_allclose(mesh.vertices[0], list(map(float, words)), rtol=1e-14, atol=1e-300)


def test_the_last_bits_and_the_order_that_stored_datasets_have(load):
    square = [(0, 0, 0), (0.3, 0, 0), (0.3, 1.1, 0), (0, 1.1, 0)]
    polygons = [(0, 1, 2, 3), (0, 1, 2)]
    as_obj, as_ply = load("a.obj", obj(square, polygons)), load("a.ply", ply(square, polygons))
    assert (as_obj.vertices[1, 0], as_obj.faces.tolist()) == (3 * 0.1, [[0, 1, 2], [0, 1, 2], [0, 2, 3]])
    assert (as_ply.vertices[1, 0], as_ply.faces.tolist()) == (float(np.float32(0.3)), [[0, 1, 3], [2, 3, 1], [0, 1, 2]])


@pytest.mark.parametrize("name", WRITERS)
def test_blocks_of_text_may_end_anywhere(load, monkeypatch, name):
    monkeypatch.setattr("sim.objects.mesh_text._BLOCK", 400)
    mesh = exact("box", 1)
    content = WRITERS[name](mesh.vertices.tolist(), mesh.faces.tolist())
    if name == "plain.obj":
        monkeypatch.setattr("sim.objects.mesh_text._BLOCK", 7)
        content = b"# from D:\\scans\\\nusemtl D:\\\n" + content.replace(b" ", b" \\\n ")
    assert load(name, content).area == mesh.area


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_does_not_pass_for_whole(load, caplog, name):
    mesh = exact("ball", 0)
    content = WRITERS[name](mesh.vertices.tolist(), mesh.faces.tolist())
    # An OBJ file can lose the faces that come after its last vertex is used, and show no sign.
    last = int(0.65 * len(content)) if name.endswith("obj") else len(content)
    line_ends = [end + 1 for end in range(last) if content[end] in b"\n}"]
    rng = np.random.default_rng(0)
    for end in [*rng.integers(1, last, 25), *rng.choice(line_ends, 15), *range(len(content) - 4, len(content))]:
        caplog.clear()
        try:
            loaded = load(name, content[:end])
        except InputError:
            continue
        assert loaded.area == mesh.area or "may be cut short" in caplog.text, end


def test_an_obj_that_lost_half_its_faces_is_refused_unless_it_is_marked_whole(load):
    mesh = exact("ball", 0)
    content = obj(mesh.vertices.tolist(), mesh.faces[:130].tolist())
    with pytest.raises(InputError, match=r"seems cut short.*End of File"):
        load("a.obj", content)
    assert len(load("a.obj", content + b"# End of File\n").faces) == 130


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_read_or_refused_quickly_and_in_little_memory(load, name):
    rng = np.random.default_rng(0)
    mesh = exact("box", 0)
    content = WRITERS[name](mesh.vertices.tolist(), mesh.faces.tolist())
    inserts = [
        b"",
        b"-",
        b"\n",
        b" ",
        b"9999999",
        b"9" * 30,
        b"e999",
        b"nan",
        b"\xff\xff\xff\x7f",
        b"\\\n",
        b".5",
        b"[]",
    ]
    load(name, content)
    refused, start = 0, time.process_time()
    tracemalloc.start()
    try:
        for _ in range(150):
            damaged = bytearray(content)
            for at in rng.integers(len(content), size=rng.integers(1, 3)):
                insert = inserts[rng.integers(len(inserts))]
                damaged[at : at + rng.choice([0, 1, len(insert)])] = insert
            try:
                assert np.isfinite(load(name, bytes(damaged)).area)
            except InputError as error:
                assert name in str(error) and len(str(error)) < 600
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert refused > 20
    assert time.process_time() - start < 30  # a cap against a hang, a hundred times what it takes


@pytest.mark.parametrize(
    ("name", "old", "new", "unit"),
    [
        ("plain.obj", b"", b"# This file uses centimeters as units for non-parametric coordinates.\n", "cm"),
        ("plain.obj", b"", b"# units in this file are arbitrary\n", None),
        ("text.ply", b"element", b"comment Units: meters\nelement", "m"),
        ("binary.stl", bytes(8), b"UNITS=mm", "mm"),
    ],
)
def test_a_unit_that_the_file_gives_is_told_and_not_applied(tmp_path, name, old, new, unit):
    (tmp_path / name).write_bytes(WRITERS[name]([(0, 0, 0), (2, 0, 0), (0, 1, 0)], [(0, 1, 2)]).replace(old, new, 1))
    assert read_mesh_file(tmp_path / name)[1].unit == unit
    assert "Extents: 2 by 1 by 0" in describe(tmp_path / name)
