"""Finding the recordings in a file or folder. A file that could hold one is read or refused, and never passed over."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from neuro.errors import some
from sim.files.system import is_system_file
from sim.tables import ignore_list, top_rows
from whisker.errors import InputError
from whisker.readers.file_kinds import (
    ARRAY_SUFFIXES,
    IMAGES_WORD,
    RESPONSES_WORD,
    RUST_FILE,
    SPIKES_WORD,
    STIMULUS_WORD,
    SUFFIXES,
    TRIALS_WORD,
    UNREAD_SUFFIXES,
    are_images,
    checked_kind,
    is_mostly_images,
    is_our_own_folder,
    is_prose,
    is_readable,
    is_stimulus_array,
    is_table,
    is_zarr,
    why_unread,
)
from whisker.readers.image_files import holds_images, images_in
from whisker.readers.image_order import order_file
from whisker.readers.nwb_stimulus import linked_files
from whisker.readers.options import ReadOptions
from whisker.readers.phy import is_phy_folder, phy_files
from whisker.readers.vocabulary import NAMES, is_among, is_end_name

MAX_FILES = 100_000

_RESPONSE_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")


@dataclass(frozen=True)
class RecordingFiles(Sequence[Path]):
    """The files of one recording. As a sequence, it gives every file whose content is read.

    Attributes
    ----------
    name
        During a search, it is set only for a recording that is called after its Phy folder, and not after ``main``.
    main
        The file with the stimulus or the folder of images in a fit to one, and else that with the spikes.
    spikes, trials
        A file or a Phy folder, and a table with a row for each trial.
    linked
        Further files that the main one brings with it.
    beside
        The names of other things in the user's folder, which hold no recording or were ignored.
    """

    name: str
    main: Path
    spikes: Path
    trials: Path | None = None
    linked: tuple[Path, ...] = ()
    beside: tuple[str, ...] = ()

    def _files(self) -> list[Path]:
        paths = dict.fromkeys(filter(None, (self.main, self.spikes, self.trials, *self.linked)))
        return [file for path in paths for file in _files_of(path)]

    def __getitem__(self, place: Any) -> Any:
        return self._files()[place]

    def __len__(self) -> int:
        return len(self._files())


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return phy_files(path) if is_phy_folder(path) else images_in(path)


def find_recordings(
    paths: Sequence[Path],
    options: ReadOptions,
    *,
    with_stimulus: bool = False,
    spikes: Path | None = None,
    exclude: Sequence[str] = (),
    mixed_depths: bool = False,
) -> list[RecordingFiles]:
    """The recordings in some files and folders.

    Parameters
    ----------
    with_stimulus
        Whether each recording needs a stimulus. If not, it may have a table of trials beside it.
    spikes
        The file or Phy folder with the spikes, if ``paths`` is one file with a stimulus.
    exclude
        Patterns of file names to leave out. Unlike those of ``options.ignore``, each must match a file.
    mixed_depths
        Whether a folder may have recordings both in itself and in the folders under it.
    """
    for path in filter(None, (*paths, spikes)):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    search = _Search(options, with_stimulus, exclude, mixed_depths)
    if spikes is not None:
        has_images = holds_images(paths[0]) and not is_phy_folder(paths[0])
        if not paths[0].is_file() and not has_images:
            raise InputError(
                f"dataset.spikes= goes with a single file of frames or a folder of images, which {paths[0]} is not."
            )
        main = paths[0] if has_images else checked_kind(paths[0], may_be_bare=True)
        found = [RecordingFiles("", main, checked_kind(spikes, may_be_bare=with_stimulus), linked=_linked(main))]
    else:
        found = [recording for path in paths for recording in search.recordings(path)]
    listing = order_file(options)
    if listing is not None:
        found = [replace(each, linked=(*each.linked, listing)) for each in found]
    table = trials_file(options)
    if table is not None:
        if with_stimulus or len(found) > 1:
            raise InputError(
                f"{options.PREFIX}intervals= may name a file only for the trials of a single session. Give each "
                "session its own: trials.csv in its Phy folder, or day1_trials.csv beside day1_spikes.csv. In a fit to "
                "a stimulus, number the frames in a column 'trial'."
            )
        found = [replace(found[0], trials=table)]
    return _named(list({recording.main.absolute(): recording for recording in found}.values()))


def trials_file(options: ReadOptions) -> Path | None:
    """The table of trials, if the option ``intervals`` names a file and not a table in an NWB file."""
    given = ignore_list(options.intervals)
    if len(given) != 1 or Path(given[0]).suffix.lower() not in SUFFIXES:
        return None
    path = Path(given[0]).expanduser()
    if not path.is_file():
        raise InputError(f"{options.PREFIX}intervals={path} does not exist.")
    return path


class _Search:
    """A search for recordings, which puts together the files that belong to one by their names."""

    def __init__(self, options: ReadOptions, with_stimulus: bool, exclude: Sequence[str], mixed_depths: bool) -> None:
        self.options, self.with_stimulus = options, with_stimulus
        self.exclude, self.mixed_depths = exclude, mixed_depths
        self._by_stem = cache(_by_stem)

    def recordings(self, path: Path) -> list[RecordingFiles]:
        flashed = self._flashed(path)
        if flashed is not None:
            return [flashed]
        if path.is_dir() and not is_phy_folder(path) and not is_zarr(path):
            return self._in_folder(path)
        recording = self._with_partners(checked_kind(path, self.with_stimulus and is_stimulus_array(path)))
        if recording is None:
            raise InputError(_lacks_partner(path))
        return [recording]

    def _flashed(self, path: Path) -> RecordingFiles | None:
        """Flashed images with their responses, given either, if they are named as images_1.zip and responses_1.npy are.

        A bare array of responses may also lie in the folder of its images.
        """
        if not self.with_stimulus or self.options.hides(path.name):
            return None
        if RESPONSES_WORD.search(_stem(path)) and path.suffix.lower() == ".npy":
            pairs = [(each, path) for each in self._neighbours(path, RESPONSES_WORD, "images") if are_images(each)]
        elif IMAGES_WORD.search(_stem(path)):
            responses = self._neighbours(path, IMAGES_WORD, "responses")
            pairs = [(path, each) for each in responses if each.suffix.lower() in _RESPONSE_SUFFIXES]
            pairs = pairs if pairs and are_images(path) else []
        else:
            pairs = []
        if not pairs and path.is_dir() and is_mostly_images(path):
            inside = [file for own in self._by_stem(path).values() for file in own if RESPONSES_WORD.search(file.stem)]
            pairs = [(path, file) for file in inside if file.suffix.lower() in _RESPONSE_SUFFIXES]
        if len(pairs) > 1:
            both = sorted({file.name for pair in pairs for file in pair} - {path.name})
            raise InputError(f"Any of {some(both)} could go with {path}. Give dataset.path=IMAGES dataset.spikes=FILE.")
        return RecordingFiles("", *pairs[0]) if pairs else None

    def _neighbours(self, path: Path, word: re.Pattern[str], other: str) -> list[Path]:
        """Its neighbours of any format that have another word for this one."""
        stem = word.sub(other, _stem(path)).lower()
        names = (stem, *(stem + suffix for suffix in (".zip", ".tif", ".tiff")))
        files = (file for name in names for file in self._by_stem(path.parent).get(name, ()))
        return sorted(file for file in files if not self.options.hides(file.name))

    def _in_folder(self, folder: Path) -> list[RecordingFiles]:
        paths = _walk(folder, self.options, lambda path: self._flashed(path) is not None)
        names = {path: path.relative_to(folder).as_posix() for path in paths}
        for pattern in self.exclude:
            if not any(fnmatch(path.name, pattern) or fnmatch(name, pattern) for path, name in names.items()):
                raise InputError(f"dataset.exclude has {pattern!r}, which matches no recording in {folder}.")
        wanted = {path: name for path, name in names.items() if not self._is_left_out(path, name)}
        readable = {path for path in wanted if is_readable(path) and not is_prose(path)}
        mains = [path for path in wanted if path in readable or (self.with_stimulus and is_stimulus_array(path))]
        flashed = {each.main: each for each in map(self._flashed, wanted) if each is not None}
        left_out = names.keys() - wanted.keys()
        paired = {path for each in flashed.values() for path in (each.main, each.spikes)}
        found = list(filter(None, (self._with_partners(main) for main in mains if main not in paired)))
        found += [each for each in flashed.values() if left_out.isdisjoint((each.main, each.spikes))]

        # What goes with another file is no recording of its own, even if that file is left out.
        owners = [*(each.main for each in found), *(path for path in names if path not in wanted)]
        partners = {file.resolve() for path in owners for file in self._partners(path)}
        partners |= {file.resolve() for each in found for file in (each.trials, *each.linked) if file}
        partners |= {each.main.resolve() for each in found if each.name}
        found = [each for each in found if each.name or each.main.resolve() not in partners]
        found = self._at_one_depth(folder, found)

        used = {path for each in found for path in (each.main, each.spikes, each.trials, *each.linked)}
        listing = order_file(self.options)
        partners |= {path.resolve() for path in (*paired, listing) if path is not None}
        for path, name in wanted.items():
            if path in used or path.resolve() in partners:
                continue
            if path in readable:
                self.options.refuse(name, _lacks_partner(path))
            elif is_zarr(path) or path.suffix.lower() in UNREAD_SUFFIXES:
                self.options.refuse(name, why_unread(path))
        if not found:
            advice = f"They are read from Phy folders and {', '.join(SUFFIXES)}."
            if self.with_stimulus and holds_images(folder):
                advice = "If its images were flashed, give the responses to them as dataset.spikes=FILE."
            raise InputError(f"{folder} holds no recording. {advice}")
        found.sort(key=lambda each: self.with_stimulus and is_table(each.main))
        beside = tuple(name for path, name in names.items() if path not in used)
        return [replace(found[0], beside=beside), *found[1:]]

    def _is_left_out(self, path: Path, name: str) -> bool:
        is_excluded = any(fnmatch(path.name, pattern) or fnmatch(name, pattern) for pattern in self.exclude)
        return is_excluded or self.options.hides(path.name) or self.options.hides(name)

    def _at_one_depth(self, folder: Path, found: list[RecordingFiles]) -> list[RecordingFiles]:
        """A folder under the recordings may hold more of them, or old copies."""
        top = [each for each in found if folder in (each.main.parent, each.spikes.parent)]
        if self.mixed_depths or not top:
            return found
        below = {each.spikes.relative_to(folder).parts[0] for each in found}
        for name in sorted(below - {each.spikes.name for each in top}):
            problem = f"{folder} holds recordings, and so does its folder {name}. To read those too, move them up."
            self.options.refuse(name, problem, "To leave them out")
        return top

    def _partners(self, main: Path) -> list[Path]:
        """The files that go with one by their names, whether or not this use needs them."""
        if self.with_stimulus:
            return [*self._renamed(main, STIMULUS_WORD, "spikes", "spike_times"), *_rust_repeats(main)]
        frames = self._in_or_beside(main, STIMULUS_WORD) if main.is_dir() else []
        return [*frames, *self._renamed(main, SPIKES_WORD, "stimulus", "stim")]

    def _with_partners(self, main: Path) -> RecordingFiles | None:
        """The recording of which this is the main file. None if it lacks a part."""
        if not self.with_stimulus:
            return RecordingFiles("", main, main, self._trials(main), _linked(main))
        if main.is_dir():
            frames = self._in_or_beside(main, STIMULUS_WORD)
            return RecordingFiles(main.name or ".", frames[0], main, self._trials(main)) if len(frames) == 1 else None
        spikes = self._renamed(main, STIMULUS_WORD, "spikes", "spike_times")
        if len(spikes) == 1:
            return RecordingFiles("", main, spikes[0], self._trials(spikes[0]), _linked(main))
        if main.suffix.lower() not in ARRAY_SUFFIXES or spikes:
            return None
        return RecordingFiles("", main, main, linked=_linked(main))

    def _trials(self, spikes: Path) -> Path | None:
        """The table that gives the times of the trials of some spikes."""
        files = self._renamed(spikes, SPIKES_WORD, "trials") or (
            self._in_or_beside(spikes, TRIALS_WORD) if spikes.is_dir() else []
        )
        files = [file for file in files if is_readable(file) and _gives_times(file, self.options, self.with_stimulus)]
        if len(files) > 1:
            raise InputError(f"Both {files[0]} and {files[1]} could hold the trials of {spikes}. Ignore one of them.")
        return files[0] if files else None

    def _renamed(self, path: Path, word: re.Pattern[str], *others: str) -> list[Path]:
        """Its neighbours with another word for this one, as ``cell1_spikes.txt`` is for ``cell1_stimulus.csv``."""
        stem = _stem(path)
        stems = {word.sub(other, stem).lower() for other in others} - {stem.lower()}
        files = (file for each in stems for file in self._by_stem(path.parent).get(each, ()))
        return sorted(file for file in files if is_readable(file) and not self.options.hides(file.name))

    def _in_or_beside(self, phy: Path, word: re.Pattern[str]) -> list[Path]:
        """The files in a Phy folder that have a word in their names.

        If there are none, and it has no other Phy folder beside it, they are its neighbours with that word as a name.
        """
        inside = [file for stem, own in self._by_stem(phy).items() if word.search(stem) for file in own]
        neighbours = self._by_stem(phy.parent) if not inside and phy.name else {}
        beside = [file for stem, own in neighbours.items() if word.fullmatch(stem) for file in own]
        if beside and sum(is_phy_folder(file) for own in neighbours.values() for file in own) > 1:
            beside = []
        files = (file for file in inside or beside if file.suffix.lower() in (*SUFFIXES, ".npy"))
        return sorted(file for file in files if not self.options.hides(file.name))


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in folder.iterdir():
        if path.name[0] not in ".~":
            stem = path.stem if path.suffix.lower() in (*SUFFIXES, ".npy") else path.name
            found.setdefault(stem.lower(), []).append(path)
    return found


def _gives_times(path: Path, options: ReadOptions, needs_ends: bool) -> bool:
    """Whether a file could give the trials' times. The table from which trials were simulated lists meshes instead."""
    if not is_table(path):
        return True
    cells = [cell for row in top_rows(path, ignore=options.ignore, option=f"{options.PREFIX}ignore") for cell in row]
    onsets = options.named("onset") or NAMES["onset"]
    has_times = any(is_among(cell, onsets, timed=True) or (needs_ends and is_end_name(cell)) for cell in cells)
    return has_times and not any(is_among(cell, ["mesh"]) for cell in cells)


