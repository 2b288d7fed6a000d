"""Building a preset for a run."""

import functools
import inspect

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray

from .._errors import require_callable, require_kind
from .._host import RUN_ONCE
from ..spaces import Pairs
from ._operator import Operator
from ._packed import on_plain_pairs
from ._preset import Preset, Traits, traits_of

_A_PRESET = "a name, an `Operator`, or a function `(data, key=...)` that builds one"


def build(preset: Preset, data: Pairs, key: PRNGKeyArray, steps: float | None = None) -> Operator:
    """An untrained operator, from a preset that may size itself for a run of about `steps`.

    A function of your own is given one real field on each side: several quantities are packed
    into it, and it has any channels that a mask or a scale adds.
    """
    require_callable("model", preset, _A_PRESET, data, key=key)
    traits, bound = traits_of(preset), getattr(preset, "keywords", {})
    if traits and "steps" in inspect.signature(preset).parameters and "steps" not in bound:
        preset = functools.partial(preset, steps=steps)
    together = traits and traits.only_draws and not any(map(eqx.is_array, jax.tree.leaves(bound)))

    def make(pairs: Pairs) -> Operator:
        draw = lambda key: preset(pairs, key=key)
        model = jax.jit(draw, compiler_options=RUN_ONCE)(key) if together else draw(key)
        require_kind("model(data, key=key)", model, Operator, "an `Operator`")
        return model

    if isinstance(traits, Traits) and not traits.on_fields:
        return make(data)
    return on_plain_pairs(make, data, one_box=traits is not None)
