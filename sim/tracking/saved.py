"""What the reader of a format finds in a file, and the one way from that to a `Tracking`.

A reader passes on only what its file says. Whatever is still open is taken from the options, or asked for.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError
from sim.files.variables import FileError, check_size
from sim.tables import is_left_out
from sim.tables.names import some_names
from sim.tracking.names import UNNAMED, label_key, whisker_name
from sim.tracking.options import CURVATURE_SIGNS, CURVATURE_UNITS, ZEROS, TrackingOptions
from sim.tracking.traces import Tracking
from sim.whiskers.array import Floats
from sim.whisking.cleaning import SLOWEST_HZ
from sim.whisking.frames import EvenClock, frame_rate_of, with_lost_frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BETWEEN_BOUTS_S = 1.0
"""Bouts that have no clock in common are laid end to end, this far apart."""


@dataclass(frozen=True)
class SavedSeries:
    """One quantity of one whisker. ``read`` gives its ``(frame,)`` values, and is called at most once.

    ``convention`` is what 0 means for an angle, and which way is positive for a curvature.
    """

    title: str
    read: Callable[[], NDArray[Any]]
    unit: str | None = None
    convention: str | None = None


@dataclass
class SavedWhisker:
    """A whisker under the file's own ``label``. ``about`` helps a user to recognise it."""

    label: str
    angle: SavedSeries
    curvature: SavedSeries | None = None
    touch: SavedSeries | None = None
    about: str = ""


@dataclass
class SavedTracking:
    """The whiskers of a file, with either their ``times`` or the ``frame_numbers``.

    Attributes
    ----------
    kind
        What the file is, for messages.
    bouts
        With frame numbers: the bout of each frame, counted from 0.
    stated_rate
        The frames a second that the file gives beside frame numbers.
    questions
        What the reader needs to be told before any series can be read.
    must_be_named
        Even a single whisker needs a name, since it may not be a whisker at all.
    names
        Names for its labels that are already settled.
    is_measured_here
        Its angles and curvatures were worked out from places in the picture, so their conventions are not the user's.
    draw
        Makes a figure in which the whiskers can be told apart.
    """

    kind: str
    whiskers: list[SavedWhisker]
    times: Floats | None = None
    frame_numbers: NDArray[Any] | None = None
    bouts: NDArray[Any] | None = None
    stated_rate: float | None = None
    head: Floats | None = None
    notes: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    must_be_named: bool = False
    names: dict[str, str] = field(default_factory=dict)
    is_measured_here: bool = False
    draw: Callable[[], Figure] | None = None


class OpenQuestionsError(FileError):
    """A file was understood, but leaves something open. ``plot``, unless it is None, draws the whiskers to be named."""

    plot: Callable[[], Figure] | None = None


