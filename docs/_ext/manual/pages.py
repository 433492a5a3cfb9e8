"""Reading a page of the manual: its code blocks, and the HTML comments that say what to do with them.

Every ``bash`` and ``python`` block is run. GitHub hides the comments, which are these:

``<!-- after: tutorials/meshes -->``
    The page starts in a copy of that page's finished folder.
``<!-- not run: needs a GPU -->``
    The next block is not run, for one of the `REASONS`.
``<!-- file: trials.csv -->``
    The next block is saved under that name instead of being run.
``<!-- output -->``
    The site shows what the next block printed.
``<!-- figure: outputs/report/figures/rdms.png | Caption. -->``
    The site shows this file of the page's finished folder. The name may hold ``*`` if just one file matches.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

RUN_LANGUAGES = ("bash", "python")
SHOWN_LANGUAGES = ("text", "csv", "json", "math", "toml", "yaml")
REASONS = tuple(
    f"needs {what}" for what in ("a GPU", "a cluster", "ShapeNet", "ModelNet10", "a download", "an account", "hours")
)
_COMMENT = re.compile(r"<!--\s*(?:(after|not run|file|figure):\s*(\S.*?)|(output))\s*-->", re.DOTALL)


class PageError(Exception):
    """A fault in a page, or a block of it that failed."""

    def __init__(self, page: str, line: int, message: str) -> None:
        super().__init__(f"docs/{page}.md:{line}: {message}")


@dataclass(frozen=True)
class Block:
    """A fenced block, with what the comments before it say. Lines are counted from 1."""

    line: int
    language: str
    text: str
    file: str | None = None
    not_run: str | None = None
    shows_output: bool = False

    @property
    def is_run(self) -> bool:
        return self.language in RUN_LANGUAGES and not self.file and not self.not_run


@dataclass(frozen=True)
class Figure:
    line: int
    pattern: str
    caption: str


@dataclass
class Page:
    """A page, named by its path within docs/ without the suffix."""

    name: str
    after: str | None = None
    blocks: list[Block] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    @property
    def steps(self) -> list[Block]:
        """The blocks that are run or saved."""
        return [block for block in self.blocks if block.is_run or block.file]


def page_names(docs: Path) -> list[str]:
    return sorted(path.relative_to(docs).with_suffix("").as_posix() for path in docs.rglob("*.md"))


def read_page(docs: Path, name: str) -> Page:
    """Parse a page. A comment that is unknown or misplaced is an error, so that no slip leaves a block unrun."""
    page = Page(name)
    waiting: dict[str, str] = {}  # what the comments say of the block that must come next
    line = 1
    for token in MarkdownIt().parse((docs / f"{name}.md").read_text("utf-8")):
        line = token.map[0] + 1 if token.map else line
        if token.type == "fence":
            page.blocks.append(_block(name, line, token, waiting))
            waiting = {}
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            waiting |= _read_comment(page, line, token.content.strip())
        elif waiting:
            break
        elif token.type == "code_block":
            raise PageError(name, line, "Put indented code between fences that name its language.")
        elif any(child.type == "html_inline" and "<!--" in child.content for child in token.children or ()):
            raise PageError(name, line, "Put each comment on a line of its own.")
    if waiting:
        raise PageError(name, line, f"A fenced block must follow the comment '{min(waiting)}'.")
    return page


def _read_comment(page: Page, line: int, comment: str) -> dict[str, str]:
    """Add to the page what a comment says of it, and return what it says of the next block."""
    found = _COMMENT.fullmatch(comment)
    if not found or comment.count("-->") > 1:
        raise PageError(page.name, line, f"{comment} is not one comment of: after, not run, file, output, figure.")
    kind, value = found[1] or found[3], found[2] or ""
    if kind == "after":
        if page.after or page.blocks:
            raise PageError(page.name, line, "A page follows one page at most, and says so before its first block.")
        page.after = value
    elif kind == "figure":
        pattern, _, caption = (part.strip() for part in value.partition("|"))
        if not caption:
            raise PageError(page.name, line, "A figure needs a caption, after a |.")
        page.figures.append(Figure(line, pattern, caption))
    else:
        return {kind: value}
    return {}


def _block(page: str, line: int, fence: Token, said: dict[str, str]) -> Block:
    block = Block(line, fence.info.strip(), fence.content, said.get("file"), said.get("not run"), "output" in said)
    if block.not_run and block.not_run not in REASONS:
        raise PageError(page, line, f"'{block.not_run}' is no reason not to run a block. Use: {', '.join(REASONS)}.")
    if len(said) > 1 or (block.shows_output and not block.is_run):
        raise PageError(page, line, "A block is either saved, or not run, or run with its output shown.")
    if block.file and (Path(block.file).is_absolute() or ".." in Path(block.file).parts):
        raise PageError(page, line, f"{block.file} lies outside the page's folder.")
    if not said and block.language not in RUN_LANGUAGES + SHOWN_LANGUAGES:
        known = ", ".join(RUN_LANGUAGES + SHOWN_LANGUAGES)
        raise PageError(page, line, f"The block's language is '{block.language}', which is none of: {known}.")
    return block
