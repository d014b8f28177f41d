"""Numbers as people write them."""

import polars as pl

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)"
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "INR": "₹", "kr.": "kr"}


def read_numbers(texts: pl.Series) -> dict[str, pl.Series]:
    """The values under each decimal mark, null where a text is no number under it. 5% is 0.05."""
    bare = (
        texts.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace(r"[−–]", "-")
        .str.replace(rf"^(?:{_CURRENCY}\s*-|-\s*{_CURRENCY})$", "0")  # A spreadsheet's accounting format.
        .str.replace(rf"^([-+(]?)\s*{_CURRENCY}\s*", "$1")
        .str.replace(rf"\s*(?:{_CURRENCY}|%)(\)?)$", "$1")
        .str.replace(r"^\((.*)\)$", "-$1")  # An accountant's negative.
        .str.replace(r"^(\d.*[.,]\d+)-$", "-$1")  # A ledger's.
    )
    divisor = texts.str.contains("[%％]").cast(pl.Float64) * 99 + 1
    return {"point": _read(bare, ".", ",") / divisor, "comma": _read(bare, ",", ".") / divisor}


def signs_of(texts: pl.Series) -> pl.Series:
    """Each number's percent sign or currency, or an empty text if it has neither."""
    signs = texts.str.normalize("NFKC").str.extract(f"%|{_CURRENCY}", 0).fill_null("")
    return signs.replace(_SAME_CURRENCY)


def _read(texts: pl.Series, decimal: str, thousands: str) -> pl.Series:
    gap = f"[{thousands} '’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:,\d\d)+{gap}\d{{3}})"  # The last is 1,00,000.
    number = rf"(?i)^[-+]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity)$"
    plain = texts.str.extract(number, 0).str.replace_all(gap, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False)


def decimal_mark_shown(texts: pl.Series) -> str | None:
    """The decimal mark that some of these texts need and none contradicts."""
    marked = texts.filter(texts.str.contains(r"\d[.,]\d"))
    if marked.is_empty():
        return None
    point, comma = (values.is_not_null() for values in read_numbers(marked).values())
    needs_point = (point & ~comma).any()
    needs_comma = (comma & ~point).any()
    return None if needs_point == needs_comma else "point" if needs_point else "comma"
