"""The Sphinx extension that joins the parts."""

from pathlib import Path
from typing import Any

from docutils import nodes
from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

from manual.navigation import link_outside_markdown, toctrees
from manual.pages import PageError, page_names
from manual.python_reference import AbsoluteValues, tidy_docstring
from manual.reference import write_reference
from manual.results import Result
from manual.runner import run_pages
from manual.showing import show_results

BEFORE_SPHINX = 400  # our handlers precede those that collect images and downloads, and that convert docstrings


class Manual:
    """What one build knows before Sphinx reads the pages."""

    def __init__(self) -> None:
        self.results: dict[str, Result] = {}
        self.additions: dict[str, str] = {}

    def prepare(self, app: Sphinx) -> None:
        """Run the pages in a folder beside the site's, and generate the reference."""
        docs, folder = Path(app.srcdir), Path(app.outdir).parent / "pages"
        try:
            self.results = run_pages(docs, page_names(docs), folder, at_once=app.config.manual_jobs, announce=_announce)
        except PageError as error:
            raise SystemExit(str(error)) from None
        self.additions = write_reference(docs, app.config)
        self.additions["index"] = toctrees((docs / "index.md").read_text("utf-8"))

    def extend_source(self, app: Sphinx, name: str, source: list[str]) -> None:
        if name in self.additions:
            source[0] += f"\n{self.additions[name]}\n"

    def extend_document(self, app: Sphinx, document: nodes.document) -> None:
        if app.env.docname in self.results:
            show_results(document, self.results[app.env.docname])
            link_outside_markdown(document, Path(app.srcdir))


def _announce(result: Result) -> None:
    if result.page.steps:
        print(f"Ran {result.page.name} in {sum(result.seconds()):.0f} CPU s", flush=True)


def _tidy(app: Sphinx, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    tidy_docstring(lines)


def setup(app: Sphinx) -> None:
    manual = Manual()
    app.add_config_value("manual_jobs", 2, "", description="How many pages are run at once.")
    app.add_transform(AbsoluteValues)
    app.add_lexer("csv", TextLexer)
    app.connect("builder-inited", manual.prepare)
    app.connect("source-read", manual.extend_source)
    app.connect("doctree-read", manual.extend_document, BEFORE_SPHINX)
    app.connect("autodoc-process-docstring", _tidy, BEFORE_SPHINX)
