import gc
import io
import os
import re
import signal
import subprocess
import sys
import tarfile
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from packaging.requirements import Requirement

from sim.optional import not_installed

RELEASE = "a4d4425"

# Tests run side by side, so neither they nor the commands that they start should each take every core.
for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(threads, "1")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# The collector would spend an eighth of the tests' time searching through the imported libraries.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


POSIX_ONLY = re.compile(
    r"signal\.SIG|killpg|symlink_to|chmod|mkfifo|preexec_fn|\bresource\.|\bforked\b|\bfollow\(|\"bash\""
)


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="make all the runs of tests/gpu, on this machine's GPUs")


def pytest_configure(config):
    """The other tests are of results on the CPU."""
    if not config.getoption("--gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # Windows would delete an empty variable


SLOWEST = (
    "tests/test_wheel.py",
    "tests/whisker/analysis/",
    "tests/regression/",
    "tests/whisker/test_",
    "tests/whisker/training/",
    "tests/whisker/fitting/",
    "tests/whisker/tasks/",
    "tests/whisker/cli/",
    "tests/gpu/",
    "tests/test_",
)
"""These begin first, in this order, so that no core is left waiting at the end.

While one core builds the manual from the wheel, the other makes the runs that the tests of analyses share.
"""


def pytest_collection_modifyitems(items):
    def place(item):
        return next((number for number, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))

    items.sort(key=place)
    gc.freeze()


def pytest_ignore_collect(collection_path):
    """Windows has no signals, forks, permission bits or bash."""
    is_test = collection_path.match("test_*.py")
    return (sys.platform == "win32" and is_test and bool(POSIX_ONLY.search(collection_path.read_text("utf-8")))) or None


PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
ABSENT = [
    needed.name
    for needed in map(Requirement, PROJECT["dependencies"])
    if needed.marker and not needed.marker.evaluate() and find_spec(needed.name) is None
]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that fails for want of a library that this machine has no wheel of is skipped. CI's machine has them.

    That would also hide a default that had come to need one. test_machines.py looks for that, and is never skipped.
    """
    report = yield
    if report.failed and call.excinfo and item.path.name != "test_machines.py":
        said = f"{call.excinfo.value}{report.capstdout}"
        for name in ABSENT:
            if not_installed(name) in said or f"No module named '{name}'" in said:
                report.outcome, report.longrepr = "skipped", (str(item.path), 0, not_installed(name))
    return report


@pytest.fixture(scope="session")
def real_data():
    """The folder of real meshes and recordings, which the repository cannot hold."""
    if "VIBRISSA_TEST_DATA" not in os.environ:
        pytest.skip("VIBRISSA_TEST_DATA names no folder of real data")
    return Path(os.environ["VIBRISSA_TEST_DATA"])


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The released code, from git. All of pytest's workers share it, so that its kernels are compiled once."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "release"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[1], capture_output=True)
            if archive.returncode:
                pytest.skip(f"This copy has no history back to {RELEASE}")
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
                tar.extractall(folder, filter="data")
    return folder


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache in place of the user's."""
    monkeypatch.setenv("VIBRISSA_CACHE", str(tmp_path / "cache"))
