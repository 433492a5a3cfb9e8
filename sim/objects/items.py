"""Objects by reference. A mesh is loaded only when it is needed, so a set of any size takes little memory."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from sim.objects.generators import generate
from sim.objects.mesh import Mesh
from sim.objects.mesh_files import load_mesh
from sim.stored import file_digest

SPLITS = ("train", "dev", "test")
"""An object's splits, from the least held out to the most."""


@dataclass(frozen=True)
class Item:
    """One object.

    Attributes
    ----------
    id
        Unique in its set, and the same wherever the files are kept.
    label
        Index into the set's classes.
    split
        One of `SPLITS`.
    source
        The mesh file's absolute path or, if there is a ``seed``, the kind of shape to generate.
    """

    id: str
    label: int
    split: str
    source: str
    seed: int | None = None

    def load(self) -> Mesh:
        """The mesh, in its own units. Raises `InputError`, naming the file and the cause, if it is broken."""
        return load_mesh(self.source) if self.seed is None else generate(self.source, self.seed)

    def fingerprint(self) -> str:
        """The SHA-256 of the object's content: a file's bytes, or a generated shape's vertices and faces."""
        if self.seed is None:
            return file_digest(self.source)
        mesh = self.load()
        # Rounded, because sines differ in their last bit from one machine to another.
        return hashlib.sha256((mesh.vertices.round(6) + 0.0).tobytes() + mesh.faces.tobytes()).hexdigest()

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, which `from_dict` reads back exactly."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Item:
        return cls(data["id"], data["label"], data["split"], data["source"], data["seed"])


class Skipped(NamedTuple):
    """An object that was listed but left out, and why."""

    id: str
    cause: str


@dataclass(frozen=True)
class ObjectSet:
    """Objects in classes, each assigned to a split."""

    classes: tuple[str, ...]
    objects: tuple[Item, ...]
    skipped: tuple[Skipped, ...] = ()


def printable(text: str) -> str:
    """Text with the bytes of a file name that are not UTF-8, as old archives have, written like ``\\xe9``."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
