"""What can be checked of the GPU code on any machine."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from separatrix import SVC
from separatrix._math.kernels import RBF, Laplacian, Polynomial, Sigmoid
from separatrix._math.losses import CrammerSinger, Softmax
from separatrix._runtime import devices

pytest.importorskip("numba_cuda")
pytestmark = pytest.mark.skipif(devices.SIMULATED, reason="this process is the simulation")


def test_the_gpu_tests_pass_in_the_simulator(in_simulator):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).parent]
    result = subprocess.run(command, env=in_simulator, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def array(dimensions, dtype=np.float64):
    return np.zeros((2,) * dimensions, dtype)


@pytest.mark.parametrize(
    ("kernel", "by_difference", "number"),
    [
        (RBF(1.0), False, np.float32),
        (RBF(1.0), True, np.float64),
        (Laplacian(1.0), False, np.float32),
        (Polynomial(1.0, 0.0, 3), False, np.float32),
        (Sigmoid(1.0, 0.0), False, np.float64),
    ],
)
def test_the_tiles_compile(assert_compiles, kernel, by_difference, number):
    from separatrix._rows.kernel.cuda import tiles

    rows, numbers = (array(1, int), array(1, np.int32), array(1, number), array(1, number)), array(1, int)
    weigh, table = tiles.weigh_pieces(type(kernel), by_difference, np.dtype(number)), array(2, number)
    assert_compiles(weigh, kernel, rows, numbers, array(1), numbers, table, array(1, number), table, True, array(2))
    assert_compiles(tiles.scatter, rows, numbers, table)


@pytest.mark.parametrize("number", [np.float32, np.float64])
def test_the_solver_compiles(assert_compiles, number):
    from separatrix._solvers.dual.cuda import kernels

    common = array(2), array(2, int), True
    assert_compiles(kernels.choose, *common, 0, array(2), array(2, int))
    blocks = array(3, number), array(3)
    assert_compiles(kernels.take_steps(np.dtype(number)), *common, array(2, int), *blocks, array(2), array(2))


def test_a_missing_gpu_or_extra_is_an_error_not_a_fallback(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    devices.array_module.cache_clear()
    with pytest.raises(ModuleNotFoundError, match="cuda extra"):
        SVC(device="cuda").fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("loss", [Softmax(), CrammerSinger(0.1)], ids=str)
def test_the_losses_of_many_classes_compile(assert_compiles, loss):
    from separatrix._rows.linear.cuda import loss_of_rows

    assert_compiles(loss_of_rows(type(loss).of_row), loss, array(2), array(1, int), array(1), array(2))
