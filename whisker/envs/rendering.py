"""Pictures of an episode: the room from above, with the nose pointing up."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

from sim.trace import Trace
from sim.whiskers.array import Floats
from sim.whisking.steering import POSITION
from whisker.envs.episode import Episode
from whisker.envs.kernels import HEAD
from whisker.figures.raster import rasterise

PIXELS = 480

_FINER = 2  # the picture is drawn this many times as large, and shrunk to smooth its lines
_CLAY = (205, 195, 180)
_HEAD, _WHISKER, _TOUCHED, _CONTACT, _INK = "#e4e4e4", "#444444", "#0072b2", "#d7191c", "#222222"
_LIGHT = np.array([-0.35, 0.55, 0.76])


class Camera:
    """Draws one episode as it goes on.

    It simulates the episode again from its commands, with the whiskers' shapes. So an episode that is never drawn pays
    nothing for them, and drawing cannot change what the agent feels.
    """

    def __init__(self, episode: Episode) -> None:
        self.episode, task = episode, episode.task
        self._loop = episode.new_loop(shapes=True)
        self._steps = 0
        self._trace: Trace | None = None
        shown = episode.shown
        turn = Rotation.from_euler("z", shown.yaw_deg, degrees=True)
        vertices = turn.apply(shown.mesh.vertices * shown.scale) + shown.position_mm

        array = task.rig.array
        outward = np.column_stack([array.sides, np.ones(len(array))]) * array.length[:, None]
        base = array.base[:, :2]
        points = np.vstack([base + outward, base + outward * (1, -1), base * (-1.5, 1), vertices[:, :2]])
        low, high = points.min(axis=0), points.max(axis=0)
        self._middle, self._per_mm = (low + high) / 2, 0.94 * _FINER * PIXELS / (high - low).max()
        self._background = self._shaded(vertices, shown.mesh.faces)

    def _pixels(self, points: Floats) -> Floats:
        """``(point, column|row)`` of ``(point, 3)`` in mm."""
        return (points[:, :2] - self._middle) * self._per_mm * (1, -1) + _FINER * PIXELS / 2

    def _shaded(self, vertices: Floats, faces: NDArray[np.int64]) -> Image.Image:
        triangles = np.column_stack([self._pixels(vertices), vertices[:, 2] * self._per_mm])[faces]
        nearest, _ = rasterise(triangles, _FINER * PIXELS, _FINER * PIXELS)
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals *= np.sign(normals[:, 2:]) / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)
        colours = np.vstack([(0.64 + 0.36 * normals @ _LIGHT)[:, None] * _CLAY, (255, 255, 255)])  # the last is for -1
        return Image.fromarray(colours.astype(np.uint8)[nearest])

    def picture(self) -> NDArray[np.uint8]:
        """``(row, column, 3)`` at the end of the episode's latest step."""
        episode = self.episode
        while self._steps < episode.steps:
            self._trace = self._loop.advance(episode.commands[self._steps], episode.task.step_samples)
            self._steps += 1
        assert self._trace is not None and self._trace.nodes is not None and self._trace.contacts is not None
        image = self._background.copy()
        draw = ImageDraw.Draw(image)
        draw.polygon(self._flat(self._head_outline()), fill=_HEAD)
        contacts = self._trace.contacts[-1]
        is_touched = np.isfinite(contacts[:, 0])
        for nodes, touched in zip(self._trace.nodes[-1], is_touched, strict=True):
            line = self._flat(nodes[np.isfinite(nodes[:, 0])])
            draw.line(line, fill=_TOUCHED if touched else _WHISKER, width=3 if touched else 2, joint="curve")
        for centre in self._pixels(contacts[is_touched]).tolist():
            draw.circle(centre, 5, fill=_CONTACT)
        self._label(draw)
        return np.array(image.reduce(_FINER))

    def _flat(self, points: Floats) -> list[float]:
        return self._pixels(points).ravel().tolist()

    def _head_outline(self) -> Floats:
        """A snout that is drawn through the follicles. It is only for the eye, and touches nothing."""
        base = self.episode.task.rig.array.whole.base
        width, back, front = np.abs(base[:, 0]).max(), base[:, 1].min(), base[:, 1].max()
        half = np.array(
            [(0, front + width / 2), (0.45, front + width / 3), (0.9, front), (1.1, back), (1.4, back - width)]
        )
        outline = np.vstack([half, half[::-1] * (-1, 1)]) * (width, 1)
        loop = self._loop
        *shift, yaw = loop.muscles[loop.samples * loop.plan.keys_per_sample, -HEAD:, POSITION]
        return Rotation.from_euler("z", yaw).apply(np.pad(outline, ((0, 0), (0, 1)))) + shift

    def _label(self, draw: Any) -> None:
        font, size = ImageFont.load_default(14 * _FINER), _FINER * PIXELS
        draw.text((20, 16), f"{1000 * self._steps * self.episode.task.step_s:.0f} ms", _INK, font)
        length_mm = 10 ** np.floor(np.log10(size / 3 / self._per_mm))
        draw.line([size - 20 - length_mm * self._per_mm, size - 20, size - 20, size - 20], _INK, 4)
        draw.text((size - 20, size - 28), f"{length_mm:g} mm", _INK, font, anchor="rb")
