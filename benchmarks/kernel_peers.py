"""A kernel machine's fit and prediction, beside those of scikit-learn (LIBSVM) and scikit-learn-intelex.

Each peer gets a 2,000 MB cache. All sides get the same numeric gamma, and `tol=1e-3`. The second peer is stopped
once it cannot be the faster. scikit-learn-intelex gets single precision, and on a short fit double too.
"""

import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from children import results_of
from harness import Figures, best_time, duration

import separatrix

TEST_ROWS = 4000
MODULES = {"LIBSVM": "sklearn.svm", "intelex": "sklearnex.svm"}
SHORT_SECONDS = 0.7  # A shorter fit is repeated.
LONGEST_SECONDS = 120


class Case(NamedTuple):
    name: str
    X: Any
    y: np.ndarray
    X_test: Any
    parameters: dict[str, Any]
    model: str = "SVC"
    peers: tuple[str, ...] = "intelex", "LIBSVM"  # The one that is likely to be faster comes first.


class Timing(NamedTuple):
    fit: float = math.inf
    predict: float = math.inf


def make_case(name: str, split: Any, **parameters: Any) -> Case:
    X, y, X_test = split[:3]
    variance = X.power(2).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
    return Case(name, X, y, X_test[:TEST_ROWS], {"gamma": float(1 / (X.shape[1] * variance)), **parameters})


def measure_ours(case: Case) -> tuple[Timing, Any]:
    model = getattr(separatrix, case.model)(**case.parameters)
    model.fit(case.X, case.y).predict(case.X_test)  # So that all is compiled before the timing.
    fit = best_time(partial(model.fit, case.X, case.y), patience=SHORT_SECONDS)[0]
    return Timing(fit, best_time(partial(model.predict, case.X_test), patience=0.2, pause=0)[0]), model


def _peer_steps(peer: str, case: Case) -> Iterator[tuple[int, float]]:
    """Each stage's number and seconds. Every step has the time limit to itself."""
    model = getattr(importlib.import_module(MODULES[peer]), case.model)(cache_size=2000, **case.parameters)
    for dtype in (np.float32, np.float64) if peer == "intelex" else (np.float64,):
        fit = partial(model.fit, case.X.astype(dtype), case.y)
        yield 0, (seconds := best_time(fit, repeats=1)[0])
        if seconds < SHORT_SECONDS:
            yield 0, best_time(fit, repeats=3, patience=SHORT_SECONDS / 2, pause=0)[0]
        yield 1, best_time(partial(model.predict, case.X_test.astype(dtype)), patience=0.1, pause=0)[0]
        if seconds >= SHORT_SECONDS:
            return


def measure_peers(case: Case) -> dict[str, Timing]:
    timings = dict.fromkeys(MODULES, Timing())
    for peer in case.peers:
        limit = min(1.1 * min(timing.fit for timing in timings.values()) + SHORT_SECONDS, LONGEST_SECONDS)
        best = [math.inf, math.inf]
        for stage, seconds in results_of(partial(_peer_steps, peer, case), lambda limit=limit: limit):
            best[stage] = min(best[stage], seconds)
        timings[peer] = Timing(*best)
    return timings


def proved_gap(case: Case, model: Any) -> float:
    return float(model.certificate_.gap)


def compare(
    figures: Figures,
    heading: str,
    cases: Iterable[Case],
    quality: tuple[str, Callable[[Case, Any], float]] = ("Proved gap", proved_gap),
) -> None:
    """A table of the cases, if there are any. `quality` is its last column's name, and how to find it."""
    contestants = *MODULES, "separatrix", "Speed-up"
    columns = [f"{stage}: {name}" for stage in ("Fit", "Predict") for name in contestants]
    ratios: tuple[list[float], list[float]] = [], []
    for case in cases:
        if not ratios[0]:
            figures.table(heading, "Case", "Shape", *columns, quality[0])
        ours, model = measure_ours(case)
        peers = measure_peers(case).values()
        cells = []
        for stage in 0, 1:
            ratios[stage].append(min(peer[stage] for peer in peers) / ours[stage])
            cells += [duration(timing[stage]) for timing in (*peers, ours)] + [f"{ratios[stage][-1]:.1f}×"]
        figures.row(case.name, "{:,} × {:,}".format(*case.X.shape), *cells, f"{quality[1](case, model):.0e}")
    figures.summarise(ratios[0], "Fit")
    figures.summarise(ratios[1], "Predict")
