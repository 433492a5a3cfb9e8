# Your own whiskers, one to a row of a CSV file or Excel workbook: see docs/formats.md.
_target_: sim.array_from_table
path: ???
side: null # as the table has them; right, left or both mirror them as needed
whiskers: null # trim to these, such as [C1,C2]; they keep their cells in the grid
ignore: null # columns or sheets to leave out, by name or pattern; any other unused column is refused
sheet: null # of a workbook that has several
