"""Turning a translated loop into self-contained machine code, and loading that."""

import ctypes
import sys
import uuid
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding
from numba import _dynfunc
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler import CompileResult
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python

from separatrix._runtime.pool import check_cancelled

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"
_ADDRESS_PREFIX = "numba.dynamic.globals"


class MachineCode(NamedTuple):
    """An object file with one function for Python to call."""

    object_file: bytes
    entry: str
    environments: dict[str, list[Any]]  # The Python constants behind each of the file's global variables.
    imports: list[str]


def assemble(translated: CompileResult, release_gil: bool) -> MachineCode:
    """Wrap Numba's result for calls from Python, and optimise it together with its callees."""
    context = translated.target_context
    description = translated.fndesc
    library = context.codegen().create_library(description.qualname)
    library.add_linking_library(translated.library)
    with context.push_code_library(library):
        wrapping = context.subtarget(environment=translated.environment, fndesc=description)
        wrapping.create_cpython_wrapper(library, description, translated.environment, None, release_gil)
    module = library.linked()
    entry, environments = _hide_symbols(module, description.llvm_cpython_wrapper_name)
    for attribute in "noinline", "optnone":  # The entry only unpacks Python's objects, but is long.
        module.get_function(entry).add_function_attribute(attribute)
    _optimise(module, context.codegen())
    check_cancelled()
    if any(variable.name.startswith(_ADDRESS_PREFIX) for variable in module.global_variables):
        raise TypeError(f"{description.qualname} holds an object's address, which would be wrong in another process.")
    imports = [function.name for function in module.functions if function.is_declaration]
    imports = [name for name in imports if not name.startswith("llvm.")]
    return MachineCode(context.codegen()._tm.emit_object(module), entry, environments, imports)


def _hide_symbols(module: binding.ModuleRef, wrapper: str) -> tuple[str, dict[str, list[Any]]]:
    """Leave only the entry and the environments visible, under names that no other object file has.

    LLVM then drops each callee that it has inlined, in place of optimising it twice.
    """
    entry = f"loop_{uuid.uuid4().hex}"
    environments: dict[str, list[Any]] = {}
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.is_declaration:
            continue
        if symbol.name == wrapper:
            symbol.name = entry
        elif symbol.name.startswith(_ENVIRONMENT_PREFIX):
            environment = lookup_environment(symbol.name)
            symbol.name = f"{entry}_{len(environments)}"
            symbol.linkage = "external"
            environments[symbol.name] = list(environment.consts) if environment else []
        else:
            symbol.linkage = "internal"
    return entry, environments


def _optimise(module: binding.ModuleRef, generator: JITCPUCodegen) -> None:
    """Bring Numba's loops into the form that LLVM vectorises and drop needless reference counts, then run -O3."""
    builder = generator._pass_builder()
    passes = binding.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.add_jump_threading_pass()
    passes.add_refprune_pass()
    passes.run(module, builder)
    check_cancelled()
    passes, builder = generator._module_pass_manager()
    passes.run(module, builder)


def load(code: MachineCode, function: Callable[..., Any]) -> Callable[..., Any]:
    """The built-in function that runs the code."""
    engine = _engine()
    if not all(map(binding.address_of_symbol, code.imports)):
        cpu_target.target_context.refresh()  # A few of Numba's helpers come only with its registries.
        if missing := [name for name in code.imports if not binding.address_of_symbol(name)]:
            raise RuntimeError(f"{function.__name__} calls {missing[0]}, which this process does not have.")
    engine.add_object_file(binding.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    module = sys.modules[function.__module__]
    environments = [_dynfunc.Environment(vars(module)) for _ in code.environments]
    for environment, (symbol, constants) in zip(environments, code.environments.items(), strict=True):
        environment.consts.extend(constants)
        ctypes.c_void_p.from_address(engine.get_global_value_address(symbol)).value = id(environment)
    address = engine.get_function_address(code.entry)
    return _dynfunc.make_function(module, function.__name__, "", address, environments[0], tuple(environments))


@cache
def _engine() -> binding.ExecutionEngine:
    """Numba's linker, with the C functions that its memory management calls."""
    for name, address in _nrt_python.c_helpers.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    return cpu_target.target_context.codegen()._engine._ee
