"""The work queue on which a compiled loop offers its chunks to other threads. `parallel` says how it is used.

A chunk is claimed by taking a ticket. The caller takes chunks from the front and workers from the back, so
that call after call each thread finds the same rows in its cache. The holder of a ticket may read the
caller's arguments, because the caller stays until every chunk is finished.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief, compiled_without_allocation
from separatrix._runtime.compile.emitting import INT32, INT64, Context, Intrinsic, Signature, Typing, Values, call
from separatrix._runtime.compile.levels import IS_ARM, IS_X86

# The 64-bit words of a queue.
_TICKETS = 0  # How many chunks are unclaimed.
_BACK = 1  # The number of the last chunk that a worker claimed.
_UNFINISHED = 2
_FAILED = 3
_ENTRY = 4  # The address of the function that runs one chunk.
_ARGUMENTS = 5  # The address of the caller's arguments.
N_EXITED = 6
STOPPED = 7
SPIN_ROUNDS = 8
_POLLS = 9  # In one round.
RESULTS = 10  # One for each chunk, from here on.
CAPACITY = 256  # Chunks in one call.

ROUND_SECONDS = 20e-6  # A waiting thread polls for this long, and then offers its core to other threads.
_TIMED_POLLS = 1000
_TIMINGS = 3
_FULL_BARRIER = 15  # The operand of Arm's `isb sy`.

_WORD = INT64
_WORD_BYTES = 8
_ENTRY_TYPE = ir.FunctionType(ir.IntType(1), [_WORD, _WORD, ir.DoubleType().as_pointer()])


class _Queue:
    """Emits the operations on a queue."""

    def __init__(self, builder: ir.IRBuilder, address: ir.Value) -> None:
        self.builder = builder
        self.words = builder.inttoptr(address, _WORD.as_pointer())

    def read(self, word: int) -> ir.Value:
        return self.builder.load_atomic(self.builder.gep(self.words, [_WORD(word)]), "acquire", _WORD_BYTES)

    def write(self, word: int, value: ir.Value) -> None:
        self.builder.store_atomic(value, self.builder.gep(self.words, [_WORD(word)]), "release", _WORD_BYTES)

    def add(self, word: int, amount: int) -> ir.Value:
        """Returns the value before."""
        return self.builder.atomic_rmw("add", self.builder.gep(self.words, [_WORD(word)]), _WORD(amount), "acq_rel")

    def is_positive(self, value: ir.Value) -> ir.Value:
        return self.builder.icmp_signed(">", value, _WORD(0))

    def take_ticket(self) -> ir.Value:
        return self.is_positive(self.add(_TICKETS, -1))

    def work_on(self, index: ir.Value) -> None:
        builder = self.builder
        result = builder.gep(self.words, [builder.add(index, _WORD(RESULTS))])
        entry = builder.inttoptr(self.read(_ENTRY), _ENTRY_TYPE.as_pointer())
        arguments = self.read(_ARGUMENTS), index, builder.bitcast(result, _ENTRY_TYPE.args[2])
        with builder.if_then(builder.call(entry, arguments)):
            self.write(_FAILED, _WORD(1))
        self.add(_UNFINISHED, -1)

    @contextmanager
    def polling(self) -> Iterator[None]:
        """Repeat a block for one round."""
        with cgutils.for_range(self.builder, self.read(_POLLS)):
            yield
            _emit_pause(self.builder)
        call(self.builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32)


def _emit_pause(builder: ir.IRBuilder) -> None:
    if IS_X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:  # Arm's `yield` takes no time on most cores, so spin locks use a full instruction barrier.
        call(builder, "llvm.aarch64.isb", ir.VoidType(), INT32(_FULL_BARRIER))


def _emit_entry(loop: ir.Function, saved: ir.Type) -> ir.Function:
    """A function that calls `loop` with its saved arguments, but for one chunk, and returns whether it raised."""
    entry = ir.Function(loop.module, _ENTRY_TYPE, loop.module.get_unique_name("chunk_of." + loop.name))
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    address, index, result = entry.args
    error = builder.alloca(loop.args[1].type.pointee)
    fields = builder.load(builder.inttoptr(address, saved.as_pointer()))
    number, first, last, size, _, *others = cgutils.unpack_tuple(builder, fields)
    first = builder.add(first, builder.mul(index, size))
    end = builder.add(first, size)
    last = builder.select(builder.icmp_signed("<", last, end), last, end)
    chunk = builder.add(number, index), first, last, _WORD(0), _WORD(0)
    status = builder.call(loop, [result, error, *chunk, *others], attrs=("noinline",))
    builder.ret(cgutils.is_not_null(builder, status))
    return entry


@intrinsic
def run_chunks(typing: Typing, chunk: types.BaseNamedTuple) -> Intrinsic:
    """Call the enclosing loop for each chunk that its first argument stands for. The loop returns a float."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        arguments = builder.function.args[2:]  # Numba's own come first, and it passes a tuple field by field.
        _, first, last, size, address, *_ = arguments
        count = builder.sdiv(builder.add(builder.sub(last, first), builder.sub(size, _WORD(1))), size)
        saved = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, arguments))
        queue = _Queue(builder, address)
        queue.write(_ENTRY, builder.ptrtoint(_emit_entry(builder.function, saved.type.pointee), _WORD))
        queue.write(_ARGUMENTS, builder.ptrtoint(saved, _WORD))
        for word, value in (_FAILED, _WORD(0)), (_UNFINISHED, count), (_BACK, count), (_TICKETS, count):
            queue.write(word, value)
        with cgutils.for_range(builder, count) as front, builder.if_then(queue.take_ticket()):
            queue.work_on(front.index)
        waiting = builder.append_basic_block()
        finished = builder.append_basic_block()
        builder.branch(waiting)
        builder.position_at_end(waiting)
        with queue.polling(), builder.if_then(builder.not_(queue.is_positive(queue.read(_UNFINISHED)))):
            builder.branch(finished)
        builder.branch(waiting)
        builder.position_at_end(finished)
        with builder.if_then(queue.is_positive(queue.read(_FAILED))):
            context.call_conv.return_user_exc(builder, RuntimeError, ("A chunk of a parallel loop raised an error.",))
        return ir.DoubleType()(0)

    return types.float64(chunk), emit


