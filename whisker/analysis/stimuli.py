"""Stimuli: named sets of a dataset's examples, whose responses are averaged."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from neuro.errors import some
from neuro.rsa.labelled import as_label, in_order
from neuro.rsa.trials import repeat_numbers
from whisker.checks import one_of
from whisker.errors import InputError
from whisker.shards.layout import with_angles
from whisker.shards.manifest import Manifest, ObjectRecord
from whisker.shards.reader import Sweeps


def _object_names(manifest: Manifest, record: ObjectRecord) -> Iterable[str]:
    """Its id, and then that without its folders, its suffix or both."""
    path = PurePosixPath(record.id)
    return record.id, path.name, path.stem, str(path.with_suffix(""))


# Each way of naming stimuli gives the names that an object's examples answer to.
MATCHES: dict[str, Callable[[Manifest, ObjectRecord], Iterable[str]]] = {
    "object": _object_names,
    "class": lambda manifest, record: (manifest.classes[record.label],),
}


def signals_of(sweeps: Sweeps, numbers: np.ndarray) -> np.ndarray:
    signals = np.empty((len(numbers), *sweeps.layout.shape), np.float32)
    samples = signals.reshape(-1, *sweeps.manifest.layout.shape)
    for position, packed in sweeps.packed(numbers):
        packed.fill(samples[position])
    return signals


def signals_and_angles_of(sweeps: Sweeps, numbers: np.ndarray) -> np.ndarray:
    """The examples of a dataset that whisks, as `with_angles` joins them."""
    examples = [sweeps[number] for number in numbers.tolist()]
    return with_angles(np.array([each.signals for each in examples]), np.array([each.angles_deg for each in examples]))


@dataclass(frozen=True)
class Stimuli:
    """For each label, the objects (numbers in the manifest) whose examples it stands for, and how those are read."""

    manifest: Manifest
    kind: str
    labels: tuple[str, ...]
    objects: tuple[tuple[int, ...], ...]
    read: Callable[[Sweeps, np.ndarray], np.ndarray] = signals_of

    def batches(self, size: int, grouped: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The number of each example's stimulus, in ascending order, and the signals (example, sweep, time, ...)."""
        splits = [Sweeps(self.manifest, name, grouped) for name in self.manifest.splits]
        found = examples_by_object(splits)
        wanted = np.array(
            [(stimulus, *example) for stimulus, own in enumerate(self.objects) for n in own for example in found[n]]
        )
        for start in range(0, len(wanted), size):
            stimulus, split, number = wanted[start : start + size].T
            parts = [self.read(splits[each], number[split == each]) for each in np.unique(split)]
            places = np.argsort(np.argsort(split, kind="stable"))
            yield stimulus, parts[0] if len(parts) == 1 else np.concatenate(parts)[places]


def examples_by_object(splits: Sequence[Sweeps]) -> dict[int, list[tuple[int, int]]]:
    """Each object's examples as (split's place, number): those never trained on or, if it has none, the others."""
    found: dict[int, list[tuple[int, int]]] = {}
    for place in sorted(range(len(splits)), key=lambda place: splits[place].split == "train"):
        taken = set(found) if splits[place].split == "train" else set()
        objects = splits[place].columns()["object"]
        for number in np.flatnonzero(~np.isin(objects, list(taken))).tolist():
            found.setdefault(int(objects[number]), []).append((place, number))
    return found


def swept_objects(manifest: Manifest, split: str | None = None) -> list[int]:
    """The objects that have examples, in one split or in any."""
    names = [split] if split else manifest.splits
    return np.unique(np.concatenate([Sweeps(manifest, name).columns()["object"] for name in names])).tolist()


def spread_over_classes(classes: np.ndarray, most: int | None, seed: int) -> np.ndarray:
    """The places of at most so many items, as evenly from each class as can be, in their own order."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    return np.sort(shuffled[np.argsort(repeat_numbers(classes[shuffled]), kind="stable")[:most]])


def object_stimuli(manifest: Manifest, objects: Sequence[int]) -> Stimuli:
    return Stimuli(manifest, "object", tuple(manifest.objects[n].id for n in objects), tuple((n,) for n in objects))


def matched(manifest: Manifest, labels: Iterable[str], match: str = "auto") -> Stimuli:
    """The examples that each label of a recording stands for. All the labels must be of one kind."""
    one_of("analysis.ranking.match", match, ("auto", *MATCHES))
    labels, swept = in_order(labels), swept_objects(manifest)
    tried = {kind: _look_up(manifest, swept, labels, kind) for kind in MATCHES if match in ("auto", kind)}
    whole = {kind: objects for kind, objects in tried.items() if all(objects)}
    if not whole:
        kind = max(tried, key=lambda kind: sum(map(bool, tried[kind])))
        unknown = [label for label, objects in zip(labels, tried[kind], strict=True) if not objects]
        kinds = " or ".join(tried) if len(unknown) == len(labels) else kind
        raise InputError(
            f"{len(unknown)} of the recordings' {len(labels)} stimulus labels match no {kinds} of "
            f"{manifest.store.location}: {some(unknown)}. Its objects are "
            f"{some((manifest.objects[n].id for n in swept), 3)}, and its classes {some(manifest.classes)}. Labels "
            "must be all objects or all classes; stimuli=DATASET names another dataset."
        )
    if len(set(whole.values())) > 1:
        raise InputError(
            f"The recordings' labels could name {' or '.join(whole)}. Say which, such as analysis.ranking.match=object."
        )
    kind, objects = next(iter(whole.items()))
    for label, own in zip(labels, objects, strict=True):
        names = {
            manifest.objects[n].id if kind == "object" else manifest.classes[manifest.objects[n].label] for n in own
        }
        if len(names) > 1:
            raise InputError(f"The label {label!r} could be any of {some(sorted(names))}. Write it in full.")
        other = labels[objects.index(own)]
        if other != label:
            raise InputError(
                f"The labels {other!r} and {label!r} both name the {kind} {min(names)!r}. Use one of them."
            )
    return Stimuli(manifest, kind, labels, objects)


def _look_up(manifest: Manifest, swept: Sequence[int], labels: Sequence[str], kind: str) -> tuple[tuple[int, ...], ...]:
    """Each label's objects: by a full name, or else by a short one, or else by either in another letter case."""
    full: dict[str, set[int]] = {}
    short: dict[str, set[int]] = {}
    any_case: dict[str, set[int]] = {}
    for number in swept:
        for place, name in enumerate(map(as_label, MATCHES[kind](manifest, manifest.objects[number]))):
            exact = short if place else full
            exact.setdefault(name, set()).add(number)
            any_case.setdefault(name.casefold(), set()).add(number)
    return tuple(
        tuple(sorted(full.get(label) or short.get(label) or any_case.get(label.casefold(), set()))) for label in labels
    )
