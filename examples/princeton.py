"""List the Princeton Shape Benchmark (Shilane et al. 2004) in a table for objects.index.

    python examples/princeton.py PSB_FOLDER > princeton.csv

The folder is the benchmark's own, with db/ and classification/. Models whose files are absent are passed over.
"""

import csv
import sys
from pathlib import Path

CATEGORIES = {
    *("airplane", "blade", "building", "car", "gun", "human"),
    *("liquid_container", "potted_plant", "sea_vessel", "spaceship", "table", "tree"),
}

root = Path(sys.argv[1])
table = csv.writer(sys.stdout)
table.writerow(["path", "category", "split"])
for split in "train", "test":
    category_of = {"0": None}  # a class comes after its parent, as "name parent count", and is followed by its models
    for line in (root / "classification/v1/base" / f"{split}.cla").read_text().splitlines()[2:]:
        match line.split():
            case [name, parent, _]:
                category = name if name in CATEGORIES else category_of[parent]
                category_of[name] = category
            case [model] if category:
                path = Path("db", str(int(model) // 100), f"m{model}", f"m{model}.off")
                if (root / path).exists():
                    table.writerow([path.as_posix(), category, split])
