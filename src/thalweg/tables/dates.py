"""Dates, times, periods and durations as days since 1970, by the clock on the wall."""

import re
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thalweg.tables.arrays import as_floats, by_value, matches

MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
TIME = (
    r"(?:^|[t ])(?P<hour>\d+):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"
)
WHOLE_DAYS = re.compile(r"(\d+) days?,?")  # before the time, as Python and pandas write a duration
DATE_LIKE = re.compile(
    rf"(?i)^\d{{1,4}}[-/.]\d\d?[-/.]\d|\d:\d\d|({MONTHS}).*\d|^(\d{{4}}\W?[-qmw]\d\d?|(q\d\W?|\d\d?/)\d{{4}})$"
)
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(T\d{6}Z?)?")
SHORT_DATE = re.compile(r"(\d\d?[-/. ](\d\d?|[A-Za-z]+)[-/. ]|[A-Za-z]+[-'])\d\d\b(?!-)")  # its year has two digits
# Shapes are patterns in which each of these letters stands for a field. A period is its first day.
FIELDS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "Q": r"q(?P<quarter>[1-4])",
    "M": r"(?P<month>\d\d?)",
    "B": rf"(?P<month>{MONTHS})[a-z]*",
    "W": r"w(?P<week>\d\d)",
    "D": r"(?P<day>\d\d?)",
    "_": r"(?:[-/., ]+)",
}
ANY_STYLE = ("Y_M_D", "(?=[0-9]{8}$)YMD", "D_B_Y", "D_B_y", "B_D_Y")
PERIODS = ("Y_(?=..$)M", "M/Y", "Y-?mM", "B_Y", "B[-']y", "Y_?Q", "Q_?Y", "Y-?W")
BY_STYLE = {"day-first": ("D_M_Y", "D_M_y"), "month-first": ("M_D_Y", "M_D_y"), "year-first": ("y_M_D",)}
DAY = 86_400  # seconds
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second


def typed_days(column: pa.Array) -> np.ndarray:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if zone_of(column):
        column = pc.local_timestamp(column)
    return as_floats(column.view(f"int{column.type.bit_width}")) / (TICKS[column.type.unit] * DAY)


def zone_of(column: pa.Array) -> str:
    return column.type.tz or "" if pa.types.is_timestamp(column.type) else ""


def written_days(text: pa.Array, style: str, last_year: int) -> np.ndarray:
    """NaN where the text is no date in that style."""
    if matches(text.drop_null(), r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[:.\d]*Z?)?$").all():  # this is ten times faster
        with suppress(pa.ArrowInvalid):
            return typed_days(pc.utf8_rtrim(text, "Z").cast(pa.timestamp("us")))
    text = pc.utf8_lower(text.fill_null(""))
    text = pc.replace_substring_regex(text, r"^(\d{8})t(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4")
    *clock, half = (field.fill_null("") for field in pc.extract_regex(text, TIME).flatten())
    hour, minute, second = (as_floats(pc.utf8_lpad(field, 1, "0")) for field in clock)
    hour = np.where(matches(half, "m"), hour % 12 + 12 * matches(half, "p"), hour)
    day = pc.replace_substring_regex(text, TIME, "")
    days = by_value(day, lambda each: [_day(cell, style, last_year) for cell in each.to_pylist()])
    # Without a time, nothing is no date, and "3 days" is a number with a unit.
    days[~matches(clock[0], ".") & matches(day, "^$| day")] = np.nan
    return days + (3600 * hour + 60 * minute + second) / DAY


@lru_cache(maxsize=2**17)  # a century of days, in each style
def _day(text: str, style: str, last_year: int) -> float:
    if duration := WHOLE_DAYS.fullmatch(text or "0 days"):
        return float(duration[1])
    if not (found := next(filter(None, (shape.fullmatch(text.strip("-/., ")) for shape in _shapes(style))), None)):
        return np.nan
    fields = {
        name: int(cell) if cell.isdecimal() else 1 + MONTHS.index(cell) // 4 for name, cell in found.groupdict().items()
    }
    year = fields["year"] if len(found["year"]) == 4 else last_year - (last_year - fields["year"]) % 100
    try:
        day = date(year, fields.get("month", 3 * fields.get("quarter", 1) - 2), fields.get("day", 1))
        day = date.fromisocalendar(year, fields["week"], 1) if "week" in fields else day
    except ValueError:
        return np.nan
    return float((day - date(1970, 1, 1)).days)


@cache
def _shapes(style: str) -> list[re.Pattern[str]]:
    shapes = (*BY_STYLE[style], *ANY_STYLE, *PERIODS)
    return [re.compile(shape.translate(str.maketrans(FIELDS)), re.ASCII) for shape in shapes]
