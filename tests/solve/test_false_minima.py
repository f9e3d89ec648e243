"""Points that pass for minima and are not, with each source of derivatives."""

import numpy as np
import pytest
import scipy.linalg
from scipy.optimize import rosen, rosen_der
from scipy.special import expit

import thalweg as tw


@pytest.fixture(params=["autograd", "finite differences", "given"])
def solve(request):
    def run(f, x0, **options):
        if request.param == "finite differences":
            return tw.minimize(lambda x: f(np.frombuffer(x.tobytes())), x0, **options)
        grad = tw.Function(f).grad if request.param == "given" else None
        return tw.minimize(f, x0, grad=grad, **options)

    return run


@pytest.mark.parametrize(
    ("f", "x0"),
    [
        (lambda x: np.log(np.sin(x[0] ** 2) ** 2), [1.0]),
        (lambda x: np.log(np.sin(x[0] ** 2) ** 2), [2.5]),
        (lambda x: np.log((x[0] - 1) ** 2), [3.0]),
        (lambda x: -1 / ((x - 1) @ (x - 1)), [3.0, 2.0]),
        (lambda x: -np.exp(x[0]), [650.0]),
    ],
)
def test_a_pole_or_an_overflow_is_unbounded(solve, f, x0):
    assert solve(f, x0).status == "unbounded"


def test_underflow_to_zero_is_not_a_minimum():
    def f(x):
        return np.exp(x[0]) + (x[1:] - 1) @ (x[1:] - 1), np.r_[np.exp(x[0]), 2 * (x[1:] - 1)]

    assert tw.minimize(f, np.zeros(500)).status == "unbounded"


@pytest.mark.parametrize(
    ("f", "x0", "least"),
    [
        (lambda x: x[0] ** 3 + x[0] ** 4, [0.0], -27 / 256),
        (lambda x: x[0] ** 3 - 3 * x[0] * x[1] ** 2 + (x @ x) ** 2, [0.0, 0.0], -27 / 256),
        (lambda x: x[0] * x[1] * x[2] + np.sum(x**4), [0.0, 0.0, 0.0], -1 / 256),
        (lambda x: (x[1] - x[0] ** 2) * (x[1] - 2 * x[0] ** 2) + x[0] ** 6, [0.0, 0.0], -1 / 432),
        (lambda x: x @ x - abs(x[0]), [0.0, 1.0], -1 / 4),
        (lambda x: -np.exp(-(x - 3) @ (x - 3)), [50.0, 50.0], -1),
        (lambda x: np.sum((expit(x) - 0.3) ** 2), [45.0, 0.0], 0),
        (lambda x: np.sum((x / 1e15 - 1) ** 2), [0.0, 1.0], 0),
        (lambda x: np.log1p(1e16 * (x[0] - 1) ** 2), [3.0], 0),  # a funnel, but one with a bottom
    ],
)
def test_it_goes_on_where_no_derivative_shows_the_way(solve, f, x0, least):
    result = solve(f, x0)
    assert result.converged
    assert result.fun == pytest.approx(least, abs=1e-9)


def test_a_variable_with_a_large_offset_beside_one_without():
    result = tw.minimize(lambda x: np.log(np.cosh(x[0] - 1.7e9 - 0.3)) + (x[1] - x[0] + 1.7e9) ** 2, [1.7e9, 0])
    assert result.converged
    np.testing.assert_allclose(result.x - [1.7e9, 0], 0.3, atol=1e-5)


def test_a_peak_at_a_timestamp_is_found(solve):
    t = 1.7e9 + np.linspace(0, 100, 50)

    def peak(p):
        return p[0] * np.exp(-(((t - p[1]) / p[2]) ** 2))

    y = peak(best := np.array([3, 1.7e9 + 40, 9]))
    result = solve(lambda p: np.sum((peak(p) - y) ** 2), [1, 1.7e9 + 45, 15])
    assert result.converged
    np.testing.assert_allclose(result.x - best, 0, atol=1e-5)


@pytest.mark.parametrize("size", [30, 1000, 25_000])
def test_one_flat_direction_among_many_is_followed(size):
    mirror, best = np.random.default_rng(0).normal(size=(2, size))
    curvatures = np.r_[1e-7, np.geomspace(1, 10, size - 1)]

    def turned(v):
        return v - 2 * (mirror @ v) / (mirror @ mirror) * mirror

    def f(x):
        slopes = curvatures * (z := turned(x - best))
        return slopes @ z / 2, turned(slopes)

    result = tw.minimize(f, best + turned(np.ones(size)))
    assert result.converged
    np.testing.assert_allclose(result.x, best, atol=1e-3)


def test_a_curved_valley_that_still_falls_is_not_a_minimum():
    def powell(x):  # his badly scaled function, far out along its valley
        a, b = 1e4 * x[0] * x[1] - 1, np.exp(-x).sum() - 1.0001
        return a * a + b * b, 2e4 * a * x[::-1] - 2 * b * np.exp(-x)

    result = tw.minimize(powell, [0, 100], max_iter=400)
    assert not result.converged or result.fun < 1e-12


