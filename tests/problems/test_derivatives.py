import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy import array
from scipy.optimize import rosen, rosen_der, rosen_hess_prod
from scipy.special import expit, gammaln, logsumexp
from smooth_problems import rosenbrock

import thalweg as tw

RNG = np.random.default_rng(0)
A, X0 = RNG.normal(size=(6, 4)), np.array([0.3, 1.2, 0.7, 2.0])
SPARSE = scipy.sparse.csr_array(A)


def filled_in(x):
    r = np.zeros(5)
    r[0] = x[0] * x[1]
    r[1:] = np.sin(x)
    r *= x[2]
    return float(r.dot(r))


def looped(x):
    total = np.zeros(2)
    a, b, *rest = x
    for entry in rest:
        total += array([a * entry, b / entry]) if entry > 1 else entry**3
    return total.prod()


class Model:
    def __call__(self, x, power=2):
        return np.sum(np.asarray(x, dtype=float) ** power)


TRACEABLE = {
    "dot": lambda x: np.dot(x, x) + np.sum(np.dot(A, x) ** 3) + A.dot(x).dot(A @ x) + np.sum(A.T.dot(A.dot(x))),
    "diff": lambda x: np.sum(np.diff(x, 2) ** 2) + np.sum(np.diff(x, prepend=0.0) ** 3),
    "where": lambda x: np.sum(np.where(x > 1, x**3, x[0]) * np.where(A > 0, x, 1.0)),
    "norm": lambda x: (
        np.linalg.norm(x) + np.linalg.norm(A * x, axis=1).sum() + np.linalg.norm(x, 1) + np.linalg.norm([x[0], 2])
    ),
    "solve": lambda x: x @ np.linalg.solve(A.T @ A + np.diag(x), x),
    "factors": lambda x: np.linalg.slogdet(A.T @ A + np.outer(x, x))[1] + np.trace(np.linalg.inv(np.diag(x))),
    "logsumexp": lambda x: (
        logsumexp(A @ x) + scipy.special.logsumexp(A * x, axis=1).sum() + scipy.special.softmax(x)[0]
    ),
    "special": lambda x: np.sum(expit(x) * gammaln(x) + scipy.special.xlogy(x, x) + np.logaddexp(0, x)),
    "sparse": lambda x: np.sum((SPARSE @ x) ** 2) + np.sum((x @ SPARSE.T) ** 3),
    "math": lambda x: math.exp(x[0]) * math.log(x[1]) + math.sqrt(x[2]) * math.pi,
    "shapes": lambda x: np.sum(np.concatenate([x, np.flip(x) ** 2]).reshape(2, 4).T[1:] ** 3) + np.stack([x, x]).mean(),
    "indices": lambda x: np.sum(x[[0, 0, 3]] ** 3) + np.sum(x[x > 1] ** 2) + np.max(x * x) + np.roll(x, 1) @ x,
    "clip": lambda x: np.sum(np.clip(x, 0.5, None) ** 3 + np.maximum(x - 1, 0) ** 2 + abs(x - 1)),
    "zero factor": lambda x: np.prod(x - 0.3) + np.var(x) + np.polyval(x, 0.5) ** 2,
    "filled in": filled_in,
    "looped": looped,
    "object": Model(),
    "partial": partial(Model().__call__, power=3),
}


def central(f, x, h=1e-5):
    return np.array([(f(x + step) - f(x - step)) / (2 * h) for step in h * np.eye(len(x))])


