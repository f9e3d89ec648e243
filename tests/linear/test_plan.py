"""Every stage and every proof is audited in extended precision, and the audit notices when one is broken."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import audit, grouped_case, least, random_case

import thalweg as tw
from thalweg.core.limits import Limits
from thalweg.core.status import Status, Verdict
from thalweg.data import split
from thalweg.linear import passes
from thalweg.linear.hessian.factor import factor
from thalweg.linear.passes import Sampling
from thalweg.linear.paths.screening import tracked
from thalweg.linear.paths.tracker import Tracker
from thalweg.linear.plan import STAGES, plan
from thalweg.linear.proof import bounds, certificate, squares
from thalweg.linear.proof.certificate import Certifier
from thalweg.linear.stages import flat_rows, rows_gram
from thalweg.linear.tuning import Goal
from thalweg.penalties.base import Penalty
from thalweg.penalties.elastic_net import ElasticNet
from thalweg.penalties.group_norms import GroupNorms


def case_of(seed, loss=None, l1=0.0, l2=0.01, rows=100):
    case = random_case(seed, raw=False, loss=loss, rows=rows)
    ones = np.ones(len(case.l1))
    return replace(case, l1=l1 * ones, l2=l2 * ones, lower=-np.inf * ones, upper=np.inf * ones)


def widened(case, columns=24):
    """With more columns, most of them of little use."""
    extra = sp.random_array((len(case.y), columns), density=0.1, rng=0).toarray()
    each = {name: np.resize(getattr(case, name), len(case.l1) + columns) for name in ("l1", "l2", "lower", "upper")}
    return replace(case, X=np.c_[case.X, extra], **each)


FORCED = {
    "winsorised": (partial(case_of, loss="huber"), "quasi-newton"),
    "gram": (lambda seed: case_of(seed, "squared", l1=0.05 * (seed % 2)), "proximal-newton"),
    "rows-gram": (lambda seed: widened(case_of(seed, "squared", rows=12)), "quasi-newton"),
    "newton": (lambda seed: case_of(seed, ["logistic", "softmax", "poisson", "squared"][seed % 4]), "quasi-newton"),
    "row-space": (lambda seed: widened(case_of(seed, rows=12)), "quasi-newton"),
    "dual": (lambda seed: widened(case_of(seed)), "quasi-newton"),
    "sample": (partial(case_of, rows=600), "quasi-newton"),
    "working-sets": (lambda seed: widened(case_of(seed, l1=0.05)), "proximal-newton"),
    "quasi-newton": (case_of, None),
    "proximal-newton": (partial(case_of, l1=0.01), None),
    "proximal-gradient": (partial(grouped_case, raw=False), "proximal-newton"),
}


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_gains_and_leaves_true_gaps(stage, monkeypatch):
    make, last = FORCED[stage]
    convert = np.asarray
    if stage in ("dual", "working-sets"):
        monkeypatch.setattr(split, "COMPILED_FROM", 0)
        convert = sp.csr_array
    ends = [audit(make(seed), convert, (1, 2), (stage, last)[: 2 if last else 1]) for seed in range(8)]
    assert all(end.plan[0] == stage for end in ends)
    assert sum(end.converged for end in ends) >= (4 if stage == "proximal-gradient" else 8)
    assert sum(end.trace.fun[1] < end.trace.fun[0] for end in ends) >= 6


def test_the_plan_follows_from_the_shape_and_every_door_takes_it():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(16_000, 20)), rng.normal(size=16_000)
    model = tw.LinearModel(X, y, l2=1 / 16_000)
    assert plan(model) == ("gram", "quasi-newton")
    states = []
    result = tw.minimize(model, callback=states.append)
    assert (result.plan, len(states), result.ifo_calls) == (("gram",), 1, 16_000)
    for ridge in (tw.Ridge(), tw.Ridge(verbose=1)):
        assert ridge.fit(X, y).plan_ == ("gram",)
        np.testing.assert_array_equal(ridge.coef_, result.x[:-1])


def near_points(case, distance=1e-3):
    """The model, and points near its optimum with their true excess."""
    model = case.model()
    best = tw.minimize(model).x
    optimum = least(case, best)
    for seed in range(2):
        x = model.prox(best * (1 + distance * np.random.default_rng(seed).normal(size=best.shape)), 0.0)
        yield model, x, float(case.objective(x) - optimum)


def by_certifier(make, columns=None, share=1.0):
    """The gaps of one kind of proof, whether or not the schedule would choose it, over the true excess."""
    for seed in range(12):
        for model, x, excess in near_points(make(seed)):
            made = partial(factor, model, columns=columns, sampling=Sampling(share))
            yield Certifier(model, model.evaluate(x)).bound(made, np.inf).gap, excess


def by_run(make, stage, tol):
    for seed in range(12):
        case = make(seed)
        result = tw.minimize(case.model().replace(goal=Goal(polish=False, stages=(stage,))), tol=tol)
        yield result.gap, float(case.objective(result.x) - least(case, result.x))


def by_gram_under_l1():
    for seed in range(12):
        case = replace(case_of(seed, "squared", l1=0.01, l2=30.0), intercept=False)
        for model, x, excess in near_points(case):
            yield squares.Squares(model).judge(x[:, None], model.penalty)[1][0], excess


def by_gram_under_l2(monkeypatch):
    """With a factor that is a little off, so that there is an excess to bound."""
    exact = squares.inverse_root
    monkeypatch.setattr(squares, "inverse_root", lambda H: exact(1.001 * H))
    return by_run(partial(case_of, loss="squared"), "gram", 0.1)


def by_rows_gram(monkeypatch):
    """With amounts that are a little off, and no round to mend them."""
    exact = rows_gram._inverse
    monkeypatch.setattr(rows_gram, "ROUNDS", 1)
    monkeypatch.setattr(rows_gram, "_inverse", lambda space, diagonal: exact(space, 1.002 * diagonal))
    for seed in range(12):
        case = widened(case_of(seed, "squared", l2=0.1, rows=12))
        result = tw.minimize(case.model().replace(goal=Goal(stages=("rows-gram",))), tol=0.1)
        yield result.gap, float(case.objective(result.x) - least(case, result.x))


def by_path(monkeypatch, loss, ratio=1.0):
    """At a loose tolerance, so that there is an excess to bound."""
    for seed in range(6):
        case = case_of(seed, loss, l1=1.0, l2=1.0)
        strengths = np.geomspace(0.05, 0.005, 4) / ratio
        model = case.model()
        fits = tracked(model, model.constant_start(), ratio * strengths, (1 - ratio) * strengths, Limits(0.05))
        for strength, fit in zip(strengths, fits, strict=False):
            own = replace(case, l1=case.l1 * ratio * strength, l2=case.l2 * (1 - ratio) * strength)
            yield fit.gap, float(own.objective(fit.x) - least(own, fit.x))


def uncharged_correction(monkeypatch):
    honest = Tracker._corrected

    def dishonest(*given):
        solution = honest(*given)
        return solution and solution._replace(sums=solution.sums._replace(decrement=0.0))

    monkeypatch.setattr(Tracker, "_corrected", dishonest)


def by_corrected_path(monkeypatch):
    """In steps so short that the first one proves each strength."""
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    for seed in range(4):
        case = case_of(seed, "logistic", l1=1.0, l2=0.0)
        strengths, model = np.geomspace(0.004, 0.002, 4), case.model()
        start = tw.minimize(replace(case, l1=0.005 * case.l1).model()).x
        for strength, fit in zip(strengths, tracked(model, start, strengths, 0 * strengths, Limits(1e-6)), strict=True):
            own = replace(case, l1=case.l1 * strength)
            yield fit.gap, float(own.objective(fit.x) - least(own, fit.x))


def balanced():
    """Huber with no row inside the threshold."""
    for seed in range(12):
        case = replace(case_of(seed, "huber", l2=1.0), intercept=True, offset=None, weights=np.ones(100))
        case.y = np.where(np.arange(100) % 2, 50.0, -50.0)
        for model, x, excess in near_points(case, 0.1):
            yield Certifier(model, model.evaluate(x)).bound(partial(factor, model, columns=NONE), np.inf).gap, excess


def without_flat_rows():
    """A row with a huge cell is flat where the run ended. In the last trial it is not so at the others' optimum."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    y = 1.0 * (X[:, 0] + rng.logistic(size=100) > 0)
    y[0] = 1.0
    for cell in (1e6, 1e15, -1e6):
        X[0] = cell
        case = replace(case_of(1, "logistic"), X=X, y=y, weights=np.ones(100), offset=None, intercept=True)
        case = replace(case, l1=np.zeros(1), l2=np.full(1, 0.01), lower=np.full(1, -np.inf), upper=np.full(1, np.inf))
        model, x = case.model(), np.array([100 / cell, 0.0])
        end = tw.State(x, known=(model.value(x), Verdict(Status.STALLED)))
        *_, last = end, *flat_rows.FlatRows(model.for_run(), Limits(1e-6), rng, warm=True).states(end)
        witness = tw.minimize(replace(case, X=X[1:], y=y[1:], weights=np.ones(99)).model()).x
        yield last.known[1].gap, float(case.objective(last.x) - min(case.objective(x), case.objective(witness)))


