"""Whisker signals as a film, so that a V1 model can be fitted to touch."""

from __future__ import annotations

from collections.abc import Iterable

from torch import Tensor, nn

from whisker.networks.inputs import Signals
from whisker.networks.maps import DenseMap
from whisker.networks.pad import on_grid
from whisker.networks.scaling import SignalScaling
from whisker.networks.sensors import MakeSensor, make_sensor
from whisker.networks.trial_signals import as_trials, in_whole_bins
from whisker.shards.layout import SignalLayout


class PadImage(nn.Module):
    """Whisker signals as a film for a V1 model: a pixel is a whisker's cell, and its channels are the sensor's.

    A frame is the mean of ``samples`` samples, scaled as for a whisker network. The grid is cut to the whiskers that
    are there, and vacant cells are grey.
    """

    def __init__(self, layout: SignalLayout, samples: int, sensor: MakeSensor | None = None) -> None:
        super().__init__()
        self.layout, self.samples = layout, samples
        self.sensor = make_sensor(sensor, layout)
        self.scaling = SignalScaling(self.sensor.channels, knee=1.0, rms=1.0, vectors=self.sensor.gives_loads)
        self._rows, self._cols = (slice(min(cells), max(cells) + 1) for cells in (layout.rows, layout.cols))
        self.shape = [*(cells.stop - cells.start for cells in (self._rows, self._cols)), self.sensor.channels]

    def forward(self, signals: Signals) -> Tensor:
        """``(trial, time, whisker, link, force|moment, axis)`` to ``(trial, frame, row, column, channel)``.

        A `sim.Bout` is one trial, and a list of them is several. A film passes unchanged, so that the model can be
        probed with one.
        """
        signals = as_trials(signals, self.sensor, self.layout, self.scaling.scale.device, any_length=True)
        if signals.ndim == 5 and list(signals.shape[2:]) == self.shape:
            return signals
        frames = self._frame_means(self.sensor.sense(*self._in_whole_frames(signals)))
        film = on_grid(DenseMap(self.scaling(frames)), self.layout).dense()
        return film[:, :, self._rows, self._cols]

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Fit the sensor and the scaling to batches of raw training signals."""
        channels = self.sensor.fit_and_sense(map(self._in_whole_frames, batches))
        self.scaling.fit(map(self._frame_means, channels))

    def _in_whole_frames(self, signals: Tensor) -> tuple[Tensor, Tensor | None]:
        return in_whole_bins(signals.to(self.scaling.scale.dtype), self.sensor, self.layout, self.samples)

    def _frame_means(self, channels: Tensor) -> Tensor:
        return channels.unflatten(1, (-1, self.samples)).mean(2)
