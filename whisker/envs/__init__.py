"""Gymnasium environments, in which an agent moves whiskers and head to answer a question by touch.

Importing this package registers them, as ``gymnasium.make("whisker.envs:Vibrissa/Pole-v0")`` does. It needs the extra
``vibrissa[envs]``. The manual's page is docs/tutorials/closed_loop.md.
"""

import lazy_loader

try:
    import gymnasium
except ImportError as error:
    raise ImportError("The environments need Gymnasium. Install it with `pip install gymnasium`.") from error

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

for _task in ("Pole", "Shapes"):
    gymnasium.register(
        f"Vibrissa/{_task}-v0",
        entry_point=f"whisker.envs.single:{_task}Env",
        vector_entry_point=f"whisker.envs.vector:{_task}VectorEnv",
    )
