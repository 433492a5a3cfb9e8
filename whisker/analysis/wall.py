"""The wall experiment of Sofroniew et al. (2015, eLife 4: e12559), from its simulation to a ranking.

The recordings are the folder ``data`` of github.com/sofroniewn/tactile-coding at commit 36f4123. The authors now point
to doi:10.5281/zenodo.2949959, which has not been tried. Only the units that pass their criteria are used.

The files do not state the wall's zero, so it is assumed to be the base of the most lateral follicle. At 0 mm the wall
would then stand in the face, and from 21 mm no whisker reaches it, which leaves six distances. It is also assumed that
all the whiskers are there, and that the head and the wall are still. Every distance weighs the same, though a rate at
3 mm rests on as few as 4 trials and one at 18 mm on 18 or more.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import neuro
from sim.protocols.trials import TrialProtocol
from sim.variation import Variation
from whisker.analysis import ranking
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.wall_mice import Mouse, read_mice
from whisker.checks import number, whole_number
from whisker.errors import InputError
from whisker.generation.job import make_dataset
from whisker.generation.recipe import Recipe
from whisker.generation.trials import TrialPlan
from whisker.report.content import Section, Table, counted, listed, matrix_table, written
from whisker.report.files import path_of, save
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Sweeps

FOLDER, DISTANCE = "wall", "plain distance"
FREQUENCIES_HZ = {"mouse": (12, 19), "rat": (7, 12)}
"""The range that is assumed, by the animal that an array whisks like. The mouse of release 0.1 had a rat's rhythm."""
_GOLDEN_DEG = 137.508  # successive phases this far apart cover the cycle evenly, however many there are


def analyse(
    evaluation: Evaluation,
    zero_mm: float = 0.0,
    repeats: int = 16,
    frequency_hz: Sequence[float] | None = None,
    amplitude_deg: float | None = None,
    setpoint_deg: float | None = None,
    draws: int = 1000,
) -> Section:
    """See ``conf/analysis/wall.yaml`` for the options."""
    if not isinstance(evaluation.recordings, str) or evaluation.stimuli is not None:
        raise InputError(
            "analysis=wall simulates its own stimuli, and needs recordings=DIR: the data of Sofroniew et al. (2015), "
            "with a folder for each mouse. See docs/tutorials/ranking.md."
        )
    zero_mm = number("analysis.ranking.zero_mm", zero_mm, -20, 20)
    rhythm = {"frequency_hz": frequency_hz, "amplitude_deg": amplitude_deg, "setpoint_deg": setpoint_deg}
    mice, distances = read_mice(Path(evaluation.recordings).expanduser())
    walls, zero = _simulate(evaluation, distances, zero_mm, whole_number("analysis.ranking.repeats", repeats), rhythm)
    touched = _touched(walls)
    chosen = [each for each, whiskers in touched.items() if whiskers]
    rates_file, distances_file = _write_recordings(evaluation.out, mice, distances, chosen)
    scoring = replace(evaluation, stimuli=walls, recordings=rates_file)
    section, result = ranking.ranked(scoring, references={DISTANCE: distances_file}, draws=draws)

    scored = [float(label) for label in result.stimuli]
    everywhere, here = (references(mice, distances, each, evaluation.method) for each in (distances, scored))
    section.title = "Models against the wall experiment"
    section.metrics |= {f"wall/{name}": value for name, value in here.items()}
    section.metrics |= {f"wall/all_distances/{name}": value for name, value in everywhere.items()}
    section.metrics |= {"wall/nearest_mm": min(scored), "wall/farthest_mm": max(scored)}
    section.findings.append(
        f"On the {len(scored)} distances scored, {min(scored):g} to {max(scored):g} mm, the other mice score "
        f"{written(here['other_mice'], '.3f')} and plain distance {written(here['plain_distance'], '.3f')}. On all "
        f"{len(distances)} they score {written(everywhere['other_mice'], '.3f')} and "
        f"{written(everywhere['plain_distance'], '.3f')}, but no model is scored on all."
    )
    inside = [f"{each:g}" for each in distances if each not in touched]
    units = sum(len(mouse.units) for mouse in mice.values())
    wall = (
        f"The wall is upright and parallel to the midline. {zero} The head and the wall are still, and the whisking "
        "is assumed."
    )
    if inside:
        wall += f" At {listed(inside)} mm the wall would stand in the face, and is left out."
    section.notes[:0] = [
        f"{counted(units, 'unit')} of {len(mice)} mice pass the authors' criteria. The other mice are their units "
        "pooled, while the noise ceiling uses their mean RDM.",
        wall,
    ]
    trials = np.median(np.hstack([mouse.trials for mouse in mice.values()]), axis=1)
    rows = [[each, touched.get(each), count, each in scored] for each, count in zip(distances, trials, strict=True)]
    columns = {"distance_mm": "g", "whiskers_touched": "d", "recorded_trials": "g", "scored": ""}
    caption = "The whiskers that touch in any simulated trial, and the median number of trials behind a recorded rate."
    caption += " A rate from few trials is noisy, which makes its distance seem less like the others than it is."
    section.items.append(Table("wall_distances", "The distances", caption, columns, rows))
    return section


