"""Planning an experiment: how many neurons, stimuli and repeats it takes to pick the true model.

The report plots that chance against each size, and names the design with the fewest responses whose interval lies
above the target. It then chooses stimuli one at a time to widen the true model's lead, and judges them against random
ones on seeds that did not help to choose them. ``tables/chosen_stimuli.csv`` lists them, best first. The report also
gives the reliability that its noise implies, so that ``mean_count`` can be set by a pilot recording. With fewer than
four seeds, a plan holds for those very networks only.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

import neuro
from neuro.rsa.layer_choice import FEWEST_STIMULI
from neuro.rsa.planning import Candidate, Noise, Planner
from neuro.rsa.uncertainty import variance_of_mean
from whisker.analysis.accuracy import Estimate, wilson
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.figures.planning import chances_figure, selection_figure
from whisker.report.content import (
    Plot,
    Section,
    Table,
    confidence,
    counted,
    interval_text,
    listed,
    written,
)

Design = tuple[int, ...]
"""The neurons, stimuli and repeats of an experiment."""


@dataclass
class Planning:
    """The analysis, as an object so that its options are refused before any network is run.

    ``conf/analysis/planning.yaml`` describes them.
    """

    models: int = 4
    depth: float = 0.5
    neurons: Sequence[int] = (10, 30, 100, 300)
    stimuli: Sequence[int] = (6, 12, 24, 48)
    repeats: Sequence[int] = (1, 4, 16)
    mean_count: float = 5.0
    gain_sd: float = 0.3
    experiments: int = 100
    target: float = 0.9

    def __post_init__(self) -> None:
        for option, least in ("models", 2), ("experiments", 10):
            whole_number(f"analysis.planning.{option}", getattr(self, option), least)
        for option, low, high in ("depth", 0, 1), ("mean_count", 1e-3, 1e6), ("gain_sd", 0, 10), ("target", 0, 1):
            number(f"analysis.planning.{option}", getattr(self, option), low, high)
        for option, least in ("neurons", 3), ("stimuli", FEWEST_STIMULI), ("repeats", 1):
            setattr(self, option, _sizes(option, getattr(self, option), least))

    def __call__(self, evaluation: Evaluation) -> Section:
        if len(evaluation.models) < 2:
            raise NotApplicable("Planning an experiment needs runs of at least two models to tell apart.")
        names = evaluation.ranked[: self.models]
        candidates, areas = {}, []
        for name in names:
            surveys = list(evaluation.surveys(evaluation.models[name]).values())
            layers = [layer for layer in surveys[0] if all(layer in each for each in surveys)]
            area = layers[round(self.depth * (len(layers) - 1))]
            rdms = {layer: [each[layer].rdm(evaluation.pool) for each in surveys] for layer in layers}
            candidates[name] = Candidate([each[area].population for each in surveys], rdms)
            areas.append(f"{name} ({area})")
        try:
            planner = Planner(candidates, Noise(self.mean_count, self.gain_sd))
        except neuro.InputError as error:
            raise NotApplicable(str(error)) from error
        stimuli = sorted({min(count, len(planner.pool)) for count in self.stimuli})
        section = Section("Planning an experiment")
        section.notes = [
            f"Each of {listed(areas)} takes its turn as the recorded area. Neurons are sampled from that layer, and "
            f"fire {self.mean_count:g} spikes a trial on average, with Poisson noise and a gain that varies by "
            f"{self.gain_sd:.0%}. The experiment picks the model with the layer whose RDM correlates best with the "
            "recorded one.",
            f"A stimulus is one of {len(planner.pool)} objects, averaged over its sweeps. Noise is independent "
            "between neurons, and one candidate is exactly true, so a real experiment will need more than this.",
        ]
        middle = self.neurons[len(self.neurons) // 2], stimuli[len(stimuli) // 2]
        reliability = planner.reliability(*middle, 1, seed=(evaluation.seed, 3))
        section.metrics["planning/single_trial_reliability"] = reliability
        section.notes.append(
            f"At this noise, the RDMs of two single repeats correlate {written(reliability, '.2f')}, with {middle[0]} "
            f"neurons and {middle[1]} stimuli. If yours agree less, lower analysis.planning.mean_count until the two "
            "match: repeats will then matter more."
        )
        sizes = list(self.neurons), stimuli, list(self.repeats)
        chances = planner.chances(*sizes, self.experiments, (evaluation.seed, 0))
        design = _sizes_needed(section, chances, names, sizes, self.experiments, self.target, evaluation.level)
        needed = neuro.seeds_needed(evaluation.level)
        single = [name for name in names if len(evaluation.models[name]) == 1]
        few = [name for name in names if len(evaluation.models[name]) < needed]
        if single:
            section.findings.append(
                f"That is optimistic: with one seed of {listed(single)}, the simulated brain is the very network that "
                "predicts it. Even two seeds of one model would be told apart."
            )
        elif few:
            section.findings.append(
                f"That holds for these very networks. To speak of their models takes {needed} seeds of {listed(few)}."
            )
        _selection(section, evaluation, planner, design, stimuli, 2 * self.experiments)
        return section


def _sizes(option: str, values: Any, least: int) -> list[int]:
    given = list(values) if isinstance(values, list | tuple) else [values]
    if not given or not all(type(value) is int and least <= value <= 100_000 for value in given):
        raise InputError(f"analysis.planning.{option}={values} must be whole numbers from {least} to 100000.")
    return sorted(set(given))


def design_chances(
    chances: np.ndarray, sizes: Sequence[Sequence[int]], experiments: int, level: float
) -> dict[Design, Estimate]:
    """Each design's chance of picking the true model, from `Planner.chances` with so many experiments of each."""
    means = chances.mean(axis=0).ravel().tolist()
    designs = itertools.product(*sizes)
    return {
        design: wilson(mean, experiments * len(chances), level) for design, mean in zip(designs, means, strict=True)
    }


