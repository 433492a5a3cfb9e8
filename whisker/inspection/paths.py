"""Deciding which readers to try on a path. If it could be several things, each is tried and none is preferred."""

import glob
import os
import re
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from sim.objects.listing import UNREAD_SUFFIXES, is_mesh
from sim.objects.mesh_files import FORMAT_NAMES, READERS
from sim.tables import TABLE_SUFFIXES
from sim.tables.files import OTHER_FORMATS
from sim.tracking.reading import BINARY_SUFFIXES
from whisker.errors import InputError
from whisker.formats import reading
from whisker.inspection import inputs, results
from whisker.inspection.description import Description, section
from whisker.inspection.options import RECORDING, TRACKING, Given, chosen
from whisker.inspection.recordings import FIT_STIMULUS, FIT_TRACKING, USES, describe_recording, describe_tuning_curves
from whisker.inspection.tracking import describe_tracking
from whisker.readers.file_kinds import ARRAY_SUFFIXES
from whisker.readers.image_files import IMAGE_SUFFIXES, holds_images
from whisker.readers.summary import list_contents
from whisker.wording import counted

_ONLY_FOR_TRACKING = set(TRACKING) - set(RECORDING)
_ONLY_FOR_RECORDINGS = set(RECORDING) - set(TRACKING)
_NAME_THE_ANGLES = "If it holds tracked whisker angles, say which variable does, with angle_variable=NAME."
_OTHER_TABLES = (
    "It lacks the header of tracked angles (time_s,C2_deg), of trials to simulate (stimulus,mesh) or of an index "
    "of meshes (path,category)."
)
_MOST_FILES = 20_000
"""A folder's first files are enough to tell what it may be."""


def describe_path(path: Path, given: Given, kind: str | None = None) -> Description:
    """What is read at a path, or why nothing is. ``kind`` is ``recording`` or ``meshes``, if the user said so."""
    try:
        with reading(path, "cannot be understood"):
            found = _describe(path, given, kind)
    except InputError as error:
        return Description([f"Not read: {error}"])
    except MemoryError:
        return Description(["Not read: there is not enough memory. If it is a folder, inspect its files one by one."])
    idle = [name for name in given if name not in found.options]
    if idle:
        found.lines.append(f"Options that do not apply to it, and were not used: {', '.join(idle)}.")
    if len(found.commands) > 1 and found.options:
        found.lines.append("It can be read in more than one way. Choose the one that you meant.")
    return found


def _describe(path: Path, given: Given, kind: str | None) -> Description:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save what it gives as a file.")
    if kind == "recording":
        return describe_recording(path, given) if path.is_dir() else _recording_file(path, given)
    if kind == "meshes" and not is_mesh(path):
        return inputs.describe_meshes(path, given)
    return _folder(path, given) if path.is_dir() else _file(path, given)


def _file(path: Path, given: Given) -> Description:
    suffix = path.suffix.lower()
    if path.name in results.OWN_FILES or suffix == ".tar" or path.name.endswith(".index.npy"):
        owner = results.kind_of_result(path.parent)
        if owner is not None:
            return Description([f"It is part of {path.parent}."]) + results.describe_result(path.parent, owner)
    if is_mesh(path):
        return inputs.describe_mesh(path)
    if suffix in (*TABLE_SUFFIXES, ".json"):
        return _table(path, given)
    if suffix in (".measurements", ".slp"):
        return _trackers_file(path, given)
    if suffix in BINARY_SUFFIXES:
        return _recording_or_tracking(path, given)
    if suffix in (*ARRAY_SUFFIXES, ".npy"):
        return _recording_file(path, given)
    if _holds_flashed_images(path):
        return describe_recording(path, given, [FIT_STIMULUS])
    return _unread(path)


def _holds_flashed_images(path: Path) -> bool:
    """Whether it is a TIFF stack, or a zip that is mostly of images, unlike one of meshes with their textures."""
    if path.suffix.lower() != ".zip":
        return holds_images(path)
    with zipfile.ZipFile(path) as archive:
        return _are_mostly_images(archive.namelist())


