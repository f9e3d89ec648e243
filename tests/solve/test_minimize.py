"""The default method and the stopping rule: right, or it says so."""

import math

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import rosen, rosen_der
from smooth_problems import known, rosenbrock

import thalweg as tw


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    ("units", "origin", "start"),
    [
        ([1e-9, 1e9], 0, [-1.2, 1]),
        ([1e-9, 1e9], 0, [0, 0]),
        (1, 1e6, [-1.2, 1]),
        (1, 0, [300, 300]),
        (1, 0, [1e-12, 2]),
        (1, 0, [1, 1]),
    ],
)
def test_units_offsets_and_starts_do_not_fool_it(given, units, origin, start):
    units = np.array(units, dtype=float)
    grad = (lambda x: rosen_der((x - origin) / units) / units) if given else None
    result = tw.minimize(lambda x: rosenbrock((x - origin) / units), origin + units * np.array(start), grad=grad)
    assert result.converged
    np.testing.assert_allclose((result.x - origin) / units, 1, atol=1e-5)


@pytest.mark.parametrize("size", [20, 500])
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_many_variables_in_wildly_different_units(size, start):
    case, units = known(0, kappa=10, size=size), 10 ** np.random.default_rng(0).uniform(-6, 6, size)
    result = tw.minimize(lambda x: case.f(x / units), start * units, grad=lambda x: case.grad(x / units) / units)
    assert result.converged
    np.testing.assert_allclose(result.x / units, case.best, atol=1e-4)


@pytest.mark.parametrize("derivatives", ["autograd", "finite differences"])
def test_an_ill_conditioned_curve_fit(derivatives):
    t, truth = np.linspace(50, 125, 16), np.array([0.005, 6000.0, 350.0])
    y = truth[0] * np.exp(truth[1] / (t + truth[2]))

    def f(b):
        b = b if derivatives == "autograd" else np.frombuffer(b.tobytes())
        return np.sum((b[0] * np.exp(b[1] / (t + b[2])) - y) ** 2)

    result = tw.minimize(f, [0.02, 4000, 250])
    assert (result.converged, result.derivatives) == (True, derivatives)
    np.testing.assert_allclose(result.x, truth, rtol=1e-5)


@pytest.mark.parametrize("size", [3, 60, 600])
def test_leaves_a_rotated_saddle(size):
    axes, weights = known(0, size=size).axes, np.r_[-1, np.geomspace(1, 30, size - 1)]

    def f(x):
        z = x @ axes
        return weights @ z**2 / 2 + z[0] ** 4 / 4, axes @ (weights * z) + z[0] ** 3 * axes[:, 0]

    for start in (axes[:, 1:].sum(axis=1), np.zeros(size)):
        result = tw.minimize(f, start)
        assert result.converged
        assert result.fun == pytest.approx(-0.25)


@pytest.mark.parametrize(
    ("f", "x0", "least"),
    [
        (lambda x: np.sum(x**4), [1, 2], 0),
        (lambda x: (x @ x - 1) ** 2, [0, 0], 0),
        (lambda x: x[0] ** 3 + x[0] ** 4 / 4, [1], -6.75),
        (lambda x: (x[0] * x[1] - 2) ** 2 + 1, [1, 3], 1),
        (lambda x: (x[0] - 2) ** 2, [1, 3], 0),
        (lambda x: np.sum(np.maximum(1 - x, 0) ** 2), [0, -1], 0),
        (lambda x: np.sum(np.cosh(x)), [100, -50], 2),
        (lambda x: 50 * x - math.log(x), 5, 1 + math.log(50)),
        (lambda x: np.float32(1 + np.sum((x.astype("f4") - 2) ** 2)), [5, 7], 1),
    ],
)
def test_degenerate_minima_and_awkward_functions(f, x0, least):
    result = tw.minimize(f, x0)
    assert result.converged
    assert result.fun == pytest.approx(least, abs=1e-12)


@pytest.mark.parametrize(
    ("f", "status", "words"),
    [
        (np.sum, "unbounded", "unbounded below"),
        (lambda x: x[0] + (x[1] - 1) ** 2, "unbounded", "unbounded below"),
        (lambda x: 1 + np.exp(x[0]) + (x[1] - 1) ** 2, "unbounded", "levels off"),
        (lambda x: 3.0, "stalled", "depends on x"),
        (lambda x: np.log(-x[0]), "not_finite", "x0"),
        (lambda x: (x @ x, x * np.nan), "not_finite", "gradient"),
        (lambda x: (rosen(x), -rosen_der(x)), "wrong_gradient", "check_gradient"),
        (lambda x: (rosen(x), 0 * x), "wrong_gradient", "check_gradient"),
        (lambda x: (x @ x if x[0] > 0.5 else np.inf, 2 * x), "stalled", "bounds"),
    ],
)
def test_failures_name_their_cause(f, status, words):
    result = tw.minimize(f, [1.0, 2.0])
    assert (result.status, result.converged) == (status, False)
    assert words in result.message
    assert result.n_iter < 2000


@pytest.mark.parametrize("seed", range(6))
def test_a_kink_is_never_mistaken_for_the_minimum(seed):
    rng = np.random.default_rng(seed)
    A, best = rng.normal(size=(12, 4)), rng.normal(size=4)
    result = tw.minimize(
        lambda x: (abs(r := A @ (x - best)).sum(), np.sign(r) @ A),
        np.ones(4),
        method="gd" if seed % 2 else "lbfgs",
        max_iter=300,
    )
    assert not result.converged or result.fun < 1e-4


