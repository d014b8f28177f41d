"""Whole-process time and memory of `separatrix fit` and `predict`, beside a pandas and scikit-learn script.

Each peer gets its fastest settings that reach the optimum. A quick command is run three times, so its best run
finds Python's bytecode and our compiled loops cached.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Figures, arguments, datasets, duration, is_chosen

PEER_FIT = """
import pickle, sys
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
{imports}

X = pd.read_csv(sys.argv[1])
y = X.pop("y")
numeric = X.select_dtypes("number").columns
encoder = make_column_transformer(
    (StandardScaler(), numeric),
    (OneHotEncoder(handle_unknown="ignore"), X.columns.difference(numeric)),
    sparse_threshold={sparse},
)
with open(sys.argv[2], "wb") as file:
    pickle.dump(make_pipeline(encoder, {model}).fit(X, y), file)
"""
PEERS = {
    "logistic": PEER_FIT.format(
        imports="from sklearn.linear_model import LogisticRegression",
        model="LogisticRegression(solver='newton-cholesky', tol=1e-6)",
        sparse=1,
    ),
    "svm": PEER_FIT.format(imports="from sklearn.svm import SVC", model="SVC(cache_size=1024)", sparse=0),
}
PEER_PREDICT = """
import pickle, sys
import pandas as pd

with open(sys.argv[1], "rb") as file:
    model = pickle.load(file)
pd.DataFrame({"prediction": model.predict(pd.read_csv(sys.argv[2]))}).to_csv(sys.argv[3], index=False)
"""


def run(folder: Path, *command: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one Python process."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *command], cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: python {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def best_run(folder: Path, *command: str) -> tuple[float, float]:
    """The fastest of three, or the only one of a command that takes over eight seconds."""
    first = run(folder, *command)
    return first if first[0] > 8 else min(first, run(folder, *command), run(folder, *command))


def unpack(name: str, path: Path, copies: int = 1) -> None:
    with gzip.open(datasets().DATA / f"{name}.csv.gz") as file:
        header, rows = file.readline(), file.read()
    with path.open("wb") as file:
        file.writelines([header, *[rows] * copies])


def compare(figures: Figures, case: str, folder: Path, ours: str, *peer: str) -> None:
    seconds, megabytes = best_run(folder, "-m", "separatrix", *ours.split())
    peer_seconds, peer_megabytes = best_run(folder, "-c", *peer)
    ratio = f"{peer_seconds / seconds:.1f}×"
    figures.row(
        case, duration(seconds), duration(peer_seconds), ratio, f"{megabytes:.0f} MB", f"{peer_megabytes:.0f} MB"
    )


def time_reasons(figures: Figures, folder: Path) -> None:
    figures.table("Three reasons for each row of flights", "Copies", "Time", "Without", "Ratio", "Memory", "Without")
    unpack("flights", folder / "t.csv")
    run(folder, "-m", "separatrix", "fit", "t.csv", "--target", "y", "--out", "ours")
    for copies in (10, 30):
        unpack("flights", folder / "t.csv", copies)
        predict = "-m", "separatrix", "predict", "ours", "t.csv", "--out", "p.csv"
        seconds, megabytes = best_run(folder, *predict, "--reasons", "3")
        plain_seconds, plain_megabytes = best_run(folder, *predict)
        times = duration(seconds), duration(plain_seconds), f"{seconds / plain_seconds:.1f}×"
        figures.row(str(copies), *times, f"{megabytes:.0f} MB", f"{plain_megabytes:.0f} MB")


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("commands", "The commands, as whole processes", "python benchmarks/commands.py --write")
    figures.table("Beside pandas and scikit-learn", "Job", "Time", "Peer's", "Ratio", "Memory", "Peer's")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, model in [("adult", "svm"), ("flights", "logistic")]:
            case = f"fit {model} on {name}"
            if is_chosen(case, options.words):
                unpack(name, folder / "t.csv")
                ours = f"fit t.csv --target y --model {model} --out ours"
                compare(figures, case, folder, ours, PEERS[model], "t.csv", "peer")
        if is_chosen(case := "predict with logistic on ten times flights", options.words):
            unpack("flights", folder / "t.csv")
            run(folder, "-m", "separatrix", "fit", "t.csv", "--target", "y", "--model", "logistic", "--out", "ours")
            run(folder, "-c", PEERS["logistic"], "t.csv", "peer")
            unpack("flights", folder / "t.csv", copies=10)
            compare(figures, case, folder, "predict ours t.csv --out p.csv", PEER_PREDICT, "peer", "t.csv", "p.csv")
        if is_chosen("reasons", options.words):
            time_reasons(figures, folder)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