def test_an_error_at_a_distant_probe_does_not_end_the_run():
    result = tw.minimize(lambda x: (x[1] - 1) ** 2 + 1 if abs(x[0]) < 100 else {}["far"], [2.5, 0])
    assert (result.converged, result.fun) == (True, pytest.approx(1))


def test_a_named_method_says_that_it_is_on_a_saddle():
    result = tw.minimize(tw.saddle(), method="gd")
    assert (result.status, result.converged) == ("saddle", False)


def test_the_default_blames_the_limit_and_not_a_saddle_that_it_would_leave():
    assert tw.minimize(tw.saddle(), [0.0, 0.0], max_iter=0).status == "max_iter"


def test_a_start_on_an_endless_plateau_is_not_converged(solve):
    result = solve(lambda x: -np.exp(-((x[0] - 777) ** 2)), [0.0])
    assert result.status == "stalled"
    assert "underflow" in result.message


@pytest.mark.parametrize("f", [lambda x: np.sum(abs(x - [1, 2, 3])), lambda x: np.max(abs(x - [1, 2, 3]))])
def test_kinks_do_not_hold_it_up(solve, f):
    assert solve(f, np.zeros(3), max_iter=1500).fun < 1e-4


@pytest.mark.parametrize("noisy", ["value", "gradient"])
def test_noise_is_named(noisy):
    rng, (in_value, in_gradient) = np.random.default_rng(0), (0.01, 0) if noisy == "value" else (0, 0.01)
    result = tw.minimize(
        lambda x: (rosen(x) + in_value * rng.normal(), rosen_der(x) + in_gradient * rng.normal(size=2)), [-1.2, 1.0]
    )
    assert result.status == "noise_floor"


def test_a_gradient_whose_square_underflows_is_not_zero():
    result = tw.minimize(lambda x: (1e-200 * (x - 1) @ (x - 1), 2e-200 * (x - 1)), np.zeros(500))
    assert not result.converged or np.allclose(result.x, 1)


def test_a_write_through_a_view_is_not_lost_late_in_a_run():
    def f(x):
        z = np.zeros(3)
        view = z[1:]
        if x[0] < 2:
            z[1] = x[1] - 3
        return x @ x + view @ view

    np.testing.assert_allclose(tw.minimize(f, [3, 4]).x, [0, 1.5], atol=1e-6)


@pytest.mark.parametrize(
    "inverse_root", [lambda x: float(x) ** -0.5, lambda x: scipy.linalg.solve([[np.sqrt(x)]], [1.0])[0]]
)
def test_other_ways_of_saying_nan_shorten_the_step(inverse_root):
    result = tw.minimize(lambda x: inverse_root(x[0]) + 100 * x[0], [5.0], grad=lambda x: 100 - x**-1.5 / 2)
    assert result.converged
    assert result.x == pytest.approx(0.005 ** (2 / 3))


@pytest.mark.parametrize("tiny", [1e-12, 1e-20, 1e-60])
@pytest.mark.parametrize(
    ("shape", "least"),
    [(lambda r: np.log(r) ** 2, 0), (lambda r: np.log(r) + 1 / r, 1), (lambda r: np.log1p(r * r), 0)],
)
def test_a_minimum_far_below_the_size_of_the_start_is_no_pole(solve, shape, least, tiny):
    result = solve(lambda x: shape(x[0] / tiny), [1.0])
    assert (result.converged, result.fun) == (True, pytest.approx(least, abs=1e-8))


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize(
    "f", [lambda x: np.log(x[0] ** 2) + (x[1] - 1) ** 2, lambda x: np.log(x[0]) + (x[1] - 3) ** 2 / x[0] ** 2]
)
def test_a_pole_at_zero_is_one_at_every_size(solve, f, method):
    assert solve(f, [2.0, 1.0], method=method).status == "unbounded"


@pytest.mark.parametrize("free", [[1, 1, 1, 1, 1], [1, 1, 1, 1, 0], [0, 1, 1, 1, 0]])
def test_two_equal_components_of_a_mixture_are_a_saddle(solve, free):
    rng = np.random.default_rng(1)
    data, kept = np.r_[rng.normal(3, 1, 60), rng.normal(8, 0.7, 40)], np.flatnonzero(free)

    def f(x):
        odds, first, second, spread, ratio = x @ np.eye(5)[kept]
        one, other = (data - first) / np.exp(spread), (data - second) / np.exp(spread + ratio)
        densities = expit(odds) * np.exp(-(one**2) / 2) + expit(-odds) * np.exp(-(other**2) / 2 - ratio)
        return np.mean(spread - np.log(densities))

    result = solve(f, np.array([0.0, 4, 4, 1, 0])[kept])
    assert result.converged
    assert result.fun < np.log(data.std()) + 0.5 - 0.3  # a single normal's, less a clear gain
