"""Every rule, over its arguments, against plain NumPy's values and against differences."""

import math
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special

from thalweg.functions.derivatives import rebinding
from thalweg.functions.derivatives.autodiff import Autograd
from thalweg.functions.derivatives.rules import FUNCTIONS, algebra, elementwise, reductions
from thalweg.functions.derivatives.rules.basic import NoRule

RNG = np.random.default_rng(0)
C = RNG.uniform(0.2, 0.9, (3, 4))
MASK = C > 0.4
COLUMN = pd.Series(C[0], index=[3, 1, 2, 0])
AXES = (None, 0, 1, -1, -2, (0, -1))
NORMS = (None, "ortho", "forward")


def calls(function, *args, **choices):
    """function(a, *args), with each combination of these keywords."""
    combinations = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    return [lambda a, options=options: function(a, *args, **options) for options in combinations]


def square(a):
    return a[:, :3] + 2 * np.eye(3)


def cube(a):
    return a.reshape(2, 3, 2)


def stack(a):
    return np.stack([square(a), square(a[:, ::-1])])


def pairs(function):
    return [lambda a: function(a, C[0]), lambda a: function(C, a[:, :1]), lambda a: function(a[0, 0], a[::-1] * 1.1)]


def products(function):
    return [
        *(lambda a: function(a[0], a[1]), lambda a: function(a[0], C[1]), lambda a: function(C[1] * 1j, a[0])),
        *(
            lambda a: function(r := a[0], r),
            lambda a: function(np.arange(4), a[0]),
            lambda a: function([1, 2], a[0, :2]),
        ),
    ]


def written(index, values):
    def f(a):
        b = a * a
        b[index] = values(a)
        return b

    return f


