"""An equation with its boundary conditions, and the norm that measures its residual.

A residual's L² norm weighs a wave of the error by the equation's gain on it, which is |k|² for the
Laplacian. Dividing each wave of the residual by that gain gives a negative Sobolev norm, of the
equation's own order and in the output's units, which is close to the L² norm of the error itself.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from .._errors import InputError, require_callable
from ..spaces import Grid, Pairs, Space, Sphere, single
from ..spaces._transform import along_each
from ._boundary import AbstractCondition, Boundary, Dirichlet, conditions_of
from ._waves import Waves, waves

Equation = Callable[[Array, Array, Grid], Array]
"""(input, output, the output's grid) to a residual, for one sample in its own layout and units."""

# Gains are measured for this many modes along each axis, at this many samples.
_PROBES = 20
_PROBED_SAMPLES = 8
# Below this share of the next gain, as for a constant under the Laplacian, a gain counts as none.
_NONE = 0.02


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class System:
    """Its methods take fields, of shape (*grid, channels), in the data's units."""

    equation: Equation
    conditions: tuple[AbstractCondition, ...]
    domain: Space
    codomain: Space

    @classmethod
    def of(cls, equation: Equation, boundary: Boundary, data: Pairs) -> Self:
        require_callable("equation", equation, "a function `(x, u, grid)`", None, None, None)
        conditions = conditions_of(boundary)
        domain, space = (single(side, "An equation") for side in (data.domain, data.codomain))
        if any(side.complex or side.masked for side in (domain, space)):
            raise InputError(
                "An equation needs real fields on a whole box. Give real and imaginary parts as "
                "channels; if NaN marks missing labels, say so with `gaps=True`."
            )
        if isinstance(space.grid, Sphere):
            raise InputError(
                "An equation is learned on a box, and not on the sphere. Train on pairs with "
                "`ux.fit`, and check the model with `ux.physics.residual`."
            )
        if data.codebook or data.embedding or min(space.grid.shape, default=0) < 4:
            raise InputError(
                "An equation needs inputs that are arrays, and outputs on a grid with at least 4 "
                "points on each axis."
            )
        return cls(equation, conditions, domain, space)

    @functools.cached_property
    def waves(self) -> list[Waves]:
        """For each axis, the waves that vanish where every channel has a Dirichlet condition.

        With no conditions at all they vanish at every end, where labels must supply the values.
        """
        held = {
            (*face, channel)
            for condition in self.conditions
            for face in condition.faces(self.codomain)
            for channel in range(self.codomain.channels)
            if isinstance(condition, Dirichlet) and condition.channel in (None, channel)
        }
        channels, found = range(self.codomain.channels), []
        for i, axis in enumerate(self.codomain.grid.axes):
            if self.conditions:
                pinned = tuple(all((i, end, c) in held for c in channels) for end in (0, 1))
            else:
                pinned = (not axis.periodic, not axis.periodic)
            found.append(waves(axis, pinned))
        return found

    def residual(self, x: Array, u: Array) -> Float[Array, "*grid channels"]:
        space = self.codomain
        residual = self.equation(self.domain.from_field(x), space.from_field(u), space.grid)
        return space.to_field(as_residual(residual, space))

    def boundary_errors(self, x: Array, u: Array) -> Float[Array, "points channels"]:
        x = self.domain.from_field(x)
        errors = [error for c in self.conditions for error in c.errors(x, u, self.codomain)]
        return jnp.concat([jnp.zeros((0, u.shape[-1]), u.dtype), *errors])

    def spectrum(self, x: Array, u: Array) -> Float[Array, "*waves channels"]:
        return along_each([line.tests for line in self.waves], self.residual(x, u))

    def squared_error(self, x: Array, u: Array, weights: Array, scale: Array) -> Scalar:
        """An estimate of the mean square of (u − solution) / scale, given `weights` for `scale`."""
        inside, outside = self.spectrum(x, u) * weights, self.boundary_errors(x, u) / scale[None]
        return jnp.sum(inside**2) + jnp.sum(outside**2)

    def gains(self, x: np.ndarray, u: np.ndarray) -> Float[np.ndarray, "*waves equations channels"]:
        """How much each equation, linearised at these samples, responds to a wave in a channel.

        They are measured along each axis, made increasing, and added as the Laplacian's would be.
        """
        x, u, lines = x[:_PROBED_SAMPLES], u[:_PROBED_SAMPLES], self.waves
        outer = lambda factors: functools.reduce(np.multiply.outer, factors)
        shares = outer([line.shares for line in lines]).ravel()

        def gain(axis: int, wave: int) -> np.ndarray:
            numbers = [wave if i == axis else 0 for i in range(len(lines))]
            probe = outer([line.functions[:, n] for line, n in zip(lines, numbers, strict=True)])
            change = np.asarray(_responses(self, x, u, probe), float)
            squares = change.reshape(len(x), len(shares), -1) ** 2
            return np.sqrt(shares @ squares.mean(axis=0))

        total = slowest = gain(0, 0)
        for axis, line in enumerate(lines):
            some = np.unique(np.geomspace(1, line.like.max(), _PROBES).round().astype(int))
            measured = np.maximum.accumulate([slowest, *(gain(axis, wave) for wave in some)])
            excess = [np.interp(line.like, [0, *some], part) for part in (measured - slowest).T]
            total = total[..., None, :] + np.stack(excess, axis=-1)
        return total.reshape(*total.shape[:-1], u.shape[-1], u.shape[-1])


def as_residual(result: Any, space: Space) -> Array:
    """What an equation returned, if it has the output's shape."""
    if getattr(result, "shape", None) != space.shape:
        raise InputError(
            f"The equation must return an array of the output's shape {space.shape}, with one "
            f"equation per channel, not {getattr(result, 'shape', type(result))}."
        )
    return jnp.asarray(result)


def floored(gains: Float[np.ndarray, "*waves"]) -> Float[np.ndarray, "*waves"]:
    """Gains that are safe to divide by: infinite, if there is no response at all."""
    others = gains.ravel()[1:]
    least = others.min(initial=np.inf, where=others > 0)
    return np.where(gains > _NONE * least, gains, least)


def weights_for(gains: np.ndarray, scale: np.ndarray) -> Float[np.ndarray, "*waves equations"]:
    """The factors that turn a residual's spectrum into an error, in units of `scale`."""
    combined = np.moveaxis(np.linalg.norm(gains * scale, axis=-1), -1, 0)
    if not (np.isfinite(combined).all() and all(part.any() for part in combined)):
        raise InputError(
            "The equation's derivative in u is zero or not finite at the first guess. Check that "
            "it uses u; if it does, give a few solutions as `data`."
        )
    return np.stack([1 / floored(part) for part in combined], axis=-1)


@jax.jit
def _responses(system: System, x: Array, u: Array, probe: Array) -> Array:
    def response(x: Array, u: Array, channel: Array) -> Array:
        tangent = jnp.tensordot(probe.astype(u.dtype), channel, 0)
        return jax.jvp(lambda u: system.residual(x, u), (u,), (tangent,))[1]

    each = jax.vmap(jax.vmap(response, (None, None, 0), -1), (0, 0, None))
    return each(x, u, jnp.eye(u.shape[-1], dtype=u.dtype))
