"""What every stochastic method promises of a whole run."""

import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import scipy.sparse as sp
from finite_sums import LeastSquares
from libraries import tensor
from smooth_problems import BATCH_METHODS

import thalweg as tw
from thalweg.core import threads
from thalweg.core.arrays import namespace, to_numpy
from thalweg.data import split
from thalweg.linear.online import local_sgd
from thalweg.linear.online import runner as linear
from thalweg.methods.names import NAMES
from thalweg.methods.stochastic import sampling
from thalweg.methods.stochastic.control import StepControl
from thalweg.methods.stochastic.runner import EpochRunner, EpochSettings

REDUCED, NOISY = ["svrg", "saga", "katyusha"], ["sgd", "adagrad", "rmsprop", "adam", "soap"]
TERMS = LeastSquares(64)


@pytest.fixture
def interpreted(monkeypatch):
    """Each kernel takes seconds to compile, and `test_iterates` shows that they take the same steps."""
    monkeypatch.setattr(linear, "INTERPRETED_STEPS", 10**9)


def test_default_steps_on_a_sparse_matrix_too_small_to_be_compiled():
    X = sp.random(200, 3000, 0.004, format="csr", random_state=0)
    model = tw.LinearModel(X, np.arange(200) % 2, "logistic", l2=1e-3)
    assert model.design.sparse and not model.design.compiled
    assert tw.minimize(model, method="svrg").converged


def test_a_stochastic_run_tells_the_proof_its_estimate_and_is_not_polished():
    X, y, _ = raw_data("logistic")
    model = tw.LinearModel(X[:, 1:2], y, "logistic", l2=1e-2)
    estimates = []
    result = tw.minimize(model, method="svrg", tol=1e-4, callback=lambda state: estimates.append(state.estimate))
    assert result.converged and 1e-12 * result.fun < estimates[-1] <= 1e-4 * result.fun


def test_adaptive_methods_refuse_a_penalty_that_they_would_skip():
    with pytest.raises(ValueError, match="not a domain or a penalty"):
        tw.minimize(tw.GroupLasso(TERMS.problem(), [0, 0, 1], 0.1), method="adam")


def test_every_named_method_is_under_a_contract():
    assert {"auto", *NAMES} == {*BATCH_METHODS, *REDUCED, *NOISY}


