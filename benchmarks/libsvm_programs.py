"""Whole-process time of `separatrix-svm-train` and `separatrix-svm-predict`, beside LIBSVM's programs on the path.

Both sides get the same flags, with a cache of 1,000 MB, and predict from the same model file.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from sklearn.datasets import dump_svmlight_file
from sklearn.preprocessing import LabelEncoder

NAMES = "spam", "letter", "adult"


def run(folder: str, line: str) -> str:
    program, *words = line.split()
    path = shutil.which(program, path=Path(sys.executable).parent) or program
    return subprocess.run([path, *words], cwd=folder, capture_output=True, text=True, check=True).stdout


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("libsvm-programs", "LIBSVM's programs", "python benchmarks/libsvm_programs.py --write")
    columns = "Train", "LIBSVM", "Predict", "LIBSVM", "Accuracy", "LIBSVM"
    figures.table("The whole process, from file to file", "Data", "Rows", *columns)
    for name in filter(partial(is_chosen, words=options.words), NAMES):
        X, y, X_test, y_test = datasets().load(name)
        encoder = LabelEncoder().fit([*y, *y_test])
        with tempfile.TemporaryDirectory() as folder:
            dump_svmlight_file(X, encoder.transform(y), f"{folder}/train", zero_based=False)
            dump_svmlight_file(X_test, encoder.transform(y_test), f"{folder}/test", zero_based=False)
            programs = "separatrix-svm", "svm"
            lines = [f"{program}-train -m 1000 train {program}" for program in programs]
            lines += [f"{program}-predict test svm out" for program in programs]
            seconds = [best_time(partial(run, folder, line), repeats=2, patience=4)[0] for line in lines]
            printed = [run(folder, f"separatrix-svm-predict test {program} out") for program in programs]
        accuracies = [re.findall(r"[\d.]+%", text)[0] for text in printed]
        figures.row(name, f"{len(y):,}", *map(duration, seconds), *accuracies)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
