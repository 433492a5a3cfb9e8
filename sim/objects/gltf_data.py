"""The JSON and the arrays of a glTF 2.0 asset, which is a ``.glb`` file, or a ``.gltf`` file and its buffers."""

from __future__ import annotations

import base64
import json
import re
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from sim.errors import InputError
from sim.objects.file_contents import MAX_BYTES, check_counts
from sim.objects.mesh_text import text_blocks

Json = dict[str, Any]

_COMPONENTS = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_GLB_HEADER = struct.Struct("<4sIII4s")
_ALWAYS_AFFORDABLE = 2**16


class GltfAsset:
    """An asset's JSON, as ``json``, and its arrays. A buffer is read when it is first needed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._buffers: dict[int, bytes] = {}
        self._binary_start: int | None = None
        with path.open("rb") as file:
            start = file.read(_GLB_HEADER.size)
            self.is_binary = start[:4] == b"glTF"
            if self.is_binary:
                _, version, total, json_bytes, _ = _GLB_HEADER.unpack(start.ljust(_GLB_HEADER.size, b"\xff"))
                if max(total, json_bytes) > path.stat().st_size:
                    raise InputError(f"its header promises {total:,} bytes, so it is cut short.")
                if version != 2:
                    raise InputError(f"it is glTF {version}, and only glTF 2 is read. Export it again.")
                text = file.read(json_bytes).decode(errors="replace").rstrip("\0")
                self._binary_start = file.tell() + 8  # after the second chunk's length and type
            elif path.suffix.lower() == ".glb" and not start.lstrip().startswith(b"{"):
                raise InputError("it does not start with 'glTF'.")
            else:
                text = "".join(text_blocks(path))
        try:
            self.json: Json = json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(f"its JSON is cut short or damaged ({error}).") from None
        named_version = str(self.json.get("asset", {}).get("version", "2.0"))
        if not named_version.startswith("2"):
            raise InputError(f"it is glTF {named_version}, and only glTF 2 is read. Export it again.")

    def entry(self, kind: str, number: Any) -> Json:
        """One of the asset's nodes, meshes, accessors and so on."""
        entries = self.json.get(kind, ())
        if not isinstance(number, int) or not 0 <= number < len(entries):
            raise InputError(f"it refers to number {number!r} of its {kind}, and has {len(entries)}.")
        return entries[number]

    def buffer_files(self) -> list[Path]:
        """The other files that hold the asset's buffers."""
        addresses = [buffer.get("uri", "data:") for buffer in self.json.get("buffers", ())]
        return [self._beside(address) for address in addresses if not address.startswith("data:")]

    def view(self, number: int) -> memoryview:
        """The bytes of a buffer view."""
        view = self.entry("bufferViews", number)
        data, start = self._buffer(view["buffer"]), view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(data):
            raise InputError(f"its buffer {view['buffer']} is cut short, at {len(data):,} bytes.")
        return memoryview(data)[start : start + view["byteLength"]]

    def count(self, accessor: int) -> int:
        """The number of rows that an accessor declares."""
        count = self.entry("accessors", accessor)["count"]
        if not isinstance(count, int) or count < 0:
            raise InputError(f"its accessor {accessor} has a count of {count!r}.")
        check_counts(vertices=count)
        return count

    def array(self, number: int, kind: str) -> np.ndarray:
        """An accessor's ``(row, component)`` values, with its sparse changes made and its normalisation undone."""
        accessor, count = self.entry("accessors", number), self.count(number)
        if accessor["type"] != kind:
            raise InputError(f"its accessor {number} holds {accessor['type']} where {kind} belongs.")
        component, width = accessor["componentType"], _WIDTHS[kind]
        if "bufferView" in accessor:
            values = self._rows(accessor, component, count, width)
        elif count > max(_ALWAYS_AFFORDABLE, sum(file.stat().st_size for file in (self.path, *self.buffer_files()))):
            raise InputError(f"its accessor {number} declares {count:,} rows, and the file has no data for them.")
        else:
            values = np.zeros((count, width), _COMPONENTS[component])
        if "sparse" in accessor:
            sparse = accessor["sparse"]
            changed = self._rows(sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1)
            values = values.copy()
            values[changed[:, 0]] = self._rows(sparse["values"], component, sparse["count"], width)
        return self.scaled(number, values)

    def scaled(self, number: int, values: np.ndarray) -> np.ndarray:
        """The values that an accessor's stored numbers stand for: normalised integers span 0 or -1 to 1."""
        accessor = self.entry("accessors", number)
        stored = np.dtype(_COMPONENTS[accessor["componentType"]])
        if accessor.get("normalized") and stored.kind != "f":
            return np.maximum(values / np.iinfo(stored).max, -1.0)
        return values

    def _rows(self, source: Json, component: int, count: int, width: int) -> np.ndarray:
        data, kind = self.view(source["bufferView"]), np.dtype(_COMPONENTS[component])
        row_bytes, start = width * kind.itemsize, source.get("byteOffset", 0)
        stride = self.entry("bufferViews", source["bufferView"]).get("byteStride") or row_bytes
        if start < 0 or stride < row_bytes or start + (count - 1) * stride + row_bytes > len(data):
            raise InputError(f"its buffer view {source['bufferView']} is too short for the {count:,} rows in it.")
        return np.ndarray((count, width), kind, data, start, (stride, kind.itemsize))

    def _buffer(self, number: int) -> bytes:
        address = self.entry("buffers", number).get("uri")
        if number in self._buffers:
            return self._buffers[number]
        if address is None:
            if number != 0 or self._binary_start is None:
                raise InputError(f"its buffer {number} has no data. Export it again without compression.")
            with self.path.open("rb") as file:
                file.seek(self._binary_start)
                data = file.read()
        elif address.startswith("data:"):
            data = base64.b64decode(address.partition(";base64,")[2])
        else:
            file_path = self._beside(address)
            if not file_path.is_file():
                raise InputError(f"its geometry lies in another file, {file_path}, which is missing.")
            if file_path.stat().st_size + sum(map(len, self._buffers.values())) > MAX_BYTES:
                raise InputError("its buffers are over the limit of 2 GiB.")
            data = file_path.read_bytes()
        self._buffers[number] = data
        return data

    def _beside(self, address: str) -> Path:
        """The file at a relative address, which must lie in the asset's folder or below it."""
        if not re.match(r"[a-zA-Z][\w+.-]*:|//", address):
            file = self.path.parent / unquote(address).replace("\\", "/")
            # Where the asset is itself a link, as in a download cache, its buffers may lie beside the real file.
            folders = self.path.parent.resolve(), self.path.resolve().parent
            if any(file.resolve().is_relative_to(folder) for folder in folders):
                return file
        raise InputError(
            f"its geometry lies in another file, {address[:200]!r}, which is outside its own folder and so is not "
            "read. Export it again as a single GLB."
        )
