"""Making a dataset: in one job or in independent parts, at one go or after any number of interruptions."""

from __future__ import annotations

import json
import logging
import shutil
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from neuro.errors import some
from sim.whiskers.array import WhiskerArray
from sim.whiskers.mechanics import Mechanics
from whisker.errors import InputError
from whisker.files import PARTIAL, write_text
from whisker.generation.plan import Chunk, DatasetPlan, fingerprint
from whisker.generation.recipe import CAUSES, MAX_DRAWS
from whisker.generation.scene import keep_scene
from whisker.generation.shard_writer import Report, ShardWriter
from whisker.progress import progress_bar
from whisker.shards.manifest import MANIFEST, SPLITS, UNFINISHED, Manifest, ObjectRecord, StoredFile
from whisker.shards.reader import Sweeps
from whisker.shards.samples import write_split
from whisker.shards.store import Folder
from whisker.workers import Call, Workers

log = logging.getLogger(__name__)

ORDER = "order.json"
_LOCK = ".dataset.lock"
_TOLERABLE_REDRAWS = 0.05
_FIRST_EXAMPLES = 100
_BYTES_PER_ROW = 4  # on average over all rows, of which about one in eight is stored; on the low side
_BYTES_PER_WHISKED_ROW = 40  # a whisker that moves is never at zero, and its angles are stored too


@dataclass(frozen=True)
class Result:
    """What a job, or a part of one, came to.

    Attributes
    ----------
    manifest
        None while other parts are still to finish.
    finished_here
        Whether this call completed the dataset. Only then are the times known.
    engine_seconds, other_seconds
        CPU time in the engine for the whole dataset; and all CPU time of other parts and of interrupted runs.
    """

    manifest: Manifest | None
    finished_here: bool = False
    engine_seconds: float = 0.0
    other_seconds: float = 0.0


def holds_dataset(folder: Path) -> bool:
    """Whether a dataset has been begun in the folder."""
    # In the order in which they appear, since another part may be making or removing them at this moment.
    return any((folder / name).exists() for name in (_LOCK, f"{UNFINISHED}/{ORDER}", MANIFEST))


def make_dataset(order: DatasetPlan, folder: Path, workers: int = 1, part: int = 0, parts: int = 1) -> Result:
    """Simulate whatever the folder still lacks of this part. The part that finishes last writes the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        if (folder / MANIFEST).exists():
            return Result(_already_made(order, folder))
        shop = ShardWriter(_adopt(order, folder), folder)
    spent = _work(shop, shop.order.lots[part::parts], workers)
    with _locked(folder):
        if (folder / MANIFEST).exists():
            return Result(Manifest.read(folder))
        if not all(shop.receipt(lot).exists() for lot in shop.order.lots):
            return Result(None)
        manifest, reports = _finish(shop)
    engine, total = (sum(report[name] for report in reports) for name in ("engine_seconds", "cpu_seconds"))
    return Result(manifest, True, engine, max(total - spent, 0.0))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Parts take turns to begin and to finish. The lock's file can go once there is nothing left to do under it."""
    try:
        with FileLock(folder / _LOCK):
            yield
    finally:
        if (folder / MANIFEST).exists() or not (folder / UNFINISHED).exists():
            with suppress(OSError):
                (folder / _LOCK).unlink()


def _refuse(folder: Path, differences: Sequence[str]) -> None:
    if differences:
        more = f"; and {len(differences) - 3} more" if len(differences) > 3 else ""
        raise InputError(
            f"{folder} already holds other work, a dataset made otherwise: {'; '.join(differences[:3])}{more}. "
            "Nothing in it was changed. Repeat its settings to carry it on, or give out= a new folder."
        )


def _already_made(order: DatasetPlan, folder: Path) -> Manifest:
    manifest = Manifest.read(folder)
    _refuse(folder, order.differences(manifest))
    swept = {number for lot in order.lots for number in lot.objects}
    pairs = ((order.objects.objects[number], manifest.objects[number]) for number in sorted(swept))
    _refuse(folder, [f"{item.id} has changed" for item, record in pairs if fingerprint(item) != record.fingerprint])
    for split in manifest.splits:
        Sweeps(manifest, split)  # checks that its files are whole
    _tidy(folder)
    log.info("%s is already complete.", folder)
    return manifest


