"""Columns whose names say that they identify something."""

import re

FEW_VALUES = 20  # An identifier with no more values than this is a category, such as the region_id.

_IDENTIFIED = (
    "account|card|case|client|company|cust|customer|employee|firm|hospital|household|invoice|item|loan|member|"
    "order|participant|patient|person|policy|product|record|respondent|school|serial|session|store|student|subject|user"
)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|key)$|^id[\W_]|^(?:index|idx|row|no\.?|nr|#|unnamed:? \d+)$|"
    rf"^(?:{_IDENTIFIED})[\W_]?(?:id|no\.?|nr|nbr|number|#)$)|[a-z](?:Id|ID)$"
)


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name))
