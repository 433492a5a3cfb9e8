"""A data loader whose workers outlive a signal to the whole job, so that the run can save first."""

import os
import signal
import threading
from typing import Any

from torch.utils.data import DataLoader

from whisker.training.stops import SIGNALS

_CAN_WAIT = hasattr(signal, "sigwaitinfo")


class SteadyLoader(DataLoader):
    """``scancel`` and torchrun signal every process of a job, and torch raises an error wherever a worker's death
    finds the main process. So workers start with those signals blocked, and end only when their parent says so."""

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
