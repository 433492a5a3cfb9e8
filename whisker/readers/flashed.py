"""An experiment from a source with flashed images, and with each neuron's responses to them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neuro.errors import some
from neuro.recordings.experiment import Experiment
from neuro.recordings.images import by_image, in_order_of_axes, response_axes
from whisker.errors import InputError
from whisker.readers.file_kinds import is_table
from whisker.readers.image_files import IMAGE_SUFFIXES, read_images, to_one_size
from whisker.readers.image_order import files_in_order, from_zero, places_of_listed
from whisker.readers.selection import columns_of_units, refuse_flags, select_units, unwanted_rows
from whisker.readers.source import Source
from whisker.readers.traces import find_responses, likelihood_of, refuse_rejected_regions
from whisker.readers.units import neuron_names
from whisker.readers.variables import ColumnView, Variables

IMAGE_OPTIONS = ("response_axes", "image_size", "image_order", "image_fit", "colour")
_OF_TIME = (
    "bins_per_frame",
    "frame_rate",
    "response_rate",
    "time_unit",
    "sample_rate",
    "intervals",
    "eye_unit",
    "spatial_axes",
)
_ROLES_OF_TIME = ("covariates", "eye", "spike_times", "frame_times", "response_times")


def is_flashed(source: Source) -> bool:
    """Whether the source holds flashed images. The frames of a movie are a ``stimulus``, or have a clock."""
    variables, options = source.stimulus, source.options
    if source.images is not None or options.named("images") or options.response_axes is not None:
        return True
    if variables is None or variables.is_table or variables.has("stimulus") or not variables.has("images"):
        return False
    return not (options.frame_rate or any(map(variables.has, ("frame_rate", "frame_times", "spike_times"))))


def flashed_experiment(source: Source) -> Experiment:
    """The source's experiment, with a row for each image that has responses."""
    options, variables = source.options, source.spikes
    for option in _OF_TIME:
        if getattr(options, option) is not None:
            raise InputError(f"dataset.{option} does not apply to flashed images. Leave it off.")
    for role in _ROLES_OF_TIME:
        if options.named(role):
            raise InputError(f"dataset.names.{role} does not apply to files of flashed images. Leave it off.")
    with variables.reading():
        name = None if variables.is_table else find_responses(variables)
        if name is None:
            raise InputError(
                f"It has {variables.listed()}, but flashed images need an array of responses, (neuron, image, repeat), "
                "or a table with a column for each neuron. Name the array, or say how the names of those columns "
                "begin, with dataset.names.responses=NAME."
            )
        responses = variables.numbers(name).astype(np.float32, copy=False)
        neurons, listed = neuron_names(variables), _listed_images(variables, responses.shape)
    arrays = None if source.images is not None else _image_arrays(source, responses.shape, listed)
    image = _rows_of_images(source, arrays, listed)

    with variables.reading():
        given = ("image", "neuron") if is_table(Path(variables.path)) else options.response_axes
        axes = response_axes(responses, len(image), given, len(neurons) or None)
        responses = in_order_of_axes(_filtered(variables, responses), axes)
        responses, neurons, multi = _chosen_neurons(source, responses, neurons)
        columns = ColumnView(len(image)).add(variables, variables.vectors(len(image)))
        for is_unwanted in unwanted_rows(columns, source, "images").values():
            responses = np.where(is_unwanted[:, None, None], np.float32(np.nan), responses)
        shown, row_image = _in_order_of_showing(image)
        labels = {role: _one_for_each_image(variables, role, row_image) for role in ("split", "stimulus_id")}
        _refuse_other_orders(variables, len(image))
        likelihood = likelihood_of(source, name, responses)
    refuse_flags(source)
    refuse_rejected_regions(source)
    pixels, bar_width_deg = _pixels(source, arrays, shown)
    source.read.append(f"The axes of the responses are ({', '.join(axes)}).")
    return Experiment.from_images(
        pixels,
        by_image(responses, row_image),
        response_axes=("image", "neuron", "repeat"),
        likelihood=likelihood,
        name=source.name,
        neurons=neurons,
        multi=multi,
        grey=options.reconcile("grey", variables.fact("grey")),
        bar_width_deg=bar_width_deg,
        notes=source.notes,
        **labels,
    )


def _listed_images(variables: Variables, shape: tuple[int, ...]) -> list[str] | None:
    """The name or number of the image in each row of the responses, if the file lists them."""
    name = variables.find("image_names")
    if name is None:
        return None
    if not variables[name].is_vector or variables[name].size not in shape:
        raise InputError(f"{name!r} lists {variables[name].size:,} images, but the responses have the shape {shape}.")
    return [label.strip() for label in variables.ids([name]).tolist()]  # MATLAB pads text with spaces


def _image_arrays(source: Source, lengths: tuple[int, ...], listed: list[str] | None) -> np.ndarray:
    """``(image, height, width, 1 or 3)``. The images lie along the first axis or, if only that fits, the last."""
    variables = source.stimulus
    assert variables is not None
    name = variables.find("images") or variables.find("stimulus")
    if name is None:
        raise InputError(f"It has {variables.listed()}. Name the images with dataset.names.images=NAME.")
    images = variables.numbers(name)
    given = source.options.response_axes
    if listed is not None:
        lengths = (len(listed), len(set(listed)))
    elif given is not None and "image" in given and len(given) == len(lengths):
        lengths = (lengths[list(given).index("image")],)
    if images.ndim > 2 and len(images) not in lengths and images.shape[-1] in lengths:
        images = np.moveaxis(images, -1, 0)
    elif images.ndim > 2 and len(images) in lengths and images.shape[-1] in lengths and images.shape[-1] > 4:
        source.options.refuse(
            "axes",
            f"{name!r} has the shape {images.shape}, and the images could lie along its first axis or its last.",
            "If they lie along the first",
        )
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] not in (1, 3):
        images = np.moveaxis(images, 1, -1)
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or images.shape[3] not in (1, 3) or not images.size:
        raise InputError(
            f"{name!r} has the shape {variables[name].shape}. Images need the axes (image, height, width), and may "
            "have one more for red, green and blue."
        )
    return images


