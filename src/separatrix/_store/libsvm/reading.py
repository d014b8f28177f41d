"""From LIBSVM's text to a record whose sizes all agree, as the compiled loops require."""

import io
from collections.abc import Collection
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from separatrix._models.svm.svc import MOST_CLASSES
from separatrix._runtime.arrays import Array, Matrix
from separatrix._store.libsvm.record import CLASSIFIERS, ESTIMATORS, KERNEL_PARAMETERS, KERNELS, REGRESSORS, Record
from separatrix._tables.atomic import FilePath
from separatrix._tables.limits import MOST_SPARSE_COLUMNS
from separatrix._tables.svmlight import parse_svmlight

LARGEST_INT = 2**31 - 1
N_DENSITY_MARKS = 10

_MOST_DEGREE = 100
_KEYWORDS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"}
_KEYWORDS |= {"probA", "probB", "prob_density_marks"}

_LONGEST_CAUSE = 300  # Letters of an error that are passed on.
_LONGEST_WORD = 30


def read_record(path: FilePath) -> Record:
    with open(path, "rb") as file:
        try:
            return _parse(file)
        except ValueError as error:
            raise ValueError(
                f"{path} is not a valid LIBSVM model: {str(error)[:_LONGEST_CAUSE].rstrip('.')}."
            ) from None


class _Header:
    """The lines above "SV"."""

    def __init__(self, file: IO[bytes]) -> None:
        self.lines: dict[str, list[str]] = {}
        for line in file:
            keyword, *values = line.decode("utf-8-sig", "replace").split() or [""]
            if keyword == "SV" and not values:
                return
            if keyword in self.lines:
                raise ValueError(f"it has two lines of {keyword}")
            if keyword in _KEYWORDS:
                self.lines[keyword] = values
            elif keyword:
                raise ValueError(f"it has a line that begins with {keyword[:_LONGEST_WORD]!r}")
        raise ValueError("it ends before the line SV")

    def words(self, keyword: str, count: int) -> list[str]:
        if keyword not in self.lines:
            raise ValueError(f"it has no line of {keyword}")
        if len(self.lines[keyword]) != count:
            raise ValueError(f"{keyword} has {len(self.lines[keyword])} values, and needs {count}")
        return self.lines[keyword]

    def choice(self, keyword: str, options: Collection[str]) -> str:
        (word,) = self.words(keyword, 1)
        if word not in options:
            raise ValueError(f"{keyword} is {word[:_LONGEST_WORD]!r}, and not one of {', '.join(options)}")
        return word

    def numbers(self, keyword: str, count: int) -> Array:
        return _finite_numbers(self.words(keyword, count), keyword)

    def integers(self, keyword: str, count: int, least: int, most: int = LARGEST_INT) -> Array:
        return _whole_numbers(self.numbers(keyword, count), keyword, least, most)


def _parse(file: IO[bytes]) -> Record:
    header = _Header(file)
    svm_type = header.choice("svm_type", ESTIMATORS)
    kernel_type = header.choice("kernel_type", KERNELS)
    is_classifier = svm_type in CLASSIFIERS
    n_classes = int(header.integers("nr_class", 1, *((1, MOST_CLASSES) if is_classifier else (2, 2)))[0])
    n_pairs = n_classes * (n_classes - 1) // 2
    n_vectors = int(header.integers("total_sv", 1, 0)[0])

    fields = _kernel_parameters(header, kernel_type)
    fields["rho"] = header.numbers("rho", n_pairs)
    if is_classifier:
        fields |= _classes(header, n_classes, n_vectors)
    if is_classifier and header.lines.keys() & {"probA", "probB"}:
        fields |= {keyword: header.numbers(keyword, n_pairs) for keyword in ("probA", "probB")}
    if svm_type in REGRESSORS and "probA" in header.lines:
        fields["probA"] = header.numbers("probA", 1)
    if svm_type == "one_class" and "prob_density_marks" in header.lines:
        fields["prob_density_marks"] = header.numbers("prob_density_marks", N_DENSITY_MARKS)

    coef, vectors = _support_vectors(file.read(), n_classes - 1, n_vectors)
    record = Record(svm_type, kernel_type, coef=coef, vectors=vectors, **fields)
    if kernel_type == "precomputed":
        _whole_numbers(record.serial_numbers, "a support vector's serial number", 1, MOST_SPARSE_COLUMNS)
    return record


def _kernel_parameters(header: _Header, kernel_type: str) -> dict[str, Any]:
    parameters = {name: header.numbers(name, 1).item() for name in KERNEL_PARAMETERS.get(kernel_type, ())}
    if "degree" in parameters:
        parameters["degree"] = header.integers("degree", 1, 0, _MOST_DEGREE).item()
    if parameters.get("gamma", 0) < 0:
        raise ValueError("gamma is negative")
    return parameters


def _classes(header: _Header, n_classes: int, n_vectors: int) -> dict[str, Array]:
    labels = header.integers("label", n_classes, -LARGEST_INT - 1)
    if len(set(labels)) < n_classes:
        raise ValueError("a label is repeated")
    counts = header.integers("nr_sv", n_classes, 0)
    if counts.sum() != n_vectors:
        raise ValueError(f"nr_sv adds up to {counts.sum()}, but total_sv is {n_vectors}")
    return {"label": labels, "nr_sv": counts}


def _support_vectors(text: bytes, n_coefficients: int, n_vectors: int) -> tuple[Array, Matrix]:
    lines = [line.split(maxsplit=n_coefficients) for line in text.splitlines() if line.strip()]
    if len(lines) != n_vectors:
        raise ValueError(f"total_sv is {n_vectors}, but {len(lines)} support vectors follow")
    if not lines:
        return np.empty((n_coefficients, 0)), sp.csr_array((0, 1))
    if not text.rstrip(b" \t").endswith(b"\n"):
        raise ValueError("its last line has no end, so the file may be cut short")
    if min(map(len, lines)) < n_coefficients:
        raise ValueError(f"a support vector has fewer than {n_coefficients} coefficients")
    coef = _finite_numbers([word for line in lines for word in line[:n_coefficients]], "a coefficient")
    rows = b"".join(b"0 %b\n" % b"".join(line[n_coefficients:]) for line in lines)  # With a label, each is svmlight.
    return coef.reshape(n_vectors, n_coefficients).T, parse_svmlight(io.BytesIO(rows))[0]


def _finite_numbers(words: list[str] | list[bytes], what: str) -> Array:
    try:
        numbers = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        raise ValueError(f"{what} is not a number") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"{what} is not finite")
    return numbers


def _whole_numbers(numbers: Array, what: str, least: int, most: int) -> Array:
    if not ((numbers % 1 == 0) & (least <= numbers) & (numbers <= most)).all():
        raise ValueError(f"{what} is not a whole number from {least} to {most}")
    return numbers.astype(np.int64)
