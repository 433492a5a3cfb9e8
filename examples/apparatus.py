"""Write four STL files, as a lab's CAD program would, and a table that shows each at six places."""

import argparse
import csv
import itertools
from pathlib import Path

import trimesh

# In mm, each about the origin.
PARTS = {
    "ball": lambda: trimesh.creation.icosphere(subdivisions=2, radius=5),
    "block": lambda: trimesh.creation.box((10, 14, 16)),
    "post": lambda: trimesh.creation.cylinder(radius=1.5, height=40, sections=24),
    "ring": lambda: trimesh.creation.torus(major_radius=4, minor_radius=1.5, major_sections=24, minor_sections=12),
}
PLACES = {
    f"{along} {height}": (10, y, z)
    for (along, y), (height, z) in itertools.product(
        {"back": -5, "mid": 0, "front": 5}.items(), [("low", -2), ("high", 5)]
    )
}


def write_apparatus(folder: Path) -> None:
    folder.mkdir(parents=True)
    with (folder / "trials.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["stimulus", "class", "mesh", "unit", "follicle", "x_mm", "y_mm", "z_mm", "approach"])
        for name, make in PARTS.items():
            make().export(folder / f"{name}.stl")
            for place, offset in PLACES.items():
                table.writerow([f"{name} {place}", name, f"{name}.stl", "mm", "C2", *offset, "right"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    out = parser.parse_args().out
    if out.exists():
        parser.error(f"{out} exists already. Name a new folder.")
    write_apparatus(out)
    print(f"Made {out / 'trials.csv'} and the meshes that it names")
