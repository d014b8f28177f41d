"""The options and the disk cache of every compiled loop."""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from numba import config, njit, types
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = __name__.partition(".")[0]


def compiled(function: Function) -> Function:
    """Compile a serial loop that Python calls. It releases the GIL and is cached on disk."""
    return _with_cache(njit(nogil=True, **_OPTIONS)(function))


def compiled_in_order(function: Function) -> Function:
    """Like `compiled`, for a loop whose sums must be taken in the order written."""
    return _with_cache(njit(nogil=True, **_OPTIONS | {"fastmath": False})(function))


def compiled_without_allocation(function: Function) -> Function:
    """Like `compiled`, for a loop that makes no array. It counts no references, so it can pass arrays freely."""
    return _with_cache(njit(nogil=True, _nrt=False, **_OPTIONS)(function))


def compiled_brief(function: Function) -> Function:
    """Like `compiled_without_allocation`, for a loop so short that handing over the GIL would cost more."""
    return _with_cache(njit(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Let compiled loops call a function, which stays plain Python for every other caller.

    It may be a method of a NamedTuple. That is how a loop takes a loss or a kernel: unlike a
    function passed as an argument, the tuple's type hits the disk cache.
    """
    register_jitable(forceinline=True, **_OPTIONS)(function)

    class Bound(AbstractTemplate):
        key = (function, "bound")

        def generic(self, args: Any, kws: Any) -> Any:
            callee = self.context.resolve_value_type(function)
            return callee.get_call_type(self.context, (self.this, *args), kws).as_method()

    @lower_builtin(Bound.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if len(args) < len(signature.args):  # Numba leaves out a tuple that has no fields.
            args = [context.get_constant_undef(signature.args[0]), *args]
        callee = context.typing_context.resolve_value_type(function)
        signature = callee.get_call_type(context.typing_context, signature.args, {})
        return context.get_function(callee, signature)(builder, args)

    _bound_calls[function] = Bound
    return function


_bound_calls: dict[Any, Any] = {}


@infer_getattr
class _Methods(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, definition: Any, name: str) -> Any:
        template = _bound_calls.get(getattr(definition.instance_class, name, None))
        return template and types.BoundFunction(template, definition)


def _with_cache(dispatcher: Any) -> Any:
    with suppress(RuntimeError):  # No folder is writable: compile once in each process instead.
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


def built_once(function: Callable[..., Any], signature: tuple[Any, ...], target: Any, build: Callable[[], Any]) -> Any:
    """What `build` compiles of a function for another processor than this one, from the same disk cache."""
    try:
        files = _Cache(function)._cache_file
    except RuntimeError:  # No folder is writable.
        return build()
    if (code := files.load((signature, target))) is None:
        files.save((signature, target), code := build())
    return code


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(Path(self.cache_path), self._impl.filename_base, function.__module__)


class _CacheFiles:
    """One file for each signature, named after all the source that went into it.

    Numba's own index misses edits to a callee in another file, and two processes that compile
    different signatures at once can both claim the same numbered file.
    """

    def __init__(self, folder: Path, name: str, module: str) -> None:
        self.folder, self.name, self.module = folder, name, module

    def path(self, key: Any) -> Path:
        definitions = {kind.instance_class.__module__ for kind in key[0] if hasattr(kind, "instance_class")}
        sources = [_source_digest(module) for module in sorted({self.module, *definitions})]
        identity = repr((key, sources, sys.modules["numba"].__version__, config.BOUNDSCHECK))
        return self.folder / f"{self.name}.{hashlib.sha256(identity.encode()).hexdigest()[:24]}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self.path(key).read_bytes())
        _explain_pause()
        return None

    def save(self, key: Any, code: Any) -> None:
        draft = self.folder / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):  # A full disk costs the next process a compilation, not this one its fit.
            try:
                draft.write_bytes(dumps(code))
                draft.replace(self.path(key))
            finally:
                draft.unlink(missing_ok=True)


@cache
def _source_digest(name: str) -> str:
    """A digest of one module's source and that of each module of ours that it draws on."""
    found, waiting = {name}, [name]
    while waiting:
        for value in list(vars(sys.modules[waiting.pop()]).values()):
            origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(origin, str) and origin.startswith(_PACKAGE) and origin not in found:
                found.add(origin)
                waiting.append(origin)
    files = (getattr(sys.modules[module], "__file__", None) for module in sorted(found))
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if file)).hexdigest()


@cache
def _explain_pause() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("separatrix: compiling for this processor. Later runs reuse the result.", file=sys.stderr)
