"""Making a dataset: in one job or in independent parts, at one go or after any number of interruptions.

A stopped job loses only the objects that it was simulating. The same command carries on, and makes again any shard that
is missing or cut short, and any object whose mesh has changed. A folder that holds other settings, or another revision
of the engine, is refused and left as it is. A complete dataset keeps its meaning in later releases, since its manifest
has the whiskers and the protocol in full.

A broken mesh is recorded under ``skipped``. If an object starts through a whisker, reaches a follicle or leaves a step
unsolved, its whole group is drawn again and counted under ``redrawn``. After 20 failed draws the group is
``abandoned``. Drawing again favours poses that can be simulated, so the job warns if it threw away more than one draw
in twenty.
"""

from __future__ import annotations

import json
import logging
import shutil
from collections import deque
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
from sim.whisking.kinematics import RHYTHM
from whisker.errors import InputError
from whisker.files import PARTIAL, write_text
from whisker.generation.plan import Chunk, DatasetPlan, fingerprint
from whisker.generation.recipe import CAUSES, MAX_DRAWS
from whisker.generation.scene import MAX_ROWS, illustrative_sweep, write_scene
from whisker.generation.shard_writer import ObjectReport, ShardWriter
from whisker.generation.stored import replay
from whisker.progress import progress_bar
from whisker.shards.manifest import JOB_LOCK, MANIFEST, PLAN, SPLITS, UNFINISHED, Manifest, ObjectRecord, StoredFile
from whisker.shards.reader import Sweeps
from whisker.shards.samples import write_split
from whisker.shards.store import Folder
from whisker.workers import Call, Workers

log = logging.getLogger(__name__)

_PHYSICS = frozenset(
    [
        "simulator.revision",
        "array",
        "mechanics",
        "protocol.frame",
        *(f"protocol.{name}" for name in RHYTHM),
    ]
)
"""The settings of a dataset that can differ though its command is repeated, because a release has changed them."""

_TOLERABLE_REDRAWS = 0.05
_FIRST_EXAMPLES = 100
_BYTES_PER_ROW = 4  # on average over all rows, of which about one in eight is stored; on the low side
_BYTES_PER_WHISKED_ROW = 40  # a whisker that moves is never at zero, and its angles are stored too


@dataclass(frozen=True)
class GenerationResult:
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


def was_begun_as(plan: DatasetPlan, folder: Path) -> bool:
    """Whether the folder holds a dataset with this plan's objects and settings, whole or in part.

    Its physics may be another, which `make_dataset` then explains.
    """
    with suppress(FileNotFoundError):
        return _PHYSICS.issuperset(plan.differences(json.loads((folder / UNFINISHED / PLAN).read_bytes())))
    return (folder / MANIFEST).exists() and _PHYSICS.issuperset(plan.differences(Manifest.read(folder)))


def make_dataset(plan: DatasetPlan, folder: Path, workers: int = 1, part: int = 0, parts: int = 1) -> GenerationResult:
    """Simulate whatever the folder still lacks of this part. The part that finishes last writes the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        if (folder / MANIFEST).exists():
            return GenerationResult(_already_made(plan, folder))
        writer = ShardWriter(_begin_or_resume(plan, folder), folder)
    spent = _simulate_chunks(writer, writer.plan.chunks[part::parts], workers)
    with _locked(folder):
        if (folder / MANIFEST).exists():
            return GenerationResult(Manifest.read(folder))
        if not all(writer.is_complete(chunk) for chunk in writer.plan.chunks):
            return GenerationResult(None)
        manifest, reports = _finish(writer)
    engine = sum(report["engine_seconds"] for report in reports)
    total = sum(report["cpu_seconds"] for report in reports)
    return GenerationResult(manifest, True, engine, max(total - spent, 0.0))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Parts take turns to begin and to finish. The lock's file can go once there is nothing left to do under it."""
    try:
        with FileLock(folder / JOB_LOCK):
            yield
    finally:
        if (folder / MANIFEST).exists() or not (folder / UNFINISHED).exists():
            with suppress(OSError):
                (folder / JOB_LOCK).unlink()


