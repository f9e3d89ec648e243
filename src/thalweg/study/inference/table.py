"""What `summary()` returns, and how it is shown."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from thalweg.core.display import Tabular, TextTable
from thalweg.core.status import Status

COLUMNS = ("coef", "std_error", "robust_std_error", "p_value", "lower", "upper", "numerical_error")
FACTS = ("weights", "observations", "degrees_of_freedom", "deviance", "dispersion", "log_likelihood", "aic", "level")


@dataclass(frozen=True, repr=False)
class Summary(Tabular):
    """An entry for each coefficient, with the intercept last. What does not apply to the fit is NaN.

    docs/summary.md describes the fields.
    """

    names: list[str]
    coef: np.ndarray
    std_error: np.ndarray
    robust_std_error: np.ndarray
    p_value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    numerical_error: np.ndarray
    remarks: list[str]
    status: str
    modelled_class: Any
    weights: str | None
    level: float
    observations: float
    deviance: float
    note: str
    degrees_of_freedom: float = nan
    dispersion: float = nan
    log_likelihood: float = nan
    aic: float = nan

    def columns(self) -> dict[str, Any]:
        """For `pandas.DataFrame` or `polars.DataFrame`."""
        return {"name": self.names} | {name: getattr(self, name) for name in COLUMNS} | {"remark": self.remarks}

    def tables(self) -> list[TextTable]:
        shown: dict[str, Any] = {"name": list(map(_as_text, self.names))}
        shown |= {name: getattr(self, name) for name in COLUMNS if not np.isnan(getattr(self, name)).all()}
        if any(self.remarks):
            shown["remark"] = self.remarks
        return [TextTable(list(zip(*shown.values(), strict=True)), list(shown)), TextTable(self._facts())]

    def _facts(self) -> list[tuple[str, Any]]:
        converged = "converged" if Status(self.status).converged else "not converged"
        facts: dict[str, Any] = {"status": f"{self.status} ({converged})"}
        if self.modelled_class is not None:
            facts["modelled class"] = _as_text(self.modelled_class)
        for name in FACTS:
            facts["Pearson's dispersion" if name == "dispersion" else name.replace("_", " ")] = getattr(self, name)
        facts["note"] = self.note or None
        return [(name, fact) for name, fact in facts.items() if fact is not None and fact == fact]

    def _repr_html_(self) -> str:
        """These classes keep a notebook from reading dollar signs as mathematics."""
        return f'<div class="tex2jax_ignore mathjax_ignore">{super()._repr_html_()}</div>'


def _as_text(name: object) -> str:
    """With control codes spelt out, so that a terminal obeys none."""
    text = str(name)
    return text if text.isprintable() else repr(text)[1:-1]
