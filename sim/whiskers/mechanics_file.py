"""Mechanics in a file, as calibration writes them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from sim.errors import InputError
from sim.tables import read_text
from sim.whiskers.array import WhiskerArray
from sim.whiskers.mechanics import Mechanics

FORMAT, VERSION = "vibrissa-mechanics", 1
FILE_NAME = "mechanics.json"


def mechanics_document(mechanics: Mechanics, array: WhiskerArray) -> dict[str, Any]:
    """What a mechanics file holds, as JSON: the chains, and the array that they were made for."""
    return {"format": FORMAT, "version": VERSION, "array": array.to_dict(), "mechanics": mechanics.to_dict()}


def load_mechanics(array: WhiskerArray, path: str | Path) -> Mechanics:
    """The mechanics of an array's whiskers, from a mechanics file or the folder of the calibration that wrote it."""
    path = Path(str(path)).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
    text = read_text(path)
    try:
        document = json.loads(text)
        if document["format"] != FORMAT or document["version"] > VERSION:
            raise InputError(f"It is not in version {VERSION} of the format {FORMAT}. A newer release may read it.")
        made_for, stored = WhiskerArray.from_dict(document["array"]), Mechanics.from_dict(document["mechanics"])
        chains = dict(zip(made_for.names, stored.chains, strict=True))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a mechanics file. task=calibrate writes one, as {FILE_NAME}.") from None
    for w, name in enumerate(array.names):
        if name not in chains or not np.allclose(_outline(array, w), _outline(made_for, made_for.names.index(name))):
            raise InputError(
                f"{path} was made for the array '{made_for.name}', which has no whisker like {name} of the array "
                f"'{array.name}'. Use that array, or calibrate this one."
            )
    return Mechanics(stored.name, array.names, tuple(chains[name] for name in array.names))


def _outline(array: WhiskerArray, whisker: int) -> np.ndarray:
    return array.centreline(whisker, np.linspace(0, array.length[whisker], 3))
