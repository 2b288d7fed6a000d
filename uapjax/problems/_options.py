"""Options on flow forwards, after Benth, Detering and Galimberti.

The log-forward curve starts at Σ xₖ eₖ, with x uniform on [−½, ½]⁷, and is driven by one Brownian
motion along each eₖ. At T = 1/12 the option pays the excess over 1 of the forward's average over
the following month. The task is to learn the price from single noisy payoffs.
"""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, PRNGKeyArray

from .._errors import require_positive
from .._host import require_memory
from .._random import host_generator
from ..spaces import Grid, Pairs

_T, _SIZE, _DAYS, _FACTORS = 1 / 12, 7, 30, 3
_CHUNK = 2**16
# The most bytes that each value takes while the pairs are made.
_PER_VALUE = 12
# The functions of the authors' experiments (github.com/ncdetering/FlowForwardsNumerics) from e₃ on:
# e⁻ᵗ times these polynomials in t, over these constants. The last three are not orthonormal.
_PUBLISHED = [
    ([0, 1], 1),
    ([0, -2, 1], 2),
    ([0, -6, -36, 1], 45 * 5**0.5),
    ([0, -24, -192, -1440, 1], 24 * 806115**0.5),
    ([0, -120, -1200, -10800, 100800, 1], 1560 * 49407661**0.5),
]


def filipovic_basis(t: np.ndarray, published: bool = False) -> Float[np.ndarray, "... 7"]:
    """e₁ … e₇, orthonormal under f(0)g(0) + ∫₀^∞ eᵗ f′g′ dt; or the authors' `published` ones."""
    if published:
        later = [np.polynomial.polynomial.polyval(t, c) / scale for c, scale in _PUBLISHED]
    else:
        later = [
            scipy.special.eval_laguerre(k, t) - scipy.special.eval_laguerre(k + 1, t)
            for k in range(5)
        ]
    return np.stack([np.ones_like(t), np.expm1(-t), *(np.exp(-t) * p for p in later)], axis=-1)


class _Market(NamedTuple):
    """The log-forward on each delivery day is Gaussian: x @ loadings + drift + normal @ noise."""

    loadings: np.ndarray
    drift: np.ndarray
    noise: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, published: bool) -> "_Market":
        days = np.linspace(0, _T, _DAYS) if published else (np.arange(_DAYS) + 0.5) * _T / _DAYS
        nodes, weights = scipy.special.roots_sh_legendre(8)
        paths = filipovic_basis(days[:, None] + _T * nodes, published)
        covariance = _T * np.einsum("isk,jsk,s->ij", paths, paths, weights)
        values, vectors = np.linalg.eigh(covariance)
        noise = (vectors[:, -_FACTORS:] * np.sqrt(values[-_FACTORS:])).T
        average = np.full(_DAYS, 12 / 365 if published else 1 / _DAYS)
        return cls(
            filipovic_basis(days + _T, published).T, -np.diag(covariance) / 2, noise, average
        )

    def payoff(self, x: np.ndarray, normal: np.ndarray) -> np.ndarray:
        return np.maximum(
            np.exp(x @ self.loadings + self.drift + normal @ self.noise) @ self.weights - 1, 0
        )


def option_price(x: Float[np.ndarray, "samples 7"], published: bool = False) -> np.ndarray:
    """The expected payoff, by quadrature over the three factors that carry the noise."""
    market, line = _Market.of(published), np.linspace(-7, 7, 561)
    side, side_weights = scipy.special.roots_hermitenorm(3)
    normal = np.stack(np.meshgrid(side, side, line, indexing="ij"), axis=-1).reshape(-1, _FACTORS)
    weights = np.einsum("i,j,k->ijk", side_weights, side_weights, np.exp(-(line**2) / 2)).ravel()
    shocks = np.exp(market.drift + normal @ market.noise) * market.weights
    payoffs = lambda x: np.maximum(np.exp(x @ market.loadings) @ shocks.T - 1, 0)
    return (
        np.concatenate([payoffs(part) @ weights for part in np.array_split(x, 1 + len(x) // 512)])
        / weights.sum()
    )


def forward_options(
    samples: int,
    resolution: int | None = None,
    *,
    key: PRNGKeyArray,
    published: bool = False,
    prices: bool = False,
) -> Pairs:
    """Initial curves and one simulated payoff each; or, for testing, their true `prices`.

    A curve is its seven coefficients or, with a `resolution`, its values on a closed grid of
    [1/12, 1/6], which is all that the payoff depends on. `published` takes the authors' basis, and
    their average of 30 days times 12/365.
    """
    require_positive(samples=samples)
    size = _PER_VALUE * samples * (_SIZE + (resolution or 0))
    require_memory(size, f"{samples:,} curves", "ask for fewer samples")
    generator, market = host_generator(key), _Market.of(published)
    x = generator.random((samples, _SIZE), np.float32) - np.float32(0.5)
    draw = lambda x: market.payoff(x, generator.standard_normal((len(x), _FACTORS)))
    parts = np.array_split(x, 1 + samples // _CHUNK)
    y = option_price(x, published) if prices else np.concatenate([draw(part) for part in parts])
    if resolution is None:
        return Pairs(x, y.astype(np.float32), input_channels="last")
    grid = Grid(resolution, bounds=(_T, 2 * _T))
    curves = x @ filipovic_basis(grid.points[:, 0], published).T.astype(np.float32)
    return Pairs(curves, y.astype(np.float32), grid)
