from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._errors import InputError, require_positive
from .._host import as_floats, check_finite
from ..models import Operator
from ..spaces import Pairs, Space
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
        system, scale = System.of(equation, boundary, typical), model.target_scaling.deviation
        if not all(scale):
            raise InputError(
                "A channel of the output is constant in the typical solutions, so a model of them "
                "cannot learn it. Check the equation and its boundary values."
            )
        typical = typical.loaded()
        x, u = typical.domain.to_field(typical.x), typical.codomain.to_field(typical.y)
        if np.isnan(x).any() or np.isnan(u).any():
            raise InputError("The typical pairs must have no gaps; use `rough_solutions`.")
        weights = weights_for(system.gains(x, u), np.array(scale))
        return cls(system, Supervised.of(model, typical), weights, weight)

    def unlabelled(self, model: Operator, inputs: Any) -> Batch:
        """Inputs as a batch whose targets are NaN."""
        domain, codomain = self.system.domain, self.system.codomain
        x: Any = model.input_scaling.encode(domain.to_field(checked_inputs(inputs, domain)))
        y: Any = np.full((len(x), *codomain.grid.shape, codomain.channels), np.nan, x.dtype)
        weights: Any = np.ones(len(x), np.float32)
        return Batch(x, y, weights)

    def __call__(self, model: Operator, batch: Batch) -> Float[Array, " batch"]:
        v = model.network.batch(batch.x, self.supervised.grid, self.supervised.onto)
        return self.parts(model, v, batch)[1]

    def parts(self, model: Operator, v: Array, batch: Batch) -> tuple[Array, Array]:
        """The residual, in deviations, and the loss of each of the standardised outputs `v`."""
        x, u = model.input_scaling.decode(batch.x), model.target_scaling.decode(v)
        weights, scale = (
            jnp.asarray(a, v.dtype) for a in (self.weights, model.target_scaling.deviation)
        )
        squares = jax.vmap(lambda x, u: self.system.squared_error(x, u, weights, scale))(x, u)
        # Relative, as the data loss is: `unit` is what an error of one deviation costs near `v`.
        residuals, target = _power(squares, 0.5), jax.lax.stop_gradient(v)
        unit = self.supervised.compare(target + 1, target, batch.weights) / v.shape[-1] ** 0.5
        misfits = self.supervised.compare(v, batch.y, batch.weights)
        return residuals, self.weight * unit * residuals + misfits


def checked_inputs(inputs: Any, domain: Space) -> np.ndarray:
    x = np.asarray(as_floats(inputs, domain.name))
    if x.shape[1:] != domain.shape:
        raise InputError(
            f"Expected inputs of shape (samples, *{domain.shape}), on the grid of the pairs, but "
            f"received {x.shape}."
        )
    if np.isnan(x).any():
        raise InputError("An equation needs whole inputs; fill their gaps or leave them out.")
    check_finite(x, domain.name, gaps=False)
    return x
