"""Switch off each route of the dual engine in turn, and show the fits that miss it most.

A route stays if a promise needs it, or if without it some fit of 50 ms or more is a third slower.
Times are the processor's, on one thread. Each route is tried on the fits that take it.
"""

import contextlib
import io
import math
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import generated
from harness import Figures, arguments, datasets, duration, is_chosen
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from separatrix import SVC
from separatrix._solvers.dual import plan as planning
from separatrix._solvers.dual.plan import DualPlan, DualRoute

SHORTEST_SECONDS = 0.05
LIMIT = 4  # A fit without its route is stopped at about this multiple of its time.
TURNS = 2
SUITE_ROWS = 5000
REAL = "spam", "letter", "adult", "reuters", "banking"
LINEAR = "flights, linear"
MANY_PAIRS = "letter, 390 rows, with probabilities"
WIDE = "embeddings of 4,096 columns"
ALWAYS_TRIED = *REAL, LINEAR, MANY_PAIRS, WIDE
TRIED = 4  # Of the suite, the longest fits of each route.


class Switch(NamedTuple):
    route: DualRoute
    changes: dict[str, Any]  # To the plan.


SWITCHES = {
    "full matrix": Switch(DualRoute.FULL, {"store": DualRoute.CACHED}),
    "recomputed values": Switch(DualRoute.RECOMPUTED, {"store": DualRoute.CACHED}),
    "cached rows": Switch(DualRoute.CACHED, {"store": DualRoute.FULL}),
    "single precision": Switch(DualRoute.SINGLE, {"may_use_single": False}),
    "fixed point": Switch(DualRoute.FIXED_POINT, {"may_use_fixed_point": False}),
    "batch in a matrix": Switch(DualRoute.BATCH_MATRIX, {"batched": False}),
    "batch in blocks": Switch(DualRoute.BATCH_BLOCKS, {"batched": False}),
    "rough blocks": Switch(DualRoute.BATCH_BLOCKS, {"rough_blocks": False}),
    "lazy batch": Switch(DualRoute.BATCH_LAZY, {"batch_route": DualRoute.BATCH_BLOCKS}),
    "primal problem": Switch(DualRoute.PRIMAL, {"primal_only": False, "primal_after_short_smo": False}),
    "interior start": Switch(DualRoute.INTERIOR, {"interior_start": False}),
    "Newton's method": Switch(DualRoute.NEWTON, {"newton": False, "interior_start": False}),
}


class Fit(NamedTuple):
    seconds: float
    name: str
    model: SVC
    load: Callable[[], tuple[Any, ...]]
    report: str


def cases() -> Iterator[tuple[str, SVC, Callable[[], tuple[Any, ...]]]]:
    for name in REAL:
        yield name, SVC(), partial(datasets().load, name)
    yield LINEAR, SVC(kernel="linear"), partial(datasets().load, "flights", rows=50_000)
    yield MANY_PAIRS, SVC(probability=True), partial(datasets().load, "letter", rows=390)
    yield WIDE, SVC(), partial(generated.embeddings, 4000, 4096, 20, is_normalised=True)
    for name in datasets().suite_names():
        for kernel, C, scaled in ("rbf", 1, True), ("rbf", 1000, False), ("linear", 1, True), ("poly", 1, False):
            load = partial(datasets().suite_table, name, scaled=scaled, rows=SUITE_ROWS)
            yield f"{name}, {'scaled' if scaled else 'raw'}, {kernel}, C={C}", SVC(kernel=kernel, C=C), load


def run(model: SVC, data: tuple[Any, ...], switch: Switch | None = None) -> tuple[float, str]:
    """The seconds that a fit took, and what it printed."""
    original = planning.plan_dual

    def plan_dual(*given: Any) -> DualPlan:
        return replace(original(*given), **(switch.changes if switch else {}))

    with mock.patch.object(planning, "plan_dual", plan_dual), contextlib.redirect_stdout(io.StringIO()) as report:
        start = time.process_time()
        clone(model).set_params(verbose=True).fit(*data[:2])
        return time.process_time() - start, report.getvalue()


class _TooSlowError(BaseException):
    pass


def _stop(*_: object) -> None:
    raise _TooSlowError


def seconds_without(switch: Switch, model: SVC, data: tuple[Any, ...], limit: float) -> float:
    """It needs a Unix timer."""
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, limit)
    try:
        return run(model, data, switch)[0]
    except _TooSlowError:
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def compare(switch: Switch, fit: Fit) -> tuple[float, str, float]:
    """The ratio, the fit's name and its time with the route. The two take turns, since a machine's speed drifts."""
    data = fit.load()
    run(clone(fit.model).set_params(max_iter=10), data, switch)  # So that all is compiled.
    on = off = math.inf
    for _ in range(TURNS):
        on = min(on, run(fit.model, data)[0])
        off = min(off, seconds_without(switch, fit.model, data, LIMIT * on))
    return off / on, fit.name, on


def main() -> None:
    options = arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")
    fits = []
    threadpool_limits(1)
    for name, model, load in cases():
        shortest = 0 if name in ALWAYS_TRIED else SHORTEST_SECONDS
        if is_chosen(name, options.words) and run(model, data := load())[0] >= shortest:
            seconds, report = run(model, data)
            if seconds >= shortest:
                fits.append(Fit(seconds, name, model, load, report))
    fits.sort(key=lambda fit: -fit.seconds)

    figures = Figures("routes-dual", "Routes of the dual engine", " ".join(["python", *sys.argv]))
    figures.table("Without each route", "Route", "Fits that take it", "Missed most by", "With", "Without", "Ratio")
    for name, switch in SWITCHES.items():
        takers = [fit for fit in fits if switch.route.explanation in fit.report]
        tried = [fit for fit in takers if fit.name in ALWAYS_TRIED]
        tried += [fit for fit in takers if fit.name not in ALWAYS_TRIED][:TRIED]
        results = [compare(switch, fit) for fit in tried]
        if results:
            ratio, missed_by, seconds = max(results)
            shown = f"over {LIMIT}×" if math.isinf(ratio) else f"{ratio:.1f}×"
            figures.row(name, len(takers), missed_by, duration(seconds), duration(ratio * seconds), shown)
        else:
            figures.row(name, 0, "–", "–", "–", "–")
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