def smallest_design(estimates: Mapping[Design, Estimate], target: float) -> Design | None:
    """The design with the fewest responses that reaches the target, if any does.

    It is judged by the interval's lower end, or the design that was luckiest in this simulation would be recommended.
    """
    enough = [design for design, estimate in estimates.items() if estimate.low >= target]
    return min(enough, key=lambda design: (math.prod(design), design[0]), default=None)


def choosing_helps(chances: np.ndarray, experiments: int, level: float) -> bool:
    """Whether chosen stimuli beat random ones, in chances (chosen|random, recorded seed, true model).

    The gain must exceed the luck of the simulated experiments and, if there are several seeds, that of the seeds.
    """
    chosen, random = (wilson(float(each.mean()), experiments * chances.shape[2], level) for each in chances)
    if chosen.low <= random.high:
        return False
    if chances.shape[1] == 1:
        return True
    gains = (chances[0] - chances[1]).mean(axis=1)
    ((variance, freedom),) = variance_of_mean(gains)
    return bool(gains.mean() > stdtrit(freedom, 1 - level / 2) * variance**0.5)


def _sizes_needed(
    section: Section,
    chances: np.ndarray,
    names: Sequence[str],
    sizes: tuple[list[int], list[int], list[int]],
    experiments: int,
    target: float,
    level: float,
) -> tuple[int, int]:
    """Add the curves, and return the neurons and repeats at which a good choice of stimuli has most to gain."""
    mean, trials = chances.mean(axis=0), experiments * len(names)
    designs = dict(zip(itertools.product(*sizes), np.ndindex(mean.shape), strict=True))
    estimates = design_chances(chances, sizes, experiments, level)
    enough = smallest_design(estimates, target)
    design = enough or max(estimates)
    told = f"{design[0]} neurons, {design[1]} random stimuli and {counted(design[2], 'repeat')}"
    chance = (
        f"{estimates[design].value:.0%} of simulated experiments ({interval_text(estimates[design][1:], level, '.0%')})"
    )
    if enough:
        section.findings.append(
            f"To pick the true one of {listed(names)} at least {target:.0%} of the time takes {told}, in the "
            f"smallest design tried. It succeeds in {chance}."
        )
    else:
        section.findings.append(
            f"No experiment tried is sure to pick the true one of {listed(names)} {target:.0%} of the time. The "
            f"largest, with {told}, succeeds in {chance}; guessing gives {1 / len(names):.0%}."
        )
    found = dict(zip(("neurons", "stimuli", "repeats"), design, strict=True)) | {"chance": estimates[design].value}
    section.metrics |= {f"planning/{key}": value for key, value in (found | {"reaches_target": bool(enough)}).items()}
    caption = (
        f"Each point is {trials} simulated experiments with random stimuli; bands are {confidence(level)} "
        f"intervals. The solid line is the target of {target:.0%}."
    )
    grid = np.array(list(estimates.values())).reshape(*mean.shape, 3)
    figure = chances_figure(grid, sizes, 1 / len(names), target)
    section.items.append(Plot("planning", "The chance of picking the true model", caption, figure))
    columns = {"neurons": "d", "stimuli": "d", "repeats": "d", "chance": ".1%", "low": ".1%", "high": ".1%"}
    columns |= {f"if {name} is true": ".1%" for name in names}
    rows = [[*design, *estimates[design], *chances[:, *place].tolist()] for design, place in designs.items()]
    section.items.append(Table("planning", "Every experiment tried", "", columns, rows, "folded"))
    # Choosing stimuli can gain the most where random ones lie halfway between guessing and certainty.
    from_halfway = np.abs(mean.mean(axis=1) - (1 + 1 / len(names)) / 2)
    neurons, repeats = np.unravel_index(from_halfway.argmin(), from_halfway.shape)
    return sizes[0][neurons], sizes[2][repeats]


