"""What every batch method promises, on every kind of array."""

from itertools import islice

import numpy as np
import pytest
import scipy.optimize
from smooth_problems import BATCH_METHODS, known, rosenbrock

import thalweg as tw
from thalweg.core.arrays import namespace, to_numpy

pytestmark = pytest.mark.parametrize("method", BATCH_METHODS)
CURVATURE_METHODS = ("trust-region", "lbfgs", "newton")


@pytest.fixture(params=["numpy", "array_api_strict", "torch", "cuda"])
def array(request):
    """Turns NumPy's arrays into those of one library and device."""
    if request.param in ("torch", "cuda"):
        torch = pytest.importorskip("torch")
        if request.param == "cuda" and not torch.cuda.is_available():
            pytest.skip("no GPU")
        return lambda values: torch.tensor(np.array(values), device="cuda" if request.param == "cuda" else "cpu")
    return lambda values: pytest.importorskip(request.param).asarray(np.array(values))


def bowl(array, shape=(2, 2)):
    """A function that is not quadratic, with its gradient and its minimiser."""
    best, weights = (
        np.linspace(-1, 2.5, np.prod(shape)).reshape(shape),
        np.geomspace(1, 8, np.prod(shape)).reshape(shape),
    )
    center, w = array(best), array(weights)
    xp = namespace(center)
    return lambda x: xp.sum(w * xp.cosh(x - center)), lambda x: w * xp.sinh(x - center), best


@pytest.mark.parametrize("shape", [(2, 2), (30,)])
def test_solves_and_returns_the_same_kind(method, array, shape):
    f, grad, best = bowl(array, shape)
    x0 = array(np.ones(shape))
    result = tw.minimize(f, x0, grad=grad, method=method)
    assert result.converged
    assert (type(result.x), result.x.device, result.x.dtype) == (type(x0), x0.device, x0.dtype)
    np.testing.assert_allclose(to_numpy(result.x), best, atol=2e-5)
    assert result.fun == float(f(result.x))
    assert np.all(to_numpy(x0) == 1)


def test_derives_the_gradient(method, array):
    f, _, best = bowl(array, (2,))
    result = tw.minimize(f, array(np.ones(2)), method=method)
    assert result.converged
    np.testing.assert_allclose(to_numpy(result.x), best, atol=2e-5)


def test_solves_a_quadratic(method, array):
    case = known(0, kappa=10, quadratic=True)
    result = tw.minimize(tw.Quadratic(array(case.quadratic.Q), array(case.quadratic.b)), method=method)
    assert result.converged
    assert case.f(to_numpy(result.x)) <= result.gap < 1e-9 * case.f(np.zeros(6))


@pytest.mark.parametrize("given", [True, False])
def test_never_leaves_the_bounds(method, array, given):
    f, grad, best = bowl(array)
    low, high = np.array([[0, -5], [0.5, -np.inf]]), np.array([[5, 5], [0.5, 2]])

    def guarded(x):
        inside = np.frombuffer(to_numpy(x).tobytes()).reshape(2, 2)  # which also defeats differentiation
        assert np.all((low <= inside) & (inside <= high))
        return f(array(inside))

    bounds = [(0, 5), (-5, 5), (0.5, 0.5), (None, 2)]
    result = tw.minimize(
        guarded, array(np.full((2, 2), 3.0)), grad=grad if given else None, bounds=bounds, method=method
    )
    assert result.converged
    np.testing.assert_allclose(to_numpy(result.x), np.clip(best, low, high), atol=2e-5)


@pytest.mark.parametrize(("domain", "best"), [(tw.Ball(1.0), [0.6, 0.0, 0.8]), (tw.Simplex(3.0), [1.0, 0.0, 2.0])])
def test_stays_in_a_domain_or_refuses(method, array, domain, best):
    weights, multiplier = (
        np.array([1.0, 2, 5]),
        np.array(best) if isinstance(domain, tw.Ball) else np.array([1, -1, 1.0]),
    )
    problem = tw.Quadratic(array(weights), array(weights * best + multiplier))
    if method in CURVATURE_METHODS:
        with pytest.raises(ValueError, match="not a domain"):
            tw.minimize(problem, domain=domain, method=method)
        return
    result = tw.minimize(problem, domain=domain, method=method)
    assert result.converged
    np.testing.assert_allclose(to_numpy(result.x), best, atol=2e-5)


