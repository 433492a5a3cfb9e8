"""Running a run's network on stimuli. This is the only part of an evaluation that needs torch."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from neuro.recordings.spikes import ResponseWindow
from whisker.analysis.baselines import is_in_window, zero_outside
from whisker.analysis.models import NotApplicable
from whisker.analysis.responses import BATCH
from whisker.analysis.stimuli import Stimuli, signals_and_angles_of, signals_of
from whisker.errors import InputError
from whisker.networks.base import WhiskerNetwork
from whisker.runs.load import load_model
from whisker.runs.run import Arrays, Run
from whisker.shards.layout import loads_and_angles
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Sweeps
from whisker.training.gpus import usable_device
from whisker.training.precision import exact_float32


class Probe:
    """A run's network, checked against the dataset that it is to be shown.

    Parameters
    ----------
    trained
        False gives the weights that the run started from.
    step
        When recurrent layers are read. None is their mean over the window or, without one, over the whole sweep.
    window
        If given, the network feels no load outside it, and its whiskers stand still there.
    device
        As in ``conf/evaluate.yaml``.
    """

    def __init__(
        self,
        run: Run,
        manifest: Manifest,
        trust: Sequence[str] = (),
        trained: bool = True,
        step: int | None = None,
        window: ResponseWindow | None = None,
        device: str = "auto",
    ) -> None:
        if "_target_" not in run.config["model"]:
            raise NotApplicable(
                f"The network of {run.path} was given to whisker.fit as a module, so it cannot be rebuilt and shown "
                "stimuli. For that, give it a config: see docs/howto/extend.md."
            )
        self.device = torch.device(usable_device(device))
        self.network: Any = load_model(run.path, trust, trained).to(self.device)
        self.grouped = bool(run.config["dataset"].get("grouped"))
        self.layout = manifest.layout.grouped() if self.grouped else manifest.layout
        self.window = window
        span = (window.start, window.stop) if window else (0.0, self.layout.samples / self.layout.rate)
        self.step = span if step is None else step
        self._is_ours = isinstance(self.network, WhiskerNetwork)
        senses_angles = self._is_ours and self.network.sensor.takes_angles
        self.takes_angles = senses_angles or getattr(self.network, "needs_angles", False)
        if senses_angles and not self.layout.whisking:
            raise NotApplicable(
                f"The sensor of {run.path} takes the whiskers' angles, and {manifest.store.location} has none, since "
                "its whiskers do not whisk."
            )
        if self._is_ours:
            trained_on = self.network.layout
        else:
            trained_on = run.manifest.layout.grouped() if self.grouped else run.manifest.layout
        try:
            if self._is_ours:
                self.network.check_layout(self.layout)
            else:
                trained_on.check(self.layout)
        except InputError as error:
            raise InputError(f"{run.path} cannot be run on {manifest.store.location}. {error}") from error
        # The head takes as many sweeps as it was trained on; the trunk takes any number.
        self.whole = self.layout.sweeps == trained_on.sweeps
        self.layers = tuple(run.record.layers) if self.whole else getattr(self.network, "trunk_layers", ())
        if not self.layers:
            raise NotApplicable(
                f"The network of {run.path} has no layer to read for examples of {self.layout.sweeps} sweeps. It was "
                f"trained on examples of {trained_on.sweeps}."
            )

    def shown(self, stimuli: Stimuli) -> Stimuli:
        """The stimuli as this network takes them: with the whiskers' angles, if its sensor asks for those."""
        return replace(stimuli, read=signals_and_angles_of) if self.takes_angles else stimuli

    def _still_outside_window(self, angles_deg: np.ndarray) -> torch.Tensor:
        samples = np.arange(angles_deg.shape[2])
        felt = samples[is_in_window(len(samples), self.window, self.layout.rate)]
        held = samples.clip(felt[0], felt[-1]) if len(felt) else np.zeros_like(samples)
        return torch.from_numpy(angles_deg[:, :, held]).to(self.device)

    @torch.inference_mode()
    @exact_float32()
    def __call__(self, signals: np.ndarray) -> Arrays:
        """Each layer's responses (example, ...), to a batch of the stimuli that `shown` gives."""
        options = {}
        if self.takes_angles:
            signals, angles_deg = loads_and_angles(signals)
            options["angles_deg"] = self._still_outside_window(angles_deg)
        inputs = torch.from_numpy(zero_outside(signals, self.window, self.layout.rate)).to(self.device)
        if self._is_ours:
            responses = self.network.activations(inputs, self.layers, self.step, **options)
        else:  # a network of the user's own need only have `observe`
            responses = self.network.observe(inputs)[1]
        return {name: responses[name].float().cpu().numpy() for name in self.layers}

    @torch.inference_mode()
    @exact_float32()
    def output(self, signals: torch.Tensor, angles_deg: np.ndarray | None = None) -> np.ndarray:
        """A classifier's logits for a batch, or a regression's predictions in their own units."""
        options = {"angles_deg": torch.tensor(angles_deg, device=self.device)} if self.takes_angles else {}
        return self.network(signals.to(self.device), **options).float().cpu().numpy()

    def outputs(self, sweeps: Sweeps) -> np.ndarray:
        """The `output` for every example of a split."""
        parts = []
        for numbers in np.array_split(np.arange(len(sweeps)), math.ceil(len(sweeps) / BATCH)):
            angles = np.array([sweeps[n].angles_deg for n in numbers.tolist()]) if self.takes_angles else None
            parts.append(self.output(torch.from_numpy(signals_of(sweeps, numbers)), angles))
        return np.concatenate(parts)
