"""Run the installed scikit-learn's own tests with our classes in the place of its own.

    python benchmarks/sklearn_tests.py [--failed] [pytest's options]

Only the tests that call one of our estimators count. `--failed` runs those that failed last time, and keeps
the other results. Each failure is listed in .pytest_cache/sklearn-tests.json. It needs pytest-timeout.
"""

import inspect
import json
import os
import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn

import separatrix
from separatrix._compat.modules import MODULES, replacements

ROOT = Path(sklearn.__file__).parent
RESULTS = Path(__file__).parent.parent / ".pytest_cache" / "sklearn-tests.json"
TEST_MODULES = [
    "svm/tests/test_svm.py",
    "svm/tests/test_sparse.py",
    "svm/tests/test_bounds.py",
    "linear_model/tests/test_logistic.py",
    "linear_model/tests/test_perceptron.py",
    "linear_model/tests/test_ridge.py",
    "linear_model/tests/test_sgd.py",
    "tests/test_discriminant_analysis.py",
    "tests/test_naive_bayes.py",
]
SECONDS_A_TEST = 180  # Long enough to compile.


class Recorder:
    """A pytest plugin that notes why each test that called our code failed, or None if it passed."""

    def __init__(self, earlier):
        self.results = dict(earlier)
        self.only = {name for name, failure in earlier.items() if failure}

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.path.name != "test_ridge.py" or mentions_a_classifier(item)]
        if self.only:
            items[:] = [item for item in items if item.nodeid in self.only]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        self.is_ours = False
        return (yield)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and not report.skipped and self.is_ours:
            self.results[report.nodeid] = None if report.passed else str(report.longrepr)


def mentions_a_classifier(item):
    """Most of the ridge tests are about regression, and they are slow."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return "classifier" in f"{inspect.getsource(item.function)}{parameters}".lower()


def watch(kind, recorder):
    """Any use of an estimator looks up one of its attributes."""

    def look_up(model, name):
        recorder.is_ours = True
        return object.__getattribute__(model, name)

    kind.__getattribute__ = look_up


def swap_classes(recorder):
    """The tests also import from the private modules that define the classes."""
    originals = {name: getattr(getattr(sklearn, module), name) for module in MODULES for name in replacements(module)}
    separatrix.patch_sklearn()
    for name, original in originals.items():
        setattr(sys.modules[original.__module__], name, getattr(separatrix, name))
        watch(getattr(separatrix, name), recorder)


def main(options):
    recorder = Recorder(json.loads(RESULTS.read_text()) if "--failed" in options else {})
    swap_classes(recorder)
    settings = ["-q", "--tb=short", "--no-summary", "-c", os.devnull, f"--rootdir={ROOT}", "-p", "no:cacheprovider"]
    extra = [option for option in options if option != "--failed"]
    pytest.main(
        [*settings, f"--timeout={SECONDS_A_TEST}", *extra, *(str(ROOT / one) for one in TEST_MODULES)], [recorder]
    )
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(recorder.results, indent=1))

    totals = Counter(name.partition("::")[0] for name in recorder.results)
    passes = Counter(name.partition("::")[0] for name, failure in recorder.results.items() if not failure)
    print("| Module | Pass | Of |\n|---|---|---|")
    for module, total in totals.items():
        print(f"| `{module}` | {passes[module]} | {total} |")
    print(f"| All | {passes.total()} | {totals.total()} |")


if __name__ == "__main__":
    main(sys.argv[1:])
