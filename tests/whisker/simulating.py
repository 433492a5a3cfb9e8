"""Running simulate.py as a user does."""

import json

from tests.whisker.processes import ROOT, finish, python

TOY = ["simulator._target_=tests.whisker.toy_engine.ToyEngine", "protocol.rate=4"]


def start(*options, cwd, program=(str(ROOT / "simulate.py"),), **popen):
    return python([*program, *options], cwd, {"VIBRISSA_CACHE": str(cwd / "cache")}, **popen)


def simulate(*options, cwd, status=0):
    return finish(start(*options, cwd=cwd), status)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())
