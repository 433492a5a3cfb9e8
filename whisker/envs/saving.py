"""Episodes as a dataset of trials, to which RDMs, rankings and fits to spikes apply.

The folder ``episodes`` in the dataset has what a lab would bring: a table of trials, the angles and head poses of each,
and any meshes. So the dataset can be simulated again like any other, on other animals too.
"""

from __future__ import annotations

import csv
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sim.bout import FRAMES, Bout
from sim.checks import one_of
from sim.objects.mesh import Mesh
from sim.protocols.trial_runner import TrialRunner
from sim.protocols.trial_table import Trial
from sim.protocols.trials import TrialProtocol
from whisker.checks import is_formula
from whisker.envs.episode import Episode
from whisker.errors import InputError
from whisker.generation.job import make_dataset
from whisker.generation.recipe import Recipe
from whisker.generation.trials import TrialPlan
from whisker.shards.layout import SignalLayout

FOLDER = "episodes"

_HEAD_COLUMNS = ("head_x_mm", "head_y_mm", "head_z_mm", "head_yaw_deg")
_OUTCOME_COLUMNS = ("choice", "correct")


def save_episodes(
    episodes: Episode | Iterable[Episode],
    out: str | os.PathLike[str],
    *,
    stimuli: Sequence[str] | None = None,
    splits: Sequence[str] | None = None,
    frame: str = "follicle",
) -> Path:
    """Store episodes as the trials of a new dataset, with the very loads that the agent met.

    Parameters
    ----------
    episodes
        Of environments with the same whiskers, engine, rate and coupling. Trials are numbered from 0 in this order.
    out
        A new folder.
    stimuli
        A label for each episode, by which recordings are matched to it and responses are averaged. By default it is
        the object's id, or the quarter of its range in which the pole stood.
    splits
        ``train``, ``val``, ``dev`` or ``test`` for each episode. By default nothing is held out.
    frame
        The axes of the signals: each ``follicle``'s own, or the ``head``'s.

    Returns
    -------
    Path
        The dataset's folder, for `whisker.open_sweeps`, ``dataset.path=`` or ``stimuli=``.

    Examples
    --------
    >>> import gymnasium, whisker, whisker.envs
    >>> envs = gymnasium.make_vec("Vibrissa/Pole-v0", num_envs=3, duration=0.02)
    >>> _ = envs.reset(seed=0)
    >>> for _ in range(3):
    ...     _ = envs.step(envs.action_space.sample())
    >>> trials = whisker.open_sweeps(whisker.envs.save_episodes(envs.finished, "played"))
    >>> len(trials), trials[0].signals.shape
    (3, (1, 20, 5, 3, 2, 3))
    """
    episodes = list(episodes) if isinstance(episodes, Iterable) else [episodes]
    folder = Path(out).expanduser().absolute()
    one_of("frame", frame, FRAMES)
    _check(episodes, {"stimuli": stimuli, "splits": splits})
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds something. Give a new folder.")
    (folder / FOLDER).mkdir(parents=True)
    try:
        table = _write_table(episodes, folder / FOLDER, stimuli, splits)
        make_dataset(_plan(episodes, table, frame), folder)
    except BaseException:
        shutil.rmtree(folder)  # all of it was made here, and the episodes are still in memory
        raise
    return folder


def _check(episodes: list[Episode], labels: Mapping[str, Sequence[str] | None]) -> None:
    if not episodes or not all(isinstance(episode, Episode) for episode in episodes):
        raise InputError("Give a list of one episode or more, such as [env.unwrapped.finished].")
    if not all(episode.actions or episode.failure for episode in episodes):
        raise InputError(
            "An episode has only just been reset, and the agent has not acted in it. The one that ended before the "
            "reset is env.unwrapped.finished, or in envs.finished."
        )
    for name, given in labels.items():
        if given is not None and (isinstance(given, str) or len(given) != len(episodes)):
            raise InputError(f"{name} must have an entry for each of the {len(episodes)} episodes.")
    if any(episode.shown.mesh.coating is not None for episode in episodes):
        raise InputError(
            "Episodes with textured objects cannot be saved as a dataset, whose mesh files would be smooth. Keep the "
            "loads from each episode.bout()."
        )
    tasks = dict.fromkeys(episode.task for episode in episodes)
    kinds = {(SignalLayout.of(*task.rig[:2], rate=task.rate), task.rig.engine, task.coupling) for task in tasks}
    if len(kinds) > 1:
        raise InputError("These episodes differ in their whiskers, engine, rate or coupling. Save each kind apart.")


