"""Half the Tweedie deviance, for a power between Poisson's 1 and gamma's 2."""

from thalweg.core.arrays import Array
from thalweg.losses.base import Derivatives, Loss
from thalweg.losses.gamma import Gamma
from thalweg.losses.parts.elementary import exp, expm1, log, where
from thalweg.losses.parts.log_link import LogLink
from thalweg.losses.poisson import Poisson


class Tweedie(LogLink):
    name = "tweedie"
    estimates_dispersion = True
    canonical = False

    @staticmethod
    def formula(z: Array, y: Array, parameter: float, margin: float) -> Derivatives:
        up = 2.0 - parameter
        down = 1.0 - parameter
        log_y = log(where(y > 0.0, y, 1.0))
        t = z - log_y
        rising = exp(up * z)
        falling = where(y > 0.0, exp(down * z + log_y), 0.0)
        value = where(y > 0.0, exp(up * log_y) * (expm1(up * t) / up - expm1(down * t) / down), rising / up)
        return value, rising - falling, up * rising - down * falling

    @classmethod
    def configured(cls, power: float = 1.5, **others: float) -> Loss:
        if not 1 <= power <= 2:
            raise ValueError(f"The Tweedie power must be from 1 (Poisson) to 2 (gamma), not {power}.")
        return {1.0: Poisson(), 2.0: Gamma()}.get(power, cls(float(power)))


LOSS = Tweedie
