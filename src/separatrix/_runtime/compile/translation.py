"""Translating Python functions to LLVM, through a target of our own that leaves other users of Numba as they were.

Numba would optimise and assemble every function, and then do so again inside each of its callers. This target only
keeps each function's LLVM code, and `machine_code` optimises a loop together with its callees, once.
"""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import codegen, target_extension
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, register_jitable

from separatrix._runtime.compile.levels import LEVEL
from separatrix._runtime.pool import check_cancelled

_TARGET = "separatrix"


class Library(codegen.CPUCodeLibrary):
    """The unoptimised LLVM code of one function, and the libraries of those that it calls."""

    def add_llvm_module(self, module: Any) -> None:
        check_cancelled()
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0  # Python calls only what `machine_code` makes.

    def linked(self) -> Any:
        """One module with this function and all that it calls."""
        module = self._final_module.clone()
        # LLVM links only the functions that are called so far, so each library must come after all of its callers.
        for callee in reversed(_callees_first(self, {})):
            if callee is not self:
                module.link_in(codegen.CPUCodeLibrary._get_module_for_linking(callee), preserve=True)
        return module

    def _get_module_for_linking(self) -> Any:
        """Numba asks for this if a function of the user's own comes to call ours."""
        module = self.linked()
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


def _callees_first(library: Any, ordered: dict[Any, None]) -> dict[Any, None]:
    for callee in library._linking_libraries if isinstance(library, Library) else ():
        if callee not in ordered:
            _callees_first(callee, ordered)
    ordered[library] = None
    return ordered


class _Codegen(codegen.JITCPUCodegen):
    _library_class = Library

    def _get_host_cpu_name(self) -> str:
        return LEVEL.cpu

    def _get_host_cpu_features(self) -> str:
        return ",".join(LEVEL.features)

    def set_env(self, env_name: str, env: Any) -> None:
        """Environments are set when machine code is loaded."""


class _Target(target_extension.CPU):
    """It inherits everything that Numba can compile for a CPU."""


@cache
def _contexts() -> SimpleNamespace:
    """Numba's own contexts, with our code generator. Loading their registries takes 0.2 s, which cached code skips."""
    shared = cpu_target.target_context
    shared.refresh()
    context = shared.subtarget(_internal_codegen=_Codegen(_TARGET), cached_internal_func={})
    context.target = _Target
    context.target_name = _TARGET
    # Numba would repeat dozens of imports at each use of an intrinsic.
    context.load_additional_registries = lambda: [shared.install_registry(each) for each in shared._registries]
    return SimpleNamespace(typing_context=cpu_target.typing_context, target_context=context, options=cpu_target.options)


class Translator(Dispatcher):
    """Translates one function for each signature that compiled code calls it with."""

    targetdescr: Any = None

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        Translator.targetdescr = _contexts()
        fixed = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        ignored = {"cache", "nogil"}
        super().__init__(function, targetoptions={k: v for k, v in options.items() if k not in ignored} | fixed)

    def compile(self, signature: Any) -> Any:
        with target_extension.target_override(_TARGET):
            return super().compile(signature)


target_extension.target_registry[_TARGET] = _Target
target_extension.dispatcher_registry[_Target] = Translator
target_extension.jit_registry[_Target] = lambda **options: partial(Translator, **options)


_method_templates: dict[Any, Any] = {}


def is_inlined(value: Any) -> bool:
    return callable(value) and value in _method_templates


def inlined_options(function: Callable[..., Any]) -> dict[str, Any] | None:
    return _method_templates[function].options if is_inlined(function) else None


def register_inlined(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call a function, by its name or as a method of a NamedTuple."""
    register_jitable(forceinline=True, **options)(function)

    class Method(AbstractTemplate):
        key = (function, "bound")

        def generic(self, args: Any, kws: Any) -> Any:
            callee = self.context.resolve_value_type(function)
            return callee.get_call_type(self.context, (self.this, *args), kws).as_method()

    @lower_builtin(Method.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if len(args) < len(signature.args):  # Numba leaves out a tuple that has no fields.
            args = [context.get_constant_undef(signature.args[0]), *args]
        callee = context.typing_context.resolve_value_type(function)
        signature = callee.get_call_type(context.typing_context, signature.args, {})
        return context.get_function(callee, signature)(builder, args)

    Method.options = options
    _method_templates[function] = Method


@infer_getattr
class _Methods(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, definition: Any, name: str) -> Any:
        method = getattr(definition.instance_class, name, None)
        return types.BoundFunction(_method_templates[method], definition) if is_inlined(method) else None