def references(
    mice: Mapping[str, Mouse], distances: Sequence[float], scored: Sequence[float], method: str
) -> dict[str, float]:
    """The mean over mice of each one's agreement, on the ``scored`` distances, with the others and with distance."""
    rows, apart = np.isin(distances, scored), _apart(sorted(scored))
    rates = {name: mouse.rates[rows] for name, mouse in mice.items()}
    scores = []
    for name, own in rates.items():
        others = neuro.rdm(np.hstack([each for other, each in rates.items() if other != name]), warn=False)
        scores.append([neuro.compare_rdms(neuro.rdm(own, warn=False), each, method) for each in (others, apart)])
    return dict(zip(("other_mice", "plain_distance"), np.nanmean(scores, axis=0).tolist(), strict=True))


def _apart(distances: Sequence[float]) -> np.ndarray:
    return np.abs(np.subtract.outer(distances, distances))


def _simulate(
    evaluation: Evaluation, distances: Sequence[float], zero_mm: float, repeats: int, rhythm: Mapping[str, Any]
) -> tuple[Manifest, str]:
    """The trials, with the average animal, the clock and the frame of the networks' training set, and where 0 lies."""
    run = evaluation.seeds[0].run
    layout = run.manifest.layout
    if layout.array.split()[:1] == ["rat"]:
        raise InputError(
            f"{run.path} was trained on a rat's whiskers, and these recordings are of mice. Simulate a training set "
            "with array=mouse, and train on that."
        )
    recipe = Recipe.from_dict(run.manifest.recipe)
    whole = recipe.array.whole
    if rhythm["frequency_hz"] is None:
        rhythm = {**rhythm, "frequency_hz": FREQUENCIES_HZ[whole.whisks_like]}
    side = 1 if max(recipe.array.sides) > 0 else -1
    outermost = int(np.argmax(side * whole.base[:, 0]))
    folder = evaluation.out / FOLDER
    table = Table("trials", "", "", ["stimulus", "mesh", "follicle", "x_mm", "frequency_hz", "phase_deg"], [])
    clock = {"duration": layout.samples / layout.rate, "rate": layout.rate, "frame": layout.frame}
    protocol = TrialProtocol.for_array(
        recipe.array, table=folder / path_of(table), approach="right" if side > 0 else "left", **clock, **rhythm
    )
    rows = [
        [f"{each:g}", "wall", whole.names[outermost], side * (each + zero_mm), frequency, repeat * _GOLDEN_DEG % 360]
        for each in distances
        for repeat, frequency in enumerate(np.linspace(*protocol.ranges["frequency_hz"], repeats).tolist())
        if each + zero_mm > 0
    ]
    folder.mkdir()
    save(replace(table, rows=rows), folder)
    plan = TrialPlan.of(replace(recipe, protocol=protocol, variation=Variation()), evaluation.seed)
    manifest = make_dataset(plan, folder).manifest
    assert manifest is not None
    where = "at"
    if zero_mm:
        where = f"{abs(zero_mm):g} mm {'outward' if zero_mm > 0 else 'inward'} of"
    zero = (
        f"Its distance 0 lies {where} the base of {whole.names[outermost]}, the most lateral follicle, and so "
        f"{side * whole.base[outermost, 0] + zero_mm:.1f} mm from the midline."
    )
    return manifest, zero


def _touched(walls: Manifest) -> dict[float, int]:
    """How many whiskers reach the wall at each distance."""
    found: dict[float, Any] = {}
    for example in Sweeps(walls, "train"):
        assert example.touching is not None
        distance = float(example.object_id)
        found[distance] = found.get(distance, False) | example.touching.any(axis=(0, 1))
    return {distance: int(whiskers.sum()) for distance, whiskers in found.items()}


def _write_recordings(
    out: Path, mice: Mapping[str, Mouse], distances: Sequence[float], chosen: Sequence[float]
) -> tuple[str, str]:
    """The mice and plain distance at the chosen distances, as tables that any ranking can read."""
    rows = [
        [name, f"{distance:g}", unit, rate]
        for name, mouse in mice.items()
        for distance in chosen
        for unit, rate in zip(mouse.units, mouse.rates[list(distances).index(distance)].tolist(), strict=True)
    ]
    rates = Table("wall_rates", "", "", ["animal", "stimulus", "unit", "rate"], rows)
    apart = matrix_table("distance", "", "stimulus", [f"{each:g}" for each in chosen], _apart(chosen))
    for table in rates, apart:
        save(table, out)
    return str(out / path_of(rates)), str(out / path_of(apart))
