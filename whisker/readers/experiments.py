"""Reading a stimulus and the spikes that it evoked, to fit models to them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from neuro.errors import some
from neuro.recordings.experiment import Experiment
from neuro.recordings.likelihoods import POISSON
from neuro.recordings.stretches import numbered, trial_spans
from whisker.errors import InputError
from whisker.readers import traces
from whisker.readers.columns import Columns
from whisker.readers.flashed import IMAGE_OPTIONS, flashed_experiment, is_flashed
from whisker.readers.folders import RecordingFiles, find_recordings
from whisker.readers.frame_tables import gather_stimulus
from whisker.readers.frames import FrameReader
from whisker.readers.in_memory import open_mapping
from whisker.readers.labs import read_lab_layout
from whisker.readers.opening import open_source, open_variables
from whisker.readers.options import ReadOptions, checked
from whisker.readers.selection import refuse_flags
from whisker.readers.source import Source, mean_of_each
from whisker.readers.struct_trials import each_trial, struct_arrays, struct_of_trials
from whisker.readers.variables import Variables, reading
from whisker.wording import counted


def read_recording(
    path: str | Path | Mapping[str, Any],
    *,
    spikes: str | Path | None = None,
    exclude: Sequence[str] = (),
    **options: Any,
) -> list[Experiment]:
    """Read a stimulus and the spikes that it evoked, as ``whisker-train dataset.path=PATH`` does.

    Clusters that are marked as noise are left out. Whatever could change the result is either read or refused, with
    the option that settles it. Messages give the options as they are typed on the command line, so that
    ``dataset.time_unit=ms`` is ``time_unit="ms"`` here.

    Parameters
    ----------
    path
        A file, or a folder of experiments; docs/formats.md lists the formats. Or a dict with the variables that a
        file would hold, as arrays or pynapple's objects: ``{"stimulus": TsdFrame, "spikes": TsGroup, "trials":
        IntervalSet}``.
    spikes
        The file or Phy folder with the spikes or other responses, if ``path`` holds only the stimulus, or is a folder
        or zip of flashed images.
    exclude
        Files of the folder to leave out, as patterns such as ``"544l029*"``.
    **options
        Those under ``dataset.`` that say how to read.

        - ``time_unit`` is ``"s"``, ``"ms"``, ``"us"`` or ``"samples"``. ``sample_rate`` and ``frame_rate`` are in Hz.
        - ``names`` says which variable is which: ``{"stimulus": "FFstim", "spike_times": "FFspks"}``.
        - ``units`` chooses units by any column: ``{"quality": "good", "snr": ">2"}``. ``keep_noise=True`` keeps the
          clusters that are marked as noise.
        - ``intervals`` names the table of trials in an NWB file, and ``where`` chooses among them.
        - ``ignore`` lists the variables, columns and files to leave unread, by name or pattern.
        - ``bins_per_frame`` counts the spikes in this many equal parts of each frame.
        - ``grey``, ``bar_width_deg``, ``spatial_axes``, ``eye`` and ``eye_unit`` describe the stimulus and the gaze.
        - ``likelihood`` is ``"gaussian"`` or ``"quasi_poisson"`` for responses that are not spikes. ``response_rate``
          is theirs in Hz, if they have a clock of their own.
        - ``response_axes``, ``image_order``, ``image_size``, ``image_fit`` and ``colour`` are for flashed images.

    Returns
    -------
    list of neuro.Experiment
        One for each experiment, with ``stimulus`` as ``(frame, *space)`` and ``counts`` as ``(frame, neuron)``.

    Notes
    -----
    **Arrays.** Case and punctuation in names do not matter, and a struct's field is ``data/stim``. Time may be the
    last axis if only that fits. Spike times may be one list with ``spike_units``, a MATLAB cell array, or an HDF5
    group of lists. Ids that repeat on each ``probe``, ``shank`` or ``tetrode`` are kept apart, as ``A/1`` and ``B/1``.

    **Tables.** Bars named ``bar1``, ``bar2`` and so on are put in that order, and others stay in the file's. A file of
    bare numbers is read as time and then the stimulus, or as one neuron's spike times. `sim.tables.read_table` has
    the rules for all tables.

    **Phy.** ``spike_clusters.npy``, or else ``spike_templates.npy``, gives each spike's unit. ``params.py`` is never
    run. ``cluster_*.tsv`` overrules ``cluster_*.csv``, and both overrule ``cluster_info.tsv``. A file with
    ``stimulus`` or ``trials`` in its name is read with the folder if it lies inside, or beside the only such folder.

    **NWB.** The stimulus is sought under ``stimulus/presentation``, and ``names`` may choose any series as the
    stimulus, responses, eye or covariates. A unit also has the columns of its electrode. Invalid times whose tags name
    a probe hold only for that probe's units.

    **pynapple.** Timestamps are the frames' onsets, or their centres if the first lies half a frame into its time
    support, as after ``bin_average``. Outside a time support that you gave a ``TsGroup``, its units are missing.

    **Labs' layouts** are told from their names:

    - Rust et al. (2005): ``stim``, ``spikes_per_frm``, ``stim_tms``. A block is a trial, and ``CELL.pNN_repeats.mat``
      is read with ``CELL.pNN_stc.mat``.
    - The Butts lab's NIM toolbox: ``FFstim``, ``FFspks``, ``DTstim``. The repeats of ``FFstimR`` become trials.
    - Cumming lab: ``stim``, ``robs``, ``dfs``. Or the older ``stimulus``, ``binned_SU``, ``data_filters``,
      ``block_inds``, whose lags read one higher than the lab's, since it delays the stimulus by a frame. Or the
      binocular ``stim``, ``RobsSU``, ``SUdata_filter``, ``used_inds``, whose eyes become two channels.
    - Conway lab: ``stimET``, ``Robs``, ``datafilts``, ``valid_data``, ``block_inds``, ``dt``. Vertical and horizontal
      bars become two channels.

    **Quality** is read from columns such as ``quality``, ``group`` and ``KSLabel``. ``good``, ``SU`` and ``single``
    mark a single unit, ``mua``, ``MU`` and ``multi`` a multi-unit, which is scored apart, and ``noise``, ``artifact``
    and ``bad`` what is left out. A curator's column overrules a sorter's. Other grades are refused until ``units``
    says which to keep.

    **Times** take the unit in their own name or HDF5 attribute, and else ``time_unit``. A wrong clock would give a
    result and no error, so spikes that miss the stimulus, run far beyond it, or begin again are refused, unless
    ``ignore`` has ``clock``. So are unused variables that look like masks, onsets, sessions or gaze. The pattern
    ``"*"`` hides nothing, and lifts all these refusals.

    **Bins.** A bin runs from a frame's onset to the next one's, and a frame that lasts over 1.5 times the usual ends a
    trial. An eye trace shifts each frame to the nearest bar, with grey beyond the screen. Gaze is positive towards
    higher bar numbers, and a frame without it is left out.

    **Limits.** An array may take 16 GiB. A file may have 100,000 units, and a folder 100,000 files.

    Examples
    --------
    >>> import numpy as np
    >>> import whisker
    >>> spikes = {"spike_times": [5, 12, 18, 31, 33], "spike_units": [7, 7, 7, 7, 9], "quality": ["good", "noise"]}
    >>> np.savez("day1.npz", stimulus=np.eye(4, 2), frame_rate=100, **spikes)
    >>> (experiment,) = whisker.read_recording("day1.npz", time_unit="ms")
    >>> experiment.neurons
    ['7']
    >>> experiment.counts[:, 0].tolist()
    [1.0, 2.0, 0.0, 1.0]
    """
    known = [field.name for field in fields(ReadOptions)]
    unknown = [name for name in options if name not in known]
    if unknown:
        raise InputError(f"read_recording has no option {some(unknown)}. It takes spikes, exclude, {', '.join(known)}.")
    how = checked(ReadOptions(**options))
    if not isinstance(path, Mapping):
        spike_list = None if spikes is None else Path(spikes).expanduser()
        patterns = [exclude] if isinstance(exclude, str) else exclude
        return read_experiments(find_experiments(Path(path).expanduser(), spike_list, patterns, how), how)
    if spikes is not None or exclude:
        raise InputError("spikes= and exclude= go with a path. In a dict, put the spikes under 'spikes'.")
    with reading("The recording in memory"):
        return [experiment_of(open_mapping(path, how))]


def find_experiments(
    path: Path, spikes: Path | None, exclude: Sequence[str], options: ReadOptions | None = None
) -> list[RecordingFiles]:
    """Each experiment's files, the main one first."""
    return find_recordings([path], options or ReadOptions(), with_stimulus=True, spikes=spikes, exclude=exclude)


