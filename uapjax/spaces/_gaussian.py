import functools
import math
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError, require_positive
from .._frozen import AbstractFrozen
from ._basis import AbstractBasis, Tensor, Where
from ._families import AbstractWaves
from ._harmonics import SphericalHarmonics
from ._transform import as_float


class GaussianMeasure(AbstractFrozen):
    """The distribution of Σ √c_k g_k e_k, for a basis e_k, variances c_k and standard normal g_k.

    A key picks a function, not an array: the same key gives the same function on every grid.

    >>> from uapjax.spaces import Cosine, Grid
    >>> measure = GaussianMeasure.matern(Cosine(64), length=0.2)
    >>> coarse, fine = (measure.sample(jax.random.key(0), Grid(n)) for n in (9, 17))
    >>> bool(jnp.allclose(coarse, fine[::2], atol=1e-5))
    True
    """

    basis: AbstractBasis
    variances: Float[Array, "*modes"] = eqx.field(converter=as_float)

    def __check_init__(self) -> None:
        if self.variances.shape != self.basis.shape:
            raise InputError(
                f"Expected one variance per basis function, shape {self.basis.shape}, "
                f"but received {self.variances.shape}."
            )

    @classmethod
    def matern(
        cls, basis: AbstractBasis, length: float, smoothness: float = 1.5, deviation: float = 1.0
    ) -> Self:
        """Covariance ∝ (2ν/length² − Δ)^−(ν + d/2), with the boundary conditions of the basis.

        `length` is in the domain's units, and `deviation` is the root mean square over the domain.
        """
        require_positive(length=length, smoothness=smoothness)
        k2 = laplacian_eigenvalues(basis)
        ndim = 2 if isinstance(basis, SphericalHarmonics) else k2.ndim
        spectrum = (1 + length**2 * k2 / (2 * smoothness)) ** -(smoothness + ndim / 2)
        return cls(basis, _normalised(spectrum, basis, deviation))

    @classmethod
    def squared_exponential(
        cls, basis: AbstractBasis, length: float, deviation: float = 1.0
    ) -> Self:
        """Covariance ∝ exp(length² Δ / 2): away from boundaries, exp(−r² / 2 length²)."""
        require_positive(length=length)
        k2 = laplacian_eigenvalues(basis)
        return cls(basis, _normalised(np.exp(-(length**2) * (k2 - k2.min()) / 2), basis, deviation))

    def sample(self, key: PRNGKeyArray, where: Where) -> Array:
        """One function, on a grid or at a list of points."""
        normal = jax.random.normal(key, self.variances.shape, self.variances.dtype)
        return self.basis.synthesise(jnp.sqrt(self.variances) * normal, where)


def laplacian_eigenvalues(basis: AbstractBasis) -> Float[np.ndarray, "*modes"]:
    """|k|² for each function of a Fourier, cosine or sine basis, or of a product of them.

    For spherical harmonics it is l (l + 1).
    """
    if isinstance(basis, SphericalHarmonics):
        return basis.degrees * (basis.degrees + 1.0)
    squares = [factor.wavenumbers**2 for factor in _waves(basis)]
    return functools.reduce(np.add.outer, squares, np.zeros(()))


def _waves(basis: AbstractBasis) -> list[AbstractWaves]:
    factors = basis.factors if isinstance(basis, Tensor) else (basis,)
    waves = [factor for factor in factors if isinstance(factor, AbstractWaves)]
    if len(waves) < len(factors):
        raise InputError(
            "This covariance needs a Fourier, cosine or sine basis, or spherical harmonics. For "
            "any other, give the variances: GaussianMeasure(basis, variances)."
        )
    return waves


def _normalised(spectrum: np.ndarray, basis: AbstractBasis, deviation: float) -> np.ndarray:
    on_sphere = isinstance(basis, SphericalHarmonics)
    volume = 4 * math.pi if on_sphere else math.prod(factor.length for factor in _waves(basis))
    return spectrum * (deviation**2 * volume / spectrum.sum())
