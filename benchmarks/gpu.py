"""device="cuda" beside our CPU path and any installed ThunderSVM, transfers included; and the CPU path by threads."""

import importlib.util
import math
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from children import results_of
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from threadpoolctl import threadpool_limits

import separatrix
from separatrix._runtime.parallel import thread_count


def dense_rows() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 50))
    score = X[:, :10].sum(axis=1) / 3 + X[:, 10] * X[:, 11] + rng.logistic(size=len(X)) / 4
    return X, (score > 0).astype(int)


def load(name: str) -> tuple[Any, np.ndarray]:
    return dense_rows() if name == "dense" else datasets().load(name)[:2]


def thunder_times(name: str, gamma: float) -> Iterator[float]:
    """ThunderSVM in single precision, with its own memory limit and with a larger one."""
    from thundersvm import SVC

    X, y = load(name)
    SVC(gamma=gamma).fit(X[:2000], y[:2000])
    for megabytes in -1, 40_000:
        yield best_time(partial(SVC(gamma=gamma, max_mem_size=megabytes).fit, X, y), repeats=1)[0]


def compare_devices(figures: Figures, heading: str, estimator: type, names: list[str]) -> None:
    has_peer = estimator is separatrix.SVC and importlib.util.find_spec("thundersvm")
    columns = "Table", "Shape", "GPU", f"CPU, {thread_count()} threads", "Speed-up", "Objective, GPU/CPU"
    figures.table(heading, *columns, *(["ThunderSVM", "Speed-up"] if has_peer else []))
    ratios, peer_ratios = [], []
    for name in names:
        X, y = load(name)
        results = []
        for device in "cpu", "cuda":
            estimator(device=device).fit(X[:12_000], y[:12_000])  # Compile.
            results.append(best_time(partial(estimator(device=device).fit, X, y), repeats=3, patience=6))
        (cpu, on_cpu), (gpu, on_gpu) = results
        assert on_gpu.certificate_.converged
        ratios.append(cpu / gpu)
        change = f"1 {on_gpu.certificate_.primal / on_cpu.certificate_.primal - 1:+.0e}"
        cells = ["{:,} × {:,}".format(*X.shape), duration(gpu), duration(cpu), f"{cpu / gpu:.1f}×", change]
        if has_peer:
            peer = min(results_of(partial(thunder_times, name, on_gpu.gamma_), lambda: 30), default=math.nan)
            peer_ratios.append(peer / gpu)
            cells += [duration(peer), f"{peer / gpu:.1f}×"]
        figures.row(name, *cells)
    figures.summarise(ratios, "Against the CPU")
    figures.summarise(peer_ratios, "Against ThunderSVM")


def compare_threads(figures: Figures, names: list[str]) -> None:
    counts = [count for count in (1, 2, 4, 8, 16) if count <= thread_count()]
    figures.table("RBF fit on the CPU, by threads", "Table", *map(str, counts), "Speed-up")
    for name in names:
        (X, y), seconds = load(name), []
        separatrix.SVC().fit(X[:10_000], y[:10_000])
        for count in counts:
            with threadpool_limits(count):
                seconds.append(best_time(partial(separatrix.SVC().fit, X, y), repeats=2, patience=3)[0])
        figures.row(name, *map(duration, seconds), f"{seconds[0] / seconds[-1]:.1f}×")


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("gpu", "GPU and many cores", " ".join(["python", *sys.argv]))

    def chosen(part: str, *names: str) -> list[str]:
        return [name for name in names if is_chosen(f"{part} {name}", options.words)]

    if names := chosen("rbf", "fashion", "flights", "dense"):
        compare_devices(figures, "RBF fit", separatrix.SVC, names)
    if names := chosen("softmax", "fashion"):
        compare_devices(figures, "Softmax fit", separatrix.LogisticRegression, names)
    if names := chosen("threads", "fashion", "flights", "dense"):
        compare_threads(figures, names)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