REDUCE = {"axis": AXES, "keepdims": (False, True)}
# Each takes a 3 by 4 array, which is real and then complex.
CASES = {
    **{f: calls(f, **REDUCE) for f in (np.max, np.min, np.amax, np.amin, np.nansum, np.nanmean)},
    **{f: calls(f, **REDUCE) + calls(f, axis=AXES[:3], where=[MASK], dtype=[None]) for f in (np.sum, np.mean)},
    **{f: calls(f, **REDUCE, ddof=(0, 1)) + calls(f, correction=[1]) for f in (np.var, np.std)},
    np.prod: [*calls(np.prod, **REDUCE), lambda a: np.prod(a * MASK, -1), lambda a: np.prod(a - a[0, 0] * ~MASK)],
    np.average: [
        *calls(np.average, axis=AXES[:4], weights=(None, C)),
        lambda a: np.average(a[:, :3], 0, a[0, 1:]),
        lambda a: np.average(C, -1, a[0]),
    ],
    np.linalg.norm: [
        *calls(np.linalg.norm, ord=(None, 1, 2, 3, np.inf, -np.inf), axis=(0, -1), keepdims=(False, True)),
        *calls(np.linalg.norm, ord=(None, "fro"), axis=(None, (-1, 0)), keepdims=(False, True)),
        *calls(np.linalg.norm, ord=("nuc", 2)),
    ],
    np.cumsum: calls(np.cumsum, axis=AXES[:5]),
    np.diff: calls(np.diff, n=(0, 1, 2), axis=(0, -1)) + calls(np.diff, axis=(-2, 1), prepend=[1.0], append=[C]),
    np.gradient: calls(np.gradient, axis=AXES) + calls(np.gradient, 0.5),
    np.angle: [lambda a: np.angle(a + 1j)],
    np.astype: [lambda a: a.astype(complex), lambda a: np.astype(a, a.dtype), lambda a: a * (a.real * 9).astype(int)],
    np.clip: [*calls(np.clip, 0.4, 0.7), lambda a: np.clip(C, a[0], None), lambda a: a.clip(max=a[1, 1] + 0.01)],
    np.full_like: [lambda a: np.full_like(a, a[0, 0]), lambda a: np.full_like(a, 2.0) * a],
    np.linspace: [lambda a: np.linspace(a[0, 0], 2), lambda a: np.linspace(a[0], a[1, 1], 3, endpoint=False)],
    np.nan_to_num: [lambda a: np.nan_to_num(a + np.where(MASK, 0, np.nan), nan=2.0)],
    np.polyval: [lambda a: np.polyval(a[0], C), lambda a: np.polyval([1, 2, 3], a)],
    np.select: [lambda a: np.select([MASK, C > 0.3], [a, a * a], a[0, 0])],
    np.where: [lambda a: np.where(MASK, a[0], a[1, 1]), lambda a: np.where(a, a, 0)],
    **{f: [f] for f in (np.copy, np.real, np.imag, np.sinc, np.fliplr, np.flipud, np.atleast_3d)},
    **{f: [f, lambda a, f=f: f(a[0, 0])] for f in (np.atleast_1d, np.atleast_2d)},
    **{f: [*calls(f, k=(-1, 0, 2)), lambda a, f=f: f(a[0], 1)] for f in (np.diag, np.diagflat, np.tril, np.triu)},
    **{
        f: [*calls(f, offset=(0, 1, -1)), lambda a, f=f: f(cube(a), 0, -1, 0), lambda a, f=f: f(cube(a))]
        for f in (np.diagonal, np.trace)
    },
    np.tile: calls(np.tile, reps=(2, (2, 1), (2, 1, 3))),
    np.repeat: calls(np.repeat, 2, axis=AXES[:5]) + calls(np.repeat, [1, 0, 2], axis=[0]),
    np.rot90: calls(np.rot90, k=(1, 2), axes=((0, 1), (1, 0))),
    np.rollaxis: calls(np.rollaxis, -1),
    np.delete: calls(np.delete, 1, axis=AXES[:4]),
    np.take: calls(np.take, [0, 0, -1], axis=AXES[:4], mode=("raise", "clip")),
    np.take_along_axis: calls(np.take_along_axis, C.argsort(0), axis=(0, -1)),
    np.split: calls(np.split, [1, 2], axis=(0, -1)),
    np.array_split: calls(np.array_split, 2, axis=(0, -1)),
    np.hsplit: calls(np.hsplit, 2),
    np.vsplit: calls(np.vsplit, 3),
    np.dsplit: [lambda a: np.dsplit(cube(a), 2)],
    **{f: calls(f, axes=AXES) for f in (np.fft.fftshift, np.fft.ifftshift)},
    np.append: [*calls(np.append, C, axis=AXES[:5]), lambda a: np.append([1.0], a[0, 0])],
    np.broadcast_to: [lambda a: np.broadcast_to(a[:, :1], (2, 3, 5))],
    **{
        f: [lambda a, f=f: f([a, C, a]), lambda a, f=f: f((a[0], [1, 2, a[1, 1], 3])), f]
        for f in (np.column_stack, np.hstack, np.vstack)
    },
    np.concatenate: [*calls(lambda a, axis: np.concatenate([a, C, a], axis), axis=AXES[:5]), np.concatenate],
    np.stack: calls(lambda a, axis: np.stack([a, C], axis=axis), axis=(0, 1, -1, -2)),
    np.expand_dims: calls(np.expand_dims, axis=AXES[1:]),
    np.squeeze: [lambda a: np.squeeze(a[:1]), lambda a: a[:1, :1].squeeze(-1)],
    np.flip: calls(np.flip, axis=AXES),
    np.roll: calls(np.roll, 1, axis=AXES) + calls(np.roll, (1, -2), axis=[(0, 1)]),
    np.moveaxis: [lambda a: np.moveaxis(cube(a), 0, -1), lambda a: np.moveaxis(cube(a), [0, 1], [-1, 0])],
    np.swapaxes: [lambda a: np.swapaxes(cube(a), 0, -1)],
    np.transpose: calls(lambda a, axes: np.transpose(cube(a), axes), axes=(None, (1, 2, 0), (-1, 0, 1), (0, -1, -2))),
    np.pad: calls(np.pad, ((1, 2), (0, 5)), mode=("edge", "reflect", "symmetric", "wrap"))
    + calls(np.pad, 1, constant_values=(0, (2, 3))),
    np.sort: calls(np.sort, axis=AXES[:5]),
    np.partition: calls(np.partition, 1, axis=(0, -1)),
    np.ravel: [*calls(np.ravel, order="CF"), lambda a: a.T.ravel(), lambda a: a.flatten("F")],
    np.reshape: calls(np.reshape, (2, -1), order="CF"),
    np.cross: [lambda a: np.cross(a[:, :3], a[0, 1:]), lambda a: np.cross([1, 2, 3], a[:, 0])],
    np.dot: [
        *products(np.dot),
        *(lambda a: np.dot(a, a.T), lambda a: np.dot(a[0, 0], a), lambda a: np.dot(C > 0.5, a[0])),
        *(lambda a: np.dot(cube(a), a.reshape(3, 2, 2)), lambda a: np.dot(cube(a), a[0, :2])),
    ],
    np.inner: [*products(np.inner), lambda a: np.inner(a, a[:2]), lambda a: np.inner(a[0, 0], a)],
    np.vdot: [*products(np.vdot), lambda a: np.vdot(a, a[::-1])],
    np.outer: [*products(np.outer), lambda a: np.outer(a, a[0, 0])],
    np.kron: [*products(np.kron), lambda a: np.kron(a, a[:2, :3]), lambda a: np.kron(a[0], a)],
    np.tensordot: calls(lambda a, axes: np.tensordot(a, a[::-1], axes), axes=(0, 2, (-1, -1), ([1, 0], [-1, 0]))),
    np.einsum: [
        *calls(lambda a, s: np.einsum(s, a, a[::-1]), s=("ij,kj", "ij,ij->", "...j,...j->...", "ij,kl->ik")),
        lambda a: np.einsum("ij,j,i->j", a, C[0], a[:, 0], optimize=True),
    ],
    **{
        f: [lambda a, f=f: f(square(a)), lambda a, f=f: f(stack(a))]
        for f in (np.linalg.det, np.linalg.inv, np.linalg.slogdet)
    },
    np.linalg.pinv: [np.linalg.pinv, lambda a: np.linalg.pinv(a.T)],
    np.linalg.cholesky: calls(lambda a, upper: np.linalg.cholesky(stack(a), upper=upper), upper=(False, True)),
    np.linalg.eigh: calls(lambda a, UPLO: [part**2 for part in np.linalg.eigh(square(a), UPLO)], UPLO="LU"),
    np.linalg.svd: [
        lambda a: np.linalg.svd(a, compute_uv=False),
        lambda a: [part**2 for part in np.linalg.svd(a, full_matrices=False)],
        lambda a: np.linalg.svd(square(a)).U ** 2,
    ],
    np.linalg.solve: [
        *(lambda a: np.linalg.solve(square(a), a[:, 3]), lambda a: np.linalg.solve(square(C), a)),
        *(lambda a: np.linalg.solve(stack(a), a[:, 3]), lambda a: np.linalg.solve(stack(a), C)),
    ],
    **{
        f: calls(f, n=(None, 2, 5, 6), axis=(0, -1)) + calls(f, norm=NORMS)
        for f in (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft)
    },
    **{
        getattr(np.fft, kind + rank): calls(getattr(np.fft, kind + rank), norm=NORMS)
        + calls(getattr(np.fft, kind + rank), s=((2, 5), (4, 4)), axes=((0, 1), (-1, 0)))
        for kind, rank in product(("fft", "ifft", "rfft", "irfft"), "2n")
    },
    np.matmul: [
        *products(np.matmul),
        *(lambda a: a @ a.T, lambda a: a[:, 0] @ a, lambda a: stack(a) @ a, lambda a: stack(a) @ a[:, 0]),
        *(lambda a: scipy.sparse.csr_array(C) @ a.T, lambda a: a @ scipy.sparse.csc_matrix(C.T)),
    ],
    np.vecdot: [*products(np.vecdot), lambda a: np.vecdot(a, a[:, 0], axis=0)],
    "reduce": [call for ufunc in reductions.OF_UFUNCS for call in [*calls(ufunc.reduce, axis=(0, -1)), ufunc.reduce]],
    "outer": [lambda a: np.subtract.outer(a, a[0]), lambda a: np.hypot.outer([1, 2], a)],
    "columns": [
        *(lambda a: np.sum((COLUMN - a[0]) ** 2), lambda a: (a[0, 0] * COLUMN + np.exp(a[1] * COLUMN)).var()),
        *(lambda a: np.std(a[0] / COLUMN), lambda a: (a[0] * COLUMN).values[1], lambda a: a[0] @ COLUMN),
        lambda a: np.where(a[0] * COLUMN > 0.3, a[1] * COLUMN, 0),
    ],
    "index": [lambda a: a[[0, 0], 1:], lambda a: a[MASK], lambda a: a[None, ..., -1], lambda a: a[np.int64(1)]],
    "write": [
        *(
            written(0, lambda a: a[1, 1]),
            written(MASK, lambda a: a[MASK]),
            written(np.s_[:, 1], lambda a: [a[0, 0], 1, 2]),
        ),
        *(written([0, 0, 2], lambda a: a), written(([0, 0], [1, 1]), lambda a: a[2, 2])),
    ],
}
for name in (*elementwise.NUMPY, *elementwise.OWN):
    ufunc = getattr(np, name)
    CASES[ufunc] = pairs(ufunc) if ufunc.nin == 2 else [ufunc]
