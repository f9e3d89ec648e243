"""The proven rates, on random problems. Each bound is written out here, not taken from the library."""

import numpy as np
import pytest
from smooth_problems import known, path

import thalweg as tw
from thalweg.core.guarantee import Constants

pytestmark = pytest.mark.parametrize("seed", range(4))
K = np.arange(1, 61)


def assert_below(values, bound):
    assert np.all(values <= bound[: len(values)] * (1 + 1e-9) + 1e-11 * bound[0])


def test_descent_lemma_without_convexity(seed):
    x0 = np.random.default_rng(seed).normal(size=5) * 3
    problem = tw.Function(lambda x: np.sum(x**2 / 2 + 4 * np.sin(x)), lambda x: x + 4 * np.cos(x), L=5.0)
    for step in (0.05, 0.2, 0.39):
        xs = np.vstack([x0, path(problem, tw.GradientDescent(step), 60, x0)])
        f, gg = np.array([problem.value(x) for x in xs]), np.array([np.sum(problem.grad(x) ** 2) for x in xs])
        assert np.all(f[1:] <= f[:-1] - step * (1 - step * 5 / 2) * gg[:-1] + 1e-12)
        if step == 1 / 5:
            assert_below(np.minimum.accumulate(gg[:-1]), 2 * 5 * (f[0] - f[-1]) / K)


@pytest.mark.parametrize("share", [0.3, 1.0, 1.9, None])
def test_gradient_descent_contracts(seed, share):
    case = known(seed)
    step = share / case.L if share else 2 / (case.L + case.mu)
    xs = path(case.problem, tw.GradientDescent(step if share else None), 60)
    q, (e, E) = max(1 - step * case.mu, step * case.L - 1), case.errors(xs)
    assert_below(e, q**K * case.R0)
    assert_below(E, q ** (2 * K) * case.E0)
    assert_below(np.linalg.norm([case.grad(x) for x in xs], axis=1), q**K * np.linalg.norm(case.grad(case.x0)))


def test_the_contraction_is_attained_on_quadratics(seed):
    case = known(seed, kappa=50, size=2, quadratic=True)
    np.testing.assert_allclose(case.errors(path(case.quadratic, "gd", 60))[0], (49 / 51) ** K * case.R0)


def test_convex_rates(seed):
    case = known(seed, strongly_convex=False)
    assert_below(case.errors(path(case.problem, "gd", 60))[1], case.L * case.R0**2 / (4 * K + 2))
    assert_below(
        case.errors(path(case.problem, tw.Nesterov(1 / case.L), 60))[1], 2 * case.L * case.R0**2 / (K + 1) ** 2
    )
    step = 3 / case.L
    assert_below(case.errors(path(case.problem, tw.Implicit(step), 15))[1], case.R0**2 / (4 * step * K))


@pytest.mark.parametrize("size", [2, 200])
def test_steps_needed_whatever_the_dimension(seed, size):
    case, kappa, eps = known(seed, kappa=30, size=size), 30, 1e-5
    steps = int(np.ceil(np.log(case.R0 / eps) / np.log((kappa + 1) / (kappa - 1))))
    assert case.errors(path(case.problem, "gd", steps))[0][-1] <= eps
    steps = int(np.ceil(kappa**0.5 * np.log(2 * case.E0 / eps)))
    assert case.errors(path(case.problem, "nesterov", steps))[1][-1] <= eps


def test_exact_steps_and_backtracking(seed):
    case = known(seed, quadratic=True)
    best = (case.L - case.mu) / (case.L + case.mu)
    assert_below(case.errors(path(case.quadratic, tw.GradientDescent("exact"), 60))[1], best ** (2 * K) * case.E0)
    case, (initial, shrink, c) = known(seed), (1000.0, 0.7, 0.4)
    least = min(initial, 2 * shrink * (1 - c) / case.L)
    states = []
    tw.minimize(
        case.problem,
        method=tw.GradientDescent(tw.Backtracking(initial, shrink, c)),
        max_iter=60,
        callback=states.append,
    )
    assert min(state.step for state in states) >= least
    assert_below(np.array([case.f(state.x) for state in states]), (1 - 2 * c * case.mu * least) ** K * case.E0)


