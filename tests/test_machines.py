"""What must hold on the machines that have no PyBullet, or that print and encode otherwise than Linux does."""

import ast
import sys
import tomllib
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import neuro
import sim
import sim.objects
import whisker
from sim.bullet import world
from tests.whisker.processes import ROOT, finish, python
from whisker.cli import simulate
from whisker.training import loader


@pytest.fixture
def no_wheels(monkeypatch):
    for name in "pybullet", "pybullet_data", "rsatoolbox":
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setattr(world, "pybullet", None)


@pytest.mark.parametrize(
    ("use", "library"),
    [
        (lambda: sim.whisk(duration=0.05, engine=sim.BulletEngine()), "pybullet"),
        (sim.objects.duck_and_teddy, "pybullet"),
        (lambda: neuro.to_rsatoolbox(neuro.LabelledRDM([[0, 1], [1, 0]], ["pole", "air"])), "rsatoolbox"),
    ],
)
def test_a_missing_library_is_named_with_the_way_to_get_it(no_wheels, use, library):
    with pytest.raises(sim.InputError, match=f"pip install {library}`"):
        use()


def test_the_command_stops_for_want_of_pybullet_and_does_not_skip_every_object(no_wheels, tmp_path):
    with pytest.raises(SystemExit, match=r"^Error: PyBullet is not"):
        simulate.COMMAND.main(["simulator=pybullet", "objects.per_class=5", "workers=1", f"out={tmp_path / 'out'}"])
    assert not (tmp_path / "out").exists()


def test_the_default_simulation_needs_neither_library(no_wheels, tmp_path):
    few = ["objects.classes=[ball,box]", "objects.per_class=1", "objects.hold_out=false", "groups={train:1,val:1}"]
    short = ["array.whiskers=[C1,C2]", "protocol.turns=1", "protocol.heights_mm=[0]", "workers=1"]
    simulate.COMMAND.main([*few, *short, f"out={tmp_path / 'out'}"])
    assert len(whisker.open_sweeps(tmp_path / "out", "train")) == 2


def test_the_product_imports_only_what_a_plain_install_has_on_every_machine():
    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"])
    renamed = {
        "dracopy": "DracoPy",
        "fonttools": "fontTools",
        "hydra-core": "hydra",
        "pillow": "PIL",
        "pyyaml": "yaml",
        "scikit-learn": "sklearn",
    }
    own = {"sim", "neuro", "whisker"}
    present = {renamed.get(each.name, each.name.replace("-", "_")) for each in needed if not each.marker}
    present |= own | sys.stdlib_module_names - {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
    further = set()
    for path in (path for package in own for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            further |= {(path.parent.name, top) for name in names if (top := name.partition(".")[0]) not in present}
    assert further == {("envs", "gymnasium"), ("training", "wandb_workspaces")}  # each is an extra


def test_a_gpu_on_windows_gets_no_loader_processes_unasked(monkeypatch):
    """They would be spawned, and so would run again any script that calls `whisker.fit`."""
    monkeypatch.setattr(loader, "worker_count", lambda _: 16)
    monkeypatch.setattr(loader, "sys", SimpleNamespace(platform="win32"))
    assert loader.workers_for_a_gpu(1) == 0


def test_text_is_printed_into_a_pipe_that_has_no_greek_letters(tmp_path):
    """As on Windows."""
    process = python([ROOT / "train.py", "model=ln", "out=Δ", "--cfg=job"], tmp_path, {"PYTHONIOENCODING": "ascii"})
    assert "\\u0394" in finish(process)
