"""What a user says about their files, where the files themselves do not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from neuro.errors import some
from neuro.recordings.bins import MOST_BINS_PER_FRAME
from neuro.recordings.likelihoods import LIKELIHOODS
from sim.tables.names import ignore_list, ignore_setting, is_ignored, is_left_out
from whisker.checks import a_list, number, one_of, pairs, whole_number
from whisker.errors import InputError
from whisker.readers.vocabulary import NAMES, TIME_UNITS


@dataclass(frozen=True)
class ReadOptions:
    """The options of every reader of recordings. conf/dataset/recording.yaml describes them."""

    PREFIX: ClassVar[str] = "dataset."
    """What comes before an option's name on the command line."""

    names: Mapping[str, Any] = field(default_factory=dict)
    time_unit: str | None = None
    frame_rate: float | None = None
    grey: float | str | None = None
    bar_width_deg: float | None = None
    spatial_axes: int | None = None
    eye: bool = True
    eye_unit: str | None = None
    sample_rate: float | None = None
    intervals: str | Sequence[str] | None = None
    where: Mapping[str, Any] | None = None
    units: Mapping[str, Any] | None = None
    keep_noise: bool = False
    ignore: Sequence[str] | None = None
    likelihood: str | None = None
    response_rate: float | None = None
    response_axes: Sequence[str] | None = None
    image_size: int | str | Sequence[int] | None = None
    image_order: str | None = None
    image_fit: str | None = None
    colour: bool = False
    bins_per_frame: int | None = None

    def named(self, role: str) -> list[str]:
        """The variables or columns that the user gave this role."""
        return list(ignore_list(self.names.get(role)))

    def naming(self, role: str) -> str:
        """The option that names the variable with this role."""
        return f"{self.PREFIX}{role}" if role in ("label", "onset") else f"{self.PREFIX}names.{role}"

    def hides(self, name: str) -> bool:
        """Whether something is to be left unread. The pattern ``*`` hides nothing, and only lifts `refuse`."""
        return is_left_out(name, self.ignore)

    def finds(self, role: str, name: str, path: Path) -> bool:
        """Whether a variable of a file gets the role that its name stands for. See `first_release` for when not."""
        return True

    def reads(self, part: str) -> bool:
        """Whether to read a part such as ``"empty rows"`` or ``"probes"``, which the first release passed over."""
        return True

    def refuse(self, name: str, problem: str, remedy: str = "To leave it out") -> None:
        """Raise an error about something that could change the result, unless the user said to ignore it."""
        if not is_ignored(name, self.ignore):
            setting = ignore_setting(f"{self.PREFIX}ignore", [*ignore_list(self.ignore), name])
            raise InputError(f"{problem} {remedy}, add {setting}.")

    def reconcile(self, option: str, in_file: Any) -> Any:
        """The value that the file or the user gives. They may not disagree."""
        given = getattr(self, option)
        if given is None or in_file is None:
            return in_file if given is None else given
        if isinstance(given, str) or isinstance(in_file, str):
            agree = given == in_file
        else:
            # An error of one part in a million in the sample rate moves a spike by 4 ms in an hour.
            agree = np.isclose(given, in_file, rtol=1e-9 if option == "sample_rate" else 0.01)
        if not agree:
            raise InputError(
                f"It gives {option} as {in_file}, but {self.PREFIX}{option}={given}. Leave the option off."
            )
        return in_file


Options = TypeVar("Options", bound=ReadOptions)


def checked(options: Options) -> Options:
    """The options, if each has a value that it may have."""
    prefix = options.PREFIX
    for name in "eye", "keep_noise", "colour":
        one_of(prefix + name, getattr(options, name), (True, False))
    choices: dict[str, Sequence[Any]] = {
        "time_unit": TIME_UNITS,
        "eye_unit": ("bars", "pixels", "degrees"),
        "spatial_axes": (0, 1, 2),
        "likelihood": LIKELIHOODS,
        "image_fit": ("stretch", "crop", "pad", "centre"),
    }
    for name, valid in choices.items():
        if getattr(options, name) is not None:
            one_of(prefix + name, getattr(options, name), valid)
    for name in "frame_rate", "sample_rate", "response_rate", "bar_width_deg":
        if getattr(options, name) is not None:
            number(prefix + name, getattr(options, name), 1e-6)
    if options.bins_per_frame is not None:
        whole_number(f"{prefix}bins_per_frame", options.bins_per_frame, 1, MOST_BINS_PER_FRAME)
    if options.grey not in (None, "mean"):
        number(f"{prefix}grey", options.grey, -1e30)
    size = options.image_size
    if size not in (None, "full"):
        for side in size if isinstance(size, list | tuple) and len(size) == 2 else [size]:
            if type(side) is not int or not 1 < side <= 4096:
                raise InputError(
                    f"{prefix}image_size={size} must be the pixels along the longer side, from 2 to 4096, or a height "
                    "and a width such as [36,64], or full."
                )
    if options.response_axes is not None:
        a_list(f"{prefix}response_axes", options.response_axes)
    pairs(f"{prefix}where", options.where, "{outcome:correct}")
    pairs(f"{prefix}units", options.units, "{quality:good}")
    names = pairs(f"{prefix}names", options.names, "{stimulus:bars}")
    unknown = [role for role in names if role not in NAMES]
    if unknown:
        raise InputError(f"{prefix}names has no {some(unknown)}. It takes {', '.join(NAMES)}.")
    order = options.image_order
    return replace(options, names=names, image_order=None if order is None else str(order))
