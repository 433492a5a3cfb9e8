"""An engine with no physics, whose signals depend on everything it is given and whose failures can be planted."""

import hashlib
import itertools
import os
import time
from dataclasses import dataclass

import numpy as np

from sim.engine import Engine
from sim.errors import OverlapError, SimulationError
from sim.trace import Trace

_RUNS = itertools.count()


@dataclass(frozen=True)
class ToyEngine(Engine):
    """Objects larger than ``overlap_above`` mm overlap, and those smaller than ``unsolved_below`` cannot be solved."""

    overlap_above: float = 1e9
    unsolved_below: float = 0.0

    revision = 1

    def prepare(self, mesh):
        return mesh.area

    def run(self, body, mechanics, motion, samples, shapes=False):
        if samples > 1 and motion.scale > self.overlap_above:
            raise OverlapError("The object starts through a whisker.")
        if samples > 1 and motion.scale < self.unsolved_below:
            raise SimulationError("A step could not be solved.")
        if str(next(_RUNS)) == os.environ.get("TOY_ENGINE_STALLS_AT"):  # so that a test can kill a job halfway
            time.sleep(600)
        trace = Trace.blank(mechanics, samples, shapes)
        rng = np.random.default_rng(np.append(motion.object_poses, [body, motion.scale]).view(np.uint32))
        trace.touching[:] = rng.random(trace.touching.shape) < 0.1
        trace.signals[trace.touching] = rng.standard_normal((trace.touching.sum(), 3, 2, 3), np.float32)
        if shapes:
            for w, chain in enumerate(mechanics.chains):
                trace.nodes[:, w, : len(chain) + 1] = chain.nodes
        return trace


def dataset_files(folder):
    """A hash of every file in a dataset, but for those that record the command and how long it took."""
    records = ("config.yaml", "metrics.json", "multirun.yaml", ".submitit")
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        str(name): hashlib.sha256(path.read_bytes()).hexdigest()
        for name, path in files.items()
        if name.parts[0] not in records
    }
