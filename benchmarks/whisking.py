"""CPU time for a second of whisking at 1 kHz, on the rod engine, PyBullet and MuJoCo, and how well they agree."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

import sim
from benchmarks.scenes import FORCE, MOMENT, amplitudes, correlations
from benchmarks.timing import timed
from sim.objects import ObjectSet, meshes, shapes
from sim.objects.mesh import unit_mesh
from sim.protocol import Rig, seeded
from sim.sweeps import pad_points
from sim.whiskers.array import Floats

RATE = 1000
MUJOCO_REFINES = (1, 2, 4, 8, 16)
GOOD_ENOUGH = 0.98
"""The r, against its own finest run, at which MuJoCo's speed is taken."""


@dataclass(frozen=True, eq=False)
class Scene:
    """A still, convex object that the retracted whiskers just clear. ``geom`` is MuJoCo's fastest form of it."""

    name: str
    array: sim.WhiskerArray
    mesh: sim.Mesh
    geom: str


def scenes_for(array: sim.WhiskerArray) -> list[Scene]:
    nodes = sim.whisk(duration=1 / RATE, rate=RATE, array=array, shapes=True).nodes[0]
    along = np.linspace(nodes[:, :-1], nodes[:, 1:], 20).reshape(-1, 3)
    points = along[np.isfinite(along[:, 0])]
    diagonal = np.array([1.0, 1.0, 0.0]) / np.sqrt(2)
    face = diagonal * ((points @ diagonal).max() + 0.5) + (0, 0, points[:, 2].mean())
    c2 = array.find("C2")[0]
    stand = array.base[c2] + (0.6 * array.length[c2], 0, 0)
    while np.linalg.norm((points - stand)[:, :2], axis=1).min() < 0.8:
        stand[1] += 0.1

    def at(point: Floats) -> str:
        return f'pos="{point[0]} {point[1]} {point[2]}"'

    return [
        Scene("pole", array, sim.pole().placed(stand), f'type="capsule" size="0.5 60" {at(stand)}'),
        Scene("wall", array, sim.wall().placed(face, 45), f'type="plane" size="0 0 1" zaxis="-1 -1 0" {at(face)}'),
        Scene("convex", array, sim.convex().hull.placed(face, 45), 'type="mesh" mesh="object"'),
    ]


def with_engine(scene: Scene, engine: sim.Engine[Any], duration: float) -> tuple[Floats, float]:
    """Base loads ``(time, whisker, force|moment, axis)``, and the CPU time of the whole call."""
    bout, seconds = timed(sim.whisk, scene.mesh, duration=duration, rate=RATE, array=scene.array, engine=engine)
    return bout.signals[:, :, 0].astype(np.float64), seconds


def with_mujoco(scene: Scene, refine: int, solver: str, duration: float) -> tuple[Floats, float]:
    """The same, with the time in ``mj_step`` alone. A follicle is a heavy body, which torques keep on its path."""
    import mujoco

    from benchmarks.mujoco_peer import MILLIGRAMS, _numbers, _whisker

    step, samples, heavy = 1 / (RATE * refine), round(duration * RATE), 1e9
    chains = sim.measured_mechanics(scene.array).chains
    follicles = "".join(
        f"""<body pos="{_numbers(chain.nodes[0])}"><joint type="ball"/>
          <inertial pos="0 0 0" mass="{heavy}" diaginertia="{heavy} {heavy} {heavy}"/>
          {_whisker(replace(chain, nodes=chain.nodes - chain.nodes[0]), step, asleep=False)}</body>"""
        for chain in chains
    )
    warnings: list[str] = []
    mujoco.set_mju_user_warning(warnings.append)  # or it would write a log file into the working folder
    model = mujoco.MjModel.from_xml_string(f"""
      <mujoco>
        <option timestep="{step!r}" gravity="0 0 0" cone="elliptic" solver="{solver}">
          <flag eulerdamp="disable"/>
        </option>
        <default><geom condim="3" friction="0.25" solref="{2 * step!r} 1" contype="0" conaffinity="1"/></default>
        <asset><mesh name="object" inertia="shell" vertex="{_numbers(scene.mesh.vertices)}"/></asset>
        <worldbody>{follicles}<geom {scene.geom} contype="1" conaffinity="0"/></worldbody>
      </mujoco>""")
    data = mujoco.MjData(model)
    roots = 1 + np.cumsum([0, *(len(chain) + 1 for chain in chains)])[:-1]
    dofs = model.body_dofadr[roots, None] + np.arange(3)
    keys = sim.Whisking(scene.array, samples, RATE).motion().follicle_poses[..., 3:]
    data.qpos[model.jnt_qposadr[model.body_jntadr[roots], None] + np.arange(4)] = np.roll(keys[0], 1, axis=1)
    before, after = (Rotation.from_quat(part.reshape(-1, 4)) for part in (keys[:-1], keys[1:]))
    spins = (before.inv() * after).as_rotvec().reshape(samples, -1, 3) * RATE

    loads, seconds = np.zeros((samples, len(chains), 2, 3)), 0.0
    for sample in np.repeat(np.arange(samples), refine):
        old = data.qvel.copy()
        data.qfrc_applied[dofs] = heavy * (spins[sample] - old[dofs]) / step
        seconds += timed(mujoco.mj_step, model, data)[1]
        new, data.qvel[:] = data.qvel.copy(), old
        mujoco.mj_rnePostConstraint(model, data)
        data.qvel[:] = new
        # Moments are about each tree's centre of mass, which is its follicle.
        loads[sample] -= data.cfrc_int[roots + 1].reshape(-1, 2, 3)[:, ::-1] / (MILLIGRAMS * refine)
    return loads * (np.nan if warnings else 1), seconds


