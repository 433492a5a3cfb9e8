"""Checkpoint files: tensors and plain values only, so that ``weights_only=True`` reads them.

A checkpoint is a zip archive with a CRC-32 checksum for each tensor, which torch writes but does not check. It also
holds the id of its run, under ``run``.
"""

import pickle
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils.serialization import config as serialization

from whisker.errors import InputError
from whisker.files import replacing
from whisker.formats import check_format
from whisker.runs.run import LAST, MODEL, RECORD, VERSION, Run

FORMAT = "vibrissa-checkpoint"
_DAMAGE = (pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, LookupError, ValueError)


def write_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as file, serialization.patch({"save.compute_crc32": True}):  # type: ignore[attr-defined]
        torch.save({**content, "format": FORMAT, "version": VERSION}, file)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The file's contents, if they are intact and, where it lies in a run folder, belong to that run."""
    if not path.is_file():
        raise InputError(f"{path} does not exist: the run stopped before the end of its first epoch.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("A checksum does not match.")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (*_DAMAGE, OSError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain values. It was not loaded."
        ) from error
    check_format(content if isinstance(content, dict) else {}, FORMAT, VERSION, path, "a checkpoint of whisker-train")
    if path.name in (MODEL, LAST) and (path.parent / RECORD).exists():
        _check_owner(content, path, Run.open(path.parent))
    return content


def _check_owner(content: Mapping[str, Any], path: Path, run: Run) -> None:
    advice = "It was not loaded. Put the run's own file back."
    is_expected = run.record.signs_checkpoints or "run" in content
    if is_expected and content.get("run") != run.record.id:
        raise InputError(f"{path} was written by another run than the one in its folder. {advice}")
    if "epoch" in content and run.finished and content["epoch"] != run.metrics["chosen_epoch"]:
        raise InputError(
            f"{path} has the weights of epoch {content['epoch']}, but the run's scores are those of epoch "
            f"{run.metrics['chosen_epoch']}. {advice}"
        )
