"""The tables of clusters that Kilosort, the versions of Phy, and tools for quality control leave in one folder."""

import numpy as np
import pytest

import whisker
from whisker.errors import InputError

SORTED = "cluster_id\tKSLabel\n0\tgood\n1\tmua\n2\tgood\n"


def read(folder, tables, **options):
    np.save(folder / "spike_times.npy", np.arange(30, dtype=np.uint64)[:, None] * 100)
    np.save(folder / "spike_clusters.npy", np.arange(30, dtype=np.int32) % 3)
    np.savez(folder / "stimulus.npz", stimulus=np.eye(10, 2), frame_rate=100)
    for name, text in (tables | {"params.py": "sample_rate = 30000.\n"}).items():
        (folder / name).write_text(text)
    (experiment,) = whisker.read_recording(folder, **options)
    return dict(zip(experiment.neurons, experiment.multi.tolist(), strict=True))


@pytest.mark.parametrize(
    ("tables", "multi"),
    [
        ({"cluster_KSLabel.tsv": SORTED, "cluster_group.tsv": SORTED}, {"0": False, "1": True, "2": False}),
        ({"cluster_group.csv": "cluster_id,group\n1,noise\n"}, {"0": False, "2": False}),
        ({"cluster_metrics.csv": ",cluster_id,quality\n0,2,noise\n"}, {"0": False, "1": False}),
        (
            {"cluster_groups.csv": "cluster_id\tgroup\n1\tnoise\n", "cluster_group.tsv": "cluster_id\tgroup\n0\tnoise"},
            {"1": False, "2": False},
        ),
    ],
)
def test_the_latest_curation_counts(tmp_path, tables, multi):
    assert read(tmp_path, tables) == multi


def test_a_table_without_the_clusters_ids_is_refused(tmp_path):
    tables = {"cluster_depths.csv": "depth\n120\n"}
    with pytest.raises(InputError, match="no column cluster_id"):
        read(tmp_path, tables)
    assert len(read(tmp_path, tables, ignore=["cluster_depths.csv"])) == 3
