"""Turning a recording's shards back into experiments, so that their data can be fitted again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from neuro.recordings.blocks import SPLITS
from neuro.recordings.experiment import Experiment
from neuro.recordings.stretches import runs
from neuro.recordings.summary import Summary
from whisker.shards.segments import RecordingManifest, Segments, named_covariates


def experiments_of(manifest: RecordingManifest, splits: Sequence[str] = SPLITS) -> list[Experiment]:
    """The data in some shards as experiments with their own split. Fitted again, they score the very same bins.

    Shards hold only what a model sees: the scored bins, and the frames that these look back on, after binning and
    shifting by the eye. So each unbroken run of segments becomes a trial, led in by ``lags`` frames whose counts are
    NaN, and the trials come split by split, not in order of time. Fit them with the same ``lags`` and ``bins``, and
    with no option that reads or bins a recording. The stimulus's scale is worked out anew, and may differ a little.
    """
    summary = manifest.summary
    opened = {name: Segments(manifest, name) for name in splits if name in manifest.splits}
    experiments = []
    for group, (first, stop) in enumerate(summary.groups):
        arrays = {
            name: segments.arrays(np.arange(*segments.spans[group]))
            for name, segments in opened.items()
            if group in segments.spans
        }
        for start, end in runs(np.array(summary.experiment[first:stop])).tolist():
            trials = [
                trial | {"split": np.full(len(trial["stimulus"]), name)}
                for name, own in arrays.items()
                for trial in _trials(own, slice(start, end), summary)
            ]
            if trials:
                experiments.append(_joined(trials, slice(first + start, first + end), summary))
    return experiments


def _trials(arrays: dict[str, np.ndarray], columns: slice, summary: Summary) -> Iterator[dict[str, np.ndarray]]:
    """The unbroken runs of one experiment's segments, each as arrays with a row for each frame."""
    back, starts = summary.lags - 1, arrays["start"][:, columns.start]
    inputs = [name for name in ("stimulus", "covariates", "stimulus_id") if name in arrays]
    chains: list[list[int]] = []
    for number in np.flatnonzero(starts >= 0)[np.argsort(starts[starts >= 0])].tolist():
        follows = bool(chains) and starts[number] == starts[chains[-1][-1]] + summary.bins
        if follows and all(
            np.array_equal(arrays[name][chains[-1][-1], summary.bins :], arrays[name][number, :back]) for name in inputs
        ):
            chains[-1].append(number)
        else:
            chains.append([number])
    for chain in chains:
        counts = np.concatenate(arrays["counts"][chain])
        fine = summary.bins_per_frame
        bins = np.flatnonzero(~np.isnan(counts).all(1))[-1] // fine + 1
        padding = ((summary.lags * fine, 0), (0, 0))
        trial = {"counts": np.pad(counts[: bins * fine, columns], padding, constant_values=np.nan)}
        for name in inputs:
            # A trial's first frame is never looked at, so a copy of the second stands in for it.
            lead_in = arrays[name][chain[0], [0, *range(back)]]
            trial[name] = np.concatenate([lead_in, *arrays[name][chain, back:]])[: summary.lags + bins]
        yield trial


def _joined(trials: list[dict[str, np.ndarray]], neurons: slice, summary: Summary) -> Experiment:
    arrays = {name: np.concatenate([trial[name] for trial in trials]) for name in trials[0]}
    name = summary.experiment[neurons.start]
    return Experiment(
        arrays["stimulus"],
        arrays["counts"],
        summary.frame_rate,
        bins_per_frame=summary.bins_per_frame,
        name=name,
        neurons=[each.removeprefix(f"{name}/") for each in summary.neurons[neurons]],
        trial=np.repeat(np.arange(len(trials)), [len(trial["stimulus"]) for trial in trials]),
        multi=summary.multi[neurons],
        spatial_axes=summary.spatial_axes,
        grey=summary.grey,
        covariates=named_covariates(arrays.get("covariates"), summary),
        stimulus_id=np.array([*summary.stimulus_ids, ""])[arrays["stimulus_id"]] if summary.stimulus_ids else None,
        split=arrays["split"],
    )
