"""The arguments that say which table to read, and how."""

import codecs
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from math import inf
from typing import Any

DATA = "a CSV, TSV, Parquet or LIBSVM file, compressed or not; or several, a folder, or a pattern"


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
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1250 or shift_jis")
    add("--header", action="store_true", default=None, help="the first row holds the column names")
    add("--no-header", action="store_false", dest="header", default=None, help="the first row holds data")
    add("--skip", type=number_from(0, kind=int), default=0, metavar="N", help="lines to pass over at the top")
    add("--decimal", choices=("point", "comma"), help="the decimal mark")
    add("--dates", choices=("day-first", "month-first"), help="the order in dates such as 01/02/2024")
    add("--missing", action="append", default=[], metavar="TEXT", help="one more way to write a missing value")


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


def _encoding(text: str) -> str:
    try:
        "a".encode(text)  # some codecs are not for text
    except (LookupError, ValueError) as error:
        raise ArgumentTypeError(f"{text!r} is not an encoding of text, such as cp1250") from error
    return codecs.lookup(text).name
