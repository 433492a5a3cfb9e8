"""Streaming, from an S3 server that the tests start on loopback."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import whisker
from tests.whisker.planted import grid_layout, write_planted
from tests.whisker.tiny_runs import tiny_run
from whisker.cli.train import COMMAND
from whisker.generation.scene import read_scene
from whisker.runs.run import Run
from whisker.shards.batches import Expander, SweepBatches
from whisker.shards.manifest import Manifest
from whisker.shards.segments import RecordingManifest


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """A planted dataset on disk, its copy under s3://lab/set, the options that reach it, and the file system."""
    import s3fs
    from moto.server import ThreadedMotoServer

    folder = tmp_path_factory.mktemp("planted")
    write_planted(folder, grid_layout(), classes=4, objects={"train": 8}, per_shard=16)
    with pytest.MonkeyPatch.context() as patch:
        # Nothing may look for credentials, or go anywhere but to this server.
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, str(folder / "absent"))
        patch.delenv("AWS_PROFILE", raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
        server.start()
        options = {
            "key": "dummy",
            "secret": "dummy",
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        }
        options["client_kwargs"] = {"region_name": "eu-west-1"}
        files = s3fs.S3FileSystem(**options)
        files.mkdir("lab")
        files.put(f"{folder}/", "lab/set/", recursive=True)
        yield folder, {"stream": True, "storage_options": options}, files
        server.stop()


def requests(caplog):
    return [record for record in caplog.records if record.name == "werkzeug"]


def test_a_url_is_refused_unless_streaming_is_asked_for(bucket, caplog):
    with caplog.at_level("INFO", "werkzeug"), pytest.raises(whisker.InputError, match="stream=true"):
        whisker.open_sweeps("s3://lab/set", storage_options=bucket[1]["storage_options"])
    assert not requests(caplog)


@pytest.mark.parametrize("kind", [Manifest, RecordingManifest])
def test_a_written_no_does_not_ask_for_streaming(bucket, kind):
    with pytest.raises(whisker.InputError, match="stream=true"):
        kind.read("s3://lab/set", "no", bucket[1]["storage_options"])


def test_streamed_examples_are_the_local_ones(bucket):
    folder, access, _ = bucket
    local, remote = whisker.open_sweeps(folder, "dev"), whisker.open_sweeps("s3://lab/set/", "dev", **access)
    assert remote.manifest.fingerprint == local.manifest.fingerprint
    assert "dummy" not in repr(remote.manifest) and read_scene(remote.manifest) is None
    np.testing.assert_array_equal([e.signals for e in remote], [e.signals for e in local])


@pytest.mark.parametrize(("grouped", "batch_size"), [(False, 64), (True, 32)])
def test_workers_stream_the_local_batches_in_few_requests(bucket, caplog, grouped, batch_size):
    folder, access, _ = bucket
    remote = whisker.open_sweeps("s3://lab/set", "train", grouped=grouped, **access)
    local = SweepBatches(whisker.open_sweeps(folder, "train", grouped=grouped), batch_size, shuffle=True, run_length=16)
    loader = DataLoader(SweepBatches(remote, batch_size, shuffle=True, packed=True), batch_size=None, num_workers=2)
    with caplog.at_level("INFO", "werkzeug"):
        for ours, theirs in zip(local, map(Expander(), loader), strict=True):
            assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    assert 0 < len(requests(caplog)) < 256 / 4


def test_a_run_trains_and_resumes_from_a_bucket_as_from_a_disk(bucket, tmp_path, monkeypatch):
    folder, access, _ = bucket
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    streaming = [
        "dataset.stream=true",
        f"+dataset.storage_options.endpoint_url={access['storage_options']['endpoint_url']}",
    ]
    options = ["model=spatiotemporal_1c0f", "batch_size=64", "schedule=constant"]
    local = tiny_run(tmp_path / "local", folder, *options, "dataset.run_length=16")
    remote = tiny_run(tmp_path / "remote", "s3://lab/set", *options, *streaming, "trainer.max_epochs=1")
    with pytest.raises(SystemExit, match="stream=true"):
        COMMAND.main([f"resume={remote.path}", "trainer.max_epochs=2"])
    COMMAND.main([f"resume={remote.path}", "trainer.max_epochs=2", *streaming])
    np.testing.assert_equal(Run.open(remote.path).curves, local.curves)


def test_what_is_missing_or_cut_short_in_a_bucket_is_named(bucket):
    folder, access, files = bucket
    for url in ("s3://lab/absent", "s3://absent/set"):
        with pytest.raises(whisker.InputError, match="is not a dataset"):
            Manifest.read(url, **access)
    opened = whisker.open_sweeps("s3://lab/set", "test", **access)
    files.pipe("lab/set/test-00000.tar", (folder / "test-00000.tar").read_bytes()[:4096])
    with pytest.raises(whisker.InputError, match=r"test-00000.tar is truncated"):
        whisker.open_sweeps("s3://lab/set", "test", **access)
    files.rm("lab/set/test-00000.tar")
    with pytest.raises(whisker.InputError, match="Cannot read a shard of s3://lab/set"):
        list(opened)