def read_experiments(
    sources: Sequence[RecordingFiles], options: ReadOptions, summaries: list[str] | None = None
) -> list[Experiment]:
    """One experiment for each that `find_experiments` found. The summary of each is added to any ``summaries``."""
    experiments = []
    for files in sources:
        with open_source(files, options, with_stimulus=True) as source, ExitStack() as stack:
            repeats = [open_variables(file, options, stack) for file in files.linked if file.suffix == ".mat"]
            experiments.append(experiment_of(source, repeats))
            if summaries is not None:
                summaries.append(_summary(source, experiments[-1]))
    return experiments


def experiment_of(source: Source, repeats: Sequence[Variables] = ()) -> Experiment:
    """The source's experiment. ``repeats`` are the files of frozen repeats that go with one in Rust's layout."""
    if is_flashed(source):
        return flashed_experiment(source)
    for option in IMAGE_OPTIONS:
        if getattr(source.options, option):
            raise InputError(
                f"dataset.{option} is for flashed images, and this stimulus is read as the frames of a movie. If its "
                "rows are flashed images, give dataset.names.images=NAME."
            )
    variables = source.stimulus
    assert variables is not None
    structs, chosen = struct_arrays(variables), struct_of_trials(variables)
    if chosen is not None:
        return _of_struct_array(source, variables, chosen)
    is_lab_layout = False
    if isinstance(variables, Columns):
        gather_stimulus(source, variables)
    elif variables is source.spikes:
        is_lab_layout = read_lab_layout(source, repeats)
    if structs and not variables.has("stimulus"):
        raise InputError(
            f"{structs[0]!r} is an array of {variables[structs[0]].size} structs. If each is a trial of the same "
            f"neurons, give dataset.intervals={structs[0]}, and name its fields with dataset.names.stimulus=NAME and "
            f"so on. It has {variables.listed()}."
        )
    experiment = FrameReader(source, variables).experiment(check_unused=not is_lab_layout)
    refuse_flags(source)
    if experiment.likelihood != POISSON:
        traces.refuse_rejected_regions(source)
    return experiment.without_gaps()


