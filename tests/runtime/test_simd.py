import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from separatrix._runtime import simd
from separatrix._runtime.compile import compiled, inlined


class Formulas(NamedTuple):
    floor: float

    @inlined
    def evaluate(self, x):
        softplus = simd.log1p(simd.exp(-x))
        return (
            softplus,
            simd.log(x),
            simd.exp2(-x),
            simd.where(x > 1, simd.sqrt(x), simd.maximum(x, self.floor)),
        )


@compiled
def by_vector(formulas, x, out):
    like = simd.narrow(x)
    for i in range(0, x.size, simd.lanes(like)):
        for k, value in enumerate(formulas.evaluate(simd.load_first(like, x, i, x.size - i))):
            simd.store_first(out, k * x.size + i, value, x.size - i)


@compiled
def by_number(formulas, x, out):
    for i in range(x.size):
        out[0, i], out[1, i], out[2, i], out[3, i] = formulas.evaluate(x[i])


@pytest.mark.parametrize(
    ("loop", "dtype", "rtol"),
    [(by_vector, np.float32, 6e-7), (by_vector, np.float64, 3e-14), (by_number, np.float64, 3e-14)],
)
def test_a_formula_means_the_same_compiled_as_in_numpy(loop, dtype, rtol):
    x = np.geomspace(1e-9, 55, 1003).astype(dtype)
    out = np.empty((4, len(x)), dtype)
    loop(Formulas(0.25), x, out)
    np.testing.assert_allclose(out, Formulas(0.25).evaluate(x.astype(np.float64)), rtol=rtol)


@compiled
def dot_of_pairs(a, b, out):
    like = simd.narrow(a)
    total = like
    for i in range(0, a.size, simd.lanes(like)):
        total = simd.add_pair_products(total, simd.load(like, a, i), simd.load(like, b, i))
    simd.store(out, 0, simd.from_whole(total))


def test_products_of_whole_numbers_are_exact():
    a, b = np.random.default_rng(0).integers(-255, 256, size=(2, 128), dtype=np.int16)
    out = np.zeros(16, np.float32)
    dot_of_pairs(a.view(np.float32), b.view(np.float32), out)
    assert out.sum(dtype=np.float64) == a.astype(int) @ b.astype(int)


READS = """
import numpy as np, pytest
from separatrix._runtime.compile import compiled
from separatrix._runtime.simd import lane_sum, load_first, narrow

total = compiled(lambda array, index, count: lane_sum(load_first(narrow(array), array, index, count)))
assert total(np.ones(5), 3, 2) == 2 and total(np.ones(5), 9, 0) == 0
for index in -1, 4:
    with pytest.raises(IndexError):
        total(np.ones(5), index, 2)
"""


def test_vector_reads_are_checked_on_request():
    subprocess.run([sys.executable, "-c", READS], env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True)