def as_tracking(saved: SavedTracking, path: Path, options: TrackingOptions, prefix: str) -> Tracking:
    """The tracking in Vibrissa's conventions. Everything that the user must still say is asked in one message."""
    if saved.is_measured_here and (options.angle_zero not in (None, "mean") or options.curvature_sign):
        raise InputError(
            f"Its angles are worked out from the picture, so {prefix}heading says where 0° points. Leave out "
            f"{prefix}angle_zero and {prefix}curvature_sign."
        )
    named, naming = _names(saved, options, prefix)
    likely = list(named.values()) or saved.whiskers
    questions = [*naming, *saved.questions, *_rate_questions(saved, options, prefix)]
    if options.angle_zero is None and any(whisker.angle.convention is None for whisker in likely):
        questions.append(f"Where does 0° point? Add {prefix}angle_zero={'|'.join(ZEROS)}.")
    if questions:
        error = OpenQuestionsError("\n".join([f"{path} is {saved.kind}, and leaves this open:", *questions]))
        error.plot = saved.draw if naming else None
        raise error
    zeros = [options.angle_zero or str(whisker.angle.convention) for whisker in likely]
    if len({ZEROS[zero] is None for zero in zeros}) > 1:
        raise InputError(f"Some angles count from rest and others do not. Leave some out with {prefix}ignore=[NAME].")

    clock = _clock(saved, options)
    check_size("The tracking", (len(clock.times), len(named)), 4)
    notes = [f"{path.name} is {saved.kind}.", *saved.notes]
    angles = _gathered([whisker.angle for whisker in likely], clock, np.float32)
    _to_degrees(angles, likely, options, prefix)
    for column, zero in zip(angles.T, zeros, strict=True):
        count_from_caudal_or_rest(column, zero)
    notes.append(f"Angles: {some_names(dict.fromkeys(w.angle.title for w in likely))}, in which 0 is {zeros[0]}.")
    curvatures, why_not = _curvatures(likely, clock, options, prefix)
    if why_not:
        why_not = f"{path} {why_not}"
    if curvatures is not None:
        notes.append(f"Curvatures: {some_names(dict.fromkeys(w.curvature.title for w in likely if w.curvature))}.")
    elif any(whisker.curvature for whisker in likely):
        notes.append(f"Curvature is not read yet. {why_not}")
    touching = _touching(likely, clock, notes, prefix)
    head = None
    if saved.head is not None:
        head = np.full((len(clock.times), 6), np.nan)
        head[clock.places] = saved.head
    return Tracking(
        clock.times,
        clock.frame_rate,
        tuple(named),
        angles,
        curvatures,
        touching,
        "rest" if ZEROS[zeros[0]] is None else "caudal",
        head,
        name=str(path),
        notes=tuple(notes),
        cleaning=options.cleaning,
        why_no_curvature=why_not,
        prefix=prefix,
    )


def count_from_caudal_or_rest(angles_deg: NDArray[Any], zero: str) -> str:
    """Shift one whisker's angles in place from one of the `ZEROS`, and say whether 0 is now caudal or rest."""
    if zero == "mean":
        angles_deg -= np.nanmean(angles_deg, dtype=np.float64)
    else:
        angles_deg += ZEROS[zero] or 0.0
    return "rest" if ZEROS[zero] is None else "caudal"


def _names(saved: SavedTracking, options: TrackingOptions, prefix: str) -> tuple[dict[str, SavedWhisker], list[str]]:
    """The whiskers by their true names, or else the question which they are."""
    given = {label_key(own): name for own, name in (saved.names | dict(options.whisker_names)).items()}
    whiskers = [whisker for whisker in saved.whiskers if not is_left_out(whisker.label, options.ignore)]
    named: dict[str, SavedWhisker] = {}
    unnamed, unmatched = [], set(given) - {label_key(whisker.label) for whisker in saved.whiskers}
    for whisker in whiskers:
        keys = [label_key(whisker.label), label_key(whisker.angle.title)]
        key = next((key for key in keys if key in given), None)
        unmatched.discard(key or "")
        name = whisker_name(whisker.label) if key is None else whisker_name(given[key]) or given[key]
        if name is None and len(whiskers) == 1 and not saved.must_be_named:
            name = UNNAMED
        if name is None:
            unnamed.append(whisker)
        elif name in named:
            raise InputError(
                f"{named[name].label} and {whisker.label} are both whisker {name}. Name them apart with "
                f"{prefix}whisker_names, as RC2 and LC2 are, or leave one out with {prefix}ignore=[NAME]."
            )
        elif not is_left_out(name, options.ignore):
            named[name] = whisker
    labels = some_names(whisker.label for whisker in saved.whiskers)
    if unmatched:
        raise InputError(f"{prefix}whisker_names has {some_names(sorted(unmatched))}, but the whiskers are {labels}.")
    if unnamed and not given:
        example = ",".join(f"{label_key(each.label)}:C{at}" for at, each in enumerate(unnamed[:2], 1))
        question = (
            f"Which whisker is which? Name those to read, as in '{prefix}whisker_names={{{example}}}', with R or L "
            "before the name if there are both sides."
        )
        return {}, [question, *(f"  {each.label}: {each.about or each.angle.title}" for each in unnamed[:40])]
    if not named:
        raise InputError(f"{prefix}ignore leaves none of its whiskers, which are {labels}.")
    if unnamed:
        saved.notes.append(f"Left out, since they were not named: {some_names(each.label for each in unnamed)}.")
    return named, []


