import pytest

from tests.whisker.tiny_runs import tiny_dataset, tiny_run

CLASSES = ("<script>alert(1)</script>", "=SUM(A1:A9)", "$5 mug$ & co", "007", 'stół, "big"', "plain")
LEARNING = ("batch_size=16", "trainer.max_epochs=5", "optimizer.lr=1e-2")
"""Enough for every seed to leave chance. A report draws no conclusion from a run that has not."""


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Noisy enough that tiny networks make mistakes, with class names that could pass for code."""
    return tiny_dataset(tmp_path_factory.mktemp("sweeps"), classes=CLASSES, groups={"train": 1}, noise=1.5)


@pytest.fixture(scope="session")
def runs(tmp_path_factory, dataset):
    """A folder with four seeds of each of two models: the fewest that can differ significantly."""
    folder = tmp_path_factory.mktemp("runs")
    for name, model in ("=ts", "temporal_spatial_few"), ("<i>rnn", "rnn_feedback"):
        for seed in range(4):
            tiny_run(folder / f"{name}{seed}", dataset, f"model={model}", f"seed={seed}", *LEARNING)
    return folder