def _lacks_partner(path: Path) -> str:
    if path.is_dir():
        return (
            f"{path} is a Phy folder, which holds only spikes. Give the stimulus's file as dataset.path and this "
            "folder as dataset.spikes, or put one file with 'stimulus' in its name into it."
        )
    return (
        f"{path} is not a whole recording. A stimulus needs one list of spike times: name it with dataset.spikes=FILE, "
        "or call the two like day1_stimulus.csv and day1_spikes.csv."
    )


def _walk(folder: Path, options: ReadOptions, is_whole: Callable[[Path], bool]) -> list[Path]:
    """Its files at any depth, and the folders that are not searched: Phy's, Zarr's, Vibrissa's own and ignored ones.

    Nor is a folder searched if it ``is_whole``, as one of flashed images is. Hidden files are left out,
    such as the copies that editors keep.
    """
    seen = {folder.resolve()}

    def under(parent: Path) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            if path.name.startswith("~") or is_system_file(path.name):
                continue
            is_ignored = options.hides(path.name) or options.hides(path.relative_to(folder).as_posix())
            if (
                not path.is_dir()
                or is_ignored
                or is_phy_folder(path)
                or is_zarr(path)
                or is_our_own_folder(path)
                or is_whole(path)
            ):
                yield path
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                yield from under(path)

    found = []
    try:
        for path in under(folder):
            found.append(path)
            if len(found) > MAX_FILES:
                raise InputError(f"{folder} holds more than the limit of {MAX_FILES:,} files. Name a folder in it.")
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return found


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _rust_repeats(path: Path) -> list[Path]:
    match = RUST_FILE.fullmatch(path.name)
    return sorted(path.parent.glob(f"{glob.escape(match[1])}.p*_repeats.mat")) if match and match[2] == "stc" else []


def _linked(path: Path) -> tuple[Path, ...]:
    """An NWB file's linked frames, or the repeats beside ``CELL.pNN_stc.mat``."""
    return tuple(linked_files(path) if path.suffix.lower() == ".nwb" else _rust_repeats(path))


def _named(found: list[RecordingFiles]) -> list[RecordingFiles]:
    """Each is named by its path from the folder that holds them all, without the suffix."""
    paths = [Path(os.path.abspath(each.spikes if each.name else each.main)) for each in found]  # noqa: PTH100
    root = Path(os.path.commonpath([path.parent for path in paths]))
    named: dict[str, RecordingFiles] = {}
    for each, path in zip(found, paths, strict=True):
        name = (path.parent.relative_to(root) / _stem(path)).as_posix()
        if name in named:
            raise InputError(
                f"{named[name].main} and {each.main.name} seem to be one recording in two formats. Name just one of "
                "them, or ignore the other."
            )
        named[name] = replace(each, name=name)
    return list(named.values())
