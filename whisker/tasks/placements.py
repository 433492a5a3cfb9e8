"""Drawing and counting the contacts of each placement in a table of trials, so that a mistake shows before the job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sim
from sim.protocols.trial_runner import TrialRunner
from sim.protocols.trial_table import NOTHING, Placement, Trial
from whisker.errors import InputError
from whisker.figures.scene import PLACEMENTS_A_PAGE, placements_figure
from whisker.figures.style import save_figure, short
from whisker.generation.scene import Scene
from whisker.generation.trials import TrialPlan, trial_scene
from whisker.jobs.job import Outcome
from whisker.progress import progress_bar
from whisker.report.content import Table, counted, listed
from whisker.report.files import path_of, save
from whisker.workers import Workers

MOST_BEFORE_A_JOB = 60
"""``task=dataset`` checks this many placements, beginning with one of each stimulus. ``task=draw`` checks them all."""

_SAMPLES = 220
_SHOWN = 5


class PlacementRow(NamedTuple):
    """One row of the table of placements."""

    line: int
    stimulus: str
    mesh: str
    size_mm: str
    whiskers_touched: int | None
    share_of_time: float | None
    names: str
    problem: str
    figure: str

    @property
    def is_missed(self) -> bool:
        """Whether there is an object, and no whisker touches it."""
        return not self.whiskers_touched and self.mesh != NOTHING


def check_placements(plan: TrialPlan, out: Path, workers: int, most: int | None = None) -> Outcome:
    """Run the first trial of each placement on the rod engine, and draw it. Raises if any cannot be simulated."""
    firsts: dict[Any, Trial] = {}
    for trial in plan.trials:
        firsts.setdefault((trial.stimulus, trial.placement), trial)
    by_repeat = sorted(firsts.values(), key=lambda trial: trial.repeat)
    protocol, rig = plan.recipe.protocol, plan.recipe.rig
    if most is not None:  # in a session nearly every trial is a placement, and drawing one costs more than running it
        by_repeat = [trial for trial in by_repeat if trial.start_s is None or trial.repeat < PLACEMENTS_A_PAGE]
    longest = plan.recipe.longest or protocol.samples
    if longest > _SAMPLES:
        duration = longest / protocol.rate
        protocol = protocol.with_clock(duration, _SAMPLES / duration)
    recipe = replace(plan.recipe, protocol=protocol, engine=sim.RodEngine(friction=rig.engine.friction))
    recipe.warm_up()
    instant = TrialRunner(protocol.with_clock(1e-3, 1000), recipe.rig, plan.seed)
    chosen = {trial.number for trial in (*by_repeat[:most], *islice(_bad_starts(instant, plan.trials), _SHOWN))}
    trials = [plan.trials[number] for number in sorted(chosen)]
    pages = [trials[start : start + PLACEMENTS_A_PAGE] for start in range(0, len(trials), PLACEMENTS_A_PAGE)]
    (out / "figures").mkdir(exist_ok=True)
    for stale in out.glob("figures/placements_*.png"):  # of an attempt that had a mistake
        stale.unlink()
    rows: list[PlacementRow] = []
    calls = [(_page, page, out / "figures" / f"placements_{n:02d}.png") for n, page in enumerate(pages, 1)]
    runner = TrialRunner(protocol, recipe.rig, plan.seed)
    with Workers(min(workers, len(pages)), runner) as pool, progress_bar("Placements", len(trials)) as bar:
        for _, found in pool.run(calls):
            rows += found
            bar.update(len(found))
    rows.sort(key=lambda row: row.line)
    table = Table("placements", "", "", list(PlacementRow._fields), [list(row) for row in rows])
    save(table, out)

    where = f"{out / 'figures'}, and listed in {out / path_of(table)}"
    problems = [row.problem for row in rows if row.problem]
    if problems:
        raise InputError(
            f"{len(problems)} of {counted(len(rows), 'placement')} cannot be simulated. They are drawn in {where}. "
            f"The first:\n{problems[0]}"
        )
    counts = [row.whiskers_touched or 0 for row in rows]
    lines = [f"drawings of {counted(len(rows), 'placement')} in {where}"]
    lines.append(f"  Whiskers touched: {min(counts)} to {max(counts)} of {len(rig.array)}")
    untouched = [f"{row.stimulus} (line {row.line})" for row in rows if row.is_missed]
    if untouched:
        lines.append(f"  No whisker touches {listed(untouched)}. If one should, check pose and unit.")
    if len(trials) < len(firsts):
        lines.append(f"  There are {len(firsts) - len(trials):,} more placements. task=draw draws them all.")
    metrics = {"objects": len(plan.objects.objects), "sweeps": len(rows), "skipped": 0}
    return Outcome(metrics | {"placements": len(rows), "untouched": len(untouched)}, ["\n".join(lines)])


def _bad_starts(instant: TrialRunner, trials: Sequence[Trial]) -> Iterator[Trial]:
    """Trials whose object starts through a whisker, one for each row. Other angles can do that to a sound placement."""
    seen, failed = set(), set()
    for trial in sorted(trials, key=lambda trial: trial.placement.mesh):
        placement = trial.placement
        start = (placement, *instant.whisking(trial).items())
        arrives = placement.approach or instant.protocol.approach
        if not (arrives or placement.mesh == NOTHING or start in seen or trial.line in failed):
            seen.add(start)
            try:
                instant.run(replace(trial, duration_s=None))
            except (InputError, sim.SimulationError):
                failed.add(trial.line)
                yield trial


def _page(runner: TrialRunner, trials: list[Trial], path: Path) -> list[PlacementRow]:
    rows, scenes, captions = [], [], []
    names = np.array(runner.rig.array.names)
    for trial in trials:
        placement = trial.placement
        sides = runner.mesh(placement).extents * placement.scale
        size = "" if placement.mesh == NOTHING else " × ".join(f"{float(f'{side:.3g}'):g}" for side in sides)
        about = trial.line, trial.stimulus, Path(placement.mesh).name, size
        try:
            scene = trial_scene(runner, trial, runner.run(trial, shapes=True))
        except (InputError, sim.SimulationError) as error:
            scene, problem = _unbent(runner, trial), str(error)
            rows.append(PlacementRow(*about, None, None, "", problem, path.name))
            verdict = short(problem.partition(f"({trial.stimulus}): ")[2].partition(". ")[0], 70)
        else:
            touched = scene["touching"].any(axis=0)
            share = round(float(scene["touching"].any(axis=1).mean()), 3)
            rows.append(PlacementRow(*about, int(touched.sum()), share, " ".join(names[touched]), "", path.name))
            verdict = f"{touched.sum()} of {counted(len(names), 'whisker')} touched"
        offset = ", ".join(f"{value:g}" for value in placement.offset)
        pose = f"{short(about[2])}, {size} mm, at ({offset}) mm from {placement.follicle}" if size else "In air"
        scenes.append(scene)
        captions.append(f"{short(trial.stimulus)} (line {trial.line}): {verdict}\n{pose}")
    wrong = [row.is_missed for row in rows]
    save_figure(placements_figure(scenes, captions, wrong), path, dpi=130, pdf=False)
    return rows


def _unbent(runner: TrialRunner, trial: Trial) -> Scene:
    """The object where the table puts it, among whiskers that do not feel it."""
    in_air = replace(trial, placement=Placement(NOTHING, trial.placement.follicle))
    scene = trial_scene(runner, trial, runner.run(in_air, shapes=True))
    first = {name: scene[name][:1] for name in ("nodes", "contacts", "touching", "signals")}
    return scene | first | {"poses": runner.path(trial).object_poses[:1]}
