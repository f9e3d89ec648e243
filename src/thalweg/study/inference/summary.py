"""What a fit says about its coefficients, and what it must leave unsaid."""

from dataclasses import dataclass, field, replace
from math import nan
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from thalweg.core.status import Status
from thalweg.linear.identification.limit import Limit
from thalweg.linear.identification.undetermined import CUT_SHORT, Undetermined, undetermined
from thalweg.linear.model import LinearModel
from thalweg.linear.objective import LinearPoint
from thalweg.linear.tuning import MAX_UNKNOWNS
from thalweg.losses.base import Family
from thalweg.study.inference.covariance import FitAtOptimum, Weights
from thalweg.study.inference.numerical_error import numerical_errors
from thalweg.study.inference.table import Summary

ACCURATE = 0.01  # the error of a Hessian that standard errors can rest on

ASK = (
    'Whole weights have two readings. Pass summary(weights="counts") if each is a number of identical rows, or '
    'summary(weights="precision") if each row is one observation, such as a mean, that is more exact by its weight.'
)


class FitRecord(NamedTuple):
    """How a fit ended, and what its estimator knows."""

    x: np.ndarray
    gap: float
    status: Status
    names: Any = None
    classes: Any = None
    class_weighted: bool = False


@dataclass
class Statistics:
    """What inference gives. The arrays have an entry for each of x, flattened."""

    coef: np.ndarray
    plain: np.ndarray
    robust: np.ndarray
    facts: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    law: Any = stats.norm  # of a coefficient over its standard error


def summarise(model: LinearModel, fit: FitRecord, level: float, weights: str | None = None) -> Summary:
    """`weights` is "counts", "precision", or None to tell from the weights themselves."""
    x = np.asarray(fit.x)
    with model.resources():
        point = model.evaluate(x)
        found = undetermined(model, x, fit.status)
        known = _statistics(model, fit, point, found, weights)
        has_minimiser = found.separated is None and not found.either.all()
        numerical = numerical_errors(model, point, fit.gap) if has_minimiser else np.full(x.size, nan)
    remarks = _remarks(model, x, found)
    withheld = remarks != ""
    plain = np.where(withheld, nan, known.plain)
    coef = np.where(withheld, x.ravel(), known.coef)
    margin = known.law.isf((1 - level) / 2) * plain
    with np.errstate(invalid="ignore", divide="ignore"):
        p_value = 2 * known.law.sf(np.abs(coef) / plain)
    notes = [found.message(model), *known.notes]
    if model.outputs > 1 and model.smooth:
        notes.append("Each column's coefficients sum to zero over the classes.")
    return Summary(
        names=_labels(model, fit),
        coef=coef,
        std_error=plain,
        robust_std_error=np.where(withheld, nan, known.robust),
        p_value=p_value,
        lower=coef - margin,
        upper=coef + margin,
        numerical_error=np.where(found.either.ravel(), nan, numerical),
        remarks=remarks.tolist(),
        status=str(fit.status),
        modelled_class=fit.classes[1] if fit.classes is not None and model.outputs == 1 else None,
        level=level,
        deviance=2 * model.design.total_weight * point.totals.loss,
        note=" ".join(filter(None, notes)),
        **known.facts,
    )


def _labels(model: LinearModel, fit: FitRecord) -> list[str]:
    labels = [f"x{j}" for j in range(model.design.d)] if fit.names is None else list(map(str, fit.names))
    labels += ["intercept"] if model.intercept else []
    return labels if model.outputs == 1 else [f"{label} [{each}]" for label in labels for each in fit.classes]


def _on_bound(model: LinearModel, x: np.ndarray) -> np.ndarray:
    table = model.table(x)
    return (table <= model.penalty.lower) | (table >= model.penalty.upper)


def _remarks(model: LinearModel, x: np.ndarray, found: Undetermined) -> np.ndarray:
    """Why each coefficient has no statistics, if the cause is its own."""
    causes = [found.unbounded, found.unidentified, _on_bound(model, x)]
    return np.select(causes, ["no finite optimum", "not identified", "on a bound"], "").ravel()


def _reading(weights: Weights, stated: str | None, fit: FitRecord) -> str | None:
    """None if there are no weights to read, or they could be either."""
    if stated or weights.all_one:
        return stated
    return "precision" if fit.class_weighted or not weights.whole else None


