"""Two real processes that talk through gloo, on loopback."""

import shutil
import signal
import socket
import sys

import numpy as np
import pytest
import torch

from tests.whisker.processes import finish, wait_for
from tests.whisker.tiny_runs import tiny_dataset, tiny_options, tiny_run
from tests.whisker.training.runs import assert_same_run, start, weights
from tests.whisker.training.wandb_log import only_wandb_run
from whisker.cli.train import COMMAND
from whisker.runs.run import Run, find_runs

TWO = ["trainer=ddp_cpu", "batch_size=24", "trainer.max_epochs=4", "optimizer=sgd"]
DROPOUT = "model.small.dropout=0.3"


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """In batches of 12 a process, val gives the two 2 and 1, and dev 1 and none. Shards hold 16, 16 and 4 of val."""
    return tiny_dataset(tmp_path_factory.mktemp("uneven"), classes=3, objects={"train": 3, "test": 2}, noise=3.0)


@pytest.fixture(scope="module")
def sweep(uneven, tmp_path_factory):
    """The working folder after a multirun of two jobs, without and with dropout."""
    cwd = tmp_path_factory.mktemp("cwd")
    finish(start(["-m", *tiny_options(uneven, *TWO, "logger=wandb", "model.small.dropout=0,0.3")], cwd))
    return cwd


@pytest.fixture
def jobs(sweep):
    return find_runs(sweep / "outputs")


def test_a_multirun_makes_one_folder_and_one_wandb_run_for_each_job(sweep, jobs):
    assert [path.name for path in sweep.iterdir()] == ["outputs"]
    (folder,) = (sweep / "outputs").iterdir()
    assert {path.name for path in folder.iterdir()} == {"0", "1", "multirun.yaml"}
    logs = [only_wandb_run(run.path) for run in jobs]
    assert [log.config["model"]["small"]["dropout"] for log in logs] == [0, 0.3]
    assert [log.group for log in logs] == [folder.name] * 2 and logs[0].id != logs[1].id
    assert [run.record.devices for run in jobs] == [2, 2]


def test_the_same_weights_score_the_same_in_one_process_and_every_example_counts_once(jobs, tmp_path):
    two = jobs[1]
    COMMAND.main([f"resume={shutil.copytree(two.path, tmp_path / 'one', symlinks=True)}", "trainer=cpu", "logger=none"])
    one = Run.open(tmp_path / "one")
    assert one.record.devices == 1
    assert two.metrics | {"cpu_seconds": 0} == pytest.approx(one.metrics | {"cpu_seconds": 0}, abs=1e-3)
    for split, count in {"val": 36, "dev": 12, "test": 24}.items():
        assert two.predictions(split)["index"].tolist() == list(range(count))
        assert two.metrics[f"{split}/loss"] == pytest.approx(one.metrics[f"{split}/loss"], rel=1e-6)
        np.testing.assert_allclose(two.predictions(split)["logits"], one.predictions(split)["logits"], atol=1e-5)
        np.testing.assert_allclose(two.rdms(split).halves, one.rdms(split).halves, atol=1e-5)
        np.testing.assert_allclose(two.rdms(split).rdms, one.rdms(split).rdms, atol=1e-5)


def test_batch_size_is_global_so_two_processes_learn_as_one_does(jobs, uneven, tmp_path):
    two, one = jobs[0], tiny_run(tmp_path, uneven, *TWO, "trainer=cpu", "model.small.dropout=0")
    torch.testing.assert_close(weights(two.path), weights(one.path))
    for name, values in one.curves.items():
        np.testing.assert_allclose(two.curves[name], values, atol=1e-2 if "rdm" in name else 1e-5, err_msg=name)


def test_killing_the_command_ends_its_processes_and_the_run_resumes_exactly(jobs, uneven, tmp_path):
    process = start([*tiny_options(uneven, *TWO, DROPOUT, "checkpoint_minutes=0"), "out=run"], tmp_path)
    wait_for((tmp_path / "run/last.ckpt").exists, process)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert not Run.open(tmp_path / "run").finished
    finish(start(["resume=run"], tmp_path))
    assert_same_run(jobs[1].path, tmp_path / "run")


def test_divergence_is_one_message_and_no_module_of_the_working_folder_is_run(uneven, tmp_path):
    (tmp_path / "yaml.py").write_text("raise SystemExit('a file in the working folder was run')")
    output = finish(start(tiny_options(uneven, *TWO, "optimizer.lr=1e20"), tmp_path), status=1)
    assert output.count("became NaN or infinite") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="SLURM runs on Linux")
def test_tasks_started_as_srun_starts_them_on_two_nodes_make_one_run(jobs, uneven, tmp_path):
    # The test holds the meeting point, as torchrun's agent does, because torch's own would listen on every address.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    job |= {"GLOO_SOCKET_IFNAME": "lo", "SLURM_JOB_ID": "5", "SLURM_NODELIST": "127.0.0.1", "SLURM_LOCALID": "0"}
    job |= {"SLURM_NTASKS_PER_NODE": "1"}
    job |= dict.fromkeys(["SLURM_NTASKS", "SLURM_NNODES", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_NODES"], "2")
    options = tiny_options(uneven, *TWO, DROPOUT, "trainer=multinode", "trainer.accelerator=cpu")
    tasks = [start(options, tmp_path, **job, SLURM_PROCID=rank, SLURM_NODEID=rank) for rank in "01"]
    try:
        assert ["Made a run" in finish(task) for task in tasks] == [True, False]
    finally:
        tasks[1].kill()
    (out,) = (tmp_path / "outputs").iterdir()
    assert_same_run(jobs[1].path, out)
