"""The Hessian of a linear model in some of its columns, factored."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt

import numpy as np

from thalweg.core.arrays import EPS
from thalweg.data.centring import to_centred, to_raw
from thalweg.data.matrix import Selection
from thalweg.linalg.factor import inverse_root
from thalweg.linear.dependence.basis import PLAIN, WEAK, Basis
from thalweg.linear.objective import LinearObjective, LinearPoint, key_of
from thalweg.linear.passes import EXACT, Sampling

# Pivots of the Hessian, scaled to a unit diagonal, below which:
WEAK_IN_FLOAT32 = 1e-4  # float32 products will not do
WEAK_UNDER_L2 = 1e-12  # a basis is sought though no rank is asked for. One is dear, so it waits until it must be
SINGULAR = 1e-14  # too few rows have curvature to hold every direction
LARGE_ERROR = 0.2  # of an exact Hessian, for which a basis is sought too
ADRIFT = 1 - 1e-5  # the squared cosine, under the curvature, at which a column looks like the intercept
MOST_KEPT = 4  # factors at one point


@dataclass(frozen=True)
class Factor:
    """root @ root.T is the inverse Hessian in the rows `index` of x, flattened with the outputs last.

    Dependent columns get their least-norm step, and steps lie in the loss's contrasts.
    """

    columns: np.ndarray | None
    index: np.ndarray
    root: np.ndarray
    error: float  # the share by which rounding may have changed any quadratic form in the Hessian
    basis: Basis
    all_rows: bool
    singular: bool = False

    def solve(self, residual: np.ndarray) -> np.ndarray:
        """The inverse Hessian times a residual that has the rows `index`."""
        return (self.root @ (residual.reshape(-1) @ self.root)).reshape(residual.shape)

    @cached_property
    def deviations(self) -> np.ndarray:
        """The square roots of the inverse's diagonal, with a row for each of `index`."""
        squares = np.einsum("ij,ij->i", self.root, self.root)
        return np.sqrt(squares).reshape(len(self.index), -1 if self.root.size else 1)


def exact_factor(model: LinearObjective, point: LinearPoint, columns: np.ndarray | None) -> Factor:
    """The factor from all rows. The method and the proof share it."""
    known = model.memo.factors if model.quadratic else point.factors
    if not (made := known.get(key_of(columns))):
        if len(known) >= MOST_KEPT:
            known.clear()
        made = known[key_of(columns)] = factor(model, point, columns)
    return made


def has_exact_factor(model: LinearObjective, point: LinearPoint) -> bool:
    return None in (model.memo.factors if model.quadratic else point.factors)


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
    design = model.design
    index = design.index(columns)
    if columns is not None and not len(columns) and (model.outputs == 1 or not model.intercept):
        return _intercept_factor(model, point, columns, index)
    basis = model.known_basis(columns) or PLAIN
    contrasts = model.loss.contrasts(model.outputs) if sampling.output is None else np.eye(1)
    in_double = sampling._replace(single=False)
    sampling = sampling if basis.transform is None else in_double
    gram, shift = _gram(model, point, design.select(columns, basis.transform), sampling)
    scale = design.statistic(design.scale, columns)
    constant = design.constant_among(columns)
    l2 = model.penalty.l2[index, 0] + damping * scale**2
    l2[constant] = 1.0  # any pivot will do, since they get no step
    root, sensitivity, least_pivot = inverse_root(_reduced(gram, l2, basis, contrasts, model.smooth))
    error = (design.column_rounding + len(gram) * EPS) * sensitivity
    if sampling.single and least_pivot < WEAK_IN_FLOAT32:
        return factor(model, point, columns, in_double, damping)
    weak = least_pivot < (WEAK_UNDER_L2 if l2[: len(l2) - model.intercept].all() else WEAK)
    weak = weak or (sampling == EXACT and error > LARGE_ERROR)
    if weak and model.known_basis(columns) is None and not model.basis(columns).plain:
        return factor(model, point, columns, in_double, damping)
    root = _expanded(root, len(index), basis, contrasts)
    root[constant] = 0.0
    root = to_raw(root, shift if columns is None else shift[columns])
    if not basis.plain and error < inf:
        moved = 3 * basis.distortion(root)
        if basis.transform is not None:  # the transformed rows are themselves rounded
            lengths = np.linalg.norm(to_centred(basis.shortest(root).copy(), design.shift_of(columns)), axis=1)
            moved += 4 * (len(index) + 2) * EPS * float(scale @ lengths)
        error += moved and moved * sqrt(len(contrasts) * model.largest_curvature(point))
    root = basis.shortest(root).reshape(len(index) * len(contrasts), -1)
    proves = not (damping or basis.doubtful or sampling.single or (sampling.unbiased and sampling.share < 1))
    singular = model.loss.piecewise and (least_pivot < SINGULAR or not gram.diagonal().all())
    return Factor(columns, index, root, error if proves else inf, basis, sampling.share == 1, singular)


