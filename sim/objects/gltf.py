"""The surface of a glTF 2.0 scene as a viewer first shows it, before any animation plays.

The order of the parts, and of the arithmetic that places them, must stay, since stored datasets were made with it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import FileContents, check_counts
from sim.objects.gltf_data import GltfAsset, Json
from sim.objects.mesh import Indices, joined_arrays, without_unused
from sim.objects.polygons import fan, strip
from sim.whiskers.array import Floats

MAX_DEPTH = 1000
MAX_PARTS = 1_000_000
_MOST_SHARED_VERTICES = 10**9  # each part takes the time to read the whole of its list

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_DRACO, _INSTANCING, _VISIBILITY = "KHR_draco_mesh_compression", "EXT_mesh_gpu_instancing", "KHR_node_visibility"
_READ = {_DRACO, _INSTANCING, _VISIBILITY, "KHR_mesh_quantization"}
_APPEARANCE = re.compile(
    r"(?!.*displace)(?:KHR|EXT|MSFT|ADOBE)_"
    r"(?:materials_|texture_|lights_|packing_|technique|blend|xmp|animation_pointer|node_(?:select|hover)ability).*"
)
"""The extensions that cannot move a vertex."""
_IDENTITY = np.eye(4)


class _Node(NamedTuple):
    """A node of the scene. ``matrices`` are those from the root down to it, other than identities."""

    json: Json
    matrices: tuple[Floats, ...]
    visible: bool
    depth: int

    def world(self) -> Floats:
        if not self.matrices:
            return _IDENTITY
        from trimesh.transformations import fix_rigid

        # A rotation that was stored in single precision is made exactly rigid again.
        return fix_rigid(reduce(lambda below, above: np.dot(above, below), reversed(self.matrices)))


def read_gltf(path: Path) -> FileContents:
    asset = GltfAsset(path)
    _check_extensions(asset)
    nodes = dict(_walk(asset, _scene_roots(asset)))
    shown = [node for node in nodes.values() if node.visible and "mesh" in node.json]
    _check_size(asset, shown)

    parts = [_placed(asset, nodes, node, primitive) for node in shown for primitive in _surfaces(asset, node)]
    if not parts:
        raise InputError("its scene has no triangles. Points or lines alone are not a surface.")
    kind = "GLB" if asset.is_binary else "glTF"
    return FileContents(*joined_arrays(parts), kind, "m", _unused(asset, nodes))


def _check_extensions(asset: GltfAsset) -> None:
    for name in asset.json.get("extensionsRequired", ()):
        if name in _READ or _APPEARANCE.fullmatch(name):
            continue
        if name.endswith("_compression"):
            raise InputError(f"its geometry is packed with {name}. Export it again without compression.")
        raise InputError(f"it needs the extension {name}, which may change its shape. Export it again without that.")


def _scene_roots(asset: GltfAsset) -> list[int]:
    scenes = asset.json.get("scenes")
    if not scenes:
        return _parentless(asset)
    if "scene" in asset.json:
        return asset.entry("scenes", asset.json["scene"]).get("nodes", [])
    filled = [scene["nodes"] for scene in scenes if scene.get("nodes")]
    if any(roots != filled[0] for roots in filled):
        raise InputError(f"it has {len(filled)} scenes, and does not say which to show. Export only the one you want.")
    return filled[0] if filled else []


def _parentless(asset: GltfAsset) -> list[int]:
    nodes = asset.json.get("nodes", ())
    children = {child for node in nodes for child in node.get("children", ())}
    return [number for number in range(len(nodes)) if number not in children]


def _walk(asset: GltfAsset, roots: list[int]) -> Iterator[tuple[int, _Node]]:
    """Each node below the roots, with its number: depth first, and the last child first."""
    top = _Node({}, (), True, 0)
    waiting, seen = [(number, top) for number in dict.fromkeys(roots)], set()
    while waiting:
        number, parent = waiting.pop()
        json = asset.entry("nodes", number)
        if number in seen:
            raise InputError(f"its node {number} has two parents, or is its own ancestor.")
        if parent.depth == MAX_DEPTH:
            raise InputError(f"its nodes are nested over {MAX_DEPTH:,} deep, which is the limit.")
        seen.add(number)
        matrix = _local_matrix(json)
        matrices = parent.matrices if _is_identity(matrix) else (*parent.matrices, matrix)
        visible = parent.visible and _extension(json, _VISIBILITY).get("visible", True)
        node = _Node(json, matrices, visible, parent.depth + 1)
        waiting += [(child, node) for child in dict.fromkeys(json.get("children", ()))]
        yield number, node


def _extension(json: Json, name: str) -> Json:
    return json.get("extensions", {}).get(name, {})


def _is_identity(matrix: Floats) -> bool:
    return matrix is _IDENTITY or bool(np.abs(matrix - _IDENTITY).max() <= 1e-8)


def _local_matrix(node: Json) -> Floats:
    matrix = np.array(node["matrix"], np.float64).reshape(4, 4).T if "matrix" in node else _IDENTITY
    if "translation" in node:
        shift = np.eye(4)
        shift[:3, 3] = np.reshape(node["translation"], 3)
        matrix = np.dot(matrix, shift)
    if "rotation" in node:
        matrix = np.dot(matrix, _rotations(np.reshape(node["rotation"], (1, 4)))[0])
    if "scale" in node:
        matrix = np.dot(matrix, np.diag([*node["scale"], 1.0]))
    return matrix


def _rotations(quaternions: Floats) -> Floats:
    """``(n, 4, 4)`` matrices from ``(n, xyzw)`` quaternions."""
    from trimesh.transformations import quaternion_matrix  # slow to import, so only for the files that need it

    return quaternion_matrix(quaternions[:, [3, 0, 1, 2]]).reshape(-1, 4, 4)


def _surfaces(asset: GltfAsset, node: _Node) -> list[Json]:
    """The primitives of a node's mesh that are made of triangles."""
    primitives = asset.entry("meshes", node.json["mesh"])["primitives"]
    for primitive in primitives:
        if primitive.get("mode", _TRIANGLES) not in range(_FAN + 1):
            raise InputError(f"it has a primitive of the unknown mode {primitive['mode']!r}.")
    return [
        each for each in primitives if each.get("mode", _TRIANGLES) >= _TRIANGLES and "POSITION" in each["attributes"]
    ]


