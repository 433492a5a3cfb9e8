"""Tables as people save them: CSV and TSV files with any common separator, and Excel workbooks.

A reader of one kind of table goes through these steps. docs/formats.md describes them for users.

1. ``table = read_table(path, required, optional, others, ignore=..., option="dataset.ignore")`` finds the header and
   gives an `InputTable`. ``ignore`` is the user's list of columns and sheets to leave out, and ``option`` is what
   messages call that list. `TABLE_SUFFIXES` says which files of a folder are tables, and `top_rows` shows the first
   rows of one before its header is chosen.
2. Take whole columns. ``table.floats(name)`` is an array of numbers, and ``table.labels(name)`` is an array of codes
   with the names that they stand for. Neither makes a Python object for each cell, so use them for tables that can be
   long. ``text``, ``numbers`` and ``integers`` give lists. ``table.select(rows)`` and ``table.without(names)`` give a
   part of the table, and ``table.error(row, name, problem)`` is an error that names a cell.
3. If the rows are frames, ``table.frame_counters(among)`` finds the columns that number them. If only its
   position gives a row its time, first take ``table = table.rows_as_frames()``, which puts the empty rows back as
   missing values, or refuses them.
4. End with ``table.refuse_unused(used)``, so that no column that could change the answer is passed over.
   The functions `refuse_unused` and `is_ignored` do the same for things that are not columns.
"""

from sim.tables.files import TABLE_SUFFIXES, WORKBOOK_SUFFIXES, read_text
from sim.tables.header import SEPARATORS
from sim.tables.names import (
    SUMMARIES,
    Ignore,
    ignore_list,
    is_ignored,
    is_left_out,
    name_key,
    name_words,
    refuse_unused,
)
from sim.tables.reading import read_table, top_rows
from sim.tables.table import InputTable

__all__ = [
    "SEPARATORS",
    "SUMMARIES",
    "TABLE_SUFFIXES",
    "WORKBOOK_SUFFIXES",
    "Ignore",
    "InputTable",
    "ignore_list",
    "is_ignored",
    "is_left_out",
    "name_key",
    "name_words",
    "read_table",
    "read_text",
    "refuse_unused",
    "top_rows",
]
