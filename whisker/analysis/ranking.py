"""Ranking the models against a user's recordings.

Each stimulus needs a label that names an object of the dataset (``mug/a.off``, ``a.off`` or ``a``), or each a class. A
label with no match stops the command. The baselines are each network untrained, the raw signals and contact counts,
and they go through the same choice of a layer.

The networks and baselines feel nothing outside ``window``, and spikes are counted over it, ``latency`` later. A
recurrent layer is averaged over it, as many steps later as signals take to reach that layer. A feedforward layer that
keeps a time axis has a unit for each time.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import neuro
from neuro.errors import some
from neuro.recordings.spikes import ResponseWindow
from neuro.rsa.labelled import LabelledRDM
from neuro.rsa.ranking import Ranking
from neuro.rsa.responses import TRIAL_METRICS, Responses
from whisker.analysis.baselines import BASELINES, zero_outside
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.ranking_report import ranking_section
from whisker.analysis.responses import Respond, mean_responses
from whisker.analysis.stimuli import Stimuli, matched
from whisker.checks import one_of, pairs, whole_number
from whisker.errors import InputError
from whisker.progress import progress_bar
from whisker.readers.animals import read_animals
from whisker.readers.options import checked
from whisker.readers.responses import RankingOptions
from whisker.report.content import Section, listed
from whisker.shards.layout import SignalLayout

log = logging.getLogger(__name__)

HELD_OUT = {
    "animals": "Each animal is scored with the layer that suits the other animals best.",
    "trials": "There is one animal, so half of its trials choose the layer and the other half score it. Scores and "
    "ceiling are for half of the trials, and the conclusions hold for this animal only.",
    "stimuli": "There is one animal and no repeated trials, so half of the stimuli choose the layer and the other half "
    "score it. No noise ceiling can be estimated, and the conclusions hold for this animal only.",
}


def analyse(evaluation: Evaluation, **options: Any) -> Section:
    return ranked(evaluation, **options)[0]


def ranked(
    evaluation: Evaluation,
    metric: str = "correlation",
    match: str = "auto",
    label: str | None = None,
    onset: str | None = None,
    where: Mapping[str, Any] | None = None,
    rows: str | None = None,
    references: Mapping[str, str] | None = None,
    draws: int = 1000,
    **reading: Any,
) -> tuple[Section, Ranking]:
    """See ``conf/analysis/ranking.yaml`` for the options."""
    if evaluation.recordings is None:
        raise NotApplicable("Ranking models against a brain needs recordings=PATH.")
    one_of("analysis.ranking.metric", metric, TRIAL_METRICS)
    whole_number("analysis.ranking.draws", draws, 20)
    if rows is not None:
        one_of("analysis.ranking.rows", rows, ("trials", "units"))
    names = pairs("analysis.ranking.names", reading.pop("names", None), "{responses:hz}")
    how = checked(RankingOptions(names | {"label": label, "onset": onset}, where=where, rows=rows, **reading))
    references = pairs("analysis.ranking.references", references, "{size:size.csv}")
    try:
        manifest = evaluation.dataset
    except NotApplicable as reason:  # recordings were given, so this is no analysis to pass over
        raise InputError(f"The models cannot be run on the recordings' stimuli. {reason}") from reason
    spikes = _window(evaluation, manifest.layout)
    how = replace(how, window=spikes, duration=manifest.layout.samples / manifest.layout.rate)
    recordings, notes, summaries = read_animals(evaluation.recordings, how)
    for summary in summaries:
        log.info("%s", summary)
    stimuli = matched(manifest, (label for each in recordings.values() for label in each.labels), match)
    # A model has no trial noise, and crossnobis estimates just that: the squared distance without the noise.
    exact = "squared_euclidean" if metric == "crossnobis" else metric
    given = {str(name): _reference(str(name), path, stimuli, exact, how.ignore) for name, path in references.items()}
    models, baselines = _model_rdms(evaluation, stimuli, spikes, exact)
    clash = (set(models) & set(baselines)) | (set(given) & {*models, *baselines})
    if clash:
        raise InputError(f"{min(clash)!r} names two of the models, baselines and references. Give one another name.")
    baselines |= given
    ranking = neuro.rank_models(
        models | baselines,
        recordings,
        baselines=baselines,
        method=evaluation.method,
        metric=metric,
        level=evaluation.level,
        draws=draws,
        seed=evaluation.seed,
    )
    section = ranking_section(ranking, recordings, list(models))
    article = "an" if stimuli.kind == "object" else "a"
    delay = f", {1000 * spikes.latency:g} ms later" if spikes.latency else ""
    section.notes = [
        f"Each stimulus label was matched to {article} {stimuli.kind} of "
        f"{manifest.store.location}, and the responses to its examples averaged. RDMs use the "
        f"{metric.replace('_', ' ')} distance and are compared by {evaluation.method.capitalize()} similarity. "
        f"{HELD_OUT[ranking.held_out]}",
        f"The models felt {spikes.start:g} to {spikes.stop:g} s of each sweep, and recurrent layers were "
        f"{_when_read(evaluation.step)}. Spike times, where given, were counted over the same span{delay}; "
        "responses and RDMs are taken as they are.",
        *summaries,
        *notes,
        *(
            f"Silent or constant, and left out: {listed(layers)} of {m}."
            for m, layers in ranking.dropped_layers.items()
        ),
    ]
    if ranking.dropped_draws:
        section.notes.append(
            f"{ranking.dropped_draws} of {draws} bootstrap draws had no defined score and were dropped."
        )
    return section, ranking


def _when_read(step: int | None) -> str:
    if step is None:
        return "averaged over that"
    return "read at their last step" if step == -1 else f"read at step {step}"


def _window(evaluation: Evaluation, layout: SignalLayout) -> ResponseWindow:
    duration = layout.samples / layout.rate
    start, stop = evaluation.window or (0.0, duration)
    if stop > duration + 1e-9 or (stop - start) * layout.rate < 1 - 1e-9:
        raise InputError(
            f"window=[{start:g},{stop:g}] must lie within the stimuli's {duration:g} s, and hold one of their samples "
            f"of {1 / layout.rate:.3g} s. It is in seconds."
        )
    if evaluation.latency > duration:
        raise InputError(f"latency={evaluation.latency} is longer than the stimuli's {duration:g} s. It is in seconds.")
    return ResponseWindow(start, stop, evaluation.latency)


def _reference(
    name: str, path: str, stimuli: Stimuli, metric: str, ignore: Sequence[str] | None
) -> dict[str, LabelledRDM]:
    """A user's own hypothesis, from a file of responses or an RDM. Where it has several, they are its layers."""
    layers = read_animals(str(path), RankingOptions(ignore=ignore)).animals
    for each in layers.values():
        lacking = [label for label in stimuli.labels if label not in each.labels]
        if lacking:
            raise InputError(f"The reference {name!r} in {path} lacks the recordings' stimuli {some(lacking)}.")
    return {key: each.rdm(metric, warn=False) if isinstance(each, Responses) else each for key, each in layers.items()}


