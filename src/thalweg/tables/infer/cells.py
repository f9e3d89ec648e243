"""What the text of a cell can mean: nothing, a number, a date or a label."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.tables.options import Options

MISSING = ("", "na", "n/a", "#n/a", "?", "nan", "null", "<na>", "nat", "\\n")
# Missing where numbers or dates are expected. Among labels they are labels.
VAGUE = (
    *("none", "missing", "unknown", "n.a.", "-", "--", "–", "—", ".", "..", "...", "…", ":"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
STYLES = {"number": ("point", "comma"), "date": ("day-first", "month-first", "year-first")}

MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
TIME = r"(?:^|[t ])(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"
# Periods stand for their first day, and durations for a time after day 0. Each is rewritten in a usual form.
PERIODS = {
    r"^q([1-4])[-/ ]?(\d{4})$": "${2}q$1",
    **{rf"^(\d{{4}})[-/ ]?q{quarter}$": f"$1-{3 * quarter - 2}-1" for quarter in (1, 2, 3, 4)},
    r"^(\d{4})-?m(\d\d)$": "$1-$2",
    r"^(\d{4})-?w(\d\d)$": "$1-w$2-1",
    r"^(\d\d?)/(\d{4})$": "$2-$1-1",
    rf"^((?:{MONTHS})[a-z]*)(?:[-'](\d\d)|[- ](\d{{4}}))$": "1-$1-$2$3",
}
ANY_PERIOD = "|".join(PERIODS)
DAYS = r"^(\d+) days?,?$"  # before the time, as Python and pandas write a duration
DATE_LIKE = rf"(?i)^\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d|^\d{{4}}-\d\d$|\d:\d\d|({MONTHS}).*\d|{ANY_PERIOD}"
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(T\d{6}Z?)?")
SHORT_DATE = re.compile(r"(\d\d?[-/. ](\d\d?|[A-Za-z]+)[-/. ]|[A-Za-z]+[-'])\d\d\b(?!-)")  # its year has two digits
# What every number and date has: a digit with no word before it, unless that is a month or a quarter.
FIGURE = re.compile(rf"(?i)^\W*\d|^q[1-4]\W?\d{{4}}|^\W*({MONTHS}).*\d")
# The shape of a date once its parts are joined by hyphens, and its format. {long} and {short} depend on the style.
DATE_FORMATS = {
    r"\d{4}-\d\d?-\d\d?": "%Y-%m-%d",
    r"\d{4}-\d\d": "%Y-%m",
    r"\d{4}-w\d\d-1": "%G-w%V-%u",
    r"\d{8}": "%Y%m%d",
    r"\d\d?-\d\d?-\d{4}": "{long}",
    r"\d\d?-\d\d?-\d\d": "{short}",
    r"\d\d?-[a-z]{3}-\d{4}": "%d-%b-%Y",
    r"\d\d?-[a-z]{3}-\d\d": "%d-%b-%y",
    r"[a-z]{3}-\d\d?-\d{4}": "%b-%d-%Y",
}
ORDERS = {"day-first": "%d-%m-%y", "month-first": "%m-%d-%y", "year-first": "%y-%m-%d"}
ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ")
DAY = 86_400
DEFAULTS = Options()


class Reading(NamedTuple):
    """One way to take a column as numbers. Dates become days since 1970, by the clock on the wall."""

    kind: str = "number"
    style: str = "point"
    unit: str = ""  # written beside every number


def cleaned(text: pl.Series, options: Options = DEFAULTS) -> pl.Series:
    """Without the differences that nobody means, and null where it is missing."""
    if text.str.len_bytes().sum() != text.str.len_chars().sum():
        text = text.str.normalize("NFKC")
    text = text.str.strip_chars(" \t\r\n\0\ufeff\u200b")
    absent = text.str.to_lowercase().is_in([*MISSING, *(word.strip().lower() for word in options.missing)])
    if options.missing:  # a number is missing however it is spelt
        absent |= _any_numbers(text, options).is_in(_missing_numbers(options).to_list())
    return _unless(absent, text)


def _missing_numbers(options: Options) -> pl.Series:
    words = pl.Series(options.missing).str.strip_chars()
    return _any_numbers(words, DEFAULTS).drop_nulls()


def _any_numbers(text: pl.Series, options: Options) -> pl.Series:
    """By the file's decimal mark or, where that does not fit, by the other."""
    marks = sorted(STYLES["number"], key=lambda mark: mark != (options.decimal or options.likely_decimal))
    likely, other = (_numbers(text, Reading("number", mark)) for mark in marks)
    return likely.fill_null(other)


