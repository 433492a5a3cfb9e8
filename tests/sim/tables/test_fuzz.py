"""Damaged tables are read or refused plainly, in a process whose memory and time are capped."""

import json
import math
import random
import re
import subprocess
import sys
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import sim
from sim.protocols.trial_table import trials_from_table
from sim.table_summary import describe_table
from sim.tables import read_table, reading
from sim.whiskers.mechanics_file import mechanics_document
from tests.sim.rigs import write_table
from tests.sim.saving import workbook

ARRAY = sim.rat_array(whiskers=["C1", "C2"])
WORDS = [
    *(*',;\t|"\n\r -.0e', "", "\n\n", "\n,,\n", "\0", "\u00a0", "é", "−1", "²", "NaN", "1e308", "-1e308", "1e-320"),
    *(
        "9" * 30,
        "1,5",
        "1.250",
        "C2",
        "frame",
        "whisker",
        "time_s",
        "x" * 300,
        "~nobody",
        "[]",
        "{}",
        "null",
        "1048576",
    ),
]


def damaged(rng, text):
    parts = re.split(r'([,\n<>":])', text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, word = rng.randrange(len(parts)), rng.choice([*WORDS, *rng.choices(parts, k=10)])
        parts[at] = rng.choice([word, word, word + parts[at], parts[at] + word])
    text = "".join(parts)
    return text[: rng.randrange(len(text) + 1)] if rng.random() < 0.05 else text


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except sim.InputError as error:
        return str(error)


def contents(path):
    table = read_table(path, others=True)
    columns = [(name, table.text(name, ""), repr(outcome(table.numbers, name, math.nan))) for name in table.cells]
    return columns, list(table.lines), table.empty_lines, outcome(lambda: len(table.rows_as_frames()))


def fuzz(folder, rounds):
    """How many inputs were read, and how many refused."""
    rng, path, counts = random.Random(0), folder / "t.csv", Counter()
    readers = {
        "time_ms,C1,C2_deg,head_yaw_deg\n0,5,6,1\n2,7.5,8,2\n4,9,,3\n6,11,12,4\n": sim.angles_from_table,
        "frame,whisker,angle\n0,C1,5\n0,C2,6\n1,C1,7\n1,C2,8\n": lambda *given: sim.angles_from_table(*given, None, 50),
        "C1,C2\n5,6\n,\n7,8\n9,10\n": lambda *given: sim.angles_from_table(*given, None, 50, 1),
        "stimulus,mesh,follicle,x_mm,repeats,angles\na,pole,C2,5,2,t.csv\nb,none,,,1,\n": trials_from_table,
        write_table(folder / "array.csv", ARRAY).read_text(): lambda path, _: sim.array_from_table(path),
    }
    mechanics = json.dumps(mechanics_document(sim.measured_mechanics(ARRAY, link_length=30), ARRAY))
    book = workbook([("time_ms", "C2"), (0, 5), (2, "#N/A"), (4, 7), (6, 8)])
    book.active.merge_cells("D1:E1")
    book.save(folder / "clean.xlsx")
    with zipfile.ZipFile(folder / "clean.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist() if "theme" not in name}

    for _ in range(rounds):
        for text, read in readers.items():
            path.write_text(damaged(rng, text), encoding="utf-8", newline="")
            reading.LARGE_BYTES = 0
            by_arrow = outcome(contents, path)
            reading.LARGE_BYTES = 2**40
            assert by_arrow == outcome(contents, path), path.read_bytes()
            counts[isinstance(outcome(read, path, ARRAY), str)] += 1
            describe_table(path, ARRAY)
        (folder / "m.json").write_text(damaged(rng, mechanics), encoding="utf-8")
        outcome(sim.load_mechanics, ARRAY, folder / "m.json")
        chosen = rng.choice(["xl/workbook.xml", *["xl/worksheets/sheet1.xml"] * 4])
        with zipfile.ZipFile(folder / "t.xlsx", "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, damaged(rng, text) if name == chosen else text)
        outcome(contents, folder / "t.xlsx")
    return counts[False], counts[True]


def test_damaged_tables_are_read_alike_by_both_parsers_or_refused(tmp_path):
    command = [sys.executable, "-m", "tests.sim.tables.test_fuzz", tmp_path, "200"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=Path(__file__).parents[3])
    assert done.returncode == 0, done.stderr[-3000:]
    read, refused = map(int, done.stdout.split())
    assert min(read, refused) > 50


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
    warnings.simplefilter("error", RuntimeWarning)
    print(*fuzz(Path(sys.argv[1]), int(sys.argv[2])))