def scaled(owner, name, factor=0.4):
    """A way to break a proof: a part of it comes out too small."""

    def spoil(monkeypatch):
        honest = getattr(owner, name)

        def dishonest(*arguments, **named):
            answer = honest(*arguments, **named)
            return (factor * answer[0], *answer[1:]) if isinstance(answer, tuple) else factor * answer

        monkeypatch.setattr(owner, name, dishonest)

    return spoil


def unbiased_sample(monkeypatch):
    honest = passes._chosen
    monkeypatch.setattr(passes, "_chosen", lambda b, h, s, by: honest(b, h, s._replace(unbiased=True), by))


def halved_ridge_gap(monkeypatch):
    honest = squares.Squares.ridge
    monkeypatch.setattr(squares.Squares, "ridge", lambda *given: (*honest(*given)[:2], 0.4 * honest(*given)[2]))


def strong_groups(seed):
    case = grouped_case(seed, raw=False)
    return replace(case, l2=0 * case.l2 + 30, l1=0 * case.l1 + 1e-3, intercept=False)


NONE = np.empty(0, dtype=np.intp)
SOLVED = scaled(certificate, "solved_gap")
AFTER_STEP = scaled(bounds, "gap_after_step", 0.0)
PROOFS = {
    "whole": (lambda _: by_certifier(partial(case_of, loss="logistic")), SOLVED),
    "whole, softmax": (lambda _: by_certifier(partial(case_of, loss="softmax")), SOLVED),
    "whole, under L1": (lambda _: by_certifier(partial(case_of, loss="poisson", l1=1e-3, l2=0)), SOLVED),
    "guarded": (lambda _: by_certifier(partial(case_of, loss="squared-hinge")), SOLVED),
    "guarded, probit": (lambda _: by_certifier(partial(case_of, loss="probit")), SOLVED),
    "sampled": (lambda _: by_certifier(partial(case_of, loss="logistic", rows=600), share=0.2), unbiased_sample),
    "lean": (lambda _: by_certifier(partial(case_of, l2=30.0), NONE), scaled(Penalty, "conjugate_gap", 0.1)),
    "lean, under L1": (
        lambda _: by_certifier(partial(case_of, l1=1e-3, l2=30.0), NONE),
        scaled(ElasticNet, "conjugate_gap", 0.1),
    ),
    "lean, groups": (lambda _: by_certifier(strong_groups, NONE), scaled(GroupNorms, "conjugate_gap")),
    "shrunk": (
        lambda _: by_certifier(partial(case_of, loss="squared", l1=1e-3, l2=0), NONE),
        lambda patch: patch.setattr(certificate, "shrunk_gap", lambda gap, share, objective: share * gap),
    ),
    "balanced": (lambda _: balanced(), scaled(Certifier, "_with_others")),
    "newton": (lambda _: by_run(partial(case_of, loss="logistic"), "newton", 1e-3), AFTER_STEP),
    "newton, under L1": (lambda _: by_run(partial(case_of, loss="poisson", l1=1e-3, l2=0), "newton", 1e-3), AFTER_STEP),
    "rows' gram": (by_rows_gram, scaled(rows_gram, "_gaps", 1e-4)),
    "path": (
        partial(by_path, loss="logistic"),
        lambda patch: patch.setattr(ElasticNet, "gaps_by_column", lambda *given: (0.0, 1.0)),
    ),
    "path, corrected": (by_corrected_path, uncharged_correction),
    "path, under a ridge term": (
        partial(by_path, loss="poisson", ratio=0.01),
        scaled(ElasticNet, "gaps_by_column", 0.0),
    ),
    "gram, under L1": (lambda _: by_gram_under_l1(), scaled(ElasticNet, "gaps_by_column")),
    "gram, under L2": (by_gram_under_l2, halved_ridge_gap),
    "flat rows": (
        lambda _: without_flat_rows(),
        lambda patch: patch.setattr(flat_rows._Flat, "loss_bound", lambda *given: 0.0),
    ),
}


