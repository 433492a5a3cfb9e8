"""The reference of options: a page for each command's own options, and one for each group, from the YAML files."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from manual import rst
from manual.results import package_folder

COMMANDS = ("simulate", "train", "evaluate")


def option_pages() -> dict[str, str]:
    """Each page's name and text. A command's page comes before those of its groups."""
    conf = package_folder("whisker.conf")
    pages = {}
    for command in COMMANDS:
        groups = [group for group in _groups(conf / f"{command}.yaml") if (conf / group).is_dir()]
        parts = [rst.heading(f"whisker-{command}"), *_described(conf / f"{command}.yaml", "")]
        pages[f"options/{command}"] = "\n\n".join([*parts, *_choices(conf / command / "experiment", "experiment")])
        for group in groups:
            pages[f"options/{group}"] = "\n\n".join([rst.heading(group), *_choices(conf / group, group)])
    pages["options/shared"] = "\n\n".join([rst.heading("Shared options"), *_parts(conf / "shared", "shared", "")])
    return pages


def _groups(path: Path) -> list[str]:
    defaults = yaml.safe_load(path.read_text("utf-8"))["defaults"]
    return [group for entry in defaults if isinstance(entry, dict) for group in entry]


def _choices(folder: Path, group: str) -> Iterator[str]:
    for path in sorted(folder.glob("*.yaml")):
        yield f".. _{_label(path)}:"
        yield rst.heading(f"{group}={path.stem}", "-")
        yield from _described(path, group)
    yield from _parts(folder / "shared", f"{group}/shared", group)


def _parts(folder: Path, name: str, prefix: str) -> Iterator[str]:
    """The files that are no choices themselves, but that choices build on."""
    for path in sorted(folder.glob("*.yaml")):
        yield f".. _{_label(path)}:"
        yield rst.heading(f"{name}/{path.stem}", "-")
        yield from _described(path, prefix)


def _label(path: Path) -> str:
    """What links to a file's section call it."""
    return "conf/" + path.relative_to(package_folder("whisker.conf")).with_suffix("").as_posix()


def _described(path: Path, prefix: str) -> Iterator[str]:
    """A file in its own order: comments on their own lines as paragraphs, and the settings between them as tables."""
    text = path.read_text("utf-8")
    lines = text.splitlines()
    if "# @package _global_" in lines:
        prefix = ""
    rows = dict(_rows(path, yaml.compose(text), lines, prefix))
    remarks = {at for at, line in enumerate(lines) if line.lstrip().startswith("#") and "@package" not in line}
    for is_remark, run in groupby(sorted({*rows, *remarks}), lambda at: at not in rows):
        if is_remark:
            yield rst.plain(" ".join(lines[at].lstrip("# ") for at in run))
        else:
            yield rst.table((rows[at] for at in run), "options")


def _rows(path: Path, node: Any, lines: list[str], prefix: str) -> Iterator[tuple[int, tuple[str, str]]]:
    """The line of each setting, with the setting as a command line would give it and the comment beside it."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        name, at = f"{prefix}.{key.value}".lstrip("."), key.start_mark.line
        if isinstance(value, yaml.ScalarNode) or value.flow_style:
            setting = f"{name}={_source(value, lines)}"
            if key.value == "_target_":
                yield at, (f"Calls ``{value.value}``", _comment(value, lines))
            elif key.value != "_partial_":
                yield at, (f"``{setting}``", _comment(value, lines))
            continue
        if comment := _comment(key, lines):
            yield at, (f"``{name}``", comment)
        yield from _rows(path, value, lines, name)
        for item in value.value if isinstance(value, yaml.SequenceNode) else ():
            source = _source(item, lines)
            if source != "_self_":
                left = _default(path, source) if key.value == "defaults" else f"In ``{name}``: ``{source}``"
                last = item.value[-1][1] if isinstance(item, yaml.MappingNode) and not item.flow_style else item
                yield item.start_mark.line, (left, _comment(last, lines))


def _default(path: Path, entry: str) -> str:
    """An entry of a file's list of defaults, in words. It makes a choice, or names a file to build on."""
    name, _, choice = entry.removeprefix("override ").partition(": ")
    if choice:
        return f"``{name.lstrip('/')}={choice}``"
    folder = package_folder("whisker.conf") if name.startswith("/") else path.parent
    return f"Builds on :ref:`{_label(folder / name.lstrip('/').partition('@')[0])}`"


def _source(node: yaml.Node, lines: list[str]) -> str:
    """A value as the file writes it, on one line."""
    start, end = node.start_mark, node.end_mark
    spanned = [*lines, ""][start.line : end.line + 1]
    spanned[-1] = spanned[-1][: end.column]
    spanned[0] = spanned[0][start.column :]
    return " ".join(re.sub(r"(^|\s)#.*", "", line).strip() for line in spanned).strip().rstrip("- ")


def _comment(node: yaml.Node, lines: list[str]) -> str:
    found = re.search(r"\s#\s*(.+)", [*lines, ""][node.end_mark.line][node.end_mark.column :])
    return rst.plain(found[1]) if found else ""
