"""The residuals of a ridge regression on each group of samples, had that group been left out.

With hat matrix H and residuals r, those of a group g are (I − H_gg)⁻¹ r_g, so nothing is refitted.
"""

import numpy as np
from jaxtyping import Float, Int

Matrix = Float[np.ndarray, "_ _"]

_ROUNDING = 1e-14


class Folds:
    """Some whole groups of a regression whose Gram matrix has the eigenvectors U.

    `rows` are their samples, with those of a group together, and groups of a size together.
    """

    def __init__(self, U: Matrix, groups: Int[np.ndarray, " samples"], rows: np.ndarray) -> None:
        _, labels, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
        self.rows = rows[np.lexsort((labels, sizes[labels]))]
        self.U, self.complete = U[self.rows], U.shape[0] == U.shape[1]
        lengths, counts = np.unique(sizes, return_counts=True)
        self._ends = np.cumsum(lengths * counts)[:-1]
        pieces = zip(np.split(self.U, self._ends), counts, lengths, strict=True)
        self._batches = [_Batch(u.reshape(k, m, -1), self.complete) for u, k, m in pieces]

    def errors(self, residuals: Matrix, left: Float[np.ndarray, " rank"]) -> Matrix:
        """From the residuals of `rows`, and the share of each eigenvector that the fit leaves."""
        pieces = zip(self._batches, np.split(residuals, self._ends), strict=True)
        return np.concatenate([batch.errors(own, left) for batch, own in pieces])


class _Batch:
    """Groups of one size. Each is solved in the smaller of its two dimensions."""

    def __init__(self, U: Float[np.ndarray, "groups size rank"], complete: bool) -> None:
        self.U, self.tall = U, U.shape[1] > U.shape[2]
        self.squares = U[:, 0] ** 2 if U.shape[1] == 1 else None
        identity = np.eye(min(U.shape[1:]))[None]
        if complete:
            self.free = 0 * identity
        else:
            gram = U.swapaxes(1, 2) @ U if self.tall else U @ U.swapaxes(1, 2)
            self.free = (1 + _ROUNDING) * identity - gram

    def errors(self, residuals: Matrix, left: np.ndarray) -> Matrix:
        if self.squares is not None:
            return residuals / np.maximum(self.free[:, 0] + self.squares @ left[:, None], 1e-300)
        U, transposed = self.U, self.U.swapaxes(1, 2)
        r = residuals.reshape(*U.shape[:2], -1)
        if self.tall:  # Woodbury's identity
            inner = self.free + np.diag(left / (1 - left))[None]
            errors = r + U @ np.linalg.solve(inner, transposed @ r)
        else:
            errors = np.linalg.solve(self.free + (U * left) @ transposed, r)
        return errors.reshape(residuals.shape)
