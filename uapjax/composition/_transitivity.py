"""Whether Φf = f∘S is transitive: S must be injective and carry every compact set off itself."""

import dataclasses
from collections.abc import Callable
from typing import cast

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError
from .._random import host_generator
from .._types import LayerLike
from ._activations import LeakyAffine
from ._diagonal import DiagonalLayer, as_diagonal
from ._iterate import iterate

# The line, finely near 0 and out to a million.
_LINE = np.sinh(np.linspace(-14.5, 14.5, 20_001))
_STARTS, _TOLERANCE, _ORBIT = 24, 1e-9, 2000


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The result of `check_layer`.

    If `exact` is False, it comes from a numerical search, which can miss a counterexample.
    """

    transitive: bool
    exact: bool
    reason: str
    fixed_point: np.ndarray | None = None
    collision: tuple[np.ndarray, np.ndarray] | None = None
    """Two different points that S maps to the same value."""


def check_layer(
    S: LayerLike, size: int | None = None, *, key: PRNGKeyArray | None = None
) -> Verdict:
    """Decide whether composing with S is transitive on C(R^size).

    A `DiagonalLayer` is transitive if it is injective and some coordinate has no fixed point; for
    a `LeakyAffine` this is decided exactly. For any other S, give `size` and a `key`, and it is
    searched numerically for a counterexample, from random starting points.

    >>> round(float(check_layer(DiagonalLayer(LeakyAffine(0.5, 0.5), bias=1.0)).fixed_point), 5)
    1.0
    """
    with jax.enable_x64():
        if (layer := as_diagonal(S)) is None:
            if size is None or key is None:
                raise InputError("A layer that is not diagonal needs its `size` and a `key`.")
            return _general(S, size, host_generator(key))
        exact = isinstance(layer.activation, LeakyAffine)
        if (pair := collision(layer)) is not None:
            return Verdict(False, False, "S is not injective.", collision=pair)
        fixed = _affine_fixed_points(layer) if exact else _fixed_points(layer)
    if np.isnan(fixed).any():
        return Verdict(True, exact, "S is injective, and a coordinate has no fixed point.")
    return Verdict(False, exact, "S has a fixed point.", fixed_point=np.asarray(fixed))


def _affine_fixed_points(S: DiagonalLayer) -> np.ndarray | np.floating:
    """A fixed point in each coordinate, or NaN."""
    sigma = cast(LeakyAffine, S.activation)
    parts = (sigma.log_below, sigma.log_above, sigma.offset, S.bias, S.log_scale)
    below, above, offset, bias, log_scale = (np.asarray(part, float) for part in parts)
    d = np.exp(log_scale) * offset + bias
    rounding = 4 * np.finfo(S.bias.dtype).eps * np.abs(bias) * (1 + np.abs(log_scale))
    d = np.where(np.abs(d) <= rounding, 0, d)
    with np.errstate(divide="ignore", invalid="ignore"):
        left, right = (-d / np.expm1(log + log_scale) for log in (below, above))
    u = np.select(
        [d == 0, np.isfinite(left) & (left < 0), np.isfinite(right) & (right > 0)],
        [0, left, right],
        np.nan,
    )
    return (u - bias) / np.exp(log_scale)


def _on_numpy(line: DiagonalLayer) -> Callable[..., np.ndarray]:
    return lambda t: np.asarray(eqx.filter_jit(line)(np.asarray(t, float)))


def _fixed_points(S: DiagonalLayer) -> np.ndarray:
    from scipy import optimize

    fixed = np.full(S.shape, np.nan)
    for index, line in S.coordinates().items():
        f = _on_numpy(line)
        drift = f(_LINE) - _LINE
        crossings = np.flatnonzero(np.sign(drift[:-1]) * np.sign(drift[1:]) <= 0)
        if crossings.size:
            i = crossings[np.abs(_LINE[crossings]).argmin()]
            x = optimize.brentq(lambda t, f=f: f(t) - t, _LINE[i], _LINE[i + 1])
        else:  # the graph may touch the diagonal without crossing it
            i = np.clip(np.nanargmin(np.abs(drift)), 1, len(_LINE) - 2)
            near = np.linspace(_LINE[i - 1], _LINE[i + 1], len(_LINE))
            x = near[np.nanargmin(np.abs(f(near) - near))]
        fixed[index] = x if abs(f(x) - x) < _TOLERANCE else np.nan
    return fixed


def collision(S: DiagonalLayer) -> tuple[np.ndarray, np.ndarray] | None:
    """Two points with one image, if a search of each coordinate finds them. Call it in float64."""
    if isinstance(S.activation, LeakyAffine):
        return None
    for index, line in S.coordinates().items():
        if (pair := _collision_on_line(_on_numpy(line))) is not None:
            first, second = np.zeros(S.shape), np.zeros(S.shape)
            first[index], second[index] = pair
            return first, second
    return None


def _collision_on_line(f: Callable[..., np.ndarray]) -> tuple | None:
    from scipy import optimize

    y = f(_LINE)
    t, y = _LINE[np.isfinite(y)], y[np.isfinite(y)]
    rise = np.diff(y)
    clear = np.abs(rise) > 1e-12 * np.maximum(1, np.abs(y[1:]))
    # A plateau counts if it starts abruptly; one reached gradually is a saturating tail, rounded.
    flat = np.flatnonzero((rise == 0) & (np.convolve(clear, np.ones(5), "same") > 0))
    if flat.size or not rise.any():
        i = flat[0] if flat.size else len(t) // 2
        return t[i], t[i + 1]
    turns = (
        np.flatnonzero((np.sign(rise[:-1]) * np.sign(rise[1:]) < 0) & (clear[:-1] | clear[1:])) + 1
    )
    if not turns.size:
        return None
    i = turns[np.abs(t[turns]).argmin()]
    near, far = (i - 1, i + 1) if abs(rise[i - 1]) <= abs(rise[i]) else (i + 1, i - 1)
    return t[near], optimize.brentq(lambda s: f(s) - y[near], t[i], t[far])


def _general(S: LayerLike, size: int, generator: np.random.Generator) -> Verdict:
    from scipy import optimize

    f, jacobian = jax.jit(lambda x: S(x)), jax.jit(jax.jacfwd(lambda x: S(x)))

    def solve(start: np.ndarray, shift: float, image: float | np.ndarray) -> np.ndarray | None:
        """An x with S(x) = shift·x + image."""
        residual = lambda x: np.asarray(f(x)) - shift * x - image
        slope = lambda x: np.asarray(jacobian(x)) - shift * np.eye(size)
        x = optimize.root(residual, start, jac=slope, method="lm", tol=1e-14).x
        return x if np.abs(residual(x)).max() < _TOLERANCE and np.abs(x).max() < 1e6 else None

    starts = generator.normal(size=(_STARTS, size)) * np.geomspace(0.3, 30, _STARTS)[:, None]
    for start, other in zip(starts, generator.permutation(starts), strict=True):
        twin = solve(other, 0, np.asarray(f(start)))
        if twin is not None and np.abs(twin - start).max() > 1e-3:
            return Verdict(False, False, "S is not injective.", collision=(start, twin))
    for start in starts:
        if (fixed := solve(start, 1, 0)) is not None:
            return Verdict(False, False, "S has a fixed point.", fixed_point=fixed)
    orbits = jax.jit(jax.vmap(lambda x: iterate(S, x, _ORBIT, orbit=True)))(starts)
    early, late = np.abs(orbits[:, 1:]).reshape(_STARTS, 2, -1).max(axis=-1).T
    if np.any(np.isfinite(late) & (late <= np.maximum(early, np.abs(starts).max(1)))):
        return Verdict(False, False, f"An orbit stays bounded for {_ORBIT} steps.")
    return Verdict(
        True, False, "No collision or fixed point was found, and all orbits tried escape."
    )
