"""Running pages, each after the page that it follows, and only if its last result is out of date."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict
from pathlib import Path

from manual.pages import Page, PageError, read_page
from manual.results import Result, source_digest, steps_digest

SESSION = Path(__file__).with_name("session.py")


def lineage(docs: Path, name: str) -> list[Page]:
    """The pages that this one follows, from the first, and then itself."""
    pages = [read_page(docs, name)]
    while pages[0].after:
        first, earlier = pages[0].name, pages[0].after
        if not (docs / f"{earlier}.md").is_file():
            raise PageError(first, 1, f"It follows {earlier}, which is no page.")
        if earlier in [page.name for page in pages]:
            raise PageError(first, 1, f"It follows {earlier}, which leads back to it.")
        pages.insert(0, read_page(docs, earlier))
    return pages


def run_pages(
    docs: Path,
    names: Sequence[str],
    root: Path,
    *,
    at_once: int = 2,
    any_source: Collection[str] = (),
    announce: Callable[[Result], None] = lambda result: None,
) -> dict[str, Result]:
    """Bring the results of these pages, and of those that they follow, up to date in the folder ``root``.

    The pages in ``any_source`` keep a result that an earlier version of the product made. ``announce`` is told of each
    page that has been run. The first failure is raised once the pages that had already begun have ended.
    """
    lineages = {page.name: lineage(docs, page.name) for name in names for page in lineage(docs, name)}
    results = {name: Result(root.resolve(), pages[-1]) for name, pages in lineages.items()}
    source = source_digest()

    def refresh(name: str) -> None:
        result = results[name]
        followed = results.get(result.page.after or "")
        digests = [steps_digest(lineages[name]), source, *(followed.digests() if followed else [])]
        compared = 1 if name in any_source else len(digests)
        if result.digests()[:compared] != digests[:compared]:
            _run(result, followed)
            result.stamp.write_text("\n".join(digests), "utf-8")
            announce(result)
        for figure in result.page.figures:
            result.picture(figure)

    def followers(name: str) -> int:
        return sum(name in [page.name for page in pages] for pages in lineages.values())

    waiting = sorted(results, key=followers, reverse=True)
    running: dict[Future[None], str] = {}
    with ThreadPoolExecutor(at_once) as pool:
        while waiting or running:
            ready = [name for name in waiting if results[name].page.after not in [*waiting, *running.values()]]
            for name in ready[: at_once - len(running)]:
                waiting.remove(name)
                running[pool.submit(refresh, name)] = name
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                del running[ended]
                ended.result()
    return results


def _run(result: Result, followed: Result | None) -> None:
    if result.record.exists():
        shutil.rmtree(result.record)
    if followed:
        shutil.copytree(followed.folder, result.folder, symlinks=True)
        shutil.copytree(followed.cache, result.cache, symlinks=True)
    else:
        result.folder.mkdir(parents=True)
        result.cache.mkdir()
    name, steps = result.page.name, result.page.steps
    if not steps:
        return
    plan = {"page": name, "steps": [asdict(step) for step in steps]}
    (result.record / "steps.json").write_text(json.dumps(plan), "utf-8")
    command: list[str | Path] = [sys.executable, "-P", SESSION, result.record]
    session = subprocess.run(command, cwd=result.folder, env=_environment(result), stdin=subprocess.DEVNULL)
    succeeded = len(result.seconds())
    if session.returncode or succeeded < len(steps):
        failed = min(succeeded, len(steps) - 1)
        step = steps[failed]
        message = f"This block failed in {result.folder}:\n\n{step.text}\nIt printed:\n\n{result.printed(failed)}"
        raise PageError(name, step.line, message)


def _environment(result: Result) -> dict[str, str]:
    """That of a reader who has activated this Python's environment, on a machine with no screen or GPU."""
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return {
        **one_thread,
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "VIBRISSA_CACHE": str(result.cache),
        "CUDA_VISIBLE_DEVICES": "-1",
        "MPLBACKEND": "Agg",
        "PYTHONUNBUFFERED": "1",
    }
