"""Reading the manual, and doing what it says."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    """The language and the text of each fenced block in one of these languages."""
    return [found for found in _FENCE.findall(page.read_text("utf-8")) if found[0] in languages]


def prose(page):
    return _FENCE.sub("", page.read_text("utf-8"))


def commands(page):
    """The words of each line of the page's shell blocks."""
    lines = "".join(text for _, text in blocks(page, "bash")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(re.sub(r"\$\(.*?\)", "OUTPUT", line), comments=True))]


def follow(steps, programs, folder):
    """Run blocks in a folder, as a reader would who has activated the environment of these programs."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "VIBRISSA_CACHE": str(folder / "cache")}
    printed = ""
    for language, text in steps:
        program = {"bash": ["bash", "-ec"], "python": [programs / "python", "-c"]}[language]
        done = subprocess.run([*program, text], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{text}\n{done.stderr}"
        printed += done.stdout
    return printed


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text("utf-8"))


def pictures(report):
    """How many figures the page in a report's folder shows. Each must also be a file."""
    shown = (report / "report.html").read_text("utf-8").count("<img")
    assert shown == len(list(report.glob("figures/*.png")))
    return shown
