"""Which of many stationary points a method ends at."""

from itertools import islice

import numpy as np
import pytest
from libraries import tensor

import thalweg as tw
from thalweg.core.status import Stop
from thalweg.methods.perturbed import in_ball


def last(problem, method, count, x0=None):
    return list(islice(tw.iterate(problem, x0, method=method), count))[-1].x


def test_gradient_descent_ends_at_the_saddle():
    x = last(tw.saddle(), tw.GradientDescent(0.2), 200)
    np.testing.assert_allclose(x, [0, 0], atol=1e-15)
    check = tw.check_curvature(tw.saddle(), x)
    assert check.kind == "saddle"
    np.testing.assert_allclose([check.least, check.greatest, *abs(check.direction)], [-1, 1, 0, 1], atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_perturbed_descent_reaches_the_minimum(seed):
    method = tw.PerturbedGD(0.2, radius=0.01, patience=100, grad_tol=1e-4, value_tol=1e-4)
    result = tw.minimize(tw.saddle(), method=method, seed=seed)
    assert result.fun == pytest.approx(-0.25, abs=1e-8)
    assert tw.check_curvature(tw.saddle(), result.x).kind == "minimum"


def test_perturbed_descent_is_gradient_descent_until_it_kicks_and_returns_where_it_last_kicked():
    method = tw.PerturbedGD(0.2, radius=0.01, patience=100, grad_tol=1e-4, value_tol=1e-4)
    path = []
    with pytest.raises(Stop, match="no way down"):
        path.extend(state.x for state in method.states(tw.saddle(), np.array([1.0, 0]), np.random.default_rng(0)))
    np.testing.assert_allclose(path[:42], [[0.8**k, 0] for k in range(1, 43)])  # 0.8⁴² is the first below 1e-4
    assert 0 < abs(path[42][1]) <= 0.012
    assert path[-1] is path[-102]


@pytest.mark.parametrize("x0", [[1.0, 0.0], [0.0, 0.0]])
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_perturbed_descent_needs_no_settings(x0, scale):
    def f(p):
        return scale * (p[0] ** 2 / 2 + p[1] ** 4 / 4 - p[1] ** 2 / 2)

    result = tw.minimize(f, x0, method="perturbed-gd")
    assert result.converged
    assert result.fun == pytest.approx(-0.25 * scale)


def test_kicks_are_uniform_in_the_ball():
    rng = np.random.default_rng(0)
    radii = np.linalg.norm([in_ball(rng, (3,)) for _ in range(4000)], axis=1)
    assert radii.max() <= 1
    assert np.mean(radii < 0.5) == pytest.approx(1 / 8, abs=0.02)


def test_the_noise_of_sgd_leaves_the_saddle():
    tilts = np.array([-0.1, 0.1])
    problem = tw.FiniteSum(2, lambda p, rows: p[0] ** 2 / 2 + p[1] ** 4 / 4 - p[1] ** 2 / 2 + tilts[rows].mean() * p[1])
    assert last(problem, tw.GradientDescent(0.1), 100, [1.0, 0])[1] == 0
    assert abs(last(problem, tw.SGD(0.1, 1), 100, [1.0, 0])[1]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(
    ("least", "sign", "kind"), [(0.5, 1, "minimum"), (-0.5, 1, "saddle"), (0, 1, "flat"), (0.5, -1, "maximum")]
)
def test_curvature_names_the_point(size, least, sign, kind):
    curvatures = sign * np.append(np.linspace(1, 9, size - 1), least)
    problem = tw.Function(lambda x: curvatures @ x**2 / 2, lambda x: curvatures * x)
    check = tw.check_curvature(problem, np.zeros(size))
    assert check.kind == kind
    np.testing.assert_allclose([check.least, check.greatest], [curvatures.min(), curvatures.max()], atol=1e-2)
    assert (check.direction is None) == (kind in ("minimum", "flat"))
    assert check.direction is None or curvatures @ check.direction**2 <= check.least / 2
    assert tw.check_curvature(problem, np.ones(size)).kind == "not stationary"


@pytest.mark.parametrize("array", [np.array, tensor])
def test_a_network_of_zeros_is_a_saddle(array):
    X = np.random.default_rng(0).standard_normal((30, 2))
    network = tw.Network(array(X), X[:, 0] - X[:, 0].mean(), 60, "tanh")
    check = tw.check_curvature(network, 0 * network.x0)
    assert check.kind == "saddle"
    assert network.value(0.1 * check.direction) < network.value(0 * network.x0)
    assert "not a minimum" in repr(check)


def underdetermined():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((6, 4)) @ rng.standard_normal((4, 15))  # of rank 4
    return A, rng.standard_normal(6), A @ rng.standard_normal(15)


def test_gradient_descent_finds_the_least_norm_solution_at_the_proven_rate():
    A, y, _ = underdetermined()
    singular, best = np.linalg.svd(A, compute_uv=False)[:4], np.linalg.pinv(A) @ y
    L, mu = singular[0] ** 2, singular[-1] ** 2
    problem = tw.Function(lambda x: np.sum((A @ x - y) ** 2) / 2, lambda x: A.T @ (A @ x - y))
    states = tw.iterate(problem, np.zeros(15), method=tw.GradientDescent(2 / (L + mu)))
    for k, state in enumerate(islice(states, 1500), 1):
        assert np.linalg.norm(state.x - best) <= ((L - mu) / (L + mu)) ** k * np.linalg.norm(best) + 1e-12
    np.testing.assert_allclose(state.x, best, atol=1e-10)


def test_sgd_finds_it_too_and_adam_does_not():
    A, _, y = underdetermined()
    problem, best = (
        tw.FiniteSum(6, grad=lambda x, rows: A[rows].T @ (A[rows] @ x - y[rows]) / len(rows)),
        np.linalg.pinv(A) @ y,
    )
    sgd = list(islice(tw.SGD(1 / (A**2).sum(axis=1).max(), 1).steps(problem, np.zeros(15)), 6000))[-1].x
    adam = list(islice(tw.Adam(tw.OneCycle(0.1, 1000), 6).steps(problem, np.zeros(15)), 1000))[-1].x
    np.testing.assert_allclose(sgd, best, atol=1e-8)
    np.testing.assert_allclose(A @ adam, y, atol=1e-4)
    assert np.linalg.norm(adam) > 1.05 * np.linalg.norm(best)


def test_on_separable_data_the_weights_turn_slowly_to_the_widest_margin():
    # The first two rows have margin 1 under w = (1, 0), which lies between them, and the others have more.
    rows = np.array([[1.0, 2.0], [1.0, -0.5], [3.0, 3.0], [2.0, 1.0]])
    signs = np.array([1, -1, 1, -1])
    problem = tw.LinearModel(rows * signs[:, None], signs, loss="logistic", intercept=False)
    method = tw.GradientDescent(4 * len(rows) / np.linalg.norm(rows, 2) ** 2)
    path = np.array([state.x for state in islice(tw.iterate(problem, np.zeros(2), method=method), 10_000)])
    k = np.array([100, 1000, 10_000])
    norms, angles = np.linalg.norm(path[k - 1], axis=1), np.arctan2(path[k - 1, 1], path[k - 1, 0])
    np.testing.assert_allclose(np.diff(norms), np.log(10), rtol=0.05)
    assert np.all(np.diff(angles) < 0)
    # Across the margin w settles where the two rows' pulls cancel, so the angle falls only as 1 / ln k.
    assert path[-1, 1] == pytest.approx(np.log(4) / 2.5, rel=0.01)


def test_a_slight_downward_curvature_beside_a_steep_one_is_a_saddle():
    found = tw.check_curvature(lambda x: 1e6 * x[0] ** 2 - 1e-3 * x[1] ** 2, [0.0, 0.0])
    assert (found.kind, abs(found.direction[1])) == ("saddle", 1)
