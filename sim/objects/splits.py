"""Choosing objects, and holding some out so that no copy of them is trained on."""

from __future__ import annotations

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from sim.checks import whole_number
from sim.errors import InputError
from sim.objects.draws import split_draw
from sim.objects.items import SPLITS, Item, ObjectSet, Skipped
from sim.objects.mesh_files import mesh_digest
from sim.tables.names import some_names

log = logging.getLogger(__name__)

MAX_CLASSES = 2000
"""Training keeps a matrix of class against class for each layer, and these outgrow memory beyond this."""


@dataclass(frozen=True)
class ListedObject:
    """An object as it was found: an `Item` with its class by name, and with a split only if the user gave one.

    ``draw_name`` decides its split in place of its id, where a part of the id should not.
    """

    id: str
    category: str
    source: str
    split: str | None = None
    seed: int | None = None
    draw_name: str | None = None


@dataclass(frozen=True)
class Selection:
    """Which objects to use, and which of them to hold out.

    An object's split follows from its own name, so adding objects or classes does not move it. The exception is a
    class whose names leave it nothing to test on, or to train on: one object is moved there while that lasts.
    Numbered names, such as ``chair_0007.off``, are held out at even intervals. Other names get independent draws, so a
    class of 50 then has 10 ± 3 objects for testing.

    Copies share a split. Two files are copies if they have the same bytes, or the same folder and name in different
    formats. They take the split of the shortest name among them. A file that is given for training and is a copy of a
    test object is skipped. Near-duplicates, such as a rescaled copy under another name, are not detected.

    Attributes
    ----------
    classes
        Use only these classes, in this order.
    per_class
        Use at most this many objects of a class, drawn from its splits in proportion.
    hold_out
        False trains on every object, whatever split it was given, as Zhuang et al. (2017) do.
    test_share
        The share of each class to test on, among objects that were given no split.
    dev_share
        The share of each class's remaining objects to choose checkpoints by, unless it was given some for that.
    split_seed
        Decides the draws. It is apart from a command's seed, so that new sweeps hold out the same objects.
    exact_shares
        True holds out exactly these shares of each class, to the nearest object. Adding objects then moves others.

    Notes
    -----
    Each name gives a draw from 0 to 1. The lowest draws are for ``test``, and the next for ``dev``. Numbered names,
    such as ``chair_0007.off``, get evenly spread draws. Other names get independent ones, so a class of 50 has 10 ± 3
    objects for ``test``, and 11% of classes of 10 have no draw there. To rule that out, give the splits yourself.

    Two files are copies if they have the same bytes, or the same folder and name in different formats. Copies take the
    split of the shortest name among them. A file given for training that is a copy of a test object is skipped.

    Examples
    --------
    >>> import sim.objects
    >>> sim.objects.Selection(classes=["mug", "ball"]).chosen(["ball", "box", "mug"])
    ('mug', 'ball')
    >>> objects = sim.objects.shapes(per_class=10, classes=["mug"], test_share=0.5)
    >>> sum(item.split == "test" for item in objects.objects)
    5
    """

    classes: Sequence[str] | None = None
    per_class: int | None = None
    hold_out: bool = True
    test_share: float = 0.2
    dev_share: float = 0.1
    split_seed: int = 0
    exact_shares: bool = False

    def __post_init__(self) -> None:
        for name in ("test_share", "dev_share"):
            share = getattr(self, name)
            if not isinstance(share, Real) or not 0 <= float(share) < 1:
                raise InputError(f"objects.{name} is {share!r}; it must be at least 0 and below 1.")
        if self.per_class is not None:
            whole_number("objects.per_class", self.per_class)
        for name in ("hold_out", "exact_shares"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"objects.{name} is {getattr(self, name)!r}; it must be true or false.")
        if self.classes is not None and (isinstance(self.classes, str | Real) or not self.classes):
            raise InputError(f"objects.classes is {self.classes!r}; it must be a list, such as [chair,table].")

    def chosen(self, classes: Sequence[str]) -> tuple[str, ...]:
        """Those of the classes on offer that are to be used."""
        wanted = tuple(dict.fromkeys(map(str, self.classes or classes)))
        if len(wanted) > MAX_CLASSES:
            raise InputError(
                f"There are {len(wanted):,} classes, and the limit is {MAX_CLASSES:,}, since the RDMs of more would "
                "not fit in memory. Merge classes, or choose some with objects.classes=[a,b]."
            )
        unknown = [name for name in wanted if name not in classes]
        if unknown:
            raise InputError(f"There is no class {', '.join(unknown)}. The classes are {', '.join(classes)}.")
        return wanted

    def apply(
        self, classes: Sequence[str], found: Sequence[ListedObject], skipped: Sequence[Skipped] = ()
    ) -> ObjectSet:
        """Give each object its label and split. The order of ``found`` does not matter."""
        members: dict[str, list[ListedObject]] = {name: [] for name in self.chosen(classes)}
        for candidate in sorted(found, key=lambda candidate: candidate.id):
            members.get(candidate.category, []).append(candidate)
        family = _families([candidate for group in members.values() for candidate in group])
        split_of = self._assign(members, family)

        objects, left_out = [], list(skipped)
        for label, (name, group) in enumerate(members.items()):
            items = []
            for candidate in group:
                split = split_of[family[candidate.id]]
                if candidate.split == "train" and split == "test":
                    left_out.append(Skipped(candidate.id, "it is listed for training, but is a copy of a test object"))
                    log.warning("Leaving out %s: %s.", *left_out[-1])
                else:
                    items.append(Item(candidate.id, label, split, candidate.source, candidate.seed))
            if not any(item.split == "train" for item in items):
                raise InputError(
                    f"The class {name} has no object to train on: its {len(group)} are all held out, or are copies of "
                    "held-out ones. Add some, or set objects.hold_out=false."
                )
            objects += self._thinned(items)
        return ObjectSet(tuple(members), tuple(objects), tuple(left_out))

    def _rank(self, name: str) -> bytes:
        return hashlib.sha256(f"{self.split_seed} {name}".encode(errors="surrogateescape")).digest()

    def _assign(self, members: dict[str, list[ListedObject]], family: dict[str, str]) -> dict[str, str]:
        """The split of each family of copies."""
        if not self.hold_out:
            return dict.fromkeys(family.values(), "train")
        given: dict[str, str] = {}
        for candidate in (candidate for group in members.values() for candidate in group if candidate.split):
            root = family[candidate.id]
            given[root] = max(given.get(root, "train"), candidate.split or "train", key=SPLITS.index)
        if self.exact_shares:
            return self._by_rank(members, family, given)
        return self._by_name(members, family, given)

    def _by_name(
        self, members: dict[str, list[ListedObject]], family: dict[str, str], given: dict[str, str]
    ) -> dict[str, str]:
        """Each family's split by a draw of its own, and then any move that a class needs to be tested and trained."""
        draws = self._draws(members, family)
        given_dev = {name for name, group in members.items() if any(each.split == "dev" for each in group)}
        without_draws_for_dev = {family[each.id] for name in given_dev for each in members[name]}
        split_of = {}
        for root, draw in draws.items():
            # Of the draws that follow those for test, the first are for dev. With a given split, all draws are left.
            left = 1 if root in given else 1 - self.test_share
            is_dev = (draw - self.test_share) % 1 < self.dev_share * left and root not in without_draws_for_dev
            if given.get(root, "train") != "train":
                split_of[root] = given[root]
            elif root not in given and draw < self.test_share:
                split_of[root] = "test"
            else:
                split_of[root] = "dev" if is_dev else "train"

        moved = []
        for name, group in members.items():
            roots = sorted({family[each.id] for each in group}, key=lambda root: (draws[root], root))
            trainable = [root for root in roots if given.get(root, "train") == "train"]
            if trainable and all(split_of[root] != "train" for root in roots):
                split_of[trainable[-1]] = "train"
                moved.append(name)
            trained = [root for root in roots if split_of[root] == "train"]
            spare = [root for root in roots if root not in given and [root] != trained]
            if spare and self.test_share > 0 and all(split_of[root] != "test" for root in roots):
                split_of[spare[0]] = "test"
                moved.append(name)
        if moved:
            log.warning(
                "In the classes %s, an object was moved so that there is one to train on and, if possible, one to test "
                "on. It may move back when objects are added. To prevent that, give the splits in folders or an index.",
                some_names(dict.fromkeys(moved)),
            )
        return split_of

    def _draws(self, members: dict[str, list[ListedObject]], family: dict[str, str]) -> dict[str, float]:
        """Each family's draw, by its shortest name, since a copy's name tends to be longer than the original's."""
        everything = [each for group in members.values() for each in group]
        draws: dict[str, float] = {}
        for each in sorted(everything, key=_shortest_name_first):
            if family[each.id] not in draws:
                draws[family[each.id]] = split_draw(each.draw_name or each.id, each.category, self.split_seed)
        return draws

    def _by_rank(
        self, members: dict[str, list[ListedObject]], family: dict[str, str], given: dict[str, str]
    ) -> dict[str, str]:
        """Each family's split by its rank in its class, which gives exact shares."""
        split_of = {root: split for root, split in given.items() if split != "train"}
        for group in members.values():
            roots = sorted({family[candidate.id] for candidate in group}, key=self._rank)
            _fill(split_of, [root for root in roots if root not in given], "test", self.test_share)
            if not any(candidate.split == "dev" for candidate in group):
                _fill(split_of, [root for root in roots if split_of.get(root) != "test"], "dev", self.dev_share)
            for root in roots:
                split_of.setdefault(root, "train")
        return split_of

    def _thinned(self, items: list[Item]) -> list[Item]:
        if self.per_class is None or len(items) <= self.per_class:
            return items
        place: dict[str, tuple[float, int]] = {}
        for split in SPLITS:
            ranked = sorted((item.id for item in items if item.split == split), key=self._rank)
            # Each split's objects are spread over [0, 1). The first to train on and to test on come before all others.
            first = 1 if split == "dev" else 0
            place |= {name: (k / len(ranked), len(place)) for k, name in enumerate(ranked, first)}
        kept = set(sorted(place, key=place.__getitem__)[: self.per_class])
        return [item for item in items if item.id in kept]