for name in (*elementwise.SCIPY, *elementwise.OWN_SCIPY):
    ufunc = getattr(scipy.special, name)
    CASES[ufunc] = pairs(ufunc) if name in ("beta", "betaln", "xlogy") else [partial(ufunc, *[2] * (ufunc.nin - 1))]
CASES[np.arccosh] = [lambda a: np.arccosh(a + 1)]
CASES[np.power] += [lambda a: a**2, lambda a: a**0, lambda a: a**-0.5, lambda a: 2**a, lambda a: a ** np.arange(4)]

# These are traced only when their names are rebound.
REBOUND = {
    **{name: [lambda a, name=name: getattr(math, name)(a[0, 0])] for name in rebinding.MATH},
    **{name: [lambda a, name=name: getattr(math, name)(a[0, 0], a[1, 1])] for name in ("pow", "atan2")},
    **{name: [lambda a, name=name: a * getattr(math, name)(a[0, 0])] for name in ("isnan", "isinf", "isfinite")},
    "acosh": [lambda a: math.acosh(a[0, 0] + 1)],
    "hypot": [lambda a: math.hypot(*a[0]), lambda a: math.hypot(-a[0, 0])],
    "log": [lambda a: math.log(a[0, 0]), lambda a: math.log(a[0, 0], a[1, 1])],
    "logsumexp": calls(lambda a, **options: scipy.special.logsumexp(a, **options), **REDUCE, b=(None, C, C[0])),
    "softmax": calls(lambda a, axis: scipy.special.softmax(a, axis), axis=AXES),
    "log_softmax": calls(lambda a, axis: scipy.special.log_softmax(a, axis=axis), axis=AXES),
    "array": [lambda a: np.array([[a[0, 0], 1], a[1, :2]]), lambda a: np.asarray(a, float), lambda a: np.sum([a, a])],
}


