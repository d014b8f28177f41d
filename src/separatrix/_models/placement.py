"""Methods that run where their rows are: in main memory, on a GPU, or in the partitions of a Dask collection."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from separatrix._runtime.dask import is_dask
from separatrix._runtime.devices import is_on_device, on_device, placed_like, working_on

Method = TypeVar("Method", bound=Callable[..., Any])


def row_by_row(method: Method) -> Method:
    """Mark a method whose answer for a row of X depends on no other row. The answers go where X lives."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if type(X) is np.ndarray:
            return method(self, X, *args, **kwargs)
        if is_on_device(X):
            with on_device(X):
                return placed_like(method(self, X, *args, **kwargs), X)
        if is_dask(X):
            from separatrix._models.dask.prediction import lazily

            return lazily(self, method.__name__, X, *args, **kwargs)
        return method(self, X, *args, **kwargs)

    return cast(Method, dispatch)


def on_its_device(method: Method) -> Method:
    """Mark a method that learns from X on the estimator's `device`."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if self.device == "cuda" and is_dask(X):
            raise ValueError("A Dask collection is fitted on its workers' CPUs, so it cannot go with device='cuda'.")
        with working_on(self.device, X):
            return method(self, X, *args, **kwargs)

    return cast(Method, dispatch)
