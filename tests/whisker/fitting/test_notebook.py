"""Fitting and evaluating, cell by cell in a real Jupyter kernel."""

import json

import nbformat
from nbclient import NotebookClient

DATA = """
import json
import neuro
import numpy as np
import whisker

rng = np.random.default_rng(0)
stimulus = rng.choice([-1.0, 1.0], (20_000, 8))  # (frame, bar)
counts = rng.poisson(np.exp(np.roll(stimulus[:, 2:4], 2, axis=0) - 1))  # (frame, neuron)
"""
FIT = """
experiment = neuro.Experiment(stimulus, counts, frame_rate=100)
result = whisker.fit("ln", experiment, options={"model.lags": 4, "trainer.max_epochs": 2})
result.metrics["test/bits_per_spike"]
"""
OWN_MODULE = """
import torch


class Filters(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = torch.nn.Conv1d(8, 2, kernel_size=4)

    def forward(self, stimulus):
        return self.filters(stimulus.mT).mT.exp()


module = Filters()
before = state()
split = np.repeat(["train", "val", "test"], [14_000, 2_000, 4_000])  # a name for each frame
experiment = neuro.Experiment(stimulus, counts, frame_rate=100, split=split)
own = whisker.fit(module, experiment, out="outputs/own", options={"model.lags": 4})
report = whisker.evaluate(own, out="outputs/own_report")
print(json.dumps([own.metrics["test/bits_per_spike"], type(own.model).__name__]))
"""
STATE = """
import gc, logging, os, random, signal, sys, threading
import matplotlib, numpy, threadpoolctl, torch

def state():
    loggers = map(logging.getLogger, [None, "whisker", "sim", "neuro"])
    return {
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)],
        "threads": (torch.get_num_threads(), {thread.name for thread in threading.enumerate()}),
        "random": (torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist(), random.getstate()),
        "hook": sys.excepthook,
        "place": (os.getcwd(), list(sys.path), dict(os.environ)),
        "figures": dict(dict.items(matplotlib.rcParams)),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
    }

torch.set_num_threads(2)
before = state()
"""
CHANGED = "print(json.dumps([name for name, value in state().items() if value != before[name]]))"


def test_a_fit_runs_in_a_kernel_twice_with_one_result_and_leaves_the_session_alone(tmp_path, own_cache):
    cells = {
        "data": DATA,
        "state": STATE,
        "first": FIT,
        "second": FIT,
        "changed": CHANGED,
        "files": "print(json.dumps(os.listdir()))",
        "own": OWN_MODULE,
        "changed by a report": CHANGED,
    }
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text) for text in cells.values()])
    NotebookClient(notebook, timeout=900, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = dict(zip(cells, (cell.outputs for cell in notebook.cells), strict=True))

    def stream(cell, name):
        return "".join(output.text for output in outputs[cell] if output.get("name") == name)

    first, second = (float(outputs[cell][-1].data["text/plain"]) for cell in ("first", "second"))
    assert first == second and 0.44 < first < 0.5  # the true rates score 1 - H(e^2 / (1 + e^2)) = 0.47 bits per spike
    assert "Training: 100%" in stream("second", "stderr") and stream("second", "stderr").count("Epoch 1:") == 1
    assert json.loads(stream("changed", "stdout")) == json.loads(stream("changed by a report", "stdout")) == []
    assert json.loads(stream("files", "stdout")) == []
    score, name = json.loads(stream("own", "stdout"))
    assert 0.44 < score < 0.5 and name == "Filters"
    assert (tmp_path / "outputs/own_report/report.html").exists()
