"""Models against recordings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from neuro.rsa.ranking import Ranking
from whisker.figures.style import GREY, INK, PALE, colours, legend_below, name_layers, name_rows, panels, short, styled

CEILING = Patch(color=PALE, linewidth=0, label="noise ceiling")


def _colours(ranking: Ranking, models: Sequence[str]) -> dict[str, str]:
    """The trained models, best first, each in the colour that its place among ``models`` gives it in other figures."""
    trained = [score.model for score in ranking.scores if not score.baseline]
    colour = colours([*models, *trained])
    return {model: colour[model] for model in trained}


@styled
def ranking_figure(ranking: Ranking, models: Sequence[str] = ()) -> Figure:
    """Each model's score and interval, with each animal's score, against the noise ceiling."""
    figure, ((axes,),) = panels(1, 1, 0.85 + 0.27 * len(ranking.scores))
    colour = _colours(ranking, models)
    best = next(iter(colour), "")
    for row, score in enumerate(ranking.scores):
        ink = colour.get(score.model, GREY)
        if ranking.held_out == "animals":
            animals = [each.raw for each in score.by_animal.values()]
            axes.plot(animals, row + np.linspace(-0.25, 0.25, len(animals)), "o", color=ink, markersize=1.8, alpha=0.6)
        axes.plot(score.interval, [row, row], color=ink, linewidth=1.6, solid_capstyle="butt")
        axes.plot(score.score, row, "o", color=ink, markersize=6, markeredgecolor="w", markeredgewidth=0.6)
        note = f"{'* ' if ranking.beats(best, score.model) else '  '} {short(score.layer, 18)}"
        axes.text(1.01, row, note, transform=axes.get_yaxis_transform(), va="center", fontsize=7, color=INK)
    axes.axvline(0, color=INK, linewidth=0.6)
    name_rows(axes, [score.model for score in ranking.scores])
    axes.set_xlabel("Similarity of RDMs")
    if np.isfinite(ranking.ceiling[0]):
        axes.axvspan(*ranking.ceiling, facecolor=PALE, edgecolor=PALE, zorder=0)
        legend_below(figure, {}, [CEILING])
    return figure


@styled
def layer_figure(ranking: Ranking, models: Sequence[str] = (), most: int = 4) -> Figure:
    """The score of every layer of the best few models, and of the same networks untrained."""
    scores = {score.model: score for score in ranking.scores}
    colour = dict(list(_colours(ranking, models).items())[:most])
    figure, (axes,) = panels(1, len(colour), 2.7, min(1.4 + 2.9 * len(colour), 7.2), sharey=True)
    keys: list[Any] = [Line2D([], [], color=GREY, linestyle="--", label="untrained")]
    for panel, (model, ink) in zip(axes, colour.items(), strict=True):
        layers = list(scores[model].by_layer)
        untrained = scores.get(f"{model} (untrained)")
        if untrained:
            panel.plot([untrained.by_layer.get(layer, np.nan) for layer in layers], "o--", color=GREY, markersize=2.5)
        panel.plot(list(scores[model].by_layer.values()), "o-", color=ink, markersize=3)
        panel.axhline(0, color=INK, linewidth=0.6)
        if np.isfinite(ranking.ceiling[0]):
            panel.axhspan(*ranking.ceiling, facecolor=PALE, edgecolor=PALE, zorder=0)
        name_layers(panel, layers)
        panel.set_title(short(model))
    axes[0].set_ylabel("Similarity of RDMs")
    if np.isfinite(ranking.ceiling[0]):
        keys.append(CEILING)
    legend_below(figure, {}, keys)
    return figure
