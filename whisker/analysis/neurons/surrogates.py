"""The fits that the test of depth needs: a network of one level, and both networks again on surrogate spikes."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from neuro.encoding.deep_inhibition import HeldOutGains, SpikeSegments, StandIns, deep_inhibition_p
from neuro.encoding.models import Scaffold
from neuro.encoding.shallow_parts import MOST_FRAMES
from neuro.recordings.experiment import Experiment
from neuro.recordings.likelihoods import MOST_SPIKES
from neuro.recordings.segments import ExperimentPool
from neuro.recordings.summary import Summary
from whisker.analysis.fits import FittedRun
from whisker.analysis.models import NotApplicable
from whisker.errors import InputError
from whisker.fitting.fit import fit as fit_network
from whisker.runs.run import CONFIG, flattened
from whisker.runs.spikes import shards_of
from whisker.runs.trust import check_stored
from whisker.shards.experiments import experiments_of

log = logging.getLogger(__name__)

LEAST_UNITS = 32
"""The network of one level has as many units as a level of the scaffold, but at least this many."""
_RECIPE = ("model", "loss", "optimizer", "schedule", "trainer", "batch_size")
_BATCHING = ("bins", "least_epoch", "memory_mb")
_PLACEMENT = ("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy")
_SPLITS = ("train", "val", "test")
_CHUNK = 2000


@dataclass(frozen=True)
class DepthTest:
    """The outcome for one model.

    Attributes
    ----------
    nulls
        The gains in each draw of surrogate spikes. There are none if the recording failed without them.
    null_networks
        For each draw, the scaffold that was fitted to it in place of each run.
    """

    observed: HeldOutGains
    nulls: list[HeldOutGains]
    null_networks: list[list[Scaffold]]

    @property
    def p_value(self) -> float:
        return deep_inhibition_p(self.observed, self.nulls)


def depth_test(fits: Sequence[FittedRun], draws: int | None, level: float, seed: int, stream: bool) -> DepthTest:
    """Test runs of one model, each on another recording. Raises `NotApplicable` with the reason if that cannot be done.

    ``draws=None`` makes one draw of surrogate spikes if the gain is significant without it. A null can only raise the
    p-value, so leaving it out otherwise changes no verdict.
    """
    rng = np.random.default_rng(seed)
    recordings = [(fit, _experiments(fit, stream)) for fit in fits]
    log.info("Depth of inhibition: fitting a network of one level. analysis.depth.surrogates=0 leaves this out.")
    comparisons = [_Comparison(fit, fit.network, experiments, rng) for fit, experiments in recordings]
    observed = HeldOutGains.joined([each.gains for each in comparisons])
    if draws is None:
        draws = 1 if deep_inhibition_p(observed) < level else 0

    nulls, null_networks = [], []
    for draw in range(draws):
        log.info("Depth of inhibition: fitting both networks to surrogate spikes, draw %d of %d.", draw + 1, draws)
        gains, networks = [], []
        for fit, comparison in zip(fits, comparisons, strict=True):
            surrogates = comparison.surrogates(rng)
            networks.append(_fitted("scaffold", surrogates, run_options(fit), rng))
            gains.append(_Comparison(fit, networks[-1], surrogates, rng).gains)
        nulls.append(HeldOutGains.joined(gains))
        null_networks.append(networks)
    return DepthTest(observed, nulls, null_networks)


def run_options(fit: FittedRun) -> dict[str, Any]:
    """The options with which `whisker.fit` trains as the run did, but on one device of this machine, with no log."""
    config = fit.run.config
    check_stored(config, fit.run.path / CONFIG, fit.trust)
    recipe = {name: config[name] for name in _RECIPE}
    recipe["dataset"] = {name: config["dataset"][name] for name in _BATCHING}
    # These two clear the defaults, so that a schedule's setting or a penalty which the run lacked is not added to it.
    options: dict[str, Any] = {"schedule": "constant", "model.penalties": None}
    options |= {"model.form": "plain", "model.start_awake": False}  # what a run without these options had
    options |= {f"++{name}": value for name, value in flattened(recipe, _PLACEMENT)}
    return options | {"trainer.accelerator": fit.device, "trainer.devices": 1, "logger": "none", "test": False}


def _one_level_options(fit: FittedRun) -> dict[str, Any]:
    """Those of the run, for shared subunits whose filters are as wide as all the scaffold's levels together."""
    scaffold: Scaffold = fit.network
    own = [f"++model.{name}" for name in ("_target_", "members", "inhibitory")]
    options = {name: value for name, value in run_options(fit).items() if name not in own}
    sizes = {"++model.widths": [scaffold.span], "++model.units": max(len(scaffold.signs), LEAST_UNITS)}
    return options | sizes


