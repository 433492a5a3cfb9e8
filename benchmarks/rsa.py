"""RDMs, all-pairs comparison and bootstraps beside rsatoolbox, and the paper's size on a laptop."""

import argparse
import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import neuro
from benchmarks.timing import peak_mb, quickest, timed
from neuro.rsa.compare import condensed

PEER_NAMES = {"pearson": "corr", "spearman": "spearman", "kendall": "tau-a", "cosine": "cosine"}
Case = tuple[str, Callable[[], Any], Callable[[], Any]]


def rdm_cases(rng: np.random.Generator) -> Iterator[Case]:
    from rsatoolbox.data import Dataset
    from rsatoolbox.data.noise import prec_from_measurements
    from rsatoolbox.rdm import calc_rdm

    for stimuli, units in (12, 50), (92, 300), (2000, 4000):
        for dtype in ("float32", "float64") if stimuli > 100 else ("float64",):
            x = np.maximum(rng.standard_normal((stimuli, units)), 0).astype(dtype)
            for ours, theirs in ("correlation", "correlation"), ("squared_euclidean", "euclidean"):
                yield (
                    f"RDM, {ours}, {stimuli} x {units} {dtype}",
                    lambda x=x, metric=ours: neuro.rdm(x, metric),
                    lambda x=x, metric=theirs: calc_rdm(Dataset(x), metric).dissimilarities[0],
                )
    # Both sides' Euclidean RDM is one matrix product, so this row shows what is left to gain in double precision.
    yield (
        "Bare product beside the peer's Euclidean RDM",
        lambda x=x: (x @ x.T, None)[1],
        lambda x=x: calc_rdm(Dataset(x), "euclidean"),
    )
    for stimuli, repeats, units in (12, 4, 50), (300, 10, 1000):
        x = rng.standard_normal((stimuli * repeats, units))
        labels, precision = np.tile(np.arange(stimuli), repeats), np.linalg.inv(np.cov(x.T) + np.eye(units))
        yield (
            f"RDM, squared_euclidean from trials, {stimuli} x {repeats} x {units}",
            lambda x=x, s=labels: neuro.Responses(x, s).rdm("squared_euclidean").matrix,
            lambda x=x, s=labels: calc_rdm(Dataset(x, obs_descriptors={"s": s}), "euclidean", "s").dissimilarities[0],
        )
        yield (
            f"RDM, crossnobis, {stimuli} x {repeats} x {units}",
            lambda x=x, s=labels, p=precision: neuro.Responses(x, s).rdm("crossnobis", noise=p).matrix,
            lambda x=x, s=labels, p=precision: calc_rdm(
                Dataset(x, obs_descriptors={"s": s}), "crossnobis", "s", noise=p
            ).dissimilarities[0],
        )

        correlated = x + rng.standard_normal((len(x), 1))

        def with_estimated_noise(x: np.ndarray = correlated, labels: np.ndarray = labels) -> None:
            data = Dataset(x, obs_descriptors={"s": labels})
            calc_rdm(data, "crossnobis", "s", noise=prec_from_measurements(data, "s"))

        # The two estimates of the noise differ by design, so the distances are not compared.
        yield (
            f"RDM, crossnobis with estimated noise, {stimuli} x {repeats} x {units}",
            lambda x=correlated, s=labels: (neuro.Responses(x, s).rdm("crossnobis"), None)[1],
            with_estimated_noise,
        )


def related_rdms(rng: np.random.Generator, count: int, stimuli: int) -> np.ndarray:
    shared = rng.standard_normal((stimuli, 20))
    return np.array([condensed(neuro.rdm(shared + rng.standard_normal(shared.shape))) for _ in range(count)])


def all_pairs_cases(rng: np.random.Generator) -> Iterator[Case]:
    from rsatoolbox.rdm import RDMs, compare

    for method, peer in PEER_NAMES.items():
        for count, stimuli in (4, 12), {"kendall": (10, 300), "spearman": (40, 700)}.get(method, (100, 700)):
            vectors = related_rdms(rng, count, stimuli)
            rdms = RDMs(vectors)
            yield (
                f"All pairs, {method}, {count} RDMs of {stimuli}",
                lambda vectors=vectors, method=method: neuro.compare_all(vectors, method),
                lambda rdms=rdms, peer=peer: compare(rdms, rdms, peer),
            )


