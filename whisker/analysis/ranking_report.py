"""A ranking as sentences, metrics, figures and tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from neuro.rsa.layer_choice import Recording
from neuro.rsa.moments import defined_mean
from neuro.rsa.ranking import Ranking, Score
from neuro.rsa.responses import Responses
from whisker.figures.ranking import layer_figure, ranking_figure
from whisker.figures.rdm import rdm_grid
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

FEW_ANIMALS = 4


def ranking_section(ranking: Ranking, recordings: Mapping[str, Recording], models: Sequence[str]) -> Section:
    """``models`` are the trained ones, in the order that gives them their colours in the rest of the report."""
    items = _items(ranking, recordings, models)
    return Section("Models against the recordings", _findings(ranking, models), items, metrics=_metrics(ranking))


def _findings(ranking: Ranking, models: Sequence[str]) -> list[str]:
    trained = [score for score in ranking.scores if not score.baseline]
    if not trained:
        return [
            "No trained model has a layer whose responses to these stimuli vary, so none could be scored. Check that "
            "the whiskers touch the stimuli, and do so within window=."
        ]
    best = trained[0]
    scores = "scores highest of the trained models, at" if len(trained) > 1 else "scores"
    against_chance = "above" if best.p_chance <= ranking.level else "not distinguishable from"
    findings = [
        f"{best.model} {scores} {written(best.score, '.2f')} ({interval_text(best.interval, ranking.level)}) with its "
        f"layer {best.layer}, against {counted(len(ranking.rdms), 'animal')} on {len(ranking.stimuli)} stimuli. That "
        f"is {against_chance} chance ({p_text(best.p_chance)}).",
        *_against_others(ranking, trained, models),
        _against_ceiling(ranking, best),
    ]
    if ranking.duplicates:
        pairs = listed(f"{label} with {first}" for label, first in ranking.duplicates.items())
        findings.append(f"These stimuli are the same to every model and baseline, and were pooled: {pairs}.")
    if ranking.undefined:
        findings.append(
            f"Left out for all models, as silent, constant or missing in some: {listed(ranking.undefined)}."
        )
    if ranking.dropped_animals:
        findings.append(f"Left out, having no distances that vary: {listed(ranking.dropped_animals)}.")
    return findings


def _against_others(ranking: Ranking, trained: Sequence[Score], models: Sequence[str]) -> Iterator[str]:
    """How the best of the trained models stands against the rest, and against the baselines."""
    best, *rest = trained
    beaten = [score.model for score in rest if ranking.beats(best.model, score.model)]
    tied = [score.model for score in rest if score.model not in beaten]
    single = [score.model for score in trained if score.seeds == 1 and score.model in (best.model, *beaten)]
    if beaten:
        yield f"It fits significantly better than {listed(beaten)}."
    if tied:
        yield f"These data cannot tell it apart from {listed(tied)}."
    if beaten and single:
        yield f"With one seed of {listed(single)}, that compares trained networks, not architectures."

    others_untrained = [f"{model} (untrained)" for model in models if model != best.model]
    baselines = [score for score in ranking.scores if score.baseline]
    rivals = [score for score in baselines if score.model not in others_untrained or score.score > best.score]
    unbeaten = [score for score in rivals if not ranking.beats(best.model, score.model)]
    above = [score.model for score in rivals if ranking.beats(score.model, best.model)]
    if unbeaten:
        noun = "baseline" if len(unbeaten) == 1 else "baselines"
        named = listed(f"{score.model} ({written(score.score, '.2f')})" for score in unbeaten)
        yield f"It is not significantly better than the {noun} {named}."
    elif rivals:
        yield f"It beats the baselines: {listed(score.model for score in rivals)}."
    if above:
        yield f"It is significantly worse than {listed(above)}."
    if (tied or unbeaten) and 1 < len(ranking.rdms) <= FEW_ANIMALS:
        yield (
            f"The tests ask what would hold in other animals, so with only {len(ranking.rdms)} a lead must be very "
            "large to be significant. One animal's recording, given alone, is tested for that animal."
        )


def _against_ceiling(ranking: Ranking, best: Score) -> str:
    lower, upper = ranking.ceiling
    if not np.isfinite(lower):
        return "There is no noise ceiling: that takes repeated trials, or animals that share stimuli."
    ceiling = f"the noise ceiling ({written(lower, '.2f')} to {written(upper, '.2f')})"
    if lower <= 0.1:
        return f"The recordings hardly agree among themselves, so no model could do well: see {ceiling}."
    if best.p_ceiling <= ranking.level:
        return f"It falls short of {ceiling}: the recordings have structure that it misses."
    if ranking.reaches_ceiling(best.model):
        return f"It reaches {ceiling}: it lies significantly above the lower bound."
    if best.score < lower:
        return f"It lies below {ceiling}, but these data cannot show that the gap is real."
    if best.p_chance <= ranking.level:
        return (
            f"These data cannot tell it from {ceiling}, though it could fall short of the lower bound by as much as "
            f"{written(best.shortfall[1], '.2g')}."
        )
    return f"These data are too few to place it between chance and {ceiling}."


def _metrics(ranking: Ranking) -> dict[str, Any]:
    metrics: dict[str, Any] = {"ceiling_low": ranking.ceiling[0], "ceiling_high": ranking.ceiling[1]}
    metrics |= {"animals": len(ranking.rdms), "stimuli": len(ranking.stimuli), "held_out": ranking.held_out}
    trained = [score.model for score in ranking.scores if not score.baseline]
    if trained:
        metrics |= {
            "best": trained[0],
            "models_tied_with_best": sum(not ranking.beats(trained[0], m) for m in trained[1:]),
        }
    for score in ranking.scores:
        values = {"score": score.score, "low": score.interval[0], "high": score.interval[1], "layer": score.layer}
        metrics |= {f"{score.model}/{key}": value for key, value in (values | {"p_chance": score.p_chance}).items()}
    return {f"ranking/{key}": value for key, value in metrics.items()}


def _items(ranking: Ranking, recordings: Mapping[str, Recording], models: Sequence[str]) -> list[Plot | Table]:
    sampled = ["stimuli"]
    if ranking.held_out == "animals":
        sampled.append("animals")
    if any(score.seeds > 1 for score in ranking.scores):
        sampled.append("seeds")
    over = listed(sampled)
    items: list[Plot | Table] = []
    caption = (
        f"Held-out scores with {confidence(ranking.level)} intervals over {over}; small dots are animals, and "
        "baselines are grey. A star marks what the best trained model beats in a corrected paired test."
    )
    items.append(Plot("ranking", "Similarity to the recordings", caption, ranking_figure(ranking, models)))
    columns = {"model": "", "baseline": "", "layer": "", "score": ".3f", "low": ".3f", "high": ".3f"}
    columns |= {
        "p_chance": "p",
        "p_below_ceiling": "p",
        "noise_corrected": ".3f",
        "reliability": ".2f",
        "valid_splits": ".0%",
    }
    rows = []
    for score in ranking.scores:
        corrections = np.array([[c.corrected, c.reliability, c.valid] for c in score.by_animal.values()])
        known = corrections[np.isfinite(corrections[:, 1])]
        summary = defined_mean(known, axis=0).tolist()
        rows.append(
            [
                score.model,
                score.baseline,
                score.layer,
                score.score,
                *score.interval,
                score.p_chance,
                score.p_ceiling,
                *summary,
            ]
        )
    caption = (
        f"The noise ceiling is {written(ranking.ceiling[0], '.3f')} to {written(ranking.ceiling[1], '.3f')}. The last "
        "three columns need repeated trials: the score over the root of the recordings' split-half reliability, that "
        "reliability, and the share of splits in which it was positive."
    )
    items.append(Table("ranking", "Ranking", caption, columns, rows))
    columns = {
        "better": "",
        "worse": "",
        "difference": ".3f",
        "low": ".3f",
        "high": ".3f",
        "p": "p",
        "p_corrected": "p",
    }
    rows = [[d.better, d.worse, d.difference, *d.interval, d.p_value, d.corrected] for d in ranking.differences]
    caption = f"Two-sided tests over {over}, with Holm's correction. The intervals are not corrected."
    items.append(
        Table("ranking_pairs", "Paired tests", caption, columns, rows, "open" if len(rows) <= 10 else "folded")
    )
    if any(not score.baseline for score in ranking.scores):
        caption = "Every layer's score, trained and untrained. The highest point flatters a model, having been picked."
        items.append(Plot("ranking_layers", "Similarity by layer", caption, layer_figure(ranking, models)))
    rows = [[score.model, *each] for score in ranking.scores for each in score.by_layer.items()]
    items.append(
        Table("ranking_layers", "Scores by layer", "", {"model": "", "layer": "", "score": ".3f"}, rows, "folded")
    )
    columns = {
        "model": "",
        "animal": "",
        "score": ".3f",
        "noise_corrected": ".3f",
        "reliability": ".2f",
        "valid_splits": ".0%",
    }
    rows = [
        [s.model, name, c.raw, c.corrected, c.reliability, c.valid]
        for s in ranking.scores
        for name, c in s.by_animal.items()
    ]
    items.append(Table("ranking_animals", "Scores by animal", "", columns, rows, "folded"))
    figure = rdm_grid(dict(list(ranking.rdms.items())[:18]), ranking.stimuli)
    caption = (
        "One for each animal, up to 18; grey is missing. Those of trials are corrected for unequal numbers of them."
    )
    items.append(Plot("recorded_rdms", "The recorded RDMs", caption, figure))
    rows = [
        [name, len(each.stimuli), *each.values.shape]
        if isinstance(each, Responses)
        else [name, len(each.labels), None, None]
        for name, each in recordings.items()
    ]
    items.append(
        Table("recordings", "What was read", "", {"animal": "", "stimuli": "d", "trials": "d", "units": "d"}, rows)
    )
    return items
