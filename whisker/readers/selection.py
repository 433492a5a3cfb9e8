"""Choosing units and trials by what a file says of them, and refusing marks whose meaning is not known."""

import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neuro.errors import some
from neuro.rsa.labelled import as_label, in_order
from sim.tables import name_key, name_words
from whisker.errors import InputError
from whisker.readers.labels import Labels
from whisker.readers.source import Source
from whisker.readers.variables import ColumnView, Variables
from whisker.readers.vocabulary import NAMES, find_name, group_in_name, is_among

MAX_UNITS = 100_000

_UNSORTED, _SINGLE, _MULTI, _NOISE = range(4)
_VERDICTS = {
    **dict.fromkeys(("", "unsorted", "unknown", "none", "na"), _UNSORTED),
    **dict.fromkeys(("good", "su", "sua", "single", "singleunit"), _SINGLE),
    **dict.fromkeys(("mu", "mua", "multi", "multiunit"), _MULTI),
    **dict.fromkeys(("noise", "artifact", "artefact", "bad"), _NOISE),
}
_NUMBERED_VERDICTS = {"0": _NOISE, "1": _MULTI, "2": _SINGLE, "3": _UNSORTED}
"""The codes in ``cgs``, as the Cortex Lab's MATLAB loaders give Phy's groups."""
_CURATION = re.compile(r".*quality|cluster(class|groups?)|cgs|(bc|bombcell)(unittype|label)")
_LABELLING = re.compile(r".*label|(cluster|unit|cell|phy)?(group|type|class)")
_AUTOMATIC = re.compile(r"ks|kilosort|sorter|auto|bc|bombcell|decoder")
_NOISE_FLAGS = ("noise", "is_noise")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_KEEPING = {"valid", "good", "keep", "include", "included"}
_DROPPING = {
    *("invalid", "bad", "exclude", "excluded", "reject", "rejected", "dropped", "discard"),
    *("artifact", "artifacts", "artefact", "artefacts"),
}
_FLAG_WORDS = {*_KEEPING, *_DROPPING, "mask", "masks", "masked"}
_LARGEST_FLAGS = 2**27


class ChosenUnits(NamedTuple):
    """The places of the units that are kept, and whether each of those is a multi-unit."""

    kept: np.ndarray
    multi: np.ndarray


def columns_of_units(source: Source, ids: Sequence[str], columns: ColumnView | None = None) -> ColumnView:
    """All that the source says of each unit, together with any ``columns`` that are known already."""
    columns = columns or ColumnView(len(ids))
    described = source.unit_columns
    if described is not None:
        places = {id_: row for row, id_ in enumerate(described.labels(described.require("id")).tolist())}
        columns.add(described, described.vectors(len(places)), np.array([places.get(id_, -1) for id_ in ids], int))
    if not source.spikes.is_table:
        columns.add(source.spikes, source.spikes.vectors(len(ids)))
        _refuse_unmatched_quality(source.spikes, columns)
    return columns


def _refuse_unmatched_quality(variables: Variables, columns: ColumnView) -> None:
    """Refuse a list of qualities that is as long as neither the units nor anything else, such as the trials."""
    others = (*NAMES["label"], *NAMES["trial"], *NAMES["onset"])
    unused = variables.unused()
    fitting = [name for name in variables if name not in unused or is_among(name, others, timed=True)]
    lengths = {0, 1, *(length for name in fitting for length in variables[name].shape)}
    for name in unused:
        variable = variables[name]
        is_unmatched = variable.is_vector and variable.size not in lengths and variable.size <= MAX_UNITS
        if is_unmatched and name not in list(columns) and _holds_qualities(variables, name):
            variables.options.refuse(
                name,
                f"{name!r} has {variable.size:,} values for {columns.count:,} units, so it is not clear which is "
                "whose. Save the units' ids in the same order, as 'unit_ids'.",
            )


def _holds_qualities(variables: Variables, name: str) -> bool:
    if _CURATION.fullmatch(name_key(name)):
        return not _are_scores(variables.labels(name).names)
    if is_among(name, _NOISE_FLAGS):
        return are_flags(variables.labels(name))
    return is_quality_name(name) and "good" in variables.labels(name).without_case().names


