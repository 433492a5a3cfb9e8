import sys

import pytest

from tests.whisker.processes import finish, python


@pytest.mark.skipif(sys.platform != "linux", reason="no other system forks")
def test_only_a_process_with_no_other_thread_is_forked(tmp_path):
    script = """
import _thread, numpy, time
from whisker.workers import can_fork
numpy.ones((300, 300)) @ numpy.ones((300, 300))
print(can_fork())
_thread.start_new_thread(time.sleep, (600,))  # unknown to threading, as a library's own threads are
print(can_fork())
"""
    assert finish(python(["-c", script], tmp_path, {"OMP_NUM_THREADS": "2"})).split() == ["True", "False"]
