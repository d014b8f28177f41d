"""The object that stands for a compiled loop, and what happens on its first call."""

import inspect
import multiprocessing
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import llvmlite
import numba
from llvmlite.binding import ffi
from numba import config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import OmittedArg, _DispatcherBase

from separatrix._runtime.compile import cache as disk
from separatrix._runtime.compile import machine_code
from separatrix._runtime.compile.fingerprint import digest_of_files, fingerprint
from separatrix._runtime.compile.levels import LEVEL, require_supported
from separatrix._runtime.compile.translation import Translator
from separatrix._runtime.forking import guard_forks
from separatrix._runtime.garbage import collection_paused
from separatrix._runtime.pool import run_shielded

Built = TypeVar("Built")
ArgumentTypes = tuple[types.Type, ...]

_TOOLCHAIN = (
    digest_of_files(*map(Path(__file__).with_name, ["emitting.py", "machine_code.py", "translation.py"])),
    sys.implementation.cache_tag,
    sysconfig.get_config_var("EXT_SUFFIX"),  # Names the system, the architecture and Python's binary interface.
    numba.__version__,
    llvmlite.__version__,
)
_DIGEST_LETTERS = 24


class Signature(NamedTuple):
    """A loop with the types of its arguments: what one file of the cache holds."""

    loop: "Loop"
    arguments: ArgumentTypes

    def __str__(self) -> str:
        return f"{self.loop.py_func.__module__}.{self.loop.py_func.__name__}({', '.join(map(str, self.arguments))})"

    @property
    def file_name(self) -> str:
        settings = LEVEL.cpu, LEVEL.features, self.loop.release_gil, bool(config.BOUNDSCHECK), int(config.OPT)
        return f"{LEVEL.name}.{_file_name(self.loop, self.arguments, settings)}"


Watcher = Callable[[Signature, bool], None]
_watchers: list[Watcher] = []
_seconds_compiling = 0.0


@contextmanager
def watching_compilations(watcher: Watcher) -> Iterator[None]:
    """Call `watcher(signature, is_cached)` whenever this process first needs a signature."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def clock_without_compilation() -> float:
    """Like `time.perf_counter`, but it stands still while loops are compiled or loaded."""
    return time.perf_counter() - _seconds_compiling


class Loop(_DispatcherBase):
    """Numba's base class picks the machine code by the arguments' types, and asks `_compile_for_args` for more."""

    _fold_args = True

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], *, release_gil: bool = True) -> None:
        signature = inspect.signature(function)
        super().__init__(len(signature.parameters), function, signature, False, exact_match_required=True)
        update_wrapper(self, function)
        self.options = options
        self.release_gil = release_gil
        self.entries: dict[ArgumentTypes, Callable[..., Any]] = {}
        self._known: set[ArgumentTypes] = set()  # The argument types that the base class has been told of.
        self._translator: Any = None

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else partial(self, instance)

    def _make_finalizer(self) -> Callable[[], None]:
        return lambda: None  # Machine code stays loaded until the process ends.

    @property
    def translator(self) -> Any:
        if self._translator is None:
            self._translator = Translator(self.py_func, **self.options)
        return self._translator

    @property
    def _numba_type_(self) -> types.Dispatcher:
        """What a loop is to another loop that calls it."""
        return types.Dispatcher(self.translator)

    def _compile_for_args(self, *args: object) -> Callable[..., Any]:
        kinds = (types.Omitted(arg.value) if isinstance(arg, OmittedArg) else self.typeof_pyval(arg) for arg in args)
        # Ctrl-C in the middle of Numba or LLVM may be lost, become another error, or leave a lock held.
        return run_shielded(partial(self._entry_for, tuple(kinds)))

    def _entry_for(self, signature: ArgumentTypes) -> Callable[..., Any]:
        global _seconds_compiling
        with global_compiler_lock:
            start = time.perf_counter()
            shared = tuple(map(_as_writable, signature))
            if shared not in self.entries:
                require_supported(LEVEL)
                self.entries[shared] = machine_code.load(self.machine_code(shared), self.py_func)
            if signature not in self._known:
                self._known.add(signature)
                codes = [kind._code for kind in signature]
                self._insert(codes, self.entries[shared], False)  # type: ignore[attr-defined]
            _seconds_compiling += time.perf_counter() - start
            return self.entries[shared]

    def machine_code(self, signature: ArgumentTypes) -> machine_code.MachineCode:
        """From the disk cache, or else compiled and saved there."""
        name = Signature(self, signature).file_name
        code = disk.load(name)
        for watcher in _watchers:
            watcher(Signature(self, signature), code is not None)
        if code is None:
            _explain_pause()
            with global_compiler_lock, collection_paused(leaves_garbage=True):
                self.translator.compile(signature)
                code = machine_code.assemble(self.translator.overloads[signature], self.release_gil)
            disk.save(name, code)
        return code


def _as_writable(kind: types.Type) -> types.Type:
    """Read-only arrays, such as memory maps, share the code of writable ones. No loop writes to its input."""
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_as_writable, kind)), getattr(kind, "instance_class", None))
    return kind


def built_once(
    function: Callable[..., Any], signature: ArgumentTypes, target: object, build: Callable[[], Built]
) -> Built:
    """What `build` compiles of a function for a GPU, from the same disk cache."""
    name = _file_name(function, signature, target)
    if (code := disk.load(name)) is None:
        code = build()
        disk.save(name, code)
    return code


def _file_name(function: Callable[..., Any], signature: ArgumentTypes, settings: object) -> str:
    digest = fingerprint(function, signature, settings, _TOOLCHAIN)
    return f"{function.__name__.strip('<>')}.{digest[:_DIGEST_LETTERS]}"


@cache
def _explain_pause() -> None:
    if sys.stderr is not None and sys.stderr.isatty() and multiprocessing.parent_process() is None:
        print("separatrix: compiling for this processor. Later runs reuse the result.", file=sys.stderr)


guard_forks(global_compiler_lock._lock, ffi.lib._lock._lock)  # Numba's and LLVM's.
