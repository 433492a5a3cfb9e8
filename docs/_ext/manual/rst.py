"""The little reStructuredText that the generated reference is written in."""

import re
import textwrap
from collections.abc import Iterable


def heading(text: str, underline: str = "=") -> str:
    return f"{text}\n{underline * len(text)}"


def directive(name: str, argument: str = "", content: str = "", **options: str) -> str:
    lines = [f":{option.replace('_', '-')}: {value}".rstrip() for option, value in options.items()]
    return f".. {name}:: {argument}\n" + textwrap.indent("\n".join([*lines, "", content]), "   ")


def table(rows: Iterable[tuple[str, str]], style: str) -> str:
    """Two columns, whose cells are single lines."""
    cells = "\n".join(f"* - {left}\n  - {right}" for left, right in rows)
    return directive("list-table", content=cells, **{"class": style})


def linked(text: str) -> str:
    """The text with each name of a page, such as docs/formats.md, turned into a link."""
    return re.sub(r"(?<![\w/`])docs/([\w/]+)\.md(?:#[\w-]+)?", r":doc:`/\1`", text)


def plain(text: str) -> str:
    """Text in which nothing is markup, apart from the names of pages and what stands between backticks."""
    parts = re.split(r"`+([^`]+)`+", text)
    escaped = (f"``{part}``" if at % 2 else _escaped(part) for at, part in enumerate(parts))
    return "\\ " + "".join(escaped)  # so that it cannot start a list


def _escaped(text: str) -> str:
    return linked(re.sub(r"([\\*|`]|_\b|:(?=:)|(?<=-)-)", r"\\\1", text))
