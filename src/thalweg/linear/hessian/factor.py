"""The Hessian of a linear model in some of its columns, factored."""

from dataclasses import dataclass
from functools import cache, cached_property
from math import inf, sqrt

import numpy as np
from scipy.linalg import helmert

from thalweg.core.arrays import EPS
from thalweg.data.matrix import Selection
from thalweg.linalg.factor import inverse_root
from thalweg.linear.hessian.basis import PLAIN, WEAK, Basis
from thalweg.linear.objective import LinearObjective, LinearPoint, key_of
from thalweg.linear.passes import EXACT, Sampling

WEAK_IN_FLOAT32 = 1e-4


@dataclass(frozen=True)
class Factor:
    """root @ root.T is the inverse Hessian in the rows `index` of x, flattened with the outputs last.

    Dependent columns get their least-norm step, and softmax steps sum to zero over the classes.
    """

    columns: np.ndarray | None
    index: np.ndarray
    root: np.ndarray
    error: float  # the share by which rounding may have changed any quadratic form in the Hessian
    basis: Basis
    all_rows: bool
    singular: bool = False  # too few rows are short of a kink to hold every direction

    def solve(self, residual: np.ndarray) -> np.ndarray:
        """The inverse Hessian times a residual that has the rows `index`."""
        return (self.root @ (residual.reshape(-1) @ self.root)).reshape(residual.shape)

    @cached_property
    def deviations(self) -> np.ndarray:
        """The square roots of the inverse's diagonal, with a row for each of `index`."""
        return np.sqrt(np.einsum("ij,ij->i", self.root, self.root)).reshape(
            len(self.index), -1 if self.root.size else 1
        )


def exact_factor(model: LinearObjective, point: LinearPoint, columns: np.ndarray | None) -> Factor:
    """The factor from all rows. The method and the certificate share it."""
    known = model.constant_factors if model.loss.quadratic else point.factors
    key = key_of(columns)
    if key not in known:
        if len(known) > 3:
            known.clear()
        known[key] = factor(model, point, columns)
    return known[key]


def has_exact_factor(model: LinearObjective, point: LinearPoint) -> bool:
    return None in (model.constant_factors if model.loss.quadratic else point.factors)


def factor(
    model: LinearObjective,
    point: LinearPoint,
    columns: np.ndarray | None,
    sampling: Sampling = EXACT,
    damping: float = 0.0,
) -> Factor:
    """Factor the Hessian in these columns (None: all) and the intercept.

    `damping` adds that share of each column's mean square to the diagonal, for a step and not for a proof.
    """
    design, index = model.design, model.design.index(columns)
    if columns is not None and not len(columns) and (model.outputs == 1 or not model.intercept):
        return _intercept_factor(model, point, columns, index)
    basis, outputs = model.known_basis(columns) or PLAIN, model.outputs if sampling.output is None else 1
    in_double = sampling._replace(single=False)
    sampling = sampling if basis.transform is None else in_double
    gram, shift = _gram(model, point, design.select(columns, basis.transform), sampling)
    l2, constant = model.penalty.l2[index, 0], design.constant_among(columns)
    l2[constant] = 1.0  # any pivot will do, since they get no step
    if damping:
        l2 += damping * design.of(design.scale, columns, 1.0) ** 2
    root, sensitivity, least_pivot = inverse_root(_reduced(gram, l2, basis, outputs))
    error = (design.column_rounding + len(gram) * EPS) * sensitivity
    if sampling.single and least_pivot < WEAK_IN_FLOAT32:
        return factor(model, point, columns, in_double, damping)
    # A basis is dear. Under an L2 penalty no rank is asked for, so it can wait until rounding forces it.
    weak = least_pivot < (1e-12 if l2[: len(l2) - model.intercept].all() else WEAK) or (
        sampling == EXACT and error > 0.2
    )
    if weak and model.known_basis(columns) is None and not model.basis(columns).plain:
        return factor(model, point, columns, in_double, damping)
    root = _expanded(root, len(index), basis, outputs)
    if len(constant):
        root[constant] = 0.0
    if model.intercept:
        root[-1] -= design.of(shift, columns, 0.0) @ root
    error += 3 * basis.distortion(root) * sqrt(outputs * model.largest_curvature(point)) if basis.dependences else 0.0
    root = basis.shortest(root)
    if basis.transform is not None and error < inf:  # the transformed rows are themselves rounded
        spread = design.of(design.scale, columns, 1.0) @ np.linalg.norm(design.shifted(root.copy(), columns), axis=1)
        error += 4 * (len(index) + 2) * EPS * sqrt(outputs * model.largest_curvature(point)) * spread
    root = root.reshape(len(index) * outputs, -1)
    proves = not (damping or basis.doubtful or sampling.single or (sampling.unbiased and sampling.share < 1))
    singular = model.loss.kinked and (least_pivot < 1e-14 or not gram.diagonal().all())
    return Factor(columns, index, root, error if proves else inf, basis, sampling.share == 1, singular)


