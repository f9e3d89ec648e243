"""A named method with given settings produces exactly the iterates of its formula."""

from itertools import islice

import numpy as np
import pytest
from smooth_problems import known, path

import thalweg as tw
from thalweg.methods.trust_region import steihaug

CASE = known(0)
STEP, MOMENTUM = 0.7 / CASE.L, 0.6
PLAIN = tw.Function(CASE.f, CASE.grad, x0=CASE.x0)


def before(xs):
    """x_k and x_(k-1) for each row x_(k+1)."""
    return np.vstack([CASE.x0, xs[:-1]]), np.vstack([CASE.x0, CASE.x0, xs[:-2]])


@pytest.mark.parametrize(("kind", "where"), [(tw.HeavyBall, "x"), (tw.Nesterov, "y"), (tw.Implicit, "new")])
def test_momentum_methods_differ_only_in_where_the_gradient_is_taken(kind, where):
    states = list(islice(tw.iterate(PLAIN, method=kind(STEP, MOMENTUM)), 10))
    new = np.array([state.x for state in states])
    x, previous = before(new)
    y = x + MOMENTUM * (x - previous)
    gradients = np.array([CASE.grad(point) for point in {"x": x, "y": y, "new": new}[where]])
    np.testing.assert_allclose(new, y - STEP * gradients, atol=1e-12)
    np.testing.assert_allclose([state.momentum for state in states], new - x, atol=1e-14)


@pytest.mark.parametrize("restart", [False, True])
def test_nesterov_for_convex_functions(restart):
    x, y, t, expected, restarts = CASE.x0, CASE.x0, 1.0, [], 0
    for _ in range(120):
        new, t_next = y - STEP * CASE.grad(y), (1 + (1 + 4 * t * t) ** 0.5) / 2
        uphill = restart and (y - new) @ (new - x) > 0
        x, y, t = new, new if uphill else new + (t - 1) / t_next * (new - x), 1.0 if uphill else t_next
        expected.append(x)
        restarts += uphill
    assert bool(restarts) == restart
    np.testing.assert_allclose(path(PLAIN, tw.Nesterov(STEP, restart=restart or None), 120), expected, atol=1e-12)


def test_a_schedule_counts_from_zero():
    new = path(PLAIN, tw.GradientDescent(lambda k: STEP / (k + 1)), 5)
    for k, x in enumerate(before(new)[0]):
        np.testing.assert_allclose(new[k], x - STEP / (k + 1) * CASE.grad(x))


def test_a_direction_of_ones_own():
    def greedy(x, g):
        return -g * (abs(g) == abs(g).max())

    assert np.count_nonzero(path(PLAIN, tw.GradientDescent(direction=greedy), 1)[0] - CASE.x0) == 1
    assert tw.minimize(known(0, kappa=5).problem, method=tw.GradientDescent(direction=greedy)).converged
    assert "descent direction" in tw.minimize(PLAIN, method=tw.GradientDescent(direction=lambda x, g: g)).message


def test_heavy_ball_cycles_with_polyaks_settings_but_not_at_its_defaults():
    trap, polyak = tw.heavy_ball_trap(), tw.HeavyBall(step=1 / 9, momentum=4 / 9)
    np.testing.assert_allclose(np.sort(path(trap, polyak, 300)[-3:, 0]), np.array([-2208, 792, 2592]) / 1225)
    assert not tw.minimize(trap, method=polyak, max_iter=300).converged
    assert tw.minimize(trap, method="heavy-ball").converged
    assert tw.minimize(trap, method="nesterov").converged


@pytest.mark.parametrize("method", [tw.GradientDescent(STEP), tw.HeavyBall(STEP, 0.5), tw.Nesterov(STEP)])
def test_each_step_costs_one_gradient(method):
    result = tw.minimize(PLAIN, method=method)
    np.testing.assert_array_equal(result.trace.ifo_calls, np.arange(result.n_iter + 1))
    assert result.ifo_calls == result.n_iter


def test_newton_takes_one_step_on_a_quadratic():
    np.testing.assert_allclose(path(CASE.quadratic, "newton", 1)[0], CASE.best)


@pytest.mark.parametrize("seed", range(20))
def test_steihaug_gains_at_least_the_cauchy_decrease(seed):
    rng = np.random.default_rng(seed)
    A, g, radius = rng.normal(size=(5, 5)), rng.normal(size=5), 10 ** rng.uniform(-2, 1)
    H = A + A.T if seed % 2 else A @ A.T
    p, decrease, on_boundary = steihaug(H.dot, g, radius)
    size = np.linalg.norm(g)
    assert decrease == pytest.approx(-(g @ p + p @ H @ p / 2))
    assert decrease >= size * min(radius, size / np.linalg.norm(H, 2)) / 2
    assert np.linalg.norm(p) == pytest.approx(radius) if on_boundary else np.linalg.norm(p) < radius


@pytest.mark.parametrize(
    "make",
    [
        lambda: tw.GradientDescent(-1.0),
        lambda: tw.GradientDescent("fast"),
        lambda: tw.HeavyBall(momentum=1.0),
        lambda: tw.Nesterov(step=np.nan),
        lambda: tw.Implicit(step=0),
        lambda: tw.LBFGS(memory=0),
        lambda: tw.TrustRegion(radius=-1),
        lambda: tw.Backtracking(shrink=1),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match=r"must|Unknown"):
        make()