def select_units(source: Source, ids: Sequence[str], columns: ColumnView) -> ChosenUnits:
    """Leave out the clusters that are marked as noise, and the units that the option ``units`` does not ask for."""
    options = source.options
    if not ids:
        raise InputError("It has no units.")
    if len(ids) > MAX_UNITS:
        raise InputError(f"It has {len(ids):,} units, and the limit is {MAX_UNITS:,}. Are those the units' ids?")
    source.choosable["units"] = list(columns)
    verdicts = _verdicts(source, columns)
    multi = (verdicts == _MULTI) | _multi_unit_flags(source, columns)
    unfit = {"as noise": (verdicts == _NOISE) & (not options.keep_noise)}
    for name, wanted in (options.units or {}).items():
        is_id = name == "id" and "id" not in list(columns)
        labels = Labels.of(np.array(ids)) if is_id else _column(columns, name, f"{options.PREFIX}units", "units")
        unfit[f"for not having {name}={wanted}"] = ~matching(labels, wanted)

    kept, told = np.ones(len(ids), bool), []
    for reason, is_unfit in unfit.items():
        names = [ids[place] for place in np.flatnonzero(is_unfit & kept).tolist()]
        kept &= ~is_unfit
        if names:
            source.left_out[reason] = source.left_out.get(reason, 0) + len(names)
            told.append(f"{len(names):,} of {len(ids):,} units are left out {reason}: {some(names)}.")
    if not kept.any():
        raise InputError(f"No unit is left. {' '.join(told)} See {options.PREFIX}units and {options.PREFIX}keep_noise.")
    source.notes += told
    source.multi += multi[kept].tolist()
    return ChosenUnits(np.flatnonzero(kept), multi[kept])


def unwanted_rows(columns: ColumnView, source: Source, what: str = "trials") -> dict[str, np.ndarray]:
    """The rows that the option ``where`` does not ask for, under each reason."""
    where, option = source.options.where or {}, f"{source.options.PREFIX}where"
    source.choosable["where"] = list(columns)
    return {
        f"do not have {name}={wanted}": ~matching(_column(columns, name, option, what), wanted)
        for name, wanted in where.items()
    }


def matching(labels: Labels, wanted: Any) -> np.ndarray:
    """Which rows have a wanted value. In a list, any value will do, and every bound such as ``>2`` must hold."""
    values, bounds = set[str](), []
    for each in wanted if isinstance(wanted, Sequence) and not isinstance(wanted, str) else [wanted]:
        bound = re.fullmatch(r"(<=|>=|<|>)(.+)", str(each).strip())
        if bound and not np.isnan(_number(bound[2])):
            bounds.append((_COMPARISONS[bound[1]], _number(bound[2])))
        else:
            values.add(_plain(each))

    def is_wanted(label: str) -> bool:
        is_listed = _plain(label) in values or (bool(bounds) and not values)
        return is_listed and all(compare(_number(label), limit) for compare, limit in bounds)

    return labels.where(map(is_wanted, labels.names))


def is_flag_name(name: str) -> bool:
    words = set(name_words(name))
    return not _FLAG_WORDS.isdisjoint(words) or words == {"is", "noise"}


def is_quality_name(name: str) -> bool:
    key = name_key(name)
    return "stim" not in key and bool(_CURATION.fullmatch(key) or _LABELLING.fullmatch(key))


def kept_flag(name: str) -> int | None:
    """The value that marks what to keep: 1 under a name like ``valid``, 0 under ``artifact``, or None if unclear."""
    words = set(name_words(name))
    keeps, drops = bool(words & _KEEPING), bool(words & _DROPPING) or words == {"is", "noise"}
    return None if keeps == drops or words & {"no", "not", "non", "free", "without"} else int(keeps)


def are_flags(labels: Labels) -> bool:
    """Whether it holds nothing but 0 and 1, or true and false, apart from empty cells."""
    return set(map(_plain, labels.names)) - {""} in ({"0"}, {"1"}, {"0", "1"})


def refuse_flags(source: Source) -> None:
    """A mask, or a list of bad trials, may mark what to keep or what to drop, and either would change the result."""
    for variables in source.parts:
        for name in filter(is_flag_name, variables.unused()):
            with variables.reading():
                if _holds_marks(variables, name):
                    advice = _flag_advice(source, variables, name)
                    source.options.refuse(
                        name,
                        f"{name!r} seems to mark what is good or bad, and is not used. {advice}",
                        "To leave it unread",
                    )


def _flag_advice(source: Source, variables: Variables, name: str) -> str:
    """How to have some marks read. An option is named only if it would work, and a value only if it is sure."""
    options = source.options
    usable = [option for option, columns in source.choosable.items() if name in columns]
    if not usable:
        if variables[name].shape[1:] == (2,) and "times" in name_words(name) and kept_flag(name) == 0:
            return f"If each row is a start and a stop, give {options.naming('invalid_times')}={name}."
        return (
            "It does not have one value for each unit, trial or frame. If it lists their numbers, those could count "
            "from 0 or from 1, so save a 0 or 1 for each of them instead."
        )
    labels = variables.labels(name)
    kept = kept_flag(name) if are_flags(labels) else None
    value = "VALUE" if kept is None else kept
    settings = " or ".join(f"'{options.PREFIX}{option}={{{name}:{value}}}'" for option in usable)
    if kept is None:
        return f"Say which of {some(in_order(labels.names))} marks what to keep, with {settings}."
    return f"To keep only what has {kept} there, give {settings}."


