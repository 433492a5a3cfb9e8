"""``analysis=variables``: which of the named variables each neuron needs, with its tuning and its response to touch."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuro.variables.comparison import ALIKE, NEEDED_SHARE
from neuro.variables.design import TIME
from neuro.variables.touches import TouchResponse
from neuro.variables.verdicts import NeuronVerdict
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.neurons.compared import ComparedSession
from whisker.analysis.neurons.fitted_whiskers import OPTION, fitted_whiskers, friction_finding
from whisker.checks import number, one_of, whole_number
from whisker.errors import InputError
from whisker.figures import variables as figures
from whisker.figures.style import GREY
from whisker.generation.named_inputs import ALL, chosen_names
from whisker.generation.session import SimulatedSession
from whisker.generation.session_segments import tracked_variables_and_spikes
from whisker.generation.trial_inputs import Resimulations, SpikesOfTrials, variables_of_trials
from whisker.report.content import Plot, Section, Table, counted, listed, matrix_table
from whisker.report.files import distinct_file_names
from whisker.shards.manifest import Manifest

METHOD = (
    "Each variable gets a model with a smooth tuning curve at one latency, and a free gain for each block of time, so "
    "that drift explains nothing. Scores are held out in five folds, and tests are over the blocks, with Holm's "
    "correction for the neurons. In a neuron that bursts, the 4 ms after each spike are not scored or counted. "
    f"A second variable is needed only if {NEEDED_SHARE:.0%} of the score is lost without "
    "it. A neuron can be given only a variable that was compared: one that follows something else gets its best proxy."
)
NO_FORCES = (
    "Tracking alone gives no forces or twist, so a neuron that follows those gets another variable, most often the "
    "moment. To tell them apart, replay the session with protocol=trials."
)
ON_A_PAGE = 6
_SAME_SESSION = ("_target_", "path", "spikes", "inputs", "whiskers", "where", "units", "window")
_VERDICTS = {
    **{"recording": "", "neuron": "", "spikes": "d", "verdict": "", "variable": "", "too_alike": ""},
    **{"lead_is_significant": "", "also_needs": "", "latency_ms": ".0f", "bits_per_spike": ".3f", "p": "p"},
}


def analyse(
    evaluation: Evaluation,
    inputs: Any = None,
    whiskers: Sequence[str] | None = None,
    units: Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    bin_ms: float = 2,
    latency_ms: float = 30,
    fit_whiskers: bool = True,
    fit_friction: bool = True,
    span_mm: Sequence[float] = (0.0, 3.0),
    neurons: int = 12,
) -> Section:
    """The options are described in conf/analysis/variables.yaml. Runs only say where the data are."""
    bin_ms = number(f"{OPTION}.bin_ms", bin_ms, 0.1, 100)
    latency_ms = number(f"{OPTION}.latency_ms", latency_ms, 0, 500)
    neurons = whole_number(f"{OPTION}.neurons", neurons, 0)
    one_of(f"{OPTION}.fit_whiskers", fit_whiskers, (True, False))
    one_of(f"{OPTION}.fit_friction", fit_friction, (True, False))
    if evaluation.window is not None or evaluation.latency:
        raise InputError(
            f"analysis=variables finds each latency itself, up to {OPTION}.latency_ms. Leave window= and latency= off."
        )
    section, data = Section("Which variables each neuron needs", notes=[METHOD]), []
    caveats: list[str] = []
    given = {"inputs": inputs, "whiskers": whiskers, "units": units, "where": where}
    for settings in _datasets(evaluation, {name: value for name, value in given.items() if value is not None}):
        if settings["_target_"].endswith(".SessionData"):
            data.append(tracked_variables_and_spikes(settings, settings["inputs"], bin_ms))
            continue
        manifest = Manifest.read(settings["path"], evaluation.stream, dict(settings.get("storage_options") or {}))
        simulated = SimulatedSession(manifest)
        chosen = settings.get("whiskers")
        names = chosen_names(variables_of_trials(simulated, [0], chosen), settings["inputs"])  # before any fit
        spikes = SpikesOfTrials(simulated, settings, bin_ms)
        anew: Resimulations = {}
        frictions: dict[str, float] = {}
        if fit_whiskers:
            anew, frictions = fitted_whiskers(simulated, chosen, span_mm, fit_friction, evaluation.level, section)
        if "axial_force" in names:
            caveats.append(friction_finding(simulated, frictions))
        data += spikes.with_variables(settings["inputs"], anew)
    sessions = [ComparedSession.of(each, latency_ms, evaluation.level / len(data), evaluation.seed) for each in data]

    section.items.append(_verdicts(sessions))
    titles = [
        each.name if len({own.name for own in data}) == len(data) else f"{each.name} {at}"
        for at, each in enumerate(data, 1)
    ]
    for session, name in zip(sessions, distinct_file_names(titles).values(), strict=True):
        section.findings += session.findings()
        section.notes += [*session.data.notes, _what_was_compared(session, latency_ms)]
        _add_session(section, session, "" if len(sessions) == 1 else f"_{name}", neurons)
    if any(session.onsets for session in sessions):
        section.findings += dict.fromkeys(caveats)
    if any("axial_force" not in each.inputs.variables for each in data):
        section.findings.append(NO_FORCES)
    verdicts = [verdict for session in sessions for verdict in session.comparison.verdicts]
    section.metrics |= {
        "variables/neurons": len(verdicts),
        "variables/need_a_variable": sum(bool(verdict.needs) for verdict in verdicts),
        "variables/too_alike": sum(bool(verdict.needs) and verdict.variable is None for verdict in verdicts),
    }
    return section


def _datasets(evaluation: Evaluation, given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The options under ``dataset`` of each run, or those that stand for ``stimuli``. The same data count once."""
    configs = [seed.run.config["dataset"] for seed in evaluation.seeds]
    if not configs:
        if isinstance(evaluation.recordings, list):
            raise InputError("For analysis=variables, recordings= names one file of spikes, or one folder of them.")
        path = evaluation.dataset.store.location
        configs = [{"_target_": ".TrialData", "path": path, "spikes": evaluation.recordings}]
    datasets = {}
    for config in configs:
        if not str(config.get("_target_")).endswith((".SessionData", ".TrialData")):
            raise NotApplicable(
                "analysis=variables needs whiskers and spikes: stimuli=DATASET with simulated trials, or a run with "
                "dataset=session or dataset=trials. For variables of your own, call neuro.compare_variables."
            )
        # A run's own inputs are not taken over, since a variable that has no rivals would always be named.
        settings = {**config, "inputs": ALL, **given}
        datasets[json.dumps([settings.get(key) for key in _SAME_SESSION])] = settings
    return list(datasets.values())