def _refuse_other_plan(folder: Path, differences: dict[str, tuple[Any, Any]]) -> None:
    if "simulator.revision" in differences:
        then, now = differences["simulator.revision"]
        if (folder / MANIFEST).exists():
            remedy = "It is complete, and can be used as it is."
        else:
            remedy = (
                f"To finish it, repeat its command with the Vibrissa that began it, whose engine is at revision {then}."
            )
        raise InputError(
            f"{folder} holds a dataset that was simulated with other physics: revision {then} of the engine, which is "
            f"now at revision {now}. Nothing in it was changed. {remedy} For today's physics, give out= a new folder."
        )
    advice = ""
    if differences.keys() & {"array", "mechanics"}:
        advice = (
            f" For its own whiskers, put array=stored array.path={folder} in place of any array and mechanics options."
        )
    # The whiskers come first, because a change of rhythm or path may follow from them.
    names = sorted(differences, key=lambda name: name not in ("array", "mechanics", "protocol.frame"))
    _refuse(folder, ["{} was {} and is now {}".format(name, *differences[name]) for name in names], advice)


def _refuse(folder: Path, differences: Sequence[str], advice: str = "") -> None:
    if differences:
        more = f"; and {len(differences) - 3} more" if len(differences) > 3 else ""
        raise InputError(
            f"{folder} already holds other work, a dataset made otherwise: {'; '.join(differences[:3])}{more}. "
            f"Nothing in it was changed. Repeat its settings to carry it on, or give out= a new folder.{advice}"
        )


def _already_made(plan: DatasetPlan, folder: Path) -> Manifest:
    manifest = Manifest.read(folder)
    _refuse_other_plan(folder, plan.differences(manifest))
    swept = {number for chunk in plan.chunks for number in chunk.objects}
    pairs = ((plan.objects.objects[number], manifest.objects[number]) for number in sorted(swept))
    _refuse(folder, [f"{item.id} has changed" for item, record in pairs if fingerprint(item) != record.fingerprint])
    for split in manifest.splits:
        Sweeps(manifest, split)  # checks that its files are whole
    _remove_working_files(folder)
    log.info("%s is already complete.", folder)
    return manifest


def _begin_or_resume(plan: DatasetPlan, folder: Path) -> DatasetPlan:
    """Record the plan in a new folder, or check it against the one that was begun there."""
    path = folder / UNFINISHED / PLAN
    if not path.exists():
        plan.check_splits()
        _check_space(plan, folder)
        plan.recipe.warm_up()
        path.parent.mkdir(exist_ok=True)
        write_text(path, json.dumps(plan.to_dict()))
        return plan
    earlier = json.loads(path.read_bytes())
    _refuse_other_plan(folder, plan.differences(earlier))
    # The first part's numbers hold for all: another processor may have computed other last bits.
    array, mechanics = earlier["recipe"]["array"], earlier["recipe"]["mechanics"]
    recipe = replace(plan.recipe, array=WhiskerArray.from_dict(array), mechanics=Mechanics.from_dict(mechanics))
    return replace(plan, recipe=replace(recipe, release=earlier["recipe"]["vibrissa"]))


def _check_space(plan: DatasetPlan, folder: Path) -> None:
    layout = plan.recipe.layout
    sweeps = plan.sweeps_in(plan.chunks)
    per_row = _BYTES_PER_WHISKED_ROW if layout.whisking else _BYTES_PER_ROW
    needed = sweeps * (layout.longest or layout.samples) * len(layout.whiskers) * per_row
    free = shutil.disk_usage(folder).free
    if 0 < free < needed:  # some network file systems report nothing free
        log.warning(
            "%s sweeps will take about %.1f GB, and %s has %.1f GB free. If it fills, make room and run this again.",
            f"{sweeps:,}", needed / 1e9, folder, free / 1e9,
        )  # fmt: skip


