"""Cells of CSV and TSV, written so that neither a spreadsheet nor a terminal acts on their text."""

import polars as pl

from thalweg.cli.terminal import printable
from thalweg.tables.infer.cells import as_text

# What a spreadsheet would run. A sign before one number, or before letters alone as in "+ve", can do nothing.
FORMULA = r"^\s*([=@＝＠]|[-+].|[-+]\s)"
HARMLESS = r"^\s*[-+]([\d.,]+([eE][-+]?\d+)?%?|[\p{L} ]*)\s*$"
# The same where a spreadsheet cuts a cell in two. A quote there would throw it off for the cells that follow.
FORMULA_AFTER_CUT = r'([{cuts}]\s*)([=@＝＠"]|[-+][\d.,]*[^\d.,"{cuts}])'
SEPARATORS = ",;\t"
TEXTUAL = (pl.String, pl.Categorical, pl.Enum)


class Delimited:
    """Turns frames into lines. `marked` counts the cells that were given an apostrophe."""

    def __init__(self, separator: str, verbatim: bool, terminal: bool) -> None:
        self.separator = separator
        self.verbatim = verbatim
        self.terminal = terminal
        self.marked = 0
        self.after_cut = FORMULA_AFTER_CUT.format(cuts=SEPARATORS.replace(separator, "") + r"\r\n")
        self.needs_quotes = rf'^$|["\r\n{separator}]|{self.after_cut}'

    def header(self, names: list[str]) -> bytes:
        cells = [*self._cells(pl.Series(names[:1]), first=True), *self._cells(pl.Series(names[1:]), first=False)]
        return f"{self.separator.join(cells)}\n".encode()

    def lines(self, frame: pl.DataFrame) -> bytes:
        columns = {
            str(j): self._cells(column, first=j == 0) if column.dtype in TEXTUAL else column
            for j, column in enumerate(frame)
        }
        return (
            pl.DataFrame(columns)
            .write_csv(include_header=False, separator=self.separator, quote_style="never")
            .encode()
        )

    def _cells(self, column: pl.Series, first: bool) -> pl.Series:
        text = as_text(column)
        if not text.str.contains(rf"{FORMULA}|{self.needs_quotes}|\p{{C}}").any():
            return text
        if self.terminal:
            text = pl.Series([cell and printable(cell) for cell in text], dtype=pl.String)
        plain = self._quoted(text)
        if self.verbatim:
            return plain
        runs = text.str.contains(FORMULA) & ~text.str.contains(HARMLESS)
        safe = self._quoted(("'" + text).zip_with(runs.fill_null(False), text))
        # A spreadsheet that splits at another separator heeds the quotes of a line's first cell only.
        if not first:
            safe = safe.str.replace_all(self.after_cut, "${1}'${2}")
        self.marked += int((safe != plain).sum())
        return safe

    def _quoted(self, text: pl.Series) -> pl.Series:
        quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
        return quoted.zip_with(text.str.contains(self.needs_quotes).fill_null(False), text)