def _what_was_compared(session: ComparedSession, latency_ms: float) -> str:
    comparison, inputs = session.comparison, session.data.inputs
    whiskers = listed(inputs.variables.whiskers[place] for place in inputs.whiskers)
    note = (
        f"{listed(inputs.names, 20)} of {whiskers} were compared over {comparison.seconds:,.0f} s in "
        f"{comparison.blocks} blocks, in bins of {1000 / inputs.rate:.3g} ms and at latencies up to {latency_ms:g} ms."
    )
    if comparison.constant:
        note += f" These never change, and are left out: {listed(comparison.constant)}."
    if not session.onsets:
        note += " No touch is known, so there are no rasters."
    return f"In {session.data.name}, {note}"


def _verdicts(sessions: Sequence[ComparedSession]) -> Table:
    rows = []
    for session in sessions:
        for verdict in session.comparison.verdicts:
            row = {"recording": session.data.name, "neuron": verdict.neuron, "spikes": verdict.spikes}
            row |= {"verdict": str(verdict), "p": min(verdict.p * len(sessions), 1.0)}
            if verdict.needs:
                first, *others = verdict.needs
                row |= {"variable": first.variable, "too_alike": "; ".join(first.too_alike)}
                row |= {"lead_is_significant": not (first.too_alike or first.close)}
                row |= {"also_needs": "; ".join(need.variable for need in others)}
                row |= {"latency_ms": verdict.tuning[first.variable].latency_ms, "bits_per_spike": first.bits_per_spike}
            rows.append([row.get(column) for column in _VERDICTS])
    caption = (
        "The variable is the one that the neuron's model needs most, and bits per spike are what the model loses "
        "without it. Where it needs several, each one's lead is measured with the others in the model, so another may "
        "score higher alone. If others are too alike, the neuron could follow any of them: they correlate with it "
        f"above {ALIKE}, and do about as well. Only the spikes that were scored are counted, which leaves out the "
        "later ones of a burst. p is of the test that the neuron follows anything, corrected for the number of neurons."
    )
    return Table(
        "variables", "Each neuron's verdict", caption, _VERDICTS, rows, "open" if len(rows) <= 40 else "folded"
    )