def as_objective(call, is_complex):
    """A real number that depends on every entry of the call's results."""

    def f(x):
        results = call(x + 0.3j * x[::-1, ::-1] ** 2 if is_complex else x)
        total = 0.0
        for part in results if isinstance(results, list | tuple) else [results]:
            weights = np.cos(np.arange(np.size(part)) + 1.0).reshape(np.shape(part))
            total = total + np.sum(np.sin(weights * (np.real(part) + 2 * np.imag(part))))
        return total

    return f


def check(call, is_complex=False):
    """The trace itself is tested, with none of the checks that would replace a wrong one by differences."""
    f = as_objective(call, is_complex)
    x, v = np.random.default_rng(1).uniform(0.2, 0.9, (2, 3, 4))
    source = Autograd(f, x, np.finfo(float).eps, None)
    value, gradient = source._first_order(x, (), guard=False)
    assert value == pytest.approx(f(x), rel=1e-12, abs=1e-12)
    h = 1e-6
    for line in (v, v[::-1] - 0.5):
        assert np.vdot(gradient, line) == pytest.approx((f(x + h * line) - f(x - h * line)) / (2 * h), 1e-5, 1e-7)
    np.testing.assert_allclose(source._first_order(x, (), guard=True)[1], gradient, rtol=1e-9, atol=1e-12)
    ahead, behind = (source._first_order(x + step * v, (), guard=False)[1] for step in (h, -h))
    product = source._trace_product(x, v)
    np.testing.assert_allclose(product, (ahead - behind) / (2 * h), atol=1e-6 * (1 + abs(product).max()))


