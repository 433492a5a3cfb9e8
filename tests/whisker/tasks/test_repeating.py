"""A command that was stopped, or that met a full disk, can be repeated."""

import errno
import itertools
import os
import shutil

import pytest

from tests.whisker.simulating import TOY
from tests.whisker.toy_engine import dataset_files
from whisker.cli.simulate import COMMAND

SWEEPS = [*TOY, "objects.classes=[ring]", "objects.per_class=2", "objects.hold_out=false", "workers=1"]
TRIALS = ["protocol=trials", "protocol.table=trials.csv", "array.whiskers=[C2]", "protocol.duration=0.1", "workers=1"]
CALIBRATION = ["task=calibrate", "task.measurements=ringing.csv", "array.whiskers=[C2]"]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trials.csv").write_text("stimulus,mesh,follicle,x_mm,approach\npole,pole,C2,15,right\n")
    (tmp_path / "ringing.csv").write_text("name,frequency_hz\nC2,60\n")
    return tmp_path


@pytest.mark.parametrize("job", [SWEEPS, TRIALS, ["task=draw", *TRIALS], CALIBRATION])
def test_the_folder_as_it_stood_at_any_write_is_carried_on(lab, monkeypatch, job):
    """A copy of the folder, taken while a file is being written, is what kill -9 would leave."""
    copies, real = [], os.fsync

    def copy_folder(descriptor):
        copies.append(shutil.copytree(lab / "whole", lab / f"killed_{len(copies)}"))
        real(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy_folder)
        COMMAND.main([*job, "out=whole"])
    assert len(copies) >= 3
    for folder in copies:
        COMMAND.main([*job, f"out={folder}"])
        assert dataset_files(folder) == dataset_files(lab / "whole") and (folder / "metrics.json").exists()


def test_finished_results_are_confirmed_and_never_replaced(lab, capsys):
    COMMAND.main([*CALIBRATION, "out=fit"])
    before = dataset_files(lab / "fit"), (lab / "fit/metrics.json").read_text()
    COMMAND.main([*CALIBRATION, "out=fit"])
    assert "already complete" in capsys.readouterr().out
    (lab / "ringing.csv").write_text("name,frequency_hz\nC2,70\n")
    with pytest.raises(SystemExit, match="inputs or results has changed"):
        COMMAND.main([*CALIBRATION, "out=fit"])
    assert (dataset_files(lab / "fit"), (lab / "fit/metrics.json").read_text()) == before


def test_a_full_disk_is_named_and_the_command_carries_on(lab, monkeypatch):
    writes = itertools.count()

    def fill_up(_):
        if next(writes) >= 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"^Error: .*cut.*No space left.*room"):
        patch.setattr(os, "fsync", fill_up)
        COMMAND.main([*SWEEPS, "out=cut"])
    for out in ("cut", "whole"):
        COMMAND.main([*SWEEPS, f"out={out}"])
    assert dataset_files(lab / "cut") == dataset_files(lab / "whole")
