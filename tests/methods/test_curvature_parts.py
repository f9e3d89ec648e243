"""Line searches and secant updates."""

import numpy as np
import pytest
from smooth_problems import known

import thalweg as tw
from thalweg.methods.parts import line_search
from thalweg.methods.parts.dense_secant import DenseSecant
from thalweg.methods.parts.line_search import backtrack, wolfe
from thalweg.methods.parts.secant import SecantMemory


def bfgs(H, s, y):
    V = np.eye(len(s)) - np.outer(y, s) / (s @ y)
    return V.T @ H @ V + np.outer(s, s) / (s @ y)


def pairs(count):
    steps = np.random.default_rng(0).normal(size=(count, 6))
    return [(s, known(k).quadratic.Q @ s) for k, s in enumerate(steps)]


@pytest.mark.parametrize("count", [1, 3, 8])
def test_the_memory_is_bfgs_on_its_latest_pairs(count):
    memory, diagonal, v = SecantMemory(3), np.arange(1.0, 7), np.linspace(-1, 2, 6)
    for s, y in pairs(count):
        assert memory.push(s, y)
        assert not memory.push(s, -y)
    for initial, H in ((diagonal.__mul__, np.diag(diagonal)), (None, np.eye(6) * (s @ y) / (y @ y))):
        for pair in pairs(count)[-3:]:
            H = bfgs(H, *pair)
        np.testing.assert_allclose(memory.apply(v, initial), H @ v)


def test_the_dense_update_is_bfgs_scaled_up():
    memory, H, v = DenseSecant(), np.eye(6) * 1e-9, np.linspace(-1, 2, 6)
    memory.apply(v, lambda q: q)
    for s, y in pairs(8):
        memory.push(s, y)
        H = bfgs(H * max(1, (s @ y) / (y @ H @ y)), s, y)
    np.testing.assert_allclose(memory.apply(v, lambda q: q), H @ v)


def test_on_a_quadratic_the_dense_update_keeps_the_pair_before():
    memory, Q = DenseSecant(), known(0).quadratic.Q
    memory.apply(np.ones(6), lambda q: q)
    first, second = np.linalg.eigh(Q)[1][:, 0] + 0.01, np.linspace(-1, 2, 6)
    for s in (first, second):
        assert memory.push(s, Q @ s)
    for s in (first, second):
        np.testing.assert_allclose(memory.apply(Q @ s, lambda q: q), s)


@pytest.mark.parametrize("step", [1e-30, 1e-3, 1.0, 1e30])
def test_wolfe_conditions_from_any_first_step(step, monkeypatch):
    monkeypatch.setattr(line_search, "FLATTEN", 0.1)
    problem = tw.Function(lambda x: (np.sum(np.exp(x) - np.log(x)), np.exp(x) - 1 / x)).for_run()
    with problem.resources():
        point = problem.evaluate(np.array([3.0, 0.1]))
        new, taken = wolfe(problem, point, -step * point.grad)
    assert new.value <= point.value - 1e-4 * step * taken * point.grad @ point.grad
    assert abs(new.grad @ point.grad) <= 0.1 * point.grad @ point.grad


@pytest.mark.parametrize("search", [wolfe, backtrack])
def test_slopes_decide_where_values_are_lost_to_rounding(search):
    problem = tw.Function(lambda x: (1e20 + x @ x, 2 * x)).for_run()
    point = problem.observe(np.ones(2))
    assert search(problem, point, -point.x)[1] == 1.0
    assert problem.ifo_calls == 1
    assert np.all(abs(search(problem, point, -7 * point.x)[0].x) < 1)
    assert search(problem, point, point.x) is None
