"""What a step leaves to chance: a conditional diffusion operator for the network's error."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._types import AnyArray, Keys
from ..diffusion import Diffusion


class Scatter(eqx.Module):
    """The distribution of a stepper's error in one step, given its network's input and output.

    Draws are multiplied by `inflation`, so that the spread of held-out rollouts matches their
    error. `members` is the size of an ensemble where none is asked for.
    """

    law: Diffusion
    inflation: Float[Array, ""]
    members: int = eqx.field(static=True)

    def draw(self, features: AnyArray, rate: Array, keys: Keys) -> Array:
        """An error for each sample of a batch."""
        one = lambda key, given: self.law.sample(key, given=given, extrapolate=True)[0]
        return self.inflation * jax.vmap(one)(keys, given_for(features, rate))


def given_for(features: AnyArray, rate: AnyArray) -> Array:
    return jnp.concat([features, rate.astype(features.dtype)], axis=-1)
