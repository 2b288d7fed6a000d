"""A loss that is any function of a prediction and its target."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._errors import InputError
from ...spaces import Scaling, Several, Side, each

LossFunction = Callable[[Any, Any], Any]
"""From one sample's prediction and target to a number, or to an array whose mean is the loss."""


class OwnLoss(eqx.Module):
    """Gives a user's function the arrays that the model's user would see: in the data's units and
    layout, and as a dictionary if the targets are one. Where a target is NaN, both are zero."""

    function: LossFunction
    codomain: Side
    scalings: Several[Scaling]

    def __call__(self, prediction: Several[Array], y: Several[Array]) -> Float[Array, " batch"]:
        return jax.vmap(self._of_sample)(prediction, y)

    def _of_sample(self, prediction: Several[Array], y: Several[Array]) -> Array:
        guesses, truths = [], []
        given = self.codomain.factors, each(self.scalings), each(prediction), each(y)
        for space, scaling, guess, truth in zip(*given, strict=True):
            scaling.check_precision(truth.dtype, space.name)
            missing = jnp.isnan(scaling.decode(truth))
            for arrays, field in ((guesses, guess), (truths, truth)):
                # NaN goes before decoding too, since its gradient would not be zero afterwards.
                values = scaling.decode(jnp.where(jnp.isnan(truth), 0, field))
                arrays.append(space.from_field(jnp.where(missing, 0, values)))
        try:
            loss = self.function(self.codomain.give(guesses), self.codomain.give(truths))
        except jax.errors.JAXTypeError as error:
            raise InputError(
                "`loss` is compiled and differentiated, so write it with `jax.numpy` and not "
                "NumPy, with `jnp.where` in place of `if`."
            ) from error
        if not eqx.is_inexact_array(loss) or jnp.iscomplexobj(loss):
            kind = loss.dtype if eqx.is_array(loss) else type(loss).__name__
            raise InputError(f"`loss` must give a real number or an array of them, not {kind}.")
        return jnp.mean(loss)
