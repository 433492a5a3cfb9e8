"""The whole of ``whisker-simulate`` beside its engine alone, and with two workers beside one."""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import run_command


def simulate(*options: str) -> dict[str, float]:
    """A job's metrics, with its wall time."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        metrics, _ = run_command("simulate", Path(out), *options)
        return metrics | {"wall_seconds": time.perf_counter() - start}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", help="a folder of classes, such as ModelNet10; by default the built-in shapes")
    parser.add_argument("--per-class", type=int, default=20, help="objects of each class")
    parser.add_argument("options", nargs="*", help="more options for whisker-simulate")
    args = parser.parse_args(argv)
    objects = [*(["objects=meshes", f"objects.root={args.meshes}"] if args.meshes else []), *args.options]

    least = ["objects.per_class=1", "objects.classes=[mug,ring]", "groups={train: 1, val: 0}", "protocol.turns=1"]
    simulate(*least, "workers=1")  # compiles the engine, if need be
    empty = simulate(*least, "workers=1")
    one, two = (simulate(*objects, f"objects.per_class={args.per_class}", f"workers={count}") for count in (1, 2))

    total, engine = (1e3 * one[name] / one["sweeps"] for name in ("cpu_seconds", "engine_seconds"))
    around = total - engine - 1e3 * empty["cpu_seconds"] / one["sweeps"]
    print(f"A job of {empty['sweeps']} sweeps, start to end: {empty['cpu_seconds']:.2f} CPU s")
    print(f"{one['sweeps']:,} sweeps of {one['objects']} objects, {one['bytes'] / one['sweeps'] / 1e3:.1f} kB each")
    print(f"CPU ms a sweep: {total:.2f} in all, {engine:.2f} in the engine, {around:.2f} around it but for start-up")
    print(f"The command keeps {engine / total:.0%} of the engine's speed")
    print(
        f"Two workers: {one['wall_seconds'] / two['wall_seconds']:.2f} times as fast by the clock (this needs two idle "
        f"cores), for {two['cpu_seconds'] / one['cpu_seconds']:.2f} times the CPU"
    )


if __name__ == "__main__":
    main()