def _model_rdms(
    evaluation: Evaluation, stimuli: Stimuli, window: ResponseWindow, metric: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The RDMs of the trained models and of the baselines, by layer and seed."""

    def add(layers: dict, respond: Respond, shown: Stimuli, title: str, grouped: bool = False) -> None:
        with mean_responses(respond, shown, evaluation.out, title, grouped) as responses:
            for layer, means in responses.items():
                layers.setdefault(layer, []).append(LabelledRDM(neuro.rdm(means, metric, warn=False), stimuli.labels))

    def windowed(baseline: Callable) -> Respond:
        return lambda signals: baseline(zero_outside(signals, window, stimuli.manifest.layout.rate))

    models: dict[str, Any] = {}
    baselines: dict[str, Any] = {}
    with progress_bar("Running the models", len(evaluation.seeds), passing=True) as bar:
        for seed in evaluation.seeds:
            # As many untrained seeds as trained ones, so that the two are averaged alike.
            for trained in True, False:
                group, name = (models, seed.model) if trained else (baselines, f"{seed.model} (untrained)")
                probe = evaluation.probe(seed, trained=trained, window=window)
                add(group.setdefault(name, {}), probe, probe.shown(stimuli), f"Responses of {name}", probe.grouped)
            bar.update()
    for name, (read, baseline) in BASELINES.items():
        add(baselines.setdefault(name, {}), windowed(baseline), replace(stimuli, read=read), name)
    return models, baselines
