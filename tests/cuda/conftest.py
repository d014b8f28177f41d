"""These tests run on a GPU if there is one, and else in Numba's simulator, which test_without_gpu.py starts."""

import os
from types import SimpleNamespace

import pytest
from cuda_simulator import SIMULATED, install

from separatrix._runtime.devices import array_module

if SIMULATED:
    install()


def has_device():
    try:
        array_module()
    except (ModuleNotFoundError, RuntimeError):
        return False
    return True


def pytest_ignore_collect(collection_path):
    if collection_path.name != "test_without_gpu.py" and collection_path.suffix == ".py" and not has_device():
        return True
    return None


@pytest.fixture
def limit_memory():
    """Makes the GPU seem to have only so many megabytes left."""
    pool = array_module().get_default_memory_pool()
    pool.free_all_blocks()
    yield lambda megabytes: pool.set_limit(size=pool.total_bytes() + megabytes * 2**20)
    pool.set_limit(size=0)


@pytest.fixture
def in_simulator():
    return os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}


@pytest.fixture
def assert_compiles(monkeypatch):
    """Compiles a kernel to PTX for arguments like the given ones."""
    from numba import cuda
    from numba.cuda.typing.typeof import typeof

    # Numba asks the device which architecture to compile a kernel's callees for.
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))

    def check(kernel, *args):
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(typeof, args)), cc=(9, 0), device=False)
        assert ".entry" in ptx

    return check
