import subprocess
import sys


def test_a_shells_last_command_does_not_count_the_cpu_time_of_those_before_it():
    """The shell turns into that command, which inherits its children's times."""
    earlier = "import time\nwhile time.process_time() < 0.3: pass"
    last = "import os; from whisker.clock import cpu_seconds; print(sum(os.times()[:4]) - cpu_seconds())"
    shell = ["bash", "-c", '"$0" -c "$1"; exec "$0" -c "$2"', sys.executable, earlier, last]
    assert float(subprocess.run(shell, capture_output=True, check=True).stdout) > 0.25
