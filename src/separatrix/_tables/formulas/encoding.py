"""The columns that a fitted formula makes of a table."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._tables.assembly import Block
from separatrix._tables.columns import Column, Entries, NumberColumn, Output, Surprises, TextColumn
from separatrix._tables.formulas.design import Evaluator, Factor, Term
from separatrix._tables.table import Table
from separatrix._tables.text import quote


def outputs_of(terms: Sequence[Term], columns: Sequence[Column]) -> list[Output]:
    """Those of the terms, and then the flags of missing numbers and the words of free text."""
    by_name = {column.name: column for column in columns}
    outputs = [output for term in terms for output in term.outputs(by_name)]
    for column in columns:
        if isinstance(column, NumberColumn):
            outputs += [flag._replace(formula_term=flag.name) for flag in column.outputs()[1:]]
        elif not isinstance(column, TextColumn):
            outputs += column.outputs()
    return outputs


def evaluator_for(
    table: Table, columns: Sequence[tuple[Column, str]], surprises: Surprises
) -> tuple[Evaluator, list[Block]]:
    """The evaluator of terms on the table's rows, and the blocks that follow the terms."""
    values: dict[str, Array] = {}
    blocks: list[Block] = []
    for column, name in columns:
        if isinstance(column, NumberColumn):
            values[column.name], missing = column.filled(table, name, surprises)
            blocks += [(1, [Entries(0, missing)])] if column.flagged else []
        elif isinstance(column, TextColumn):
            values[column.name] = column.slots(table, name, surprises)
        else:
            blocks.append((column.width, column.encode(table, name, surprises)))
    by_name = {column.name: column for column, _ in columns}
    return Evaluator(values, by_name, partial(_refuse, table), {}), blocks


def blocks_of(terms: Sequence[Term], rows: Evaluator, following: list[Block]) -> list[Block]:
    return [*((term.width, term.encode(rows.products(term.factors))) for term in terms), *following]


def _refuse(table: Table, factor: Factor, wrong: Array) -> None:
    (name,) = table.find(factor.sources()[:1])
    table.refuse(name, pl.Series(wrong), f"a value for which {quote(factor.name)} is a finite number")