def _selection(
    section: Section,
    evaluation: Evaluation,
    planner: Planner,
    design: tuple[int, int],
    sizes: list[int],
    experiments: int,
) -> None:
    (neurons, repeats), level = design, evaluation.level
    order = planner.best_stimuli(max(sizes), neurons, repeats, seed=(evaluation.seed, 1))
    chances = planner.chosen_against_random(neurons, sizes, repeats, experiments, evaluation.seed)
    trials = experiments * len(planner.names)
    curves = {
        kind: [wilson(chance, trials, level) for chance in each.mean(axis=(0, 1)).tolist()]
        for kind, each in zip(("chosen", "random"), chances, strict=True)
    }
    place = min(1, len(sizes) - 1)  # fixed beforehand: the largest gain would be picked for its luck
    chosen, random = curves["chosen"][place], curves["random"][place]
    helps = choosing_helps(chances[..., place], experiments, level)
    section.findings.append(
        f"With {neurons} neurons and {counted(repeats, 'repeat')}, the {sizes[place]} stimuli chosen to separate the "
        f"models pick the true one in {chosen.value:.0%} of fresh simulated experiments, against {random.value:.0%} "
        f"for random stimuli{'' if helps else ': no clear gain'}."
    )
    section.metrics |= {"planning/chance_chosen_stimuli": chosen.value, "planning/chance_random_stimuli": random.value}
    caption = (
        f"With {neurons} neurons and {counted(repeats, 'repeat')}, on recordings simulated after the stimuli were "
        "chosen. A model with several seeds is recorded in one that had no part in the choice. The bands cover the "
        "luck of the simulation, and not that of the seeds."
    )
    figure = selection_figure(sizes, curves, 1 / len(planner.names))
    section.items.append(Plot("planning_stimuli", "Chosen against random stimuli", caption, figure))
    rows = [[size, kind, *each] for kind, curve in curves.items() for size, each in zip(sizes, curve, strict=True)]
    columns = {"stimuli": "d", "kind": "", "chance": ".1%", "low": ".1%", "high": ".1%"}
    section.items.append(Table("planning_stimuli", "Chosen against random stimuli", "", columns, rows, "folded"))
    rows = [
        [rank, evaluation.surveyed.labels[n], evaluation.dataset.classes[evaluation.surveyed_classes[n]]]
        for rank, n in enumerate(evaluation.pool[order], 1)
    ]
    caption = "For an experiment with n stimuli, take the first n. These were chosen with all the seeds."
    section.items.append(
        Table("chosen_stimuli", "The chosen stimuli", caption, {"rank": "d", "object": "", "class": ""}, rows, "folded")
    )
