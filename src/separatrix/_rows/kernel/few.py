"""Kernel sums at a few dense rows, in one call: preparing the rows from Python would take longer."""

import numpy as np

from separatrix._math.kernels import Formula
from separatrix._rows.kernel.survey import compress
from separatrix._rows.kernel.tiles import Panels, RawExamples, SparseExamples, Terms, weigh_rows
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled


@compiled
def sums_at_few(kernel: Formula, is_radial: bool, raw: RawExamples, panels: Panels, terms: Terms, out: Array) -> None:
    width = raw.X.shape[1]
    targets = np.empty(1, np.intp)
    values = np.empty((1, panels.offsets.size))
    row = SparseExamples(np.empty(2, np.intp), np.empty(width, np.int32), np.empty(width), np.empty(1))
    targets[0] = 0
    for q in range(raw.X.shape[0]):
        compress(raw, q, q + 1, row)
        size = 0.0
        for k in range(row.bounds[1]):
            size = kernel.add_term(size, row.values[k], row.values[k])
        row.offsets[0] = -size / 2 if is_radial else 0.0
        for p in range(panels.values.shape[0]):
            row.fill(kernel, np.intp(0), targets.size, panels, p, values[0], targets, np.bool_(False))
        weigh_rows(values, terms, out, q)
