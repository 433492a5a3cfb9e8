"""Tables as people save them. Each test runs with Python's reader, and again with Arrow's, which large files take."""

import csv
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import InputError
from sim.tables import files, is_ignored, read_table, reading, top_rows
from tests.sim.saving import WAYS, save

CLEAN = "name,length_mm\nA0,39.9\nB1,1.250\n"


@pytest.fixture(autouse=True, scope="module", params=["python", "arrow"])
def reader(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "LARGE_BYTES", 0 if request.param == "arrow" else 2**40)
        yield request.param


def table_of(folder, content, *required, **options):
    (folder / "t.csv").write_text(content, encoding="utf-8", newline="")
    return read_table(folder / "t.csv", required, others=not required, **options)


def read(folder, content):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, ("name", "length_mm"), ("tip",))
    return table.text("name"), table.numbers("length_mm")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        'name, length_mm\n"A0", "39.9"\nB1\u00a0,1.25',
        'name,length_mm,note\nA0,39.9,"two\nlines"\nB1,1.25\n',
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        'name,length_mm\nA0,"39,9"\nB1,"1,250"',
        "Whiskers, as measured\n\n,,\nLength (mm), NAME ,note\n 39.9 , A0,\n\n,,\n1.25e0,B1,short,\n",
        "| name | length_mm |\n|---|---|\n| A0 | 39.9 |\n| B1 | 1.25 |\n",
        "name,length_mm\nA0,39.9\nname,length_mm\nB1,1.25\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == (["A0", "B1"], [39.9, 1.25])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,length_mm\n", "no rows"),
        ("title\nname,size\nA0,1\n", "lacks the column length_mm.*line 2: name, size"),
        ("name,length_mm,Name\nA0,1,A1\n", "two columns are named name"),
        ("name,length_mm\nA0,39,9\n", "line 2: there are more cells"),
        ("name,length_mm\nA0,1\n\nA1,nan\n", "line 4: length_mm is 'nan'"),
        ("name,length_mm\nA0,1e999\n", "finite"),
        ("name,length_mm\nA0,3 mm\n", "no unit"),
        ("name,length_mm\nA0\n", "line 2: length_mm is empty"),
        ('name,length_mm\nA0,"1,250"\nA1,2.5\n', "decimal or for thousands"),
        ("name;length_mm\nA0;1.250\nA1;2,5\n", "decimal or for thousands"),
        ((CLEAN + "é,1").encode("cp1252"), "not UTF-8"),
        (b"name,length_mm\n\x00\x01", "binary"),
        ('name,length_mm\nA0,"1"\nA1,"2', "line 3: a quote is opened"),
        ('name,length_mm,note\nA0,1,"5 inch\nA1,2,\n', "line 2: a quote is opened and never closed"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(tmp_path, content)


def test_defaults_fill_absent_columns_and_empty_cells(tmp_path):
    (tmp_path / "t.csv").write_text("row,tip\n1.0,\n2.5,0.5\n")
    table = read_table(tmp_path / "t.csv", ("row",), ("tip", "base"))
    assert "base" not in table
    assert (table.numbers("tip", 7.0), table.numbers("base", 3.0)) == ([7.0, 0.5], [3.0, 3.0])
    with pytest.raises(InputError, match=r"line 3: row is '2\.5'; it must be a whole number"):
        table.integers("row")


@given(
    st.lists(st.tuples(st.text('ab,;|"é', min_size=1), st.floats(allow_nan=False, allow_infinity=False)), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("tables") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("name", "x"), *rows])
    table = read_table(path, ("name", "x"))
    assert list(zip(table.text("name"), table.numbers("x"), strict=True)) == rows


@pytest.mark.parametrize(
    "content", ["Rates\n,n 1,n-1,\na,1.5,NaN,\nb,2.5,3,\n", "Rates;;\n;n 1;n-1\na;1,5;#N/A\nb;2,5;3"]
)
def test_columns_that_the_reader_cannot_name_beforehand(tmp_path, content):
    (tmp_path / "t.csv").write_text(content)
    table = read_table(tmp_path / "t.csv", (), others=True)
    assert (list(table.cells), table.text("")) == (["", "n 1", "n-1"], ["a", "b"])
    assert table.numbers("n 1") + table.numbers("n-1", math.nan) == pytest.approx([1.5, 2.5, math.nan, 3], nan_ok=True)


def test_columns_come_as_arrays(tmp_path, reader):
    table = table_of(tmp_path, "unit,time_s\n07,0.1\n7,-2e-3\n,NaN\n07,\n\n")
    assert type(table.column("unit")).__name__ == {"arrow": "ArrowColumn", "python": "TextColumn"}[reader]
    codes, names = table.labels("unit", "7")
    assert (codes.tolist(), names) == ([0, 1, 1, 0], ["07", "7"])
    np.testing.assert_array_equal(table.floats("time_s", math.nan), [0.1, -0.002, math.nan, math.nan])
    part = table.select([3, 0]).without(["time_s"])
    assert (list(part.cells), part.text("unit"), list(part.lines)) == (["unit"], ["07", "07"], [5, 2])
    assert table.select([False] * 4).text("unit") == []
    with pytest.raises(InputError, match="line 4: unit is empty"):
        table.labels("unit")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.from_regex(r"[-+]?[0-9]{1,20}(\.[0-9]{0,25})?([eE][-+]?[0-9]{1,2})?", fullmatch=True), min_size=1))
