"""What experiments must have in common to be fitted together, and what is worked out from all of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from neuro.errors import InputError
from neuro.recordings.blocks import TRAIN
from neuro.recordings.experiment import Experiment

_CHUNK = 2**20


def neuron_names(experiments: Sequence[Experiment]) -> list[list[str]]:
    """Pooled neurons get their experiment's name in front, unless it begins with theirs and no other has that."""
    uses = Counter(name for each in experiments for name in each.neurons)
    return [
        [
            name
            if uses[name] == 1 and (len(experiments) == 1 or each.name.startswith(f"{name}."))
            else f"{each.name}/{name}"
            for name in each.neurons
        ]
        for each in experiments
    ]


def notes_on_differences(experiments: Sequence[Experiment], unlike: bool) -> Iterator[str]:
    """Refuse to pool what differs, or note it."""
    first = experiments[0]
    for each in experiments:
        axes, shape = each.spatial_axes, each.stimulus.shape
        if (axes, shape[1 + axes :]) != (first.spatial_axes, first.stimulus.shape[1 + first.spatial_axes :]):
            raise InputError(
                f"{first.name} has frames of shape {first.stimulus.shape[1:]} and {each.name} of {shape[1:]}, so they "
                "cannot be pooled. Leave one kind out with dataset.exclude=[PATTERN,...]."
            )
    facts: dict[str, list[Any]] = {
        "frame rate in Hz": [each.frame_rate for each in experiments],
        "bar width in degrees": [each.bar_width_deg for each in experiments],
        "number of bars or pixels": [each.stimulus.shape[1:] for each in experiments],
    }
    for what, values in facts.items():
        known = [(each.name, value) for each, value in zip(experiments, values, strict=True) if value is not None]
        if len(values) > 1 and len(known) < len(values):
            yield f"{len(values) - len(known)} of {len(values)} experiments state no {what}. It is taken to agree."
        tolerance = 0.01 if "number" not in what else 0
        odd = [pair for pair in known if not np.allclose(pair[1], known[0][1], rtol=tolerance, atol=0)]
        if odd:
            pairs = (f"{np.round(value, 3).squeeze()} in {name}" for name, value in (known[0], odd[0]))
            difference = f"The {what} is {' but '.join(pairs)}."
            if not unlike:
                raise InputError(
                    f"{difference} Shared filters would not mean the same in both. Leave some files out with "
                    "dataset.exclude=[PATTERN,...], or pool them all the same with dataset.pool_unlike=true."
                )
            yield f"{difference} They are pooled as asked."


def grey_and_contrast(experiments: Sequence[Experiment], splits: Sequence[np.ndarray]) -> tuple[float, float]:
    """The grey level, and the root mean square about it, from training frames alone."""
    moments = np.zeros((len(experiments), 3))
    for row, each, split in zip(moments, experiments, splits, strict=True):
        frames = np.flatnonzero(split == TRAIN)
        for some_frames in np.array_split(frames, len(frames) * each.stimulus[0].size // _CHUNK + 1):
            values = each.stimulus[some_frames].astype(float).ravel()
            row += len(values), values.sum(), values @ values
    greys = {}
    for (count, total, squares), each in zip(moments, experiments, strict=True):
        # Only a stimulus that swings both ways about 0 says what its grey is.
        if each.grey is None and total**2 > 0.2 * count * squares:
            low, high = np.nanmin(each.stimulus), np.nanmax(each.stimulus)
            raise InputError(
                f"The stimulus of {each.name} runs from {low:g} to {high:g}, so its grey level is not evident. Give "
                "dataset.grey=VALUE, or dataset.grey=mean for the mean of the training frames. In Python, give the "
                "Experiment grey=VALUE or grey='mean'."
            )
        if each.grey is None and np.nanmin(each.stimulus) >= 0 and squares:
            raise InputError(
                f"The stimulus of {each.name} is never negative. If 0 is grey, give dataset.grey=0, or give the "
                "Experiment grey=0."
            )
        greys[each.grey or 0.0] = each.name
    if len(greys) > 1:
        found = " but ".join(f"{grey} in {name}" for grey, name in greys.items())
        raise InputError(f"The grey level is {found}. Save the stimuli in the same units to pool them.")
    count, total, squares = moments.sum(0)
    (grey,) = greys
    grey = float(np.float32(total / max(count, 1) if grey == "mean" else grey))
    power = (moments @ [grey**2, -2 * grey, 1]) / np.maximum(moments[:, 0], 1)
    for each, own, frames in zip(experiments, power, moments[:, 0], strict=True):
        if frames and own <= 1e-12 * grey**2:
            raise InputError(f"The stimulus of {each.name} is grey throughout its training frames.")
        if frames and own < power.max() / 20**2:
            strongest = experiments[int(power.argmax())]
            raise InputError(
                f"The stimulus of {each.name} is over 20 times weaker than that of {strongest.name}. "
                "Save the stimuli in the same units to pool them."
            )
    return grey, float(np.sqrt(power @ moments[:, 0] / max(count, 1)))


def smallest_type(experiments: Sequence[Experiment], grey: float) -> str:
    """The narrowest type that keeps every value of the stimulus."""
    parts = [np.array(grey)]
    for each in experiments:
        parts += np.array_split(each.stimulus, each.stimulus.size // _CHUNK + 1)
    with np.errstate(invalid="ignore"):
        for kind in ("|i1", "|u1", "<i2"):
            if all(((values.astype(kind) == values) | np.isnan(values)).all() for values in parts):
                return kind
    return "<f4"


def covariate_shapes(experiments: Sequence[Experiment]) -> dict[str, list[int]]:
    """The shape of each covariate in one frame. Every experiment must have the same."""
    shapes = [{name: list(values.shape[1:]) for name, values in each.covariates.items()} for each in experiments]
    return same_covariates([each.name for each in experiments], shapes)


def same_covariates(experiments: Sequence[str], shapes: Sequence[dict[str, list[int]]]) -> dict[str, list[int]]:
    """The shapes of the covariates, from those in each of the named experiments."""
    for name, own in zip(experiments, shapes, strict=True):
        if own != shapes[0]:
            raise InputError(
                f"The covariates and their columns are {shapes[0] or 'none'} in {experiments[0]} but "
                f"{own or 'none'} in {name}. Experiments that are fitted together need the same."
            )
    return shapes[0]


def shared_likelihood(experiments: Sequence[Experiment]) -> str:
    """Every experiment must have the same likelihood, and either all or none may be of flashed images."""
    first = experiments[0]
    for each in experiments:
        if (each.by_repeat is None) != (first.by_repeat is None):
            raise InputError(
                f"Of {first.name} and {each.name}, one has flashed images and the other frames in time, so they cannot "
                "be pooled. Leave one kind out with dataset.exclude=[PATTERN,...]."
            )
        if each.likelihood != first.likelihood:
            raise InputError(
                f"The likelihood is {first.likelihood} in {first.name} but {each.likelihood} in {each.name}. Fit them "
                "apart, or give dataset.likelihood= one that suits all."
            )
    return first.likelihood


def shared_bins_per_frame(experiments: Sequence[Experiment]) -> int:
    """Every experiment must cut its frames into as many bins."""
    first = experiments[0]
    for each in experiments:
        if each.bins_per_frame != first.bins_per_frame:
            raise InputError(
                f"bins_per_frame is {first.bins_per_frame} in {first.name} but {each.bins_per_frame} in {each.name}. "
                "Experiments that are fitted together need the same."
            )
    return first.bins_per_frame
