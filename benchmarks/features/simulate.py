"""Each protocol and task of ``simulate.py``, and single sweeps from Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

import sim
from benchmarks.features.case import Case, new_folder
from benchmarks.features.datasets import TRIALS, sweeps, trial_options
from benchmarks.timing import script
from whisker.cli.simulate import COMMAND
from whisker.generation.job import make_dataset
from whisker.tasks import calibrate
from whisker.tasks.setups import setup_of

Options = Callable[[int], list[str]]


def dataset_case(name: str, size: str, options: Options, flat: bool = False) -> Case:
    def call(scale: int) -> Callable[[], Any]:
        cfg = COMMAND.compose(options(scale))
        return lambda: make_dataset(setup_of(cfg).plan(), new_folder())

    return Case(name, size, _command(options), call, flat=flat)


def _command(options: Options) -> Options:
    return lambda scale: script("simulate", *options(scale), "workers=1")


def _shapes(protocol: str, turns: int) -> Case:
    def options(scale: int) -> list[str]:
        objects = ["objects.classes=[mug,chair]", f"objects.per_class={scale}", "objects.hold_out=false"]
        return [*objects, "groups={train: 1, val: 0}", f"protocol={protocol}", f"protocol.turns={turns}"]

    return dataset_case(protocol, f"2 objects, {3 * turns} sweeps each", options, flat=True)


def _bullet(scale: int) -> list[str]:
    objects = ["objects.classes=[box]", f"objects.per_class={scale}", "objects.hold_out=false", "simulator=pybullet"]
    sweep = ["protocol.turns=1", "protocol.heights_mm=[0]", "array.whiskers=[C1,C2,C3]"]
    return [*objects, *sweep, "groups={train: 1, val: 0}"]


def _sweep(scale: int) -> Callable[[], Any]:
    pole = sim.pole().placed((20, 40, 0))
    return partial(sim.simulate, pole, velocity=(0, -100 / scale, 0), duration=scale)


def _bout(scale: int) -> Callable[[], Any]:
    mouse = sim.mouse_array()
    pole = sim.pole().placed(mouse.base[mouse.names.index("C2")] + (9, 1, 0))
    return partial(sim.whisk, pole, duration=scale, rate=1000, array=mouse, approach="below")


def _calibration(scale: int) -> list[str]:
    return ["task=calibrate", "array.whiskers=[C2]", f"task.trials={2 * scale}"]


def _calibrating(scale: int) -> Callable[[], Any]:
    cfg = COMMAND.compose([*_calibration(scale), "workers=1"])
    return lambda: calibrate.run(cfg, new_folder())


def _duck_and_teddy(scale: int) -> list[str]:
    return ["task=duck_teddy", "task.conditions=[nothing]", f"task.sweeps={60 * scale}"]


CASES = [
    _shapes("sweep", 4),
    _shapes("upright", 4),
    _shapes("whisk", 1),
    Case("pybullet", "1 object, 1 sweep, 3 whiskers", _command(_bullet), flat=True),
    dataset_case("trials", f"{TRIALS} trials", trial_options, flat=True),
    Case("sim.simulate", "1 s past a pole", call=_sweep),
    Case("sim.whisk", "1 s at a pole, 1 kHz", call=_bout),
    Case("calibrate", "2 trials, 1 whisker", _command(_calibration), _calibrating, flat=True),
    Case("duck_teddy", "60 sweeps", _command(_duck_and_teddy)),
    Case("draw", None, _command(lambda _: ["task=draw", f"task.dataset={sweeps()}"])),
]