def test_single_precision(method):
    torch = pytest.importorskip("torch")
    f, _, best = bowl(lambda values: torch.tensor(values, dtype=torch.float32))
    result = tw.minimize(f, torch.ones(2, 2), method=method)
    assert result.converged
    assert result.x.dtype == torch.float32
    np.testing.assert_allclose(result.x, best, atol=3e-3)


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e6)])
def test_is_blind_to_the_units_of_f(method, factor, shift):
    case = known(1, kappa=20)
    result = tw.minimize(
        lambda x: factor * case.f(x) + shift, case.x0, grad=lambda x: factor * case.grad(x), method=method
    )
    assert result.converged
    np.testing.assert_allclose(result.x, case.best, atol=1e-4)


def test_follows_a_curved_valley(method):
    result = tw.minimize(tw.rosenbrock(), method=method)
    assert result.converged
    np.testing.assert_allclose(result.x, 1, atol=2e-5)


def test_backs_off_from_nan(method):
    c = np.array([20.0, 50.0])
    result = tw.minimize(lambda x: c @ x - np.log(x).sum(), [0.5, 0.5], grad=lambda x: c - 1 / x, method=method)
    assert result.converged
    np.testing.assert_allclose(result.x, 1 / c, rtol=1e-4)


def test_names_a_wrong_gradient(method):
    case = known(2, kappa=5)
    result = tw.minimize(lambda x: case.f(x) + case.L * x @ x, case.x0, grad=case.grad, method=method, max_iter=300)
    assert result.status == "wrong_gradient"
    assert "check_gradient" in result.message


def test_names_an_unbounded_objective(method):
    result = tw.minimize(lambda x: (-np.log1p(x @ x), -2 * x / (1 + x @ x)), [1.0, 2.0], method=method, max_iter=100)
    assert result.status == "unbounded"


def test_is_not_converged_at_a_saddle(method):
    result = tw.minimize(tw.saddle(), method=method)
    if method in ("auto", "perturbed-gd"):
        assert result.converged
        assert result.fun == pytest.approx(-0.25)
    else:
        assert not result.converged
        assert "saddle" in result.message


def test_iterate_agrees_with_minimize_and_states_can_be_kept(method):
    problem, seen = known(3).problem, []
    result = tw.minimize(problem, method=method, max_iter=3, callback=lambda state: seen.append(state.x.copy()))
    states = list(islice(tw.iterate(problem, method=method), 3))
    np.testing.assert_array_equal([state.x for state in states], seen)
    assert (result.status, result.n_iter, len(result.trace)) == ("max_iter", 3, 4)


def test_works_as_a_scipy_method(method):
    result = scipy.optimize.minimize(
        lambda x, a: rosenbrock(x / a),
        [0.0, 0.0],
        args=(2.0,),
        method=tw.scipy_method(method),
        bounds=[(None, 1), (0, 4)],
    )
    assert result.success
    np.testing.assert_allclose(result.x, [1, 0.5], atol=1e-5)


def test_solves_a_linear_model_or_refuses_its_l1_term(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    y = X @ [1, -1, 0, 0] + rng.normal(size=60) > 0
    for penalty in ({"l2": 0.05}, {"l1": 0.05}):
        problem = tw.LinearModel(X, y, loss="logistic", **penalty)
        if "l1" in penalty and method in CURVATURE_METHODS:
            with pytest.raises(ValueError, match="L1"):
                tw.minimize(problem, method=method)
        else:
            result = tw.minimize(problem, method=method)
            assert result.converged
            assert result.fun == pytest.approx(tw.minimize(problem).fun, rel=2e-6)
