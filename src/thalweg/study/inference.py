"""What a fit says about its coefficients: their statistical errors, and their numerical ones."""

from dataclasses import dataclass
from math import inf, log, nan, pi, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from thalweg.arrays import namespace, to_numpy
from thalweg.matrices import passes
from thalweg.matrices.block import Block, Selection
from thalweg.problems.linear.certificate import Certifier
from thalweg.problems.linear.costs import MAX_UNKNOWNS
from thalweg.problems.linear.hessian import Factor, factor
from thalweg.problems.linear.model import LinearModel
from thalweg.problems.linear.objective import LinearPoint
from thalweg.solve.display import Table, Tabular
from thalweg.terms.losses import Loss

COLUMNS = ("coef", "std_error", "robust_std_error", "p_value", "lower", "upper", "numerical_error")


@dataclass(frozen=True, repr=False)
class Summary(Tabular):
    """An entry for each coefficient, with the intercept last. What does not apply to the fit is NaN.

    `lower`, `upper` and `p_value` come from `std_error`. `robust_std_error` is the sandwich estimate (HC0).
    `numerical_error` is a proven bound on the distance to the exact minimiser.
    """

    names: list[str]
    coef: np.ndarray
    std_error: np.ndarray
    robust_std_error: np.ndarray
    p_value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    numerical_error: np.ndarray
    level: float
    observations: float
    deviance: float
    dispersion: float
    aic: float
    note: str

    def columns(self) -> dict[str, Any]:
        """For `pandas.DataFrame` or `polars.DataFrame`."""
        return {"name": self.names} | {name: getattr(self, name) for name in COLUMNS}

    def tables(self) -> list[Table]:
        shown = {
            name: values for name, values in self.columns().items() if name == "name" or not np.isnan(values).all()
        }
        facts = {
            name: getattr(self, name) for name in ("observations", "deviance", "dispersion", "aic", "level", "note")
        }
        facts = {name: fact for name, fact in facts.items() if fact and fact == fact}
        return [Table(list(zip(*shown.values(), strict=True)), list(shown)), Table(list(facts.items()))]


class Errors(NamedTuple):
    plain: np.ndarray
    robust: np.ndarray
    dispersion: float = nan
    aic: float = nan
    freedom: float = inf  # of Student's t


def summarise(model: LinearModel, x: np.ndarray, gap: float, names: Any, classes: Any, level: float) -> Summary:
    """Weights count as repeated rows."""
    point, coef = model.evaluate(x), x.ravel()
    with model.resources():
        hessian = factor(model, point, None) if x.size <= MAX_UNKNOWNS else None
        note, unknown = _obstacle(model, hessian), np.full(x.size, nan)
        errors = _errors(model, point, hessian) if hessian and not note else Errors(unknown, unknown)
        numerical = _numerical_errors(model, point, hessian, gap)
    if model.outputs > 1:
        note += " Each column's coefficients sum to zero over the classes."
    law = stats.t(errors.freedom) if errors.freedom < inf else stats.norm()
    with np.errstate(invalid="ignore", divide="ignore"):
        p_value, margin = 2 * law.sf(np.abs(coef) / errors.plain), law.isf((1 - level) / 2) * errors.plain
    columns = coef, errors.plain, errors.robust, p_value, coef - margin, coef + margin, numerical
    facts = level, model.total_weight, 2 * model.total_weight * point.totals.loss, errors.dispersion, errors.aic
    return Summary(_labels(model, names, classes), *columns, *facts, note.strip())


def _labels(model: LinearModel, names: Any, classes: Any) -> list[str]:
    labels = [f"x{j}" for j in range(model.design.d)] if names is None else list(map(str, names))
    labels += ["intercept"] * model.intercept
    return labels if model.outputs == 1 else [f"{label} [{each}]" for label in labels for each in classes]


def _obstacle(model: LinearModel, hessian: Factor | None) -> str:
    if model.penalty.l2.any() or not model.smooth:
        return "A penalty or a bound biases the coefficients, so no standard errors are given."
    if hessian is None:
        return f"Standard errors need at most {MAX_UNKNOWNS} coefficients."
    return "" if hessian.error < 0.01 else "The Hessian is singular to rounding, so no standard errors are given."


