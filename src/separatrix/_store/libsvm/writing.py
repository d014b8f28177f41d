"""From a record to LIBSVM's text. Every number has the digits that read back as itself."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from separatrix._store.libsvm.record import CLASSIFIERS, KERNEL_PARAMETERS, Record
from separatrix._tables.atomic import FilePath, replacing


def write_record(record: Record, path: FilePath) -> None:
    holds_training_rows = record.kernel_type != "precomputed"
    with replacing(path, private=holds_training_rows) as file:
        file.writelines(f"{line}\n".encode() for line in chain(_header(record), _support_vectors(record)))


def _header(record: Record) -> Iterator[str]:
    yield f"svm_type {record.svm_type}"
    yield f"kernel_type {record.kernel_type}"
    for name in KERNEL_PARAMETERS.get(record.kernel_type, ()):
        yield f"{name} {_number(getattr(record, name))}"
    yield f"nr_class {len(record.label) if record.svm_type in CLASSIFIERS else 2}"
    yield f"total_sv {record.coef.shape[1]}"
    for name in ("rho", "label", "probA", "probB", "prob_density_marks", "nr_sv"):
        if len(values := getattr(record, name)) or name == "rho":
            yield " ".join([name, *map(_number, values)])
    yield "SV"


def _support_vectors(record: Record) -> Iterator[str]:
    vectors = record.vectors.sorted_indices()
    for coefficients, (start, end) in zip(record.coef.T, pairwise(vectors.indptr.tolist()), strict=True):
        entries = zip(vectors.indices[start:end].tolist(), vectors.data[start:end].tolist(), strict=True)
        words = [*map(repr, coefficients.tolist()), *[f"{index}:{value!r}" for index, value in entries], ""]
        yield " ".join(words).replace(".0 ", " ")


def _number(value: float | np.number) -> str:
    return repr(float(value)).removesuffix(".0")
