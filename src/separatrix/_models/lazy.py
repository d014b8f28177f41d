"""Methods that give a lazy result for a Dask collection."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from separatrix._runtime.dask import is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def row_by_row(method: Method) -> Method:
    """Mark a method whose answer for a row of X depends on no other row."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return method(self, X, *args, **kwargs)
        from separatrix._models.dask.prediction import lazily

        return lazily(self, method.__name__, X, *args, **kwargs)

    return cast(Method, dispatch)