@pytest.mark.parametrize("share", [2.0001, 3, 1e200])
def test_a_step_too_long_for_l(share):
    result = tw.minimize(tw.random_quadratic(100), method=tw.GradientDescent(share / 100), max_iter=500)
    assert result.status == "diverged"
    assert "2/L = 0.02" in result.message
    assert np.isfinite(result.x).all()


def test_a_step_too_long_where_l_is_unknown():
    result = tw.minimize(tw.rosenbrock(), method=tw.GradientDescent(0.1))
    assert result.status == "diverged"
    assert "too long" in result.message


def test_a_step_too_short_to_move_is_not_convergence():
    assert tw.minimize(tw.rosenbrock(), method=tw.GradientDescent(1e-30), max_iter=50).status == "max_iter"


def test_bounded_least_squares_matches_an_active_set_solver():
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(200, 150)), rng.normal(size=200)
    result = tw.minimize(lambda x: np.sum((A @ x - y) ** 2), np.zeros(150), bounds=(0, None))
    expected = scipy.optimize.nnls(A, y)[0]
    assert result.converged
    np.testing.assert_allclose(result.x, expected, atol=1e-6)
    np.testing.assert_array_equal(result.x == 0, expected == 0)


def test_a_projection_of_ones_own():
    result = tw.minimize(lambda x: np.sum([1, 3] * x**2), [5.0, 0.0], domain=lambda x: x + (4 - x.sum()) / 2)
    assert result.converged
    np.testing.assert_allclose(result.x, [3, 1], atol=1e-6)


def test_limits_and_callbacks():
    problem = tw.rosenbrock()
    assert tw.minimize(problem, max_iter=0).n_iter == 0
    assert tw.minimize(problem, max_time=0).status == "max_time"
    assert tw.minimize(problem, callback=lambda state: True).status == "callback"
    assert tw.minimize(problem, tol=1e-2).n_iter < tw.minimize(problem, tol=0).n_iter
    seen = []
    result = tw.minimize(problem, callback=seen.append, progress=True)
    assert len(seen) == result.n_iter
    assert seen[-1].x is result.x


@pytest.mark.parametrize(
    ("f", "x0", "options", "words"),
    [
        (rosen, None, {}, "x0"),
        (rosen, [], {}, "empty"),
        (rosen, [np.nan, 1], {}, "NaN"),
        (rosen, [[1, 2], [3]], {}, "one array"),
        (lambda x: x[0] ** 2, 1.0, {}, "shaped like x0"),
        (lambda x: [x @ x, 2 * x], [0, 1], {}, "tuple"),
        (rosen, [1j, 1], {}, "real"),
        (np.exp, [0, 1], {}, "one number"),
        (lambda x: None, [0, 1], {}, "one real number"),
        (rosen, [0, 1], {"grad": lambda x: np.ones(3)}, "shape"),
        (rosen, [0, 1], {"bounds": [(0, 1)] * 3}, "each of the 2"),
        (rosen, [0, 1], {"bounds": [(0, 1), (2, 1)]}, "variable 1"),
        (rosen, [0, 1], {"bounds": (0, 1), "domain": tw.Ball()}, "either"),
        (rosen, [0, 1], {"method": "bfgs"}, "lbfgs"),
        ("rosen", [0, 1], {}, "function"),
    ],
)
def test_bad_input_is_named(f, x0, options, words):
    with pytest.raises((ValueError, TypeError, IndexError), match=words):
        tw.minimize(f, x0, **options)


def test_an_error_in_f_reaches_the_user():
    with pytest.raises(KeyError):
        tw.minimize(lambda x: rosenbrock(x) if x[0] < 0 else {}["missing"], [-1.2, 1.0])


def test_a_result_displays_as_text_and_as_html():
    result = tw.minimize(lambda p: (p["<b>"] - 1) ** 2, {"<b>": 0.0})
    assert "status: stationary (converged)" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()


def test_scipy_takes_a_method_object_with_its_options_and_callbacks():
    def stop(intermediate_result):
        if intermediate_result.fun < 0.1:
            raise StopIteration

    solve = lambda **more: scipy.optimize.minimize(rosen, [-1.2, 1], jac=rosen_der, **more)  # noqa: E731
    assert solve(method=tw.Newton(), hess=scipy.optimize.rosen_hess).success
    assert solve(method=tw.LBFGS(), options={"maxiter": 3}).nit == 3
    assert solve(method=tw.LBFGS(), callback=stop).status == 99
    assert solve(method=tw.LBFGS(), bounds=scipy.optimize.Bounds(-2, 0.5)).x == pytest.approx([0.5, 0.25], abs=1e-5)
    with pytest.raises(ValueError, match="constraints"):
        solve(method=tw.LBFGS(), constraints={"type": "eq", "fun": np.sum})


def test_learning_units_costs_little_where_there_are_none():
    def membrane(x):
        u = np.pad(x, 1)
        pull = 4 * x - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
        return np.sum(x * (pull / 2 - 1)), pull - 1

    default, plain = (tw.minimize(membrane, np.zeros((50, 50)), method=name) for name in ("auto", "lbfgs"))
    assert default.converged
    assert default.ifo_calls < 1.5 * plain.ifo_calls
