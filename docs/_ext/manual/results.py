"""What running a page leaves behind, and whether that is still valid."""

import hashlib
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from manual.pages import Figure, Page, PageError

PACKAGES = ("sim", "neuro", "whisker", "whisker.conf")


def package_folder(name: str) -> Path:
    """Where a package of the installed product lies. In a clone, the configs lie beside the packages."""
    top, _, inner = name.partition(".")
    spec = find_spec(top)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{top} is not installed. Run make install.")
    folder = Path(spec.origin).parent
    return folder / inner if (folder / inner).is_dir() else folder.parent / inner


def source_digest() -> str:
    """It changes with any file of the product."""
    digest = hashlib.sha256()
    for folder in map(package_folder, PACKAGES):
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def steps_digest(pages: Sequence[Page]) -> str:
    """It changes with the steps of these pages, and not with their prose."""
    steps = [[(step.language, step.file, step.text) for step in page.steps] for page in pages]
    return hashlib.sha256(json.dumps(steps).encode()).hexdigest()


@dataclass(frozen=True)
class Result:
    """The folders of one page, within ``root``, which holds those of all."""

    root: Path
    page: Page

    @property
    def record(self) -> Path:
        return self.root / self.page.name.replace("/", "-")

    @property
    def folder(self) -> Path:
        """Where the page's blocks are run."""
        return self.record / "work"

    @property
    def cache(self) -> Path:
        """It stands in for the reader's cache, so that no page depends on what this machine has made before."""
        return self.record / "cache"

    @property
    def stamp(self) -> Path:
        """Written once every step has succeeded: the digests of the steps and the source, then the followed page's."""
        return self.record / "finished.txt"

    def digests(self) -> list[str]:
        return self.stamp.read_text("utf-8").split() if self.stamp.exists() else []

    def seconds(self) -> list[float]:
        """The CPU time of each step that succeeded."""
        path = self.record / "seconds.txt"
        return [float(word) for word in path.read_text("utf-8").split()] if path.exists() else []

    def printed(self, step: int) -> str:
        """What a step left in the terminal, without the paths of this machine."""
        text = (self.record / f"{step}.txt").read_bytes().decode("utf-8", "replace")
        text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", text)
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2].rstrip() for line in text.split("\n"))
        any_record = re.escape(str(self.root)) + r"/[^/\s]+"
        text = re.sub(any_record + "/work/", "", text)
        text = re.sub(any_record + "/work", ".", text)
        text = re.sub(any_record + "/cache", "~/.cache/vibrissa", text)
        stand_ins = [(package_folder("sim").parent, "vibrissa"), (sys.prefix, ".venv"), (tempfile.gettempdir(), "TMP")]
        for path, name in [*stand_ins, (Path.home(), "~")]:
            text = text.replace(f"{path}/", f"{name}/")
        return text.strip("\n")

    def picture(self, figure: Figure) -> Path:
        found = list(self.folder.glob(figure.pattern))
        if len(found) != 1:
            message = f"{figure.pattern} must match one file in {self.folder}, but matches {len(found)}."
            raise PageError(self.page.name, figure.line, message)
        return found[0]
