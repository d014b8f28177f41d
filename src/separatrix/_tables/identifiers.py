"""Columns whose names or cells say that they identify something."""

import re

import polars as pl

FEW_VALUES = 20  # An identifier with no more values than this is a category, such as the region_id.
WHOLE_IN_THOUSANDS = r"^\s*\d{1,3}(?:[, ]\d{3})*\s*$"  # As a spreadsheet may show an identifier.
_LONG = 1_000  # Rows.
_PLAINLY_UNIQUE = 0.99

_PEOPLE = "client|cust|customer|participant|patient|respondent|u?subj|subject|user"
_IDENTIFIED = (
    f"{_PEOPLE}|account|card|case|company|employee|firm|hh|hospital|household|invoice|item|kunden|loan|member|"
    "order|person|policy|product|record|school|serial|session|store|student"
)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|identifier|uuid|guid|key)$|^id(?:[\W_]|code$|num$|no$)|^(?:no\.?|nr|mrn)$|"
    rf"^(?:{_IDENTIFIED})[\W_]?(?:id|no\.?|nr\.?|nbr|num|number|nummer|#)$)|[a-z](?:Id|ID)$"
)
_PERSON_NAME = re.compile(rf"(?i)(?:{_PEOPLE})(?:[\W_]?(?:code|ref))?")
# As people, pandas and R name them.
_ROW_NUMBER_NAME = re.compile(
    r"(?i)index|idx|#|row(?:[\W_]?(?:names?|num|number|no))?|unnamed:? [\d.]+|level_0|__index_level_\d+__|\.\.\.1"
)


def is_named_as_identifier(name: str, cells: pl.Series) -> bool:
    """A bare name such as subject counts only over codes such as 308 or S12, and not over topics or sentences."""
    if _PERSON_NAME.fullmatch(name) and not (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object)):
        are_codes = cells.drop_nulls().head(_LONG).cast(pl.String).str.contains(r"^\s*\S*\d\S*\s*$")
        return 2 * int(are_codes.sum()) > len(are_codes)
    return bool(_IDENTIFIER_NAME.search(name)) or is_named_as_row_number(name)


def is_named_as_row_number(name: str) -> bool:
    """Such a column may repeat, where tables were joined end to end, and still groups nothing."""
    return bool(_ROW_NUMBER_NAME.fullmatch(name))


def is_plainly_unique(column: pl.Series) -> bool:
    """Whether hardly any cell of a long column of text repeats, which is much quicker to see than to read it."""
    if column.dtype != pl.String or column.count() < _LONG or column.head(_LONG).n_unique() < _LONG / 2:
        return False
    return column.n_unique() > _PLAINLY_UNIQUE * column.count()