def _add_session(section: Section, session: ComparedSession, suffix: str, most: int) -> None:
    comparison, name = session.comparison, session.data.name
    tested = [place for place, verdict in enumerate(comparison.verdicts) if not math.isnan(verdict.p)]
    drawn = _examples(comparison.verdicts, tested, most)
    scores, tuning, histograms, panels = [], [], [], {}
    for place in tested:
        verdict, touches = comparison.verdicts[place], session.touches(place)
        for candidate in comparison.variables:
            own = verdict.alone[candidate], verdict.added[candidate], verdict.tuning[candidate].latency_ms
            scores.append([verdict.neuron, candidate, *own])
        for candidate in dict.fromkeys([session.leader(verdict), *(need.variable for need in verdict.needs)]):
            points = np.column_stack(verdict.tuning[candidate][:3]).tolist()
            tuning += [[verdict.neuron, candidate, session.unit(candidate), *point] for point in points]
        if touches is not None:
            points = np.column_stack([touches[1].times_ms, *touches[1].histogram]).tolist()
            histograms += [[verdict.neuron, touches[0], *point] for point in points]
        if place in drawn:
            panels[place] = _panels(session, verdict, touches and touches[1])

    _add_population(section, session, suffix)
    caption = (
        "For each neuron: each variable's held-out score, with those that it needs in red and those too alike in "
        "orange; its rate against the best variable, with the standard error; and its spikes around each touch."
    )
    if len(drawn) < len(tested):
        caption += (
            f" These are {len(drawn)} of {counted(len(tested), 'neuron')}. analysis.variables.neurons= draws more."
        )
    for page, start in enumerate(range(0, len(drawn), ON_A_PAGE), 1):
        figure = figures.neurons_figure([panels[place] for place in drawn[start : start + ON_A_PAGE]])
        section.items.append(Plot(f"variables_neurons{suffix}-{page}", f"Neurons of {name}", caption, figure))
    tables = {
        "scores": ("Every variable's bits per spike", ["variable", "alone", "added", "latency_ms"], scores),
        "tuning": ("Tuning curves", ["variable", "unit", "value", "rate_hz", "error_hz"], tuning),
        "touches": ("Touch-aligned histograms", ["whisker", "time_ms", "rate_hz", "touches"], histograms),
    }
    for kind, (title, columns, rows) in tables.items():
        if rows:
            section.items.append(Table(f"variables_{kind}{suffix}", title, "", ["neuron", *columns], rows, "file"))
    title = "Correlations between the variables"
    section.items.append(
        matrix_table(f"variables_likeness{suffix}", title, "variable", comparison.variables, comparison.likeness)
    )


def _examples(verdicts: Sequence[NeuronVerdict], tested: Sequence[int], most: int) -> list[int]:
    """The best neuron of each variable, then the second best of each, and so on. Those that need none come last."""
    by_variable: dict[str, list[int]] = {}
    for place in sorted(tested, key=lambda place: -max(verdicts[place].alone.values()) * verdicts[place].spikes):
        by_variable.setdefault(verdicts[place].needs[0].variable if verdicts[place].needs else "", []).append(place)
    ranked = [(not name, rank, place) for name, own in by_variable.items() for rank, place in enumerate(own)]
    return sorted(place for *_, place in sorted(ranked)[:most])


def _panels(session: ComparedSession, verdict: NeuronVerdict, touches: TouchResponse | None) -> figures.NeuronPanels:
    colours = {alike: figures.ALIKE for need in verdict.needs for alike in need.too_alike}
    colours |= {need.variable: figures.NEEDED for need in verdict.needs}
    scores = [(session.label(name), score, colours.get(name, GREY)) for name, score in verdict.alone.items()]
    leader = session.leader(verdict)
    label = session.label(leader)
    axis = f"{label[0].upper()}{label[1:]} ({session.unit(leader)})"
    return figures.NeuronPanels(f"Neuron {verdict.neuron}: {verdict}", scores, verdict.tuning[leader], axis, touches)


def _add_population(section: Section, session: ComparedSession, suffix: str) -> None:
    comparison = session.comparison
    names = [name for name in comparison.variables if name != TIME]
    verdicts = [each for each in comparison.verdicts if each.needs]
    verdicts.sort(key=lambda each: int(np.argmax([each.alone[name] for name in names])))
    scores = np.array([[each.alone[name] for name in names] for each in verdicts])
    if len(scores):
        scores = (scores / np.abs(scores.max(1, keepdims=True))).clip(0, 1)
    likeness = comparison.likeness[: len(names), : len(names)]
    labels, neurons = [session.label(name) for name in names], [str(each.neuron) for each in verdicts]
    figure = figures.population_figure(labels, neurons, scores, likeness)
    caption = f"Neurons are sorted by their best variable. A dot marks two variables that correlate above {ALIKE}."
    section.items.append(Plot(f"variables{suffix}", f"The variables in {session.data.name}", caption, figure))
