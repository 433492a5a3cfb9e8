"""Running a run's network on stimuli. This is the only part of an evaluation that needs torch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from neuro.recordings.spikes import ResponseWindow
from whisker.analysis.baselines import within
from whisker.analysis.responses import BATCH
from whisker.analysis.stimuli import signals_of
from whisker.errors import InputError
from whisker.runs.load import load_model
from whisker.runs.run import Arrays, Run
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Sweeps


class Probe:
    """A run's network, checked against the dataset that it is to be shown.

    Parameters
    ----------
    trained
        False gives the weights that the run started from.
    step
        When recurrent layers are read. None is their mean over the window or, without one, the last step.
    window
        If given, the network feels nothing outside it.
    """

    def __init__(
        self,
        run: Run,
        manifest: Manifest,
        trust: Sequence[str] = (),
        trained: bool = True,
        step: int | None = None,
        window: ResponseWindow | None = None,
    ) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network: Any = load_model(run.path, trust, trained).to(self.device)
        self.grouped = bool(run.config["dataset"].get("grouped"))
        self.layout = manifest.layout.grouped() if self.grouped else manifest.layout
        self.window = window
        self.step = step if step is not None else (window.start, window.stop) if window else -1
        try:
            self.network.check_layout(self.layout)
        except InputError as error:
            raise InputError(f"{run.path} cannot be run on {manifest.store.location}. {error}") from error
        # The head takes as many sweeps as it was trained on; the trunk takes any number.
        self.whole = self.layout.sweeps == self.network.layout.sweeps
        self.layers = self.network.layer_names if self.whole else self.network.trunk_layers

    @torch.inference_mode()
    def __call__(self, signals: np.ndarray) -> Arrays:
        """Each layer's responses (example, ...)."""
        inputs = torch.from_numpy(within(signals, self.window, self.layout.rate)).to(self.device)
        responses = self.network.activations(inputs, self.layers, self.step)
        return {name: responses[name].float().cpu().numpy() for name in self.layers}

    @torch.inference_mode()
    def logits(self, sweeps: Sweeps) -> np.ndarray:
        batches = np.array_split(np.arange(len(sweeps)), math.ceil(len(sweeps) / BATCH))
        inputs = (torch.from_numpy(signals_of(sweeps, numbers)).to(self.device) for numbers in batches)
        return torch.cat([self.network(signals).float().cpu() for signals in inputs]).numpy()