def is_vague(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(VAGUE)


def anonymous(column: pl.Series) -> pl.Series:
    """Polars takes a name such as "*" or "^a$" for a pattern, so no work is done under the user's names."""
    return column.alias("value")


def as_text(column: pl.Series) -> pl.Series:
    return anonymous(column).cast(pl.String)


def by_value(text: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """convert(text), with each distinct value converted once."""
    distinct = text.drop_nulls().unique()
    converted = convert(distinct)
    if distinct.is_empty():
        return pl.repeat(None, len(text), dtype=converted.dtype, eager=True)
    return text.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)


def values(column: pl.Series, reading: Reading, options: Options = DEFAULTS) -> np.ndarray:
    """The column in float64, with NaN where it is missing or cannot be read."""
    column = anonymous(column)
    if column.dtype.is_temporal():
        return _days(column).to_numpy()
    if not column.dtype.is_numeric():
        return by_value(as_text(column), lambda text: parse(cleaned(text, options), reading, options)).to_numpy()
    if options.missing:
        codes = _missing_numbers(options).cast(pl.Float32 if column.dtype == pl.Float32 else pl.Float64)
        column = _unless(column.cast(codes.dtype).is_in(codes.to_list()), column)
    if column.has_nulls() or column.dtype.is_decimal():
        column = column.cast(pl.Float64)
    return column.to_numpy().astype(np.float64, copy=False)


def on_clock(column: pl.Series, zone: str) -> pl.Series:
    """A column of dates, with the moments that state their own zone moved to this one."""
    if column.dtype.is_integer():  # as pandas reads 20240131
        return column.cast(pl.String)
    if zone and column.dtype == pl.String and re.search(r":\d\d.*(Z|[+-]\d\d:?\d\d)$", str(column.max())):
        with suppress(pl.exceptions.PolarsError):  # the survey names what cannot be read
            column = cleaned(column).str.to_datetime(time_zone=zone)
    return column.dt.convert_time_zone(zone) if zone and zone_of(column) else column


def zone_of(column: pl.Series) -> str:
    return column.dtype.time_zone or "" if isinstance(column.dtype, pl.Datetime) else ""


def parse(text: pl.Series, reading: Reading, options: Options = DEFAULTS) -> pl.Series:
    """Cleaned text as floats, null where it does not fit the reading."""
    parsed = _dates(text, reading.style, options.century_end) if reading.kind == "date" else _numbers(text, reading)
    return _unless(parsed.is_infinite() | parsed.is_nan(), parsed)


def unit_of(text: str) -> str:
    """The currency sign before a number, or the unit after it."""
    found = pl.Series([text]).str.extract_groups(r"^[-+(]?(\p{Sc})|^[-+−(]?[\d.,' ]*\d ?([\p{L}\p{Sc}%°][^\d()]*)$")
    return next(filter(None, found[0].values()), "")


def _unless(condition: pl.Series, series: pl.Series) -> pl.Series:
    return series.set(condition.fill_null(False), None) if condition.any() else series


def _numbers(text: pl.Series, reading: Reading) -> pl.Series:
    if reading.unit:
        text = _unless(~text.str.contains(reading.unit, literal=True), text)
        text = text.str.replace(reading.unit, "", literal=True).str.strip_chars()
    if reading.style == "comma":
        text = text.str.replace_many([".", ","], [",", "."])
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    signed = text.str.replace(r"^(?:[−–](.+)|\((.+)\)|(.+)-)$", "-$1$2$3")
    grouped = signed.str.contains(r"^[-+]?[1-9]\d{0,2}(?:[,' ’]\d{3}|(?:,\d\d)+,\d{3})+(?:\.\d*)?$")
    bare = signed.str.replace_all(r"[,' ’]", "").zip_with(grouped.fill_null(False), signed)
    return bare.cast(pl.Float64, strict=False)


def _dates(text: pl.Series, style: str, last_year: int) -> pl.Series:
    if re.match(r"\d{4}-\d\d-\d\d.\d", str(text.first())):  # as programs write them; this is ten times faster
        for form in ISO_FORMATS:
            if (moments := text.str.to_datetime(form, strict=False)).count() == text.count():
                return _days(moments)
    text = text.str.to_lowercase().str.replace(r"^(\d{8})t(\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4")
    time = text.str.extract_groups(TIME).struct.unnest()
    hour, minute, second = (time[group].cast(pl.Float64, strict=False) for group in "123")
    hour = hour.zip_with(time["4"].is_null(), hour % 12 + 12 * (time["4"] == "pm").cast(pl.Float64))
    seconds = 3600 * hour + 60 * minute + second.fill_null(0)
    day = text.str.replace(TIME, "")
    days = by_value(day, lambda each: _calendar_days(each, style, last_year))
    duration = ((day == "") | day.str.contains(DAYS)) & seconds.is_not_null()
    whole_days = day.str.extract(DAYS).cast(pl.Float64, strict=False).fill_null(0.0)
    return whole_days.zip_with(duration.fill_null(False), days) + seconds.fill_null(0) / DAY


def _calendar_days(text: pl.Series, style: str, last_year: int) -> pl.Series:
    if text.str.contains(ANY_PERIOD).any():
        for period, first_day in PERIODS.items():
            text = text.str.replace(period, first_day)
    text = text.str.replace(rf"({MONTHS})[a-z]*", "$1").str.replace_all(r"[-/., ]+", "-").str.strip_chars("-")
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for shape, form in DATE_FORMATS.items():
        if (fits := text.str.contains(f"^{shape}$")).any():
            form = form.format(short=ORDERS[style], long=ORDERS[style].replace("-%y", "-%Y"))
            dates = text.str.to_date(form, strict=False)
            if "%y" in form:
                centuries = (last_year - dates.dt.year()) // 100
                dates = dates.dt.offset_by((100 * centuries).cast(pl.String) + "y")
            days = dates.cast(pl.Float64).zip_with(fits, days)
    return days


def _days(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Time:
        return column.cast(pl.Int64) / (1e9 * DAY)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / (1e6 * DAY)
    moments = column.cast(pl.Datetime) if column.dtype == pl.Date else column.dt.replace_time_zone(None)
    return moments.dt.epoch("us") / (1e6 * DAY)
