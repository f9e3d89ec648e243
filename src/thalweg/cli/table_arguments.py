"""The arguments that say which table to read, and how."""

import codecs
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from math import inf
from typing import Any

DATA = "a CSV, Excel, Parquet, ARFF or LIBSVM file, compressed or not; or several, a folder, or a pattern"


def add_question(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="DATA", nargs="+", help=DATA)
    add("-t", "--target", metavar="COLUMN", help="what to predict: a name, a number from 1, or 'last'")
    add("--task", choices=("classification", "regression"), help="default: judged from the target")
    add = command.add_argument_group("columns").add_argument
    add("--columns", **column_list("learn from these alone"))
    add("--drop", **column_list("leave these out"))
    add("--categorical", **column_list("take these as categories"))
    add("--numeric", **column_list("take these as numbers, even if they look like identifiers"))
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add("--offset", metavar="COLUMN", help="a known amount that is added to each row's score")
    add("--exposure", metavar="COLUMN", help="what a count is proportional to, such as years insured")
    add("--group", metavar="COLUMN", help="hold out whole groups of rows, such as all of one patient's")
    add("--time", metavar="COLUMN", help="hold out the latest rows, by these dates or numbers")


def add_reading(command: ArgumentParser) -> None:
    group = command.add_argument_group("reading (needed only where the file is ambiguous)")
    add = group.add_argument
    add("--separator", "--sep", type=_separator, metavar="CHAR", help="one character, 'tab' or 'space'")
    add("--quote", type=_quote, metavar="CHAR", help="what encloses cells: one character, or 'none'")
    add("--sheet", metavar="NAME", help="the sheet of a workbook: a name, or a number from 1")
    add("--member", metavar="NAME", help="the files to read in a zip archive: a name or a pattern")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1250 or shift_jis")
    add("--header", action="store_true", default=None, help="the first row holds the column names")
    add("--no-header", action="store_false", dest="header", default=None, help="the first row holds data")
    add("--skip", type=number_from(0, kind=int), default=0, metavar="N", help="lines to pass over at the top")
    add("--footer", type=number_from(0, 1000, int), metavar="N", help="lines to pass over at the end")
    add("--decimal", **_by_column("the decimal mark", "point", "comma"))
    add("--dates", **_by_column("the order in dates such as 01/02/03", "day-first", "month-first", "year-first"))
    add("--last-year", type=number_from(100, 9999, int), metavar="YEAR", help="the latest that two digits stand for")
    add("--missing", action="append", default=[], metavar="[COLUMN=]TEXT", help="one more way to write a missing value")
    add("--shift", type=int, choices=(-1, 0, 1), help="what to add to each index of a LIBSVM file")


def _by_column(purpose: str, *choices: str) -> dict[str, Any]:
    def choice(text: str) -> str:
        if text.rpartition("=")[2] not in choices or text.startswith("="):
            raise ArgumentTypeError(f"give {' or '.join(choices)}, with COLUMN= before it for one column alone")
        return text

    purpose += f": {', '.join(choices)}"
    return {"action": "append", "default": [], "type": choice, "metavar": "[COLUMN=]STYLE", "help": purpose}


def column_list(purpose: str) -> dict[str, Any]:
    return {"action": "append", "default": [], "metavar": "A,B", "help": purpose}


def number_from(low: float, high: float = inf, kind: type = float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= (value := kind(text)) <= high:
            raise ArgumentTypeError(f"it must be {f'{low} or more' if high == inf else f'from {low} to {high}'}")
        return value

    number.__name__ = "whole number" if kind is int else "number"  # argparse's word for it in errors
    return number


def _separator(text: str) -> str:
    character = {"tab": "\t", r"\t": "\t", "space": " "}.get(text.lower(), text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ArgumentTypeError("give one character, 'tab' or 'space'")
    return character


def _quote(text: str) -> str:
    if text not in ("none", '"', "'"):
        raise ArgumentTypeError("give a double quote, a single quote or 'none'")
    return text.replace("none", "")


def _encoding(text: str) -> str:
    try:
        "a".encode(text)  # some codecs are not for text
    except (LookupError, ValueError) as error:
        raise ArgumentTypeError(f"{text!r} is not an encoding of text, such as cp1250") from error
    return codecs.lookup(text).name
