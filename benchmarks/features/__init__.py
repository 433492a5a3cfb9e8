"""Every feature's CPU time and peak memory, as a command and from Python, on a small input and on ten times that."""

import argparse
import contextlib
import importlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.features.case import Case, measure
from benchmarks.features.table import table

GROUPS = ("start", "meshes", "simulate", "shards", "readers", "train", "analyses")


def chosen(names: Sequence[str]) -> Iterator[tuple[str, Case]]:
    """The cases whose ``group/name`` begins with one of ``names``. Only their groups are imported."""
    for group in GROUPS:
        if any(name.partition("/")[0] == group for name in names):
            for case in importlib.import_module(f"{__name__}.{group}").CASES:
                if (full := f"{group}/{case.name}").startswith(tuple(names)):
                    yield full, case


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks features", description=__doc__)
    parser.add_argument("names", nargs="*", default=GROUPS, help=f"of {', '.join(GROUPS)}, or cases such as meshes/obj")
    parser.add_argument("--only", choices=["command", "call"], help="leave out the other way")
    parser.add_argument("--inputs", type=Path, help="keep the inputs in this folder, and use those that it has")
    parser.add_argument("--scale", type=int, default=1, help="make both inputs of each case this many times as large")
    args = parser.parse_args(argv)
    if unknown := [name for name in args.names if not any(chosen([name]))]:
        known = [name for name, _ in chosen([unknown[0].partition("/")[0]])] or GROUPS
        parser.error(f"there is no {unknown[0]}. Choose from {', '.join(known)}")
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        (folder := args.inputs or Path(scratch)).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            for name, case in list(chosen(args.names)):
                print(name, file=sys.stderr, flush=True)
                try:
                    rows[name] = measure(case, args.only, args.scale)
                except ChildProcessError as error:
                    print(error, file=sys.stderr)
                    rows[name] = None
    print(f"Each input is {args.scale} times the size that is listed.\n\n" * (args.scale != 1) + table(rows))
    if None in rows.values():
        sys.exit(1)