def test_numbers_are_the_floats_that_python_reads(tmp_path_factory, cells):
    cells = [*cells, "4.9e-324", "9007199254740993", "0.1000000000000000055511151231257827", "-0", ".5"]
    table = table_of(tmp_path_factory.mktemp("tables"), "\n".join(["x", *cells]), "x")
    assert table.floats("x").tobytes() == np.array([float(cell) for cell in cells]).tobytes()


@settings(derandomize=True, max_examples=15, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.from_regex(r'[aé雪][ab,;|"é ]{0,4}b', fullmatch=True),
            st.integers(-(10**9), 10**9),
            st.none() | st.floats(-1e6, 1e6).map(lambda value: float(f"{value:.12g}")),
        ),
        min_size=2,
        max_size=8,
    )
)
def test_a_table_saved_in_each_way_reads_the_same(tmp_path_factory, rows):
    folder, rows = tmp_path_factory.mktemp("tables"), [*rows, ("last", 0, 0.5)]
    names, counts, values = map(list, zip(*rows, strict=True))
    for way in WAYS:
        table = read_table(save(folder, [("name", "count", "x"), *rows], way), ("name", "count", "x"))
        assert (table.text("name"), table.integers("count")) == (names, counts), way
        np.testing.assert_array_equal(table.floats("x", math.nan), np.array(values, float), way)


@pytest.mark.parametrize(
    "content",
    ['"x" "y"\n"1" 5 6\n"2" 7 8\n'.replace(" ", ","), "x1\tx2\nball\t5\t6\nbox\t7\t8\n", "Day 1\nx1,x2\na,5,6\na,7,8"],
)
def test_row_names_need_no_heading(tmp_path, content):
    table = table_of(tmp_path, content)
    names, first, second = table.cells
    assert (names, table.numbers(first), table.numbers(second)) == ("", [5, 7], [6, 8])


@pytest.mark.parametrize("content", ["frame,C2\n1,39,9\n2,40,1\n", "stimulus,n1\nball,1,2\nbox,3,4\n", "x\n1,5\n2,5\n"])
def test_a_header_that_may_lack_any_of_its_cells_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="line 2: there are more cells than the header"):
        table_of(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1,2,\n3,4,\n",
        "Rates\na,b\n1,2\n3,4\n",
        "sep=,\nRates,\na,b\n1,2\n3,4\n",
        "Day 1, rat 2\na,b,c\n1,2,0\n3,4,0",
    ],
)
def test_a_title_or_a_last_separator_does_not_move_the_header(tmp_path, content):
    assert table_of(tmp_path, content).numbers("b") == [2, 4]


def test_an_expected_title_sets_the_header_apart(tmp_path):
    table = table_of(tmp_path, "rat,seven\ntime,12\ntime,x\n1,2\n3,4\n", is_title="time".__eq__)
    assert (list(table.cells), table.above) == (["time", "x"], ("rat seven", "time 12"))
    assert top_rows(tmp_path / "t.csv")[:2] == [["rat", "seven"], ["time", "12"]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,y\n,\n1,1\n,\n-,-\n2,2\n,\n\n", [math.nan, 1, math.nan, math.nan, 2]),
        ("x\n1\n\n2\n3\n\n", [1, math.nan, 2, 3]),
        ("x,y\r\r\n1,1\r\r\n,\r\r\n2,2\r\r\n", [1, math.nan, 2]),
        ("x|y\n---|---\n1|1\n2|2\n", [1, 2]),
    ],
)
def test_empty_rows_keep_their_place_among_frames(tmp_path, content, expected):
    table = table_of(tmp_path, content, "x")
    assert table.numbers("x") == [value for value in expected if not math.isnan(value)]
    np.testing.assert_array_equal(table.rows_as_frames().floats("x", math.nan), expected)


@pytest.mark.parametrize("content", ["x,y\n1,1\n\n2,2\n3,3", "x\n1\n\n2\n\n3"])
def test_an_empty_row_that_cannot_be_kept_is_refused(tmp_path, content):
    with pytest.raises(InputError, match=r"line 3 is empty.*lost frame"):
        table_of(tmp_path, content, "x").rows_as_frames()


@pytest.mark.parametrize("content", ["x,y\n-,-\n1,1", "x\n-\n1", "x;y\n - ;\n1;1", "x|y\n---|---\n-|-\n1|1"])
def test_a_row_of_units_is_not_taken_for_a_lost_frame(tmp_path, content):
    table = table_of(tmp_path, content, "x")
    assert table.numbers("x") == [1]
    with pytest.raises(InputError, match=r"line \d holds only dashes.*row of units"):
        table.rows_as_frames()


