"""Rows as lines of text. In CSV and TSV, neither a spreadsheet nor a terminal acts on a cell's text."""

import json
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.cli.terminal import printable

SPACE = r"[\s\v\x85\p{Z}]"  # Arrow's \s is of ASCII alone
# What a spreadsheet would run. A sign before one number, or before letters alone as in "+ve", can do nothing.
FORMULA = rf"^{SPACE}*([=@＝＠]|[-+].|[-+]\s)"
HARMLESS = rf"^{SPACE}*[-+]([\d.,]+([eE][-+]?\d+)?%?|[\p{{L}} ]*){SPACE}*$"
# The same where a spreadsheet cuts a cell in two. A quote there would throw it off for the cells that follow.
FORMULA_AFTER_CUT = r'([{cuts}]{space}*)([=@＝＠"]|[-+][\d.,]*[^\d.,"{cuts}])'
SEPARATORS = ",;\t"

has = pc.match_substring_regex


class Delimited:
    """Turns tables into lines. `marked` counts the cells that were given an apostrophe."""

    def __init__(self, separator: str, verbatim: bool, terminal: bool) -> None:
        self.separator = separator
        self.verbatim = verbatim
        self.terminal = terminal
        self.marked = 0
        self.after_cut = FORMULA_AFTER_CUT.format(cuts=SEPARATORS.replace(separator, "") + r"\r\n", space=SPACE)
        self.needs_quotes = rf'^$|["\r\n{separator}]|{self.after_cut}'

    def header(self, names: list[str]) -> bytes:
        return self.lines(pa.table([[name] for name in names], names))

    def lines(self, table: pa.Table) -> bytes:
        cells = (self._cells(column.combine_chunks(), first=j == 0) for j, column in enumerate(table.columns))
        return _as_lines(_joined(cells, self.separator))

    def _cells(self, column: pa.Array, first: bool) -> pa.Array:
        if _is_number(column):
            return column.cast(pa.string())
        encoded = column.cast(pa.string()).dictionary_encode()
        text = encoded.dictionary
        if self.terminal:
            text = pa.array(map(printable, text.to_pylist()), pa.string())
        plain = self._quoted(text)
        if self.verbatim or not has(text, f"{FORMULA}|{self.after_cut}").true_count:
            return plain.take(encoded.indices)
        runs = pc.and_not(has(text, FORMULA), has(text, HARMLESS))
        safe = self._quoted(pc.if_else(runs, _joined(["'", text]), text))
        # A spreadsheet that splits at another separator heeds the quotes of a line's first cell only.
        if not first:
            safe = pc.replace_substring_regex(safe, self.after_cut, r"\1'\2")
        self.marked += pc.not_equal(safe, plain).take(encoded.indices).true_count
        return safe.take(encoded.indices)

    def _quoted(self, text: pa.Array) -> pa.Array:
        quoted = _joined(['"', pc.replace_substring(text, '"', '""'), '"'])
        return pc.if_else(has(text, self.needs_quotes), quoted, text)


def json_lines(table: pa.Table) -> bytes:
    """An object for each row."""
    members = (
        _joined(
            [
                f"{json.dumps(name, ensure_ascii=False)}:",
                _json_values(column.combine_chunks()).fill_null("null"),
            ]
        )
        for name, column in zip(table.column_names, table.columns, strict=True)
    )
    return _as_lines(_joined(["{", _joined(members, ","), "}"]))


def _json_values(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), text, None)
    if _is_number(column) or pa.types.is_boolean(column.type):
        return text
    encoded = text.dictionary_encode()
    distinct = map(json.JSONEncoder(ensure_ascii=False).encode, encoded.dictionary.to_pylist())
    return pa.array(distinct, pa.string()).take(encoded.indices)


def _is_number(column: pa.Array) -> bool:
    return pa.types.is_floating(column.type) or pa.types.is_integer(column.type)


def _joined(parts: Iterable[pa.Array | str], separator: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, separator, null_handling="replace")


def _as_lines(rows: pa.Array) -> bytes:
    """Arrow stores a new array's strings end to end."""
    return _joined([rows, "\n"]).buffers()[2].to_pybytes()
