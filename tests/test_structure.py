"""Rules of docs/architecture.md that import-linter cannot express."""

import ast
from pathlib import Path

import separatrix

SOURCE = Path(separatrix.__file__).parent
ABOVE_ROWS = {path.name for path in SOURCE.iterdir() if path.is_dir()} - {"_runtime", "_math", "_rows"}


def files_that_call(functions, layers):
    return {
        path.relative_to(SOURCE).as_posix()
        for layer in layers
        for path in (SOURCE / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in functions
    }


def test_no_layer_above_the_rows_asks_where_they_are():
    assert not files_that_call({"is_dask", "is_on_device"}, ABOVE_ROWS)


def test_above_the_rows_only_conversions_ask_whether_a_matrix_is_sparse():
    conversions = {"_tables/frames.py", "_store/onnx/kernel.py", "_compat/equivalents.py"}
    assert files_that_call({"issparse"}, ABOVE_ROWS) == conversions
