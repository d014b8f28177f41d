"""What lets the GPU code run in Numba's simulator: NumPy and SciPy in CuPy's place, and small blocks of threads."""

import os
import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"

SIZES = {
    "WARP_THREADS": 1,
    "TILE_WARPS": 1,
    "MAX_BLOCK_WARPS": 2,
    "RUN": 8,
    "STRIDE_THREADS": 1,
    "MAX_STRIDE_BLOCKS": 1,
    "SPARSE_THREADS": 4,
    "SELECTION_THREADS": 2,
    "MAX_WORKING_SET": 32,
    "MIN_SHRINKING_SIZE": 50,
    "MIN_CHOLESKY_SIZE": 8,
}


class Device(nullcontext):
    compute_capability = "90"
    mem_info = 2**21, 2**21

    @property
    def attributes(self):
        return {"SingleToDoublePrecisionPerfRatio": 64}


def fake_cupy():
    cupy = ModuleType("cupy")
    cupy.__getattr__ = lambda name: getattr(np, name)
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0, get_limit=lambda: 0)
    cupy.cuda = SimpleNamespace(
        Device=Device,
        Stream=SimpleNamespace(null=nullcontext()),
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        memory=SimpleNamespace(OutOfMemoryError=MemoryError),
        runtime=SimpleNamespace(getDeviceCount=lambda: 1, runtimeGetVersion=lambda: 13000),
    )
    return cupy


def _add_module(name, **contents):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents)
    return module


def _load_run(array, index, run):
    run[: SIZES["RUN"]] = array.flat[range(index, index + SIZES["RUN"])]


def _store_run(array, index, run):
    array.flat[range(index, index + SIZES["RUN"])] = run[: SIZES["RUN"]]


def install():
    """Call this before any of the GPU code is imported."""
    from numba import cuda

    from separatrix._runtime import devices, gpu_sizes

    sys.setswitchinterval(2e-4)  # The simulator's threads spin at barriers.
    vars(gpu_sizes).update(SIZES)

    cupy = fake_cupy()  # Not in sys.modules, where other libraries would take NumPy's arrays for its own.
    devices.import_extra = lambda module, extra: cupy
    sys.modules.update({"cupyx.scipy": scipy, "cupyx.scipy.linalg": scipy.linalg, "cupyx.scipy.sparse": scipy.sparse})
    _add_module("cupyx", scipy=scipy, errstate=lambda **settings: nullcontext())

    jit = cuda.jit
    cuda.jit = lambda *args, launch_bounds=None, **options: jit(*args, **options)
    at = jit(device=True)(lambda line, index: line[index])
    _add_module("separatrix._runtime.cuda_memory", RUN=SIZES["RUN"], at=at, load_run=_load_run, store_run=_store_run)

    from separatrix._runtime import cuda as launching

    launching.launch = lambda kernel, blocks, threads, *args: kernel[blocks, threads](*args)
