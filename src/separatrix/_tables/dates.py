"""Dates as people write them."""

import polars as pl

MICROSECONDS_A_DAY = 86_400e6

_DATE_AND_CLOCK = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>.{6,24}?)"
    r"(?:(?:t|,? (?:at )?)(?<clock>\d\d?:\d\d[\d:.]* ?(?:am|pm)?) ?(?:z|utc|gmt)?(?<zone>[-+][\d:]{2,5})?)?$"
)
_ISO_LAYOUTS = {
    r"^\d{4}-\d\d-\d\d$": "%Y-%m-%d",
    r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?$": "%Y-%m-%d %H:%M:%S%.f",
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?$": "%Y-%m-%dT%H:%M:%S%.f",
}
_CLOCKS = ["%H:%M", "%H:%M:%S%.f", "%I:%M%p", "%I:%M:%S%.f%p"]
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|y|ust|tember|t|ober|ember|e)?"


def read_dates(texts: pl.Series) -> dict[str, pl.Series]:
    """The moments, in UTC, under each order of day and month. Null where a text is no date under it."""
    for shape, layout in _ISO_LAYOUTS.items():  # The quick way, for dates that a program wrote.
        if texts.str.contains(shape).all():
            return dict.fromkeys(
                ["day-first", "month-first"], texts.str.to_datetime(layout, time_unit="us", strict=False)
            )
    spaced = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    parts = spaced.str.extract_groups(_DATE_AND_CLOCK).struct.unnest()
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
    day_first = _with_year_last(r"\d\d?-\d\d?", "%d-%m")
    month_first = _with_year_last(r"\d\d?-\d\d?", "%m-%d")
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
    """The time since midnight in UTC, which is zero without a clock and null with one that cannot be read."""
    zone = pl.col("zone").fill_null("+00").str.replace(":", "").str.pad_end(5, "0")
    moment = "1970-01-01 " + pl.col("clock").fill_null("0:00").str.replace(" ", "") + " " + zone
    times = (moment.str.to_datetime(f"%Y-%m-%d {clock} %z", time_unit="us", strict=False) for clock in _CLOCKS)
    return pl.coalesce(times).dt.epoch("us").cast(pl.Duration("us"))


def days_since_1970(moments: pl.Series) -> pl.Series:
    return moments.dt.epoch("us") / MICROSECONDS_A_DAY
