from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._errors import InputError
from ..spaces import Grid, Sphere
from ..spaces._local import interpolate_axis
from ..spaces._transform import as_float
from ._operators import AbstractLinear, LayerDomain, check_width, random_weights


class Stencil(AbstractLinear):
    """A local operator (Au)(x) = Σ_j W_j u(x + δ_j), with δ_j in the product of the `offsets`.

    Offsets are lengths in the domain's units, one list per axis, so the operator is the same on
    every grid. u wraps around a periodic axis and keeps its end value beyond any other.
    """

    weights: Float[Array, "*taps inputs outputs"] = eqx.field(converter=as_float)
    offsets: Sequence[Sequence[float]] = eqx.field(
        static=True, converter=lambda offsets: tuple(tuple(map(float, axis)) for axis in offsets)
    )

    def __check_init__(self) -> None:
        taps = tuple(map(len, self.offsets))
        if self.weights.shape[:-2] != taps:
            raise InputError(
                f"Expected weights of shape {taps} + (inputs, outputs), not {self.weights.shape}."
            )

    @classmethod
    def random(
        cls, offsets: Sequence[Sequence[float]], inputs: int, outputs: int, *, key: PRNGKeyArray
    ) -> Self:
        shape = (*map(len, offsets), inputs)
        return cls(random_weights(key, (*shape, outputs), np.prod(shape) ** -0.5), offsets)

    def __call__(self, x: Array, grid: LayerDomain = None) -> Array:
        if not isinstance(grid, Grid) or grid.ndim != len(self.offsets):
            raise InputError(
                f"This stencil needs a grid with {len(self.offsets)} axes: A(u, grid). "
                "On scattered points, use a multiplier."
            )
        if isinstance(grid, Sphere):
            raise InputError("A stencil needs a flat grid. On the sphere, use a `SphericalFilter`.")
        grid.check(x.shape)
        check_width(x, self.weights.shape[-2])
        shifted = [as_float(x)]
        for i, (axis, offsets) in enumerate(zip(grid.axes, self.offsets, strict=True)):
            places = np.add.outer(offsets, axis.points)
            places = places if axis.periodic else places.clip(*axis.bounds)
            shifted = [interpolate_axis(u, grid, i, t) for u in shifted for t in places]
        return jnp.concat(shifted, axis=-1) @ self.weights.reshape(-1, self.weights.shape[-1])
