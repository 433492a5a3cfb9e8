"""The variables of a dataset of trials: the columns of its table, and what follows from them."""

import inspect
import math
from collections.abc import Callable
from functools import cache, cached_property
from itertools import takewhile
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import sim
from sim.objects.apparatus import APPARATUS
from sim.protocols.trial_columns import Value
from sim.protocols.trial_runner import TrialRunner
from sim.protocols.trial_table import NOTHING, Placement, Trial
from sim.tables import name_key, name_words
from sim.variation import varied_rig
from sim.whiskers.array import Floats, follicle_frames
from whisker.errors import InputError
from whisker.generation.recipe import Recipe
from whisker.generation.trials import TrialPlan
from whisker.generation.variables import (
    FULL_TURN_DEG,
    DatasetVariable,
    component,
    orientation_variables,
    position_variables,
    rhythm_variables,
    stored_variables,
)
from whisker.shards.manifest import Manifest
from whisker.shards.reader import Example, Sweeps

_ANGLE_UNITS = dict.fromkeys(("deg", "degree", "degrees"), "deg") | dict.fromkeys(("rad", "radian", "radians"), "rad")
_PERIODS = {"deg": FULL_TURN_DEG, "rad": math.tau}
_UNITS = {"mm": "mm", "cm": "cm", "m": "m", "um": "µm", "μm": "µm", "s": "s", "ms": "ms", "hz": "Hz", "mn": "mN"}
_UNITS |= _ANGLE_UNITS | {"per": "1"}
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_POINTS_ON_A_WHISKER = 200


class TrialVariables:
    """Finds the values of a dataset's variables."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self._protocol = manifest, manifest.recipe["protocol"]
        stored = (trial for record in manifest.objects for trial in record.source["trials"])
        self._by_number = {trial["number"]: Trial.from_dict(trial) for trial in stored}

    def known(self) -> list[DatasetVariable]:
        """All but the user's own columns."""
        variables = stored_variables(self.manifest)
        variables += position_variables(self._of_objects(lambda placement: placement.offset, 3))
        variables.append(DatasetVariable("along_whisker_mm", "mm", self._along_whisker))
        variables += orientation_variables(self._of_objects(lambda placement: placement.turn_deg, 3))
        variables.append(DatasetVariable("curvature_per_mm", "1/mm", component(self._of_objects(_curvature, 1), 0)))
        for name in ("diameter", "length", "height", "radius"):
            variables.append(DatasetVariable(f"{name}_mm", "mm", self._size(name)))
        velocities = self._of_objects(lambda placement: placement.velocity, 3)
        for axis, letter in enumerate("xyz"):
            variables.append(DatasetVariable(f"v{letter}_mm_s", "mm/s", component(velocities, axis)))
            variables.append(DatasetVariable(f"head_v{letter}_mm_s", "mm/s", component(self._head_velocities, axis)))
        variables.append(DatasetVariable("move_s", "s", self._move_s))
        variables.append(DatasetVariable("duration_s", "s", self._durations))
        for name in ("arrive_s", "leave_s"):
            variables.append(DatasetVariable(name, "s", component(self._of_objects(attrgetter(name), 1), 0)))
        variables.append(DatasetVariable("angles_start_s", "s", self._angles_starts))
        return variables + rhythm_variables(cache(self._rhythms))

    @cached_property
    def own_titles(self) -> tuple[str, ...]:
        """Of the table's further columns."""
        return tuple(title for title, _ in next(iter(self._by_number.values())).columns)

    def own_column(self, name: str) -> DatasetVariable | None:
        """The further column of this name, if the table had one."""
        title = next((title for title in self.own_titles if name_key(title) == name_key(name)), None)
        if title is None:
            return None
        numbers = {number: _as_number(title, dict(trial.columns)[title]) for number, trial in self._by_number.items()}
        unit, doubt = unit_in_title(title), ""
        period, given = _PERIODS.get(unit), [value for value in numbers.values() if math.isfinite(value)]
        if not unit:
            doubt = "its title does not end in a unit, such as _mm or _deg"
        elif period and given and np.ptp(given) > 1.001 * period:
            doubt = "its values span more than a full turn"
        return DatasetVariable(
            title, unit, lambda sweeps: np.array([numbers[each.number] for each in self._trials(sweeps)]), period, doubt
        )

    def _trials(self, sweeps: Sweeps) -> list[Trial]:
        return [self._by_number[number] for number in sweeps.columns()["group"].tolist()]

    def _of_objects(self, find: Callable[[Placement], Any], width: int) -> Callable[[Sweeps], Floats]:
        """A function that gives ``(example, width)``, with NaN for the trials in air."""

        def values(sweeps: Sweeps) -> Floats:
            found = np.full((len(sweeps), width), np.nan)
            for example, trial in enumerate(self._trials(sweeps)):
                if trial.placement.mesh != NOTHING:
                    found[example] = find(trial.placement)
            return found

        return values

    def _size(self, name: str) -> Callable[[Sweeps], Floats]:
        return component(self._of_objects(lambda placement: _sizes(placement).get(name, np.nan), 1), 0)

    def _durations(self, sweeps: Sweeps) -> Floats:
        return np.array([trial.duration_s or self._protocol["duration"] for trial in self._trials(sweeps)])

    def _move_s(self, sweeps: Sweeps) -> Floats:
        def own(placement: Placement) -> float:
            return (placement.move_s or np.inf) if any(placement.velocity) else 0.0

        return np.minimum(self._of_objects(own, 1)(sweeps)[:, 0], self._durations(sweeps))

    def _head_velocities(self, sweeps: Sweeps) -> Floats:
        usual = self._protocol["head_velocity_mm_s"]
        return np.array([dict(each.whisking).get("head_velocity_mm_s", usual) for each in self._trials(sweeps)], float)

    def _angles_starts(self, sweeps: Sweeps) -> Floats:
        return np.array([dict(each.whisking).get("angles_start_s", np.nan) for each in self._trials(sweeps)])

    def _rhythms(self, sweeps: Sweeps) -> list[dict[str, float]]:
        """A trial with tracked angles has no sinusoid."""
        records = sweeps.records(np.arange(len(sweeps)))
        tracked = (dict(trial.whisking).get("angles", self._protocol["angles"]) for trial in self._trials(sweeps))
        return [{} if angles else record["whisking"] for record, angles in zip(records, tracked, strict=True)]

    @cached_property
    def _runner(self) -> TrialRunner:
        recipe = Recipe.from_dict(self.manifest.recipe, sim.RodEngine())  # only for its geometry: nothing is simulated
        return TrialPlan.from_manifest(self.manifest, recipe).runner

    def _along_whisker(self, sweeps: Sweeps) -> Floats:
        pairs = zip(self._trials(sweeps), Sweeps(self.manifest, sweeps.split, whole=True), strict=True)
        return np.array([pole_along_whisker(self._runner, trial, example) for trial, example in pairs])


