"""ShapeNetCore v1 and v2 as downloaded (Chang et al. 2015), in its 55 classes or the 117 of Zhuang et al. (2017)."""

from __future__ import annotations

import json
import logging
import re
from collections import Counter
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.objects.items import ObjectSet, Skipped
from sim.objects.listing import FolderSearch, existing_folder, is_mesh
from sim.objects.splits import ListedObject, Selection
from sim.tables import Ignore, read_text
from sim.tables.names import some_names

log = logging.getLogger(__name__)

MODEL_FILES = ("models/model_normalized.obj", "model.obj")
"""Where v2 and v1 keep a model's mesh."""

# fmt: off
SYNSETS = {
    "02691156": "airplane", "02747177": "trash_bin", "02773838": "bag", "02801938": "basket", "02808440": "bathtub",
    "02818832": "bed", "02828884": "bench", "02843684": "birdhouse", "02871439": "bookshelf", "02876657": "bottle",
    "02880940": "bowl", "02924116": "bus", "02933112": "cabinet", "02942699": "camera", "02946921": "can",
    "02954340": "cap", "02958343": "car", "02992529": "cellphone", "03001627": "chair", "03046257": "clock",
    "03085013": "keyboard", "03207941": "dishwasher", "03211117": "display", "03261776": "earphone",
    "03325088": "faucet", "03337140": "file_cabinet", "03467517": "guitar", "03513137": "helmet", "03593526": "jar",
    "03624134": "knife", "03636649": "lamp", "03642806": "laptop", "03691459": "loudspeaker", "03710193": "mailbox",
    "03759954": "microphone", "03761084": "microwave", "03790512": "motorbike", "03797390": "mug", "03928116": "piano",
    "03938244": "pillow", "03948459": "pistol", "03991062": "flowerpot", "04004475": "printer", "04074963": "remote",
    "04090263": "rifle", "04099429": "rocket", "04225987": "skateboard", "04256520": "sofa", "04330267": "stove",
    "04379243": "table", "04401088": "telephone", "04460130": "tower", "04468005": "train", "04530566": "watercraft",
    "04554684": "washer",
}
# fmt: on

LISTS_URL = "https://github.com/neuroailab/whisker_model"

Listing = tuple[list[str], list[tuple[str, str, str]]]
"""Class names, and the synset, model id and class of each object."""


def shapenet(
    root: str | Path | None = None,
    lists: str | Path | None = None,
    require_lists: bool = False,
    allow_empty_classes: bool = False,
    *,
    ignore: Ignore = (),
    **selection: Any,
) -> ObjectSet:
    """ShapeNetCore's models. Missing ones are logged and listed as skipped.

    Parameters
    ----------
    root
        The unpacked download, with a folder per synset.
    lists
        A folder with the authors' ``obj_choice_2.txt``, ``obj_category.txt`` and ``category_info.txt``, for their
        9,981 objects in 117 classes.
    require_lists
        Refuse to fall back on the 55 classes.
    allow_empty_classes
        Go on without the classes of which no model is found.
    ignore
        Names or patterns of the synsets, models and archives to leave out.
    **selection
        The arguments of `Selection`, which say which objects to use and to hold out.

    Returns
    -------
    ObjectSet
        Each object's id is its synset and its model's id.

    Examples
    --------
    >>> import pathlib
    >>> import sim.objects
    >>> model = pathlib.Path("ShapeNetCore/03001627/1a6f/model.obj")
    >>> model.parent.mkdir(parents=True)
    >>> _ = model.write_text("v 0 0 0\\nv 1 0 0\\nv 0 1 0\\nf 1 2 3\\n")
    >>> objects = sim.objects.shapenet("ShapeNetCore")
    >>> objects.classes, objects.objects[0].id
    (('chair',), '03001627/1a6f')
    """
    chosen = Selection(**selection)
    if root is None:
        raise InputError("Say where ShapeNetCore is unpacked, with objects.root=FOLDER.")
    if lists is None and require_lists:
        raise InputError(f"The paper's 117 classes need objects.lists=FOLDER: the folder cmd_gen_mp4 of {LISTS_URL}.")
    root = existing_folder(root, "objects.root")
    search = FolderSearch(root, ignore)
    folders = _synset_folders(search)
    models = {synset: search.entries(folder) for synset, folder in folders.items()}
    if lists is None:
        classes, listed = _core_classes(models)
    else:
        classes, listed = _paper_classes(existing_folder(lists, "objects.lists"), root)
    wanted = chosen.chosen(classes)

    # The lists do not say which release they come from, and some models changed folders between releases.
    elsewhere = {path.name: path for paths in models.values() for path in paths} if lists else {}
    found, missing = [], []
    for synset, model, category in listed:
        if category not in wanted or search.leaves_out(root / synset) or search.leaves_out(root / synset / model):
            continue
        places = filter(None, (root / synset / model, elsewhere.get(model)))
        path = next(filter(Path.is_file, (place / name for place in places for name in MODEL_FILES)), None)
        if path:
            found.append(ListedObject(f"{synset}/{model}", category, str(path), draw_name=model))
        else:
            missing.append(Skipped(f"{synset}/{model}", f"it has no mesh in {root}"))
    if not found:
        _refuse_other_layout(search, list(folders.values()))
    loose = [path for paths in models.values() for path in paths if is_mesh(path)]
    search.refuse(loose, "ShapeNetCore keeps each model in a folder. For other layouts, use objects=meshes.")
    search.finish()

    report = f"Some synset folders in {root} hold no models"
    if missing:
        examples = some_names(entry.id for entry in missing)
        report = f"{len(missing):,} of {len(missing) + len(found):,} models are missing from {root}: {examples}"
    present = {candidate.category for candidate in found}
    empty = [name for name in wanted if name not in present]
    if empty and not (allow_empty_classes and found):
        raise InputError(
            f"{report}. That leaves {len(empty)} of {len(wanted)} classes empty, such as {empty[0]}. "
            "Complete the download, or set objects.allow_empty_classes=true to go on without them."
        )
    if missing or empty:
        log.warning("%s. Going on with %d of %d classes.", report, len(present), len(wanted))
    kept = [name for name in wanted if name in present]
    selection["classes"] = kept
    return Selection(**selection).apply(kept, found, missing)