def agreement(loads: Floats, reference: Floats) -> dict[str, float]:
    pair = loads[None, : len(reference)], reference[None]
    moment, force = (float(correlations(*pair, kind)[0]) for kind in (MOMENT, FORCE))
    return {"r_moment": moment, "r_force": force, "amplitude": float(amplitudes(*pair)[0])}


def measure(scene: Scene, seconds: float, bullet: bool) -> list[dict[str, Any]]:
    """A row for each engine, scored over the first ``seconds`` against MuJoCo's finest run."""
    truth, finest = with_mujoco(scene, 2 * MUJOCO_REFINES[-1], "PGS", seconds)
    runs = {"Rod": sorted((with_engine(scene, sim.RodEngine(), 1.0) for _ in range(5)), key=lambda run: run[1])[2]}
    for refine in (2, 4, 8) if agreement(runs["Rod"][0], truth)["r_moment"] < GOOD_ENOUGH else ():
        finer = with_engine(scene, sim.RodEngine(refine), seconds)
        if agreement(finer[0], truth)["r_moment"] >= GOOD_ENOUGH:
            runs[f"Rod, refine {refine}"] = finer
            break
    runs["Rod, refine 16"] = with_engine(scene, sim.RodEngine(16), seconds)
    passing = {f"MuJoCo, PGS, {2 * MUJOCO_REFINES[-1]} kHz": (truth, finest)}
    for solver in ("PGS", "Newton"):
        for refine in MUJOCO_REFINES:
            loads, spent = with_mujoco(scene, refine, solver, seconds)
            if agreement(loads, truth)["r_moment"] >= GOOD_ENOUGH:
                passing[f"MuJoCo, {solver}, {refine} kHz"] = loads, spent
                break
    runs.update([min(passing.items(), key=lambda run: run[1][1])])
    if bullet:
        runs["PyBullet"] = with_engine(scene, sim.BulletEngine(), seconds)
    rows = []
    for name, (loads, spent) in runs.items():
        cost = spent * RATE / len(loads)
        row = {"array": scene.array.name, "object": scene.name, "engine": name, "cpu_s_per_s": cost}
        rows.append(row | {"times_rod": cost / runs["Rod"][1]} | agreement(loads, truth))
    return rows


def on_meshes(array: sim.WhiskerArray, objects: ObjectSet, count: int) -> str:
    """The rod engine's CPU time in ``protocol=whisk``, for one sweep each of some objects, which need not be convex."""
    protocol, engine = sim.WhiskProtocol.for_array(array, rate=RATE, phase_deg=(0, 360)), sim.RodEngine()
    rig, seconds = Rig(array, sim.measured_mechanics(array), engine), []
    for index in seeded("whisking").permutation(len(objects.objects))[:count].tolist():
        mesh, latents = unit_mesh(objects.objects[index].load()), protocol.draw(index)
        body, motion = engine.prepare(mesh), protocol.motions(mesh.hull.vertices, pad_points(array), latents)[0][0]
        with suppress(sim.InputError, sim.SimulationError):
            bout, spent = timed(protocol.run, rig, body, motion, latents)
            if bout.touching.any():
                seconds.append(spent)
    return (
        f"{array.name}, protocol=whisk, the {len(seconds)} of {count} objects that were touched: median "
        f"{np.median(seconds):.3f} CPU s per s, mean {np.mean(seconds):.3f}, at most {max(seconds):.3f}"
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks whisking", description=__doc__)
    parser.add_argument("--arrays", nargs="+", choices=("mouse", "rat"), default=["mouse", "rat"])
    parser.add_argument("--seconds", type=float, default=0.25, help="how much of the second the slow engines run")
    parser.add_argument("--no-pybullet", action="store_true", help="it takes most of the time")
    parser.add_argument("--meshes", help="a folder per class, for the rod engine (default: the built-in shapes)")
    parser.add_argument("--objects", type=int, default=40, help="how many of them")
    options = parser.parse_args(argv)
    if not find_spec("mujoco"):
        parser.error('MuJoCo is not installed: pip install -e ".[mujoco]"')
    if not 0.05 <= options.seconds <= 1:
        parser.error("--seconds must be from 0.05 to 1")
    try:
        objects = meshes(options.meshes) if options.meshes else shapes()
    except sim.InputError as error:
        parser.error(str(error))
    rows = []
    for array in (getattr(sim, f"{name}_array")() for name in options.arrays):
        for scene in scenes_for(array):
            print(f"{array.name}, {scene.name}", flush=True)
            rows += measure(scene, options.seconds, not options.no_pybullet)
        print(on_meshes(array, objects, options.objects), flush=True)
    print("\n" + pd.DataFrame(rows).round({"times_rod": 1}).round(3).to_string(index=False))
    print(
        f"\nr and amplitude are of the base loads, against MuJoCo at {2 * MUJOCO_REFINES[-1]} kHz. MuJoCo is shown "
        f"with the fastest solver and step that reach r = {GOOD_ENOUGH}, and is charged for mj_step alone."
    )


if __name__ == "__main__":
    main()
