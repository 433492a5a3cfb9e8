"""Run one page of the manual, and those that it follows, without building the site."""

import argparse
import sys
from pathlib import Path

from manual.pages import PageError, page_names
from manual.results import Result
from manual.runner import run_pages

DOCS = Path(__file__).resolve().parents[1]
RESULTS = DOCS.parent / "build/docs/pages"


def describe(result: Result) -> None:
    print(f"{result.page.name}: {sum(result.seconds()):.1f} CPU s, in {result.folder}")
    for number, (step, seconds) in enumerate(zip(result.page.steps, result.seconds(), strict=True)):
        first_line = step.text.partition("\n")[0]
        print(f"  line {step.line:3}  {seconds:5.1f} s  {step.file or first_line[:80]}")
        if step.shows_output:
            print(*(f"      | {line}" for line in result.printed(number).splitlines()), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", help="such as tutorials/meshes")
    parser.add_argument("--keep", action="store_true", help="do not rerun earlier pages for a change in the product")
    args = parser.parse_args()
    name = args.page.removeprefix("docs/").removesuffix(".md")
    if name not in page_names(DOCS):
        parser.error(f"There is no docs/{name}.md.")
    kept = set(page_names(DOCS)) - {name} if args.keep else set()
    try:
        results = run_pages(DOCS, [name], RESULTS, at_once=1, any_source=kept)
    except PageError as error:
        sys.exit(str(error))
    for result in results.values():
        describe(result)


if __name__ == "__main__":
    main()
