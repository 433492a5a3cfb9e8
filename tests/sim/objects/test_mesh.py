import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from sim import InputError, Mesh
from sim.objects.generators import generate

CORNERS = [(0, 0, 0), (2, 0, 0), (0, 2, 0)]


@pytest.mark.parametrize(
    ("vertices", "faces", "message"),
    [
        ([(0, 0, 0), (1, np.nan, 0), (0, 1, 0)], [(0, 1, 2)], "Vertex 1 .*NaN"),
        ([(0, 0, 0), (1, 0, 0), (0, np.inf, 0)], [(0, 1, 2)], "Vertex 2 .*finite"),
        (CORNERS, [(0, 1, 2), (0, 1, 9)], "Face 1 names vertex 9, but the mesh has 3"),
        (CORNERS, [(0, 1, -1)], "names vertex -1"),
        (CORNERS, [(0, 1, 1.5)], "whole numbers"),
        (CORNERS, [], "no triangles"),
        (CORNERS, [(0, 1, 2, 0)], r"faces have shape \(1, 4\)"),
        (CORNERS, [(0, 1, 2), (0, 1)], "rows of three"),
        ([(0, 0, 0), (1, 1, 1), (3, 3, 3)], [(0, 1, 2)], "no area"),
    ],
)
def test_an_impossible_mesh_is_refused(vertices, faces, message):
    with pytest.raises(InputError, match=message):
        Mesh(vertices, faces)


def test_a_stray_vertex_does_not_change_the_size():
    mesh = Mesh([(99, 99, 99), *CORNERS], [(1, 2, 3)])
    assert (mesh.extents.tolist(), mesh.area) == ([2, 2, 0], 2)


@given(st.integers(0, 1000))
def test_repeating_flipping_and_reordering_change_no_bit(seed):
    rng = np.random.default_rng(seed)
    mesh = generate("bowl", seed)
    faces = rng.permuted(rng.permutation(np.vstack([mesh.faces, mesh.faces[::3]])), axis=1)
    soup = Mesh(mesh.vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3))
    assert soup.triangles().tobytes() == mesh.triangles().tobytes()


def test_slivers_go_only_where_real_triangles_cover_them():
    vertices = [*CORNERS, (1, 0, 0), (5, 0, 0), (-0.0, 0, 0)]
    covered = [(0, 3, 1), (0, 0, 2), (1, 1, 1), (5, 1, 2)]
    assert len(Mesh(vertices, [(0, 1, 2), *covered]).triangles()) == 1
    with_wire = Mesh(vertices, [(0, 1, 2), (0, 1, 4)]).triangles()
    assert (len(with_wire), with_wire.max()) == (2, 5)


def test_the_hull_is_wound_outward_and_has_the_right_volume():
    mesh = generate("chair", 0)
    volume = np.linalg.det(mesh.hull.vertices[mesh.hull.faces]).sum() / 6
    assert volume == pytest.approx(ConvexHull(mesh.vertices).volume)


@pytest.mark.parametrize("thickness", [0, 1e-14, 1e-7])
def test_the_hull_of_a_flat_mesh_keeps_its_outline(thickness):
    dart = np.array([(0, 0, 0), (4, 0, 0), (1, 1, thickness), (0, 4, 0)])
    hull = Mesh(Rotation.from_rotvec((0.3, 0.5, 1)).apply(dart), [(0, 1, 2), (0, 2, 3)]).hull
    assert hull.area == pytest.approx(16 if thickness > 1e-9 else 8)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_large_mesh_is_welded_as_numpy_would(copies):
    rng = np.random.default_rng(copies)
    points = rng.normal(size=(9000, 3)).round(1)  # with many equal coordinates, and some equal points
    corners = np.tile(points[rng.integers(len(points), size=(9000, 3))], (copies, 1, 1))
    corners = corners[np.linalg.norm(np.cross(*np.diff(corners, axis=1).transpose(1, 0, 2)), axis=1) > 1e-6]
    expected, index = np.unique(corners.reshape(-1, 3) + 0.0, axis=0, return_inverse=True)
    vertices, faces = Mesh(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3)).welded()
    np.testing.assert_array_equal(vertices, expected)
    np.testing.assert_array_equal(faces, np.unique(np.sort(index.reshape(-1, 3)), axis=0))


def test_the_hull_of_a_very_large_mesh_is_as_close_as_documented():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300_003, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points[123] *= 1.01
    corners = Mesh(points, np.arange(len(points)).reshape(-1, 3)).hull.vertices
    assert len(corners) < len(points) / 10
    for direction in points[:300]:
        assert (points @ direction).max() - (corners @ direction).max() < 2 * 3e-4


def test_a_mesh_does_not_change_with_the_arrays_it_was_given():
    vertices, faces = np.array(CORNERS, float), np.array([(0, 1, 2)])
    mesh = Mesh(vertices, faces)
    vertices *= 2
    faces[:] = 0
    assert mesh.area == 2


def test_a_failure_of_qhull_is_told_in_one_sentence(monkeypatch):
    monkeypatch.setattr("scipy.spatial.ConvexHull", lambda points, **_: ConvexHull(0 * points))
    with pytest.raises(InputError, match=r"^The convex hull of the mesh cannot be found.*plane\.$"):
        generate("mug", 0).hull  # noqa: B018
