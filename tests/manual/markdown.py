"""Reading the manual, and what its commands write."""

import json
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    """The language and the text of each fenced block in one of these languages."""
    return [found for found in _FENCE.findall(page.read_text("utf-8")) if found[0] in languages]


def prose(page):
    return _FENCE.sub("", page.read_text("utf-8"))


def commands(page):
    """The words of each line of the page's shell blocks."""
    return commands_in("".join(text for _, text in blocks(page, "bash")))


def commands_in(script):
    lines = script.replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(re.sub(r"\$\(.*?\)", "OUTPUT", line), comments=True))]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text("utf-8"))


def pictures(report):
    """How many figures the page in a report's folder shows. Each must also be a file."""
    shown = (report / "report.html").read_text("utf-8").count("<img")
    assert shown == len(list(report.glob("figures/*.png")))
    return shown
