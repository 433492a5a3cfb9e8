import gc
import os
import subprocess
import sys
from pathlib import Path

from sim.rod.compiler import _jit, deep_kernel, entry

KERNEL = """
from sim.rod.compiler import entry

@entry
def twice(x):
    return x + x
"""

# Before each write it leaves one mark and awaits another. So both see an empty cache, and their writes then cross.
FIRST_RUN = """
import os, sys, time
from pathlib import Path
from kernel import twice

value, replace, turns = eval(sys.argv[1]), os.replace, iter(sys.argv[2:])

def in_turn(partial, final):
    mine, awaited = next(turns).split(",")
    Path(mine).touch()
    deadline = time.monotonic() + 300
    while not Path(awaited).exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    replace(partial, final)

os.replace = in_turn
assert twice(value) == 2 * value
for turn in turns:
    Path(turn.split(",")[0]).touch()
"""

LATER_RUN = "from kernel import twice; print(twice(0.25), twice(3), sum(twice.stats.cache_hits.values()))"


def test_first_runs_that_compile_for_different_types_at_once_leave_a_right_cache(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "NUMBA_CACHE_DIR": str(tmp_path)}

    def start(*arguments):
        command = [sys.executable, "-c", *arguments]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

    first = [start(FIRST_RUN, "3", "a,b", "c,e"), start(FIRST_RUN, "0.25", "b,c", "d,d", "e,e")]
    for process in first:
        process.communicate()
        assert process.returncode == 0
    assert start(LATER_RUN).communicate()[0] == "0.5 6 2\n"


def test_only_the_process_that_compiles_says_so_and_only_once(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "NUMBA_CACHE_DIR": str(tmp_path)}
    for notices in (1, 0):
        command = [sys.executable, "-c", LATER_RUN]
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        assert run.stderr.count("is compiling") == notices


def test_an_entry_calls_its_own_copy_of_a_kernel():
    """A copy that is shared by name gives way to one that was compiled earlier, which may round differently."""
    square = deep_kernel(lambda x: x * x)
    function = _jit(lambda x: square(x) + 1)
    assert function(3.0) == 10.0
    (compiled,) = function.overloads.values()
    definitions = [line for line in compiled.library.get_llvm_str().splitlines() if line.startswith("define")]
    assert any("internal" in line for line in definitions) and not any("linkonce" in line for line in definitions)


def test_only_an_entry_gets_machine_code_and_the_collector_is_back_afterwards(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    halve = deep_kernel(lambda x: x / 2)
    function = entry(lambda x: halve(x) + 1)
    assert function(3.0) == 2.5 and gc.isenabled()
    (inner,), (outer,) = halve.overloads.values(), function.overloads.values()
    assert not list(inner.library.get_defined_functions()) and list(outer.library.get_defined_functions())
