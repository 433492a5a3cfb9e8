"""Ten kinds of everyday object, z up. Members of a kind differ in proportions and in which parts they have.

Stored datasets name their shapes by kind and seed, so a change here must leave every existing shape as it is.
"""

from __future__ import annotations

import random
from collections.abc import Callable

import numpy as np

from sim.errors import InputError
from sim.objects.mesh import Mesh, unit_mesh
from sim.objects.solids import Solid, box, circle, joined, lathe, loft, pipe


class ShapeRandom:
    """Draws from `random.random`, the one stream that Python promises to keep the same in every version."""

    def __init__(self, seed: str) -> None:
        self.next = random.Random(seed).random

    def __call__(self, low: float, high: float) -> float:
        return low + (high - low) * self.next()

    def pick(self, *options: int) -> int:
        return options[int(self.next() * len(options))]


def generate(kind: str, seed: int) -> Mesh:
    """A shape of the kind given, centred on the origin, with its longest axis 1."""
    if kind not in GENERATORS:
        raise InputError(f"There is no shape {kind!r}. The shapes are {', '.join(GENERATORS)}.")
    return unit_mesh(GENERATORS[kind](ShapeRandom(f"{kind} {seed}")))


def _wings(x: float, z: float, chord: float, span: float, sweep: float, taper: float, rise: float) -> Solid:
    section = np.array([(0.5, 0, 0), (0.1, 0, 0.03), (-0.5, 0, 0), (0.1, 0, -0.03)]) * chord
    tips = [section * taper + (x - sweep * span, side * span, z + rise * span) for side in (-1, 1)]
    return loft([tips[0], section + np.array((x, 0, z)), tips[1]])


def _airplane(draw: ShapeRandom) -> Mesh:
    body, span, sweep, chord = draw(0.04, 0.08), draw(0.35, 0.6), draw(0, 0.6), draw(0.14, 0.28)
    stations = np.array([-0.5, -0.25, 0.25, 0.42, 0.5])
    parts = [pipe(np.outer(stations, (1, 0, 0)), body * np.array([0.3, 1, 1, 0.7, 0.1]), sides=10)]
    x, z = draw(0, 0.18), draw(-0.7, 0.7) * body
    parts.append(_wings(x, z, chord, span, sweep, draw(0.25, 0.9), draw(0, 0.15)))
    parts.append(_wings(-0.43, 0, 0.11, span * draw(0.25, 0.45), sweep, 0.6, 0))
    fin = np.array([(0.08, 0, 0), (0, 0.005, 0), (-0.08, 0, 0), (0, -0.005, 0)])
    parts.append(loft([fin - (0.41, 0, 0), fin / 2 + (-0.48, 0, draw(0.12, 0.25))]))
    for out in (0.3, 0.55)[: draw.pick(0, 1, 2)]:
        for side in (-1, 1):
            pod = np.array((x - sweep * span * out, side * span * out, z))
            parts.append(pipe([pod, pod + np.array((0.7 * chord, 0, 0))], 0.03))
    return joined(*parts)


def _ball(draw: ShapeRandom) -> Mesh:
    polar = np.linspace(np.pi - 0.1, 0.1, 14)
    vertices, faces = lathe(np.sin(polar) * (1 + draw(0, 0.25) * np.cos(polar)), np.cos(polar))
    waves = np.array([draw(-3, 3) for _ in range(12)]).reshape(3, 4)
    lumps = 1 + draw(0, 0.07) * np.sin(vertices @ waves + waves[0]).sum(axis=1, keepdims=True)
    return joined((vertices * lumps, faces), stretch=(1, draw(0.75, 1), draw(0.7, 1.3)))


def _bottle(draw: ShapeRandom) -> Mesh:
    body, shoulder, waist = draw(0.12, 0.25), draw(0.45, 0.7), draw(0.8, 1.15)
    neck, throat = body * draw(0.22, 0.45), shoulder + draw(0.08, 0.22)
    lip = neck * draw(1, 1.4)
    radius = (0.85 * body, body, waist * body, body, 0.8 * body, neck, neck, lip, lip)
    z = (0, 0.03, shoulder / 2, shoulder, 0.6 * shoulder + 0.4 * throat, throat, 0.95, 0.95, 1)
    return joined(lathe(radius, z, draw.pick(4, 8, 20, 20)), stretch=(1, draw(0.7, 1), 1))


def _bowl(draw: ShapeRandom) -> Mesh:
    """A sheet of no thickness."""
    radius = np.linspace(draw(0.2, 0.5), 1, 8)
    z = draw(0.4, 1) * np.linspace(0, 1, 8) ** draw(1.3, 3.5)
    parts = [lathe(np.r_[0, radius, draw(1.01, 1.2)], np.r_[0, z, z[-1]], 24, capped=False)]
    if draw.pick(0, 1):
        parts.append(lathe(radius[0] * np.array((1.1, 0.9)), (-draw(0.05, 0.2), 0), capped=False))
    return joined(*parts, stretch=(1, draw(0.7, 1), 1))