def _fitted(model: str, experiments: list[Experiment], options: Mapping[str, Any], rng: np.random.Generator) -> Any:
    try:
        result = fit_network(model, experiments, options={**options, "seed": int(rng.integers(2**31))}, progress=False)
    except InputError as error:
        raise NotApplicable(f"A fit of model={model}, which the test needs, failed. {error}") from error
    if not (result.metrics["val/bits_per_spike"] or 0) > 0:
        raise NotApplicable(
            f"With the run's settings, a fit of model={model} predicts no better than the mean rates, so it is no "
            "fair control."
        )
    return result.model


def _experiments(fit: FittedRun, stream: bool) -> list[Experiment]:
    """The data that a run was trained on, with its split, if they are still where they were."""
    if "readout" in fit.run.config:
        raise NotApplicable("The test is for dataset=recording, and this run was fitted to whisker trials.")
    if fit.summary.scales or fit.summary.repeats:
        raise NotApplicable("The test is for counts in bins of time, and not for real values or flashed images.")
    if fit.run.uses_past_spikes or fit.summary.bins_per_frame > 1:
        raise NotApplicable(
            "The test predicts each frame from the stimulus alone. Fit the scaffold without model.history, "
            "model.coupling and dataset.bins_per_frame."
        )
    if "test" not in fit.run.splits:
        raise NotApplicable(f"The test needs test spikes, and the run in {fit.run.path} has none or withheld them.")
    advice = "The test needs the run's own spikes. Training on the same files again restores its shards."
    manifest = shards_of(fit.run, stream)
    if manifest is None:
        raise NotApplicable(f"The shards that {fit.run.path} was fitted to are gone, or have changed. {advice}")
    try:
        return experiments_of(manifest, _SPLITS)
    except InputError as error:
        raise NotApplicable(f"{error} {advice}") from error


class _Comparison:
    """A scaffold beside its shallow stand-ins, on the experiments that it was fitted to."""

    def __init__(self, fit: FittedRun, network: Scaffold, experiments: list[Experiment], rng: np.random.Generator):
        self._experiments, self._summary = experiments, fit.summary
        one_level = _fitted("shared_subunits", experiments, _one_level_options(fit), rng)
        pool = ExperimentPool(experiments, fit.summary.lags, fit.summary.bins)
        train, val, test = (_by_group(pool, split) for split in _SPLITS)
        self._stand_ins, gains = {}, []
        for group, (first, stop) in enumerate(pool.summary.groups):
            if group in val and group in test:
                stand_ins = StandIns(network, one_level, slice(first, stop), train[group].stimulus, val[group])
                self._stand_ins[first, stop] = stand_ins
                gains.append(stand_ins.gains(test[group]))
            else:
                gains.append(HeldOutGains.zeros(stop - first))
        self.gains = HeldOutGains.joined(gains)

    def surrogates(self, rng: np.random.Generator) -> list[Experiment]:
        """The experiments with Poisson counts whose inhibition is shallow. Neurons that take no part keep their own."""
        drawn, first = [], 0
        for experiment in self._experiments:
            counts = experiment.counts.copy()
            for (start, stop), stand_ins in self._stand_ins.items():
                if start <= first < stop:
                    _draw(counts, experiment.stimulus, stand_ins, first - start, self._summary, rng)
            drawn.append(replace(experiment, counts=counts))
            first += counts.shape[1]
        return drawn


def _draw(
    counts: np.ndarray, stimulus: np.ndarray, stand_ins: StandIns, first: int, form: Summary, rng: np.random.Generator
) -> None:
    """Replace the counts that are not missing. Their first column is neuron ``first`` of the stand-ins."""
    for start in range(form.lags - 1, len(counts), _CHUNK):
        frames = stimulus[start - form.lags + 1 : start + _CHUNK].astype(np.float32)
        frames = np.nan_to_num(frames, nan=form.grey).reshape(1, -1, *form.frame)
        rates = stand_ins.null_rates(torch.from_numpy(frames))
        for neuron, column in enumerate(counts[start : start + _CHUNK].T, first):
            if neuron in rates:
                is_scored = ~np.isnan(column)
                column[is_scored] = rng.poisson(rates[neuron][is_scored]).clip(max=MOST_SPIKES)


def _by_group(pool: ExperimentPool, split: str) -> dict[int, SpikeSegments]:
    """A split's segments. Of those for training, only about as many are kept as `StandIns` can use."""
    found = {}
    for group, segments in itertools.groupby(pool.segments(split), lambda segment: segment.group):
        bins = max(pool.summary.scored[split][slice(*pool.summary.groups[group])])
        step = max(bins // MOST_FRAMES, 1) if split == "train" else 1
        kept = [(each.stimulus, each.counts, each.frames) for each in itertools.islice(segments, 0, None, step)]
        stimulus, counts, frames = map(np.stack, zip(*kept, strict=True))
        found[group] = SpikeSegments(torch.from_numpy(stimulus), counts, frames)
    return found
