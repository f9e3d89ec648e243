"""Telling the formats apart, by their content."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from thalweg.tables.options import Expected, Options
from thalweg.tables.read import libsvm, rewriting
from thalweg.tables.read.columnar import open_parquet
from thalweg.tables.read.dialect import find_separator, head_of, open_delimited
from thalweg.tables.read.excel import is_workbook, sheet_as_csv
from thalweg.tables.read.rewriting import rewritten
from thalweg.tables.read.streams import File, scan


def open_file(file: File, options: Options, expected: Expected) -> tuple[list[Any], dict[str, Any]]:
    """The file's sources, and what a `Table` is to know of them."""
    with file.open() as stream:
        if stream.read(4) == b"PAR1":
            sources, categorical = open_parquet(file)
            return sources, {"format": "Parquet", "categorical": categorical}
    if is_workbook(file):
        options = replace(options, separator=",", quote='"')
        file, remarks = sheet_as_csv(file, options.sheet)
        return _open_rewritten(file, options, expected, remarks=remarks)
    scanned = scan(file, options.encoding)
    encoding = scanned.encoding
    head = head_of(file, encoding, options.skip)
    remarks = [f"Read as {encoding}, since it is not UTF-8. If text looks wrong, give --encoding."]
    remarks *= encoding == "cp1252" and not options.encoding
    if rewriting.is_arff(head):
        with file.text(encoding) as lines:
            nominal = {name for name, levels in rewriting.arff_attributes(lines).items() if levels}
        options = replace(options, separator=",", quote='"', header=True, footer=0)
        file = rewritten(file, encoding, rewriting.split_arff, ",")
        return _open_rewritten(file, options, expected, categorical=nominal, remarks=remarks)
    if not options.separator and libsvm.is_libsvm(head):
        return [libsvm.LibsvmFile(file, encoding, options.shift or 0)], {"format": "LIBSVM"}
    separator = options.separator or find_separator(head[options.skip :], expected)
    options = replace(options, separator=separator)
    quote_after_space = re.compile(re.escape(separator) + ' +"[^"]')
    if head and rewriting.EUROSTAT_HEADER.match(head[0]):
        split: Any = rewriting.split_eurostat
        options = replace(options, header=True)
        remarks.append("The letters with which Eurostat flags values, as in '51.2 p', are ignored.")
    elif separator == " " or options.quote not in (None, '"') or any(map(quote_after_space.search, head)):
        split = partial(rewriting.split_text, separator=separator, quote=options.quote)
    else:
        return _described(open_delimited(file, scanned, head, options, expected), remarks=remarks)
    options = replace(options, separator=separator.replace(" ", "\t"))
    return _open_rewritten(rewritten(file, encoding, split, str(options.separator)), options, expected, remarks=remarks)


def _open_rewritten(file: File, options: Options, expected: Expected, **facts: Any) -> tuple[list[Any], dict[str, Any]]:
    head = head_of(file, "utf-8", options.skip)
    return _described(open_delimited(file, scan(file, "utf-8"), head, options, expected), **facts)


def _described(source: Any, **facts: Any) -> tuple[list[Any], dict[str, Any]]:
    facts |= {"has_header": source.header is not None, "separator": source.separator, "decimal": source.shown}
    return [source], {"format": "text", **facts}
