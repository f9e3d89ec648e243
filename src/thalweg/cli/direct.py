"""The two default models, fitted and applied without importing scikit-learn, which takes longer than most fits do."""

from typing import Any, Self

import numpy as np

import thalweg
from thalweg.losses.softmax import probabilities
from thalweg.model_file.plain import Described

LIMITS = ("tol", "max_iter", "max_time")
# Entries of X, times classes, up to which a single fit in NumPy ends before Numba's kernels could be loaded.
NUMPY_UP_TO = 20_000_000


def default_problem(
    X: Any, y: np.ndarray, classes: int, C: float | None, alpha: float | None, weights: Any = None, offset: Any = None
) -> Any:
    """The objective of `LogisticRegression` or, with no classes, of `Ridge`."""
    if classes and C == 0:
        raise ValueError("--C must be above 0.")
    loss = {0: "squared", 2: "logistic"}.get(classes, "softmax")
    strength = 1 / (C or 1.0) if classes else 1.0 if alpha is None else alpha
    # The library's own threshold suits a process that fits again and again.
    once = isinstance(X, np.ndarray) and len(X) * (X.shape[1] + 10) * (classes if classes > 2 else 1) < NUMPY_UP_TO
    l2 = strength / (len(y) if weights is None else weights.sum())
    return thalweg.LinearModel(X, y, loss, l2, weights=weights, offset=offset, compiled=False if once else None)


class Direct:
    """Stands in for `Ridge` or `LogisticRegression`, and is saved as one."""

    converged_: bool
    n_iter_: Any

    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        self.name, self.parameters = name, parameters
        self.x: np.ndarray | None = None  # a second fit starts where the first ended

    def get_params(self) -> dict[str, Any]:
        return {"alpha" if self.name == "Ridge" else "C": 1.0} | self.parameters

    @staticmethod
    def covers(name: str, parameters: dict[str, Any]) -> bool:
        plain = name in ("Ridge", "LogisticRegression") and set(parameters) <= {"C", "alpha", *LIMITS}
        return plain and all(0 < parameters.get(each, 1) < np.inf for each in ("C", "alpha"))

    @classmethod
    def restored(cls, described: Described) -> Self | None:
        """The model of a file, if it is one that this class could have saved."""
        if not cls.covers(described.name, described.parameters):
            return None
        model = cls(described.name, described.parameters)
        vars(model).update({name: value for name, value in described.attributes.items() if name.endswith("_")})
        return model

    def fit(self, X: Any, y: np.ndarray, callback: Any = None) -> Self:
        from thalweg.estimators.linear.outcome import outcome  # predicting has no need of the solver

        if self.name == "LogisticRegression":
            self.classes_, y = np.unique(y, return_inverse=True)
        classes = len(getattr(self, "classes_", ()))
        problem = default_problem(X, y, classes, self.parameters.get("C"), self.parameters.get("alpha"))
        limits = {name: self.parameters[name] for name in LIMITS if name in self.parameters}
        x0 = self.x if self.x is not None and self.x.shape == problem.shape else None
        result = thalweg.minimize(problem, x0, callback=callback, **limits)
        vars(self).update(outcome([(problem, result)]), x=(x := np.asarray(result.x)), n_features_in_=X.shape[1])
        self.needs_offset_ = False
        table = np.atleast_2d(x.T) if classes else x
        self.coef_, self.intercept_ = table[..., :-1], table[..., -1][()]
        self.n_iter_ = np.array([self.n_iter_]) if classes else self.n_iter_
        return self

    def predict(self, X: Any) -> np.ndarray:
        if self.name == "Ridge":
            return self.decision_function(X)
        z = self.decision_function(X)
        return self.classes_[z.argmax(axis=1) if z.ndim == 2 else (z > 0).astype(np.intp)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self.decision_function(X))

    def decision_function(self, X: Any) -> np.ndarray:
        z = X @ self.coef_.T + self.intercept_
        return z[:, 0] if z.shape[1:] == (1,) else z

    def described(self) -> Described:
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        return Described(self.name, self.parameters, fitted)
