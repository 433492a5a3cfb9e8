"""``whisker-simulate``: make a dataset, or do another of the simulator's tasks."""

from pathlib import Path

from whisker.cli.command import Command
from whisker.jobs.job import Outcome
from whisker.shards.manifest import MANIFEST, UNFINISHED, Manifest
from whisker.tasks.dataset import described
from whisker.tasks.job import SIMULATE


def _after_sweep(folder: Path) -> Outcome:
    if (folder / UNFINISHED).exists():
        return Outcome(made=[f"some parts of a dataset in {folder}. The last part to finish completes it."])
    if (folder / MANIFEST).exists():
        return described(Manifest.read(folder), folder)
    return Outcome(made=[f"a folder for each job in {folder}"])


COMMAND = Command(SIMULATE, after_sweep=_after_sweep)


def main() -> None:
    COMMAND.main()


if __name__ == "__main__":
    main()