@pytest.mark.parametrize("proof", PROOFS)
def test_each_proof_is_true_and_would_be_caught_if_it_were_not(proof, monkeypatch):
    trials, spoil = PROOFS[proof]
    with monkeypatch.context() as patch:
        gaps, excesses = np.array(list(trials(patch))).T
    assert np.isfinite(gaps).mean() > 0.5
    assert np.all(gaps >= excesses)
    spoil(monkeypatch)
    assert any(gap < excess for gap, excess in trials(monkeypatch))


def test_tall_fits_end_on_a_sampled_proof_that_is_true(monkeypatch):
    shares, honest = [], certificate.Certifier._newton_bound

    def watched(self, curved, made, *others):
        shares.append(made.all_rows)
        return honest(self, curved, made, *others)

    monkeypatch.setattr(Certifier, "_newton_bound", watched)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(40_000, 30)) + rng.normal(size=(40_000, 1))) * 10 ** rng.uniform(-1, 3, 30)
    y = X @ (rng.normal(size=30) / X.std(axis=0) / 5) + rng.logistic(size=40_000) > 0
    model = tw.LinearModel(X, y, "logistic", l2=1e-6)
    result = tw.minimize(model)
    assert (result.status, shares[-1]) == ("certified", False)
    assert 0 < result.fun - tw.minimize(model, tol=1e-13).fun <= result.gap
