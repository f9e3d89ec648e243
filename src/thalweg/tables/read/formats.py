"""Telling the formats apart, by their content."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from thalweg.tables.options import Expected, Options
from thalweg.tables.read import libsvm, rewriting
from thalweg.tables.read.columnar import open_parquet
from thalweg.tables.read.dialect import find_separator, head_of, open_delimited
from thalweg.tables.read.excel import is_workbook, open_sheet
from thalweg.tables.read.source import Source
from thalweg.tables.read.streams import File, scan


def open_file(file: File, options: Options, expected: Expected) -> list[Source]:
    with file.open() as stream:
        if stream.read(4) == b"PAR1":
            return open_parquet(file)
    return [open_sheet(file, options, expected) if is_workbook(file) else _open_text(file, options, expected)]


def _open_text(file: File, options: Options, expected: Expected) -> Source:
    scanned = scan(file, options.encoding)
    encoding = scanned.encoding
    head = head_of(file, encoding, options.skip)
    if not options.separator and libsvm.is_libsvm(head):
        return libsvm.LibsvmFile(encoding, options.shift or 0, file=file, names=libsvm.NAMES, format="LIBSVM")
    notes = [f"Read as {encoding}, since it is not UTF-8. If text looks wrong, give --encoding."]
    notes *= encoding == "cp1252" and not options.encoding
    separator = options.separator or find_separator(head[options.skip :], expected)
    options = replace(options, separator=separator.replace(" ", "\t"))
    quote_after_space = re.compile(re.escape(separator) + ' +"[^"]')
    nominal = set()
    split: Any = None
    if rewriting.is_arff(head):
        with file.text(encoding) as lines:
            nominal = {name for name, levels in rewriting.arff_attributes(lines).items() if levels}
        split = rewriting.split_arff
        options = replace(options, separator=",", quote='"', header=True, footer=0)
    elif head and rewriting.EUROSTAT_HEADER.match(head[0]):
        split = rewriting.split_eurostat
        options = replace(options, header=True)
        notes.append("The letters with which Eurostat flags values, as in '51.2 p', are ignored.")
    elif separator == " " or options.quote not in (None, '"') or any(map(quote_after_space.search, head)):
        split = partial(rewriting.split_text, separator=separator, quote=options.quote)
    if split:
        file = rewriting.rewritten(file, encoding, split, str(options.separator))
        scanned = scan(file, "utf-8")
        head = head_of(file, "utf-8", options.skip)
    source = open_delimited(file, scanned, head, options, expected)
    return replace(source, categorical=nominal, notes=source.notes + notes)
