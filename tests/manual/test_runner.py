"""The runner of the manual's code blocks, on tiny pages. test_wheel runs it on the real ones."""

import pytest

from manual import runner
from manual.pages import PageError, page_names
from manual.runner import run_pages


def block(language, text, comment=None):
    return (f"<!-- {comment} -->\n" if comment else "") + f"```{language}\n{text}\n```\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Writes pages, and brings all of them up to date. It returns their results, and the names of those that ran."""
    monkeypatch.setattr(runner, "source_digest", lambda: "first")
    docs = tmp_path / "docs"
    docs.mkdir()

    def run(**pages):
        for name, parts in pages.items():
            (docs / f"{name}.md").write_text("\n".join(["# Title\n", *parts]), "utf-8")
        ran = []
        results = run_pages(docs, page_names(docs), tmp_path / "pages", announce=ran.append)
        return results, sorted(result.page.name for result in ran)

    return run


def test_blocks_share_a_folder_and_a_namespace_and_print_no_path_of_this_machine(run):
    results, _ = run(
        page=[
            block("python", "SEVEN = 7", "file: lab/own.py"),
            block("python", "from lab.own import SEVEN"),
            block("bash", r"printf 'half\rdone\n'; echo $PWD/lab >&2; echo $VIBRISSA_CACHE"),
            block("bash", "exit 1", "not run: needs a GPU"),
            block("text", "exit 1"),
            block("python", "print(6 * SEVEN)", "output"),
        ]
    )
    assert [results["page"].printed(step) for step in (2, 3)] == ["done\nlab\n~/.cache/vibrissa", "42"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("bash", "echo $((6 * 7)); false; true"),
        ("bash", "echo $((6 * 7)); false | cat"),
        ("python", "print(6 * 7); 1 / 0"),
        ("python", "print(6 * 7); raise SystemExit"),
    ],
)
def test_a_block_that_fails_is_named_with_its_line_and_output_every_time(run, language, text):
    for _ in range(2):
        with pytest.raises(PageError, match=r"(?s)docs/page.md:7: This block failed.*It printed:\s+42"):
            run(page=[block("bash", "true"), block(language, text), block("bash", "true")])


def test_a_page_starts_in_a_copy_of_the_one_that_it_follows_and_runs_again_only_for_new_code(run, monkeypatch):
    first, then = block("bash", "echo 1 > count"), ["<!-- after: z -->", block("bash", "echo 2 >> count")]
    results, ran = run(a=then, other=[first], z=[first])
    assert ran == ["a", "other", "z"]
    assert [(results[name].folder / "count").read_text("utf-8") for name in "za"] == ["1\n", "1\n2\n"]
    assert run(z=["New prose.\n", first])[1] == []
    assert run(z=[first, first])[1] == ["a", "z"]
    monkeypatch.setattr(runner, "source_digest", lambda: "second")
    assert run()[1] == ["a", "other", "z"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (block("bash", "true", "not run: it is slow"), "no reason"),
        (block("bash", "true", "notrun: needs a GPU"), "is not one comment"),
        (block("sh", "true"), "language is 'sh'"),
        (block("text", "true", "output"), "either saved"),
        (block("csv", "a", "file: ../a.csv"), "outside"),
        ("    true\n", "between fences"),
        ("Prose. <!-- output -->\n", "line of its own"),
        ("<!-- output -->\nProse.\n" + block("bash", "true"), "must follow"),
        ("<!-- figure: a.png | Never drawn. -->", "matches 0"),
        ("<!-- figure: a.png -->", "needs a caption"),
        ("<!-- after: nothing -->", "no page"),
        ("<!-- after: page -->", "leads back"),
    ],
)
def test_a_slip_in_a_page_is_an_error(run, text, message):
    with pytest.raises(PageError, match=message):
        run(page=[text])
