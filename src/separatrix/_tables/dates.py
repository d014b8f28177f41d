"""Dates as people write them."""

import polars as pl

MICROSECONDS_A_DAY = 86_400e6

_DATE_AND_TIME = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>.{6,24}?)"
    r"(?:(?:t|,? (?:at )?)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>am|pm)?"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone_hours>\d\d):?(?<zone_minutes>\d\d)?)?)?$"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|y|ust|tember|t|ober|ember|e)?"


def read_dates(texts: pl.Series) -> dict[str, pl.Series]:
    """The moments, in UTC, under each order of day and month. Null where a text is no date under it."""
    spaced = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    parts = spaced.str.extract_groups(_DATE_AND_TIME).struct.unnest()
    parts = parts.with_columns(
        dotted=pl.col("date").str.contains(r"^\d+\. ?\d+\."),
        version=pl.col("date").str.contains(r"^(?:\d\.\d+|\d+\.\d)\.\d\d$"),  # Such as 1.2.10.
        time=_time_of_day(),
        date=pl.col("date")
        .str.replace(r"(\d)(?:st|nd|rd|th)(?: of)?\b", "$1")
        .str.replace(_MONTH, "$1")
        .str.replace(r"^(\d\d?)([a-z]{3})(\d+)$", "$1-$2-$3")  # As SAS and Stata write them: 31jan2024.
        .str.replace_all(r"[-/., ]+", "-")
        .str.replace(r"^([a-z]{3}-\d{4})$", "1-$1"),
    )
    day_first, month_first = (
        _with_year_last(r"\d\d?-\d\d?", "%d-%m"),
        _with_year_last(r"\d\d?-\d\d?", "%m-%d"),
    )
    certain = pl.coalesce(
        _date(r"\d{4}-\d\d?-\d\d?", "%Y-%m-%d"),
        _date(r"\d{4}-[a-z]{3}-\d\d?", "%Y-%b-%d"),
        _date(r"(?:19|20)\d\d-\d\d", "%Y-%m"),
        _with_year_last(r"\d\d?-[a-z]{3}", "%d-%b"),
        _with_year_last(r"[a-z]{3}-\d\d?", "%b-%d"),
        pl.when("dotted").then(day_first),  # Nobody who writes dots puts the month first.
    )
    moments = parts.select(
        pl.when(~pl.col("version"))
        .then(pl.coalesce(certain, date).cast(pl.Datetime("us")) + pl.col("time"))
        .alias(order)
        for order, date in {"day-first": day_first, "month-first": month_first}.items()
    )
    return moments.to_dict()


def _date(shape: str, layout: str) -> pl.Expr:
    return pl.col("date").str.extract(f"^{shape}$", 0).str.to_date(layout, strict=False)


def _with_year_last(shape: str, layout: str) -> pl.Expr:
    """A year of two digits lies between 1950 and 2049."""
    short = _date(shape + r"-\d\d", layout + "-%y")
    short = pl.when(short.dt.year() < 2050).then(short).otherwise(short.dt.offset_by("-100y"))
    return pl.coalesce(_date(shape + r"-\d{4}", layout + "-%Y"), short)


def _time_of_day() -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    afternoon = (pl.col("half") == "pm").cast(pl.Float64)
    hour = pl.coalesce(part("hour") % 12 + 12 * afternoon, part("hour"))
    zone = (60 * part("zone_hours") + part("zone_minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + part("minute") - zone) + part("second")
    return pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))


def days_since_1970(moments: pl.Series) -> pl.Series:
    return moments.dt.epoch("us") / MICROSECONDS_A_DAY
