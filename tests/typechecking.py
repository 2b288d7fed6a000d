"""Check the library's annotations, shapes included, at each call that the tests make."""

from typing import Self

import beartype
import jax
import jaxtyping
import numpy as np

# Packages or modules; a package includes everything inside it.
CHECKED = [
    "uapjax.composition",
    "uapjax.diffusion",
    "uapjax.dynamics",
    "uapjax.embeddings",
    "uapjax.heads",
    "uapjax.interop._names",
    "uapjax.interop._to_flax",
    "uapjax.models",
    "uapjax.neurons",
    "uapjax.physics",
    "uapjax.problems",
    "uapjax.spaces",
    "uapjax.training._closed_forms",
    "uapjax.training._evaluation",
    "uapjax.training._fit",
    "uapjax.training._pairs",
    "uapjax.training._selection",
    "uapjax.training._transfer",
]

# What else may stand for a type, as it may in JAX's own functions. An annotation with a shape,
# such as `Float[Array, "n"]`, is taken literally.
_STAND_INS = {
    int: int | np.integer,
    float: float | int | np.floating | np.integer,
    jax.Array: jax.Array | np.ndarray,
    Self: object,  # beartype sees each method without its class
}

# By default beartype checks a random item of each container, so a failure might not repeat.
_CONFIGURATION = beartype.BeartypeConf(
    hint_overrides=beartype.FrozenDict(_STAND_INS), is_random=False
)


def checker(packages):
    """The decorator that checks one function; see `install` for why it takes `packages`."""
    return beartype.beartype(conf=_CONFIGURATION)


def install():
    """Call this before any of the checked modules is imported."""
    # The hook names its cached bytecode after this expression, also for unchecked modules that a
    # checked one imports. With the list in it, a newly added package cannot reuse unchecked code.
    jaxtyping.install_import_hook(CHECKED, f"typechecking.checker({CHECKED})")
