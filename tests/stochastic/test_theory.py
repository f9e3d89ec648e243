"""The estimators' moments, by enumeration, and the rates, in the mean over many runs."""

from collections import Counter
from itertools import combinations, islice
from math import ceil, comb

import numpy as np
import pytest
import scipy.sparse as sp
from finite_sums import LeastSquares
from scipy.stats import chisquare

import thalweg as tw
from thalweg.data import split
from thalweg.methods.stochastic import sampling
from thalweg.methods.stochastic.rule import Descent
from thalweg.methods.stochastic.runner import EpochSettings

N = 6
SMALL = LeastSquares(N)
X, ELSEWHERE = np.array([0.3, -1.0, 2.0]), np.array([1.0, 0.5, -0.4])


def estimates(problem, size, prepare=lambda runner: None, x=X, tuned=False):
    """The gradient that one step uses, for every subset of that size."""
    for rows in combinations(range(problem.n), size):
        runner = tw.SGD()._begin(
            problem.for_run(), x, EpochSettings(Descent(), size, None, tuned, False), np.random.default_rng(0)
        )
        prepare(runner)
        runner.restart(x)
        runner.advance(np.array([rows]), np.ones(1))
        yield x - runner.position()


@pytest.mark.parametrize("size", range(1, N + 1))
@pytest.mark.parametrize("problem", [SMALL.problem(), SMALL.model()], ids=["sum", "model"])
def test_a_batch_is_unbiased_with_the_predicted_variance(problem, size):
    whole, found = SMALL.grad(X, np.arange(N)), np.array(list(estimates(problem, size)))
    spread = np.mean([np.sum((SMALL.grad(X, [i]) - whole) ** 2) for i in range(N)])
    variance = spread * (N - size) / (size * (N - 1))
    np.testing.assert_allclose(found.mean(axis=0), whole, atol=1e-13)
    assert np.mean(np.sum(found**2, axis=1)) == pytest.approx(whole @ whole + variance, rel=1e-12)
    assert problem.gradient_variance(X, size) == pytest.approx(variance, rel=1e-12)


@pytest.mark.parametrize(("memory", "size"), [("anchor", 1), ("anchor", 3), ("tabulate", 1)])
@pytest.mark.parametrize("problem", [SMALL.problem(), SMALL.model()], ids=["sum", "model"])
def test_variance_reduction_is_unbiased_and_exact_at_the_optimum(problem, memory, size):
    def remember(x):
        return lambda runner: getattr(runner, memory)(runner.problem.observe(x))

    found = list(estimates(problem, size, remember(ELSEWHERE)))
    np.testing.assert_allclose(np.mean(found, axis=0), SMALL.grad(X, np.arange(N)), atol=1e-13)
    np.testing.assert_allclose(list(estimates(problem, size, remember(SMALL.best), SMALL.best)), 0, atol=1e-13)


