"""The answer is that of the user's own f, whatever a trace makes of it."""

import json
import math
import pickle
from collections import deque, namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats

import thalweg as tw
from thalweg.functions.derivatives import stored

RNG = np.random.default_rng(0)
A, Y = RNG.normal(size=(12, 3)), RNG.normal(size=12)
COLUMN = pd.Series(A[:, 0])
GAPS = pd.Series(np.where(Y > 1, np.nan, Y))


def misfit(w):
    return np.sum((A @ w - Y) ** 2)


def assert_minimised(f, x0, **options):
    result = tw.minimize(f, x0, **options)
    peer = scipy.optimize.minimize(f, x0, method="Nelder-Mead", tol=1e-10, bounds=options.get("bounds"))
    assert result.fun == f(result.x)
    assert result.fun <= peer.fun + 1e-8 * abs(peer.fun) + 1e-12
    assert result.converged
    return result


def swallowing(w):
    try:
        return misfit(w - 2) + (scipy.stats.norm.cdf(w[0]) if w[0] > 1 else scipy.stats.norm.cdf(1))
    except Exception:
        return 1e10


def reusing_a_buffer(w, buffer=np.zeros(3)):  # noqa: B008
    total = misfit(w)
    for weight in (5.0, 0.0):
        buffer[:] = weight
        total = total + np.sum(buffer * np.maximum(w - 0.01, 0) ** 2) + np.sum(buffer * np.minimum(w + 0.01, 0) ** 2)
    return total


class Remembering:
    w = None

    def __call__(self, w):
        if self.w is None or not np.array_equal(w, self.w):
            self.w, self.value = w.copy(), misfit(w)
        return self.value


def unseen(value):
    """The same number, by a way that no trace can follow or notice."""
    return float(f"{value:.17g}")


AWKWARD = {
    "where": lambda w: misfit(w) + 9 * np.mean(w**2, where=[False, True, True]),
    "correction": lambda w: misfit(w) + 9 * np.var(w, correction=1),
    "complex norm": lambda w: misfit(w) + np.linalg.norm(np.fft.fft(w, n=5, norm="ortho") - 1j) ** 2,
    "hypot": lambda w: misfit(w) + math.hypot(*w) ** 2,
    "pandas variance": lambda w: misfit(w) + 9 * (w[0] * COLUMN).var(),
    "pandas gaps": lambda w: misfit(w) + np.sum((w[0] * COLUMN - GAPS) ** 2),
    "pandas labels": lambda w: misfit(w) + np.sum((w[0] * COLUMN + w[1] * COLUMN[::-1]) ** 2),
    "pandas label": lambda w: misfit(w) + (w[0] * COLUMN[::-1])[0] ** 2,
    "masked": lambda w: np.sum((A @ w - np.ma.masked_greater(Y, 0.5)) ** 2),
    "type check": lambda w: misfit(w) + (np.sum(w**4) if isinstance(w, np.ndarray) else 0),
    "late type check": lambda w: misfit(w - 2) + (max(w[0] - 1, 0) ** 2 if np.isscalar(w[0]) else 0),
    "slope alone": lambda w: misfit(w - 2) + unseen(max(w[0] - 1, 0)) ** 2,
    "swallowed error": swallowing,
    "cache": Remembering(),
    "buffer": reusing_a_buffer,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_what_a_trace_could_get_wrong(name):
    assert_minimised(AWKWARD[name], np.zeros(3))


@pytest.mark.parametrize(("unit", "offset", "stiffness"), [(1e-9, 0, 1), (1, 1.7e9, 1), (1, 0, 1e8)])
@pytest.mark.parametrize("sign", [1, -1])
def test_units_and_offsets_do_not_hide_a_wrong_slope(unit, offset, stiffness, sign):
    def f(x):
        w = sign * x[0] / unit
        return (w - 2) ** 2 + unseen(max(w - 1, 0)) ** 2 + stiffness * np.log(np.cosh(x[1] - offset - 3))

    assert tw.minimize(f, [0, offset]).fun == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["late type check", "slope alone"])
