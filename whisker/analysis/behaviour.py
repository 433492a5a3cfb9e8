"""``analysis=behaviour``: each model's choices along a column of the trials, beside the animal's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import beta

from neuro.psychometric import NEIGHBOURS, PARAMETERS, Curve, dependence, fit_curve, pooled
from neuro.rsa.labelled import as_label
from sim.protocols.trial_table import Trial
from sim.tables import name_key
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.predictions import chosen_split, predicted, require_classifiers, shared_classes, sound_or_all
from whisker.errors import InputError
from whisker.figures.behaviour import ChoicePanel, psychometric_figure
from whisker.generation.chosen_variables import DatasetVariables
from whisker.generation.session import SimulatedSession
from whisker.generation.variables import DatasetVariable
from whisker.report.content import (
    Plot,
    Section,
    Table,
    confidence,
    counted,
    interval_text,
    listed,
    p_text,
    written,
)
from whisker.shards.reader import Sweeps

OPTION = "analysis.behaviour"
ANIMAL = "the animal"
FEWEST_LEVELS = 3
"""Two values of the stimulus can show a difference, but not where or how steeply the choices change."""

_SHOWN_LEVELS = 8
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")


@dataclass(frozen=True)
class Choices:
    """One chooser's trials that have both a stimulus and a choice. A model's choice is the mean over its seeds."""

    name: str
    is_animal: bool
    x: np.ndarray
    chose: np.ndarray
    p: float
    curve: Curve | None

    @classmethod
    def judged(
        cls, name: str, x: np.ndarray, chose: np.ndarray, level: float, tests: int, seed: int, is_animal: bool = False
    ) -> Choices:
        """A curve is fitted only if the choices depend on ``x``, at a level corrected for the number of ``tests``."""
        known = np.isfinite(x) & np.isfinite(chose)
        x, chose, rng = x[known], chose[known], np.random.default_rng(seed)
        if len(np.unique(x)) < 2:
            raise NotApplicable(f"The trials of {name} do not have two different values of {OPTION}.along.")
        p = min(tests * dependence(x, chose, rng, in_order=is_animal), 1.0)
        has_curve = p <= level and len(np.unique(x)) >= FEWEST_LEVELS
        return cls(name, is_animal, x, chose, p, fit_curve(x, chose, rng) if has_curve else None)


def analyse(
    everything: Evaluation,
    along: str | None = None,
    chosen: Any = None,
    choice: str | None = None,
    correct: str | None = None,
    split: str = "auto",
) -> Section:
    """The options are described in conf/analysis/behaviour.yaml."""
    evaluation = sound_or_all(everything)
    require_classifiers(evaluation)
    session, classes = SimulatedSession(evaluation.dataset), shared_classes(evaluation)
    variable = _variable(DatasetVariables(evaluation.dataset), along)
    named = _chosen_class(classes, chosen)
    animal = _animals_choices(session.trials, classes, named, chosen is not None, choice, correct)
    x = np.full(len(session.trials), np.nan)
    for sweeps in (Sweeps(evaluation.dataset, name) for name in evaluation.dataset.splits):
        x[sweeps.columns()["group"]] = variable.values(sweeps)

    found = predicted(everything, chosen_split(evaluation, split, f"{OPTION}.split"))
    level, tests = evaluation.level, len(found.by_model) + len(found.absent) + (animal is not None)
    choosers = []
    for model, predictions in found.by_model.items():
        chose = (predictions.logits.argmax(axis=2) == classes.index(named)).mean(axis=0)
        choosers.append(Choices.judged(model, x[predictions.facts["group"]], chose, level, tests, evaluation.seed))
    if animal is not None:
        choosers.append(Choices.judged(ANIMAL, x, animal, level, tests, evaluation.seed, is_animal=True))

    section = Section("Psychometric curves", [_finding(each, variable, named, level) for each in choosers])
    if found.scored.copies:
        section.findings.append(found.scored.treatment_of_copies)
    if any(each.epochs > 1 for each in found.by_model.values()):
        section.notes.append("The models' trials also chose their epochs, which flatters them. Hold out a test split.")
    if animal is None:
        section.notes.append(f"To draw the animal too, name the column with its choices: {OPTION}.choice=COLUMN.")
    else:
        section.notes.append(
            f"The animal's choices are compared only within runs of about {NEIGHBOURS} trials, so that a drift in its "
            "eagerness does not pass for a curve. Stimuli that came in longer blocks can therefore hide one."
        )
    caption = (
        f"Models are shown on {found.scored.where}, averaged over seeds; the animal on all its trials. Points pool "
        f"trials, and have {confidence(level)} intervals. A curve is drawn, with its credible band, only if the "
        "choices clearly depend on the stimulus."
    )
    label = f"{variable.name.removesuffix(f'_{variable.unit}')} ({variable.unit})" if variable.unit else variable.name
    figure = psychometric_figure([_panel(each, level) for each in choosers], label, named)
    section.items += [Plot("psychometric", f"Choices along {variable.name}", caption, figure)]
    section.items += [_curves_table(choosers, level, section.metrics), _points_table(choosers, variable, level)]
    return section


def _variable(variables: DatasetVariables, along: str | None) -> DatasetVariable:
    if along is None:
        raise InputError(
            f"Say what goes on the x axis, with {OPTION}.along=NAME. There are: {', '.join(variables.names)}."
        )
    found = variables.find(str(along))
    if len(found) > 1:
        raise InputError(f"{OPTION}.along={along} has several parts. Choose {listed(each.name for each in found)}.")
    return found[0]


def _label(value: Any) -> str:
    return as_label(value).casefold()


def _chosen_class(classes: Sequence[str], chosen: Any) -> str:
    if chosen is None:
        return max(classes, key=_label)
    matches = [name for name in classes if _label(name) == _label(chosen)]
    if not matches:
        raise InputError(f"{OPTION}.chosen={chosen} is not a class. The classes are {listed(classes, 12)}.")
    return matches[0]


def _animals_choices(
    trials: Sequence[Trial], classes: Sequence[str], named: str, was_named: bool, choice: Any, correct: Any
) -> np.ndarray | None:
    """``(trial,)``: 1 where the animal chose the ``named`` class, 0 where it chose another, and NaN if it made none."""
    if choice is not None and correct is not None:
        raise InputError(f"Give {OPTION}.choice or {OPTION}.correct, but not both.")
    if correct is not None:
        if len(classes) != 2:
            raise InputError(
                f"A mistake does not tell which of {len(classes)} classes was chosen. Give {OPTION}.choice."
            )
        was_right = _flags(_cells(trials, "correct", correct), "correct", "1 or 0")
        return np.where([trial.category == named for trial in trials], was_right, 1 - was_right)
    if choice is None:
        return None
    cells = _cells(trials, "choice", choice)
    if set(cells) <= {*map(_label, classes), None}:
        return np.array([math.nan if cell is None else float(cell == _label(named)) for cell in cells])
    flags = _flags(cells, "choice", f"1 or 0, or a class ({listed(classes)})")
    if not was_named:
        raise InputError(
            f"The column {choice} holds yes or no. Say which class a yes chooses: "
            f"{OPTION}.chosen={'|'.join(classes[:6])}."
        )
    return flags


def _cells(trials: Sequence[Trial], option: str, title: Any) -> list[str | None]:
    titles = [each for each, _ in trials[0].columns]
    keys = list(map(name_key, titles))
    if name_key(str(title)) not in keys:
        raise InputError(
            f"{OPTION}.{option}={title} is not a further column of the trials. "
            f"They have {listed(titles, 20) or 'none'}."
        )
    values = (trial.columns[keys.index(name_key(str(title)))][1] for trial in trials)
    return [None if value is None else _label(value) for value in values]


def _flags(cells: Sequence[str | None], option: str, expected: str) -> np.ndarray:
    for cell in cells:
        if cell not in (*_YES, *_NO, None):
            raise InputError(
                f"The column of {OPTION}.{option} holds {cell!r}. Each trial needs {expected}, or nothing."
            )
    return np.array([math.nan if cell is None else float(cell in _YES) for cell in cells])


def _finding(choices: Choices, variable: DatasetVariable, named: str, level: float) -> str:
    trials = counted(len(choices.x), "trial" if choices.is_animal else "held-out trial")
    subject = f"The choices of {choices.name}"
    if choices.p > level:
        return (
            f"{subject} do not clearly rise or fall along {variable.name} ({p_text(choices.p)}, {trials}), so no curve "
            f"is fitted. It chooses {named} in {choices.chose.mean():.0%} of them."
        )
    depends = f"{subject} depend on {variable.name} ({p_text(choices.p)}, {trials})."
    if choices.curve is None:
        return f"{depends} A threshold and a slope need {FEWEST_LEVELS} values of it or more."
    threshold, slope, low, high = (choices.curve.estimate(name, level) for name in PARAMETERS)
    unit = variable.unit or "unit"
    finding = (
        f"{depends} Its threshold is {_number(threshold[0])} {variable.unit}".rstrip()
        + f" ({confidence(level)} interval {_number(threshold[1])} to {_number(threshold[2])}), where the share of "
        f"{named} changes by {written(slope[0], '+.2g')} per {unit} ({interval_text(slope[1:], level, '+.2g')}). The "
        f"curve levels off {low[0]:.0%} above never and {high[0]:.0%} below always."
    )
    if min(threshold[1] - choices.x.min(), choices.x.max() - threshold[2]) < 0.03 * np.ptp(choices.x):
        finding += " The threshold may lie beyond the stimuli that were shown."
    return finding


def _number(value: float) -> str:
    return written(value, ",.0f" if abs(value) >= 1000 else ".3g")


def _shares(choices: Choices, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The levels, their trials, and ``(level, share|low|high)`` with the intervals of Clopper and Pearson."""
    levels, trials, chosen = pooled(choices.x, choices.chose, _SHOWN_LEVELS)
    low = np.nan_to_num(beta.ppf(level / 2, chosen, trials - chosen + 1), nan=0.0)
    high = np.nan_to_num(beta.ppf(1 - level / 2, chosen + 1, trials - chosen), nan=1.0)
    return levels, trials, np.column_stack([chosen / trials, low, high])


