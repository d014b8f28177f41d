"""The largest input that is read. docs/tables.md states these."""

MOST_COLUMNS = 100_000
MOST_SPARSE_COLUMNS = 100_000_000
MOST_SHEET_CELLS = 200_000_000
MOST_CLASSES = 1_000
LONGEST_CELL = 1_000_000  # Characters.
LONGEST_LINE = 32_000_000
ROWS_ABOVE_HEADER = 100
_WIDE_COLUMNS = 1_000
_MOST_FACTOR = 12


def check_width(n_columns: int, most: int = MOST_COLUMNS) -> None:
    if n_columns > most:
        raise ValueError(f"There are {n_columns:,} columns, and the limit is {most:,}.")


def batch_factor(n_columns: int) -> int:
    """How many times larger a wide table's batches are. Each column of a batch has a fixed cost."""
    return min(max(n_columns // _WIDE_COLUMNS, 1), _MOST_FACTOR)
