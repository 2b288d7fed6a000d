from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError, require_positive
from .._host import as_floats, check_finite
from .._types import Indexed
from ..models import Operator
from ..spaces import Domain, Pairs, Scaling, Space, each
from ..spaces._norms import _power
from ..training import Batch, Supervised
from ._boundary import Boundary
from ._system import Equation, System, weights_for


class Informed(eqx.Module):
    """The objective `weight` × residual + data loss, for `training.step`.

    The residual and the boundary errors are measured so as to estimate the relative L² error
    that they cause, which is what `Supervised` measures for labels. Batches come from
    `training.encode` if they have labels, and from `unlabelled` if not.
    """

    system: System
    supervised: Supervised
    weights: Float[np.ndarray, "*waves equations"]
    scale: tuple[float, ...] = eqx.field(static=True)
    """The deviation of each channel of the output, in the data's units."""
    weight: float = eqx.field(static=True, default=1.0)

    @classmethod
    def of(
        cls,
        model: Operator,
        equation: Equation,
        typical: Pairs,
        boundary: Boundary = (),
        weight: float = 1.0,
    ) -> Self:
        """The objective on the grids of `typical`: labelled pairs, or `rough_solutions`."""
        require_positive(weight=weight)
        system, typical = System.of(equation, boundary, typical), typical.loaded()
        x, u = system.domain.to_field(typical.x), system.codomain.to_field(typical.y)
        scaling = each(model.target_scaling)[0]
        scale = (Scaling.of(u) if scaling.scales else scaling).deviation
        if not all(scale):
            raise InputError(
                "A channel of the output is constant in the typical solutions, so a model of them "
                "cannot learn it. Check the equation and its boundary values."
            )
        if np.isnan(x).any() or np.isnan(u).any():
            raise InputError("The typical pairs must have no gaps; use `rough_solutions`.")
        weights = weights_for(system.gains(x, u), np.array(scale))
        return cls(system, Supervised.of(model, typical), weights, scale, weight)

    def unlabelled(self, model: Operator, inputs: Indexed) -> Batch:
        """Inputs as a batch whose targets are NaN."""
        domain, codomain = self.system.domain, self.system.codomain
        (given,), (wanted,) = model.quantities(domain, codomain)
        x = given.encode_checked(checked_inputs(inputs, domain))
        y = np.full((len(x), *codomain.grid.shape, wanted.channels), np.nan, x.dtype)
        return Batch(x, y, np.ones(len(x), np.float32))

    def __call__(self, model: Operator, batch: Batch) -> Float[Array, " batch"]:
        v = model.network.batch(batch.x, self.supervised.grid, self.supervised.onto)
        return self.parts(model, v, batch)[1]

    def parts(self, model: Operator, v: Array, batch: Batch) -> tuple[Array, Array]:
        """The residual, in deviations, and the loss of each of the standardised outputs `v`."""
        (given,), (wanted,) = model.quantities()
        x, u = given.scaling.decode(batch.x), wanted.scaling.decode(v)
        weights, scale = (jnp.asarray(a, v.dtype) for a in (self.weights, self.scale))
        squares = jax.vmap(lambda x, u: self.system.squared_error(x, u, weights, scale))(x, u)
        # Relative, as the data loss is: `unit` is what an error of one deviation costs near `v`.
        residuals, target = _power(squares, 0.5), jax.lax.stop_gradient(v)
        unit = self.supervised.compare(target + 1, batch._replace(y=target)) / v.shape[-1] ** 0.5
        misfits = self.supervised.compare(v, batch)
        return residuals, self.weight * unit * residuals + misfits


def checked_inputs(inputs: Indexed, domain: Space[Domain]) -> np.ndarray:
    x = np.asarray(as_floats(inputs, domain.name))
    if x.shape[1:] != domain.shape:
        raise InputError(
            f"Expected inputs of shape (samples, *{domain.shape}), on the grid of the pairs, but "
            f"received {x.shape}."
        )
    if np.isnan(x).any():
        raise InputError("An equation needs complete inputs; fill their gaps or leave them out.")
    check_finite(x, domain.name, gaps=False)
    return x