def test_default_steps_on_sparse_rows_are_unbiased(monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    A = SMALL.A * [[1, 0, 0], [0, 30, 1], [1, 1, 0], [0, 0, 1], [0, 0, 0], [1, 1, 1]]
    model, walks = tw.LinearModel(sp.csr_array(A), SMALL.y, l2=0.3, weights=np.arange(1, 7)), []

    def prepare(runner):
        runner.calibrate(runner.problem.observe(np.append(ELSEWHERE, 0.0)))
        runner.anchor(runner.problem.observe(np.append(ELSEWHERE, 0.0)))
        walks.append(runner)

    moves = np.array(list(estimates(model, 1, prepare, np.append(X, 0.5), tuned=True)))
    assert np.ptp(walks[0].chances) > 0.05 and not moves[4, :3].any()
    np.testing.assert_allclose(walks[0].chances @ moves, walks[0].scale * model.grad(np.append(X, 0.5)))


@pytest.mark.parametrize("size", [1, 2, 4])
def test_subsets_are_uniform(size):
    counts = Counter(map(frozenset, sampling.subsets(np.random.default_rng(0), N, size, 3000).tolist()))
    assert {len(subset) for subset in counts} == {size} and len(counts) == comb(N, size)
    assert chisquare(list(counts.values())).pvalue > 1e-3


def test_rows_are_dealt_by_their_chances():
    from thalweg.linear.online.compiled_steps import CompiledSteps

    rng, chances = np.random.default_rng(0), np.array([0.0, 0.52, 0.03, 0.0, 0.45, 0.0])
    for deal in (
        lambda: sampling.apportioned(rng, N, 10, chances),
        lambda: CompiledSteps.deal(chances, rng.random(11)),
    ):
        counts = np.array([np.bincount(deal(), minlength=N) for _ in range(2000)])
        assert np.abs(counts - 10 * chances).max() < 1
        np.testing.assert_allclose(counts.mean(axis=0), 10 * chances, atol=0.04)


def mean_over_runs(terms, method, epochs, measure, runs=60):
    def one(seed):
        return [measure(s.x) for s in islice(tw.iterate(terms.problem(), 3 * X, method=method, seed=seed), epochs)]

    return np.mean([one(seed) for seed in range(runs)], axis=0)


def test_sgd_falls_to_a_floor_that_is_proportional_to_its_step():
    terms, size, floors = LeastSquares(20), 2, []
    start, noise = np.sum((3 * X - terms.best) ** 2), terms.problem().gradient_variance(terms.best, size)
    for step in 0.5 / terms.L_max, 0.25 / terms.L_max:
        errors = mean_over_runs(terms, tw.SGD(step, size), 45, lambda x: np.sum((x - terms.best) ** 2), 40)
        assert np.all(errors <= (1 - step * terms.mu) ** (10 * np.arange(1, 46)) * start + 2 * step * noise / terms.mu)
        floors.append(errors[-15:].mean())
    assert 1.5 < floors[0] / floors[1] < 2.8


def test_svrg_halves_the_expected_excess_in_each_epoch():
    terms = LeastSquares(20, l2=2.0)
    method = tw.SVRG(0.1 / terms.L_max, inner_steps=ceil(50 * terms.L_max / terms.mu), snapshot="mean")
    excess = mean_over_runs(terms, method, 4, lambda x: terms.loss(x, np.arange(20)) - terms.least, 20)
    assert np.all(excess <= 0.5 ** np.arange(1, 5) * (terms.loss(3 * X, np.arange(20)) - terms.least))
    assert 0.45 < tw.analyze(terms.problem(), methods={"svrg": method}).methods["svrg"].rate ** 2 <= 0.5


def test_saga_converges_at_its_rate():
    terms, n = LeastSquares(20, l2=1.0), 20
    errors = mean_over_runs(terms, tw.SAGA(1 / (3 * terms.L_max)), 20, lambda x: np.sum((x - terms.best) ** 2))
    excess = terms.loss(3 * X, np.arange(n)) - terms.least
    start = np.sum((3 * X - terms.best) ** 2) + 2 * n * excess / (3 * terms.L_max)
    rate = 1 - min(1 / (4 * n), terms.l2 / (3 * terms.L_max))
    assert np.all(errors <= rate ** (n * np.arange(1, 21)) * start) and errors[-1] < 1e-6


@pytest.mark.parametrize("problem", ["sum", "model"])
def test_analyze_reports_the_constants_of_a_sum(problem):
    terms = LeastSquares()
    analysis = tw.analyze(terms.problem() if problem == "sum" else terms.model(), step=0.01, batch_size=4)
    sums, noise = analysis.stochastic, terms.problem().gradient_variance(terms.best, 4)
    assert sums.L_max == pytest.approx(terms.L_max)
    assert sums.variance == pytest.approx(terms.problem().gradient_variance(np.zeros(3), 4))
    assert sums.sgd_floor == pytest.approx(2 * 0.01 * noise / terms.mu, rel=1e-5)
    assert 0.45 < sums.svrg_rate <= 0.5 and "SGD floor" in repr(analysis)
    assert analysis.methods["svrg"].ifo_calls == analysis.methods["svrg"].value_iterations * (
        terms.n + 2 * sums.svrg.inner_steps
    )


def test_analyze_estimates_what_it_is_not_told():
    terms = LeastSquares()
    sums = tw.analyze(terms.problem(known=False), step=10.0).stochastic
    assert sums.L_max_kind == "estimate" and sums.L_max == pytest.approx(terms.L_max, rel=0.05)
    assert sums.sgd_floor is None


def test_compare_shows_the_classic_picture():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((1000, 5)) * np.geomspace(1, 0.2, 5)
    model = tw.LinearModel(A, A @ np.full(5, 3.0) + rng.standard_normal(1000), intercept=False)
    runs = tw.compare(model, {"gd": "gd", "sgd": tw.SGD(0.3, 20), "svrg": tw.SVRG(0.3, 20)}, max_iter=60)
    gd, sgd, svrg = (
        np.interp([3000, 30_000], runs[name].trace.ifo_calls, runs.error(name)) for name in ("gd", "sgd", "svrg")
    )
    assert sgd[0] < gd[0] / 20 and sgd[1] > sgd[0] / 20 and gd[1] < gd[0] / 20 and svrg[1] < 1e-3 * min(gd[1], sgd[1])
    assert runs["sgd"].status == "noise_floor" and "svrg" in runs["sgd"].message
