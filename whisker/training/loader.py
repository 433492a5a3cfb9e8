"""Loading batches so that a run can save first, when its job is signalled or its data can no longer be read."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from whisker.shards.retries import StoreError
from whisker.training.data import Batch, Batches
from whisker.training.devices import Cluster
from whisker.training.stops import SIGNALS
from whisker.workers import worker_count

MOST_WORKERS = 4
"""For each GPU, unless more are asked for."""

_CAN_WAIT = hasattr(signal, "sigwaitinfo")


def workers_for_a_gpu(world_size: int) -> int:
    """Loader processes for one of a run's GPUs: its share of the cores, less the one that drives it."""
    if sys.platform == "win32":  # it cannot fork, so in every epoch each would import torch and run the caller's script
        return 0
    cluster, cores, environment = Cluster.detect(), worker_count(None), os.environ
    on_this_node = world_size // (cluster.nodes if cluster else 1)
    if "SLURM_CPUS_PER_TASK" in environment:  # not every cluster binds a task to its cores
        cores = min(cores, int(environment["SLURM_CPUS_PER_TASK"]))
    if cluster is None or cluster.launcher != "srun":
        cores //= on_this_node  # the processes of one task share its cores
    elif "SLURM_CPUS_PER_TASK" not in environment and "SLURM_CPUS_ON_NODE" in environment:
        cores = min(cores, int(environment["SLURM_CPUS_ON_NODE"]) // on_this_node)
    return min(max(cores - 1, 0), MOST_WORKERS)


@dataclass
class ReadAhead:
    """The batches of the first ``steps`` steps, each step's being read before the step before it ends.

    So a failure of the store is known while the run is between two steps, where all its processes can save together.

    Attributes
    ----------
    failure
        Why the next step cannot be taken. Taking it all the same raises this.
    """

    batches: Batches
    steps: int
    batches_per_step: int
    failure: StoreError | None = None

    def __len__(self) -> int:
        return self.steps * self.batches_per_step

    def __iter__(self) -> Iterator[Batch]:
        source, ready = islice(self.batches, len(self)), deque[Batch]()
        while True:
            try:
                while not self.failure and len(ready) <= self.batches_per_step:
                    batch = next(source, None)
                    if batch is None:
                        break
                    if isinstance(batch.get("failure"), str):  # a worker's way to say so
                        raise StoreError(batch["failure"])
                    ready.append(batch)
            except StoreError as error:
                self.failure = error
            if not ready:
                break
            yield ready.popleft()
        if self.failure:
            raise self.failure


class SignalSafeLoader(DataLoader):
    """A loader whose workers outlive a signal to the whole job, so that the run can save first.

    ``scancel`` and torchrun signal every process, and torch raises an error in the main one when a worker dies. So
    workers start with those signals blocked, and end only when their parent says so.
    """

    def __init__(self, batches: Any, workers: int, pin_memory: bool) -> None:
        start = _obey_only_the_parent if _CAN_WAIT else None
        super().__init__(batches, batch_size=None, num_workers=workers, pin_memory=pin_memory, worker_init_fn=start)

    def __iter__(self) -> Any:
        if not (_CAN_WAIT and self.num_workers):
            return super().__iter__()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        try:
            return super().__iter__()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _obey_only_the_parent(_: int) -> None:
    parent = os.getppid()

    def wait() -> None:
        while signal.sigwaitinfo(SIGNALS).si_pid != parent:
            pass
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
