"""Writing the generated reference, and joining it to the three short pages that stand for it in the repository."""

import os
import shutil
import subprocess
import sysconfig
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from manual.option_reference import option_pages
from manual.python_reference import python_pages

GENERATED = "reference/generated"


def write_reference(docs: Path, config: Any) -> dict[str, str]:
    """Write the pages into a folder that git ignores, and return the Markdown to add to each of the short pages."""
    pages = python_pages(config) | option_pages()
    shutil.rmtree(docs / GENERATED, ignore_errors=True)
    for name, text in pages.items():
        path = docs / GENERATED / f"{name}.rst"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", "utf-8")

    def contents(part: str) -> str:
        names = [f"generated/{name}" for name in pages if name.rpartition("/")[0] == part]
        return "\n".join(["```{toctree}", ":maxdepth: 1", "", *names, "```"])

    return {
        "reference/python": contents("python"),
        "reference/options": contents("options"),
        "reference/commands": _help_pages((docs / "reference/commands.md").read_text("utf-8")),
    }


def _help_pages(introduction: str) -> str:
    """The help of every installed command, in the order in which the introduction names them."""
    commands = distribution("vibrissa").entry_points.select(group="console_scripts").names
    sections = []
    for command in sorted(commands, key=introduction.index):
        program = shutil.which(command, path=sysconfig.get_path("scripts")) or command
        environment = os.environ | {"COLUMNS": "120", "PYTHONUTF8": "1"}
        page = subprocess.check_output([program, "--help"], env=environment, encoding="utf-8")
        sections.append(f"## {command}\n\n{{.help}}\n```text\n{page}```")
    return "\n\n".join(sections)
