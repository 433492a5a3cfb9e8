"""What a user says about their files, where the files themselves do not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whisker.checks import number, one_of
from whisker.errors import InputError

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_SPELLINGS = {
    "s": ("sec", "second", "seconds"),
    "ms": ("msec", "millisecond", "milliseconds"),
    "us": ("μs", "usec", "microsecond", "microseconds"),
    "degrees": ("deg", "degree"),
    "pixels": ("px", "pixel"),
    "bars": ("bar",),
}
UNITS = {spelled: unit for unit, others in _SPELLINGS.items() for spelled in (unit, *others)}
"""The units of time and of eye position, by the ways that files spell them in lower case."""


@dataclass(frozen=True)
class ReadOptions:
    """What the user says of the files. See conf/dataset/recording.yaml."""

    names: Mapping[str, str | None] = field(default_factory=dict)
    time_unit: str | None = None
    frame_rate: float | None = None
    grey: float | str | None = None
    bar_width_deg: float | None = None
    spatial_axes: int | None = None
    eye: bool = True
    eye_unit: str | None = None

    def settle(self, option: str, in_file: Any) -> Any:
        """The value that the file or the user gives. They may not disagree."""
        given = getattr(self, option)
        if given is None or in_file is None:
            return in_file if given is None else given
        same = given == in_file if str in (type(given), type(in_file)) else np.isclose(given, in_file, rtol=0.01)
        if not same:
            raise InputError(f"It gives {option} as {in_file}, but dataset.{option}={given}. Leave the option off.")
        return in_file

    def seconds(self, in_file: str | None = None) -> float:
        """The length of the unit of the file's times."""
        unit = self.settle("time_unit", _unit(in_file))
        if unit not in SECONDS:
            problem = f"{in_file!r} is no unit of time" if in_file else "It does not state the unit of its times"
            raise InputError(f"{problem}. Give dataset.time_unit=s, ms or us.")
        return SECONDS[unit]

    def eye_in_bars(self, eye: np.ndarray | None, unit: str | None, bar_width_deg: float | None) -> np.ndarray | None:
        if eye is None or not self.eye:
            return None
        unit = self.settle("eye_unit", _unit(unit))
        if unit in ("bars", "pixels"):
            return eye
        if unit == "degrees" and bar_width_deg:
            return eye / bar_width_deg
        needed = "dataset.bar_width_deg=" if unit == "degrees" else "its unit, dataset.eye_unit=bars or degrees"
        raise InputError(f"To use its eye position, give {needed}. To ignore it, give dataset.eye=false.")


def _unit(spelled: str | None) -> str | None:
    """None for what is no known unit, which leaves it to the user to state."""
    return UNITS.get(str(spelled).strip().casefold())


def checked(stated: ReadOptions) -> ReadOptions:
    one_of("dataset.eye", stated.eye, (True, False))
    choices: dict[str, list[Any]] = {
        "time_unit": list(SECONDS),
        "eye_unit": ["bars", "pixels", "degrees"],
        "spatial_axes": [0, 1, 2],
    }
    for name, valid in choices.items():
        if getattr(stated, name) is not None:
            one_of(f"dataset.{name}", getattr(stated, name), valid)
    for name, least in {"frame_rate": 1e-6, "bar_width_deg": 1e-6, "grey": -1e30}.items():
        if getattr(stated, name) is not None and (name, getattr(stated, name)) != ("grey", "mean"):
            number(f"dataset.{name}", getattr(stated, name), least)
    return stated
