"""``model=glm`` against nemos: the CPU time to the same likelihood, on the same design with history and coupling.

nemos brings JAX, so install it apart, and name that Python with ``--peer``:

    python -m venv /tmp/nemos && /tmp/nemos/bin/pip install nemos jaxopt
    python -m benchmarks glm --peer /tmp/nemos/bin/python
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import neuro
import whisker
from benchmarks.timing import timed
from neuro.encoding.generation import Feedback, generate_spikes
from neuro.encoding.glm import GLM

LAGS, PAST, FUNCTIONS, BARS = 14, 20, 5, 16
FRAMES = {1: 300_000, 100: 60_000}
"""For each number of cells. The first is as long as a recording of Rust et al. (2005)."""
SOLVERS = ("LBFGS[jaxopt]", "LBFGS", "BFGS", "BFGS[jaxopt]", "NonlinearCG[jaxopt]", "GradientDescent")
PATIENCE = 10
"""A solver of nemos is stopped after this many times our own time."""
CLOSE = 1e-4
"""nemos is done once it is within this many nats per spike of our likelihood."""


def planted(cells: int, frames: int, rng: np.random.Generator) -> neuro.Experiment:
    """Cells with a biphasic filter on white noise, a refractory period and a rebound, and three neighbours each."""
    stimulus = rng.choice([-1.0, 1.0], (frames, BARS))
    lags, past = np.arange(LAGS), np.arange(PAST)
    course = np.sin(lags * np.pi / 6) * np.exp(-lags / 4)
    profiles = np.exp(-0.5 * np.square((np.arange(BARS)[:, None] - rng.uniform(2, BARS - 2, cells)) / 1.5))
    drive = np.column_stack([np.convolve(each, course)[:frames] for each in (stimulus @ profiles).T])
    rates = 0.06 * np.exp(drive / drive.std(0))
    history = np.tile(-3 * np.exp(-past / 1.5) + 0.1 * np.exp(-np.square(past - 7) / 8), (cells, 1))
    strengths = rng.normal(0, 0.2, (cells, cells)) * (rng.random((cells, cells)) < 3 / cells)
    coupling = [(slice(0, cells), strengths[..., None] * np.exp(-past / 3))] if cells > 1 else []
    feedback = Feedback(
        [str(cell + 1) for cell in range(cells)], history, coupling, np.full(cells, 0.08), np.full(cells, 100)
    )
    return neuro.Experiment(stimulus, generate_spikes(rates[None], feedback, rng)[0], frame_rate=100)


def fitted(experiment: neuro.Experiment) -> tuple[GLM, list[Any], float, float]:
    """The model, its training batches, and the CPU seconds of solving it and of the whole of `whisker.fit`."""
    options = {"model.output": "exp", "model.lags": LAGS, "model.strengths": [0], "logger": "none", "test": False}
    options |= {"model.history": PAST, "model.coupling": PAST if len(experiment.neurons) > 1 else False}
    for kind in "history", "coupling":
        options |= {f"model.gain_weights.{kind}": FUNCTIONS, f"model.gain_penalties.{kind}": 0}
    solve, seen = GLM.see_training_data, {}

    def watched(model: GLM, batches: Any) -> None:
        seen.update(model=model, batches=batches, seconds=timed(solve, model, batches)[1])

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(GLM, "see_training_data", watched):
        _, whole = timed(whisker.fit, "glm", experiment, out=Path(folder, "run"), options=options, progress=False)
        return seen["model"].eval(), list(seen["batches"]), seen["seconds"], whole


@torch.no_grad()
def design_and_loss(model: GLM, batches: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, float]:
    """The inputs and counts of the very bins that the model was fitted to, and its loss per spike in them."""
    designs, counts, total = [], [], 0.0
    for batch in batches:
        valid = batch.valid.all(2)
        windows = model.scaled(batch.stimulus, batch.warm_up).unfold(1, LAGS, 1).flatten(2)
        past = model.gain.inputs(valid.shape[1], batch.neurons, batch.spikes).history.flatten(2)
        designs.append(torch.cat([windows, past], 2)[valid])
        counts.append(batch.counts[valid])
        rates = model(batch.stimulus, warm_up=batch.warm_up, spikes=batch.spikes)[valid].double()
        total += float((rates - torch.xlogy(counts[-1], rates)).sum())
    return torch.cat(designs).numpy(), torch.cat(counts).numpy(), total / sum(model.population.spikes)


def compare(cells: int, peer: str, solvers: Sequence[str]) -> None:
    model, batches, solving, whole = fitted(planted(cells, FRAMES[cells], np.random.default_rng(cells)))
    design, counts, loss = design_and_loss(model, batches)
    if not np.isfinite(loss):
        sys.exit("Our own loss is not finite, so there is nothing for nemos to reach.")
    print(f"\n{cells} cell(s), {len(design):,} bins, {design.shape[1] + 1} weights each\n")
    print("| Solver | Passes or steps | Nats per spike above ours | CPU s |\n|---|--:|--:|--:|")
    print(f"| glm, from shards to weights | {model.passes} | 0 | {solving:.2f} |")
    print(f"| glm, the whole of whisker.fit | | | {whole:.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "design.npz")
        np.savez(path, design=design, counts=counts)
        script = Path(__file__).with_name("glm_peer.py")
        command = [peer, "-P", str(script), str(path), str(loss + CLOSE), str(PATIENCE * solving), *solvers]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"\nnemos did not run, so there is no comparison. See --help.\n{done.stderr[-1000:]}")
        return
    answer = json.loads(done.stdout.splitlines()[-1])
    results = answer["solvers"]
    for each in results:
        print(f"| {each['solver']} | {each['steps']} | {each['loss'] - loss:.1e} | {each['seconds']:.2f} |")
    if answer["whole"]:
        print(f"| nemos, a first call of fit and score with the quickest | | | {answer['whole']:.2f} |")
    arrived = [each["seconds"] for each in results if each["loss"] <= loss + CLOSE]
    best, bound = (min(arrived), "") if arrived else (PATIENCE * solving, "over ")
    print(
        f"\nnemos takes {bound}{best / solving:.1f} times our solving, {bound}{best / whole:.1f} times our whole fit."
    )


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has nemos and jaxopt")
    parser.add_argument("--cells", type=int, nargs="+", choices=FRAMES, default=list(FRAMES))
    parser.add_argument("--solvers", nargs="+", default=SOLVERS, help="those of nemos to try")
    args = parser.parse_args(arguments)
    fitted(planted(2, 3000, np.random.default_rng(0)))  # the first fit also pays for its imports
    for cells in args.cells:
        compare(cells, args.peer, args.solvers)