def _left_to_simulate(writer: ShardWriter, chunk: Chunk) -> list[int]:
    """The chunk's objects that are still to do. Work on a mesh that has since been changed or mended is thrown away."""
    items = writer.plan.objects.objects
    for name in writer.discard_damaged(chunk):
        log.warning("%s is missing or cut short, so it is made again.", name)
    swept = {report["object"]: report["fingerprint"] for report in writer.reports(chunk)}
    changed = [number for number, then in swept.items() if fingerprint(items[number]) != then]
    for number in changed:
        if not fingerprint(items[number]):
            raise InputError(f"{items[number].source} was swept earlier in this job, and cannot be read now.")
        log.warning("%s has changed since it was swept, so it is swept again.", items[number].id)
        writer.object_path(chunk, number).unlink(missing_ok=True)
        writer.record_path(chunk).unlink(missing_ok=True)
    if writer.is_complete(chunk):
        return []
    return [number for number in chunk.objects if not writer.object_path(chunk, number).exists()]


def _simulate_chunks(writer: ShardWriter, chunks: Sequence[Chunk], workers: int) -> float:
    """Simulate these chunks, and record each one when it is complete. Returns the CPU seconds spent on simulating."""
    plan = writer.plan
    left = {chunk.name: _left_to_simulate(writer, chunk) for chunk in chunks}
    remaining = {name: len(numbers) for name, numbers in left.items()}
    ready = deque(chunk for chunk in chunks if not left[chunk.name] and not writer.is_complete(chunk))
    total = plan.sweeps_in(chunks)
    done = total - sum(plan.sweeps_of(chunk, number) for chunk in chunks for number in left[chunk.name])
    if done:
        log.info("Carrying on: %s of %s sweeps were done.", f"{done:,}", f"{total:,}")
    else:
        classes = plan.objects.classes
        log.info("Objects: %s. Classes: %d (%s).", f"{len(plan.objects.objects):,}", len(classes), some(classes, 10))

    def writing_calls() -> Iterator[Call]:
        while ready:
            yield ShardWriter.write_shards, ready.popleft()

    def calls() -> Iterator[Call]:
        for chunk in chunks:
            for number in left[chunk.name]:
                yield from writing_calls()
                yield ShardWriter.simulate_object, chunk, number

    spent = 0.0
    plan.recipe.warm_up()
    with (
        Workers(min(workers, sum(remaining.values())), writer) as pool,
        progress_bar("Sweeps", total, done=done) as bar,
    ):
        for (_, chunk, *_), report in pool.run(calls()):
            if report is None:  # shards were written
                continue
            spent += report["cpu_seconds"]
            if report["skipped"] or report["abandoned"]:
                bar.clear()
                _warn_of_losses(plan, report)
            bar.update(plan.sweeps_of(chunk, report["object"]))
            remaining[chunk.name] -= 1
            if not remaining[chunk.name]:
                ready.append(chunk)
        for _ in pool.run(writing_calls()):
            pass
    return spent


def _warn_of_losses(plan: DatasetPlan, report: ObjectReport) -> None:
    name = plan.objects.objects[report["object"]].id
    if report["skipped"]:
        log.warning("Skipping %s: %s", name, report["skipped"])
    else:
        count, cause = len(report["abandoned"]), report["abandoned"][-1]["cause"]
        log.warning("Giving up %d groups of %s, each after %d draws. The last: %s", count, name, MAX_DRAWS, cause)