def _errors(model: LinearModel, point: LinearPoint, hessian: Factor) -> Errors:
    count, loss, design, root = model.total_weight, model.loss, model.design, hessian.root
    parameters = root.shape[1] - len(design.constant) * (hessian.basis.null is None)
    (w, b), scalar = model.split(point.x), model.outputs == 1
    # Whitened rows keep the sandwich accurate however nearly dependent the columns are.
    shifted = design.shifted(root.reshape(model.shape[0], -1).copy(), None)
    meat = design.rows.total(_score_gram, loss, w, b, design.select(None, shifted if scalar else None))
    meat = meat if scalar else shifted.reshape(root.shape).T @ meat @ shifted.reshape(root.shape)
    robust = np.sqrt(np.maximum(np.sum(root @ meat * root, axis=1), 0.0) / count)
    if loss.kinked:  # not a likelihood
        return Errors(np.full(len(robust), nan), robust)
    pearson, constants = design.rows.total(_likelihood_terms, loss, w, b) if loss.targets != "classes" else (nan, nan)
    dispersion = 1.0
    if loss.quadratic or loss.power > 1:
        dispersion = count * pearson / (count - parameters) if count > parameters else nan
    if loss.power > 1:  # the log link is not canonical, so the expected information differs from the Hessian
        expected = design.rows.total(_expected_gram, loss, w, b, design.select(None, shifted))
        root = root @ np.linalg.inv(np.linalg.cholesky(expected + 1e-300 * np.eye(len(expected)))).T
    plain = np.sqrt(dispersion / count * np.sum(root * root, axis=1))
    aic = 2 * parameters - 2 * count * _log_likelihood(loss, point.totals.loss, dispersion, constants)
    return Errors(plain, robust, dispersion, aic, count - parameters if loss.quadratic else inf)


def _log_likelihood(loss: Loss, mean_loss: float, dispersion: float, constants: float) -> float:
    """For one row. The Tweedie density has no closed form."""
    if loss.quadratic:
        return -0.5 * (log(4 * pi * mean_loss) + 1) if mean_loss else inf
    if loss.power == 2:
        shape = 1 / dispersion
        return shape * (log(shape) - 1 - mean_loss) - special.gammaln(shape) - constants
    return {0.0: -mean_loss, 1.0: constants - mean_loss}.get(loss.power, nan)


def _slopes(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[Any, Any]:
    z = block.scores(w, b)
    z = namespace(z).where(block.s > 0, z, 0.0) if z.ndim == 1 else z
    return z, loss(z, block.y)[1]


def _score_gram(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray, selection: Selection) -> np.ndarray:
    """The weighted mean of the outer products of the rows' gradients."""
    xp, slopes = namespace(block.s), _slopes(block, loss, w, b)[1]
    if slopes.ndim == 1:
        return passes.gram(block.with_curvature(block.s * slopes**2), selection)
    # Slopes sum to zero over the classes, and for such "probabilities" the Hessian is minus the outer product.
    return -passes.softmax_gram(
        block.with_curvature(slopes), xp.arange(len(block), device=block.s.device), selection, block.s, False
    )


def _expected_gram(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray, selection: Selection) -> np.ndarray:
    z = _slopes(block, loss, w, b)[0]
    return passes.gram(block.with_curvature(block.s * namespace(z).exp((2 - loss.power) * z)), selection)


def _likelihood_terms(block: Block, loss: Loss, w: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The mean squared Pearson residual, and the part of the mean log-likelihood that depends on y alone."""
    z, slopes, y, s = map(to_numpy, (*_slopes(block, loss, w, b), block.y, block.s))
    pearson = s @ (slopes**2 * (np.exp((loss.power - 2) * z) if loss.power else 1.0))
    if loss.power == 2:
        return pearson, s @ np.log(y)
    return pearson, s @ (special.xlogy(y, y) - y - special.gammaln(y + 1)) if loss.power == 1 else 0.0


def _numerical_errors(model: LinearModel, point: LinearPoint, hessian: Factor | None, gap: float) -> np.ndarray:
    """The objective grows at least quadratically away from its minimum, by the L2 penalty or by the Hessian."""
    l2 = np.repeat(model.penalty.l2, model.outputs)
    bound = np.sqrt(np.divide(2 * gap, l2, out=np.full(len(l2), inf), where=l2 > 0))
    if hessian is None or hessian.error > 0.5 or model.loss.kinked:
        return bound
    flat = hessian.basis.dependences and (model.penalty.l2.any() or not model.smooth)
    if flat or (model.outputs > 1 and not model.smooth):
        return bound
    radius = sqrt(2 * gap / (1 - hessian.error))
    # Within that radius a score moves by at most this, and the curvature changes by at most its exponential.
    change = 0.0 if model.loss.quadratic else radius * Certifier(model, point).largest_leverage(point, hessian)
    if change >= 1:
        return bound
    by_hessian = radius / (1 - change) * hessian.deviations.ravel()
    constant = np.repeat(np.isin(np.arange(model.shape[0]), model.design.constant), model.outputs)
    return np.where(constant & (l2 > 0), bound, np.minimum(bound, by_hessian))