def _obstacle(model: LinearModel, fit: FitRecord, found: Undetermined) -> str:
    """Why no coefficient has statistics, as far as is known before the Hessian is."""
    if model.penalty.l1.any() or model.penalty.l2.any():
        return "A penalty biases the coefficients, so no standard errors are given."
    if model.outputs > 1 and not model.smooth:
        return "Bounds on the coefficients of several classes leave them without standard errors."
    if found.either.all():
        return "No coefficient is determined, so no standard errors are given."
    if fit.x.size > MAX_UNKNOWNS or not found.complete:
        return f"The model is too large for standard errors, which need at most {MAX_UNKNOWNS} coefficients."
    ran_away = found.separated is not None and fit.status not in CUT_SHORT
    if not (fit.status.converged or ran_away):
        return "The fit did not converge, so no standard errors are given. Its message_ has the remedy."
    return ""


def _statistics(
    model: LinearModel, fit: FitRecord, point: LinearPoint, found: Undetermined, stated: str | None
) -> Statistics:
    weights = Weights.of(model, model.design.total_weight)
    reading = _reading(weights, stated, fit)
    facts = {"weights": reading, "observations": float(weights.rows) if reading == "precision" else weights.total}
    known = Statistics(point.x.ravel(), np.full(point.x.size, nan), np.full(point.x.size, nan), facts)
    if obstacle := _obstacle(model, fit, found):
        return replace(known, notes=[obstacle])
    held = _on_bound(model, point.x)[: model.design.d, 0]
    limit: Limit | None = Limit(model, np.flatnonzero(~held) if held.any() else None)
    if held.any():
        known.notes.append("The other coefficients' statistics take those on a bound as fixed.")
    optimum: LinearPoint | None = point
    if limit and found.separated is not None:
        limit = limit.without(found.separated)
        known.notes.append("The statistics are those of the fit to the rows that are not separated.")
        # A run that finds separation stops there, perhaps before the other coefficients have settled.
        optimum = limit.optimum(point.x) if limit else None
    if limit is None or optimum is None:
        return replace(known, notes=["No optimum was found for the other rows, so no standard errors are given."])
    root, error = limit.root(optimum)
    if not error < ACCURATE:
        return replace(known, notes=["The Hessian is singular to rounding, so no standard errors are given."])
    if limit.model is not model:
        weights = Weights.of(limit.model, model.design.total_weight * limit.share)
    estimate = FitAtOptimum(limit, optimum, root, weights, counts=reading != "precision")
    ambiguous = reading is None and not weights.all_one
    _add_errors(known, estimate, ambiguous)
    if fit.class_weighted and not (stated or weights.all_one):
        known.plain = known.robust
        known.facts |= {"dispersion": nan, "log_likelihood": nan, "aic": nan}
        known.notes.append("Class weights leave no likelihood, so std_error is the robust one.")
    return known


def _add_errors(known: Statistics, estimate: FitAtOptimum, ambiguous: bool) -> None:
    """If the weights are `ambiguous`, only what both readings agree on is given."""
    model = estimate.limit.model
    family = model.loss if isinstance(model.loss, Family) else None
    if ambiguous and (family is None or family.estimates_dispersion):
        raise ValueError(f"The standard errors depend on what the weights mean. {ASK}")
    entries = np.arange(known.coef.size).reshape(-1, model.outputs)[estimate.limit.index].ravel()
    known.coef = estimate.point.x.ravel()
    known.facts["observations"] = estimate.observations
    if family:
        dispersion = estimate.dispersion(family)
        root = estimate.covariance_root(family, dispersion if family.estimates_dispersion else 1.0)
        known.plain[entries] = np.linalg.norm(root, axis=1)
        likelihood = estimate.log_likelihood(family, dispersion)
        known.facts |= {"log_likelihood": likelihood, "aic": 2 * estimate.parameters - 2 * likelihood}
        if not ambiguous:
            known.facts |= {"dispersion": dispersion, "degrees_of_freedom": estimate.freedom}
        if family.student and estimate.freedom > 0:
            known.law = stats.t(estimate.freedom)
    if ambiguous:
        known.notes.append(f"The robust errors and the dispersion depend on what the weights mean. {ASK}")
    elif estimate.has_scatter:
        known.robust[entries] = np.sqrt(estimate.sandwich_variances())
    else:
        known.notes.append("The model fits every row exactly, so there is no scatter to measure.")