def _are_mostly_images(names: list[str]) -> bool:
    return 2 * sum(name.lower().endswith(IMAGE_SUFFIXES) for name in names) > max(len(names), 10)


def _table(path: Path, given: Given) -> Description:
    kind = inputs.table_kind(path, given)
    if kind == "index":
        return inputs.describe_meshes(path, given)
    if kind == "points":
        return _trackers_file(path, given)
    if kind in ("other", "unknown") and path.suffix.lower() != ".json":
        if "sheet" in given:
            raise InputError(
                "sheet= is only for a workbook of whiskers. Leave other sheets out with ignore=[NAME,NAME]."
            )
        return _recording_file(path, given)
    if kind == "tracking" and "spikes" in given:
        return describe_recording(path, given, [FIT_TRACKING, FIT_STIMULUS])
    found = inputs.describe_simulation_table(path, given)
    if kind != "tracking":
        return found
    # A whisker's angle is also a stimulus, and a column that is named after a whisker may hold responses to it.
    if chosen(given, _ONLY_FOR_RECORDINGS):
        return found + describe_recording(path, given)
    as_stimulus = describe_recording(path, given, [FIT_STIMULUS])
    if as_stimulus.is_read:
        return found + as_stimulus
    if not found.is_read:
        found.lines.append("Only its header suggests that. If it is a recording, add --as recording.")
    return found


def _trackers_file(path: Path, given: Given) -> Description:
    """A file of Janelia Whisk, DeepLabCut or SLEAP, which holds no spikes of its own."""
    return describe_recording(path, given, [FIT_TRACKING]) if "spikes" in given else describe_tracking(path, given)


def _recording_or_tracking(path: Path, given: Given) -> Description:
    """A session's one file may hold both. One that holds only tracking is not also refused as a recording."""
    tracking = describe_tracking(path, given, only_if_found=True)
    recording = _recording_file(path, given, holds_tracking=bool(tracking.lines))
    if not tracking.lines:
        if not recording.is_read and path.suffix.lower() in (".mat", ".nwb"):
            recording.lines.append(_NAME_THE_ANGLES)
        return recording
    if not tracking.is_read and path.suffix.lower() == ".mat" and "intervals" in given:
        return recording  # the advice on bouts does not hold for trials that have their own spikes
    if recording.is_read or path.suffix.lower() == ".nwb" or chosen(given, _ONLY_FOR_RECORDINGS):
        return tracking + recording
    return tracking + Description(["If it also holds spikes, add --as recording."])


def _recording_file(path: Path, given: Given, holds_tracking: bool = False) -> Description:
    """What is read in it as a recording or, if nothing is, what it holds."""
    if path.suffix.lower() in (*BINARY_SUFFIXES, *TABLE_SUFFIXES) and chosen(given, _ONLY_FOR_TRACKING):
        holds_tracking = True
    recording = describe_recording(path, given, [FIT_TRACKING, *USES] if holds_tracking else USES)
    if recording.is_read:
        return recording
    found = Description()
    with suppress(InputError):  # the readers of recordings give the same reason
        found.lines += section("It holds:", list_contents(path, given.get("ignore")))
    found += recording
    stimuli = _stimuli_beside(path)
    if stimuli:
        found.lines.append(f"If these are the spikes for {stimuli[0]}, inspect that file, which brings this one in.")
    elif path.suffix.lower() in TABLE_SUFFIXES:
        found.lines.append(_OTHER_TABLES)
    return found


def _stimuli_beside(path: Path) -> list[Path]:
    """Neighbours that are named as ``day1_stimulus.csv`` is for ``day1_spikes.csv``."""
    pattern, changes = re.subn("spike_times|spikes", "stim*", glob.escape(path.stem))
    return sorted(path.parent.glob(f"{pattern}.*")) if changes else []


