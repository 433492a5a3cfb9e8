"""How often each kind of claim is made when it is false, and when it is true: the table of docs/controls.md.

Every module of this package that has a list ``CLAIMS`` adds its rows.
"""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from benchmarks.nulls.claim import LEVEL, Claim

HEADER = (
    "| Row | Claim | Data in which it is false | Seeds | False positives, % | Power, % |\n|---|---|---|--:|--:|--:|"
)


def claims(starts: Sequence[str] = ()) -> list[Claim]:
    """The claims whose names start with any of these texts, or all of them."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    found = [claim for module in modules for claim in getattr(module, "CLAIMS", ())]
    return [claim for claim in found if not starts or claim.name.startswith(tuple(starts))]


def measured(claim: Claim, seeds: int | None = None) -> tuple[str, bool]:
    """A claim's row of the table, and whether it holds its level.

    A sound row fails by chance up to one time in forty, so one that fails is run once more, on fresh seeds.
    """
    false_positives = claim.rate(planted=False, seeds=seeds)
    shown = str(false_positives)
    if false_positives.above_level:
        false_positives = claim.rate(planted=False, seeds=seeds, fresh=True)
        shown += f"; on fresh seeds {false_positives}"
    power = claim.rate(planted=True, seeds=seeds)
    row = f"| `{claim.name}` | {claim.says} | {claim.data} | {power.seeds} | {shown} | {power} |"
    return row, not false_positives.above_level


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
    print(HEADER)
    failed = []
    for claim in chosen:
        row, holds = measured(claim, args.seeds)
        print(row, flush=True)
        if not holds:
            failed.append(claim.name)
    if failed:
        sys.exit(f"These claims are made falsely more often than {LEVEL:.0%} of the time: {', '.join(failed)}.")
