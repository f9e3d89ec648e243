"""Text formats that Arrow cannot parse. Each is rewritten, as it is read, into delimited text that it can."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from thalweg.tables.options import quoted
from thalweg.tables.read.streams import Blocks, File

Rows = Iterator[list[str]]
RUN = 1000  # rows that are written at once
ARFF_WORD = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
ARFF_VALUE = re.compile(rf"\s*({ARFF_WORD}|[^,]*?)\s*(?:,|$)")
ARFF_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({ARFF_WORD}|[^\s{{]+)\s*(.*)")
ARFF_ENTRY = re.compile(rf"(\d+)\s+({ARFF_WORD}|[^,}}\s]+)")
EUROSTAT_HEADER = re.compile(r"(?i)[\w,]+\\(time|time_period|geo)\t")
EUROSTAT_FLAG = re.compile(r"^(-?[\d.]+|:) [a-z@]*$", re.IGNORECASE)


def rewritten(file: File, encoding: str, split: Callable[[Iterable[str]], Rows], separator: str) -> File:
    """In UTF-8, with this separator. `split` turns the file's lines into rows."""
    return replace(file, rewritten=partial(_blocks, file, encoding, split, separator))


def _blocks(file: File, encoding: str, split: Callable[[Iterable[str]], Rows], separator: str) -> Blocks:
    with file.text(encoding) as lines:
        rows = split(line.removeprefix("\ufeff") for line in lines)
        while run := list(islice(rows, RUN)):
            text = io.StringIO()
            csv.writer(text, delimiter=separator).writerows(run)
            yield text.getvalue().encode()


def split_text(lines: Iterable[str], separator: str, quote: str | None, strict: bool = False) -> Rows:
    """Spaces may come before a quote. A space as the separator is any run of spaces and tabs, as R reads it."""
    if separator == " ":
        lines = (line.replace("\t", " ").replace('\\"', '""').strip() + "\n" for line in lines)
    quoting: Any = csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL
    return csv.reader(
        lines, delimiter=separator, quotechar=quote or '"', quoting=quoting, skipinitialspace=True, strict=strict
    )


def split_eurostat(lines: Iterable[str]) -> Rows:
    """Without the letters that mark a value as provisional, estimated and so on."""
    for row in split_text(lines, "\t", None):
        yield [EUROSTAT_FLAG.sub(r"\1", cell) for cell in row]


def is_arff(head: Sequence[str]) -> bool:
    return next(_arff_lines(head), "").lower().startswith("@relation")


def arff_attributes(lines: Iterable[str]) -> dict[str, list[str]]:
    """The levels of each attribute, or none if it is not nominal. Reads up to the data."""
    attributes = {}
    for line in _arff_lines(lines):
        if line.lower().startswith("@data"):
            break
        if found := ARFF_ATTRIBUTE.match(line):
            name = _unquoted(found[1])
            kind = found[2]
            if kind.lower().startswith("relational"):
                raise ValueError(f"The ARFF attribute {quoted(name)} is relational, which is not read. Flatten it.")
            attributes[name] = _arff_values(kind[1:].rpartition("}")[0]) if kind.startswith("{") else []
    return attributes


def split_arff(lines: Iterable[str]) -> Rows:
    lines = iter(lines)
    attributes = arff_attributes(lines)
    yield list(attributes)
    unwritten = [levels[0] if levels else "0" for levels in attributes.values()]
    for line in _arff_lines(lines):
        if line.startswith("{"):  # a sparse row
            entries = {int(j): _unquoted(value) for j, value in ARFF_ENTRY.findall(line)}
            if max(entries, default=0) >= len(unwritten):
                raise ValueError(f"The ARFF row {quoted(line)} has an index beyond its attributes.")
            yield [entries.get(j, default) for j, default in enumerate(unwritten)]
        else:
            yield _arff_values(line)


def _arff_lines(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in map(str.strip, lines) if line and not line.startswith("%"))


def _arff_values(text: str) -> list[str]:
    return [_unquoted(value) for value in ARFF_VALUE.findall(text.strip()) if value]


def _unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if re.fullmatch(ARFF_WORD, value) else value
