"""Rules for products and for `numpy.linalg`."""

from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval

from thalweg.functions.derivatives.rules.basic import Rule, as_array, is_complex, require, shape_of, take
from thalweg.functions.derivatives.rules.rearranging import triangle

sparse_product = primitive(lambda matrix, x: matrix @ x)
defvjp(sparse_product, lambda _, matrix, x: lambda g: sparse_product(matrix.T, g), argnums=(1,))

_inner = primitive(lambda a, b: a @ b)
defvjp(_inner, lambda _, a, b: lambda g: g * b, lambda _, a, b: lambda g: g * a)

_square_length = primitive(lambda a: a.dot(a))
defvjp(_square_length, lambda _, a: lambda g: (2 * g) * a)


def _product(general: Rule) -> Rule:
    """With quicker rules for two real vectors."""

    def rule(a: Any, b: Any) -> Any:
        a = as_array(a)
        b = as_array(b)
        if not (_is_real_vector(a) and _is_real_vector(b)):
            return general(a, b)
        return _square_length(a) if a is b else _inner(a, b)

    return rule


def _is_real_vector(a: Any) -> bool:
    value = getval(a)
    return type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "f"


def _dot(a: Any, b: Any) -> Any:
    dimensions = len(shape_of(a)), len(shape_of(b))
    if 0 in dimensions:
        return a * b
    if max(dimensions) <= 2:
        return anp.matmul(a, b)
    return anp.tensordot(a, b, ([dimensions[0] - 1], [max(dimensions[1] - 2, 0)]))


matmul = _product(anp.matmul)
dot = _product(_dot)


def _conjugate(a: Any) -> Any:
    return anp.conj(a) if is_complex(a) else a


def _vecdot(x1: Any, x2: Any, axis: int = -1) -> Any:
    a, b = (anp.moveaxis(as_array(each), axis, -1) for each in (x1, x2))
    require(a.shape[-1] == b.shape[-1])
    return anp.sum(_conjugate(a) * b, axis=-1)


def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    require(isinstance(subscripts, str))
    return anp.einsum(subscripts, *map(as_array, operands), optimize=optimize)


def _kron(a: Any, b: Any) -> Any:
    a = as_array(a)
    b = as_array(b)
    require(max(len(shape_of(a)), len(shape_of(b))) <= 2)
    return anp.kron(a, b)


def _cross(a: Any, b: Any) -> Any:
    a = as_array(a)
    b = as_array(b)
    require(a.shape[-1] == b.shape[-1] == 3)
    following = (..., [1, 2, 0])
    return take(a * take(b, following) - take(a, following) * b, following)


def _real(a: Any) -> Any:
    a = as_array(a)
    require(not is_complex(a))
    return a


def _solve(a: Any, b: Any) -> Any:
    a = as_array(a)
    b = as_array(b)
    if b.ndim == 1:
        return take(_solve(a, take(b, (..., None))), (..., 0))
    # autograd's rule needs both to have the same stack of matrices, and the same type.
    stack = np.zeros((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), 1, 1), np.result_type(getval(a), getval(b)))
    return anp.linalg.solve(a + stack, b + stack)


def _symmetric(a: Any, upper: bool) -> Any:
    """The matrix that LAPACK sees, which reads one triangle."""
    a = anp.swapaxes(_real(a), -1, -2) if upper else _real(a)
    return triangle(a) + anp.swapaxes(triangle(a, -1), -1, -2)


def _cholesky(a: Any, *, upper: bool = False) -> Any:
    lower = anp.linalg.cholesky(_symmetric(a, upper))
    return anp.swapaxes(lower, -1, -2) if upper else lower


def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    require(not (full_matrices and compute_uv) or a.shape[-1] == a.shape[-2])
    return anp.linalg.svd(_real(a), full_matrices=False, compute_uv=compute_uv)


OF_UFUNCS: dict[Any, Rule] = {np.matmul: matmul, np.vecdot: _vecdot}
RULES: dict[Any, Rule] = {
    np.cross: _cross,
    np.dot: dot,
    np.einsum: _einsum,
    np.inner: _product(anp.inner),
    np.kron: _kron,
    np.linalg.cholesky: _cholesky,
    np.linalg.det: lambda a: anp.linalg.det(a),
    np.linalg.eigh: lambda a, UPLO="L": anp.linalg.eigh(_real(a), UPLO=UPLO.upper()),
    np.linalg.inv: lambda a: anp.linalg.inv(a),
    np.linalg.pinv: lambda a: anp.linalg.pinv(_real(a)),
    np.linalg.slogdet: lambda a: anp.linalg.slogdet(_real(a)),
    np.linalg.solve: _solve,
    np.linalg.svd: _svd,
    np.outer: lambda a, b: anp.outer(anp.ravel(as_array(a)), anp.ravel(as_array(b))),
    np.tensordot: lambda a, b, axes=2: anp.tensordot(as_array(a), as_array(b), axes),
    np.vdot: lambda a, b: dot(_conjugate(anp.ravel(as_array(a))), anp.ravel(as_array(b))),
}
