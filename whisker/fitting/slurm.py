"""What a run does differently inside a SLURM job: where its folder is, and how it comes back after a time limit."""

import hashlib
import json
import logging
import os
import subprocess
from pathlib import Path
from typing import Any

from whisker.jobs.folders import OUTPUTS
from whisker.training.devices import Cluster

log = logging.getLogger(__name__)


def slurm_folder(settings: Any) -> Path | None:
    """Where every task of a SLURM job arrives, and the job itself once requeued."""
    job = _slurm_job()
    if not job:
        return None
    digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:6]
    folder = OUTPUTS / f"slurm-{job}_{digest}_train"
    typed_again = folder.exists() and not Cluster.detect() and not is_restart()  # as in an interactive job
    return None if typed_again else folder


def is_restart() -> bool:
    """Whether SLURM or torchrun has started this job again."""
    return any(int(os.environ.get(name, 0)) for name in ("SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT"))


def requeue() -> None:
    """Ask for this job to be run again, if it is one of SLURM's."""
    job = _slurm_job()
    if job:
        log.warning("Asking SLURM to requeue job %s.", job)
        subprocess.run(["scontrol", "requeue", job], check=False)


def _slurm_job() -> str | None:
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")
