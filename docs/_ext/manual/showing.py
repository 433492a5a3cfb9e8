"""Putting what the comments ask for into a parsed page: outputs, figures, and the labels of blocks."""

import os
from pathlib import Path

from docutils import nodes

from manual.pages import Block
from manual.results import Result


def show_results(document: nodes.document, result: Result) -> None:
    """The parser keeps each node's line, by which the blocks and comments of ``result.page`` are found."""
    page = result.page
    fences = {node.line: node for node in document.findall(nodes.literal_block)}
    for block in page.blocks:
        if block.file:
            _label(fences[block.line], f"Save as {block.file}")
        elif block.not_run:
            _label(fences[block.line], f"Not run when this page was built: it {block.not_run}.")
        elif block.shows_output:
            fence = fences[block.line]
            fence.parent.insert(fence.parent.index(fence) + 1, _output(result, block))

    comments = {node.line: node for node in document.findall(nodes.raw) if node.astext().lstrip().startswith("<!--")}
    for figure in page.figures:
        uri = Path(os.path.relpath(result.picture(figure), Path(document["source"]).parent)).as_posix()
        image = nodes.image(uri=uri, alt=figure.caption)
        shown = nodes.figure("", image, nodes.caption("", "", *_inline(figure.caption)))
        document.set_id(shown)
        comments.pop(figure.line).replace_self(shown)
    for comment in comments.values():
        comment.parent.remove(comment)


def _label(fence: nodes.literal_block, text: str) -> None:
    fence.parent.insert(fence.parent.index(fence), nodes.paragraph(text=text, classes=["block-label"]))


def _output(result: Result, block: Block) -> nodes.literal_block:
    printed = result.printed(result.page.steps.index(block))
    return nodes.literal_block(printed, printed, language="text", classes=["printed"])


def _inline(text: str) -> list[nodes.Node]:
    """Plain text, with what stands between backticks as code."""
    return [nodes.literal(text=part) if at % 2 else nodes.Text(part) for at, part in enumerate(text.split("`"))]