def _check_size(asset: GltfAsset, shown: list[_Node]) -> None:
    """Count the triangles from the JSON alone, since a small file can place one part a great many times."""
    triangles = parts = vertices = 0
    for node in shown:
        copies = max(map(asset.count, _extension(node.json, _INSTANCING).get("attributes", {}).values()), default=1)
        for primitive in _surfaces(asset, node):
            corners = asset.count(primitive.get("indices", primitive["attributes"]["POSITION"]))
            each = corners // 3 if primitive.get("mode", _TRIANGLES) == _TRIANGLES else corners - 2
            triangles += copies * max(each, 1)
            parts += 1
            vertices += asset.count(primitive["attributes"]["POSITION"])
        check_counts(triangles=triangles)
        if vertices > _MOST_SHARED_VERTICES:
            raise InputError("too many of its parts share one long list of vertices. Join them before you export it.")
        if parts > MAX_PARTS:
            raise InputError(f"it has over {MAX_PARTS:,} parts, which is the limit. Join them before you export it.")


class _Primitive:
    """The vertex attributes and the triangles of one primitive, whether or not Draco has compressed them."""

    def __init__(self, asset: GltfAsset, json: Json) -> None:
        self.asset, self.json = asset, json
        self._draco = _extension(json, _DRACO)
        self._decoded = None
        positions = asset.entry("accessors", json["attributes"]["POSITION"])
        if not self._draco and positions.keys().isdisjoint({"bufferView", "sparse"}):
            raise InputError("a part has vertices, and the file has no data for them. Export it without compression.")
        if self._draco and "bufferView" not in positions:
            import DracoPy

            try:
                self._decoded = DracoPy.decode(bytes(asset.view(self._draco["bufferView"])))
            except DracoPy.FileTypeException as error:
                raise InputError(f"its Draco compression is damaged ({error}).") from None

    def attribute(self, name: str, kind: str) -> np.ndarray:
        accessor = self.json["attributes"][name]
        if self._decoded is None or name not in self._draco["attributes"]:
            return self.asset.array(accessor, kind)
        values = self._decoded.get_attribute_by_unique_id(self._draco["attributes"][name])["data"]
        return self.asset.scaled(accessor, values)

    def triangles(self, vertex_count: int) -> Indices:
        if self._decoded is not None:
            return np.asarray(self._decoded.faces, np.int64).reshape(-1, 3)
        if "indices" not in self.json:
            indices = np.arange(vertex_count)
        else:
            indices = self.asset.array(self.json["indices"], "SCALAR")[:, 0].astype(np.int64, casting="safe")
            if len(indices) and not 0 <= indices.min() <= indices.max() < vertex_count:
                raise InputError(f"a part of {vertex_count} vertices names vertex {indices.max()}.")
        mode = self.json.get("mode", _TRIANGLES)
        if mode != _TRIANGLES:
            return strip(indices) if mode == _STRIP else fan(indices)
        if len(indices) % 3:
            raise InputError(f"a part has {len(indices)} corners, which do not make whole triangles.")
        return indices.reshape(-1, 3)