def _box(draw: ShapeRandom) -> Mesh:
    width, depth, height = 1.0, draw(0.45, 1), draw(0.35, 1.2)
    parts = [box((width, depth, height))]
    if draw.pick(0, 1):
        overhang = draw(0.03, 0.12)
        parts.append(box((width + overhang, depth + overhang, height * draw(0.08, 0.3)), (0, 0, height / 2)))
    if draw.pick(0, 0, 1):
        parts.append(box((draw(0.1, 0.4), 0.1, 0.06), (0, depth / 2, height * draw(0, 0.3))))
    return joined(*parts)


def _legs(draw: ShapeRandom, width: float, depth: float, height: float) -> list[Solid]:
    """What holds up a top at z = 0: four legs, or a pedestal."""
    if draw.pick(0, 0, 0, 1):
        foot, stem = min(width, depth) * draw(0.3, 0.5), draw(0.03, 0.07)
        return [lathe((foot, foot, stem, stem), height * np.array((-1, -0.96, -0.85, 0)), 12)]
    radius, splay, sides = draw(0.015, 0.05), draw(1, 1.2), draw.pick(4, 8)
    tops = circle(4) * (width, depth) * draw(0.5, 0.62)
    return [pipe([(x, y, 0), (x * splay, y * splay, -height)], radius, sides=sides) for x, y in tops]


def _chair(draw: ShapeRandom) -> Mesh:
    width, depth, back, lean = draw(0.8, 1.1), draw(0.8, 1.05), draw(0.8, 1.4), draw(0, 0.25)
    parts = [box((width, depth, draw(0.05, 0.2))), *_legs(draw, width, depth, draw(0.7, 1.1))]
    slats = draw.pick(0, 0, 3, 5)
    if slats:
        rest = [box((0.07, 0.05, back), (x, 0, back / 2)) for x in np.linspace(-0.46, 0.46, slats) * width]
        rest.append(box((width, 0.06, draw(0.1, 0.35)), (0, 0, back)))
    else:
        rest = [box((width, draw(0.03, 0.15), back), (0, 0, back / 2))]
    parts += [(vertices - np.outer(depth / 2 + lean * vertices[:, 2], (0, 1, 0)), faces) for vertices, faces in rest]
    if draw.pick(0, 0, 1):
        arm = draw(0.3, 0.5)
        for x in (-width / 2, width / 2):
            path = [(x, -depth / 2 - lean * arm, arm), (x, 0.3 * depth, arm), (x, 0.4 * depth, 0)]
            parts.append(pipe(path, 0.045, across=(1, 0, 0)))
    return joined(*parts)


def _cone(draw: ShapeRandom) -> Mesh:
    up = np.linspace(0, 1, 6)
    base, tip = draw(0.28, 0.6), draw(0.01, 0.08)
    parts = [lathe(tip + (base - tip) * (1 - up) ** draw(0.8, 1.4), up, draw.pick(3, 4, 6, 20, 20, 20))]
    if draw.pick(0, 0, 1):
        parts.append(box((2.3 * base, 2.3 * base, draw(0.02, 0.08))))
    return joined(*parts, stretch=(1, draw(0.8, 1), 1))


def _mug(draw: ShapeRandom) -> Mesh:
    rim, wall = draw(0.32, 0.55), draw(0.015, 0.06)
    foot = rim * draw(0.65, 1.1)
    belly = (rim + foot) / 2 * draw(0.97, 1.15)
    cup = lathe((foot, belly, rim, rim - wall, belly - wall, foot - wall), (0, 0.5, 1, 1, 0.5, 0.06))
    angle = np.linspace(-np.pi / 2, np.pi / 2, 10)
    z = draw(0.48, 0.58) + draw(0.22, 0.35) * np.sin(angle)
    x = np.interp(z, (0, 0.5, 1), (foot, belly, rim)) - wall / 2 + draw(0.22, 0.42) * np.cos(angle)
    return joined(cup, pipe(np.stack([x, 0 * x, z], axis=1), draw(0.025, 0.06)))


def _ring(draw: ShapeRandom) -> Mesh:
    thickness = draw(0.03, 0.25)
    section = circle(draw.pick(4, 8, 8)) * (thickness, thickness * draw(0.7, 2))
    section = np.vstack([section, section[:1]])
    parts = [lathe(1 + section[:, 0], section[:, 1], draw.pick(8, 28, 28, 28), capped=False)]
    if draw.pick(0, 0, 1):
        stone = draw(0.15, 0.3)
        parts.append(pipe([(0.92, 0, 0), (1.2 + thickness, 0, 0), (1.35 + thickness, 0, 0)], (0.05, stone, stone / 2)))
    return joined(*parts, stretch=(1, draw(0.7, 1), 1))


def _table(draw: ShapeRandom) -> Mesh:
    width, depth, height, top = draw(1.2, 2), draw(0.8, 1.3), draw(0.55, 1.1), draw(0.02, 0.1)
    if draw.pick(0, 0, 1):
        vertices, faces = lathe(0.64, (0, top), 24)
        parts = [(vertices * (width, depth, 1), faces)]
    else:
        parts = [box((width, depth, top))]
    if draw.pick(0, 0, 1):
        parts.append(box((0.85 * width, 0.85 * depth, 0.14), (0, 0, -0.07)))
    return joined(*parts, *_legs(draw, width, depth, height))


GENERATORS: dict[str, Callable[[ShapeRandom], Mesh]] = {
    make.__name__[1:]: make for make in (_airplane, _ball, _bottle, _bowl, _box, _chair, _cone, _mug, _ring, _table)
}
