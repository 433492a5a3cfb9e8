"""Figure 4 of Zhuang et al. (2017): how well each model recognises objects, what it confuses, and what helps it."""

import numpy as np

from neuro.rsa.resampling import holm
from whisker.analysis.accuracy import Estimate, accuracy, pooled_hits, quantile_bins
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.predictions import (
    MEANING,
    Predictions,
    chosen_split,
    leads,
    on_papers_task,
    one_seed_caveat,
    predicted,
    require_classifiers,
)
from whisker.figures.performance import Bar, accuracy_figure, confusion_figure, dependence_figure
from whisker.report.content import Plot, Section, Table, counted, interval_text, listed, matrix_table

LATENTS = {"scale": "Object size (mm)", "speed": "Speed (mm/s)"}
SWEEPS_SEEN = "Sweeps of the object seen"
MOST_POOLED = 16
DEPARTURES = (
    "The paper's values are read from its Figure 4 and are best validation scores at size=paper. They came from its "
    "authors' code, from which this simulation departs by following the paper's text: a sweep lasts 1 s rather than "
    "11 simulated seconds, rotations are uniform over all rotations rather than in Euler angles, scale is the "
    "longest axis rather than the bounding box's diagonal, the recovery loss takes means per link, springs join "
    "neighbouring links only, clearance from the pad is checked on the whole hull, and the networks get signals "
    "scaled by a signed logarithm."
)


def analyse(evaluation: Evaluation, split: str = "auto") -> Section:
    """``split=auto`` is the strictest that every run has or, on the paper's task, the paper's measure."""
    require_classifiers(evaluation)
    classes, papers = evaluation.best_seed().run.classes, on_papers_task(evaluation)
    split = chosen_split(evaluation, split, "analysis.performance.split")
    predictions = predicted(evaluation, split)
    section = Section("Recognising objects", metrics={"performance/split": split})
    where = (
        MEANING[split] if evaluation.stimuli is None else f"the {split} split of {evaluation.stimuli.store.location}"
    )
    leader = _compare(section, evaluation, predictions, where, papers and split == "val")
    _confusion(section, evaluation, predictions, classes)
    _dependence(section, evaluation, leader, predictions)
    return section


def _compare(
    section: Section, evaluation: Evaluation, by_model: dict[str, Predictions], where: str, papers: bool
) -> str:
    """Add the accuracies, and return the most accurate model."""
    level, bars = evaluation.level, []
    for model, predictions in by_model.items():
        record = evaluation.models[model][0].run.record
        published = (record.published.get("top1"), record.published.get("top5")) if papers else (None, None)
        top1, top5 = predictions.accuracy(1, level), predictions.accuracy(5, level)
        seeds = predictions.correct[1].mean(axis=1)
        bars.append(Bar(model, record.family, top1, top5, seeds, record.units, record.parameters, *published))
        for name, estimate in ("top1", top1), ("top5", top5):
            keys = (f"performance/{model}/{name}{end}" for end in ("", "_low", "_high"))
            section.metrics |= dict(zip(keys, estimate, strict=True))
    bars.sort(key=lambda bar: -bar.top1.value)
    lead, first = bars[0], by_model[bars[0].name]
    objects, count = first.facts["object"], first.logits.shape[2]
    chance = 1 / count, min(5 / count, 1)
    commonest = int(np.bincount(first.facts["label"]).max()) / len(objects)
    # The leader was picked from all the models, so the correction is for every pair and not just for its own.
    pairs = [(a.name, b.name) for place, a in enumerate(bars) for b in bars[place + 1 :]]
    tests = dict(zip(pairs, holm(each.p for each in leads(by_model, pairs, level)).tolist(), strict=True))
    section.metrics |= {"performance/best": lead.name, "performance/chance": chance[0]}

    guess = max(chance[0], commonest)
    verdict = (
        f"{lead.top1.value / chance[0]:.1f} times chance" if lead.top1.low > guess else "not clearly above guessing"
    )
    subject = f"{lead.name} does best: it" if len(bars) > 1 else lead.name
    guessing = f"{chance[0]:.1%} with {count} classes"
    if commonest > 1.1 * chance[0]:
        guessing += f"; {commonest:.1%} by always naming the commonest"
    section.findings.append(
        f"{subject} names the class of {lead.top1.value:.1%} of the examples "
        f"({interval_text(lead.top1[1:], level, '.1%')}), on {where}. That is {verdict} ({guessing})."
    )
    for beaten, verb in (
        (True, "It is more accurate than"),
        (False, "These data do not separate its accuracy from that of"),
    ):
        group = [bar for bar in bars[1:] if (tests[lead.name, bar.name] <= level) == beaten]
        if group:
            section.findings.append(f"{verb} {listed(f'{bar.name} ({bar.top1.value:.1%})' for bar in group)}.")
    single = [bar.name for bar in bars if len(bar.seeds) == 1]
    if len(bars) > 1 and single:
        section.findings.append(one_seed_caveat(single, by_model))
    if papers:
        section.notes.append(DEPARTURES)

    caption = (
        f"On {where}: {counted(len(objects), 'example')} of {counted(len(np.unique(objects)), 'object')}. Lines are "
        f"{100 * (1 - level):g}% intervals over objects and seeds, and dots are single seeds. "
        "Units are the outputs of every layer for one sweep and one step."
    )
    section.items.append(Plot("accuracy", "Accuracy and size", caption, accuracy_figure(bars, chance)))
    columns = {"model": "", "family": "", "seeds": "d"}
    columns |= {f"top{top}{end}": ".1%" for top in (1, 5) for end in ("", "_low", "_high")}
    columns |= {"p_against_best": "p", "units": ",d", "parameters": ",d"}
    columns |= {"paper_top1": ".1%", "paper_top5": ".1%"} if papers else {}
    rows = [
        [b.name, b.family, len(b.seeds), *b.top1, *b.top5, tests.get((lead.name, b.name)), b.units, b.parameters]
        + ([b.paper_top1, b.paper_top5] if papers else [])
        for b in bars
    ]
    caption = f"Chance is {chance[0]:.1%} and {chance[1]:.1%}. p is paired by object, with Holm's correction."
    section.items.append(Table("accuracy", "Accuracy", caption, columns, rows))
    return lead.name


