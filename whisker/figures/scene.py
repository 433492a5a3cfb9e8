"""A sweep as a picture and as an animation: the object, the bending whiskers, where they touch and what they sense.

Everything is drawn from a scene, the dict of arrays that `whisker.generation.scene` describes.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, to_rgb, to_rgba_array
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial.transform import Rotation

from sim.whiskers.array import Floats
from whisker.figures.raster import rasterise
from whisker.figures.style import GREY, INK, PAGE_WIDTH, PALETTE, short, styled

Scene = Mapping[str, NDArray[Any]]

Show = Callable[[int], list[Artist]]
"""Moves a drawing to a sample, and returns what must be drawn again, from back to front."""

# Where the viewer stands, in degrees: round from the animal's right towards its nose, and up.
VIEWS = {"From above": (-90.0, 90.0), "From behind and above": (-62.0, 24.0), "From behind": (-90.0, 0.0)}

MAX_FRAMES = 120
PLACEMENTS_A_PAGE = 6
_PIXELS = 900
_CLAY, _CONTACT = "#cdc3b4", "#d7191c"
_ROW_COLOURS = (PALETTE[0], PALETTE[2], PALETTE[4], PALETTE[3], PALETTE[6], PALETTE[5])
_LIGHT = np.array([-0.35, 0.55, 0.76])


def peak_sample(scene: Scene) -> int:
    """The moment to show: when most whiskers are touched and, among such moments, most bent."""
    bending = np.nansum(np.abs(scene["nodes"] - scene["nodes"][0]), axis=(1, 2, 3))
    return int(np.argmax(np.isfinite(scene["contacts"][..., 0]).sum(axis=1) + bending / (bending.max() + 1)))


@styled
def scene_figure(scene: Scene, sample: int | None = None) -> Figure:
    """The array against the object at one sample, by default the `peak_sample`, from two sides."""
    figure = Figure(figsize=(PAGE_WIDTH, 3.9), layout="constrained")
    _draw_views(figure, scene)(peak_sample(scene) if sample is None else sample)
    return figure


@styled
def signals_figure(scene: Scene) -> Figure:
    """How hard every whisker is bent over the sweep, and the base force and moment of the one that is bent most."""
    figure = Figure(figsize=(PAGE_WIDTH, 3.2), layout="constrained")
    _draw_signals(figure, scene)
    return figure


@styled
def sweep_figure(scene: Scene, sample: int | None = None) -> Figure:
    """`scene_figure` above `signals_figure`, with the sample marked."""
    figure, show = _whole(scene)
    show(peak_sample(scene) if sample is None else sample)
    return figure


@styled
def placements_figure(scenes: Sequence[Scene], captions: Sequence[str], wrong: Sequence[bool]) -> Figure:
    """Up to `PLACEMENTS_A_PAGE` scenes at their `peak_sample`, each under a caption that is red if it is wrong."""
    rows = math.ceil(len(scenes) / 2)
    figure = Figure(figsize=(1.5 * PAGE_WIDTH, 3.2 * rows + 0.3), layout="constrained")
    cells = figure.add_gridspec(rows, 2)
    for at, (scene, caption, red) in enumerate(zip(scenes, captions, wrong, strict=True)):
        part = figure.add_subfigure(cells[at])
        part.suptitle(caption, fontsize=8.5, color=_CONTACT if red else INK)
        for axes, name in zip(part.subplots(1, 2), ("From above", "From behind"), strict=True):
            view = _View(axes, scene, name, _PIXELS)
            if not view.is_cropped:  # a panel this small would not show more
                view.pixels //= 2
            view.show(peak_sample(scene))
            axes.set_title(name, size=7, color=GREY, pad=1)
    _add_key(figure, scenes[0])
    return figure


@styled
def save_animation(scene: Scene, path: Path, fps: float = 20, dpi: int = 100) -> None:
    """Write `sweep_figure` through time, as a GIF of at most `MAX_FRAMES` frames."""
    figure, show = _whole(scene, _PIXELS // 2)
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    moving = show(0)
    canvas.draw()
    figure.set_layout_engine("none")
    # What stands still is drawn once, and one palette serves every frame, so the file holds only what changes.
    for artist in moving:
        artist.set_visible(False)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for artist in moving:
        artist.set_visible(True)

    def frame(sample: int) -> Image.Image:
        canvas.restore_region(background)
        for artist in show(sample):
            figure.draw_artist(artist)
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    palette = frame(peak_sample(scene)).quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
    samples = range(0, len(scene["signals"]), math.ceil(len(scene["signals"]) / MAX_FRAMES))
    first, *rest = (frame(sample).quantize(palette=palette, dither=Image.Dither.NONE) for sample in samples)
    first.save(path, save_all=True, append_images=rest, duration=1000 / fps, loop=0)


def _whole(scene: Scene, pixels: int = _PIXELS) -> tuple[Figure, Show]:
    figure = Figure(figsize=(PAGE_WIDTH, 7.0), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=(3.9, 3.1))
    above, below = (figure.add_subfigure(grid[row]) for row in range(2))
    show_views = _draw_views(above, scene, pixels)
    cursors = [axes.axvline(0, color=INK, linewidth=0.6) for axes in _draw_signals(below, scene)]

    def show(sample: int) -> list[Artist]:
        for cursor in cursors:
            cursor.set_xdata([(sample + 1) / scene["rate"]] * 2)
        return [*show_views(sample), *cursors]

    return figure, show


def _add_key(figure: FigureBase, scene: Scene) -> None:
    letters = (re.sub(r"^[LR](?=\D)|\d+$", "", str(name)) for name in scene["whiskers"])
    names = dict(zip(scene["rows"].tolist(), letters, strict=True))
    keys = [Line2D([], [], color=_row_colour(row), label=f"row {short(names[row], 8)}") for row in sorted(names)[:6]]
    keys.append(Line2D([], [], color=GREY, linestyle=":", linewidth=0.8, label="at the start"))
    keys.append(Line2D([], [], color=_CONTACT, marker="o", linestyle="", label="contact"))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), handlelength=1.4, columnspacing=1.4)


def _draw_views(figure: FigureBase, scene: Scene, pixels: int = _PIXELS) -> Show:
    views = [_View(axes, scene, name, pixels) for axes, name in zip(figure.subplots(1, 2), VIEWS, strict=False)]
    _add_key(figure, scene)
    heading = figure.suptitle("", fontsize=9)

    def show(sample: int) -> list[Artist]:
        touched = np.isfinite(scene["contacts"][sample, :, 0]).sum()
        when = f"{(sample + 1) / scene['rate']:.2f} s, {touched} of {len(scene['whiskers'])} whiskers touching"
        heading.set_text(f"{short(str(scene['title']), 80)}: {when}")
        return [heading, *(artist for view in views for artist in view.show(sample))]

    return show


def _row_colour(row: int) -> str:
    return _ROW_COLOURS[row % len(_ROW_COLOURS)]


class _View:
    """One orthographic view. Whiskers are lines over a shaded image of the object, and fade where it hides them."""

    def __init__(self, axes: Axes, scene: Scene, name: str, pixels: int) -> None:
        self.scene, self.axes, self.pixels = scene, axes, pixels
        azimuth, elevation = np.radians(VIEWS[name])
        toward = np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
        right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
        self.camera = np.column_stack([right, np.cross(toward, right), toward])
        self.rotation: Floats | None = None

        nodes, pose = scene["nodes"] @ self.camera, scene["poses"][peak_sample(scene)]
        low, high = np.nanmin(nodes, axis=(0, 1, 2))[:2], np.nanmax(nodes, axis=(0, 1, 2))[:2]
        body = (self._turned(pose[3:]) + pose[:3] @ self.camera)[:, :2]
        # A large object is cropped, rather than the whiskers made tiny. One that is many metres off stands for air.
        is_near = np.abs(body).max() < 1e4
        reach = 0.9 * (high - low).max() if is_near else 0.0
        low, high = np.clip(body.min(axis=0), low - reach, low), np.clip(body.max(axis=0), high, high + reach)
        low[1] -= 0.13 * (high - low).max()  # room for the compass
        centre, half = (low + high) / 2, 0.53 * (high - low).max()
        self.is_cropped = np.ptp(body, axis=0).max() > 2 * half

        self.image = axes.imshow(np.zeros((1, 1, 4)), origin="lower", interpolation="antialiased", zorder=0)
        self.ghosts = LineCollection([], colors=GREY, linewidths=0.4, linestyles=":", alpha=0.7)
        self.lines = LineCollection([], capstyle="butt")
        axes.add_collection(self.ghosts)
        axes.add_collection(self.lines)
        (self.follicles,) = axes.plot([], [], "o", color=INK, markersize=1.6, markeredgewidth=0)
        (self.contacts,) = axes.plot(
            [], [], "o", color=_CONTACT, markersize=3.8, markeredgecolor="w", markeredgewidth=0.4
        )
        axes.set(xlim=centre[0] + half * np.array([-1, 1]), ylim=centre[1] + half * np.array([-1, 1]), title=name)
        axes.set(xticks=[], yticks=[])  # Matplotlib would lay them out, though it does not draw them
        axes.set_axis_off()
        self._compass(axes, centre - 0.97 * half, half)

    def _compass(self, axes: Axes, corner: Floats, half: float) -> None:
        length = 10.0 ** np.floor(np.log10(half / 1.5))
        end = corner[0] + 1.8 * half
        axes.plot([end - length, end], [corner[1]] * 2, color=INK, solid_capstyle="butt")
        axes.text(end - length / 2, corner[1] + half / 40, f"{length:g} mm", ha="center", va="bottom", size=7)
        origin = np.add(corner, (0.0, half / 20))
        for name, axis in zip(("right", "rostral", "dorsal"), self.camera[:, :2], strict=True):
            if np.hypot(*axis) > 0.2:
                tip = origin + axis * half / 6
                axes.plot(*np.transpose([origin, tip]), color=GREY, linewidth=0.6)
                upright = axis[1] > 1.5 * abs(axis[0])
                x, y = tip + axis * half / 50
                across, up = ("center", "bottom") if upright else ("left", "center")
                axes.text(x, y, name, color=GREY, size=6, ha=across, va=up)

    def _turned(self, quaternion: Floats) -> Floats:
        return self.scene["vertices"] @ (Rotation.from_quat(quaternion).as_matrix().T @ self.camera)

    def _render(self, quaternion: Floats) -> None:
        """Shade the object. While it does not turn, moving it only shifts this image."""
        points = self._turned(quaternion)
        self.rotation, self.pitch = quaternion, np.ptp(points[:, :2], axis=0).max() / self.pixels
        self.origin = np.append(points[:, :2].min(axis=0) - 2 * self.pitch, 0)
        triangles = ((points - self.origin) / self.pitch)[self.scene["faces"]]
        width, height = (triangles[..., :2].max(axis=(0, 1)) + 3).astype(int)
        nearest, self.nearness = rasterise(triangles, width, height)
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals *= np.sign(normals[:, 2:]) / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)
        shade = (0.74 + 0.36 * normals @ _LIGHT)[nearest]
        # Dark lines where the depth jumps set apart parallel faces, which are lit alike.
        depth = np.where(nearest < 0, -10.0 * self.pixels, self.nearness)
        edges = np.hypot(*np.gradient(depth)) > self.pixels / 100
        colour = np.where(edges, 0.5, shade)[..., None] * to_rgb(_CLAY)
        self.image.set_data((255 * np.dstack([colour.clip(0, 1), (nearest >= 0) | edges])).astype(np.uint8))

    def show(self, sample: int) -> list[Artist]:
        pose, nodes = self.scene["poses"][sample], self.scene["nodes"][sample] @ self.camera
        if self.rotation is None or not np.allclose(pose[3:], self.rotation, atol=1e-6):
            self._render(pose[3:])
        origin = self.origin + pose[:3] @ self.camera
        (left, bottom), size = origin[:2] - self.pitch / 2, np.multiply(self.nearness.shape, self.pitch)
        self.image.set_extent((left, left + size[1], bottom, bottom + size[0]))

        whisker, link = np.nonzero(np.isfinite(nodes[:, 1:, 0]))
        segments = np.stack([nodes[whisker, link], nodes[whisker, link + 1]], axis=1)
        x, y, near = ((segments.mean(axis=1) - origin) / self.pitch).T
        covering = self.nearness[
            y.round().clip(0, self.nearness.shape[0] - 1).astype(int),
            x.round().clip(0, self.nearness.shape[1] - 1).astype(int),
        ]
        colours = to_rgba_array([_row_colour(row) for row in self.scene["rows"]])[whisker]
        colours[covering > near + 0.3 / self.pitch, 3] = 0.25
        self.lines.set(
            segments=segments[..., :2], colors=colours, linewidths=1.3 - 0.8 * link / np.bincount(whisker)[whisker]
        )

        rest = self.scene["nodes"][0] @ self.camera
        self.ghosts.set_segments(rest[np.nanmax(np.abs(nodes - rest), axis=(1, 2)) > 0.3, :, :2])
        self.follicles.set_data(*nodes[:, 0, :2].T)
        self.contacts.set_data(*(self.scene["contacts"][sample] @ self.camera)[:, :2].T)
        return [self.image, self.ghosts, self.lines, *self.axes.lines, *self.axes.texts]


def _draw_signals(figure: FigureBase, scene: Scene) -> list[Axes]:
    base = scene["signals"][:, :, 0]
    moment, names = np.linalg.norm(base[:, :, 1], axis=-1), scene["whiskers"]
    duration = len(base) / float(scene["rate"])
    axes = figure.subplot_mosaic([["all", "force"], ["all", "moment"]], sharex=True, width_ratios=(1.1, 1))

    top = float(moment.max()) or 1.0
    least = float(np.clip(moment.min(), top / 1e4, top / 10))  # whiskers that always touch span few decades
    shown = np.ma.masked_less(moment.T, top / 1e4)
    extent = (0, duration, len(names) - 0.5, -0.5)
    image = axes["all"].imshow(
        shown, cmap="magma_r", norm=LogNorm(least, top), extent=extent, aspect="auto", interpolation="nearest"
    )
    bar = figure.colorbar(image, ax=axes["all"], label="mN·mm", aspect=30, pad=0.02)
    bar.ax.yaxis.set_major_formatter("{x:g}")
    bar.minorticks_off()
    if least > top / 100:
        bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    labelled = np.arange(0, len(names), math.ceil(len(names) / 32))
    axes["all"].set_yticks(labelled, [short(str(name), 8) for name in names[labelled]], fontsize=5.5)
    axes["all"].tick_params(axis="y", length=0)
    axes["all"].set(title="Moment at each whisker's base", xlabel="Time (s)")

    directions = ("axial", "y", "z") if scene.get("frame") == "follicle" else ("x", "y", "z")
    most = int(np.argmax(moment.sum(axis=0)))
    times = (np.arange(len(base)) + 0.5) / scene["rate"]
    for name, unit, values in zip(("force", "moment"), ("mN", "mN·mm"), base[:, most].swapaxes(0, 1), strict=True):
        axes[name].fill_between(
            times, 0, 1, where=scene["touching"][:, most], step="mid", color="#f0f0f0", linewidth=0, label="touched",
            transform=axes[name].get_xaxis_transform(),
        )  # fmt: skip
        for axis, colour, component in zip(directions, PALETTE, values.T, strict=False):
            axes[name].plot(times, component, color=colour, label=axis, linewidth=1)
        axes[name].set(ylabel=f"{name.capitalize()} ({unit})", xlim=(0, duration))
    axes["force"].set_title(f"At the base of {short(str(names[most]))}", loc="left", pad=14)
    axes["force"].legend(
        loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, handlelength=1, columnspacing=0.8, borderaxespad=0
    )
    axes["moment"].set_xlabel("Time (s)")
    return list(axes.values())
