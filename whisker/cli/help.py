"""``--help``: a command's own choices, and its options with the comments that stand beside them in the YAML.

Hydra's page would list the groups of all three commands, and drop the comments.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra.types import RunMode
from omegaconf import OmegaConf

WIDTH, COLUMN = 120, 36

_FLAGS = {
    "-m": "a job for each combination of values, as in -m seed=1,2,3",
    "--config-dir DIR": "add your own choices and modules",
    "--cfg job": "print the config, and run nothing",
    "--hydra-help": "Hydra's other flags, launchers and sweepers",
}


def help_page(app: Hydra, name: str, overrides: Sequence[str], program: str) -> str:
    """The page for the config ``name``, with the options of whatever ``overrides`` choose."""
    cfg = app.compose_config(name, list(overrides), RunMode.RUN)
    loader: Any = app.config_loader
    folders = [Path(source.path) for source in loader.get_sources() if source.scheme() == "file"]
    title = ""
    comments: dict[str, str] = {}
    for default in loader.compute_defaults_list(name, list(overrides), RunMode.RUN).defaults:
        paths = [folder / f"{default.config_path}.yaml" for folder in folders]
        path = next(filter(Path.is_file, paths), None)
        if path is not None:
            lines = path.read_text("utf-8").splitlines()
            comments |= dict(_comments(yaml.compose("\n".join(lines)), lines, default.package))
            if default.primary and lines[0].startswith("#"):
                title = lines[0].lstrip("# ")

    groups = {group: chosen for group, chosen in cfg.hydra.runtime.choices.items() if not group.startswith("hydra/")}
    choices = {
        f"{group}={'null' if chosen is None else chosen}": ", ".join(loader.get_group_options(group))
        for group, chosen in sorted(groups.items())
    }
    values: Any = OmegaConf.to_container(app.get_sanitized_cfg(cfg, "job"), resolve=True)
    options = {
        f"{key}={_written(value)}": comments.get(key, "")
        for key, value in _leaves(values)
        if not key.startswith("network.") and not key.endswith(("._target_", "._partial_")) and key not in groups
    }
    sections = {"Choices": choices, "Options (add a choice before --help to see its own)": options, "Flags": _FLAGS}
    usage = f"Usage: {program} [GROUP=CHOICE ...] [OPTION=VALUE ...]"
    tables = ("\n".join([heading, *map(_row, rows, rows.values())]) for heading, rows in sections.items())
    return "\n\n".join(filter(None, [title, usage, *tables]))


def _comments(node: Any, lines: Sequence[str], prefix: str) -> Iterator[tuple[str, str]]:
    """Each key's full name, and the comment at the end of its line."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        name = f"{prefix}.{key.value}".lstrip(".")
        found = re.search(r"\s#\s*(.+)", lines[key.start_mark.line])
        if found:
            yield name, found[1]
        yield from _comments(value, lines, name)


def _leaves(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _written(value: Any) -> str:
    """As on a command line."""
    flow = yaml.safe_dump([value], default_flow_style=True, width=2**20, sort_keys=False, allow_unicode=True)
    return flow.strip()[1:-1].replace(", ", ",").replace(": ", ":")


def _row(left: str, right: str) -> str:
    start = f"  {left}  ".ljust(COLUMN)
    return textwrap.fill(right, WIDTH, initial_indent=start, subsequent_indent=" " * COLUMN) or start.rstrip()