def _confusion(
    section: Section, evaluation: Evaluation, by_model: dict[str, Predictions], classes: tuple[str, ...]
) -> None:
    model = evaluation.best_seed().model  # whose own RDM orders the classes
    of = by_model[model]
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (of.facts["label"], of.logits.argmax(axis=2)), 1)
    order = evaluation.class_order(classes)
    counts, names = counts[np.ix_(order, order)], [classes[number] for number in order]
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals, totals, np.nan)
    errors = np.nan_to_num(shares) * ~np.eye(len(names), dtype=bool)
    if errors.any():
        true, guess = np.unravel_index(errors.argmax(), errors.shape)
        section.findings.append(
            f"The commonest mistake of {model} is to take “{names[true]}” for “{names[guess]}”, in "
            f"{errors.max():.0%} of that class's examples."
        )
    caption = (
        f"The guesses of {model}, over its seeds. Boxes are the groups that affinity propagation finds in the category "
        f"RDM of the top hidden layer of run {evaluation.best_seed().name}."
    )
    figure = confusion_figure(shares, names, [len(group) for group in evaluation.class_groups])
    section.items.append(Plot("confusion", "Confusion matrix", caption, figure))
    section.items.append(matrix_table("confusion", "The confusion matrix, in examples", "true class", names, counts))
    groups = [[name, number] for number, group in enumerate(evaluation.class_groups, 1) for name in group]
    section.items.append(Table("class_groups", "The groups of classes", "", ["class", "group"], groups, "file"))


def _dependence(section: Section, evaluation: Evaluation, leader: str, by_model: dict[str, Predictions]) -> None:
    curves: dict[str, dict[str, list[tuple[float, Estimate]]]] = {}
    for model, predictions in by_model.items():
        facts = predictions.facts
        for latent, title in LATENTS.items():
            if latent in facts and np.isfinite(facts[latent]).all() and np.ptp(facts[latent]) > 0:
                curves.setdefault(title, {})[model] = [
                    (float(facts[latent][among].mean()), predictions.accuracy(1, evaluation.level, among))
                    for among in quantile_bins(facts[latent])
                ]
        # Every point is of the same objects: those, half of them or more, that have enough examples for the last.
        _, owner, examples = np.unique(facts["object"], return_inverse=True, return_counts=True)
        most = int(min(np.median(examples), MOST_POOLED))
        counts = [2**power for power in range(most.bit_length())]
        kept = examples[owner] >= counts[-1]
        for count in counts if len(counts) > 1 else []:
            rng = np.random.default_rng(evaluation.seed)
            pooled = pooled_hits(predictions.logits[:, kept], facts["label"][kept], facts["object"][kept], count, rng)
            points = curves.setdefault(SWEEPS_SEEN, {}).setdefault(model, [])
            points.append((count * predictions.sweeps, accuracy(*pooled, evaluation.level)))
    absent = [title.partition(" (")[0].lower() for title in (*LATENTS.values(), SWEEPS_SEEN) if title not in curves]
    if absent:
        section.notes.append(f"Accuracy is not shown against {listed(absent)}: these examples offer no range of that.")
    if not curves:
        return
    points = curves.get(SWEEPS_SEEN, {}).get(leader, [])
    if points:
        (few, before), (many, after) = points[0], points[-1]
        section.findings.append(
            f"Given {many} sweeps of an object instead of {few}, {leader} goes from {before.value:.1%} to "
            f"{after.value:.1%}."
        )
    caption = (
        "Top-1 accuracy with its interval. Sizes and speeds are in bins of equally many examples. For more sweeps, the "
        "log probabilities from several examples of one object are added, for the objects that have that many."
    )
    figure = dependence_figure(curves, 1 / by_model[leader].logits.shape[2], doubling=SWEEPS_SEEN)
    section.items.append(Plot("accuracy_by_condition", "What makes an object easy", caption, figure))
    rows = [[model, title, x, *y] for title, each in curves.items() for model in each for x, y in each[model]]
    columns = {"model": "", "variable": "", "value": ".4g", "top1": ".1%", "low": ".1%", "high": ".1%"}
    section.items.append(
        Table("accuracy_by_condition", "Accuracy by size, speed and sweeps", "", columns, rows, "folded")
    )
