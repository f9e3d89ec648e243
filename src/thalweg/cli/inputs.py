"""From a command's arguments to its files: those it reads, and those it may write."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from math import inf
from pathlib import Path

from thalweg.cli.arguments import UsageError
from thalweg.files.machine import Machine
from thalweg.files.meaning import Wishes
from thalweg.files.model_file import is_model_file
from thalweg.files.options import Options, listed, matching
from thalweg.files.table import Table, open_table
from thalweg.files.training import Training, prepare
from thalweg.solve.progress import progress_bar

Show = Callable[[float, str], None]
PICTURES = (".png", ".svg", ".pdf", ".jpg")


@contextmanager
def progress(title: str) -> Iterator[Show]:
    with progress_bar(sys.stderr.isatty(), title) as show:
        yield show


def reading_options(args: Namespace) -> Options:
    return Options(**{each.name: getattr(args, each.name) for each in fields(Options)})


def columns(table: Table, given: Sequence[str]) -> list[str]:
    """Each of `given` is a column or, unless one has that very name, a list with commas."""
    return [
        table.column(name) for each in given for name in ([each] if matching(each, table.names) else each.split(","))
    ]


def read_training(args: Namespace, paths: Sequence[Path], task: str | None, machine: Machine) -> Training:
    options = reading_options(args)
    by_name = args.target and not args.target.isdecimal() and args.target.lower() != "last"
    table = open_table(paths, options, [args.target] if by_name else [])
    if table.format == "LIBSVM":
        if args.drop or args.categorical or args.numeric:
            raise UsageError("A LIBSVM file is used as it is, without --drop, --categorical or --numeric.")
        return prepare(table, Wishes("label", task), [], options, machine)
    if args.target is None:
        raise UsageError(f"Say which column to predict, with --target. There are {listed(table.names, 12)}.")
    categorical, numeric = (frozenset(columns(table, args.categorical)), frozenset(columns(table, args.numeric)))
    target = table.column(args.target)
    task = task or ("classification" if target in categorical else "regression" if target in numeric else None)
    # Without a penalty, rounding would make dependent columns look independent.
    double = getattr(args, "model", None) == "linear" or args.alpha == 0 or inf == args.C
    wishes = Wishes(target, task, categorical, numeric, double)
    return prepare(table, wishes, columns(table, args.drop), options, machine)


def check_output(out: str, inputs: Sequence[Path], model: bool = False) -> None:
    """Refuse, before any work, a path that cannot be written or whose content would be missed."""
    path = Path(out)
    if path.is_dir():
        raise ValueError(f"{out} is a folder. Give the name of a file.")
    if any(path.resolve() == each.resolve() or (path.exists() and path.samefile(each)) for each in inputs):
        raise ValueError(f"{out} is also one of this command's other files, and would be lost. Give another name.")
    if path.exists() and not path.is_file():
        return
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"{out} cannot be written, because the folder {folder} does not exist.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"{out} cannot be written: permission denied.")
    if path.exists() and path.stat().st_size and is_model_file(path) != model:
        kind = "is not a model file" if model else "is a model file"
        raise ValueError(f"{out} exists and {kind}, so it was left alone. Remove it, or give another name.")


def check_picture(out: str, inputs: Sequence[Path]) -> None:
    if Path(out).suffix.lower() not in PICTURES:
        raise UsageError(f"The picture's name, {out}, must end in one of {', '.join(PICTURES)}.")
    check_output(out, inputs)
