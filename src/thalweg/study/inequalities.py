"""The inequalities of convex analysis, each as `left ≤ right` on a pair of points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Pair:
    """What the inequalities say of x and y, with u = y - x and v = ∇f(y) - ∇f(x)."""

    t: float
    uu: float
    vv: float
    uv: float
    uHu: float  # with the Hessian at x
    gg: float  # |∇f(x)|²
    rise: float  # f(y) - f(x)
    B: float  # how far f(y) is above the tangent at x: f(y) - f(x) - ∇f(x)·u
    J: float  # how far the chord is above f: (1 - t) f(x) + t f(y) - f(x + t u)
    E: float  # f(x) - f*
    rr: float  # |x - x*|²

    @property
    def w(self) -> float:
        return self.t * (1 - self.t)


class Claims(NamedTuple):
    L: float
    mu: float
    G: float


class Inequality(NamedTuple):
    family: str
    needs: tuple[str, ...]  # the constants that must be claimed, "unconstrained", or a known "minimiser"
    statement: str
    sides: Callable[[Pair, Claims], tuple[float, float]]


_L = ("L",)
_MU = ("mu",)
_BOTH = ("L", "mu")
INEQUALITIES = (
    Inequality("convex", (), "J ≥ 0", lambda p, c: (0, p.J)),
    Inequality("convex", (), "B ≥ 0", lambda p, c: (0, p.B)),
    Inequality("convex", (), "v·u ≥ 0", lambda p, c: (0, p.uv)),
    Inequality("convex", (), "u·Hu ≥ 0", lambda p, c: (0, p.uHu)),
    Inequality("Lipschitz", ("G",), "|f(y) - f(x)| ≤ G|u|", lambda p, c: (abs(p.rise), c.G * p.uu**0.5)),
    Inequality("Lipschitz", ("G",), "|∇f| ≤ G", lambda p, c: (p.gg**0.5, c.G)),
    Inequality("smooth", _L, "|v| ≤ L|u|", lambda p, c: (p.vv, c.L**2 * p.uu)),
    Inequality("smooth", _L, "v·u ≤ L|u|²", lambda p, c: (p.uv, c.L * p.uu)),
    Inequality("smooth", _L, "B ≤ L|u|²/2", lambda p, c: (p.B, c.L * p.uu / 2)),
    Inequality("smooth", _L, "J ≤ L t(1-t)|u|²/2", lambda p, c: (p.J, c.L * p.w * p.uu / 2)),
    Inequality("smooth", _L, "|u·Hu| ≤ L|u|²", lambda p, c: (abs(p.uHu), c.L * p.uu)),
    Inequality("smooth and convex", (*_L, "unconstrained"), "B ≥ |v|²/(2L)", lambda p, c: (p.vv / (2 * c.L), p.B)),
    Inequality("smooth and convex", _L, "v·u ≥ |v|²/L", lambda p, c: (p.vv / c.L, p.uv)),
    Inequality(
        "smooth and convex", (*_L, "unconstrained"), "J ≥ t(1-t)|v|²/(2L)", lambda p, c: (p.w * p.vv / (2 * c.L), p.J)
    ),
    Inequality("strongly convex", _MU, "|v| ≥ μ|u|", lambda p, c: (c.mu**2 * p.uu, p.vv)),
    Inequality("strongly convex", _MU, "v·u ≥ μ|u|²", lambda p, c: (c.mu * p.uu, p.uv)),
    Inequality("strongly convex", _MU, "B ≥ μ|u|²/2", lambda p, c: (c.mu * p.uu / 2, p.B)),
    Inequality("strongly convex", _MU, "J ≥ μ t(1-t)|u|²/2", lambda p, c: (c.mu * p.w * p.uu / 2, p.J)),
    Inequality("strongly convex", _MU, "u·Hu ≥ μ|u|²", lambda p, c: (c.mu * p.uu, p.uHu)),
    Inequality("strongly convex", (*_MU, "unconstrained"), "B ≤ |v|²/(2μ)", lambda p, c: (p.B, p.vv / (2 * c.mu))),
    Inequality("strongly convex", _MU, "v·u ≤ |v|²/μ", lambda p, c: (p.uv, p.vv / c.mu)),
    Inequality("Polyak-Łojasiewicz", (*_MU, "minimiser"), "f - f* ≥ μ|x - x*|²/2", lambda p, c: (c.mu * p.rr / 2, p.E)),
    Inequality("Polyak-Łojasiewicz", (*_MU, "minimiser"), "f - f* ≤ |∇f|²/(2μ)", lambda p, c: (p.E, p.gg / (2 * c.mu))),
    Inequality("Polyak-Łojasiewicz", (*_MU, "minimiser"), "|x - x*| ≤ |∇f|/μ", lambda p, c: (p.rr, p.gg / c.mu**2)),
    Inequality("Polyak-Łojasiewicz", (*_L, "minimiser"), "f - f* ≥ |∇f|²/(2L)", lambda p, c: (p.gg / (2 * c.L), p.E)),
    Inequality("Polyak-Łojasiewicz", (*_L, "minimiser"), "f - f* ≤ L|x - x*|²/2", lambda p, c: (p.E, c.L * p.rr / 2)),
    Inequality(
        "co-coercive",
        _BOTH,
        "v·u ≥ (μL|u|² + |v|²)/(μ + L)",
        lambda p, c: ((c.mu * c.L * p.uu + p.vv) / (c.mu + c.L), p.uv),
    ),
)
