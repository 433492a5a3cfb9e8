"""``whisker-evaluate``: analyse runs, and write a report."""

from whisker.analysis.job import EVALUATE
from whisker.cli.command import Command
from whisker.training.allocator import collect_rarely

COMMAND = Command(EVALUATE)


def main() -> None:
    collect_rarely()
    COMMAND.main()


if __name__ == "__main__":
    main()
