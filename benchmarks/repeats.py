"""Large datasets that cost nothing to make."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from whisker.shards.manifest import Manifest, Split
from whisker.shards.tars import write_index


def write_repeated(manifest: Manifest, folder: Path, times: int) -> None:
    """A dataset that lists each training shard several times over, and has the other splits as they are."""
    source, train = Path(manifest.store.location), manifest.split("train")
    folder.mkdir(exist_ok=True)
    shards = [replace(shard, name=f"{copy}-{shard.name}") for copy in range(times) for shard in train.shards]
    others = [file for name, split in manifest.splits.items() if name != "train" for file in split.files]
    for link, original in zip([*shards, *others], [*train.shards * times, *others], strict=True):
        (folder / link.name).symlink_to(source / original.name)
    index = write_index(folder / train.index.name, np.tile(np.load(source / train.index.name), times))
    replace(manifest, splits=manifest.splits | {"train": Split(index, tuple(shards))}).write(folder)