def _as_number(title: str, value: Value) -> float:
    if not isinstance(value, str):
        return math.nan if value is None else value
    if value.casefold() not in _TRUTHS:
        raise InputError(f"The column {title} holds text, such as {value[:40]!r}, and a variable must be a number.")
    return _TRUTHS[value.casefold()]


def pole_along_whisker(runner: TrialRunner, trial: Trial, example: Example) -> float:
    """How far along its follicle's whisker a pole is met, in mm from the base. NaN unless that whisker touches a pole.

    The whisker is taken unbent, at its angles in the first sample with a touch. The point on it is the one that lies
    as far from the base as the pole does, both measured at right angles to the pole. That point hardly moves as the
    whisker sweeps on, so the answer does not depend on how soon after the touch a sample falls.
    """
    placement = trial.placement
    if placement.mesh != "pole" or placement.follicle not in runner.rig.array.names:
        return np.nan
    array = varied_rig(runner.rig, example.latents).array
    assert example.touching is not None and example.angles_deg is not None
    whisker = array.names.index(placement.follicle)
    touches = np.flatnonzero(example.touching[0, :, whisker])
    if not len(touches):
        return np.nan
    centre, axis = _pole_on_the_head(runner, trial, (touches[0] + 0.5) / runner.protocol.rate)

    theta, phi, zeta = np.radians(example.angles_deg[0, touches[0], whisker], dtype=np.float64)
    side = array.sides[whisker]
    turn = follicle_frames(side * theta, phi, side * zeta) @ array.frames[whisker].T
    arcs = np.linspace(0, array.length[whisker], _POINTS_ON_A_WHISKER)
    points = (array.centreline(whisker, arcs) - array.base[whisker]) @ turn.T
    reach = np.maximum.accumulate(np.linalg.norm(np.cross(points, axis), axis=1))
    return float(np.interp(np.linalg.norm(np.cross(centre - array.base[whisker], axis)), reach, arcs))


def _pole_on_the_head(runner: TrialRunner, trial: Trial, time: float) -> tuple[Floats, Floats]:
    """The pole's centre and its direction at a time, in the frame of the head, which may have moved."""
    pose = runner.path(trial).object_at(np.array([time]))[0]
    whisking = runner.movement(trial)
    shifts, turns = whisking.head_poses(np.array([0.0, time]))
    vectors = np.array([pose[:3] - shifts[1], Rotation.from_quat(pose[3:]).apply((0, 0, 1))])
    centre, axis = vectors if turns is None else turns[1].inv().apply(vectors)
    return centre, axis


def _sizes(placement: Placement) -> dict[str, float]:
    """The arguments of a built-in shape, with the defaults for those that its row leaves out."""
    return _default_sizes(placement.mesh) | dict(placement.sizes) if placement.mesh in APPARATUS else {}


@cache
def _default_sizes(shape: str) -> dict[str, float]:
    return {name: parameter.default for name, parameter in inspect.signature(APPARATUS[shape]).parameters.items()}


def _curvature(placement: Placement) -> float:
    """Of the face that a built-in shape turns to the animal, per mm. A hollow is negative. A mesh file has none."""
    sizes = _sizes(placement)
    match placement.mesh:
        case "pole":
            return 2 / sizes["diameter"]
        case "wall":
            return 0.0
        case "convex":
            return 1 / sizes["radius"]
        case "concave":
            return -1 / (sizes["radius"] - sizes["thickness"])
    return np.nan


def unit_in_title(title: str) -> str:
    """The unit that a column's title ends in, such as ``mm/s`` for ``Speed (mm/s)``. It is empty if there is none."""
    words = name_words(title.casefold().replace("°", " deg"))[1:] or name_words(title)[1:]
    last = list(takewhile(_UNITS.__contains__, reversed(words)))[::-1]
    unit = "/".join(_UNITS[word] for word in last).replace("/1/", "/")
    return "" if unit.endswith("1") else unit
