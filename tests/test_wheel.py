"""The package as a wheel, used far from the checkout: the manual's site is built from it, with every block run."""

import csv
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from bs4 import BeautifulSoup

from manual.pages import page_names, read_page
from manual.results import Result
from tests.manual.markdown import DOCS, ROOT, metrics, pictures

SHIPPED = ("sim", "neuro", "whisker", "conf")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for folder in SHIPPED:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    return next((source / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """That of a new environment, which sees this one's libraries but not its editable link to the checkout."""
    home = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    install = ["--python", home / "bin/python", "install", "--no-deps", "--no-index", "--no-compile", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    [packages] = home.glob("lib/*/site-packages")
    share_compiled_code(packages)
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return home / "bin/python"


def share_compiled_code(packages):
    """The engine takes minutes to compile. Numba takes the checkout's code if the sources have the same times."""
    for installed in list(packages.rglob("*.py")):
        original = ROOT / installed.relative_to(packages)
        if original.exists():
            shutil.copystat(original, installed)
            if installed.name == "__init__.py":
                original.with_name("__pycache__").mkdir(exist_ok=True)
                installed.with_name("__pycache__").symlink_to(original.with_name("__pycache__"))


@pytest.fixture(scope="module")
def site(python, tmp_path_factory):
    """The folder of a build like that of `make docs`, but with one page at a time, since other tests run beside it."""
    folder = tmp_path_factory.mktemp("site").resolve()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*words):
        done = subprocess.run([python, *words], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert run("-c", "import whisker; print(whisker.__file__)").startswith(str(python.parents[1]))
    run("-m", "sphinx", "--fail-on-warning", "--quiet", "-D", "manual_jobs=1", DOCS, "html")
    return folder


def result_of(site, name):
    return Result(site / "pages", read_page(DOCS, name))


def article(site, name):
    return BeautifulSoup((site / f"html/{name}.html").read_text("utf-8"), "html.parser").article


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(wheel):
    files = (path for folder in SHIPPED for path in (ROOT / folder).rglob("*") if path.is_file())
    expected = {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts}
    found = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert {name.replace("whisker/conf/", "conf/") for name in found} == expected


def test_the_site_has_run_every_block_and_shows_what_each_page_asks_for(site):
    for name in page_names(DOCS):
        result, shown = result_of(site, name), article(site, name)
        page = result.page
        assert len(result.seconds()) == len(page.steps), name
        printed = [result.printed(number) for number, step in enumerate(page.steps) if step.shows_output]
        assert all(printed) and [each.text.rstrip() for each in shown.select(".printed")] == printed, name
        assert len(shown.select("figure img")) == len(page.figures), name
        labelled = [block.file or block.not_run for block in page.blocks if block.file or block.not_run]
        assert all(said in label.text for said, label in zip(labelled, shown.select(".block-label"), strict=True))
        assert page.figures or not name.startswith("tutorials/"), name


def test_the_site_loads_nothing_from_the_network_and_names_no_path_of_this_machine(site):
    pages = list(site.glob("html/**/*.html"))
    assert len(pages) > len(page_names(DOCS))
    for page in pages:
        text = page.read_text("utf-8")
        assert not re.search(r'<(script|link|img)\b[^>]*"(https?:)?//', text), page
        assert not [path for path in (site.parent, ROOT, sys.prefix) if f"{path}/" in text], page


def test_a_browser_typesets_every_equation(site, tmp_path):
    """They are gathered on a copy of one page, so that the browser starts once."""
    browser = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    equations = [str(each) for name in page_names(DOCS) for each in article(site, name).select(".math")]
    before, _, after = re.split("</?article[^>]*>", (site / "html/methods/mechanics.html").read_text("utf-8"))
    gathered = site / "html/methods/equations.htm"
    gathered.write_text("".join([before, *equations, after]), "utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = [browser, *flags, f"--user-data-dir={tmp_path}", "--virtual-time-budget=20000", "--dump-dom"]
    typeset = subprocess.run([*command, gathered.as_uri()], capture_output=True, encoding="utf-8", check=True).stdout
    assert typeset.count("<mjx-container") == len(equations) > 50
    assert not re.findall(r'data-mjx-error="[^"]*"|<mtext mathcolor="red">[^<]*', typeset)


def test_the_reference_has_names_options_and_commands(site):
    assert "Move a mesh" in article(site, "reference/generated/python/sim").find(id="sim.simulate").parent.text
    rows = [row.text.split() for row in article(site, "reference/generated/options/trainer").select("tr")]
    assert ["trainer.devices=auto", "on", "each", "node"] in rows
    assert len(article(site, "reference/commands").select(".help")) == 5


def test_the_tutorial_on_meshes_recognises_new_objects(site):
    result = result_of(site, "tutorials/meshes")
    dataset, report = metrics(result.folder / "data/upright"), result.folder / "outputs/touch_report"
    assert (dataset["objects"], dataset["skipped"], dataset["sweeps"]) == (40, 0, 1296)
    assert metrics(result.folder / "outputs/touch/1")["test/top1"] > 0.6
    assert metrics(report)["performance/temporal_spatial/top1"] > 0.85 and pictures(report) >= 3
    assert "Next: whisker-train dataset.path=data/upright" in article(site, "tutorials/meshes").text
    assert re.search(r"^(\w+)/\d+\.stl feels like a \1$", article(site, "tutorials/meshes").text, re.MULTILINE)


def test_the_tutorial_on_spikes_tells_the_simple_cell_from_the_complex(site):
    report = result_of(site, "tutorials/spikes").folder / "outputs/report"
    with (report / "tables/neuron_scores.csv").open(encoding="utf-8-sig") as table:
        scores = {row["neuron"]: (float(row["ln"]), float(row["nim"])) for row in csv.DictReader(table)}
    assert min(scores["simple"]) > 0.9 and scores["complex"][0] < 0.02 and scores["complex"][1] > 0.2
    assert pictures(report) >= 4


def test_the_tutorial_on_a_session_finds_what_each_neuron_follows(site):
    report = result_of(site, "tutorials/session").folder / "outputs/report"
    with (report / "tables/variables.csv").open(encoding="utf-8-sig") as table:
        verdicts = {row["neuron"]: row["verdict"] for row in csv.DictReader(table)}
    assert verdicts == {"a": "phase", "b": "amplitude", "c": "none of the variables"}


def test_the_tutorial_on_ranking_finds_the_planted_network(site):
    scores = metrics(result_of(site, "tutorials/ranking").folder / "outputs/ranking")
    planted, untrained = scores["ranking/rnn_feedback/score"], scores["ranking/rnn_feedback (untrained)/score"]
    assert planted > 0.85 and planted > untrained + 0.15
    choices = metrics(result_of(site, "howto/behaviour").folder / "outputs/choices")
    assert -3 < choices["behaviour/rnn_feedback/threshold"] < 1  # the classes meet at -2 mm


def test_the_tutorial_on_a_closed_loop_finds_the_pole_on_both_sides(site):
    assert article(site, "tutorials/closed_loop").select_one(".printed").text.count("'is_success': True") == 2
