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