@pytest.mark.parametrize("options", [{"method": "lbfgs"}, {"method": "gd"}, {"bounds": [(0, 1.9)] * 3}])
def test_every_method_goes_on_by_differences(name, options):
    assert assert_minimised(AWKWARD[name], np.zeros(3), **options).derivatives == "finite differences"


@pytest.mark.parametrize(
    "options", [{"max_iter": 1, "method": tw.GradientDescent(0.05)}, {"callback": lambda state: bool(state.x[0] > 1.2)}]
)
def test_a_run_that_is_cut_short_reports_the_plain_value(options):
    f = AWKWARD["late type check"]
    result = tw.minimize(tw.Function(f, mu=1.0), np.zeros(3), **options)
    assert result.x[0] > 1
    assert (result.converged, result.fun, result.gap) == (False, f(result.x), math.inf)


def test_a_wrong_trace_with_too_many_variables_for_differences_is_named():
    def f(x):
        return np.sum((x - 2) ** 2) + unseen(max(x[7] - 1, 0)) ** 2

    result = tw.minimize(f, np.zeros(25_000))
    assert (result.status, result.fun) == ("wrong_gradient", f(result.x))


def test_a_finite_sum_is_confirmed_too():
    def loss(w, rows):
        return np.mean((A[rows] @ (w - 2) - Y[rows]) ** 2) + unseen(max(w[0] - 1, 0)) ** 2

    result = tw.minimize(tw.FiniteSum(12, loss), np.zeros(3))
    assert result.converged
    np.testing.assert_allclose(result.x, scipy.optimize.minimize(loss, np.zeros(3), np.arange(12)).x, atol=1e-4)


@pytest.mark.parametrize("cut", ["detach", "item"])
@pytest.mark.parametrize("start", [0.0, 5.0])
def test_a_cut_pytorch_graph(cut, start):
    torch = pytest.importorskip("torch")
    result = tw.minimize(
        lambda x: ((x - 3) ** 2).sum() + getattr(torch.relu(x[0] - 1), cut)() ** 2, torch.full((2,), start).double()
    )
    assert result.converged
    np.testing.assert_allclose(result.x, [2, 3], atol=1e-6)


def test_a_stopped_jax_gradient():
    jax = pytest.importorskip("jax")
    f = jax.jit(lambda x: ((x - 3) ** 2).sum() + jax.lax.stop_gradient(jax.nn.relu(x[0] - 1)) ** 2)
    np.testing.assert_allclose(tw.minimize(f, jax.numpy.zeros(2)).x, [2, 3], atol=1e-2)


Step = namedtuple("Step", "loss w")


@dataclass(frozen=True, slots=True)
class Record:
    loss: float


@pytest.mark.parametrize("convert", [lambda loss: loss, lambda loss: float(loss), lambda loss: loss.item()])
def test_what_f_stores_is_plain_numbers(convert):
    model, points, losses, rows, steps, best = SimpleNamespace(), [], [], {}, deque(), math.inf

    def f(w):
        nonlocal best
        model.w = w
        points.append(np.array(w))
        losses.append(loss := convert(misfit(w)))
        rows[len(rows)] = {"loss": loss, "w": w.tolist(), "pair": (1, (w[0], loss))}
        steps.append([Step(loss, w.copy()), Record(loss)])
        best = min(best, loss)
        return loss

    result = tw.minimize(f, np.zeros(3), callback=lambda state: json.dumps(losses))
    assert result.derivatives == "autograd"
    assert {type(each) for each in [model.w, *points, *(step.w for step, _ in steps)]} == {np.ndarray}
    expected = [misfit(w) for w in pickle.loads(pickle.dumps(points))]
    np.testing.assert_allclose(json.loads(json.dumps(losses)), expected)
    np.testing.assert_allclose([misfit(np.array(row["w"])) for row in json.loads(json.dumps(rows)).values()], expected)
    np.testing.assert_allclose(json.loads(json.dumps([record.loss for _, record in steps])), expected)
    assert json.loads(json.dumps(best)) == pytest.approx(result.fun)


