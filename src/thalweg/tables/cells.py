"""What the text of a cell can mean: nothing, a number, a date or a label."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thalweg.tables.arrays import as_floats, as_mask, as_text, by_value, is_text, is_typed, matches
from thalweg.tables.dates import MONTHS, typed_days, written_days, zone_of
from thalweg.tables.options import Options

FEW = 20  # distinct values, up to which whole numbers may be classes and text is never an identifier
MISSING = ("", "na", "n/a", "#n/a", "?", "nan", "null", "<na>", "nat", "\\n")
# Missing where numbers or dates are expected. Among labels they are labels.
VAGUE = (
    *("none", "missing", "unknown", "n.a.", "-", "--", "–", "—", ".", "..", "...", "…", ":"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
STYLES = {"number": ("point", "comma"), "date": ("day-first", "month-first", "year-first")}
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# What every number and date has: a digit with no word before it, unless that is a month or a quarter.
FIGURE = re.compile(rf"(?i)^\W*\d|^q[1-4]\W?\d{{4}}|^\W*({MONTHS}).*\d")
# The currency sign before a number, or the unit after it.
UNIT = r"^[-+(]?(?P<before>\p{Sc})|^[-+−(]?[\d.,' ]*\d ?(?P<after>[\p{L}\p{Sc}%°][^\d()]*)$"
TRIAL = 16  # cells that are cast first, since a cast that fails on many is slow
DEFAULTS = Options()


class Reading(NamedTuple):
    """One way to take a column as numbers. Dates become days since 1970, by the clock on the wall."""

    kind: str = "number"
    style: str = "point"
    unit: str = ""  # written beside every number


def cleaned(text: pa.Array, options: Options = DEFAULTS) -> pa.Array:
    """Without the differences that nobody means, and null where it is missing."""
    if pc.string_is_ascii(text).false_count:
        text = pa.array([cell and unicodedata.normalize("NFKC", cell) for cell in text.to_pylist()], pa.string())
    text = pc.utf8_trim(text, " \t\r\n\0\ufeff\u200b")
    absent = is_among(text, [*MISSING, *options.missing])
    if options.missing:  # a number is missing however it is spelt
        absent |= np.isin(_any_numbers(text, options), _missing_numbers(options))
    return pc.if_else(absent, None, text) if absent.any() else text


def is_among(text: pa.Array, words: Iterable[str]) -> np.ndarray:
    """In any letter case."""
    return as_mask(pc.is_in(pc.utf8_lower(text), pa.array([word.strip().lower() for word in words], pa.string())))


def values(column: pa.Array, reading: Reading, options: Options = DEFAULTS) -> np.ndarray:
    """The column in float64, with NaN where it is missing or cannot be read."""
    if not is_typed(column):
        return by_value(column, lambda text: parse(cleaned(text, options), reading, options))
    if pa.types.is_temporal(column.type):
        return typed_days(column)
    numbers = as_floats(column)
    if not options.missing:
        return numbers
    codes = _missing_numbers(options).astype(np.float32 if column.type == pa.float32() else np.float64)
    return np.where(np.isin(numbers, codes), np.nan, numbers)


def on_clock(column: pa.Array, zone: str) -> pa.Array:
    """A column of dates, with the moments that state their own zone moved to this one."""
    if pa.types.is_integer(column.type):  # as pandas reads 20240131
        return as_text(column)
    if zone and zone_of(column):
        return column.cast(pa.timestamp(column.type.unit, zone))
    if zone and is_text(column):
        with suppress(pa.ArrowInvalid):  # they state no zone, or the survey will name what cannot be read
            return pc.replace_substring(cleaned(column), " +", "+").cast(pa.timestamp("ns", zone))
    return column


def parse(text: pa.Array, reading: Reading, options: Options = DEFAULTS) -> np.ndarray:
    """Cleaned text as floats, with NaN where it does not fit the reading."""
    if reading.kind == "date":
        return written_days(text, reading.style, options.century_end)
    numbers = _numbers(text, reading)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def unit_of(text: str) -> str:
    return "".join((pc.extract_regex(text, UNIT).as_py() or {}).values())


def plain_numbers(text: pa.Array, style: str = "point") -> np.ndarray:
    """NaN where there is more than a sign, digits, a decimal mark and an exponent."""
    text = _with_point(text, style)
    with suppress(pa.ArrowInvalid):
        as_floats(text[:TRIAL])
        return as_floats(text)
    return as_floats(pc.if_else(matches(text, NUMBER), text, None))


def _with_point(text: pa.Array, style: str) -> pa.Array:
    """Points between thousands become underscores."""
    return pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".") if style == "comma" else text


def _numbers(text: pa.Array, reading: Reading) -> np.ndarray:
    if reading.unit:
        bare = pc.utf8_trim_whitespace(pc.replace_substring(text, reading.unit, "", max_replacements=1))
        text = pc.if_else(pc.match_substring(text, reading.unit), bare, None)
    plain = plain_numbers(text, reading.style)
    if np.isnan(plain).sum() == text.null_count or not matches(text, r"[-−–(,.' ’]").any():
        return plain
    text = pc.replace_substring_regex(_with_point(text, reading.style), r"^(?:[−–](.+)|\((.+)\)|(.+)-)$", r"-\1\2\3")
    gap = "[_' ’]" if reading.style == "comma" else "[,' ’]"
    groups = rf"({gap}\d{{3}}|([,_]\d\d)+[,_]\d{{3}})+"  # the second kind is India's
    grouped = matches(text, rf"^[-+]?[1-9]\d{{0,2}}{groups}(\.\d*)?$")
    return plain_numbers(pc.if_else(grouped, pc.replace_substring_regex(text, gap, ""), text))


def _missing_numbers(options: Options) -> np.ndarray:
    return _any_numbers(pa.array([word.strip() for word in options.missing]), DEFAULTS)


def _any_numbers(text: pa.Array, options: Options) -> np.ndarray:
    """By the file's decimal mark or, where that does not fit, by the other."""
    marks = sorted(STYLES["number"], key=lambda mark: mark != (options.decimal or options.likely_decimal))
    likely, other = (_numbers(text, Reading("number", mark)) for mark in marks)
    return np.where(np.isnan(likely), other, likely)
