"""Checkpoint files: tensors and plain values only, so that ``weights_only=True`` reads them."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from whisker.errors import InputError
from whisker.files import replacing
from whisker.formats import check_format
from whisker.runs.run import VERSION

FORMAT = "vibrissa-checkpoint"


def write_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        torch.save({**content, "format": FORMAT, "version": VERSION}, file)


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} does not exist: the run stopped before the end of its first epoch.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain values. It was not loaded."
        ) from error
    check_format(content if isinstance(content, dict) else {}, FORMAT, VERSION, path, "a checkpoint of whisker-train")
    return content
