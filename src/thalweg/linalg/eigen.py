"""The extreme eigenvalues of a symmetric operator, from its products alone (Lanczos)."""

import numpy as np

from thalweg.core.arrays import Array, dot, norm
from thalweg.linalg.cg import Operator


def extreme_eigenvalues(
    matvec: Operator, start: Array, tol: float = 1e-4, max_steps: int = 1000
) -> tuple[float, float]:
    """The least and the greatest, approached from inside until neither moves by a relative `tol`.

    `start` should be random. Only three vectors are kept: the loss of orthogonality that follows repeats
    eigenvalues, but does not harm the extreme ones.
    """
    from scipy.linalg import eigvalsh_tridiagonal

    diagonal: list[float] = []
    beside = [0.0]
    previous = 0 * start
    q = start / norm(start)
    ends = np.full(2, np.inf)
    look_at = 8
    for count in range(1, max_steps + 1):
        w = matvec(q) - beside[-1] * previous
        diagonal.append(dot(q, w))
        w = w - diagonal[-1] * q
        beside.append(norm(w))
        exhausted = not beside[-1] > 1e-12 * (abs(diagonal[-1]) + beside[-2])
        if exhausted or count in (look_at, max_steps):
            last = ends
            ends = eigvalsh_tridiagonal(diagonal, beside[1:-1])[[0, -1]]
            if exhausted or np.all(abs(ends - last) <= tol * abs(ends) + 1e-14 * abs(ends).max()):
                break
            look_at += look_at // 2
        previous = q
        q = w / beside[-1]
    return float(ends[0]), float(ends[1])
