"""Writing a surface in each mesh format, straight from the formats' descriptions."""

import base64
import json
import struct

import numpy as np

COMPONENTS = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}


class Gltf:
    """An asset under construction. Keywords become its top-level JSON."""

    def __init__(self):
        self.data, self.views, self.accessors = b"", [], []

    def view(self, content):
        self.views.append({"buffer": 0, "byteOffset": len(self.data), "byteLength": len(content)})
        self.data += content + bytes(-len(content) % 4)
        return len(self.views) - 1

    def add(self, values, dtype="float32", **more):
        values = np.array(values, dtype).reshape(len(values), -1)
        kind = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}[values.shape[1]]
        shape = {"componentType": COMPONENTS[dtype], "count": len(values), "type": kind}
        self.accessors.append({"bufferView": self.view(values.tobytes())} | shape | more)
        return len(self.accessors) - 1

    def primitive(self, vertices, faces, **more):
        return {"attributes": {"POSITION": self.add(vertices)}, "indices": self.add(np.ravel(faces), "uint32")} | more

    def json(self, primitives, buffer, **top):
        scene = {"scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}], "meshes": [{"primitives": primitives}]}
        arrays = {"accessors": self.accessors, "bufferViews": self.views}
        buffers = [{"byteLength": len(self.data)} | buffer]
        return json.dumps({"asset": {"version": "2.0"}, "buffers": buffers} | arrays | scene | top).encode()

    def gltf(self, *primitives, uri=None, **top):
        uri = uri or "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
        return self.json(primitives, {"uri": uri}, **top)

    def glb(self, *primitives, **top):
        text = self.json(primitives, {}, **top)
        text += b" " * (-len(text) % 4)
        chunks = (
            struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self.data), b"BIN") + self.data
        )
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def rows(values, before="", after=""):
    return "".join(f"{before}{' '.join(map(str, row))}{after}\n" for row in values)


def counted(polygons):
    return [(len(polygon), *polygon) for polygon in polygons]


def obj(vertices, polygons, corner="{0}"):
    faces = [[corner.format(index + 1) for index in polygon] for polygon in polygons]
    return (rows(vertices, "v ") + rows(faces, "f ")).encode()


def off(vertices, polygons):
    return (f"OFF\n{len(vertices)} {len(polygons)} 0\n" + rows(vertices) + rows(counted(polygons))).encode()


def ply(vertices, polygons, order="", element="face"):
    """With other properties around those that matter, and a list before the indices."""
    kind = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = (
        f"ply\nformat {kind} 1.0\nelement vertex {len(vertices)}\nproperty uchar red\nproperty float x\n"
        f"property float y\nproperty float z\nelement {element} {len(polygons)}\nproperty list uchar uchar tags\n"
        "property list ushort int vertex_indices\nproperty uchar flags\nend_header\n"
    )
    if not order:
        return (header + rows(vertices, "9 ") + rows(counted(polygons), "2 7 7 ", " 1")).encode()
    body = [struct.pack(f"{order}B3f", 9, *vertex) for vertex in vertices]
    body += [struct.pack(f"{order}3BH{len(each)}iB", 2, 7, 7, len(each), *each, 1) for each in polygons]
    return header.encode() + b"".join(body)


def text_stl(vertices, faces):
    loops = (rows([vertices[index] for index in face], "  vertex ") for face in faces)
    facets = "".join(f"facet normal 0 0 0\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops)
    return f"solid vertex test\n{facets}endsolid vertex test\n".encode()


def binary_stl(vertices, faces):
    body = b"".join(struct.pack("<12fH", 0, 0, 0, *np.ravel([vertices[i] for i in face]), 0) for face in faces)
    return bytes(80) + struct.pack("<I", len(faces)) + body


def glb(vertices, faces):
    asset = Gltf()
    return asset.glb(asset.primitive(vertices, faces))


def gltf(vertices, faces):
    asset = Gltf()
    return asset.gltf(asset.primitive(vertices, faces))


OF_POLYGONS = {
    "plain.obj": obj,
    "normals.obj": lambda *mesh: obj(*mesh, "{0}//{0}"),
    "utf16.obj": lambda *mesh: obj(*mesh).decode().replace("\n", "\r\n").encode("utf-16"),
    "plain.off": off,
    "utf16.off": lambda *mesh: off(*mesh).decode().encode("utf-16"),
    "text.ply": ply,
    "utf16.ply": lambda *mesh: ply(*mesh).decode().encode("utf-16"),
    "little.ply": lambda *mesh: ply(*mesh, "<"),
    "big.ply": lambda *mesh: ply(*mesh, ">"),
}
WRITERS = OF_POLYGONS | {
    "text.stl": text_stl,
    "utf16.stl": lambda *mesh: text_stl(*mesh).decode().upper().encode("utf-16"),
    "binary.stl": binary_stl,
    "plain.glb": glb,
    "plain.gltf": gltf,
}