def _rows_of_images(source: Source, arrays: np.ndarray | None, listed: list[str] | None) -> list[int]:
    """For each row of the responses, the place of its image among the files or in the array."""
    files, options = source.images, source.options
    if files is not None and not files.is_stack:
        if listed is not None:
            return places_of_listed(listed, files.names, options)
        order = files_in_order(files.names, options)
        source.read.append(f"The images are in the order {some((files.names[place] for place in order), 3)}.")
        return order
    if options.image_order is not None:
        raise InputError("These images are not files, and have an order already. Leave dataset.image_order off.")
    count = len(files.names if files is not None else arrays)  # type: ignore[arg-type]
    if listed is None:
        return list(range(count))
    numbers = [int(name) for name in listed] if all(name.isdecimal() for name in listed) else None
    if len(listed) != count or (numbers is not None and options.named("image_names")):
        if numbers is None:
            raise InputError(f"There are {count:,} images and {len(listed):,} names. List each row's image by number.")
        return from_zero(numbers, count)
    if numbers is not None and _is_shuffled_count(np.array(numbers)):
        name = source.spikes.find("image_names")
        raise InputError(
            f"{name!r} is a shuffled count of the images. If it says which image each row of the responses is to, give "
            f"dataset.names.image_names={name}. If the images are in the responses' order, give "
            f"'dataset.ignore=[{name}]'."
        )
    source.spikes.supply("stimulus_id", np.array(listed))  # they only label images that are in order already
    return list(range(count))


def _is_shuffled_count(numbers: np.ndarray) -> bool:
    ordered = np.sort(numbers)
    return bool(ordered[0] in (0, 1) and (np.diff(ordered) == 1).all() and (numbers != ordered).any())


def _refuse_other_orders(variables: Variables, rows: int) -> None:
    """A list of files, or a shuffled count, may say which image each response is to."""
    if variables.has("image_names"):
        return
    for name in variables.vectors(rows):
        if variables.holds_numbers(name):
            is_order = _is_shuffled_count(variables.numbers(name).ravel())
        else:
            is_order = variables.labels(name).names[0].strip().lower().endswith(IMAGE_SUFFIXES)
        if is_order:
            problem = f"{name!r} is not used, though it may say which image each response is to."
            advice = f"If it does, give dataset.names.image_names={name}."
            variables.options.refuse(name, f"{problem} {advice}", "To leave it unread")


def _filtered(variables: Variables, responses: np.ndarray) -> np.ndarray:
    """With NaN for the responses that ``filters`` or ``bad_bins`` leave out."""
    for role, kept in ("filters", True), ("bad_bins", False):
        name = variables.find(role)
        if name is None:
            continue
        if variables[name].shape != responses.shape:
            raise InputError(
                f"{name!r} has the shape {variables[name].shape}, and needs that of the responses, {responses.shape}. "
                f"To choose whole images by it, give 'dataset.where={{{name}:1}}'."
            )
        responses = np.where((variables.numbers(name) > 0) == kept, responses, np.float32(np.nan))
    return responses


def _chosen_neurons(
    source: Source, responses: np.ndarray, names: list[str]
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The responses, names and multi-unit flags of the neurons that are kept."""
    names = names or [str(number + 1) for number in range(responses.shape[1])]
    if len(names) != responses.shape[1]:
        raise InputError(f"It has {responses.shape[1]} neurons, but {len(names)} names.")
    kept, multi = select_units(source, names, columns_of_units(source, names))
    return responses[:, kept], [names[place] for place in kept], multi


def _in_order_of_showing(image: Sequence[int]) -> tuple[list[int], np.ndarray]:
    """The distinct images in the order of their first rows, and each row's place among them."""
    places = {each: place for place, each in enumerate(dict.fromkeys(image))}
    return list(places), np.array([places[each] for each in image])


def _one_for_each_image(variables: Variables, role: str, row_image: np.ndarray) -> np.ndarray | None:
    name = variables.find(role)
    if name is None:
        return None
    labels = np.array(variables.labels(name).tolist())
    if len(labels) != len(row_image):
        raise InputError(f"{name!r} has {len(labels):,} values, and needs one for each of {len(row_image):,} images.")
    first = labels[np.unique(row_image, return_index=True)[1]]
    if (first[row_image] != labels).any():
        raise InputError(f"{name!r} differs between the trials of one image, which are always held out together.")
    return first


def _pixels(source: Source, arrays: np.ndarray | None, shown: list[int]) -> tuple[np.ndarray, float | None]:
    """The images that were shown, and the width of one of their pixels in degrees."""
    options, files = source.options, source.images
    if files is not None:
        pixels, scale, told = read_images(files, shown, options)
        source.unused += [
            *files.others,
            *(files.names[place] for place in np.setdiff1d(range(len(files.names)), shown)),
        ]
    else:
        assert arrays is not None
        each = (arrays[place].astype(np.float32) for place in shown)
        pixels, scale, told = to_one_size(each, [arrays.shape[1:3]] * len(shown), options)
    source.read.append(told)
    width = options.reconcile("bar_width_deg", source.spikes.fact("bar_width_deg"))
    if width is None:
        return pixels, None
    if scale is None:
        raise InputError("The images are not all scaled alike, so their pixels have no one width in bar_width_deg.")
    return pixels, width * scale