def _own_rate(saved: SavedTracking) -> float | None:
    if saved.times is None:
        return saved.stated_rate
    if len(saved.times) < 2 or not np.isfinite(saved.times).all() or (saved.times[1:] <= saved.times[:-1]).any():
        raise InputError("It needs at least two frames, whose times are finite and rise from each frame to the next.")
    return frame_rate_of(saved.times)


def _rate_questions(saved: SavedTracking, options: TrackingOptions, prefix: str) -> list[str]:
    own = _own_rate(saved)
    if options.frame_rate is not None:
        return []
    if own is None:
        return [f"How many frames were filmed in a second? Add that, as in {prefix}frame_rate=500."]
    if own < SLOWEST_HZ:
        return [
            f"It says {own:.4g} frames a second, which is too slow to follow whisking, and may be the speed at which "
            f"the video plays. Add the camera's rate, as in {prefix}frame_rate=500, or {prefix}frame_rate={own:.4g} "
            "if the file is right."
        ]
    return []


def _clock(saved: SavedTracking, options: TrackingOptions) -> EvenClock:
    own = _own_rate(saved)
    rate = options.frame_rate or own
    assert rate is not None
    is_overruled = own is not None and not math.isclose(own, rate, rel_tol=0.05)
    if is_overruled:
        saved.notes.append(f"It says {own:.4g} frames a second, and {rate:g} were given in place of that.")
    if saved.times is None:
        assert saved.frame_numbers is not None
        if len(saved.frame_numbers) < 2 or (np.diff(saved.frame_numbers) <= 0).any():
            raise InputError("It needs at least two frames, whose numbers rise from each frame to the next.")
        return with_lost_frames(
            saved.frame_numbers / rate + (0 if saved.bouts is None else BETWEEN_BOUTS_S * saved.bouts)
        )
    assert own is not None
    if is_overruled and own >= SLOWEST_HZ:
        raise InputError(
            f"By its times there are {own:.4g} frames a second, but frame_rate is {rate:g}. Leave that out."
        )
    start = saved.times[0]
    return with_lost_frames(start + (saved.times - start) * own / rate if is_overruled else saved.times)


def _gathered(series: list[SavedSeries], clock: EvenClock, kind: type[np.floating[Any]]) -> NDArray[Any]:
    """``(frame, whisker)``, with NaN for what was lost. Each column is in one piece, and is filled as it is read."""
    values = np.empty((len(clock.times), len(series)), kind, order="F")
    for column, each in zip(values.T, series, strict=True):
        column[:] = np.nan
        with np.errstate(over="ignore"):
            column[clock.places] = each.read()
        column[np.isinf(column)] = np.nan
    return values


def _to_degrees(angles: NDArray[Any], whiskers: list[SavedWhisker], options: TrackingOptions, prefix: str) -> None:
    doubtful = []
    for column, whisker in zip(angles.T, whiskers, strict=True):
        if np.isnan(column).all():
            raise InputError(
                f"Whisker {whisker.label} is lost in every frame of {whisker.angle.title}. Leave it out with "
                f"{prefix}ignore=[{whisker.label}]."
            )
        unit = whisker.angle.unit or options.angle_unit
        if unit is None:
            doubtful.append(np.nanmax(np.abs(column)))
        if unit == "rad":
            np.degrees(column, out=column)
    if doubtful and 0 < max(doubtful) <= 2 * math.pi + 0.005:
        raise InputError(f"Its angles are small enough to be radians. Say which with {prefix}angle_unit=rad or deg.")


