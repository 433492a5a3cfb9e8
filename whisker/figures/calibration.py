"""Whiskers before and after calibration."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from sim.calibration.recovery import PUSH_TIME, SCENARIOS, STEP, Recovery
from sim.whiskers.array import Floats
from whisker.figures.style import GREY, INK, PALE, PALETTE, legend_below, name_layers, panels, short, styled

_INKS = {"Before": GREY, "After": PALETTE[0]}


@styled
def recoveries_figure(recoveries: Mapping[str, Sequence[Sequence[Recovery]]]) -> Figure:
    """How far each named whisker's tip is from rest in the five scenarios, before and after."""
    figure, axes = panels(len(recoveries), len(SCENARIOS), 0.6 + 1.3 * len(recoveries), sharex="row", sharey="row")
    for row, (name, stages) in zip(axes, recoveries.items(), strict=True):
        for stage, ink in zip(stages, _INKS.values(), strict=True):
            for panel, recovery in zip(row, stage, strict=True):
                away = np.linalg.norm(recovery.nodes[:, -1] - recovery.nodes[0, -1], axis=1)
                panel.plot(np.arange(len(away)) * STEP, away, color=ink, linewidth=0.9, marker="o", markevery=[-1])
        for panel in row:
            panel.axvspan(0, PUSH_TIME, color=PALE, linewidth=0)
        row[0].set_ylabel(f"{short(name)}\nTip from rest (mm)")
    for panel, scenario in zip(axes[0], SCENARIOS, strict=True):
        panel.set_title(scenario.capitalize())
    axes[-1, len(SCENARIOS) // 2].set_xlabel("Time on the authors' clock (s). The push is shaded; a dot ends each run.")
    legend_below(figure, _INKS)
    return figure


@styled
def plucks_figure(plucks: Mapping[str, Sequence[tuple[Floats, Floats]]]) -> Figure:
    """Each named whisker's simulated ringing, before and after, as times in s and relative deflections."""
    figure, [axes] = panels(1, len(plucks), 2.2, sharey=True)
    for panel, (name, stages) in zip(axes, plucks.items(), strict=True):
        for (times, deflection), ink in zip(stages, _INKS.values(), strict=True):
            panel.plot(1e3 * times, deflection, color=ink)
        panel.set(title=short(name), xlabel="Time from release (ms)")
    axes[0].set_ylabel("Deflection / that at release")
    legend_below(figure, _INKS)
    return figure


@styled
def by_whisker_figure(names: Sequence[str], quantities: Mapping[str, Any]) -> Figure:
    """Some positive quantities of each whisker: before, after, and as measured (NaN where they were not)."""
    figure, axes = panels(len(quantities), 1, 0.6 + 1.8 * len(quantities), sharex=True)
    for [panel], (label, (before, after, measured)) in zip(axes, quantities.items(), strict=True):
        panel.vlines(range(len(names)), before, after, color=PALE)
        for values, (stage, ink) in zip((before, after), _INKS.items(), strict=True):
            panel.plot(values, "o", color=ink, label=stage)
        if np.isfinite(measured).any():
            panel.plot(measured, "o", color=INK, fillstyle="none", markersize=8, markeredgewidth=0.6, label="Measured")
        panel.set_ylabel(label)
        if 0 < 10 * min(*before, *after) < max(*before, *after):
            panel.set_yscale("log", subs=[])
            panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    name_layers(axes[-1, 0], names)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
