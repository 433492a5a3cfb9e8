"""What a simulation reads: meshes, and tables of tracked angles, trials and whiskers."""

from collections import Counter
from pathlib import Path

import sim
import sim.objects
from sim.objects.shapenet_core import SYNSETS
from sim.table_summary import describe_table, kind_of_table
from sim.tables.names import some_names
from whisker.checks import one_of
from whisker.errors import InputError
from whisker.generation.summary import by_split
from whisker.inspection.description import Description, section
from whisker.inspection.options import ARRAY, SELECTION, TRACKING, Given, as_path, chosen
from whisker.jobs.job import invocation

_TABLES: dict[str, tuple[dict[str, str], str, str, tuple[str, ...]]] = {
    "tracking": ({"protocol": "whisk"}, "protocol", "angles", TRACKING),
    "trials": ({"protocol": "trials"}, "protocol", "table", ("ignore",)),
    "array": ({"array": "table"}, "array", "path", ("ignore", "sheet")),
    "measurements": ({"task": "calibrate"}, "task", "measurements", ("ignore",)),
    "mechanics": ({"mechanics": "file"}, "mechanics", "path", ()),
}
"""For each kind of table: the choice that reads it, its group, the option that names it, and its other options."""


def describe_mesh(path: Path) -> Description:
    """One mesh file."""
    lines = [*section("A mesh:", sim.objects.describe(path)), "To simulate it, put it in a folder for its class."]
    return Description(
        lines, [invocation("simulate", {"objects": "meshes", "objects.root": "FOLDER_OF_CLASSES"})], True
    )


def describe_meshes(path: Path, given: Given) -> Description:
    """A folder with a folder for each class, ShapeNetCore, or an index of meshes."""
    is_shapenet = any((path / synset).is_dir() for synset in SYNSETS)
    takes = {"ignore", *SELECTION}
    if is_shapenet:
        takes |= {"lists", "allow_empty_classes"}
    elif path.is_file():
        takes.add("root")
    own = chosen(given, takes)
    try:
        if is_shapenet:
            lines = ["It is laid out like ShapeNetCore.", *_counted(sim.objects.shapenet(path, **own))]
        elif chosen(own, SELECTION):
            own["root" if path.is_dir() else "index"] = path
            lines = _counted(sim.objects.meshes(**own))
        else:
            lines = sim.objects.describe(path, **own)
    except InputError as error:
        return Description(section("Not read as a set of meshes:", [str(error)]), options=takes)
    option = "objects.root" if path.is_dir() else "objects.index"
    choice = {"objects": "shapenet" if is_shapenet else "meshes", option: path}
    command = invocation("simulate", choice | chosen(given, takes, "objects."))
    lines.append("The meshes were counted, but not opened. Inspect one to see what is read in it.")
    return Description(section("Read as a set of meshes:", lines), [command], True, takes)


def _counted(objects: sim.objects.ObjectSet) -> list[str]:
    splits = Counter(item.split for item in objects.objects)
    return [
        f"Meshes: {len(objects.objects):,} ({by_split(splits)})",
        f"Classes: {len(objects.classes):,} ({some_names(objects.classes)})",
        f"Left out: {len(objects.skipped):,}",
    ]


def table_kind(path: Path, given: Given) -> str:
    """What a table seems to be, from its header. It is ``unknown`` if that cannot be read."""
    array = _array(given)
    try:
        return kind_of_table(path, array, given)
    except InputError:
        return "unknown"


def describe_simulation_table(path: Path, given: Given) -> Description:
    """A table that `table_kind` took for one of a simulation's."""
    table = describe_table(path, _array(given), **chosen(given, (*TRACKING, "sheet")))
    found = Description(section(table.lines[0], table.lines[1:]))
    if table.kind not in _TABLES:
        return found
    choice, group, option, takes = _TABLES[table.kind]
    found.options = {*takes, *ARRAY}
    if "sheet" in given and "sheet" not in takes:
        raise InputError(f"{group}.{option}= takes no sheet=. Leave the other sheets out with ignore=[NAME,NAME].")
    if table.problem is None:
        array = table.array_options | chosen(given, ARRAY)
        if "array.path" in array:
            array = {"array": "table"} | array
        options = array | choice | {f"{group}.{option}": path} | chosen(given, takes, f"{group}.")
        found += Description(commands=[invocation("simulate", options)], is_read=True)
    return found


def _array(given: Given) -> "sim.WhiskerArray | None":
    """The array that the options choose. With none, each built-in one is tried."""
    if not chosen(given, ARRAY):
        return None
    name = given.get("array", "table" if "array.path" in given else "rat")
    one_of("array", name, ("rat", "mouse", "table"))
    if (name == "table") != ("array.path" in given):
        raise InputError("array=table and array.path=FILE go together.")
    if name == "table":
        whole = sim.array_from_table(as_path(given["array.path"]))
    else:
        whole = sim.rat_array() if name == "rat" else sim.mouse_array()
    return whole.arranged(given.get("array.side"), given.get("array.whiskers"))
