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
    from separatrix._cli.roles import describe_rows_held
    from separatrix._store.model_file import load, training_rows_in
    from separatrix._store.onnx.export import to_onnx
    from separatrix._tables.atomic import check_destination, replacing
    from separatrix._workflow.parts import Parts

    check_destination(out, [model_file])
    model = load(model_file)
    exported = to_onnx(model)
    # Under a linear kernel, the graph holds only the sum of the support vectors.
    rows = 0 if hasattr(Parts.of(model).estimator, "coef_") else training_rows_in(model)
    with replacing(out, private=rows > 0) as file:
        file.write(exported.SerializeToString())
    _note_inputs(exported.graph.input)
    if getattr(model, "first_index_", 0):
        note("Column 1 of the svmlight file is column 0 of X.")
    outputs = " and ".join(repr(output.name) for output in exported.graph.output)
    note(f"Saved {out}. Its outputs are {outputs}. {describe_rows_held(rows)}".strip())


def _note_inputs(inputs: Any) -> None:
    from separatrix._tables.text import listing

    alike: dict[tuple[str, str], list[str]] = {}
    for one in inputs:
        shape = f"rows × {one.type.tensor_type.shape.dim[1].dim_value}"
        alike.setdefault((shape, one.doc_string), []).append(one.name)
    rows = [(listing(names, 200), *details) for details, names in alike.items()]
    print_table(["Inputs", "Shape", "Each holds"], rows, stderr=True)
