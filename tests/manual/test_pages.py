"""What the pages point to exists, and their quick examples and counts hold."""

import re

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob

from manual.pages import read_page
from tests.manual.markdown import DOCS, PAGES, README, ROOT, blocks, commands, commands_in, prose
from whisker.cli import evaluate, simulate, train
from whisker.release import VERSION

COMMANDS = {f"whisker-{module.COMMAND.job.name}": module.COMMAND for module in (simulate, train, evaluate)}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def unrun_commands(page):
    if not page.is_relative_to(DOCS):
        return commands(page)
    found = read_page(DOCS, page.relative_to(DOCS).with_suffix("").as_posix()).blocks
    return commands_in("".join(block.text for block in found if block.language == "bash" and not block.is_run))


def jobs(options):
    """Enough jobs of a multirun to take each listed value once. Globs and intervals are only parsed."""
    values = []
    for override in OverridesParser.create().parse_overrides(options):
        if not override.is_sweep_override():
            values.append([override.input_line])
        elif not override.is_interval_sweep() and not isinstance(override.value(), Glob):
            values.append([f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()][:5])
    return [[each[job % len(each)] for each in values] for job in range(max(map(len, values)))]


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = [
        (path.name, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_every_page_picture_and_table_can_be_reached_from_the_readme():
    index = DOCS / "index.md"
    assert index in {path for path, _ in links(README)}
    assert {path for path, _ in links(index)} >= set(DOCS.rglob("*.md")) - {index}
    assert {path for page in PAGES for path, _ in links(page)} >= {*DOCS.glob("figures/*"), *DOCS.glob("tables/*")}


def test_the_manual_has_at_most_20000_words_outside_the_reference():
    """Code, comments and the bars of tables count as words, as for ``wc -w``."""
    written = [page for page in DOCS.rglob("*.md") if page.parent.name != "reference"]
    assert sum(len(page.read_text("utf-8").split()) for page in written) <= 20_000


def test_messages_and_comments_name_pages_that_exist():
    folders = (ROOT / name for name in ("sim", "neuro", "whisker", "conf", "benchmarks", "examples"))
    files = (path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".yaml", ".html"))
    named = {found for path in files for found in re.findall(r"(docs/[\w/]+\.md)#?([\w-]*)", path.read_text("utf-8"))}
    assert len(named) > 5
    for name, anchor in named:
        assert (ROOT / name).exists() and (not anchor or anchor in anchors(ROOT / name)), (name, anchor)


@each_page
def test_command_lines_that_the_site_does_not_run_have_only_options_that_exist(page):
    """Those with a lab's own folder of configs are run in test_extending."""
    for words in unrun_commands(page):
        assert not {"simulate.py", "train.py", "evaluate.py"} & set(words), "a wheel has no such script"
        for at, word in enumerate(words):
            if word in COMMANDS and "--config-dir" not in words:
                options = [option for option in words[at + 1 :] if option != "-m"]
                for job in jobs(options) if "-m" in words else [options]:
                    COMMANDS[word].compose(job)


def test_the_first_example_of_simulating_from_python_touches_its_object(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, example), *_ = blocks(ROOT / "docs/tutorials/closed_loop.md", "python")
    exec(example, made := {})
    made["plt"].close(made["figure"])
    assert made["bout"].touching.any()


def test_the_citation_and_the_changelog_name_this_release():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == VERSION and f"\n## {VERSION}\n" in prose(ROOT / "CHANGELOG.md")
    assert all({"type", "title", "authors"} <= set(work) for work in [citation, *citation["references"]])