def raw_data(loss, n=120, seed=0):
    """Columns in wild units, one a clock, and a few rows a thousand times as heavy as the rest."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, 4))
    z = Z @ [1.0, -0.5, 0.5, 0.3]
    y = {
        "squared": 1e4 * (z + rng.standard_normal(n)) + 1e6,
        "huber": 30 * (z + rng.standard_normal(n)),
        "poisson": rng.poisson(300 * np.exp(z / 2)),
        "gamma": 1e3 * rng.gamma(2, np.exp(z / 2)),
        "softmax": np.digitize(z + rng.logistic(size=n), [-1, 1]),
    }.get(loss, z + rng.logistic(size=n) > 0)
    return Z * [1e-3, 1, 1e4, 1e3] + [0, 0, 0, 1.7e9], y, np.where(np.arange(n) < 12, 1e3, 1.0)


def excess(result, problem):
    least = tw.minimize(problem, tol=1e-10).fun
    return (result.fun - least) / (result.trace.fun[0] - least), result.fun - least


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "gamma", "huber", "squared-hinge"])
@pytest.mark.parametrize("name", ["sgd", "adam", "katyusha"])
def test_defaults_need_no_tuning_on_raw_columns_and_heavy_weights(name, loss, interpreted):
    X, y, weights = raw_data(loss)
    model = tw.LinearModel(X, y, loss, l2=1e-7, weights=weights)
    result = tw.minimize(model, method=name, max_iter=30)
    share, left = excess(result, model)
    assert share < 0.1 and left <= result.gap
    assert np.all(np.diff(result.trace.fun) <= 1e-8 * result.trace.fun[1:])


@pytest.mark.parametrize("penalty", [{"l2": 1e-3}, {"l1": 0.02, "bounds": (-0.2, None)}], ids=["l2", "kinked"])
@pytest.mark.parametrize("name", REDUCED)
def test_variance_reduction_earns_the_certificate(name, penalty, interpreted):
    X, y, _ = raw_data("logistic")
    model = tw.LinearModel(X, y, "logistic", **penalty)
    result = tw.minimize(model, method=name)
    assert result.status == "certified" and excess(result, model)[1] <= result.gap <= 1e-6 * result.fun


@pytest.mark.parametrize("batch_size", [61, 119, 120])
@pytest.mark.parametrize("kind", [tw.SGD, tw.AdaGrad, tw.RMSProp, tw.Adam])
def test_defaults_with_large_and_uneven_batches(kind, batch_size):
    X, y, _ = raw_data("squared")
    model = tw.LinearModel(X, y)
    result = tw.minimize(model, method=kind(batch_size=batch_size), max_iter=100)
    assert excess(result, model)[0] < 1e-5


@pytest.mark.parametrize("name", ["adagrad", "rmsprop", "adam"])
def test_adaptive_methods_outlive_their_first_large_gradients(name, interpreted):
    X, y, _ = raw_data("poisson", n=2000)
    model = tw.LinearModel(X, y, "poisson")
    assert excess(tw.minimize(model, method=name, max_iter=20), model)[0] < 1e-4


@pytest.mark.parametrize("name", ["sgd", "adam", "svrg", "saga"])
def test_heavy_rows_of_any_model_are_drawn_more_often(name):
    terms, weights = LeastSquares(400), np.where(np.arange(400) < 10, 1e3, np.arange(400) % 2)
    risk = tw.EmpiricalRisk(lambda A, x: A @ x, terms.A, terms.y, weights=weights)
    best = np.linalg.lstsq(terms.A * weights[:, None] ** 0.5, terms.y * weights**0.5)[0]
    found = tw.minimize(risk, np.zeros(3), method=name, max_iter=8 if name == "saga" else 20).x
    np.testing.assert_allclose(found, best, atol=1e-3 if name in REDUCED else 0.02)


def test_two_cores_share_the_default_steps(monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    monkeypatch.setattr(local_sgd, "LEAST_STEPS", 0)
    monkeypatch.setattr(local_sgd, "LEAST_WORK", 0)
    X, y, weights = raw_data("logistic", n=1001)
    order = np.argsort(y)
    model = tw.LinearModel(X[order], y[order], "logistic", l2=1e-7, weights=weights[order])
    monkeypatch.setattr(threads, "count", lambda: 1)
    alone = tw.minimize(model, method="sgd", max_iter=10)
    monkeypatch.setattr(threads, "count", lambda: 2)
    shared, again = (tw.minimize(model, method="sgd", max_iter=10) for _ in range(2))
    assert np.array_equal(shared.x, again.x) and not np.array_equal(shared.x, alone.x)
    assert shared.trace.ifo_calls.tolist() == list(range(0, 10011, 1001))
    share, left = excess(shared, model)
    assert share < 0.01 and left <= shared.gap and shared.fun == model.value(shared.x)
    assert sum(1 for _ in islice(tw.SGD().steps(model), 1500)) == 1500


@pytest.mark.parametrize("name", ["svrg", "adam"])
def test_constant_and_empty_columns_keep_a_coefficient_of_zero(name):
    X = np.column_stack([TERMS.A, np.full(64, 0.1), np.zeros(64)])
    model = tw.LinearModel(X, TERMS.y, weights=np.linspace(1, 2, 64))
    result = tw.minimize(model, method=name, max_iter=20)
    assert not result.x[3:5].any() and excess(result, model)[0] < 0.01


@pytest.mark.parametrize("storage", [np.asarray, tensor], ids=["numpy", "torch"])
def test_weight_decay_with_no_step_shrinks_the_answer(storage):
    model = tw.LinearModel(storage(TERMS.A), TERMS.y, intercept=False)
    decayed = tw.minimize(model, method=tw.Adam(batch_size=8, weight_decay=1.0), max_iter=40)
    assert 0.3 < np.linalg.norm(to_numpy(decayed.x)) / np.linalg.norm(to_numpy(tw.minimize(model).x)) < 0.9


@pytest.mark.parametrize("method", ["svrg", tw.Adam(batch_size=8)])
def test_defaults_on_sparse_rows(method, monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    rng = np.random.default_rng(0)
    X = sp.random_array((400, 300), density=0.02, rng=rng, format="csr") * np.geomspace(0.1, 100, 300)
    model = tw.LinearModel(X, rng.random(400) < 0.4, "logistic", l2=0.01)
    result = tw.minimize(model, np.full(301, 1e-3), method=method)
    assert result.converged if method == "svrg" else excess(result, model)[0] < 0.01


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("name", REDUCED + NOISY)
def test_defaults_on_any_finite_sum(name, scale):
    problem = tw.FiniteSum(64, lambda x, i: scale * TERMS.loss(x, i), lambda x, i: scale * TERMS.grad(x, i))
    result = tw.minimize(problem, np.zeros(3), method=name, max_iter=100 if name in REDUCED else 40)
    assert result.converged or name in NOISY
    np.testing.assert_allclose(result.x, TERMS.best, atol=1e-5 if name in REDUCED else 0.05)


@pytest.mark.parametrize("name", ["sgd", "svrg", "saga"])
def test_a_row_that_the_probe_misses_cannot_blow_the_run_up(name):
    terms = LeastSquares(200)
    terms.A[77] *= 300
    result = tw.minimize(terms.problem(known=False), method=name, max_iter=25)
    assert result.trace.fun.max() == result.trace.fun[0] > result.fun


@pytest.mark.parametrize("name", ["sgd", "svrg", "adam"])
def test_bounds_and_plain_functions(name):
    bounded = tw.minimize(TERMS.problem(), bounds=[(-0.1, 0.1)], method=name, max_iter=40)
    np.testing.assert_allclose(bounded.x, tw.minimize(TERMS.problem(), bounds=[(-0.1, 0.1)]).x, atol=0.01)
    plain = tw.minimize(lambda x: np.sum([1, 5] * (x - 2) ** 2), np.zeros(2), method=name)
    assert plain.converged and plain.x == pytest.approx([2, 2], abs=1e-5)


@pytest.mark.parametrize(
    ("method", "calls"),
    [
        (tw.SGD(0.01, 10), [70, 140]),
        (tw.SGD(0.01, 10, sampling="reshuffle"), [64, 128]),
        (tw.Adam(0.01, 64), [64, 128]),
        (tw.SVRG(0.01), [192, 384]),
        (tw.SVRG(0.01, 4, inner_steps=5), [104, 208]),
        (tw.SAGA(0.01), [128, 192]),
    ],
)
def test_ifo_calls_are_exact(method, calls):
    for problem in TERMS.problem(), TERMS.model():
        assert tw.minimize(problem, method=method, max_iter=2).trace.ifo_calls.tolist() == [0, *calls]


@pytest.mark.parametrize("name", REDUCED + NOISY)
def test_every_gradient_that_a_default_step_asks_for_is_counted(name):
    class Counting(tw.FiniteSum):
        def batch_grad(self, x, rows):
            seen.append(len(rows))
            return super().batch_grad(x, rows)

    seen = []
    result = tw.minimize(Counting(64, TERMS.loss, TERMS.grad), np.zeros(3), method=name, max_iter=1)
    assert result.ifo_calls == sum(seen) + 64 * (name in ("svrg", "katyusha"))


def test_a_slow_run_knows_roughly_what_is_left():
    problem, x = TERMS.problem(), np.zeros(3)
    guard = StepControl(
        EpochRunner(problem, x, EpochSettings(tw.SGD().rule, 1, None, True, False), np.random.default_rng(0)), x
    )
    gains = 0.98 ** np.arange(1200) * np.random.default_rng(0).exponential(size=1200)
    for k in range(300, 600):
        guard.gains = gains[:k].tolist()
        assert guard._excess() > gains[k:].sum() / 10


def test_slow_and_steady_progress_is_not_a_stall():
    model = TERMS.model().for_run()
    rule, point = model.stopping_rule(1e-6), model.observe(np.zeros(3))
    for k in range(150):
        assert rule.check(point, estimate=1e-7 * 0.98**k).status is None


def test_only_a_constant_step_under_a_tolerance_ends_at_a_noise_floor():
    problem = TERMS.model()
    assert tw.minimize(problem, method=tw.SGD(0.1, 8)).status == "noise_floor"
    for limits in {"bounds": [(-5, 5)]}, {"domain": tw.Ball(5.0)}:
        assert tw.minimize(problem, method=tw.SGD(0.1, 8), **limits).status == "noise_floor"
    assert tw.minimize(problem, method=tw.SGD(0.1, 8), tol=0, max_iter=80).status == "max_iter"
    assert tw.minimize(problem, method=tw.SGD(1e-4, 8), max_iter=80).status == "max_iter"
    assert tw.minimize(TERMS.problem(), method=tw.SGD(5.0, 8)).status == "diverged"


@pytest.mark.parametrize("name", ["sgd", "saga", "adam"])
def test_a_seed_gives_the_same_bits(name):
    first, again, other = (tw.minimize(TERMS.model(), method=name, max_iter=2, seed=s).x for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize("method", ["sgd", "svrg", "katyusha", "adagrad", "rmsprop", "adam", tw.SAGA(0.01)])
def test_other_array_libraries_take_the_same_steps(method, library):
    library = pytest.importorskip(library)
    A, y = library.asarray(TERMS.A), library.asarray(TERMS.y)
    xp = namespace(A)

    def both(x, rows):
        batch = xp.take(A, rows, axis=0)
        residuals = batch @ x - xp.take(y, rows)
        return xp.mean(residuals**2) / 2 + 0.05 * (x @ x), batch.T @ residuals / rows.shape[0] + 0.1 * x

    pairs = [(tw.FiniteSum(64, both, x0=xp.zeros_like(A[0, :])), TERMS.problem(known=False))]
    if method in ("adam", tw.SAGA(0.01)):  # the others take larger batches on a device
        pairs.append((tw.LinearModel(A, y, l2=0.1, intercept=False), TERMS.model()))
    for foreign, plain in pairs:
        found, expected = (tw.minimize(problem, method=method, max_iter=2).x for problem in (foreign, plain))
        assert type(found) is type(A)
        np.testing.assert_allclose(to_numpy(found), expected, atol=1e-9)


def test_a_file_is_read_in_windows_that_mix_all_its_parts():
    rows = sampling.shuffled(np.random.default_rng(0), np.arange(128_000), run=100)
    assert np.array_equal(np.sort(rows), np.arange(128_000))
    for window in rows.reshape(40, -1):
        assert len(np.unique(window // 100)) == 32 and len(np.unique(window // 4000)) == 32


CAPPED = """
import re, resource, sys, numpy as np, thalweg as tw
X = np.load(sys.argv[1], mmap_mode="r")
y = X[:, 0] + X[:, 1] - 1.0 + np.random.default_rng(0).standard_normal(len(X))
tw.minimize(tw.LinearModel(X[:3000], y[:3000]), method="sgd", max_iter=1)
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 2,) * 2)
try:
    np.array(X)
