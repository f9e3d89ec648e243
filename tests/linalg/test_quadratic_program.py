"""The solvers of a quadratic with an L1 term meet its optimality conditions, however dependent its variables are."""

import numpy as np
import pytest

from thalweg.linalg.quadratic_program import Program, solve


def problem(seed, rows, size):
    rng = np.random.default_rng(seed)
    A = (rng.normal(size=(rows, size)) + rng.choice([0, 1, 100]) * rng.normal(size=(rows, 1))) * 10 ** rng.uniform(
        -2, 2, size
    )
    A[:, 1] = A[:, 0]
    H, slope = A.T @ A, A.T @ rng.normal(size=rows)
    l1 = np.sqrt(H.diagonal()) * 10 ** rng.uniform(-4, 0) * (np.arange(size) != 2)
    lower, upper = [(-np.inf, np.inf), (0.0, np.inf), (-0.3, 0.2), (0.01, 5.0)][seed % 4]
    return H, slope, l1, (np.full(size, lower), np.full(size, upper))


def assert_optimal(x, H, slope, l1, bounds):
    grad = slope + H @ x
    low = np.where(x <= bounds[0], -np.inf, np.where(x > 0, l1, -l1))
    high = np.where(x >= bounds[1], np.inf, np.where(x < 0, -l1, l1))
    assert np.all((bounds[0] <= x) & (x <= bounds[1]))
    assert np.all(np.abs(grad + np.clip(-grad, low, high)) <= 1e-8 * (np.abs(H) @ np.abs(x) + np.abs(slope) + l1))


@pytest.mark.parametrize(("rows", "size"), [(30, 6), (8, 20), (200, 70), (30, 90)])
def test_the_optimality_conditions_hold(rows, size):
    for seed in range(12):
        H, slope, l1, bounds = problem(seed, rows, size)
        start = np.clip(np.random.default_rng(seed).normal(size=size) * (seed % 3 == 0), *bounds)
        assert_optimal(solve(H, slope + H @ start, start, l1, bounds), H, slope, l1, bounds)


@pytest.mark.parametrize("size", [12, 60])
def test_a_kept_factor_serves_other_strengths(size):
    for seed in range(4):
        H, slope, l1, bounds = problem(seed, 40, size)
        start = np.clip(np.zeros(size), *bounds)
        program = Program(H.copy(), slope + H @ start, start, l1, bounds)
        for factor in (30, 3, 1, 10):
            program.l1[:] = factor * l1
            assert_optimal(program.solve(), H, slope, factor * l1, bounds)
        program.set_ridge(np.ones(size))
        assert_optimal(program.solve(), H + np.eye(size), slope, 10 * l1, bounds)