def test_what_is_stored_deep_in_a_long_list_or_by_a_method_is_found():
    class Model:
        def __init__(self):
            self.table = [[0.0] for _ in range(500)]

        def loss(self, p):
            self.p = p
            self.table[0].append(misfit(p["w"]))
            return self.table[0][-1]

    model = Model()
    assert tw.minimize(model.loss, {"w": np.zeros(3)}).derivatives == "autograd"
    assert {type(loss) for loss in model.table[0][1:]} == {np.float64}
    assert type(model.p["w"]) is np.ndarray


def test_a_growing_log_is_not_searched_from_its_start(monkeypatch):
    read, log, readable = [], [], stored._readable
    monkeypatch.setattr(stored, "_readable", lambda *args: read.append(None) or readable(*args))
    tw.minimize(
        lambda w: log.append([misfit(w)]) or misfit(w), np.zeros(3), method=tw.GradientDescent(1e-6), max_iter=200
    )
    assert len(read) < 10 * len(log)


def test_an_object_that_cannot_be_searched_is_passed_over():
    class Closed:
        def __getattribute__(self, name):
            raise RuntimeError(name)

    logs = [[], Closed()]

    def f(w):
        logs[0].append([misfit(w)])
        return logs[0][-1][0]

    assert tw.minimize(f, np.zeros(3)).derivatives == "autograd"
    assert {type(loss) for (loss,) in logs[0]} == {np.float64}


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_stored_tensors_hold_no_graph(library):
    xp, losses = pytest.importorskip(library), []

    def f(x):
        losses.append(((x - 1) ** 2).sum())
        return losses[-1]

    assert tw.minimize(f, xp.zeros(2)).converged
    assert np.array([np.asarray(loss) for loss in losses]).max() >= 2


def distances(x):
    points = x.reshape(-1, 2)
    return np.sqrt(((points[:, None] - points) ** 2).sum(-1))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.where(x > 0, np.sqrt(x) * np.log(x), x**2)),
        lambda x: np.sum(np.where(x > 0, x**1.5, 1 / (x - x[1] + (x <= 0)))),
        lambda x: np.sum((distances(x) - 1) ** 2),
        lambda x: np.sum(1 / distances(x)[np.triu_indices(3, 1)]),
        lambda x: np.nansum((np.tile(np.where(A > 1, np.nan, A), 2) @ x - Y) ** 2),
        lambda x: np.sum(np.sqrt(np.maximum(x, 0))),
    ],
)
def test_a_zero_weight_times_an_infinite_slope_is_zero(f, monkeypatch):
    monkeypatch.setattr("thalweg.functions.derivatives.derived.MAX_VARIABLES", 0)  # so that no difference stands in
    x, problem = np.array([-1.0, 2.0, 0.5, -0.3, 1.2, -2.5]), tw.Function(f)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(problem.grad(x), scipy.optimize.approx_fprime(x, f), rtol=1e-4, atol=1e-5)
    assert problem.derivatives == "autograd"


@pytest.mark.parametrize("level", [1e-1, 1e-4, 1e-8])
@pytest.mark.parametrize("size", [1, 3, 20])
@pytest.mark.parametrize("source", ["traced", "differences", "given"])
def test_a_noisy_f_is_never_stationary(level, size, source):
    rng = np.random.default_rng(size)

    def f(x):
        x = np.frombuffer(x.tobytes()) if source == "differences" else x
        return np.sum((x - 1) ** 2) + level * rng.normal()

    result = tw.minimize(f, np.zeros(size), grad=(lambda x: 2 * (x - 1)) if source == "given" else None)
    assert result.status == "noise_floor"