def _placed(asset: GltfAsset, nodes: dict[int, _Node], node: _Node, json: Json) -> tuple[Floats, Indices]:
    """A primitive in the scene's frame: with its shape keys, then moved by its joints or its node."""
    primitive = _Primitive(asset, json)
    points = primitive.attribute("POSITION", "VEC3").astype(np.float64)
    faces = primitive.triangles(len(points))
    weights = node.json.get("weights") or asset.entry("meshes", node.json["mesh"]).get("weights", ())
    for weight, target in zip(weights, json.get("targets", ()), strict=False):
        if weight and "POSITION" in target:
            points += weight * asset.array(target["POSITION"], "VEC3").astype(np.float64).reshape(points.shape)

    world = node.world()
    if "skin" in node.json and "JOINTS_0" in json["attributes"]:
        posed = _skinned(asset, nodes, asset.entry("skins", node.json["skin"]), primitive, points)
        # Most rigs are saved at rest, where the joints add only the rounding of their matrices.
        if np.abs(posed - _moved(points, world)).max() > 1e-5 * np.ptp(posed, axis=0).max():
            points, world = posed, _IDENTITY
    points, faces = without_unused(points, faces)  # primitives often share one long list of vertices

    instances = _extension(node.json, _INSTANCING).get("attributes")
    if instances:
        copies = _instances(asset, instances, points)
        faces = (faces + len(points) * np.arange(len(copies))[:, None, None]).reshape(-1, 3)
        points = copies.reshape(-1, 3)
    mirrored = world is not _IDENTITY and np.linalg.det(world[:3, :3]) < 0
    return _moved(points, world), faces[:, ::-1] if mirrored else faces


def _moved(points: Floats, matrix: Floats) -> Floats:
    if _is_identity(matrix):
        return points
    return np.dot(matrix, np.column_stack([points, np.ones(len(points))]).T).T[:, :3]


def _skinned(asset: GltfAsset, nodes: dict[int, _Node], skin: Json, primitive: _Primitive, points: Floats) -> Floats:
    """Each point moved by the weighted mean of its joints' matrices."""
    if not nodes.keys() >= set(skin["joints"]):
        nodes = dict(_walk(asset, _parentless(asset))) | nodes
    matrices = np.array([nodes[joint].world() for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        by_column = asset.array(skin["inverseBindMatrices"], "MAT4")[: len(matrices)]
        matrices = matrices @ by_column.reshape(len(matrices), 4, 4).transpose(0, 2, 1)
    posed, total = np.zeros_like(points), np.zeros((len(points), 1))
    for name in primitive.json["attributes"]:
        if name.startswith("JOINTS_"):
            joints = primitive.attribute(name, "VEC4").astype(np.int64)
            weights = primitive.attribute(name.replace("JOINTS", "WEIGHTS"), "VEC4")
            for joint, weight in zip(joints.T, weights.T[:, :, None], strict=True):
                own = matrices[np.where(weight[:, 0] > 0, joint, 0), :3]
                posed += weight * (np.einsum("vij,vj->vi", own[:, :, :3], points) + own[:, :, 3])
                total += weight
    if not (total > 0).all():
        raise InputError("some vertices of its skinned mesh follow no joint. Apply the armature, and export it again.")
    return posed / total


def _instances(asset: GltfAsset, attributes: Json, points: Floats) -> Floats:
    """``(instance, point, 3)``: the points scaled, rotated and shifted as each instance is."""
    counts = set(map(asset.count, attributes.values()))
    if len(counts) > 1:
        raise InputError("the attributes of its instances differ in length.")
    copies = np.broadcast_to(points, (counts.pop(), *points.shape))
    if "SCALE" in attributes:
        copies = copies * asset.array(attributes["SCALE"], "VEC3")[:, None]
    if "ROTATION" in attributes:
        copies = copies @ _rotations(asset.array(attributes["ROTATION"], "VEC4"))[:, :3, :3].transpose(0, 2, 1)
    if "TRANSLATION" in attributes:
        copies = copies + asset.array(attributes["TRANSLATION"], "VEC3")[:, None]
    return copies


def _unused(asset: GltfAsset, nodes: dict[int, _Node]) -> tuple[str, ...]:
    json = asset.json
    unused = [kind for kind in ("materials", "animations", "cameras") if json.get(kind)]
    if len(json.get("scenes", ())) > 1:
        unused.append("the scenes other than the default one")
    if any("mesh" in node.json and not node.visible for node in nodes.values()):
        unused.append("hidden parts")
    modes = (each.get("mode", _TRIANGLES) for mesh in json.get("meshes", ()) for each in mesh["primitives"])
    if any(mode < _TRIANGLES for mode in modes):
        unused.append("lines or points")
    unused += [f"the extension {name}" for name in json.get("extensionsUsed", ()) if name not in _READ]
    return tuple(unused)
