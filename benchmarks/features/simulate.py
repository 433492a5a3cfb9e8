"""Each protocol and task of ``whisker-simulate``, and single bouts, afferents and environments from Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

import neuro
import sim
from benchmarks.features import datasets
from benchmarks.features.case import Case, Size
from benchmarks.features.datasets import TRIALS
from benchmarks.features.jobs import command, job_case

_dataset = partial(job_case, "simulate", flat=True)
_TRIALS = Size(TRIALS, "trials of 1 s, 3 whiskers", study=20)
EPISODES_AT_ONCE = 4


def _shapes(protocol: str, turns: int, study: int) -> Case:
    def options(scale: int) -> dict[str, Any]:
        objects = {"objects.classes": ["mug", "chair"], "objects.per_class": scale, "objects.hold_out": False}
        return objects | {"groups": {"train": 1, "val": 0}, "protocol": protocol, "protocol.turns": turns}

    return _dataset(protocol, Size(2, f"objects, {3 * turns} sweeps each, 31 whiskers", study), options)


def _reflexes(scale: int) -> dict[str, Any]:
    return datasets.trial_options(scale) | {"protocol.reflex": "impingement"}


def _bullet(_: int) -> dict[str, Any]:
    objects = {"objects.classes": ["box"], "objects.per_class": 1, "objects.hold_out": False}
    sweep = {"protocol.turns": 1, "protocol.heights_mm": [0], "array.whiskers": ["C1", "C2", "C3"]}
    return objects | sweep | {"simulator": "pybullet", "groups": {"train": 1, "val": 0}}


def _sweep(scale: int) -> Callable[[], Any]:
    pole = sim.pole().placed((20, 40, 0))
    return partial(sim.simulate, pole, velocity=(0, -100 / scale, 0), duration=scale)


def _bout(scale: int, **arrangement: Any) -> Callable[[], sim.Bout]:
    mouse = sim.mouse_array(**arrangement)
    pole = sim.pole().placed(mouse.base[mouse.names.index("C2")] + (9, 1, 0))
    return partial(sim.whisk, pole, duration=scale, rate=1000, array=mouse, approach="below")


def _afferents(scale: int) -> Callable[[], Any]:
    def work() -> Any:
        bout = _bout(scale, whiskers=["C2"])()
        return neuro.Afferents(bout.array).spike_times(bout, seed=0)

    return work


def _environment(name: str, study: int) -> Case:
    def play(scale: int) -> None:
        envs = gymnasium.make_vec(f"whisker.envs:Vibrissa/{name}-v0", EPISODES_AT_ONCE)
        envs.action_space.seed(0)
        envs.reset(seed=0)
        for _ in range(100 * scale // EPISODES_AT_ONCE):
            envs.step(envs.action_space.sample())

    size = Size(100, "steps of random actions", study)
    return Case(f"environment {name}", size, call=lambda scale: partial(play, scale), flat=True)


def _task(name: str, size: Size | None, options: Callable[[int], dict[str, Any]]) -> Case:
    """These have no Python function."""
    return Case(name, size, command("simulate", lambda scale: {"task": name} | options(scale)))


CASES = [
    _shapes("sweep", turns=4, study=50),
    _shapes("upright", turns=4, study=10),
    _shapes("whisk", turns=1, study=5),
    _dataset("trials", _TRIALS, datasets.trial_options),
    _dataset("reflexes", _TRIALS, _reflexes),
    job_case("simulate", "session", Size(TRIALS, "tracked trials of 1.5 s, 1 whisker", 10), datasets.session_options),
    _dataset("textures", Size(2, "patches of sandpaper, 2 passes each, 1 whisker", 4), datasets.texture_options),
    Case("pybullet, 1 sweep of 3 whiskers", None, command("simulate", _bullet)),
    Case("sim.simulate", Size(1, "s past a pole, 31 whiskers", 60), call=_sweep),
    Case("sim.whisk", Size(1, "s at a pole, 1 kHz, 30 whiskers", 10), call=_bout),
    Case("afferents", Size(1, "s from whisking to spike times, 1 whisker", 60), call=_afferents),
    _environment("Pole", study=50),
    _environment("Shapes", study=10),
    _task("calibrate", Size(2, "trials, 1 whisker", 10), lambda n: {"array.whiskers": ["C2"], "task.trials": 2 * n}),
    _task("duck_teddy", Size(60, "sweeps", 2), lambda n: {"task.conditions": ["nothing"], "task.sweeps": 60 * n}),
    _task("draw", None, lambda _: {"task.dataset": datasets.sweeps(1)}),
]
