"""Choosing each model's layer on one part of the recordings, so that it can be scored on another."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuro.errors import InputError
from neuro.rsa.compare import condensed
from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.moments import defined_mean
from neuro.rsa.responses import Responses

FEWEST_STIMULI = 4
SPLITS = 10  # of one animal's trials or stimuli, into a half that chooses and a half that scores

Recording = Responses | LabelledRDM


def rdm_of(recording: Recording, metric: str) -> LabelledRDM:
    """A recording's RDM. That of trials is corrected for their unequal numbers."""
    return recording.rdm(metric, equalise=True, warn=False) if isinstance(recording, Responses) else recording


def held_out_parts(
    recordings: Mapping[str, Recording],
    rdms: Mapping[str, np.ndarray],
    stimuli: Sequence[str],
    metric: str,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, str]:
    """The RDMs to score on, (parts, pairs); which other parts choose the layer for each; and what the parts are."""
    if len(rdms) > 1:
        return np.array([condensed(rdm) for rdm in rdms.values()]), ~np.eye(len(rdms), dtype=bool), "animals"
    ((recording,), (whole,)) = recordings.values(), rdms.values()
    # The two halves of each split are neighbours, and each chooses the layer for the other.
    partners = np.kron(np.eye(SPLITS), [[0, 1], [1, 0]]).astype(bool)
    fewest_repeats = 4 if metric == "crossnobis" else 2
    if isinstance(recording, Responses) and np.median(recording.repeats) >= fewest_repeats:
        halves = (half for _ in range(SPLITS) for half in recording.half_rdms(rng, metric))
        return np.array([condensed(LabelledRDM(h, recording.stimuli).on(stimuli)) for h in halves]), partners, "trials"
    if len(stimuli) < 2 * FEWEST_STIMULI:
        raise InputError(
            f"One animal with {len(stimuli)} stimuli and no repeated trials leaves nothing to choose a layer on. "
            f"Give single trials, a second animal, or at least {2 * FEWEST_STIMULI} stimuli."
        )
    sides = [rng.permutation(len(stimuli)) % 2 for _ in range(SPLITS)]
    masks = [np.outer(side == half, side == half) for side in sides for half in (0, 1)]
    return np.array([condensed(np.where(mask, whole, np.nan)) for mask in masks]), partners, "stimuli"


class ModelLayers:
    """All the models' RDMs as the rows of one array, and the choice of a layer from their scores."""

    def __init__(
        self,
        models: Mapping[str, Mapping[str, list[np.ndarray]]],
        dropped: Mapping[str, list[str]],
        stimuli: np.ndarray,
        peers: np.ndarray,
    ) -> None:
        self.peers = peers
        self.layers: dict[str, list[str]] = {}
        self._rows: dict[str, list[slice]] = {}
        vectors: list[np.ndarray] = []
        for name, model in models.items():
            for layer, rdms in model.items():
                if layer not in dropped.get(name, ()):
                    self.layers.setdefault(name, []).append(layer)
                    self._rows.setdefault(name, []).append(slice(len(vectors), len(vectors) + len(rdms)))
                    vectors += [condensed(rdm[np.ix_(stimuli, stimuli)]) for rdm in rdms]
        if not vectors:
            raise InputError("Every layer of every model is silent or constant on these stimuli.")
        self.vectors = np.array(vectors)

    def by_layer(self, table: np.ndarray, model: str) -> np.ndarray:
        """From scores (draws, rows, parts) to one model's (draws, layers, parts), averaged over seeds."""
        return np.stack([defined_mean(table[:, rows], axis=1) for rows in self._rows[model]], axis=1)

    def choices(self, by_layer: np.ndarray) -> np.ndarray:
        """(draws, parts): the layer that does best on each part's peers."""
        count = np.isfinite(by_layer) @ self.peers.T.astype(float)
        mean = np.nan_to_num(by_layer) @ self.peers.T / np.maximum(count, 1)
        return np.where(count > 0, mean, -np.inf).argmax(axis=1)

    def held_out(self, table: np.ndarray) -> np.ndarray:
        """(draws, models, parts): the score of the chosen layer."""
        each = (self.by_layer(table, model) for model in self.layers)
        return np.concatenate([np.take_along_axis(s, self.choices(s)[:, None], axis=1) for s in each], axis=1)

    def by_seed(self, table: np.ndarray, model: str) -> np.ndarray:
        """From scores (1, rows, parts) to each seed's mean score with the layers that `held_out` chooses."""
        layers, choices = self._rows[model], self.choices(self.by_layer(table, model))[0]
        seeds = np.arange(min(rows.stop - rows.start for rows in layers))
        firsts = np.array([rows.start for rows in layers])
        return defined_mean(table[0, firsts[choices] + seeds[:, None], np.arange(len(choices))])
