"""Which estimator `--model` and its parameters stand for, and how one is fitted."""

import warnings
from argparse import Namespace
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from thalweg.cli.arguments import UsageError
from thalweg.cli.outputs import Show
from thalweg.cli.saved import converged, is_network
from thalweg.cli.splits import FOLDS, tuning_splits
from thalweg.model_file.classes import known_class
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
PASSED_ON = ("C", "alpha", "l1_ratio", "tol", "max_iter", "max_time", "device")  # under the same names
LOG_LINK = ("poisson", "gamma", "tweedie")
SCORING_TOL = 1e-4  # a closer fit would move a held-out score by far less than its standard error
SHARES_BELOW = 0.1  # a mean weight so small that the weights are shares, beside which a default penalty is huge
RIDGE_ALPHAS = [10.0 ** (k / 2) for k in range(-6, 11)]  # for standardised columns
# The work of a pass, as `data.split` counts it, up to which a fit in NumPy ends before Numba could be loaded.
# The library's own threshold suits a process that fits again and again.
NUMPY_UP_TO = 20_000_000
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
    if args.max_time is not None and args.model == "mlp":
        raise UsageError("--max-time does not apply to the model mlp. --max-iter sets its epochs.")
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


def default_problem(args: Namespace, training: Training) -> Any:
    """The objective of the model that `fit` chooses when none is named."""
    from thalweg.estimators.linear.fit import posed

    given = {name: value for name, value in {"C": args.C, "alpha": args.alpha}.items() if value is not None}
    model = "poisson" if args.exposure else DEFAULTS["classification" if training.labels else "regression"]
    rows = training.examples
    estimator = _estimator(model, FAMILIES[model].estimator, given, training)
    return posed(estimator, rows.X, rows.y, rows.weights, rows.offset)[0]


@dataclass
class Fitter:
    """Makes and fits the estimator that the arguments ask for."""

    args: Namespace
    task: str
    training: Training
    show: Show

    def __post_init__(self) -> None:
        args = self.args
        self.model = _asked(args) or DEFAULTS[self.task]
        _check_options(self.model, args)
        # The size of a good L1 penalty depends on the units of y.
        self.tunes = bool(args.cv) or (self.model in ("lasso", "elastic-net") and args.alpha is None)

    def unfitted(self, only_to_score: bool = False) -> Any:
        args = self.args
        given = {name: getattr(args, name) for name in PASSED_ON}
        given |= {"hidden_layer_sizes": args.hidden, "class_weight": "balanced" if args.balanced else None}
        parameters = {name: value for name, value in given.items() if value is not None}
        name = FAMILIES[self.model].estimator
        if self.model == "mlp":
            name += "Classifier" if self.task == "classification" else "Regressor"
            parameters["random_state"] = args.seed
        elif only_to_score:
            parameters.setdefault("tol", SCORING_TOL)
        if self.model == "tweedie":
            parameters["power"] = 1.5 if args.power is None else args.power
        if self.tunes:
            name += "CV"
            parameters["cv"] = self._cv()
            if self.model == "logistic":
                parameters |= {"l1_ratios": (parameters.pop("l1_ratio", 0.0),), "scoring": "neg_log_loss"}
            if self.model == "ridge":
                parameters["alphas"] = RIDGE_ALPHAS
        return _estimator(self.model, name, parameters, self.training)

    def fit(self, estimator: Any, rows: Any, share: float, stage: str) -> bool:
        """Whether the fit converged. A linear model starts from its last fit, if it has one."""
        self.show(share, stage)
        steps = count(1)
        for_this_fit: dict[str, Any] = {
            "warm_start": not is_network(estimator),
            "_callback": lambda state: self.show(share, f"{stage}: iteration {next(steps)}"),
        }
        if self.tunes and not self._random_folds:  # these name rows, so they must not reach the model file
            rng = np.random.default_rng(self.args.seed)
            for_this_fit["cv"] = tuning_splits(estimator.cv, rng, rows.groups, rows.times)
        before = {name: vars(estimator).get(name) for name in for_this_fit}
        vars(estimator).update(for_this_fit)
        given = {"sample_weight": rows.weights, "offset": rows.offset}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* did not converge")  # the report says it
            estimator.fit(rows.X, rows.y, **{name: value for name, value in given.items() if value is not None})
        vars(estimator).update(before)
        return converged(estimator)

    @property
    def _random_folds(self) -> bool:
        return not (self.args.group or self.args.time)

    def _cv(self) -> Any:
        count = self.args.cv or FOLDS
        if not self._random_folds:
            return count
        splitter = known_class("StratifiedKFold" if self.task == "classification" else "KFold")
        return splitter(count, shuffle=True, random_state=self.args.seed)  # files are often sorted


def _estimator(model: str, name: str, parameters: dict[str, Any], training: Training) -> Any:
    from thalweg.data.split import LOSS_WORK
    from thalweg.estimators.linear import bare

    rows = training.examples
    if model in LOG_LINK:  # as light as ridge's: the estimators' own 1 would swamp the data
        parameters.setdefault("alpha", 1 / (training.rows if rows.weights is None else float(rows.weights.sum())))
    kind = {"Ridge": bare.Ridge, "LogisticRegression": bare.LogisticRegression}.get(name)
    if kind is None:
        return known_class(name)(**parameters)
    estimator = kind(**parameters)
    classes = len(training.labels or ())
    work = training.rows * (training.encoder.width + LOSS_WORK) * (classes if classes > 2 else 1)
    if isinstance(rows.X, np.ndarray) and work < NUMPY_UP_TO:
        estimator._compiled = False
    return estimator


def _check_options(model: str, args: Namespace) -> None:
    allowed = FAMILIES[model].options
    for option in OPTIONS:
        value = getattr(args, option)
        if option not in allowed and value is not None and value is not False:
            takes = ", ".join(map(_flag, allowed)) or "no parameters"
            raise UsageError(f"{_flag(option)} does not apply to the model {model}, which takes {takes}.")


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
