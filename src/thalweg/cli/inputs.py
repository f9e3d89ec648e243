"""From a command's arguments to the table that it reads."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from math import inf
from pathlib import Path
from typing import Any

from thalweg.cli.arguments import UsageError
from thalweg.tables.infer.meaning import Wishes
from thalweg.tables.machine import Machine
from thalweg.tables.options import Expected, Options, listed, matching, quoted
from thalweg.tables.read.table import Table, open_table
from thalweg.tables.roles import ROLES
from thalweg.tables.training import Training, prepare

BY_COLUMN = ("decimal", "dates", "missing")


def reading_options(args: Namespace) -> Options:
    """A value of the form COLUMN=VALUE is for that column alone."""
    shared = {each.name for each in fields(Options)}.intersection(vars(args)).difference(BY_COLUMN)
    given = {name: getattr(args, name) for name in shared}
    own: dict[str, dict[str, Any]] = {}
    for option in BY_COLUMN:
        for text in getattr(args, option):
            column, _, value = text.rpartition("=") if text.strip("=") == text else ("", "", text)
            settings = own.setdefault(column, {}) if column else given
            settings[option] = [*settings.get(option, ()), value] if option == "missing" else value
    return Options(**given, own=own)


def columns(table: Table, given: Sequence[str]) -> list[str]:
    """Each of `given` is a column or, unless one has that very name, a list with commas."""
    return [
        table.column(name) for each in given for name in ([each] if matching(each, table.names) else each.split(","))
    ]


def read_training(args: Namespace, paths: Sequence[Path], task: str | None, machine: Machine) -> Training:
    options = reading_options(args)
    by_name = args.target and args.target.lower() != "last"
    table = open_table(paths, options, Expected([args.target] if by_name else []))
    if table.format == "LIBSVM":
        for option in ("columns", "drop", "categorical", "numeric", *ROLES):
            if getattr(args, option):
                raise UsageError(f"A LIBSVM file is used as it is, without --{option}.")
        return prepare(table, Wishes("label", task), [], options, machine)
    if args.target is None:
        raise UsageError(f"Say which column to predict, with --target. There are {listed(table.names, 12)}.")
    categorical = frozenset(columns(table, args.categorical))
    numeric = frozenset(columns(table, args.numeric))
    target = table.column(args.target)
    task = task or ("classification" if target in categorical else "regression" if target in numeric else None)
    # Without a penalty, rounding would make dependent columns look independent.
    double = args.model == "linear" or args.alpha == 0 or inf == args.C
    wishes = Wishes(target, task, categorical, numeric, double, _roles(args, table, target))
    dropped = set(columns(table, args.drop))
    if args.columns:
        dropped |= set(table.names) - {target, *columns(table, args.columns)}
    return prepare(table, wishes, dropped, options, machine)


def _roles(args: Namespace, table: Table, target: str) -> dict[str, str]:
    roles = {role: table.column(getattr(args, role)) for role in ROLES if getattr(args, role) is not None}
    for role, name in roles.items():
        if name == target:
            raise UsageError(f"--{role} cannot be the target, {quoted(name)}.")
    return roles
