"""A digest of everything that goes into a compiled function.

It is taken from the functions and constants in memory, not from their files. So it stays true when the package is
upgraded under a live process, and an edit recompiles only the loops that it can affect.
"""

import hashlib
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numba.core.typing.templates import builtin_registry

from separatrix._runtime.compile.translation import inlined_options, is_inlined

Definition = FunctionType | type

_LIBRARIES = {"cupy", "llvmlite", "numba", "numba_cuda", "numpy", "scipy", *sys.stdlib_module_names}
_PLAIN = type(None), type(...), bool, int, float, complex, str, bytes, range, slice, np.generic, np.dtype

_file_digests: dict[str, str] = {}


def digest_of_files(*files: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()


def fingerprint_by_files(package: str) -> None:
    """Call this while importing a package that extends the compiler, whose functions do not show all that it does."""
    files = sorted(Path(sys.modules[package].__path__[0]).glob("*.py"))
    _file_digests.update(dict.fromkeys([f"{package}.{file.stem}" for file in files], digest_of_files(*files)))


def fingerprint(*roots: object) -> str:
    """Functions, constants and Numba's types count with all that they refer to."""
    digest = hashlib.sha256()
    found: list[Definition] = []
    numbers: dict[int, int] = {}

    def add(text: str, references: list[Definition]) -> None:
        for reference in references:
            if numbers.setdefault(id(reference), len(found)) == len(found):
                found.append(reference)
        digest.update(f"{text}{[numbers[id(reference)] for reference in references]}".encode())

    references: list[Definition] = []
    add(_describe(roots, references), references)
    for definition in found:  # It grows meanwhile.
        add(*_contents(definition))
    return digest.hexdigest()


def _describe(value: object, references: list[Definition]) -> str:
    """A value as text. The functions and classes in it are only named, and are added to `references`."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, set | frozenset):
        return _describe(sorted(value, key=repr), references)
    if isinstance(value, dict):
        return _describe(list(value.items()), references)
    if isinstance(value, tuple | list):
        return _describe(type(value), references) + str([_describe(item, references) for item in value])
    if isinstance(value, CodeType):
        arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
        return _describe(
            (value.co_code, value.co_exceptiontable, value.co_names, arguments, value.co_consts), references
        )
    if isinstance(value, partial):
        return _describe((value.func, value.args, value.keywords), references)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, property):
        return _describe(value.fget, references)
    if (wrapped := getattr(value, "__wrapped__", None)) is not None:  # A loop, an intrinsic, or any decorated function.
        return _describe((wrapped, getattr(value, "options", None)), references)
    if not isinstance(value, FunctionType | type):  # Above all one of Numba's types, which may stand for a NamedTuple.
        parts = type(value), getattr(value, "instance_class", None), getattr(value, "types", None)
        return f"{value!r}{value}{_describe(parts, references)}"
    module = str(value.__module__)
    if module not in _file_digests and _is_ours(module):
        references.append(value)
    return f"{module}.{value.__qualname__}{_file_digests.get(module, '')}"


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] not in _LIBRARIES


@cache
def _contents(definition: Definition) -> tuple[str, list[Definition]]:
    references: list[Definition] = []
    parts = _class_parts(definition) if isinstance(definition, type) else _function_parts(definition)
    return _describe(parts, references), references


def _class_parts(definition: type) -> list[object]:
    members = [member for base in definition.__mro__ if _is_ours(base.__module__) for member in vars(base).items()]
    if issubclass(definition, tuple):  # Compiled code sees only a NamedTuple's fields and its inlined methods.
        methods = [(name, member) for name, member in members if is_inlined(member)]
        return [getattr(definition, "_fields", ()), getattr(definition, "_field_defaults", {}), methods]
    return [(name, member) for name, member in members if callable(member) or not name.startswith("__")]


def _function_parts(function: FunctionType) -> list[object]:
    code = function.__code__
    if function.__doc__ is not None and code.co_consts[:1] == (function.__doc__,):
        code = code.replace(co_consts=("", *code.co_consts[1:]))
    names = list(dict.fromkeys(_names_in(code)))
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [value for value in used if isinstance(value, ModuleType) and _is_ours(value.__name__)]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    meanings = inlined_options(function) or _overloads_of(function)
    return [code, function.__defaults__, function.__kwdefaults__, cells, used, meanings]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _overloads_of(function: FunctionType) -> list[object]:
    """What Numba's `overload` has said that a function means in compiled code."""
    templates = [template for key, kind in builtin_registry.globals if key is function for template in kind.templates]
    return [(getattr(each, "_overload_func", None), getattr(each, "_jit_options", None)) for each in templates]
