"""Starting: the imports, and ``--help``. Each floor imports the libraries that the case cannot do without."""

from benchmarks.features.case import Case, Floor
from benchmarks.timing import script

_INSPECT = ["-m", "whisker.cli.inspect"]


def _started(name: str, arguments: list[str], libraries: str) -> Case:
    return Case(name, None, lambda _: arguments, floor=Floor(f"import {libraries}", lambda _: _python(libraries)))


def _python(modules: str, then: str = "") -> list[str]:
    return ["-c", f"import {modules}; {then}"]


CASES = [
    *(_started(f"{name} --help", script(name, "--help"), "hydra") for name in ("simulate", "train", "evaluate")),
    _started("inspect --help", [*_INSPECT, "--help"], "argparse"),
    _started("import", _python("sim, neuro, whisker"), "sys"),
    _started("sim.whisk", _python("sim", "sim.whisk(duration=0.01)"), "numba, scipy.spatial"),
    _started("neuro.rdm", _python("neuro", "neuro.rdm([[1, 2], [2, 1]])"), "numpy"),
    _started("whisker.open_sweeps", _python("whisker", "whisker.open_sweeps"), "numpy"),
    _started("whisker.load_model", _python("whisker", "whisker.load_model"), "torch"),
]
