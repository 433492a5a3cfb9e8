"""Reading a file of tracking in any format."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from sim.errors import InputError
from sim.files.variables import reading
from sim.tables import top_rows
from sim.tables.files import OTHER_FORMATS, user_path
from sim.tracking.angle_table import read_angles
from sim.tracking.options import NAMES, TrackingOptions
from sim.tracking.saved import SavedTracking, as_tracking
from sim.tracking.table import read_table_of_traces
from sim.tracking.table_columns import holds_points
from sim.tracking.traces import Tracking
from sim.whiskers.array import WhiskerArray
from sim.whisking.tracking import Tracked

BINARY_SUFFIXES = (".mat", ".nwb", ".h5", ".hdf5", ".slp", ".measurements")


def read_tracking(
    path: str | Path, options: TrackingOptions | None = None, *, prefix: str = "", **changes: Any
) -> Tracking:
    """Read tracked whiskers as they were saved.

    The file may be a table, a MATLAB or NWB file, Janelia Whisk's measurements, or the points of DeepLabCut or SLEAP.
    What it leaves open, such as its frame rate or where 0° points, is asked for in an `InputError`.

    Parameters
    ----------
    path
        The file.
    options, **changes
        A `sim.TrackingOptions`, or any of its attributes by name, or both.
    prefix
        What messages put before the name of an option, such as ``dataset.``.

    Returns
    -------
    Tracking
        Angles in degrees and curvatures per mm, each ``(frame, whisker)``, with times in s. They are not yet cleaned.

    Notes
    -----
    **MATLAB.** Angles may be in arrays, structs or cells. The conventions of WhiskerTracker (Knutsen et al. 2005) are
    known. Bouts without a common clock are laid 1 s apart.

    **NWB.** Series are sought under ``processing`` and ``acquisition``, whole or one for each trial. Their units are
    used, and so are phrases in their descriptions such as "0 is caudal".

    **Janelia Whisk** (Clack et al. 2012). Segments that it did not classify are followed through the frames, and
    ``whisker-simulate task=tracking`` numbers them in ``figures/which_whisker.png`` for you to name. Its curvature is
    the mean over the whole whisker.

    **DeepLabCut and SLEAP**, as CSV, HDF5 or ``.slp``. Points such as ``C2_base`` and ``C2_tip``, or ``C2_1`` and
    ``C2_2``, make a whisker. An arc through the first four gives the angle at the base and, with three or more, the
    curvature.

    Examples
    --------
    >>> import pathlib, sim
    >>> _ = pathlib.Path("angles.csv").write_text("frame,C2_deg\\n0,-10\\n1,-8\\n2,-6\\n4,-2\\n")
    >>> tracking = sim.read_tracking("angles.csv", frame_rate=500, angle_zero="lateral")
    >>> tracking.angle_deg[:, 0].tolist(), tracking.cleaned().angle_deg[:, 0].tolist()
    ([80.0, 82.0, 84.0, nan, 88.0], [80.0, 82.0, 84.0, 86.0, 88.0])
    """
    unknown = [name for name in changes if name not in NAMES]
    if unknown:
        raise InputError(f"{unknown[0]} is not an option of tracking. Choose from: {', '.join(NAMES)}.")
    options, path = replace(options or TrackingOptions(), **changes), user_path(path)
    with reading(path, OTHER_FORMATS.get(path.suffix.lower(), "a table")), ExitStack() as stack:
        return as_tracking(_open(path, options, prefix, stack), path, options, prefix)


def _open(path: Path, options: TrackingOptions, prefix: str, stack: ExitStack) -> SavedTracking:
    """Each reader is imported only for its own files, since h5py and SciPy are slow to import."""
    suffix = path.suffix.lower()
    if is_table_of_angles(path, options):
        return read_table_of_traces(path, options, prefix)
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    if suffix == ".measurements":
        from sim.tracking.janelia import read_measurements

        return read_measurements(path, options, prefix)
    if suffix == ".mat":
        from sim.tracking.matlab import read_matlab_tracking

        return read_matlab_tracking(path, options, prefix, stack)

    import h5py

    from sim.tracking.nwb import read_nwb_series
    from sim.tracking.points import whiskers_from_points
    from sim.tracking.pose_files import read_pose_hdf5, read_pose_table

    if suffix not in BINARY_SUFFIXES:
        return whiskers_from_points(read_pose_table(path, options, prefix), options, prefix)
    file = stack.enter_context(h5py.File(path, "r"))
    if suffix == ".nwb" or "nwb_version" in file.attrs:
        return read_nwb_series(file, options, prefix)
    return whiskers_from_points(read_pose_hdf5(file), options, prefix)


def is_table_of_angles(path: Path, options: TrackingOptions) -> bool:
    """Whether a file is neither of a tracker's own format nor a table of tracked points."""
    return path.suffix.lower() not in BINARY_SUFFIXES and not holds_points(top_rows(path, ignore=options.ignore))


def tracked_from_file(path: str | Path, array: WhiskerArray, options: TrackingOptions, prefix: str = "") -> Tracked:
    """What moves an array's follicles. A table is read for that array, so that a fault is named by its line."""
    path = user_path(path)
    if not is_table_of_angles(path, options):
        return read_tracking(path, options, prefix=prefix).tracked(array)
    tracked = read_angles(
        path,
        array,
        options.angle_zero,
        options.frame_rate,
        options.max_gap_s or 0.0,
        angle_unit=options.angle_unit,
        whisker_names=options.whisker_names,
        ignore=options.ignore,
        option=f"{prefix}ignore",
    )
    return replace(tracked, smooth_hz=options.smooth_hz, glitch_s=options.glitch_s)
