"""The files of images in a folder, a zip archive or a TIFF stack, and turning them into an array of one size."""

import io
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from neuro.errors import some
from sim.files.system import is_system_file
from whisker.errors import InputError
from whisker.readers.options import ReadOptions
from whisker.readers.variables import check_size, reading

STACK_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm", *STACK_SUFFIXES)
DEFAULT_SIZE = 32
"""Pixels along the longer side. A model's cost grows with their square, and a few thousand images support no more."""

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "TIFF")
"""Pillow tells formats by content, and would hand a PostScript file to Ghostscript, which runs it."""
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_MOST_FILE_BYTES = 2**30
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that swap height and width


class ImageSet(NamedTuple):
    """Images that have not been decoded yet.

    Attributes
    ----------
    names
        Each one's path from the folder that holds them all, or its page in a stack.
    open
        Opens the image at a place in ``names``.
    is_stack
        Whether they are the pages of one file, and so have an order.
    others
        The names of the files beside them that are no images.
    """

    names: list[str]
    open: Callable[[int], Image.Image]
    is_stack: bool = False
    others: Sequence[str] = ()


def _is_system_path(name: str) -> bool:
    """Whether any part of a path, such as ``__MACOSX/._a.jpg``, was left there by the system."""
    return any(map(is_system_file, PurePosixPath(name).parts))


def _is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _names_in(folder: Path) -> list[str]:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    return sorted(name for name in names if not _is_system_path(name))


def images_in(folder: Path) -> list[Path]:
    """At any depth."""
    return [folder / name for name in _names_in(folder) if _is_image(name)]


def holds_images(path: Path) -> bool:
    """Whether a path is a zip archive, a TIFF stack, or a folder with an image in it."""
    if path.is_dir():
        return any(_is_image(file.name) and not _is_system_path(file.name) for file in path.rglob("*"))
    return path.suffix.lower() in (".zip", *STACK_SUFFIXES)


def open_images(path: Path, options: ReadOptions, stack: ExitStack) -> ImageSet:
    """An archive or a TIFF file stays open until the stack closes. Nothing is unpacked to the disk."""
    if path.suffix.lower() in STACK_SUFFIXES and not path.is_dir():
        pages = stack.enter_context(Image.open(path, formats=_FORMATS))

        def page(number: int) -> Image.Image:
            pages.seek(number)
            return pages.copy()

        return ImageSet([f"page {number + 1}" for number in range(getattr(pages, "n_frames", 1))], page, True)

    if path.is_dir():
        files: dict[str, Callable[[], bytes]] = {name: (path / name).read_bytes for name in _names_in(path)}
    else:
        archive = stack.enter_context(zipfile.ZipFile(path))
        entries = [(entry.filename.replace("\\", "/"), entry) for entry in archive.infolist()]
        entries = [(name, entry) for name, entry in entries if not name.endswith("/") and not _is_system_path(name)]
        files = {name: partial(_unpacked, archive, entry) for name, entry in entries}
        if len(files) < len(entries):
            raise InputError("Two of its files have the same name.")
    kept = [name for name in files if _is_image(name)]
    kept = [name for name in kept if not (options.hides(name) or options.hides(PurePosixPath(name).name))]
    if not kept:
        raise InputError(f"It holds no image. Images are read from {', '.join(IMAGE_SUFFIXES)} files.")
    folders = os.path.commonprefix([PurePosixPath(name).parent.parts for name in kept])  # noqa: RUF071
    return ImageSet(
        ["/".join(PurePosixPath(name).parts[len(folders) :]) for name in kept],
        lambda place: Image.open(io.BytesIO(files[kept[place]]()), formats=_FORMATS),
        others=sorted(files.keys() - set(kept)),
    )


def _unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.file_size > _MOST_FILE_BYTES:
        raise InputError(f"It takes {entry.file_size / 2**30:,.1f} GiB, and the limit for one image is 1 GiB.")
    return archive.read(entry)


@contextmanager
def _opened(images: ImageSet, place: int) -> Iterator[Image.Image]:
    name = images.names[place]
    with reading(name, "an image"), warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        try:
            with images.open(place) as image:
                yield image
        except Image.UnidentifiedImageError:
            raise InputError(f"It is damaged, or is in none of the formats {', '.join(_FORMATS)}.") from None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning, SyntaxError) as error:
            raise InputError(f"It cannot be read as an image: {error}") from error


def read_images(images: ImageSet, places: Sequence[int], options: ReadOptions) -> tuple[np.ndarray, float | None, str]:
    """Decode some images, upright and from 0 to 255, and bring them to one size.

    Returns
    -------
    ``(image, height, width)``, with a last axis of red, green and blue if ``options.colour`` is set; how many of the
    files' pixels one of these is wide, if that is the same for all; and a sentence on what was done.
    """
    sizes, modes = [], set()
    for place in places:
        with _opened(images, place) as image:
            is_turned = image.getexif().get(0x0112) in _TURNED and image.format != "TIFF"  # Pillow turns TIFFs itself
            sizes.append(image.size if is_turned else image.size[::-1])
            modes.add(image.mode)
    if "F" in modes and len(modes) > 1:
        raise InputError("Some images hold fractions and others whole numbers, so they have no common scale.")

    def decoded() -> Iterator[np.ndarray]:
        for place in places:
            with _opened(images, place) as image:
                pixels = _pixels(image, options)
            yield pixels

    return to_one_size(decoded(), sizes, options)


