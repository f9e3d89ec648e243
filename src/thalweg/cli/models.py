"""Which estimator `--model` and its parameters stand for, and how one is fitted."""

import warnings
from argparse import Namespace
from itertools import count
from typing import Any, NamedTuple

import thalweg
from thalweg.cli.arguments import UsageError
from thalweg.cli.direct import Direct
from thalweg.cli.outputs import Show
from thalweg.cli.saved import converged
from thalweg.tables.training import Training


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
LOG_LINK = ("poisson", "gamma", "tweedie")
SCORING_TOL = 1e-4  # a closer fit would move a held-out score by far less than its standard error
SHARES_BELOW = 0.1  # a mean weight so small that the weights are shares, beside which a default penalty is huge
DEFAULTS = {"classification": "logistic", "regression": "ridge"}
OPTIONS = sorted({option for family in FAMILIES.values() for option in family.options})


def task_asked(args: Namespace) -> str | None:
    """The task that --task or --model settles. What can be refused before any reading is refused here."""
    if args.cv and (args.C is not None or args.alpha is not None):
        raise UsageError("--cv chooses the penalty, so it does not go with --C or --alpha.")
    if args.group and args.time:
        raise UsageError("Rows are held out by --group or by --time, not by both.")
    if args.exposure and (args.task == "classification" or _asked(args) not in LOG_LINK or args.power == 0):
        raise UsageError(f"--exposure needs a model of a logarithm: --model {', '.join(LOG_LINK)}. See also --offset.")
    if args.offset and args.model == "mlp":
        raise UsageError("--offset does not apply to the model mlp.")
    if (model := _asked(args)) is None:
        return args.task
    _check_options(model, args)
    task = FAMILIES[model].task
    if task and args.task and task != args.task:
        raise UsageError(f"--model {model} is for {task}, not {args.task}.")
    return task or args.task


def _asked(args: Namespace) -> str | None:
    return args.model or ("poisson" if args.exposure else None)


def settle_roles(args: Namespace, training: Training) -> None:
    """Refuse an offset that could have no effect, and keep small weights from inflating the default penalty."""
    if training.examples.offset is not None and len(training.labels or ()) > 2:
        raise UsageError("--offset needs a regression or two classes: added to every class's score, it would cancel.")
    weights = training.examples.weights
    if weights is not None and weights.mean() < SHARES_BELOW and args.alpha is None and args.C is None:
        training.examples = training.examples._replace(weights=weights / weights.mean())
        training.notes.append(f"The weights average {weights.mean():.3g}, so they were scaled to average 1.")


def choose(args: Namespace, task: str, training: Training, only_to_score: bool = False) -> Any:
    """An estimator that has not been fitted."""
    model = _asked(args) or DEFAULTS[task]
    _check_options(model, args)
    given = {name: getattr(args, name) for name in ("C", "alpha", "l1_ratio", "tol", "max_iter", "max_time", "device")}
    given |= {"hidden_layer_sizes": args.hidden, "class_weight": "balanced" if args.balanced else None}
    parameters = {name: value for name, value in given.items() if value is not None}
    name = FAMILIES[model].estimator
    if only_to_score and model != "mlp":
        parameters.setdefault("tol", SCORING_TOL)
    if model == "mlp":
        if args.max_time is not None:
            raise UsageError("--max-time does not apply to the model mlp. --max-iter sets its epochs.")
        name += "Classifier" if task == "classification" else "Regressor"
        parameters["random_state"] = args.seed
    elif model in LOG_LINK:
        parameters.setdefault("alpha", light_penalty(training))
        parameters |= {"power": 1.5 if args.power is None else args.power} if model == "tweedie" else {}
    elif args.cv or (model in ("lasso", "elastic-net") and args.alpha is None):  # its size depends on y's units
        name += "CV"
        parameters |= _cross_validation(model, args, parameters)
    if not (args.scheduler or args.weights or args.offset) and Direct.covers(name, parameters):
        return Direct(name, parameters)
    return getattr(thalweg, name)(**parameters)


def light_penalty(training: Training) -> float:
    """The alpha of a model of counts that is as light as ridge's. The estimators' own 1 would swamp the data."""
    weights = training.examples.weights
    return 1 / (training.rows if weights is None else float(weights.sum()))


def fit_estimator(estimator: Any, rows: Any, show: Show, share: float, stage: str, resume: bool = False) -> bool:
    """Whether the fit converged. With `resume`, a linear model starts from its last fit; a network starts afresh."""
    show(share, stage)
    if isinstance(estimator, Direct):
        steps = count(1)
        return estimator.fit(rows.X, rows.y, lambda state: show(share, f"{stage}: iteration {next(steps)}")).converged_
    from sklearn.exceptions import ConvergenceWarning

    given = {"sample_weight": rows.weights, "offset": rows.offset}
    estimator.set_params(warm_start=resume and hasattr(estimator, "coef_"))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the report says it
        estimator.fit(rows.X, rows.y, **{name: value for name, value in given.items() if value is not None})
    return converged(estimator.set_params(warm_start=False))


def as_saved(estimator: Any) -> Any:
    return estimator.described() if isinstance(estimator, Direct) else estimator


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
