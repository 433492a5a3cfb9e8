import DracoPy
import numpy as np
import pytest
import trimesh

from sim import InputError, load_mesh
from sim.objects import Item, describe
from sim.objects.mesh_files import mesh_digest
from sim.stored import file_digest
from tests.sim.objects.writers import Gltf

SQUARE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)])
HALVES = [(0, 1, 2), (0, 2, 3)]
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]


@pytest.fixture
def asset():
    return Gltf()


@pytest.fixture
def square(asset):
    return asset.primitive(SQUARE, HALVES)


@pytest.fixture
def shape(tmp_path):
    def area_and_bounds(content):
        (tmp_path / "a.glb").write_bytes(content)
        mesh = load_mesh(tmp_path / "a.glb")
        return round(mesh.area, 4), *mesh.bounds.round(4).tolist()

    return area_and_bounds


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_strips_and_fans(asset, shape, mode, order):
    unindexed = {"attributes": {"POSITION": asset.add(SQUARE[order] + (0, 0, 1))}, "mode": mode}
    lines = asset.primitive(SQUARE * 9, [0, 1], mode=1)
    assert shape(asset.glb(asset.primitive(SQUARE, order, mode=mode), unindexed, lines)) == (2, [0, 0, 0], [1, 1, 1])


def test_nested_nodes_give_the_very_arrays_of_trimesh(asset, square, tmp_path):
    rng = np.random.default_rng(0)
    nodes = [
        {"mesh": 0, "translation": rng.normal(size=3).tolist(), "rotation": rng.normal(size=4).tolist()}
        for _ in range(6)
    ]
    nodes[0]["children"], nodes[1]["children"], nodes[3]["children"] = [1, 2], [3, 4], [5]
    nodes[4]["scale"] = [-1, 2, 3]
    (tmp_path / "a.glb").write_bytes(asset.glb(square, asset.primitive(SQUARE * 2, HALVES[:1] * 2), nodes=nodes))
    ours, theirs = load_mesh(tmp_path / "a.glb"), trimesh.load_mesh(tmp_path / "a.glb", process=False)
    np.testing.assert_array_equal(ours.vertices[ours.faces], theirs.triangles)


