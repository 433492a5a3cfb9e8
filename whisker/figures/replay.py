"""A simulated whisker's bending and touches, beside the tracked ones."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from whisker.figures.style import INK, PALETTE, diagonal, legend_below, panels, short, styled

TRACKED, AS_GIVEN, FITTED = "tracked", "simulated, as given", "simulated, fitted"
COLOURS = {TRACKED: INK, AS_GIVEN: PALETTE[1], FITTED: PALETTE[0]}


class TrialTraces(NamedTuple):
    """One trial's frames. ``curvature`` and ``touching`` hold a trace under each of the `COLOURS` that has one."""

    id: str
    times: np.ndarray
    curvature: Mapping[str, np.ndarray]
    touching: Mapping[str, np.ndarray]


@styled
def replay_figure(shown: Sequence[TrialTraces], curvature: Mapping[str, np.ndarray]) -> Figure:
    """A few trials in time, and for all frames the simulated ``curvature`` against the tracked."""
    figure, axes = panels(len(shown), 2, max(1.5 * len(shown) + 0.5, 3.0), width_ratios=(2.4, 1))
    for (row, _), trial in zip(axes, shown, strict=True):
        for name, trace in trial.curvature.items():
            row.plot(trial.times, trace, color=COLOURS[name], linewidth=1.3 if name == TRACKED else 0.7)
        low, high = row.get_ylim()
        for place, (name, touching) in enumerate(trial.touching.items()):
            bar = high + (high - low) * (0.03 + 0.06 * place)
            row.fill_between(trial.times, bar, bar + 0.04 * (high - low), touching, color=COLOURS[name], linewidth=0)
        row.set_title(f"Trial {short(trial.id)}", loc="left")
        row.set(ylabel="Curvature (1/mm)")
    axes[-1, 0].set(xlabel="Time in the trial (s)")

    for unused in axes[:, 1]:
        unused.remove()
    scatter = figure.add_subplot(axes[0, 0].get_gridspec()[:, 1])
    some = slice(None, None, math.ceil(len(curvature[TRACKED]) / 5000))
    for name in curvature:
        if name == TRACKED:
            continue
        tracked, simulated = curvature[TRACKED][some], curvature[name][some]
        scatter.scatter(tracked, simulated, 3, color=COLOURS[name], alpha=0.25, linewidths=0, rasterized=True)
    diagonal(scatter)
    scatter.set(xlabel="Tracked (1/mm)", ylabel="Simulated (1/mm)", aspect="equal")
    legend_below(figure, {name: COLOURS[name] for name in COLOURS if name in {*shown[0].curvature, *shown[0].touching}})
    return figure
