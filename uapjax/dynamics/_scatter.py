"""What a step leaves to chance: a conditional diffusion operator for the network's error."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._types import AnyArray, Keys
from ..diffusion import Diffusion


class Scatter(eqx.Module):
    """The distribution of a stepper's error in one step, given its network's input and output.

    The noise that a draw starts from has a correlation of `memory` with that of the step before,
    since what a grid does not resolve lasts for a while. Draws are multiplied by the `inflation` of
    their step, or else by the last. Both are set so that the spread of held-out rollouts matches
    their error. `members` is the size of an ensemble where none is asked for.
    """

    law: Diffusion
    inflation: Float[Array, " steps"]
    memory: Float[Array, ""]
    members: int = eqx.field(static=True)

    def noise(self, keys: Keys, step: Int[Array, ""] | int, before: Array | None = None) -> Array:
        """Standard normal numbers for each sample's step."""
        variances = self.law.modes.variances
        draw = lambda key: jax.random.normal(jax.random.fold_in(key, step), variances.shape)
        fresh = jax.vmap(draw)(keys).astype(variances.dtype)
        if before is None:
            return fresh
        return self.memory * before + jnp.sqrt(1 - self.memory**2) * fresh

    def draw(self, features: AnyArray, rate: Array, noise: Array, step: Int[Array, ""]) -> Array:
        """An error for each sample of a batch."""
        law, given = self.law, jax.vmap(self.law.inputs.field)(given_for(features, rate))
        coefficients = law.transport(noise, given, law.default_evaluations)
        return self.inflation.at[step].get(mode="clip") * jax.vmap(law.function)(coefficients)


def given_for(features: AnyArray, rate: AnyArray) -> Array:
    return jnp.concat([features, rate.astype(features.dtype)], axis=-1)
