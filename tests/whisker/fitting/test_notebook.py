"""docs/python.md, cell by cell in a real Jupyter kernel."""

import json

import nbformat
from nbclient import NotebookClient

from tests.manual.markdown import ROOT, blocks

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


def test_the_page_runs_in_a_kernel_twice_with_one_result_and_leaves_the_session_alone(tmp_path, own_cache):
    data, three_lines, own_module = (text for _, text in blocks(ROOT / "docs/python.md", "python"))
    assert len(three_lines.splitlines()) == 3
    cells = {
        "data": "import json\n" + data,
        "state": STATE,
        "first": three_lines,
        "second": three_lines,
        "changed": CHANGED,
        "files": "print(json.dumps(os.listdir()))",
        "own": own_module.replace("Filters(), ", "module, ").replace(
            "split = ", "module = Filters(); before = state(); split = "
        )
        + "print(json.dumps([own.metrics['test/bits_per_spike'], type(own.model).__name__]))",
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
