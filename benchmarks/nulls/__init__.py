"""How often each kind of claim is made when it is false, and when it is true: docs/tables/controls.csv.

The rows are printed as CSV, and docs/results/controls.md gives the method. To add a row, add a `Claim` to the list
``CLAIMS`` of any module in this package, run it, and copy its line into that file.
"""

import argparse
import csv
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from benchmarks.nulls.claim import LEVEL, Claim

HEADER = (
    *("row", "claim", "data_in_which_it_is_false", "seeds"),
    *("false_positives_percent", "false_positives_low", "false_positives_high"),
    *("power_percent", "power_low", "power_high"),
    "false_positives_on_fresh_seeds",
)


def claims(starts: Sequence[str] = ()) -> list[Claim]:
    """The claims whose names start with any of these texts, or all of them."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    found = [claim for module in modules for claim in getattr(module, "CLAIMS", ())]
    return [claim for claim in found if not starts or claim.name.startswith(tuple(starts))]


def measured(claim: Claim, seeds: int | None = None) -> tuple[list[str], bool]:
    """A claim's row of the table, and whether it holds its level.

    A sound row fails by chance up to one time in forty, so one that fails is run once more, on fresh seeds.
    """
    false_positives = claim.rate(planted=False, seeds=seeds)
    power = claim.rate(planted=True, seeds=seeds)
    row = [claim.name, claim.says, claim.data, str(power.seeds), *false_positives.percentages, *power.percentages]
    if not false_positives.above_level:
        return [*row, ""], True
    again = claim.rate(planted=False, seeds=seeds, fresh=True)
    return [*row, "{} ({} to {})".format(*again.percentages)], not again.above_level


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks nulls", description=__doc__)
    parser.add_argument("rows", nargs="*", help="run only the rows whose names start so")
    parser.add_argument("--seeds", type=int, help="instead of 200, or 30 where each needs a fit")
    parser.add_argument("--list", action="store_true", help="name the rows, and run nothing")
    args = parser.parse_args(argv)
    if args.seeds is not None and args.seeds < 1:
        parser.error("--seeds must be at least 1")
    for start in args.rows:
        if not claims([start]):
            parser.error(f"no row's name starts with {start!r}; --list names them")
    chosen = claims(args.rows)
    if args.list:
        print("\n".join(f"{claim.name}: {claim.says}" for claim in chosen))
        return
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(HEADER)
    failed = []
    for claim in chosen:
        row, holds = measured(claim, args.seeds)
        table.writerow(row)
        sys.stdout.flush()
        if not holds:
            failed.append(claim.name)
    if failed:
        sys.exit(f"These claims are made falsely more often than {LEVEL:.0%} of the time: {', '.join(failed)}.")
