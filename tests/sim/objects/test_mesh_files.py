import csv
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from sim import InputError, load_mesh
from sim.objects.generators import generate
from sim.objects.mesh_files import mesh_digest

TETRAHEDRON = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 2 1\n3 0 1 3\n3 0 3 2\n3 1 2 3\n"
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
DART = [(0, 0, 0), (10, 1, 0), (9, 0, 0), (10, -1, 0)]  # its shorter diagonal lies outside it


def load(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_mesh(folder / name)


def ply(vertices, polygons):
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\nproperty float x\nproperty float y\n"
        f"property float z\nelement face {len(polygons)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    faces = b"".join(struct.pack(f"<B{len(polygon)}i", len(polygon), *polygon) for polygon in polygons)
    return header.encode() + np.array(vertices, "<f4").tobytes() + faces


def glb(header):
    text = json.dumps(header).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


@pytest.mark.parametrize(
    "content",
    [
        "OFF4 4 0\n# a comment\n\n" + TETRAHEDRON,
        "\ufeff# made by hand\r\nOFF\r\n4 4 6\r\n" + TETRAHEDRON.replace("\n", "  \r\n").replace(" ", "\t"),
        "COFF 4 4 0\n" + TETRAHEDRON.replace("\n", " 0.5 0.5 0.5\n"),
    ],
)
def test_loose_off_headers(tmp_path, content):
    mesh = load(tmp_path, "a.OFF", content)
    assert (len(mesh.faces), mesh.area) == (4, pytest.approx(1.5 + 3**0.5 / 2))


def test_an_obj_in_parts_without_its_materials(tmp_path):
    square = "mtllib gone.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nusemtl a\nf 1 2 \\\n3 4 # caf\xe9\n"
    mesh = load(tmp_path, "a.obj", (square + "o empty\no b\nusemtl b\nv 0 0 1\nl 1 5\nf 1 2 5").encode("latin-1"))
    assert (len(mesh.faces), mesh.area) == (3, 1.5)


@pytest.mark.parametrize("corner", ["{0}", "{0}//{0}"])
def test_an_obj_that_breaks_off_within_a_line_does_not_pass_for_whole(tmp_path, caplog, corner):
    mesh = generate("cone", 0)
    lines = [f"{kind} {x} {y} {z}" for kind in ("v", "vn") for x, y, z in mesh.vertices]
    lines += ["f " + " ".join(map(corner.format, face)) for face in mesh.faces + 1]
    whole = "\n".join(lines)
    assert len(load(tmp_path, "whole.obj", whole).faces) == len(mesh.faces) and not caplog.text
    start = whole.index("\nf")
    for end in (end for end in range(start + 40, start + 100) if whole[end - 1] != "\n"):
        caplog.clear()
        try:
            load(tmp_path, "cut.obj", whole[:end])
        except InputError as error:
            assert "cut.obj" in str(error)
        else:
            assert "cut.obj may be cut short" in caplog.text
    with pytest.raises(InputError, match="cut short, in the face"):
        load(tmp_path, "cut.obj", whole.rpartition(" ")[0])


def test_obj_indices_counted_backwards(tmp_path):
    mesh = load(tmp_path, "a.obj", TRIANGLE + "f -3 -2 -1\nv 0 0 5\nv 2 0 5\nv 0 2 5\nf -3 -2 -1\n")
    assert (mesh.area, mesh.bounds[:, 2].tolist()) == (2.5, [0, 5])


def test_a_glb_that_uses_a_part_twice(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box(), geom_name="cube")
    scene.graph.update("big", matrix=trimesh.transformations.scale_and_translate(2, (10, 0, 0)), geometry="cube")
    mesh = load(tmp_path, "a.glb", scene.export(file_type="glb"))
    assert (len(mesh.faces), mesh.area, mesh.bounds[:, 0].tolist()) == (24, 30, [-0.5, 11])


@pytest.mark.parametrize("kind", ["obj", "off", "ply"])
@pytest.mark.parametrize("first", range(4))
def test_a_concave_polygon_keeps_its_notch(tmp_path, kind, first):
    vertices, dart = [*DART, (0, 0, 2)], np.roll(range(4), first)
    rows = [" ".join(map(str, vertex)) for vertex in vertices]
    content = {
        "obj": "".join(f"v {row}\n" for row in rows) + "f 1 3 5\nf " + " ".join(map(str, dart + 1)),
        "off": "\n".join(["OFF", "5 2 0", *rows, "3 0 2 4", "4 " + " ".join(map(str, dart))]),
        "ply": ply(vertices, [(0, 2, 4), dart]),
    }
    assert load(tmp_path, f"a.{kind}", content[kind]).area == pytest.approx(9 + 9)


def test_a_binary_ply_that_mixes_polygons(tmp_path):
    ell = [(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0)]
    mesh = load(tmp_path, "a.ply", ply([*ell, (0, 0, 1), (2, 0, 1)], [(3, 4, 6), (4, 5, 7, 6), range(6)]))
    assert mesh.area == pytest.approx(1 + 2 + 3)


def test_a_polygon_of_many_sides(tmp_path):
    vertices = "".join(f"v {np.cos(a)} {np.sin(a)} 0\n" for a in np.arange(300) * np.pi / 150)
    mesh = load(tmp_path, "a.obj", vertices + "f " + " ".join(map(str, range(1, 301))))
    assert mesh.area == pytest.approx(150 * np.sin(np.pi / 150))


@given(st.sampled_from(["obj", "off", "stl", "ply", "glb"]), st.integers(0, 99))
def test_what_trimesh_writes_comes_back(tmp_path_factory, kind, seed):
    mesh, path = generate("mug", seed), tmp_path_factory.mktemp("meshes") / f"tasse à café.{kind}"
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)
    loaded = load_mesh(path)
    np.testing.assert_allclose(loaded.vertices[loaded.faces], mesh.vertices[mesh.faces], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.off", "OFF\n", "lacks the counts"),
        ("a.off", "OFF\n4 4 0\n" + TETRAHEDRON.replace("1 2 3", "1 2 9"), "names vertex 9"),
        ("a.off", "OFF\n4 4 0\n" + TETRAHEDRON[:-8], "promises 4 vertices and 4 faces, on 7 lines"),
        ("a.off", "OFF\n4 4 0\n" + TETRAHEDRON.replace("3 1 2 3", "4 1 2 3"), "fewer vertices"),
        ("a.off", "OFF\n4 4 0\n" + TETRAHEDRON.replace("1 0 0", "nan 0 0"), "NaN"),
        ("a.off", "<html>", "does not start with 'OFF'"),
        ("a.obj", TRIANGLE + "v nan 0 1\nf 1 2 4", "'v nan 0 1' is not three finite numbers"),
        ("a.obj", TRIANGLE + "v 0 0 1,5\nf 1 2 4", "decimal points"),
        ("a.obj", TRIANGLE + "f 1 2 3\nf 1 2 3 9", "face 1 names vertex 8"),
        ("a.obj", TRIANGLE + "f 0 1 2", "zero value"),
        ("a.obj", TRIANGLE, "no faces"),
        ("a.ply", ply(DART, [(0, 1, 2), (0, 2, 3)])[:-3], "cut short"),
        ("a.ply", ply(DART, [(0, 1, 9)]), "names vertex 9"),
        ("a.ply", ply(DART, [(0, 1, 2)]).replace(b"vertex 4", b"vertex 4000"), "promises 4,000"),
        ("a.stl", (2 * (trimesh.creation.box().export(file_type="stl_ascii") + "\n"))[:-300], "cut short"),
        ("a.ply", "no mesh", "not a readable PLY"),
        ("a.stl", trimesh.creation.box().export(file_type="stl")[:-30], "cut short"),
        ("a.glb", trimesh.creation.box().export(file_type="glb")[:-30], "cut short"),
        ("a.glb", glb({"extensionsRequired": ["EXT_meshopt_compression"]}), "without compression"),
        ("a.obj", TRIANGLE + "V 0 0 1\nv 1 1 1\nf 1 2 4\n", "looks like a vertex"),
        ("a.obj", TRIANGLE + "f 1 2 3\ncstype bspline\nsurf 0 1 0 1 1 2 3\n", "NURBS"),
        ("a.obj", TRIANGLE + "f 1 2 3.5\n", "whole numbers"),
        ("a.obj", "# Faces: 2\n" + TRIANGLE + "f 1 2 3\n", "promises more"),
        ("a.obj", TRIANGLE + "f 1 2 3\n" + TRIANGLE, "seems cut short"),
        ("a.obj", TRIANGLE + "f 1 2 3\n" + "\0" * 99, "zero bytes"),
        ("a.obj", (TRIANGLE + "f 1 2 3\n").encode("utf-16-le"), "encoding"),
        ("a.off", "OFF\n3 999999999 0\n0 0 0\n", "the limit is 20,000,000"),
        ("a.ply", ply(DART, [(0, 1, 2)]).replace(b"face 1", b"face 999999999"), "the limit is 20,000,000"),
        ("a.ply", ply(DART, [(0, 1, 2), (0, 2, 3)]).replace(b"face 2", b"face 1"), "more than its header says"),
        ("a.ply", ply(DART, []), "cloud of points"),
        ("a.stl", bytes(80) + struct.pack("<I", 10**9) + bytes(50), "promises 1,000,000,000"),
        ("a.stl", "solid\nouter loop\n" + "vertex 0 0 1\n" * 4 + "endloop\nendsolid\n", "must have three"),
        ("a.stl", "", "is empty"),
        ("a.dae", "x", "must end in one of"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_broken_file_is_named_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path, name, content)


def test_off_and_obj_load_without_the_slow_imports(tmp_path):
    (tmp_path / "a.off").write_text("OFF4 4 0\n" + TETRAHEDRON)
    (tmp_path / "a.obj").write_text(TRIANGLE + "f 1 2 3")
    script = "import sim.objects, sys; [sim.objects.describe(p) for p in sys.argv[1:]]; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, *tmp_path.iterdir()], text=True).split()
    assert not {"trimesh", "scipy", "pandas", "numba", "pybullet", "torch"} & set(modules)


def test_meshes_as_found_in_the_wild(real_data):
    folder = real_data / "meshes" / "as_found"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        mesh = load_mesh(folder / row["path"])
        expected = [float(row[key]) for key in ("triangles", "area", "extent_x", "extent_y", "extent_z")]
        assert [len(mesh.faces), mesh.area, *mesh.extents] == pytest.approx(expected, rel=1e-4), row["path"]


def test_a_scan_far_from_the_origin_keeps_its_shape(tmp_path):
    corners = np.array([(0, 0, 0), (0.3, 0, 0), (0, 0.2, 0)]) + 5e6
    content = ply([], [(0, 1, 2)]).replace(b"vertex 0", b"vertex 3").replace(b"float", b"double")
    mesh = load(tmp_path, "a.ply", content.replace(b"end_header\n", b"end_header\n" + corners.tobytes()))
    np.testing.assert_array_equal(mesh.vertices, corners)


def test_a_binary_stl_may_be_padded_and_titled_like_a_text_one(tmp_path):
    content = trimesh.creation.box().export(file_type="stl")
    assert load(tmp_path, "a.stl", b"solid" + content[5:] + b"\r\n").area == 6


def test_a_file_over_the_limit_is_neither_read_nor_hashed(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.objects.mesh_files.MAX_BYTES", 10)
    (tmp_path / "a.obj").write_text(TRIANGLE + "f 1 2 3")
    for read in load_mesh, mesh_digest:
        with pytest.raises(InputError, match="over the limit"):
            read(tmp_path / "a.obj")