def test_instances_are_placed_within_their_node(asset, square, shape):
    attributes = {
        "TRANSLATION": asset.add([(0, 0, 0), (0, 0, 3)]),
        "ROTATION": asset.add([(0, 0, 0, 1), QUARTER_TURN]),
        "SCALE": asset.add([(1, 1, 1), (2, 1, 1)]),
    }
    node = {"mesh": 0, "scale": [1, 1, 2], "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}}
    assert shape(asset.glb(square, nodes=[node])) == (3, [-1, 0, 0], [1, 2, 6])


def test_normalised_integers_with_a_stride(asset, square, shape):
    padded = np.c_[SQUARE * -127, [99] * 4]
    square["attributes"]["POSITION"] = asset.add(padded, "int8", normalized=True, type="VEC3")
    asset.views[-1]["byteStride"] = 4
    assert shape(asset.glb(square, extensionsRequired=["KHR_mesh_quantization"])) == (1, [-1, -1, 0], [0, 0, 0])


def test_a_sparse_shape_key_with_the_nodes_own_weight(asset, square, shape):
    indices = {"bufferView": asset.view(bytes([2, 3])), "componentType": 5121}
    values = {"bufferView": asset.view(np.float32([(0, 4, 0)] * 2).tobytes())}
    key = asset.add(SQUARE, sparse={"count": 2, "indices": indices, "values": values})
    del asset.accessors[key]["bufferView"]
    meshes = [{"primitives": [square | {"targets": [{"POSITION": key}]}], "weights": [0.5]}]
    assert shape(asset.glb(meshes=meshes))[0] == 3
    assert shape(asset.glb(meshes=meshes, nodes=[{"mesh": 0, "weights": [1]}]))[0] == 5


def test_a_skinned_mesh_follows_its_joints_and_not_its_node(asset, square, shape):
    square["attributes"]["JOINTS_0"] = asset.add([(0, 1, 0, 0)] * 4, "uint8")
    square["attributes"]["WEIGHTS_0"] = asset.add([(1, 0, 0, 0)] * 2 + [(0.5, 0.5, 0, 0)] * 2)
    bound_at = np.eye(4)
    bound_at[3, 1] = -1  # by columns, so this is a shift along y
    skins = [{"joints": [1, 2], "inverseBindMatrices": asset.add([np.eye(4), bound_at])}]
    nodes = [{"mesh": 0, "skin": 0, "scale": [9, 9, 9]}, {"children": [2]}, {"translation": [0, 5, 0]}]
    assert shape(asset.glb(square, nodes=nodes, skins=skins)) == (3, [0, 0, 0], [1, 3, 0])


def test_draco(asset, square, shape):
    view = asset.view(DracoPy.encode(SQUARE.astype(np.float32) * 2, np.array(HALVES)))
    for accessor in asset.accessors:
        del accessor["bufferView"]
    square["extensions"] = {"KHR_draco_mesh_compression": {"bufferView": view, "attributes": {"POSITION": 0}}}
    assert shape(asset.glb(square, extensionsRequired=list(square["extensions"]))) == (4, [0, 0, 0], [2, 2, 0])
    asset.views[view]["byteLength"] = 20
    with pytest.raises(InputError, match="Draco"):
        shape(asset.glb(square))


def test_only_what_the_default_scene_shows_is_read(asset, square, shape, tmp_path):
    hidden = {"children": [3], "extensions": {"KHR_node_visibility": {"visible": False}}}
    nodes = [{"mesh": 0}, {"mesh": 0, "scale": [2, 2, 2]}, hidden, {"mesh": 0}]
    scenes = [{"nodes": [0]}, {"nodes": [1, 2]}]
    assert shape(asset.glb(square, nodes=nodes, scenes=scenes, scene=1))[0] == 4
    assert describe(tmp_path / "a.glb")[-1] == "Not used: the scenes other than the default one; hidden parts"
    with pytest.raises(InputError, match="2 scenes"):
        shape(asset.glb(square, nodes=nodes, scenes=scenes))


def test_an_unknown_extension_is_refused_only_if_it_is_required(asset, square, shape):
    assert shape(asset.glb(square, extensionsUsed=["ACME_bend"], extensionsRequired=["KHR_texture_basisu"]))[0] == 1
    with pytest.raises(InputError, match="ACME_bend"):
        shape(asset.glb(square, extensionsRequired=["ACME_bend"]))


def test_a_small_file_that_declares_a_great_deal_is_refused(asset, square, shape):
    with pytest.raises(InputError, match="own ancestor"):
        shape(asset.glb(square, nodes=[{"mesh": 0, "children": [0]}]))
    many = asset.primitive(SQUARE, HALVES * 5000)
    instances = {"EXT_mesh_gpu_instancing": {"attributes": {"SCALE": asset.add(np.ones((3000, 3)))}}}
    with pytest.raises(InputError, match="30,000,000 triangles"):
        shape(asset.glb(many, nodes=[{"mesh": 0, "extensions": instances}]))
    asset.accessors[0] = {"componentType": 5126, "count": 50_000_000, "type": "VEC3"}
    with pytest.raises(InputError, match="no data for them"):
        shape(asset.glb(square))
    asset.accessors[0]["sparse"] = {}
    with pytest.raises(InputError, match="declares 50,000,000 rows"):
        shape(asset.glb(square))


def test_a_buffer_beside_the_file_is_read_and_fingerprinted(asset, square, tmp_path):
    (tmp_path / "a.gltf").write_bytes(asset.gltf(square, uri="my%20data.bin"))
    item = Item("a", 0, "train", str(tmp_path / "a.gltf"))
    with pytest.raises(InputError, match=r"my data\.bin, which is missing"):
        item.load()
    (tmp_path / "my data.bin").write_bytes(asset.data)
    before = item.fingerprint()
    assert item.load().area == 1
    (tmp_path / "my data.bin").write_bytes(asset.data[:-4])
    assert item.fingerprint() != before
    with pytest.raises(InputError, match="cut short"):
        item.load()
    (tmp_path / "a.glb").write_bytes(asset.glb(square))
    assert mesh_digest(tmp_path / "a.glb") == file_digest(tmp_path / "a.glb")


@pytest.mark.parametrize(
    "uri", ["../data.bin", "%2e%2e/data.bin", "{folder}/data.bin", "file://{folder}/data.bin", "link"]
)
def test_a_buffer_outside_the_files_folder_is_not_read(asset, square, tmp_path, uri):
    (tmp_path / "data.bin").write_bytes(asset.data)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/link").symlink_to(tmp_path / "data.bin")
    (tmp_path / "own/a.gltf").write_bytes(asset.gltf(square, uri=uri.format(folder=tmp_path)))
    with pytest.raises(InputError, match="outside its own folder"):
        load_mesh(tmp_path / "own/a.gltf")


def test_any_value_of_the_json_may_be_wrong(asset, square, shape):
    def places(value):
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        for key in keys:
            yield value, key
            yield from places(value[key])

    square["attributes"] |= {"JOINTS_0": asset.add([(0,) * 4] * 4, "uint8"), "WEIGHTS_0": asset.add([(0.25,) * 4] * 4)}
    square["targets"] = [{"POSITION": 0}]
    instances = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}}
    node = {"mesh": 0, "skin": 0, "weights": [1], "rotation": [0, 0, 0, 1], "extensions": instances}
    top = {"nodes": [node], "skins": [{"joints": [0]}], "meshes": [{"primitives": [square]}]}
    refused = 0
    for holder, key in list(places([top, asset.accessors, asset.views]))[1:]:
        right = holder[key]
        for wrong in None, -1, 10**12, 0.5, "a", [], {}:
            holder[key] = wrong
            try:
                assert shape(asset.glb(**top))[0] > 0
            except InputError:
                refused += 1
        holder[key] = right
    assert refused > 200 and shape(asset.glb(**top))[0] == 16
