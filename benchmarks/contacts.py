"""How well model=best rebuilds the touched surface from the signals, beside the lever-arm estimate."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import sim.objects as objects
from benchmarks.scenes import FORCE, MECHANICS, MOMENT, PROTOCOL
from benchmarks.timing import quickest
from sim import RodEngine, SimulationError, rat_array
from sim.objects.mesh import unit_mesh
from sim.sweeps import pad_points, seeded
from sim.whiskers.array import Floats
from whisker.networks.surface.contacts import Contacts
from whisker.shards.layout import SignalLayout

LAYOUT = SignalLayout.of(rat_array(), MECHANICS)


def by_lever(signals: Floats, touching: Floats, velocity: Floats) -> Floats:
    """Each true touch at the point of its force's line that is nearest the follicle, carried back at ``velocity``."""
    sweep, time, whisker = np.nonzero(touching & signals[..., 0, FORCE, :].any(axis=-1))
    force, moment = (signals[sweep, time, whisker, 0, kind].astype(float) for kind in (FORCE, MOMENT))
    points = np.array(LAYOUT.bases)[whisker] + np.cross(force, moment) / (force**2).sum(axis=1, keepdims=True)
    return (
        points - np.outer((time + 0.5) / LAYOUT.rate, velocity) - np.outer(np.array(LAYOUT.heights)[sweep], (0, 0, 1))
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks contacts", description=__doc__)
    parser.add_argument("--meshes", help="a folder per class; by default the built-in shapes")
    parser.add_argument("--objects", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    items = (objects.meshes(args.meshes) if args.meshes else objects.shapes()).objects
    engine, pad, examples = RodEngine(), pad_points(rat_array()), []
    for index in seeded("contacts", args.seed).permutation(len(items))[: args.objects]:
        mesh = unit_mesh(items[index].load())
        motions = PROTOCOL.motions(mesh.hull.vertices, pad, PROTOCOL.draw(args.seed, int(index)))[0]
        body, (start, end) = engine.prepare(mesh), motions[0].object_poses
        with suppress(SimulationError):
            traces = [engine.run(body, MECHANICS, motion, LAYOUT.samples) for motion in motions]
            placed = start[:3] + Rotation.from_quat(start[3:]).apply(motions[0].scale * mesh.vertices)
            surface, _ = trimesh.sample.sample_surface(trimesh.Trimesh(placed, mesh.faces), 100_000, seed=0)
            signals, touching = (np.array([getattr(each, name) for each in traces]) for name in ("signals", "touching"))
            examples.append((signals, touching, (end - start)[:3] / PROTOCOL.duration, surface.astype(np.float32)))

    signals, contacts = torch.from_numpy(np.array([example[0] for example in examples])), Contacts(LAYOUT)
    contacts.fit(MECHANICS, engine.friction, [signals])
    cloud, seconds = quickest(lambda: contacts(signals))
    usual, errors = np.mean([example[2] for example in examples], axis=0), []
    for number, (loads, touching, velocity, surface) in enumerate(examples):
        if len(points := cloud.points[slice(*cloud.starts[number : number + 2])]):
            tree, both = KDTree(surface, balanced_tree=False), (points, by_lever(loads, touching, usual))
            wrong = np.linalg.norm([cloud.velocities[number] - velocity, usual - velocity], axis=1)
            errors.append([*(np.median(tree.query(each)[0]) for each in both), *wrong / np.linalg.norm(velocity)])
    print(f"{len(errors)} examples with contacts, at {1e3 * seconds / len(examples):.2f} CPU ms each\n")
    print("| Error of an example | model=best | Lever arm, and the mean velocity |\n|---|--:|--:|")
    for name, quantile in ("median", 0.5), ("worst tenth", 0.9):
        ours, lever, felt, mean = np.nanquantile(errors, quantile, axis=0)
        print(f"| Median distance from the surface, {name} | {ours:.1f} mm | {lever:.1f} mm |")
        print(f"| Velocity, {name} | {felt:.0%} | {mean:.0%} |")