@pytest.mark.parametrize("title", ["frame", "FrameIdx", "Frame #", "fid", "Bild", "", "Unnamed: 0"])
def test_a_frame_counter_is_known_under_any_title(tmp_path, title):
    rows = [f"{frame},{row},{row // 2},{row / 2}" for row, frame in enumerate([5, 6, 7, 11, 12, 14])]
    table = table_of(tmp_path, "\n".join([f"{title},row,trial,x", *rows]))
    assert table.frame_counters() == [title, "row"]
    assert table.frame_counters(["trial", "x"]) == []


@pytest.mark.parametrize("title", ["", "index", "Unnamed: 0"])
@pytest.mark.parametrize("numbers", [(0, 0, 0, 1, 1, 1), (0, 2, 4, 10, 12, 14), (0, 1, 2, 0, 1, 2)])
def test_rows_are_frames_only_if_their_numbers_are_consecutive(tmp_path, title, numbers):
    def frames(numbers, **options):
        content = "\n".join([f"{title},x", *(f"{number},5" for number in numbers)])
        return table_of(tmp_path, content, **options).rows_as_frames()

    with pytest.raises(InputError, match="numbered one by one"):
        frames(numbers)
    assert len(frames(range(3, 9))) == len(frames(numbers, ignore=[title])) == 6


def test_unused_columns_are_refused_with_the_option_that_settles_it(tmp_path):
    content = ",x,probe,Depth (um),notes,spare\n0,1,a,5,fine,\n"
    with pytest.raises(InputError, match=r"""probe, Depth \(um\) are not used.*'a.ignore=\[probe,"Depth \(um\)"\]'"""):
        table_of(tmp_path, content, "x", option="a.ignore").refuse_unused()
    with pytest.raises(InputError, match=r"the column Depth \(um\) is not used"):
        table_of(tmp_path, content, ignore="PROBE").refuse_unused(["x"])
    for ignore in ["probe", "depth_um"], ["p*", "D?pth*", "x"], "*":
        table = table_of(tmp_path, content, "x", ignore=ignore)
        table.refuse_unused()
        assert table.numbers("x") == [1]
    assert list(table_of(tmp_path, content, ignore=["*", "*e*"]).cells) == ["", "x"]
    assert is_ignored("12", [12]) and not is_ignored("x-1", ["x1"]) and not is_ignored("1.5", ["15"])


@pytest.mark.parametrize(
    ("name", "kind"), [("a.mat", "MATLAB"), ("a.NWB", "NWB"), ("a.h5", "HDF5"), ("a.measurements", "Janelia")]
)
def test_a_file_of_another_format_is_called_what_it_is(tmp_path, name, kind):
    (tmp_path / name).write_bytes(b"\x89HDF\xff")
    with pytest.raises(InputError, match=f"{name} is .*{kind}.* not read here"):
        read_table(tmp_path / name)


def test_a_table_past_a_limit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="5,000 columns, but most of its 5,001 lines have far fewer"):
        table_of(tmp_path, ",".join(f"x{k}" for k in range(5000)) + "\n1" * 5000, "x1")
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="larger than 1 MiB"):
        table_of(tmp_path, "x\n" * 2**20)


def test_arrow_is_imported_only_for_a_large_table_and_pandas_never(tmp_path, reader):
    rows = 500_000 if reader == "arrow" else 10
    (tmp_path / "t.csv").write_text("unit,x\n" + "a,0.5\n" * rows + ",\nb,NA\n")
    script = (
        "import sys; from sim.tables import read_table; table = read_table('t.csv', others=True).rows_as_frames();"
        "codes, names = table.labels('unit', '');"
        "print(codes.sum(), names, table.floats('x', float('nan'))[:-2].sum(), {'pandas', 'pyarrow'} & {*sys.modules})"
    ).replace("'t.csv'", repr(str(tmp_path / "t.csv")))
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said.strip() == f"3 ['a', '', 'b'] {rows / 2} { {'pyarrow'} if reader == 'arrow' else set() }"


def test_a_table_of_many_blocks_reads_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.tables.large._BLOCK_BYTES", 2**14)
    rng = np.random.default_rng(0)
    units = [*map(str, rng.integers(0, 50, 5000)), "07", "é" * 200, *map(str, rng.integers(0, 90, 5000))]
    times = rng.normal(size=len(units))
    rows = [f"{unit},{time}" for unit, time in zip(units, times, strict=True)]
    table = table_of(tmp_path, "\n".join(["unit,t", *rows[:7000], ",", "unit,t", *rows[7000:]]))
    assert table.labels("unit")[1] == list(dict.fromkeys(units))
    assert (table.text("unit"), table.cells["unit"][-1], table.lines[7000]) == (units, units[-1], 7004)
    np.testing.assert_array_equal(table.rows_as_frames().floats("t", math.nan), np.insert(times, 7000, math.nan))
    for chosen in rng.permutation(len(units)), times > 1:
        np.testing.assert_array_equal(table.select(chosen).floats("t"), times[chosen])
