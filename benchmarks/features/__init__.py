"""Every feature's CPU time and peak memory, as a command and from Python, at a study's size and at ten times that.

The cases make their own inputs. Each row is saved as soon as it is measured, and a row that the table already has is
not measured again, so repeating the command carries it on.
"""

import argparse
import contextlib
import importlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.features.case import INTERFACES, Case, measure
from benchmarks.features.table import Table

GROUPS = ("start", "meshes", "simulate", "shards", "readers", "tracking", "classifiers", "encoding", "analyses")


def chosen(names: Sequence[str]) -> Iterator[tuple[str, Case]]:
    """The cases whose ``group/name`` begins with one of ``names``. Only their groups are imported."""
    for group in GROUPS:
        if any(name.partition("/")[0] == group for name in names):
            for case in importlib.import_module(f"{__name__}.{group}").CASES:
                feature = f"{group}/{case.name}"
                if feature.startswith(tuple(names)):
                    yield feature, case


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks features", description=__doc__)
    parser.add_argument("names", nargs="*", default=GROUPS, help=f"of {', '.join(GROUPS)}, or cases such as meshes/obj")
    parser.add_argument("--out", type=Path, default=Path("outputs/features.csv"), help="the table (%(default)s)")
    parser.add_argument("--again", action="store_true", help="replace the rows that the table has for these cases")
    parser.add_argument("--only", choices=INTERFACES, nargs="+", default=INTERFACES, help="leave out the others")
    parser.add_argument("--inputs", type=Path, help="keep the inputs in this folder, and use those that it has")
    parser.add_argument("--quick", action="store_true", help="use small inputs, to see that the cases run")
    args = parser.parse_args(argv)
    for name in args.names:
        if not any(chosen([name])):
            known = [feature for feature, _ in chosen([name.partition("/")[0]])] or GROUPS
            parser.error(f"there is no {name}. Choose from {', '.join(known)}")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args = _arguments(argv)
    table, failed = Table(args.out.absolute()), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.inputs or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            for feature, case in list(chosen(args.names)):
                scale = 1 if args.quick else case.study
                for interface in filter(args.only.__contains__, case.interfaces):
                    if table.has(feature, interface, case.size_at(scale)) and not args.again:
                        continue
                    try:
                        row = table.save(feature, case, interface, scale, measure(case, interface, scale))
                        print(", ".join(filter(None, row.values())), flush=True)
                    except ChildProcessError as error:
                        print(f"{feature}, {interface}: {error}", file=sys.stderr)
                        failed.append(f"{feature} ({interface})")
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")
