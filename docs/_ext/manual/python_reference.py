"""The reference for Python: the exported names in full, and then what the modules behind them say of themselves."""

import ast
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from docutils.transforms import Transform
from sphinx.ext.napoleon.docstring import NumpyDocstring

from manual import rst
from manual.results import package_folder

PUBLIC = ("sim", "sim.objects", "neuro", "neuro.afferents", "whisker", "whisker.envs")
INSIDE = (
    "These modules are not part of the public interface, and may change. Their docstrings are here because they give "
    "details of the methods."
)
_SUFFIXED = re.compile(r"(?<!\S)(`[\w.]+`|\|\w+\|)(?=\w)")  # as in `Mesh`es or |F|², where markup needs a break


def python_pages(napoleon: Any) -> dict[str, str]:
    """Each page's name and text. ``napoleon`` is Sphinx's config, with the settings for NumPy docstrings."""
    described: set[type] = set()
    pages = {f"python/{name}": _public_page(name, described) for name in PUBLIC}
    contents = rst.directive("toctree", content="inside/*", glob="", titlesonly="")
    pages["python/inside"] = "\n\n".join([rst.heading("Inside the packages"), INSIDE, contents])
    exported = {name for package in PUBLIC for name in importlib.import_module(package).__all__}
    for top in (name for name in PUBLIC if "." not in name):
        root = package_folder(top)
        for folder in (path.parent for path in root.rglob("__init__.py")):
            name = ".".join(folder.relative_to(root.parent).parts)
            pages[f"python/inside/{name}"] = "\n\n".join(_inside_page(name, folder, exported, napoleon))
    return pages


def tidy_docstring(lines: list[str]) -> None:
    """Link to the pages that a docstring names. Let a Returns section be prose, which would be read as a type."""
    lines[:] = [rst.linked(_SUFFIXED.sub(r"\1\\ ", line)) for line in lines]
    for title in ("Returns", "Yields"):
        if title not in lines:
            continue
        start = lines.index(title)
        end = next((at - 1 for at in range(start + 2, len(lines)) if lines[at].startswith("---")), len(lines))
        body = lines[start + 2 : end]
        if not any(line.startswith(" ") for line in body):
            lines[start:end] = [f":{title}:", *(f"    {line}" for line in body), ""]


class AbsoluteValues(Transform):
    """In a docstring, ``|x|`` is an absolute value, and not reStructuredText's substitution."""

    default_priority = 200  # before substitutions are looked up

    def apply(self) -> None:
        for reference in list(self.document.findall(nodes.substitution_reference)):
            reference.parent.replace(reference, nodes.Text(f"|{reference.astext()}|"))


def _public_page(package: str, described: set[type]) -> str:
    """``described`` collects the classes. Links to one that two packages export lead to the first."""
    module = importlib.import_module(package)
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    kinds = {
        "Functions": [name for name, member in members.items() if inspect.isroutine(member)],
        "Classes": [name for name, member in members.items() if inspect.isclass(member)],
    }
    parts = [rst.heading(package), rst.directive("automodule", package)]
    for title, names in kinds.items():
        if names:
            parts += [
                rst.heading(title, "-"),
                rst.directive("autosummary", content="\n".join(names), signatures="none"),
            ]
            for name in names:
                if title == "Functions":
                    parts.append(rst.directive("autofunction", name))
                else:
                    again = {"no_index": ""} if members[name] in described else {}
                    parts.append(rst.directive("autoclass", name, members="", **again))
                    described.add(members[name])
    constants = [(f"``{name}``", f"``{member!r}``") for name, member in members.items() if name.isupper()]
    if constants:
        parts += [rst.heading("Constants", "-"), rst.table(constants, "options")]
    return "\n\n".join(parts)


def _inside_page(package: str, folder: Path, exported: set[str], napoleon: Any) -> Iterator[str]:
    """The source is parsed and not imported, since some modules need an extra that may not be installed."""

    def converted(docstring: str) -> str:
        lines = docstring.splitlines()
        tidy_docstring(lines)
        return str(NumpyDocstring(lines, napoleon))

    yield rst.heading(f"Inside {package}")
    for path in sorted(folder.glob("*.py"), key=lambda path: (path.stem != "__init__", path.stem)):
        tree = ast.parse(path.read_bytes())
        if path.stem != "__init__":
            yield rst.heading(f"``{path.stem}``", "-")
        yield rst.directive("py:currentmodule", f"{package}.{path.stem}".removesuffix(".__init__"))
        yield converted(ast.get_docstring(tree) or "")
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name not in exported:
                docstring = ast.get_docstring(node) or ""
                if "\n\n" in docstring and not node.name.startswith("_"):
                    kind = "py:class" if isinstance(node, ast.ClassDef) else "py:function"
                    yield rst.directive(kind, node.name, converted(docstring), no_contents_entry="")
