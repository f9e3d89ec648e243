"""What every penalty promises, and that every proximal method finds its minimum."""

import numpy as np
import pytest
from smooth_problems import known

import thalweg as tw

# Each adds a penalty to a problem of six variables.
PENALTIES = {
    "group lasso": lambda problem: tw.GroupLasso(problem, [0, 0, 1, 1, 1, -1], strength=0.4 * problem.L),
}
PROXIMAL_METHODS = ["auto", "gd", "heavy-ball", "nesterov", "implicit"]


@pytest.mark.parametrize("name", PENALTIES)
def test_the_proximal_step_minimises_the_penalty_plus_the_distance(name):
    problem, rng = PENALTIES[name](known(0).problem), np.random.default_rng(0)
    for step in 10 ** rng.uniform(-2, 1, 20) / problem.L:
        x = rng.normal(size=6)
        best = problem.prox(x, step)
        points = [best, *(best + rng.normal(size=(50, 6)) * 10 ** rng.uniform(-4, 0, (50, 1)))]
        assert np.argmin([problem.nonsmooth(v) + (v - x) @ (v - x) / (2 * step) for v in points]) == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", PROXIMAL_METHODS)
@pytest.mark.parametrize("name", PENALTIES)
def test_every_proximal_method_ends_at_a_fixed_point(name, method, seed):
    case = known(seed)
    problem = PENALTIES[name](case.problem)
    result = tw.minimize(problem, method=method)
    assert result.converged
    assert result.fun == pytest.approx(case.f(result.x) + problem.nonsmooth(result.x))
    np.testing.assert_allclose(problem.prox(result.x - case.grad(result.x) / case.L, 1 / case.L), result.x, atol=1e-5)


def test_groups_of_one_are_the_lasso():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    y = X[:, :3].sum(axis=1) + rng.logistic(size=200) > 0
    lasso = tw.minimize(tw.LinearModel(X, y, "logistic", l1=0.04))
    grouped = tw.minimize(tw.GroupLasso(tw.LinearModel(X, y, "logistic"), [*range(8), -1], 0.04))
    assert grouped.converged
    assert np.array_equal(grouped.x == 0, lasso.x == 0)
    np.testing.assert_allclose(grouped.x, lasso.x, atol=1e-5)


def test_groups_must_match_x():
    with pytest.raises(ValueError, match="groups has 2 entries"):
        tw.minimize(tw.GroupLasso(known(0).problem, [0, 1], 1.0))
