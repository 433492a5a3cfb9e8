"""The process that takes one page's steps, in the page's folder: ``python -P session.py RECORD``.

It reads ``RECORD/steps.json``. Step N prints into ``RECORD/N.txt``, and its CPU time is added to ``RECORD/seconds.txt``
once it has succeeded. Python blocks share a namespace, as in a notebook. Each shell block gets a new shell.
"""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def take(step: dict[str, Any], page: str, namespace: dict[str, Any]) -> None:
    if step["file"]:
        path = Path(step["file"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(step["text"], "utf-8")
    elif step["language"] == "bash":
        status = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", step["text"]]).returncode
        if status:
            sys.exit(f"The shell ended with status {status}.")
    else:
        importlib.invalidate_caches()  # an earlier step may have saved a module
        source = "\n" * step["line"] + step["text"]  # so that a traceback gives the page's own line numbers
        exec(compile(source, f"docs/{page}.md", "exec"), namespace)


def cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])


def main(record: Path) -> None:
    plan = json.loads((record / "steps.json").read_text("utf-8"))
    notebook = sys.modules["__main__"] = ModuleType("__main__")
    sys.argv[:] = [""]
    sys.path.insert(0, "")
    for number, step in enumerate(plan["steps"]):
        start = cpu_seconds()
        with (record / f"{number}.txt").open("wb") as printed:
            os.dup2(printed.fileno(), 1)
            os.dup2(printed.fileno(), 2)
        take(step, plan["page"], vars(notebook))
        with (record / "seconds.txt").open("a", encoding="utf-8") as seconds:
            print(cpu_seconds() - start, file=seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
