"""Figure 2d of Zhuang et al. (2017)."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from whisker.figures.style import GREY, PALE, PALETTE, panels, styled


@styled
def duck_teddy_figure(scores: Mapping[str, tuple[float, float]], published: Mapping[str, float]) -> Figure:
    """Each condition's accuracy, with the half-width of its interval, beside the paper's."""
    figure, [[axes]] = panels(1, 1, height=2.9, width=5.6)
    places = np.arange(len(scores))
    accuracy, margin = np.transpose(list(scores.values()))
    for bars in (
        axes.bar(places - 0.2, accuracy, 0.38, yerr=margin, color=PALETTE[0], label="This run, with 95% interval"),
        axes.bar(places + 0.2, [published[name] for name in scores], 0.38, color=PALE, label="Zhuang et al. (2017)"),
    ):
        axes.bar_label(bars, fmt="%.3f", fontsize=6, padding=1)
    axes.axhline(0.5, color=GREY, linestyle=":", linewidth=0.8, label="Chance")
    axes.set_xticks(places, [name.replace("+", "\n+ ") for name in scores])
    axes.set(ylim=(0.4, 1.04), xlabel="Held fixed", ylabel="Accuracy", title="Duck against teddy bear, by linear SVM")
    axes.legend(loc="upper right")
    return figure