@intrinsic
def _help_for_a_round(typing: Typing, address: types.Integer) -> Intrinsic:
    """Returns whether there was a chunk to work on."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        queue = _Queue(builder, args[0])
        worked = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with (
            queue.polling(),
            builder.if_then(queue.is_positive(queue.read(_TICKETS))),
            builder.if_then(queue.take_ticket()),
        ):
            queue.work_on(builder.sub(queue.add(_BACK, -1), _WORD(1)))
            builder.store(cgutils.true_bit, worked)
        return builder.load(worked)

    return types.boolean(address), emit


@intrinsic
def _count_exit(typing: Typing, address: types.Integer) -> Intrinsic:
    return types.int64(address), lambda context, builder, signature, args: _Queue(builder, args[0]).add(N_EXITED, 1)


@compiled_without_allocation
def spin(queue: Array) -> None:
    """Work on whatever chunks come, until none has come for SPIN_ROUNDS rounds."""
    idle = 0
    while idle < queue[SPIN_ROUNDS] and not queue[STOPPED]:
        idle = 0 if _help_for_a_round(queue.ctypes.data) else idle + 1
    _count_exit(queue.ctypes.data)


@intrinsic
def _poll_once(typing: Typing, address: types.Integer) -> Intrinsic:
    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        _emit_pause(builder)
        return _Queue(builder, args[0]).read(_TICKETS)

    return types.int64(address), emit


@compiled_brief
def _poll(queue: Array, count: int) -> None:
    for _ in range(count):
        _poll_once(queue.ctypes.data)


@cache
def _polls_in_a_round() -> int:
    """Measured, because a pause takes from under 1 ns to 50 ns, depending on the processor."""
    queue = np.zeros(RESULTS, np.int64)
    timings = []
    for _ in range(_TIMINGS):
        start = time.perf_counter()
        _poll(queue, _TIMED_POLLS)
        timings.append(time.perf_counter() - start)
    return 1 + int(_TIMED_POLLS * ROUND_SECONDS / max(min(timings), time.get_clock_info("perf_counter").resolution))


def new_queue() -> Array:
    queue = np.zeros(RESULTS + CAPACITY, np.int64)
    queue[_POLLS] = _polls_in_a_round()
    return queue
