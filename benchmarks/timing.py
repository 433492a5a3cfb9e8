"""CPU time and peak memory of calls and of whole processes. Wall time would count whatever else the machine does."""

import gc
import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from whisker.jobs.overrides import quoted

ROOT = Path(__file__).resolve().parents[1]
_MB = 1e-6 * (1 if sys.platform == "darwin" else 1024)  # in a unit of ru_maxrss

# A process inherits its parent's peak, so a command is started by this small one.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}")
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    mb: float


def timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """The result of a call, and its CPU seconds."""
    start = time.process_time()
    return work(*args, **kwargs), time.process_time() - start


def quickest(work: Callable[[], Any], seconds: float = 0.3) -> tuple[Any, float]:
    """The result, and the least CPU time of as many calls as it takes to fill ``seconds``."""
    spent, least = 0.0, float("inf")
    while spent < seconds:
        result = None  # or two would be held at once
        result, once = timed(work)
        spent, least = spent + once, min(least, once)
    return result, least


def quickest_in_turns(works: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Each one's least CPU time. They take turns, so that a busy moment falls on all alike."""
    rounds = [{name: timed(work)[1] for name, work in works.items()} for _ in range(repeats)]
    return {name: min(each[name] for each in rounds) for name in works}


def examples_per_second(batch_sizes: Callable[[], Iterable[int]], seconds: float) -> float:
    """Over as many whole epochs as it takes to fill ``seconds`` of CPU time, that of worker processes included."""
    start, examples, spent = sum(os.times()[:4]), 0, 0.0
    while spent < seconds:
        examples += sum(batch_sizes())
        spent = sum(os.times()[:4]) - start
    return examples / spent


def peak_mb() -> float:
    """The most that this process has held."""
    import resource  # Windows lacks it, and the benchmarks that only take times work there

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MB


def script(name: str, *options: str) -> list[str]:
    """The arguments with which Python runs ``simulate``, ``train`` or ``evaluate``."""
    return [str(ROOT / f"{name}.py"), *options]


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """The options of a Python function, as they are typed after its command."""
    return [f"{key}={quoted(value)}" for key, value in options.items()]


def run_python(arguments: Sequence[str]) -> Cost:
    """The CPU time of a new Python process with its children, and the peak of the largest of them."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))}
    launch = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *arguments]
    done = subprocess.run(launch, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChildProcessError(f"{done.stderr}This failed: python {' '.join(arguments)}")
    seconds, peak = map(float, done.stdout.split()[-2:])
    return Cost(seconds, peak * _MB)


def run_command(name: str, out: Path, *options: str) -> tuple[dict[str, Any], Cost]:
    """The metrics of one of the three commands, and what it cost."""
    cost = run_python(script(name, *options, f"out={out}"))
    return json.loads((out / "metrics.json").read_bytes()), cost


def forked(work: Callable[[], Any]) -> Any:
    """Do work silently in a copy of this process, which has its imports but a peak of its own. It returns JSON."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        with os.fdopen(writing, "w") as pipe:
            try:
                gc.freeze()  # searching the parent's objects would copy their pages
                for stream in 1, 2:
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                json.dump({"result": work()}, pipe)
            except BaseException:
                json.dump({"error": traceback.format_exc()}, pipe)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = json.loads(pipe.read() or '{"error": "A call was killed, perhaps for want of memory."}')
    os.waitpid(child, 0)
    if "error" in answer:
        raise ChildProcessError(answer["error"])
    return answer["result"]
