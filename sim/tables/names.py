"""The names of columns and sheets: comparing them, and the ``ignore`` option that leaves some out."""

from __future__ import annotations

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from sim.errors import InputError

Ignore = str | Iterable[str] | None
"""A name or pattern, or a list of them. In a pattern, ``*`` stands for any text and ``?`` for one character."""

SUMMARIES = ("total", "sum", "mean", "average", "median", "sd", "std", "sem")
"""What a spreadsheet calls a row that is computed from the others."""

_MOST_NAMED = 12
_NOTES = {"note", "notes", "comment", "comments", "remark", "remarks", "description"}


def name_key(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def name_words(name: str) -> list[str]:
    """The words of a name, in lower case. MATLAB joins them as in C2Angle."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold())


def is_note(name: str) -> bool:
    """Whether a name is that of a note for people, such as Comments or note_depth."""
    words = name_words(name)
    return bool(words) and not _NOTES.isdisjoint((words[0], words[-1]))


def some_names(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    listed = [name[:60] or "(unnamed)" for name in names]
    shown = ", ".join(listed[:_MOST_NAMED])
    return shown if len(listed) <= _MOST_NAMED else f"{shown} and {len(listed) - _MOST_NAMED:,} more"


def ignore_list(ignore: Ignore) -> tuple[str, ...]:
    """The ``ignore`` option as a tuple of text. A command line turns a name such as 12 into a number."""
    if ignore is None:
        return ()
    if isinstance(ignore, str) or not isinstance(ignore, Iterable):
        return (str(ignore),)
    return tuple(map(str, ignore))


def is_ignored(name: str, ignore: Ignore) -> bool:
    """Whether a name matches a pattern in ``ignore``, or equals a name there apart from case and punctuation."""
    for pattern in ignore_list(ignore):
        if "*" in pattern or "?" in pattern:
            if fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]")):
                return True
        elif _spelling(name) == _spelling(pattern):
            return True
    return False


def is_left_out(name: str, ignore: Ignore) -> bool:
    """Whether ``ignore`` says not to read something. The pattern ``*`` alone only allows what is not read anyway."""
    return is_ignored(name, [pattern for pattern in ignore_list(ignore) if pattern != "*"])


def _spelling(name: str) -> tuple[str, list[str]]:
    """Punctuation counts within numbers, so that x-1 is not x1, and 1.5 is not 15."""
    return name_key(name), re.findall(r"-?\d+", name)


def ignore_setting(option: str, names: Sequence[str]) -> str:
    """The option that ignores these names, as it is typed in a shell."""
    typed = (name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else f'"{name}"' for name in names)
    return shlex.quote(f"{option}=[{','.join(typed)}]")


def refuse_unused(
    source: str | Path,
    unused: Iterable[str],
    ignore: Ignore,
    option: str = "ignore",
    advice: str = "",
    kind: str = "column",
) -> None:
    """Refuse the ``unused`` columns of a file, or its things of another ``kind``, unless they match ``ignore``.

    ``advice`` is a sentence that says how to have them read. The message then gives the ``option`` that ignores them.
    """
    ignore = ignore_list(ignore)
    names = [name for name in unused if not is_ignored(name, ignore)]
    if not names:
        return
    subject = f"{kind} {some_names(names)} is" if len(names) == 1 else f"{kind}s {some_names(names)} are"
    pronoun = "it" if len(names) == 1 else "them"
    listed = names if len(names) <= _MOST_NAMED else ["*"]
    sentences = [
        f"{source}: the {subject} not used, and could change the result.",
        advice,
        f"To leave {pronoun} out, add {ignore_setting(option, [*ignore, *listed])}.",
    ]
    raise InputError(" ".join(filter(None, sentences)))