def _panel(choices: Choices, level: float) -> ChoicePanel:
    levels, _, shares = _shares(choices, level)
    grid = np.linspace(choices.x.min(), choices.x.max(), 150)
    curve = None if choices.curve is None else choices.curve.at(grid, level)
    return ChoicePanel(choices.name, choices.is_animal, levels, shares, grid, curve)


def _curves_table(choosers: Sequence[Choices], level: float, metrics: dict[str, Any]) -> Table:
    """``metrics`` gets the same numbers."""
    names = [f"{name}{end}" for name in PARAMETERS for end in ("", "_from", "_to")]
    rows = []
    for each in choosers:
        estimates = [each.curve.estimate(name, level) if each.curve else [math.nan] * 3 for name in PARAMETERS]
        numbers = {"p": each.p} | dict(zip(names, np.ravel(estimates).tolist(), strict=True))
        metrics |= {f"behaviour/{'animal' if each.is_animal else each.name}/{name}": numbers[name] for name in numbers}
        rows.append([each.name, len(each.x), *numbers.values()])
    caption = (
        "p is for a trend along the stimulus, corrected for the number of rows. The slope is that at the threshold. "
        "lapse_low and lapse_high are how far the curve stays above 0 and below 1."
    )
    columns = {"chooser": "", "trials": ",d", "p": "p"} | dict.fromkeys(names, ".3g")
    return Table("psychometric", "Fitted curves", caption, columns, rows)


def _points_table(choosers: Sequence[Choices], variable: DatasetVariable, level: float) -> Table:
    rows = [
        [each.name, float(x), int(trials), *shares.tolist()]
        for each in choosers
        for x, trials, shares in zip(*_shares(each, level), strict=True)
    ]
    columns = ["chooser", "stimulus", "trials", "share", "share_from", "share_to"]
    return Table("psychometric_points", f"The points along {variable.name}", "", columns, rows, "file")