except MemoryError:
    print(next(tw.iterate(tw.LinearModel(X, y), method="sgd")).x[:3].round().tolist())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_a_file_larger_than_the_memory_allowed(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float64, (100_000, 200))
    np.random.default_rng(1).random(out=X)
    run = subprocess.run([sys.executable, "-c", CAPPED, tmp_path / "X.npy"], capture_output=True, text=True)
    assert run.stdout.replace("-0.0", "0.0").strip() == "[1.0, 1.0, 0.0]", run.stderr
    assert sampling.rows_in_a_read(np.asarray(X)[5:]) == 655


def test_a_small_job_does_not_import_numba():
    code = "import sys, thalweg as tw; tw.minimize(tw.LinearModel([[0], [1], [3]], [0, 1, 2]), method='svrg'); "
    assert subprocess.run([sys.executable, "-c", code + "sys.exit('numba' in sys.modules)"]).returncode == 0


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tw.SGD(batch_size=0), "batch_size"),
        (lambda: tw.SGD(batch_size=2.5), "batch_size"),
        (lambda: tw.SGD(step=-1), "step"),
        (lambda: tw.SGD(nesterov=True), "momentum"),
        (lambda: tw.SGD(sampling="cyclic"), "sampling"),
        (lambda: tw.SVRG(snapshot="first"), "snapshot"),
        (lambda: tw.Adam(beta2=1), "beta2"),
        (lambda: tw.AdaGrad(weight_decay=-1), "weight_decay"),
        (lambda: tw.minimize(TERMS.problem(), method=tw.SGD(lambda k: 1 - k)), "schedule gave -1"),
        (lambda: tw.minimize(TERMS.problem(), method="adam", domain=tw.Ball()), "domain"),
        (lambda: TERMS.problem().gradient_variance(np.zeros(3), 65), "batch_size"),
    ],
)
def test_bad_settings_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