def _synset_folders(search: FolderSearch) -> dict[str, Path]:
    root = search.root
    entries = [path for path in search.entries(root) if re.fullmatch(r"\d{8}(\.zip)?", path.name)]
    folders = {path.name: path for path in entries if path.is_dir()}
    packed = [path for path in entries if path.stem not in folders]
    if packed and not folders:
        raise InputError(
            f"{len(packed)} archives in {root}, such as {packed[0].name}, are not unpacked. Unzip them there."
        )
    search.refuse(packed, "Unzip each archive where it is.", "archive")
    if not folders:
        _refuse_other_layout(search, [path for path in search.entries(root) if path.is_dir()])
        raise InputError(f"{root} has no synset folders such as 03001627. Name the folder that holds them.")
    return folders


def _refuse_other_layout(search: FolderSearch, folders: list[Path]) -> None:
    """Point to ``objects=meshes`` if the folders hold meshes that are not ShapeNetCore's OBJ files."""
    for folder in folders:
        mesh = next(search.meshes_below(folder), None)
        if mesh and not mesh.as_posix().endswith(MODEL_FILES):
            raise InputError(
                f"{search.root} holds meshes such as {search.name(mesh)}, and objects=shapenet reads only the OBJ "
                f"files of ShapeNetCore v1 and v2. To take each folder as a class, use objects=meshes "
                f"objects.root={search.root}"
            )


def _core_classes(models: dict[str, list[Path]]) -> Listing:
    present = [synset for synset in SYNSETS if synset in models]
    if not present:
        raise InputError(f"None of the folders {', '.join(models)} is one of ShapeNetCore's 55 synsets.")
    others = sorted(models.keys() - SYNSETS.keys())
    if others:
        log.warning("Ignoring the folders %s, which are not among ShapeNetCore's 55 synsets.", ", ".join(others))
    absent = [name for synset, name in SYNSETS.items() if synset not in models]
    if absent:
        log.warning("%d of ShapeNetCore's 55 classes are missing: %s.", len(absent), ", ".join(absent))
    listed = [(synset, path.name, SYNSETS[synset]) for synset in present for path in models[synset] if path.is_dir()]
    return sorted(SYNSETS[synset] for synset in present), listed


def _paper_classes(lists: Path, root: Path) -> Listing:
    chosen = _pairs(lists / "obj_choice_2.txt", r"n?(\d{8})\s+([\w-]+)", "n03001627 <model id>")
    number = dict(_pairs(lists / "obj_category.txt", r"([\w-]+)\s+(\d+)", "<model id> <class number>"))
    # A class that merges several synsets lists them all, and is named for the first.
    synset_of = dict(_pairs(lists / "category_info.txt", r"(\d+)\s+\W*n?(\d{8}).*", "<class number> n03001627"))
    words = SYNSETS | _taxonomy(root / "taxonomy.json")
    names = {k: words.get(synset_of[k], f"n{synset_of[k]}") for k in sorted(synset_of, key=int)}
    uses = Counter(names.values())
    names = {k: name if uses[name] == 1 else f"{name}_{synset_of[k]}" for k, name in names.items()}
    unlabelled = [model for _, model in chosen if number.get(model) not in names]
    if unlabelled:
        raise InputError(
            f"The lists in {lists} disagree: {len(unlabelled)} models, such as {unlabelled[0]}, have no class."
        )
    return list(names.values()), [(synset, model, names[number[model]]) for synset, model in dict.fromkeys(chosen)]


def _pairs(path: Path, pattern: str, example: str) -> list[tuple[str, str]]:
    if not path.is_file():
        raise InputError(f"{path} is missing. It is in the folder cmd_gen_mp4 of {LISTS_URL}.")
    pairs = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        match = re.fullmatch(pattern, line)
        if match:
            pairs.append((match[1], match[2]))
        elif line:
            raise InputError(f"{path}, line {number}: {line[:80]!r} is not of the form '{example}'.")
    if not pairs:
        raise InputError(f"{path} is empty.")
    return pairs


def _taxonomy(path: Path) -> dict[str, str]:
    """The first WordNet word of each synset, from the file that comes with the download."""
    if not path.is_file():
        log.warning("%s is missing, so some classes are named by their synsets.", path)
        return {}
    try:
        return {node["synsetId"]: node["name"].split(",")[0].replace(" ", "_") for node in json.loads(read_text(path))}
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not ShapeNet's list of synsets and names.") from None
