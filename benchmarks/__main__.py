"""``python -m benchmarks TOPIC [options]`` runs one benchmark, and ``all`` runs each with its defaults."""

import argparse
import ast
import importlib
import os
import subprocess
import sys
from pathlib import Path

TOPICS = (
    *("features", "beams", "vibration", "rod", "engines", "whisking", "dataset", "loader", "networks", "contacts"),
    *("v1", "rsa", "nulls", "poles", "tables", "tracking", "glm", "streaming", "afferents", "variables", "thalamus"),
    *("sessions", "textures", "reflexes", "loops", "agents", "gpu"),
)


def summary(topic: str) -> str:
    """The first line of the topic's docstring, which is read without its slow imports."""
    source = Path(__file__).with_name(topic)
    source = source / "__init__.py" if (source / "__init__.py").exists() else source.with_suffix(".py")
    return (ast.get_docstring(ast.parse(source.read_bytes())) or "").partition("\n")[0].replace("``", "")


parser = argparse.ArgumentParser(
    prog="python -m benchmarks",
    description=__doc__.replace("``", ""),
    epilog="topics:\n" + "\n".join(f"  {topic:<11}{summary(topic)}" for topic in TOPICS),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("topic", choices=(*TOPICS, "all"), metavar="TOPIC")
parser.add_argument("options", nargs=argparse.REMAINDER, help="see TOPIC --help")

if __name__ == "__main__":
    args = parser.parse_args()
    for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(threads, "1")  # idle threads spin, and would count as CPU time
    if args.topic != "all":
        importlib.import_module(f"benchmarks.{args.topic}").main(args.options)
    else:
        for topic in TOPICS:
            print(f"\n# {topic}\n", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks", topic], check=True)
