"""One table, saved in each way that is read."""

import csv

import openpyxl

WAYS = {
    "commas": (",", "utf-8", "\n"),
    "Excel's CSV UTF-8": (",", "utf-8-sig", "\r\n"),
    "decimal commas": (";", "utf-8", "\r\n"),
    "tabs": ("\t", "utf-8", "\r"),
    "Excel's Unicode Text": ("\t", "utf-16", "\r\n"),
    "bars": ("|", "utf-8", "\n"),
    "workbook": None,
}


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    return book


def save(folder, rows, way):
    if way == "workbook":
        workbook(rows).save(folder / "saved.xlsx")
        return folder / "saved.xlsx"
    separator, encoding, ending = WAYS[way]
    if way == "decimal commas":
        rows = [[str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows]
    with (folder / "saved.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator=ending).writerows(rows)
    return folder / "saved.csv"
