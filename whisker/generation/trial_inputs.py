"""The named variables of simulated trials, as the inputs of an encoding model or for a comparison among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neuro.recordings.blocks import TRAIN
from sim.bout import Bout
from sim.protocols.trial_nwb import is_nwb
from sim.protocols.trial_table import Trial
from sim.variables import VARIABLES, NamedVariables, named_variables, of_simulation
from sim.whiskers.array import WhiskerArray
from whisker.errors import InputError
from whisker.generation.named_inputs import BinnedVariables, chosen_names, chosen_whiskers, first_samples
from whisker.generation.session import SimulatedSession
from whisker.generation.session_segments import VariablesAndSpikes
from whisker.generation.trial_segments import Segmenting, TrialPool, bin_edges
from whisker.readers.folders import find_recordings
from whisker.readers.tracked import spike_options
from whisker.readers.trial_spikes import Recorded, TrialBins, read_recorded
from whisker.shards.manifest import Manifest

Resimulations = Mapping[int, Callable[[Trial], Bout | None]]
"""For some whiskers, by their places: a new simulation of that whisker alone in a trial, or None if that fails."""


def variables_of_trials(
    session: SimulatedSession, numbers: Sequence[int], whiskers: Any = None, resimulations: Resimulations | None = None
) -> NamedVariables:
    """Those of some trials and whiskers, end to end. Each trial is one of the ``stretches``."""
    layout = session.manifest.layout
    places = chosen_whiskers(layout.whiskers, whiskers)
    names = [layout.whiskers[place] for place in places]
    sides = WhiskerArray.from_dict(session.manifest.recipe["array"]).sides[places]
    edges = np.cumsum([0, *session.samples[list(numbers)]]).tolist()
    stretches = list(map(slice, edges[:-1], edges[1:]))
    joined = {each.signal: np.empty((len(places), edges[-1]), np.float32) for each in VARIABLES.values()}
    for number, stretch in zip(numbers, stretches, strict=True):
        example = session.example(number)
        assert example.angles_deg is not None and example.touching is not None
        signals, angles_deg, touching = example.signals[0], example.angles_deg[0], example.touching[0]
        stored = of_simulation(
            signals[:, places], angles_deg[:, places], touching[:, places], sides, layout.frame, names, layout.rate
        )
        for row, place in enumerate(places):
            source: NamedVariables | None = stored
            column = row
            if resimulations and place in resimulations:
                bout = resimulations[place](session.trials[number])
                source, column = None if bout is None else named_variables(bout), 0
            for signal, values in joined.items():
                values[row, stretch] = np.nan if source is None else source.signals[signal](column)
    return NamedVariables({name: each.__getitem__ for name, each in joined.items()}, {}, names, layout.rate, stretches)


def _in_bins(variables: NamedVariables, inputs: Any, samples: int) -> tuple[BinnedVariables, np.ndarray]:
    """The chosen variables, and each bin's place among the trials."""
    first, trial = first_samples(np.array([(each.start, each.stop) for each in variables.stretches]), samples)
    whiskers = range(len(variables.whiskers))
    return BinnedVariables(variables, chosen_names(variables, inputs), whiskers, first, samples), trial


def spikes_and_onset(session: SimulatedSession, spikes: Any, onset: str | None) -> tuple[Path, str | None]:
    """``dataset.spikes`` and ``dataset.onset``. By default they are those of the NWB file that the trials came from."""
    table = Path(str(session.protocol.table))
    if spikes is None and not is_nwb(table):
        raise InputError("Give dataset.spikes=FILE, recorded in these trials. See docs/howto/experiment.md.")
    path = session.source if spikes is None else Path(str(spikes)).expanduser()
    is_source = is_nwb(table) and path.resolve() == table.resolve()
    return path, onset or ("start_time" if is_source else None)


class TrialInputPool(TrialPool):
    """A `TrialPool` whose frames are ``(channel,)`` named variables. It scores the very same bins in each split.

    Before its trial, a model looks back on the trial's first frame.
    """

    def __init__(
        self, manifest: Manifest, sessions: Sequence[Recorded], segmenting: Segmenting, inputs: Any, whiskers: Any
    ) -> None:
        super().__init__(manifest, sessions, segmenting)
        used = sorted({int(trial) for session in self._sessions for trial in session.trial})
        variables = variables_of_trials(SimulatedSession(manifest), used, whiskers)
        binned, trial = _in_bins(variables, inputs, self._samples)
        values, channels = binned.channels(self._split[used][self._is_simulated[used]] == TRAIN)
        self._inputs = dict(zip(used, np.split(values, np.searchsorted(trial, range(1, len(used)))), strict=True))
        self.summary = replace(self.summary, frame=[len(channels)], channels=channels)

    def _stimulus(self, trial: int, first: int, stop: int) -> np.ndarray:
        rows = np.arange(first - self._lags + 1, first + self._bins).clip(0, stop - 1)
        return np.nan_to_num(self._inputs[trial][rows].astype(np.float32))


class SpikesOfTrials:
    """The spikes that the options of ``dataset=trials`` name, in other bins and with no latency."""

    def __init__(self, session: SimulatedSession, settings: Mapping[str, Any], bin_ms: float) -> None:
        self.session, self.settings = session, settings
        layout = session.manifest.layout
        spikes, onset = spikes_and_onset(session, settings.get("spikes"), settings.get("onset"))
        options = spike_options({**settings, "onset": onset})
        self._samples = max(round(bin_ms * layout.rate / 1000), 1)
        longest = layout.lasting(int(session.samples.max()))
        edges, is_counted = bin_edges(longest, self._samples, settings.get("window"), 1)
        bins, match = TrialBins(edges, longest.samples / layout.rate), settings.get("match", "trial")
        recordings = find_recordings([spikes], options)
        self._recorded = [read_recorded(files, session.trials, bins, options, match) for files in recordings]
        for recorded in self._recorded:
            recorded.counts[:, ~is_counted] = np.nan

    def with_variables(self, inputs: Any, resimulations: Resimulations | None = None) -> list[VariablesAndSpikes]:
        """For each recorded session."""
        found = []
        for recorded in self._recorded:
            variables = variables_of_trials(
                self.session, recorded.trial.tolist(), self.settings.get("whiskers"), resimulations
            )
            binned, trial = _in_bins(variables, inputs, self._samples)
            lengths = self.session.samples[recorded.trial] // self._samples
            counts = recorded.counts[np.arange(recorded.counts.shape[1]) < lengths[:, None]].T
            notes = [recorded.summary, *recorded.notes]
            found.append(VariablesAndSpikes(recorded.name, binned, trial, recorded.neurons, counts.__getitem__, notes))
        return found