@pytest.mark.parametrize("where", [{"bounds": (-0.3, 0.5)}, {"domain": tw.Ball(0.5)}, {"domain": tw.Simplex()}])
def test_projected_rates(seed, where):
    case = known(seed, kappa=10)
    problem = tw.Constrained(case.problem, **where)
    xs = path(problem, tw.GradientDescent(1 / case.L), 400)
    best, R0 = xs[-1], np.linalg.norm(problem.start(None) - xs[-1])
    assert_below(np.linalg.norm(xs[:60] - best, axis=1), 0.9**K * R0)
    assert_below(case.errors(xs[:60])[1] - case.f(best), case.L * R0**2 / (2 * K))


def test_heavy_ball_on_quadratics(seed):
    case = known(seed, quadratic=True)
    r = (case.L**0.5 - case.mu**0.5) / (case.L**0.5 + case.mu**0.5)
    assert_below(case.errors(path(case.quadratic, "heavy-ball", 60))[0], (1 + (1 + r) * K) * r**K * case.R0)
    case, momentum = known(seed, kappa=5, quadratic=True), 0.2 * seed
    limit = 2 * (1 + momentum) / case.L
    assert tw.minimize(case.quadratic, method=tw.HeavyBall(0.98 * limit, momentum)).converged
    assert tw.minimize(case.quadratic, method=tw.HeavyBall(1.02 * limit, momentum)).status == "diverged"


def test_nesterov_when_strongly_convex(seed):
    case = known(seed)
    bound = (1 - (case.mu / case.L) ** 0.5) ** K * (case.E0 + case.mu / 2 * case.R0**2)
    assert_below(case.errors(path(case.problem, "nesterov", 60))[1], bound)


def test_implicit_scheme_with_any_step(seed):
    case = known(seed, kappa=20)
    for step in (0.1 / case.L, 1 / case.mu, 30 / case.mu):
        assert_below(case.errors(path(case.problem, tw.Implicit(step), 6))[0], case.R0 / (1 + step * case.mu) ** K)
    assert tw.minimize(case.quadratic, method=tw.Implicit(100 / case.L, momentum=0.95)).converged


def test_flows(seed):
    case = known(seed, kappa=10)
    t = np.linspace(0, 5 / case.mu, 40)
    e, E = case.errors(tw.gradient_flow(case.problem, t=t).x)
    assert_below(e, np.exp(-case.mu * t) * case.R0)
    assert_below(E, np.exp(-2 * case.mu * t) * case.E0)
    t = np.linspace(0, 8 / case.mu**0.5, 40)
    flow = tw.heavy_ball_flow(case.problem, t=t)
    assert_below(flow.fun, np.exp(-t * case.mu**0.5) * (case.E0 + case.mu / 2 * case.R0**2))
    assert np.all(np.diff(flow.energy) <= 0)
    case = known(seed, strongly_convex=False)
    assert_below(tw.gradient_flow(case.problem, t=K / case.L).fun, case.R0**2 * case.L / (2 * K))


@pytest.mark.parametrize("kind", ["quadratic", "strongly convex", "convex", "constrained"])
def test_every_guarantee_that_the_library_states(seed, kind):
    case = known(seed, kappa=20, quadratic=kind == "quadratic", strongly_convex=kind != "convex")
    problem = case.quadratic if kind == "quadratic" else case.problem
    problem = tw.Constrained(problem, bounds=(-0.3, 0.5)) if kind == "constrained" else problem
    best, start = tw.minimize(problem, tol=1e-12), problem.start(None)
    R0, E0, step = np.linalg.norm(start - best.x), case.f(start) - best.fun, 0.5 / case.L
    methods = [tw.GradientDescent(rule) for rule in (None, step, 3.5 * step, "exact", tw.Backtracking(9 * step))]
    methods += [tw.HeavyBall(), tw.Nesterov(), tw.Nesterov(step), tw.Nesterov(step, "convex"), tw.Implicit(9 * step)]
    stated = [(method, method.guarantee(problem, Constants(case.L, case.mu))) for method in methods]
    assert sum(guarantee is not None for _, guarantee in stated) >= 4
    for method, guarantee in stated:
        if guarantee:
            xs = path(problem, method, 12)
            assert_below(case.errors(xs)[1] - best.fun, guarantee.excess(K, R0, E0))
            if guarantee.distance:
                assert_below(np.linalg.norm(xs - best.x, axis=1), guarantee.distance(K, R0, E0))