def _shortest_name_first(listed: ListedObject) -> tuple[int, str]:
    file_name = listed.id.rpartition("/")[2]
    return len(file_name.rsplit(".", 1)[0]), listed.id


def _fill(split_of: dict[str, str], pool: list[str], split: str, share: float) -> None:
    """Bring a split up to its share of the pool, leaving one object to train on. Tiny classes get a test but no dev."""
    fewest = 1 if split == "test" and share > 0 else 0
    wanted = min(max(int(share * len(pool) + 0.5), fewest), len(pool) - 1)
    wanted -= sum(split_of.get(root) == split for root in pool)
    split_of.update(dict.fromkeys([root for root in pool if root not in split_of][: max(wanted, 0)], split))


def _families(candidates: list[ListedObject]) -> dict[str, str]:
    """For each id, an id that it shares with its copies: files of the same bytes, or one model in several formats."""
    parent = {candidate.id: candidate.id for candidate in candidates}

    def root(name: str) -> str:
        while parent[name] != name:
            name = parent[name]
        return name

    files = [(candidate.id, Path(candidate.source)) for candidate in candidates if candidate.seed is None]
    size = {}
    for name, path in files:
        with suppress(OSError):  # loading will say what is wrong with it
            size[name] = path.stat().st_size
    repeats = Counter(size.values())
    first: dict[object, str] = {}
    for name, path in files:
        marks: list[object] = [(path.parent, path.stem)]
        if repeats[size.get(name, -1)] > 1:  # only files of equal size need be read
            with suppress(InputError):
                marks.append(mesh_digest(path))
        for mark in marks:
            parent[root(name)] = root(first.setdefault(mark, name))
    return {name: root(name) for name in parent}
