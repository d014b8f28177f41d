"""`separatrix export`."""

from typing import Any

import click

from separatrix._cli.command import Command
from separatrix._cli.screen import note, print_table


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.option("--out", metavar="FILE.onnx", required=True, help="The ONNX file to write.")
def export(model_file: str, out: str) -> None:
    """Export a model, with its encoding, to ONNX."""
    from separatrix._store.model_file import load
    from separatrix._store.onnx.export import to_onnx
    from separatrix._tables.atomic import check_destination, replacing

    check_destination(out, [model_file])
    model = load(model_file)
    exported = to_onnx(model)
    with replacing(out) as file:
        file.write(exported.SerializeToString())
    _note_inputs(exported.graph.input)
    if getattr(model, "first_index_", 0):
        note("Column 1 of the svmlight file is column 0 of X.")
    note(f"Saved {out}. Its outputs are {' and '.join(repr(output.name) for output in exported.graph.output)}.")


def _note_inputs(inputs: Any) -> None:
    from separatrix._tables.text import listing

    alike: dict[tuple[str, str], list[str]] = {}
    for one in inputs:
        shape = f"rows × {one.type.tensor_type.shape.dim[1].dim_value}"
        alike.setdefault((shape, one.doc_string), []).append(one.name)
    rows = [(listing(names, 200), *details) for details, names in alike.items()]
    print_table(["Inputs", "Shape", "Each holds"], rows, stderr=True)
