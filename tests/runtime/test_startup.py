"""What a short script imports, and what that leaves of the garbage collector."""

import ast
import gc
import subprocess
import sys
import weakref
from importlib import import_module
from pathlib import Path

import pytest

from separatrix._compat.modules import MODULES
from separatrix._runtime.garbage import collection_paused

SCRIPT = """
import gc, sys
import numpy as np
from separatrix.linear_model import LogisticRegression
from separatrix.svm import SVC
X = np.random.default_rng(0).normal(size=(60, 2))
assert all(model.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.9 for model in (LogisticRegression(), SVC()))
assert gc.isenabled()
print(*sys.modules)
"""
UNNEEDED = "polars", "sklearn.metrics", "sklearn.model_selection", "separatrix._models.online", "separatrix._tables"


def test_a_short_script_imports_only_the_models_that_it_names():
    imported = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    assert not [name for name in imported if name.startswith(UNNEEDED)]


@pytest.mark.parametrize("name", MODULES)
def test_type_checkers_see_the_classes_that_a_module_offers(name):
    module = import_module(f"separatrix.{name}")
    imports = [node for node in ast.walk(ast.parse(Path(module.__file__).read_text())) if type(node) is ast.ImportFrom]
    assert sorted(node.names[0].name for node in imports if node.module == "separatrix") == dir(module)


def test_a_pause_of_the_collector_may_nest_and_ends_even_with_an_error():
    with collection_paused():
        with collection_paused():
            pass
        assert not gc.isenabled()
    with pytest.raises(KeyboardInterrupt), collection_paused():
        raise KeyboardInterrupt
    assert gc.isenabled()


class Node:
    pass


@pytest.mark.parametrize("leaves_garbage", [False, True])
def test_garbage_made_during_a_pause_is_collected_in_the_end(leaves_garbage):
    with collection_paused(leaves_garbage=leaves_garbage):
        cycle = Node()
        cycle.itself = cycle
        reference = weakref.ref(cycle)
        del cycle
    assert reference() is None or not leaves_garbage
    gc.collect()
    assert reference() is None


def test_a_pause_leaves_frozen_what_the_program_has_frozen():
    gc.freeze()
    try:
        with collection_paused():
            pass
        assert gc.get_freeze_count()
    finally:
        gc.unfreeze()
