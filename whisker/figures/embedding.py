"""Embedding fonts in a PDF file quickly.

Matplotlib places each letter itself, so a PDF needs only the letters' outlines. It would still have fontTools read and
trim the font's rules for placing them, which takes longer than drawing the figure.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fontTools import subset

_PLACING_RULES = ["GDEF", "GPOS", "GSUB", "MATH", "kern"]


class _OutlinesOnly(subset.Options):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.drop_tables += _PLACING_RULES


@contextmanager
def outlines_only() -> Iterator[None]:
    """Meanwhile, fonts are embedded without their rules for placing letters. Matplotlib has no setting for this."""
    usual, subset.Options = subset.Options, _OutlinesOnly
    try:
        yield
    finally:
        subset.Options = usual
