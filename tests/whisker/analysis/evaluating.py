"""Running whisker-evaluate inside the test's process, and reading what it wrote."""

import csv
import html
import json
from dataclasses import dataclass
from pathlib import Path

from whisker.cli.evaluate import COMMAND
from whisker.jobs.overrides import quoted


@dataclass
class Report:
    folder: Path

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text(encoding="utf-8"))

    @property
    def text(self):
        return html.unescape((self.folder / "report.html").read_text(encoding="utf-8"))

    def table(self, name):
        with (self.folder / "tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))


def evaluate(out, runs, *options, **paths):
    """A refusal raises SystemExit."""
    given = [f"{key}={quoted(value)}" for key, value in ({"runs": runs} | paths).items() if value is not None]
    logger = [] if any(option.startswith("logger") for option in options) else ["logger=none"]
    COMMAND.main([*given, *options, *logger, f"out={out}"])
    return Report(out)
