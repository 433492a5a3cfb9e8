"""Meshes and their files, and labelled objects to sweep: the user's own, generated shapes, or ShapeNet."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
