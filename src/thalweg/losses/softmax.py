"""From scores to class probabilities. Two classes have one score, that of the second."""

from thalweg.core.arrays import Array, namespace


def probabilities(z: Array) -> Array:
    xp = namespace(z)
    if z.ndim == 1:
        odds = xp.exp(xp.clip(z, -700.0, 700.0))
        first = 1 / (1 + odds)
        return xp.stack([first, odds * first], axis=1)
    powers = xp.exp(z - xp.max(z, axis=1, keepdims=True))
    powers /= (powers @ xp.ones_like(z[0, :]))[:, None]
    return powers


def log_probabilities(z: Array) -> Array:
    xp = namespace(z)
    z = xp.stack([xp.zeros_like(z), z], axis=1) if z.ndim == 1 else z
    z = z - xp.max(z, axis=1, keepdims=True)
    return z - xp.log(xp.sum(xp.exp(z), axis=1, keepdims=True))