def _curvatures(
    whiskers: list[SavedWhisker], clock: EvenClock, options: TrackingOptions, prefix: str
) -> tuple[NDArray[Any] | None, str]:
    """Per mm and positive forward; or else None, and the close of a message that says why."""
    series = [whisker.curvature for whisker in whiskers if whisker.curvature]
    if len(series) < len(whiskers):
        lacking = some_names(whisker.label for whisker in whiskers if not whisker.curvature)
        return None, f"has no curvature of {lacking}. If it has an unusual name, add {prefix}curvature_variable=NAME."
    given_unit = options.curvature_unit or ("per_pixel" if options.pixel_mm else None)
    units = [each.unit or given_unit for each in series]
    signs = [options.curvature_sign or each.convention for each in series]
    needs = []
    if None in units:
        needs.append(f"its unit ({prefix}curvature_unit={'|'.join(CURVATURE_UNITS)})")
    if "per_pixel" in units and options.pixel_mm is None:
        needs.append(f"the width of a pixel (as in {prefix}pixel_mm=0.05)")
    if None in signs:
        needs.append(
            f"which way a whisker curls where it is positive ({prefix}curvature_sign={'|'.join(CURVATURE_SIGNS)})"
        )
    if needs:
        return None, f"has curvature, but does not say {', or '.join(needs)}."
    values = _gathered(series, clock, np.float32)
    per_mm = {"per_mm": 1.0, "per_m": 1e-3, "per_pixel": 1 / (options.pixel_mm or 1)}
    values *= np.array(
        [per_mm[str(unit)] * (1 if sign == "forward" else -1) for unit, sign in zip(units, signs, strict=True)],
        np.float32,
    )
    return values, ""


def _touching(
    whiskers: list[SavedWhisker], clock: EvenClock, notes: list[str], prefix: str
) -> NDArray[np.bool_] | None:
    series = [whisker.touch for whisker in whiskers if whisker.touch]
    if len(series) < len(whiskers):
        if series:
            notes.append("Touches are not read, since only some of the whiskers have them.")
        return None
    touching = np.empty((len(clock.times), len(series)), bool, order="F")
    for column, each in zip(touching.T, series, strict=True):
        values = _gathered([each], clock, np.float32)[:, 0]
        lost = np.isnan(values)
        if not (lost | (values == 0) | (values == 1)).all():
            raise InputError(f"{each.title} must be 1 in a frame with a touch and 0 in any other.")
        if lost.any() and not (values == 0).any():
            raise InputError(
                f"{each.title} is never 0, so its empty frames could be lost or be without a touch. Write 0 where "
                f"there is no touch, or leave it out with {prefix}ignore=[NAME]."
            )
        column[:] = values == 1
        if lost.any():  # a touch lasts through lost frames if it is there on both sides of them
            column[lost] = np.interp(np.flatnonzero(lost), np.flatnonzero(~lost), values[~lost], 0, 0) == 1
    notes.append(f"Touches: {some_names(dict.fromkeys(each.title for each in series))}.")
    return touching


def paired(found: dict[str, dict[str, SavedSeries]]) -> list[SavedWhisker]:
    """Whiskers from the series of each quantity by their owners. A lone whisker also takes those that have no owner."""
    angles = found.get("angle", {})

    def own(quantity: str, owner: str) -> SavedSeries | None:
        series = found.get(quantity, {})
        by_name = {whisker_name(label) or label: each for label, each in series.items()}
        is_lone = len(angles) == len(series) == 1 and "" in (owner, *series)
        return next(iter(series.values())) if is_lone else by_name.get(whisker_name(owner) or owner)

    return [
        SavedWhisker(owner or UNNAMED, angle, own("curvature", owner), own("touch", owner))
        for owner, angle in angles.items()
    ]
