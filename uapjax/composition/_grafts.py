"""Heads that do one thing on a box, and another on its image under Sⁿ."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError, require_positive
from .._frozen import AbstractFrozen
from .._types import AnyArray, Function, LayerLike, Numbers
from ..neurons._activations import as_activation
from ..neurons._operators import LayerDomain
from ._diagonal import DiagonalLayer, require_diagonal
from ._iterate import first_depth, iterate

_LIMIT = 2**16


def escape_time(S: LayerLike, lower: Numbers, upper: Numbers) -> int:
    """The smallest n for which the box [lower, upper] and its image under Sⁿ are disjoint.

    S must be an increasing diagonal layer.

    >>> from uapjax.composition import example_7
    >>> escape_time(DiagonalLayer(example_7()), -5, 5)
    5
    """
    corners = _corners(require_diagonal(S, "escape_time"), lower, upper)
    return _clearing_depth(S, corners, corners)


def _corners(S: DiagonalLayer, lower: Numbers, upper: Numbers) -> Float[Array, "2 *m"]:
    corners = jnp.stack(jnp.broadcast_arrays(S.broadcast(lower), S.broadcast(upper)))
    if not np.all(corners[0] <= corners[1]):
        raise InputError("The box's lower corner must not exceed its upper one.")
    path = np.asarray(S(jnp.linspace(corners[0], corners[1], 257)))
    if np.any(np.diff(path, axis=0) < -1e-6 * np.abs(path[1:])):
        raise InputError("S must be increasing; `check_layer` shows where it is not injective.")
    return corners


def _gaps(image: AnyArray, taken: AnyArray) -> np.ndarray:
    """How far a box lies above (first row) and below another, in each coordinate."""
    image, taken = np.reshape(image, (2, -1)), np.reshape(taken, (2, -1))
    return np.stack([image[0] - taken[1], taken[0] - image[1]])


def _clearing_depth(S: LayerLike, corners: Array, taken: AnyArray) -> int:
    depth = first_depth(lambda image: (_gaps(image, taken) > 0).any(), S, corners, limit=_LIMIT)
    if depth > _LIMIT:
        raise InputError(
            f"The box has not escaped after {_LIMIT} steps, so S probably has a fixed point. "
            "Use `check_layer` to find it."
        )
    return depth


class Escape(AbstractFrozen):
    """The image Sⁿ(B) of a box B, with a ramp that `Grafted` uses to blend two functions.

    The ramp's `weight` is 0 on B and on any earlier images, and 1 on this image.
    """

    layer: DiagonalLayer
    image: Float[Array, "2 *m"]
    ramp: Float[Array, "2"]
    depth: int = eqx.field(static=True)
    coordinate: int = eqx.field(static=True)

    def weight(self, y: Array) -> Array:
        start, end = self.ramp
        return jnp.clip((y.ravel()[self.coordinate] - start) / (end - start), 0, 1)

    def pull_back(self, y: Array) -> Array:
        """The point of the box whose image is nearest to y."""
        lower, upper = (jnp.broadcast_to(corner, y.shape) for corner in self.image)
        nearest = jnp.where(y < lower, lower, jnp.where(y > upper, upper, y))
        return iterate(self.layer, nearest, -self.depth)


class Grafted(eqx.Module):
    """The result of `graft`: a continuous h with h = `base` and h∘Sⁿ = `patch` on a box."""

    base: Function = eqx.field(converter=as_activation)
    patch: Function = eqx.field(converter=as_activation)
    escape: Escape

    @property
    def depth(self) -> int:
        return self.escape.depth

    def __call__(self, y: Numbers, grid: LayerDomain = None) -> Array:
        y = self.escape.layer.broadcast(y)
        weight = self.escape.weight(y)
        base = self.base(jnp.where(weight < 1, y, 0))  # far out, the base may overflow
        return (1 - weight) * base + weight * self.patch(self.escape.pull_back(y))


def graft(
    S: LayerLike, head: Function, target: Function, radius: float, *, margin: int = 0
) -> Grafted:
    """Build a function h with h = head and h∘Sⁿ = target, exactly, on [−radius, radius]^m.

    This is the construction for Corollaries 1 and 4. The depth n is `h.depth`. It is the box's
    `escape_time` plus `margin`; a larger margin makes h change more gently between the two parts.
    `head` and `target` each take one point, which is a number or a vector.

    The `d_ucc` distances from h to head, and from h∘Sⁿ to target, are at most 2^−radius. So for
    tolerances δ and ε, take radius ≥ log₂(1 / min(δ, ε)).

    >>> from uapjax.composition import example_7
    >>> S = DiagonalLayer(example_7())
    >>> h = graft(S, jnp.cos, jnp.abs, radius=5)
    >>> float(h(0.0)), round(float(h(iterate(S, -2.0, h.depth))), 3)
    (1.0, 2.0)
    """
    return visiting(S, head, [target], radius, margin=margin)[0]


def visiting(
    S: LayerLike, start: Function, targets: Sequence[Function], radius: float, *, margin: int = 0
) -> tuple[Grafted, list[int]]:
    """Build one function g whose orbit under Φ passes through all the targets (Theorem 1).

    Returns g and depths nᵢ such that g = start and g∘S^nᵢ = targets[i] on [−radius, radius]^m.
    """
    require_positive(radius=radius, targets=len(targets))
    layer, g, depths = require_diagonal(S, "This construction"), start, []
    corners = _corners(layer, -radius, radius)
    taken = np.reshape(corners, (2, -1))
    for target in targets:
        depths.append(_clearing_depth(layer, corners, taken.reshape(corners.shape)) + margin)
        image = iterate(layer, corners, depths[-1])
        gaps, flat = _gaps(image, taken), np.reshape(image, (2, -1))
        falls, i = map(int, np.unravel_index(gaps.argmax(), gaps.shape))
        ramp = jnp.array([taken[1 - falls, i], flat[falls, i]])
        g = Grafted(g, target, Escape(layer, image, ramp, depths[-1], i))
        taken = np.stack([np.minimum(taken[0], flat[0]), np.maximum(taken[1], flat[1])])
    assert isinstance(g, Grafted)
    return g, depths
