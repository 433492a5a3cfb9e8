"""What training without labels gained: each model's linear probe, beside the same probe on its untrained trunk."""

import numpy as np

from whisker.analysis.accuracy import Lead, lead
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.held_out import ScoredSplit
from whisker.analysis.predictions import Predictions
from whisker.analysis.verdicts import ByModel
from whisker.report.content import Section, Table, interval_text, listed, with_bounds
from whisker.runs.collapse import is_contrastive

UNTRAINED = "untrained_logits"


def add_probes(section: Section, evaluation: Evaluation, scored: ScoredSplit, by_model: ByModel) -> None:
    """Add a finding and a table's row for each model that was trained with a contrastive loss, if there is any."""
    models = [model for model in by_model if all(is_contrastive(each.run.metrics) for each in evaluation.models[model])]
    if not models:
        return
    section.notes.append(
        f"The trunk of {listed(models)} was trained without labels. Its accuracy is that of a linear probe, which was "
        "fitted to the trunk's features for training examples."
    )
    if evaluation.stimuli is not None or not scored.is_a_test:
        return
    rows, level = [], evaluation.level
    for model in models:
        trained = by_model[model]
        stored = [seed.run.predictions(scored.name) for seed in evaluation.models[model]]
        logits = [each[UNTRAINED][np.searchsorted(each["index"], trained.facts["index"])] for each in stored]
        untrained = Predictions(np.array(logits), trained.facts, trained.sweeps)
        gain = gain_from_training(trained, untrained, level)
        before, after = untrained.accuracy(1, level), trained.accuracy(1, level)
        section.findings.append(_finding(model, before.value, after.value, gain, level, len(models), trained.seeds))
        section.metrics |= {f"probe/{model}/untrained_top1": before.value, f"probe/{model}/gain": gain.value}
        section.metrics[f"probe/{model}/helps"] = training_helps(gain, level, len(models))
        rows.append([model, *after, *before, *gain])
    columns = {"model": ""}
    for name in ("top1", "untrained", "gain"):
        columns |= dict.fromkeys(with_bounds(name), ".1%")
    caption = f"The same linear probe on each trunk after training and before it. p is paired over {scored.units}."
    section.items.append(Table("probes", "What training without labels gained", caption, columns | {"p": "p"}, rows))


def gain_from_training(trained: Predictions, untrained: Predictions, level: float) -> Lead:
    """The lead in top-1. It allows for the trained probe's being the best of several epochs on these examples."""
    return lead(trained.correct[1], untrained.correct[1], trained.facts["unit"], level, choices=(trained.choices, 1))


def training_helps(gain: Lead, level: float, models: int) -> bool:
    """Whether the gain is clear, with Bonferroni's correction for the ``models`` that were asked about."""
    return bool(gain.value > 0 and gain.p * models <= level)


def _finding(model: str, before: float, after: float, gain: Lead, level: float, models: int, seeds: int) -> str:
    finding = f"A linear probe names {after:.1%} from the trunk of {model}, and {before:.1%} from that trunk untrained."
    if not training_helps(gain, level, models):
        return f"{finding} That is no clear gain from training without labels."
    finding += f" Training without labels gains {gain.value:.1%} ({interval_text(gain[1:3], level, '.1%')})"
    return finding + (", for this one seed." if seeds == 1 else ".")
