import pytest
from PIL import Image

import whisker
from tests.sim.rigs import tetrahedron
from tests.whisker.simulating import metrics
from whisker.cli.simulate import COMMAND


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    options = ["objects.per_class=1", "objects.classes=[mug,chair]", "groups.train=1", "protocol=upright"]
    COMMAND.main([*options, "protocol.rate=10", "simulator.friction=0.5", "workers=1", f"out={folder}"])
    return folder


def test_a_stored_sweep_is_drawn_with_the_datasets_own_settings(dataset, tmp_path):
    which = ["task.object=mug/0000", "task.split=val", "task.example=2", "task.sweep=0"]
    COMMAND.main(["task=draw", f"task.dataset={dataset}", *which, f"out={tmp_path}"])
    found = metrics(tmp_path)
    example = whisker.open_sweeps(dataset, "val")[found["example"]]
    assert (example.object_id, example.turn) == ("mug/0000", 2)
    assert found["whiskers_touched"] > 0 and found["difference_from_stored"] <= 2**-11
    with Image.open(tmp_path / "sweep.gif") as animation, Image.open(tmp_path / "sweep.png") as picture:
        assert animation.n_frames == 10 and picture.width > animation.width


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("task.example=8", "from 0 to 7"),
        ("task.sweep=3", "from 0 to 2"),
        ("task.sample=-1", "from 0 to 9"),
        ("task.split=test", "It has: train, val"),
        ("task.object=mug/000", "Did you mean mug/0000"),
    ],
)
def test_a_sweep_that_is_not_there_is_refused(dataset, tmp_path, option, message):
    with pytest.raises(SystemExit, match=message):
        COMMAND.main(["task=draw", f"task.dataset={dataset}", option, f"out={tmp_path}"])


def test_a_mesh_that_has_moved_is_found_under_the_folder_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tetrahedron(tmp_path / "old" / "cone" / "a.off", 1)
    COMMAND.main(["objects=meshes", "objects.root=old", "groups.train=1", "protocol.rate=10", "workers=1", "out=set"])
    (tmp_path / "old").rename("new")
    draw = ["task=draw", "task.dataset=set", "task.animation=false", "out=drawn"]
    with pytest.raises(SystemExit, match=r"not there now\. Give task\.meshes="):
        COMMAND.main(draw)
    COMMAND.main([*draw, "task.meshes=new"])
    assert metrics(tmp_path / "drawn")["difference_from_stored"] <= 2**-11
