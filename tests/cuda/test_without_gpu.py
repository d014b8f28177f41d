"""What can be checked of the GPU code on any machine."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cuda_simulator import SIMULATED, Device, fake_cupy

from separatrix import SVC
from separatrix._math.kernels import RBF, ChiSquared, Laplacian, Polynomial, Sigmoid
from separatrix._math.losses import CrammerSinger, Softmax
from separatrix._runtime import devices

pytest.importorskip("numba_cuda")
pytestmark = pytest.mark.skipif(SIMULATED, reason="this process is the simulation")


def test_the_gpu_tests_pass_in_the_simulator(in_simulator):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).parent]
    result = subprocess.run(command, env=in_simulator, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def array(dimensions, dtype=np.float64):
    return np.zeros((2,) * dimensions, dtype)


def sparse_rows(number):
    return array(1, int), array(1, np.int32), array(1, number), array(1, number)


@pytest.mark.parametrize(
    ("kernel", "storage", "number"),
    [
        (RBF(1.0), "dense", np.float32),
        (RBF(1.0), "differences", np.float64),
        (Laplacian(1.0), "sparse", np.float32),
        (ChiSquared(1.0), "sparse", np.float32),
        (Polynomial(1.0, 0.0, 3), "sparse", np.float32),
        (Sigmoid(1.0, 0.0), "dense", np.float64),
    ],
)
def test_the_tiles_compile(assert_compiles, kernel, storage, number):
    from separatrix._rows.kernel.cuda import tiles

    line, block, numbers = array(1, number), array(2, number), array(1, int)
    source = (line, block) if storage == "dense" else (numbers, sparse_rows(number), block)
    variant = type(kernel), storage, number
    assert_compiles(tiles.add_sums(*variant), kernel, source, line, 1, line, 0, numbers, numbers, array(1))
    assert_compiles(tiles.fill_squares(*variant), kernel, source, line, block)


def test_the_copying_and_the_sparse_product_compile(assert_compiles):
    from separatrix._rows import device_sparse
    from separatrix._rows.kernel.cuda import tiles

    line, block, numbers = array(1, np.float32), array(2, np.float32), array(1, int)
    assert_compiles(tiles.gather, np.asfortranarray(block), array(1), 1.0, line, numbers, block, line)
    assert_compiles(tiles.scatter, sparse_rows(np.float32), numbers, block, line)
    assert_compiles(device_sparse.multiply, array(1, np.int32), array(1, np.int32), array(1), array(2), array(2))


def test_the_solver_compiles(assert_compiles):
    from separatrix._solvers.dual.cuda import selection, smo

    problems = array(2), array(2, int), True
    assert_compiles(selection.survey, *problems, array(3))
    assert_compiles(selection.choose, *problems, array(3), array(1, int), 0, array(2), array(3, int))
    for number in np.float32, np.float64:
        sets = array(2), array(3, int), array(1, number)
        assert_compiles(smo.take_steps(number), *problems, *sets, array(2), array(2))


def test_a_missing_gpu_or_extra_is_an_error_not_a_fallback(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    devices.array_module.cache_clear()
    with pytest.raises(ModuleNotFoundError, match="cuda extra"):
        SVC(device="cuda").fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("loss", [Softmax(), CrammerSinger(0.1)], ids=str)
def test_the_losses_of_many_classes_compile(assert_compiles, loss):
    from separatrix._rows.linear.cuda import loss_of_rows

    assert_compiles(loss_of_rows(type(loss).of_row), loss, array(2), array(1, int), array(1), array(2))


def test_a_card_that_is_too_old_for_cuda_13_is_refused(monkeypatch):
    monkeypatch.setattr(devices, "array_module", fake_cupy)
    monkeypatch.setattr(Device, "compute_capability", "70")
    with pytest.raises(devices.NoGpuError, match=r"capability 7\.0.*needs 7\.5"), devices.on_device():
        pass
