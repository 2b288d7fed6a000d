"""The Laplacian's eigenfunctions on a grid, and descent in a metric that prefers smooth ones."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._errors import InputError
from .._types import AnyArray
from ..spaces import Axis, Grid, Sphere, SphericalHarmonics
from ..spaces._gaussian import laplacian_eigenvalues
from ..spaces._transform import along_each

# The modes of an axis come from a dense eigenproblem of at most this size.
_MOST_POINTS = 4096
# The residual is also tested at this many points from each end.
_NEAR = 4
# Stands for a loss that is not finite, so that the line search steps back.
_HUGE = 1e10


class Waves(NamedTuple):
    """A complete set of waves, slowest first, and each point's share in their mean squares.

    `tests` takes a residual to its coefficients, then to its values near each end. One-sided
    stencils do not sum by parts, so without those a small kink at an end could hide a large smooth
    error. `like` is the wave whose gain suits each test: a kink is a source for the slowest
    wave, and at a pinned end it also shifts the value there, as the fastest would.
    """

    functions: Float[np.ndarray, "points waves"]
    shares: Float[np.ndarray, " points"]
    tests: Float[np.ndarray, "tests points"]
    like: Int[np.ndarray, " tests"]


@functools.lru_cache(8)
def waves(axis: Axis, pinned: tuple[bool, ...] = (False, False)) -> Waves:
    """Cosines, sines that vanish at the `pinned` ends, or Fourier modes; on uneven axes too."""
    if axis.size > _MOST_POINTS:
        raise InputError(
            f"An axis of {axis.size} points is past the limit of {_MOST_POINTS}; use a coarser "
            "grid. The model still predicts on the fine one."
        )
    t, shares = (axis.points - axis.bounds[0]) / axis.length, axis.weights / axis.length
    links = np.diag(1 / np.diff(t), 1)
    if axis.periodic:
        links[0, -1] += 1 / (1 - t[-1])
    stiffness = np.diag((links + links.T).sum(axis=0)) - links - links.T
    for point, gap, held in zip((0, -1), (t[0], 1 - t[-1]), pinned, strict=True):
        if held and gap > 1e-9:
            stiffness[point, point] += 1 / gap
        elif held:
            shares[point] = 0
    free = shares > 0
    roots = np.sqrt(shares[free])
    functions = np.zeros((axis.size, len(roots)))
    symmetric = stiffness[np.ix_(free, free)] / np.outer(roots, roots)
    functions[free] = np.linalg.eigh(symmetric)[1] / roots[:, None]
    analysis, points = functions.T * shares, np.arange(axis.size)
    near = points[(np.minimum(points, points[::-1]) < _NEAR) & free & (not axis.periodic)]
    values = points[None] == near[:, None]
    at_pin = np.where(2 * near < axis.size, pinned[0], pinned[1])
    tests = np.concat([analysis, values * analysis[0], values[at_pin]])
    slowest = 0 if any(pinned) else 1
    fastest = len(roots) - 1
    like = np.r_[: len(roots), [slowest] * len(near), [fastest] * at_pin.sum()].astype(int)
    return Waves(functions, shares, tests, like)


def smooth(z: Float[Array, "*grid channels"], grid: Grid) -> Float[Array, "*grid channels"]:
    """The field whose H¹ norm is about |z|. Descent on z settles slow waves first, on any grid."""
    if isinstance(grid, Sphere):
        return _smooth_on_sphere(z, grid)
    longest = max((axis.length for axis in grid.axes), default=1)
    squares = [(np.arange(a.size) * longest / a.length) ** 2 for a in grid.axes]
    decay = functools.reduce(np.add.outer, squares, np.ones(())) ** -0.5
    damped = z * jnp.asarray(decay[..., None], z.dtype)
    return along_each([waves(axis).functions for axis in grid.axes], damped)


def _smooth_on_sphere(z: Array, sphere: Sphere) -> Array:
    basis = SphericalHarmonics(sphere.degrees)
    roots = jnp.asarray(np.sqrt(sphere.weights / sphere.weights.sum())[..., None], z.dtype)
    decay = jnp.asarray((1 + laplacian_eigenvalues(basis)[:, None]) ** -0.5, z.dtype)
    return basis.synthesise(decay * basis.analyse(z / roots, sphere), sphere)


def minimise(
    value_and_grad: Callable[[np.ndarray], tuple[float | AnyArray, AnyArray]],
    start: np.ndarray,
    steps: int,
    enough: Callable[[float], bool],
) -> tuple[np.ndarray, int]:
    """L-BFGS, until its steps are spent or a loss is `enough`. Returns the point and the steps."""
    from scipy import optimize

    def evaluate(z: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = value_and_grad(z.reshape(start.shape))
        gradient = np.asarray(gradient, float).ravel()
        finite = np.isfinite(float(loss)) and np.isfinite(gradient).all()
        return (float(loss), gradient) if finite else (_HUGE, np.zeros_like(z))

    def check(intermediate_result: optimize.OptimizeResult) -> None:
        if enough(intermediate_result.fun):
            raise StopIteration

    options = {"maxiter": steps, "ftol": 0, "gtol": 0, "maxls": 40, "maxcor": 30}
    found = optimize.minimize(
        evaluate, start.ravel(), jac=True, method="L-BFGS-B", callback=check, options=options
    )
    return found.x.reshape(start.shape), found.nit
