"""The classes that a model file may hold. It names a class, never a module, so they may move."""

from importlib import import_module
from typing import Any

ESTIMATORS = {
    "thalweg.estimators.linear.classifiers": ("LogisticRegression", "LinearSVC"),
    "thalweg.estimators.linear.least_squares": ("LinearRegression", "Ridge", "Lasso", "ElasticNet"),
    "thalweg.estimators.linear.glm": ("PoissonRegressor", "GammaRegressor", "TweedieRegressor"),
    "thalweg.estimators.linear.huber": ("HuberRegressor",),
    "thalweg.estimators.cv.estimators": ("LogisticRegressionCV", "RidgeCV", "LassoCV", "ElasticNetCV"),
    "thalweg.estimators.mlp.estimators": ("MLPClassifier", "MLPRegressor"),
}
PARTS = {
    "thalweg.tables.table_model": ("TableModel",),
    "thalweg.tables.encode.features": ("Encoding", "Target", "Number", "Date", "Category", "Indexed"),
    "thalweg.methods.gradient_descent": ("Backtracking",),
    "thalweg.methods.one_cycle": ("OneCycle",),
    "thalweg.methods.stochastic.schedule": ("Decay",),
    "thalweg.methods.names": (
        *("GradientDescent", "HeavyBall", "Nesterov", "Implicit", "TrustRegion", "LBFGS", "Newton", "PerturbedGD"),
        *("SGD", "AdaGrad", "RMSProp", "Adam", "SOAP", "SVRG", "SAGA", "Katyusha"),
    ),
    "sklearn.model_selection": (
        *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
        *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
        *("LeaveOneOut", "LeaveOneGroupOut", "PredefinedSplit"),
    ),
}
HOMES = {name: module for module, names in (ESTIMATORS | PARTS).items() for name in names}


class Unknown(Exception):
    """The file uses something that this release does not have."""


def known_class(name: str) -> Any:
    if name not in HOMES:
        raise Unknown(f"the class {name!r}")
    return getattr(import_module(HOMES[name]), name)


def is_estimator(value: Any) -> bool:
    """One of thalweg's own, with or without scikit-learn's protocol."""
    return type(value).__module__.startswith("thalweg.estimators.") and type(value).__name__ in HOMES


def is_table_model(value: Any) -> bool:
    """By name, so that the reading of tables is not loaded for an estimator alone."""
    return type(value).__name__ == "TableModel"
