"""Stimuli that were shown under several labels."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from neuro.rsa.compare import condensed
from neuro.rsa.labelled import LabelledRDM, in_order
from neuro.rsa.layer_choice import FEWEST_STIMULI, Recording
from neuro.rsa.moments import defined_mean
from neuro.rsa.responses import Responses


def duplicate_stimuli(rdms: Iterable[np.ndarray], labels: Sequence[str]) -> dict[str, str]:
    """Each label that no model's RDM can tell from an earlier one, with that earlier label.

    Any model predicts that a stimulus is like itself, so such pairs would make every model significant. A model of
    categories also has distances of zero, but those are its hypothesis. So there are duplicates only if some RDM gives
    all the other pairs distances of their own, as a network's does.
    """
    rdms = list(rdms)
    nowhere_apart = ~np.any([np.abs(rdm) > 0 for rdm in rdms], axis=0)
    somewhere_together = np.any([rdm == 0 for rdm in rdms], axis=0)
    same = (nowhere_apart & somewhere_together) | np.eye(len(labels), dtype=bool)
    first = same.argmax(axis=1)
    distinct = np.unique(first)
    if not FEWEST_STIMULI <= len(distinct) < len(labels) or (first[distinct] != distinct).any():
        return {}
    if not any(_is_graded(rdm[np.ix_(distinct, distinct)]) for rdm in rdms):
        return {}
    return {label: labels[row] for label, row in zip(labels, first, strict=True) if label != labels[row]}


def _is_graded(rdm: np.ndarray) -> bool:
    """Whether most of the distances are different numbers."""
    distances = condensed(rdm)
    return 2 * len(np.unique(distances[np.isfinite(distances)])) > len(distances)


def pooled(recording: Recording, duplicates: Mapping[str, str]) -> Recording:
    """The recording with each duplicate's trials, or its distances, joined to those of the stimulus that it repeats."""
    if not duplicates:
        return recording
    labels = tuple(duplicates.get(label, label) for label in recording.labels)
    if isinstance(recording, Responses):
        return Responses(recording.values, labels)
    distinct = in_order(labels)
    members = np.array(labels) == np.array(distinct)[:, None]
    rows = np.array([defined_mean(recording.matrix[member], axis=0) for member in members])
    matrix = np.array([defined_mean(rows[:, member]) for member in members])
    np.fill_diagonal(matrix, 0)
    return LabelledRDM(matrix, distinct)
