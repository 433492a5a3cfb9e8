"""The site's navigation and its links to files, both from plain Markdown links, which GitHub can follow too."""

import re
from pathlib import Path

from docutils import nodes
from sphinx import addnodes


def toctrees(index: str) -> str:
    """The sidebar, as hidden directives: a part for each ``##`` section of the index, with the pages that it links to.

    Sphinx warns of any page that is left out.
    """
    directives = []
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = re.findall(r"\]\(([\w/]+)\.md\)", section)
        directives.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"]))
    return "\n\n".join(directives)


def link_outside_markdown(document: nodes.document, docs: Path) -> None:
    """Sphinx copies any linked file into the site, except Markdown, which it expects to be a page. Copy that too."""
    for link in list(document.findall(addnodes.pending_xref)):
        path = (docs / f"{link['reftarget']}.md").resolve()
        if link.get("refdomain") == "doc" and path.is_file() and not path.is_relative_to(docs):
            target = f"/../{path.relative_to(docs.parent).as_posix()}"  # Sphinx's / is docs
            link.replace_self(addnodes.download_reference("", "", *link.children, reftarget=target))
