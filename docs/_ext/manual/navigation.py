"""The site's navigation and its links to files, both from plain Markdown links, which GitHub can follow too."""

import os
import re
from pathlib import Path

from docutils import nodes
from sphinx import addnodes


def toctrees(index: str) -> str:
    """The sidebar, as hidden directives: a part for each section of the index, with the pages that it links to.

    Sphinx warns of any page that is left out.
    """
    directives = []
    for section in index.split("\n## "):
        caption = "Start" if section.startswith("# ") else section.partition("\n")[0]
        pages = re.findall(r"\]\(([\w/]+)\.md\)", section)
        directives.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"]))
    return "\n\n".join(directives)


def link_outside_markdown(document: nodes.document, docs: Path) -> None:
    """Sphinx copies any linked file into the site, except Markdown, which it expects to be a page. Copy that too."""
    for link in list(document.findall(addnodes.pending_xref)):
        target = f"{link['reftarget']}.md"
        if link.get("refdomain") == "doc" and (docs / target).is_file():
            within_docs = Path(os.path.relpath(docs / target, docs)).as_posix()
            if within_docs.startswith("../"):
                copy = addnodes.download_reference("", "", *link.children, reftarget=f"/{within_docs}")
                link.replace_self(copy)
