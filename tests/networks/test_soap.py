"""SOAP and the one-cycle schedule."""

from itertools import islice

import numpy as np
import pytest

import thalweg as tw
from thalweg.methods.soap import Layerwise


def test_takes_adams_steps_in_the_eigenvectors():
    rng, method = np.random.default_rng(0), tw.SOAP(weight_decay=0.1)
    x, gradients = rng.standard_normal((3, 3)), rng.standard_normal((3, 3, 3))
    optimizer, found = Layerwise(method.rule, x, [(3, 3)], method), x
    left = right = m = v = 0
    for k, G in enumerate(gradients, 1):
        left, right, previous = 0.9 * left + G @ G.T, 0.9 * right + G.T @ G, m
        m = 0.9 * m + 0.1 * G
        if k < 3:
            U, V = np.linalg.eigh(left)[1], np.linalg.eigh(right)[1]
            v = np.maximum(v, (U.T @ previous @ V) ** 2 / 50) if k > 1 else v
        v = 0.99 * v + 0.01 * (U.T @ G @ V) ** 2
        x = (1 - 0.01 * 0.1) * x - 0.01 * U @ (U.T @ m @ V / (1 - 0.9**k) / (np.sqrt(v / (1 - 0.99**k)) + 1e-8)) @ V.T
        found = optimizer.step(found, G, 0.01)
        np.testing.assert_allclose(found, x, atol=1e-8)


def test_is_adam_where_no_side_is_rotated():
    problem = tw.random_quadratic(5, 10)
    soap, adam = (
        [state.x for state in islice(tw.iterate(problem, method=method), 20)]
        for method in (tw.SOAP(0.1, max_side=1), tw.Adam(0.1, beta2=0.99))
    )
    np.testing.assert_array_equal(soap, adam)


def test_sees_through_a_rotation_that_slows_adam():
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((10, 10)))[0]
    problem = tw.Quadratic((axes * np.geomspace(1, 1e4, 10)) @ axes.T, np.zeros(10))
    soap, adam = (
        tw.minimize(problem, np.ones(10), method=kind(tw.OneCycle(0.1, 300)), max_iter=300).fun
        for kind in (tw.SOAP, tw.Adam)
    )
    assert soap < adam / 100


def test_the_fused_step_is_the_same_step():
    rng, method, shapes = (np.random.default_rng(0), tw.SOAP(weight_decay=0.1, max_side=4), [(4, 4), (5, 6), (7, 3)])
    x, results = rng.standard_normal(67).astype(np.float32), []
    gradients = rng.standard_normal((60, 67)).astype(np.float32)
    for fused in (False, True):
        moved = x.copy()
        optimizer = Layerwise(method.rule, moved, shapes, method, fused, [1.0, 0.5, 0.2])
        for grad in gradients:
            moved = optimizer.step(moved, grad, 0.01)
        results.append(moved)
    assert abs(results[0] - x).max() > 0.05
    np.testing.assert_allclose(*results, atol=1e-4)


def test_refuses_bounds():
    with pytest.raises(ValueError, match="neither constraints"):
        tw.minimize(lambda x: x @ x, np.ones(2), method="soap", bounds=[(0, 1), (0, 1)])


def test_one_cycle_rises_and_then_falls_to_zero():
    steps = [tw.OneCycle(2.0, 8, warmup=0.25)(k) for k in range(10)]
    np.testing.assert_allclose(steps, np.array([2, 4, 6, 5, 4, 3, 2, 1, 0, 0]) / 3)