@pytest.mark.parametrize("level", [1e-2, 1e-4, 1e-6])
def test_noise_that_repeats_is_noise(level):
    def f(x):
        return np.sum((x - 1) ** 2) + level * np.random.default_rng(np.frombuffer(x.tobytes(), np.uint32)).normal()

    assert tw.minimize(f, np.zeros(3)).status == "noise_floor"


def test_a_rounded_f_is_noise():
    assert tw.minimize(lambda w: np.round(misfit(w), 4), np.zeros(3)).status == "noise_floor"


def test_a_distant_start_does_not_hide_a_kink():
    result = tw.minimize(lambda x: (x[0] + 2) ** 2 + np.clip(x[0], -1, 1) ** 2 + 1e4 * x[1] ** 2, [0, 1e3])
    assert result.fun == pytest.approx(1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [1, 3, 30, 25_000])
def test_a_kink_with_a_way_down_is_left(sign, size):
    result = tw.minimize(lambda x: np.sum((x + 2 * sign) ** 2 + np.clip(x, -1, 1) ** 2), np.zeros(size))
    assert result.converged
    np.testing.assert_allclose(result.x, -2 * sign, atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("f", "least"),
    [
        (lambda x: x @ x + np.where(x[0] >= 0, 0, x[0]), -1 / 4),
        (lambda x: x @ x + np.where(x[0] >= x[1], 0, x[0] - x[1]), -1 / 2),
        (lambda x: x @ x + 10 * abs(x[0] - 3 * x[1]) - abs(x[0]), -9 / 40),  # down only along a ridge
        (lambda x: x @ x - np.linalg.norm(x), -1 / 4),
    ],
)
def test_a_start_on_a_kink_with_no_slope(f, least, sign):
    result = tw.minimize(lambda x: f(sign * x), np.zeros(2), max_iter=300)
    assert result.fun < 0
    assert not result.converged or result.fun == pytest.approx(least, abs=1e-9)


def test_a_kink_on_a_bound():
    result = tw.minimize(lambda x: np.sum(x * x + x / 2 - abs(x)), np.zeros(2), bounds=(0, 1))
    np.testing.assert_allclose(result.x, 0.25, atol=1e-6)


@pytest.mark.parametrize(
    ("x0", "bounds"),
    [
        (np.ones(2), (np.array([0, 1]), np.array([5, 10]))),
        (np.ones(2), ([0, 0], [1, 1])),
        (np.ones(2), ((0, 1), (5, None))),
        (np.ones(2), np.array([[0, 1], [5, 10]])),
        (np.ones((3, 2)), (np.zeros((3, 2)), np.ones((3, 2)))),
    ],
)
def test_bounds_with_two_readings_are_refused(x0, bounds):
    with pytest.raises(ValueError, match=r"list of tuples.*Bounds"):
        tw.minimize(lambda x: np.sum(x * x), x0, bounds=bounds)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ([(0, 1), (5, 10)], [1, 5]),
        (zip([0, 5], [1, 10], strict=True), [1, 5]),
        (scipy.optimize.Bounds([0, 1], [5, 10]), [3, 2]),
        (((0, None), (0, None)), [3, 2]),
        ([[0, 1], [0, 1]], [1, 1]),
        (((0, 1), (1, 5)), [1, 2]),
    ],
)
def test_bounds_with_one_reading(bounds, expected):
    np.testing.assert_allclose(tw.minimize(lambda x: np.sum((x - [3, 2]) ** 2), [1, 4], bounds=bounds).x, expected)


def test_bounds_that_come_through_scipy_are_pairs():
    result = scipy.optimize.minimize(lambda x: x @ x, [1, 6], method=tw.LBFGS(), bounds=((0, 1), (5, 10)))
    np.testing.assert_allclose(result.x, [0, 5], atol=1e-9)
