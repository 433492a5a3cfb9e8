"""The table of false positives and power, on its first few seeds."""

import csv
import subprocess
import sys

import pytest
from scipy.stats import binom

from benchmarks import nulls, timing
from benchmarks.nulls.claim import LEVEL, Claim, Rate

SEEDS = 10
QUICK = [claim for claim in nulls.claims() if not claim.needs_fit]


@pytest.mark.parametrize("claim", QUICK, ids=lambda claim: claim.name)
def test_a_claim_is_rare_when_false_and_is_made_when_true(claim):
    """A sound row exceeds this limit about once in a thousand."""
    assert claim.rate(planted=False, seeds=SEEDS).made <= binom.ppf(0.998, SEEDS, LEVEL)
    assert any(claim.is_made(rng, True) for rng in claim.generators(planted=True))


def test_the_interval_is_the_exact_binomial_one():
    assert Rate(0, 200).interval == pytest.approx((0, 1 - 0.025 ** (1 / 200)))
    assert [Rate(made, 200).above_level for made in (16, 17)] == [False, True]


def test_a_row_that_fails_is_run_once_more_on_fresh_seeds():
    draws = []

    def always(rng, planted):
        draws.append(rng.random())
        return True

    row, holds = nulls.measured(Claim("bad/row", "It is so", "Anything", always, needs_fit=True))
    assert not holds and row[-1].startswith("100.0 (") and len(set(draws)) == 3 * 30


def test_the_command_runs_single_rows():
    command = [sys.executable, "-m", "benchmarks", "nulls", "rdms/permutation", "--seeds", "3"]
    done = subprocess.run(command, cwd=timing.ROOT, capture_output=True, text=True, check=True)
    (row,) = csv.DictReader(done.stdout.splitlines())
    assert (row["row"], row["seeds"]) == ("rdms/permutation", "3")


def test_the_manuals_table_has_every_claim_and_none_of_them_fails():
    with (timing.ROOT / "docs/tables/controls.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert tuple(header) == nulls.HEADER
    described = [[claim.name, claim.says, claim.data, str(claim.seeds)] for claim in nulls.claims()]
    assert sorted(row[:4] for row in rows) == sorted(described)
    for name, _, _, seeds, *numbers, _ in rows:
        false_positives, power = (Rate(round(float(each) * int(seeds) / 100), int(seeds)) for each in numbers[::3])
        assert numbers == false_positives.percentages + power.percentages, name
        assert not false_positives.above_level, name
