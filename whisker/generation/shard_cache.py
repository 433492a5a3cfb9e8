"""Telling whether kept shards of recordings are the ones wanted, and finding or making lost ones again."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from filelock import FileLock

from sim.stored import data_digest, file_digest
from whisker.errors import InputError
from whisker.readers.first_release import OnlyFiles, has_new_files
from whisker.readers.folders import RecordingFiles, find_recordings
from whisker.readers.options import ReadOptions
from whisker.shards.manifest import MANIFEST
from whisker.shards.segments import RecordingManifest, write_recording
from whisker.shards.store import Folder

ROOT = Path(__file__).parents[2]
SOURCES = (
    "sim/tables/**/*.py",
    "sim/protocols/trial_table.py",
    "neuro/arrays.py",
    "neuro/recordings/**/*.py",
    "neuro/encoding/simulated.py",
    "neuro/rsa/labelled.py",
    "whisker/readers/**/*.py",
    "whisker/shards/*.py",
    "whisker/generation/recordings.py",
    "whisker/generation/session.py",
    "whisker/generation/trial_segments.py",
    "whisker/training/trial_data.py",
    "sim/variables.py",
    "sim/masks.py",
    "sim/tracking/**/*.py",
    "sim/whisking/cleaning.py",
    "sim/whisking/rhythm.py",
    "whisker/generation/named_inputs.py",
    "whisker/generation/session_segments.py",
    "whisker/generation/trial_inputs.py",
)
"""The code that decides what the shards of a recording hold."""

_LOCK = ".lock"
_MADE_BY = ("vibrissa", "code")


class EarlierShards(NamedTuple):
    """Those of a run that is being resumed: the folder with its copy of their manifest, and where they were then."""

    described_in: Path
    location: Path | None = None


def stored_manifest(folder: Path | None, earlier: EarlierShards | None) -> RecordingManifest | None:
    """That of the user's folder of shards or, if there is none, that of the run that is being resumed."""
    for place in folder, None if earlier is None else earlier.described_in:
        if place is not None and (place / MANIFEST).exists():
            return RecordingManifest.read(place)
    return None


def is_of_first_release(manifest: RecordingManifest) -> bool:
    return manifest.summary.held_out == "unrecorded"


def files_to_read(
    path: Path,
    options: ReadOptions,
    stored: RecordingManifest | None,
    *,
    with_stimulus: bool = False,
    spikes: Path | None = None,
    exclude: Sequence[str] = (),
) -> tuple[list[RecordingFiles], dict[str, str]]:
    """The recordings in a file or folder, and the hashes of their files by name.

    Files that had no part in the ``stored`` shards, and are no recordings, do not keep those from being found again.
    """

    def search(how: ReadOptions) -> tuple[list[RecordingFiles], dict[str, str]]:
        recordings = find_recordings([path], how, with_stimulus=with_stimulus, spikes=spikes, exclude=exclude)
        hashes: dict[str, str] = {}
        for file in (file for files in recordings for file in files):
            # Files in different folders may have one name, as those of two Phy folders do.
            hashes[file.name] = hashes.get(file.name, "") + file_digest(file)
        return recordings, hashes

    if stored is not None:
        known = stored.recipe.get("files", {})
        lenient = replace(options, ignore=options.ignore or ["*"])
        if is_of_first_release(stored) and not has_new_files(path, known, with_stimulus, exclude):
            lenient = OnlyFiles(ignore=["*"], files=known)
        with suppress(InputError):
            recordings, hashes = search(lenient)
            if hashes == known:
                return recordings, hashes
    return search(options)


@cache
def code_digest(root: Path) -> str:
    files = sorted(file for pattern in SOURCES for file in root.glob(pattern))
    return data_digest({file.relative_to(root).as_posix(): file_digest(file) for file in files}, 16)


def same_recipe(stored: Mapping[str, Any], wanted: Mapping[str, Any], defaults: Mapping[str, Any]) -> bool:
    """Whether two recipes name the same files and options. One may lack an option that the other leaves unset."""
    wanted = json.loads(json.dumps(wanted))
    for name in (stored.keys() | wanted.keys()).difference(_MADE_BY):
        if name not in stored or name not in wanted:
            value = stored.get(name, wanted.get(name))
            agree = _is_empty(value) or value == defaults.get(name, False)
        elif isinstance(stored[name], dict) and isinstance(wanted[name], dict):
            agree = same_recipe(stored[name], wanted[name], defaults.get(name) or {})
        else:
            agree = stored[name] == wanted[name] or (_is_empty(stored[name]) and _is_empty(wanted[name]))
        if not agree:
            return False
    return True


def _is_empty(value: Any) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value in (None, [])


def whole_shards(folder: Path) -> RecordingManifest | None:
    """The shards in a folder, unless one of their files is missing or of the wrong size."""
    try:
        manifest = RecordingManifest.read(folder)
        files = [file for split in manifest.splits.values() for file in split.files]
        sizes = manifest.store.sizes([file.name for file in files])
    except (InputError, OSError):
        return None
    return manifest if all(sizes.get(file.name) == file.size for file in files) else None


@contextmanager
def writing_in(folder: Path, is_cache: bool) -> Iterator[None]:
    """Hold the folder's lock, so that one of several processes writes the shards while the others wait."""
    try:
        present = {each.name for each in folder.glob("*")}
        if present and not is_cache and not present & {MANIFEST, _LOCK}:
            raise InputError(f"dataset.shards={folder} is not empty, and was left as it is. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            yield
    except OSError as error:
        remedy = "Set the environment variable VIBRISSA_CACHE to" if is_cache else "Give dataset.shards="
        raise InputError(
            f"Cannot keep the recording's shards in {folder}: {error.strerror or error}. {remedy} a folder that you "
            "can write to, on a disk with room."
        ) from error
    with suppress(OSError):  # On Windows, a process that still waits for the lock keeps it from being deleted.
        (folder / _LOCK).unlink()


def restore(folder: Path, kept: RecordingManifest, make: Callable[[], Any]) -> RecordingManifest:
    """Write the very shards that ``kept`` describes, if the pool that ``make`` gives has their bytes.

    Its summary stays as it was, so notes that a later reader words differently do not make these other data.
    """
    cause = ""
    try:
        pool = make()
    except InputError as error:
        cause = f" The files are now refused: {error}"
    else:
        with TemporaryDirectory(dir=folder, prefix=".restoring") as scratch:
            made = write_recording(Path(scratch), pool.summary, pool.segments, kept.recipe)
            if made.splits == kept.splits:
                for file in (file for split in made.splits.values() for file in split.files):
                    Path(scratch, file.name).replace(folder / file.name)
                kept.write(folder)
                return replace(kept, store=Folder(str(folder)))
    raise InputError(
        f"The shards that {kept.store.location}/{MANIFEST} describes are missing, and this release reads their files "
        "differently, so it cannot make the same neurons and split again. If you have a copy of the shards, give it "
        f"as dataset.path=. Otherwise start a new run, with new shards.{cause}"
    )