def _adopt(order: DatasetPlan, folder: Path) -> DatasetPlan:
    """Record the order in a new folder, or check it against the one that was begun there."""
    path = folder / UNFINISHED / ORDER
    if not path.exists():
        _check_space(order, folder)
        order.recipe.warm_up()
        path.parent.mkdir(exist_ok=True)
        write_text(path, json.dumps(order.to_dict()))
        return order
    earlier = json.loads(path.read_bytes())
    _refuse(folder, order.differences(earlier))
    # The first part's numbers hold for all: another processor may have computed other last bits.
    array, mechanics = earlier["recipe"]["array"], earlier["recipe"]["mechanics"]
    recipe = replace(order.recipe, array=WhiskerArray.from_dict(array), mechanics=Mechanics.from_dict(mechanics))
    return replace(order, recipe=recipe)


def _check_space(order: DatasetPlan, folder: Path) -> None:
    layout = order.recipe.layout
    sweeps = sum(order.sweeps_of(lot, number) for lot in order.lots for number in lot.objects)
    per_row = _BYTES_PER_WHISKED_ROW if layout.whisking else _BYTES_PER_ROW
    needed, free = sweeps * layout.samples * len(layout.whiskers) * per_row, shutil.disk_usage(folder).free
    if 0 < free < needed:  # some network file systems report nothing free
        log.warning(
            "%s sweeps will take about %.1f GB, and %s has %.1f GB free. If it fills, make room and run this again.",
            f"{sweeps:,}", needed / 1e9, folder, free / 1e9,
        )  # fmt: skip


def _left_to_sweep(shop: ShardWriter, lot: Chunk) -> list[int]:
    """The lot's objects that have no piece. Work on a mesh that has since been changed or mended is thrown away."""
    items = shop.order.objects.objects
    for name in shop.discard_damaged(lot):
        log.warning("%s is missing or cut short, so it is made again.", name)
    swept = {report["object"]: report["fingerprint"] for report in shop.reports(lot)}
    changed = [number for number, then in swept.items() if fingerprint(items[number]) != then]
    for number in changed:
        if not fingerprint(items[number]):
            raise InputError(f"{items[number].source} was swept earlier in this job, and cannot be read now.")
        log.warning("%s has changed since it was swept, so it is swept again.", items[number].id)
        shop.piece(lot, number).unlink(missing_ok=True)
        shop.receipt(lot).unlink(missing_ok=True)
    return [] if shop.receipt(lot).exists() else [n for n in lot.objects if not shop.piece(lot, n).exists()]


def _work(shop: ShardWriter, lots: Sequence[Chunk], workers: int) -> float:
    """Bring these lots as far as their receipts. Returns the CPU seconds spent on sweeping."""
    order = shop.order
    left = {lot.name: _left_to_sweep(shop, lot) for lot in lots}
    counts = {name: len(numbers) for name, numbers in left.items()}
    to_bind = deque(lot for lot in lots if not left[lot.name] and not shop.receipt(lot).exists())
    total = sum(order.sweeps_of(lot, number) for lot in lots for number in lot.objects)
    done = total - sum(order.sweeps_of(lot, number) for lot in lots for number in left[lot.name])
    if done:
        log.info("Carrying on: %s of %s sweeps were done.", f"{done:,}", f"{total:,}")
    else:
        classes = order.objects.classes
        log.info("Objects: %s. Classes: %d (%s).", f"{len(order.objects.objects):,}", len(classes), some(classes, 10))

    def bindings() -> Iterator[Call]:
        while to_bind:
            yield ShardWriter.bind, to_bind.popleft()

    def calls() -> Iterator[Call]:
        for lot in lots:
            for number in left[lot.name]:
                yield from bindings()
                yield ShardWriter.sweep, lot, number

    spent = 0.0
    order.recipe.warm_up()
    with Workers(min(workers, sum(counts.values())), shop) as pool, progress_bar("Sweeps", total, done=done) as bar:
        for (_, lot, *_), report in pool.run(calls()):
            if report is not None:
                spent += report["cpu_seconds"]
                if report["skipped"] or report["abandoned"]:
                    bar.clear()
                    _complain(order, report)
                bar.update(order.sweeps_of(lot, report["object"]))
                counts[lot.name] -= 1
                if not counts[lot.name]:
                    to_bind.append(lot)
        deque(pool.run(bindings()), maxlen=0)
    return spent