def _holds_marks(variables: Variables, name: str) -> bool:
    """Whether it holds flags, whole numbers or times, and not a measurement or a remark."""
    variable = variables[name]
    if variable.members is not None or not 0 < variable.size <= _LARGEST_FLAGS:
        return False
    if not variable.is_vector:
        values = variables.load(name)
        return values.dtype.kind in "biuf" and values.min() != values.max()
    distinct = variables.labels(name).names
    if len(distinct) == 1:
        return variable.size == 1 and _plain(distinct[0]) not in ("0", "1") and distinct[0].isdecimal()
    return len(distinct) == 2 or "times" in name_words(name) or all(each.isdecimal() for each in distinct)


def _column(columns: ColumnView, name: Any, option: str, what: str) -> Labels:
    found = find_name(columns, [str(name)])
    if found is None:
        raise InputError(
            f"Its {what} have no {name!r}, which {option} asks for. They have {some(columns, 20) or 'no column'}."
        )
    columns.use(found)
    return columns.labels(found)


def _plain(value: Any) -> str:
    text = as_label(value).casefold()
    return {"true": "1", "false": "0"}.get(text, text)


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def _multi_unit_flags(source: Source, columns: ColumnView) -> np.ndarray:
    name = source.spikes.find("multi_unit") if source.spikes.has("multi_unit") else None
    in_columns = find_name(columns, [name] if name else ("multi_unit", "is_multi_unit"))
    if in_columns:
        columns.use(in_columns)
    elif name is None:
        return np.zeros(columns.count, bool)
    flags = columns.labels(in_columns) if in_columns else source.spikes.labels(str(name))
    if len(flags) != columns.count or not set(map(_plain, flags.names)) <= {"0", "1"}:
        raise InputError(
            f"The multi-unit flags must be 0 or 1, one for each of its {columns.count} neurons, not "
            f"{some(flags.tolist())}."
        )
    return matching(flags, 1)


def _verdicts(source: Source, columns: ColumnView) -> np.ndarray:
    """What each unit is. A curator overrules a sorter, and of two curators' columns the harsher one counts."""
    curated, automatic = np.zeros((2, columns.count), int)
    for name in columns:
        verdicts = _verdicts_in(source, columns, name)
        if verdicts is not None:
            columns.use(name)
            so_far = automatic if _AUTOMATIC.match(name_key(name)) else curated
            np.maximum(so_far, verdicts, out=so_far)
    return np.where(curated != _UNSORTED, curated, automatic)


def _verdicts_in(source: Source, columns: ColumnView, name: str) -> np.ndarray | None:
    """Those of one column, if it is one of quality by its name or by what it holds."""
    is_curation = bool(_CURATION.fullmatch(name_key(name)))
    if is_among(name, _NOISE_FLAGS):
        flags = columns.labels(name)
        # One value for all might say that the stimulus was noise.
        if are_flags(flags) and (len(flags.names) > 1 or not is_among(name, ["noise"])):
            return np.where(matching(flags, 1), _NOISE, _UNSORTED)
    if not (is_curation or columns.is_text(name)):
        return None
    labels = columns.labels(name)
    meanings = _VERDICTS | _NUMBERED_VERDICTS if is_among(name, ["cgs"]) else _VERDICTS
    keys = [label if label.startswith("-") and label[1:].isdecimal() else name_key(label) for label in labels.names]
    unknown = [label for label, key in zip(labels.names, keys, strict=True) if key not in meanings]
    verdicts = np.array([meanings.get(key, _UNSORTED) for key in keys], int)
    is_curation |= "good" in keys and (is_quality_name(name) or _NOISE in verdicts)
    is_chosen_by = is_among(name, map(str, source.options.units or ()))
    if is_curation and unknown and len(labels.names) > 1 and not _are_scores(unknown) and not is_chosen_by:
        neurons = [label for label, verdict in zip(labels.names, verdicts, strict=True) if verdict in (_SINGLE, _MULTI)]
        source.options.refuse(
            name,
            f"The units' {name!r} holds {some(in_order(labels.names), 8)}, and only good, mua and noise are "
            f"understood. Say which to keep, as in "
            f"'{source.options.PREFIX}units={{{name}:[{','.join(neurons) or 'VALUE,...'}]}}'.",
            "To keep every unit",
        )
    # Under another name, "noise" by itself may well be a kind of stimulus.
    speaks_for_itself = not unknown and len(set(verdicts.tolist()) - {_UNSORTED}) > 1
    is_read = speaks_for_itself or (verdicts.any() and (is_curation or is_quality_name(name)))
    return verdicts[labels.codes] if is_read else None


def _are_scores(labels: Sequence[str]) -> bool:
    """Whether they are measured, and so are no grades."""
    return any(_number(label) % 1 > 0 for label in labels)


def refuse_unused_animals(source: Source) -> None:
    """Responses of several animals must not pass for those of one."""
    variables, options = source.spikes, source.options
    for name in variables.unused():
        if group_in_name(name) == "animal" and variables[name].is_vector and not variables.has("animal"):
            animals = variables.labels(name).names
            if len(animals) > 1:
                options.refuse(
                    name,
                    f"{name!r} holds {some(animals)}, and is not used. If those are animals, give "
                    f"{options.naming('animal')}={name}.",
                )
