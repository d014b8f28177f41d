"""Sends fits down a chosen route of the dual engine, whatever their size."""

from dataclasses import replace

from separatrix._solvers.dual import plan
from separatrix._solvers.dual.plan import DualRoute

_PLAN_DUAL = plan.plan_dual
_GENERAL = {"batched": False, "primal_only": False, "may_use_single": True}
_SMALL_SETS = _GENERAL | {"store": DualRoute.RECOMPUTED, "working_set_size": 64}
_BLOCKS = {"batched": True, "batch_route": DualRoute.BATCH_BLOCKS, "group_size": 200}
_IMPATIENT = _SMALL_SETS | {"steps_between_checks": 1}

# What to change in the plan, and the route that the fit must then report.
ROUTES = {
    "batch in a matrix": ({"batched": True, "batch_route": DualRoute.BATCH_MATRIX}, DualRoute.BATCH_MATRIX),
    "batch in blocks": (_BLOCKS, DualRoute.BATCH_BLOCKS),
    "lazy batch": ({"batched": True, "batch_route": DualRoute.BATCH_LAZY}, DualRoute.BATCH_LAZY),
    "full": (_GENERAL | {"store": DualRoute.FULL}, DualRoute.FULL),
    "recomputed": (_SMALL_SETS, DualRoute.RECOMPUTED),
    "cached": (_GENERAL | {"store": DualRoute.CACHED}, DualRoute.CACHED),
    "double": (_IMPATIENT | {"max_corrections": -1, "newton": False, "interior_start": False}, DualRoute.DOUBLE),
    "newton": (_IMPATIENT | {"smo_patience": 0.0, "interior_start": False}, DualRoute.NEWTON),
    "interior": (
        _IMPATIENT | {"interior_patience": 0.0, "interior_above_gap": 0.0, "newton": False},
        DualRoute.INTERIOR,
    ),
    "primal": ({"batched": False, "primal_only": True}, DualRoute.PRIMAL),
}


def force(monkeypatch, **changes):
    monkeypatch.setattr(plan, "plan_dual", lambda *given: replace(_PLAN_DUAL(*given), **changes))


def limit_gathered_sets(monkeypatch, size):
    """Working sets from Dask partitions are otherwise larger than a test's whole table."""
    original = plan.plan_partitions
    monkeypatch.setattr(plan, "plan_partitions", lambda *given: replace(original(*given), working_set_size=size // 4))


def stop_at_tol(monkeypatch):
    """Tiny problems are otherwise solved to rounding error, and small ones never in single precision."""
    monkeypatch.setattr(plan, "_QUICK_NANOSECONDS", 0)
    monkeypatch.setattr(plan, "_TINY", 0)