def _unread(path: Path) -> Description:
    suffix = path.suffix.lower()
    what = OTHER_FORMATS.get(suffix)
    if what is None and suffix in (".tar", ".xz", ".bz2", ".7z", ".tgz", ".rar", ".zst"):
        what = "an archive"
    elif what is None and suffix in UNREAD_SUFFIXES:
        what = "a 3D model, which Blender or MeshLab may be able to export"
    lines = [f"Not read: by its name, it is {what}." if what else "Not read: its name does not say what it is."]
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            lines += section("Unpack it, and inspect the folder. It holds:", _by_suffix(archive.namelist()))
    if suffix == ".whiskers":
        return Description([*lines, "Run Whisk's measure on it, and inspect the .measurements file that this makes."])
    formats = [
        f"Meshes: {FORMAT_NAMES}.",
        f"Tables of spikes, responses, tracked angles or trials: {', '.join(TABLE_SUFFIXES)}.",
        f"Tracking: {', '.join(BINARY_SUFFIXES)}, and the tables of DeepLabCut and SLEAP.",
        f"Recordings: {', '.join(ARRAY_SUFFIXES)}, and Kilosort or Phy folders.",
        f"Flashed images: a folder or zip of {', '.join(IMAGE_SUFFIXES)}, with an array of responses.",
    ]
    return Description(lines + section("These formats are read:", formats))


def _folder(folder: Path, given: Given) -> Description:
    kind = results.kind_of_result(folder)
    if kind is not None:
        found = results.describe_result(folder, kind)
        if kind != "output" and not (folder / results.SWEEP).is_file():
            return found
    own_folders, files = _walk(folder)
    if kind is not None:
        return found + results.describe_results(folder, own_folders) if own_folders else found
    suffixes = {Path(name).suffix.lower() for name in files}
    found = results.describe_results(folder, own_folders) if own_folders else Description()
    if (folder / results.SWEEP).is_file():
        return found if own_folders else Description(["A multirun in which no job has begun."], is_read=True)
    # Tuning curves and sets of meshes come with tables of their own, which are no sign of another recording.
    signs = {*ARRAY_SUFFIXES, ".npy", *TABLE_SUFFIXES}
    if any(Path(name).name == "tuning.csv" for name in files):
        with suppress(InputError):
            found += describe_tuning_curves(folder)
            signs -= set(TABLE_SUFFIXES)
    if not suffixes.isdisjoint(READERS):
        found += inputs.describe_meshes(folder, given)
        signs -= set(TABLE_SUFFIXES)
    if suffixes.isdisjoint(READERS) and _are_mostly_images(files):
        found += describe_recording(folder, given, [FIT_STIMULUS])
    elif not suffixes.isdisjoint(signs):
        found += describe_recording(folder, given)
    if not found.lines:
        found.lines.append("Not read: it holds no mesh, recording, table, dataset, run or report.")
    if files and not found.is_read:
        title = "It holds:" if len(files) < _MOST_FILES else f"Its first {len(files):,} files are:"
        found.lines[:0] = section(title, _by_suffix(files))
    return found


def _walk(folder: Path) -> tuple[list[Path], list[str]]:
    """Vibrissa's own folders inside a folder, and the paths from it of the other files that are not hidden."""
    own_folders, files, seen = list[Path](), list[str](), set[Path]()
    next(folder.iterdir(), None)  # os.walk would take a folder that it may not read for an empty one
    for name, folders, names in os.walk(folder, followlinks=True):
        parent = Path(name)
        is_new = parent.resolve() not in seen
        seen.add(parent.resolve())
        folders[:] = sorted(each for each in folders if is_new and not each.startswith("."))
        if not is_new:
            continue
        if parent != folder and results.kind_of_result(parent):
            own_folders.append(parent)
            folders.clear()
            continue
        files += (str(parent.relative_to(folder) / each) for each in sorted(names) if not each.startswith("."))
        if max(len(files), len(seen)) >= _MOST_FILES:
            break
    return own_folders, files


def _by_suffix(files: list[str]) -> list[str]:
    """The names of a few files. If there are more, it counts those of each format, and names one."""
    if len(files) <= 10:
        return files
    examples = {Path(name).suffix.lower(): name for name in reversed(files)}
    counts = Counter(Path(name).suffix.lower() for name in files)
    return [
        f"{suffix or 'no suffix'}: {counted(count, 'file')}, such as {examples[suffix]}"
        for suffix, count in counts.most_common()
    ]
