from itertools import islice

import numpy as np
import pytest

import thalweg as tw
from thalweg.linalg.cg import conjugate_gradients
from thalweg.linalg.eigen import extreme_eigenvalues


@pytest.mark.parametrize("precondition", [None, np.arange(1.0, 7).__mul__])
def test_conjugate_gradients_finish_in_as_many_steps_as_variables(precondition):
    A, b = tw.random_quadratic(10, 6).Q, np.ones(6)
    for step in islice(conjugate_gradients(A.dot, b, precondition), 6):
        np.testing.assert_allclose(step.residual, b - A @ step.x, atol=1e-12)
        assert step.decrease == pytest.approx(b @ step.x - step.x @ A @ step.x / 2)
    np.testing.assert_allclose(step.x, np.linalg.solve(A, b))


def test_conjugate_gradients_end_at_negative_curvature():
    *_, last = conjugate_gradients(np.array([3.0, 1, -1]).__mul__, np.ones(3))
    assert last.curvature < 0
    assert last.length == 0


@pytest.mark.parametrize("values", [np.linspace(-3, 50, 5000), np.geomspace(1, 1e3, 2000), np.full(9, 2.0)])
def test_extreme_eigenvalues(values):
    start = np.random.default_rng(0).normal(size=len(values))
    assert extreme_eigenvalues(values.__mul__, start) == pytest.approx((values[0], values[-1]), rel=1e-2)
