"""Networks that predict neurons from whisker signals: a whisker network with a readout, or a V1 model of the pad.

From each layer, a readout takes a weighted mean over positions and a weighted sum over channels, and passes the total
through a softplus. A recurrent network predicts each step from no later sample, and takes trials of any length. Each of
its edges takes a step, so only ``node1`` has felt the present frame. Other whisker networks see a whole trial at once,
and so predict one count for it. To a V1 model the pad is an image, with a pixel for each whisker and its loads as
channels. Scores for steps and for whole trials cannot be compared.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from neuro.encoding.base import EncodingModel
from whisker.networks.pad_image import PadImage
from whisker.networks.readout import Readout
from whisker.networks.sensors import MakeSensor
from whisker.shards.layout import SignalLayout

STEPS = 64
"""A recurrent trunk that is read at every step takes trials of any length. It is built as if for this many frames."""


def for_neurons(
    make: Callable[..., Any],
    sensor: MakeSensor | None,
    config: Mapping[str, Any],
    population: Mapping[str, Any],
    layout: SignalLayout,
    bin_samples: int | None,
    readout: Mapping[str, Any] | None,
    terms: Mapping[str, Any] = MappingProxyType({}),
) -> EncodingModel:
    """The network that ``make`` builds, set to predict ``population`` from raw signals ``(trial, time, whisker, ...)``.

    Parameters
    ----------
    sensor
        Makes the sensor. None is the ideal one.
    bin_samples
        Samples in each predicted bin. None predicts one count for a whole trial.
    readout
        The options of a `Readout`. None is for a V1 model, which has its own.
    terms
        The options that every model of neurons has, such as ``history``.
    """
    if readout is None:
        assert bin_samples is not None
        image = PadImage(layout, bin_samples, sensor)
        model = make(population={**population, "frame": image.shape, "spatial_axes": 2}, **terms)
        model.front = image
        return model
    built_for = replace(layout, samples=STEPS * bin_samples) if bin_samples else layout
    options = {} if sensor is None else {"sensor": sensor}
    trunk = make(layout=built_for, classes=(), **options)  # with nothing to classify, it has no head
    trunk_config = {name: value for name, value in config.items() if name not in terms}
    return Readout(trunk, trunk_config, population, layout, bin_samples, **readout, **terms)
