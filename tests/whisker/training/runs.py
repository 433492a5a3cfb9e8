"""Starting train.py as a user does, and looking at what it left."""

from pathlib import Path

import numpy as np
import torch

from tests.whisker.processes import ROOT, python
from whisker.runs.run import Run


def start(options, cwd, **environment):
    return python([ROOT / "train.py", *options], cwd, {"OMP_NUM_THREADS": "1"} | environment)


def weights(folder, name="last.ckpt"):
    return torch.load(Path(folder) / name, weights_only=True)["weights"]


def assert_same_run(first, second):
    """Weights agree bit for bit, and so do curves and final scores."""
    for name in ("last.ckpt", "model.pt"):
        torch.testing.assert_close(weights(first, name), weights(second, name), rtol=0, atol=0)
    first, second = Run.open(first), Run.open(second)
    assert list(first.curves) == list(second.curves)
    for name, values in first.curves.items():
        np.testing.assert_allclose(second.curves[name], values, rtol=1e-12, err_msg=name)
    assert first.metrics | {"cpu_seconds": 0} == second.metrics | {"cpu_seconds": 0}
