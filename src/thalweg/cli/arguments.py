"""The commands' arguments. Nothing heavy is imported here, so that --help answers at once."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any, NoReturn

from thalweg.cli.table_arguments import DATA, add_question, add_reading, column_list, number_from
from thalweg.core.release import RELEASE

MODELS = (
    *("logistic", "svm"),
    *("ridge", "linear", "lasso", "elastic-net", "huber", "poisson", "gamma", "tweedie"),
    "mlp",
)
PICTURE = "the picture: a .png, .svg, .pdf or .jpg file (default: thalweg-{}.png, numbered if that exists)"
MODEL = "a file that 'thalweg fit' saved"
TABLE = "a .csv, .tsv, .json, .jsonl or .parquet file"


class UsageError(Exception):
    pass


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def parser() -> Parser:
    main = Parser(
        "thalweg",
        description="From a table to a model, with a proof of how near the fit is to the best possible.",
        epilog="Start with: thalweg fit data.csv --target COLUMN --out model.thalweg",
    )
    main.add_argument("--version", action="version", version=f"thalweg {RELEASE}")
    commands = main.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, add_arguments, summary in (
        ("fit", _fit, "fit a model to a table, report on it, and save it"),
        ("predict", _predict, "write a saved model's predictions for a table"),
        ("score", _score, "judge a saved model on a table that has the target"),
        ("show", _show, "give every coefficient of a saved model, in the data's units"),
        ("compare", _compare, "race optimization methods on a table, and draw the result"),
        ("demo", _demo, "fit a bundled table beside scikit-learn, and draw a race"),
    ):
        add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return main


def _fit(command: ArgumentParser) -> None:
    add_question(command)
    add = command.add_argument
    add("-o", "--out", metavar="MODEL", help="where to save the model; - is standard output")
    _force(add)
    add("--json", action="store_true", help="report in JSON")
    add("--plot", nargs="?", default=False, metavar="FILE", help="draw the effects and the held-out rows")
    add = command.add_argument_group("the model").add_argument
    models = f"{', '.join(MODELS)} (default: logistic or ridge)"
    add("--model", type=str.lower, choices=MODELS, metavar="NAME", help=models)
    _penalty(add)
    add("--l1-ratio", type=number_from(0, 1), metavar="R", help="the share of the penalty that is L1")
    add("--cv", type=number_from(2, kind=int), metavar="FOLDS", help="choose the penalty by cross-validation")
    add("--balanced", action="store_true", help="give each class the same total weight")
    add("--power", type=number_from(0, 2), metavar="P", help="of tweedie (default: 1.5)")
    add("--hidden", type=_layers, metavar="N,N", help="the sizes of mlp's hidden layers")
    add = command.add_argument_group("the run").add_argument
    add("--tol", type=number_from(0), metavar="T", help="the gap to prove, as a share of the objective (default: 1e-6)")
    add("--max-iter", type=number_from(1, kind=int), metavar="N", help="the limit on iterations, or on mlp's epochs")
    add("--max-time", type=number_from(0), metavar="SECONDS", help="the limit on each fit's time")
    add("--seed", type=number_from(0, 2**32 - 1, int), default=0, metavar="N", help="for the held-out rows and mlp")
    add("--device", help="where to compute, such as cuda")
    add("--scheduler", metavar="ADDRESS", help="a Dask cluster whose workers can read the files")
    add("--memory", type=_size, metavar="SIZE", help="past this, such as 2GB, the data stream from the disk")
    add_reading(command)


def _predict(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("data", metavar="DATA", nargs="+", help=DATA)
    add("-o", "--out", metavar="FILE", help=f"{TABLE} (default: -, CSV on standard output)")
    _force(add)
    add("-p", "--probabilities", "--proba", action="store_true", help="add each class's probability")
    add("--keep", **column_list("copy these columns, such as an identifier, to the output"))
    _verbatim(add)
    add_reading(command)


def _score(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("data", metavar="DATA", nargs="+", help=DATA)
    add("-t", "--target", metavar="COLUMN", help="the true values (default: the column that the model predicts)")
    add("--weights", metavar="COLUMN", help="how much each row counts (default: as in the fit)")
    add("--json", action="store_true", help="report in JSON")
    add_reading(command)


def _show(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("-o", "--out", metavar="FILE", help=f"{TABLE} (default: -, standard output)")
    _force(add)
    _verbatim(add)
    add = command.add_mutually_exclusive_group().add_argument
    add("--format", choices=("table", "csv", "json"), help="default: as the name of --out says, or else a table")
    for name in ("csv", "json"):
        add(f"--{name}", action="store_const", const=name, dest="format", help=f"the same as --format {name}")


def _compare(command: ArgumentParser) -> None:
    command.set_defaults(model=None)
    add_question(command)
    add = command.add_argument
    add("-o", "--out", "--plot", metavar="FILE", help=PICTURE.format("compare"))
    _force(add)
    add("--methods", default="gd,nesterov,sgd,svrg,lbfgs,auto", metavar="A,B", help="default: %(default)s")
    add("--against", choices=("ifo_calls", "iterations", "time"), default="ifo_calls", help="the horizontal axis")
    _penalty(add)
    add("--tol", type=number_from(0), default=1e-6, metavar="T", help="the gap to prove, as a share of the objective")
    add("--max-iter", type=number_from(1, kind=int), default=200, metavar="N", help="for each method (default: 200)")
    add("--max-time", type=number_from(0), default=20.0, metavar="SECONDS", help="for each method (default: 20)")
    add("--seed", type=number_from(0, kind=int), default=0, metavar="N", help="for the stochastic methods")
    add("--json", action="store_true", help="report in JSON")
    add_reading(command)


def _demo(command: ArgumentParser) -> None:
    command.add_argument("-o", "--out", metavar="FILE", help=PICTURE.format("demo"))
    _force(command.add_argument)


def _force(add: Callable[..., Any]) -> None:
    add("-f", "--force", action="store_true", help="replace a file that exists, unless it is one of the inputs")


def _verbatim(add: Callable[..., Any]) -> None:
    add("--verbatim", action="store_true", help="put no apostrophe before text that a spreadsheet would run")


def _penalty(add: Callable[..., Any]) -> None:
    add("--C", "-C", type=number_from(0), help="a classifier's inverse penalty (default: 1)")
    add("--alpha", type=number_from(0), metavar="A", help="the penalty of a regression, or of mlp")


def _layers(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", text):
        raise ArgumentTypeError("give sizes such as 256 or 128,64")
    return tuple(map(int, text.split(",")))


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])B?", text.upper())):
        raise ArgumentTypeError("give a size such as 500MB or 2GB")
    return int(float(found[1]) * 1000 ** (1 + "KMGT".index(found[2])))