@pytest.mark.parametrize("name", TRACEABLE)
def test_plain_numpy_is_traced_to_second_order(name):
    f = TRACEABLE[name]
    problem = tw.Function(f)
    point = problem.observe(X0)
    assert problem.derivatives == "autograd"
    np.testing.assert_allclose(point.grad, central(f, X0), rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(problem.hessp(point, A[0]), central(problem.grad, X0) @ A[0], rtol=1e-5, atol=1e-6)


def test_the_chain_rule_on_a_graph():
    assert tw.Function(lambda x: np.log(np.sin(x**2) ** 2)).grad(1.0) == pytest.approx(2.5683704637373, abs=1e-12)


@pytest.mark.parametrize("name", ["dot", "diff", "where", "norm"])
def test_a_large_gradient_takes_one_call_and_no_loop_over_entries(name):
    f, expected = {
        "dot": (lambda x: np.dot(x, x), lambda x: 2 * x),
        "diff": (lambda x: np.sum(np.diff(x)), lambda x: np.r_[-1, 0 * x[2:], 1]),
        "where": (lambda x: np.sum(np.where(x > 0, x, 0)), lambda x: x > 0),
        "norm": (np.linalg.norm, lambda x: x / np.linalg.norm(x)),
    }[name]
    x = np.random.default_rng(0).normal(size=300_000)
    np.testing.assert_allclose(tw.Function(f).grad(x), expected(x))


def test_what_cannot_be_traced_is_differenced_and_says_so():
    result = tw.minimize(rosen, [-1.2, 1.0])
    assert (result.derivatives, result.converged) == ("finite differences", True)
    problem = tw.Function(rosen)
    point = problem.observe(X0)
    np.testing.assert_allclose(point.grad, rosen_der(X0), rtol=1e-8)
    np.testing.assert_allclose(problem.hessp(point, A[0]), rosen_hess_prod(X0, A[0]), rtol=1e-4)
    with pytest.raises(ValueError, match="too many"):
        tw.minimize(rosen, np.zeros(100_000))


def test_a_trace_that_changes_the_meaning_of_f_is_not_trusted():
    def through_a_view(x):
        r = np.zeros(4)
        view = r[:2]
        view[:] = x[:2]
        return np.sum((r - 1) ** 2) + np.sum(x[2:] ** 2)

    np.testing.assert_allclose(tw.minimize(through_a_view, X0).x, [1, 1, 0, 0], atol=1e-6)


def test_a_nan_in_the_branch_not_taken_does_not_reach_the_gradient():
    result = tw.minimize(lambda x: np.sum(np.where(x > 0, np.sqrt(x) ** 5, 0) + (x + 1) ** 2), [-3.0, 2.0])
    np.testing.assert_allclose(result.x, -1, atol=1e-6)


def test_tracing_leaves_the_users_counters_working():
    counted, listed = 0, []

    def f(x):
        nonlocal counted
        counted += 1
        listed.append(None)
        return rosenbrock(x)

    assert tw.minimize(f, X0).derivatives == "autograd"
    assert counted == len(listed) > 10


def test_threads_trace_independently():
    with ThreadPoolExecutor(3) as pool:
        ends = list(pool.map(lambda _: tw.minimize(rosenbrock, X0).x, range(3)))
    np.testing.assert_array_equal(ends, [tw.minimize(rosenbrock, X0).x] * 3)


def test_functions_may_change_x_and_reuse_their_buffer():
    buffer = np.empty(4)

    def f(x):
        x -= 1
        return x @ x

    def grad(x):
        x -= 1
        return np.multiply(x, 2, out=buffer)

    for given in (None, grad):
        np.testing.assert_allclose(tw.minimize(f, X0, grad=given).x, 1)


def test_a_dict_of_arrays():
    seen = []
    result = tw.minimize(
        lambda p: np.sum((p["w"] - A) ** 2) + (p["b"] - 2) ** 2, {"w": 0 * A, "b": 0}, callback=seen.append
    )
    assert result.derivatives == "autograd"
    np.testing.assert_allclose(result.x["w"], A)
    assert result.x["b"] == pytest.approx(2)
    assert set(seen[0].x) == {"w", "b"}


def test_a_torch_module_and_its_parameters():
    torch = pytest.importorskip("torch")
    model, X, y = torch.nn.Linear(4, 1).double(), torch.tensor(A), torch.arange(6.0).double()
    before, expected = model.weight.detach().clone(), np.linalg.lstsq(np.c_[A, np.ones(6)], np.arange(6.0))[0]
    result = tw.minimize(lambda net: ((net(X)[:, 0] - y) ** 2).sum(), model)
    assert result.derivatives == "torch"
    np.testing.assert_allclose(np.r_[result.x["weight"][0], result.x["bias"]], expected)
    weight, bias = tw.minimize(lambda p: ((X @ p[0][0] + p[1] - y) ** 2).sum(), model.parameters()).x
    np.testing.assert_allclose(np.r_[weight[0], bias], expected)
    assert torch.equal(model.weight, before)
    assert model.weight.grad is None
