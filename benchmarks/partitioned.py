"""Fits on a Dask cluster of two workers, beside dask-ml and our own fits in memory."""

import json
import logging
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cloudpickle as pickle
import dask.array as da
import numpy as np
import polars as pl
from distributed import Client, LocalCluster, wait
from harness import Figures, arguments, best_time, datasets, duration, is_chosen

import separatrix
from separatrix._runtime.dask.partitions import Partitions

WIDTH, CHUNK = 50, 500_000
WORKER_BYTES = 750e6
TIMES_MEMORY = 2  # The files are so many times what the two workers may hold.
PEER_SECONDS = 10


def chunk(number: int, count: int = CHUNK) -> tuple[np.ndarray, np.ndarray]:
    """Correlated columns and a logistic label."""
    common, rng = np.random.default_rng(0), np.random.default_rng(number + 1)
    X = rng.standard_normal((count, WIDTH), np.float32) @ (np.eye(WIDTH) + common.normal(size=(WIDTH, WIDTH)) / 10)
    return X, (X @ common.normal(size=WIDTH) / 4 + 0.5 + rng.logistic(size=count) > 0).astype(np.int64)


def in_partitions(n_chunks: int) -> tuple[da.Array, da.Array]:
    rows = (CHUNK,) * n_chunks
    both = da.map_blocks(lambda block_id: np.column_stack(chunk(block_id[0])), chunks=(rows, WIDTH + 1), dtype=float)
    return both[:, :-1].map_blocks(np.ascontiguousarray), both[:, -1].astype(np.int64)


@contextmanager
def two_workers(memory_limit: float = 0) -> Iterator[Client]:
    options = {"threads_per_worker": 1, "memory_limit": int(memory_limit), "dashboard_address": None}
    with LocalCluster(2, host="127.0.0.1", silence_logs=logging.ERROR, **options) as cluster, Client(cluster) as client:
        yield client


def tall_logistic(figures: Figures, n_chunks: int = 6) -> None:
    from dask_ml.linear_model import LogisticRegression as Peer

    heading = f"Logistic regression on {n_chunks * CHUNK:,} × {WIDTH} rows"
    figures.table(heading, "Fit", "Time", "Times ours on Dask", "Objective above ours")
    with two_workers() as client:
        X, y = client.persist(in_partitions(n_chunks))
        wait([X, y])
        separatrix.LogisticRegression().fit(X[: 2 * CHUNK], y[: 2 * CHUNK])
        ours, model = best_time(lambda: separatrix.LogisticRegression().fit(X, y), 3, 10)

        def row(name: str, seconds: float, fitted: Any) -> float:
            coef = np.ravel(fitted.coef_)
            margins = (X @ coef + float(np.ravel(fitted.intercept_)[0])) * (2 * y - 1)
            excess = (da.logaddexp(0, -margins).sum().compute() + coef @ coef / 2) / model.certificate_.primal - 1
            figures.row(name, duration(seconds), f"{seconds / ours:.2f}", f"{excess:+.0e}")
            return excess

        row("Ours, on Dask", ours, model)
        for solver, limits in ("lbfgs", (10, 15, 22, 33)), ("newton", (5,)):
            for limit in limits:
                seconds, peer = best_time(lambda s=solver, n=limit: Peer(solver=s, max_iter=n, tol=1e-12).fit(X, y))
                if row(f"dask-ml, {solver}, {limit} iterations", seconds, peer) < 1e-6 or seconds > PEER_SECONDS:
                    break
    X, y = np.empty((n_chunks * CHUNK, WIDTH)), np.empty(n_chunks * CHUNK, np.int64)
    for number in range(n_chunks):
        X[number * CHUNK : (number + 1) * CHUNK], y[number * CHUNK : (number + 1) * CHUNK] = chunk(number)
    seconds, local = best_time(lambda: separatrix.LogisticRegression().fit(X, y), 3, 10)
    excess = local.certificate_.primal / model.certificate_.primal - 1
    figures.row("Ours, in memory", duration(seconds), f"{seconds / ours:.2f}", f"{excess:+.0e}")


DRIVER = """
import json, resource, sys, time
import dask.dataframe as dd, distributed, separatrix
with distributed.Client(sys.argv[1]):
    frame, start = dd.read_parquet(sys.argv[2]), time.perf_counter()
    model = getattr(separatrix, sys.argv[3])().fit(frame.drop(columns="y"), frame["y"])
    peak = [line for line in open("/proc/self/status") if "VmHWM" in line][0].split()[1]
    gap = model.certificate_.gap if hasattr(model, "certificate_") else None
    print(json.dumps([time.perf_counter() - start, int(peak) * 1024, gap]))
"""


