"""Storing datasets on disk: WebDataset tars, an index for each split, and a manifest.

`whisker.generation` makes a dataset, and `reader` and `batches` read it. Only `batches` imports torch.
"""
