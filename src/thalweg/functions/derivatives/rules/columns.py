"""When a rule also serves pandas' columns, which align their labels, skip NaN and have defaults of their own."""

import operator
import sys
from typing import Any

import numpy as np

from thalweg.functions.derivatives.rules.basic import Rule, require

# With the ufuncs, these mean for columns with the same labels and no NaN what they mean for arrays.
OPERATORS = ("add", "sub", "mul", "truediv", "pow", "matmul", "neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne")
POSITIONAL = frozenset(
    {
        *(getattr(operator, name) for name in OPERATORS),
        *(np.sum, np.mean, np.average, np.var, np.std, np.max, np.min, np.dot, np.where, np.clip, np.linalg.norm),
    }
)
# The methods of a column that are NumPy's functions, and the defaults in which they differ.
METHODS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("abs", "sum", "mean", "max", "min", "dot")},
    "var": {"ddof": 1},
    "std": {"ddof": 1},
}
AGREEMENT = 1e-9  # pandas may sum in another order


def is_column(item: Any) -> bool:
    return (pandas := sys.modules.get("pandas")) is not None and type(item) is pandas.Series


def require_positional(function: Rule, values: list[Any]) -> None:
    """That pandas takes the entries of these plain operands in their order."""
    require(isinstance(function, np.ufunc) or function in POSITIONAL)
    labels = [each.index for each in values if is_column(each)]
    require(labels and all(labels[0].equals(other) for other in labels[1:]))


def require_same(by_rule: Any, by_pandas: Any) -> None:
    by_pandas = np.asarray(by_pandas)
    require(np.shape(by_rule) == by_pandas.shape)
    require(np.array_equal(by_rule, by_pandas) or np.allclose(by_rule, by_pandas, rtol=AGREEMENT, atol=0))