def _of_struct_array(source: Source, variables: Variables, struct: str) -> Experiment:
    """Each element of the struct is a trial with a clock of its own."""
    parts, notes = [], []
    for title, trial in each_trial(source, variables, struct):
        parts.append(experiment_of(trial))
        notes += [f"In {title}: {note}" for note in parts[-1].notes]
    first = parts[0]
    for number, part in enumerate(parts, 1):
        same_rate = np.isclose(part.frame_rate or 0, first.frame_rate or 0, rtol=0.01)
        if (
            not same_rate
            or list(part.neurons) != list(first.neurons)
            or part.stimulus.shape[1:] != first.stimulus.shape[1:]
        ):
            raise InputError(
                f"{struct}({number}) differs from {struct}(1) in its frame rate, its frames' shape or its neurons: "
                f"{some(part.neurons)} and {some(first.neurons)}."
            )
    joined = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("stimulus", "counts", "trial", "eye", "stimulus_id", "split")
        if getattr(first, name) is not None
    }
    elements = np.repeat(np.arange(len(parts)), [len(part.trial) for part in parts])
    joined["trial"] = np.where(joined["trial"] < 0, -1, numbered(elements, joined["trial"]))
    covariates = {name: np.concatenate([part.covariates[name] for part in parts]) for name in first.covariates}
    return replace(first, **joined, covariates=covariates, notes=notes)  # type: ignore[arg-type]


def _summary(source: Source, experiment: Experiment) -> str:
    frames, rate = len(experiment.stimulus), experiment.frame_rate
    shape = " × ".join(map(str, experiment.stimulus.shape[1:])) or "1"
    pace = f" at {rate:.6g} Hz ({frames / rate:,.0f} s)" if rate else ""
    megabytes = (experiment.stimulus.nbytes + experiment.counts.nbytes) / 1e6
    size = f"{counted(frames, 'frame')} of size {shape}{pace} in {counted(len(trial_spans(experiment.trial)), 'trial')}"
    means: np.ndarray = mean_of_each(experiment.counts, experiment.trial_of_bins() >= 0) * experiment.bins_per_frame
    if experiment.by_repeat is not None:
        trials = (~np.isnan(experiment.by_repeat)).any(1).sum(1)
        size = f"{counted(frames, 'flashed image')} of size {shape}, in {counted(int(trials.sum()), 'trial')}"
    size += f", {megabytes:,.1f} MB in memory"
    if experiment.likelihood != POISSON:
        return source.summary(f"{size}. Likelihood: {experiment.likelihood}", means, "response")
    if experiment.by_repeat is not None:
        return source.summary(size, means, "spikes per trial")
    rate_unit = "spikes/s" if rate else "spikes per frame"
    return source.summary(size, means * (rate or 1), rate_unit)