def _pixels(image: Image.Image, options: ReadOptions) -> np.ndarray:
    """``(height, width, 1 or 3)``. What is transparent shows the grey level."""
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's JPEG may carry a preview
        raise InputError("It holds several frames. Save each image as a file, or give one TIFF stack as dataset.path.")
    image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image, np.float32)[..., None]
        if image.mode == "F":
            return values
        if values.min() < 0 or values.max() >= 2**16:
            raise InputError("Its pixels are neither 8-bit nor 16-bit numbers without a sign.")
        return values / 257
    if not image.has_transparency_data:
        return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"), np.float32))
    values = np.asarray(image.convert("RGBA"), np.float32)
    colours, opacity = values[..., :3], values[..., 3:] / 255
    if (opacity == 1).all():
        return colours
    return colours * opacity + _background(options, "It is partly transparent") * (1 - opacity)


def _background(options: ReadOptions, reason: str) -> float:
    if options.grey is None or isinstance(options.grey, str):
        raise InputError(f"{reason}. Give the level of the screen around the images, as with dataset.grey=128.")
    return options.grey


def to_one_size(
    images: Iterator[np.ndarray], sizes: Sequence[tuple[int, int]], options: ReadOptions
) -> tuple[np.ndarray, float | None, str]:
    """As `read_images`, for images ``(height, width, 1 or 3)`` whose heights and widths are ``sizes``."""
    distinct = sorted(set(sizes))
    canvas = _canvas(distinct, options)
    height, width = _final_size(canvas, options)
    check_size("The images", (len(sizes), height, width, 3 if options.colour else 1), 4)
    result = np.empty((len(sizes), height, width, 3 if options.colour else 1), np.float32)
    lost_colour = False
    for row, pixels in zip(result, images, strict=True):
        if pixels.shape[2] == 3 and not options.colour:
            is_grey = (pixels[..., :1] == pixels).all()
            lost_colour |= not is_grey
            pixels = pixels[..., :1] if is_grey else (pixels @ _LUMA)[..., None]
        framed = _framed(pixels, canvas if options.image_fit == "centre" else (height, width), options)
        row[:] = np.stack([_resized(plane, height, width) for plane in np.moveaxis(framed, 2, 0)], 2)

    before = some([f"{size[0]} × {size[1]}" for size in distinct], 3).replace("'", "")
    told = f"Images of {before} pixels are read at {height} × {width} (dataset.image_size)"
    if lost_colour:
        told += ", and in grey (dataset.colour=true keeps their colours)"
    has_one_scale = len(distinct) == 1 or options.image_fit == "centre"
    keeps_shape = _are_alike(canvas, (height, width))
    scale = canvas[1] / width if has_one_scale and keeps_shape else None
    return result if options.colour else result[..., 0], scale, f"{told}."


def _are_alike(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two sizes have one shape, apart from rounding to whole pixels."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second) / 2


def _canvas(sizes: Sequence[tuple[int, int]], options: ReadOptions) -> tuple[int, int]:
    """The height and width that the images have in common, before they are made smaller."""
    if options.image_fit == "centre":
        return max(size[0] for size in sizes), max(size[1] for size in sizes)
    largest = max(sizes, key=np.prod)
    asked = options.image_size if isinstance(options.image_size, list | tuple) else largest
    odd = [size for size in sizes if not _are_alike(size, asked)]
    if options.image_fit is None and (odd or len(sizes) > 1):
        other = (odd or [size for size in sizes if size != largest])[0]
        raise InputError(
            f"Some images have {other[0]} × {other[1]} pixels, and not {asked[0]} × {asked[1]}. Say how they were "
            "shown: dataset.image_fit=stretch if each filled the same frame, crop if its middle did, pad if it was "
            "scaled to fit inside the frame, or centre if all were shown pixel for pixel."
        )
    return (max(largest), max(largest)) if odd else largest


def _final_size(canvas: tuple[int, int], options: ReadOptions) -> tuple[int, int]:
    asked = options.image_size
    if isinstance(asked, list | tuple):
        return asked[0], asked[1]
    longer = max(canvas) if asked == "full" else min(DEFAULT_SIZE, max(canvas))
    if isinstance(asked, int):
        longer = asked
    height, width = (max(round(side * longer / max(canvas)), 1) for side in canvas)
    return height, width


def _framed(pixels: np.ndarray, frame: tuple[int, int], options: ReadOptions) -> np.ndarray:
    """The image cropped or padded about its middle, to the shape of the frame or, to centre it, to that very size."""
    if options.image_fit in (None, "stretch"):
        return pixels
    ratios = np.divide(pixels.shape[:2], frame)
    scale = {"crop": ratios.min(), "pad": ratios.max(), "centre": 1}[str(options.image_fit)]
    extra = np.rint(np.multiply(frame, scale)).astype(int) - pixels.shape[:2]
    if (extra <= 0).all():
        (top, left), (height, width) = -extra // 2, extra + pixels.shape[:2]
        return pixels[top : top + height, left : left + width]
    margins = [(each // 2, each - each // 2) for each in extra]
    return np.pad(pixels, [*margins, (0, 0)], constant_values=_background(options, "Some images need a margin"))


def _resized(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pillow widens its filter as it shrinks, so that fine stripes are averaged away and do not alias."""
    if plane.shape == (height, width):
        return plane
    image = Image.fromarray(np.ascontiguousarray(plane, np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
