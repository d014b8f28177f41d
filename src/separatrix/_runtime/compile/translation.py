"""Translating Python functions to LLVM, through a target of our own that leaves other users of Numba as they were.

Numba would optimise and assemble every function, and then do so again inside each of its callers. This target only
keeps each function's LLVM code, and `machine_code` optimises a loop together with its callees, once.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from types import CodeType, SimpleNamespace
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import codegen, target_extension
from numba.core.codegen import CodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonRewrites
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.core.untyped_passes import InlineClosureLikes, WithLifting
from numba.extending import lower_builtin, register_jitable

from separatrix._runtime.compile.emitting import Context, Signature, Values
from separatrix._runtime.compile.levels import LEVEL
from separatrix._runtime.pool import check_cancelled

_TARGET = "separatrix"


class Library(codegen.CPUCodeLibrary):
    """The unoptimised LLVM code of one function, and the libraries of those that it calls."""

    def add_llvm_module(self, module: binding.ModuleRef) -> None:
        check_cancelled()
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0  # Python calls only what `machine_code` makes.

    def linked(self) -> binding.ModuleRef:
        """One module with this function and all that it calls."""
        module = self._final_module.clone()
        # LLVM links only the functions that are called so far, so each library must come after all of its callers.
        for callee in reversed(_callees_first(self, {})):
            if callee is not self:
                module.link_in(codegen.CPUCodeLibrary._get_module_for_linking(callee), preserve=True)
        return module

    def _get_module_for_linking(self) -> binding.ModuleRef:
        """Numba asks for this if a function of the user's own comes to call ours."""
        module = self.linked()
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


def _callees_first(library: CodeLibrary, ordered: dict[CodeLibrary, None]) -> dict[CodeLibrary, None]:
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

    def set_env(self, env_name: str, env: object) -> None:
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


class _Pipeline(Compiler):
    """Numba's passes, less those that a plain loop does not need. Each would analyse the whole function again."""

    def define_pipelines(self) -> list[PassManager]:
        (manager,) = super().define_pipelines()
        if not self.state.func_id.modname.startswith("numba."):
            needless = {WithLifting, NopythonRewrites}  # The second only fuses expressions of whole arrays.
            if not any(isinstance(constant, CodeType) for constant in self.state.func_id.code.co_consts):
                needless.add(InlineClosureLikes)
            manager.passes = [(step, words) for step, words in manager.passes if step not in needless]
        return [manager]


class Translator(Dispatcher):
    """Translates one function for each signature that compiled code calls it with."""

    targetdescr: Any = None

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        Translator.targetdescr = _contexts()
        fixed = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        ignored = {"cache", "nogil"}
        options = {name: value for name, value in options.items() if name not in ignored} | fixed
        super().__init__(function, targetoptions=options, pipeline_class=_Pipeline)

    def compile(self, signature: Sequence[types.Type]) -> Callable[..., Any]:
        with target_extension.target_override(_TARGET):
            return super().compile(signature)


target_extension.target_registry[_TARGET] = _Target
target_extension.dispatcher_registry[_Target] = Translator
target_extension.jit_registry[_Target] = lambda **options: partial(Translator, **options)


_method_templates: dict[object, type[AbstractTemplate]] = {}


def is_inlined(value: object) -> bool:
    return callable(value) and value in _method_templates


def inlined_options(function: Callable[..., Any]) -> dict[str, Any] | None:
    return _method_templates[function].options if is_inlined(function) else None


def register_inlined(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call a function, by its name or as a method of a NamedTuple."""
    register_jitable(forceinline=True, **options)(function)

    class Method(AbstractTemplate):
        key = (function, "bound")

        def generic(self, args: Sequence[types.Type], kws: Mapping[str, types.Type]) -> Signature:
            callee = self.context.resolve_value_type(function)
            return callee.get_call_type(self.context, (self.this, *args), kws).as_method()

    @lower_builtin(Method.key, types.VarArg(types.Any))
    def call(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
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

    def generic_resolve(self, definition: types.BaseNamedTuple, name: str) -> types.BoundFunction | None:
        method = getattr(definition.instance_class, name, None)
        return types.BoundFunction(_method_templates[method], definition) if is_inlined(method) else None
