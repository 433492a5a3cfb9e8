"""Checking and simulating the trials of a `TrialProtocol`."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sim.bout import Bout
from sim.engine import Engine
from sim.errors import InputError, SimulationError, WhiskerFailure
from sim.motion import Motion
from sim.objects.apparatus import APPARATUS
from sim.objects.file_contents import FileContents
from sim.objects.mesh import Mesh
from sim.objects.mesh_files import read_mesh_file
from sim.objects.texture_names import TextureName
from sim.protocol import MAX_SAMPLES, Rig
from sim.protocols.trial_choice import check_object_times, held_out, renumbered, while_tracked
from sim.protocols.trial_columns import TrialColumns
from sim.protocols.trial_meshes import check_mesh_size, check_mesh_unit
from sim.protocols.trial_table import COLUMNS, NOTHING, Placement, Trial, trials_from_columns
from sim.protocols.trials import TrialProtocol
from sim.simulation import with_defaults
from sim.tables.names import some_names
from sim.variation import varied_rig
from sim.whiskers.array import Floats, WhiskerArray
from sim.whiskers.mechanics import Mechanics
from sim.whisking.kinematics import AIR, APPROACHES, RHYTHM, Whisking

log = logging.getLogger(__name__)

_MESHES_KEPT = 16


@dataclass(frozen=True, eq=False)
class TrialRunner:
    """Runs a protocol's trials on one rig. ``seed`` decides the whisking wherever the protocol gives a range.

    Once `trials` has been called, ``left_out`` says why any of the table's are missing, by their ids.
    """

    protocol: TrialProtocol
    rig: Rig
    seed: int = 0
    left_out: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _meshes: dict[Any, Mesh] = field(default_factory=dict, init=False, repr=False)
    _files: dict[str, FileContents] = field(default_factory=dict, init=False, repr=False)
    _bodies: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def trials(self, animals_differ: bool = False) -> tuple[Trial, ...]:
        """The table's trials, once every mesh and table of angles that it names has proved usable.

        There is a warning if some will be copies of others, unless each is to be run on an animal of its own.
        """
        trials = self._usable_trials()
        rows = {trial.line: trial for trial in trials}.values()
        firsts = {(self._source(trial.placement), trial.placement.scale): trial for trial in reversed(rows)}
        for trial in firsts.values():
            with self._about(trial):
                self._check_mesh(trial.placement)
        for trial in rows:
            with self._about(trial):
                own = self.whisking(trial)
                if "angles_start_s" in own and "angles" not in own and self.protocol.angles is None:
                    raise InputError("It has angles_start_s, but no angles. Give that column, or protocol.angles=FILE.")
                self._check_length_and_arrival(trial)
                self.movement(trial)
        if not animals_differ:
            self._warn_of_copies(trials)
        return trials

    def _usable_trials(self) -> tuple[Trial, ...]:
        protocol = self.protocol
        options = protocol.ignore, protocol.columns, protocol.constants, protocol.intervals
        table = TrialColumns.read(protocol.table, COLUMNS, *options)
        listed, left_out = trials_from_columns(table, self.rig.array, protocol.repeats, protocol.lenient_tables)
        check_object_times(protocol.table, listed, protocol.duration)
        trials = []
        for whole in listed:
            trial = self._while_tracked(whole.shifted(protocol.shift_mm))
            if trial is None:
                left_out[whole.id] = "the whiskers were not tracked in it"
            elif (trial.duration_s or protocol.duration) < protocol.min_duration_s:
                left_out[whole.id] = "it is shorter than protocol.min_duration_s"
            else:
                trials.append(trial)
        self._report(listed, trials, left_out)
        if protocol.held_out and "split" in table:
            raise InputError(f"{protocol.table} has a column split, so leave protocol.held_out off.")
        return renumbered(held_out(trials, protocol.held_out, self.seed))

    def _while_tracked(self, trial: Trial) -> Trial | None:
        """A trial on the clock of the session's angles is cut to what was tracked of it. Others stay as they are."""
        protocol, own = self.protocol, dict(trial.whisking)
        if trial.start_s is None or protocol.angles is None or own.keys() & {"angles", "angles_start_s"}:
            return trial
        try:
            tracked = protocol.tracked(self.rig.array, protocol.angles)
        except InputError as error:
            if protocol.angles != protocol.table:
                raise
            advice = (
                "If the angles are in another file, give protocol.angles=FILE; for a sinusoid, protocol.angles=none."
            )
            raise InputError(f"{error} {advice}") from None
        return while_tracked(trial, tracked, protocol.samples_of(trial), protocol.rate)

    def _report(self, listed: Sequence[Trial], trials: Sequence[Trial], left_out: dict[str, str]) -> None:
        protocol = self.protocol
        self.left_out.update(left_out)
        reasons = {reason: [id_ for id_ in left_out if left_out[id_] == reason] for reason in left_out.values()}
        account = "; ".join(f"{some_names(ids)} ({reason})" for reason, ids in reasons.items())
        if not trials:
            raise InputError(
                f"{protocol.table}: no trial can be simulated: {account}. Times are in s, and start_time is on the "
                "clock of the tracked angles."
            )
        if left_out:
            log.warning("%s: %d trials are left out: %s.", protocol.table, len(left_out), account)
        lengths = {trial.id: protocol.samples_of(trial) for trial in listed}
        cut = [trial.id for trial in trials if protocol.samples_of(trial) < 0.95 * lengths[trial.id]]
        if cut:
            log.warning(
                "%d of %d trials were tracked only in part, and keep their longest unbroken stretch: %s. "
                "protocol.max_gap_s bridges longer gaps.", len(cut), len(trials), some_names(cut),
            )  # fmt: skip

    def _check_length_and_arrival(self, trial: Trial) -> None:
        samples, placement = self.protocol.samples_of(trial), trial.placement
        if samples > MAX_SAMPLES:
            raise InputError(
                f"It lasts {trial.duration_s:g} s, which is {samples:,} samples; the limit is {MAX_SAMPLES:,}. Times "
                "are in s. For another unit, give a scale: 'protocol.columns={duration_s:[TITLE,0.001]}'."
            )
        is_timed = placement.arrive_s is not None or placement.leave_s is not None
        if is_timed and not (placement.approach or self.protocol.approach):
            raise InputError(
                f"Its object comes or goes, so say from which side: protocol.approach={'|'.join(APPROACHES)}."
            )

    def _check_mesh(self, placement: Placement) -> None:
        mesh = self.mesh(placement)
        if placement.mesh in self._files and not self.protocol.lenient_tables:
            check_mesh_size(mesh, placement)
            check_mesh_unit(mesh, self._files[placement.mesh], placement, self.protocol.ignore)

    def _warn_of_copies(self, trials: Sequence[Trial]) -> None:
        """Nothing in a simulation is random, so trials with the same settings have the same signals."""
        firsts: dict[Any, Trial] = {}
        pairs = ((firsts.setdefault(self._settings(trial), trial), trial) for trial in trials)
        copies = [(first, trial) for first, trial in pairs if first is not trial]
        if not copies:
            return
        first, copy = max(copies, key=lambda pair: pair[0].split != pair[1].split)
        where = f"the repeats of line {copy.line}" if first.line == copy.line else f"lines {first.line} and {copy.line}"
        leak = ""
        if first.split != copy.split:
            leak = f" Those are in {first.split} and {copy.split}, so held-out scores will be too high."
        log.warning(
            "%d of %d trials will be exact copies of others, as with %s.%s To vary them, give a range such as "
            "'protocol.phase_deg=[0,360]' or, with tracked angles, an angles_start_s for each.",
            len(copies), len(trials), where, leak,
        )  # fmt: skip

    def _settings(self, trial: Trial) -> tuple[Any, ...]:
        """Those that have an effect on its signals."""
        own = self.whisking(trial)
        idle: tuple[str, ...] = () if own["amplitude_deg"] else ("frequency_hz", "phase_deg")
        path = own.get("angles", self.protocol.angles)
        if path and self.protocol.tracked(self.rig.array, path).protraction_deg is not None:
            idle = RHYTHM
        return trial.placement, trial.duration_s, *(setting for setting in own.items() if setting[0] not in idle)

    def whisking(self, trial: Trial) -> dict[str, Any]:
        """A trial's own settings, as `WhiskingProtocol.whisking` takes them."""
        return self.protocol.rhythm(self.seed, trial.stimulus, trial.repeat) | dict(trial.whisking)

    def movement(self, trial: Trial, array: WhiskerArray | None = None) -> Whisking:
        """What the follicles and the head do in a trial. ``array`` is the rig's, or that of a drawn animal."""
        return self.protocol.whisking(array or self.rig.array, self.whisking(trial), self.protocol.samples_of(trial))

    def _source(self, placement: Placement) -> tuple[Any, ...]:
        array = self.rig.array.whole
        side = array.sides[array.names.index(placement.follicle)] if placement.mesh in APPARATUS else 1
        return placement.mesh, placement.sizes, side, placement.texture

    def mesh(self, placement: Placement) -> Mesh:
        """In its own units. A built-in shape faces the midline from its follicle's side."""
        source = name, sizes, side, texture = self._source(placement)
        if source not in self._meshes:
            if len(self._meshes) == _MESHES_KEPT:
                self._meshes.clear()
                self._files.clear()
                self._bodies.clear()
            if name in APPARATUS:
                shape = APPARATUS[name](**dict(sizes))
                self._meshes[source] = Mesh(shape.vertices * (side, 1, 1), shape.faces)
            elif name == NOTHING:
                self._meshes[source] = AIR
            else:
                self._meshes[source], self._files[name] = read_mesh_file(name)
            if texture:
                self._meshes[source] = self._meshes[source].textured(TextureName.read(texture).texture())
        return self._meshes[source]

    def path(self, trial: Trial) -> Motion:
        """The object's way through the room, were it there throughout the trial."""
        array, placement = self.rig.array.whole, trial.placement
        duration = self.protocol.samples_of(trial) / self.protocol.rate
        start = array.base[array.names.index(placement.follicle)] + placement.offset
        turn = Rotation.from_euler("ZXY", placement.turn_deg, degrees=True).as_quat()
        moving = min(placement.move_s or duration, duration)
        return Motion.linear(placement.velocity, moving, start, turn, placement.scale)

    def run(self, trial: Trial, shapes: bool = False, animal: Mapping[str, Any] | None = None) -> Bout:
        """Simulate one trial, on the rig or on a draw of a `sim.Variation`. Any error names its line of the table."""
        array, mechanics, engine = varied_rig(self.rig, animal or {})
        placement, source = trial.placement, self._source(trial.placement)
        with self._about(trial):
            mesh, path = self.mesh(placement), self.path(trial)
            whisking = self.movement(trial, array)
            side = placement.approach or self.protocol.approach
            arrival = None
            if placement.mesh != NOTHING and side:
                start = path.object_poses[0]
                arrival = whisking.clear_of(
                    Rotation.from_quat(start[3:]).apply(mesh.vertices * path.scale) + start[:3], side
                )
                if placement.arrive_s is not None or placement.leave_s is not None:
                    path, arrival = _coming_and_going(
                        path, arrival, placement, whisking.duration, self.protocol.travel_s
                    )
            if source not in self._bodies:
                self._bodies[source] = engine.prepare(mesh)
            return whisking.run(engine, self._bodies[source], mechanics, path, self.protocol.frame, arrival, shapes)

    @contextmanager
    def _about(self, trial: Trial) -> Iterator[None]:
        try:
            yield
        except (InputError, SimulationError) as error:
            message = f"{self.protocol.table}, line {trial.line} ({trial.stimulus}): {error}"
            if not isinstance(error, WhiskerFailure):
                raise type(error)(message) from None
            if error.cause == "starts_through" and not (trial.placement.approach or self.protocol.approach):
                message += " That is a column of the table or, for all its rows, protocol.approach."
            raise error.with_message(message) from None


