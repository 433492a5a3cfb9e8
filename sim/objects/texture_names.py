"""A texture in a few words, as an option or a table's cell gives it: ``P150``, or ``grating period=1 depth=0.5``."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.objects.coating import Texture
from sim.objects.textures import grating, height_map, sandpaper
from sim.stored import file_digest

SMOOTH = "smooth"

_MAKERS: dict[str, Callable[..., Texture]] = {"grating": grating, "sandpaper": sandpaper}
_NO_TEXTURE = (SMOOTH, "none")
_FORMS = "P150, grating period=1 depth=0.5, scan.csv pixel=0.005 unit=um, or smooth"
_SETTING = re.compile(r"[\s,;]+(\w+)\s*=\s*([^\s=;]*[^\s=;,])")


@dataclass(frozen=True)
class TextureName:
    """``kind`` is ``grating``, ``sandpaper``, `SMOOTH` or a height map's absolute path. Its text reads back exactly."""

    kind: str
    settings: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def read(cls, text: str, folder: Path = Path()) -> TextureName:
        """A file is looked for in ``folder``. The values of the settings are checked when the texture is made."""
        text = str(text).strip()
        first = _SETTING.search(text)
        head, rest = (text[: first.start()], text[first.start() :]) if first else (text, "")
        pairs = [(name.lower(), _value(value)) for name, value in _SETTING.findall(rest)]
        grade = re.fullmatch(r"(?:sandpaper )?p ?(\d+)", head.lower())
        if grade:
            head, pairs = "sandpaper", [("grit", int(grade[1])), *pairs]
        if _SETTING.sub("", rest) or len(dict(pairs)) < len(pairs):
            raise InputError(f"The texture {text!r} must give each setting once, as in {_FORMS}.")
        name = cls(_kind(head, folder), tuple(sorted(pairs)))
        name._check_settings(text)
        return name

    def __str__(self) -> str:
        return " ".join([self.kind, *(f"{name}={value}" for name, value in self.settings)])

    @property
    def is_file(self) -> bool:
        return self.kind not in (*_MAKERS, SMOOTH)

    def with_setting(self, name: str, value: Any) -> TextureName:
        return replace(self, settings=tuple(sorted((dict(self.settings) | {name: value}).items())))

    def texture(self) -> Texture | None:
        if self.is_file:
            return height_map(self.kind, **dict(self.settings))
        return None if self.kind == SMOOTH else _MAKERS[self.kind](**dict(self.settings))

    def digest(self) -> str:
        """Text that changes whenever the texture does, wherever its file is kept."""
        return str(replace(self, kind=file_digest(self.kind)) if self.is_file else self)

    def _check_settings(self, text: str) -> None:
        maker = height_map if self.is_file else _MAKERS.get(self.kind)
        takes = list(inspect.signature(maker).parameters.values()) if maker else []
        if self.is_file:
            takes = takes[1:]  # the first is the file itself
        names, given = [each.name for each in takes], dict(self.settings)
        for name in given:
            if name not in names:
                raise InputError(f"The texture {text!r} has no setting {name}. It takes {', '.join(names) or 'none'}.")
        for each in takes:
            if each.default is each.empty and each.name not in given:
                raise InputError(f"The texture {text!r} needs {each.name}=, as in {_FORMS}.")


def _kind(head: str, folder: Path) -> str:
    if head.lower() in (*_MAKERS, *_NO_TEXTURE):
        return head.lower() if head.lower() in _MAKERS else SMOOTH
    for name in (head, head.replace("\\", "/")):
        path = (folder / os.path.expanduser(name)).absolute()  # noqa: PTH111 (never raises)
        if os.path.isfile(path):  # noqa: PTH113 (nor does this, for a name that is too long)
            return str(path)
    raise InputError(f"There is no texture or file {head!r}. Write a texture as {_FORMS}.")


def _value(text: str) -> int | float | str:
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        return int(text)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text.lower()
