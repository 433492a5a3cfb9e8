"""The scaffold's weights by level, and whether inhibition comes from deeper than excitation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from neuro.encoding.depth import level_weights, mean_level, needed_levels, within_levels
from neuro.rsa.moments import defined_mean
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.neurons.fits import FittedRun, best_of_each_recording, over_seeds, signed_rank
from whisker.analysis.neurons.scaffolds import scaffolds_of
from whisker.checks import whole_number
from whisker.figures.scaffold import depth_figure, weights_figure
from whisker.report.content import Plot, Section, Table, counted, p_text, written

MEASURES = ("needed", "read", "raw", "lab")
INHIBITED = 0.25
"""A neuron counts if its inhibitory input has at least this share of the standard deviation of its excitatory one."""
MARGIN = 0.05
"""In needed levels. Fits to inhibition that is known to be shallow stay below it, but are often just above 0."""
EXPLAINED = (
    "The poster's measure is the level that an input is read from, here with each weight multiplied by the standard "
    "deviation of its unit. It can mislead: a deep unit may only pool shallow ones, and then a population whose "
    "inhibition is shallow looks deep too. So the verdict rests on the level that an input needs: 1, plus the share of "
    "its variance that no weighted sum of level 1 reproduces, plus the same for levels 1 and 2, and so on. Inhibition "
    f"is called deep if it needs over {MARGIN} levels more than excitation, by Wilcoxon's test over neurons. "
    f"Only neurons whose inhibition has at least {INHIBITED:.0%} of the standard deviation of their excitation count."
)


def analyse(evaluation: Evaluation, surrogates: int = 0) -> Section:
    whole_number("analysis.depth.surrogates", surrogates, 0)
    models, section = scaffolds_of(evaluation), Section("Depth of inhibition", notes=[EXPLAINED])
    best = next(iter(models))
    found = {fit: _depths(fit.network, fit) for fits in models.values() for fit in fits}
    by_model = {model: over_seeds(fits, [found[fit] for fit in fits]) for model, fits in models.items()}
    gaps = {model: _gaps(list(own.values())) for model, own in by_model.items()}
    verdicts = {model: _judge(section, model, own, evaluation.level) for model, own in gaps.items()}
    section.metrics["depth/deep_inhibition"] = all(verdicts.values())
    if len(models) > 1:
        section.findings.append(f"Inhibition is deep in {sum(verdicts.values())} of {len(models)} configurations.")

    shown = {}
    for model, fits in models.items():
        for seed in sorted({fit.run.record.seed for fit in fits}):
            shown[f"{model}, seed {seed}"] = _gaps(
                np.vstack([found[fit] for fit in fits if fit.run.record.seed == seed])
            )
    fits = best_of_each_recording(models[best])
    if surrogates:
        observed = _gaps(np.vstack([found[fit] for fit in fits]))
        shown[f"{best}, surrogates"] = _null(section, evaluation, fits, observed, surrogates)
    else:
        section.notes.append(
            "analysis.depth.surrogates=1 fits the model again to spikes with shallow inhibition, as a null."
        )

    weights = np.vstack([level_weights(fit.network, fit.stimulus) for fit in fits])
    caption = (
        f"{best}: each neuron's readout weights, times the standard deviation of their units, summed by level and sign."
    )
    figure = weights_figure(weights, [neuron.name for fit in fits for neuron in fit.neurons])
    section.items.append(Plot("scaffold_weights", "Scaffold weights by level", caption, figure))
    depths, multi = np.array(list(by_model[best].values())), np.array([neuron.multi for neuron in by_model[best]])
    for name, title, at in ("read", "are read from", 1), ("needed", "need", 0):
        caption = f"Left: the neurons of {best}; multi-units are open. Right: the neurons of each run, and their mean."
        figure = depth_figure(depths[:, at], multi, {key: values[:, at] for key, values in shown.items()})
        section.items.append(
            Plot(f"depth_{name}", f"The level that inhibition and excitation {title}", caption, figure)
        )

    columns = {"runs": "", "neurons": "d"} | dict.fromkeys(MEASURES, "+.3f") | {"p_needed": "p"}
    rows = [
        [name, int(np.isfinite(own[:, 0]).sum()), *_medians(own), signed_rank(own[:, 0] - MARGIN)]
        for name, own in shown.items()
    ]
    caption = (
        "Inhibition's level less excitation's, as the median over neurons. 'raw' is 'read' with the plain weights, "
        "and 'lab' is the Butts lab's depth, from the inhibitory share within each level."
    )
    section.items.append(Table("depth", "Across configurations and seeds", caption, columns, rows))
    names = [f"{measure}_{kind}" for measure in MEASURES for kind in ("excitation", "inhibition")]
    rows = [
        [fit.seed.name, *each[:2], each.kind, *row.ravel().tolist()]
        for fit, own in found.items()
        for each, row in zip(fit.neurons, own, strict=True)
    ]
    section.items.append(
        Table("depth_by_neuron", "Depths", "", ["run", "recording", "neuron", "kind", *names], rows, "file")
    )
    names = [f"{kind}_level{n + 1}" for kind in ("excitation", "inhibition") for n in range(weights.shape[2])]
    rows = [
        [*each[:2], *row.ravel().tolist()]
        for each, row in zip((n for fit in fits for n in fit.neurons), weights, strict=True)
    ]
    section.items.append(
        Table("scaffold_weights", "Weights by level", "", ["recording", "neuron", *names], rows, "file")
    )
    return section


def _depths(network: Any, fit: FittedRun) -> np.ndarray:
    """``(neuron, measure, excitation|inhibition)``; NaN for the inhibition of a neuron that has next to none."""
    needed, spread = needed_levels(network, fit.stimulus)
    raw = level_weights(network)
    depths = np.stack([needed, *map(mean_level, (level_weights(network, fit.stimulus), raw, within_levels(raw)))], 1)
    depths[spread[:, 1] < INHIBITED * spread[:, 0], :, 1] = np.nan
    return depths


def _gaps(depths: Any) -> np.ndarray:
    return np.diff(depths)[..., 0]


def _medians(gaps: np.ndarray) -> list[float]:
    known = gaps[np.isfinite(gaps[:, 0])]
    return np.median(known, 0).tolist() if len(known) else [math.nan] * len(MEASURES)


def _judge(section: Section, model: str, gaps: np.ndarray, level: float) -> bool:
    medians, count, p_value = _medians(gaps), int(np.isfinite(gaps[:, 0]).sum()), signed_rank(gaps[:, 0] - MARGIN)
    is_deep = bool(medians[0] > MARGIN and p_value < level)
    section.metrics |= {f"depth/{model}/{name}": value for name, value in zip(MEASURES, medians, strict=True)}
    section.metrics |= {f"depth/{model}/p": p_value, f"depth/{model}/deep_inhibition": is_deep}
    if not count:
        section.findings.append(f"{model} finds next to no inhibition, so it has no depth.")
        return False
    if is_deep:
        verdict = "finds that inhibition is deeper than excitation"
    elif 2.0 ** (1 - count) >= level:
        verdict = "has too few inhibited neurons to tell whether inhibition is deep"
    else:
        verdict = "does not find deep inhibition"
    side = "above" if medians[0] > MARGIN else "below"
    test = "" if math.isnan(p_value) else f" ({side} the margin of {MARGIN}, {p_text(p_value)})"
    section.findings.append(
        f"{model} {verdict}. Over the {count} of {counted(len(gaps), 'neuron')} with clear inhibition, the level that "
        f"it needs, less excitation's, has the median {written(medians[0], '+.2f')}{test}. For the level "
        f"that it is read from, the poster's measure, the difference is {written(medians[1], '+.2f')}."
    )
    return is_deep


def _null(
    section: Section, evaluation: Evaluation, fits: Sequence[FittedRun], observed: np.ndarray, draws: int
) -> np.ndarray:
    """The gaps of the same neurons with shallow inhibition, as the mean over the draws."""
    from whisker.analysis.neurons.surrogates import refitted, shards_of  # it brings Lightning, which is slow to import

    shards = [shards_of(fit, evaluation.stream) for fit in fits]
    seeds = np.random.SeedSequence(evaluation.seed).generate_state(draws).tolist()
    null = np.vstack(
        [
            defined_mean(np.array([_gaps(_depths(refitted(fit, data, seed), fit)) for seed in seeds]), axis=0)
            for fit, data in zip(fits, shards, strict=True)
        ]
    )
    for at, verb in enumerate(("needs", "is read from")):
        excess, name = observed[:, at] - null[:, at], MEASURES[at]
        median, p_value, count = _medians(null)[at], signed_rank(excess), int(np.isfinite(excess).sum())
        section.metrics |= {f"depth/null/{name}": median, f"depth/null/p_{name}": p_value}
        exceeds = p_value < evaluation.level and np.nanmedian(excess) > 0
        section.findings.append(
            f"In fits to surrogate spikes with shallow inhibition, the level that it {verb}, less excitation's, is "
            f"{written(median, '+.2f')}. The recording {'exceeds' if exceeds else 'is not shown to exceed'} that "
            f"({counted(count, 'neuron')}{'' if math.isnan(p_value) else ', ' + p_text(p_value)})."
        )
    return null
