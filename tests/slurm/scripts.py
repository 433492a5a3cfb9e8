"""The manual's own scripts, run through a real SLURM. ``make test-slurm`` runs this file; plain pytest passes it over.

A script is taken from its page, and only its sizes and paths are changed. A change that no longer fits the page fails.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
import trimesh

from tests.manual.markdown import ROOT, blocks
from tests.slurm import cluster
from tests.slurm.cluster import job_field, queued, slurm, wait_until
from tests.slurm.pausing import STEP
from tests.whisker.processes import finish
from tests.whisker.tiny_runs import tiny_dataset, tiny_options, tiny_run
from tests.whisker.training.runs import assert_same_run, start
from tests.whisker.training.wandb_log import only_wandb_run
from whisker.cli import simulate
from whisker.shards.manifest import Manifest

PAGE = ROOT / "docs/howto/cluster.md"
PAUSE = "trainer.callbacks=[{_target_:tests.slurm.pausing.UntilSignalled}]"
RUN = ["model=spatiotemporal_1c2f", "model.small.dropout=0.3", "dataset.workers=1"]
SWEEPS = "objects.test_share=0.5 groups.train=1 groups.test=1 workers=1"
ONE_NODE = {"--nodes=2 --ntasks-per-node=4 --gpus-per-node=4": "--nodes=1 --ntasks-per-node=2 --gpus-per-node=2"}


@pytest.fixture(scope="module", autouse=True)
def one_node():
    with cluster.running():
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for job in queued():
        slurm("scancel", "--signal=KILL", job)
    wait_until(lambda: not queued(), logs)


def logs():
    files = sorted(path for ending in ("out", "err") for path in Path().rglob(f"*.{ending}"))
    return "".join(f"--- {path}\n{path.read_text()}" for path in files)


def from_the_manual(words, changes):
    """The one shell block of the page that holds these words, with the changes made."""
    (text,) = [text for _, text in blocks(PAGE, "bash") if words in text]
    for old, new in changes.items():
        assert old in text, f"{PAGE} no longer says {old}"
        text = text.replace(old, new)
    return text


def submit(script):
    return slurm("sbatch", "--parsable", input=script)


def typed(command):
    """Start a command as if in a shell on the login node."""
    return subprocess.Popen(["bash", "-ec", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_for_jobs():
    wait_until(lambda: not queued(), logs)
    assert "Traceback" not in logs(), logs()


def paused(pattern, ranks, is_alive):
    """The folder of the run, once all its ranks are waiting for a signal."""

    def have_paused():
        assert is_alive(), logs()
        return len(list(Path().glob(f"{pattern}/paused-*"))) == ranks

    wait_until(have_paused, logs)
    return next(Path().glob(f"{pattern}/paused-0")).parent


def near_its_time_limit(job):
    """Have SLURM itself send the warning, as it does two minutes before the end, and see the job into the queue."""
    limit = job_field(job, "TimeLimit")
    minutes = int(job_field(job, "RunTime").split(":")[1])
    slurm("scontrol", "update", f"JobId={job}", f"TimeLimit={minutes + 2}")
    wait_until(lambda: job_field(job, "Restarts") == "1" or job not in queued(), logs)
    assert job in queued(), logs()
    slurm("scontrol", "update", f"JobId={job}", f"TimeLimit={limit}")


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    """Four meshes, and the fingerprint of their dataset as one process makes it."""
    folder = tmp_path_factory.mktemp("meshes")
    for name, make in {"cylinder": trimesh.creation.cylinder, "cone": trimesh.creation.cone}.items():
        (folder / "meshes" / name).mkdir(parents=True)
        for size in (1, 3):
            make(1, size).export(folder / "meshes" / name / f"{size}.stl")
    simulate.COMMAND.main(["objects=meshes", f"objects.root={folder}/meshes", *SWEEPS.split(), f"out={folder}/whole"])
    changes = {"/shared/meshes": f"{folder}/meshes {SWEEPS}", "/shared/sweeps": "sweeps", "parts=32": "parts=2"}
    return changes, Manifest.read(folder / "whole").fingerprint


def test_a_job_array_simulates_the_dataset_of_one_process(meshes):
    changes, fingerprint = meshes
    submit(from_the_manual("#SBATCH --array", changes | {"0-31": "0-1"}))
    wait_for_jobs()
    assert len(list(Path().glob("slurm-*_[01].out"))) == 2 and Manifest.read("sweeps").fingerprint == fingerprint


def test_submitit_simulates_the_dataset_of_one_process(meshes):
    changes, fingerprint = meshes
    finish(typed(from_the_manual("whisker-simulate -m", changes | {"range(32)": "range(2)"})))
    assert Manifest.read("sweeps").fingerprint == fingerprint


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return tiny_dataset(folder, classes=7, objects={"train": 2}, groups={"train": 1}, per_shard=3, noise=3.0)


@pytest.fixture(scope="module")
def uninterrupted(data, tmp_path_factory):
    """A run on two processes that SLURM had no part in."""
    folder = tmp_path_factory.mktemp("uninterrupted")
    finish(start(tiny_options(data, *RUN, "trainer=ddp_cpu", f"out={folder}/run"), folder))
    return folder / "run"


def small(data, *options):
    """Words in place of the manual's network and dataset. Its own choice of trainer stands, on the CPU."""
    chosen = [option for option in tiny_options(data, *RUN, *options) if option != "trainer=cpu"]
    return shlex.join([*chosen, "trainer.accelerator=cpu"])