def _gram(
    model: LinearObjective, point: LinearPoint, selection: Selection, sampling: Sampling
) -> tuple[np.ndarray, np.ndarray]:
    """The data term's Hessian, and the shift of its columns.

    A far outlier drags its column's mean away from the rows that have the curvature. The column then looks
    like the intercept, so it is centred again, under the curvature.
    """
    design, curved = model.design, None if model.quadratic else point.curved
    gram = design.gram(selection, curved, sampling)
    if model.quadratic or not model.intercept or selection.transform is not None:
        return gram, design.shift
    width, outputs = selection.width, len(gram) // selection.width
    own = np.einsum("ikjk->ij", gram.reshape(width, outputs, width, outputs)) if outputs > 1 else gram
    adrift = (own[-1, :-1] ** 2 > (1 - 1e-5) * own[-1, -1] * own.diagonal()[:-1]).nonzero()[0]
    if not len(adrift):
        return gram, design.shift
    shift, columns = design.shift.copy(), adrift if selection.columns is None else selection.columns[adrift]
    movable = (shift[columns] != 0) | (not design.sparse)
    shift[columns] += movable * own[-1, adrift] / own[-1, -1]
    return design.gram(selection._replace(shift=shift), curved, sampling), shift


def _intercept_factor(model: LinearObjective, point: LinearPoint, columns: np.ndarray, index: np.ndarray) -> Factor:
    """The pass that gave the gradient gave this too."""
    curvature = point.totals.curvature
    usable = curvature > 0 or not model.intercept
    root = np.full((len(index), len(index)), curvature**-0.5 if curvature > 0 else 1.0)
    return Factor(columns, index, root, model.design.column_rounding if usable else inf, PLAIN, True)


@cache
def _contrasts(classes: int) -> np.ndarray:
    """An orthonormal basis of the scores that sum to zero. A common shift changes no probability."""
    return helmert(classes).T


def _reduced(gram: np.ndarray, l2: np.ndarray, basis: Basis, outputs: int) -> np.ndarray:
    """The penalised Hessian on the basis, and for softmax on the contrasts."""
    if outputs > 1:
        width, contrasts = len(gram) // outputs, _contrasts(outputs)
        half = (gram.reshape(-1, outputs) @ contrasts).reshape(width, outputs, -1)
        outputs -= 1
        gram = (contrasts.T @ half).reshape(width * outputs, width * outputs)
    if len(basis.involved):
        l2 = l2.copy()
        l2[basis.involved] = 0.0
    if basis.transform is not None:
        return gram + np.kron(basis.transform.T @ (l2[:, None] * basis.transform), np.eye(outputs))
    gram.flat[:: len(gram) + 1] += l2.repeat(outputs)
    if basis.kept is None:
        return gram
    kept = (basis.kept[:, None] * outputs + np.arange(outputs)).ravel()
    return gram[np.ix_(kept, kept)]


def _expanded(root: np.ndarray, width: int, basis: Basis, outputs: int) -> np.ndarray:
    """The reverse of `_reduced`, for the root: a row for each shifted column, holding all its outputs."""
    rank = len(root)
    if outputs > 1:
        root = (_contrasts(outputs) @ root.reshape(rank // (outputs - 1), outputs - 1, rank)).reshape(
            -1, outputs * rank or 1
        )
    if basis.transform is not None:
        return basis.transform @ root
    if basis.kept is None:
        return root
    whole = np.zeros((width, root.shape[1]))
    whole[basis.kept] = root
    return whole