def _finish(writer: ShardWriter) -> tuple[Manifest, list[ObjectReport]]:
    """Write the indexes, the scene and the manifest of a dataset whose chunks are all complete."""
    plan, folder = writer.plan, writer.folder
    items = plan.objects.objects
    reports: list[ObjectReport] = []
    chunks_of: dict[str, list[Chunk]] = {split: [] for split in SPLITS}
    for chunk in plan.chunks:
        record = writer.record(chunk)
        reports += record["reports"]
        for split in record["shards"]:
            chunks_of[split].append(chunk)

    def shards(split: str) -> Iterator[tuple[StoredFile, Any]]:
        for chunk in chunks_of[split]:
            shard = writer.record(chunk)["shards"][split]
            yield StoredFile(**shard["file"]), shard["rows"]

    broken = {items[report["object"]].id: report["skipped"] for report in reports if report["skipped"]}
    skipped = dict(plan.objects.skipped) | broken
    abandoned = [group for report in reports for group in report["abandoned"]]
    if not any(chunks_of.values()):
        _remove_working_files(folder)
        cause = abandoned[0]["cause"] if abandoned else next(iter(broken.values()))
        raise InputError(f"No object could be swept. The first cause: {cause}")
    redrawn = {cause: sum(report["redrawn"].get(cause, 0) for report in reports) for cause in CAUSES}
    fingerprints = {report["object"]: report["fingerprint"] for report in reports}
    manifest = Manifest(
        plan.recipe.layout,
        plan.objects.classes,
        tuple(
            ObjectRecord(item.id, item.label, item.split, item.to_dict(), fingerprints.get(number, ""))
            for number, item in enumerate(items)
        ),
        {split: write_split(folder, split, shards(split)) for split in SPLITS if chunks_of[split]},
        plan.to_dict()["recipe"],
        dict(sorted(skipped.items())),
        {"redrawn": redrawn, "abandoned": abandoned},
        Folder(str(folder.absolute())),
    )
    manifest = replace(manifest, copies=plan.copies_to_record(manifest))
    opened = [Sweeps(manifest, split, whole=True) for split in manifest.splits]  # a last check of every file
    _warn_of_flaws(opened[0])
    _keep_scene(plan, opened[0], folder)
    manifest.write(folder)
    _remove_working_files(folder)
    return manifest, reports


def _warn_of_flaws(first_split: Sweeps) -> None:
    manifest = first_split.manifest
    if first_split.split == "train":
        trained = set(first_split.columns()["label"].tolist())
        for label, name in enumerate(manifest.classes):
            if label not in trained:
                log.warning("The class %s is left with no training examples.", name)
    groups = sum(manifest.counts.values()) // manifest.layout.turns
    redrawn = sum(manifest.remedies["redrawn"].values())
    if redrawn > _TOLERABLE_REDRAWS * groups:
        log.warning(
            "%d draws were thrown away for the %d groups kept, so the poses are not quite the protocol's. For unsolved "
            "steps, raise simulator.refine; for overlaps, start the objects further out.",
            redrawn, groups,
        )  # fmt: skip
    if not any(example.signals.any() for example in islice(first_split, _FIRST_EXAMPLES)):
        log.warning(
            "Every signal is zero in the first %d examples: the objects miss the whiskers. Sizes and points are in mm, "
            "and speeds in mm/s.", min(len(first_split), _FIRST_EXAMPLES),
        )  # fmt: skip


def _keep_scene(plan: DatasetPlan, sweeps: Sweeps, folder: Path) -> None:
    """Put one scene in a dataset's folder, so that reports can show it where there are no meshes."""
    if (sweeps.layout.longest or sweeps.layout.samples) * len(sweeps.layout.whiskers) > MAX_ROWS:
        return
    try:
        scene = replay(sweeps.manifest, *illustrative_sweep(sweeps), plan.recipe)
    except InputError as error:  # a picture is no reason to withhold the dataset
        log.warning("The dataset keeps no scene for reports: %s", error)
        return
    write_scene(scene, folder)


def _remove_working_files(folder: Path) -> None:
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    for pattern in ("*.tar", "*.npy", "*.npz", MANIFEST):
        for path in folder.glob(f".{pattern}.*{PARTIAL}"):
            path.unlink(missing_ok=True)
