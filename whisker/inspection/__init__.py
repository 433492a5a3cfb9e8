"""What ``whisker-inspect`` says of a path. Nothing here imports torch, writes a file, or runs what a file holds.

`paths` decides what a path may be, and hands it to `inputs` (meshes and tables), `recordings` or `results` (datasets,
runs and reports). They read it with the same code as the other commands, and each returns a `description.Description`.

The meshes of a set are counted but not opened, and shards are checked by size only. Recorded trials are not matched
with simulated ones, and are taken to last 1 s. A ranking counts spikes in ``window=[0,0.2]`` unless another is given.
"""
