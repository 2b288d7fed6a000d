from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from .._errors import InputError, require_counts
from .._host import cores, memory, require_memory
from .._random import require_key
from ..spaces import Cosine, GaussianMeasure, Grid, Pairs, Tensor
from ..spaces._gaussian import laplacian_eigenvalues

_MODES = 128
_MOST_RESOLUTION = 2049
# Bytes: for each value of the pairs while they are stacked, and for each point of one solve.
_PER_VALUE = 14
_PER_POINT = 1600


def darcy(samples: int, resolution: int, *, key: PRNGKeyArray) -> Pairs:
    """Darcy flow, a ↦ u with −∇·(a∇u) = 1 on the unit square and u = 0 on its boundary.

    As in Li et al. (2021), a is 12 where a Gaussian field with covariance (−Δ + 9)⁻² is positive
    and 3 elsewhere. The grid is closed. A key gives the same media at every resolution, and more
    samples extend the same sequence.
    """
    require_counts(samples=samples, resolution=resolution)
    require_key(key)
    if not 3 <= resolution <= _MOST_RESOLUTION:
        raise InputError(
            f"Darcy flow takes a resolution from 3 to {_MOST_RESOLUTION}, not {resolution}."
        )
    pairs, solve = _PER_VALUE * int(samples) * resolution**2, _PER_POINT * resolution**2
    require_memory(pairs + solve, f"{samples} samples at {resolution}²", "ask for fewer")
    grid, basis = Grid(resolution, resolution), Tensor(Cosine(_MODES), Cosine(_MODES))
    variances = (laplacian_eigenvalues(basis) + 9) ** -2
    variances[0, 0] = 0
    measure = GaussianMeasure(basis, variances)
    field = jax.jit(lambda i: measure.sample(jax.random.fold_in(key, i), grid))
    a = np.stack([np.asarray(field(i)) >= 0 for i in range(samples)])
    a = np.where(a, np.float32(12), np.float32(3))
    with ThreadPoolExecutor(min(cores(), max(1, (memory() - pairs) // solve))) as pool:
        u = np.stack(list(pool.map(lambda a: solve_darcy(a).astype(np.float32), a)))
    return Pairs(a, u, grid)


def solve_darcy(
    a: Float[np.ndarray, "nx ny"], forcing: float | Float[np.ndarray, "nx ny"] = 1.0
) -> Float[np.ndarray, "nx ny"]:
    """Solve −∇·(a∇u) = forcing on a closed grid of the unit square, with u = 0 on the boundary.

    Five-point differences, with a averaged onto cell faces: second order for smooth a.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    a, (nx, ny) = np.asarray(a, float), a.shape
    east = ((a[1:] + a[:-1]) / 2 * (nx - 1) ** 2)[:, 1:-1]
    north = ((a[:, 1:] + a[:, :-1]) / 2 * (ny - 1) ** 2)[1:-1]
    centre = (east[1:] + east[:-1] + north[:, 1:] + north[:, :-1]).ravel()
    along_y = np.pad(north[:, 1:-1], ((0, 0), (0, 1))).ravel()[:-1]
    shape = (centre.size, centre.size)
    upper = sparse.diags_array(along_y, offsets=1, shape=shape)
    upper += sparse.diags_array(east[1:-1].ravel(), offsets=ny - 2, shape=shape)
    matrix = sparse.csc_array(sparse.diags_array(centre) - upper - upper.T)
    interior = np.broadcast_to(np.asarray(forcing, float), a.shape)[1:-1, 1:-1]
    u = splu(matrix, permc_spec="MMD_AT_PLUS_A").solve(interior.ravel())
    return np.pad(u.reshape(interior.shape), 1)
