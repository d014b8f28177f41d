"""Columns whose names or cells say that they identify something."""

import re

import polars as pl

FEW_VALUES = 20  # An identifier with no more values than this is a category, such as the region_id.
_LONG = 1_000  # Rows.
_PLAINLY_UNIQUE = 0.99

_IDENTIFIED = (
    "account|card|case|client|company|cust|customer|employee|firm|hospital|household|invoice|item|loan|member|"
    "order|participant|patient|person|policy|product|record|respondent|school|serial|session|store|student|subject|user"
)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|key)$|^id[\W_]|^(?:no\.?|nr)$|"
    rf"^(?:{_IDENTIFIED})[\W_]?(?:id|no\.?|nr|nbr|number|#)$)|[a-z](?:Id|ID)$"
)
_ROW_NUMBER_NAME = re.compile(r"(?i)index|idx|row|#|unnamed:? \d+")


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name)) or is_named_as_row_number(name)


def is_named_as_row_number(name: str) -> bool:
    """Such a column may repeat, where tables were joined end to end, and still groups nothing."""
    return bool(_ROW_NUMBER_NAME.fullmatch(name))


def is_plainly_unique(column: pl.Series) -> bool:
    """Whether hardly any cell of a long column of text repeats, which is much quicker to see than to read it."""
    if column.dtype != pl.String or column.count() < _LONG or column.head(_LONG).n_unique() < _LONG / 2:
        return False
    return column.n_unique() > _PLAINLY_UNIQUE * column.count()
