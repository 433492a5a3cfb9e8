"""A textured mesh as the rod engine holds it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from sim.objects.relief import RESOLUTION, MeshRelief
from sim.rod.relief import Relief
from sim.rod.scene import TEXTURE
from sim.rod.tree import Tree
from sim.whiskers.array import Floats
from sim.whiskers.mechanics import Mechanics


@dataclass(frozen=True, eq=False)
class TexturedBody:
    """The tree of a mesh, and the relief on it."""

    tree: Tree
    relief: MeshRelief

    @property
    def arrays(self) -> Relief:
        return Relief(self.relief.tables.heights, self.relief.regions, self.relief.charts)

    def suited_links(self, constants: Any, mechanics: Mechanics) -> Any:
        """All the whiskers' `CONSTANTS` records, with their true radii and what each feels of this relief."""
        links, tables = constants.copy(), self.relief.tables
        links["radius"] = radii = _true_radii(mechanics)
        links["cushion"] = np.maximum(radii, np.append(0, radii[:-1]) * (links["length"] > 0)) + tables.top
        links["table"], links["feature"] = tables.for_radii(radii)
        links["contact_stiffness"] *= RESOLUTION.hardness
        return links

    def describe_in(self, scene: Any, scale: float) -> None:
        """Fill in the ``texture`` of a `SCENE`, for an object of which one unit is ``scale`` mm."""
        texture, relief = scene["texture"], self.relief
        texture["is_present"], texture["origin"] = 1, scale * relief.origin
        texture["grid_axes"], texture["grid_start"] = relief.grid_axes / scale, relief.grid_start
        for name in set(TEXTURE.names or ()) & set(vars(RESOLUTION)):
            texture[name] = getattr(RESOLUTION, name)


@lru_cache(maxsize=8)
def _true_radii(mechanics: Mechanics) -> Floats:
    return np.concatenate([chain.true_radii() for chain in mechanics.chains])
