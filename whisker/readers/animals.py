"""Finding a user's recordings, in any of the formats, and sorting them by animal."""

import os
from collections.abc import Sequence
from pathlib import Path

from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.responses import Responses
from whisker.errors import InputError
from whisker.readers.response_tables import read_recording_table
from whisker.readers.responses import Reading, joined, read_binary

READERS = dict.fromkeys((".csv", ".tsv"), read_recording_table) | dict.fromkeys((".npz", ".mat", ".nwb"), read_binary)


def read_recordings(
    paths: str | Path | Sequence[str | Path], how: Reading | None = None
) -> dict[str, Responses | LabelledRDM]:
    """Each animal's trials or RDM, from files and from folders of them.

    A file that names no animal is one animal. Files that name the same animal are its sessions.
    """
    how = how or Reading()
    given = [Path(str(path)).expanduser() for path in (paths if isinstance(paths, list | tuple) else [paths])]
    files = list(dict.fromkeys(file.absolute() for path in given for file in _files(path)))
    if not files:
        raise InputError("recordings= names no file.")
    root = Path(os.path.commonpath([file.parent for file in files]))
    stems = [file.relative_to(root).with_suffix("").as_posix() for file in files]
    if twins := [file.name for file, stem in zip(files, stems, strict=True) if stems.count(stem) > 1]:
        raise InputError(f"{' and '.join(twins[:2])} seem to be one recording in two formats. Name just one of them.")
    sessions: dict[str, list[Responses | LabelledRDM]] = {}
    for file, stem in zip(files, stems, strict=True):
        for animal, data in READERS[file.suffix.lower()](file, how):
            sessions.setdefault(animal or stem, []).append(data)
    spellings: dict[str, str] = {}
    for name in sessions:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(f"The animals {other!r} and {name!r} differ only in case. Spell one animal in one way.")
    how.notes.extend(
        f"{name} has {len(parts)} sessions, which are joined." for name, parts in sessions.items() if len(parts) > 1
    )
    return {animal: joined(animal, parts) for animal, parts in sessions.items()}


def _files(path: Path) -> list[Path]:
    kinds = ", ".join(READERS)
    if not path.exists():
        raise InputError(f"The recordings {path} do not exist.")
    if path.is_file() and path.suffix.lower() not in READERS:
        raise InputError(f"{path} is of no kind that recordings are read from: {kinds}.")
    if path.is_file():
        return [path]
    # Editors keep copies in hidden files and folders, such as Jupyter's .ipynb_checkpoints.
    shown = (file for file in path.rglob("*") if not any(part[0] in ".~" for part in file.relative_to(path).parts))
    files = sorted(file for file in shown if file.suffix.lower() in READERS)
    if not files:
        raise InputError(f"{path} holds no recordings. They are read from {kinds} files.")
    return files
