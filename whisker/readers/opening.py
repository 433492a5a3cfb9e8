"""From the files of a recording to a `Source`, by the one opener of each format."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py

from whisker.readers.arrays import open_hdf5, open_npy, open_npz
from whisker.readers.columns import Columns, open_table
from whisker.readers.file_kinds import is_array_of_images, is_table
from whisker.readers.folders import RecordingFiles
from whisker.readers.image_files import holds_images, open_images
from whisker.readers.nwb import open_nwb
from whisker.readers.nwb_stimulus import all_series, open_responses, open_stimulus
from whisker.readers.options import ReadOptions
from whisker.readers.phy import open_phy
from whisker.readers.source import Source
from whisker.readers.traces import has_responses, responses_in_columns
from whisker.readers.variables import Variables, reading

_KINDS = {".npz": "an NPZ archive", ".npy": "a NumPy array", ".mat": "a MATLAB file", ".nwb": "an NWB file"}


@contextmanager
def open_source(
    files: RecordingFiles,
    options: ReadOptions,
    with_stimulus: bool = False,
    with_trials: bool = True,
    needs_trials: bool = True,
) -> Iterator[Source]:
    """The opened recording. An error in reading it names its main file, unless it names another.

    An NWB file may lack a table of trials if it is opened ``with_stimulus``, or if nothing ``needs_trials``.
    """
    with ExitStack() as stack:
        source = _open_spikes(files, options, with_stimulus, with_trials, needs_trials and not with_stimulus, stack)
        if files.trials is not None:
            invalid = source.trials.find("invalid_times") if source.trials and source.is_one_clock else None
            table = open_variables(files.trials, options, stack)
            if source.trials and invalid:
                table.supply("invalid_times", source.trials[invalid])
            source.trials, source.is_one_clock = table, False
        if with_stimulus and holds_images(files.main):
            with reading(files.main, "images"):
                source.images = open_images(files.main, options, stack)
        elif with_stimulus and files.main.suffix.lower() == ".nwb":
            with reading(files.main, _KINDS[".nwb"]):
                file = stack.enter_context(h5py.File(files.main, "r"))
                source.stimulus, used = open_stimulus(files.main, file, options)
            source.unused = [name for name in source.unused if name not in used]
        elif with_stimulus and (files.main != files.spikes or is_table(files.main)):
            source.stimulus = open_variables(files.main, options, stack, is_stimulus=True)
            if is_array_of_images(files.main) and has_responses(source.spikes) and not options.frame_rate:
                source.stimulus = _bare_array(files.main, "images", options)
            if not source.stimulus.is_table and source.stimulus.has("stop_time"):
                source.trials = source.stimulus
        source.is_one_clock &= files.main == files.spikes
        source.unused += files.beside
        with reading(files.main):
            yield source


def open_variables(path: Path, options: ReadOptions, stack: ExitStack, is_stimulus: bool = False) -> Variables:
    """The variables of a table or a file of arrays, which stays open until the stack closes."""
    suffix = path.suffix.lower()
    if is_table(path):
        with reading(path, "a table"):
            return open_table(path, options, is_stimulus)
    with reading(path, _KINDS.get(suffix, "an HDF5 file")):
        if suffix == ".npy":
            return _bare_array(path, "stimulus" if is_stimulus else "responses", options)
        if suffix == ".mat":
            from sim.files.matlab import open_mat  # SciPy is slow to import

            return Variables(path, open_mat(path, stack), options)
        return Variables(path, open_npz(path, stack) if suffix == ".npz" else open_hdf5(path, stack), options)


def _bare_array(path: Path, role: str, options: ReadOptions) -> Variables:
    variables = Variables(path, {}, options)
    variables.supply(role, open_npy(path))
    return variables


def _open_spikes(
    files: RecordingFiles,
    options: ReadOptions,
    with_stimulus: bool,
    with_trials: bool,
    needs_trials: bool,
    stack: ExitStack,
) -> Source:
    path = files.spikes
    if path.is_dir():
        with reading(path, "a Phy folder"):
            spikes, clusters = open_phy(path, options)
        return Source(files.name, options, spikes, unit_columns=clusters)
    if path.suffix.lower() == ".nwb":
        with reading(path, _KINDS[".nwb"]):
            file = stack.enter_context(h5py.File(path, "r"))
            source = open_responses(path, file, files.name, options, files.trials is None) if with_stimulus else None
            if source is not None:
                return source
            source = open_nwb(path, file, files.name, options, needs_trials, with_trials and files.trials is None)
            source.unused += all_series(file)
        return source
    variables = open_variables(path, options, stack)
    if isinstance(variables, Columns) and with_stimulus and options.named("responses"):
        with reading(path):
            return Source(files.name, options, responses_in_columns(variables))
    if variables.is_table:
        return Source(files.name, options, variables)
    return Source(files.name, options, variables, variables if with_stimulus else None, variables)
