"""Which estimator `--model` and its parameters stand for."""

from argparse import Namespace
from typing import Any, NamedTuple

import thalweg
from thalweg.cli.arguments import UsageError
from thalweg.cli.direct import Direct


class Family(NamedTuple):
    task: str | None  # None is either
    estimator: str
    options: tuple[str, ...]


PENALTY = ("alpha", "l1_ratio")
FAMILIES = {
    "logistic": Family("classification", "LogisticRegression", ("C", "l1_ratio", "cv", "balanced")),
    "svm": Family("classification", "LinearSVC", ("C", "l1_ratio", "balanced")),
    "ridge": Family("regression", "Ridge", ("alpha", "cv")),
    "linear": Family("regression", "LinearRegression", ()),
    "lasso": Family("regression", "Lasso", ("alpha", "cv")),
    "elastic-net": Family("regression", "ElasticNet", (*PENALTY, "cv")),
    "huber": Family("regression", "HuberRegressor", PENALTY),
    "poisson": Family("regression", "PoissonRegressor", PENALTY),
    "gamma": Family("regression", "GammaRegressor", PENALTY),
    "tweedie": Family("regression", "TweedieRegressor", (*PENALTY, "power")),
    "mlp": Family(None, "MLP", ("alpha", "hidden")),
}
DEFAULTS = {"classification": "logistic", "regression": "ridge"}
OPTIONS = sorted({option for family in FAMILIES.values() for option in family.options})


def task_asked(args: Namespace) -> str | None:
    """The task that --task or --model settles. What can be refused before any reading is refused here."""
    if args.cv and (args.C is not None or args.alpha is not None):
        raise UsageError("--cv chooses the penalty, so it does not go with --C or --alpha.")
    if args.model is None:
        return args.task
    _check_options(args.model, args)
    task = FAMILIES[args.model].task
    if task and args.task and task != args.task:
        raise UsageError(f"--model {args.model} is for {task}, not {args.task}.")
    return task or args.task


def choose(args: Namespace, task: str, rows: int) -> Any:
    """An estimator that has not been fitted."""
    model = args.model or DEFAULTS[task]
    _check_options(model, args)
    given = {name: getattr(args, name) for name in ("C", "alpha", "l1_ratio", "tol", "max_iter", "max_time", "device")}
    given |= {"hidden_layer_sizes": args.hidden, "class_weight": "balanced" if args.balanced else None}
    parameters = {name: value for name, value in given.items() if value is not None}
    name = FAMILIES[model].estimator
    if model == "mlp":
        if args.max_time is not None:
            raise UsageError("--max-time does not apply to the model mlp. --max-iter sets its epochs.")
        name += "Classifier" if task == "classification" else "Regressor"
        parameters["random_state"] = args.seed
    elif model in ("poisson", "gamma", "tweedie"):
        parameters.setdefault("alpha", 1 / rows)  # as light as ridge's; the estimators' own 1 would swamp the data
        parameters |= {"power": 1.5 if args.power is None else args.power} if model == "tweedie" else {}
    elif args.cv or (model in ("lasso", "elastic-net") and args.alpha is None):  # its size depends on y's units
        name += "CV"
        parameters |= _cross_validation(model, args, parameters)
    if not args.scheduler and Direct.covers(name, parameters):
        return Direct(name, parameters)
    return getattr(thalweg, name)(**parameters)


def _cross_validation(model: str, args: Namespace, parameters: dict[str, Any]) -> dict[str, Any]:
    from sklearn.model_selection import KFold, StratifiedKFold

    # Files are often sorted, so the folds are shuffled.
    folds = (StratifiedKFold if model == "logistic" else KFold)(args.cv or 5, shuffle=True, random_state=args.seed)
    if model == "logistic":
        return {"cv": folds, "l1_ratios": (parameters.pop("l1_ratio", 0.0),), "scoring": "neg_log_loss"}
    return {"cv": folds} | ({"alphas": [10.0 ** (k / 2) for k in range(-6, 11)]} if model == "ridge" else {})


def _check_options(model: str, args: Namespace) -> None:
    allowed = FAMILIES[model].options
    for option in OPTIONS:
        value = getattr(args, option)
        if option not in allowed and value is not None and value is not False:
            takes = ", ".join(map(_flag, allowed)) or "no parameters"
            raise UsageError(f"{_flag(option)} does not apply to the model {model}, which takes {takes}.")


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
