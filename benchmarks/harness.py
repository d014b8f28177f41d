"""What the benchmarks share: their data, their clock and their tables."""

import argparse
import ctypes
import importlib.util
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FIGURES = ROOT / "docs" / "figures"


@cache
def datasets() -> ModuleType:
    """The loader of the real tables, which are not ours to ship. See docs/benchmarks.md."""
    path = Path(os.environ.get("SEPARATRIX_DATASETS", ROOT.parent / "shared" / "datasets.py"))
    spec = importlib.util.spec_from_file_location("datasets", path)
    if not path.exists() or spec is None or spec.loader is None:
        raise SystemExit(f"{path} is missing. Set SEPARATRIX_DATASETS: see docs/benchmarks.md.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the cases whose name holds one of these")
    parser.add_argument("--write", action="store_true", help="also write the tables to docs/figures")
    return parser


def is_chosen(case: str, words: Sequence[str]) -> bool:
    return not words or any(word in case for word in words)


def best_time(
    call: Callable[[], Any], repeats: int = 7, patience: float = 1.5, pause: float = 0.15
) -> tuple[float, Any]:
    """The fastest of a few runs, and its result. A call slower than `patience` seconds runs once."""
    time.sleep(pause)  # BLAS and OpenMP threads spin for a while after the previous contestant's work.
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < patience:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def added_megabytes(call: Callable[[], Any]) -> float:
    """How far a call raises this process's resident memory at its peak. It needs Linux."""

    def megabytes(field: str) -> float:
        return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) / 1024

    ctypes.CDLL(None).malloc_trim(0)  # Memory that was freed but kept would hide some.
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the earlier peak.
    before = megabytes("VmRSS:")
    call()
    return megabytes("VmHWM:") - before


def geometric_mean(ratios: Iterable[float]) -> float:
    logs = [math.log(ratio) for ratio in ratios]
    return math.exp(sum(logs) / len(logs))


def duration(seconds: float) -> str:
    if seconds == math.inf:
        return "–"
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


class Figures:
    """A Markdown page that is printed as it grows, and saved under docs/figures on request."""

    def __init__(self, name: str, title: str, command: str) -> None:
        self.path = FIGURES / f"{name}.md"
        self.lines: list[str] = []
        self.say(f"# {title}\n\nWritten by `{command}`. The method is in [benchmarks](../benchmarks.md).")

    def say(self, text: str) -> None:
        self.lines.append(text)
        print(text, flush=True)

    def table(self, heading: str, *columns: str) -> None:
        self.say(f"\n## {heading}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        self.say("| " + " | ".join(map(str, cells)) + " |")

    def summarise(self, ratios: Sequence[float], what: str = "Speed-up") -> None:
        if ratios:
            self.say(f"\n{what}: geometric mean {geometric_mean(ratios):.1f}×, least {min(ratios):.1f}×.")

    def write(self) -> None:
        FIGURES.mkdir(parents=True, exist_ok=True)
        self.path.write_text("\n".join(self.lines) + "\n", encoding="utf-8")