def one_job(options):
    size = {"experiment=paper model=rnn_feedback dataset.path=data/shapenet": options}
    return from_the_manual("#SBATCH --nodes", ONE_NODE | size)


def test_each_task_sees_all_the_jobs_gpus_and_has_cores_of_its_own():
    report = "bash -c 'echo $CUDA_VISIBLE_DEVICES $(squeue --noheader --steps=$SLURM_JOB_ID.0 --Format=NumCPUs)'"
    submit(one_job("").replace("whisker-train", report))
    wait_for_jobs()
    assert logs().splitlines()[1:] == ["0,1 10", "0,1 10"]


def test_two_tasks_are_requeued_at_the_time_limit_and_end_as_if_left_alone(data, uninterrupted):
    job = submit(one_job(small(data, PAUSE, "logger=wandb")))
    folder = paused(f"outputs/slurm-{job}_*_train", 2, queued)
    near_its_time_limit(job)
    wait_for_jobs()
    assert job_field(job, "JobState") == "COMPLETED", logs()
    assert "Stopped by SIGUSR1" in logs() and f"Carrying on after step {STEP} " in logs()
    assert list(Path("outputs").iterdir()) == [folder] and only_wandb_run(folder).exits == [0]
    assert_same_run(uninterrupted, folder)


def test_two_tasks_save_when_cancelled_and_the_advised_command_ends_as_if_left_alone(data, uninterrupted):
    job = submit(one_job(small(data, PAUSE)))
    folder = paused(f"outputs/slurm-{job}_*_train", 2, queued)
    slurm("scancel", job)
    wait_for_jobs()
    assert (job_field(job, "JobState"), job_field(job, "Restarts")) == ("CANCELLED", "0")
    advice = re.search(r"Stopped by SIGTERM. To carry on: whisker-train (.*)", logs())
    assert advice, logs()
    job = submit(one_job(f"{advice[1]} trainer.accelerator=cpu trainer.precision=32-true 'trust=[tests]'"))
    wait_for_jobs()
    assert job_field(job, "JobState") == "COMPLETED" and f"Carrying on after step {STEP} " in logs(), logs()
    assert_same_run(uninterrupted, folder)


def multirun(options, seeds):
    changes = {"'model=glob([*temporal*,rnn*],exclude=*_sweeps)' seed=1,2,3": f"seed={seeds}"}
    changes["experiment=paper dataset.path=data/shapenet"] = f"{options} out=sweep"
    return typed(from_the_manual("whisker-train -m", changes))


def test_submitit_runs_a_job_array_whose_jobs_save_before_they_are_requeued(data):
    command = multirun(small(data, PAUSE), "1,2")
    for number in range(2):
        paused(f"sweep/{number}", 1, lambda: command.poll() is None or finish(command))
    first, second = sorted(queued())
    slurm("scancel", "--signal=USR2", second)  # what a cluster that preempts a job sends
    near_its_time_limit(first)
    assert "2 runs in sweep" in finish(command)
    assert logs().count(f"Carrying on after step {STEP} ") == 2, logs()
    for number, seed in enumerate((1, 2)):
        assert_same_run(tiny_run(Path(f"alone{seed}"), data, *RUN, f"seed={seed}").path, f"sweep/{number}")


def test_submitit_starts_a_job_of_two_tasks_and_requeues_it(data, uninterrupted):
    command = multirun(f"{small(data, PAUSE)} hydra.launcher.tasks_per_node=2 trainer=multinode", "0")
    paused("sweep/0", 2, lambda: command.poll() is None or finish(command))
    slurm("scancel", "--signal=USR2", *queued())
    assert "1 runs in sweep" in finish(command)
    assert f"Carrying on after step {STEP} " in logs(), logs()
    assert_same_run(uninterrupted, "sweep/0")
