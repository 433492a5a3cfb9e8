"""Which of the many variables in a MATLAB or NWB file hold the whiskers' angles, curvatures and touches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sim.errors import InputError
from sim.tables import name_key, name_words
from sim.tracking.names import Meaning, is_of_a_whisker, whisker_name
from sim.tracking.options import TrackingOptions

_MOST_LISTED = 30


class NoTrackingError(InputError):
    """Nothing in a file looks like tracked whiskers."""


def chosen_variables(
    meanings: Mapping[str, Meaning | None], shapes: Mapping[str, tuple[int, ...]], options: TrackingOptions, prefix: str
) -> dict[str, Meaning]:
    """The variables to read, by their paths: those that the user names, or else those with telling names."""
    listing = ", ".join(f"{name} ({' × '.join(map(str, shapes[name]))})" for name in list(shapes)[:_MOST_LISTED])
    chosen: dict[str, Meaning] = {}
    for quantity in ("angle", "curvature", "touch"):
        option, given = f"{prefix}{quantity}_variable", getattr(options, f"{quantity}_variable")
        if given is None:
            names = [
                name
                for name, meaning in meanings.items()
                if meaning and meaning.quantity == quantity and is_of_a_whisker(meaning.owner, options.whisker_names)
            ]
        else:
            names = called(str(given), meanings)
            if not names:
                raise InputError(f"It has no {given}, which {option} asks for. It has {listing or 'no traces'}.")
        owners: dict[str, str] = {}
        for name in names:
            meaning = meanings[name]
            owner = (
                meaning.owner if meaning and is_of_a_whisker(meaning.owner, options.whisker_names) else owner_in(name)
            )
            if owners.setdefault(owner, name) != name:
                raise InputError(
                    f"Both {owners[owner]} and {name} could be the {quantity}. Say which with {option}=NAME."
                )
            chosen[name] = Meaning(quantity, owner)
        if not chosen:
            raise NoTrackingError(
                f"Nothing in it is named like a whisker's angle. Say which is, with {option}=NAME. It has "
                f"{listing or 'no traces'}."
            )
    return chosen


def called(given: str, paths: Iterable[str]) -> list[str]:
    """The paths that end in a name, whatever its case. A dot may stand for a slash, as in MATLAB."""
    wanted = [name_key(part) for part in given.replace(".", "/").strip("/").split("/")]
    return [path for path in paths if [name_key(part) for part in path.split("/")][-len(wanted) :] == wanted]


def owner_in(path: str) -> str:
    """The whisker that the groups or structs around a variable are named after, as in principal_whisker_C2/theta."""
    words = [word for part in path.split("/")[:-1] for word in name_words(part)]
    names = filter(None, map(whisker_name, words))
    return whisker_name("".join(names)) or ""
