"""What a file or folder may be, told from its name or a glance at its content, and why some kinds are not read."""

import re
from collections import Counter
from pathlib import Path

from sim.tables import TABLE_SUFFIXES
from sim.tables.columns import NUMBER
from sim.tables.names import is_note
from whisker.errors import InputError
from whisker.readers.image_files import IMAGE_SUFFIXES, holds_images
from whisker.readers.phy import is_phy_folder

ARRAY_SUFFIXES = (".mat", ".npz", ".h5", ".hdf5", ".nwb")
SUFFIXES = (*ARRAY_SUFFIXES, *TABLE_SUFFIXES)
_ARCHIVES = (".zip", ".gz", ".bz2", ".xz", ".7z", ".tar")
UNREAD_SUFFIXES = (
    *(".npy", ".pkl", ".pickle", ".p", ".joblib", ".pt", ".pth", ".parquet", ".feather", ".arrow", ".rds", ".rdata"),
    *(".rda", ".xls", ".xlsb", ".ods", ".numbers", ".nix", ".nex", ".nex5", ".plx", ".pl2", ".nev", ".smr", ".smrx"),
    *(".kwik", ".nc", ".hdf", ".jld2", ".sav", ".dta", ".sqlite", ".db", ".zarr", *_ARCHIVES),
)
"""Formats in which labs keep spikes or responses, and which are not read. Films and raw voltages are not among them."""
RUST_FILE = re.compile(r"(.+)\.p\d+_(stc|repeats)\.mat")
STIMULUS_WORD = re.compile("stimulus|stim", re.IGNORECASE)
SPIKES_WORD = re.compile("spike_times|spikes", re.IGNORECASE)
TRIALS_WORD = re.compile("trials", re.IGNORECASE)
IMAGES_WORD = re.compile("images", re.IGNORECASE)
RESPONSES_WORD = re.compile("responses", re.IGNORECASE)
_OUR_OWN = {
    "manifest.json": rb'"format": ?"vibrissa-',
    "run.json": rb'"format": ?"vibrissa-',
    "metrics.json": rb'\A\{\s*"cpu_seconds":',
    "report.html": rb"default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    "multirun.yaml": rb"_target_: (whisker|sim|neuro)\.",
}
"""The files that mark a dataset, a run or a report, each with what tells it from a lab's own file of that name."""
_LOOKED_AT = 2**16
"""How many bytes of a file are read to tell what it is."""


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def is_readable(path: Path) -> bool:
    return is_phy_folder(path) if path.is_dir() else path.suffix.lower() in SUFFIXES


def is_our_own_folder(folder: Path) -> bool:
    """Whether Vibrissa wrote it, as a dataset, a run or a report."""
    for name, mark in _OUR_OWN.items():
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                if re.search(mark, file.read(_LOOKED_AT)):
                    return True
    return False


def is_stimulus_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy" and bool(STIMULUS_WORD.search(path.stem))


def is_array_of_images(path: Path) -> bool:
    return path.suffix.lower() == ".npy" and bool(IMAGES_WORD.search(path.stem))


def are_images(path: Path) -> bool:
    return is_array_of_images(path) or holds_images(path)


def is_mostly_images(folder: Path) -> bool:
    """A few figures beside a recording do not make their folder one of images."""
    is_image = [path.suffix.lower() in IMAGE_SUFFIXES for path in folder.iterdir()]
    return sum(is_image) >= max(10, 0.75 * len(is_image))


def is_prose(path: Path) -> bool:
    """Whether a .txt file is a README or the like, by its name or because it does not end as a table does."""
    if path.suffix.lower() != ".txt":
        return False
    if is_note(path.stem) or path.stem.lower() == "readme":
        return True
    if STIMULUS_WORD.search(path.stem) or SPIKES_WORD.search(path.stem):
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LOOKED_AT, 0))
        text = file.read().replace(b"\0", b"").decode("latin-1")  # only digits and separators matter here
    lines = [line for line in text.splitlines() if line.strip()][-50:]
    return not any(_are_rows(lines, separator) for separator in ("\t", ";", ",", None))


def _are_rows(lines: list[str], separator: str | None) -> bool:
    """Whether most cells are numbers, or most lines have as many cells as each other and a number among them."""
    rows = [[bool(re.fullmatch(NUMBER, cell.strip(' "'))) for cell in line.split(separator)] for line in lines]
    if 2 * sum(map(sum, rows)) > sum(map(len, rows)):
        return True
    # Sentences have numbers among their words too, so a row of words must end in one.
    widths = Counter(len(row) for row in rows if (any(row) if separator else row[-1]))
    alike = max(widths.values(), default=0)
    return alike >= 2 and 2 * alike >= len(rows)


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).exists() for name in (".zgroup", ".zattrs", "zarr.json"))


def why_unread(path: Path) -> str:
    if is_zarr(path):
        return f"{path} is a Zarr store, and only NWB files in HDF5 are read. Export it to HDF5 with hdmf-zarr."
    if path.suffix.lower() == ".npy":
        return (
            f"{path} is one bare array, which does not say what it holds. Save it with np.savez, under a name such as "
            "counts or responses, together with its stimulus. If it is the stimulus, give dataset.spikes=FILE. If it "
            "holds responses, give it as dataset.spikes, and the stimulus or the images as dataset.path."
        )
    if path.suffix.lower() in _ARCHIVES:
        return (
            f"{path} is a compressed archive. Unpack it if it holds recordings. If it is a zip of flashed images, give "
            "it as dataset.path, and their responses as dataset.spikes=FILE."
        )
    return f"{path} is of an unknown kind. Recordings are read from Phy folders and {', '.join(SUFFIXES)} files."


def checked_kind(path: Path, may_be_bare: bool = False) -> Path:
    """The path, if it is of a kind that is read. ``may_be_bare`` allows a ``.npy`` file, whose array has no name."""
    if is_readable(path) or (may_be_bare and path.suffix.lower() == ".npy"):
        return path
    if path.is_dir() and not is_zarr(path):
        raise InputError(f"{path} is a folder, but not one of Kilosort or Phy: it has no spike_times.npy.")
    raise InputError(why_unread(path))
