"""The package as a wheel, used far from the checkout."""

import csv
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.manual.markdown import ROOT, TUTORIAL, blocks, follow, metrics, pictures, prose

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


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(wheel):
    files = (path for folder in SHIPPED for path in (ROOT / folder).rglob("*") if path.is_file())
    expected = {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts}
    found = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert {name.replace("whisker/conf/", "conf/") for name in found} == expected


def test_the_tutorial_gives_what_it_says_from_the_wheel(wheel, tmp_path):
    """The new environment sees this one's libraries, but not its editable link to the checkout."""
    home, folder = tmp_path / "environment", tmp_path / "empty"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    install = ["--python", home / "bin/python", "install", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    folder.mkdir()
    where = "python", "import whisker; print(whisker.__file__)"
    printed = follow([where, *blocks(TUTORIAL, "bash", "python")], home / "bin", folder)
    assert printed.startswith(str(packages)) and "Next: whisker-train" in printed

    promised = re.findall(r"^\| `(.*)/metrics.json` \| `(.*)` \| (.*) ± (.*) \|$", prose(TUTORIAL), re.MULTILINE)
    assert len(promised) == prose(TUTORIAL).count("±") > 0
    for made, entry, value, margin in promised:
        assert metrics(folder / made)[entry] == pytest.approx(float(value), abs=float(margin)), entry
    assert pictures(folder / "outputs/touch_report") >= 12 and pictures(folder / "outputs/cells_report") >= 4
    with (folder / "outputs/cells_report/tables/neuron_scores.csv").open(encoding="utf-8-sig") as table:
        scores = {row["neuron"]: (float(row["ln"]), float(row["nim"])) for row in csv.DictReader(table)}
    assert min(scores["simple"]) > 0.9 and scores["complex"][0] < 0.02 and scores["complex"][1] > 0.2
    assert re.search(r"^(\w+)/\d+\.stl feels like a \1$", printed, re.MULTILINE)