def beyond_memory(figures: Figures, count: int = 100_000) -> None:
    n_files = math.ceil(TIMES_MEMORY * 2 * WORKER_BYTES / (count * WIDTH * 8))
    with tempfile.TemporaryDirectory() as folder, two_workers(WORKER_BYTES) as client:
        for number in range(n_files):
            X, y = chunk(number, count)
            pl.DataFrame(X).with_columns(y=y).write_parquet(f"{folder}/{number}.parquet", compression="uncompressed")
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        heading = f"{size / 1e9:.1f} GB of Parquet files, on two workers of {WORKER_BYTES / 1e6:.0f} MB each"
        figures.table(heading, "Model", "Time", "Driver's peak memory", "Gap")
        for name in "LinearDiscriminantAnalysis", "LogisticRegression":
            command = [sys.executable, "-c", DRIVER, client.scheduler.address, folder, name]
            seconds, peak, gap = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            figures.row(name, duration(seconds), f"{peak / 1e6:.0f} MB", "–" if gap is None else f"{gap:.0e}")


def kernel_svm(figures: Figures) -> None:
    X, y = datasets().load("flights")[:2]
    figures.table(f"RBF fit on all {len(y):,} rows of flights", "Fit", "Time", "Times in memory", "Dual objective")
    separatrix.SVC().fit(X[:20_000], y[:20_000])
    local, model = best_time(lambda: separatrix.SVC().fit(X, y))
    figures.row("In memory", duration(local), 1, f"{model.certificate_.dual:.7g}")
    with two_workers() as client:
        rows = client.persist(da.from_array(X, (-(-len(y) // 2), -1)))
        wait(rows)
        client.rebalance()
        separatrix.SVC().fit(rows[::20], y[::20])
        seconds, model = best_time(lambda: separatrix.SVC().fit(rows, y))
    figures.row("On Dask", duration(seconds), f"{seconds / local:.1f}", f"{model.certificate_.dual:.7g}")


def traffic(figures: Figures) -> None:
    """What the driver sends and receives, pickled, over the local scheduler."""
    columns = "Engine", "Rows", "Rounds", "Sent to each worker, a round", "Received in all, a round", "Driver's share"
    figures.table("Rounds and bytes, on eight partitions", *columns)
    tall, flights = chunk(0, 2_000_000), datasets().load("flights")[:2]
    for engine, model, (X, y) in [
        ("Moments (LDA)", separatrix.LinearDiscriminantAnalysis(), tall),
        ("Newton (logistic)", separatrix.LogisticRegression(), tall),
        ("Dual (RBF)", separatrix.SVC(), flights),
    ]:
        rows = da.from_array(X, (-(-len(y) // 8), -1), name=False)
        with _counting() as rounds:
            seconds = best_time(lambda m=model, r=rows, y=y: m.fit(r, y), 1)[0]
        sent, received, waited = np.sum(rounds, axis=0)
        sizes = (f"{total / len(rounds) / 1e3:,.0f} kB" for total in (sent, received))
        figures.row(engine, "{:,} × {}".format(*X.shape), len(rounds), *sizes, f"{1 - waited / seconds:.0%}")


@contextmanager
def _counting() -> Iterator[list[tuple[int, int, float]]]:
    """Values that a cluster would leave on its workers are not counted."""
    rounds, get, kept, share = [], Partitions._get, Partitions.kept, Partitions.beside_value
    state = {"keeping": False, "shared": 0}

    def counted_get(self: Partitions, layers: Any, keys: Any) -> Any:
        start = time.perf_counter()
        results = get(self, layers, keys)
        sent = len(pickle.dumps(next(iter(layers.values())))) + state["shared"]
        rounds.append((sent, 0 if state["keeping"] else len(pickle.dumps(results)), time.perf_counter() - start))
        state.update(keeping=False, shared=0)
        return results

    def counted_kept(self: Partitions) -> Partitions:
        state["keeping"] = True
        return kept(self)

    def counted_share(self: Partitions, value: Any) -> Partitions:
        state["shared"] = len(pickle.dumps(value))
        return share(self, value)

    with patch.multiple(Partitions, _get=counted_get, kept=counted_kept, beside_value=counted_share):
        yield rounds


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("dask", "Dask", "python benchmarks/partitioned.py --write")
    for part in tall_logistic, beyond_memory, kernel_svm, traffic:
        if is_chosen(part.__name__, options.words):
            part(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
