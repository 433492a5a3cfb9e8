"""``whisker.make_dataset``: the job of ``whisker-simulate``, from Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whisker.errors import InputError
from whisker.generation.summary import by_split
from whisker.jobs.calling import call, with_arguments
from whisker.jobs.config import composed
from whisker.jobs.overrides import from_python
from whisker.tasks.job import SIMULATE


@dataclass(frozen=True)
class DatasetResult:
    """A dataset that has been made. It can stand wherever the path of a dataset is asked for.

    Attributes
    ----------
    path
        The dataset's folder.
    metrics
        Its counts, as in its metrics.json: ``objects``, ``classes``, ``sweeps``, ``skipped``, ``bytes``,
        ``examples/train``, ... It is empty after one of several ``parts``, while others are still to finish.

    Examples
    --------
    >>> import whisker
    >>> options = {"objects.classes": ["mug"], "objects.per_class": 1, "groups.train": 1, "workers": 1}
    >>> result = whisker.make_dataset(None, "mugs", options=options, progress=False)
    >>> result
    Dataset in mugs, with these examples: 4 train, 4 val
    >>> result.path.name, result.metrics["sweeps"]
    ('mugs', 24)
    """

    path: Path
    metrics: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        prefix = "examples/"
        counts = {name.removeprefix(prefix): count for name, count in self.metrics.items() if name.startswith(prefix)}
        if not counts:
            return f"Dataset in {self.path}, with parts still to finish"
        return f"Dataset in {self.path}, with these examples: {by_split(counts)}"


def make_dataset(
    objects: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    progress: bool = True,
) -> DatasetResult:
    """Sweep objects past the whiskers and store the signals, as ``whisker-simulate`` does.

    Repeating the call carries on an interrupted dataset, and only checks a complete one.

    Parameters
    ----------
    objects
        A folder of meshes with a folder for each class, or a table that lists meshes and their classes. None leaves the
        choice to ``options``: the built-in shapes, unless they name others or a table of trials.
    out
        A new folder for the dataset. None makes a dated one under ``outputs/``.
    options
        Options of ``whisker-simulate`` by name, such as ``{"groups.train": 10, "array": "mouse", "workers": 4}`` or
        ``{"protocol": "trials", "protocol.table": "trials.csv"}``.
    config_dir
        A folder of your own configs and modules, as for ``--config-dir``.
    progress
        False hides the progress bars and the messages other than warnings.

    Returns
    -------
    DatasetResult
        Its ``path`` and ``metrics``. `whisker.fit` and `whisker.open_sweeps` take it in place of a path.

    Examples
    --------
    >>> import whisker
    >>> options = {"objects.classes": ["mug", "ring"], "objects.per_class": 1, "groups.train": 1, "workers": 1}
    >>> dataset = whisker.make_dataset(None, "data/shapes", options=options, progress=False)
    >>> len(whisker.open_sweeps(dataset, "train"))
    8
    """
    settings = with_arguments(options, {"out": out})
    if settings.get("task", "dataset") != "dataset":
        raise InputError(f"make_dataset makes datasets. For task={settings['task']}, run whisker-simulate.")
    if objects is not None:
        settings = with_arguments(settings, _objects_options(objects, settings, config_dir))
    outcome = call(SIMULATE, settings, config_dir, progress)
    return DatasetResult(outcome.folder, dict(outcome.metrics))


def _objects_options(objects: Any, settings: Mapping[str, Any], config_dir: str | Path | None) -> dict[str, Any]:
    """The options that stand for a folder or an index of meshes."""
    if not isinstance(objects, str | os.PathLike):
        raise InputError(f"objects must be the path of a folder of meshes or of their index, not {objects!r:.80}.")
    path = Path(objects).expanduser()
    if not os.fspath(objects) or not path.exists():
        raise InputError(
            f"There is no folder or file {os.fspath(objects)!r}. For the built-in shapes, give objects=None."
        )
    if settings.get("protocol.table") is not None:
        raise InputError("A table of trials names its own meshes, so give objects=None.")
    place = {"objects.root" if path.is_dir() else "objects.index": path}
    if "objects" in settings or _experiment_reads_meshes(settings, config_dir):
        return place
    return {"objects": "meshes", **place}


def _experiment_reads_meshes(settings: Mapping[str, Any], config_dir: str | Path | None) -> bool:
    """Whether the chosen ``experiment`` says how to read the folder, as ``paper`` does for ShapeNet."""
    if settings.get("experiment") is None:
        return False
    with composed(SIMULATE.name, [from_python("experiment", settings["experiment"], ())], config_dir) as cfg:
        return "root" in cfg.objects.keys()  # noqa: SIM118 - `in` alone is false for a value that is missing