def _write_table(
    episodes: list[Episode], folder: Path, stimuli: Sequence[str] | None, splits: Sequence[str] | None
) -> Path:
    meshes: dict[tuple[Mesh, float], str] = {}
    is_ragged = len({episode.loop.samples for episode in episodes}) > 1
    rows = []
    for number, episode in enumerate(episodes):
        task, shown = episode.task, episode.shown
        array = task.rig.array
        follicle = int(np.linalg.norm(array.base - task.pad, axis=1).argmin())
        x, y, z = (shown.position_mm - array.base[follicle]).tolist()
        row = {"trial": number, "stimulus": shown.stimulus if stimuli is None else stimuli[number]}
        row |= {"class": task.classes[shown.label], **(shown.columns or _mesh_columns(episode, folder, meshes))}
        row |= {"follicle": array.names[follicle], "x_mm": x, "y_mm": y, "z_mm": z, "yaw_deg": shown.yaw_deg}
        row["angles"] = _write_angles(episode, folder / f"angles_{number}.csv").name
        if is_ragged:
            row["duration_s"] = episode.loop.samples / task.rate
        if splits is not None:
            row["split"] = splits[number]
        if episode.answer is not None:
            outcome = task.classes[episode.answer], int(episode.answer == shown.label)
            row |= dict(zip(_OUTCOME_COLUMNS, outcome, strict=True))
        rows.append(row)
    formulas = [cell for row in rows for cell in row.values() if is_formula(cell)]
    if formulas:
        label = formulas[0]
        # An apostrophe in front would change the label, since this table is read back.
        raise InputError(f"A spreadsheet would run the label {label!r} in trials.csv. Begin it with a letter or digit.")
    with (folder / "trials.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "trials.csv"


def _mesh_columns(episode: Episode, folder: Path, written: dict[tuple[Mesh, float], str]) -> dict[str, str]:
    """The cells that name an object's mesh, which is written at its size the first time that it is met."""
    mesh, scale = key = episode.shown.mesh, episode.shown.scale
    if key not in written:
        written[key] = f"mesh_{len(written)}.obj"
        with (folder / written[key]).open("w", encoding="utf-8") as file:
            np.savetxt(file, mesh.vertices * scale, "v %.17g %.17g %.17g")
            np.savetxt(file, mesh.faces + 1, "f %d %d %d", footer="End of File")
    return {"mesh": written[key], "unit": "mm"}


def _write_angles(episode: Episode, path: Path) -> Path:
    """Each whisker's protraction and the head's pose, at every key of the simulation and half way between keys."""
    whisking = episode.loop.whisking()
    times = np.linspace(0, whisking.duration, 2 * len(whisking.key_times) - 1)  # a bout's angles are in between
    moved = whisking.moved(times)
    count = len(whisking.array)
    moved[:, [*range(count), -1]] *= 180 / np.pi
    titles = "time_s", *(f"{name}_deg" for name in whisking.array.names), *_HEAD_COLUMNS
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerow(titles)
        np.savetxt(file, np.column_stack([times, moved]), "%.10g", delimiter=",")
    return path


def _plan(episodes: list[Episode], table: Path, frame: str) -> TrialPlan:
    task = episodes[0].task
    array, mechanics, engine = task.rig
    clock = {"duration": episodes[0].loop.samples / task.rate, "rate": task.rate}
    as_written = {"angle_zero": "rest", "angle_unit": "deg", "smooth_hz": 0, "glitch_s": 0}
    protocol = TrialProtocol.for_array(array, table=table, frame=frame, coupling=task.coupling, **clock, **as_written)
    plan = TrialPlan.of(Recipe(array, mechanics, protocol, engine))
    return _PlayedPlan(**{each.name: getattr(plan, each.name) for each in fields(plan)}, episodes=episodes)


@dataclass(frozen=True, eq=False, kw_only=True)
class _PlayedRunner(TrialRunner):
    """Gives each trial's signals as they were in its episode. Only a picture of one needs it simulated again."""

    episodes: list[Episode] = field(repr=False)

    def run(self, trial: Trial, shapes: bool = False, animal: Mapping[str, Any] | None = None) -> Bout:
        return super().run(trial, shapes, animal) if shapes else self.episodes[trial.number].bout(self.protocol.frame)


@dataclass(frozen=True, kw_only=True)
class _PlayedPlan(TrialPlan):
    episodes: list[Episode] = field(repr=False)

    @cached_property
    def runner(self) -> TrialRunner:
        return _PlayedRunner(self.recipe.protocol, self.recipe.rig, self.seed, episodes=self.episodes)
