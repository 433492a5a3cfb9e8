"""What the readers share: errors that name the file, and finding a variable by any of its usual names."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from neuro.errors import InputError, some

STIMULUS = (
    *("stimulus", "stimuli", "stimulus_id", "stimulus_label", "stimulus_name", "stim", "label", "labels"),
    *("condition", "conditions", "object", "object_id"),
)
ANIMAL = ("animal", "animals", "animal_id", "subject", "subjects", "subject_id", "mouse", "rat")
RESPONSE = ("response", "responses", "rate", "rates", "firing_rate", "count", "counts", "spike_count", "value")
UNIT = ("unit", "units", "unit_id", "neuron", "neuron_id", "cell", "cell_id")
TRIAL = ("trial", "trial_id", "trial_number")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one message that names it."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        named = str(error).startswith(str(path))
        raise InputError(str(error) if named else f"{path} cannot be read as {kind}: {error}") from error


def plain_name(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def find(names: Iterable[str], usual: Sequence[str]) -> str | None:
    """The one of ``names`` that goes by a usual name. The first usual name settles any doubt; nothing else does."""
    wanted = [plain_name(name) for name in usual]
    found = [name for name in names if plain_name(name) in wanted]
    found = [name for name in found if plain_name(name) == wanted[0]] or found
    if len(found) > 1:
        raise InputError(f"Any of {some(found)} could be the {usual[0]}. Name just one of them {usual[0]!r}.")
    return found[0] if found else None


def stimulus_name(names: Sequence[str], label: str | None) -> str:
    """Which of a file's variables holds the stimulus labels: ``label``, or one with a usual name."""
    found = find(names, STIMULUS if label is None else [label])
    if found is None:
        raise InputError(
            f"There is no {label or 'stimulus'!r} to label the stimuli, which are never matched by position. "
            f"It has {some(names, 12) or 'nothing'}. Say which holds the labels with analysis.ranking.label=NAME."
        )
    return found


def read_npz(path: Path) -> dict[str, np.ndarray]:
    with reading(path, "an NPZ archive"), np.lib.npyio.NpzFile(path, allow_pickle=False) as archive:  # type: ignore[arg-type]
        try:
            return dict(archive)
        except ValueError as error:
            raise InputError(
                f"{error}. Loading Python objects could run code, so save labels as text: labels.astype(str)."
            ) from error
