"""Check the library's annotations, shapes included, at each call that the tests make."""

from typing import Any, Self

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


# The import hook asks for a check each time that a nested function is defined.
_CHECKS = {}


def checker(packages):
    """The decorator that checks one function; see `install` for why it takes `packages`."""
    return _checked


def _checked(stub):
    """jaxtyping passes two empty functions with the real one's signature.

    It calls one before the real function, and the other afterwards with the result. The arguments'
    shapes are known by then, so the second only has the result to check.
    """
    annotations = stub.__annotations__
    if annotations.get("return", Any) is not Any:
        stub.__annotations__ = annotations = {"return": annotations["return"]}
    identity = stub.__module__, stub.__qualname__, stub.__code__, repr(annotations)
    if identity not in _CHECKS:
        _CHECKS[identity] = beartype.beartype(stub, conf=_CONFIGURATION)
    return _CHECKS[identity]


def install():
    """Call this before any of the checked modules is imported."""
    # The hook names its cached bytecode after this expression, also for unchecked modules that a
    # checked one imports. With the list in it, a newly added package cannot reuse unchecked code.
    jaxtyping.install_import_hook(CHECKED, f"typechecking.checker({CHECKED})")
