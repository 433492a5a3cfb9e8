"""What a closed loop costs, against open loops that move the same whiskers in the same way past the same objects."""

import argparse
from functools import partial
from typing import Any

import gymnasium
import numpy as np

import sim
from benchmarks.agents import rhythm_action
from benchmarks.timing import quickest_in_turns

CASES = {
    "Pole": ("Pole", {}),
    "Pole, all 30 whiskers": ("Pole", {"array": sim.mouse_array()}),
    "Pole, afferents": ("Pole", {"sense": "afferents"}),
    "Shapes": ("Shapes", {}),
    "Shapes, afferents": ("Shapes", {"sense": "afferents"}),
}
RHYTHM = sim.Sinusoid(8, 22.5, 12.5)


def environment_costs(name: str, options: dict[str, Any], episodes: int, repeats: int) -> dict[str, float]:
    """CPU s for each control step, with every reset counted.

    The open loop, ``whisking``, goes from angles to the follicles' loads and any afferents, as an environment does.
    ``engine`` is its simulation alone, from poses that were computed beforehand.
    """
    env = gymnasium.make(f"whisker.envs:Vibrissa/{name}-v0", **options)
    envs = gymnasium.make_vec(f"whisker.envs:Vibrissa/{name}-v0", episodes, **options)
    task = env.unwrapped.task
    _, mechanics, engine = task.rig
    actions = np.zeros((task.steps - 1, episodes, *env.action_space.shape), np.float32)
    for step, action in enumerate(actions, 1):
        action[:, task.action_parts["protraction"]] = rhythm_action(task, RHYTHM, step)
        action[:, task.action_parts["head"]] = 0.3 * np.sin(step / 10)
    played = {}

    def single() -> None:
        for seed in range(episodes):
            env.reset(seed=seed)
            for action in actions[:, seed]:
                env.step(action)
            played[seed] = env.unwrapped.episode

    def vector() -> None:
        envs.reset(seed=0)
        for action in actions:
            envs.step(action)

    single()
    scenes = []
    for episode in played.values():
        whisking, shown = episode.loop.whisking(), episode.shown
        path = shown.path(task.duration)
        scenes.append((episode.loop, shown.body, path, whisking.motion(path), whisking.samples))

    def whisking_run() -> None:
        for loop, body, path, _, _ in scenes:
            bout = loop.whisking().run(engine, body, mechanics, path)
            if task.sense == "afferents":
                task.touch_sense.start()(bout.signals, np.empty((len(mechanics), task.cells)))

    def engine_run() -> None:
        for _, body, _, motion, samples in scenes:
            engine.run(body, mechanics, motion, samples)

    works = {"single": single, "vector": vector, "whisking": whisking_run, "engine": engine_run}
    return {name: seconds / (episodes * task.steps) for name, seconds in quickest_in_turns(works, repeats).items()}


def reflex_costs(rate: int, repeats: int) -> dict[str, float]:
    """CPU s for a second of the rat's whisking at a pole."""
    array = sim.rat_array()
    pole = sim.pole().placed(array.base[array.names.index("C2")] + (16, 5, 0))
    whisk = partial(sim.whisk, pole, rate=rate, array=array, approach="right")
    reflexes = {"none": None, "built in": ["impingement", "asymmetry"], "own": lambda felt: 1e-9}
    return quickest_in_turns({name: partial(whisk, reflex=reflex) for name, reflex in reflexes.items()}, repeats)


def main(options: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks loops", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of: {'; '.join(CASES)}; reflexes. By default all")
    parser.add_argument("--episodes", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args(options)
    print("| Environment | µs a step | Over the open loop | Vectorised | Over `Engine.run` alone | Vectorised |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, (name, own) in CASES.items():
        if title in (args.cases or CASES):
            costs = environment_costs(name, own, args.episodes, args.repeats)
            ratios = (costs[form] / costs[floor] for floor in ("whisking", "engine") for form in ("single", "vector"))
            print(f"| {title} | {1e6 * costs['single']:.0f} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")
    if "reflexes" in (args.cases or ["reflexes"]):
        print(
            "\n| Rate | CPU s a second, open loop | Both built-in reflexes | Your own, every 5 ms |\n|---|--:|--:|--:|"
        )
        for rate in 110, 1000:
            costs = reflex_costs(rate, args.repeats)
            ratios = (f"{costs[name] / costs['none']:.2f} times" for name in ("built in", "own"))
            print(f"| {rate} Hz | {costs['none']:.3f} | {' | '.join(ratios)} |")
