"""Compiled blocks against NumPy, and the vectorised elementary functions against mpmath."""

import math

import mpmath
import numba
import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import LOSSES, POWER, THRESHOLD, row_losses

import thalweg as tw
from thalweg.data import split
from thalweg.data.matrix import Matrix, Selection
from thalweg.data.storage.compiled import CompiledMatrix
from thalweg.linear.block import Block
from thalweg.losses.names import named_loss
from thalweg.losses.parts import elementary


def wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


FORMS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": sp.csr_array,
    "int64 indices": wide_indices,
}


def blocks(form, d, y):
    rng = np.random.default_rng(d)
    X = rng.integers(-8, 9, size=(len(y), d)) * (rng.random((len(y), d)) < 0.15) / 4
    s = rng.random(len(y)) * (rng.random(len(y)) < 0.9)
    return rng, *(Block.of(each, y[3:], s[3:]) for each in (Matrix(X[3:]), CompiledMatrix(FORMS[form](X), first=3)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [1, 4, 7, 90])
def test_a_compiled_block_agrees_with_numpy(form, d):
    rng, plain, compiled = blocks(form, d, np.arange(1100.0) % 2)
    w, b, loss = rng.normal(size=d), np.array([0.3]), named_loss("logistic")
    (ours, curved), (theirs, expected) = compiled.evaluate(loss, w, b), plain.evaluate(loss, w, b)
    for own, other in zip((*ours, curved.curvature.h), (*theirs, expected.curvature.h), strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-11, atol=1e-13)
    s, plain, compiled = plain.s, plain.matrix, compiled.matrix
    shift, rows = np.zeros(d) if compiled.sparse else rng.normal(size=d), np.arange(0, len(s), 2)
    np.testing.assert_allclose(compiled.moments(shift, s), plain.moments(shift, s), atol=1e-10)
    for columns in (None, np.arange(0, d, 2), np.arange(0)):
        arguments = rows, Selection(columns, shift, ones=True), s[rows]
        np.testing.assert_allclose(compiled.gram(*arguments), plain.gram(*arguments), atol=1e-10)


@pytest.mark.parametrize("form", ["rows", "sparse"])
@pytest.mark.parametrize("classes", [3, 8, 13])
def test_softmax_kernels_agree_with_numpy(form, classes):
    rng, plain, compiled = blocks(form, 9, np.arange(203.0) % classes)
    w, b = 20 * rng.normal(size=(9, classes)), rng.normal(size=classes)
    (ours, _), (theirs, curved) = (each.evaluate(named_loss("softmax"), w, b) for each in (compiled, plain))
    for field in ("loss", "slope_squares", "g_w", "g_b"):
        np.testing.assert_allclose(getattr(ours, field), getattr(theirs, field), rtol=1e-11, atol=1e-12)
    arguments = np.zeros(9), curved.curvature.own()
    np.testing.assert_allclose(compiled.matrix.moments(*arguments), plain.matrix.moments(*arguments), atol=1e-11)


@pytest.mark.parametrize("kind", [Matrix, CompiledMatrix])
@pytest.mark.parametrize("name", [name for name in [*LOSSES, "probit"] if name != "softmax"])
def test_each_loss_matches_extended_precision(kind, name):
    rng, loss = np.random.default_rng(0), named_loss(name, power=POWER, threshold=THRESHOLD)
    z = rng.normal(size=(500, 1)) * 10 ** rng.uniform(-3, 1.5, size=(500, 1))
    y = 1.0 * rng.integers(0, 2 if loss.categorical else 9, 500) + (name == "gamma")
    totals, curved = Block.of(kind(z), y, np.ones(500)).evaluate(loss, np.ones(1), np.zeros(1))
    value, slope, bend = row_losses(name, z.astype(np.longdouble), y)
    np.testing.assert_allclose([totals.loss, totals.g_b[0]], [float(value.sum()), float(slope.sum())], rtol=1e-12)
    np.testing.assert_allclose(
        curved.curvature.h, bend.ravel().astype(float), 1e-10 if name == "probit" else 1e-13, 1e-300
    )


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_elementary_functions_are_within_two_units_in_the_last_place(name):
    function, rng = getattr(elementary, name), np.random.default_rng(0)
    compiled = numba.njit(lambda x: function(x))
    x = 10 ** rng.uniform(-20, 2.84, 1500) * rng.choice([-1, 1], 1500)
    x = x if "exp" in name else np.r_[np.abs(x), 1 + x[np.abs(x) < 0.5], 1e300]
    with mpmath.workprec(100):
        errors = [
            abs(compiled(each) - (exact := getattr(mpmath, name)(each))) / np.spacing(abs(float(exact))) for each in x
        ]
    assert max(errors) <= 2
    if name == "exp":
        assert (compiled(-800.0), compiled(800.0)) == (0.0, np.inf)
        assert np.isnan(compiled(np.nan))


def test_repeated_and_damaged_sparse_entries(monkeypatch):
    monkeypatch.setattr(split, "COMPILED_FROM", 0)
    X = sp.csr_array((np.arange(1.0, 7), np.int32([1, 0, 1, 0, 1, 1]), np.int32([0, 3, 4, 6])), shape=(3, 2))
    before, y = X.indices.copy(), [1.0, 3.0, 2.0]
    ours, dense = (tw.Ridge().fit(each, y).coef_ for each in (X, X.toarray()))
    np.testing.assert_allclose(ours, dense, rtol=1e-10)
    np.testing.assert_array_equal(X.indices, before)
    X.indices[0] = 7
    with pytest.raises(ValueError, match="damaged"):
        tw.Ridge().fit(X, y)


@pytest.mark.parametrize("kind", [Matrix, CompiledMatrix])
def test_a_compensated_product_keeps_its_digits_over_many_rows(kind):
    n, rng = 200_000, np.random.default_rng(0)
    X, slopes = np.c_[np.full(n, 0.1), rng.random(n)], np.array([-2 / 3, 1 / 3, 1 / 3])
    products = kind(sp.csr_array(X)).compensated_transposed(np.tile(slopes, (n, 1)))
    np.testing.assert_allclose(products, np.outer([*map(math.fsum, X.T), n], slopes), rtol=1e-15)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("outputs", [(), (3,)])
def test_a_few_coefficients_of_wide_data_give_the_same_pass(order, outputs):
    rng = np.random.default_rng(0)
    X, w = np.asarray(rng.normal(size=(30, 1201)), order=order), np.zeros((1201, *outputs))
    w[[0, 700, 1200]] = rng.normal(size=(3, *outputs))
    rest = np.arange(20.0) % 2, np.full(20, 0.05), rng.normal(size=(20, *outputs))
    arguments = named_loss("softmax" if outputs else "logistic"), w, np.ones(outputs or 1)
    ours, plain = (Block.of(each, *rest).evaluate(*arguments)[0] for each in (CompiledMatrix(X, 10), Matrix(X[10:])))
    assert ours.loss == pytest.approx(plain.loss, rel=1e-13)
    np.testing.assert_allclose(ours.g_w, plain.g_w, atol=1e-13)
