"""Any method as the `method` of `scipy.optimize.minimize`."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from thalweg.core.loop import Callback
from thalweg.core.method import Method, State
from thalweg.core.status import Status
from thalweg.functions.function import Function
from thalweg.functions.minimize import minimize, pose

RENAMED = {"maxiter": "max_iter", "disp": "progress"}
CODES = {Status.MAX_ITER: 1, Status.MAX_TIME: 1, Status.CALLBACK: 99}  # as L-BFGS-B's; other failures are 2


def scipy_method(method: str | Method = "auto") -> Callable[..., OptimizeResult]:
    """What SciPy calls for this method. Its `options` are those of `minimize`, or `maxiter` and `disp`."""

    def solve(
        fun: Callable[..., Any],
        x0: np.ndarray,
        args: tuple[Any, ...] = (),
        jac: Any = None,
        hess: Any = None,
        hessp: Any = None,
        constraints: Any = (),
        callback: Any = None,
        **options: Any,
    ) -> OptimizeResult:
        if constraints:
            raise ValueError("General constraints are not supported. Use bounds, or options={'domain': ...}.")
        calls = 0

        def f(x: np.ndarray) -> Any:
            nonlocal calls
            calls += 1
            return fun(x, *args)

        def product(x: np.ndarray, v: np.ndarray) -> Any:
            return hessp(x, v, *args) if hessp else hess(x, *args) @ v

        problem = Function(f, (lambda x: jac(x, *args)) if jac else None, product if hessp or callable(hess) else None)
        options = {RENAMED.get(name, name): value for name, value in options.items() if value is not None}
        if not isinstance(bounds := options.get("bounds"), Bounds | None):
            options["bounds"] = [tuple(pair) if np.ndim(pair) else pair for pair in bounds]  # to SciPy, always pairs
        result = minimize(problem, x0, method=method, callback=callback and _adapted(callback), **options)
        if result.derivatives == "finite differences":
            problem.stop_tracing()
        return OptimizeResult(
            x=result.x,
            fun=result.fun,
            jac=np.array(jac(result.x, *args)) if jac else _gradient(problem, result.x, options),
            success=result.converged,
            status=0 if result.converged else CODES.get(result.status, 2),
            message=result.message,
            nit=result.n_iter,
            nfev=calls,
            njev=result.ifo_calls,
        )

    return solve


def _gradient(problem: Function, x: np.ndarray, options: dict[str, Any]) -> np.ndarray:
    posed = pose(problem, bounds=options.get("bounds"))[0]  # so that differences stay within the bounds
    with posed.resources():
        return np.asarray(posed.grad(posed.start(x)))


def _adapted(callback: Callable[..., Any]) -> Callback:
    wants_result = set(signature(callback).parameters) == {"intermediate_result"}

    def watch(state: State) -> bool:
        assert state.point is not None
        try:
            if wants_result:
                callback(intermediate_result=OptimizeResult(x=state.x.copy(), fun=state.point.value))
            else:
                callback(state.x.copy())
        except StopIteration:
            return True
        return False

    return watch
