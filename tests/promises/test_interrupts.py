"""Ctrl-C ends a fit, wherever it lands, and leaves nothing behind."""

import inspect
import signal
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from promises.models import every_model, make, outputs, table
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

from separatrix._runtime import progress

pytestmark = pytest.mark.filterwarnings("ignore:Perceptron")


@contextmanager
def ctrl_c_at(call):
    """Yields the calls that this thread makes in the engines, and is interrupted at that one of them."""
    calls = []
    has_begun = False  # Until then the earlier model is untouched.

    def watch(frame, event, _):
        nonlocal has_begun
        has_begun |= event == "return" and frame.f_code.co_name == "_begin_fit"
        module = frame.f_globals.get("__name__", "")
        # A generator may be entered only to be closed, and Python discards what is raised there.
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        is_engine = module.startswith(("separatrix._solvers", "separatrix._rows"))
        if has_begun and event == "call" and is_engine and not is_generator:
            calls.append(frame.f_code.co_name)
            if len(calls) == call:
                signal.raise_signal(signal.SIGINT)

    sys.setprofile(watch)
    try:
        yield calls
    finally:
        sys.setprofile(None)


@every_model()
def test_an_interrupted_fit_leaves_no_model_and_the_next_is_right(name):
    X, y = table(name)
    model = make(name)
    expected = outputs(model.fit(X, y), X)
    with threadpool_limits(1):  # So that this thread makes every call.
        with ctrl_c_at(None) as calls:
            model.fit(X, y)
        for call in np.linspace(1, len(calls), 4).astype(int):
            with pytest.raises(KeyboardInterrupt), ctrl_c_at(call):
                model.fit(X, y)
            with pytest.raises(NotFittedError):
                model.predict(X)
    np.testing.assert_array_equal(outputs(model.fit(X, y), X), expected)


@pytest.mark.parametrize("name", ["Perceptron", "SGDClassifier"])
def test_ctrl_c_ends_endless_passes_on_every_thread(name):
    X, y = table(name, 40, count=4000, width=10)
    first = threading.Lock()

    def interrupt_once(_):
        if first.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)

    with progress.listening(interrupt_once), pytest.raises(KeyboardInterrupt):
        make(name, max_iter=10**15, tol=None).fit(X, y)
