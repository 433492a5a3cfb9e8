"""Starting one process for each device of this machine.

Lightning would start them by repeating the command line, so in a multirun each would run the whole sweep again, with
settings of its own. Here each is a fresh process that is handed one job's resolved config.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from whisker.errors import InputError
from whisker.files import write_json
from whisker.jobs.config import users_error
from whisker.progress import start_logging
from whisker.training.allocator import importing_torch
from whisker.training.devices import Devices
from whisker.training.stops import Stopped, Stops

_GRACE_SECONDS = 5.0


def fit_on_ranks(config: dict[str, Any], out: Path, devices: Devices, stops: Stops) -> dict[str, Any]:
    """Run `fit_in_process` in one process for each device, and return the first one's metrics."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory(prefix="vibrissa-") as name, stops.deferred():
        rendezvous = Path(name)
        job = {"config": config, "out": str(out), "devices": asdict(devices)}
        (rendezvous / "job.json").write_text(json.dumps(job))
        ranks = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, name],  # -P: the working folder may be a stranger's run
                stdin=subprocess.PIPE,
                start_new_session=True,  # so that Ctrl-C reaches each once, through us
                env={"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback, **os.environ}
                | {"LOCAL_RANK": str(rank), "RANK": str(rank), "NODE_RANK": "0"}
                | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            for rank in range(devices.world_size)
        ]
        try:
            _wait(ranks, stops)
        finally:
            for process in ranks:
                process.kill()
                process.communicate()
        reports = {path.stem: json.loads(path.read_text()) for path in rendezvous.glob("rank*.json")}
    for report in reports.values():
        if "refusal" in report:
            raise InputError(report["refusal"])
    if "metrics" in reports.get("rank0", {}):
        return reports["rank0"]["metrics"]
    number = stops.pending or max((report.get("signal", 0) for report in reports.values()), default=0)
    if number:
        raise Stopped(number)
    statuses = ", ".join(str(process.returncode) for process in ranks)
    raise ChildProcessError(f"A training process failed (exit statuses {statuses}). Its own message, if any, is above.")


def _wait(ranks: list[subprocess.Popen[bytes]], stops: Stops) -> None:
    """Until all have ended, or one has failed and the others, which may be waiting for it, have had a moment."""
    told, give_up = False, float("inf")
    while time.monotonic() < give_up:
        statuses = [process.poll() for process in ranks]
        if None not in statuses:
            break
        if any(statuses):
            give_up = min(give_up, time.monotonic() + _GRACE_SECONDS)
        if stops.pending and not told:
            told = True
            for process in ranks:
                process.send_signal(stops.pending)
        time.sleep(0.05)


def _end_with_parent() -> None:
    """Our standard input closes when the command dies, even by ``kill -9``."""
    os.read(0, 1)
    os._exit(1)


def _main(rendezvous: Path) -> int:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    job = json.loads((rendezvous / "job.json").read_text())
    start_logging()
    report: dict[str, Any]
    try:
        with Stops() as stops:
            with importing_torch():
                from whisker.fitting.process import fit_in_process

            devices = Devices(**job["devices"])
            report = {
                "metrics": fit_in_process(
                    job["config"], Path(job["out"]), devices, stops, rendezvous=rendezvous / "store"
                )
            }
    except Stopped as stop:
        report = {"signal": stop.number}
    except Exception as error:
        cause = users_error(error)
        if cause is not None:
            report = {"refusal": str(cause)}
        elif any(rendezvous.glob("rank*.json")):  # we only lost a process that has said why it left
            return 1
        else:
            raise
    write_json(rendezvous / f"rank{os.environ['RANK']}.json", report)
    return 0 if "metrics" in report else 1


if __name__ == "__main__":
    sys.exit(_main(Path(sys.argv[1])))
