"""What a workbook can hold that a CSV file cannot."""

import datetime
import math
import zipfile

import numpy as np
import pytest

from sim import InputError
from sim.tables import read_table
from tests.sim.saving import workbook

ROWS = [("Whiskers of rat 7",), ("name", "x", "y"), ("A0", 1.5, 2), ("B1", 0.1, 4)]


def read(folder, book, edit=None, **options):
    """``edit`` replaces some text in the saved XML, for what openpyxl cannot write."""
    path = folder / "book.xlsx"
    book.save(path)
    if edit:
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        assert all(any(old in text for text in parts.values()) for old in edit)
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in parts.items():
                for old, new in edit.items():
                    text = text.replace(old, new)
                archive.writestr(name, text)
    return read_table(path, others=True, **options)


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    book = workbook(ROWS)
    book.create_sheet("Empty")["C3"].number_format = "0.00"
    assert read(tmp_path, book).numbers("x") == [1.5, 0.1]
    second = book.create_sheet("Day 2")
    second["B2"], second["B3"] = "x", 9
    with pytest.raises(InputError, match=r"""several sheets: Sheet, Day 2.*'ignore=\["Day 2"\]'"""):
        read(tmp_path, book)
    assert read(tmp_path, book, ignore=["Day*"]).ignored == ("Day 2",)
    chosen = read(tmp_path, book, sheet="day 2")
    assert (chosen.numbers("x"), list(chosen.lines)) == ([9], [3])
    with pytest.raises(InputError, match="no sheet Day 3"):
        read(tmp_path, book, sheet="Day 3")


@pytest.mark.parametrize(
    ("value", "shown"),
    [(datetime.date(2024, 5, 1), "2024-05-01"), (datetime.time(0, 1, 5), "00:01:05"), (True, "TRUE"), ("#DIV/0!",) * 2],
)
def test_what_is_no_number_does_not_pass_for_one(tmp_path, value, shown):
    table = read(tmp_path, workbook([*ROWS, ("C2", value, 1)]))
    with pytest.raises(InputError, match=f"line 5: x is '{shown}"):
        table.floats("x", math.nan)


def test_a_formula_counts_only_once_it_has_been_calculated(tmp_path):
    book = workbook([*ROWS, ("C2", 1, "=C3+C4")])
    for edit in None, {"</f><v />": "</f><v>0</v>"}:  # as openpyxl and XlsxWriter save it
        with pytest.raises(InputError, match="formula in C5 has no saved value"):
            read(tmp_path, book, edit)
    assert read(tmp_path, book, ignore="y").numbers("x") == [1.5, 0.1, 1]
    for value in 6, 0:
        edit = {"</f><v />": f"</f><v>{value}</v>", 'fullCalcOnLoad="1"': ""}
        assert read(tmp_path, book, edit).numbers("y") == [2, 4, value]


def test_a_merged_label_names_each_of_its_rows(tmp_path):
    book = workbook(ROWS)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("A3:A4")
    assert read(tmp_path, book).text("name") == ["A0", "A0"]


@pytest.mark.parametrize("cells", ["B3:B4", "A3:B3", "B2:C2", "A2:A3"])
def test_other_merged_cells_are_refused(tmp_path, cells):
    book = workbook(ROWS)
    book.active.merge_cells(cells)
    with pytest.raises(InputError, match=f"{cells} are merged"):
        read(tmp_path, book)


def test_hidden_values_are_neither_used_nor_dropped_unasked(tmp_path):
    book = workbook(ROWS)
    book.active.column_dimensions["C"].hidden = True
    with pytest.raises(InputError, match="column C is hidden"):
        read(tmp_path, book)
    assert list(read(tmp_path, book, ignore="y").cells) == ["name", "x"]
    book.active.row_dimensions[4].hidden = True
    with pytest.raises(InputError, match="row 4 is hidden"):
        read(tmp_path, book, ignore="y")


def test_an_empty_row_is_a_lost_frame(tmp_path):
    table = read(tmp_path, workbook([("x", "y"), (1, 1), (), (2, 2), ("#N/A", 3)]))
    np.testing.assert_array_equal(table.rows_as_frames().floats("x", math.nan), [1, math.nan, 2, math.nan])


def test_a_stray_cell_or_a_false_workbook_is_refused(tmp_path):
    book = workbook(ROWS)
    book.active["XFD1048576"] = 1
    with pytest.raises(InputError, match="reaches to XFD1048576"):
        read(tmp_path, book)
    (tmp_path / "text.xlsx").write_text("x\n1\n")
    with pytest.raises(InputError, match="cannot be read as an Excel workbook"):
        read_table(tmp_path / "text.xlsx")
