"""The differential equations that gradient descent and the heavy ball discretise."""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from thalweg.core.arrays import Array, flat, shaped
from thalweg.core.problem import Problem
from thalweg.functions.minimize import Objective, pose
from thalweg.methods.heavy_ball import HeavyBall
from thalweg.methods.parts.settings import check_step

MAX_STIFF = 500  # unknowns; beyond, the stiff solver's dense Jacobian costs more than it saves


@dataclass(frozen=True)
class Flow:
    """A trajectory, with one entry for each time. `energy` is f plus the kinetic energy, and never rises."""

    t: np.ndarray
    x: np.ndarray
    velocity: np.ndarray
    fun: np.ndarray
    energy: np.ndarray


def gradient_flow(problem: Objective, x0: Any = None, t: Any = 10.0, *, grad: Any = None) -> Flow:
    """x′ = -∇f(x), at the times `t`, or at 201 times up to `t`. Gradient descent is its Euler scheme."""
    run, x = _posed(problem, x0, grad)
    times, path = _integrate(lambda y: -flat(run.grad(shaped(y, x))), flat(x), t)
    return _flow(run, x, times, path, np.array([-flat(run.grad(shaped(y, x))) for y in path]), mass=0.0)


def heavy_ball_flow(
    problem: Objective,
    x0: Any = None,
    t: Any = 10.0,
    *,
    grad: Any = None,
    mass: float = 1.0,
    friction: float | None = None,
    velocity: Any = 0.0,
) -> Flow:
    """mass x″ = -∇f(x) - mass friction x′. Friction is by default critical: 2√(mu/mass)."""
    run, x = _posed(problem, x0, grad)
    check_step(mass, "mass")
    if friction is None and not run.mu:
        raise ValueError("mu is unknown, so there is no default friction. Pass friction.")
    drag = 2 * sqrt((run.mu or 0.0) / mass) if friction is None else friction
    if not drag >= 0:
        raise ValueError(f"friction must be zero or more, not {friction}.")

    def field(y: np.ndarray) -> np.ndarray:
        place, speed = np.split(y, 2)
        return np.r_[speed, -flat(run.grad(shaped(place, x))) / mass - drag * speed]

    times, path = _integrate(field, np.r_[flat(x), np.broadcast_to(velocity, x.shape).ravel()], t)
    places, speeds = np.split(path, 2, axis=1)
    return _flow(run, x, times, places, speeds, mass)


def heavy_ball_from_flow(dt: float, friction: float, mass: float = 1.0) -> HeavyBall:
    """The method whose iterates follow the flow at intervals of `dt`."""
    for name, value in (("dt", dt), ("friction", friction), ("mass", mass)):
        check_step(value, name)
    momentum = 1 / (1 + friction * dt)
    return HeavyBall(step=momentum * dt**2 / mass, momentum=momentum)


def flow_from_heavy_ball(step: float, momentum: float, mass: float = 1.0) -> tuple[float, float]:
    """The `dt` and `friction` of the flow that this step and momentum discretise."""
    if not (step > 0 and 0 < momentum < 1 and mass > 0):
        raise ValueError("step and mass must be positive, and momentum strictly between 0 and 1.")
    dt = sqrt(step * mass / momentum)
    return dt, (1 / momentum - 1) / dt


def _posed(problem: Objective, x0: Any, grad: Any) -> tuple[Problem, Array]:
    posed, x0, _ = pose(problem, x0, grad)
    if not posed.smooth:
        raise ValueError("A flow needs a smooth problem, with no constraint or L1 term.")
    run = posed.for_run()
    return run, run.start(x0)


def _integrate(field: Callable[[np.ndarray], np.ndarray], y: np.ndarray, t: Any) -> tuple[np.ndarray, np.ndarray]:
    times = np.linspace(0, t, 201) if np.ndim(t) == 0 else np.array(t, dtype=float)
    if not (times.size and times[0] >= 0 and 0 < times[-1] < np.inf and np.all(np.diff(times) > 0)):
        raise ValueError("t must be a positive time, or increasing times from zero or later.")

    def checked(time: float, y: np.ndarray) -> np.ndarray:
        if not np.isfinite(rate := field(y)).all() or np.abs(y).max() > 1e100:
            raise ValueError(f"The flow blows up near t = {time:.6g}: f is unbounded below, or not finite there.")
        return rate

    solver = "LSODA" if y.size <= MAX_STIFF else "DOP853"
    with np.errstate(all="ignore"):
        solved = solve_ivp(checked, (0, times[-1]), y, solver, times, rtol=1e-10, atol=1e-12 * (np.abs(y).max() or 1.0))
    if not solved.success:
        raise ValueError(f"The flow could not be followed to t = {times[-1]:.6g}: {solved.message}")
    return times, solved.y.T


def _flow(problem: Problem, x: Array, t: np.ndarray, path: np.ndarray, velocity: np.ndarray, mass: float) -> Flow:
    fun = np.array([problem.value(shaped(y, x)) for y in path])
    shape = (len(t), *x.shape)
    return Flow(t, path.reshape(shape), velocity.reshape(shape), fun, fun + mass / 2 * (velocity**2).sum(axis=1))
