"""Anderson's acceleration (1965) of an iteration that adds to an unknown what it is found to miss."""

import numpy as np
from scipy.linalg import lapack

DAMPING = 1e-8  # of the secants, which are of unit length and may be parallel


class Anderson:
    """It keeps the latest secants, also from earlier iterations whose fixed point was another."""

    def __init__(self, scales: np.ndarray, memory: int) -> None:
        """Misfits are compared once multiplied by `scales`."""
        self.scales = scales
        self.changes = np.zeros((memory, len(scales)))  # of the misfit
        self.moves = np.zeros((memory, len(scales)))  # of the unknown plus its misfit
        self.damping = DAMPING * np.eye(memory)
        self.count = 0
        self.last: tuple[np.ndarray, np.ndarray] | None = None

    def correction(self, misfit: np.ndarray, follows: bool, plain: bool) -> np.ndarray:
        """What to add. With `plain`, that is the misfit itself.

        `follows`: nothing but the last correction has changed the misfit since the last call.
        """
        if follows and self.last:
            change = misfit - self.last[0]
            scaled = change * self.scales
            length = scaled.dot(scaled) ** 0.5
            if length > 0:
                place = self.count % len(self.changes)
                self.changes[place] = scaled / length
                self.moves[place] = (self.last[1] + change) / length
                self.count += 1
        if plain or not self.count:
            self.last = misfit, misfit
            return misfit
        gram = self.changes @ self.changes.T + self.damping
        amounts = lapack.dposv(gram, self.changes @ (misfit * self.scales))[1]
        self.last = misfit, misfit - amounts @ self.moves
        return self.last[1]


def extrapolation(changes: np.ndarray) -> np.ndarray:
    """The weights, summing to 1, of the mixture of these rows that is shortest."""
    gram = changes @ changes.T
    gram.flat[:: len(gram) + 1] *= 1 + DAMPING
    _, weights, failed = lapack.dposv(gram, np.ones(len(gram)))
    return np.eye(len(gram))[-1] if failed else weights / weights.sum()