def test_every_rule_has_a_case():
    assert {*FUNCTIONS, *algebra.OF_UFUNCS} - set(elementwise.CONSTANTS) <= set(CASES)
    assert {*rebinding.MATH, *rebinding.SPECIAL} <= set(REBOUND)


@pytest.mark.parametrize("key", CASES, ids=lambda key: getattr(key, "__name__", key))
def test_a_rule_matches_differences(key):
    for call in CASES[key]:
        check(call)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("key", CASES, ids=lambda key: getattr(key, "__name__", key))
def test_on_complex_numbers_a_rule_is_right_or_declines(key):
    for call in CASES[key]:
        try:
            check(call, is_complex=True)
        except NoRule:
            assert key not in (np.abs, np.linalg.solve, np.fft.fft, np.vdot, np.var, np.exp, np.matmul)


@pytest.mark.parametrize("name", REBOUND)
def test_a_stand_in_matches_differences(name):
    for call in REBOUND[name]:
        check(call)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.max(a, where=MASK, initial=0.0),
        lambda a: np.prod(a, where=MASK),
        lambda a: np.sum(a, initial=a[0, 0]),
        lambda a: np.var(a, mean=np.zeros((1, 1))),
        lambda a: np.exp(a, out=np.zeros((3, 4)), where=MASK),
        lambda a: np.add.accumulate(a),
        lambda a: np.angle(a + 1j, deg=True),
        lambda a: a.T.ravel("K"),
        lambda a: np.pad(a, 1, "reflect", reflect_type="odd"),
        lambda a: np.linalg.norm(a, 1),
        lambda a: np.median(a),
        lambda a: np.sum(0 * a[0] * COLUMN * COLUMN[::-1]),
        lambda a: np.sum(a[0] * COLUMN.where(COLUMN.max() > COLUMN)),
        lambda a: (a[0] * COLUMN)[0],
        lambda a: math.remainder(a[0, 0], 0.3),
        lambda a: scipy.special.logsumexp(a, return_sign=True)[0],
        lambda a: (a * np.ma.array(C, mask=MASK)).sum(),
        lambda a: (np.ma.array(C, mask=MASK) * a).sum(),
        lambda a: scipy.sparse.csr_matrix(C.T) * a,
    ],
)
def test_an_unknown_keyword_or_operand_is_not_traced(call):
    with pytest.raises(NoRule):
        check(call)
