"""Methods that run where their rows are: in main memory, on a GPU, or in the partitions of a Dask collection."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.open import open_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def row_by_row(method: Method) -> Method:
    """Mark a method whose answer for a row of X depends on no other row. The answers go where X lives."""

    @wraps(method)
    def dispatch(self: Any, X: MatrixLike, *args: Any, **kwargs: Any) -> Any:
        return open_rows(X).map_rows(method, self, *args, **kwargs)

    return cast(Method, dispatch)


def on_its_device(method: Method) -> Method:
    """Mark a method that learns from X on the estimator's `device`."""

    @wraps(method)
    def dispatch(self: Any, X: MatrixLike, *args: Any, **kwargs: Any) -> Any:
        with open_rows(X, self.device).working():
            return method(self, X, *args, **kwargs)

    return cast(Method, dispatch)