def bootstrap_cases(rng: np.random.Generator) -> Iterator[Case]:
    from rsatoolbox.inference import eval_bootstrap
    from rsatoolbox.model import ModelFixed
    from rsatoolbox.rdm import RDMs

    def theirs(models: np.ndarray, data: np.ndarray, method: str, draws: int) -> None:
        fixed = [ModelFixed(str(number), model) for number, model in enumerate(models)]
        with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
            eval_bootstrap(fixed, RDMs(data), method=method, N=draws, boot_noise_ceil=False)

    def ours(models: np.ndarray, data: np.ndarray, method: str, draws: int) -> None:
        neuro.bootstrap(models, data, method, draws=draws)
        neuro.noise_ceiling(data, method)  # the peer computes it once, whether asked or not

    for method in "pearson", "spearman", "kendall":
        for models, subjects, stimuli, draws in (2, 4, 12, 100), (8, 8, 200, 10 if method == "kendall" else 50):
            x, y = np.split(related_rdms(rng, models + subjects, stimuli), [models])
            yield (
                f"Bootstrap, {method}, {models} models x {subjects} subjects, {stimuli} stimuli, {draws} draws",
                lambda x=x, y=y, method=method, draws=draws: ours(x, y, method, draws),
                lambda x=x, y=y, method=method, draws=draws: theirs(x, y, PEER_NAMES[method], draws),
            )


def beside_peer(only: str) -> None:
    rng = np.random.default_rng(0)
    neuro.compare_rdms(*related_rdms(rng, 2, 5), "kendall")  # compile, or load from the cache
    print("| Task | ours, CPU ms | rsatoolbox, CPU ms | times faster | largest difference |\n|---|---:|---:|---:|---:|")
    for cases in rdm_cases, all_pairs_cases, bootstrap_cases:
        for name, ours, theirs in cases(rng):
            if only in name:
                (mine, our_time), (other, their_time) = quickest(ours), quickest(theirs)
                gap = (
                    ""
                    if mine is None
                    else f"{np.abs((condensed(mine) if other.ndim == 1 else mine) - other).max():.0e}"
                )
                times = f"{our_time * 1e3:.4g} | {their_time * 1e3:.4g} | {their_time / our_time:.1f}"
                print(f"| {name} | {times} | {gap} |", flush=True)


def paper_rdm(folder: Path, stimuli: int, units: int) -> str:
    """The RDM of a layer that lies on disk, checked on a few rows against NumPy."""
    rng, path = np.random.default_rng(0), folder / "layer.npy"
    shared = rng.random((8, units), dtype=np.float32)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (stimuli, units)})
        for row in range(stimuli):
            np.maximum(shared[row % 8] + rng.random(units, dtype=np.float32) - 1, 0).tofile(file)
    layer = np.load(path, mmap_mode="r")
    matrix, seconds = timed(neuro.rdm, layer)
    rows = rng.choice(stimuli, 20, replace=False)
    gap = np.abs(matrix[np.ix_(rows, rows)] - (1 - np.corrcoef(layer[rows]))).max()
    return f"RDM of {stimuli} stimuli x {units} units: {seconds:.0f} CPU s, largest error {gap:.0e}"


def paper_pairs(folder: Path, stimuli: int, count: int) -> str:
    """All pairs among RDMs that are made one at a time, with a planted correlation of 1/2."""
    rng, making = np.random.default_rng(0), []
    shared = rng.random(stimuli * (stimuli - 1) // 2, dtype=np.float32)

    def rdms() -> Iterator[np.ndarray]:
        for _ in range(count):
            vector, seconds = timed(lambda: shared + rng.random(len(shared), dtype=np.float32))
            making.append(seconds)
            yield vector

    similarities, seconds = timed(neuro.compare_all, rdms(), "pearson", scratch=folder)
    gap, seconds = np.abs(condensed(similarities) - 0.5).max(), seconds - sum(making)
    return f"All pairs among {count} RDMs of {stimuli} stimuli: {seconds:.0f} CPU s, all within {gap:.0e} of 0.5"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks rsa", description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    parser.add_argument("--paper", choices=["rdm", "pairs"], help="the paper's size instead; needs 12 or 20 GB of disk")
    parser.add_argument("--stimuli", type=int, default=9981)
    parser.add_argument("--scratch", help="where the paper's size keeps its temporary files")
    args = parser.parse_args(argv)
    if args.paper is None:
        beside_peer(args.only)
        return
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        work, size = (paper_rdm, 300_000) if args.paper == "rdm" else (paper_pairs, 100)
        result = work(Path(folder), args.stimuli, size)
    print(f"{result}, peak memory {peak_mb() / 1e3:.1f} GB")


if __name__ == "__main__":
    main()
