"""Datasets of sweeps on disk: WebDataset tars, an index for each split, and a manifest.

`job` makes one from a `recipe`, and `reader` and `batches` read it. Only `batches` imports torch.
"""