def _coming_and_going(
    path: Motion, away: Floats, placement: Placement, duration: float, travel_s: float
) -> tuple[Motion, Floats | None]:
    """The path of an object that waits ``away`` mm from its place, and any approach that it needs before time 0."""
    arrive_s = -travel_s if placement.arrive_s is None else placement.arrive_s
    leave_s = duration if placement.leave_s is None else placement.leave_s
    turning_points = [*path.times, duration, arrive_s, arrive_s + travel_s, leave_s, leave_s + travel_s]
    times = np.unique(np.clip(turning_points, 0, duration).round(9))
    come, gone = (np.clip((times - start) / travel_s, 0, 1) for start in (arrive_s, leave_s))
    present = come - gone
    poses = path.object_at(times)
    poses[:, :3] += np.outer(1 - present, away)
    return replace(path, times=times, object_poses=poses), present[0] * away if present[0] else None


def run_trials(
    table: str | Path,
    array: WhiskerArray | None = None,
    engine: Engine[Any] | None = None,
    mechanics: Mechanics | None = None,
    seed: int = 0,
    **options: Any,
) -> Iterator[tuple[Trial, Bout]]:
    """Simulate each trial of a table, without making a dataset.

    Parameters
    ----------
    table
        A CSV file, Excel workbook or NWB file with a row for each trial. docs/formats.md lists its columns.
    array, engine, mechanics
        By default the rat's array, the rod engine and the array's measured mechanics.
    seed
        Decides the whisking wherever an option gives a range.
    **options
        Those of `TrialProtocol`, such as ``duration`` in s, ``rate`` in Hz, ``frame`` and ``approach``.

    Returns
    -------
    Each `sim.Trial` with its `sim.Bout`, in order. The table is checked at once, and a trial is run when it is reached.

    Examples
    --------
    >>> import sim
    >>> from pathlib import Path
    >>> _ = Path("trials.csv").write_text("stimulus,mesh,follicle,x_mm,y_mm\\nnear,pole,C2,14,4\\n")
    >>> for trial, bout in sim.run_trials("trials.csv", duration=0.1, approach="right"):
    ...     print(trial.stimulus, bout.signals.shape)
    near (11, 31, 3, 2, 3)
    """
    array, engine, mechanics = with_defaults(array, engine, mechanics)
    protocol = TrialProtocol.for_array(array, table=table, **options)
    runner = TrialRunner(protocol, Rig(array, mechanics, engine), seed)
    return ((trial, runner.run(trial)) for trial in runner.trials())
