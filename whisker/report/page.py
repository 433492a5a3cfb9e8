"""report.html: no scripts, and nothing loaded from outside the file."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from whisker.files import write_text
from whisker.release import VERSION
from whisker.report.content import HEALTH, REPORT, Plot, Section, written
from whisker.report.files import path_of, save

MOST_ROWS = 300


def write_report(
    folder: Path,
    title: str,
    sections: Mapping[str, Section],
    skipped: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> Path:
    """Write the page, and each figure and table as a file. ``skipped`` says why each absent analysis is absent."""
    for section in sections.values():
        for item in section.items:
            save(item, folder)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["plot"] = lambda item: isinstance(item, Plot)
    environment.filters |= {
        "written": written,
        "path": path_of,
        "embedded": lambda plot: base64.b64encode((folder / path_of(plot)).read_bytes()).decode(),
    }
    environment.globals |= {"version": VERSION, "most_rows": MOST_ROWS, "health": HEALTH}
    page = environment.get_template("page.html").render(
        title=title, sections=sections, skipped=skipped or {}, notes=notes
    )
    write_text(folder / REPORT, page)
    return folder / REPORT