def _gram(
    model: LinearObjective, point: LinearPoint, selection: Selection, sampling: Sampling
) -> tuple[np.ndarray, np.ndarray]:
    """The data term's Hessian, and the shift of its columns.

    A far outlier drags its column's mean away from the rows that have the curvature. The column then looks like the
    intercept, so it is centred again, under the curvature.
    """
    design = model.design
    curved = None if model.quadratic else point.curved
    gram = design.gram(selection, curved, sampling)
    if model.quadratic or not model.intercept or selection.transform is not None:
        return gram, design.shift
    width = selection.width
    own = np.einsum("ikjk->ij", gram.reshape(width, len(gram) // width, width, -1))
    adrift = (own[-1, :-1] ** 2 > ADRIFT * own[-1, -1] * own.diagonal()[:-1]).nonzero()[0]
    if not len(adrift):
        return gram, design.shift
    shift = design.shift.copy()
    columns = adrift if selection.columns is None else selection.columns[adrift]
    movable = (shift[columns] != 0) | (not design.sparse)
    shift[columns] += movable * own[-1, adrift] / own[-1, -1]
    return design.gram(selection._replace(shift=shift), curved, sampling), shift


def _intercept_factor(model: LinearObjective, point: LinearPoint, columns: np.ndarray, index: np.ndarray) -> Factor:
    """The pass that gave the gradient gave this too."""
    curvature = point.totals.curvature
    usable = curvature > 0 or not model.intercept
    root = np.full((len(index), len(index)), curvature**-0.5 if curvature > 0 else 1.0)
    return Factor(columns, index, root, model.design.column_rounding if usable else inf, PLAIN, True)


def on_contrasts(gram: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """A Hessian whose faster index is the outputs, with the contrasts in their place."""
    outputs, kept = contrasts.shape
    if outputs == 1:
        return gram
    width = len(gram) // outputs
    half = (gram.reshape(-1, outputs) @ contrasts).reshape(width, outputs, -1)
    return (contrasts.T @ half).reshape(width * kept, width * kept)


def _reduced(gram: np.ndarray, l2: np.ndarray, basis: Basis, contrasts: np.ndarray, smooth: bool) -> np.ndarray:
    """The penalised Hessian on the basis and the contrasts.

    Dependent columns have the ridge term of their shortest coefficients or, beside a norm, none.
    """
    gram = on_contrasts(gram, contrasts)
    count = contrasts.shape[1]
    own = l2.copy()
    own[basis.involved] = 0.0
    if basis.plain:
        gram.flat[:: len(gram) + 1] += own.repeat(count)
        return gram
    directions = np.eye(len(l2))[:, basis.kept] if basis.transform is None else basis.transform
    ridge = np.diag(own[basis.kept]) if basis.transform is None else directions.T @ (own[:, None] * directions)
    if smooth and l2[basis.involved].any():
        shortest = basis.shortest(directions)[basis.involved]
        ridge += shortest.T @ (l2[basis.involved, None] * shortest)
    if basis.kept is not None:
        kept = (basis.kept[:, None] * count + np.arange(count)).ravel()
        gram = gram[np.ix_(kept, kept)]
    return gram + np.kron(ridge, np.eye(count))


def _expanded(root: np.ndarray, width: int, basis: Basis, contrasts: np.ndarray) -> np.ndarray:
    """The reverse of `_reduced`, for the root: a row for each shifted column, holding all its outputs."""
    rank = len(root)
    outputs, count = contrasts.shape
    if outputs > 1:
        root = (contrasts @ root.reshape(rank // count, count, rank)).reshape(-1, outputs * rank or 1)
    if basis.transform is not None:
        return basis.transform @ root
    if basis.kept is None:
        return root
    whole = np.zeros((width, root.shape[1]))
    whole[basis.kept] = root
    return whole
