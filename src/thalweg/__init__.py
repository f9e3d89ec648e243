"""Gradient-based optimization that is fast, right at its defaults, and proves its accuracy."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each public name and its module, which is imported on first use so that `import thalweg` is instant.
_HOMES = {
    "Status": "status",
    "Problem": "problems.base",
    "LinearModel": "problems.linear.model",
    "LogisticRegression": "estimators.classifiers",
    "LinearSVC": "estimators.classifiers",
    "LinearRegression": "estimators.least_squares",
    "Ridge": "estimators.least_squares",
    "Lasso": "estimators.least_squares",
    "ElasticNet": "estimators.least_squares",
    "PoissonRegressor": "estimators.glm",
    "GammaRegressor": "estimators.glm",
    "TweedieRegressor": "estimators.glm",
    "HuberRegressor": "estimators.huber",
    "LogisticRegressionCV": "estimators.cross_validated",
    "LassoCV": "estimators.cross_validated",
    "ElasticNetCV": "estimators.cross_validated",
    "RidgeCV": "estimators.cross_validated",
    "regularization_path": "study.path",
    "lasso_path": "study.path",
    "enet_path": "study.path",
    "BlockSum": "problems.distributed",
    "Method": "methods.base",
    "State": "methods.base",
    "Function": "problems.function",
    "Quadratic": "problems.quadratic",
    "Constrained": "problems.constraints",
    "Ball": "problems.constraints",
    "Simplex": "problems.constraints",
    "GradientDescent": "methods.gradient_descent",
    "Backtracking": "methods.gradient_descent",
    "HeavyBall": "methods.heavy_ball",
    "Nesterov": "methods.nesterov",
    "Implicit": "methods.implicit",
    "TrustRegion": "methods.trust_region",
    "LBFGS": "methods.lbfgs",
    "Newton": "methods.newton",
    "random_quadratic": "problems.classics",
    "rosenbrock": "problems.classics",
    "heavy_ball_trap": "problems.classics",
    "saddle": "problems.classics",
    "scipy_method": "solve.for_scipy",
    "analyze": "study.analysis",
    "compare": "study.comparison",
    "check_gradient": "study.gradient_check",
    "check_convexity": "study.convexity",
    "check_optimality": "study.optimality",
    "gradient_flow": "study.flows",
    "heavy_ball_flow": "study.flows",
    "heavy_ball_from_flow": "study.flows",
    "flow_from_heavy_ball": "study.flows",
    "FiniteSum": "problems.finite_sum",
    "EmpiricalRisk": "problems.empirical_risk",
    "SGD": "methods.stochastic.sgd",
    "Decay": "methods.stochastic.schedule",
    "AdaGrad": "methods.stochastic.adagrad",
    "RMSProp": "methods.stochastic.rmsprop",
    "Adam": "methods.stochastic.adam",
    "SVRG": "methods.stochastic.svrg",
    "SAGA": "methods.stochastic.saga",
    "Katyusha": "methods.stochastic.katyusha",
    "Network": "problems.network.model",
    "SOAP": "methods.soap",
    "OneCycle": "methods.one_cycle",
    "PerturbedGD": "methods.perturbed",
    "check_curvature": "study.saddles",
    "MLPClassifier": "estimators.mlp",
    "MLPRegressor": "estimators.mlp",
    "Result": "solve.result",
    "iterate": "solve.run",
    "minimize": "solve.run",
    "save": "files.model_file",
    "load": "files.model_file",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