def _complain(order: DatasetPlan, report: Report) -> None:
    name = order.objects.objects[report["object"]].id
    if report["skipped"]:
        log.warning("Skipping %s: %s", name, report["skipped"])
    else:
        count, cause = len(report["abandoned"]), report["abandoned"][-1]["cause"]
        log.warning("Giving up %d groups of %s, each after %d draws. The last: %s", count, name, MAX_DRAWS, cause)


def _finish(shop: ShardWriter) -> tuple[Manifest, list[Report]]:
    order, folder = shop.order, shop.folder
    items = order.objects.objects
    reports: list[Report] = []
    lots_of: dict[str, list[Chunk]] = {split: [] for split in SPLITS}
    for lot in order.lots:
        receipt = json.loads(shop.receipt(lot).read_bytes())
        reports += receipt["reports"]
        for split in receipt["shards"]:
            lots_of[split].append(lot)

    def shards(split: str) -> Iterator[tuple[StoredFile, Any]]:
        for lot in lots_of[split]:
            shard = json.loads(shop.receipt(lot).read_bytes())["shards"][split]
            yield StoredFile(**shard["file"]), shard["rows"]

    skipped = dict(order.objects.skipped) | {items[r["object"]].id: r["skipped"] for r in reports if r["skipped"]}
    abandoned = [group for report in reports for group in report["abandoned"]]
    if not any(lots_of.values()):
        _tidy(folder)
        cause = abandoned[0]["cause"] if abandoned else next(r["skipped"] for r in reports if r["skipped"])
        raise InputError(f"No object could be swept. The first cause: {cause}")
    redrawn: Counter[str] = sum((Counter(report["redrawn"]) for report in reports), Counter())
    fingerprints = {report["object"]: report["fingerprint"] for report in reports}
    manifest = Manifest(
        order.recipe.layout,
        order.objects.classes,
        tuple(
            ObjectRecord(item.id, item.label, item.split, item.to_dict(), fingerprints.get(number, ""))
            for number, item in enumerate(items)
        ),
        {split: write_split(folder, split, shards(split)) for split in SPLITS if lots_of[split]},
        order.to_dict()["recipe"],
        dict(sorted(skipped.items())),
        {"redrawn": {cause: redrawn[cause] for cause in CAUSES}, "abandoned": abandoned},
        Folder(str(folder.absolute())),
    )
    opened = {split: Sweeps(manifest, split) for split in manifest.splits}  # a last check that every file is whole
    if "train" in opened:
        for label in sorted(set(range(len(manifest.classes))) - set(opened["train"].columns()["label"].tolist())):
            log.warning("The class %s is left with no training examples.", manifest.classes[label])
    groups = sum(manifest.counts.values()) // manifest.layout.turns
    if redrawn.total() > _TOLERABLE_REDRAWS * groups:
        log.warning(
            "%d draws were thrown away for the %d groups kept, so the poses are not quite the protocol's. For unsolved "
            "steps, raise simulator.refine; for overlaps, start the objects further out.",
            redrawn.total(), groups,
        )  # fmt: skip
    first = next(iter(opened.values()))
    if not any(example.signals.any() for example in islice(first, _FIRST_EXAMPLES)):
        log.warning(
            "Every signal is zero in the first %d examples: the objects miss the whiskers. Sizes and points are in mm, "
            "and speeds in mm/s.", min(len(first), _FIRST_EXAMPLES),
        )  # fmt: skip
    keep_scene(first, order.recipe, folder)
    manifest.write(folder)
    _tidy(folder)
    return manifest, reports


def _tidy(folder: Path) -> None:
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    for pattern in ("*.tar", "*.npy", "*.npz", MANIFEST):
        for path in folder.glob(f".{pattern}.*{PARTIAL}"):
            path.unlink(missing_ok=True)
