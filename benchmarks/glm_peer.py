"""Fit nemos to a saved design, for `benchmarks.glm`. This imports nothing of ours, so another Python can run it.

Each solver is compiled first, and then stepped until it reaches the loss that is asked for. Only the steps are timed.
So nemos pays nothing for compiling, for making its design, or for finding out that it has converged. The quickest
solver is then also run as a user would run it, by a first call of ``fit`` that is allowed just as many steps.
"""

import json
import os
import sys
import time
import warnings

import numpy as np

MOST_BFGS_WEIGHTS = 5000
"""BFGS keeps a matrix with a row and a column for every weight of the population."""


def steps_to(solver: str, design: np.ndarray, counts: np.ndarray, wanted: float, most_seconds: float) -> dict:
    """The steps and CPU seconds that a solver takes to reach a loss per spike, or to run out of time, and its loss."""
    import jax
    import nemos

    design, counts = jax.numpy.asarray(design), jax.numpy.asarray(counts.squeeze())
    model = (nemos.glm.PopulationGLM if counts.ndim == 2 else nemos.glm.GLM)(solver_name=solver)
    weights = model._model_specific_initialization(design, counts)
    state = model._initialize_solver_and_state(design, counts, weights)
    update = jax.jit(lambda *arguments: model.solver_update(*arguments)[:2])
    jax.block_until_ready(update(*update(weights, state, design, counts), design, counts))

    steps, seconds, loss = 0, 0.0, np.inf
    while not loss <= wanted and seconds < most_seconds:
        start = time.process_time()
        weights, state = jax.block_until_ready(update(weights, state, design, counts))
        steps, seconds = steps + 1, seconds + time.process_time() - start
        drive = np.asarray(design @ weights.coef + weights.intercept)
        terms = np.exp(drive) - np.asarray(counts) * drive
        loss = float(terms.sum(dtype=np.float64) / np.asarray(counts).sum(dtype=np.float64))
    return {"solver": f"nemos {nemos.__version__}, {solver}", "steps": steps, "seconds": seconds, "loss": loss}


def whole_fit(solver: str, design: np.ndarray, counts: np.ndarray, steps: int) -> float:
    """The CPU seconds of ``fit`` and ``score``, with their checks and compiling. The design is still free."""
    import jax
    import nemos

    jax.clear_caches()
    counts, start = counts.squeeze(), time.process_time()
    kind = nemos.glm.PopulationGLM if counts.ndim == 2 else nemos.glm.GLM
    model = kind(solver_name=solver, solver_kwargs={"maxiter": steps}).fit(design, counts)
    jax.block_until_ready(model.score(design, counts))
    return time.process_time() - start


def main(path: str, wanted: str, most_seconds: str, *solvers: str) -> None:
    if hasattr(os, "sched_setaffinity"):  # JAX starts a thread for each core, and idle threads count as CPU time
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    warnings.simplefilter("ignore")
    design, counts = (np.load(path)[name] for name in ("design", "counts"))
    results, limit, quickest = {}, float(most_seconds), None
    for solver in solvers:
        if solver.startswith("BFGS") and design.shape[1] * counts.shape[1] > MOST_BFGS_WEIGHTS:
            continue
        result = results[solver] = steps_to(solver, design, counts, float(wanted), limit)
        if result["loss"] <= float(wanted) and result["seconds"] < limit:
            limit, quickest = result["seconds"], solver  # a later solver matters only while it can still win
    whole = whole_fit(quickest, design, counts, results[quickest]["steps"]) if quickest else None
    print(json.dumps({"solvers": list(results.values()), "whole": whole}))


if __name__ == "__main__":
    main(*sys.argv[1:])
