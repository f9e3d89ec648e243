"""What a search has found, and which candidate wins."""

from typing import Any, NamedTuple

import numpy as np

NEVER = -1e3  # the intercept of a class that a fold lacks
TIE = 1e-12  # the share by which the rounding of a mean may part equal scores


def winner(scores: np.ndarray, losses: np.ndarray) -> tuple[int, ...]:
    """The place of the highest score, and among those that tie of the least loss. NaN never wins."""
    if np.isnan(scores).all():
        raise ValueError("The scorer gave NaN for every candidate. Choose another scoring, or fewer and larger folds.")
    tied = np.flatnonzero(np.isclose(scores, np.nanmax(scores), rtol=TIE, atol=0))
    best = tied[np.argmin(np.nan_to_num(losses.ravel()[tied], nan=np.inf))]
    return tuple(map(int, np.unravel_index(best, scores.shape)))


class Search(NamedTuple):
    """The first four have the axes (folds, paths, candidates). A fold that could not be used has NaN scores."""

    scores: np.ndarray
    losses: np.ndarray  # held out: the log-loss, or the squared error
    coefs: np.ndarray  # then (outputs, columns + 1), with the intercept last
    n_iter: np.ndarray
    strengths: np.ndarray  # (paths, candidates)
    votes: np.ndarray  # each fold's weight in a mean
    converged: bool
    to_beat: float = -np.inf  # a mean score that is no higher says nothing of the candidates

    def joined(self, weaker: "Search") -> "Search":
        arrays = (np.concatenate(pair, axis=2) for pair in zip(self[:4], weaker[:4], strict=True))
        strengths = np.hstack([self.strengths, weaker.strengths])
        return self._with(arrays, strengths=strengths, converged=self.converged and weaker.converged)

    def reordered(self, order: np.ndarray) -> "Search":
        return self._with((each[:, :, order] for each in self[:4]), strengths=self.strengths[:, order])

    def _with(self, arrays: Any, **others: Any) -> "Search":
        return self._replace(**dict(zip(self._fields, arrays, strict=False)), **others)

    @property
    def scored(self) -> np.ndarray:
        """The folds that could be scored at all: an AUC, for one, needs both classes."""
        scored = ~np.isnan(self.scores).all(axis=(1, 2))
        if not scored.any():
            raise ValueError("The scorer gave NaN on every fold. Choose another scoring, or fewer folds.")
        return scored

    @property
    def means(self) -> np.ndarray:
        return self._mean(self.scores)

    @property
    def mean_losses(self) -> np.ndarray:
        return self._mean(self.losses)

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return np.average(values[self.scored], axis=0, weights=self.votes[self.scored])

    @property
    def ranking(self) -> np.ndarray:
        """The mean scores, or a tie of all if none of them says anything."""
        means = self.means
        return np.zeros_like(means) if np.all(means <= self.to_beat + TIE) else means

    @property
    def best(self) -> tuple[int, ...]:
        """The path and the candidate."""
        return winner(self.ranking, self.mean_losses)

    @property
    def each_folds_best(self) -> list[tuple[int, ...]]:
        return [winner(self.scores[fold], self.losses[fold]) for fold in np.flatnonzero(self.scored)]

    def mean_coefs(self, path: int, candidate: int) -> np.ndarray | None:
        """Over the folds that had every class."""
        tables = self.coefs[self.scored, path, candidate]
        tables = tables[(np.abs(tables[..., -1]) != -NEVER).all(axis=1)]
        return tables.mean(axis=0) if len(tables) else None
