"""Whole-process time and memory of `separatrix compare` on the real tables, with its report and its saved winner.

The first run of all compiles the models' loops. Run `separatrix warmup` before this, to leave that out.
"""

import tempfile
from pathlib import Path

from commands import run, unpack
from harness import Figures, arguments, duration, is_chosen

OPTIONS = {"ranking": "", "with --report and --out": "--report r.html --out m"}
JOBS = [*((name, "ranking") for name in ("spam", "letter", "flights", "adult")), ("adult", "with --report and --out")]


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("compare", "Comparing every model", "python benchmarks/compare.py --write")
    figures.table("Nine models, tuned, in five folds", "Table", "Job", "Time", "Memory")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, job in JOBS:
            if is_chosen(f"{name} {job}", options.words):
                unpack(name, folder / "t.csv")
                words = f"compare t.csv --target y {OPTIONS[job]}".split()
                seconds, megabytes = run(folder, "-m", "separatrix", *words)
                figures.row(name, job, duration(seconds), f"{megabytes:.0f} MB")
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
