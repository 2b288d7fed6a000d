"""Φⁿ as an operator on L^p(μ)."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._errors import InputError, require_positive
from .._types import LayerLike
from ._activations import LeakyAffine
from ._diagonal import DiagonalLayer, require_diagonal
from ._iterate import iterate, log_jacobian
from ._transitivity import collision

LogDensity = Callable[[Array], Array]

_POINTS, _LARGEST = 20_001, 1e100


def composition_norm(
    S: LayerLike, n: int, log_density: LogDensity | None = None, p: float = 1
) -> float:
    """The operator norm of Φⁿ on L^p(μ), for a diagonal layer S. It may be infinite.

    The norm is [ess sup q(x) / (q(Sⁿx) |det DSⁿ(x)|)]^(1/p). The measure μ has the density
    q = exp(log_density) in each coordinate of `S.shape`, and is Lebesgue measure by default.

    The supremum is found numerically in float64, by a search that includes both sides of every
    kink. It is reported as infinite if the ratio is largest in a tail and still growing there.

    >>> from uapjax.composition import example_7
    >>> S = DiagonalLayer(example_7())
    >>> round(composition_norm(S, 1, jax.scipy.stats.cauchy.logpdf), 4)
    5.05
    >>> composition_norm(S, 1, jax.scipy.stats.norm.logpdf)
    inf
    """
    require_positive(p=p)
    layer, log_q = require_diagonal(S, "composition_norm"), log_density or jnp.zeros_like
    with jax.enable_x64():
        if collision(layer) is not None:
            raise InputError(
                "This formula needs an injective S. `check_layer` finds two points that S maps to "
                "the same value."
            )
        total = sum(_log_supremum(line, n, log_q) for line in layer.coordinates().values())
    with np.errstate(over="ignore"):
        return float(np.exp(total / p))


def _log_supremum(S: DiagonalLayer, n: int, log_q: LogDensity) -> float:
    @jax.jit
    def log_ratio(x: Array) -> Array:
        y = iterate(S, x, n)
        ratio = log_q(x) - log_q(y) - log_jacobian(S, x, n)
        return jnp.where((jnp.abs(y) < _LARGEST) & ~jnp.isnan(ratio), ratio, -jnp.inf)

    preimages = jax.jit(lambda x: iterate(S, x, -max(n - 1, 0), orbit=True))
    kinks = np.asarray(preimages(-S.bias.astype(float) * jnp.exp(-S.log_scale.astype(float))))
    if isinstance(S.activation, LeakyAffine) and not np.all(np.abs(kinks) < _LARGEST):
        raise InputError(f"The kinks of S^{n} lie beyond {_LARGEST}; use a smaller n.")
    kinks = kinks[np.abs(kinks) < _LARGEST]
    reach = math.asinh(1e7 * np.abs(kinks).max(initial=1))
    sides = [kinks + side * 1e-11 * (1 + np.abs(kinks)) for side in (-1, 1)]
    x = np.sort(np.concatenate([np.sinh(np.linspace(-reach, reach, _POINTS)), *sides]))
    values = np.asarray(log_ratio(x))
    x, values = x[values > -np.inf], values[values > -np.inf]
    if not x.size:
        raise InputError(f"S^{n} overflows float64 everywhere; use a smaller n.")
    inner = values[(x >= x[0] / 10) & (x <= x[-1] / 10)]
    if max(values[0], values[-1]) > inner.max(initial=-np.inf) + 1e-3:
        return math.inf
    peaks = [values.max()]
    for _ in range(2):
        i = int(values.argmax())
        x = np.linspace(x[max(i - 1, 0)], x[min(i + 1, len(x) - 1)], _POINTS)
        values = np.asarray(log_ratio(x))
        peaks.append(values.max())
    # A bounded ratio settles as the search closes in on its peak.
    return math.inf if peaks[2] > max(peaks[:2]) + 1 else float(max(peaks))
