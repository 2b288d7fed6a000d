import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from equinox.internal import unvmap_any
from jax.core import Tracer
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float

from .._frozen import AbstractFrozen
from .._host import one_in
from ..spaces import Domain, Quantity, fill_gaps
from ..spaces._pod import principal_axes
from ..spaces._transform import EXACT

_RANK, _SAMPLES, _MOST_VALUES = 32, 1000, 8192


class Prior(AbstractFrozen):
    """A Gaussian fitted to whole training inputs, for filling the gaps of later ones.

    A model that has never seen straight-line patches can be misled by them, above all if it looks
    at derivatives.
    """

    mean: Float[Array, " values"]
    factor: Float[Array, "values rank"]
    unexplained: Float[Array, ""]

    @classmethod
    def of(cls, fields: Float[np.ndarray, "samples ..."]) -> Self | None:
        """None if the fields have gaps themselves, or are large."""
        if fields[0].size > _MOST_VALUES or np.isnan(fields).any():
            return None
        some = one_in(math.ceil(len(fields) / _SAMPLES), len(fields))
        rows = fields[some].reshape(len(some), -1).astype(float)
        mean = rows.mean(axis=0)
        axes, energies = principal_axes(rows - mean, _RANK)
        unexplained = max(rows.var(axis=0).mean() - energies.sum() / len(mean), 1e-7)
        return cls(*map(jax.device_put, (mean, axes * np.sqrt(energies), unexplained)))

    def fill(self, u: Float[Array, "*grid channels"], grid: Domain) -> Array:
        """The conditional mean in the gaps, plus the interpolant of what it misses elsewhere."""
        centred = u.ravel() - self.mean
        seen = jnp.where(jnp.isnan(centred)[:, None], 0, self.factor)
        gram = jnp.matmul(seen.T, seen, precision=EXACT) + self.unexplained * jnp.eye(seen.shape[1])
        projection = jnp.matmul(jnp.nan_to_num(centred), seen, precision=EXACT)
        c = _solve(gram, projection).astype(u.dtype)
        guess = (
            (self.mean + jnp.matmul(self.factor, c, precision=EXACT))
            .reshape(u.shape)
            .astype(u.dtype)
        )
        return jnp.where(jnp.isnan(u), guess + fill_gaps(u - guess, grid), u)


def _solve(gram: Float[Array, "rank rank"], b: Float[Array, " rank"]) -> Array:
    """By conjugate gradients, so that a compiled or exported model needs no LAPACK."""
    product = lambda c: jnp.matmul(gram, c, precision=EXACT)
    return cg(product, b, tol=1e-7, maxiter=8 * _RANK, M=lambda r: r / jnp.diag(gram))[0]


def completed(u: Float[Array, "*grid channels"], quantity: Quantity, prior: Prior | None) -> Array:
    """One encoded input as a network takes it. An input with no NaN costs only a look."""
    space = quantity.space
    if space.mesh or not (space.gaps or space.masked):  # a network on meshes reads NaN itself
        return u
    fill = lambda u: fill_gaps(u, space.grid) if prior is None else prior.fill(u, space.grid)
    if isinstance(u, Tracer):
        # One answer for a whole batch keeps this a branch under `vmap`.
        filled = jax.lax.cond(unvmap_any(jnp.isnan(u).any()), fill, lambda u: u, u)
    else:
        filled = fill(u) if np.isnan(np.asarray(u)).any() else u
    return quantity.completed(u, filled)
